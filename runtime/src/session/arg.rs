//! What a caller gives to a function on the device.

use super::Tensor;
use crate::Error;
use crate::call::{Buffer, Operand};

/// One argument of a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Arg {
    /// A tensor that the function only reads.
    In(Tensor),
    /// A tensor that the function must write in full. What it held is lost.
    Out(Tensor),
    /// A tensor that the function may read and write.
    InOut(Tensor),
    /// A tensor that the function may use as it likes, and that holds nothing before or after the call.
    Scratch(Tensor),
    /// An `int32_t`.
    I32(i32),
    /// An `int64_t`.
    I64(i64),
    /// A `float`.
    F32(f32),
    /// A `double`.
    F64(f64),
    /// A pointer to any address.
    Pointer(u64),
    /// A pointer to a structure that holds a pointer to each of these tensors.
    Structure(Vec<Arg>),
}

impl Arg {
    /// [`Arg::In`] from a reference.
    pub fn input(tensor: &Tensor) -> Self {
        Self::In(tensor.clone())
    }

    /// [`Arg::Out`] from a reference.
    pub fn output(tensor: &Tensor) -> Self {
        Self::Out(tensor.clone())
    }

    /// [`Arg::InOut`] from a reference.
    pub fn in_out(tensor: &Tensor) -> Self {
        Self::InOut(tensor.clone())
    }

    fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::In(tensor) | Self::Out(tensor) | Self::InOut(tensor) | Self::Scratch(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Every tensor among some arguments.
    pub(super) fn tensors(arguments: &[Self]) -> Vec<&Tensor> {
        let mut found = Vec::new();
        for argument in arguments {
            match argument {
                Self::Structure(fields) => found.extend(Self::tensors(fields)),
                _ => found.extend(argument.tensor()),
            }
        }
        found
    }

    fn buffer(&self) -> Result<Buffer<'_>, Error> {
        let tensor = self.tensor().ok_or_else(|| Error::Usage("a structure argument can hold only tensors".into()))?;
        Ok(Buffer {
            name: tensor.name(),
            address: tensor.address(),
            tensor_type: tensor.tensor_type(),
            is_input: matches!(self, Self::In(_) | Self::InOut(_)),
            is_output: matches!(self, Self::Out(_) | Self::InOut(_)),
        })
    }

    pub(super) fn operand(&self) -> Result<Operand<'_>, Error> {
        Ok(match *self {
            Self::In(_) | Self::Out(_) | Self::InOut(_) | Self::Scratch(_) => Operand::Buffer(self.buffer()?),
            Self::I32(value) => Operand::I32(value),
            Self::I64(value) => Operand::I64(value),
            Self::F32(value) => Operand::F32(value),
            Self::F64(value) => Operand::F64(value),
            Self::Pointer(address) => Operand::Pointer(address),
            Self::Structure(ref fields) => {
                Operand::Structure(fields.iter().map(Self::buffer).collect::<Result<_, _>>()?)
            }
        })
    }
}
