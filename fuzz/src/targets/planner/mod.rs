//! The `planner` target: random lifetimes, sizes, alignments and pools, against the plan checker and a check of every pair.

mod generator;
mod oracle;

use std::time::Duration;

use arbitrary::Unstructured;
use serde::{Deserialize, Serialize};

use crate::support::shrink::{shorter_lists, simpler_items, smaller_numbers};
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes the memory planner and its checker.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlannerTarget;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    buffers: Vec<Buffer>,
    /// The capacity of each pool before the arena.
    #[serde(default)]
    pools: Vec<u64>,
    /// Changes to the plan, one at a time, which the checker must judge rightly.
    moves: Vec<Move>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Buffer {
    bytes: u64,
    alignment: u64,
    first_step: u8,
    more_steps: u8,
    /// It may overwrite the buffer this many places before it, if their lifetimes and sizes allow.
    #[serde(default)]
    overwrites: Option<u8>,
}

/// Puts a buffer near the start or the end of another, in that one's pool. Both are picked modulo how many there are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Move {
    buffer: u8,
    beside: u8,
    at_its_end: bool,
    distance: i8,
    /// Added to the size of its block.
    #[serde(default)]
    growth: i8,
}

impl Target for PlannerTarget {
    type Case = Problem;

    const BATCH: usize = 200;
    const BYTES: usize = 448;
    const PATIENCE: Duration = Duration::from_secs(10);

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Problem> {
        generator::problem(own)
    }

    fn run(&self, cases: &[Problem]) -> Result<Vec<Outcome>, Error> {
        Ok(cases.iter().map(|problem| Trace::of(|trace| oracle::check(problem, trace))).collect())
    }

    fn simplifications(&self, problem: &Problem) -> Vec<Problem> {
        let simpler = |&buffer: &Buffer| {
            let smaller = smaller_numbers(buffer.bytes, 1).map(|bytes| Buffer { bytes, ..buffer });
            let looser = (buffer.alignment > 1).then_some(Buffer { alignment: buffer.alignment / 2, ..buffer });
            let shorter = (buffer.more_steps > 0).then_some(Buffer { more_steps: buffer.more_steps / 2, ..buffer });
            let apart = buffer.overwrites.map(|_| Buffer { overwrites: None, ..buffer });
            smaller.chain(looser).chain(shorter).chain(apart).collect()
        };
        let Problem { buffers, pools, moves } = problem;
        let lists = shorter_lists(buffers).chain(simpler_items(buffers, simpler));
        let fewer_moves = shorter_lists(moves).map(|moves| Problem { moves, ..problem.clone() });
        let fewer_pools = shorter_lists(pools).map(|pools| Problem { pools, ..problem.clone() });
        fewer_moves.chain(fewer_pools).chain(lists.map(|buffers| Problem { buffers, ..problem.clone() })).collect()
    }

    fn size(&self, problem: &Problem) -> (usize, &'static str) {
        (problem.buffers.len(), "buffer")
    }
}
