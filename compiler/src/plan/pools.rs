//! From the pools that a user asks for to those that a planner is given: each checked against the board, and bounded.

use std::collections::BTreeSet;

use microrig_runtime::manifest;
use microrig_sim::Board;
use microrig_sim::support::grouped;

use super::{ARENA, Planner, Pool};
use crate::c_names::identifier;

/// Each is a parameter of the entry function.
const MAX_POOLS: usize = 8;

/// The pools in order of preference, with the arena last.
pub(super) fn resolve(asked: &[Pool], planner: &Planner, board: &Board) -> Result<Vec<Pool>, String> {
    let mut pools = match planner {
        // A plan says which pools it uses, and how much of each.
        Planner::Given(plan) if asked.is_empty() => {
            let bound =
                |name, bytes| Some(manifest::Pool::room(board, name).map_or(bytes, |room| room.end - room.start));
            plan.pools.iter().map(|(name, bytes)| Pool::new(name, bound(name, *bytes))).collect()
        }
        _ => asked.to_vec(),
    };
    if !pools.iter().any(|pool| pool.name == ARENA) {
        pools.push(Pool::new(ARENA, None));
    }
    if pools.len() > MAX_POOLS {
        return Err(format!("a model has at most {MAX_POOLS} pools, the arena among them"));
    }
    pools.sort_by_key(|pool| pool.name == ARENA);
    let mut in_c = BTreeSet::new();
    for pool in &mut pools {
        let name = pool.name.clone();
        let refuse = |problem: String| format!("pool `{name}` {problem}");
        if name.is_empty() || name.contains(char::is_control) {
            return Err("a pool's name must be one line of text".into());
        }
        if !in_c.insert(identifier(&name).to_uppercase()) {
            return Err(refuse("is given twice, or has the same name in C as another; rename one".into()));
        }
        if name != ARENA {
            pool.capacity = Some(capacity(pool, board).map_err(refuse)?);
        }
    }
    Ok(pools)
}

fn capacity(pool: &Pool, board: &Board) -> Result<u64, String> {
    if pool.name == board.ram().name {
        return Err(format!("is the region that the arena lies in; to bound that, write {ARENA}=BYTES"));
    }
    match (manifest::Pool::room(board, &pool.name).map(|room| room.end - room.start), pool.capacity) {
        (Some(room), Some(asked)) if asked > room => Err(format!(
            "cannot have {} bytes, since that region of {} has room for {}",
            grouped(asked),
            board.name(),
            grouped(room)
        )),
        (room, asked) => asked.or(room).ok_or_else(|| {
            let regions: Vec<_> = manifest::Pool::regions(board).map(|(name, _)| format!("`{name}`")).collect();
            let others = if regions.is_empty() { String::new() } else { format!(", or use {}", regions.join(" or ")) };
            format!("is no RAM region of {}; give its size, as {}=BYTES{others}", board.name(), pool.name)
        }),
    }
}
