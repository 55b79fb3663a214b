//! Bytes and tensors as they are kept in a case.

use std::fmt::Write;

use microrig_runtime::{Array, TensorType};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes, stored as hexadecimal text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = String::with_capacity(2 * self.0.len());
        self.0.iter().try_for_each(|byte| write!(text, "{byte:02x}")).map_err(serde::ser::Error::custom)?;
        serializer.serialize_str(&text)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digit = |digit: Option<&u8>| char::from(*digit?).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8);
        let bytes: Option<_> = String::deserialize(deserializer)?.as_bytes().chunks(2).map(byte).collect();
        bytes.map(Self).ok_or_else(|| D::Error::custom("bytes must be pairs of hexadecimal digits"))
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
