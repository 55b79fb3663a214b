//! Packets over TCP: framing, checksums, acknowledgements and run-length encoding, all against a deadline.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::gdb::packet::{checksum, frame};

const MAX_PACKET_BYTES: usize = 1 << 20;
/// How often one packet may be damaged on the way.
const ATTEMPTS: usize = 4;
/// Bytes between packets are noise. This many in a row are another protocol.
const MAX_NOISE_BYTES: usize = 4096;
const INTERRUPT: u8 = 3;

/// Why a packet did not get through.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The deadline passed.
    Silent,
    Closed(String),
    Garbled(&'static str),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            ErrorKind::UnexpectedEof => Self::Closed("end of stream".into()),
            _ => Self::Closed(error.to_string()),
        }
    }
}

pub(super) struct Link {
    stream: BufReader<TcpStream>,
    deadline: Instant,
    has_heard: bool,
}

impl Link {
    pub fn new(stream: TcpStream) -> Self {
        // Without this, packets are only slower.
        let _ = stream.set_nodelay(true);
        Self { stream: BufReader::new(stream), deadline: Instant::now(), has_heard: false }
    }

    /// Sets the deadline for all that follows.
    pub fn allow(&mut self, time: Duration) {
        self.deadline = Instant::now() + time;
    }

    /// Whether the server has ever sent a byte.
    pub fn has_heard(&self) -> bool {
        self.has_heard
    }

    /// Sends a packet, and waits for its acknowledgement.
    pub fn send(&mut self, command: &str) -> Result<(), Failure> {
        for _ in 0..ATTEMPTS {
            self.put(&frame(command))?;
            loop {
                match self.skip_to(b"+-$")? {
                    b'+' => return Ok(()),
                    b'-' => break,
                    // This is no reply yet. A server that halts its core for a new client reports that unasked.
                    _ => drop(self.rest_of_packet()?),
                }
            }
        }
        Err(Failure::Garbled("it rejects every packet"))
    }

    /// The next packet that is not console output.
    pub fn receive(&mut self) -> Result<Vec<u8>, Failure> {
        let mut damaged = 0;
        while damaged < ATTEMPTS {
            self.skip_to(b"$")?;
            match self.rest_of_packet()? {
                Some(packet) if packet.strip_prefix(b"O").and_then(|text| hex::decode(text).ok()).is_some() => {
                    damaged = 0
                }
                Some(packet) => return Ok(packet),
                None => damaged += 1,
            }
        }
        Err(Failure::Garbled("its checksums are wrong"))
    }

    /// Asks the server to halt the core.
    pub fn interrupt(&mut self) -> Result<(), Failure> {
        self.put(&[INTERRUPT])
    }

    fn time_left(&self) -> Result<Duration, Failure> {
        self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()).ok_or(Failure::Silent)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.stream.get_ref().set_write_timeout(Some(self.time_left()?))?;
        Ok(self.stream.get_mut().write_all(bytes)?)
    }

    fn byte(&mut self) -> Result<u8, Failure> {
        if self.stream.buffer().is_empty() {
            self.stream.get_ref().set_read_timeout(Some(self.time_left()?))?;
        }
        let mut byte = [0];
        self.stream.read_exact(&mut byte)?;
        self.has_heard = true;
        Ok(byte[0])
    }

    fn skip_to(&mut self, marks: &[u8]) -> Result<u8, Failure> {
        for _ in 0..MAX_NOISE_BYTES {
            let byte = self.byte()?;
            if marks.contains(&byte) {
                return Ok(byte);
            }
        }
        Err(Failure::Garbled("it sends no packets"))
    }

    /// Reads on from a `$`, and acknowledges. Gives nothing if the packet is damaged, and so asked for again.
    fn rest_of_packet(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let mut body = Vec::new();
        loop {
            match self.byte()? {
                b'#' => break,
                _ if body.len() == MAX_PACKET_BYTES => return Err(Failure::Garbled("a packet never ends")),
                byte => body.push(byte),
            }
        }
        let is_whole = hex::decode([self.byte()?, self.byte()?]) == Ok(vec![checksum(&body)]);
        self.put(if is_whole { b"+" } else { b"-" })?;
        is_whole.then(|| expand(&body).ok_or(Failure::Garbled("a packet's encoding is broken"))).transpose()
    }
}

/// Undoes run-length encoding, then escapes.
fn expand(body: &[u8]) -> Option<Vec<u8>> {
    let (mut escaped, mut bytes) = (Vec::with_capacity(body.len()), body.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'*' => escaped.extend(std::iter::repeat_n(*escaped.last()?, bytes.next()?.checked_sub(29)?.into())),
            _ => escaped.push(byte),
        }
    }
    let (mut plain, mut bytes) = (Vec::with_capacity(escaped.len()), escaped.into_iter());
    while let Some(byte) = bytes.next() {
        plain.push(if byte == b'}' { bytes.next()? ^ 0x20 } else { byte });
    }
    Some(plain)
}
