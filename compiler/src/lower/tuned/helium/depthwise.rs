//! Depthwise convolutions of eight channels and two pixels at a time.

use microrig_runtime::{Array, TensorType};

use super::layer::Functions;
use super::results::Tables;
use crate::Technique;
use crate::graph::Activation;
use crate::loops::{Argument, Axis, Buffer, Builder, Expr, Part};
use crate::lower::Lowering;
use crate::lower::tuned::channel::Channel;
use crate::lower::tuned::filters::Filters;
use crate::lower::tuned::strips::{Strip, Strips};

const FUNCTIONS: Functions = Functions([
    (Technique::DepthwiseHeliumInt8, "mr_depthwise_helium_int8"),
    (Technique::DepthwiseHeliumInt16, "mr_depthwise_helium_int16"),
    (Technique::DepthwiseHeliumFloat, "mr_depthwise_helium_float"),
]);

const BLOCK: usize = VectorDepthwise::MIN_CHANNELS;

/// The weights of the blocks that start at these channels: `[blocks][taps][8]`.
fn packed(filters: &Filters, starts: &[usize]) -> Array {
    let rows: Vec<_> = filters.rows().collect();
    let size = filters.dtype.bytes();
    let mut bytes = Vec::new();
    for start in starts {
        for tap in 0..filters.depth {
            bytes.extend(rows[*start..][..BLOCK].iter().flat_map(|row| &row[tap * size..][..size]));
        }
    }
    Array::from_bytes(TensorType::new(filters.dtype, &[bytes.len() / size]), bytes).expect("the size is the bytes'")
}

pub(in crate::lower::tuned) struct VectorDepthwise {
    function: &'static str,
    channels: usize,
    taps: usize,
    /// The distance from a window to the next.
    stride: usize,
    weights: Buffer,
    tables: Tables,
}

impl VectorDepthwise {
    /// One block. A last block that would be short moves back to end at the last channel.
    pub const MIN_CHANNELS: usize = 8;

    pub fn lower(step: &mut Lowering, strips: Strips, activation: Activation) {
        let dtype = step.graph[step.node.output].dtype();
        let filters = Filters::of(step.graph, step.node);
        let channels = filters.rows().len();
        let starts: Vec<_> = (0..channels).step_by(BLOCK).map(|start| start.min(channels - BLOCK)).collect();
        // Integers are multiplied into one vector of even channels and one of odd.
        let lanes = if dtype.is_float() { [0, 1, 2, 3, 4, 5, 6, 7] } else { [0, 2, 4, 6, 1, 3, 5, 7] };
        let order: Vec<_> = starts.iter().flat_map(|start| lanes.map(|lane| start + lane)).collect();
        let distances = strips.taps.iter().map(|tap| tap * dtype.bytes());
        let taps: Vec<_> = [filters.depth].into_iter().chain(distances).map(|word| word as i32).collect();
        let all = Channel::all(step.graph, step.node, &filters);
        let layer = Self {
            function: FUNCTIONS.choose(step, dtype),
            channels,
            taps: filters.depth,
            stride: strips.stride,
            weights: step.constant("weights", packed(&filters, &starts)),
            tables: Tables::new(step, &all, &order, false, activation, &taps),
        };
        // A block that moves back writes channels of the one before, so those two must be one core's.
        let tied = if channels.is_multiple_of(BLOCK) { 1 } else { 2 };
        let cost = strips.pixels.div_ceil(2) * (26 * filters.depth + 60);
        strips.walk(step, Axis { size: starts.len(), cost: cost as u64, tied }, |f, blocks, strip| {
            layer.by_pairs(f, blocks, strip)
        });
    }

    fn by_pairs(&self, f: &mut Builder, blocks: &Part, Strip { rows, pixels, out }: Strip) {
        let whole = self.channels / BLOCK;
        f.repeat("pair", (&pixels + 1) / 2, |f, pair| {
            // A last pixel with no partner is its own.
            let second = &pair * 2 + 1;
            let second = if &pixels % 2 == Expr::Int(0) { second } else { f.value("second", second.min(&pixels - 1)) };
            let both = [pair * 2, second];
            let call = |f: &mut Builder, block: &Expr, channel: Expr, count: Expr| {
                let lanes = &count * BLOCK;
                let outs = both.iter().map(|x| out.written(x * self.channels + &channel, &lanes));
                let cells = both.iter().map(|x| rows.read(x * self.stride + &channel, &lanes));
                let weights = self.weights.read(block * (BLOCK * self.taps), &lanes * self.taps);
                let channels = self.tables.channels(&(block * BLOCK), &lanes);
                let others = [weights, channels, Argument::Int(count), self.tables.layer.argument()];
                f.call(self.function, outs.chain(cells).chain(others).collect::<Vec<_>>());
            };
            let Part { first, end, .. } = blocks.within(0..whole);
            call(f, &first, &first * BLOCK, end - &first);
            f.each("last_block", &blocks.within(whole..self.channels.div_ceil(BLOCK)), |f, block| {
                call(f, &block, (self.channels - BLOCK).into(), 1.into())
            });
        });
    }
}
