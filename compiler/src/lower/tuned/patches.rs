//! The patches that a tile reads: each pixel's window, with its elements end to end.

use microrig_runtime::DType;

use super::im2col::Im2col;
use super::tiles::Tile;
use crate::Technique;
use crate::loops::{Argument, Buffer, Builder, Expr};
use crate::lower::Lowering;

/// How the patches of a tile are made.
#[derive(Clone, Copy)]
pub(super) struct Patches<'a> {
    pub im2col: Im2col<'a>,
    pixels: usize,
    /// The elements of a patch, with what the tile needs as padding.
    pub depth: usize,
    /// Absent if the tile reads the input, or windows are widened straight from that.
    copies: Option<Buffer>,
    /// The widened patches, if the tile takes those.
    pairs: Option<Buffer>,
    picks: Option<Picks>,
}

/// The elements of a window that go into a patch, if not all do.
#[derive(Clone, Copy)]
struct Picks {
    positions: Buffer,
    count: usize,
    /// Absent if they are picked from the input.
    window: Option<Buffer>,
}

impl<'a> Patches<'a> {
    /// Adds the scratch. `widens_at_once` is what the tile was chosen by.
    pub fn new(
        step: &mut Lowering,
        mut im2col: Im2col<'a>,
        tile: Tile,
        picks: Option<Vec<i32>>,
        widens_at_once: bool,
    ) -> Self {
        let dtype = im2col.source.dtype();
        let depth = tile.padded(picks.as_ref().map_or(im2col.elements(), Vec::len));
        let is_direct = im2col.is_needless() && picks.is_none() && depth == im2col.elements();
        im2col.is_widened = tile.is_widened && widens_at_once && !is_direct;
        step.uses_if([
            (Technique::DirectPatches, is_direct),
            (Technique::GatheredPatches, !im2col.is_needless()),
            (Technique::WidenedWindows, im2col.is_widened),
            (Technique::PairedPatches, tile.is_widened && dtype == DType::Int16),
            (Technique::DeadChannels, picks.is_some()),
        ]);
        let picks = picks.map(|positions| Picks {
            positions: step.table("picks", DType::Int32, &positions),
            count: positions.len(),
            window: (!im2col.is_needless()).then(|| step.scratch("window", dtype, im2col.elements())),
        });
        let copies = (!is_direct && !im2col.is_widened).then(|| step.scratch("patches", dtype, tile.pixels * depth));
        let pairs = tile.is_widened.then(|| step.scratch("pairs", DType::Int32, tile.pixels * depth / 2));
        Self { im2col, pixels: tile.pixels, depth, copies, pairs, picks }
    }

    /// Whether the tile reads only scratch.
    pub fn leave_input(&self) -> bool {
        self.copies.is_some() || self.pairs.is_some()
    }

    pub fn clear(&self, f: &mut Builder) {
        // Widened windows need it only for padding along an axis with one output, which no pixel fills in again.
        let Im2col { geometry, is_widened, .. } = self.im2col;
        let has_still_padding = geometry.is_padded() && geometry.output[1..3].contains(&1);
        if is_widened
            && has_still_padding
            && let Some(pairs) = self.pairs
        {
            f.repeat("patch", self.pixels, |f, patch| self.im2col.clear(f, pairs, patch, self.depth));
        }
        let window = self.picks.and_then(|picks| picks.window);
        for (buffer, count) in [(self.copies, self.pixels * self.depth), (window, self.im2col.elements())] {
            if let Some(buffer) = buffer {
                self.im2col.clear(f, buffer, 0.into(), count);
            }
        }
    }

    /// Roughly the cycles that one patch takes to make.
    pub fn cost(&self) -> u64 {
        let picks = self.picks.map_or(0, |picks| 8 * picks.count);
        let is_gathered = self.copies.is_some() || self.im2col.is_widened;
        if is_gathered { (60 + self.im2col.elements() * self.im2col.source.dtype().bytes() + picks) as u64 } else { 0 }
    }

    /// Makes the patches of a tile, from this pixel on, and gives what the tile reads.
    pub fn make(&self, f: &mut Builder, first: &Expr) -> Argument {
        let elements = self.pixels * self.depth;
        let Some(pairs) = self.pairs else {
            let (patches, start) = self.gather(f, first);
            return patches.read(start, elements);
        };
        if self.im2col.is_widened {
            f.repeat("patch", self.pixels, |f, patch| self.im2col.pixel(f, first + &patch, pairs, patch));
        } else {
            let (patches, start) = self.gather(f, first);
            let depth = Argument::Int(self.depth.into());
            let function =
                if self.im2col.source.dtype() == DType::Int16 { "mr_pair_patches" } else { "mr_widen_patches" };
            f.call(function, [pairs.written(0, elements / 2), patches.read(start, elements), depth]);
        }
        pairs.read(0, elements / 2)
    }

    /// Makes them, but for any widening, and gives the buffer and the element at which they start.
    pub fn gather(&self, f: &mut Builder, first: &Expr) -> (Buffer, Expr) {
        let im2col = &self.im2col;
        let Some(patches) = self.copies else { return (im2col.input, first * self.depth) };
        f.repeat("patch", self.pixels, |f, patch| {
            let pixel = first + &patch;
            let start = &patch * self.depth;
            let Some(Picks { positions, count, window }) = self.picks else {
                return im2col.pixel(f, pixel, patches, start);
            };
            if let Some(window) = window {
                im2col.pixel(f, pixel.clone(), window, 0.into());
            }
            let cells = window.unwrap_or_else(|| f.view("cells", im2col.input, pixel * im2col.elements()));
            f.repeat("i", count, |f, i| f.store(patches, start + &i, cells.at(positions.at(i))));
        });
        (patches, 0.into())
    }
}
