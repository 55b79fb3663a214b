//! Seeded inputs.

use microrig_runtime::{Array, DType, TensorType};
use microrig_sim::support::Random;

/// A value for each type: integers over their whole range, and floats from -1 to 1.
pub fn seeded_inputs(types: &[TensorType], seed: u64) -> Vec<Array> {
    let mut random = Random::new(seed);
    let draw = |tensor_type: &TensorType| {
        if tensor_type.dtype.is_float() {
            let values = (0..tensor_type.elements()).map(|_| random.signed_unit());
            return Array::from_values(tensor_type.dtype, &tensor_type.shape, values);
        }
        let mask = if tensor_type.dtype == DType::Bool { 1 } else { 0xff };
        let bytes = (0..tensor_type.bytes()).map(|_| random.bits() as u8 & mask);
        Array::from_bytes(tensor_type.clone(), bytes.collect())
    };
    types.iter().map(draw).collect::<Result<_, _>>().expect("each array gets as many elements as its shape has")
}
