//! Nordic's UART, without the DMA of the UARTE.

use crate::system::bus::model::{Input, Model, Port, Receiver, Store, bits_if};

const STARTRX: u32 = 0x0;
const STOPRX: u32 = 0x4;
const STARTTX: u32 = 0x8;
const STOPTX: u32 = 0xc;
const SUSPEND: u32 = 0x1c;
const EVENTS: u32 = 0x100;
const LAST_EVENT: u32 = 0x17c;
const INTEN: u32 = 0x300;
const INTENSET: u32 = 0x304;
const INTENCLR: u32 = 0x308;
const ERRORSRC: u32 = 0x480;
const ENABLE: u32 = 0x500;
const RXD: u32 = 0x518;
const TXD: u32 = 0x51c;
/// The registers that only hold a value, with their reset values: `SHORTS`, four pins, `BAUDRATE`, `CONFIG`, `POWER`.
const SETTINGS: [(u32, u32); 8] =
    [(0x200, 0), (0x508, !0), (0x50c, !0), (0x510, !0), (0x514, !0), (0x524, 0x0400_0000), (0x56c, 0), (0xffc, 1)];

const ENABLED: u32 = 4;
/// An event's bit in `INTEN` is the place of its register among the events.
const RXDRDY: u32 = 1 << 2;
const TXDRDY: u32 = 1 << 7;
const RXTO: u32 = 1 << 17;

#[derive(Clone, Default)]
pub(super) struct NrfUart {
    port: Port,
    settings: [u32; SETTINGS.len()],
    enable: u32,
    events: u32,
    interrupts: u32,
    is_receiving: bool,
    is_sending: bool,
    /// A byte came while `RXDRDY` was still set for the one before, so clearing that must not hide it.
    is_unannounced: bool,
}

impl NrfUart {
    pub fn new() -> Self {
        Self { settings: SETTINGS.map(|(_, reset)| reset), ..Self::default() }
    }

    fn setting(&mut self, offset: u32) -> Option<&mut u32> {
        Some(&mut self.settings[SETTINGS.iter().position(|(known, _)| *known == offset)?])
    }

    fn run_task(&mut self, task: u32) {
        self.is_receiving |= task == STARTRX;
        self.is_sending = task == STARTTX || self.is_sending && !matches!(task, STOPTX | SUSPEND);
        if matches!(task, STOPRX | SUSPEND) {
            self.is_receiving = false;
            self.events |= RXTO;
        }
    }
}

fn event_at(offset: u32) -> u32 {
    1 << ((offset - EVENTS) / 4)
}

impl Model for NrfUart {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        Some(match offset {
            STARTRX | STOPRX | STARTTX | STOPTX | SUSPEND | ERRORSRC | TXD => 0,
            EVENTS..=LAST_EVENT => (self.events & event_at(offset) != 0).into(),
            INTEN | INTENSET | INTENCLR => self.interrupts,
            ENABLE => self.enable,
            RXD => {
                self.is_unannounced = false;
                self.port.read()
            }
            _ => *self.setting(offset)?,
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match offset {
            STARTRX | STOPRX | STARTTX | STOPTX | SUSPEND => {
                if store.value & 1 != 0 && self.enable == ENABLED {
                    self.run_task(offset);
                }
            }
            EVENTS..=LAST_EVENT => {
                let event = event_at(offset);
                let stays = store.value & 1 != 0 || event == RXDRDY && std::mem::take(&mut self.is_unannounced);
                self.events = self.events & !event | bits_if(stays, event);
            }
            INTEN => store.to(&mut self.interrupts),
            INTENSET => self.interrupts |= store.value,
            INTENCLR => self.interrupts &= !store.value,
            ENABLE => {
                self.enable = store.over(self.enable) & 0xf;
                if self.enable != ENABLED {
                    (self.is_receiving, self.is_sending, self.port.is_full) = (false, false, false);
                    self.notice(Input::Withdrawn);
                }
            }
            TXD if self.is_sending => {
                self.port.sent = Some(store.value as u8);
                self.events |= TXDRDY;
            }
            ERRORSRC | RXD | TXD => {}
            _ => store.to(self.setting(offset)?),
        }
        Some(())
    }

    fn lines(&self) -> [bool; 2] {
        [self.events & self.interrupts != 0, false]
    }

    fn port(&mut self) -> Option<&mut Port> {
        Some(&mut self.port)
    }

    fn receiver(&self) -> Receiver {
        Receiver::new(self.is_receiving, self.interrupts & RXDRDY != 0)
    }

    fn notice(&mut self, input: Input) {
        match input {
            Input::Arrived => (self.is_unannounced, self.events) = (self.events & RXDRDY != 0, self.events | RXDRDY),
            Input::Withdrawn => (self.is_unannounced, self.events) = (false, self.events & !RXDRDY),
            Input::Ended => {}
        }
    }
}
