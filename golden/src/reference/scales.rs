//! Whether a tensor has a given scale, which chooses among formulas. The compiler has a test of its own, so that a
//! mistake in that one cannot choose for both sides.

use microrig_compiler::graph::Tensor;

/// Files round their scales, so one may be off by this share of itself.
const SLACK: f32 = 1e-4;

pub(super) fn has_scale(tensor: &Tensor, scale: f32, zero_point: i32) -> bool {
    tensor.zero_point() == zero_point && (tensor.scale(0) / scale - 1.0).abs() <= SLACK
}

/// Whether the elements of two tensors mean the same.
pub(super) fn have_one_scale(tensor: &Tensor, other: &Tensor) -> bool {
    tensor.dtype() == other.dtype() && has_scale(tensor, other.scale(0), other.zero_point())
}
