//! The one console. All that a program prints passes through here, by semihosting, a UART, ITM or RTT.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};

use microrig_sim::support::text::shortened;

use super::host_files::Stream;
use super::matcher::Matcher;

/// One semihosting call can print megabytes, so the limit on instructions does not keep a disk from filling.
const MAX_PRINTED_BYTES: u64 = 1 << 30;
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
    printed_bytes: u64,
}

impl<'a> Console<'a> {
    pub fn new(
        input: &'a mut dyn Read,
        output: &'a mut dyn Write,
        errors: &'a mut dyn Write,
        expected: Vec<Vec<u8>>,
    ) -> Self {
        Self {
            input,
            output,
            errors,
            expected: Matcher::new(expected),
            is_closed: false,
            latest: VecDeque::new(),
            printed_bytes: 0,
        }
    }

    /// How many of the expected texts it has shown.
    pub fn texts_shown(&self) -> usize {
        self.expected.found()
    }

    /// Says whether the bytes were taken. Few programs look, so it is an error if they are lost; but a reader that has
    /// gone away wants no more.
    pub fn print(&mut self, stream: Stream, bytes: &[u8]) -> Result<bool, String> {
        self.printed_bytes += bytes.len() as u64;
        if self.printed_bytes > MAX_PRINTED_BYTES {
            return Err(
                "its console's output is past the limit of 1 GiB; have it print less, or end the run sooner".into()
            );
        }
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

#[cfg(test)]
mod tests {
    use std::io::{empty, sink};

    use super::{Console, MAX_PRINTED_BYTES, Stream};

    #[test]
    fn nothing_is_written_past_the_limit() {
        let (mut input, mut output, mut errors) = (empty(), Vec::new(), sink());
        let mut console = Console::new(&mut input, &mut output, &mut errors, Vec::new());
        console.printed_bytes = MAX_PRINTED_BYTES - 3;
        assert_eq!(console.print(Stream::Errors, b"a"), Ok(true));
        assert_eq!(console.print(Stream::Output, b"bc"), Ok(true));
        assert!(console.print(Stream::Output, b"d").unwrap_err().contains("limit of 1 GiB"));
        assert_eq!(output, b"bc");
    }
}
