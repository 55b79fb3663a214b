//! The arithmetic of clocks and counters, none of which goes tick by tick.

/// A quotient and a remainder. Nearly every dividend fits 64 bits, where division is several times as fast.
pub(super) fn divide(dividend: u128, divisor: u64) -> (u128, u64) {
    match u64::try_from(dividend) {
        Ok(small) if small < divisor => (0, small),
        Ok(small) => ((small / divisor).into(), small % divisor),
        Err(_) => (dividend / u128::from(divisor), (dividend % u128::from(divisor)) as u64),
    }
}

/// A peripheral's clock, in terms of the core's.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    own_hz: u64,
    core_hz: u64,
    /// The cycle from which it has had this rate, and how often it had ticked by then.
    origin: u64,
    earlier_ticks: u128,
}

impl Clock {
    pub fn new(own_hz: u64, core_hz: u64, origin: u64) -> Self {
        let (own_hz, core_hz) = if own_hz == core_hz { (1, 1) } else { (own_hz, core_hz) };
        Self { own_hz, core_hz, origin, earlier_ticks: 0 }
    }

    /// Counts from 0 again at this cycle.
    pub fn restart(&mut self, cycle: u64) {
        (self.origin, self.earlier_ticks) = (cycle, 0);
    }

    /// From this cycle on, ticks once in `divisor` cycles. If that is a change, a tick that is under way starts again.
    pub fn set_divisor(&mut self, divisor: u64, cycle: u64) {
        if (self.own_hz, self.core_hz) != (1, divisor) {
            *self = Self { own_hz: 1, core_hz: divisor, origin: cycle, earlier_ticks: self.ticks_at(cycle) };
        }
    }

    /// How often it has ticked by this cycle.
    pub fn ticks_at(self, cycle: u64) -> u128 {
        self.earlier_ticks + divide(u128::from(cycle - self.origin) * u128::from(self.own_hz), self.core_hz).0
    }

    /// The first cycle by which it has ticked this often, if cycles can be counted that far.
    pub fn cycle_of(self, ticks: u128) -> Option<u64> {
        let (whole, rest) =
            divide(ticks.saturating_sub(self.earlier_ticks).checked_mul(self.core_hz.into())?, self.own_hz);
        u64::try_from(whole).ok()?.checked_add((rest > 0).into())?.checked_add(self.origin)
    }
}

/// Makes one step of a counter from several ticks. Start a new one when the divisor changes.
#[derive(Clone, Copy, Default)]
pub(super) struct Prescaler {
    ticks_since_step: u64,
}

impl Prescaler {
    pub fn steps(&mut self, ticks: u128, divisor: u64) -> u128 {
        let (steps, rest) = divide(ticks + u128::from(self.ticks_since_step), divisor);
        self.ticks_since_step = rest;
        steps
    }

    /// How long it will take to make this many steps, which is at least 1.
    pub fn ticks_for(self, steps: u64, divisor: u64) -> u64 {
        steps * divisor - self.ticks_since_step
    }
}

/// When a counter that goes down to 0, and from there to `reload`, next goes from 1 to 0.
pub(super) fn steps_to_zero(value: u32, reload: u32) -> Option<u64> {
    if value > 0 { Some(value.into()) } else { (reload > 0).then(|| u64::from(reload) + 1) }
}

/// Steps such a counter, and says whether it went from 1 to 0.
pub(super) fn count_down(value: &mut u32, reload: u32, steps: u128) -> bool {
    let has_expired = steps_to_zero(*value, reload).is_some_and(|needed| steps >= needed.into());
    *value = match steps.checked_sub(u128::from(*value) + 1) {
        Some(since_reload) => reload - divide(since_reload, u64::from(reload) + 1).1 as u32,
        None => *value - steps as u32,
    };
    has_expired
}
