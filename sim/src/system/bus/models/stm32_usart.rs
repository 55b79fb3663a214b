//! The USART and LPUART of STM32s that have `ISR`, `RDR` and `TDR`.

use crate::system::bus::model::{Input, Model, Port, Receiver, Store, bits_if};

const CR1: u32 = 0x0;
const CR3: u32 = 0x8;
const RQR: u32 = 0x18;
const ISR: u32 = 0x1c;
const ICR: u32 = 0x20;
const RDR: u32 = 0x24;
const TDR: u32 = 0x28;
const WORDS: usize = 13;

const UE: u32 = 1 << 0;
const RE: u32 = 1 << 2;
const TE: u32 = 1 << 3;
const FIFOEN: u32 = 1 << 29;
const TXFEIE: u32 = 1 << 30;
const CR3_TXFTIE: u32 = 1 << 23;
const CR3_RXFTIE: u32 = 1 << 28;
const RXFRQ: u32 = 1 << 3;

/// These four are enabled by the same bits of `CR1`, and cleared by those of `ICR`.
const IDLE: u32 = 1 << 4;
const RXNE: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TXE: u32 = 1 << 7;
const TEACK: u32 = 1 << 21;
const REACK: u32 = 1 << 22;
const TXFE: u32 = 1 << 23;
const RXFT: u32 = 1 << 26;
const TXFT: u32 = 1 << 27;

#[derive(Clone)]
pub(super) struct Stm32Usart {
    port: Port,
    /// What was written to each register that holds it.
    words: [u32; WORDS],
    /// `IDLE` and `TC`.
    latched: u32,
}

impl Default for Stm32Usart {
    fn default() -> Self {
        Self { port: Port::default(), words: [0; WORDS], latched: TC }
    }
}

impl Stm32Usart {
    fn has(&self, register: u32, bits: u32) -> bool {
        self.words[register as usize / 4] & bits == bits
    }

    /// The one byte that is held counts as reaching any threshold, since no more come until it is read.
    fn status(&self) -> u32 {
        let fifo = bits_if(self.has(CR1, FIFOEN), TXFE | TXFT | bits_if(self.port.is_full, RXFT));
        let acknowledged = bits_if(self.has(CR1, UE | TE), TEACK) | bits_if(self.has(CR1, UE | RE), REACK);
        self.latched | TXE | bits_if(self.port.is_full, RXNE) | fifo | acknowledged
    }
}

impl Model for Stm32Usart {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        match offset {
            RQR | ICR => Some(0),
            ISR => Some(self.status()),
            RDR => Some(self.port.read()),
            _ => self.words.get(offset as usize / 4).copied(),
        }
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let was_sending = self.has(CR1, UE | TE);
        store.to(self.words.get_mut(offset as usize / 4)?);
        match offset {
            CR1 if !self.has(CR1, UE) => (self.latched, self.port.is_full) = (TC, false),
            CR1 if !was_sending && self.has(CR1, TE) => self.latched |= TC,
            RQR if store.value & RXFRQ != 0 => self.port.is_full = false,
            ICR => self.latched &= !store.value,
            TDR if was_sending => {
                self.port.sent = Some(store.value as u8);
                self.latched |= TC;
            }
            _ => {}
        }
        Some(())
    }

    fn lines(&self) -> [bool; 2] {
        let enabled = self.words[0] & (IDLE | RXNE | TC | TXE)
            | bits_if(self.has(CR1, TXFEIE), TXFE)
            | bits_if(self.has(CR3, CR3_TXFTIE), TXFT)
            | bits_if(self.has(CR3, CR3_RXFTIE), RXFT);
        [self.has(CR1, UE) && self.status() & enabled != 0, false]
    }

    fn port(&mut self) -> Option<&mut Port> {
        Some(&mut self.port)
    }

    fn receiver(&self) -> Receiver {
        Receiver::new(self.has(CR1, UE | RE), self.has(CR1, RXNE) || self.has(CR3, CR3_RXFTIE))
    }

    fn notice(&mut self, input: Input) {
        self.latched |= bits_if(input == Input::Ended, IDLE);
    }
}
