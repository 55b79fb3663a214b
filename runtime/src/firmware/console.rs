//! The one console. All that a program prints passes through here, by semihosting, a UART, ITM or RTT.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};

use microrig_sim::support::text::shortened;

use super::host_files::Stream;
use super::matcher::Matcher;

const KEPT_BYTES: usize = 4096;
const SHOWN_LINES: usize = 8;
const MAX_LINE_LETTERS: usize = 200;

pub(super) struct Console<'a> {
    pub input: &'a mut dyn Read,
    output: &'a mut dyn Write,
    errors: &'a mut dyn Write,
    /// All that the dialogue expects. It may run ahead of the dialogue, which so misses nothing while it waits.
    expected: Matcher,
    /// The line that held the last expected text has ended, and nothing more is printed.
    is_closed: bool,
    latest: VecDeque<u8>,
}

impl<'a> Console<'a> {
    pub fn new(
        input: &'a mut dyn Read,
        output: &'a mut dyn Write,
        errors: &'a mut dyn Write,
        expected: Vec<Vec<u8>>,
    ) -> Self {
        Self { input, output, errors, expected: Matcher::new(expected), is_closed: false, latest: VecDeque::new() }
    }

    /// How many of the expected texts it has shown.
    pub fn texts_shown(&self) -> usize {
        self.expected.found()
    }

    /// Says whether the bytes were taken. Few programs look, so it is an error if they are lost; but a reader that has
    /// gone away wants no more.
    pub fn print(&mut self, stream: Stream, bytes: &[u8]) -> Result<bool, String> {
        self.latest.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        self.latest.drain(..self.latest.len().saturating_sub(KEPT_BYTES));
        let mut shown = 0;
        while shown < bytes.len() && !self.is_closed {
            self.expected.feed(bytes[shown]);
            self.is_closed = bytes[shown] == b'\n' && self.expected.is_finished();
            shown += 1;
        }
        if shown == 0 {
            return Ok(true);
        }
        let sink = if stream == Stream::Errors { &mut self.errors } else { &mut self.output };
        match sink.write_all(&bytes[..shown]).and_then(|()| sink.flush()) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            Err(error) => {
                Err(format!("its console's output cannot be written ({error}); make room for it, or send it elsewhere"))
            }
        }
    }

    /// The last lines that the program printed, without the empty ones.
    pub fn last_lines(&self) -> Vec<String> {
        let bytes = Vec::from_iter(self.latest.iter().copied());
        let text = String::from_utf8_lossy(&bytes);
        let lines = Vec::from_iter(text.split(['\n', '\r']).filter(|line| !line.is_empty()));
        let last = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        last.iter().map(|line| shortened(line, MAX_LINE_LETTERS)).collect()
    }
}
