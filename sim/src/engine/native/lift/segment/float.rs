//! Floating point, on the host's own instructions.
//!
//! Those give the guest's bits when rounding to nearest, unless a result is a NaN. But the host's exception flags cannot
//! be read under Cranelift. So host code runs only while the guest's inexact flag is set already, and leaves to Unicorn
//! whatever could set another: a result that is not finite, and a factor or a quotient that is tiny.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I32, I64};

use super::Lifter;
use super::flags::{Carry, Overflow};
use crate::engine::native::frame::{self, FloatUse};
use crate::engine::native::lift::ir::Value;
use crate::engine::native::lift::words::{Cell, Word};
use crate::isa::{Arithmetic, Fixed, Float, FloatWord, Function, MultiplyAdd, Place, Precision, Rounding, Sign};
use crate::{Arch, Fpu};

/// The checks that a segment's float instructions need, gathered to be made together.
pub(super) struct FloatChecks<'a> {
    pub needs: FloatUse,
    /// The results that must be finite. One that goes into a sum or a product is dropped, since it would spoil that too.
    results: Vec<Value<'a>>,
    /// For singles and for doubles: the least of twice the bits of each factor, less 1. So a factor of 0 is the greatest.
    least_factors: [Option<Value<'a>>; 2],
}

impl Default for FloatChecks<'_> {
    fn default() -> Self {
        Self { needs: FloatUse::None, results: Vec::new(), least_factors: [None; 2] }
    }
}

impl FloatChecks<'_> {
    pub fn require(&mut self, float_use: FloatUse) {
        self.needs = self.needs.max(float_use);
    }
}

pub(super) fn use_of(float: &Float) -> FloatUse {
    match float {
        Float::Sign { .. } | Float::Constant { .. } | Float::Select { .. } | Float::CopyFlags | Float::Move { .. } => {
            FloatUse::Moves
        }
        Float::Compare { .. }
        | Float::Test { .. }
        | Float::Arithmetic { operation: Arithmetic::Minimum | Arithmetic::Maximum, .. } => FloatUse::Comparisons,
        _ => FloatUse::Arithmetic,
    }
}

fn round(value: Value, rounding: Rounding) -> Value {
    match rounding {
        Rounding::Current | Rounding::NearestEven => value.nearest(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
        Rounding::NearestAway => unreachable!("a plan holds no such instruction"),
    }
}

impl<'a> Lifter<'_, 'a> {
    pub(super) fn float_word(&mut self, index: FloatWord, precision: Precision) -> Word {
        let low = self.words.get(Cell::Float(index));
        if precision == Precision::Single {
            return low;
        }
        let high = self.words.get(Cell::Float(index + 1));
        self.words.join([low, high])
    }

    fn float_value(&mut self, index: FloatWord, precision: Precision) -> Value<'a> {
        let word = self.float_word(index, precision);
        self.words.float(word)
    }

    /// Sets a single, and the word above it in a RISC-V register that has one.
    pub(super) fn set_boxed(&mut self, index: FloatWord, single: Word, above: Word) {
        self.set(Cell::Float(index), single);
        if self.target.arch() == Arch::RiscV && self.target.fpu == Fpu::Double {
            self.set(Cell::Float(index + 1), above);
        }
    }

    /// Sets a single or a double. Like Unicorn, it does not box a single that was computed.
    pub(super) fn set_float(&mut self, index: FloatWord, mut word: Word) {
        if word.ty == I32 {
            return self.set_boxed(index, word, Word::constant(I32, 0));
        }
        if let Some(predicate) = self.predicate {
            let old = self.float_value(index, Precision::Double);
            let selected = predicate.select(self.words.float(word), old);
            word = self.words.computed(selected);
        }
        for (index, half) in (index..).zip(self.words.halves(word)) {
            self.words.set(Cell::Float(index), half);
        }
    }

    fn set_float_to(&mut self, index: FloatWord, value: Value<'a>) {
        let word = self.words.computed(value);
        self.set_float(index, word);
    }

    /// Notes that a result must be finite, as it would not be if any of these operands were not.
    fn finite(&mut self, result: Value<'a>, operands: &[Value<'a>]) -> Value<'a> {
        self.float_checks.results.retain(|earlier| operands.iter().all(|operand| operand.raw != earlier.raw));
        self.float_checks.results.push(result);
        result
    }

    /// An operand that must be 0, or too large for a product with another such to underflow.
    fn factor(&mut self, index: FloatWord, precision: Precision) -> Value<'a> {
        let word = self.float_word(index, precision);
        if !self.words.facts(word).is_safe_factor {
            self.words.learn(word, |facts| facts.is_safe_factor = true);
            let size = (self.words.integer(word) << 1) - 1;
            let least = &mut self.float_checks.least_factors[precision as usize];
            *least = Some(least.map_or(size, |least| least.umin(size)));
        }
        self.words.float(word)
    }

    /// Leaves if a result may have underflowed, which it cannot if `source` is 0.
    fn leave_if_tiny(&mut self, result: Value<'a>, source: Value<'a>) {
        let smallest_normal = if result.ty() == F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let is_tiny = result
            .fabs()
            .compare_floats(FloatCC::LessThanOrEqual, self.builder.float_constant(result.ty(), smallest_normal));
        self.leave_if(
            is_tiny & source.compare_floats(FloatCC::NotEqual, self.builder.float_constant(source.ty(), 0.0)),
        );
    }

    fn leave_if_unordered(&mut self, first: Value<'a>, second: Value<'a>) {
        self.leave_if(first.compare_floats(FloatCC::Unordered, second));
    }

    pub(super) fn settle_float_checks(&mut self) {
        let results = std::mem::take(&mut self.float_checks.results);
        for (precision, ty) in [F32, F64].into_iter().enumerate() {
            let mut sums: Vec<_> = results.iter().copied().filter(|result| result.ty() == ty).collect();
            while sums.len() > 1 {
                sums = sums.chunks(2).map(|pair| pair[1..].iter().fold(pair[0], |sum, other| sum + *other)).collect();
            }
            if let Some(&sum) = sums.first() {
                // An infinity times 0 is a NaN.
                let spoilt = sum * self.builder.float_constant(ty, 0.0);
                self.leave_if_unordered(spoilt, spoilt);
            }
            if let Some(least) = self.float_checks.least_factors[precision].take() {
                let tiny = self.builder.get(least.ty(), frame::TINY.plus(precision));
                self.leave_if(least.compare(IntCC::UnsignedLessThan, tiny));
            }
        }
    }

    pub(super) fn float(&mut self, precision: Precision, float: Float) {
        self.float_checks.require(use_of(&float));
        match float {
            Float::Arithmetic { operation, destination, first, second, .. } => {
                let result = self.float_arithmetic(operation, precision, [first, second]);
                self.set_float_to(destination, result);
            }
            Float::MultiplyAdd { form, destination, factors, addend, .. } => {
                let result = self.multiply_add(form, precision, factors, addend);
                self.set_float_to(destination, result);
            }
            Float::Function { function, destination, source, rounding } => {
                let source = self.float_value(source, precision);
                let result = match (function, precision) {
                    (Function::SquareRoot, _) => source.sqrt(),
                    (Function::RoundToIntegral, _) => round(source, rounding),
                    (Function::ChangePrecision, Precision::Single) => source.fpromote(F64),
                    (Function::ChangePrecision, Precision::Double) => {
                        let single = source.fdemote(F32);
                        self.leave_if_tiny(single, source);
                        single
                    }
                };
                self.finite(result, &[source]);
                self.set_float_to(destination, result);
            }
            Float::Sign { sign, destination, first, second } => {
                self.copy_sign(sign, precision, destination, [first, second])
            }
            Float::Constant { destination, bits } => {
                let ty = if precision == Precision::Single { I32 } else { I64 };
                self.set_float(destination, Word::constant(ty, bits as i64));
            }
            Float::Select { condition, destination, first, second } => {
                let holds = self.condition_code(condition).expect("VSEL has a condition");
                let [first, second] = [first, second].map(|index| self.float_value(index, precision));
                self.set_float_to(destination, holds.select(first, second));
            }
            Float::Compare { first, second } => self.compare_floats(precision, first, second),
            Float::CopyFlags => {
                let flags = self.words.get(Cell::FloatFlags);
                let flags = self.words.integer(flags);
                let result = self.words.computed((flags & 0xc000_0000) ^ 0x4000_0000);
                self.set_flags(result, Some(Carry::Value((flags >> 29) & 1)), Some(Overflow::Value(flags << 3)));
            }
            Float::Test { or_less, or_equal, destination, first, second } => {
                let [first, second] = [first, second].map(|index| self.float_value(index, precision));
                self.leave_if_unordered(first, second);
                let condition = match (or_less, or_equal) {
                    (true, true) => FloatCC::LessThanOrEqual,
                    (true, false) => FloatCC::LessThan,
                    (false, _) => FloatCC::Equal,
                };
                self.set_register_to(destination, first.compare_floats(condition, second).unsigned(self.words.ty));
            }
            Float::ToFixed { format, destination, source, rounding } => {
                let source = self.float_value(source, precision);
                self.convert_to_fixed(format, destination, source, rounding);
            }
            Float::FromFixed { format, destination, source, .. } => {
                self.convert_from_fixed(format, precision, destination, source)
            }
            Float::Move { to_general: true, general, word, .. } => self.move_to_general(precision, general, word),
            Float::Move { to_general: false, general, word, .. } => self.move_from_general(general, word),
            Float::Half { .. } | Float::Inspect { .. } => unreachable!("a plan holds no such instruction"),
        }
    }

    fn float_arithmetic(&mut self, operation: Arithmetic, precision: Precision, sources: [FloatWord; 2]) -> Value<'a> {
        let multiplies = matches!(operation, Arithmetic::Multiply | Arithmetic::NegatedMultiply);
        let [first, second] = sources
            .map(|index| if multiplies { self.factor(index, precision) } else { self.float_value(index, precision) });
        match operation {
            // A tiny sum is always exact, so it does not underflow.
            Arithmetic::Add => self.finite(first + second, &[first, second]),
            Arithmetic::Subtract => self.finite(first - second, &[first, second]),
            Arithmetic::Multiply => self.finite(first * second, &[first, second]),
            Arithmetic::NegatedMultiply => self.finite(-(first * second), &[first, second]),
            Arithmetic::Divide => {
                let quotient = first.fdiv(second);
                self.leave_if_tiny(quotient, first);
                self.finite(quotient, &[first])
            }
            Arithmetic::Minimum | Arithmetic::Maximum => {
                self.leave_if_unordered(first, second);
                if operation == Arithmetic::Minimum { first.fmin(second) } else { first.fmax(second) }
            }
        }
    }

    fn multiply_add(
        &mut self,
        form: MultiplyAdd,
        precision: Precision,
        factors: [FloatWord; 2],
        addend: FloatWord,
    ) -> Value<'a> {
        let [first, second] = factors.map(|index| self.factor(index, precision));
        let addend = self.float_value(addend, precision);
        let signed_first = if form.negates_product { -first } else { first };
        let signed_addend = if form.negates_addend { -addend } else { addend };
        let result = if form.is_fused {
            signed_first.fused_multiply_add(second, signed_addend)
        } else {
            signed_addend + signed_first * second
        };
        self.finite(result, &[first, second, addend])
    }

    /// Above a single, it does to a RISC-V register what Unicorn does: the same as to the sign.
    fn copy_sign(&mut self, sign: Sign, precision: Precision, destination: FloatWord, sources: [FloatWord; 2]) {
        let combine = |first: Value<'a>, second: Value<'a>| match sign {
            Sign::Same => second,
            Sign::Opposite => !second,
            Sign::Product => first ^ second,
        };
        let [first, second] = sources.map(|index| self.float_word(index, precision));
        let result = if sources[0] != sources[1] {
            let magnitude = i64::MAX >> (64 - first.ty.bits());
            let [first, second] = [first, second].map(|word| self.words.integer(word));
            self.words.computed(first & magnitude | combine(first, second) & !magnitude)
        } else if sign == Sign::Same {
            first
        } else {
            let value = self.words.float(first);
            self.words.computed(if sign == Sign::Opposite { -value } else { value.fabs() })
        };
        if precision == Precision::Double || self.target.arch() == Arch::Arm {
            return self.set_float(destination, result);
        }
        let [first, second] = sources.map(|index| self.words.get(Cell::Float(index + 1)));
        let above = combine(self.words.integer(first), self.words.integer(second));
        let above = self.words.computed(above);
        self.set_boxed(destination, result, above);
    }

    fn compare_floats(&mut self, precision: Precision, first: FloatWord, second: Option<FloatWord>) {
        const LESS: i64 = 0x8000_0000;
        const EQUAL: i64 = 0x6000_0000;
        const GREATER: i64 = 0x2000_0000;
        let (builder, first) = (self.builder, self.float_value(first, precision));
        let second =
            second.map_or_else(|| builder.float_constant(first.ty(), 0.0), |index| self.float_value(index, precision));
        self.leave_if_unordered(first, second);
        let not_greater = first.compare_floats(FloatCC::LessThan, second).select(builder.constant(I32, LESS), EQUAL);
        let flags =
            first.compare_floats(FloatCC::GreaterThan, second).select(builder.constant(I32, GREATER), not_greater);
        let flags = self.words.computed(flags);
        self.set(Cell::FloatFlags, flags);
    }

    fn convert_to_fixed(&mut self, format: Fixed, destination: Place, mut value: Value<'a>, rounding: Rounding) {
        let (builder, ty) = (self.builder, value.ty());
        let power_of_two = |exponent: u8| builder.float_constant(ty, (1u64 << exponent) as f64);
        if format.fraction_bits > 0 {
            value = value * power_of_two(format.fraction_bits);
        }
        if rounding != Rounding::Zero {
            value = round(value, rounding);
        }
        // What is out of range saturates, and is invalid. The top half of the unsigned 64-bit range is left with it.
        let end = power_of_two((format.bits - u8::from(format.is_signed)).min(63));
        let start = if format.is_signed { -end } else { builder.float_constant(ty, 0.0) };
        self.leave_if(value.compare_floats(FloatCC::UnorderedOrLessThan, start));
        self.leave_if(value.compare_floats(FloatCC::GreaterThanOrEqual, end));
        let integer = value.fcvt_to_sint_sat(I64).unsigned(if format.bits == 32 { I32 } else { I64 });
        match destination {
            Place::General(register) => self.set_register_to(register, integer.signed(self.words.ty)),
            Place::Float(index) => self.set_float_to(index, integer),
        }
    }

    fn convert_from_fixed(&mut self, format: Fixed, precision: Precision, destination: FloatWord, source: Place) {
        let ty = if precision == Precision::Single { F32 } else { F64 };
        let source = match source {
            Place::General(register) => self.register(register),
            Place::Float(index) => self.words.get(Cell::Float(index)),
        };
        let integer = self.words.integer(source);
        let mut result = match (format.bits, format.is_signed) {
            (32, is_signed) => integer.unsigned(I32).resize(I64, is_signed).fcvt_from_sint(ty),
            (_, true) => integer.fcvt_from_sint(ty),
            (_, false) => integer.fcvt_from_uint(ty),
        };
        if format.fraction_bits > 0 {
            result = result * self.builder.float_constant(ty, 1.0 / (1u64 << format.fraction_bits) as f64);
        }
        self.set_float_to(destination, result);
    }

    fn move_to_general(&mut self, precision: Precision, (first, second): (u8, Option<u8>), index: FloatWord) {
        let mut word = self.float_word(index, precision);
        if word.ty != self.words.ty {
            let extended = self.words.integer(word).signed(self.words.ty);
            word = self.words.computed(extended);
        }
        self.set_register(first, word);
        if let Some(second) = second {
            let word = self.words.get(Cell::Float(index + 1));
            self.set_register(second, word);
        }
    }

    /// A 64-bit core moves all of a register, as Unicorn does even for a single.
    fn move_from_general(&mut self, (first, second): (u8, Option<u8>), index: FloatWord) {
        for (register, index) in [first].into_iter().chain(second).zip(index..) {
            let word = self.register(register);
            self.set_float(index, word);
        }
    }
}
