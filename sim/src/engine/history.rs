//! What is known of the code that has run, and when that makes it worth translating.
//!
//! The rule is that of renting skis: pay for a translation once the time lost without it equals its price. Costs are
//! rough nanoseconds on a recent host. They decide only how fast a program runs, never what it does.

/// Running an instruction on Unicorn, and starting a block there.
const INSTRUCTION: i64 = 3;
const BLOCK: i64 = 8;
/// An access that Unicorn checks to the byte.
pub(super) const CHECKED_ACCESS: i64 = 40;
/// An instruction on Unicorn, while each has a hook.
pub(super) const HOOKED_INSTRUCTION: i64 = 15;
/// Passing over a probe, as Unicorn does with all of them when one fires.
pub(super) const WALKED_PROBE: i64 = 3;
/// Unicorn's translating an instruction again, because its block has been given a probe.
pub(super) const PROBED_INSTRUCTION: i64 = 3_000;
/// Stopping Unicorn for an instruction that it lacks. Each such is a block of its own, so it is counted many times over,
/// as it will be translated with its neighbours.
pub(super) const LACKED_INSTRUCTION: i64 = 25_000;
/// Passing the machine to Unicorn and back.
pub(super) const HAND_OVER: i64 = 700;
/// The same where it is rare, and so finds the host's caches cold, with the way back to hot code.
const RARE_HAND_OVER: i64 = 2_500;
/// Jumping from one region to another, and merging some regions into one.
const LINKED_JUMP: i64 = 6;
const MERGED_REGION: i64 = 2_000_000;
/// Translating an instruction, and starting on a region.
const TRANSLATED_INSTRUCTION: i64 = 10_000;
const TRANSLATED_REGION: i64 = 200_000;
/// About how many warm instructions are translated with a hot block.
const NEIGHBOURS: i64 = 50;
/// They have lost time on Unicorn too, so the hot block waits to lose only this part of the price.
const OWN_SHARE: i64 = 3;

/// The cost of running a block once on Unicorn.
pub(super) fn block_cost(instructions: usize) -> i64 {
    BLOCK + INSTRUCTION * instructions as i64
}

/// When code counts as hot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Threshold {
    Never,
    /// When translating it is likely to pay.
    Payback,
    /// After this many runs, and then whatever it costs. This is for testing the native tier.
    Runs(u32),
}

impl Threshold {
    /// The time that a block spends on Unicorn before it is hot.
    pub(super) fn patience(self, instructions: usize) -> i64 {
        match self {
            Self::Never => i64::MAX,
            Self::Payback => {
                (TRANSLATED_REGION + TRANSLATED_INSTRUCTION * (instructions as i64 + NEIGHBOURS)) / OWN_SHARE
            }
            Self::Runs(runs) => i64::from(runs) * block_cost(instructions),
        }
    }

    /// How often host code may leave for one address before that is translated too.
    pub(super) fn hand_overs(self) -> u32 {
        match self {
            Self::Never => u32::MAX,
            Self::Payback => (TRANSLATED_REGION / RARE_HAND_OVER) as u32,
            Self::Runs(runs) => runs,
        }
    }

    /// How often a region is entered before it is merged with its neighbours.
    pub(super) fn entries_until_busy(self) -> u32 {
        match self {
            Self::Never | Self::Payback => (MERGED_REGION / LINKED_JUMP) as u32,
            Self::Runs(runs) => 40 << runs,
        }
    }

    /// Whether a neighbour of hot code should be translated with it. If it is not, each of its runs costs a hand-over.
    pub(super) fn is_warm(self, runs: u64, instructions: usize) -> bool {
        match self {
            Self::Never => false,
            Self::Payback => runs >= (TRANSLATED_INSTRUCTION / RARE_HAND_OVER / 2) as u64 * instructions as u64,
            Self::Runs(_) => runs > 0,
        }
    }
}

/// What Unicorn has seen of the code.
pub(super) trait History {
    /// How often a block has started at this address.
    fn runs(&self, address: u64) -> u64;

    /// Some of the places that the indirect branch at this address has gone to.
    fn targets(&self, branch: u64) -> Vec<u64>;
}
