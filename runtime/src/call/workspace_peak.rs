//! The most workspace that several cores could hold at once, whatever the order of their turns.
//!
//! Nothing orders two cores between barriers, so each may be at its own peak at the same moment.

use std::collections::BTreeMap;

use crate::layout::ALIGNMENT;

#[derive(Default)]
pub(crate) struct WorkspacePeak {
    /// For each core, the bytes that it has taken less those that it has freed since the last barrier, and their peak.
    since_barrier: BTreeMap<u32, (i64, i64)>,
    /// What the cores would hold if each were at that peak.
    in_phase: u64,
    pub most_bytes: u64,
}

fn room(bytes: u64) -> i64 {
    bytes.max(1).next_multiple_of(ALIGNMENT) as i64
}

impl WorkspacePeak {
    pub fn take(&mut self, core: u32, bytes: u64) {
        let (held, peak) = self.since_barrier.entry(core).or_default();
        *held += room(bytes);
        self.in_phase += (*held - *peak).max(0) as u64;
        *peak = (*peak).max(*held);
        self.most_bytes = self.most_bytes.max(self.in_phase);
    }

    pub fn free(&mut self, core: u32, bytes: u64) {
        self.since_barrier.entry(core).or_default().0 -= room(bytes);
    }

    pub fn pass_barrier(&mut self) {
        let cores = std::mem::take(&mut self.since_barrier).into_values();
        self.in_phase -= cores.map(|(held, peak)| (peak - held) as u64).sum::<u64>();
    }
}
