//! Depthwise convolutions of integers, one channel at a time, with its weights in registers.
//!
//! The window slides along a line of the image. Each column under it is loaded once, and added to the sums of all the
//! windows that it is part of. The borders have code of their own, so nothing is copied or padded.

use std::ops::Range;

use microrig_runtime::DType;

use super::constant_channels::Folded;
use super::packed::{ADD_BY_HIGH, ADD_BY_LOW, ADD_DOT, LOWS, pair};
use super::pruning::Pruned;
use super::results::{Loaded, Results};
use super::{Machine, Weighted};
use crate::Technique;
use crate::graph::strides;
use crate::loops::{Axis, Buffer, Builder, Expr, Part};
use crate::lower::Lowering;
use crate::lower::nests::Geometry;

/// With more taps along an axis, the sums and the weights are far from fitting in registers.
const MAX_TAPS: usize = 5;
/// About the most bytes of code for one product.
const PRODUCT_BYTES: usize = 8;
/// A layer's code may take this many bytes, which is enough for 3x3 taps, or else this part of the flash.
const SHORT_CODE: u64 = 1024;
const FLASH_SHARE: u64 = 128;

/// The height or the width of a layer.
#[derive(Clone, Copy)]
struct Side {
    inputs: usize,
    outputs: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    padding: [usize; 2],
    /// The distance between neighbours in the input, in the output, and in a filter.
    input_pitch: usize,
    output_pitch: usize,
    filter_pitch: usize,
}

impl Side {
    fn of(Geometry { input, output, kernel, window }: &Geometry, axis: usize) -> Self {
        Self {
            inputs: input[1 + axis],
            outputs: output[1 + axis],
            taps: kernel[axis],
            stride: window.stride[axis],
            dilation: if kernel[axis] == 1 { 1 } else { window.dilation[axis] },
            padding: window.padding[axis],
            input_pitch: strides(input)[1 + axis],
            output_pitch: strides(output)[1 + axis],
            filter_pitch: strides(kernel)[axis],
        }
    }

    /// Where a tap of an output's window is, which may be in the padding.
    fn place(&self, output: isize, tap: usize) -> isize {
        output * self.stride as isize + (tap * self.dilation) as isize - self.padding[0] as isize
    }

    fn is_inside(&self, output: isize, tap: usize) -> bool {
        (0..self.inputs as isize).contains(&self.place(output, tap))
    }

    /// The runs of outputs whose windows have the same taps in the image, and for each tap whether it is.
    fn stretches(&self) -> Vec<(Range<usize>, Vec<bool>)> {
        let mut stretches: Vec<(Range<usize>, Vec<bool>)> = Vec::new();
        for output in 0..self.outputs {
            let inside: Vec<_> = (0..self.taps).map(|tap| self.is_inside(output as isize, tap)).collect();
            match stretches.last_mut() {
                Some((outputs, last)) if *last == inside => outputs.end += 1,
                _ => stretches.push((output..output + 1, inside)),
            }
        }
        stretches
    }

    /// The taps of a window that were under no window before it.
    fn new_taps(&self) -> Range<usize> {
        self.taps.saturating_sub(self.stride)..self.taps
    }
}

/// The way that a layer's window slides, and the axis across that.
#[derive(Clone, Copy)]
pub(super) struct Direction {
    along: Side,
    across: Side,
}

impl Direction {
    /// Along the longer axis that allows it. Behind a cache only rows do, since a column meets too many of its lines.
    pub fn of(Weighted { geometry, groups, .. }: &Weighted, has_cache: bool) -> Option<Self> {
        if *groups != geometry.input[3] {
            return None;
        }
        let [down, across] = [0, 1].map(|axis| Side::of(geometry, axis));
        let suits = |Self { along, across }: &Self| {
            along.dilation == 1
                && along.outputs > 1
                && along.padding.iter().all(|padding| *padding < along.taps)
                && along.taps.max(across.taps) <= MAX_TAPS
        };
        let choices = [Self { along: down, across }, Self { along: across, across: down }];
        let allowed = choices.into_iter().skip(has_cache.into()).filter(suits);
        allowed.max_by_key(|direction| direction.along.outputs)
    }

    /// Whether a flash of this size can spare its code. Each kind of window is unrolled in each kind of line.
    pub fn has_room_in(&self, flash_bytes: u64) -> bool {
        let products = |side: Side| side.stretches().len() * side.taps;
        let code_bytes = products(self.along) * products(self.across) * PRODUCT_BYTES;
        code_bytes as u64 <= SHORT_CODE.max(flash_bytes / FLASH_SHARE)
    }
}

struct Sliding<'a> {
    along: Side,
    across: Side,
    /// Whether `SMLAD` takes two taps of a column at once.
    has_pairs: bool,
    zero_point: i32,
    /// The filters for each channel of the input.
    multiplier: usize,
    weights: Buffer,
    /// The elements of `weights` for each filter.
    filter_size: usize,
    results: Results<'a>,
}

/// One channel's constants, in registers.
struct Filter<'a> {
    weights: Vec<Expr>,
    channel: Loaded<'a>,
}

/// One line of a channel.
struct Line<'a> {
    filter: &'a Filter<'a>,
    /// For each tap across, the offset in `cells` of its line, unless that is padding.
    offsets: Vec<Option<usize>>,
    cells: Buffer,
    out: Buffer,
}

pub(super) fn lower(step: &mut Lowering, machine: Machine, layer: &Weighted, direction: Direction) {
    let Direction { along, across } = direction;
    let Geometry { input: input_shape, output: output_shape, .. } = layer.geometry;
    let [batch, height, width, channels] = output_shape;
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let folded = Folded::of(step.graph, step.node, layer, &step.setting.constants);
    let Pruned { filters, computed, is_folded, constants, .. } =
        Pruned::whole(folded).without_dead_filters(layer.activation, result);
    step.uses_if([
        (Technique::DepthwiseSliding, true),
        (Technique::ConstantChannels, is_folded),
        (Technique::DeadFilters, constants.is_some()),
    ]);
    let has_pairs = machine == Machine::Dsp;
    let weights: Vec<_> = filters.rows().flat_map(|filter| arranged(filter, direction, has_pairs)).collect();
    let sliding = Sliding {
        along,
        across,
        has_pairs,
        zero_point: source.zero_point(),
        multiplier: channels / layer.groups,
        weights: step.table("weights", if has_pairs { DType::Int32 } else { DType::Int8 }, &weights),
        filter_size: weights.len() / computed.len(),
        results: Results::new(step, &computed, layer.activation, 1),
    };
    if let Some(constants) = constants {
        let constants = (step.table("constants", DType::Int8, &constants), 0.into());
        step.f.spread("pixel", batch * height * width, |f, at| f.copy((output, at * channels), constants, channels));
        step.f.barrier();
    }

    let line_cost = along.outputs * (2 * filters.depth + 10);
    let [images, own, lines] = step.f.divide_each([
        ("n", Axis::new(batch, 4)),
        ("channel", Axis::new(computed.len(), 30)),
        ("line", Axis::new(across.outputs, line_cost as u64)),
    ]);
    step.uses_if([(Technique::SpreadChannels, own.ways > 1)]);
    // Behind a cache, all channels of a line are made while it is there.
    let is_by_lines = step.tuning.ram_cache > 0;
    step.f.each("n", &images, |f, n| {
        let input = f.view("image", input, &n * strides(&input_shape)[0]);
        let output = f.view("result", output, n * strides(&output_shape)[0]);
        for (stretch, inside) in across.stretches() {
            let lines = lines.within(stretch);
            let line = |f: &mut Builder, filter: &Filter, at| sliding.line(f, filter, at, &inside, [input, output]);
            if is_by_lines {
                f.each("line", &lines, |f, at| sliding.each_filter(f, &own, |f, filter| line(f, filter, at)));
            } else {
                sliding.each_filter(f, &own, |f, filter| f.each("line", &lines, |f, at| line(f, filter, at)));
            }
        }
    });
}

/// A filter's weights, column by column. As pairs, they are those of each two taps of a column, and then those of the
/// columns' odd taps.
fn arranged(filter: &[u8], Direction { along, across }: Direction, has_pairs: bool) -> Vec<i32> {
    let weight = |column, tap| i32::from(filter[column * along.filter_pitch + tap * across.filter_pitch] as i8);
    let columns = |taps: Range<usize>| -> Vec<i32> {
        (0..along.taps).flat_map(|column| taps.clone().map(move |tap| weight(column, tap))).collect()
    };
    if !has_pairs {
        return columns(0..across.taps);
    }
    let even = across.taps / 2 * 2;
    let all = [columns(0..even), columns(even..across.taps)].concat();
    all.chunks(2).map(|two| pair(two[0], two.get(1).copied().unwrap_or(0))).collect()
}

impl Sliding<'_> {
    fn each_filter(&self, f: &mut Builder, filters: &Part, body: impl FnOnce(&mut Builder, &Filter)) {
        f.each("channel", filters, |f, index| {
            let own = f.view("filter", self.weights, &index * self.filter_size);
            let weights = (0..self.filter_size).map(|at| f.value(&format!("w{at}"), own.at(at))).collect();
            let channel = self.results.channel(f, &index);
            body(f, &Filter { weights, channel });
        });
    }

    /// Makes one line of one channel. `inside` says which of its taps across are in the image.
    fn line(&self, f: &mut Builder, filter: &Filter, at: Expr, inside: &[bool], [input, output]: [Buffer; 2]) {
        let Self { along, across, .. } = *self;
        let place = &filter.channel.place;
        let first = inside.iter().position(|is_inside| *is_inside).unwrap_or(0);
        let offset = |tap: usize| inside[tap].then(|| (tap - first) * across.dilation * across.input_pitch);
        let top = &at * across.stride + across.place(0, first) as i32;
        let line = Line {
            filter,
            offsets: (0..across.taps).map(offset).collect(),
            cells: f.view("cells", input, top * across.input_pitch + place / self.multiplier),
            out: f.view("out", output, at * across.output_pitch + place),
        };

        // The windows before the first have no result, and only start the sums of later ones.
        let begun = along.taps.div_ceil(along.stride) - 1;
        let outputs = along.outputs as isize;
        let is_inner = |output: &isize| along.new_taps().all(|tap| along.is_inside(*output, tap));
        let first_inner = (0..outputs).find(is_inner).unwrap_or(outputs);
        let end_inner = (first_inner..outputs).find(|output| !is_inner(output)).unwrap_or(outputs);
        let mut sums = vec![filter.channel.start.clone(); begun];
        for output in -(begun as isize)..first_inner {
            sums = self.advance(f, &line, (output as i32).into(), sums);
        }
        if first_inner < end_inner {
            let carried: Vec<_> = sums.iter().map(|sum| f.variable("begun", sum.clone())).collect();
            sums = carried.iter().map(|sum| Expr::from(*sum)).collect();
            f.range("at", (first_inner as i32).into(), (end_inner as i32).into(), |f, output| {
                for (variable, sum) in carried.iter().zip(self.advance(f, &line, output, sums.clone())) {
                    f.update(*variable, |_| sum);
                }
            });
        }
        for output in end_inner..outputs {
            sums = self.advance(f, &line, (output as i32).into(), sums);
        }
    }

    /// Adds a window's new columns to its sum and to those of the windows after it, and stores its result. It takes
    /// the sums that were begun before, and gives those that go on. Only a constant `output` may meet the padding.
    fn advance(&self, f: &mut Builder, line: &Line, output: Expr, mut sums: Vec<Expr>) -> Vec<Expr> {
        let along = self.along;
        sums.push(line.filter.channel.start.clone());
        for tap in along.new_taps() {
            let is_padding = matches!(output, Expr::Int(output) if !along.is_inside(output as isize, tap));
            let place = (&output * along.stride + along.place(0, tap) as i32) * along.input_pitch;
            let cell = |offset: &Option<usize>| match offset {
                Some(offset) if !is_padding => f.value("cell", line.cells.at(&place + *offset)),
                _ => self.zero_point.into(),
            };
            let cells: Vec<_> = line.offsets.iter().map(cell).collect();
            let column = self.packed(f, cells);
            for (later, sum) in sums.iter_mut().enumerate().take(tap / along.stride + 1) {
                *sum = f.value("sum", self.added(sum.clone(), &column, tap - later * along.stride, line.filter));
            }
        }
        let sum = sums.remove(0);
        if !matches!(output, Expr::Int(..0)) {
            let result = line.filter.channel.result_from_start(f, sum);
            f.store(line.out, output * along.output_pitch, result);
        }
        sums
    }

    /// A column's cells, as they are multiplied.
    fn packed(&self, f: &mut Builder, cells: Vec<Expr>) -> Vec<Expr> {
        if !self.has_pairs {
            return cells;
        }
        let word = |cells: &[Expr]| match cells {
            [Expr::Int(low), Expr::Int(high)] => pair(*low, *high).into(),
            [low, high] => f.value("pair", LOWS.call([low.clone(), high.clone()])),
            _ => cells[0].clone(),
        };
        cells.chunks(2).map(word).collect()
    }

    /// A sum, plus the products of a column of cells with one of the filter's.
    fn added(&self, sum: Expr, cells: &[Expr], column: usize, Filter { weights, .. }: &Filter) -> Expr {
        let taps = self.across.taps;
        if !self.has_pairs {
            return cells.iter().zip(&weights[column * taps..]).fold(sum, |sum, (cell, weight)| sum + cell * weight);
        }
        let pairs = taps / 2;
        let paired = cells[..pairs].iter().zip(&weights[column * pairs..]);
        let sum = paired.fold(sum, |sum, (cells, weights)| ADD_DOT.call([sum, cells.clone(), weights.clone()]));
        let Some(odd) = cells.get(pairs) else { return sum };
        let weights = &weights[self.along.taps * pairs + column / 2];
        [&ADD_BY_LOW, &ADD_BY_HIGH][column % 2].call([sum, odd.clone(), weights.clone()])
    }
}
