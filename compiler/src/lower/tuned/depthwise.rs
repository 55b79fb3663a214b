//! Depthwise convolutions, with every tap unrolled at a constant offset. A padded image is read through a band: a copy
//! of the rows under one row of windows, or under a strip of it, which has the padding in place.

use microrig_runtime::{Array, DType, TensorType};

use super::im2col::Im2col;
use super::results::{Channel, Results};
use super::{Filters, Machine, Tuning, Weighted};
use crate::Technique;
use crate::graph::Window;
use crate::loops::Type::Int;
use crate::loops::{Axis, Buffer, Builder, Expr, Kernel, Part, Type};
use crate::lower::Lowering;
use crate::lower::nests::Geometry;

static EVEN: Kernel = Kernel { name: "mr_even", parameters: &[Int], result: Int };
static ODD: Kernel = Kernel { name: "mr_odd", parameters: &[Int], result: Int };
static LOWS: Kernel = Kernel { name: "mr_lows", parameters: &[Int, Int], result: Int };
static HIGHS: Kernel = Kernel { name: "mr_highs", parameters: &[Int, Int], result: Int };
static DOT: Kernel = Kernel { name: "mr_dot", parameters: &[Int, Int], result: Int };
static ADD_DOT: Kernel = Kernel { name: "mr_add_dot", parameters: &[Int, Int, Int], result: Int };

/// The most taps that are worth their code.
const MAX_TAPS: usize = 49;
/// With more, a band would be mostly cells that no tap reads.
const MAX_PADDED_DILATION: usize = 8;
/// There is always room for a band of this many bytes, and for that of one pixel.
const SMALL_BAND: usize = 256;

fn is_padded(geometry: &Geometry) -> bool {
    geometry.window.padding != [[0; 2]; 2]
}

pub(super) fn suits(Weighted { geometry, groups, .. }: &Weighted) -> bool {
    [geometry.input[3], geometry.output[3]] == [*groups; 2]
        && geometry.kernel[0] * geometry.kernel[1] <= MAX_TAPS
        && (!is_padded(geometry) || geometry.window.dilation[1] <= MAX_PADDED_DILATION)
}

/// The pixels of a strip, and the geometry whose windows are the strips' bands.
fn bands(geometry: &Geometry, element_bytes: usize, room: usize) -> (usize, Geometry) {
    let Geometry { input: [_, _, width, channels], output, kernel, window } = *geometry;
    let Window { stride, dilation, padding } = window;
    let reach = (kernel[1] - 1) * dilation[1] + 1;
    let cell = channels * element_bytes;
    let columns = room.max(SMALL_BAND) / (kernel[0] * cell);
    let strips = output[2].div_ceil(columns.saturating_sub(reach) / stride[1] + 1);
    let pixels = output[2].div_ceil(strips);
    let span = (pixels - 1) * stride[1] + reach;
    let after = ((strips * pixels - 1) * stride[1] + reach).saturating_sub(padding[1][0] + width);
    let window = Window {
        stride: [stride[0], pixels * stride[1]],
        dilation: [dilation[0], 1],
        padding: [padding[0], [padding[1][0], after]],
    };
    (pixels, Geometry::new(&geometry.input, &[output[0], output[1], strips, channels], [kernel[0], span], window))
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

pub(super) fn lower(step: &mut Lowering, tuning: &Tuning, Weighted { geometry, activation, .. }: Weighted) {
    let (source, input) = step.input(0, "input");
    let dtype = source.dtype();
    let filters = Filters::of(step.graph, step.node);
    let [batch, height, width, channels] = geometry.output;
    // The channels below this are taken four at a time.
    let in_fours = if tuning.machine == Machine::Dsp && dtype == DType::Int8 { channels / 4 * 4 } else { 0 };
    let room = tuning.room(step.graph, step.node);
    let (pixels, bands) = is_padded(&geometry).then(|| bands(&geometry, dtype.bytes(), room)).unzip();
    let pixels = pixels.unwrap_or(width);
    let Window { stride, dilation, .. } = geometry.window;
    for (technique, is_used) in [
        (Technique::DepthwiseDsp, in_fours > 0),
        (Technique::DepthwiseScalar, in_fours < channels),
        (Technique::DepthwiseBand, bands.is_some()),
        (Technique::DepthwiseStrips, pixels < width),
    ] {
        if is_used {
            step.uses(technique);
        }
    }
    if channels.is_multiple_of(4) {
        step.needs.alignment = 4;
    }

    let row = bands.as_ref().map_or(dilation[0] * geometry.input[2], |bands| bands.kernel[1]);
    let tap = |tap: usize| (tap / geometry.kernel[1] * row + tap % geometry.kernel[1] * dilation[1]) * channels;
    let layer = Depthwise {
        channels,
        pairs: (in_fours > 0).then(|| step.constant("pairs", paired(&filters, in_fours))),
        weights: (in_fours < channels).then(|| step.input(1, "weights").1),
        taps: (0..filters.depth).map(tap).collect(),
        stride: if pixels == 1 { 0 } else { stride[1] * channels },
        value_type: Type::of(dtype),
        results: Results::new(step, &Channel::all(step.graph, step.node, &filters), activation),
    };
    let im2col = bands.as_ref().map(|geometry| Im2col { geometry, source, input });
    let band_cost = im2col.as_ref().map_or(0, |im2col| im2col.elements() * dtype.bytes() / 2 + 60);
    let band = im2col.map(|im2col| (step.scratch("band", dtype, im2col.elements()), im2col));
    // The innermost loop that cores divide is over the blocks of four channels, and then the single channels.
    let fours = in_fours / 4;
    let units = in_fours / 4 + channels - in_fours;
    let unit_cost = pixels * (3 * filters.depth + 16) * channels / units;
    let [images, lines, strips, own] = step.f.divide_each([
        ("n", Axis::new(batch, 4)),
        ("y", Axis::new(height, 4)),
        ("strip", Axis::new(width.div_ceil(pixels), band_cost as u64)),
        ("unit", Axis::new(units, unit_cost as u64)),
    ]);
    let blocks = own.within(0..fours);
    let singles = own.within(fours..units).shifted(in_fours - fours);
    if own.ways > 1 {
        step.uses(Technique::SpreadChannels);
    }
    let output = step.output().1;
    let f = &mut step.f;
    if let Some((band, im2col)) = &band {
        im2col.clear(f, *band, 0.into(), im2col.elements());
    }
    f.each("n", &images, |f, n| {
        f.each("out_y", &lines, |f, y| {
            f.each("strip", &strips, |f, strip| {
                let first = &strip * pixels;
                let out = f.view("out", output, ((&n * height + &y) * width + &first) * channels);
                let count = if width.is_multiple_of(pixels) { pixels.into() } else { Expr::from(width) - first };
                let count = f.value("pixels", count.min(pixels));
                let rows = match &band {
                    Some((band, im2col)) => {
                        im2col.window(f, [n, y, strip], *band, 0.into());
                        *band
                    }
                    None => {
                        f.view("rows", input, (n * geometry.input[1] + y * stride[0]) * geometry.input[2] * channels)
                    }
                };
                if let Some(pairs) = layer.pairs {
                    layer.by_fours(f, &blocks, pairs, rows, &count, out);
                }
                if let Some(weights) = layer.weights {
                    layer.by_ones(f, &singles, weights, rows, &count, out);
                }
            });
        });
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
