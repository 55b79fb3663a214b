//! What lies around the instruction set: a core's own registers, and the bus to the part's peripherals.
//!
//! These hold state and answer accesses. All that they cause, such as entering a handler, is the machine's to do. Their
//! timers follow the simulator's cycles, never the host's clock, and are brought up to date only when someone looks.

mod bus;
mod control;
mod csr;
mod mpu;
pub(crate) mod nvic;
mod systick;
mod trace;

use std::collections::BTreeMap;

pub(crate) use self::bus::Bus;
pub(crate) use self::control::{Control, FloatContext};
pub(crate) use self::csr::Csrs;
use self::mpu::Mpu;
use self::nvic::Nvic;
use self::systick::SysTick;
use self::trace::Trace;
use crate::board::Extension;
use crate::{Board, Counts};

/// A store to some of a register's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Store {
    /// In its place in the word, with 0 elsewhere.
    pub value: u32,
    pub mask: u32,
}

impl Store {
    /// What a plain register holds afterwards.
    fn over(self, old: u32) -> u32 {
        old & !self.mask | self.value
    }
}

/// What a store to one of Arm's own registers asks of the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    Reset,
    MpuChanged,
    /// The stored bytes are for the console.
    Print,
}

/// A core's own registers. Those of the other architecture stay unused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct System {
    pub nvic: Nvic,
    pub control: Control,
    pub mpu: Mpu,
    systick: SysTick,
    trace: Trace,
    settings: BTreeMap<u32, u32>,
    pub csrs: Csrs,
    /// Set by `SEV` and by exceptions, and taken by `WFE`.
    pub event: bool,
}

/// The Cortex-M55's settings for power and for its memory system. They hold what is written, and do nothing.
fn is_implementation_setting(board: &Board, address: u32) -> bool {
    board.target().has(Extension::Armv81m) && (0xE001_E000..0xE001_F000).contains(&address)
}

impl System {
    /// The state after a reset at this time.
    pub fn new(board: &Board, now: Counts) -> Self {
        Self {
            nvic: Nvic::new(board),
            control: Control::new(board),
            mpu: Mpu::new(board),
            systick: SysTick::new(board, now.cycles),
            trace: Trace::new(now.cycles),
            settings: BTreeMap::new(),
            csrs: Csrs::new(now),
            event: false,
        }
    }

    pub fn advance(&mut self, now: u64) {
        if self.systick.advance(now) {
            self.nvic.pend(nvic::SYS_TICK);
        }
    }

    /// The cycle at which a timer next makes an exception pending that is not pending already.
    pub fn next_event(&self) -> Option<u64> {
        if self.nvic.is_pending(nvic::SYS_TICK) { None } else { self.systick.next_interrupt() }
    }

    /// Whether one of Arm's own registers changes with time, or with the state of exceptions.
    pub fn may_change_by_itself(&self, address: u32) -> bool {
        matches!(address, 0xE000_1000..0xE000_2000) || self.systick.is_running()
    }

    /// Reads the word at one of Arm's own addresses, if it is modelled. `exception` is the one being handled.
    pub fn read(&mut self, board: &Board, address: u32, now: u64, exception: u8) -> Option<u32> {
        self.advance(now);
        match address {
            0xE000_E010..0xE000_E020 => Some(self.systick.read(address)),
            0xE000_ED90..0xE000_EDC8 => Some(self.mpu.read(address)),
            0xE000_E000..0xE000_F000 => {
                self.nvic.read(address, exception).or_else(|| self.control.read(board, address))
            }
            _ if is_implementation_setting(board, address) => Some(self.settings.get(&address).copied().unwrap_or(0)),
            _ if board.target().is_armv6m() => None,
            _ => self.trace.read(address, now, self.control.traces()),
        }
    }

    /// Stores to such a word, if it is modelled.
    pub fn write(&mut self, board: &Board, address: u32, store: Store, now: u64) -> Option<Effect> {
        self.advance(now);
        self.trace.advance(now, self.control.traces());
        match address {
            0xE000_E010..0xE000_E020 => self.systick.write(address, store),
            0xE000_ED90..0xE000_EDC8 => {
                self.mpu.write(address, store);
                return Some(Effect::MpuChanged);
            }
            0xE000_E000..0xE000_F000 => {
                return self.nvic.write(address, store).or_else(|| self.control.write(board, address, store));
            }
            _ if is_implementation_setting(board, address) => {
                let setting = self.settings.entry(address).or_default();
                *setting = store.over(*setting);
            }
            _ if board.target().is_armv6m() => return None,
            _ => return self.trace.write(address, store),
        }
        Some(Effect::None)
    }
}
