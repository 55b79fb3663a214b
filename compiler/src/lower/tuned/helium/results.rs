//! From sums to results, four channels at a time. The arithmetic is exact, so nothing is estimated.

use microrig_runtime::DType;

use super::layer::{Layer, by_type};
use crate::Technique;
use crate::graph::{Activation, Graph, Node, Rounding};
use crate::loops::{Argument, Buffer, Builder, Expr};
use crate::lower::Lowering;
use crate::lower::tuned::channel::{Channel, rounding_of};
use crate::lower::tuned::filters::Filters;

/// The tables from which a kernel makes results.
pub(super) struct Tables {
    channels: Buffer,
    /// The elements of `channels` for each channel.
    width: usize,
    pub layer: Layer,
}

impl Tables {
    /// `order` has the position among `channels` of each lane, in whole vectors. Floats have no `channels`, and it
    /// has their indices. `own` ends the layer.
    pub fn new(
        step: &mut Lowering,
        channels: &[Channel],
        order: &[usize],
        has_places: bool,
        activation: Activation,
        own: &[i32],
    ) -> Self {
        let graph = step.graph;
        let output = &graph[step.node.output];
        let rounding = rounding_of(graph, step.node);
        let layer = Layer::rescaling(step, rounding, activation, output, own);
        if output.dtype().is_float() {
            let given = step.node.inputs.get(2).and_then(|bias| graph[*bias].value.as_ref());
            let biases: Vec<_> = order.iter().map(|index| given.map_or(0.0, |given| given.value(*index))).collect();
            return Self { channels: step.table("biases", DType::Float32, &biases), width: 1, layer };
        }
        let fields = |channel: &Channel| {
            let [multiplier, shift] = channel.multiplier;
            // A multiplier of 0 comes with no shift.
            let shift = if rounding == Rounding::Float { 0 } else { shift.min(-1) };
            [channel.bias as i32, multiplier, shift, channel.index as i32]
        };
        let width = 3 + usize::from(has_places);
        let mut words = Vec::new();
        for vector in order.chunks(VectorResults::LANES) {
            for field in 0..width {
                words.extend(vector.iter().map(|position| fields(&channels[*position])[field]));
            }
        }
        Self { channels: step.table("channels", DType::Int32, &words), width, layer }
    }

    /// The part for so many lanes, from the first of a vector on.
    pub fn channels(&self, first: &Expr, count: &Expr) -> Argument {
        self.channels.read(first * self.width, count * self.width)
    }
}

/// How the sums of a Helium tile become results.
pub(in crate::lower::tuned) struct VectorResults {
    tables: Tables,
    dtype: DType,
    /// The channels of a pixel of the output.
    pitch: usize,
    /// Whether channels that are not computed lie between those that are.
    has_gaps: bool,
}

impl VectorResults {
    /// The channels in a vector.
    pub const LANES: usize = 4;
    /// `MR_SUMS_PITCH`: the distance from a sum to that of the same filter and the next pixel.
    pub const SUMS_PITCH: usize = 32;

    /// Whether the kernels are exact for a layer with weights. They only shift to the right, and sum in 32 bits.
    pub fn suits(graph: &Graph, node: &Node) -> bool {
        // Sums of `int8` wrap on every core alike.
        let may_wrap = graph[node.output].dtype() == DType::Int8;
        let channels = Channel::all(graph, node, &Filters::of(graph, node));
        channels.iter().all(|channel| channel.factor < 0.5 && (may_wrap || channel.has_32_bits()))
    }

    /// Adds the tables for so many channels, which for floats are not listed.
    pub fn new(step: &mut Lowering, channels: &[Channel], count: usize, activation: Activation) -> Self {
        let output = &step.graph[step.node.output];
        let dtype = output.dtype();
        let pitch = *output.shape().last().expect("a layer with weights has channels");
        let has_gaps = channels.iter().enumerate().any(|(position, each)| each.index != position);
        if has_gaps {
            step.uses(Technique::ScatteredResults);
        }
        let order: Vec<_> = (0..count.next_multiple_of(Self::LANES)).map(|lane| lane.min(count - 1)).collect();
        let tables = Tables::new(step, channels, &order, has_gaps, activation, &[(pitch * dtype.bytes()) as i32]);
        Self { tables, dtype, pitch, has_gaps }
    }

    /// Writes the results of one or three pixels and so many filters, from the first of a vector on.
    pub fn write(&self, f: &mut Builder, sums: Buffer, pixels: usize, [first, count]: [&Expr; 2], out: Buffer) {
        let mut call = |function, out, sums| {
            let channels = self.tables.channels(first, count);
            f.call(function, [out, sums, channels, Argument::Int(count.clone()), self.tables.layer.argument()]);
        };
        if self.has_gaps {
            for pixel in 0..pixels {
                let out = out.written(pixel * self.pitch, self.pitch);
                call("mr_scatter_results", out, sums.read(pixel * Self::SUMS_PITCH, count));
            }
            return;
        }
        let functions = match pixels {
            1 => ["mr_results_int8_1", "mr_results_int16_1", "mr_results_float_1"],
            3 => ["mr_results_int8_3", "mr_results_int16_3", "mr_results_float_3"],
            _ => unreachable!("no Helium tile has so many pixels"),
        };
        let out = out.written(first, count + (pixels - 1) * self.pitch);
        call(by_type(self.dtype, functions), out, sums.read(0, count + (pixels - 1) * Self::SUMS_PITCH));
    }
}
