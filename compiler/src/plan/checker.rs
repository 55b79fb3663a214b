//! Checks a plan against its problem. It shares no code with the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Block, Plan, Problem};

/// The step in which a plan goes wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Its index, from 0.
    pub index: usize,
    /// The layer that it makes, if the problem says.
    pub layer: Option<String>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}", self.index)?;
        self.layer.iter().try_for_each(|layer| write!(f, " (layer `{layer}`)"))
    }
}

/// How a plan is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Violation {
    #[error("there is a block for `{buffer}`, but the model has no such buffer")]
    UnknownBuffer { buffer: String },
    #[error("there are two blocks for `{buffer}`")]
    PlacedTwice { buffer: String },
    #[error("there is no block for `{buffer}`, which {step} needs")]
    Unplaced { buffer: String, step: Step },
    #[error("it uses pool `{pool}`, which is not among the pools that it may use")]
    UnknownPool { pool: String },
    #[error("pool `{pool}` takes {bytes} bytes, and may take at most {capacity}")]
    OverCapacity { pool: String, bytes: u64, capacity: u64 },
    #[error("the block of `{buffer}` has {bytes} bytes, and {step} needs {needed}")]
    Short { buffer: String, step: Step, bytes: u64, needed: u64 },
    #[error("`{buffer}`, live from {step}, is at offset {offset}, which is not a multiple of {alignment}")]
    Misaligned { buffer: String, step: Step, offset: u64, alignment: u64 },
    #[error("`{buffer}`, live from {step}, ends at offset {end}, past the {pool_bytes} bytes of pool `{pool}`")]
    PastTheEnd { buffer: String, step: Step, pool: String, end: u64, pool_bytes: u64 },
    #[error("`{first}` and `{second}` are both live in {step}, and both hold offset {offset} of pool `{pool}`")]
    Overlap { first: String, second: String, step: Step, pool: String, offset: u64 },
}

/// Finds the first way in which a plan is wrong.
pub fn check(problem: &Problem, plan: &Plan) -> Result<(), Violation> {
    let blocks = blocks_by_request(problem, plan)?;
    (0..blocks.len()).try_for_each(|index| check_block(problem, plan, index, blocks[index]))?;
    check_overlap(problem, &blocks)?;
    for (name, &bytes) in &plan.pools {
        let pool = problem.pools.iter().find(|pool| pool.name == *name);
        let pool = pool.ok_or_else(|| Violation::UnknownPool { pool: name.clone() })?;
        if let Some(capacity) = pool.capacity.filter(|capacity| bytes > *capacity) {
            return Err(Violation::OverCapacity { pool: name.clone(), bytes, capacity });
        }
    }
    Ok(())
}

fn first_step(problem: &Problem, request: usize) -> Step {
    let index = *problem.requests[request].live.start();
    Step { index, layer: problem.layers.get(index).cloned() }
}

fn blocks_by_request<'a>(problem: &Problem, plan: &'a Plan) -> Result<Vec<&'a Block>, Violation> {
    let indices: BTreeMap<_, _> = problem.requests.iter().map(|request| &request.name).zip(0..).collect();
    let mut blocks = vec![None; problem.requests.len()];
    for block in &plan.blocks {
        let buffer = || block.buffer.clone();
        let index: usize = *indices.get(&block.buffer).ok_or_else(|| Violation::UnknownBuffer { buffer: buffer() })?;
        if blocks[index].replace(block).is_some() {
            return Err(Violation::PlacedTwice { buffer: buffer() });
        }
    }
    let unplaced = |index: usize| Violation::Unplaced {
        buffer: problem.requests[index].name.clone(),
        step: first_step(problem, index),
    };
    blocks.into_iter().enumerate().map(|(index, block)| block.ok_or_else(|| unplaced(index))).collect()
}

fn check_block(problem: &Problem, plan: &Plan, index: usize, block: &Block) -> Result<(), Violation> {
    let request = &problem.requests[index];
    let step = first_step(problem, index);
    let Block { buffer, pool, offset, bytes } = block.clone();
    let Some(&pool_bytes) = plan.pools.get(&pool) else { return Err(Violation::UnknownPool { pool }) };
    if bytes < request.bytes {
        Err(Violation::Short { buffer, step, bytes, needed: request.bytes })
    } else if !offset.is_multiple_of(request.alignment.max(1)) {
        Err(Violation::Misaligned { buffer, step, offset, alignment: request.alignment })
    } else if offset.checked_add(bytes).is_none_or(|end| end > pool_bytes) {
        Err(Violation::PastTheEnd { buffer, step, pool, end: offset.saturating_add(bytes), pool_bytes })
    } else {
        Ok(())
    }
}

/// Goes through the steps with the live blocks in order of address, so that each is compared only with its neighbours.
fn check_overlap(problem: &Problem, blocks: &[&Block]) -> Result<(), Violation> {
    let requests = &problem.requests;
    let is_in_place = |old: usize, new: usize| {
        old < new
            && requests[new].may_overwrite.contains(&old)
            && requests[old].live.end() == requests[new].live.start()
            && requests[old].bytes >= requests[new].bytes
            && blocks[old].offset == blocks[new].offset
    };
    let key = |index: usize| (blocks[index].pool.as_str(), blocks[index].offset, index);
    let mut starts: Vec<_> = (0..blocks.len()).filter(|index| blocks[*index].bytes > 0).collect();
    starts.sort_by_key(|index| requests[*index].live.start());
    let mut live = BTreeSet::new();
    let mut ends = BTreeSet::new();
    for index in starts {
        let block = blocks[index];
        let step = *requests[index].live.start();
        while let Some(&(_, dead)) = ends.first().filter(|(last, _)| *last < step) {
            live.remove(&key(dead));
            ends.pop_first();
        }
        // Live blocks are apart, but for the two of a step in place. So the last two that start before this one's
        // end are the ones that reach furthest.
        let pool = block.pool.as_str();
        for &(_, start, other) in live.range((pool, 0, 0)..(pool, block.offset + block.bytes, 0)).rev().take(2) {
            if start + blocks[other].bytes > block.offset && !is_in_place(other, index) {
                return Err(Violation::Overlap {
                    first: requests[other].name.clone(),
                    second: requests[index].name.clone(),
                    step: first_step(problem, index),
                    pool: pool.into(),
                    offset: block.offset.max(start),
                });
            }
        }
        live.insert(key(index));
        ends.insert((*requests[index].live.end(), index));
    }
    Ok(())
}
