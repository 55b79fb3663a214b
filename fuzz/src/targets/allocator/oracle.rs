//! Judges the allocator by a sorted list of live blocks, in arithmetic too wide to wrap. The allocator never touches
//! memory, so a block's contents are intact if no other block overlaps it; the `session` target checks real bytes.

use std::ops::Range;

use microrig_runtime::Allocator;

use super::{Action, Script};
use crate::Failure;
use crate::support::trace::{Trace, require};

struct Predictor<'a> {
    allocator: Allocator,
    range: Range<u128>,
    live: Vec<Range<u128>>,
    freed: Vec<u64>,
    trace: &'a mut Trace,
}

fn pick<T>(items: &[T], choice: u8) -> Option<&T> {
    items.get(usize::from(choice) % items.len().max(1))
}

pub fn check(script: &Script, trace: &mut Trace) -> Result<(), Failure> {
    let start = script.start;
    let end = script.start.saturating_add(script.bytes);
    let allocator = Allocator::new(start..end);
    let range = start.into()..end.into();
    let mut predictor = Predictor { allocator, range, live: Vec::new(), freed: Vec::new(), trace };
    for (number, step) in script.steps.iter().enumerate() {
        predictor.step(*step).and_then(|()| predictor.check_books()).map_err(|failure| failure.in_step(number))?;
    }
    while let Some(block) = predictor.live.get(predictor.live.len() / 2) {
        predictor.free(block.start as u64)?;
    }
    predictor.check_books()?;
    predictor.allocate(end - start, 1)
}

impl Predictor<'_> {
    /// The space around the live blocks. Some of these are empty.
    fn gaps(&self) -> impl Iterator<Item = Range<u128>> {
        let starts = [self.range.start].into_iter().chain(self.live.iter().map(|block| block.end));
        let ends = self.live.iter().map(|block| block.start).chain([self.range.end]);
        starts.zip(ends).map(|(start, end)| start..end)
    }

    fn step(&mut self, step: Action) -> Result<(), Failure> {
        let start_of = |block| pick(&self.live, block).map(|block| block.start as u64);
        match step {
            Action::Allocate { bytes, alignment } => self.allocate(bytes, alignment),
            Action::Fill { gap, alignment, excess } => {
                let gaps: Vec<_> = self.gaps().filter(|gap| !gap.is_empty()).collect();
                let room =
                    |gap: &Range<u128>| gap.end.saturating_sub(gap.start.next_multiple_of(alignment.max(1).into()));
                self.allocate((pick(&gaps, gap).map_or(0, room) as u64).saturating_add_signed(excess.into()), alignment)
            }
            Action::Free { block } => start_of(block).map_or(Ok(()), |address| self.free(address)),
            Action::FreeAgain { block } => {
                pick(&self.freed, block).copied().map_or(Ok(()), |address| self.free(address))
            }
            Action::FreeForeign { block, offset } => {
                self.free(start_of(block).unwrap_or(self.range.start as u64).wrapping_add_signed(offset.into()))
            }
        }
    }

    fn allocate(&mut self, bytes: u64, alignment: u64) -> Result<(), Failure> {
        let size = u128::from(bytes.max(1));
        let multiple = u128::from(alignment.max(1));
        let fit = self
            .gaps()
            .find(|gap| gap.start + size <= gap.end && gap.start.next_multiple_of(multiple) + size <= gap.end);
        let asked = || format!("a block of {bytes} bytes at a multiple of {alignment}");
        let Some(address) = self.allocator.allocate(bytes, alignment) else {
            require!(fit.is_none(), "a block that fits is refused", "{} is refused, with {fit:x?} free", asked());
            self.trace.cover("allocation", "refused");
            self.trace.number(u64::MAX);
            return Ok(());
        };
        let block = u128::from(address)..u128::from(address) + size;
        let is_inside = self.range.start <= block.start && block.end <= self.range.end;
        require!(is_inside, "a block is out of range", "{} is at {address:#x}, outside {:x?}", asked(), self.range);
        require!(block.start % multiple == 0, "a block is misaligned", "{} is at {address:#x}", asked());
        let other = self.live.iter().find(|other| other.start < block.end && block.start < other.end);
        require!(other.is_none(), "blocks overlap", "{} is at {address:#x}, over {other:x?}", asked());
        let is_lowest = fit.as_ref().is_some_and(|gap| gap.start.next_multiple_of(multiple) == block.start);
        require!(is_lowest, "a lower gap is passed over", "{} is at {address:#x}, with {fit:x?} free", asked());

        let kind = if bytes == 0 {
            "empty"
        } else if fit.as_ref() == Some(&block) {
            "exact fit"
        } else {
            "part of a gap"
        };
        self.trace.cover("allocation", kind);
        self.trace.number(address);
        self.live.insert(self.live.partition_point(|other| other.start < block.start), block);
        Ok(())
    }

    fn free(&mut self, address: u64) -> Result<(), Failure> {
        let is_accepted = self.allocator.free(address).is_ok();
        self.trace.number(is_accepted.into());
        match self.live.iter().position(|block| block.start == address.into()) {
            Some(position) => {
                require!(is_accepted, "a live block cannot be freed", "freeing {address:#x} is refused");
                self.live.remove(position);
                self.freed.push(address);
                self.trace.cover("free", "live");
            }
            None => {
                let kind = if self.freed.contains(&address) { "double" } else { "foreign" };
                require!(!is_accepted, format!("a {kind} free is accepted"), "{address:#x} is freed, and is no block");
                self.trace.cover("free", kind);
            }
        }
        Ok(())
    }

    fn check_books(&self) -> Result<(), Failure> {
        let used = self.live.iter().map(|block| block.end - block.start).sum::<u128>();
        let said = self.allocator.used();
        require!(used == said.into(), "the bytes in use are miscounted", "{used} bytes are in use, and it says {said}");
        let gap = self.gaps().map(|gap| gap.end - gap.start).max();
        let said = self.allocator.largest_gap();
        require!(gap == Some(said.into()), "free space is lost or invented", "the largest gap is {gap:?}, not {said}");
        Ok(())
    }
}
