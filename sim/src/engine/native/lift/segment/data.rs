//! Arm's data processing, shifts, bit fields and extensions.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I16X8, I32, I64};

use super::Lifter;
use super::bits::{lanes, pack, shift_by};
use super::flags::{Carry, Overflow};
use crate::engine::native::lift::words::Word;
use crate::isa::{Data, Part, Shift, Shifted, Source, Unary};

impl<'a> Lifter<'_, 'a> {
    /// The second operand, and the carry that it gives if that is wanted.
    fn shifted(&mut self, operand: Shifted, wants_carry: bool) -> (Word, Option<Carry<'a>>) {
        match operand {
            Shifted::Constant { value, carry } => {
                let word = Word::constant(I32, value.into());
                (word, carry.map(|carry| Carry::Bit(Word::constant(I32, carry.into()), 0)))
            }
            Shifted::ByConstant(register, _, 0) => (self.register(register), None),
            Shifted::ByConstant(register, shift, amount) => {
                let word = self.register(register);
                let value = shift_by(self.words.integer(word), shift, amount);
                let last_out = if shift == Shift::Left { 32 - amount } else { amount - 1 };
                (self.words.computed(value), Some(Carry::Bit(word, last_out)))
            }
            Shifted::ByRegister(register, shift, amount) => {
                let (value, amount) = (self.value_of(register), self.value_of(amount) & 0xff);
                // In 64 bits, the last bit out lands beside the result. No shift past 33 does any more.
                let (wide, far) = (value.unsigned(I64), amount.umin(33));
                let (result, last_out) = match shift {
                    Shift::Left => ((wide << far).unsigned(I32), ((wide << far) >> 32).unsigned(I32) & 1),
                    Shift::Right => ((wide >> far).unsigned(I32), ((wide << 1) >> far).unsigned(I32) & 1),
                    Shift::Arithmetic => {
                        let wide = value.signed(I64);
                        (wide.sshr(far).unsigned(I32), (wide << 1).sshr(far).unsigned(I32) & 1)
                    }
                    Shift::Rotate => (value.rotr(amount), value.rotr(amount) >> 31),
                };
                let carry = wants_carry.then(|| Carry::Value(amount.select(last_out, self.carry())));
                (self.words.computed(result), carry)
            }
            Shifted::ThroughCarry(register) => {
                let word = self.register(register);
                let value = self.words.integer(word) >> 1 | self.carry() << 31;
                (self.words.computed(value), Some(Carry::Bit(word, 0)))
            }
        }
    }

    pub(super) fn data(
        &mut self,
        operation: Data,
        destination: Option<u8>,
        first: Source,
        second: Shifted,
        sets_flags: bool,
    ) {
        let first = self.source(first);
        let result = match (operation, second) {
            // An address is often formed so, and then it can share a check with its neighbours.
            (Data::Add, Shifted::ByConstant(index, Shift::Left, shift)) if !sets_flags => {
                let index = self.register(index);
                self.words.add(first, index, shift)
            }
            (Data::Add | Data::AddWithCarry | Data::Subtract | Data::SubtractWithCarry | Data::ReverseSubtract, _) => {
                let (second, _) = self.shifted(second, false);
                self.arithmetic(operation, first, second, sets_flags)
            }
            _ => {
                let (second, carry) = self.shifted(second, sets_flags);
                let result = self.logic(operation, first, second);
                if sets_flags {
                    self.set_flags(result, carry, None);
                }
                result
            }
        };
        if let Some(destination) = destination {
            self.set_register(destination, result);
        }
    }

    fn logic(&mut self, operation: Data, first: Word, second: Word) -> Word {
        let second = match (operation, second.as_constant()) {
            (Data::AndNot | Data::OrNot | Data::MoveNot, Some(constant)) => Word::constant(I32, !constant),
            (Data::AndNot | Data::OrNot | Data::MoveNot, None) => {
                let inverse = !self.words.integer(second);
                self.words.computed(inverse)
            }
            _ => second,
        };
        if matches!(operation, Data::Move | Data::MoveNot) {
            return second;
        }
        let (first, second) = (self.words.integer(first), self.words.integer(second));
        self.words.computed(match operation {
            Data::And | Data::AndNot => first & second,
            Data::Or | Data::OrNot => first | second,
            _ => first ^ second,
        })
    }

    fn arithmetic(&mut self, operation: Data, first: Word, second: Word, sets_flags: bool) -> Word {
        match operation {
            Data::Add => {
                let result = self.words.add(first, second, 0);
                if sets_flags {
                    let carry = Carry::Holds(IntCC::UnsignedLessThan, result, second);
                    self.set_flags(result, Some(carry), Some(Overflow::Add { first, second, result }));
                }
                result
            }
            Data::Subtract => {
                let result = self.words.subtract(first, second);
                if sets_flags {
                    self.set_flags_of_subtraction(first, second, result);
                }
                result
            }
            Data::ReverseSubtract => self.arithmetic(Data::Subtract, second, first, sets_flags),
            _ => {
                let (first, second) = (self.words.integer(first), self.words.integer(second));
                let second = if operation == Data::SubtractWithCarry { !second } else { second };
                let wide = first.unsigned(I64) + second.unsigned(I64) + self.carry().unsigned(I64);
                let sum = wide.unsigned(I32);
                let result = self.words.computed(sum);
                if sets_flags {
                    let (carry, overflow) = ((wide >> 32).unsigned(I32), (first ^ sum) & (second ^ sum));
                    self.set_flags(result, Some(Carry::Value(carry)), Some(Overflow::Value(overflow)));
                }
                result
            }
        }
    }

    pub(super) fn unary(&mut self, operation: Unary, destination: u8, source: u8) {
        let word = self.register(source);
        if let (Unary::Replace { mask, value }, Some(constant)) = (operation, word.as_constant()) {
            return self.set_register(destination, Word::constant(I32, (constant as u32 & !mask | value).into()));
        }
        let value = self.words.integer(word);
        let result = match operation {
            Unary::ReverseBytes => value.bswap(),
            Unary::ReverseBytesOfHalves => value.bswap().rotr(16),
            Unary::ReverseSignedHalf => value.bswap().rotr(16).signed(I16).signed(I32),
            Unary::ReverseBits => value.bitrev(),
            Unary::LeadingZeros => value.clz(),
            Unary::Extract { low, width, is_signed } => {
                let top = shift_by(value, Shift::Left, 32 - low - width);
                shift_by(top, if is_signed { Shift::Arithmetic } else { Shift::Right }, 32 - width)
            }
            Unary::Insert { low, width } => {
                let mask = ((1i64 << width) - 1) << low;
                self.value_of(destination) & !mask | shift_by(value, Shift::Left, low) & mask
            }
            Unary::Replace { mask, value: bits } => value & i64::from(!mask) | i64::from(bits),
            Unary::Saturate { bits, is_signed, shift, amount } => {
                self.saturate_and_note(shift_by(value, shift, amount), bits, is_signed)
            }
            Unary::SaturateHalves { bits, is_signed } => {
                let halves =
                    lanes(value, 2, true).into_iter().map(|half| self.saturate_and_note(half, bits, is_signed));
                pack(&halves.collect::<Vec<_>>())
            }
        };
        self.set_register_to(destination, result);
    }

    pub(super) fn extend(
        &mut self,
        part: Part,
        is_signed: bool,
        destination: u8,
        (source, rotation): (u8, u8),
        addend: Option<u8>,
    ) {
        let mut word = self.register(source);
        if part != Part::TwoBytes {
            let rotated = shift_by(self.words.integer(word), Shift::Rotate, rotation);
            let extended = rotated.unsigned(if part == Part::Byte { I8 } else { I16 }).resize(I32, is_signed);
            let result = addend.map_or(extended, |addend| self.value_of(addend) + extended);
            return self.set_register_to(destination, result);
        }
        // This feeds SMLAD, so it is done in a vector.
        if rotation >= 16 {
            let exchanged = self.words.integer(word).rotr(16);
            word = self.words.computed(exchanged);
        }
        let halves = self.words.vector(word, I16X8);
        let high_bytes = if rotation % 16 == 0 { halves << 8 } else { halves };
        let mut extended = if is_signed { high_bytes.sshr(8) } else { high_bytes >> 8 };
        if let Some(addend) = addend {
            let addend = self.register(addend);
            extended = extended + self.words.vector(addend, I16X8);
        }
        let result = self.words.computed(extended);
        self.words.learn(result, |facts| facts.has_byte_halves = addend.is_none());
        self.set_register(destination, result);
    }
}
