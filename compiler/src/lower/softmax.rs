//! Softmax and its logarithm. On 8 bits an element is at most 255 below its row's largest, so the exponentials come
//! from a table.

use microrig_runtime::DType;

use super::fixed_point::{Multiplier, finish, quantize};
use super::nests::{each_row, last_axis};
use super::teams::Member;
use super::{Lowering, kernels as k, tables};
use crate::Technique;
use crate::graph::{Activation, Rounding, limits};
use crate::loops::{Buffer, Builder, Expr, Part, Type, Var};

/// The integer bits of the sum of a row's exponentials.
const SUM_INTEGER_BITS: i32 = 12;
/// The sum stops here, so that it never overflows.
const MAX_SUM: i32 = 4094 << (31 - SUM_INTEGER_BITS);
/// Any logarithm below -16 gives the lowest result.
const LOWEST_EXPONENT: i64 = -17 << 26;

/// An exponential and a division take about this many plain operations.
const OPERATIONS: u64 = 10;

fn rows(step: &mut Lowering, buffers: [Buffer; 2], body: impl FnOnce(&mut Builder, Buffer, Buffer, &Member)) {
    each_row(step, (Technique::SplitSoftmax, last_axis(step, OPERATIONS, 2)), buffers, body);
}

fn largest_of(f: &mut Builder, input: Buffer, member: &Member) -> Expr {
    let lowest = if f.type_of(&input.at(0)) == Type::Float { f32::NEG_INFINITY.into() } else { Expr::Int(i32::MIN) };
    let largest = f.variable("largest", if member.is_alone() { input.at(0) } else { lowest.clone() });
    let rest = member.part.within(usize::from(member.is_alone())..member.length);
    f.each("i", &rest, |f, i| f.update(largest, |largest| largest.max(input.at(i))));
    member.join(f, largest, lowest, Expr::max);
    largest.into()
}

fn float_sum(f: &mut Builder, part: &Part, term: impl FnOnce(&mut Builder, Expr) -> Expr) -> Var {
    let sum = f.variable("sum", 0.0.into());
    f.each("i", part, |f, i| {
        let term = term(f, i);
        f.update(sum, |sum| sum + term)
    });
    sum
}

fn fixed_sum(f: &mut Builder, member: &Member, power: impl FnOnce(&Expr) -> Expr) -> Expr {
    let sum = f.variable("sum", 0.into());
    f.each("i", &member.part, |f, i| {
        f.update(sum, |sum| (sum + k::SHIFT_ROUNDING.call([power(&i), SUM_INTEGER_BITS.into()])).min(MAX_SUM))
    });
    member.add_up_to(f, sum, MAX_SUM);
    sum.into()
}

pub(super) fn softmax(step: &mut Lowering, beta: f32) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let buffers = [input, output];
    let distance = f64::from(beta) * f64::from(source.scale(0));
    let (steps, kernel) =
        if result.dtype() == DType::Int16 { (65536.0, &k::WIDE_PROBABILITY) } else { (256.0, &k::PROBABILITY) };
    let has_formula =
        step.graph.rounding() != Rounding::Float && result.is_scaled_by(1.0 / steps, limits(result.dtype())[0]);
    match source.dtype() {
        DType::Float32 => rows(step, buffers, |f, input, output, member| {
            let largest = largest_of(f, input, member);
            let sum = float_sum(f, &member.part, |f, i| {
                let power = f.value("power", k::EXP.call([(input.at(&i) - largest) * beta]));
                f.store(output, i, power.clone());
                power
            });
            member.add_up(f, sum);
            f.each("i", &member.part, |f, i| f.store(output, i.clone(), output.at(i) / sum));
        }),
        DType::Int16 => softmax_16(step, buffers, distance),
        _ if has_formula => {
            let table = step.table("exponentials", DType::Int32, &tables::exponentials(distance));
            rows(step, buffers, |f, input, output, member| {
                let largest = largest_of(f, input, member);
                let power = |i: &Expr| table.at(&largest - input.at(i));
                let sum = fixed_sum(f, member, power);
                f.when(member.is_active.clone(), |f| {
                    let headroom = f.value("headroom", k::HEADROOM.call([sum.clone()]));
                    let reciprocal = f.value("reciprocal", k::RECIPROCAL.call([sum, headroom.clone()]));
                    f.each("i", &member.part, |f, i| {
                        let probability = kernel.call([power(&i), reciprocal, headroom]);
                        f.store(output, i, probability + result.zero_point())
                    });
                });
            });
        }
        _ => {
            let powers: Vec<_> = (0..256).map(|steps| (-distance * f64::from(steps)).exp()).collect();
            let table = step.table("exponentials", DType::Float32, &powers);
            rows(step, buffers, |f, input, output, member| {
                let largest = largest_of(f, input, member);
                let power = |i: &Expr| table.at(&largest - input.at(i));
                // The integers depend on the order of this sum, so each core of a team makes all of it.
                let sum = float_sum(f, &Part::whole(member.length).only_if(&member.is_active), |_, i| power(&i));
                if !member.is_alone() {
                    // The output may be going over the input.
                    f.barrier();
                }
                f.each("i", &member.part, |f, i| {
                    let steps = quantize(Rounding::Float, power(&i) / sum, result);
                    f.store(output, i, finish(steps, Activation::NONE, result))
                });
            });
        }
    }
}

/// The exponential from -10 to 0, and the reciprocal from 1 to 2, are each read between knots.
fn softmax_16(step: &mut Lowering, buffers: [Buffer; 2], distance: f64) {
    let exponentials = step.table("exponentials", DType::Int16, &tables::knots(f64::exp, 10.0, 32767));
    let reciprocals = step.table("reciprocals", DType::Int16, &tables::knots(|x| 1.0 / (1.0 + x), 1.0, -32768));
    let multiplier = Multiplier::new(distance / (10.0 / 65535.0));
    let rounding = step.graph.rounding();
    let look_up = |f: &mut Builder, knots: Buffer, at: Expr| {
        let at = f.value("at", at.max(0).min(65535));
        let knot = f.value("knot", &at / 128);
        let rise = (knots.at(&knot + 1) - knots.at(&knot)) * (at - &knot * 128);
        f.value("between", knots.at(knot) + k::SHIFT_HALF_UP.call([rise, 7.into()]))
    };
    rows(step, buffers, |f, input, output, member| {
        let largest = largest_of(f, input, member);
        let sum = f.variable("sum", 0.into());
        f.each("i", &member.part, |f, i| {
            let power = look_up(f, exponentials, multiplier.rounded(rounding, input.at(&i) - largest) + 65535);
            f.store(output, i, power.clone());
            f.update(sum, |sum| (sum + power).min(1 << 30));
        });
        member.add_up_to(f, sum, 1 << 30);
        f.when(member.is_active.clone(), |f| {
            let headroom = f.value("headroom", k::HEADROOM.call([sum.into()]));
            let reciprocal = look_up(f, reciprocals, k::FRACTION.call([sum.into(), headroom.clone()]));
            f.each("i", &member.part, |f, i| {
                let probability = k::SHIFT_HALF_UP.call([output.at(&i) * reciprocal, Expr::from(31) - headroom]);
                f.store(output, i, probability.min(32767))
            });
        });
    });
}

pub(super) fn log_softmax(step: &mut Lowering) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let tables = source.quantization.is_some().then(|| {
        let exponents = tables::exponents(source.scale(0).into());
        let held: Vec<_> = exponents.map(|exponent| exponent.unwrap_or(i64::MIN).max(LOWEST_EXPONENT) as i32).collect();
        let powers = tables::exponentials(source.scale(0).into());
        (step.table("exponents", DType::Int32, &held), step.table("exponentials", DType::Int32, &powers))
    });
    rows(step, [input, output], |f, input, output, member| {
        let largest = largest_of(f, input, member);
        let Some((exponents, powers)) = tables else {
            let sum = float_sum(f, &member.part, |_, i| k::EXP.call([input.at(i) - &largest]));
            member.add_up(f, sum);
            let logarithm = f.value("logarithm", k::LOG.call([sum.into()]));
            return f.each("i", &member.part, |f, i| f.store(output, i.clone(), input.at(i) - largest - logarithm));
        };
        let sum = fixed_sum(f, member, |i| powers.at(&largest - input.at(i)));
        f.when(member.is_active.clone(), |f| {
            let logarithm = f.value("logarithm", k::LOG_FIXED.call([sum]));
            f.each("i", &member.part, |f, i| {
                let sixteenths = k::SHIFT_ROUNDING.call([exponents.at(largest - input.at(&i)) - logarithm, 22.into()]);
                f.store(output, i, finish(sixteenths, Activation::NONE, result))
            });
        });
    });
}
