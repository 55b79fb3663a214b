//! Nordic's GPIO ports. Nothing outside drives a pin.

use crate::system::bus::model::{Model, Store};

const OUT: u32 = 0x504;
const OUTSET: u32 = 0x508;
const OUTCLR: u32 = 0x50c;
const IN: u32 = 0x510;
const DIR: u32 = 0x514;
const DIRSET: u32 = 0x518;
const DIRCLR: u32 = 0x51c;
const PIN_CNF: u32 = 0x700;
const LAST_PIN_CNF: u32 = 0x77c;

/// The second port's base is this far past the first's, so its registers come after all of the first's.
const PORT_STRIDE: u32 = 0x300;

const IS_OUTPUT: u32 = 1 << 0;
const DISCONNECTED: u32 = 1 << 1;
const PULL_UP: u32 = 3 << 2;
const DRIVE_SHIFT: u32 = 8;

#[derive(Clone)]
struct Pins {
    out: u32,
    direction: u32,
    /// Each `PIN_CNF`, but for its bit of `direction`.
    pins: [u32; 32],
}

impl Default for Pins {
    fn default() -> Self {
        Self { out: 0, direction: 0, pins: [DISCONNECTED; 32] }
    }
}

impl Pins {
    fn configuration(&self, pin: u32) -> u32 {
        self.pins[pin as usize] | self.direction >> pin & IS_OUTPUT
    }

    fn level(&self, pin: u32) -> bool {
        let (configuration, is_high) = (self.configuration(pin), self.out >> pin & 1 != 0);
        let is_released = matches!((configuration >> DRIVE_SHIFT & 7, is_high), (4 | 5, false) | (6 | 7, true));
        let reads_output = configuration & (IS_OUTPUT | DISCONNECTED) == IS_OUTPUT && !is_released;
        if reads_output { is_high } else { configuration & PULL_UP == PULL_UP }
    }

    fn read(&self, offset: u32) -> Option<u32> {
        Some(match offset {
            OUT | OUTSET | OUTCLR => self.out,
            IN => (0..32).fold(0, |levels, pin| levels | u32::from(self.level(pin)) << pin),
            DIR | DIRSET | DIRCLR => self.direction,
            PIN_CNF..=LAST_PIN_CNF => self.configuration((offset - PIN_CNF) / 4),
            _ => return None,
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match offset {
            OUT => store.to(&mut self.out),
            OUTSET => self.out |= store.value,
            OUTCLR => self.out &= !store.value,
            IN => {}
            DIR => store.to(&mut self.direction),
            DIRSET => self.direction |= store.value,
            DIRCLR => self.direction &= !store.value,
            PIN_CNF..=LAST_PIN_CNF => {
                let pin = (offset - PIN_CNF) / 4;
                let configuration = store.over(self.configuration(pin));
                self.pins[pin as usize] = configuration & !IS_OUTPUT;
                self.direction = self.direction & !(1 << pin) | (configuration & IS_OUTPUT) << pin;
            }
            _ => return None,
        }
        Some(())
    }
}

#[derive(Clone, Default)]
pub(super) struct NrfGpio([Pins; 2]);

impl NrfGpio {
    fn pins_at(&mut self, offset: u32) -> (&mut Pins, u32) {
        if offset > LAST_PIN_CNF { (&mut self.0[1], offset - PORT_STRIDE) } else { (&mut self.0[0], offset) }
    }
}

impl Model for NrfGpio {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        let (pins, offset) = self.pins_at(offset);
        pins.read(offset)
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let (pins, offset) = self.pins_at(offset);
        pins.write(offset, store)
    }
}
