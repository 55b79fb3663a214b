//! The bus: a board's peripherals, their interrupt lines, and the console.
//!
//! Time is the core's cycle count, which every call passes as `now`. A peripheral is brought up to date only when it
//! is accessed or one of its lines is due to rise, so time is free however far it jumps.

mod clock_tree;
mod console;
mod counting;
mod model;
mod models;
mod registers;
#[cfg(test)]
mod tests;
mod unit;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use self::clock_tree::ClockTree;
use self::console::Console;
use self::model::Store;
use self::unit::{EXTERNAL, Signals, Unit};
use crate::board::ModelKind;
use crate::{Arch, Board};

/// What never changes. Units are known by their places, which are those of the board's peripherals.
struct Layout {
    /// Each range of addresses with the unit that answers there, sorted.
    windows: Vec<(Range<u64>, usize)>,
    /// The units that can raise an interrupt.
    wired: Vec<usize>,
    clocks: ClockTree,
    clint: Option<usize>,
    plic: Option<usize>,
    is_risc_v: bool,
}

/// The state of every peripheral. A clone is a snapshot.
#[derive(Clone)]
pub(crate) struct Bus {
    board: Board,
    layout: Arc<Layout>,
    units: Vec<Unit>,
    /// What has been written to words that only hold it, by their first addresses.
    written: BTreeMap<u32, u32>,
    console: Console,
    now: u64,
    lines: [u64; 4],
    next_event: Option<u64>,
    exit_code: Option<i32>,
}

impl Bus {
    pub fn new(board: &Board, now: u64) -> Self {
        let peripherals = board.peripherals();
        let units: Vec<_> = peripherals.iter().map(|peripheral| Unit::new(peripheral, board, now)).collect();
        let places = || 0..units.len();
        let mut windows: Vec<_> =
            places().flat_map(|place| peripherals[place].ranges().map(move |range| (range, place))).collect();
        windows.sort_by_key(|(range, _)| range.start);
        let layout = Layout {
            windows,
            wired: places().filter(|place| units[*place].wires.is_some()).collect(),
            clocks: ClockTree::new(board),
            clint: places().find(|place| units[*place].kind == Some(ModelKind::Clint)),
            plic: places().find(|place| units[*place].kind == Some(ModelKind::Plic)),
            is_risc_v: board.target().arch() == Arch::RiscV,
        };
        let mut bus = Self {
            board: board.clone(),
            layout: layout.into(),
            units,
            written: BTreeMap::new(),
            console: Console::new(board.clock_hz()),
            now,
            lines: [0; 4],
            next_event: None,
            exit_code: None,
        };
        bus.layout.clocks.set_rates(&mut bus.units, now);
        bus.console.reconnect(&mut bus.units, now);
        bus.gather();
        bus
    }

    /// Resets every peripheral. The console keeps its output and its unread input.
    pub fn reset(&mut self, now: u64) {
        self.now = self.now.max(now);
        for (unit, peripheral) in self.units.iter_mut().zip(self.board.peripherals()) {
            unit.reset(peripheral, self.now);
        }
        self.written.clear();
        self.layout.clocks.set_rates(&mut self.units, self.now);
        self.console.reconnect(&mut self.units, self.now);
        self.gather();
    }

    /// An aligned load of 1, 2 or 4 bytes, or `None` if the register is not modelled.
    pub fn read(&mut self, address: u64, bytes: u64, now: u64) -> Option<u32> {
        self.advance(now);
        let (shift, lanes) = lanes(address, bytes)?;
        let found = self.find(address);
        let word = found
            .and_then(|(place, offset)| self.access(place, |unit, now| unit.read(offset, lanes, now)))
            .or_else(|| self.plain_word(address, found).map(|(_, value)| value))?;
        Some((word & lanes) >> shift)
    }

    /// An aligned store of 1, 2 or 4 bytes, or `None` if the register is not modelled.
    pub fn write(&mut self, address: u64, bytes: u64, value: u32, now: u64) -> Option<()> {
        self.advance(now);
        let (shift, lanes) = lanes(address, bytes)?;
        let store = Store { value: value << shift & lanes, lanes };
        let found = self.find(address);
        if let Some((place, offset)) = found
            && self.access(place, |unit, now| unit.write(offset, store, now)).is_some()
        {
            if let Some(code) = self.units[place].take_exit_code() {
                (self.exit_code, self.console.has_news) = (Some(code), true);
            }
            if self.layout.clocks.is_set_by(place) {
                self.layout.clocks.set_rates(&mut self.units, self.now);
                self.gather();
            }
        } else {
            let (key, old) = self.plain_word(address, found)?;
            self.written.insert(key, store.over(old));
        }
        Some(())
    }

    /// The place of the unit at this address, and the offset there of the address's word.
    fn find(&self, address: u64) -> Option<(usize, u32)> {
        let windows = &self.layout.windows;
        let (range, place) = windows.get(windows.partition_point(|(range, _)| range.end <= address))?;
        Some((*place, address.checked_sub(range.start)? as u32 & !3))
    }

    /// The key in `written` and the value of a word that only holds what is written, if this address is in one.
    fn plain_word(&self, address: u64, found: Option<(usize, u32)>) -> Option<(u32, u32)> {
        let (address, is_plain) = found.map_or((address & !3, false), |(place, offset)| {
            let peripheral = &self.board.peripherals()[place];
            (peripheral.start() + u64::from(offset), peripheral.is_plain())
        });
        let key = u32::try_from(address).ok()?;
        let value = self.written.get(&key).copied().or_else(|| self.board.svd_reset_value(address));
        Some((key, value.or(is_plain.then_some(0))?))
    }

    /// Makes an access, and passes on its effects.
    fn access<T>(&mut self, place: usize, access: impl FnOnce(&mut Unit, u64) -> T) -> T {
        let unit = &mut self.units[place];
        let before = unit.signals;
        let result = access(unit, self.now);
        let has_changed = unit.signals != before;
        if (unit.is_uart() && self.console.serve(place, &mut self.units, self.now)) || has_changed {
            self.gather();
        }
        result
    }

    /// Lets time pass.
    #[inline]
    pub fn advance(&mut self, now: u64) {
        self.now = self.now.max(now);
        if self.next_event.is_some_and(|due| due <= now) {
            self.run_events();
        }
    }

    fn run_events(&mut self) {
        for place in &self.layout.wired {
            let unit = &mut self.units[*place];
            if unit.signals.due.is_some_and(|due| due <= self.now) {
                unit.advance(self.now);
            }
        }
        self.console.deliver(&mut self.units, self.now);
        self.gather();
    }

    /// Works out `lines` and `next_event` from the units' signals.
    fn gather(&mut self) {
        let layout = &*self.layout;
        let mut next_event = self.console.next_arrival().map(|(_, due)| due);
        let (mut core, mut sources) = ([0; 4], 0_u128);
        for place in &layout.wired {
            let Unit { signals: Signals { lines, due }, wires, .. } = &self.units[*place];
            if due.is_some_and(|due| next_event.is_none_or(|soonest| due < soonest)) {
                next_event = *due;
            }
            for (wire, _) in wires.iter().flatten().zip(lines).filter(|(_, is_high)| **is_high) {
                if layout.is_risc_v && layout.clint != Some(*place) {
                    sources |= 1 << wire;
                } else {
                    core[*wire as usize / 64] |= 1 << (wire % 64);
                }
            }
        }
        let is_external = layout.plic.map_or(sources != 0, |place| {
            self.units[place].sense(sources);
            self.units[place].signals.lines[0]
        });
        core[0] |= u64::from(is_external) << EXTERNAL;
        (self.lines, self.next_event) = (core, next_event);
    }

    /// The next cycle at which a line that is low can rise, or an input byte arrives.
    pub fn next_event(&self) -> Option<u64> {
        self.next_event
    }

    /// On Arm, a bit for each IRQ. On RISC-V, the first word has the bits of `mip`.
    pub fn lines(&self) -> [u64; 4] {
        self.lines
    }

    /// The CLINT's `mtime`.
    pub fn machine_time(&mut self, now: u64) -> Option<u64> {
        let place = self.layout.clint?;
        self.advance(now);
        self.access(place, |unit, now| {
            let [low, high] = [models::MTIME, models::MTIME + 4].map(|offset| unit.read(offset, u32::MAX, now));
            Some(u64::from(high?) << 32 | u64::from(low?))
        })
    }

    /// Whether this register's peripheral is a running timer or counter, or a UART with input on its way.
    pub fn may_change_by_itself(&self, address: u64) -> bool {
        self.find(address).is_some_and(|(place, _)| {
            self.units[place].is_running() || self.console.next_arrival().is_some_and(|(uart, _)| uart == place)
        })
    }

    pub fn is_uart(&self, address: u64) -> bool {
        self.find(address).is_some_and(|(place, _)| self.units[place].is_uart())
    }

    /// Adds output that came from no UART.
    pub fn print(&mut self, bytes: &[u8]) {
        self.console.print(bytes);
    }

    /// Queues input.
    pub fn send(&mut self, bytes: &[u8], now: u64) {
        self.advance(now);
        self.console.send(bytes, self.now);
        self.gather();
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.console.output)
    }

    /// Whether any UART's receiver is on.
    pub fn is_receiving(&self) -> bool {
        self.console.is_receiving()
    }

    /// The input that the program has not read, counting a byte that a UART holds.
    pub fn unread(&self) -> usize {
        self.console.unread()
    }

    /// Whether, since the last call, there has been output or an exit code, a receiver has been turned on where none
    /// was, or the last input byte has been read.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.console.has_news)
    }

    pub fn take_exit_code(&mut self) -> Option<i32> {
        self.exit_code.take()
    }
}

/// Where an access lies in its word: as a shift, and as a mask.
fn lanes(address: u64, bytes: u64) -> Option<(u32, u32)> {
    let mask: u32 = match bytes {
        1 => 0xff,
        2 => 0xffff,
        4 => 0xffff_ffff,
        _ => return None,
    };
    let shift = (address % 4 * 8) as u32;
    Some((shift, mask << shift))
}
