//! Softmax and its logarithm: in real numbers for floats, and in TFLite Micro's fixed point for integers.

use microrig_compiler::graph::{Activation, Rounding, Tensor, limits};
use ndarray::{Array1, ArrayD, ArrayView1, Axis, Zip};

use super::fixed_functions::{ONE, between_knots, exponential, logarithm, reciprocal_of_mantissa};
use super::integer::{Factor, divide_by_power_of_two, divide_half_up, doubling_high_product as times, steps, stored};
use super::scales::has_scale;
use super::{Computed, Operand, ROUNDING, TINY, single};

/// Each element less the largest of its row, and the axis of the rows.
fn differences(input: &Operand) -> (ArrayD<f64>, Axis) {
    let last = Axis(input.values.ndim() - 1);
    let largest = input.values.fold_axis(last, f64::NEG_INFINITY, |largest, value| largest.max(*value));
    (&input.values - &largest.insert_axis(last), last)
}

/// Replaces each row of differences by its results, which have no zero point yet.
fn by_rows(input: &Operand, output: &Tensor, results: impl Fn(ArrayView1<f64>) -> Array1<f64>) -> Computed {
    let (mut values, last) = differences(input);
    for mut row in values.lanes_mut(last) {
        results(row.view()).assign_to(&mut row);
    }
    Computed::exact(values).map(stored(Activation::NONE, output))
}

/// A row's exponents with 5 integer bits where they are not too low, their exponentials, and the sum with 12.
fn exponentials(row: ArrayView1<f64>, step: f64) -> (Array1<Option<i64>>, Array1<i64>, i64) {
    let factor = Factor::new((step * 2f64.powi(26)).min(ONE as f64), Rounding::Double);
    let lowest = -(31.0 * 2f64.powi(26 - factor.exponent)).floor();
    let exponents = row.mapv(|difference| (difference >= lowest).then(|| factor.times(difference) as i64));
    let powers = exponents.mapv(|exponent| exponent.map_or(0, |exponent| exponential(exponent, 5)));
    let sum: i64 = powers.iter().map(|power| divide_by_power_of_two(*power, 12)).sum();
    (exponents, powers, sum.min(4094 << 19))
}

pub(super) fn softmax(input: &Operand, beta: f64, output: &Tensor) -> Computed {
    let step = beta * input.scale();
    let bits = 8 * output.dtype().bytes() as u32;
    if input.is_float() {
        let (differences, last) = differences(input);
        let exponents = differences * beta;
        let powers = exponents.exp();
        let values = &powers / &powers.sum_axis(last).insert_axis(last);
        // An exponent's own rounding is magnified by its size.
        let count = input.values.len_of(last) as f64;
        let bound = |value: &f64, exponent: &f64| {
            ROUNDING * (count + 16.0 + 4.0 * exponent.abs().min(128.0)) * value + 2.0 * TINY
        };
        Computed { tolerance: Some(Zip::from(&values).and(&exponents).map_collect(bound)), values }
    } else if input.is_int16() {
        let factor = input.factor(step / (10.0 / 65535.0));
        by_rows(input, output, |row| {
            let powers =
                row.mapv(|difference| between_knots(f64::exp, 10.0, 65535.0, 65535 + factor.times(difference) as i64));
            let sum = powers.sum().min(1 << 30);
            let mantissa = divide_half_up(i128::from(sum) << 16, sum.ilog2() as i32) as i64;
            let reciprocal = between_knots(|x| (1.0 + x).recip(), 1.0, 0.0, mantissa - 65536);
            powers.mapv(|power| divide_half_up((power * reciprocal).into(), sum.ilog2() as i32) as f64)
        })
    } else if input.rounds_in_floats() || !has_scale(output, 0.5f32.powi(bits as i32), limits(output.dtype())[0]) {
        by_rows(input, output, |row| {
            let powers = row.mapv(|difference| single((step * difference).exp()));
            let sum = powers.iter().fold(0.0, |sum, power| single(sum + power));
            powers.mapv(|power| steps(power / sum, Rounding::Float, output))
        })
    } else {
        by_rows(input, output, |row| {
            let (_, powers, sum) = exponentials(row, step);
            powers.mapv(|power| {
                divide_by_power_of_two(times(reciprocal_of_mantissa(sum), power), sum.ilog2() + 12 - bits) as f64
            })
        })
    }
}

pub(super) fn log_softmax(input: &Operand, output: &Tensor) -> Computed {
    if input.is_float() {
        let (differences, last) = differences(input);
        let values = &differences - &differences.exp().sum_axis(last).ln().insert_axis(last);
        // The sum's relative error is the logarithm's absolute one.
        let magnitudes = values.abs() * 8.0 + (input.values.len_of(last) as f64 + 16.0);
        return Computed::within_of(1.0, &magnitudes, values);
    }
    by_rows(input, output, |row| {
        let (exponents, _, sum) = exponentials(row, input.scale());
        let sixteenths = |exponent: i64| divide_by_power_of_two(exponent - logarithm(sum), 22) as f64;
        exponents.mapv(|exponent| exponent.map_or(f64::NEG_INFINITY, sixteenths))
    })
}
