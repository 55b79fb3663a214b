//! TFLite Micro's fixed-point arithmetic, written from its definition in wide integers.

use microrig_compiler::graph::{Activation, Rounding, Tensor, limits};

use super::single;

/// A real factor as TFLite Micro holds it: `fraction / 2^31 * 2^exponent`, with the fraction at least one half.
#[derive(Clone, Copy)]
pub(super) struct Factor {
    pub fraction: i64,
    pub exponent: i32,
    pub rounding: Rounding,
}

impl Factor {
    pub fn new(real: f64, rounding: Rounding) -> Self {
        let mut fraction = real;
        let mut exponent = 0;
        while fraction >= 1.0 {
            (fraction, exponent) = (fraction / 2.0, exponent + 1);
        }
        while fraction < 0.5 && exponent > -64 {
            (fraction, exponent) = (fraction * 2.0, exponent - 1);
        }
        let mut fraction = (fraction * 2f64.powi(31)).round() as i64;
        if fraction == 1 << 31 {
            (fraction, exponent) = (1 << 30, exponent + 1);
        }
        if exponent < -31 { Self { fraction: 0, exponent: 0, rounding } } else { Self { fraction, exponent, rounding } }
    }

    /// Multiplies a 32-bit value, which wraps as it would on the device. Any rounding but the single is double.
    pub fn times(self, value: f64) -> f64 {
        if self.rounding == Rounding::Single {
            return (divide_half_up(i128::from(value as i64 as i32) * i128::from(self.fraction), 31 - self.exponent)
                as i32)
                .into();
        }
        let raised = i64::from((value as i64 as i32).wrapping_shl(self.exponent.max(0) as u32));
        divide_by_power_of_two(doubling_high_product(raised, self.fraction), (-self.exponent).max(0) as u32) as f64
    }

    /// Multiplies a 64-bit sum, by only the fraction's first 15 bits.
    pub fn times_wide(self, value: f64) -> f64 {
        let fraction = divide_half_up(self.fraction.into(), 16).min(32767);
        divide_half_up(value as i128 * fraction, 15 - self.exponent) as f64
    }
}

/// Divides by a power of two, with ties upward.
pub(super) fn divide_half_up(value: i128, exponent: i32) -> i128 {
    (2 * value + (1 << exponent)).div_euclid(2 << exponent)
}

/// The nearest whole number. A NaN gives the lowest.
pub(super) fn whole(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        _ if value.is_nan() => f64::NEG_INFINITY,
        Rounding::Float => value.round_ties_even(),
        _ => value.round(),
    }
}

/// A real number in steps of the output's scale, worked out in single precision.
pub(super) fn steps(real: f64, rounding: Rounding, output: &Tensor) -> f64 {
    whole(single(single(real) / f64::from(output.scale(0))), rounding)
}

/// The high word of `2 * a * b`, nudged by a half and then truncated toward 0.
pub(super) fn doubling_high_product(a: i64, b: i64) -> i64 {
    let product = a * b;
    (product + if product >= 0 { 1 << 30 } else { 1 - (1 << 30) }) / (1 << 31)
}

/// Rounds to nearest, with ties away from 0.
pub(super) fn divide_by_power_of_two(value: i64, exponent: u32) -> i64 {
    (value as f64 / 2f64.powi(exponent as i32)).round() as i64
}

/// Holds a stored value within an activation's bounds, and an integer within its type too.
pub(super) fn bounded(activation: Activation, output: &Tensor) -> impl Fn(f64) -> f64 + use<> {
    let [lowest, highest] = limits(output.dtype()).map(f64::from);
    let stored = |bound: f32| {
        if output.dtype().is_float() {
            f64::from(bound)
        } else {
            (f64::from((bound / output.scale(0)).round()) + f64::from(output.zero_point())).clamp(lowest, highest)
        }
    };
    let low = stored(activation.min);
    let high = stored(activation.max);
    move |value| value.clamp(low, high)
}

/// Adds the output's zero point to a value in its scale, and holds it within bounds.
pub(super) fn stored(activation: Activation, output: &Tensor) -> impl Fn(f64) -> f64 + use<> {
    let bounded = bounded(activation, output);
    let zero_point = f64::from(output.zero_point());
    move |value| bounded(value + zero_point)
}
