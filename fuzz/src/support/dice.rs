//! Random choices that never fail: when the bytes run dry, each is its plainest.

use std::ops::RangeInclusive;

use arbitrary::Unstructured;

pub(crate) struct Dice<'a, 'b>(pub &'a mut Unstructured<'b>);

impl Dice<'_, '_> {
    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        // The bytes that a choice takes must not depend on the host's word size.
        let (low, high) = (*range.start() as u64, *range.end() as u64);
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
    pub fn stream(&mut self) -> Stream {
        Stream(self.0.arbitrary().unwrap_or(0))
    }
}

/// SplitMix64.
pub(crate) struct Stream(pub u64);

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(state: u64) -> u64 {
    let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

impl Stream {
    /// The stream of several numbers, which is unrelated to those of their neighbours.
    pub fn keyed(key: &[u64]) -> Self {
        Self(key.iter().fold(0, |state: u64, part| mix(state.wrapping_add(STEP) ^ part)))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STEP);
        mix(self.0)
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.bits() % count as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From -1 up to 1, exact as a `float32`.
    pub fn signed_unit(&mut self) -> f64 {
        (self.bits() >> 40) as f64 / f64::from(1 << 23) - 1.0
    }
}
