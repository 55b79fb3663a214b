//! Average and max pooling.

use microrig_compiler::graph::{Activation, PoolKind, Rounding, Tensor, Window};
use ndarray::{ArrayD, ArrayView2, Slice, s};

use super::conv::images;
use super::integer::{bounded, whole};
use super::scales::have_one_scale;
use super::{Computed, Operand, single};

pub(super) fn pool(
    input: &Operand,
    kind: PoolKind,
    size: [usize; 2],
    window: &Window,
    activation: Activation,
    output: &Tensor,
) -> Computed {
    let image = images(&input.values);
    let over_windows = |reduce: &dyn Fn(ArrayView2<f64>) -> f64| {
        ArrayD::from_shape_fn(output.shape(), |at| {
            let [down, across] = [0, 1].map(|axis| {
                let step = window.dilation[axis];
                let start = at[1 + axis] * window.stride[axis];
                let before = window.padding[axis][0];
                let first = start + before.saturating_sub(start).next_multiple_of(step) - before;
                let end = (start + (size[axis] - 1) * step + 1 - before).min(image.shape()[1 + axis]);
                Slice::from(first..end).step_by(step as isize)
            });
            reduce(image.slice(s![at[0], down, across, at[3]]))
        })
    };
    let mean = |cells: ArrayView2<f64>| cells.sum() / cells.len() as f64;
    let computed = match kind {
        PoolKind::Max => {
            Computed::exact(over_windows(&|cells| cells.fold(f64::NEG_INFINITY, |largest, cell| largest.max(*cell))))
        }
        PoolKind::Average if input.is_float() => {
            let cells = size[0].min(image.dim().1) * size[1].min(image.dim().2);
            Computed::summed(over_windows(&mean), &over_windows(&|cells| mean(cells.abs().view())), cells)
        }
        PoolKind::Average if input.rounds_in_floats() || !have_one_scale(input.tensor, output) => {
            let ratio = f64::from(input.tensor.scale(0) / output.scale(0));
            Computed::exact(over_windows(&|cells| {
                let sum = single((&cells - f64::from(input.tensor.zero_point())).sum());
                let steps = single(single(sum * ratio) / single(cells.len() as f64));
                whole(steps, Rounding::Float) + f64::from(output.zero_point())
            }))
        }
        PoolKind::Average => Computed::exact(over_windows(&mean).round()),
    };
    computed.map(bounded(activation, output))
}
