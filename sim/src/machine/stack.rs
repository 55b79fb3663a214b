//! The watch on the stack pointer.
//!
//! Its extent covers every value that the main stack pointer has had, so it includes frames that are never touched. A
//! constant step that would overflow is a fault at that instruction. A computed value is checked once it is there: at
//! the next change of the stack pointer, or when the next block starts.

use std::ops::Range;

use crate::{Arch, CpuFault, FaultKind, Target};

/// A stack pointer this far above all earlier ones has wrapped around from below address 0.
const WRAPPED: u64 = 1 << 30;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StackWatch {
    /// Below this is an overflow.
    pub floor: u64,
    /// The lowest and highest values seen.
    pub extent: Option<(u64, u64)>,
    /// Armv8-M's `MSPLIM` and `PSPLIM`.
    pub limits: [u64; 2],
    /// Arm code has switched to the process stack. That is a task's own, so `floor` and `extent` do not apply to it.
    pub is_on_process_stack: bool,
}

impl StackWatch {
    pub fn watch(&mut self, stack: Range<u64>) {
        self.floor = stack.start;
        self.extent = Some((stack.end, stack.end));
    }

    pub fn peak_bytes(&self) -> u64 {
        self.extent.map_or(0, |(lowest, highest)| highest - lowest)
    }

    fn limit(&self) -> u64 {
        self.limits[usize::from(self.is_on_process_stack)]
    }

    /// The lowest value that is no overflow.
    pub fn bottom(&self) -> u64 {
        if self.is_on_process_stack { self.limit() } else { self.limit().max(self.floor) }
    }

    fn has_wrapped(&self, pointer: u64) -> bool {
        let is_far_above = self.extent.is_some_and(|(_, highest)| pointer > highest.saturating_add(WRAPPED));
        self.floor > 0 && !self.is_on_process_stack && is_far_above
    }

    pub fn allows(&self, target: Target, pointer: u64) -> bool {
        let is_aligned = target.arch() != Arch::Arm || pointer.is_multiple_of(4);
        pointer >= self.bottom() && is_aligned && !self.has_wrapped(pointer)
    }

    /// The fault at `pc`, if the stack pointer cannot have this value.
    pub fn fault(&self, target: Target, pc: u64, pointer: u64) -> Option<CpuFault> {
        if self.allows(target, pointer) {
            return None;
        }
        let (kind, message) = if pointer < self.limit() {
            let name = if self.is_on_process_stack { "PSPLIM" } else { "MSPLIM" };
            let message = format!("the stack grows to {pointer:#x}, below the limit of {:#x} in {name}", self.limit());
            (FaultKind::StackOverflow, message)
        } else if pointer < self.bottom() || self.has_wrapped(pointer) {
            let highest = self.extent.map_or(pointer, |(_, highest)| highest);
            let depth = highest.wrapping_sub(pointer) & target.word_mask();
            let room = highest.saturating_sub(self.floor);
            (FaultKind::StackOverflow, format!("the stack grows to {depth} bytes, and has room for {room}"))
        } else {
            let message =
                format!("the stack pointer became {pointer:#x}, and this core holds only multiples of 4 in it");
            (FaultKind::UnalignedAccess, message)
        };
        Some(CpuFault::new(kind, pc, message))
    }

    /// Widens the extent by a value that is allowed.
    pub fn record(&mut self, pointer: u64) {
        if !self.is_on_process_stack {
            let (lowest, highest) = self.extent.unwrap_or((pointer, pointer));
            self.extent = Some((lowest.min(pointer), highest.max(pointer)));
        }
    }

    /// Records a value that the host may have set. Before the first use of a stack, its pointer means nothing.
    pub fn record_if_meaningful(&mut self, target: Target, pointer: u64) {
        if self.extent.is_some() && self.allows(target, pointer) {
            self.record(pointer);
        }
    }
}
