//! RISC-V's integer arithmetic.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};

use super::Lifter;
use crate::engine::native::lift::ir::Value;
use crate::isa::{Integer, Shift, Source};

impl Lifter<'_, '_> {
    pub(super) fn integer(&mut self, operation: Integer, destination: u8, sources: [Source; 2], is_word: bool) {
        let [first, second] = sources.map(|source| self.source(source));
        let result = match operation {
            Integer::Add if !is_word => self.words.add(first, second, 0),
            Integer::Subtract if !is_word => self.words.subtract(first, second),
            _ => {
                let ty = if is_word { I32 } else { self.words.ty };
                let [first, second] = [first, second].map(|word| self.words.integer(word).unsigned(ty));
                self.words.computed(compute(operation, first, second).signed(self.words.ty))
            }
        };
        self.set_register(destination, result);
    }
}

fn compute<'a>(operation: Integer, first: Value<'a>, second: Value<'a>) -> Value<'a> {
    match operation {
        Integer::Add => first + second,
        Integer::Subtract => first - second,
        Integer::And => first & second,
        Integer::Or => first | second,
        Integer::Xor => first ^ second,
        Integer::Shift(Shift::Left) => first << second,
        Integer::Shift(Shift::Right) => first >> second,
        Integer::Shift(Shift::Arithmetic) => first.sshr(second),
        Integer::Shift(Shift::Rotate) => first.rotr(second),
        Integer::SetIfLess { is_signed } => {
            let less = if is_signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan };
            first.compare(less, second).unsigned(first.ty())
        }
        Integer::Multiply => first * second,
        Integer::MultiplyHigh { first_is_signed, second_is_signed } if first.ty() == I32 => {
            ((first.resize(I64, first_is_signed) * second.resize(I64, second_is_signed)) >> 32).unsigned(I32)
        }
        Integer::MultiplyHigh { second_is_signed: true, .. } => first.smulhi(second),
        Integer::MultiplyHigh { first_is_signed: true, .. } => first.umulhi(second) - (first.sshr(63) & second),
        Integer::MultiplyHigh { .. } => first.umulhi(second),
        // The host would trap on a divisor of 0, and may on one of -1. It is given 1 for those.
        Integer::Divide { is_signed: false } => second.select(first.udiv(second.select(second, 1)), -1),
        Integer::Remainder { is_signed: false } => second.select(first.urem(second.select(second, 1)), first),
        Integer::Divide { is_signed: true } => {
            let is_ordinary = (second + 1).compare(IntCC::UnsignedGreaterThan, 1);
            is_ordinary.select(first.sdiv(is_ordinary.select(second, 1)), second.select(-first, -1))
        }
        Integer::Remainder { is_signed: true } => {
            let is_ordinary = (second + 1).compare(IntCC::UnsignedGreaterThan, 1);
            second.select(first.srem(is_ordinary.select(second, 1)), first)
        }
    }
}
