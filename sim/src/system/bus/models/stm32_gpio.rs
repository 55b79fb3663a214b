//! A GPIO port of the STM32s that have `MODER`. Nothing outside drives a pin.

use crate::system::bus::model::{Model, Store};

// Places of registers, which are their offsets in words.
const MODER: usize = 0;
const OTYPER: usize = 1;
const PUPDR: usize = 3;
const IDR: usize = 4;
const ODR: usize = 5;
const BSRR: usize = 6;
const BRR: usize = 10;
const WORDS: usize = 13;

const PINS: u32 = 0xffff;
const OUTPUT: u32 = 1;
const ANALOG: u32 = 3;
const PULL_UP: u32 = 1;

#[derive(Clone, Default)]
pub(super) struct Stm32Gpio {
    words: [u32; WORDS],
}

impl Stm32Gpio {
    /// A bit for each pin whose two bits in this register have this value.
    fn pins_with(&self, register: usize, value: u32) -> u32 {
        (0..16).fold(0, |pins, pin| pins | u32::from(self.words[register] >> (pin * 2) & 3 == value) << pin)
    }

    fn levels(&self) -> u32 {
        let released = self.words[OTYPER] & self.words[ODR];
        let driven = self.pins_with(MODER, OUTPUT) & !released;
        (driven & self.words[ODR] | !driven & self.pins_with(PUPDR, PULL_UP)) & !self.pins_with(MODER, ANALOG)
    }
}

impl Model for Stm32Gpio {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        match offset as usize / 4 {
            IDR => Some(self.levels()),
            place => self.words.get(place).copied(),
        }
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let output = self.words[ODR];
        match offset as usize / 4 {
            ODR => self.words[ODR] = store.over(output) & PINS,
            BSRR => self.words[ODR] = output & !(store.value >> 16) | store.value & PINS,
            BRR => self.words[ODR] = output & !store.value,
            place => store.to(self.words.get_mut(place)?),
        }
        Some(())
    }
}
