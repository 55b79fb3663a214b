//! The order and the length of the cores' turns, which depend on nothing but a seed and what the cores have done.

use microrig_sim::support::Random;

/// Just after a barrier, turns are at most this many instructions, so that short code is finely interleaved.
const SHORT_TURN: u64 = 32;
/// They then grow with the work done, so that long code pays for few switches.
const LONG_TURN: u64 = 1 << 20;

pub(super) struct Schedule(Random);

impl Schedule {
    pub fn new(seed: u64) -> Self {
        Self(Random::new(seed))
    }

    /// Every core once, so that none is starved by one that spins.
    pub fn round(&mut self, cores: usize) -> Vec<usize> {
        self.0.shuffled((0..cores).collect())
    }

    /// The length of a turn for a core that has run this many instructions since the last barrier.
    pub fn turn(&mut self, done: u64) -> u64 {
        1 + self.0.bits() % done.saturating_mul(2).clamp(SHORT_TURN, LONG_TURN)
    }
}
