//! Casts, comparisons and moves of integers that have no scale. They are read from their bytes, since an `f64` cannot
//! hold every `int64`.

use microrig_compiler::graph::{Op, Tensor};
use microrig_runtime::{Array, DType, Error};
use ndarray::ArrayD;

use super::movement;

pub(super) fn exactly(array: &Array) -> ArrayD<i64> {
    let values = match array.dtype() {
        DType::Int64 => array.bytes().as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect(),
        _ => array.values().map(|value| value as i64).collect(),
    };
    ArrayD::from_shape_vec(array.shape(), values).expect("an array has its shape's elements")
}

/// The result of an operator that only moves `int64` elements.
pub(super) fn moved(op: &Op, operands: &[&Array], output: &Tensor) -> Result<Array, Error> {
    let operands: Vec<_> = operands.iter().copied().map(exactly).collect();
    let views: Vec<_> = operands.iter().map(|operand| operand.view()).collect();
    let result = movement::moved(op, &views, output, |index| index as f64, |padding| padding as i64);
    Array::from_bytes(output.tensor_type.clone(), result.iter().flat_map(|value| value.to_le_bytes()).collect())
}

/// A cast to `int32` or `int64`.
pub(super) fn cast(array: &Array, to: DType) -> ArrayD<f64> {
    if !array.dtype().is_float() {
        return exactly(array).mapv(|value| if to == DType::Int32 { (value as i32).into() } else { value as f64 });
    }
    let limit = 2f64.powi(8 * to.bytes() as i32 - 1);
    let truncated = |real: f64| match real {
        _ if (-limit..limit).contains(&real) => real.trunc(),
        // C leaves these undefined.
        _ if real > 0.0 => 2f64.powi(30),
        _ => -2f64.powi(30),
    };
    ArrayD::from_shape_vec(array.shape(), array.values().map(truncated).collect()).expect("the shape is its own")
}
