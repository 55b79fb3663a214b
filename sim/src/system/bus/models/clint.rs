//! RISC-V's core-local interruptor, for one hart. Its lines are the software interrupt and the timer's.

use crate::system::bus::model::{Model, Store, half};

const MSIP: u32 = 0x0;
const MTIMECMP: u32 = 0x4000;
const MTIMECMP_HIGH: u32 = 0x4004;
pub(crate) const MTIME: u32 = 0xbff8;
const MTIME_HIGH: u32 = 0xbffc;

#[derive(Clone, Default)]
pub(super) struct Clint {
    software: u32,
    compare: u64,
    time: u64,
}

impl Model for Clint {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        match offset {
            MSIP => Some(self.software),
            MTIMECMP | MTIMECMP_HIGH => Some(half(self.compare, offset)),
            MTIME | MTIME_HIGH => Some(half(self.time, offset)),
            _ => None,
        }
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match offset {
            MSIP => self.software = store.over(self.software) & 1,
            MTIMECMP | MTIMECMP_HIGH => store.to_half(&mut self.compare, offset),
            MTIME | MTIME_HIGH => store.to_half(&mut self.time, offset),
            _ => return None,
        }
        Some(())
    }

    fn advance(&mut self, ticks: u128) {
        self.time = self.time.wrapping_add(ticks as u64);
    }

    fn lines(&self) -> [bool; 2] {
        [self.software != 0, self.time >= self.compare]
    }

    /// Programs cancel the alarm by setting the high word to all ones, which takes centuries to come.
    fn next_event(&self, line: usize) -> Option<u64> {
        self.compare.checked_sub(self.time).filter(|ticks| line == 1 && *ticks < 1 << 63)
    }

    fn is_running(&self) -> bool {
        true
    }
}
