//! Arm's CMSDK dual timer: two counters that go down, each with a line.

use crate::system::bus::counting::{Prescaler, count_down, steps_to_zero};
use crate::system::bus::model::{Model, Store, arm_identification};

const COUNTER_BYTES: u32 = 0x20;
const LOAD: u32 = 0x0;
const VALUE: u32 = 0x4;
const CONTROL: u32 = 0x8;
const INTCLR: u32 = 0xc;
const RIS: u32 = 0x10;
const MIS: u32 = 0x14;
const BGLOAD: u32 = 0x18;
const PART: [u8; 3] = [0x23, 0xb8, 0x1b];

const ONE_SHOT: u32 = 1 << 0;
const WIDE: u32 = 1 << 1;
const PRESCALE: u32 = 3 << 2;
const INTERRUPT_ENABLE: u32 = 1 << 5;
const PERIODIC: u32 = 1 << 6;
const ENABLE: u32 = 1 << 7;

#[derive(Clone)]
struct Counter {
    load: u32,
    value: u32,
    control: u32,
    has_expired: bool,
    prescaler: Prescaler,
}

impl Default for Counter {
    fn default() -> Self {
        Self {
            load: 0,
            value: u32::MAX,
            control: INTERRUPT_ENABLE,
            has_expired: false,
            prescaler: Prescaler::default(),
        }
    }
}

impl Counter {
    /// The bits of the value that count. The others keep what they held.
    fn mask(&self) -> u32 {
        if self.control & WIDE != 0 { u32::MAX } else { 0xffff }
    }

    fn reload(&self) -> u32 {
        match self.control & (ONE_SHOT | PERIODIC) {
            0 => self.mask(),
            PERIODIC => self.load & self.mask(),
            _ => 0,
        }
    }

    fn divisor(&self) -> u64 {
        [1, 16, 256, 256][(self.control & PRESCALE) as usize >> 2]
    }

    fn ticks_to_zero(&self) -> Option<u64> {
        let steps = steps_to_zero(self.value & self.mask(), self.reload()).filter(|_| self.control & ENABLE != 0)?;
        Some(self.prescaler.ticks_for(steps, self.divisor()))
    }

    fn line(&self) -> bool {
        self.has_expired && self.control & INTERRUPT_ENABLE != 0
    }
}

#[derive(Clone, Default)]
pub(super) struct CmsdkDualTimer([Counter; 2]);

impl Model for CmsdkDualTimer {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        let Some(counter) = self.0.get((offset / COUNTER_BYTES) as usize) else {
            return arm_identification(offset, PART);
        };
        Some(match offset % COUNTER_BYTES {
            LOAD | BGLOAD => counter.load,
            VALUE => counter.value,
            CONTROL => counter.control,
            INTCLR => 0,
            RIS => counter.has_expired.into(),
            MIS => counter.line().into(),
            _ => return None,
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let Some(counter) = self.0.get_mut((offset / COUNTER_BYTES) as usize) else {
            return arm_identification(offset, PART).map(drop);
        };
        match offset % COUNTER_BYTES {
            LOAD => {
                store.to(&mut counter.load);
                (counter.value, counter.prescaler) = (counter.load, Prescaler::default());
            }
            CONTROL => {
                let control = store.over(counter.control) & 0xef;
                if (control ^ counter.control) & PRESCALE != 0 {
                    counter.prescaler = Prescaler::default();
                }
                counter.control = control;
            }
            INTCLR => counter.has_expired = false,
            BGLOAD => store.to(&mut counter.load),
            VALUE | RIS | MIS => {}
            _ => return None,
        }
        Some(())
    }

    fn advance(&mut self, ticks: u128) {
        for counter in self.0.iter_mut().filter(|counter| counter.control & ENABLE != 0) {
            let steps = counter.prescaler.steps(ticks, counter.divisor());
            let mut value = counter.value & counter.mask();
            counter.has_expired |= count_down(&mut value, counter.reload(), steps);
            counter.value = counter.value & !counter.mask() | value;
        }
    }

    fn lines(&self) -> [bool; 2] {
        self.0.each_ref().map(Counter::line)
    }

    fn next_event(&self, line: usize) -> Option<u64> {
        self.0[line].ticks_to_zero().filter(|_| self.0[line].control & INTERRUPT_ENABLE != 0)
    }

    fn is_running(&self) -> bool {
        self.0.iter().any(|counter| counter.ticks_to_zero().is_some())
    }
}
