//! An STM32 timer, counting up. Its lines are update and compare.

use crate::system::bus::counting::{Prescaler, divide};
use crate::system::bus::model::{Model, Store, bits_if};

// Places of registers, which are their offsets in words.
const CR1: usize = 0;
const DIER: usize = 3;
const SR: usize = 4;
const EGR: usize = 5;
const CCMR1: usize = 6;
const CNT: usize = 9;
const PSC: usize = 10;
const ARR: usize = 11;
const CCR1: usize = 13;
const CCR4: usize = 16;
const WORDS: usize = 27;

const CEN: u32 = 1 << 0;
const UDIS: u32 = 1 << 1;
const URS: u32 = 1 << 2;
const OPM: u32 = 1 << 3;
const ARPE: u32 = 1 << 7;
/// The same bits are the flags in `SR`, their enables in `DIER`, and their triggers in `EGR`.
const UPDATE: u32 = 1 << 0;
const COMPARES: u32 = 0xf << 1;

#[derive(Clone)]
pub(super) struct Stm32Timer {
    words: [u32; WORDS],
    /// The highest count that its width allows.
    most: u32,
    /// What `PSC + 1` and `ARR` were when they last took effect.
    divisor: u64,
    top: u32,
    prescaler: Prescaler,
}

impl Stm32Timer {
    pub fn new(bits: u32) -> Self {
        let most = u32::MAX >> (32 - bits);
        let mut words = [0; WORDS];
        words[ARR] = most;
        Self { words, most, divisor: 1, top: most, prescaler: Prescaler::default() }
    }

    fn has(&self, bit: u32) -> bool {
        self.words[CR1] & bit != 0
    }

    /// The flag and the value of each channel that is not an input.
    fn compares(&self) -> impl Iterator<Item = (u32, u32)> {
        let outputs = (0..4).filter(|channel| self.words[CCMR1 + channel / 2] >> (channel % 2 * 8) & 3 == 0);
        outputs.map(|channel| (2 << channel, self.words[CCR1 + channel]))
    }

    /// The last count before 0. A count that is already past the top goes all the way round.
    fn last(&self) -> u32 {
        if self.words[CNT] > self.top { self.most } else { self.top }
    }

    fn ticks_to(&self, count: u64) -> u64 {
        self.prescaler.ticks_for(count - u64::from(self.words[CNT]), self.divisor)
    }

    fn ticks_to_overflow(&self) -> u64 {
        self.ticks_to(u64::from(self.last()) + 1)
    }

    fn count_to(&mut self, count: u32) {
        let passed = self.compares().filter(|(_, value)| self.words[CNT] < *value && *value <= count);
        self.words[SR] |= passed.fold(0, |flags, (flag, _)| flags | flag);
        self.words[CNT] = count;
    }

    /// Starts again from 0, which is an update unless those are disabled.
    fn restart(&mut self, sets_flag: bool) {
        (self.words[CNT], self.prescaler) = (0, Prescaler::default());
        if !self.has(UDIS) {
            (self.divisor, self.top) = (u64::from(self.words[PSC]) + 1, self.words[ARR]);
            self.words[SR] |= bits_if(sets_flag, UPDATE);
        }
    }

    /// Counts to the end and overflows. A channel whose value is out of reach matches then.
    fn finish_period(&mut self) {
        let last = self.last();
        self.count_to(last);
        let matched = self.compares().filter(|(_, value)| *value == 0 || *value > last);
        self.words[SR] |= matched.fold(0, |flags, (flag, _)| flags | flag);
        self.restart(true);
        if self.has(OPM) && !self.has(UDIS) {
            self.words[CR1] &= !CEN;
        }
    }

    /// When one of these flags is next set, if that is by the end of this period.
    fn ticks_in_period(&self, flags: u32) -> Option<u64> {
        if !self.is_running() {
            return None;
        }
        let update = (flags & UPDATE != 0 && !self.has(UDIS)).then(|| self.ticks_to_overflow());
        let compares = self.compares().filter(|(flag, _)| flags & flag != 0).filter_map(|(_, value)| {
            if value == 0 || value > self.last() {
                Some(self.ticks_to_overflow())
            } else {
                (value > self.words[CNT]).then(|| self.ticks_to(value.into()))
            }
        });
        compares.chain(update).min()
    }
}

impl Model for Stm32Timer {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        self.words.get(offset as usize / 4).copied()
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let place = offset as usize / 4;
        let word = self.words.get_mut(place)?;
        match place {
            SR => *word &= !store.zeros(),
            EGR => {
                self.words[SR] |= store.value & COMPARES;
                if store.value & UPDATE != 0 {
                    self.restart(!self.has(URS));
                }
            }
            PSC => *word = store.over(*word) & 0xffff,
            CNT | ARR | CCR1..=CCR4 => *word = store.over(*word) & self.most,
            _ => store.to(word),
        }
        if !self.has(ARPE) {
            self.top = self.words[ARR];
        }
        Some(())
    }

    fn advance(&mut self, mut ticks: u128) {
        // After one overflow all periods are alike, and after a second they have set every flag that they can.
        for is_steady in [false, true] {
            let period = self.ticks_to_overflow();
            if !self.is_running() || ticks < period.into() {
                break;
            }
            ticks = if is_steady { divide(ticks, period).1.into() } else { ticks - u128::from(period) };
            self.finish_period();
        }
        if self.is_running() {
            let steps = self.prescaler.steps(ticks, self.divisor) as u32;
            self.count_to(self.words[CNT] + steps);
        }
    }

    fn lines(&self) -> [bool; 2] {
        [UPDATE, COMPARES].map(|flags| self.words[SR] & self.words[DIER] & flags != 0)
    }

    fn next_event(&self, line: usize) -> Option<u64> {
        let flags = self.words[DIER] & [UPDATE, COMPARES][line];
        if flags == 0 || !self.is_running() {
            return None;
        }
        self.ticks_in_period(flags).or_else(|| {
            let mut later = self.clone();
            later.finish_period();
            Some(self.ticks_to_overflow() + later.ticks_in_period(flags)?)
        })
    }

    fn is_running(&self) -> bool {
        self.has(CEN) && self.top != 0
    }
}
