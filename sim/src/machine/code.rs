//! The code in memory: decoding it, pricing it, and knowing which bytes the engines have translated.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Machine;
use crate::AccessKind;
use crate::isa::{Branch, Instruction, timing};

/// No translated range is longer: a page, an instruction that crosses out of it, and one that is looked ahead at.
const LONGEST_RANGE: u64 = 4096 + 8;

/// An instruction's cycles, but for those that it waits for data from flash.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Price {
    pub cycles: u32,
    /// What it adds if it is conditional, and goes anywhere but to the next instruction.
    pub if_taken: u32,
}

/// The bytes that some engine's translations depend on. A store to any must be seen.
#[derive(Default)]
pub(crate) struct Translated(BTreeSet<(u64, u64)>);

impl Translated {
    fn near(&self, range: &Range<u64>) -> impl DoubleEndedIterator<Item = &(u64, u64)> {
        self.0.range((range.start.saturating_sub(LONGEST_RANGE), 0)..(range.end, 0))
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.near(range).rev().any(|&(_, end)| end > range.start)
    }

    /// The largest range around `span` with nothing translated, if `span` itself has nothing.
    pub fn gap_around(&self, span: &Range<u64>) -> Option<Range<u64>> {
        let mut before = self.0.range(..(span.end, 0)).rev().peekable();
        let last_start = before.peek().map_or(0, |(start, _)| *start);
        let may_end_later = before.take_while(|(start, _)| start + LONGEST_RANGE > last_start);
        let start = may_end_later.map(|(_, end)| *end).max().unwrap_or(0);
        let end = self.0.range((span.end, 0)..).next().map_or(u64::MAX, |(start, _)| *start);
        (start <= span.start).then_some(start..end)
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        let stale: Vec<_> = self.near(range).filter(|(_, end)| *end > range.start).copied().collect();
        for entry in stale {
            self.0.remove(&entry);
        }
    }
}

impl Machine {
    /// Notes that a translation depends on these bytes. Says whether guest code could store there, unseen until now.
    pub fn note_translated(&mut self, range: Range<u64>) -> bool {
        debug_assert!(range.end - range.start <= LONGEST_RANGE);
        let pages = self.page_of(range.start).start..self.page_of(range.end - 1).end;
        let is_exposed =
            self.translated.0.insert((range.start, range.end)) && self.permissions.allow_any(pages, AccessKind::Write);
        if is_exposed {
            self.revoke_accesses();
        }
        is_exposed
    }

    /// The instruction at an address. Bytes that do not exist read as 0.
    pub fn decode(&self, address: u64, it_state: u8) -> Instruction {
        let mut code = [0; 4];
        if self.memory.read(address, &mut code).is_err() {
            let _ = self.memory.read(address, &mut code[..2]);
        }
        Instruction::decode(self.target, address, &code, it_state)
    }

    /// The instruction that follows another in memory.
    pub fn decode_after(&self, instruction: &Instruction) -> Instruction {
        self.decode(instruction.end(), instruction.next_it_state())
    }

    pub fn may_run(&self, instruction: &Instruction) -> bool {
        self.permissions.allow_all(instruction.address..instruction.end(), AccessKind::Fetch)
    }

    /// `next` is the instruction that follows in memory. A branch needs none.
    pub fn price(&self, instruction: &Instruction, next: Option<&Instruction>) -> Price {
        let (mut cycles, mut refill) = timing::cycles(self.target, instruction, next);
        let wait = self.fetch_wait(instruction.address);
        if instruction.branch.is_some() {
            refill += wait;
        }
        if instruction.loads_literal(self.target) {
            cycles += wait * instruction.op.operand().map_or(0, |operand| u32::from(operand.units));
        }
        if instruction.branch == Some(Branch::Conditional) || instruction.it_state != 0 {
            Price { cycles, if_taken: refill }
        } else {
            Price { cycles: cycles + refill, if_taken: 0 }
        }
    }
}
