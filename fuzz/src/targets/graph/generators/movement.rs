//! Generators of the operators that only move elements, and of state.

use microrig_compiler::graph::{Activation, BinaryKind, Op, limits, strides};
use microrig_runtime::DType;

use super::{Draft, Feature, array, factors, partner};

pub(super) fn reshape(draft: &mut Draft, input: usize) -> Option<usize> {
    let elements = draft.value(input).tensor_type().elements();
    let rank = draft.dice.within(0..=5);
    let shape = if rank == 0 && elements == 1 { Vec::new() } else { factors(draft, elements, rank.max(1)) };
    draft.moving_layer(Op::Reshape { shape }, &[input])
}

pub(super) fn transpose(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = draft.shape(input);
    let mut order = Vec::new();
    for axis in 0..shape.len() {
        order.insert(draft.dice.within(0..=axis), axis);
    }
    draft.moving_layer(Op::transpose(&shape, &order)?, &[input])
}

/// A part of each axis, forwards or backwards, in steps; or one cell of it over and over.
pub(super) fn slice(draft: &mut Draft, input: usize) -> Option<usize> {
    let whole = draft.shape(input);
    let mut shape = Vec::new();
    let mut offset = 0;
    let mut steps = Vec::new();
    for (size, stride) in whole.iter().zip(strides(&whole)) {
        let step: isize = draft.dice.pick(&[1, 1, 1, 1, 2, 3, -1, -2, 0]);
        let skipped = if draft.dice.one_in(2) { draft.dice.within(0..=size / 2) } else { 0 };
        let most = (size - 1 - skipped).checked_div(step.unsigned_abs()).map_or(2, |further| further + 1);
        shape.push(if draft.dice.one_in(3) { draft.dice.within(1..=most) } else { most });
        offset += stride * if step < 0 { size - 1 - skipped } else { skipped };
        steps.push(step * stride as isize);
    }
    draft.moving_layer(Op::StridedCopy { shape, offset, strides: steps }, &[input])
}

pub(super) fn pad(draft: &mut Draft, input: usize) -> Option<usize> {
    let amounts = draft.shape(input).iter().map(|_| [(); 2].map(|()| draft.dice.pick(&[0, 0, 0, 1, 1, 2]))).collect();
    let value = match draft.quantization(input) {
        Some(own) => {
            draft.dice.pick(&[&[own.zero_point, own.zero_point, 3][..], &limits(draft.value(input).dtype())].concat())
                as f32
        }
        None if draft.sometimes(Feature::NonFiniteFloats, 4) => f32::NEG_INFINITY,
        None => draft.dice.pick(&[0.0, 0.0, -0.0, -1.5, 1e-7]),
    };
    draft.moving_layer(Op::Pad { amounts, value }, &[input])
}

pub(super) fn concat(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = draft.shape(input);
    let element = draft.element(input);
    let axis = draft.dice.within(0..=shape.len().checked_sub(1)?);
    let suits = |draft: &Draft, other: usize| {
        let own = draft.shape(other);
        let fits = own.len() == shape.len() && (0..own.len()).all(|at| at == axis || own[at] == shape[at]);
        fits && draft.element(other) == element
    };
    let mut operands = vec![input];
    // Ten operands are more than any core passes in registers.
    for _ in 0..draft.dice.pick(&[1, 1, 1, 1, 2, 2, 3, 0, 9]) {
        let other = partner(draft, input, suits).unwrap_or_else(|| {
            let mut shape = shape.clone();
            shape[axis] = draft.dice.within(1..=3);
            draft.operand(&shape, element.clone(), 2)
        });
        operands.insert(draft.dice.within(0..=operands.len()), other);
    }
    draft.moving_layer(Op::Concat { axis }, &operands)
}

/// Some indices count from the end, and some are out of range.
pub(super) fn gather(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = draft.shape(input);
    let axis = draft.dice.within(0..=shape.len().checked_sub(1)?);
    let own: Vec<_> = (0..draft.dice.pick(&[1, 1, 0, 2])).map(|_| draft.dice.within(1..=4)).collect();
    let dtype = draft.dice.pick(&[DType::Int32, DType::Int64]);
    let mut stream = draft.dice.stream();
    let indices = array(dtype, &own, |_| {
        (stream.signed_unit() * (shape[axis] + 1) as f64).round() * stream.pick(&[1.0, 1.0, 1.0, 1e12])
    });
    let indices = if draft.dice.one_in(2) { draft.constant(indices, None) } else { draft.input(indices, None) };
    draft.moving_layer(Op::Gather { axis }, &[input, indices])
}

/// Adds a state to the input. It goes on to hold the sum, the input, itself or an earlier state.
pub(super) fn state(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = draft.shape(input);
    let element = draft.element(input);
    let initial = element.quantization.as_ref().map_or(0, |own| own.zero_point) + draft.dice.pick(&[0, 0, 1]);
    let state = draft.input(array(element.dtype, &shape, |_| initial.into()), element.quantization.clone());
    let sum =
        draft.moving_layer(Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE }, &[state, input])?;
    let earlier = draft.states.iter().map(|[state, _]| *state);
    let alike: Vec<_> =
        earlier.filter(|other| draft.shape(*other) == shape && draft.element(*other) == element).collect();
    let next = draft.dice.pick(&[&[sum, sum, input, state][..], &alike, &alike].concat());
    draft.states.push([state, next]);
    Some(sum)
}
