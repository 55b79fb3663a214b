//! The list of generators, and those of images and matrices. Each adds a layer on a given tensor, with whatever else
//! that layer needs.

mod functions;
mod movement;
mod newer;
mod reductions;
mod selection;
mod signal;
mod stacks;
mod tuned;

use microrig_compiler::graph::{Op, PoolKind, Window};
use microrig_sim::support::Random;

use self::functions::{arg_max, binary, clamp, convert, function, normalize, reduce, select, softmax};
use self::movement::{concat, gather, pad, reshape, slice, state, transpose};
use self::reductions::long_reduction;
use self::tuned::{fusable, packed_dense, usual_conv, usual_depthwise};
use super::draft::{CHANNELS, Draft, Generator, array};
use super::features::Feature;

/// Enough for two units on the longest row.
const MAX_WEIGHTS: usize = 8200;

/// Those with more cases to meet are listed more than once.
const GENERATORS: &[Generator] = &[
    conv,
    conv,
    conv,
    conv,
    conv,
    conv,
    transposed_conv,
    dense,
    dense,
    matmul,
    pool,
    pool,
    pool,
    resize,
    binary,
    binary,
    binary,
    binary,
    convert,
    clamp,
    function,
    function,
    function,
    reduce,
    reduce,
    arg_max,
    softmax,
    normalize,
    reshape,
    transpose,
    slice,
    pad,
    concat,
    gather,
    select,
    state,
    packed_dense,
    usual_conv,
    usual_conv,
    usual_depthwise,
    fusable,
    fusable,
    long_reduction,
    long_reduction,
    long_reduction,
];

/// Those that are newer than the released seeds. They only add to a finished graph, so a seed keeps all that it gave.
pub(super) const NEWER_GENERATORS: &[Generator] = &[
    newer::repeated,
    newer::repeated,
    newer::repeated,
    newer::conditional,
    newer::whole_numbers,
    newer::whole_numbers,
    newer::scaled_int32,
    newer::trigonometric,
    newer::four_bit_weights,
    signal::signal,
    signal::signal,
    selection::selection,
    selection::selection,
];

/// These are newer still, and add to a graph after those.
pub(super) const STACKS: &[Generator] =
    &[stacks::stack, stacks::stack, stacks::stack, stacks::stack, stacks::pruned_stack, stacks::lowest_weights];

/// The generators of one batch. Each is left out with a chance of one in four.
pub(super) fn choose(stream: &mut Random) -> Vec<Generator> {
    let mut chosen = GENERATORS.to_vec();
    chosen.retain(|_| stream.below(4) > 0);
    if chosen.is_empty() { GENERATORS.into() } else { chosen }
}

fn divisors(number: usize) -> Vec<usize> {
    (1..=number).filter(|divisor| number.is_multiple_of(*divisor)).collect()
}

/// A shape of this rank, which is at least 1, with so many elements.
fn factors(draft: &mut Draft, mut elements: usize, rank: usize) -> Vec<usize> {
    let mut shape = Vec::new();
    for axes_left in (2..=rank).rev() {
        let mut sizes = divisors(elements);
        sizes.retain(|size| size.saturating_pow(axes_left as u32 - 1) <= elements);
        shape.push(draft.dice.pick(&sizes));
        elements /= shape[shape.len() - 1];
    }
    shape.insert(draft.dice.within(0..=shape.len()), elements);
    shape
}

/// The tensor, reshaped if it is not an image.
fn image(draft: &mut Draft, input: usize) -> Option<(usize, [usize; 4])> {
    if let Ok(shape) = draft.shape(input).try_into() {
        return Some((input, shape));
    }
    let shape = [vec![1], factors(draft, draft.value(input).tensor_type().elements(), 3)].concat();
    let reshaped = draft.moving_layer(Op::Reshape { shape }, &[input])?;
    image(draft, reshaped)
}

/// A kernel's size and how it moves. Only a convolution may lie wholly in the padding.
fn window(draft: &mut Draft, image: [usize; 2], is_conv: bool) -> ([usize; 2], Window) {
    let mut up_to = |feature, most| if draft.sometimes(feature, 2) { draft.dice.within(2..=most) } else { 1 };
    let stride = [3, 4].map(|most| up_to(Feature::Strides, most));
    let dilation = [3, 3].map(|most| up_to(Feature::Dilation, most));
    let dilation = if is_conv || draft.dice.one_in(3) { dilation } else { [1, 1] };
    let wanted = [(); 2].map(|()| draft.dice.pick(&[1, 2, 2, 3, 3, 3, 4, 5]));
    match if draft.has(Feature::Padding) { draft.dice.within(0..=2) } else { 0 } {
        0 => {
            let kernel = [0, 1].map(|axis| wanted[axis].min((image[axis] - 1) / dilation[axis] + 1));
            (kernel, Window::valid(stride, dilation))
        }
        1 => (wanted, Window::same(stride, dilation, image, wanted)),
        _ => {
            let padding =
                wanted.map(|taps| [(); 2].map(|()| draft.dice.within(0..=taps - 1 + 2 * usize::from(is_conv))));
            (wanted, Window { stride, dilation, padding })
        }
    }
}

fn conv(draft: &mut Draft, input: usize) -> Option<usize> {
    any_conv(draft, input, false)
}

fn transposed_conv(draft: &mut Draft, input: usize) -> Option<usize> {
    any_conv(draft, input, true)
}

fn any_conv(draft: &mut Draft, input: usize, is_transposed: bool) -> Option<usize> {
    let (input, [_, height, width, channels]) = image(draft, input)?;
    let groups = if !draft.sometimes(Feature::Groups, 2) {
        1
    } else if draft.dice.one_in(2) {
        channels
    } else {
        draft.dice.pick(&divisors(channels))
    };
    let filters = groups * draft.dice.pick(if groups == 1 { CHANNELS } else { &[1, 1, 1, 2, 3, 4, 5] });
    let ([rows, columns], window) = window(draft, [height, width], true);
    if filters * rows * columns * (channels / groups) > MAX_WEIGHTS {
        return None;
    }
    let (operands, reals) = draft.weights_for(input, &[filters, rows, columns, channels / groups]);
    let activation = draft.activation();
    if !is_transposed {
        return draft.calibrated_layer(Op::Conv { window, groups, activation }, &operands, reals);
    }
    // The result may end before the last window does, or after.
    let size = [(0, height, rows), (1, width, columns)].map(|(axis, pixels, taps)| {
        let covered = (pixels - 1) * window.stride[axis] + (taps - 1) * window.dilation[axis] + 1;
        (covered + draft.dice.within(0..=2)).saturating_sub(window.padding[axis].iter().sum()).clamp(1, 8)
    });
    draft.calibrated_layer(Op::TransposedConv { window, groups, size, activation }, &operands, reals)
}

fn matmul(draft: &mut Draft, input: usize) -> Option<usize> {
    let own = draft.shape(input);
    let transposed = [(); 2].map(|()| draft.dice.one_in(2));
    let side = draft.dice.within(0..=1);
    let (batch, matrix) = own.split_last_chunk::<2>()?;
    let depth = matrix[usize::from(transposed[side] == (side == 1))];
    let other = if transposed[0] != transposed[1] && draft.sometimes(Feature::RepeatedOperands, 3) {
        input
    } else {
        let mut shape: Vec<_> =
            batch.iter().map(|size| draft.dice.pick(&[*size, *size, if *size == 1 { 2 } else { 1 }])).collect();
        shape.drain(..draft.dice.within(0..=batch.len()) * draft.dice.within(0..=1));
        shape.extend([draft.dice.within(1..=5); 2]);
        let at = shape.len() - 1 - usize::from(transposed[1 - side] == (side == 1));
        shape[at] = depth;
        let element = draft.any_element(draft.value(input).dtype());
        draft.operand(&shape, element, 3)
    };
    let operands = if side == 0 { [input, other] } else { [other, input] };
    draft.calibrated_layer(Op::MatMul { transposed }, &operands, operands.map(|each| draft.real(each)).into())
}

fn resize(draft: &mut Draft, input: usize) -> Option<usize> {
    let (input, [_, height, width, _]) = image(draft, input)?;
    let positions = [height, width].map(|size| {
        let count = draft.dice.within(1..=size + 3);
        let centre = draft.dice.pick(&[0.0, 0.5]);
        let position = |at: usize| (at as f32 + centre) * size as f32 / count as f32 - centre;
        (0..count).map(|at| position(at).clamp(0.0, (size - 1) as f32)).collect()
    });
    draft.moving_layer(Op::Resize { positions }, &[input])
}

fn dense(draft: &mut Draft, input: usize) -> Option<usize> {
    let shape = draft.shape(input);
    let elements = draft.value(input).tensor_type().elements();
    let keep_dims = !shape.is_empty() && draft.dice.one_in(2);
    let depth = if keep_dims {
        shape[shape.len() - 1]
    } else if draft.dice.one_in(2) {
        draft.dice.pick(&divisors(elements))
    } else {
        elements
    };
    let units = draft.dice.pick(CHANNELS).min((MAX_WEIGHTS / depth).max(1));
    let (operands, reals) = draft.weights_for(input, &[units, depth]);
    let activation = draft.activation();
    draft.calibrated_layer(Op::Dense { keep_dims, activation }, &operands, reals)
}

fn pool(draft: &mut Draft, input: usize) -> Option<usize> {
    let (input, [_, height, width, _]) = image(draft, input)?;
    let (size, window) = window(draft, [height, width], false);
    let kind = draft.dice.pick(&[PoolKind::Average, PoolKind::Max]);
    let activation = draft.activation();
    let op = Op::Pool { kind, size, window, activation };
    if kind == PoolKind::Average && draft.sometimes(Feature::MixedTypes, 4) {
        draft.calibrated_layer(op, &[input], vec![draft.real(input)])
    } else {
        draft.moving_layer(op, &[input])
    }
}

/// An earlier tensor that passes a test, or the input again, if either is wanted.
fn partner(draft: &mut Draft, input: usize, suits: impl Fn(&Draft, usize) -> bool) -> Option<usize> {
    if draft.sometimes(Feature::RepeatedOperands, 5) {
        return Some(input);
    }
    let mut others = draft.variables();
    others.retain(|other| *other != input && suits(draft, *other));
    (!others.is_empty() && draft.has(Feature::SkipEdges) && !draft.dice.one_in(3)).then(|| draft.dice.pick(&others))
}
