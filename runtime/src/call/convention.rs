//! Where each argument and the result go under the C ABI of each target.

use microrig_sim::{Arch, Device, Fpu, Register, Target};

use super::Return;
use crate::layout::{first_argument_register, stack_alignment};
use crate::{Error, SectionBytes};

/// An argument as the C ABI sees it.
#[derive(Clone, Copy)]
pub(super) enum Scalar {
    /// An `int` or a pointer, extended to 64 bits.
    Word(u64),
    Long(u64),
    Single(f32),
    Double(f64),
}

/// The registers and stack bytes that pass some scalars.
#[derive(Default)]
pub(super) struct Placement {
    pub registers: Vec<(Register, u64)>,
    pub stack: Vec<u8>,
    general_used: u8,
    /// A bit for each floating-point argument register that is taken.
    floats_used: u32,
}

impl Placement {
    pub fn of(target: Target, scalars: &[Scalar]) -> Self {
        let mut placement = Self::default();
        for &scalar in scalars {
            let (bits, bytes, precision) = match scalar {
                Scalar::Word(bits) => (bits, target.word_bytes(), None),
                Scalar::Long(bits) => (bits, 8, None),
                Scalar::Single(value) => (value.to_bits().into(), 4, Some(Fpu::Single)),
                Scalar::Double(value) => (value.to_bits(), 8, Some(Fpu::Double)),
            };
            match target.arch() {
                // Arm passes doubles in the FPU's registers even if it cannot compute with them.
                Arch::Arm if precision.is_some() && target.fpu != Fpu::None => placement.arm_float(bits, bytes),
                Arch::Arm => placement.arm_integer(bits, bytes),
                Arch::RiscV
                    if precision.is_some_and(|needed| needed <= target.fpu) && placement.floats_used != 0xff =>
                {
                    let boxed = if bytes == 4 { bits | u64::MAX << 32 } else { bits };
                    placement.registers.push((Register::Float(10 + placement.floats_used.count_ones() as u8), boxed));
                    placement.floats_used = placement.floats_used << 1 | 1;
                }
                Arch::RiscV => placement.riscv_integer(bits, bytes, target.word_bytes()),
            }
        }
        placement.stack.resize(placement.stack.len().next_multiple_of(stack_alignment(target) as usize), 0);
        placement
    }

    fn push(&mut self, bits: u64, bytes: usize) {
        self.stack.resize(self.stack.len().next_multiple_of(bytes), 0);
        self.stack.extend(&bits.to_le_bytes()[..bytes]);
    }

    fn arm_integer(&mut self, bits: u64, bytes: usize) {
        let words = bytes as u8 / 4;
        let first = self.general_used.next_multiple_of(words);
        self.general_used = (first + words).min(4);
        if first + words > 4 {
            return self.push(bits, bytes);
        }
        for word in 0..words {
            self.registers.push((Register::General(first + word), bits >> (32 * word) & 0xffff_ffff));
        }
    }

    /// A float may fill the gap that a double's alignment left, until one argument has gone to the stack.
    fn arm_float(&mut self, bits: u64, bytes: usize) {
        let words = bytes as u8 / 4;
        let mask = (1u32 << words) - 1;
        match (0..16).step_by(words.into()).find(|first| self.floats_used >> first & mask == 0) {
            Some(first) => {
                self.floats_used |= mask << first;
                self.registers
                    .extend((0..words).map(|word| (Register::Float(first + word), bits >> (32 * word) & 0xffff_ffff)));
            }
            None => {
                self.floats_used = u32::MAX;
                self.push(bits, bytes);
            }
        }
    }

    /// A value of two words may have one in the last register and one on the stack.
    fn riscv_integer(&mut self, bits: u64, bytes: usize, word: usize) {
        if self.general_used == 8 {
            return self.push(bits, bytes.max(word));
        }
        self.registers.push((Register::General(10 + self.general_used), bits & u64::MAX >> (64 - 8 * word)));
        self.general_used += 1;
        if bytes > word {
            self.riscv_integer(bits >> 32, word, word);
        }
    }
}

/// Reads the result registers in each of the ways that they can be meant.
pub(super) fn read_result(device: &mut dyn Device) -> Result<Return, Error> {
    let target = device.board().target();
    let first = first_argument_register(target);
    let low = device.register(Register::General(first))?;
    let high = device.register(Register::General(first + 1))?;
    let long = if target.word_bytes() == 8 { low } else { low | high << 32 };
    let single = if target.fpu == Fpu::None { low } else { device.register(Register::Float(first))? };
    let double = match (target.arch(), target.fpu) {
        (Arch::Arm, Fpu::Single | Fpu::Double) => single | device.register(Register::Float(1))? << 32,
        (Arch::RiscV, Fpu::Double) => single,
        _ => long,
    };
    Ok(Return {
        as_i32: low as i32,
        as_i64: long as i64,
        as_f32: f32::from_bits(single as u32),
        as_f64: f64::from_bits(double),
        counts: None,
        peak: SectionBytes::default(),
    })
}

/// Replaces a result by the one that a packed call stored at this address.
pub(super) fn read_packed_result(device: &mut dyn Device, address: u64, result: &mut Return) -> Result<(), Error> {
    let mut value = [0; 8];
    device.read(address, &mut value)?;
    result.as_i64 = i64::from_le_bytes(value);
    result.as_f64 = f64::from_le_bytes(value);
    result.as_i32 = result.as_i64 as i32;
    result.as_f32 = result.as_f64 as f32;
    Ok(())
}
