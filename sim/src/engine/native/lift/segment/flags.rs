//! Arm's N, Z, C and V flags. Most are replaced before anything reads them, so each is kept as the operands that it
//! would be worked out from.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::I32;

use super::Lifter;
use crate::engine::native::frame;
use crate::engine::native::lift::ir::Value;
use crate::engine::native::lift::words::{Cell, Word};

#[derive(Clone, Copy)]
pub(super) enum Carry<'a> {
    /// 1 or 0.
    Value(Value<'a>),
    Bit(Word, u8),
    /// An unsigned comparison.
    Holds(IntCC, Word, Word),
}

#[derive(Clone, Copy)]
pub(super) enum Overflow<'a> {
    /// Negative if it is set.
    Value(Value<'a>),
    Add {
        first: Word,
        second: Word,
        result: Word,
    },
    Subtract {
        first: Word,
        second: Word,
        result: Word,
    },
}

/// C and V, where they differ from the frame's. N and Z are those of [`Cell::Result`].
#[derive(Default)]
pub(super) struct Flags<'a> {
    carry: Option<Carry<'a>>,
    overflow: Option<Overflow<'a>>,
    /// All four flags are those of the first word less the second.
    comparison: Option<(Word, Word)>,
}

impl Flags<'_> {
    /// The words that they would be worked out from.
    pub fn operands(&self) -> Vec<Word> {
        let mut words = match self.carry {
            Some(Carry::Bit(word, _)) => vec![word],
            Some(Carry::Holds(_, first, second)) => vec![first, second],
            Some(Carry::Value(_)) | None => Vec::new(),
        };
        if let Some(Overflow::Add { first, second, result } | Overflow::Subtract { first, second, result }) =
            self.overflow
        {
            words.extend([first, second, result]);
        }
        words
    }
}

/// What each even condition code says of a comparison's operands, where it is that simple.
const COMPARISONS: [Option<IntCC>; 7] = [
    Some(IntCC::Equal),
    Some(IntCC::UnsignedGreaterThanOrEqual),
    None,
    None,
    Some(IntCC::UnsignedGreaterThan),
    Some(IntCC::SignedGreaterThanOrEqual),
    Some(IntCC::SignedGreaterThan),
];

impl<'a> Lifter<'_, 'a> {
    /// Sets N and Z from a result, and whichever of C and V is given.
    pub(super) fn set_flags(&mut self, result: Word, carry: Option<Carry<'a>>, overflow: Option<Overflow<'a>>) {
        self.set(Cell::Result, result);
        self.flags.comparison = None;
        if let Some(carry) = carry {
            self.flags.carry = Some(match self.predicate {
                Some(predicate) => Carry::Value(predicate.select(self.carry_from(Some(carry)), self.carry())),
                None => carry,
            });
        }
        if let Some(overflow) = overflow {
            self.flags.overflow = Some(match self.predicate {
                Some(predicate) => {
                    Overflow::Value(predicate.select(self.overflow_from(Some(overflow)), self.overflow()))
                }
                None => overflow,
            });
        }
    }

    pub(super) fn set_flags_of_subtraction(&mut self, first: Word, second: Word, result: Word) {
        let carry = Carry::Holds(IntCC::UnsignedGreaterThanOrEqual, first, second);
        self.set_flags(result, Some(carry), Some(Overflow::Subtract { first, second, result }));
        if self.predicate.is_none() {
            self.flags.comparison = Some((first, second));
        }
    }

    /// C, as 1 or 0.
    pub(super) fn carry(&mut self) -> Value<'a> {
        self.carry_from(self.flags.carry)
    }

    fn carry_from(&mut self, carry: Option<Carry<'a>>) -> Value<'a> {
        match carry {
            None => self.builder.get(I32, frame::CARRY),
            Some(Carry::Value(value)) => value,
            Some(Carry::Bit(word, bit)) => match word.as_constant() {
                Some(constant) => self.builder.constant(I32, constant >> bit & 1),
                None if bit == 31 => self.words.integer(word) >> 31,
                None => (self.words.integer(word) >> i64::from(bit)) & 1,
            },
            Some(Carry::Holds(IntCC::UnsignedGreaterThanOrEqual, _, second)) if second.as_constant() == Some(0) => {
                self.builder.constant(I32, 1)
            }
            Some(Carry::Holds(comparison, first, second)) => {
                self.words.integer(first).compare(comparison, self.words.integer(second)).unsigned(I32)
            }
        }
    }

    /// V, as the sign.
    fn overflow(&mut self) -> Value<'a> {
        self.overflow_from(self.flags.overflow)
    }

    fn overflow_from(&mut self, overflow: Option<Overflow<'a>>) -> Value<'a> {
        let (first, second, result, subtracts) = match overflow {
            None => return self.builder.get(I32, frame::OVERFLOW),
            Some(Overflow::Value(value)) => return value,
            Some(Overflow::Add { first, second, result }) => (first, second, result, false),
            Some(Overflow::Subtract { first, second, result }) => (first, second, result, true),
        };
        if second.as_constant() == Some(0) {
            return self.builder.constant(I32, 0);
        }
        let (first, result) = (self.words.integer(first), self.words.integer(result));
        match second.as_constant().map(|constant| (constant < 0) == subtracts) {
            // With a constant, the result can only have gone one way.
            Some(true) => result & !first,
            Some(false) => first & !result,
            None if subtracts => (first ^ result) & (first ^ self.words.integer(second)),
            None => (first ^ result) & (result ^ self.words.integer(second)),
        }
    }

    /// Whether a condition code holds. `None` for "always".
    pub(super) fn condition_code(&mut self, code: u8) -> Option<Value<'a>> {
        let direct = *COMPARISONS.get(usize::from(code / 2))?;
        let result = self.words.get(Cell::Result);
        let zero = Word::constant(I32, 0);
        let (comparison, first, second) = match (direct.zip(self.flags.comparison), code / 2) {
            (Some((comparison, (first, second))), _) => (comparison, self.words.integer(first), second),
            (_, 0) => (IntCC::Equal, self.words.integer(result), zero),
            (_, 1) => (IntCC::NotEqual, self.carry(), zero),
            (_, 2) => (IntCC::SignedLessThan, self.words.integer(result), zero),
            (_, 3) => (IntCC::SignedLessThan, self.overflow(), zero),
            // C is set and Z is clear.
            (_, 4) => (IntCC::NotEqual, -self.carry() & self.words.integer(result), zero),
            (_, 5) => (IntCC::SignedGreaterThanOrEqual, self.overflow() ^ self.words.integer(result), zero),
            // N equals V, and Z is clear.
            _ => {
                let result = self.words.integer(result);
                (IntCC::NotEqual, result & !(self.overflow() ^ result).sshr(31), zero)
            }
        };
        let comparison = if code.is_multiple_of(2) { comparison } else { comparison.complement() };
        Some(first.compare(comparison, self.words.integer(second)))
    }

    /// This must come before the cells are written back, since it may read their old values.
    pub(super) fn write_back_flags(&mut self) {
        if self.flags.carry.is_some() {
            let carry = self.carry();
            self.builder.set(frame::CARRY, carry);
        }
        if self.flags.overflow.is_some() {
            let overflow = self.overflow();
            self.builder.set(frame::OVERFLOW, overflow);
        }
    }
}
