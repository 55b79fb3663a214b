//! Arm's CMSDK APB UART. Its lines are receive and transmit.

use crate::system::bus::model::{Input, Model, Port, Receiver, Store, arm_identification, bits_if};

const DATA: u32 = 0x0;
const STATE: u32 = 0x4;
const CTRL: u32 = 0x8;
const INTSTATUS: u32 = 0xc;
const BAUDDIV: u32 = 0x10;
const PART: [u8; 3] = [0x21, 0xb8, 0x1b];

/// The same bits mean full in `STATE`, enabled in `CTRL` and pending in `INTSTATUS`.
const TX: u32 = 1 << 0;
const RX: u32 = 1 << 1;
const TX_INTERRUPT: u32 = 1 << 2;
const RX_INTERRUPT: u32 = 1 << 3;

#[derive(Clone, Default)]
pub(super) struct CmsdkUart {
    port: Port,
    control: u32,
    pending: u32,
    divider: u32,
    /// A byte that was written while the transmitter was off.
    unsent: Option<u8>,
}

impl CmsdkUart {
    fn transmit(&mut self) {
        if self.control & TX != 0 && self.unsent.is_some() {
            self.port.sent = self.unsent.take();
            self.pending |= bits_if(self.control & TX_INTERRUPT != 0, TX);
        }
    }
}

impl Model for CmsdkUart {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        Some(match offset {
            DATA => self.port.read(),
            STATE => bits_if(self.unsent.is_some(), TX) | bits_if(self.port.is_full, RX),
            CTRL => self.control,
            INTSTATUS => self.pending,
            BAUDDIV => self.divider,
            _ => return arm_identification(offset, PART),
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match offset {
            DATA => self.unsent = Some(store.value as u8),
            STATE => {}
            CTRL => {
                // Silicon would never announce a byte that came before the interrupt was enabled.
                self.pending |= bits_if(self.port.is_full && store.value & !self.control & RX_INTERRUPT != 0, RX);
                self.control = store.over(self.control) & 0x7f;
            }
            INTSTATUS => self.pending &= !store.value,
            BAUDDIV => self.divider = store.over(self.divider) & 0xf_ffff,
            _ => return arm_identification(offset, PART).map(drop),
        }
        self.transmit();
        Some(())
    }

    fn lines(&self) -> [bool; 2] {
        [self.pending & RX != 0, self.pending & TX != 0]
    }

    fn port(&mut self) -> Option<&mut Port> {
        Some(&mut self.port)
    }

    fn receiver(&self) -> Receiver {
        Receiver::new(self.control & RX != 0, self.control & RX_INTERRUPT != 0)
    }

    fn notice(&mut self, input: Input) {
        match input {
            Input::Arrived => self.pending |= bits_if(self.control & RX_INTERRUPT != 0, RX),
            Input::Withdrawn => self.pending &= !RX,
            Input::Ended => {}
        }
    }
}
