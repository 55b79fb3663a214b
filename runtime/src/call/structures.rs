//! The structures that a call's pointers lead to: TVM's packed call, its `DLTensor`s, and structures of pointers.

use microrig_sim::Target;

use super::convention::Scalar;
use super::{Abi, Buffer, Call, Operand};
use crate::books::Books;
use crate::{Error, Section};

const TYPE_INT: u32 = 0;
const TYPE_FLOAT: u32 = 2;
const TYPE_HANDLE: u32 = 3;
const TYPE_NULL: u32 = 4;
const TYPE_TENSOR: u32 = 7;
const DEVICE_CPU: u32 = 1;

/// Builds the structures of a call, in one block of the args section.
pub(super) struct Structures {
    target: Target,
    start: u64,
    pub bytes: Vec<u8>,
    /// Where a packed call leaves its result.
    pub result: Option<u64>,
}

impl Structures {
    /// Writes a call's structures, and gives the scalars to pass. Their block, if they need one, is added to `blocks`.
    pub fn write(books: &mut Books, call: &Call, blocks: &mut Vec<u64>) -> Result<(Self, Vec<Scalar>), Error> {
        // They hold pointers to each other, so they are built once for their size, and again for their address.
        let (sized, scalars) = Self::build(books.target, 0, call)?;
        if sized.bytes.is_empty() {
            return Ok((sized, scalars));
        }
        let start = books.memory.allocate(Section::Args, sized.bytes.len() as u64, 8)?;
        blocks.push(start);
        let (structures, scalars) = Self::build(books.target, start, call)?;
        books.device.write(start, &structures.bytes)?;
        Ok((structures, scalars))
    }

    fn build(target: Target, start: u64, call: &Call) -> Result<(Self, Vec<Scalar>), Error> {
        let mut structures = Self { target, start, bytes: Vec::new(), result: None };
        let scalars = match call.abi {
            Abi::Packed => structures.packed(&call.operands)?,
            _ => call.operands.iter().map(|operand| structures.scalar(operand)).collect::<Result<_, _>>()?,
        };
        Ok((structures, scalars))
    }

    fn add(&mut self, bytes: &[u8]) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.bytes.extend(bytes);
        self.start + (self.bytes.len() - bytes.len()) as u64
    }

    fn pointer(&self, address: u64) -> Vec<u8> {
        address.to_le_bytes()[..self.target.word_bytes()].to_vec()
    }

    fn scalar(&mut self, operand: &Operand) -> Result<Scalar, Error> {
        Ok(match operand {
            Operand::Buffer(buffer) => Scalar::Word(buffer.address),
            Operand::I32(value) => Scalar::Word(i64::from(*value) as u64),
            Operand::I64(value) => Scalar::Long(*value as u64),
            Operand::F32(value) => Scalar::Single(*value),
            Operand::F64(value) => Scalar::Double(*value),
            Operand::Pointer(address) if self.target.word_bytes() == 4 && address >> 32 != 0 => {
                return Err(Error::Usage(format!("the pointer {address:#x} is too large for a 32-bit core")));
            }
            Operand::Pointer(address) => Scalar::Word(*address),
            Operand::Structure(buffers) => {
                let pointers: Vec<_> = buffers.iter().flat_map(|buffer| self.pointer(buffer.address)).collect();
                Scalar::Word(self.add(&pointers))
            }
        })
    }

    fn packed(&mut self, operands: &[Operand]) -> Result<Vec<Scalar>, Error> {
        let mut values = Vec::new();
        let mut codes = Vec::new();
        for operand in operands {
            let (value, code) = match (operand, self.scalar(operand)?) {
                (Operand::Buffer(buffer), _) => (self.dl_tensor(buffer), TYPE_TENSOR),
                (Operand::I32(_), Scalar::Word(value)) => (value, TYPE_INT),
                (_, Scalar::Long(value)) => (value, TYPE_INT),
                (_, Scalar::Word(address)) => (address, if address == 0 { TYPE_NULL } else { TYPE_HANDLE }),
                (_, Scalar::Single(value)) => (f64::from(value).to_bits(), TYPE_FLOAT),
                (_, Scalar::Double(value)) => (value.to_bits(), TYPE_FLOAT),
            };
            values.extend(value.to_le_bytes());
            codes.extend(code.to_le_bytes());
        }
        let values = self.add(&values);
        let codes = self.add(&codes);
        let result = self.add(&[0; 8]);
        let result_code = self.add(&TYPE_NULL.to_le_bytes());
        self.result = Some(result);
        Ok([values, codes, operands.len() as u64, result, result_code, 0].map(Scalar::Word).to_vec())
    }

    fn dl_tensor(&mut self, buffer: &Buffer) -> u64 {
        let crate::TensorType { dtype, shape } = buffer.tensor_type;
        let sizes = self.add(&shape.iter().flat_map(|size| (*size as u64).to_le_bytes()).collect::<Vec<_>>());
        let code = if dtype.is_float() { 2 } else { u8::from(dtype.is_unsigned()) };
        let mut fields = self.pointer(buffer.address);
        fields.extend([DEVICE_CPU, 0, shape.len() as u32].iter().flat_map(|field| field.to_le_bytes()));
        fields.extend([code, 8 * dtype.bytes() as u8, 1, 0]);
        fields.extend([self.pointer(sizes), self.pointer(0)].concat());
        // The byte offset is 0, and 8-byte aligned.
        fields.resize(fields.len().next_multiple_of(8) + 8, 0);
        self.add(&fields)
    }
}
