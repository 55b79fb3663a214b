//! Nordic's TIMER: a counter that goes up, with channels that compare and capture.

use crate::system::bus::counting::{Prescaler, divide};
use crate::system::bus::model::{Model, Store, bits_if};

const CHANNELS: usize = 6;
const START: u32 = 0x0;
const STOP: u32 = 0x4;
const COUNT: u32 = 0x8;
const CLEAR: u32 = 0xc;
const SHUTDOWN: u32 = 0x10;
const CAPTURE: u32 = 0x40;
const LAST_CAPTURE: u32 = 0x54;
const COMPARE: u32 = 0x140;
const LAST_COMPARE: u32 = 0x154;
const SHORTS: u32 = 0x200;
const INTENSET: u32 = 0x304;
const INTENCLR: u32 = 0x308;
const MODE: u32 = 0x504;
const BITMODE: u32 = 0x508;
const PRESCALER: u32 = 0x510;
const CC: u32 = 0x540;
const LAST_CC: u32 = 0x554;
const POWER: u32 = 0xffc;

const ALL_CHANNELS: u32 = (1 << CHANNELS) - 1;
/// Where the channels' bits start in `SHORTS` for stopping, and in `INTENSET`. Those for clearing start at 0.
const STOP_SHIFT: u32 = 8;
const INTERRUPT_SHIFT: u32 = 16;

#[derive(Clone, Default)]
pub(super) struct NrfTimer {
    count: u32,
    /// The highest count that its width allows, whatever `BITMODE` asks for.
    most: u32,
    values: [u32; CHANNELS],
    /// A bit for each channel.
    events: u32,
    interrupts: u32,
    shorts: u32,
    mode: u32,
    bit_mode: u32,
    divisor_log: u32,
    prescaler: Prescaler,
    is_started: bool,
}

impl NrfTimer {
    pub fn new(bits: u32) -> Self {
        Self { most: u32::MAX >> (32 - bits), divisor_log: 4, ..Self::default() }
    }

    fn mask(&self) -> u32 {
        [0xffff, 0xff, 0xff_ffff, u32::MAX][self.bit_mode as usize] & self.most
    }

    fn steps_to(&self, channel: usize) -> u64 {
        u64::from(self.values[channel].wrapping_sub(self.count).wrapping_sub(1) & self.mask()) + 1
    }

    /// The steps until the first of these channels matches.
    fn steps_to_any(&self, channels: u32) -> Option<u64> {
        (0..CHANNELS).filter(|channel| channels >> channel & 1 != 0).map(|channel| self.steps_to(channel)).min()
    }

    fn steps_to_short(&self) -> Option<u64> {
        self.steps_to_any(self.shorts | self.shorts >> STOP_SHIFT)
    }

    /// Counts on, at most as far as the next short.
    fn step(&mut self, steps: u128) {
        let matched = (0..CHANNELS).filter(|channel| steps >= self.steps_to(*channel).into());
        let matched = matched.fold(0, |bits, channel| bits | 1 << channel);
        self.events |= matched;
        self.count = if matched & self.shorts != 0 { 0 } else { self.count.wrapping_add(steps as u32) & self.mask() };
        if matched & self.shorts >> STOP_SHIFT != 0 {
            (self.is_started, self.prescaler) = (false, Prescaler::default());
        }
    }

    fn run_task(&mut self, task: u32) {
        match task {
            START => self.is_started = true,
            STOP => self.is_started = false,
            COUNT if self.is_started && self.mode != 0 => self.step(1),
            CLEAR => self.count = 0,
            SHUTDOWN => (self.is_started, self.count) = (false, 0),
            CAPTURE.. => self.values[channel(task)] = self.count,
            _ => {}
        }
    }
}

/// Each array of registers starts at a multiple of 0x40.
fn channel(offset: u32) -> usize {
    offset as usize % 0x40 / 4
}

impl Model for NrfTimer {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        Some(match offset {
            START..=SHUTDOWN | CAPTURE..=LAST_CAPTURE => 0,
            COMPARE..=LAST_COMPARE => self.events >> channel(offset) & 1,
            SHORTS => self.shorts,
            INTENSET | INTENCLR => self.interrupts << INTERRUPT_SHIFT,
            MODE => self.mode,
            BITMODE => self.bit_mode,
            PRESCALER => self.divisor_log,
            CC..=LAST_CC => self.values[channel(offset)],
            POWER => 1,
            _ => return None,
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match offset {
            START..=SHUTDOWN | CAPTURE..=LAST_CAPTURE if store.value & 1 != 0 => self.run_task(offset),
            START..=SHUTDOWN | CAPTURE..=LAST_CAPTURE | POWER => {}
            COMPARE..=LAST_COMPARE => {
                let event = 1 << channel(offset);
                self.events = self.events & !event | bits_if(store.value & 1 != 0, event);
            }
            SHORTS => self.shorts = store.over(self.shorts) & (ALL_CHANNELS << STOP_SHIFT | ALL_CHANNELS),
            INTENSET => self.interrupts |= store.value >> INTERRUPT_SHIFT & ALL_CHANNELS,
            INTENCLR => self.interrupts &= !(store.value >> INTERRUPT_SHIFT),
            MODE => self.mode = store.over(self.mode) & 3,
            BITMODE => {
                self.bit_mode = store.over(self.bit_mode) & 3;
                self.count &= self.mask();
            }
            PRESCALER => {
                (self.divisor_log, self.prescaler) = (store.over(self.divisor_log) & 0xf, Prescaler::default())
            }
            CC..=LAST_CC => store.to(&mut self.values[channel(offset)]),
            _ => return None,
        }
        Some(())
    }

    fn advance(&mut self, ticks: u128) {
        if !self.is_running() {
            return;
        }
        let mut steps = self.prescaler.steps(ticks, 1 << self.divisor_log);
        // After one clearing all periods are alike, and after a second they have set every event that they can.
        for is_steady in [false, true] {
            let Some(period) = self.steps_to_short().filter(|period| steps >= u128::from(*period)) else { break };
            steps = if is_steady { divide(steps, period).1.into() } else { steps - u128::from(period) };
            self.step(period.into());
            if !self.is_started {
                return;
            }
        }
        self.step(steps);
    }

    fn lines(&self) -> [bool; 2] {
        [self.events & self.interrupts != 0, false]
    }

    fn next_event(&self, line: usize) -> Option<u64> {
        let mut steps = self.steps_to_any(self.interrupts).filter(|_| line == 0 && self.is_running())?;
        if let Some(short) = self.steps_to_short().filter(|short| *short < steps) {
            let mut later = self.clone();
            later.step(short.into());
            let is_reached = |steps: &u64| later.is_started && Some(*steps) <= later.steps_to_short();
            steps = short + later.steps_to_any(self.interrupts).filter(is_reached)?;
        }
        Some(self.prescaler.ticks_for(steps, 1 << self.divisor_log))
    }

    fn is_running(&self) -> bool {
        self.is_started && self.mode == 0
    }
}
