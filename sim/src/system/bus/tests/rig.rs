//! A bus with its own time, on a board that a test describes.

use crate::Board;
use crate::system::Bus;

pub const BASE: u64 = 0x4000_0000;
/// The cycles that a byte of input takes on the rig's board.
pub const BYTE: u64 = 100;

pub fn board(core: &str, peripherals: &str) -> Board {
    let text = format!("extends = '{core}'\nclock_hz = 1_152_000\nperipheral = [{peripherals}]");
    Board::from_toml(&text, "test").unwrap()
}

/// Its offsets are from [`BASE`].
#[derive(Clone)]
pub struct Rig {
    pub bus: Bus,
    pub now: u64,
}

impl Rig {
    pub fn on(board: &Board) -> Self {
        Self { bus: Bus::new(board, 0), now: 0 }
    }

    /// A Cortex-M4 with one peripheral, which has these keys.
    pub fn with(keys: &str) -> Self {
        Self::on(&board("cortex-m4", &format!("{{ name = 'P', start = {BASE}, bytes = 0x1000, {keys} }}")))
    }

    pub fn read(&mut self, offset: u32) -> u32 {
        self.bus.read(BASE + u64::from(offset), 4, self.now).expect("it is modelled")
    }

    /// Writes each value at its offset.
    pub fn write(&mut self, writes: &[(u32, u32)]) {
        for (offset, value) in writes {
            self.bus.write(BASE + u64::from(*offset), 4, *value, self.now).expect("it is modelled");
        }
    }

    pub fn wait(&mut self, cycles: u64) {
        self.now += cycles;
        self.bus.advance(self.now);
    }

    /// Waits for the next event, and returns how long that took.
    pub fn sleep(&mut self) -> u64 {
        let cycles = self.bus.next_event().expect("something is due") - self.now;
        self.wait(cycles);
        cycles
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.bus.send(bytes, self.now);
    }

    pub fn lines(&self) -> u64 {
        self.bus.lines()[0]
    }
}
