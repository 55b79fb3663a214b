//! What a report says of memory.

use microrig_runtime::{Section, SectionBytes};
use microrig_sim::support::grouped;
use serde::{Deserialize, Serialize};

use super::{Pool, Timeline};

/// The memory that a run needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memory {
    /// Code, constants and the initial values of variables.
    pub flash_bytes: u64,
    /// Tensors, scratch, variables and the stack, in all regions together.
    pub ram_bytes: u64,
    /// For an image that does not show its variables: all the RAM that it could use. Limits are held to this, since
    /// `ram_bytes` is then only its stack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ram_at_most_bytes: Option<u64>,
    /// A model's arena: its inputs, activations and outputs.
    pub arena_bytes: u64,
    /// The most bytes that are live in any one step. The arena and the pools together cannot be smaller.
    pub arena_lower_bound_bytes: u64,
    /// A model's pools beside the arena.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Pool>,
    /// The stack: its bound if it has one, or else its peak.
    pub stack_bytes: u64,
    /// Whether that is proved to be enough for every input.
    #[serde(default)]
    pub stack_is_bound: bool,
    /// Why a model's stack has no bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_stack_bound_because: Option<String>,
    /// The most stack that this run took. It is 0 if it was not measured.
    #[serde(default)]
    pub stack_peak_bytes: u64,
    /// The bytes in use in each section, at their peak.
    pub sections: SectionBytes,
    /// The board's flash.
    pub board_flash_bytes: u64,
    /// The board's first RAM region, which holds the sections.
    pub board_ram_bytes: u64,
    /// What a compiled model's arena and pools hold at each step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
    /// Whether the heap section is what a program took from `malloc`, and not tensors that we put there.
    #[serde(skip)]
    #[doc(hidden)]
    pub has_own_heap: bool,
}

impl Memory {
    /// What the heap section holds, in a word.
    #[doc(hidden)]
    pub fn heap_name(&self) -> &'static str {
        if self.has_own_heap {
            "heap"
        } else if self.arena_lower_bound_bytes > 0 {
            "arena"
        } else {
            "tensors"
        }
    }

    pub(crate) fn set_sections(&mut self, sections: SectionBytes) {
        let in_regions: u64 = self.pools.iter().filter(|pool| pool.region.is_some()).map(|pool| pool.bytes).sum();
        self.flash_bytes = sections.flash();
        self.ram_bytes = sections.ram() + in_regions;
        self.stack_bytes = sections[Section::Stack];
        self.sections = sections;
    }

    /// Adds what a call used at its peak. A bound on the stack stands, unless the call has proved it wrong.
    pub(crate) fn add_peak(&mut self, mut peak: SectionBytes) {
        self.stack_peak_bytes = peak[Section::Stack];
        self.stack_is_bound &= self.stack_peak_bytes <= self.stack_bytes;
        if self.stack_is_bound {
            peak[Section::Stack] = self.stack_bytes;
        }
        let mut sections = self.sections;
        for section in [Section::Args, Section::Workspace, Section::Stack] {
            sections[section] = peak[section];
        }
        self.set_sections(sections);
    }

    /// In words, each kind of memory of which the board has too little.
    pub(crate) fn shortfalls(&self) -> Vec<String> {
        let kinds =
            [("flash", self.flash_bytes, self.board_flash_bytes), ("RAM", self.sections.ram(), self.board_ram_bytes)];
        let regions = self.pools.iter().filter_map(|pool| {
            Some((format!("RAM in region `{}`", pool.region.as_ref()?), pool.bytes, pool.board_region_bytes?))
        });
        let kinds = kinds.into_iter().map(|(memory, needed, available)| (memory.into(), needed, available));
        let describe = |(memory, needed, available): (String, u64, u64)| {
            format!(
                "{} bytes of {memory}, and the board has {} ({} too few)",
                grouped(needed),
                grouped(available),
                grouped(needed - available)
            )
        };
        kinds.chain(regions).filter(|(_, needed, available)| needed > available).map(describe).collect()
    }
}
