//! Passes the host's input to a program's UART.

use std::io::{ErrorKind, Read};
use std::time::Duration;

use microrig_sim::Simulator;

use super::time::cycles_in;

/// The simulated time between two looks at the input.
const INTERVAL: Duration = Duration::from_millis(10);
/// More than the standard library buffers, so that no byte lies where a look at the file would miss it.
const CHUNK_BYTES: usize = 16 << 10;

pub(super) struct Keyboard<'a> {
    is_ready: Option<&'a dyn Fn(Duration) -> bool>,
    /// The real time that a look may take.
    patience: Duration,
    interval_cycles: u64,
    /// The cycle of the next look, while the program can take more.
    next_look: Option<u64>,
    has_ended: bool,
}

impl<'a> Keyboard<'a> {
    /// With a person at the keyboard, simulated time passes no faster than real time.
    pub fn new(is_ready: Option<&'a dyn Fn(Duration) -> bool>, is_interactive: bool, clock_hz: u64) -> Self {
        let patience = if is_interactive { INTERVAL } else { Duration::ZERO };
        Self { is_ready, patience, interval_cycles: cycles_in(INTERVAL, clock_hz), next_look: None, has_ended: false }
    }

    /// When to call [`Self::attend`] again, if the program could take more input.
    pub fn next_look(&self) -> Option<u64> {
        self.next_look
    }

    /// Passes on what has been typed, if it is time to look. For a device that can do nothing else, it waits.
    pub fn attend(&mut self, device: &mut Simulator, input: &mut dyn Read, is_idle: bool) {
        let now = device.counts().cycles;
        let is_due = self.next_look.take_if(|look| *look <= now).is_some();
        let is_ready = || self.is_ready.is_none_or(|is_ready| is_ready(self.patience));
        if self.is_wanted(device) && (is_idle || is_due && is_ready()) {
            self.pass_on(device, input);
        }
        let look = self.next_look.unwrap_or(now.saturating_add(self.interval_cycles));
        self.next_look = self.is_wanted(device).then_some(look);
    }

    fn is_wanted(&self, device: &Simulator) -> bool {
        let state = device.console_state();
        !self.has_ended && state.is_receiving && state.unread == 0
    }

    fn pass_on(&mut self, device: &mut Simulator, input: &mut dyn Read) {
        let mut chunk = vec![0; CHUNK_BYTES];
        match input.read(&mut chunk) {
            Ok(count @ 1..) => device.send_to_console(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => self.has_ended = true,
        }
    }
}
