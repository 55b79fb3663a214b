//! Places items in the order of time, as an allocator would that knew when each block is freed. Each takes the
//! tightest gap, at the end whose neighbour stays longer. A chain of layers so alternates between a pool's two ends,
//! which meets the lower bound. It is quick however many items are live together.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{Item, Places, UNBOUNDED};

/// How many gaps to try that alignment may make too small, before taking one that is sure to do.
const DOUBTFUL_GAPS: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Forward,
    Backward,
}

/// `None` if an item finds no room in pools of these capacities.
pub(super) fn sweep(items: &[Item], capacities: &[u64], direction: Direction) -> Option<Places> {
    let turned = |item: &Item| match direction {
        Direction::Forward => *item,
        Direction::Backward => Item { first: usize::MAX - item.last, last: usize::MAX - item.first, ..*item },
    };
    let mut order: Vec<_> = items.iter().map(turned).zip(0..).filter(|(item, _)| item.bytes > 0).collect();
    order.sort_by_key(|(item, _)| (item.first, usize::MAX - item.last));
    let mut spaces: Vec<_> = capacities.iter().map(|capacity| Space::new(*capacity)).collect();
    let mut places = vec![(0, 0); items.len()];
    let mut ends = BTreeSet::<(usize, usize)>::new();
    for (item, index) in order {
        while let Some(&(_, dead)) = ends.first().filter(|(last, _)| *last < item.first) {
            let (pool, offset): (usize, u64) = places[dead];
            spaces[pool].free(offset);
            ends.pop_first();
        }
        places[index] = spaces.iter_mut().enumerate().find_map(|(pool, space)| Some((pool, space.take(&item)?)))?;
        ends.insert((item.last, index));
    }
    Some(places)
}

/// One pool at one moment.
struct Space {
    capacity: u64,
    /// By its offset, each block's end and last step.
    blocks: BTreeMap<u64, (u64, usize)>,
    /// The size and offset of each gap.
    gaps: BTreeSet<(u64, u64)>,
}

impl Space {
    fn new(capacity: u64) -> Self {
        Self { capacity, blocks: BTreeMap::new(), gaps: BTreeSet::from([(capacity, 0)]) }
    }

    fn take(&mut self, item: &Item) -> Option<u64> {
        let fits = |(size, start): &&(u64, u64)| start.next_multiple_of(item.alignment) + item.bytes <= start + size;
        let doubtful = self.gaps.range((item.bytes, 0)..).take(DOUBTFUL_GAPS);
        let &(size, start) = doubtful.chain(self.gaps.range((item.bytes + item.alignment - 1, 0)..)).find(fits)?;
        let end = start + size;
        let below = self.blocks.range(..start).next_back().map_or(usize::MAX, |(_, (_, last))| *last);
        let ceiling = if self.capacity == UNBOUNDED { 0 } else { usize::MAX };
        let above = self.blocks.get(&end).map_or(ceiling, |(_, last)| *last);
        let offset = if above > below {
            (end - item.bytes) / item.alignment * item.alignment
        } else {
            start.next_multiple_of(item.alignment)
        };
        self.gaps.remove(&(size, start));
        let rests = [(offset - start, start), (end - offset - item.bytes, offset + item.bytes)];
        self.gaps.extend(rests.into_iter().filter(|(size, _)| *size > 0));
        self.blocks.insert(offset, (offset + item.bytes, item.last));
        Some(offset)
    }

    fn free(&mut self, offset: u64) {
        let (end, _) = self.blocks.remove(&offset).expect("each block is freed once");
        let below = self.blocks.range(..offset).next_back().map_or(0, |(_, (end, _))| *end);
        let above = self.blocks.range(offset..).next().map_or(self.capacity, |(start, _)| *start);
        self.gaps.remove(&(offset - below, below));
        self.gaps.remove(&(above - end, end));
        self.gaps.insert((above - below, below));
    }
}
