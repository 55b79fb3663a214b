//! SysTick, the timer of every Cortex-M core.

use super::Store;
use crate::Board;

const CSR: u32 = 0xE000_E010;
const RVR: u32 = 0xE000_E014;
const CVR: u32 = 0xE000_E018;

const ENABLE: u32 = 1;
const INTERRUPTS: u32 = 1 << 1;
const CORE_CLOCK: u32 = 1 << 2;
const COUNT_FLAG: u32 = 1 << 16;
const NO_REFERENCE_CLOCK: u32 = 1 << 31;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SysTick {
    /// The cycles in a tick of the reference clock, if the part has one.
    divider: Option<u64>,
    /// The cycle up to which it has run.
    synced: u64,
    control: u32,
    reload: u32,
    value: u32,
}

impl SysTick {
    pub fn new(board: &Board, now: u64) -> Self {
        let divider = board.systick_divider();
        Self { divider, synced: now, control: if divider.is_none() { CORE_CLOCK } else { 0 }, reload: 0, value: 0 }
    }

    fn cycles_per_tick(&self) -> u64 {
        if self.control & CORE_CLOCK == 0 { self.divider.unwrap_or(1) } else { 1 }
    }

    /// It counts down to 0, which sets the flag, and reloads a tick later. A reload value of 0 stops it there.
    fn ticks_until_zero(&self) -> Option<u64> {
        match (self.control & ENABLE, self.value, self.reload) {
            (0, ..) | (_, 0, 0) => None,
            (_, 0, reload) => Some(u64::from(reload) + 1),
            (_, value, _) => Some(value.into()),
        }
    }

    pub fn is_running(&self) -> bool {
        self.ticks_until_zero().is_some()
    }

    /// Says whether it has asked for its exception meanwhile.
    pub fn advance(&mut self, now: u64) -> bool {
        let before = self.synced;
        self.synced = now.max(before);
        let Some(until_zero) = self.ticks_until_zero() else { return false };
        let elapsed = self.synced / self.cycles_per_tick() - before / self.cycles_per_tick();
        let (value, period) = (u64::from(self.value), u64::from(self.reload) + 1);
        self.value =
            if elapsed <= value { value - elapsed } else { period - 1 - (elapsed - value - 1) % period } as u32;
        if elapsed < until_zero {
            return false;
        }
        self.control |= COUNT_FLAG;
        self.control & INTERRUPTS != 0
    }

    pub fn next_interrupt(&self) -> Option<u64> {
        if self.control & INTERRUPTS == 0 {
            return None;
        }
        (self.synced / self.cycles_per_tick() + self.ticks_until_zero()?).checked_mul(self.cycles_per_tick())
    }

    pub fn read(&mut self, address: u32) -> u32 {
        match address {
            CSR => {
                let control = self.control;
                self.control &= !COUNT_FLAG;
                control
            }
            RVR => self.reload,
            CVR => self.value,
            _ if self.divider.is_none() => NO_REFERENCE_CLOCK,
            _ => 0,
        }
    }

    pub fn write(&mut self, address: u32, store: Store) {
        match address {
            CSR => {
                let writable = ENABLE | INTERRUPTS | if self.divider.is_some() { CORE_CLOCK } else { 0 };
                self.control = self.control & !writable | store.over(self.control) & writable;
            }
            RVR => self.reload = store.over(self.reload) & 0xff_ffff,
            CVR => {
                self.value = 0;
                self.control &= !COUNT_FLAG;
            }
            _ => {}
        }
    }
}
