//! Generators of functions of elements and of rows.

use microrig_compiler::graph::{BinaryKind, Element, Function, Op, ReduceKind, Relation, limits};
use microrig_runtime::DType;

use super::{Draft, Feature, array, partner};

pub(super) fn binary(draft: &mut Draft, input: usize) -> Option<usize> {
    use BinaryKind::*;
    let shape = draft.shape(input);
    let dtype = draft.value(input).dtype();
    let kind = draft.dice.pick(&[Add, Add, Add, Add, Sub, Mul, Mul, Div, Max, Min, Pow, SquaredDifference, Prelu]);
    let keeps_scale = matches!(kind, Max | Min) && draft.dice.one_in(2);
    let suits = |draft: &Draft, other: usize| {
        let own = draft.shape(other);
        let broadcasts = own.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == 1 || *b == 1);
        draft.value(other).dtype() == dtype && (own == shape || broadcasts && draft.has(Feature::Broadcasting))
    };
    let other = partner(draft, input, suits).unwrap_or_else(|| {
        let mut shape = shape.clone();
        if draft.sometimes(Feature::Broadcasting, 2) {
            for size in &mut shape {
                *size = if *size == 1 { draft.dice.pick(&[1, 1, 2, 3]) } else { draft.dice.pick(&[*size, 1]) };
            }
            let dropped = draft.dice.within(0..=shape.len()) * draft.dice.within(0..=1);
            shape.drain(..dropped);
        }
        let element = if keeps_scale || draft.quantization(input).is_none() {
            draft.element(input)
        } else {
            draft.any_element(dtype)
        };
        draft.operand(&shape, element, 2)
    });
    let operands = draft.dice.pick(&[[input, other], [other, input]]);
    let op = Op::Binary { kind, activation: draft.activation() };
    if keeps_scale || dtype == DType::Int32 {
        draft.moving_layer(op, &operands)
    } else {
        draft.calibrated_layer(op, &operands, operands.map(|each| draft.real(each)).into())
    }
}

pub(super) fn convert(draft: &mut Draft, input: usize) -> Option<usize> {
    let own = draft.element(input);
    let op = Op::Map(Function::Convert);
    let is_plain = own.quantization.is_none() && (!own.dtype.is_float() || draft.dice.one_in(4));
    if is_plain {
        let dtype = draft.dice.pick(&[DType::Float32, DType::Int32, DType::Int64]);
        return draft.layer(op, &[input], Element::plain(dtype));
    }
    if !own.dtype.is_float() && draft.sometimes(Feature::Float32, 2) {
        return draft.layer(op, &[input], None);
    }
    let reals = draft.real(input);
    let dtype = draft.has(Feature::Int8).then(|| draft.integer_type())?;
    let mut element = draft.element_for(dtype, &reals, &own);
    if let Some(quantization) = element.quantization.as_mut()
        && draft.sometimes(Feature::AwkwardScales, 2)
    {
        draft.make_tie(quantization, &reals);
    }
    draft.layer(op, &[input], element)
}

/// Picks between the input and another tensor, by flags that are given or come from a comparison.
pub(super) fn select(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = draft.shape(input);
    let element = draft.element(input);
    let row = &shape[draft.dice.within(0..=shape.len())..];
    let flags = if element.quantization.is_none() && !draft.dice.one_in(4) {
        // Some elements are equal, as chance seldom has them.
        let own = draft.value(input).clone();
        let limit = draft.constant(array(element.dtype, row, |at| own.value(at / 2 * 2)), None);
        let relation = draft.dice.pick(&[Relation::Less, Relation::LessOrEqual, Relation::Equal]);
        let operands = draft.dice.pick(&[[input, limit], [limit, input]]);
        // Seeds were released before `int64` could be compared, and must keep their graphs.
        if element.dtype == DType::Int64 {
            return None;
        }
        draft.layer(Op::Compare(relation), &operands, Element::plain(DType::Bool))?
    } else {
        let mut stream = draft.dice.stream();
        draft.input(array(DType::Bool, row, |_| stream.below(2) as f64), None)
    };
    let other = draft.operand(row, element.clone(), 2);
    let operands = draft.dice.pick(&[[flags, input, other], [flags, other, input]]);
    draft.layer(Op::Select, &operands, element)
}

pub(super) fn clamp(draft: &mut Draft, input: usize) -> Option<usize> {
    let op = Op::Map(Function::Clamp(draft.bounds()));
    draft.calibrated_layer(op, &[input], vec![draft.real(input)])
}

/// Integers for results from 0 to 1, or from -1 to 1, as TFLite has them.
fn fractions(draft: &Draft, input: usize, are_signed: bool) -> Element {
    match draft.value(input).dtype() {
        DType::Int16 => Element::quantized(DType::Int16, 1.0 / 32768.0, 0),
        dtype @ (DType::Int8 | DType::Uint8) if are_signed => {
            Element::quantized(dtype, 1.0 / 128.0, limits(dtype)[0] + 128)
        }
        dtype @ (DType::Int8 | DType::Uint8) => Element::quantized(dtype, 1.0 / 256.0, limits(dtype)[0]),
        dtype => Element::plain(dtype),
    }
}

pub(super) fn function(draft: &mut Draft, input: usize) -> Option<usize> {
    use Function::*;
    let [slope, offset] = [(); 2].map(|()| draft.dice.pick(&[0.2, 0.01, 1.0 / 6.0, 0.5, 1.0, -0.7, 2.5]));
    let usual = [Logistic, Tanh, Abs, LeakyRelu { slope }];
    let others = [Neg, Exp, Log, Sqrt, Rsqrt, Erf, Gelu, GeluTanh, Softplus, HardSwish, Floor, Ceil, Round];
    let function = match draft.value(input).dtype() {
        DType::Int16 => draft.dice.pick(&usual),
        _ => draft
            .dice
            .pick(&[&usual[..], &usual[..2], &others, &[HardSigmoid { slope, offset }, Elu { alpha: slope }]].concat()),
    };
    if matches!(function, Logistic | Tanh) && !draft.dice.one_in(4) {
        return draft.layer(Op::Map(function), &[input], fractions(draft, input, function == Tanh));
    }
    draft.calibrated_layer(Op::Map(function), &[input], vec![draft.real(input)])
}

pub(super) fn reduce(draft: &mut Draft, input: usize) -> Option<usize> {
    use ReduceKind::*;
    let rank = draft.shape(input).len();
    // Model files may give the axes in any order, or one twice, or none.
    let count = if rank == 0 { 0 } else { draft.dice.pick(&[1, 1, 1, 2, 2, 2, 3, 0]) };
    let axes = (0..count).map(|_| draft.dice.within(0..=rank - 1)).collect();
    let kind = draft.dice.pick(&[Mean, Mean, Sum, Max, Min]);
    let op = Op::Reduce { kind, axes, keep_dims: draft.dice.one_in(2) };
    match kind {
        Max | Min => draft.moving_layer(op, &[input]),
        Mean | Sum => draft.calibrated_layer(op, &[input], vec![draft.real(input)]),
    }
}

pub(super) fn arg_max(draft: &mut Draft, input: usize) -> Option<usize> {
    let axis = draft.dice.within(0..=draft.shape(input).len().checked_sub(1)?);
    let op = Op::ArgMax { axis, smallest: draft.dice.one_in(2), last: draft.dice.one_in(2) };
    let dtype = draft.dice.pick(&[DType::Int32, DType::Int64]);
    draft.layer(op, &[input], Element::plain(dtype))
}

pub(super) fn softmax(draft: &mut Draft, input: usize) -> Option<usize> {
    let op = Op::Softmax { beta: draft.dice.pick(&[1.0, 1.0, 1.0, 0.5, 0.3, 2.7, 0.01, 40.0]) };
    if draft.sometimes(Feature::AwkwardScales, 6) {
        draft.calibrated_layer(op, &[input], vec![draft.real(input)])
    } else {
        draft.layer(op, &[input], fractions(draft, input, false))
    }
}

pub(super) fn normalize(draft: &mut Draft, input: usize) -> Option<usize> {
    if draft.dice.one_in(2) {
        draft.layer(Op::L2Normalize, &[input], fractions(draft, input, true))
    } else if draft.quantization(input).is_none() {
        draft.layer(Op::LogSoftmax, &[input], None)
    } else {
        draft.layer(Op::LogSoftmax, &[input], Element::quantized(DType::Int8, 1.0 / 16.0, 127))
    }
}
