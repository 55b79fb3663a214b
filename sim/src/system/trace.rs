//! The trace units of a Cortex-M3 and up: DWT's cycle counter, and ITM, whose port 0 is a console.

use std::collections::BTreeMap;

use super::{Effect, Store};

const PORT_0: u32 = 0xE000_0000;
const ITM_TER: u32 = 0xE000_0E00;
const ITM_TCR: u32 = 0xE000_0E80;
const DWT_CTRL: u32 = 0xE000_1000;
const DWT_CYCCNT: u32 = 0xE000_1004;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Trace {
    /// The cycle up to which the counter has run.
    synced: u64,
    counts_cycles: bool,
    cycle_counter: u32,
    /// The settings that have been written.
    settings: BTreeMap<u32, u32>,
}

/// ITM's and DWT's other registers, and TPIU's. They hold what is written, and most do nothing.
fn is_setting(address: u32) -> bool {
    matches!(address, ITM_TER..0xE000_0FB0 | 0xE000_1008..0xE000_1060 | 0xE004_0000..0xE004_0FB0)
}

/// The other ports, and the locks, which are always open.
fn is_ignored(address: u32) -> bool {
    matches!(address, PORT_0..0xE000_0400 | 0xE000_0FB0 | 0xE000_0FB4 | 0xE000_1FB0 | 0xE000_1FB4 | 0xE004_0FB0)
}

impl Trace {
    pub fn new(now: u64) -> Self {
        Self { synced: now, counts_cycles: false, cycle_counter: 0, settings: BTreeMap::new() }
    }

    /// `is_on` is `DEMCR.TRCENA`.
    pub fn advance(&mut self, now: u64, is_on: bool) {
        let elapsed = now.saturating_sub(self.synced);
        self.synced += elapsed;
        if self.counts_cycles && is_on {
            self.cycle_counter = self.cycle_counter.wrapping_add(elapsed as u32);
        }
    }

    /// ITM and its port 0 start enabled, as a probe that listens leaves them. Firmware seldom does that itself.
    fn setting(&self, address: u32) -> u32 {
        self.settings.get(&address).copied().unwrap_or(matches!(address, ITM_TER | ITM_TCR).into())
    }

    pub fn read(&mut self, address: u32, now: u64, is_on: bool) -> Option<u32> {
        self.advance(now, is_on);
        match address {
            // A port always has room.
            PORT_0..0xE000_0400 => Some(1),
            DWT_CTRL => Some(self.counts_cycles.into()),
            DWT_CYCCNT => Some(self.cycle_counter),
            _ => (is_setting(address) || is_ignored(address)).then(|| self.setting(address)),
        }
    }

    pub fn write(&mut self, address: u32, store: Store) -> Option<Effect> {
        match address {
            PORT_0 if self.setting(ITM_TCR) & self.setting(ITM_TER) & 1 == 1 => return Some(Effect::Print),
            DWT_CTRL => self.counts_cycles = store.over(self.counts_cycles.into()) & 1 == 1,
            DWT_CYCCNT => self.cycle_counter = store.over(self.cycle_counter),
            _ if is_setting(address) => {
                self.settings.insert(address, store.over(self.setting(address)));
            }
            _ if is_ignored(address) => {}
            _ => return None,
        }
        Some(Effect::None)
    }
}
