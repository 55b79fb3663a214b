//! The patches that a tile reads: each pixel's window, with its elements end to end.

use super::im2col::Im2col;
use crate::loops::{Buffer, Builder, Expr};

/// How the patches of a tile are made.
pub(super) struct Patches<'a> {
    pub im2col: Im2col<'a>,
    /// The elements of a patch, with what the tile needs as padding.
    pub depth: usize,
    /// Absent if the tile reads the input.
    pub scratch: Option<Buffer>,
    pub picks: Option<Picks>,
}

/// The elements of a window that go into a patch, if not all do.
pub(super) struct Picks {
    pub positions: Buffer,
    pub count: usize,
    /// Absent if they are picked from the input.
    pub window: Option<Buffer>,
}

impl Patches<'_> {
    pub fn clear(&self, f: &mut Builder, pixels: usize) {
        let window = self.picks.as_ref().and_then(|picks| picks.window);
        for (buffer, count) in [(self.scratch, pixels * self.depth), (window, self.im2col.elements())] {
            if let Some(buffer) = buffer {
                self.im2col.clear(f, buffer, 0.into(), count);
            }
        }
    }

    /// Roughly the cycles that one patch takes to make.
    pub fn cost(&self) -> u64 {
        let picks = self.picks.as_ref().map_or(0, |picks| 8 * picks.count);
        self.scratch.map_or(0, |_| 60 + self.im2col.elements() * self.im2col.source.dtype().bytes() + picks) as u64
    }

    /// Makes the patches of some pixels, and gives the buffer and the element at which they start.
    pub fn make(&self, f: &mut Builder, first: &Expr, pixels: usize) -> (Buffer, Expr) {
        let im2col = &self.im2col;
        let Some(patches) = self.scratch else { return (im2col.input, first * self.depth) };
        f.repeat("patch", pixels, |f, patch| {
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
