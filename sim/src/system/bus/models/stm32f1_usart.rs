//! The USART of STM32s that have `SR` and `DR`: the F1, F2, F4 and L1.

use crate::system::bus::model::{Input, Model, Port, Receiver, Store, bits_if};

const SR: u32 = 0x0;
const DR: u32 = 0x4;
const CR1: u32 = 0xc;
const WORDS: usize = 7;

const RE: u32 = 1 << 2;
const TE: u32 = 1 << 3;
const UE: u32 = 1 << 13;

/// These are enabled by the same bits of `CR1`.
const IDLE: u32 = 1 << 4;
const RXNE: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TXE: u32 = 1 << 7;

#[derive(Clone)]
pub(super) struct Stm32f1Usart {
    port: Port,
    /// What was written to each register that holds it.
    words: [u32; WORDS],
    /// `IDLE` and `TC`.
    latched: u32,
    /// `IDLE` is cleared by reading `SR` and then `DR`.
    was_idle_seen: bool,
}

impl Default for Stm32f1Usart {
    fn default() -> Self {
        Self { port: Port::default(), words: [0; WORDS], latched: TC, was_idle_seen: false }
    }
}

impl Stm32f1Usart {
    fn control(&self) -> u32 {
        self.words[CR1 as usize / 4]
    }

    fn has(&self, bits: u32) -> bool {
        self.control() & bits == bits
    }

    fn status(&self) -> u32 {
        self.latched | TXE | bits_if(self.port.is_full, RXNE)
    }
}

impl Model for Stm32f1Usart {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        match offset {
            SR => {
                self.was_idle_seen = self.latched & IDLE != 0;
                Some(self.status())
            }
            DR => {
                self.latched &= !bits_if(std::mem::take(&mut self.was_idle_seen), IDLE);
                Some(self.port.read())
            }
            _ => self.words.get(offset as usize / 4).copied(),
        }
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        store.to(self.words.get_mut(offset as usize / 4)?);
        match offset {
            SR => {
                self.latched &= !(store.zeros() & TC);
                self.port.is_full &= store.zeros() & RXNE == 0;
            }
            DR if self.has(UE | TE) => {
                self.port.sent = Some(store.value as u8);
                self.latched |= TC;
            }
            _ => {}
        }
        Some(())
    }

    fn lines(&self) -> [bool; 2] {
        [self.has(UE) && self.status() & self.control() != 0, false]
    }

    fn port(&mut self) -> Option<&mut Port> {
        Some(&mut self.port)
    }

    fn receiver(&self) -> Receiver {
        Receiver::new(self.has(UE | RE), self.has(RXNE))
    }

    fn notice(&mut self, input: Input) {
        self.latched |= bits_if(input == Input::Ended, IDLE);
    }
}
