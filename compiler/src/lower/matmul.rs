//! Products of matrices that are both computed.

use microrig_runtime::DType;

use super::Lowering;
use super::fixed_point::{finish, rescale};
use super::kernels::{WIDEN, zero};
use super::nests::{broadcast_strides, signed_strides, walk};
use crate::graph::{Activation, Tensor};
use crate::loops::{Expr, Type};

/// An operand's strides along the result's axes, and then its depth with the stride along that.
fn layout(operand: &Tensor, is_left: bool, is_transposed: bool, rank: usize) -> (Vec<isize>, usize, i32) {
    let mut strides = broadcast_strides(operand.shape(), rank);
    let mut shape = operand.shape().to_vec();
    shape.reverse();
    if is_transposed {
        strides.swap(rank - 2, rank - 1);
        shape.swap(0, 1);
    }
    let from_end = usize::from(!is_left);
    let stride = std::mem::take(&mut strides[rank - 1 - from_end]);
    (strides, shape[from_end], stride as i32)
}

pub(super) fn matmul(step: &mut Lowering, transposed: [bool; 2]) {
    let (left, a) = step.input(0, "a");
    let (right, b) = step.input(1, "b");
    let (result, output) = step.output();
    let shape = result.shape();
    let rounding = step.graph.rounding();
    let (strides_a, depth, step_a) = layout(left, true, transposed[0], shape.len());
    let (strides_b, _, step_b) = layout(right, false, transposed[1], shape.len());
    let sum_type = if left.dtype() == DType::Int16 { Type::Wide } else { Type::of(left.dtype()) };
    walk(&mut step.f, shape, [&strides_a, &strides_b, &signed_strides(shape)], &mut |f, [at_a, at_b, at]| {
        let sum = f.variable("sum", zero(sum_type));
        f.repeat("k", depth, |f, k| {
            let product =
                (a.at(at_a + &k * step_a) - left.zero_point()) * (b.at(at_b + &k * step_b) - right.zero_point());
            f.update(sum, |sum| sum + if sum_type == Type::Wide { WIDEN.call([product]) } else { product });
        });
        let value = match sum_type {
            Type::Float => Expr::from(sum),
            _ => rescale(rounding, sum.into(), sum_type, &[left.scale(0), right.scale(0)], result),
        };
        f.store(output, at, finish(value, Activation::NONE, result));
    });
}
