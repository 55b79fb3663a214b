//! Random choices that never fail: when the bytes run dry, each is its plainest.

use std::ops::RangeInclusive;

use arbitrary::Unstructured;
use microrig_sim::support::Random;

pub(crate) struct Dice<'a, 'b>(pub &'a mut Unstructured<'b>);

impl Dice<'_, '_> {
    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        // The bytes that a choice takes must not depend on the host's word size.
        let low = *range.start() as u64;
        let high = *range.end() as u64;
        self.0.int_in_range(low..=high).unwrap_or(low) as usize
    }

    pub fn signed(&mut self, range: RangeInclusive<i32>) -> i32 {
        self.0.int_in_range(range.clone()).unwrap_or(*range.start())
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.within(1..=count) == count
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() - 1)].clone()
    }

    /// A source of more values than there are bytes for.
    pub fn stream(&mut self) -> Random {
        Random::new(self.0.arbitrary().unwrap_or(0))
    }
}
