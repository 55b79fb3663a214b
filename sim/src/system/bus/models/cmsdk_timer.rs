//! Arm's CMSDK APB timer: a 32-bit counter that goes down.

use crate::system::bus::counting::{count_down, steps_to_zero};
use crate::system::bus::model::{Model, Store, arm_identification};

const CTRL: u32 = 0x0;
const VALUE: u32 = 0x4;
const RELOAD: u32 = 0x8;
const INTSTATUS: u32 = 0xc;
const PART: [u8; 3] = [0x22, 0xb8, 0x1b];

const ENABLE: u32 = 1 << 0;
const INTERRUPT_ENABLE: u32 = 1 << 3;

#[derive(Clone, Default)]
pub(super) struct CmsdkTimer {
    control: u32,
    value: u32,
    reload: u32,
    is_pending: bool,
}

impl Model for CmsdkTimer {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        match offset {
            CTRL => Some(self.control),
            VALUE => Some(self.value),
            RELOAD => Some(self.reload),
            INTSTATUS => Some(self.is_pending.into()),
            _ => arm_identification(offset, PART),
        }
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match offset {
            CTRL => self.control = store.over(self.control) & 0xf,
            VALUE => store.to(&mut self.value),
            RELOAD => {
                store.to(&mut self.reload);
                self.value = self.reload;
            }
            INTSTATUS => self.is_pending &= store.value & 1 == 0,
            _ => return arm_identification(offset, PART).map(drop),
        }
        Some(())
    }

    fn advance(&mut self, ticks: u128) {
        if self.is_running() && count_down(&mut self.value, self.reload, ticks) {
            self.is_pending |= self.control & INTERRUPT_ENABLE != 0;
        }
    }

    fn lines(&self) -> [bool; 2] {
        [self.is_pending, false]
    }

    fn next_event(&self, line: usize) -> Option<u64> {
        let will_interrupt = line == 0 && self.is_running() && self.control & INTERRUPT_ENABLE != 0;
        steps_to_zero(self.value, self.reload).filter(|_| will_interrupt)
    }

    fn is_running(&self) -> bool {
        self.control & ENABLE != 0 && self.value | self.reload != 0
    }
}
