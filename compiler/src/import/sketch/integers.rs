//! Arithmetic on integer constants. It is exact in 64 bits, which floats are not, and wraps to its type as interpreters do.

use microrig_runtime::{Array, DType, TensorType};

use super::{Sketch, Value};
use crate::graph::BinaryKind;
use crate::import::Read;

/// An element of an array of integers.
pub(super) fn integer_at(array: &Array, position: usize) -> i64 {
    match array.dtype() {
        DType::Int64 => i64::from_le_bytes(array.bytes().as_chunks().0[position]),
        _ => array.value(position) as i64,
    }
}

/// The operation, which gives nothing where it divides by 0.
pub(super) fn integer_arithmetic(kind: BinaryKind) -> Option<fn(i64, i64) -> Option<i64>> {
    Some(match kind {
        BinaryKind::Add => |a, b| Some(a.wrapping_add(b)),
        BinaryKind::Sub => |a, b| Some(a.wrapping_sub(b)),
        BinaryKind::Mul => |a, b| Some(a.wrapping_mul(b)),
        BinaryKind::Div => |a, b| (b != 0).then(|| a.wrapping_div(b)),
        BinaryKind::Max => |a, b| Some(a.max(b)),
        BinaryKind::Min => |a, b| Some(a.min(b)),
        BinaryKind::Pow => |a, b| Some(b.try_into().map_or((a as f64).powf(b as f64) as i64, |b| a.wrapping_pow(b))),
        BinaryKind::SquaredDifference | BinaryKind::Prelu => return None,
    })
}

/// The quotient rounded down, and the remainder that has the divisor's sign.
pub(in crate::import) fn floored_division(a: i64, b: i64) -> Option<(i64, i64)> {
    if b == 0 {
        return None;
    }
    let quotient = a.wrapping_div(b);
    let remainder = a.wrapping_rem(b);
    let was_rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    Some(if was_rounded_up { (quotient - 1, remainder + b) } else { (quotient, remainder) })
}

impl Sketch {
    /// A constant of these integers, each cut to the type's low bits.
    pub fn integers(&mut self, dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Read<Value> {
        let tensor_type = TensorType::new(dtype, shape);
        self.reserve(&tensor_type)?;
        let mut bytes = Vec::new();
        for value in values {
            let value = if dtype == DType::Bool { (value != 0).into() } else { value };
            bytes.extend(&value.to_le_bytes()[..dtype.bytes()]);
        }
        let array = Array::from_bytes(tensor_type, bytes).map_err(|error| error.to_string())?;
        Ok(Value::plain(&format!("{} (constant)", self.layer), array))
    }

    /// A function of the elements of integer constants that are broadcast together. It gives nothing if it divides by 0.
    pub fn combine_integers(
        &mut self,
        operands: &[&Value],
        dtype: DType,
        function: impl Fn(&[i64]) -> Option<i64>,
    ) -> Read<Value> {
        if dtype.is_float() || operands.iter().any(|operand| operand.dtype().is_float()) {
            return Err("its operands and its result must all be integers, or all floats".into());
        }
        let (shape, results) = self.over_elements(operands, dtype, integer_at, function)?;
        let results: Option<Vec<_>> = results.into_iter().collect();
        self.integers(dtype, &shape, results.ok_or("it divides an integer by 0")?)
    }
}
