//! Gives a manifest's buffers their places: from its steps to the planner's problem, and from a plan to offsets.

use std::collections::{BTreeMap, BTreeSet};

use microrig_runtime::TensorType;
use microrig_runtime::manifest::{self, Buffer, Flow, Manifest, Storage};
use microrig_sim::Board;
use microrig_sim::support::grouped;

use super::{ARENA, Plan, Planner, Pool, Problem, Request, Violation, check, pools, search};

/// What a step asks of the memory plan.
#[derive(Default)]
pub(crate) struct Needs {
    /// The purpose and type of each buffer that it uses only while it runs.
    pub scratch: Vec<(String, TensorType)>,
    /// Its output, scratch and variable operands start at a multiple of this power of two, which is at most 8. With
    /// 0, each starts at a multiple of its element's size. Constants always do just that.
    pub alignment: u64,
    /// The positions of the operands that its output may start at the same address as, if it is no larger. The plan
    /// decides whether it does.
    pub overwritable: Vec<usize>,
}

/// What the user has said about the plan.
#[derive(Clone, Copy)]
pub(crate) struct Preferences<'a> {
    pub pools: &'a [Pool],
    pub planner: &'a Planner,
}

/// Why buffers could not be placed.
pub(crate) enum Refusal {
    /// A pool makes no sense for the board, or the pools are too small.
    Pools(String),
    /// The checker refused the user's plan.
    UsersPlan(Box<Violation>),
    /// The checker refused our own.
    OurPlan(Box<Violation>),
    /// The plan takes this many bytes, which is past the limit.
    TooLarge(u64),
}

/// Plans the pools, checks the plan, and writes it into the manifest. `needs` has an entry for each step.
pub(crate) fn place_buffers(
    manifest: &mut Manifest,
    needs: &[Needs],
    board: &Board,
    preferences: Preferences,
) -> Result<(Problem, Plan), Refusal> {
    let (mut problem, request_of) = planning_problem(manifest, needs);
    problem.pools = pools::resolve(preferences.pools, preferences.planner, board).map_err(Refusal::Pools)?;
    let plan = match preferences.planner {
        Planner::Search => search(&problem),
        Planner::Given(plan) => plan.clone(),
        Planner::Custom(planner) => planner(&problem),
    };
    check(&problem, &plan).map_err(|violation| match (preferences.planner, violation) {
        (Planner::Search, Violation::OverCapacity { pool, bytes, capacity }) if pool == ARENA => {
            Refusal::Pools(format!(
                "the best plan found needs an arena of {} bytes, and it may take {}; no plan's pools take less than {} \
             together; raise a bound, or add a pool",
                grouped(bytes),
                grouped(capacity),
                grouped(problem.lower_bound())
            ))
        }
        (Planner::Search, violation) => Refusal::OurPlan(Box::new(violation)),
        (_, violation) => Refusal::UsersPlan(Box::new(violation)),
    })?;
    if plan.bytes() > TensorType::MAX_BYTES as u64 {
        return Err(Refusal::TooLarge(plan.bytes()));
    }
    apply(&problem, &plan, &request_of, board, manifest);
    mark_steps_in_place(manifest, needs);
    Ok((problem, plan))
}

/// The problem, and each variable buffer's request in it. A buffer and its views have one request.
fn planning_problem(manifest: &Manifest, needs: &[Needs]) -> (Problem, Vec<Option<usize>>) {
    let mut requests = Vec::new();
    let mut request_of = Vec::new();
    let mut names = BTreeSet::new();
    for Buffer { name, tensor_type, storage, alias_of, .. } in &manifest.buffers {
        request_of.push(match (storage, alias_of) {
            (Storage::Constant(_), _) => None,
            (_, Some(viewed)) => request_of[*viewed],
            _ => {
                // A tensor of the model may have the name that we gave to some scratch.
                let mut name = name.clone();
                while !names.insert(name.clone()) {
                    name += &format!("#{}", requests.len());
                }
                let bytes = tensor_type.bytes() as u64;
                let alignment = tensor_type.dtype.bytes() as u64;
                requests.push(Request::new(&name, bytes, alignment, 0..=0));
                Some(requests.len() - 1)
            }
        });
    }

    let steps = manifest.steps.iter().enumerate();
    let uses = steps.flat_map(|(time, step)| step.buffers().map(move |buffer| (time, buffer)));
    let before = manifest.inputs.iter().map(|buffer| (0, *buffer));
    let kept_inputs: &[usize] = if manifest.keeps_inputs { &manifest.inputs } else { &[] };
    let kept = manifest.outputs.iter().chain(kept_inputs);
    let after = kept.map(|buffer| (manifest.steps.len(), *buffer));
    let mut lifetimes = BTreeMap::new();
    for (time, buffer) in before.chain(uses).chain(after) {
        if let Some(request) = request_of[buffer] {
            lifetimes.entry(request).or_insert((time, time)).1 = time;
        }
    }
    let flow = Flow::of(manifest);
    for (request, (first, last)) in lifetimes {
        requests[request].live = first..=flow.needed_until(first, last);
    }

    for (step, needs) in manifest.steps.iter().zip(needs) {
        for request in step.buffers().filter_map(|buffer| request_of[buffer]) {
            requests[request].alignment = needs.alignment.max(requests[request].alignment);
        }
        // The same memory may be a second operand too, perhaps as a view, and that one may be read in another order.
        let is_safe = |request: &usize| {
            let mut operands =
                step.inputs.iter().enumerate().filter(|(_, input)| request_of[**input] == Some(*request));
            operands.all(|(position, _)| needs.overwritable.contains(&position))
        };
        let offered = needs.overwritable.iter().filter_map(|position| request_of[step.inputs[*position]]);
        let offered: BTreeSet<_> = offered.filter(is_safe).collect();
        if let Some(output) = request_of[step.outputs[0]] {
            requests[output].may_overwrite.extend(offered);
        }
    }
    let layers = manifest.steps.iter().map(|step| manifest.buffers[step.outputs[0]].name.clone()).collect();
    (Problem { layers, ..Problem::new(requests) }, request_of)
}

/// Enters a checked plan's sizes and offsets.
fn apply(problem: &Problem, plan: &Plan, request_of: &[Option<usize>], board: &Board, manifest: &mut Manifest) {
    let size = |pool: &str| plan.pools.get(pool).copied().unwrap_or(0);
    (manifest.arena_bytes, manifest.arena_lower_bound_bytes) = (size(ARENA), problem.lower_bound());
    // In the order of their names, so that a plan alone decides the entry function's parameters.
    let names: BTreeSet<_> = problem.pools.iter().map(|pool| &*pool.name).filter(|name| *name != ARENA).collect();
    manifest.pools = names.iter().map(|name| manifest::Pool::new(name, size(name), board)).collect();
    let blocks: BTreeMap<_, _> = plan.blocks.iter().map(|block| (&block.buffer, block)).collect();
    for (buffer, request) in manifest.buffers.iter_mut().zip(request_of) {
        if let Some(block) = request.map(|request| blocks[&problem.requests[request].name]) {
            buffer.storage = match names.iter().position(|name| *name == block.pool) {
                Some(pool) => Storage::Pool { pool, offset: block.offset },
                None => Storage::Arena(block.offset),
            };
        }
    }
}

/// Tells a check which outputs the plan put over an operand.
fn mark_steps_in_place(manifest: &mut Manifest, needs: &[Needs]) {
    let Manifest { steps, buffers, .. } = manifest;
    for (step, needs) in steps.iter().zip(needs) {
        let output = step.outputs[0];
        let mut offered = needs.overwritable.iter().map(|position| step.inputs[*position]);
        if let Some(input) = offered.find(|input| buffers[*input].storage == buffers[output].storage) {
            buffers[output].alias_of = Some(input);
        }
    }
}
