//! The fixed-point functions of gemmlowp and TFLite Micro, from their definitions in wide integers.

use microrig_compiler::graph::Rounding;

use super::integer::{Factor, divide_by_power_of_two, divide_half_up, doubling_high_product as times};

/// The largest number with 31 fractional bits, which stands for 1.
pub(super) const ONE: i64 = i32::MAX as i64;
/// `exp(-1/4)`, `exp(-1/2)`, `exp(-1)` and so on to `exp(-16)`.
const POWERS: [i64; 7] = [1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242];
const ROOT_OF_HALF: i64 = 1518500250;

fn saturated(value: i64) -> i64 {
    value.clamp(-ONE - 1, ONE)
}

/// `exp(x)` with 31 fractional bits, for an `x` that is not positive and has `integer_bits` before its point.
pub(super) fn exponential(x: i64, integer_bits: u32) -> i64 {
    if x == 0 {
        return ONE;
    }
    let quarter = 1 << (29 - integer_bits);
    let within_quarter = (x & (quarter - 1)) - quarter;
    let t = (within_quarter << integer_bits) + (1 << 28);
    let t2 = times(t, t);
    let t3 = times(t2, t);
    let t4 = times(t2, t2);
    let series = t + divide_by_power_of_two(times(divide_by_power_of_two(t4, 2) + t3, 715827883) + t2, 1);
    let mut result = 1895147668 + times(1895147668, series);
    for (bit, power) in POWERS.into_iter().enumerate() {
        if (within_quarter - x) & quarter << bit != 0 {
            result = times(result, power);
        }
    }
    result
}

/// `1 / (1 + x)` with 30 fractional bits, for `x` from 0 to 1 with 31.
fn newton_reciprocal(x: i64) -> i64 {
    let half_denominator = (x + ONE + 1) / 2;
    let first = 1515870810 + times(half_denominator, -1010580540);
    (0..3).fold(first, |estimate, _| estimate + 4 * times(estimate, (1 << 29) - times(half_denominator, estimate)))
}

fn reciprocal_of_one_plus(x: i64) -> i64 {
    saturated(2 * newton_reciprocal(x))
}

/// The reciprocal, with 31 fractional bits, of a positive number once it is halved or doubled to lie from 1 to 2.
pub(super) fn reciprocal_of_mantissa(value: i64) -> i64 {
    reciprocal_of_one_plus(((i128::from(value) << 31 >> value.ilog2()) - (1 << 31)) as i64)
}

pub(super) fn quotient(top: i64, bottom: i64, factor: Factor) -> f64 {
    if top == 0 || bottom == 0 {
        return if top == 0 { 0.0 } else { f64::INFINITY.copysign(top as f64) };
    }
    let top = top * bottom.signum();
    let room = (0..32).rev().find(|bits| saturated(top << bits) == top << bits).unwrap_or(0);
    let exponent = factor.exponent - bottom.abs().ilog2() as i32 - room;
    let unscaled = times(top << room, reciprocal_of_mantissa(bottom.abs())) as f64;
    if exponent < -31 { 0.0 } else { Factor { exponent, rounding: Rounding::Double, ..factor }.times(unscaled) }
}

/// The logarithm, with 5 integer bits, of a number from 1 up that has 12.
pub(super) fn logarithm(value: i64) -> i64 {
    const FOURTH_ROOT_OF_HALF: i64 = 1805811301;
    // The number is split in two ways into a mantissa and a power of two, and the smaller mantissa is taken.
    let own = i64::from(value.ilog2());
    let lowered = i64::from(times(value, ROOT_OF_HALF).ilog2());
    let r = saturated(2 * times(value << (30 - own), ROOT_OF_HALF)).min(saturated(value << (30 - lowered)));
    let quarters = (4 * (own - 19) + 1).max(4 * (lowered - 18) - 1);
    let p = (r + FOURTH_ROOT_OF_HALF + 1) / 2;
    let q = 2 * (r - FOURTH_ROOT_OF_HALF);
    let numerator = times(q, r) + times(times(q, times(q, q)), 117049297);
    let denominator = times(p, 1057819769 + q + times(127690142, times(q, q))) + times(638450708, q);
    let rest = times(divide_by_power_of_two(numerator, 6), reciprocal_of_one_plus(denominator));
    2 * (times(quarters << 23, 1488522236) + rest)
}

/// `2^bits / sqrt(value)` as a factor. For 0 it is as for 1.
pub(super) fn inverse_root(mut value: i64, bits: i32, rounding: Rounding) -> Factor {
    if value <= 1 {
        return Factor { fraction: ONE, exponent: bits, rounding };
    }
    let mut exponent = -11;
    while !(1 << 27..1 << 29).contains(&value) {
        (value, exponent) = if value < 1 << 27 { (value * 4, exponent + 1) } else { (value / 4, exponent - 1) };
    }
    let half = divide_by_power_of_two(value / 2, 1);
    let refine = |x: i64| saturated(8 * (times(3 << 27, x) - times(half, saturated(64 * times(times(x, x), x)))));
    let fraction = times((0..5).fold(1 << 28, |x, _| refine(x)), ROOT_OF_HALF);
    Factor { fraction: fraction << exponent.max(0), exponent: exponent.min(0) + bits, rounding }
}

/// An 8-bit input with 4 integer bits, unless it is so far out that the function is taken as flat.
fn within_radius(x: f64, scale: f64) -> Option<i64> {
    let factor = Factor::new(scale * 2f64.powi(27), Rounding::Double);
    (x.abs() < (15.0 * 2f64.powi(27 - factor.exponent)).floor()).then(|| factor.times(x) as i64)
}

/// In 256ths.
pub(super) fn logistic_8(x: f64, scale: f64) -> i64 {
    let fraction = within_radius(x, scale).map_or(if x > 0.0 { ONE } else { 0 }, |x| match x {
        0 => 1 << 30,
        1.. => reciprocal_of_one_plus(exponential(-x, 4)),
        _ => ONE - reciprocal_of_one_plus(exponential(x, 4)),
    });
    divide_by_power_of_two(fraction, 23)
}

/// In 128ths.
pub(super) fn tanh_8(x: f64, scale: f64) -> i64 {
    let size = |x: i64| saturated(4 * (newton_reciprocal(exponential(-x.abs(), 5)) - (1 << 29)));
    divide_by_power_of_two(within_radius(x, scale).map_or(ONE, size), 24) * (x as i64).signum()
}

pub(super) fn hard_swish_8(x: i64, scale: f64, unit: f64) -> i64 {
    let held = |value: i64| value.clamp(-32768, 32767);
    // The product with a factor's first 15 bits.
    let cut = |value: i64, factor: Factor| {
        divide_half_up(i128::from(value) * divide_half_up(factor.fraction.into(), 16).min(32767), 15) as i64
    };
    let [to_output, to_gate] = [unit, 3.0 / 32768.0].map(|unit| Factor::new(scale / 128.0 / unit, Rounding::Double));
    let gate = match to_gate.exponent {
        up @ 1.. => held(2 * cut(held(x * 64 * 2i64.pow(up as u32)), to_gate)),
        down => divide_by_power_of_two(cut(x * 128, to_gate), -down as u32),
    };
    divide_by_power_of_two((gate + 32768) / 2 * cut(x * 128, to_output) / 32768, -to_output.exponent as u32)
}

/// The logistic function or `tanh` of a 16-bit number, with 15 fractional bits.
pub(super) fn sigmoid_16(x: i64, scale: f64, is_tanh: bool) -> i64 {
    // The argument is held in 12,288ths. A scale that is nearly a usual power of two is taken as that.
    let usual: &[f64] = if is_tanh { &[-12.0, -11.0] } else { &[-12.0] };
    let scale = usual.iter().find(|power| (scale.log2() - **power).abs() < 1e-3).map_or(scale, |power| power.exp2());
    let mut multiplier = scale * 12288.0;
    let mut shift = 0;
    while multiplier <= 32767.0 / 2.0 {
        (multiplier, shift) = (multiplier * 2.0, shift + 1);
    }
    let x = divide_half_up(i128::from(x) * multiplier as i128, shift) as i64;
    // Each knot is the function at a 24th, less half of the sag of the chord to the next.
    let curve = |index: f64| 65536.0 / (1.0 + (-index / 24.0).exp());
    let knot = |index: i64| match index as f64 {
        255.0 => 65535,
        at => (0.75 * curve(at) + 0.5 * curve(at + 0.5) - 0.25 * curve(at + 1.0)).round() as i64,
    };
    let span = if is_tanh { 256 } else { 512 };
    let index = x.abs() / span;
    let rest = x.abs() % span;
    let flat = span * if is_tanh { 65535 } else { 65534 };
    let above = if index < 255 { knot(index) * (span - rest) + knot(index + 1) * rest } else { flat };
    match (is_tanh, x >= 0) {
        (true, true) => (above - (1 << 23) + 128) >> 8,
        (true, false) => ((1 << 23) - above + 127) >> 8,
        (false, true) => (above + 512) >> 10,
        (false, false) => ((1 << 25) - above + 511) >> 10,
    }
}

/// Reads a function at a 16-bit position, between 513 knots that were worked out in single precision. The positions
/// cover an interval of this width, and the real number 0 is at `origin`.
pub(super) fn between_knots(function: fn(f64) -> f64, width: f32, origin: f32, position: i64) -> i64 {
    let start = width / 65535.0 * -origin;
    let end = width / 65535.0 * (65535.0 - origin);
    let step = (end - start) / 512.0;
    let unit = 2.0 / 65535.0f32;
    let sample = |x: f32| function(x.into()) as f32 * (65536.0 / (unit * 32767.0 - unit * -32768.0));
    let knot = |index: i64| {
        let here = start + index as f32 * step;
        let next = start + (index + 1) as f32 * step;
        let chord = ((sample(here).round() + sample(next)) / 2.0).round();
        let moved = sample(here).round() - ((chord - sample(here + step / 2.0).round()) / 2.0).round();
        (if index == 512 { sample(end).round() } else { moved } as i64).min(32767)
    };
    let position = position.clamp(0, 65535);
    let low = knot(position / 128);
    let high = knot(position / 128 + 1);
    low + divide_half_up(((high - low) * (position % 128)).into(), 7) as i64
}
