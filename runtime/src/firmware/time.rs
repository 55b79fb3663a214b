//! Spans of simulated time: as people write them, and in a core's cycles.

use std::time::Duration;

/// Each unit, and how many decimal places it has down to a nanosecond.
const UNITS: [(&str, usize); 4] = [("ms", 6), ("us", 3), ("µs", 3), ("s", 9)];

/// Reads such as `2s`, `1.5s`, `10ms` or `50us`.
#[doc(hidden)]
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (number, places) = UNITS.iter().find_map(|(unit, places)| Some((text.trim().strip_suffix(unit)?, *places)))?;
    let number = number.trim_end();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_number = format!("{whole}{fraction}").bytes().all(|byte| byte.is_ascii_digit());
    if !is_number || whole.len() + fraction.len() == 0 || fraction.len() > places {
        return None;
    }
    format!("{whole}{fraction:0<places$}").parse().ok().map(Duration::from_nanos)
}

/// The cycles after which at least this much time has passed.
pub(super) fn cycles_in(time: Duration, clock_hz: u64) -> u64 {
    u64::try_from(time.as_nanos().saturating_mul(clock_hz.into()).div_ceil(1_000_000_000)).unwrap_or(u64::MAX)
}
