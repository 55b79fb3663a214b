//! Shifts and lanes of a 32-bit value.

use cranelift_codegen::ir::types::{I8, I16, I32};

use crate::engine::native::lift::ir::Value;
use crate::isa::Shift;

/// A 32-bit value shifted by 0 to 32.
pub(super) fn shift_by(value: Value, shift: Shift, amount: u8) -> Value {
    let amount = i64::from(amount);
    match shift {
        _ if amount == 0 => value,
        Shift::Left | Shift::Right if amount == 32 => value >> 31 >> 1,
        Shift::Left => value << amount,
        Shift::Right => value >> amount,
        Shift::Arithmetic => value.sshr(amount.min(31)),
        Shift::Rotate => value.rotr(amount),
    }
}

/// The two halfwords or four bytes of a word, lowest first, each extended to a word.
pub(super) fn lanes(value: Value, count: u8, is_signed: bool) -> Vec<Value> {
    let (bits, ty) = if count == 2 { (16, I16) } else { (8, I8) };
    (0..count).map(|lane| shift_by(value, Shift::Right, lane * bits).unsigned(ty).resize(I32, is_signed)).collect()
}

/// The word that has the low bits of each of these as its lanes.
pub(super) fn pack<'a>(lanes: &[Value<'a>]) -> Value<'a> {
    let bits = 32 / lanes.len() as u8;
    let placed = (0..).zip(lanes).map(|(index, lane)| shift_by(*lane & ((1 << bits) - 1), Shift::Left, index * bits));
    placed.reduce(|word, lane| word | lane).expect("there are lanes")
}
