//! The system timer of Arm's SSE subsystems: a comparator on a 64-bit count, which here always runs.

use crate::system::bus::counting::divide;
use crate::system::bus::model::{Model, Store, arm_identification, bits_if, half};

const CNTPCT: u32 = 0x0;
const CNTPCT_HIGH: u32 = 0x4;
const CNTFRQ: u32 = 0x10;
const CVAL: u32 = 0x20;
const CVAL_HIGH: u32 = 0x24;
const TVAL: u32 = 0x28;
const CTL: u32 = 0x2c;
const AIVAL: u32 = 0x40;
const AIVAL_HIGH: u32 = 0x44;
const AIVAL_RELOAD: u32 = 0x48;
const AIVAL_CTL: u32 = 0x4c;
const CFG: u32 = 0x50;
const PART: [u8; 3] = [0xb7, 0xb0, 0x0b];

const ENABLE: u32 = 1 << 0;
const IMASK: u32 = 1 << 1;
const ISTATUS: u32 = 1 << 2;
const AIVAL_EN: u32 = 1 << 0;
const AIVAL_CLR: u32 = 1 << 1;

#[derive(Clone, Default)]
pub(super) struct SseTimer {
    count: u64,
    frequency: u32,
    compare: u64,
    control: u32,
    /// In auto-increment mode, these take the place of `compare`.
    next: u64,
    period: u32,
    increment_control: u32,
}

impl SseTimer {
    fn is_incrementing(&self) -> bool {
        self.control & ENABLE != 0 && self.increment_control & AIVAL_EN != 0
    }

    fn has_expired(&self) -> bool {
        if self.is_incrementing() {
            self.increment_control & AIVAL_CLR != 0
        } else {
            self.control & ENABLE != 0 && self.count >= self.compare
        }
    }
}

impl Model for SseTimer {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        Some(match offset {
            CNTPCT | CNTPCT_HIGH => half(self.count, offset),
            CNTFRQ => self.frequency,
            CVAL | CVAL_HIGH => half(self.compare, offset),
            TVAL => self.compare.wrapping_sub(self.count) as u32,
            CTL => self.control | bits_if(self.has_expired(), ISTATUS),
            AIVAL | AIVAL_HIGH => half(self.next, offset),
            AIVAL_RELOAD => self.period,
            AIVAL_CTL => self.increment_control,
            CFG => 1,
            _ => return arm_identification(offset, PART),
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let was_incrementing = self.is_incrementing();
        match offset {
            CNTFRQ => store.to(&mut self.frequency),
            CVAL | CVAL_HIGH => store.to_half(&mut self.compare, offset),
            TVAL => self.compare = self.count.wrapping_add_signed(store.value.cast_signed().into()),
            CTL => self.control = store.over(self.control) & (ENABLE | IMASK),
            AIVAL_RELOAD => store.to(&mut self.period),
            AIVAL_CTL => {
                self.increment_control = store.over(self.increment_control) & (AIVAL_EN | self.increment_control);
            }
            CNTPCT | CNTPCT_HIGH | AIVAL | AIVAL_HIGH | CFG => {}
            _ => return arm_identification(offset, PART).map(drop),
        }
        if self.is_incrementing() && !was_incrementing {
            self.next = self.count.wrapping_add(self.period.into());
        }
        Some(())
    }

    fn advance(&mut self, ticks: u128) {
        let late = ticks.checked_sub(self.next.wrapping_sub(self.count).into()).filter(|_| self.is_incrementing());
        self.count = self.count.wrapping_add(ticks as u64);
        if let Some(late) = late {
            let period = u64::from(self.period.max(1));
            self.next = self.count.wrapping_add(period - divide(late, period).1);
            self.increment_control |= AIVAL_CLR;
        }
    }

    fn lines(&self) -> [bool; 2] {
        [self.has_expired() && self.control & IMASK == 0, false]
    }

    fn next_event(&self, line: usize) -> Option<u64> {
        let target = if self.is_incrementing() { self.next } else { self.compare };
        (line == 0 && self.control == ENABLE).then(|| target.wrapping_sub(self.count))
    }

    fn is_running(&self) -> bool {
        true
    }
}
