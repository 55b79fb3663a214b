//! Places items in a given order, each in the lowest gap of the first pool that has one.

use super::items::{Item, Items, Places};

/// With more pairs of buffers live together than this allows, the work would grow with the square of their number.
const MAX_PAIRS_PER_BUFFER: usize = 64;

/// An item that is live with another. A run in place may shrink as it goes, so the sizes are those of that time.
#[derive(Clone)]
struct Neighbour {
    item: usize,
    our_bytes: u64,
    their_bytes: u64,
}

pub(super) struct FirstFit<'a> {
    items: &'a [Item],
    /// Of every pool but the last, which has no bound.
    capacities: &'a [u64],
    neighbours: Vec<Vec<Neighbour>>,
}

impl<'a> FirstFit<'a> {
    /// `None` if too many buffers are live together.
    pub fn new(Items { items, buffers }: &'a Items, capacities: &'a [u64]) -> Option<Self> {
        let mut by_start: Vec<_> = buffers.iter().copied().filter(|(buffer, _)| buffer.bytes > 0).collect();
        by_start.sort_by_key(|(buffer, _)| buffer.first);
        let mut neighbours = vec![Vec::new(); items.len()];
        let mut pairs_left = MAX_PAIRS_PER_BUFFER * buffers.len();
        for (position, &(buffer, item)) in by_start.iter().enumerate() {
            let meeting = by_start[position + 1..].iter().take_while(|(later, _)| later.first <= buffer.last);
            for &(later, other) in meeting.filter(|(_, other)| *other != item) {
                pairs_left = pairs_left.checked_sub(1)?;
                neighbours[item].push(Neighbour { item: other, our_bytes: buffer.bytes, their_bytes: later.bytes });
                neighbours[other].push(Neighbour { item, our_bytes: later.bytes, their_bytes: buffer.bytes });
            }
        }
        Some(Self { items, capacities, neighbours })
    }

    /// The work of one call of [`Self::place`].
    pub fn visits(&self) -> usize {
        self.neighbours.iter().map(|others| 1 + others.len()).sum()
    }

    pub fn place(&self, order: &[usize]) -> Places {
        const NOWHERE: usize = usize::MAX;
        let mut places = vec![(NOWHERE, 0u64); self.items.len()];
        let mut barred = Vec::new();
        for &index in order {
            let item = &self.items[index];
            for pool in 0..=self.capacities.len() {
                barred.clear();
                for other in &self.neighbours[index] {
                    let (their_pool, start) = places[other.item];
                    if their_pool == pool {
                        barred.push(((start + 1).saturating_sub(other.our_bytes), start + other.their_bytes));
                    }
                }
                let offset = lowest_offset(item.alignment, &mut barred);
                if self.capacities.get(pool).is_none_or(|capacity| offset + item.bytes <= *capacity) {
                    places[index] = (pool, offset);
                    break;
                }
            }
        }
        places
    }
}

/// `barred` has the start and end of each range of offsets at which the item would overlap another.
fn lowest_offset(alignment: u64, barred: &mut [(u64, u64)]) -> u64 {
    barred.sort_unstable();
    let mut offset = 0;
    for &(start, end) in barred.iter() {
        if offset < start {
            break;
        }
        offset = offset.max(end.next_multiple_of(alignment));
    }
    offset
}
