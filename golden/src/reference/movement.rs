//! Operators that only move elements. These are of any type, so that an `int64` need not pass through an `f64`.

use microrig_compiler::graph::{Op, Tensor};
use ndarray::{ArrayD, ArrayViewD, Axis, Slice};

/// The result of an operator that only moves elements. `number` reads an element as an index, and `element`
/// makes one to pad with.
pub(super) fn moved<T: Copy>(
    op: &Op,
    inputs: &[ArrayViewD<T>],
    output: &Tensor,
    number: fn(T) -> f64,
    element: fn(f32) -> T,
) -> ArrayD<T> {
    let input = &inputs[0];
    match op {
        Op::Reshape { .. } | Op::Store => input.to_owned(),
        Op::StridedCopy { shape, offset, strides } => strided_copy(input, shape, *offset, strides),
        Op::Pad { amounts, value } => pad(input, amounts, element(*value), output),
        Op::Concat { axis } => {
            ndarray::concatenate(Axis(*axis), inputs).expect("the graph checks that the shapes agree")
        }
        Op::Gather { axis } => gather(input, inputs[1].iter().copied().map(number), *axis),
        _ => unreachable!("{op:?} does more than move elements"),
    }
}

fn strided_copy<T: Copy>(input: &ArrayViewD<T>, shape: &[usize], offset: usize, strides: &[isize]) -> ArrayD<T> {
    let flat: Vec<T> = input.iter().copied().collect();
    let source = |at: ndarray::IxDyn| {
        strides.iter().enumerate().map(|(axis, stride)| at[axis] as isize * stride).sum::<isize>() + offset as isize
    };
    ArrayD::from_shape_fn(shape, |at| flat[source(at) as usize])
}

fn pad<T: Copy>(input: &ArrayViewD<T>, amounts: &[[usize; 2]], value: T, output: &Tensor) -> ArrayD<T> {
    let mut padded = ArrayD::from_elem(output.shape(), value);
    let interior =
        |axis: ndarray::AxisDescription| Slice::from(amounts[axis.axis.0][0]..axis.len - amounts[axis.axis.0][1]);
    padded.slice_each_axis_mut(interior).assign(input);
    padded
}

fn gather<T: Copy>(input: &ArrayViewD<T>, indices: impl Iterator<Item = f64>, axis: usize) -> ArrayD<T> {
    let size = input.shape()[axis] as f64;
    let within = |index: f64| (if index < 0.0 { index + size } else { index }).clamp(0.0, size - 1.0) as usize;
    input.select(Axis(axis), &indices.map(within).collect::<Vec<_>>())
}
