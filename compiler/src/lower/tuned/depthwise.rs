//! Depthwise convolutions in general registers, with every tap unrolled.

use microrig_runtime::{Array, DType, TensorType};

use super::channel::Channel;
use super::packed::{ADD_DOT, DOT, EVEN, HIGHS, LOWS, ODD};
use super::results::Results;
use super::strips::{Strip, Strips};
use super::{Filters, Machine, Weighted};
use crate::Technique;
use crate::graph::Activation;
use crate::loops::{Axis, Buffer, Builder, Expr, Part, Type};
use crate::lower::Lowering;

/// The most taps that are worth their code.
const MAX_TAPS: usize = 49;
/// With more, a band would be mostly cells that no tap reads.
const MAX_PADDED_DILATION: usize = 8;

pub(super) fn suits(Weighted { geometry, groups, .. }: &Weighted) -> bool {
    [geometry.input[3], geometry.output[3]] == [*groups; 2]
        && geometry.kernel[0] * geometry.kernel[1] <= MAX_TAPS
        && (!geometry.is_padded() || geometry.window.dilation[1] <= MAX_PADDED_DILATION)
}

/// The first channels' weights as `int16`: `[channels / 4][pairs of taps][4][2]`.
fn paired(filters: &Filters, channels: usize) -> Array {
    let (rows, mut bytes): (Vec<_>, _) = (filters.rows().take(channels).collect(), Vec::new());
    for block in rows.chunks(4) {
        for tap in (0..filters.depth).step_by(2) {
            for (lane, row) in block.iter().enumerate() {
                // A last tap with no partner is not paired, so its channels 2 and 3 come in the upper halves.
                let pair = match row[tap..] {
                    [first, second, ..] => [first, second],
                    _ if lane < 2 => [row[tap], 0],
                    _ => [0, row[tap]],
                };
                bytes.extend(pair.iter().flat_map(|weight| i16::from(*weight as i8).to_le_bytes()));
            }
        }
    }
    Array::from_bytes(TensorType::new(DType::Int32, &[bytes.len() / 4]), bytes).expect("the size is the bytes'")
}

struct Depthwise<'a> {
    channels: usize,
    pairs: Option<Buffer>,
    weights: Option<Buffer>,
    /// The distance from a window's first tap to each, and to the next window.
    taps: Vec<usize>,
    stride: usize,
    value_type: Type,
    results: Results<'a>,
}

pub(super) fn lower(step: &mut Lowering, machine: Machine, strips: Strips, activation: Activation) {
    let filters = Filters::of(step.graph, step.node);
    let channels = filters.rows().len();
    // The channels below this are taken four at a time.
    let is_int8 = step.graph[step.node.output].dtype() == DType::Int8;
    let in_fours = if machine == Machine::Dsp && is_int8 { channels / 4 * 4 } else { 0 };
    if in_fours > 0 {
        step.uses(Technique::DepthwiseDsp);
    }
    if in_fours < channels {
        step.uses(Technique::DepthwiseScalar);
    }
    let reads = step.graph[step.node.output].tensor_type.elements() / channels;
    let layer = Depthwise {
        channels,
        pairs: (in_fours > 0).then(|| step.reread("pairs", paired(&filters, in_fours), reads)),
        weights: (in_fours < channels).then(|| step.input(1, "weights").1),
        taps: strips.taps.clone(),
        stride: strips.stride,
        value_type: Type::of(filters.dtype),
        results: Results::new(step, &Channel::all(step.graph, step.node, &filters), activation, reads),
    };
    // The innermost loop that cores divide is over the blocks of four channels, and then the single channels.
    let fours = in_fours / 4;
    let units = fours + channels - in_fours;
    let unit_cost = strips.pixels * (3 * filters.depth + 16) * channels / units;
    strips.walk(step, Axis::new(units, unit_cost as u64), |f, own, Strip { rows, pixels, out }| {
        if let Some(pairs) = layer.pairs {
            layer.by_fours(f, &own.within(0..fours), pairs, rows, &pixels, out);
        }
        if let Some(weights) = layer.weights {
            layer.by_ones(f, &own.within(fours..units).shifted(in_fours - fours), weights, rows, &pixels, out);
        }
    });
}

impl Depthwise<'_> {
    /// Each `SMLAD` takes two taps of one channel.
    fn by_fours(&self, f: &mut Builder, blocks: &Part, pairs: Buffer, rows: Buffer, pixels: &Expr, out: Buffer) {
        f.repeat("out_x", pixels, |f, x| {
            f.each("block", blocks, |f, block| {
                let cells = f.view("cells", rows, &x * self.stride + &block * 4);
                let weights = f.view("own_pairs", pairs, &block * (4 * self.taps.len().div_ceil(2)));
                let mut sums = Vec::new();
                for (index, taps) in self.taps.chunks(2).enumerate() {
                    let mut load = |tap: usize| f.value("four", cells.four_at(tap));
                    let lanes = match *taps {
                        [first, second] => {
                            let both = [load(first), load(second)];
                            [f.value("lows", LOWS.call(both.clone())), f.value("highs", HIGHS.call(both))]
                        }
                        _ => {
                            let only = load(taps[0]);
                            [only.clone(), only]
                        }
                    };
                    // Loads that are together can be made as one.
                    let own = [0, 1, 2, 3].map(|lane| f.value("w", weights.at(index * 4 + lane)));
                    for (lane, weight) in own.into_iter().enumerate() {
                        let x = [&EVEN, &ODD][lane % 2].call([lanes[lane / 2].clone()]);
                        match sums.get(lane) {
                            Some(sum) => f.update(*sum, |sum| ADD_DOT.call([sum, x, weight])),
                            None => sums.push(f.variable(&format!("sum{lane}"), DOT.call([x, weight]))),
                        }
                    }
                }
                let to = f.view("to", out, &x * self.channels + &block * 4);
                for (lane, sum) in sums.into_iter().enumerate() {
                    let value = self.results.channel(f, &(&block * 4 + lane)).result(f, sum.into());
                    f.store(to, lane.into(), value);
                }
            });
        });
    }

    /// One channel's weights stay in registers along the row.
    fn by_ones(&self, f: &mut Builder, channels: &Part, weights: Buffer, rows: Buffer, pixels: &Expr, out: Buffer) {
        f.each("channel", channels, |f, index| {
            let filter = f.view("filter", weights, &index * self.taps.len());
            let weights: Vec<_> = (0..self.taps.len()).map(|tap| f.value(&format!("w{tap}"), filter.at(tap))).collect();
            let channel = self.results.channel(f, &index);
            f.repeat("out_x", pixels, |f, x| {
                let cells = f.view("cells", rows, &x * self.stride + &index);
                let sum = f.variable("sum", Expr::zero(self.value_type));
                for (tap, weight) in self.taps.iter().zip(weights) {
                    f.update(sum, |sum| sum + cells.at(*tap) * weight);
                }
                let value = channel.result(f, sum.into());
                f.store(out, x * self.channels + index, value);
            });
        });
    }
}
