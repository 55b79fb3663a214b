//! Reads SEGGER's RTT as a debug probe does: the first up-buffer, which is a ring in the program's RAM.

use std::time::Duration;

use microrig_sim::{Device, Simulator};

use super::time::cycles_in;
use crate::elf::{Executable, Image};

const SIGNATURE: &[u8; 16] = b"SEGGER RTT\0\0\0\0\0\0";
/// The signature, then the numbers of up-buffers and of down-buffers.
const HEADER_BYTES: u64 = 24;
const MAX_BUFFERS: u64 = 255;
const MAX_BUFFER_BYTES: u64 = 16 << 20;
const FIRST_INTERVAL: Duration = Duration::from_millis(1);
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum Rtt {
    Absent,
    /// No symbol says where the control block is, so RAM is searched now and then.
    Sought {
        next_search: u64,
        interval: Duration,
    },
    /// The control block's address. It holds garbage until the program has set it up.
    At(u64),
}

/// A valid up-buffer.
struct Ring {
    start: u64,
    bytes: u64,
    written: u64,
    read: u64,
}

impl Rtt {
    pub fn start(device: &mut Simulator, executable: &Executable, image: &Image) -> Self {
        // SEGGER's own code keeps the signature backwards, so that no probe finds that copy.
        let is_signed = |bytes: &[u8]| bytes.windows(6).any(|window| window == b"SEGGER" || window == b"REGGES");
        if let Some(block) = image.variable("_SEGGER_RTT") {
            Self::watch(device, block.address)
        } else if image.names.is_empty() && executable.loads.iter().any(|load| is_signed(executable.contents(load))) {
            Self::search_after(device, FIRST_INTERVAL)
        } else {
            Self::Absent
        }
    }

    fn watch(device: &mut Simulator, block: u64) -> Self {
        let written = size_field(device, block).saturating_add(4);
        device.set_doorbell(Some(written..written.saturating_add(4)));
        Self::At(block)
    }

    fn search_after(device: &Simulator, interval: Duration) -> Self {
        let next_search = device.counts().cycles.saturating_add(cycles_in(interval, device.board().clock_hz()));
        Self::Sought { next_search, interval }
    }

    pub fn next_search(&self) -> Option<u64> {
        if let Self::Sought { next_search, .. } = self { Some(*next_search) } else { None }
    }

    /// Takes what the program has written. `is_last_chance` brings a search forward.
    pub fn drain(&mut self, device: &mut Simulator, is_last_chance: bool) -> Vec<u8> {
        if let Self::Sought { next_search, interval } = *self
            && (is_last_chance || device.counts().cycles >= next_search)
        {
            *self = match device.find_in_ram(SIGNATURE).filter(|block| Ring::of(device, *block).is_some()) {
                Some(block) => Self::watch(device, block),
                None => Self::search_after(device, LONGEST_INTERVAL.min(interval * 2)),
            };
        }
        let Self::At(block) = *self else { return Vec::new() };
        take(device, block).unwrap_or_default()
    }
}

/// The address of the first up-buffer's size. Its name and its start come before, and its two offsets after.
fn size_field(device: &Simulator, block: u64) -> u64 {
    block.saturating_add(HEADER_BYTES + 2 * device.board().target().word_bytes() as u64)
}

fn number(device: &mut Simulator, address: u64, bytes: usize) -> Option<u64> {
    let mut word = [0; 8];
    device.read(address, &mut word[..bytes]).ok().map(|()| u64::from_le_bytes(word))
}

impl Ring {
    fn of(device: &mut Simulator, block: u64) -> Option<Self> {
        let mut signature = [0; 10];
        device.read(block, &mut signature).ok().filter(|()| SIGNATURE.starts_with(&signature))?;
        number(device, block + 16, 4).filter(|buffers| (1..=MAX_BUFFERS).contains(buffers))?;
        let (size, word_bytes) = (size_field(device, block), device.board().target().word_bytes());
        let ring = Self {
            start: number(device, size - word_bytes as u64, word_bytes)?,
            bytes: number(device, size, 4)?,
            written: number(device, size + 4, 4)?,
            read: number(device, size + 8, 4)?,
        };
        // The host can read the simulator's spare addresses, and the program cannot.
        let is_placed = (1..1 << 32).contains(&ring.start) && !device.spare().contains(&ring.start);
        (is_placed && ring.bytes <= MAX_BUFFER_BYTES && ring.written.max(ring.read) < ring.bytes).then_some(ring)
    }
}

fn take(device: &mut Simulator, block: u64) -> Option<Vec<u8>> {
    let Ring { start, bytes, written, read } = Ring::of(device, block).filter(|ring| ring.written != ring.read)?;
    let mut text = vec![0; ((written + bytes - read) % bytes) as usize];
    let before_wrap = text.len().min((bytes - read) as usize);
    device.read(start + read, &mut text[..before_wrap]).ok()?;
    device.read(start, &mut text[before_wrap..]).ok()?;
    device.write(size_field(device, block) + 8, &(written as u32).to_le_bytes()).ok()?;
    Some(text)
}
