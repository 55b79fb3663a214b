//! From a filter's sum to its result: the bias, the input's zero point, the rescale and the bounds.

use microrig_runtime::DType;

use super::channel::{Channel, rounding_of};
use super::estimate::{Estimate, bounded, bounds};
use super::rounding_multiplies::RoundingMultiplies;
use super::table::{Column, Columns, Row, Table};
use super::{Machine, Tuning};
use crate::Technique;
use crate::graph::{Activation, Rounding, Tensor};
use crate::loops::Type::Int;
use crate::loops::{Buffer, Builder, Expr, Kernel};
use crate::lower::Lowering;

static ESTIMATE: Kernel = Kernel { name: "mr_estimate", parameters: &[Int, Int, Int], result: Int };
static EXACT_SINGLE: Kernel = Kernel { name: "mr_exact_single", parameters: &[Int; 4], result: Int };
static EXACT_FLOAT: Kernel = Kernel { name: "mr_exact_float", parameters: &[Int; 3], result: Int };
static EXACT_DOUBLE: Kernel = Kernel { name: "mr_exact_double", parameters: &[Int; 4], result: Int };

/// With more, the mask of an estimate would not fit in a Thumb or RISC-V instruction.
const MAX_BITS: i32 = 11;
/// In units of an estimate's last bit: 3 from `mr_estimate`, a half from the offset, a quarter from the multiplier, and
/// less than a quarter for what `float32` makes of a result that is not saturated.
const ERROR: f64 = 4.0;

/// How some channels' sums become results.
pub(super) struct Results<'a> {
    rounding: Rounding,
    activation: Activation,
    output: &'a Tensor,
    method: Method,
}

enum Method {
    Float { bias: Option<Buffer> },
    Int { table: Table, rescale: Rescale, index: Option<Column> },
}

enum Rescale {
    Multiplies(RoundingMultiplies),
    /// The columns are the bias and the multiplier's two words.
    Exact {
        estimated: Option<Estimated>,
        columns: [Column; 3],
    },
}

struct Estimated {
    form: Estimate,
    /// What sums are multiplied by first, so that the high word of their product has the fractional bits.
    raise: i32,
    multiplier: Column,
    offset: Column,
}

impl Estimated {
    fn new(channels: &[Channel], activation: Activation, output: &Tensor, columns: &mut Columns) -> Option<Self> {
        let largest = |of: fn(&Channel) -> f64| channels.iter().map(of).fold(0.0, f64::max);
        let magnitude = channels.iter().try_fold(0.0, |most: f64, each| Some(most.max(each.magnitude()?)))?;
        let raised_bits = 30 - largest(|each| each.reach as f64).max(1.0).log2().floor() as i32;
        // A multiplier must stay below 2^31 when it is rounded.
        let factor_bits = (largest(|each| each.factor).max(1e-9) * 1.001).log2().ceil() as i32;
        let bits = u32::try_from(MAX_BITS.min(Estimate::room(magnitude)).min(raised_bits - 1 - factor_bits)).ok()?;
        // If results below 0 all meet the lower bound, only the nudge upward matters, and the offset can hold it.
        let is_rectified = bounds(activation, output)[0] >= output.zero_point();
        let doubt = if is_rectified { 0.0 } else { largest(|each| each.nudge) };
        let form = Estimate::new(bits, ERROR + doubt * f64::from(1 << bits))?;
        let multiplier = |each: &Channel| (form.scaled(each.factor) * 2f64.powi(32 - raised_bits)).round() as i32;
        let nudge = |each: &Channel| if is_rectified { each.nudge } else { 0.0 };
        let offset = |each: &Channel| form.offset(each.bias as f64 * each.factor + nudge(each), output);
        Some(Self {
            form,
            raise: 1 << raised_bits,
            multiplier: columns.add(channels.iter().map(multiplier)),
            offset: columns.add(channels.iter().map(offset)),
        })
    }
}

impl<'a> Results<'a> {
    /// Adds the tables for these channels, which for floats are not listed, and which are read so many times.
    pub fn new(step: &mut Lowering<'a>, channels: &[Channel], activation: Activation, reads: usize) -> Self {
        let output = &step.graph[step.node.output];
        let rounding = rounding_of(step.graph, step.node);
        if output.dtype().is_float() {
            let bias = (step.node.inputs.len() > 2).then(|| step.input(2, "bias").1);
            return Self { rounding, activation, output, method: Method::Float { bias } };
        }
        let mut columns = Columns::default();
        let is_int8 = output.dtype() == DType::Int8;
        let Tuning { machine, issues_pairs, is_first_release, .. } = *step.tuning;
        // Only `int8` has an estimate. That is faster if the multiplies are not one instruction each, or hold up a core
        // that starts two at once.
        let beats_estimate = machine == Machine::Dsp && !issues_pairs && !is_first_release;
        let has_multiplies = if is_int8 { beats_estimate } else { machine != Machine::Armv6m };
        let rescale = if has_multiplies
            && let Some(multiplies) = RoundingMultiplies::new(channels, rounding, activation, output, &mut columns)
        {
            step.uses(Technique::RoundingMultiplies);
            Rescale::Multiplies(multiplies)
        } else {
            let estimated = is_int8.then(|| Estimated::new(channels, activation, output, &mut columns)).flatten();
            step.uses(if estimated.is_some() { Technique::EstimatedRescale } else { Technique::ExactRescale });
            let fields: [fn(&Channel) -> i32; 3] =
                [|each| each.bias as i32, |each| each.multiplier[0], |each| each.multiplier[1]];
            Rescale::Exact { estimated, columns: fields.map(|field| columns.add(channels.iter().map(field))) }
        };
        let has_gaps = channels.iter().enumerate().any(|(position, each)| each.index != position);
        let index = has_gaps.then(|| columns.add(channels.iter().map(|each| each.index as i32)));
        let table = columns.finish(step, reads);
        Self { rounding, activation, output, method: Method::Int { table, rescale, index } }
    }

    /// Loads what every sum of one channel needs, by its position among those listed.
    pub fn channel(&self, f: &mut Builder, position: &Expr) -> Loaded<'_> {
        let mut place = position.clone();
        let mut row = None;
        let mut start = Expr::Int(0);
        let mut values = Vec::new();
        match &self.method {
            Method::Float { bias } => values.extend(bias.map(|bias| f.value("own_bias", bias.at(position)))),
            Method::Int { table, rescale, index } => {
                let own = *row.insert(table.row(f, position));
                place = index.map_or(place, |index| f.value("place", own.get(index)));
                let mut load = |name, column: &Column| f.value(name, own.get(*column));
                match rescale {
                    Rescale::Multiplies(RoundingMultiplies { bias, multiplier, divider, .. }) => {
                        start = load("own_bias", bias);
                        values = vec![load("multiplier", multiplier), load("divider", divider)];
                    }
                    Rescale::Exact { estimated: Some(Estimated { multiplier, offset, .. }), .. } => {
                        values = vec![load("multiplier", multiplier), load("offset", offset)];
                    }
                    Rescale::Exact { estimated: None, .. } => {}
                }
            }
        }
        Loaded { results: self, place, start, row, values }
    }
}

/// One channel, ready for its sums.
pub(super) struct Loaded<'a> {
    results: &'a Results<'a>,
    /// Its position in a pixel of the output.
    pub place: Expr,
    /// What a sum of integers may start from, to save adding it later.
    pub start: Expr,
    row: Option<Row>,
    /// A float's bias, or the two factors or terms of an integer's rescale.
    values: Vec<Expr>,
}

impl Loaded<'_> {
    /// What to store for a sum.
    pub fn result(&self, f: &mut Builder, sum: Expr) -> Expr {
        self.result_from_start(f, sum + &self.start)
    }

    /// The same for a sum that has the start in it.
    pub fn result_from_start(&self, f: &mut Builder, sum: Expr) -> Expr {
        let Results { rounding, activation, output, method } = self.results;
        let (Method::Int { rescale, .. }, Some(row)) = (method, self.row) else {
            return bounded(self.values.iter().fold(sum, |sum, bias| sum + bias), *activation, output);
        };
        let (estimated, columns) = match rescale {
            Rescale::Multiplies(multiplies) => {
                return bounded(multiplies.apply(f, sum, &self.values), *activation, output);
            }
            Rescale::Exact { estimated, columns } => (estimated, columns),
        };
        let [bias, mantissa, shift] = columns.map(|column| row.get(column));
        let exact = match rounding {
            Rounding::Double => EXACT_DOUBLE.call([sum.clone(), bias, mantissa, shift]),
            Rounding::Single => EXACT_SINGLE.call([sum.clone(), bias, mantissa, shift]),
            Rounding::Float => EXACT_FLOAT.call([sum.clone(), bias, mantissa]),
        } + output.zero_point();
        let result = match (estimated, &self.values[..]) {
            (Some(Estimated { form, raise, .. }), [multiplier, offset]) => {
                form.settle(f, ESTIMATE.call([sum * *raise, multiplier.clone(), offset.clone()]), |_| exact)
            }
            _ => exact,
        };
        bounded(result, *activation, output)
    }
}
