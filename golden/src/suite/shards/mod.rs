//! Suites and campaigns in parts, for several machines.

mod merge;

pub use self::merge::merge;
pub use crate::report::{Shard, ShardRecord};

/// The setting that is `true` if a campaign of so many cases ends with the first that fails.
pub const STOP_AT_FIRST: &str = "--stop-at-first";
