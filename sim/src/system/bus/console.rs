//! The console: what every UART has sent, and the input that one of them is given.
//!
//! An input byte stays at the front of the queue until the program has read it. So nothing that a program does to a
//! UART can lose one, and there is never an overrun.

use std::collections::VecDeque;
use std::mem::take;

use super::model::{Input, Receiver};
use super::unit::Unit;

/// At 115,200 baud, with a start bit and a stop bit.
const BYTES_PER_SECOND: u64 = 11_520;

/// UARTs are known by their places among the bus's units.
#[derive(Clone, Default)]
pub(super) struct Console {
    pub output: Vec<u8>,
    pub has_news: bool,
    input: VecDeque<u8>,
    byte_cycles: u64,
    /// No byte arrives before this cycle.
    earliest: u64,
    last_sender: Option<usize>,
    /// The UARTs whose receivers are on, in order.
    receivers: Vec<usize>,
    /// The one of them that input goes to.
    listener: Option<usize>,
    /// The UART that holds the first byte of `input`.
    holder: Option<usize>,
}

impl Console {
    pub fn new(clock_hz: u64) -> Self {
        Self { byte_cycles: clock_hz.div_ceil(BYTES_PER_SECOND), ..Self::default() }
    }

    /// Forgets what it knew of the UARTs, which have been reset.
    pub fn reconnect(&mut self, units: &mut [Unit], now: u64) {
        (self.last_sender, self.listener, self.holder) = (None, None, None);
        self.receivers = (0..units.len()).filter(|place| units[*place].receiver() != Receiver::Off).collect();
        self.choose_listener(units, now);
    }

    pub fn print(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
        self.has_news |= !bytes.is_empty();
    }

    pub fn send(&mut self, bytes: &[u8], now: u64) {
        if self.input.is_empty() {
            self.wait_a_byte(now);
        }
        self.input.extend(bytes);
    }

    pub fn is_receiving(&self) -> bool {
        self.listener.is_some()
    }

    pub fn unread(&self) -> usize {
        self.input.len()
    }

    /// The UART that a byte is on its way to, and the cycle at which it arrives.
    pub fn next_arrival(&self) -> Option<(usize, u64)> {
        let listener = self.listener.filter(|_| self.holder.is_none() && !self.input.is_empty())?;
        Some((listener, self.earliest))
    }

    fn wait_a_byte(&mut self, now: u64) {
        self.earliest = now.saturating_add(self.byte_cycles);
    }

    /// Follows up an access to a UART, and says whether that changed anything about the input.
    pub fn serve(&mut self, place: usize, units: &mut [Unit], now: u64) -> bool {
        let receiver = units[place].receiver();
        let Some(port) = units[place].port() else { return false };
        let (sent, was_read, is_full) = (port.sent.take(), take(&mut port.was_read), port.is_full);
        let mut has_changed = false;
        if let Some(byte) = sent {
            self.print(&[byte]);
            has_changed = self.last_sender.replace(place) != Some(place);
        }
        if self.holder == Some(place) && !is_full {
            (self.holder, has_changed) = (None, true);
            if !was_read || receiver == Receiver::Interrupting {
                self.wait_a_byte(now);
            }
            if was_read && self.input.pop_front().is_some() && self.input.is_empty() {
                self.has_news = true;
                units[place].notice(Input::Ended);
            }
        }
        match (self.receivers.binary_search(&place), receiver) {
            (Ok(index), Receiver::Off) => _ = self.receivers.remove(index),
            (Err(index), Receiver::Polled | Receiver::Interrupting) => self.receivers.insert(index, place),
            _ if !has_changed => return false,
            _ => {}
        }
        self.choose_listener(units, now);
        self.deliver(units, now);
        true
    }

    fn choose_listener(&mut self, units: &mut [Unit], now: u64) {
        let sender = self.last_sender.filter(|sender| self.receivers.contains(sender));
        let listener = sender.or(self.receivers.first().copied());
        if listener.is_some() && listener != self.listener {
            self.has_news |= self.listener.is_none();
            // A driver turns the receiver on before it has finished setting it up.
            self.wait_a_byte(now);
            if let Some(holder) = self.holder.take_if(|holder| Some(*holder) != listener) {
                if let Some(port) = units[holder].port() {
                    port.is_full = false;
                }
                units[holder].notice(Input::Withdrawn);
            }
        }
        self.listener = listener;
    }

    /// Puts the next byte in its UART, if it is due.
    pub fn deliver(&mut self, units: &mut [Unit], now: u64) {
        if let Some((place, _)) = self.next_arrival().filter(|(_, due)| *due <= now)
            && let Some(port) = units[place].port()
        {
            (port.received, port.is_full) = (self.input[0], true);
            units[place].notice(Input::Arrived);
            self.holder = Some(place);
        }
    }
}
