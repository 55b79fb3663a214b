//! Turns real scales and bounds into the integers that generated code uses, exactly as TFLite Micro does.

use super::kernels::{RESCALE, RESCALE_ONCE, RESCALE_WIDE, ROUND, ROUND_EVEN, WIDE_TO_FLOAT};
use crate::graph::{Activation, Rounding, Tensor, limits};
use crate::loops::{Expr, Kernel, Type};

/// A positive real number as `mantissa * 2^(shift - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Multiplier {
    pub mantissa: i32,
    pub shift: i32,
}

impl Multiplier {
    pub fn new(real: f64) -> Self {
        let exponent = (real.to_bits() >> 52) as i32 - 1022;
        let fraction = real.to_bits() & ((1 << 52) - 1) | 1 << 52;
        // From 53 bits to 31, rounding half up; that may carry into a 32nd.
        let rounded = (fraction + (1 << 21)) >> 22;
        let carry = (rounded >> 31) as i32;
        match exponent + carry {
            ..-31 => Self { mantissa: 0, shift: 0 },
            shift => Self { mantissa: (rounded >> carry) as i32, shift },
        }
    }

    /// The product of the factors' scales over the result's.
    pub fn between(factors: &[f32], result: &Tensor) -> Self {
        Self::new(factors.iter().copied().map(f64::from).product::<f64>() / f64::from(result.scale(0)))
    }

    /// Where there is only a fixed-point formula, float rounding is taken as double.
    pub fn rounded(self, rounding: Rounding, value: Expr) -> Expr {
        if self == Self::new(1.0) {
            return value;
        }
        rescaler(rounding, Type::Int).call([value, self.mantissa.into(), self.shift.into()])
    }
}

/// The kernel that applies a mantissa and a shift to a value of this type.
pub(super) fn rescaler(rounding: Rounding, value: Type) -> &'static Kernel {
    match (value, rounding) {
        (Type::Wide, _) => &RESCALE_WIDE,
        (_, Rounding::Single) => &RESCALE_ONCE,
        _ => &RESCALE,
    }
}

/// What float rounding multiplies a sum by: the product of the factors' scales over the result's.
pub(super) fn float_factor(factors: &[f32], result: &Tensor) -> f32 {
    factors.iter().product::<f32>() / result.scale(0)
}

/// A sum of this type times a float, rounded to an integer.
pub(super) fn float_rescale(sum: Expr, sum_type: Type, factor: Expr) -> Expr {
    ROUND_EVEN.call([if sum_type == Type::Wide { WIDE_TO_FLOAT.call([sum]) } else { sum.into_float() } * factor])
}

/// Brings a sum of products, of operands with these scales, into the result's scale.
pub(super) fn rescale(rounding: Rounding, sum: Expr, sum_type: Type, factors: &[f32], result: &Tensor) -> Expr {
    let Multiplier { mantissa, shift } = Multiplier::between(factors, result);
    match rounding {
        Rounding::Float => float_rescale(sum, sum_type, float_factor(factors, result).into()),
        _ => rescaler(rounding, sum_type).call([sum, mantissa.into(), shift.into()]),
    }
}

/// The real number that an integer stands for, given less its zero point.
pub(super) fn dequantize(centred: Expr, tensor: &Tensor) -> Expr {
    if tensor.scale(0) == 1.0 { centred.into_float() } else { centred.into_float() * tensor.scale(0) }
}

/// A real number in the result's scale, with no zero point yet.
pub(super) fn quantize(rounding: Rounding, real: Expr, result: &Tensor) -> Expr {
    if rounding == Rounding::Float { &ROUND_EVEN } else { &ROUND }.call([real / result.scale(0)])
}

/// Holds a value within an activation's bounds, and for an integer also within its type.
pub(super) fn clamp(value: Expr, activation: Activation, output: &Tensor) -> Expr {
    if output.dtype().is_float() {
        let raised = if activation.min.is_finite() { value.max(activation.min) } else { value };
        return if activation.max.is_finite() { raised.min(activation.max) } else { raised };
    }
    let [low, high] = limits(output.dtype()).map(|limit| limit as f32);
    let stored = |real: f32| ((real / output.scale(0)).round() + output.zero_point() as f32).clamp(low, high) as i32;
    value.max(stored(activation.min)).min(stored(activation.max))
}

/// What to store for a value that is in the output's scale, but has no zero point yet.
pub(super) fn finish(value: Expr, activation: Activation, output: &Tensor) -> Expr {
    clamp(value + output.zero_point(), activation, output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplier_rounds_carries_and_underflows() {
        let cases = [
            (1.0, 1 << 30, 1),
            (0.75, 3 << 29, 0),
            (1.0 - 1e-12, 1 << 30, 1),
            (0.1, 1717986918, -3),
            (1e-10, 0, 0),
            (0.0, 0, 0),
        ];
        for (real, mantissa, shift) in cases {
            assert_eq!(Multiplier::new(real), Multiplier { mantissa, shift }, "{real}");
        }
    }
}
