//! Keeps Unicorn's TLB from growing without need.
//!
//! Unicorn counts the TLB's entries, and at a flush doubles a table that looks full. An entry that is evicted and then
//! filled again is taken off that count twice, so the count can wrap below 0. A few such flushes make a table of many
//! megabytes, which each later flush must clear. So before a flush, spare fills make up for all that may have been lost.

#![allow(unsafe_code, reason = "Unicorn is a C library")]

use std::cell::Cell;

use unicorn_engine::unicorn_const as uc;
use unicorn_engine::unicorn_const::Prot;

/// No board has memory here, so no entry lets it be both read and run.
const SPARE_PAGE: u64 = 0xffff_f000;

thread_local! {
    static SPARE_FILL: Cell<Option<Prot>> = const { Cell::new(None) };
}

/// The permission to give, if the fill that Unicorn asks for is a spare one. It may come in the middle of another hook.
pub(super) fn spare_fill() -> Option<Prot> {
    SPARE_FILL.get()
}

/// The fills since the last flush.
#[derive(Default)]
pub(super) struct Fills {
    /// A bit for each hash of a page.
    pages: Cell<u64>,
    /// At least as many as were of a page that had been filled before.
    repeats: Cell<u64>,
}

impl Fills {
    pub fn note(&self, page: u64) {
        let bit = 1 << (page.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58);
        let before = self.pages.replace(self.pages.get() | bit);
        self.repeats.set(self.repeats.get() + u64::from(before & bit != 0));
    }

    /// Raises the count by one for each repeat. The TLB must be flushed next.
    pub fn make_up(&self, handle: *mut uc::uc_engine) {
        self.pages.set(0);
        for (_, permission) in (0..self.repeats.take()).zip([Prot::EXEC, Prot::READ].into_iter().cycle()) {
            SPARE_FILL.set(Some(permission));
            // SAFETY: the handle is live, and the fill's callback touches nothing but its entry.
            unsafe { uc::uc_vmem_translate(handle, SPARE_PAGE, permission, &mut 0) };
        }
        SPARE_FILL.set(None);
    }
}
