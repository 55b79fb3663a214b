//! Generators that aim at the compiler's tuned paths, which want sizes and neighbours that chance seldom gives.

use microrig_compiler::graph::{BinaryKind, Function, Layout, Op, PoolKind, Window, limits};
use microrig_runtime::{Array, DType};

use super::{CHANNELS, Draft, Feature, array, image, window};

/// The input, or as often a new image of its type and of this shape.
fn image_like(draft: &mut Draft, input: usize, shape: [usize; 4]) -> Option<(usize, [usize; 4])> {
    if draft.dice.one_in(2) || !matches!(draft.value(input).dtype(), DType::Int8 | DType::Float32) {
        return image(draft, input);
    }
    let element = draft.any_element(draft.value(input).dtype());
    Some((draft.operand(&shape, element, 8), shape))
}

pub(super) fn conv_of(draft: &mut Draft, input: usize, weights: [usize; 4], window: Window) -> Option<usize> {
    let groups = draft.shape(input)[3] / weights[3];
    let (operands, reals) = draft.weights_for(input, &weights);
    let activation = draft.activation();
    draft.calibrated_layer(Op::Conv { window, groups, activation }, &operands, reals)
}

/// A convolution as real models have them: often of one tap, with channels in fours and sixteens, or many filters.
pub(super) fn usual_conv(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = [1, draft.dice.within(1..=2), draft.dice.within(1..=4), draft.dice.pick(&[4, 8, 16, 16, 32])];
    let (input, [_, height, width, channels]) = image_like(draft, input, shape)?;
    let kernel = draft.dice.pick(&[[1, 1], [1, 1], [1, 1], [1, 2], [2, 2], [3, 3]]);
    let filters = draft.dice.pick(&[4, 7, 8, 16, 33, 38, 65]);
    conv_of(
        draft,
        input,
        [filters, kernel[0], kernel[1], channels],
        Window::same([1; 2], [1; 2], [height, width], kernel),
    )
}

/// A depthwise convolution with no multiplier, and often with rows too long for one band.
pub(super) fn usual_depthwise(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = [1, draft.dice.within(1..=3), draft.dice.within(5..=15), draft.dice.pick(&[4, 8, 9, 12, 14])];
    let (input, [_, height, width, channels]) = image_like(draft, input, shape)?;
    let ([rows, columns], window) = window(draft, [height, width], true);
    conv_of(draft, input, [channels, rows, columns, 1], window)
}

/// A dense layer whose weights come in some layout, which may or may not be the board's.
pub(super) fn packed_dense(draft: &mut Draft, input: usize) -> Option<usize> {
    let depth = *draft.shape(input).last()?;
    let units = draft.dice.pick(CHANNELS);
    let layout = Layout { block: draft.dice.pick(&[8, 8, 4, 4, 1, 3]), run: draft.dice.pick(&[1, 1, 1, 2, 4]) };
    if depth > 520 {
        return None;
    }
    let shape = layout.shape(units, depth)?;
    // The lanes past the last unit hold noise, which must not matter.
    let lanes = units.next_multiple_of(layout.block);
    let (mut operands, mut reals) = draft.weights_for(input, &[lanes, depth]);
    let mut origins = vec![0; lanes * depth];
    for at in 0..lanes * depth {
        origins[layout.position(at / depth, at % depth, depth)] = at;
    }
    let rearranged = |operand: usize, value: &Array| match operand {
        1 => array(value.dtype(), &shape, |at| value.value(origins[at])),
        _ => array(value.dtype(), &[units], |at| value.value(at)),
    };
    for operand in 1..operands.len() {
        let value = draft.value(operands[operand]);
        let quantization = draft.quantization(operands[operand]);
        operands[operand] = draft.constant(rearranged(operand, value), quantization);
        reals[operand] = rearranged(operand, &reals[operand]);
    }
    let keep_dims = draft.dice.one_in(2);
    let activation = draft.activation();
    let op = |dtype| Op::PackedDense { units, dtype, layout, keep_dims, activation };
    let own = draft.element(input);
    let real = draft.real_result(&op(DType::Float32), &operands, reals)?;
    let element = if own.dtype.is_float() { own } else { draft.element_for(own.dtype, &real, &own) };
    draft.layer(op(element.dtype), &operands, element)
}

/// Some of a pad, a window, a clamp and a residual add in a row, mostly such that they can be fused.
pub(super) fn fusable(draft: &mut Draft, input: usize) -> Option<usize> {
    let (input, [_, _, _, channels]) = image(draft, input)?;
    let is_pool = draft.dice.one_in(5);
    let dtype = draft.value(input).dtype();
    let mut latest = input;
    let mut kernel = [1, 1];
    if draft.dice.one_in(2) {
        let [down, across] = [(); 2].map(|()| [(); 2].map(|()| draft.dice.within(0..=1)));
        let zero = draft.quantization(input).map_or(0, |own| own.zero_point) as f32;
        let lowest = if dtype.is_float() { f32::NEG_INFINITY } else { limits(dtype)[0] as f32 };
        let value = if is_pool != draft.dice.one_in(5) { lowest } else { zero };
        latest = draft.moving_layer(Op::Pad { amounts: vec![[0; 2], down, across, [0; 2]], value }, &[input])?;
        kernel = [down, across].map(|[before, after]| 1 + before + after);
    }
    // The result keeps the input's size, so that the input can be added to it.
    let own = kernel.map(|taps| taps + draft.dice.within(0..=1));
    let image = [9; 2];
    let window = Window::same([1; 2], [1; 2], image, [0, 1].map(|axis| own[axis] + 1 - kernel[axis]));
    latest = if is_pool {
        let activation = draft.activation();
        draft.moving_layer(Op::Pool { kind: PoolKind::Max, size: own, window, activation }, &[latest])
    } else {
        conv_of(draft, latest, [channels, own[0], own[1], channels], window)
    }?;
    let clamped = |draft: &mut Draft, tensor: usize| {
        let clamp = Op::Map(Function::Clamp(draft.bounds()));
        if draft.dice.one_in(3) { draft.moving_layer(clamp, &[tensor]).unwrap_or(tensor) } else { tensor }
    };
    latest = clamped(draft, latest);
    if draft.sometimes(Feature::SkipEdges, 1) && !draft.dice.one_in(4) {
        // An operand that nothing else needs may be overwritten. The layer's own input may not.
        let element = draft.any_element(dtype);
        let other = if draft.dice.one_in(3) { input } else { draft.operand(&draft.shape(latest), element, 8) };
        let operands = draft.dice.pick(&[[latest, other], [other, latest]]);
        let op =
            Op::Binary { kind: draft.dice.pick(&[BinaryKind::Add, BinaryKind::Sub]), activation: draft.activation() };
        if let Some(sum) = draft.calibrated_layer(op, &operands, operands.map(|each| draft.real(each)).into()) {
            latest = clamped(draft, sum);
        }
    }
    Some(latest)
}
