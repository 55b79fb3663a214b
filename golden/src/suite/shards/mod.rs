//! Suites and campaigns in parts, for several machines.

mod merge;
mod settings;

pub use self::merge::merge;
pub(super) use self::settings::settings;

/// The setting that is `true` if a campaign of so many cases ends with the first that fails.
pub const STOP_AT_FIRST: &str = "--stop-at-first";
