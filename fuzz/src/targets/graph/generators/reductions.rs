//! Generators that aim at all-reduce, which wants fewer rows than cores, and long ones.

use microrig_compiler::graph::{Op, PoolKind, Window};

use super::Draft;
use super::functions::{arg_max, normalize, reduce, softmax};

/// A new input of this one's type.
fn alike(draft: &mut Draft, input: usize, shape: &[usize]) -> Option<usize> {
    let dtype = draft.value(input).dtype();
    let element = (dtype.is_float() || draft.quantization(input).is_some()).then(|| draft.any_element(dtype))?;
    Some(draft.operand(shape, element, 8))
}

pub(super) fn long_reduction(draft: &mut Draft, input: usize) -> Option<usize> {
    let rows = draft.dice.pick(&[1, 1, 2, 3, 5]);
    let length = draft.dice.pick(&[48, 61, 64, 80, 99, 112]);
    match draft.dice.within(0..=7) {
        0 | 1 => {
            let size = [length / 8, draft.dice.within(5..=8)];
            let batch = draft.dice.pick(&[1, 1, 2]);
            let image = alike(draft, input, &[batch, size[0], size[1], rows])?;
            let kind = draft.dice.pick(&[PoolKind::Average, PoolKind::Max]);
            let activation = draft.activation();
            draft.moving_layer(Op::Pool { kind, size, window: Window::valid([1; 2], [1; 2]), activation }, &[image])
        }
        2 | 3 => {
            let input = alike(draft, input, &[rows.min(3), length])?;
            let units = draft.dice.within(1..=11);
            let (operands, reals) = draft.weights_for(input, &[units, length]);
            let activation = draft.activation();
            draft.calibrated_layer(Op::Dense { keep_dims: false, activation }, &operands, reals)
        }
        other => {
            let input = alike(draft, input, &[rows, length])?;
            [arg_max, normalize, reduce, softmax][other - 4](draft, input)
        }
    }
}
