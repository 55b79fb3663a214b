//! What the built-in planner places: buffers, with those that work in place merged into one item.

use super::Problem;

/// Sizes and alignments are cut to this, so that no sum overflows. The checker refuses what comes of a larger one.
pub(super) const MAX_BYTES: u64 = 1 << 38;
pub(super) const UNBOUNDED: u64 = 1 << 62;

/// A buffer, or a run of buffers that each overwrite the one before.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub bytes: u64,
    pub alignment: u64,
    pub first: usize,
    pub last: usize,
}

pub(super) struct Items {
    pub items: Vec<Item>,
    /// Each request by itself, and the index of its item.
    pub buffers: Vec<(Item, usize)>,
}

/// A pool's index and an offset, for each item.
pub(super) type Places = Vec<(usize, u64)>;

/// The items, when the steps that `is_wanted` picks work in place if they can.
pub(super) fn merge(problem: &Problem, is_wanted: impl Fn(usize) -> bool) -> Items {
    let mut items = Vec::<Item>::new();
    let mut buffers = Vec::<(Item, usize)>::new();
    // For each item, its latest request, and the step in which that took over.
    let mut holders: Vec<(usize, Option<usize>)> = Vec::new();
    for (index, request) in problem.requests.iter().enumerate() {
        let bytes = request.bytes.min(MAX_BYTES);
        let alignment = request.alignment.clamp(1, MAX_BYTES);
        let first = *request.live.start();
        let last = *request.live.end().max(request.live.start());
        let buffer = Item { bytes, alignment, first, last };
        let is_free = |&(other, item): &(usize, usize)| {
            let (holder, since) = holders[item];
            let theirs = items[item].alignment;
            holder == other && since != Some(first) && theirs.max(alignment).is_multiple_of(theirs.min(alignment))
        };
        let offered = problem.overwritable(index).map(|other| (other, buffers[other].1));
        match offered.filter(is_free).min_by_key(|(_, item)| items[*item].bytes) {
            Some((_, item)) if is_wanted(first) => {
                items[item] = Item { last, alignment: alignment.max(items[item].alignment), ..items[item] };
                holders[item] = (index, Some(first));
                buffers.push((buffer, item));
            }
            _ => {
                buffers.push((buffer, items.len()));
                items.push(buffer);
                holders.push((index, None));
            }
        }
    }
    Items { items, buffers }
}
