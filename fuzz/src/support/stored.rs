//! Bytes and tensors as they are kept in a case.

use microrig_runtime::{Array, TensorType};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes, stored as hexadecimal text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?);
        bytes.map(Self).map_err(|_| D::Error::custom("bytes must be pairs of hexadecimal digits"))
    }
}

/// A tensor's value, stored as its type and its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Value(pub Array);

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.0.tensor_type().to_string(), Bytes(self.0.bytes().into())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (tensor_type, Bytes(bytes)) = <(String, Bytes)>::deserialize(deserializer)?;
        let value = tensor_type.parse::<TensorType>().and_then(|tensor_type| Array::from_bytes(tensor_type, bytes));
        value.map(Self).map_err(D::Error::custom)
    }
}
