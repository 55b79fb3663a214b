//! The `allocator` target: scripts of allocations and frees, against a list of live blocks.

mod generator;
mod oracle;

use std::time::Duration;

use arbitrary::Unstructured;
use serde::{Deserialize, Serialize};

use crate::support::shrink::{shorter_lists, simpler_items, smaller_numbers};
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes the allocator behind every section.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocatorTarget;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    start: u64,
    bytes: u64,
    steps: Vec<Action>,
}

/// Blocks and gaps are picked by a number modulo how many there are, so a script stays valid when steps are removed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Allocate {
        bytes: u64,
        alignment: u64,
    },
    /// Asks for all that a gap holds at this alignment, and `excess` bytes more.
    Fill {
        gap: u8,
        alignment: u64,
        excess: i8,
    },
    Free {
        block: u8,
    },
    /// Frees an address that was freed before.
    FreeAgain {
        block: u8,
    },
    /// Frees an address near a block's start.
    FreeForeign {
        block: u8,
        offset: i8,
    },
}

impl Target for AllocatorTarget {
    type Case = Script;

    const BATCH: usize = 500;
    const BYTES: usize = 320;
    const PATIENCE: Duration = Duration::from_secs(10);

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Script> {
        generator::script(own)
    }

    fn run(&self, cases: &[Script]) -> Result<Vec<Outcome>, Error> {
        Ok(cases.iter().map(|script| Trace::of(|trace| oracle::check(script, trace))).collect())
    }

    fn simplifications(&self, script: &Script) -> Vec<Script> {
        let simpler = |step: &Action| match *step {
            Action::Allocate { bytes, alignment } => {
                let smaller = smaller_numbers(bytes, 1).map(|bytes| Action::Allocate { bytes, alignment });
                smaller.chain((alignment > 1).then_some(Action::Allocate { bytes, alignment: alignment / 2 })).collect()
            }
            _ => Vec::new(),
        };
        let steps = shorter_lists(&script.steps).chain(simpler_items(&script.steps, simpler));
        let moved = (script.start > 0).then(|| Script { start: 0, ..script.clone() });
        steps.map(|steps| Script { steps, ..*script }).chain(moved).collect()
    }

    fn size(&self, script: &Script) -> (usize, &'static str) {
        (script.steps.len(), "step")
    }
}
