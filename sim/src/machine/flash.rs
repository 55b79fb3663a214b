//! The cycles that code waits for flash. A cache is taken to hold all code and literals, and no other data.

use super::Machine;
use crate::{Counts, Region};

/// How long loads from a region of flash wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FlashTiming {
    pub wait_states: u32,
    /// With a cache, a load waits each time that the bytes loaded add up to a line. With none, each register waits.
    pub line_bytes: Option<u32>,
}

impl FlashTiming {
    /// `None` for a region that never waits.
    pub fn of(region: &Region) -> Option<Self> {
        (region.wait_states > 0)
            .then_some(Self { wait_states: region.wait_states, line_bytes: region.cache_line_bytes })
    }
}

impl Machine {
    pub fn flash_timing(&self, address: u64) -> Option<FlashTiming> {
        self.board.region_at(self.memory.resolve(address)).and_then(FlashTiming::of)
    }

    /// What code at this address waits for a branch's target, and for each word of a literal.
    pub(super) fn fetch_wait(&self, address: u64) -> u32 {
        self.flash_timing(address).filter(|timing| timing.line_bytes.is_none()).map_or(0, |timing| timing.wait_states)
    }

    /// Charges the instruction at `pc` for a load of this many bytes into this many registers.
    pub fn wait_for_flash(&mut self, pc: u64, timing: FlashTiming, bytes: u64, registers: u64) {
        let misses = match timing.line_bytes.map(u64::from) {
            None => registers,
            Some(line) => {
                let streamed = u64::from(self.core.flash_stream) + bytes;
                self.core.flash_stream = (streamed % line) as u32;
                streamed / line
            }
        };
        if misses > 0 {
            self.charge(pc, Counts { instructions: 0, cycles: misses * u64::from(timing.wait_states) });
        }
    }
}
