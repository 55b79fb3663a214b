//! The inner loops in `kernels/microrig_tiles.h` and `kernels/microrig_helium_tiles.h`: which one suits a layer, and
//! the order in which it reads weights.

use microrig_runtime::{Array, DType, TensorType};

use super::{Filters, Machine, Tuning};
use crate::Technique;
use crate::graph::Layout;

/// A function that multiplies some pixels' patches by blocks of filters.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub technique: Technique,
    pub function: &'static str,
    pub pixels: usize,
    /// The filters in a block.
    pub filters: usize,
    /// The elements of a filter that lie together. Filters are padded to whole runs, even where patches are not.
    run: usize,
    /// The depth is a multiple of this.
    pub step: usize,
    /// The instructions for 100 products; for floats, whose loads are slow, the cycles.
    pub cost: usize,
    /// Whether it takes its weights as words.
    reads_words: bool,
    /// Whether its patches go through `mr_widen_patches`.
    pub is_widened: bool,
    /// Whether each two filters' weights share an `int16`.
    is_stacked: bool,
}

/// What a tile is chosen for.
pub(super) struct Task<'a> {
    /// The type of the input and of the output.
    pub dtype: DType,
    pub filters: &'a Filters,
    /// A tile's block of filters may not span two of these groups.
    pub groups: usize,
    pub pixels: usize,
    /// The bytes that the patches of several pixels may take.
    pub room: usize,
    /// Whether patches can be widened with no copy of them first.
    pub widens_at_once: bool,
}

macro_rules! tile {
    ($technique:ident $name:literal, $pixels:literal x $filters:literal, $($field:ident: $value:expr),*) => {
        Tile { $($field: $value,)* ..Tile::new(Technique::$technique, concat!("mr_tile_", $name), $pixels, $filters) }
    };
}

const DSP: &[Tile] = &[
    tile!(TileDsp3x2 "dsp_3x2", 3 x 2, step: 4, cost: 92, reads_words: true, is_widened: true),
    tile!(TileDsp3x2Deep "dsp_3x2_deep", 3 x 2, step: 16, cost: 85, reads_words: true, is_widened: true),
    tile!(TileDsp1x4 "dsp_1x4", 1 x 4, step: 4, cost: 138, reads_words: true, run: 4),
    tile!(TileDsp1x4Deep "dsp_1x4_deep", 1 x 4, step: 16, cost: 128, reads_words: true, run: 4),
    tile!(TileDsp3x2Stacked "dsp_3x2_stacked", 3 x 2, step: 4, cost: 79, is_widened: true).stacked(),
    tile!(TileDsp3x2StackedDeep "dsp_3x2_stacked_deep", 3 x 2, step: 16, cost: 73, is_widened: true).stacked(),
    tile!(TileDsp1x4Stacked "dsp_1x4_stacked", 1 x 4, step: 4, cost: 113).stacked(),
    tile!(TileDsp1x4StackedDeep "dsp_1x4_stacked_deep", 1 x 4, step: 16, cost: 103).stacked(),
];
const INT16: &[Tile] =
    &[tile!(TileInt16By1x4 "int16_1x4", 1 x 4, cost: 300), tile!(TileInt16By3x2 "int16_3x2", 3 x 2, cost: 233)];
const DSP_INT16: &[Tile] = &[DSP[0], DSP[1], INT16[0]];
const ARMV6M: &[Tile] = &[tile!(TileArmv6m1x4 "armv6m_1x4", 1 x 4, step: 4, cost: 369)];
const THUMB2: &[Tile] = &[
    tile!(TileInt3x2 "int8_3x2", 3 x 2, cost: 233),
    tile!(TileInt1x8 "int8_1x8", 1 x 8, cost: 250),
    tile!(TileInt1x4 "int8_1x4", 1 x 4, cost: 300),
];
const RISC_V: &[Tile] = &[
    tile!(TileInt3x4 "int8_3x4", 3 x 4, cost: 300),
    tile!(TileInt1x8 "int8_1x8", 1 x 8, cost: 350),
    tile!(TileInt1x4 "int8_1x4", 1 x 4, cost: 400),
];
const FLOAT: &[Tile] = &[
    tile!(TileFloat4x4 "float_4x4", 4 x 4, step: 2, cost: 278),
    tile!(TileFloat1x8 "float_1x8", 1 x 8, step: 2, cost: 350),
    tile!(TileFloat1x4 "float_1x4", 1 x 4, step: 2, cost: 400),
];
const HELIUM_INT8: &[Tile] = &[
    tile!(TileHeliumInt8By3x2 "helium_int8_3x2", 3 x 2, cost: 13, run: 16),
    tile!(TileHeliumInt8By1x4 "helium_int8_1x4", 1 x 4, cost: 18, run: 16),
];
const HELIUM_INT16: &[Tile] = &[
    tile!(TileHeliumInt16By3x2 "helium_int16_3x2", 3 x 2, cost: 25, run: 8),
    tile!(TileHeliumInt16By1x4 "helium_int16_1x4", 1 x 4, cost: 34, run: 8),
];
const HELIUM_FLOAT: &[Tile] = &[
    tile!(TileHeliumFloat3x8 "helium_float_3x8", 3 x 8, step: 2, cost: 75),
    tile!(TileHeliumFloat1x8 "helium_float_1x8", 1 x 8, step: 2, cost: 110),
];

/// A depth is padded to a tile's step only up to this, since padding costs flash, and a copy of each patch.
const MAX_PADDED_STEP: usize = 4;
/// There is always room for this many bytes.
const SMALL_SCRATCH: usize = 2048;

impl Tile {
    pub const MAX_PIXELS: usize = 4;
    /// A multiple of every tile's pixels.
    pub const EVEN_PIXELS: usize = 12;

    const fn new(technique: Technique, function: &'static str, pixels: usize, filters: usize) -> Self {
        Self {
            technique,
            function,
            pixels,
            filters,
            run: 1,
            step: 1,
            cost: 0,
            reads_words: false,
            is_widened: false,
            is_stacked: false,
        }
    }

    const fn stacked(self) -> Self {
        Self { run: 2, reads_words: true, is_stacked: true, ..self }
    }

    /// The cheapest tile for a task. With one group there always is one.
    pub fn choose(machine: Machine, tuning: &Tuning, task: &Task) -> Option<Self> {
        let Task { dtype, filters, groups, pixels, room, widens_at_once } = *task;
        let may_stack = machine == Machine::Dsp && !tuning.is_first_release && can_stack(filters);
        let depth = filters.depth;
        let weight_bytes = filters.dtype.bytes();
        let filters = filters.rows().len();
        let tiles = match machine {
            Machine::Helium(DType::Int8) => HELIUM_INT8,
            Machine::Helium(DType::Int16) => HELIUM_INT16,
            Machine::Helium(_) => HELIUM_FLOAT,
            _ if dtype.is_float() => FLOAT,
            Machine::Dsp if dtype == DType::Int16 => DSP_INT16,
            Machine::Armv6m if dtype == DType::Int16 => &INT16[..1],
            _ if dtype == DType::Int16 => INT16,
            Machine::Dsp => DSP,
            Machine::Thumb2 => THUMB2,
            Machine::Armv6m => ARMV6M,
            Machine::RiscV => RISC_V,
        };
        let fits = |tile: &&Self| {
            let copied = if tile.is_widened && widens_at_once { 0 } else { dtype.bytes() };
            let element_bytes = copied + if tile.is_widened { 2 } else { 0 };
            let scratch = tile.pixels * depth * element_bytes;
            let has_room = tile.pixels == 1 || tile.pixels <= pixels && scratch <= room.max(SMALL_SCRATCH);
            has_room
                && tile.padded(depth) <= depth.next_multiple_of(MAX_PADDED_STEP)
                && (may_stack || !tile.is_stacked)
                // There, what stacking saves would have run beside a multiply, and what it adds cannot.
                && !(tuning.issues_pairs && tile.is_stacked && tile.is_widened)
                && (groups == 1 || (filters / groups).is_multiple_of(tile.filters))
        };
        let cost = |tile: &&Self| {
            // Widening an element costs about what one more filter does.
            let filters = filters.next_multiple_of(tile.filters) + usize::from(tile.is_widened);
            // A weight comes from flash once for all of a tile's pixels.
            let cost = tile.cost + tuning.flash_wait * weight_bytes / tile.pixels;
            pixels.next_multiple_of(tile.pixels) as u64 * filters as u64 * cost as u64
        };
        tiles.iter().filter(fits).min_by_key(cost).copied()
    }

    pub fn padded(self, depth: usize) -> usize {
        depth.next_multiple_of(self.step)
    }

    /// The elements of the depth at whose multiples a product can be cut. A packed filter has a whole number of them.
    pub fn stride(self) -> usize {
        self.step.max(self.run)
    }

    fn layout(self) -> Layout {
        Layout { block: self.filters, run: self.run }
    }

    /// The layout in which it reads filters of this depth, if it needs nothing more done to them.
    pub fn plain_layout(self, depth: usize) -> Option<Layout> {
        (!self.is_widened && !self.is_stacked && depth.is_multiple_of(self.stride())).then_some(self.layout())
    }

    /// The bytes of the weights as this tile reads them, with zeros to fill its last block and its last step.
    pub fn pack(self, filters: &Filters) -> Vec<u8> {
        // Widening pairs each element with the next but one.
        let order = if self.is_widened || self.is_stacked { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
        let depth = filters.depth.next_multiple_of(self.stride());
        let mut bytes = filters.packed(self.layout(), depth, |column| column / 4 * 4 + order[column % 4]);
        if self.is_stacked {
            for word in bytes.as_chunks_mut().0 {
                let [a0, a1, b0, b1] = *word;
                let halves = [stack(a0, b0), stack(a1, b1)].map(|half| half.expect("the tile suits the filters"));
                word.copy_from_slice(halves.map(i16::to_le_bytes).as_flattened());
            }
        }
        bytes
    }

    /// Packed weights as the type that it takes a pointer to.
    pub fn operand(self, dtype: DType, bytes: Vec<u8>) -> Array {
        let dtype = if self.reads_words { DType::Int32 } else { dtype };
        Array::from_bytes(TensorType::new(dtype, &[bytes.len() / dtype.bytes()]), bytes)
            .expect("the size is the bytes'")
    }
}

/// Two filters' weights as one `int16`, if they fit.
fn stack(first: u8, second: u8) -> Option<i16> {
    (256 * i16::from(second as i8)).checked_add((first as i8).into())
}

/// Whether each two filters fit in `int16`, and the second's sum in 24 bits.
fn can_stack(filters: &Filters) -> bool {
    let rows: Vec<_> = filters.rows().collect();
    let is_stackable = |[first, second]: &[&[u8]; 2]| {
        let magnitude: u64 = second.iter().map(|weight| u64::from((*weight as i8).unsigned_abs())).sum();
        128 * magnitude < 1 << 23 && first.iter().zip(*second).all(|(first, second)| stack(*first, *second).is_some())
    };
    filters.dtype == DType::Int8 && rows.as_chunks().0.iter().all(is_stackable)
}
