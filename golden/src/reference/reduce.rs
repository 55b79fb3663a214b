//! Reductions over some axes, and the normalisation that rests on one.

use microrig_compiler::graph::{Activation, ReduceKind, Rounding, Tensor};
use ndarray::{ArrayD, Axis, Zip};

use super::fixed_functions::{ONE, inverse_root};
use super::integer::{Factor, stored, whole};
use super::{Computed, Operand, single};

pub(super) fn reduce(input: &Operand, kind: ReduceKind, axes: &[usize], output: &Tensor) -> Computed {
    let fold = |values: ArrayD<f64>, start: f64, join: fn(f64, f64) -> f64| {
        let reduced = (0..values.ndim()).rev().filter(|axis| axes.contains(axis));
        let joined = values.mapv(|value| join(start, value));
        reduced.fold(joined, |values, axis| values.fold_axis(Axis(axis), start, |a, b| join(*a, *b)))
    };
    let terms = input.values.len() / output.tensor_type.elements();
    let sum = |values| fold(values, 0.0, |a, b| a + b);
    let count = if kind == ReduceKind::Mean { terms } else { 1 };
    let steps = match kind {
        ReduceKind::Max => return Computed::exact(fold(input.values.clone(), f64::NEG_INFINITY, f64::max)),
        ReduceKind::Min => return Computed::exact(fold(input.values.clone(), f64::INFINITY, f64::min)),
        _ if input.is_float() => {
            return Computed::summed(
                sum(input.centred()) / count as f64,
                &(sum(input.values.abs()) / count as f64),
                terms,
            );
        }
        _ if input.rounds_in_floats() => {
            let factor = f64::from(input.tensor.scale(0) / (output.scale(0) * count as f32));
            sum(input.centred()).mapv(|sum| whole(single(single(sum) * factor), Rounding::Float))
        }
        ReduceKind::Mean | ReduceKind::Sum => {
            // TFLite Micro folds the division into the factor, which it first raises by the count's whole powers of two.
            let Factor { fraction, exponent, rounding } = input.factor(input.scale() / f64::from(output.scale(0)));
            let raised = ((count as f64).log2().floor() as i32).min(31 + exponent);
            let factor = Factor {
                fraction: fraction * 2i64.pow(raised as u32) / count as i64,
                exponent: exponent - raised,
                rounding,
            };
            sum(input.centred()).mapv(|sum| factor.times(sum))
        }
    };
    Computed::exact(steps).map(stored(Activation::NONE, output))
}

pub(super) fn arg_max(input: &Operand, axis: usize, smallest: bool, last: bool) -> Computed {
    let signed = &input.values * if smallest { -1.0 } else { 1.0 };
    Computed::exact(signed.map_axis(Axis(axis), |lane| {
        let best = lane.fold(f64::NEG_INFINITY, |best, value| best.max(*value));
        // A NaN counts as the lowest number.
        let mut equals = (0..lane.len()).filter(|index| lane[*index].max(f64::NEG_INFINITY) == best);
        if last { equals.next_back() } else { equals.next() }.unwrap_or(0) as f64
    }))
}

pub(super) fn l2_normalize(input: &Operand, output: &Tensor) -> Computed {
    let values = input.centred();
    let last = Axis(input.values.ndim() - 1);
    let squares = values.pow2().sum_axis(last).insert_axis(last);
    if input.is_float() {
        let lengths = squares.sqrt().mapv(|length| length.clamp(single(1e-6), f64::INFINITY));
        return Computed::within(values.len_of(last) as f64 + 8.0, &values / &lengths);
    }
    let factors = squares.mapv(|sum| inverse_root((sum as i64).min(ONE - 65536), 7, input.rounding));
    let steps = Zip::from(&values).and_broadcast(&factors).map_collect(|value, factor| factor.times(*value));
    Computed::exact(steps).map(stored(Activation::NONE, output))
}
