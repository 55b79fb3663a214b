//! Which cases a campaign runs.

use std::ops::Range;
use std::time::Duration;

use microrig_golden::suite::Shard;

/// When a campaign ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Length {
    /// After this many cases, over all its shards.
    Cases(u64),
    /// With the batches that are under way after this long.
    Time(Duration),
}

/// Shards split a count of cases evenly. With no count to split, they take batches in turn.
pub struct Batches {
    indices: Range<u64>,
    batch: u64,
    stride: u64,
    time: Option<Duration>,
}

impl Batches {
    pub fn new(length: Length, shard: Option<Shard>, batch: u64) -> Self {
        let Shard { number, count, .. } = shard.unwrap_or(Shard::WHOLE);
        match length {
            Length::Cases(cases) => {
                let edge = |shards: u64| (u128::from(cases) * u128::from(shards) / u128::from(count)) as u64;
                Self { indices: edge(number - 1)..edge(number), batch, stride: 1, time: None }
            }
            Length::Time(time) => {
                Self { indices: (number - 1).saturating_mul(batch)..u64::MAX, batch, stride: count, time: Some(time) }
            }
        }
    }

    pub fn is_out_of_time(&self, elapsed: Duration) -> bool {
        self.time.is_some_and(|time| elapsed >= time)
    }

    /// The indices of this shard's batch at a position, unless it has ended before that.
    pub fn batch(&self, position: u64) -> Option<Range<u64>> {
        let number = position.checked_mul(self.stride)?.checked_add(self.indices.start / self.batch)?;
        let start = number.checked_mul(self.batch)?;
        let indices = start.max(self.indices.start)..start.saturating_add(self.batch).min(self.indices.end);
        (!indices.is_empty()).then_some(indices)
    }

    /// The part that is done, from 0 to 1.
    pub fn progress(&self, cases: u64, elapsed: Duration) -> f64 {
        let by_count = cases as f64 / (self.indices.end - self.indices.start) as f64;
        self.time.map_or(by_count, |time| elapsed.div_duration_f64(time)).min(1.0)
    }
}
