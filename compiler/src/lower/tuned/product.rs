//! Convolutions and dense layers, as products of a few pixels' patches with packed filters.

use microrig_runtime::DType;

use super::add::Sum;
use super::channel::Channel;
use super::constant_channels::Folded;
use super::helium::VectorResults;
use super::im2col::{Im2col, can_widen};
use super::patches::Patches;
use super::pruning::Pruned;
use super::results::Results;
use super::tiles::{Task, Tile};
use super::{Machine, Setting, Tuning, Weighted};
use crate::Technique;
use crate::graph::{Graph, Node, Op};
use crate::loops::{Argument, Axis, Buffer, Builder, Expr, Part};
use crate::lower::Lowering;
use crate::lower::kernels::zero;
use crate::lower::teams::{Rows, Teams};

/// The filters that one call of a tile takes. It bounds the scratch for their sums, and is a multiple of every block.
const BATCH: usize = VectorResults::SUMS_PITCH;

/// What turns sums into results. Each reads them in the order of its own tiles.
enum Finish<'a> {
    Scalar(Results<'a>),
    Vector(VectorResults),
}

/// An add that takes the layer's results while they are still in scratch.
struct Residual<'a> {
    sum: Sum<'a>,
    operand: Buffer,
    is_first: bool,
    results: Buffer,
}

/// What one core makes.
struct Share {
    tiles: Part,
    /// Its filters, among those that are computed, and its channels of a pixel: from the first up to the second.
    filters: [Expr; 2],
    channels: [Expr; 2],
}

struct Product<'a> {
    tile: Tile,
    pixels: usize,
    /// The channels of a pixel of the output, and how many of them are computed.
    channels: usize,
    live: usize,
    groups: usize,
    patches: Patches<'a>,
    weights: Buffer,
    /// The elements of `weights` for each filter.
    filter_size: usize,
    sums: Buffer,
    results: Finish<'a>,
    /// A pixel with the results of the filters that are not computed.
    constants: Option<Buffer>,
    /// If the output may be the input: the pixels that the last tile goes back over, whose inputs are then gone.
    saved: Option<Buffer>,
    residual: Option<Residual<'a>>,
    output: Buffer,
}

/// A layer's filters and its tile.
pub(super) struct Choice {
    pub pruned: Pruned,
    pub tile: Tile,
    widens_at_once: bool,
}

impl Choice {
    /// There is none only for a layer whose groups no tile fits.
    pub fn of(
        graph: &Graph,
        node: &Node,
        layer: &Weighted,
        machine: Machine,
        tuning: &Tuning,
        setting: &Setting,
    ) -> Option<Self> {
        let Weighted { geometry, groups, activation } = *layer;
        let output = &graph[node.output];
        let mut pruned = Pruned::whole(Folded::of(graph, node, layer, &setting.constants));
        if groups == 1 {
            pruned = pruned.without_dead_filters(activation, output).without_dead_columns(machine);
        }
        let dtype = output.dtype();
        let widens_at_once =
            dtype == DType::Int8 && !tuning.is_first_release && pruned.picks.is_none() && can_widen(&geometry, groups);
        let pixels = output.tensor_type.elements() / geometry.output[3];
        // All of a layer's bands take one tile, and so share its weights.
        let pixels = if setting.is_band && pixels >= Tile::MAX_PIXELS { Tile::EVEN_PIXELS } else { pixels };
        let task = Task { dtype, filters: &pruned.filters, groups, pixels, room: setting.room, widens_at_once };
        Some(Self { tile: Tile::choose(machine, tuning, &task)?, pruned, widens_at_once })
    }
}

pub(super) fn lower<'a>(
    step: &mut Lowering<'a>,
    machine: Machine,
    layer: Weighted,
    choice: Choice,
    residual: Option<&'a Node>,
) {
    let graph = step.graph;
    let node = step.node;
    let Weighted { geometry, groups, activation } = layer;
    let (source, input) = step.input(0, "input");
    let result = &graph[node.output];
    let dtype = result.dtype();
    let channels = geometry.output[3];
    let pixels = result.tensor_type.elements() / channels;

    let Choice { pruned: Pruned { filters, computed, is_folded, constants, picks }, tile, widens_at_once } = choice;
    let live = filters.rows().len();
    let ready = if matches!(node.op, Op::PackedDense { .. }) { graph[node.inputs[1]].value.as_ref() } else { None };
    let packed = tile.operand(filters.dtype, ready.map_or_else(|| tile.pack(&filters), |ready| ready.bytes().into()));
    let overlaps = !pixels.is_multiple_of(tile.pixels);
    step.uses_if([
        (tile.technique, true),
        (Technique::PackedDense, ready.is_some()),
        (Technique::OverlappedTile, overlaps),
        (Technique::FilterBatches, live / groups > BATCH),
        (Technique::DeadFilters, constants.is_some()),
        (Technique::ConstantChannels, is_folded),
        (Technique::GroupedTiles, groups > 1),
    ]);
    if (channels * dtype.bytes()).is_multiple_of(4) && geometry.input[3].is_multiple_of(4) {
        step.needs.alignment = 4;
    }

    let im2col = Im2col { channels: geometry.input[3] / groups, ..Im2col::new(&geometry, source, input) };
    let patches = Patches::new(step, im2col, tile, picks, widens_at_once);
    // Each tile has taken its pixels out of the input before it writes, and writes over no later one.
    let is_pointwise = geometry.kernel == [1, 1] && !geometry.is_padded() && groups == 1;
    let is_in_place = is_pointwise
        && patches.leave_input()
        && channels <= geometry.input[3]
        && step.f.cores() == 1
        && !step.setting.is_band
        && !step.tuning.is_first_release;
    if is_in_place {
        step.uses(Technique::PointwiseInPlace);
        step.needs.overwritable.push(0);
    }
    let sum_type = if dtype.is_float() { dtype } else { DType::Int32 };
    let batch = (live / groups).min(BATCH).next_multiple_of(tile.filters);
    let sums_pitch = if machine.is_helium() { BATCH } else { batch };
    let reads = pixels.div_ceil(tile.pixels * step.f.cores());
    let repeated = pixels.next_multiple_of(tile.pixels) - pixels;
    let product = Product {
        tile,
        pixels,
        channels,
        live,
        groups,
        patches,
        filter_size: patches.depth.next_multiple_of(tile.stride()) * filters.dtype.bytes() / packed.dtype().bytes(),
        weights: step.reread("weights", packed, reads),
        sums: step.scratch("sums", sum_type, (tile.pixels - 1) * sums_pitch + batch),
        results: if machine.is_helium() {
            Finish::Vector(VectorResults::new(step, &computed, live, activation))
        } else {
            Finish::Scalar(Results::new(step, &computed, activation, reads))
        },
        constants: constants.map(|constants| step.table("constants", dtype, &constants)),
        saved: (is_in_place && overlaps && residual.is_none())
            .then(|| step.scratch("saved", dtype, repeated * channels)),
        residual: residual.map(|next| {
            let is_first = next.inputs[1] == node.output;
            step.uses(Technique::FusedResidual);
            // Each element of the operand is read once, just before that element of the output is written.
            step.needs.overwritable.push(step.operands.len());
            Residual {
                operand: step.tensor(next.inputs[usize::from(!is_first)], "residual").1,
                sum: Sum::new(step, next),
                is_first,
                results: step.scratch("results", dtype, tile.pixels * channels),
            }
        }),
        output: step.output().1,
    };
    if groups > 1 {
        return product.lower_in_groups(&mut step.f);
    }
    if let Some(teams) = product.teams(step) {
        return product.lower_in_teams(&mut step.f, teams);
    }
    let share = product.share(step, &computed);
    product.patches.clear(&mut step.f);
    product.lower(&mut step.f, &product.patches, &share);
}

impl Product<'_> {
    /// Roughly the cycles for one block of filters along so much of the depth.
    fn block_cost(&self, depth: usize) -> u64 {
        (self.tile.pixels * self.tile.filters * depth) as u64 * self.tile.cost as u64 / 100
    }

    fn tiles(&self) -> Axis {
        let tile_pixels = self.tile.pixels;
        // A last tile that moves back writes pixels of the one before, so those two must be one core's.
        let tied = if self.pixels.is_multiple_of(tile_pixels) { 1 } else { 2 };
        Axis { size: self.pixels.div_ceil(tile_pixels), cost: 20 + tile_pixels as u64 * self.patches.cost(), tied }
    }

    /// Divides the tiles, the blocks of filters, or both.
    fn share(&self, step: &mut Lowering, computed: &[Channel]) -> Share {
        let block = match self.results {
            Finish::Scalar(_) => self.tile.filters,
            Finish::Vector(_) => self.tile.filters.max(VectorResults::LANES),
        };
        let cost = self.block_cost(self.patches.depth + 6) * (block / self.tile.filters) as u64;
        let blocks = Axis::new(self.live.div_ceil(block), cost);
        let [tiles, blocks] = step.f.divide_each([("tile", self.tiles()), ("block", blocks)]);
        if tiles.ways > 1 {
            step.uses(Technique::SpreadTiles);
        }
        if blocks.ways == 1 {
            return Share { tiles, filters: [0.into(), self.live.into()], channels: [0.into(), self.channels.into()] };
        }
        step.uses(Technique::SpreadFilters);
        let first = step.f.value("first_filter", &blocks.first * block);
        let filters = [first, step.f.value("end_filter", (&blocks.end * block).min(self.live))];
        if self.constants.is_none() {
            return Share { tiles, channels: filters.clone(), filters };
        }
        // A channel that is not computed goes with the block before it.
        let later = computed.iter().step_by(block).skip(1).map(|channel| channel.index as i32);
        let starts: Vec<_> = [0].into_iter().chain(later).chain([self.channels as i32]).collect();
        let starts = step.table("starts", DType::Int32, &starts);
        let channels = [("first_channel", blocks.first), ("end_channel", blocks.end)];
        Share { tiles, filters, channels: channels.map(|(name, block)| step.f.value(name, starts.at(block))) }
    }

    /// The teams that divide the depth, if there are too few blocks of filters to go round.
    fn teams(&self, step: &mut Lowering) -> Option<Teams> {
        let Tile { pixels, filters: block, .. } = self.tile;
        let stride = self.tile.stride();
        let cost = step.operation_cost();
        let rows = Rows {
            count: self.pixels * self.live.div_ceil(block),
            length: self.patches.depth.div_ceil(stride),
            element_cost: self.block_cost(stride),
            passes: 1,
            fold_cost: cost * block as u64 / 2,
            adds_floats: self.patches.im2col.source.dtype().is_float(),
        };
        let is_plain = pixels == 1 && self.constants.is_none() && self.residual.is_none();
        is_plain.then(|| step.teams(Technique::SplitTile, rows))?
    }

    /// A team makes each block of one pixel's channels, and each of its cores runs the tile along a part of the depth.
    fn lower_in_teams(&self, f: &mut Builder, teams: Teams) {
        let Tile { function, filters: block, .. } = self.tile;
        let stride = self.tile.stride();
        let depth = self.patches.depth;
        let blocks = self.live.div_ceil(block);
        let weights_per_step = self.filter_size * block / depth.div_ceil(stride);
        self.patches.clear(f);
        teams.each_row(f, |f, row, member| {
            let pixel = f.value("pixel", if self.pixels == 1 { 0.into() } else { &row / blocks });
            let first = f.value("first", (row - &pixel * blocks) * block);
            f.when(member.is_active.clone(), |f| {
                let (patch, start) = self.patches.gather(f, &pixel);
                let skipped = &member.part.first;
                let steps = f.value("steps", &member.part.end - &member.part.first);
                let own = &steps * stride;
                let own =
                    if depth.is_multiple_of(stride) { own } else { own.min(Expr::from(depth) - skipped * stride) };
                let patch = patch.read(start + skipped * stride, &own);
                let weights = self
                    .weights
                    .read(&first * self.filter_size + skipped * weights_per_step, &steps * weights_per_step);
                let [depth, blocks] = [own, 1.into()].map(Argument::Int);
                f.call(function, [self.sums.written(0, block), patch, weights, depth, blocks]);
            });
            let nothing = zero(f.type_of(&self.sums.at(0)));
            let sums: Vec<_> = (0..block).map(|index| f.variable(&format!("sum{index}"), nothing.clone())).collect();
            member.add_up_each(f, sums.iter().enumerate().map(|(index, sum)| (*sum, self.sums.at(index))));
            member.once(f, |f| {
                for (index, sum) in sums.iter().enumerate() {
                    f.store(self.sums, index.into(), (*sum).into());
                }
                let out = f.view("out", self.output, &pixel * self.channels);
                self.finish(f, &first, (Expr::from(self.live) - &first).min(block), out);
            });
        });
    }

    /// Each group is a layer of its own, on some of the channels.
    fn lower_in_groups(&self, f: &mut Builder) {
        let filters = self.live / self.groups;
        let mut tiles = self.tiles();
        tiles.cost += self.block_cost(self.patches.depth + 6) * (filters / self.tile.filters) as u64;
        let [groups, tiles] = f.divide_each([("group", Axis::new(self.groups, 4)), ("tile", tiles)]);
        self.patches.clear(f);
        f.each("group", &groups, |f, group| {
            let mut patches = self.patches;
            patches.im2col.input = f.view("own_input", patches.im2col.input, &group * patches.im2col.channels);
            let first = f.value("first_filter", group * filters);
            let own = [first.clone(), first + filters];
            self.lower(f, &patches, &Share { tiles, filters: own.clone(), channels: own });
        });
    }

    fn lower(&self, f: &mut Builder, patches: &Patches, share: &Share) {
        let tile_pixels = self.tile.pixels;
        let channels = self.channels;
        f.each("tile", &share.tiles, |f, tile| {
            // The last tile moves back to end at the last pixel, so that no pixels need code of their own.
            let start = tile * tile_pixels;
            let overlaps = !self.pixels.is_multiple_of(tile_pixels);
            let pixel =
                f.value("pixel", if overlaps { start.clone().min(self.pixels - tile_pixels) } else { start.clone() });
            let patches = patches.make(f, &pixel);
            let out = f.view("out", self.output, &pixel * channels);
            let Some(Residual { sum, operand, is_first, results }) = &self.residual else {
                let Some(saved) = self.saved else { return self.multiply(f, share, patches, out) };
                let count = (self.pixels.next_multiple_of(tile_pixels) - self.pixels) * channels;
                f.when(pixel.clone().below(&start), |f| f.copy((saved, 0.into()), (out, 0.into()), count));
                self.multiply(f, share, patches, out);
                return f.when(pixel.below(start), |f| f.copy((out, 0.into()), (saved, 0.into()), count));
            };
            self.multiply(f, share, patches, *results);
            let other = f.view("other", *operand, &pixel * channels);
            // The output may have replaced the operand in the pixels that the tile before made.
            let done = if overlaps { start - pixel } else { 0.into() };
            let operands = if *is_first { [other, *results] } else { [*results, other] };
            match share.channels.clone() {
                [Expr::Int(0), Expr::Int(_)] => {
                    sum.write(f, ("i", [done * channels, (tile_pixels * channels).into()]), 0.into(), operands, out)
                }
                own => f.range("patch", done, tile_pixels.into(), |f, patch| {
                    sum.write(f, ("channel", own), patch * channels, operands, out)
                }),
            }
        });
    }

    /// Writes this core's channels of one tile's pixels.
    fn multiply(&self, f: &mut Builder, share: &Share, patches: Argument, out: Buffer) {
        let Tile { function, pixels, filters: block, .. } = self.tile;
        let channels = self.channels;
        if let Some(constants) = self.constants {
            let first = &share.channels[0];
            let count = &share.channels[1] - &share.channels[0];
            let from = (constants, first.clone());
            f.repeat("patch", pixels, |f, patch| f.copy((out, patch * channels + first), from, count));
        }
        let [start, end] = &share.filters;
        let own = &share.filters[1] - &share.filters[0];
        f.repeat("batch", (&own + (BATCH - 1)) / BATCH, |f, batch| {
            let first = start + batch * BATCH;
            let count = if own % BATCH == Expr::Int(0) { BATCH.into() } else { end - &first };
            let count = f.value("filters", count.min(BATCH));
            let blocks = f.value("blocks", (&count + (block - 1)) / block);
            let weights = self.weights.read(&first * self.filter_size, &blocks * (block * self.filter_size));
            let sums = self.sums.written(0, &blocks * (block * pixels));
            f.call(function, [sums, patches, weights, Argument::Int(self.patches.depth.into()), Argument::Int(blocks)]);
            self.finish(f, &first, count, out);
        });
    }

    /// Turns the sums of so many filters, from the first on, into results.
    fn finish(&self, f: &mut Builder, first: &Expr, count: Expr, out: Buffer) {
        let pixels = self.tile.pixels;
        let results = match &self.results {
            Finish::Scalar(results) => results,
            Finish::Vector(results) => return results.write(f, self.sums, pixels, [first, &count], out),
        };
        f.repeat("filter", count, |f, filter| {
            let channel = results.channel(f, &(first + &filter));
            let to = f.view("to", out, channel.place.clone());
            for pixel in 0..pixels {
                let value = channel.result(f, self.sums.at(&filter * pixels + pixel));
                f.store(to, (pixel * self.channels).into(), value);
            }
        });
    }
}
