//! The check on loads and stores: a range of addresses, cached where host code makes the access.
//!
//! Accesses at constant distances from one value share a site. Host code passes if
//! `rotate_right(value - bias, log2(alignment)) < count`, which tests the range and the alignment at once, and then
//! reaches `host + (value - bias) + distance`. On a miss it leaves, and [`Site::refill`] asks the machine.
//!
//! The host's safety rests on one invariant: for every value that passes, all of `extent` is memory of the machine.

use std::ops::Range;

use super::frame::{Frame, Slot};
use crate::machine::{FlashTiming, Machine};

/// The slots of a site, from its first.
pub(super) const BIAS: usize = 0;
pub(super) const COUNT: usize = 1;
pub(super) const HOST: usize = 2;
/// All ones if loads here wait for flash.
pub(super) const WAITS: usize = 3;
pub(super) const SLOTS: usize = 4;

pub(super) struct Site {
    pub slots: Slot,
    /// Where host code starts again after a refill.
    pub segment: usize,
    /// The first access is at the value plus this.
    pub offset: i64,
    /// The bytes that all its accesses reach, from the address of the first.
    pub extent: Range<i64>,
    /// That address must be a multiple of this.
    pub alignment: u64,
    pub is_write: bool,
    /// It serves several instructions, so it can fail where no single one of them is wrong.
    pub is_merged: bool,
}

impl Site {
    pub fn empty(&self, frame: &mut Frame) {
        frame.set(self.slots.plus(COUNT), 0);
    }

    /// Caches a range that holds the accesses which host code has just missed on, and says whether there is one.
    /// Calls `on_first_fill` if the site was empty.
    pub fn refill(
        &self,
        machine: &mut Machine,
        flash: Option<FlashTiming>,
        frame: &mut Frame,
        on_first_fill: impl FnOnce(),
    ) -> bool {
        let address = frame.operand().wrapping_add_signed(self.offset) & machine.target.word_mask();
        let (Some(start), Some(end)) =
            (address.checked_add_signed(self.extent.start), address.checked_add_signed(self.extent.end))
        else {
            return false;
        };
        let timing = machine.flash_timing(start);
        if !address.is_multiple_of(self.alignment) || (timing.is_some() && timing != flash) {
            return false;
        }
        let Some(open) = machine.open_range(start..end, self.is_write) else { return false };
        let Ok(host) = machine.memory.locate(open.start, (open.end - open.start) as usize) else { return false };

        let first = (open.start + self.extent.start.unsigned_abs()).next_multiple_of(self.alignment);
        let last = open.end - self.extent.end.unsigned_abs();
        if frame.get(self.slots.plus(COUNT)) == 0 {
            on_first_fill();
        }
        frame.set(self.slots.plus(BIAS), first.wrapping_sub(self.offset as u64));
        frame.set(self.slots.plus(COUNT), (last - first) / self.alignment + 1);
        frame.set(self.slots.plus(HOST), host.expose_provenance() as u64 + (first - open.start));
        frame.set(self.slots.plus(WAITS), if timing.is_some() { u64::MAX } else { 0 });
        true
    }
}
