//! Tensor values on the host: a type, a shape and little-endian bytes in C order.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are NumPy's names")]
pub enum DType {
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Float32,
    Float64,
    Bool,
}

impl DType {
    /// Every type.
    pub const ALL: &[Self] = &[
        Self::Int8,
        Self::Uint8,
        Self::Int16,
        Self::Uint16,
        Self::Int32,
        Self::Uint32,
        Self::Int64,
        Self::Float32,
        Self::Float64,
        Self::Bool,
    ];

    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 | Self::Bool => 1,
            Self::Int16 | Self::Uint16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Float64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    /// Whether this is an unsigned integer type.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::Uint8 | Self::Uint16 | Self::Uint32 | Self::Bool)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|dtype| dtype.to_string() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(Self::to_string).collect();
            Error::Usage(format!("`{name}` is not a tensor type; use one of {}", names.join(", ")))
        })
    }
}

/// An element type and a shape, written `int8[1,37]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorType {
    /// The element type.
    pub dtype: DType,
    /// The size of each axis. A scalar has none.
    pub shape: Vec<usize>,
}

impl TensorType {
    /// The largest tensor that microrig handles.
    pub const MAX_BYTES: usize = 1 << 30;

    /// A type from its parts.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.to_vec() }
    }

    /// The number of elements. It saturates, so an absurd shape is simply past [`Self::MAX_BYTES`].
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, size| count.saturating_mul(*size))
    }

    /// The size of the elements together. It saturates too.
    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.dtype.bytes())
    }

    /// Fails if a tensor of this type would be past the limit.
    #[doc(hidden)]
    pub fn check_size(&self) -> Result<(), Error> {
        if self.bytes() <= Self::MAX_BYTES {
            Ok(())
        } else {
            Err(Error::Usage(format!("a tensor of {self} is past the limit of 1 GiB")))
        }
    }

    /// The index along each axis of the element at this position.
    pub fn index_of(&self, mut position: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (along, size) in index.iter_mut().zip(&self.shape).rev() {
            (*along, position) = (position % size.max(&1), position / size.max(&1));
        }
        index
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        f.pad(&format!("{}[{}]", self.dtype, sizes.join(",")))
    }
}

impl FromStr for TensorType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || Error::Usage(format!("`{text}` is not a tensor type; write one like int8[1,37]"));
        let (dtype, sizes) = text.strip_suffix(']').and_then(|text| text.split_once('[')).ok_or_else(malformed)?;
        let sizes = sizes.split_terminator(',').map(|size| size.trim().parse().map_err(|_| malformed()));
        let parsed = Self { dtype: dtype.trim().parse()?, shape: sizes.collect::<Result<_, _>>()? };
        parsed.check_size().map(|()| parsed)
    }
}

/// A tensor's value on the host.
///
/// ```
/// use microrig_runtime::{Array, DType};
///
/// let array = Array::from_values(DType::Int8, &[2], [-3.0, 4.0])?;
/// assert_eq!((array.bytes(), array.value(0)), (&[0xfd, 4][..], -3.0));
/// # Ok::<(), microrig_runtime::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Array {
    tensor_type: TensorType,
    bytes: Vec<u8>,
}

impl Array {
    /// An array from little-endian bytes in C order.
    pub fn from_bytes(tensor_type: TensorType, bytes: Vec<u8>) -> Result<Self, Error> {
        match tensor_type.bytes() {
            needed if needed == bytes.len() => Ok(Self { tensor_type, bytes }),
            needed => Err(Error::Usage(format!("{tensor_type} takes {needed} bytes, not {}", bytes.len()))),
        }
    }

    /// An array from numbers in C order. Each is converted as Rust's `as` does.
    pub fn from_values<T: Into<f64>>(
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = T>,
    ) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        for value in values.into_iter().map(Into::into) {
            match dtype {
                DType::Int8 => bytes.push(value as i8 as u8),
                DType::Uint8 => bytes.push(value as u8),
                DType::Bool => bytes.push((value != 0.0).into()),
                DType::Int16 => bytes.extend((value as i16).to_le_bytes()),
                DType::Uint16 => bytes.extend((value as u16).to_le_bytes()),
                DType::Int32 => bytes.extend((value as i32).to_le_bytes()),
                DType::Uint32 => bytes.extend((value as u32).to_le_bytes()),
                DType::Int64 => bytes.extend((value as i64).to_le_bytes()),
                DType::Float32 => bytes.extend((value as f32).to_le_bytes()),
                DType::Float64 => bytes.extend(value.to_le_bytes()),
            }
        }
        Self::from_bytes(TensorType::new(dtype, shape), bytes)
    }

    /// Its element type and shape.
    pub fn tensor_type(&self) -> &TensorType {
        &self.tensor_type
    }

    /// Its element type.
    pub fn dtype(&self) -> DType {
        self.tensor_type.dtype
    }

    /// Its shape.
    pub fn shape(&self) -> &[usize] {
        &self.tensor_type.shape
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same bytes as another type of the same size.
    pub fn reinterpret(self, tensor_type: TensorType) -> Result<Self, Error> {
        Self::from_bytes(tensor_type, self.bytes)
    }

    /// The element at a position in C order. Exact, but for `int64` values beyond 2^53.
    ///
    /// # Panics
    /// If the position is past the last element.
    #[inline]
    pub fn value(&self, position: usize) -> f64 {
        match self.dtype() {
            DType::Int8 => i8::from_le_bytes(self.element(position)).into(),
            DType::Uint8 | DType::Bool => u8::from_le_bytes(self.element(position)).into(),
            DType::Int16 => i16::from_le_bytes(self.element(position)).into(),
            DType::Uint16 => u16::from_le_bytes(self.element(position)).into(),
            DType::Int32 => i32::from_le_bytes(self.element(position)).into(),
            DType::Uint32 => u32::from_le_bytes(self.element(position)).into(),
            DType::Int64 => i64::from_le_bytes(self.element(position)) as f64,
            DType::Float32 => f32::from_le_bytes(self.element(position)).into(),
            DType::Float64 => f64::from_le_bytes(self.element(position)),
        }
    }

    fn element<const BYTES: usize>(&self, position: usize) -> [u8; BYTES] {
        self.bytes.as_chunks().0[position]
    }

    /// Every element, in C order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.tensor_type.elements()).map(|position| self.value(position))
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let first: Vec<_> = self.values().take(SHOWN).collect();
        write!(f, "{} {first:?}{}", self.tensor_type, if self.tensor_type.elements() > SHOWN { "..." } else { "" })
    }
}
