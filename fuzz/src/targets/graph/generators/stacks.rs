//! Generators of several layers on a new image, larger than other tensors are: what the compiler runs row by row, in
//! place or from staged weights, and where it follows constant channels from layer to layer.

use microrig_compiler::graph::{Activation, BinaryKind, Op, Window};
use microrig_runtime::DType;

use super::tuned::conv_of;
use super::{Draft, array, binary, concat, conv, convert, function, fusable, pool};
use crate::targets::graph::draft::Generator;

const LAYERS: &[Generator] = &[
    conv, conv, pool, pool, depthwise, depthwise, pointwise, pointwise, grouped, fusable, block, binary, function,
    concat, convert,
];

/// Mostly `int8`, and tall, or at times one pixel high and long.
fn new_image(draft: &mut Draft, channels: &[usize]) -> usize {
    let channels = draft.dice.pick(channels);
    let pixels = draft.dice.within(500..=1400) / channels;
    let width = draft.dice.pick(&[1, 2, 3, 4, 4, 5, 7, 12, 13]).min(pixels / 4);
    let shape = if draft.dice.one_in(8) { [1, 1, pixels, channels] } else { [1, pixels / width, width, channels] };
    let dtype = if draft.dice.one_in(8) { DType::Float32 } else { draft.integer_type() };
    let element = draft.any_element(dtype);
    let value = draft.data(dtype, &shape);
    draft.input(value, element.quantization)
}

/// Up to so many layers, each on the one before.
fn stacked(draft: &mut Draft, image: usize, count: usize, layers: &[Generator]) -> Option<usize> {
    let mut latest = image;
    for _ in 0..count {
        let generator = draft.dice.pick(layers);
        latest = draft.attempt(generator, latest).unwrap_or(latest);
    }
    (latest != image).then_some(latest)
}

pub(super) fn stack(draft: &mut Draft, _: usize) -> Option<usize> {
    let image = new_image(draft, &[1, 3, 4, 4, 6, 8, 8, 12, 16]);
    let count = draft.dice.within(1..=5);
    stacked(draft, image, count, LAYERS)
}

/// The first layer has filters that are all 0, and so leaves constant channels to those after it.
pub(super) fn pruned_stack(draft: &mut Draft, _: usize) -> Option<usize> {
    let image = new_image(draft, &[4, 8, 9]);
    draft.is_pruned = true;
    let first = pointwise(draft, image);
    draft.is_pruned = false;
    let count = draft.dice.within(1..=3);
    stacked(draft, first?, count, &[conv, depthwise, depthwise, pointwise, pointwise, grouped, pool])
}

/// A layer on whole words of channels, whose first two filters both start with the lowest weight, and so cannot be
/// stacked.
pub(super) fn lowest_weights(draft: &mut Draft, _: usize) -> Option<usize> {
    let depth = draft.dice.pick(&[12, 16, 32]);
    let shape = [1, draft.dice.pick(&[1, 1, 3]), 1, depth];
    let element = draft.any_element(DType::Int8);
    let input = draft.operand(&shape, element, 8);
    let is_dense = draft.dice.one_in(2);
    let (mut operands, mut reals) =
        draft.weights_for(input, &if is_dense { vec![8, depth] } else { vec![8, 1, 1, depth] });
    let given = draft.value(operands[1]);
    let weights = array(DType::Int8, given.shape(), |at| if at == 0 || at == depth { -128.0 } else { given.value(at) });
    operands[1] = draft.constant(weights, draft.quantization(operands[1]));
    reals[1] = draft.real(operands[1]);
    let (window, activation) = (Window::valid([1; 2], [1; 2]), draft.activation());
    let op =
        if is_dense { Op::Dense { keep_dims: true, activation } } else { Op::Conv { window, groups: 1, activation } };
    draft.calibrated_layer(op, &operands, reals)
}

/// A convolution with TensorFlow's usual padding.
fn same_conv(draft: &mut Draft, input: usize, weights: [usize; 4], stride: usize) -> Option<usize> {
    let [_, height, width, _] = draft.shape(input)[..] else { return None };
    conv_of(draft, input, weights, Window::same([stride; 2], [1; 2], [height, width], [weights[1], weights[2]]))
}

fn channels_of(draft: &Draft, input: usize) -> Option<usize> {
    draft.shape(input).get(3).copied()
}

fn depthwise(draft: &mut Draft, input: usize) -> Option<usize> {
    let [rows, columns] = draft.dice.pick(&[[3, 3], [3, 3], [3, 3], [5, 5], [2, 3], [3, 1]]);
    let stride = draft.dice.pick(&[1, 1, 2]);
    same_conv(draft, input, [channels_of(draft, input)?, rows, columns, 1], stride)
}

fn pointwise(draft: &mut Draft, input: usize) -> Option<usize> {
    let channels = channels_of(draft, input)?;
    let filters = draft.dice.pick(&[channels, channels, 2 * channels, 4, 8]);
    let stride = draft.dice.pick(&[1, 1, 1, 2]);
    same_conv(draft, input, [filters, 1, 1, channels], stride)
}

fn grouped(draft: &mut Draft, input: usize) -> Option<usize> {
    let channels = channels_of(draft, input)?;
    let groups = [3, 2].into_iter().find(|groups| channels.is_multiple_of(*groups) && channels / groups >= 4)?;
    let filters = groups * draft.dice.pick(&[4, 4, 6, 8]);
    let [rows, columns] = draft.dice.pick(&[[1, 1], [2, 2], [3, 1], [3, 3]]);
    same_conv(draft, input, [filters, rows, columns, channels / groups], 1)
}

/// Two layers, and a skip around both.
fn block(draft: &mut Draft, input: usize) -> Option<usize> {
    let channels = channels_of(draft, input)?;
    let inner = same_conv(draft, input, [channels, 3, 3, 1], 1)?;
    let rows = draft.dice.pick(&[1, 3]);
    let operands = [same_conv(draft, inner, [channels, rows, 1, channels], 1)?, input];
    let add = Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE };
    draft.calibrated_layer(add, &operands, operands.map(|each| draft.real(each)).into())
}
