//! Judges a plan, and the checker too, by comparing every pair of buffers.

use microrig_compiler::plan::{self, Block, Plan, Pool, Request};

use super::{Move, Problem};
use crate::Failure;
use crate::support::trace::{Trace, require};

fn is_offered(requests: &[Request], old: usize, new: usize) -> bool {
    let theirs = &requests[old];
    let ours = &requests[new];
    ours.may_overwrite.contains(&old) && theirs.live.end() == ours.live.start() && theirs.bytes >= ours.bytes
}

/// The buffers that are live with one, and that hold some byte of this block.
fn overlapping_buffers(requests: &[Request], plan: &Plan, index: usize, block: &Block) -> Vec<usize> {
    let ours = &requests[index].live;
    let end = block.offset + block.bytes;
    let collides = |number: &usize| {
        let other = &plan.blocks[*number];
        let theirs = &requests[*number].live;
        *number != index
            && block.offset.max(other.offset) < end.min(other.offset + other.bytes)
            && ours.clone().any(|step| theirs.contains(&step))
            && other.pool == block.pool
    };
    (0..requests.len()).filter(collides).collect()
}

/// What is wrong with a buffer's block, with all the others where the plan has them.
fn flaw(requests: &[Request], plan: &Plan, index: usize) -> Option<&'static str> {
    let request = &requests[index];
    let block = &plan.blocks[index];
    let is_in_place = |other: usize| {
        plan.blocks[other].offset == block.offset && is_offered(requests, other.min(index), other.max(index))
    };
    if block.bytes < request.bytes {
        Some("a short block")
    } else if !block.offset.is_multiple_of(request.alignment) {
        Some("a misaligned buffer")
    } else if plan.pools.get(&block.pool).is_none_or(|bytes| block.offset + block.bytes > *bytes) {
        Some("a buffer past its pool")
    } else {
        (!overlapping_buffers(requests, plan, index, block).into_iter().all(is_in_place)).then_some("an overlap")
    }
}

fn state(problem: &Problem) -> plan::Problem {
    let requests = problem.buffers.iter().enumerate().map(|(index, buffer)| {
        let first = usize::from(buffer.first_step);
        let live = first..=first + usize::from(buffer.more_steps);
        let mut request = Request::new(&index.to_string(), buffer.bytes, buffer.alignment, live);
        request.may_overwrite.extend(buffer.overwrites.and_then(|back| index.checked_sub(back.max(1).into())));
        request
    });
    let mut stated = plan::Problem::new(requests.collect());
    let pools =
        problem.pools.iter().enumerate().map(|(index, bytes)| Pool::new(&format!("pool {index}"), Some(*bytes)));
    stated.pools.splice(..0, pools);
    stated
}

pub fn check(case: &Problem, trace: &mut Trace) -> Result<(), Failure> {
    let problem = state(case);
    let requests = &problem.requests;
    let plan = plan::search(&problem);
    for block in &plan.blocks {
        trace.number(block.offset);
    }
    for bytes in plan.pools.values() {
        trace.number(*bytes);
    }

    let is_whole = plan.blocks.iter().map(|block| &block.buffer).eq(requests.iter().map(|request| &request.name));
    require!(is_whole, "the plan leaves a buffer out", "{plan:?}");
    for index in 0..requests.len() {
        if let Some(flaw) = flaw(requests, &plan, index) {
            return Err(Failure::new(format!("the plan has {flaw}"), format!("buffer {index} in {plan:?}")));
        }
    }
    check_size(&problem, &plan, trace)?;
    check_gaps(requests, &plan, trace)?;
    let verdict = plan::check(&problem, &plan);
    require!(verdict.is_ok(), "the checker refuses a sound plan", "{verdict:?} for {plan:?}");
    require!(plan::search(&problem) == plan, "a second plan differs", "the first is {plan:?}");
    let stored = Plan::from_json(&plan.to_json(&problem), "the plan");
    require!(stored.as_ref().ok() == Some(&plan), "a plan changes when it is stored", "{plan:?} becomes {stored:?}");
    if requests.is_empty() {
        return Ok(());
    }
    case.moves.iter().try_for_each(|change| check_checker(&problem, plan.clone(), change, trace))
}

fn check_size(problem: &plan::Problem, plan: &Plan, trace: &mut Trace) -> Result<(), Failure> {
    for Pool { name, capacity, .. } in &problem.pools {
        let ends = plan.blocks.iter().filter(|block| block.pool == *name).map(|block| block.offset + block.bytes);
        let end = ends.max().unwrap_or(0);
        require!(plan.pools.get(name) == Some(&end), "a pool is larger than its buffers", "`{name}` in {plan:?}");
        require!(capacity.is_none_or(|capacity| end <= capacity), "a pool is past its bound", "`{name}` in {plan:?}");
    }
    trace.cover("pools in use", &plan.pools.values().filter(|bytes| **bytes > 0).count().to_string());

    let requests = &problem.requests;
    let live_in = |step: usize| {
        let is_free =
            |new: usize| *requests[new].live.start() == step && (0..new).any(|old| is_offered(requests, old, new));
        let live = (0..requests.len()).filter(|index| requests[*index].live.contains(&step) && !is_free(*index));
        live.map(|index| requests[index].bytes).sum()
    };
    let steps = requests.iter().flat_map(|request| [*request.live.start(), request.live.start() + 1]);
    let (peak, bound): (u64, _) = (steps.map(live_in).max().unwrap_or(0), problem.lower_bound());
    require!(bound == peak, "the lower bound is wrong", "it is {bound}, and at most {peak} bytes are live");
    require!(plan.bytes() >= bound, "the plan is below the lower bound", "it is {bound} for {plan:?}");
    trace.cover("arena", if plan.bytes() == peak { "at the lower bound" } else { "above the lower bound" });
    Ok(())
}

/// The lowest place for a buffer is at the start of its pool, or just after another.
fn check_gaps(requests: &[Request], plan: &Plan, trace: &mut Trace) -> Result<(), Failure> {
    for (index, (request, block)) in requests.iter().zip(&plan.blocks).enumerate() {
        // Buffers that overwrite each other move together, even if one is empty.
        let is_tied = |other: usize| {
            is_offered(requests, other.min(index), other.max(index)) && plan.blocks[other].offset == block.offset
        };
        if (0..requests.len()).any(is_tied) {
            trace.cover("buffer", "in place");
            continue;
        }
        let ends = plan.blocks.iter().map(|other| (other.offset + other.bytes).next_multiple_of(request.alignment));
        let mut moved = block.clone();
        let gap = ends.chain([0]).filter(|place| *place < block.offset).find(|place| {
            moved.offset = *place;
            overlapping_buffers(requests, plan, index, &moved).is_empty()
        });
        require!(gap.is_none(), "the plan leaves a gap unused", "buffer {index} fits at {gap:?} in {plan:?}");
    }
    Ok(())
}

fn check_checker(problem: &plan::Problem, mut plan: Plan, change: &Move, trace: &mut Trace) -> Result<(), Failure> {
    let [buffer, beside] = [change.buffer, change.beside].map(|choice| usize::from(choice) % plan.blocks.len());
    let beside = plan.blocks[beside].clone();
    let block = &mut plan.blocks[buffer];
    let edge = beside.offset + if change.at_its_end { beside.bytes } else { 0 };
    (block.pool, block.offset) = (beside.pool, edge.saturating_add_signed(change.distance.into()));
    block.bytes = block.bytes.saturating_add_signed(change.growth.into());
    let flaw = flaw(&problem.requests, &plan, buffer);
    let verdict = plan::check(problem, &plan);
    trace.cover("changed plan", flaw.unwrap_or("no flaw"));
    match flaw {
        Some(flaw) => {
            require!(verdict.is_err(), format!("the checker accepts {flaw}"), "buffer {buffer} in {plan:?}");
        }
        None => {
            require!(verdict.is_ok(), "the checker refuses a sound plan", "{verdict:?} for {plan:?}");
        }
    }
    Ok(())
}
