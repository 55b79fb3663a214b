//! Half-precision floats, which models use only to store weights.

use half::f16;
use microrig_runtime::{Array, DType};

/// The floats whose bits are in an array of `uint16`.
pub fn widen(bits: &Array) -> Array {
    let value = |bits: f64| f16::from_bits(bits as u16).to_f32();
    Array::from_values(DType::Float32, bits.shape(), bits.values().map(value)).expect("the shape is unchanged")
}
