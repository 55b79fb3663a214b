//! The built-in planner: a few quick layouts, and then a seeded search for a better order, until one is at the lower
//! bound. Each stage's work is limited by the number of buffers, never by time.

use std::cmp::Reverse;

use microrig_sim::support::Random;

use super::first_fit::FirstFit;
use super::items::{Item, Items, MAX_BYTES, Places, UNBOUNDED, merge};
use super::sweep::{Direction, sweep};
use super::{Plan, Problem};

const BISECTIONS: usize = 10;
/// The search for an order makes about this many visits to buffers, within the limits on its rounds.
const VISITS: usize = 2_000_000;
const MIN_ROUNDS: usize = 16;
const MAX_ROUNDS: usize = 200;

/// Plans a problem. The same problem always gets the same plan.
///
/// It keeps within the capacity of every pool but the last, and makes the last as small as it can. If that is still
/// too large, [`check`](super::check) says so.
pub fn search(problem: &Problem) -> Plan {
    let Some((_, preferred)) = problem.pools.split_last() else { return Plan::default() };
    let capacities: Vec<_> = preferred.iter().map(|pool| pool.capacity.unwrap_or(UNBOUNDED).min(UNBOUNDED)).collect();
    let fits_the_first = |bytes: u64| capacities.first().is_none_or(|capacity| bytes <= *capacity);
    let in_one_pool = fits_the_first(problem.lower_bound()).then(|| place_requests(problem, &[]));
    let (places, _) =
        in_one_pool.filter(|(_, bytes)| fits_the_first(*bytes)).unwrap_or_else(|| place_requests(problem, &capacities));
    let mut plan = Plan::default();
    plan.pools.extend(problem.pools.iter().map(|pool| (pool.name.clone(), 0)));
    for (request, (pool, offset)) in problem.requests.iter().zip(places) {
        plan.place(request, &problem.pools[pool].name, offset);
    }
    plan
}

/// A place for each request in pools of these capacities and then one more, and the size of that one.
fn place_requests(problem: &Problem, capacities: &[u64]) -> (Places, u64) {
    let bound = problem.lower_bound().min(UNBOUNDED);
    let goal = capacities.iter().fold(bound, |left, capacity| left.saturating_sub(*capacity));
    let attempt = |items: &Items| {
        let Search { best, bytes, .. } = Search::run(items, capacities, goal);
        (items.buffers.iter().map(|(_, item)| best[*item]).collect(), bytes)
    };
    let eager = merge(problem, |_| true);
    let found: (Places, u64) = attempt(&eager);
    if found.1 <= goal {
        return found;
    }
    // Working in place ties two buffers to one offset, so it can cost more than it saves where memory is not short.
    let live_bytes = live_bytes(problem);
    let sparing = merge(problem, |step| live_bytes(step) > bound);
    let other = (sparing.items.len() > eager.items.len()).then(|| attempt(&sparing));
    other.filter(|other| other.1 < found.1).unwrap_or(found)
}

/// The bytes that are live in a step if nothing works in place.
fn live_bytes(problem: &Problem) -> impl Fn(usize) -> u64 {
    let totals = |mut events: Vec<(usize, u64)>| {
        events.sort_unstable();
        for index in 1..events.len() {
            events[index].1 += events[index - 1].1;
        }
        events
    };
    let sized = problem.requests.iter().map(|request| (&request.live, request.bytes.min(MAX_BYTES)));
    let begun = totals(sized.clone().map(|(live, bytes)| (*live.start(), bytes)).collect());
    let ended = totals(sized.map(|(live, bytes)| (*live.end(), bytes)).collect());
    move |step| {
        let begun = begun[..begun.partition_point(|(first, _)| *first <= step)].last();
        let ended = ended[..ended.partition_point(|(last, _)| *last < step)].last();
        begun.map_or(0, |(_, total)| *total).saturating_sub(ended.map_or(0, |(_, total)| *total))
    }
}

struct Search<'a> {
    items: &'a [Item],
    capacities: &'a [u64],
    /// Absent if too many items are live together for it to be quick.
    first_fit: Option<FirstFit<'a>>,
    /// The last pool cannot be smaller than this.
    goal: u64,
    best: Places,
    /// The size of the last pool in `best`.
    bytes: u64,
}

impl<'a> Search<'a> {
    fn run(merged: &'a Items, capacities: &'a [u64], goal: u64) -> Self {
        let items = &merged.items[..];
        let first_fit = FirstFit::new(merged, capacities);
        let roomiest = capacities.iter().copied().max().unwrap_or(0);
        let goal = items.iter().map(|item| item.bytes).filter(|bytes| *bytes > roomiest).fold(goal, u64::max);
        let mut search = Self { items, capacities, first_fit, goal, best: Vec::new(), bytes: u64::MAX };
        for stage in [Self::try_orders, Self::try_sweeps, Self::improve_order] {
            if search.bytes > goal {
                stage(&mut search);
            }
        }
        search
    }

    /// Where an item ends, if it is in the last pool.
    fn end(&self, places: &Places, index: usize) -> u64 {
        let (pool, offset) = places[index];
        if pool == self.capacities.len() { offset + self.items[index].bytes } else { 0 }
    }

    fn consider(&mut self, places: &Places) {
        let bytes = (0..places.len()).map(|index| self.end(places, index)).max().unwrap_or(0);
        if bytes < self.bytes {
            (self.best, self.bytes) = (places.clone(), bytes);
        }
    }

    fn first_fit_sorted_by<K: Ord>(&self, key: impl Fn(usize) -> K) -> Option<Places> {
        let mut order: Vec<_> = (0..self.items.len()).collect();
        order.sort_by_key(|index| key(*index));
        Some(self.first_fit.as_ref()?.place(&order))
    }

    /// The largest first; the largest in bytes times steps; the longest lived; the earliest.
    fn try_orders(&mut self) {
        let weights: [fn(&Item) -> u64; 4] = [
            |item| item.bytes,
            |item| item.bytes.saturating_mul(((item.last - item.first) as u64).saturating_add(1)),
            |item| (item.last - item.first) as u64,
            |_| 0,
        ];
        for weight in weights {
            let places =
                self.first_fit_sorted_by(|index| (Reverse(weight(&self.items[index])), self.items[index].first));
            if let Some(places) = &places {
                self.consider(places);
            }
        }
    }

    /// Whether a sweep in either direction keeps the last pool within this size.
    fn try_sweep(&mut self, bytes: u64) -> bool {
        let capacities = [self.capacities, &[bytes]].concat();
        let mut directions = [Direction::Forward, Direction::Backward].into_iter();
        let Some(places) = directions.find_map(|direction| sweep(self.items, &capacities, direction)) else {
            return false;
        };
        // Letting each item sink, the lowest first, closes the gaps that the sweep left.
        self.consider(&self.first_fit_sorted_by(|index| places[index]).unwrap_or(places));
        true
    }

    fn try_sweeps(&mut self) {
        if self.try_sweep(self.goal) {
            return;
        }
        self.try_sweep(UNBOUNDED);
        let mut too_small = self.goal;
        for _ in 0..BISECTIONS {
            let middle = too_small.midpoint(self.bytes);
            if middle > too_small && !self.try_sweep(middle) {
                too_small = middle;
            }
        }
    }

    /// Some order makes first fit give the best layout. Each round moves the items that ended too high to earlier
    /// turns, all along the model at once, so a deep model needs no more rounds than a shallow one.
    fn improve_order(&mut self) {
        let Some(visits) = self.first_fit.as_ref().map(FirstFit::visits) else { return };
        let rounds = (VISITS / visits.max(1)).clamp(MIN_ROUNDS, MAX_ROUNDS);
        let mut random = Random::new(0);
        let mut places = Places::new();
        let mut turns = Vec::new();
        for round in 0..rounds {
            // The goal may be out of reach, so every other stretch of rounds aims only to beat the best.
            let stretch = round / (rounds / 8);
            let position = round % (rounds / 8);
            let limit = if stretch.is_multiple_of(2) { self.goal } else { self.bytes - 1 };
            if position == 0 {
                places = self.best.clone();
                turns = spaced_ranks(&places);
            }
            for (index, turn) in turns.iter_mut().enumerate() {
                if self.end(&places, index) > limit {
                    *turn = random.bits() % (*turn + 1);
                }
            }
            turns = spaced_ranks(&turns);
            places = self.first_fit_sorted_by(|index| turns[index]).expect("first fit is there");
            self.consider(&places);
            if self.bytes <= self.goal {
                return;
            }
        }
    }
}

/// A number for each key that keeps their order, with room between and before them.
fn spaced_ranks(keys: &[impl Ord]) -> Vec<u64> {
    let mut order: Vec<_> = (0..keys.len()).collect();
    order.sort_by_key(|index| &keys[*index]);
    let mut turns = vec![0; keys.len()];
    for (rank, index) in (1..).zip(order) {
        turns[index] = rank << 8;
    }
    turns
}
