//! What is known of each filter's sum and its rescaling when a model is compiled.

use microrig_runtime::DType;

use super::Filters;
use super::estimate::bounds;
use crate::graph::{Activation, Graph, Node, Rounding, Tensor, limits};
use crate::lower::fixed_point::{Multiplier, float_factor};

/// A result of this magnitude may wrap in the exact arithmetic.
const MAX_RESULT: f64 = (1 << 27) as f64;

/// Whether a layer's sums are rescaled as if they had 64 bits: once, by a multiplier of 16 bits.
fn is_wide(graph: &Graph, node: &Node) -> bool {
    let has_narrow_bias = node.inputs.get(2).is_some_and(|bias| graph[*bias].dtype() == DType::Int32);
    graph[node.output].dtype() == DType::Int16 && !has_narrow_bias && graph.rounding() != Rounding::Float
}

/// How a layer's sums are rounded, by the multipliers that its channels have.
pub(super) fn rounding_of(graph: &Graph, node: &Node) -> Rounding {
    if is_wide(graph, node) { Rounding::Single } else { graph.rounding() }
}

/// What is known of one filter of `int8` weights before any input is.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    /// Its position in a pixel of the output.
    pub index: usize,
    /// With the input's zero point folded in, so that the sum is of the input as it is stored.
    pub bias: i64,
    /// The sum is no further than this from 0.
    pub reach: i64,
    /// What the exact arithmetic is given: a mantissa and a shift, or the bits of a float.
    pub multiplier: [i32; 2],
    /// The real number that the exact arithmetic multiplies by.
    pub factor: f64,
    /// To round twice is to move a result this far away from 0, and then round once.
    pub nudge: f64,
}

impl Channel {
    /// Every channel of a layer with `int8` weights, and none of a `float32` one.
    pub fn all(graph: &Graph, node: &Node, filters: &Filters) -> Vec<Self> {
        let input = &graph[node.inputs[0]];
        let weights = &graph[node.inputs[1]];
        let output = &graph[node.output];
        let biases = node.inputs.get(2).and_then(|bias| graph[*bias].value.as_ref());
        let channel = |(index, row): (usize, &[u8])| {
            let mut total = 0;
            let mut magnitude = 0;
            for weight in row {
                total += i64::from(*weight as i8);
                magnitude += i64::from((*weight as i8).unsigned_abs());
            }
            let scales = [input.scale(0), weights.scale(index)];
            let Multiplier { mantissa, shift } = Multiplier::between(&scales, output);
            let shortened = || (((mantissa >> 15) + 1) >> 1).min(0x7fff) << 16;
            let mantissa = if is_wide(graph, node) { shortened() } else { mantissa };
            let float = float_factor(&scales, output);
            let (multiplier, factor) = match graph.rounding() {
                Rounding::Float => ([float.to_bits() as i32, 0], float.into()),
                _ => ([mantissa, shift], f64::from(mantissa) * 2f64.powi(shift - 31)),
            };
            Self {
                index,
                bias: biases.map_or(0, |biases| biases.value(index) as i64) - total * i64::from(input.zero_point()),
                reach: -i64::from(limits(input.dtype())[0]) * magnitude,
                multiplier,
                factor,
                nudge: if graph.rounding() == Rounding::Double && shift < 0 { 2f64.powi(shift - 1) } else { 0.0 },
            }
        };
        if filters.dtype == DType::Int8 { filters.rows().enumerate().map(channel).collect() } else { Vec::new() }
    }

    /// Whether its sum and its bias together are certain to fit in an `int32`.
    pub fn has_32_bits(&self) -> bool {
        self.bias.unsigned_abs().saturating_add(self.reach as u64) <= i32::MAX as u64
    }

    /// The largest magnitude of its result before rounding, unless the exact arithmetic may wrap.
    pub fn magnitude(&self) -> Option<f64> {
        let result = self.has_32_bits().then(|| (self.bias.abs() + self.reach) as f64 * self.factor);
        result.filter(|result| *result < MAX_RESULT)
    }

    /// Its stored result, if that is certain to be the same for any input.
    pub fn constant(&self, activation: Activation, output: &Tensor) -> Option<i32> {
        self.magnitude()?;
        let [low, high] = bounds(activation, output);
        let [least, most] = [-1, 1].map(|side| {
            let doubt = side as f64 * (self.nudge + 1e-4);
            let result = (self.bias + side * self.reach) as f64 * self.factor + doubt;
            (result.round() as i32 + output.zero_point()).clamp(low, high)
        });
        (least == most).then_some(least)
    }
}
