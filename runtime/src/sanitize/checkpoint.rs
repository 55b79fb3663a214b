//! A copy of memory from which a call can be made again.

use crate::books::Books;
use crate::{Error, Section};

/// All that a call can change and a later call can see: variables and live blocks, by address. Stacks hold nothing
/// between calls.
pub(super) struct Checkpoint(Vec<(u64, Vec<u8>)>);

impl Checkpoint {
    pub fn take(books: &mut Books) -> Result<Self, Error> {
        let mut ranges = Vec::new();
        for (section, range) in books.programs.images().into_iter().flat_map(|image| &image.ranges) {
            if matches!(section, Section::Data | Section::Bss) {
                ranges.push(range.clone());
            }
        }
        let blocks = books.memory.live_blocks().map(|block| block.range.clone());
        ranges.extend(blocks.filter(|range| !books.stacks.contains(range)));
        let copies = ranges.into_iter().map(|range| Ok((range.start, books.read(range)?)));
        copies.collect::<Result<_, _>>().map(Self)
    }

    pub fn restore(&self, books: &mut Books) -> Result<(), Error> {
        for (address, bytes) in &self.0 {
            books.device.write(*address, bytes)?;
        }
        Ok(())
    }
}
