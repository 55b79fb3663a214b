//! The values that several commands' flags take.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::ValueEnum;
use microrig::Tolerance;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Abi {
    /// Plain C arguments
    C,
    /// TVM's packed call
    Packed,
}

pub(super) fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0).ok_or("give a number that is 0 or more")
}

/// The tolerance that --rtol and --atol give, if either is there.
pub fn tolerance_of(relative: Option<f64>, absolute: Option<f64>) -> Option<Tolerance> {
    relative.or(absolute)?;
    Some(Tolerance { relative: relative.unwrap_or(0.0), absolute: absolute.unwrap_or(0.0) })
}

pub(super) fn jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().ok().filter(|jobs: &NonZeroUsize| jobs.get() <= 1024).ok_or("give a number from 1 to 1024")
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a number of seconds above 0")
}
