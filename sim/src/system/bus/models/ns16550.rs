//! The 16550 UART, with a register at each of 8 bytes.

use crate::system::bus::model::{Model, Port, Receiver, Store, bits_if};

const DATA: u32 = 0;
const IER: u32 = 1;
const IIR_FCR: u32 = 2;
const LCR: u32 = 3;
const MCR: u32 = 4;
const LSR: u32 = 5;
const MSR: u32 = 6;
const SCR: u32 = 7;

const IER_RECEIVED: u8 = 1 << 0;
const IER_EMPTY: u8 = 1 << 1;
const IIR_NONE: u8 = 0x1;
const IIR_EMPTY: u8 = 0x2;
const IIR_RECEIVED: u8 = 0x4;
const IIR_TIMEOUT: u8 = 0xc;
const IIR_FIFOS: u8 = 0xc0;
const FCR_ENABLE: u8 = 1 << 0;
const FCR_FLUSH_RECEIVER: u8 = 1 << 1;
const FCR_FLUSH_TRANSMITTER: u8 = 1 << 2;
const FCR_TRIGGER: u8 = 0xc0;
const LCR_DIVISOR: u8 = 1 << 7;
const MCR_OUT2: u8 = 1 << 3;
const MCR_LOOPBACK: u8 = 1 << 4;
const LSR_READY: u32 = 1 << 0;
const LSR_EMPTY: u32 = 0x60;
/// Carrier, data set ready and clear to send.
const MSR_CONNECTED: u8 = 0xb0;

#[derive(Clone, Default)]
pub(super) struct Ns16550 {
    port: Port,
    divisor: [u8; 2],
    enabled: u8,
    fifo_control: u8,
    line_control: u8,
    modem_control: u8,
    scratch: u8,
    is_empty_pending: bool,
    looped_back: Option<u8>,
    /// The part has no switch for its receiver. It counts as on once the program has looked for input.
    is_listening: bool,
}

impl Ns16550 {
    pub fn new() -> Self {
        Self { divisor: [12, 0], modem_control: MCR_OUT2, ..Self::default() }
    }

    fn has_input(&self) -> bool {
        self.port.is_full || self.looped_back.is_some()
    }

    fn cause(&self) -> u8 {
        if self.enabled & IER_RECEIVED != 0 && self.has_input() {
            // The one byte that is held is below any higher trigger level.
            let is_below_trigger = self.fifo_control & FCR_ENABLE != 0 && self.fifo_control & FCR_TRIGGER != 0;
            if is_below_trigger { IIR_TIMEOUT } else { IIR_RECEIVED }
        } else if self.enabled & IER_EMPTY != 0 && self.is_empty_pending {
            IIR_EMPTY
        } else {
            IIR_NONE
        }
    }
}

impl Model for Ns16550 {
    /// A wide access reaches only the register at its address.
    fn read(&mut self, offset: u32, lanes: u32) -> Option<u32> {
        let shift = lanes.trailing_zeros();
        let value = match offset + shift / 8 {
            register @ (DATA | IER) if self.line_control & LCR_DIVISOR != 0 => self.divisor[register as usize],
            DATA => self.looped_back.take().unwrap_or_else(|| self.port.read() as u8),
            IER => self.enabled,
            IIR_FCR => {
                let cause = self.cause();
                self.is_empty_pending &= cause != IIR_EMPTY;
                if self.fifo_control & FCR_ENABLE != 0 { cause | IIR_FIFOS } else { cause }
            }
            LCR => self.line_control,
            MCR => self.modem_control,
            LSR => {
                self.is_listening = true;
                (LSR_EMPTY | bits_if(self.has_input(), LSR_READY)) as u8
            }
            MSR if self.modem_control & MCR_LOOPBACK != 0 => {
                let outputs = self.modem_control;
                (outputs & 0xc) << 4 | (outputs & 2) << 3 | (outputs & 1) << 5
            }
            MSR => MSR_CONNECTED,
            SCR => self.scratch,
            _ => return None,
        };
        Some(u32::from(value) << shift)
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        let shift = store.lanes.trailing_zeros();
        let value = (store.value >> shift) as u8;
        match offset + shift / 8 {
            register @ (DATA | IER) if self.line_control & LCR_DIVISOR != 0 => self.divisor[register as usize] = value,
            DATA => {
                let is_looped = self.modem_control & MCR_LOOPBACK != 0;
                *(if is_looped { &mut self.looped_back } else { &mut self.port.sent }) = Some(value);
                self.is_empty_pending = true;
            }
            IER => {
                self.is_empty_pending |= value & !self.enabled & IER_EMPTY != 0;
                self.is_listening |= value & IER_RECEIVED != 0;
                self.enabled = value & 0xf;
            }
            IIR_FCR => {
                let flushes_both = (value ^ self.fifo_control) & FCR_ENABLE != 0;
                self.is_empty_pending |= flushes_both || value & FCR_FLUSH_TRANSMITTER != 0;
                if flushes_both || value & FCR_FLUSH_RECEIVER != 0 {
                    (self.port.is_full, self.looped_back) = (false, None);
                }
                self.fifo_control = value;
            }
            LCR => self.line_control = value,
            MCR => self.modem_control = value & 0x1f,
            LSR | MSR => {}
            SCR => self.scratch = value,
            _ => return None,
        }
        Some(())
    }

    fn lines(&self) -> [bool; 2] {
        [self.cause() != IIR_NONE, false]
    }

    fn port(&mut self) -> Option<&mut Port> {
        Some(&mut self.port)
    }

    fn receiver(&self) -> Receiver {
        Receiver::new(self.is_listening && self.modem_control & MCR_LOOPBACK == 0, self.enabled & IER_RECEIVED != 0)
    }
}
