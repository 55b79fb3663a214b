//! One held connection to a GDB server, and its commands: memory, breakpoints and running.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use super::link::{Failure, Link};
use crate::DeviceError;

/// A longer limit would overflow the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(1 << 30);
/// A free server answers at once, so a long limit for runs need not delay the news that it is busy.
const GREETING_TIME: Duration = Duration::from_secs(5);
/// The time to halt a core that has overrun, or to tidy up.
const GRACE_TIME: Duration = Duration::from_secs(1);
const DEFAULT_PACKET_BYTES: usize = 256;
const PACKET_BYTES: Range<usize> = 64..64 << 10;
/// Room for a packet's frame, command, address and length.
const HEADER_BYTES: usize = 32;
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// The servers that this process is connected to.
static HELD: Mutex<BTreeSet<SocketAddr>> = Mutex::new(BTreeSet::new());

struct Claim(SocketAddr);

impl Claim {
    fn take(server: SocketAddr) -> Option<Self> {
        let is_free = HELD.lock().unwrap_or_else(PoisonError::into_inner).insert(server);
        is_free.then(|| Self(server))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        HELD.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
    }
}

/// The kinds of breakpoint, by their numbers in `Z` packets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Breakpoint {
    Software = 0,
    Hardware = 1,
}

pub(super) struct Connection {
    link: Link,
    /// After `link`, so that it is given up once the socket is closed.
    _claim: Claim,
    address: String,
    timeout: Duration,
    /// The most memory that fits in one packet.
    chunk_bytes: usize,
    breakpoints: BTreeMap<u64, Breakpoint>,
    /// The kind that new ones are: software, until the server turns out to have none.
    kind: Breakpoint,
    /// Once a packet is lost, replies can no longer be matched with commands.
    failure: Option<Failure>,
}

/// The system's resolver has no time limit, so it runs on a thread of its own.
fn resolve(address: &str, limit: Duration) -> Result<Vec<SocketAddr>, String> {
    if let Ok(literal) = address.parse() {
        return Ok(vec![literal]);
    }
    let (name, (sender, receiver)) = (address.to_string(), mpsc::channel());
    let look_up = move || sender.send(name.to_socket_addrs().map(Vec::from_iter)).is_ok();
    std::thread::Builder::new().spawn(look_up).map_err(|error| error.to_string())?;
    receiver.recv_timeout(limit).map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}

fn unanswered(address: &str, limit: Duration) -> DeviceError {
    let evidence = format!("it gave no answer in {limit:?}, so it serves another client, or else is hung or absent");
    DeviceError::Busy { address: address.into(), evidence }
}

fn dial(address: &str, limit: Duration) -> Result<(TcpStream, Claim), DeviceError> {
    let error = |problem| DeviceError::Server { address: address.into(), problem };
    let not_found = |cause: &str| error(format!("cannot be found ({cause}); give its address as HOST:PORT"));
    let servers = resolve(address, limit).map_err(|cause| not_found(&cause))?;
    let mut failure = not_found("the name has no address");
    for &server in &servers {
        let evidence = "this process is already connected to it".into();
        let claim = Claim::take(server).ok_or(DeviceError::Busy { address: address.into(), evidence })?;
        failure = match TcpStream::connect_timeout(&server, limit / servers.len() as u32) {
            Ok(stream) => return Ok((stream, claim)),
            // So it goes when the server's queue of waiting clients is full.
            Err(cause) if cause.kind() == ErrorKind::TimedOut => unanswered(address, limit),
            Err(cause) => error(format!("cannot be reached ({cause}); start it, and check its port")),
        };
    }
    Err(failure)
}

fn is_error(reply: &[u8]) -> bool {
    reply.starts_with(b"E.") || (reply.starts_with(b"E") && reply.len() == 3)
}

fn removal(address: u64, kind: Breakpoint) -> String {
    format!("z{},{address:x},2", kind as u8)
}

fn excerpt(text: &[u8]) -> String {
    format!("`{}{}`", text[..text.len().min(40)].escape_ascii(), if text.len() > 40 { "..." } else { "" })
}

impl Connection {
    /// Connects, and leaves the core halted.
    pub fn open(address: &str, timeout: Duration) -> Result<Self, DeviceError> {
        let greeting_time = timeout.min(GREETING_TIME);
        let (stream, claim) = dial(address, greeting_time)?;
        let mut this = Self {
            link: Link::new(stream),
            _claim: claim,
            address: address.into(),
            timeout: greeting_time,
            chunk_bytes: 0,
            breakpoints: BTreeMap::new(),
            kind: Breakpoint::Software,
            failure: None,
        };
        let features = this.ask("qSupported").map_err(|error| match this.failure {
            Some(Failure::Silent) if !this.link.has_heard() => unanswered(address, greeting_time),
            _ => error,
        })?;
        this.timeout = timeout.min(MAX_TIMEOUT);
        let text = String::from_utf8_lossy(&features);
        let size = text.split(';').find_map(|feature| feature.strip_prefix("PacketSize="));
        let size = size.map_or(Some(DEFAULT_PACKET_BYTES), |size| usize::from_str_radix(size, 16).ok());
        let size = size.filter(|size| *size >= PACKET_BYTES.start);
        let size = size.ok_or_else(|| this.bad_reply("qSupported", &features))?.min(PACKET_BYTES.end);
        this.chunk_bytes = (size - HEADER_BYTES) / 2 / 4 * 4;
        let status = this.ask("?")?;
        this.expect_stop("?", &status)?;
        Ok(this)
    }

    pub fn error(&self, problem: impl Into<String>) -> DeviceError {
        DeviceError::Server { address: self.address.clone(), problem: problem.into() }
    }

    pub fn bad_reply(&self, command: &str, reply: &[u8]) -> DeviceError {
        let (command, answer) = (excerpt(command.as_bytes()), excerpt(reply));
        self.error(match reply {
            [] => format!("does not support the command {command}; use a server that does, such as QEMU's"),
            _ if is_error(reply) => format!("refused {command} with {answer}; see its log, and reset the device"),
            _ => format!("answered {command} with {answer}, which makes no sense; see its log, and restart it"),
        })
    }

    /// Uses the link for at most `time`, unless it has failed before.
    fn talk<T>(&mut self, time: Duration, job: impl FnOnce(&mut Link) -> Result<T, Failure>) -> Result<T, DeviceError> {
        self.link.allow(time);
        let result = self.failure.clone().map_or_else(|| job(&mut self.link), Err);
        self.failure = result.as_ref().err().cloned();
        result.map_err(|failure| {
            self.error(match failure {
                Failure::Silent => format!("did not answer in {:?}; restart it, or raise the time limit", self.timeout),
                Failure::Closed(cause) => {
                    format!("closed the connection ({cause}); check that it still runs, and has no other client")
                }
                Failure::Garbled(how) => format!("does not speak the GDB remote protocol ({how}); check the port"),
            })
        })
    }

    pub fn ask(&mut self, command: &str) -> Result<Vec<u8>, DeviceError> {
        self.talk(self.timeout, |link| link.send(command).and_then(|()| link.receive()))
    }

    /// Sends a command whose answer is `OK`.
    pub fn order(&mut self, command: &str) -> Result<(), DeviceError> {
        if self.order_if_supported(command)? { Ok(()) } else { Err(self.bad_reply(command, &[])) }
    }

    /// The same for a command that a server may lack. Says whether this one has it.
    pub fn order_if_supported(&mut self, command: &str) -> Result<bool, DeviceError> {
        match &self.ask(command)?[..] {
            b"OK" => Ok(true),
            [] => Ok(false),
            reply => Err(self.bad_reply(command, reply)),
        }
    }

    fn expect_stop(&self, command: &str, reply: &[u8]) -> Result<(), DeviceError> {
        match reply {
            [b'S' | b'T', _, _, ..] => Ok(()),
            [b'W' | b'X', _, ..] => Err(self.error("says that its program has exited; restart it")),
            _ => Err(self.bad_reply(command, reply)),
        }
    }

    /// The moment by which a job of many packets that starts now must end.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// One file of the target description.
    pub fn document(&mut self, name: &str, deadline: Instant) -> Result<String, DeviceError> {
        let mut text = Vec::new();
        while text.len() < MAX_DOCUMENT_BYTES && Instant::now() < deadline {
            let command = format!("qXfer:features:read:{name}:{:x},{:x}", text.len(), self.chunk_bytes);
            match &self.ask(&command)?[..] {
                [b'm', part @ ..] if !part.is_empty() => text.extend(part),
                [b'l', part @ ..] => return Ok(String::from_utf8_lossy(&[&text, part].concat()).into()),
                reply => return Err(self.bad_reply(&command, reply)),
            }
        }
        Err(self.error("sends a target description that does not end; restart it, or raise the time limit"))
    }

    /// Fails with [`DeviceError::NoMemory`] where the server refuses.
    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), DeviceError> {
        let mut done = 0;
        while done < into.len() {
            let (at, wanted) = (address + done as u64, self.chunk_bytes.min(into.len() - done));
            let command = format!("m{at:x},{wanted:x}");
            let reply = self.ask(&command)?;
            if is_error(&reply) {
                return Err(DeviceError::NoMemory { address: at, bytes: wanted as u64 });
            }
            let bytes = hex::decode(&reply).ok().filter(|bytes| (1..=wanted).contains(&bytes.len()));
            let bytes = bytes.ok_or_else(|| self.bad_reply(&command, &reply))?;
            into[done..][..bytes.len()].copy_from_slice(&bytes);
            done += bytes.len();
        }
        Ok(())
    }

    /// Gives nothing where the device has no memory.
    pub fn peek(&mut self, address: u64, bytes: usize) -> Result<Option<Vec<u8>>, DeviceError> {
        let mut found = vec![0; bytes];
        match self.read(address, &mut found) {
            Err(DeviceError::NoMemory { .. }) => Ok(None),
            other => other.map(|()| Some(found)),
        }
    }

    /// Writes and reads back, since servers say `OK` to writes that flash or a hole in the map ignores.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // A server may keep the bytes under a breakpoint, and would later put them back over the new ones.
        let covered = self.breakpoints.range(address.saturating_sub(1)..address + bytes.len() as u64);
        for at in covered.map(|(at, _)| *at).collect::<Vec<_>>() {
            self.remove_breakpoint(at)?;
        }
        for (chunk, at) in bytes.chunks(self.chunk_bytes).zip((address..).step_by(self.chunk_bytes)) {
            let command = format!("M{at:x},{:x}:{}", chunk.len(), hex::encode(chunk));
            let kept = match self.ask(&command)? {
                reply if reply == b"OK" => self.peek(at, chunk.len())?.unwrap_or_default(),
                reply if is_error(&reply) => Vec::new(),
                reply => return Err(self.bad_reply(&command, &reply)),
            };
            let same = chunk.iter().zip(&kept).take_while(|(written, kept)| written == kept).count();
            if same < chunk.len() {
                return Err(DeviceError::NotRam { address: at + same as u64 });
            }
        }
        Ok(())
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<(), DeviceError> {
        if self.breakpoints.contains_key(&address) {
            return Ok(());
        }
        if self.kind == Breakpoint::Software && !self.order_if_supported(&format!("Z0,{address:x},2"))? {
            self.kind = Breakpoint::Hardware;
        }
        if self.kind == Breakpoint::Hardware {
            self.order(&format!("Z1,{address:x},2"))?;
        }
        self.breakpoints.insert(address, self.kind);
        Ok(())
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<(), DeviceError> {
        let Some(kind) = self.breakpoints.remove(&address) else { return Ok(()) };
        self.order(&removal(address, kind))
    }

    /// Runs until the core stops, with a breakpoint at each of the monitor's stops. At the time limit it is halted.
    ///
    /// A breakpoint at a trap instruction only saves the exception that it would raise, so `traps` get none of a core's
    /// few hardware breakpoints.
    pub fn run(&mut self, stops: [u64; 2], traps: &BTreeSet<u64>) -> Result<(), DeviceError> {
        let stale = self.breakpoints.keys().filter(|at| !stops.contains(at) && !traps.contains(at));
        for address in stale.copied().collect::<Vec<_>>() {
            self.remove_breakpoint(address)?;
        }
        for address in stops {
            self.insert_breakpoint(address)?;
        }
        if self.kind == Breakpoint::Software {
            for &address in traps {
                self.insert_breakpoint(address)?;
            }
        }
        let stop = self.talk(self.timeout, |link| {
            link.send("c")?;
            match link.receive() {
                Err(Failure::Silent) => Ok(None),
                other => other.map(Some),
            }
        })?;
        match stop {
            Some(stop) => self.expect_stop("c", &stop),
            None => {
                self.talk(GRACE_TIME, |link| link.interrupt().and_then(|()| link.receive()))?;
                Err(DeviceError::Timeout(self.timeout))
            }
        }
    }
}

impl Drop for Connection {
    /// Leaves the core halted: a detach would let it run on from wherever it is.
    fn drop(&mut self) {
        for (address, kind) in std::mem::take(&mut self.breakpoints) {
            let _ = self.talk(GRACE_TIME, |link| link.send(&removal(address, kind)).and_then(|()| link.receive()));
        }
    }
}
