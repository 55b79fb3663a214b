//! Arm's multiplies and divides, and the saturating and parallel instructions of the DSP extension.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I16, I16X8, I32, I32X4, I64};

use super::Lifter;
use super::bits::{lanes, pack, shift_by};
use crate::engine::native::lift::ir::Value;
use crate::engine::native::lift::words::{Cell, Word};
use crate::isa::{Binary, Lanes, LongProduct, Overflow, Product, Shift};

/// The most that two products of a halfword and an extended byte add to a sum.
const BYTE_PRODUCTS: i64 = 1 << 24;
/// An accumulator within this of 0 can take one more such.
const ROOM_FOR_BYTES: i64 = i32::MAX as i64 - BYTE_PRODUCTS;
/// An accumulator within this of 0 can take many such before it could overflow.
pub(super) const SMALL_ACCUMULATOR: i64 = 1 << 30;

fn saturate(value: Value, bits: u8, is_signed: bool) -> Value {
    let (least, greatest) = if is_signed { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) };
    value.smax(least).smin(greatest)
}

/// A signed halfword of a word, in 64 bits.
fn half(value: Value, is_top: bool) -> Value {
    shift_by(value, Shift::Right, if is_top { 16 } else { 0 }).unsigned(I16).signed(I64)
}

/// The sum or the difference of the products of the low and of the high halfwords, in 64 bits.
fn dual_product<'a>([first, second]: [Value<'a>; 2], exchanges: bool, subtracts: bool) -> Value<'a> {
    let low = half(first, false) * half(second, exchanges);
    let high = half(first, true) * half(second, !exchanges);
    if subtracts { low - high } else { low + high }
}

impl<'a> Lifter<'_, 'a> {
    /// Whether the segment may take Q to be set already, and so leave out all that would set it. Its start then checks.
    fn trusts_saturation(&mut self) -> bool {
        self.needs_saturation = self.region.setting.is_saturated;
        self.needs_saturation
    }

    /// Sets Q if two values differ.
    fn note_saturation(&mut self, exact: Value<'a>, result: Value<'a>) {
        if self.trusts_saturation() {
            return;
        }
        let difference =
            if exact.ty() == I32 { exact ^ result } else { exact.compare(IntCC::NotEqual, result).unsigned(I32) };
        let old = self.words.get(Cell::Saturated);
        let new = self.words.integer(old) | difference;
        let new = self.words.computed(new);
        self.set(Cell::Saturated, new);
    }

    pub(super) fn saturate_and_note(&mut self, value: Value<'a>, bits: u8, is_signed: bool) -> Value<'a> {
        let result = saturate(value, bits, is_signed);
        self.note_saturation(value, result);
        result
    }

    /// The low word of a sum, with Q set if that is not all of it.
    fn wrap_and_note(&mut self, exact: Value<'a>) -> Value<'a> {
        let result = exact.unsigned(I32);
        self.note_saturation(exact, result.signed(I64));
        result
    }

    pub(super) fn binary(&mut self, operation: Binary, destination: u8, sources: [u8; 2]) {
        let [first, second] = sources.map(|register| self.value_of(register));
        let result = match operation {
            // The host would trap where the guest gives 0, or wraps. In 64 bits nothing wraps.
            Binary::Divide { is_signed: true } => {
                second.select(first.signed(I64).sdiv(second.select(second, 1).signed(I64)).unsigned(I32), 0)
            }
            Binary::Divide { is_signed: false } => second.select(first.udiv(second.select(second, 1)), 0),
            Binary::Pack { shift, amount } => {
                let kept = if shift == Shift::Left { 0xffff } else { 0xffff_0000 };
                first & kept | shift_by(second, shift, amount) & !kept
            }
            Binary::Parallel { lanes, overflow, is_signed } => {
                self.parallel(lanes, overflow, is_signed, [first, second])
            }
            Binary::SelectBytes => {
                let mask = self.words.get(Cell::GreaterOrEqual);
                second ^ ((first ^ second) & self.words.integer(mask))
            }
            Binary::Saturating { subtracts, doubles } => {
                let (first, mut second) = (first.signed(I64), second.signed(I64));
                if doubles {
                    second = self.saturate_and_note(second << 1, 32, true);
                }
                self.saturate_and_note(if subtracts { first - second } else { first + second }, 32, true).unsigned(I32)
            }
        };
        self.set_register_to(destination, result);
    }

    fn parallel(
        &mut self,
        kind: Lanes,
        overflow: Overflow,
        is_signed: bool,
        [first, second]: [Value<'a>; 2],
    ) -> Value<'a> {
        let (subtracts, exchanges): (&[bool], _) = match kind {
            Lanes::AddBytes => (&[false; 4], false),
            Lanes::SubtractBytes => (&[true; 4], false),
            Lanes::AddHalves => (&[false; 2], false),
            Lanes::SubtractHalves => (&[true; 2], false),
            Lanes::AddSubtract => (&[true, false], true),
            Lanes::SubtractAdd => (&[false, true], true),
        };
        let (count, second) = (subtracts.len() as u8, if exchanges { second.rotr(16) } else { second });
        let (bits, mut results, mut flags) = (32 / count, Vec::new(), Vec::new());
        let pairs = lanes(first, count, is_signed).into_iter().zip(lanes(second, count, is_signed));
        for ((first, second), &subtracts) in pairs.zip(subtracts) {
            let exact = if subtracts { first - second } else { first + second };
            results.push(match overflow {
                Overflow::Wrap => exact,
                Overflow::Saturate => saturate(exact, bits, is_signed),
                Overflow::Halve => exact >> 1,
            });
            if overflow == Overflow::Wrap {
                // GE is the carry of an unsigned sum, and otherwise says that the result is not negative.
                flags.push(if is_signed || subtracts { !exact.sshr(31) } else { -(exact >> i64::from(bits)) });
            }
        }
        if overflow == Overflow::Wrap {
            let mask = self.words.computed(pack(&flags));
            self.set(Cell::GreaterOrEqual, mask);
        }
        pack(&results)
    }

    pub(super) fn multiplies_on_vectors(&self, product: Product) -> bool {
        product == (Product::Dual { exchanges: false, subtracts: false }) && !self.is_cautious
    }

    pub(super) fn multiply(&mut self, product: Product, destination: u8, sources: [u8; 2], addend: Option<u8>) {
        let factors = sources.map(|register| self.register(register));
        let addend = addend.map(|register| self.register(register));
        if self.multiplies_on_vectors(product) {
            let result = self.dual_product_on_vectors(factors, addend);
            return self.set_register(destination, result);
        }
        let [first, second] = factors.map(|word| self.words.integer(word));
        let addend = addend.map(|word| self.words.integer(word));
        let mut accumulate = |product: Value<'a>| match addend {
            Some(addend) => self.wrap_and_note(product + addend.signed(I64)),
            None => product.unsigned(I32),
        };
        let result = match product {
            Product::Low { subtracts, .. } => match addend {
                Some(addend) if subtracts => addend - first * second,
                Some(addend) => addend + first * second,
                None => first * second,
            },
            Product::Halves { first_top, second_top } => accumulate(half(first, first_top) * half(second, second_top)),
            Product::WordByHalf { top } => accumulate((first.signed(I64) * half(second, top)).sshr(16)),
            Product::Dual { exchanges, subtracts } => {
                let products = dual_product([first, second], exchanges, subtracts);
                let result = accumulate(products);
                if !subtracts {
                    // Only here do the products overflow by themselves. It is one of Unicorn's errata.
                    self.leave_if(products.compare(IntCC::Equal, 1 << 31));
                }
                result
            }
            Product::High { subtracts, rounds } => {
                let mut wide = first.signed(I64) * second.signed(I64);
                if subtracts {
                    wide = -wide;
                }
                if rounds {
                    wide = wide + 0x8000_0000;
                }
                let high = (wide >> 32).unsigned(I32);
                addend.map_or(high, |addend| addend + high)
            }
            Product::AbsoluteDifferences => {
                let pairs = lanes(first, 4, false).into_iter().zip(lanes(second, 4, false));
                let differences = pairs.map(|(first, second)| (first - second).iabs());
                differences.chain(addend).reduce(|sum, term| sum + term).expect("there are lanes")
            }
        };
        let result = self.words.computed(result);
        if matches!(product, Product::Low { sets_flags: true, .. }) {
            self.set_flags(result, None, None);
        }
        self.set_register(destination, result);
    }

    /// `SMLAD` as a pairwise multiply-add on the host's vectors, which cannot tell whether a sum overflows. But one that
    /// starts small and wraps ends large. And if one factor holds bytes, each adds little, so one test of an accumulator
    /// proves that Q stays clear for many of them.
    fn dual_product_on_vectors(&mut self, factors: [Word; 2], addend: Option<Word>) -> Word {
        let [first, second] = factors.map(|word| self.words.vector(word, I16X8));
        let low = first.swiden_low() * second.swiden_low();
        let mut sum = low.iadd_pairwise(first.swiden_high() * second.swiden_high());
        if self.trusts_saturation() {
            let sum = addend.map_or(sum, |addend| sum + self.words.vector(addend, I32X4));
            return self.words.computed(sum);
        }
        let has_bytes = factors.iter().any(|factor| self.words.facts(*factor).has_byte_halves);
        let mut magnitude = BYTE_PRODUCTS;
        if let Some(addend) = addend {
            let most = if has_bytes { ROOM_FOR_BYTES } else { SMALL_ACCUMULATOR };
            let known = self.words.facts(addend).magnitude.filter(|known| *known <= most);
            let addend = self.words.vector(addend, I32X4);
            if known.is_none() {
                self.take_to_be_small(addend);
            }
            magnitude += known.unwrap_or(SMALL_ACCUMULATOR);
            sum = sum + addend;
        }
        if !has_bytes {
            self.take_to_be_small(sum);
            magnitude = SMALL_ACCUMULATOR;
        }
        let result = self.words.computed(sum);
        self.words.learn(result, |facts| facts.magnitude = Some(magnitude));
        result
    }

    fn take_to_be_small(&mut self, accumulator: Value<'a>) {
        let size = accumulator.iabs();
        self.accumulator_sizes = Some(self.accumulator_sizes.map_or(size, |others| others | size));
    }

    pub(super) fn long_multiply(&mut self, product: LongProduct, [low, high]: [u8; 2], sources: [u8; 2]) {
        let [first, second] = sources.map(|register| self.value_of(register));
        let term = match product {
            LongProduct::Whole { is_signed, .. } => first.resize(I64, is_signed) * second.resize(I64, is_signed),
            LongProduct::Halves { first_top, second_top } => half(first, first_top) * half(second, second_top),
            LongProduct::Dual { exchanges, subtracts } => dual_product([first, second], exchanges, subtracts),
            LongProduct::PlusBothWords => first.unsigned(I64) * second.unsigned(I64),
        };
        let sum = match product {
            LongProduct::Whole { accumulates: false, .. } => term,
            LongProduct::PlusBothWords => term + self.value_of(low).unsigned(I64) + self.value_of(high).unsigned(I64),
            _ => {
                let halves = [low, high].map(|register| self.register(register));
                let accumulator = self.words.join(halves);
                term + self.words.integer(accumulator)
            }
        };
        let sum = self.words.computed(sum);
        let [low_word, high_word] = self.words.halves(sum);
        self.set_register(low, low_word);
        self.set_register(high, high_word);
    }
}
