//! Requantizes exactly by adding the top words of two products, which a DSP core does in two instructions.
//!
//! The first multiplies by the mantissa over 2^31. That is from a half up to 1, so it is done as adding the product with
//! the mantissa over 2^31, less 1, which fits in a word as a multiple of 2^-32. The second multiplies by 2^-shift, rounds
//! halves up, and adds the zero point.

use super::channel::Channel;
use super::estimate::bounds;
use super::table::{Column, Columns};
use crate::graph::{Activation, Rounding, Tensor};
use crate::loops::Type::Int;
use crate::loops::{Builder, Expr, Kernel};
use crate::lower::kernels::kernels;

kernels! {
    ADD_TOP = mr_add_top(Int, Int, Int) -> Int;
    ADD_ROUNDED_TOP = mr_add_rounded_top(Int, Int, Int) -> Int;
}

/// With less, 2^(32 - shift) is not a positive word.
const MIN_SHIFT: i32 = 2;

/// A divider that is 1 too large rounds halves away from 0. A value that does not saturate is below 2^(bits + shift), so
/// it is moved by under 2^(bits + shift - 32). That passes no other multiple of 2^-shift if the shift is at most this.
fn max_shift_away_from_zero(output: &Tensor) -> i32 {
    (32 - 8 * output.dtype().bytes() as i32) / 2
}

pub(super) struct RoundingMultiplies {
    pub bias: Column,
    pub multiplier: Column,
    pub divider: Column,
    first: &'static Kernel,
    zero_point: i32,
}

impl RoundingMultiplies {
    /// Adds the columns, if this is exact for every channel.
    pub fn new(
        channels: &[Channel],
        rounding: Rounding,
        activation: Activation,
        output: &Tensor,
        columns: &mut Columns,
    ) -> Option<Self> {
        let first = match rounding {
            Rounding::Double => &ADD_ROUNDED_TOP,
            Rounding::Single => &ADD_TOP,
            Rounding::Float => return None,
        };
        let zero_point = output.zero_point();
        // If results below 0 all meet the lower bound, it does not matter which way their halves go.
        let rounds_away = rounding == Rounding::Double && bounds(activation, output)[0] < zero_point;
        let shifts = MIN_SHIFT..=if rounds_away { max_shift_away_from_zero(output) } else { 31 };
        let shift = |channel: &Channel| -channel.multiplier[1];
        if !channels.iter().all(|each| each.magnitude().is_some() && shifts.contains(&shift(each))) {
            return None;
        }
        Some(Self {
            bias: columns.add(channels.iter().map(|each| each.bias as i32)),
            multiplier: columns.add(channels.iter().map(|each| each.multiplier[0].wrapping_mul(2))),
            divider: columns.add(channels.iter().map(|each| (1 << (32 - shift(each))) + i32::from(rounds_away))),
            first,
            zero_point,
        })
    }

    /// The result, before any bounds, of a sum with its bias. `factors` are its channel's multiplier and divider.
    pub fn apply(&self, f: &mut Builder, sum: Expr, factors: &[Expr]) -> Expr {
        let sum = f.value("biased", sum);
        let scaled = self.first.call([sum.clone(), sum, factors[0].clone()]);
        ADD_ROUNDED_TOP.call([self.zero_point.into(), scaled, factors[1].clone()])
    }
}
