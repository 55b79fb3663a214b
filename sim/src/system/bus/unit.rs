//! One peripheral at work: its model and its listed registers, on its own clock.

use super::counting::Clock;
use super::model::{Input, Model, Port, Receiver, Store};
use super::models;
use super::registers::Registers;
use crate::Board;
use crate::board::{ModelKind, Peripheral};

/// The bits of RISC-V's `mip`.
const SOFTWARE: u32 = 3;
const TIMER: u32 = 7;
pub(super) const EXTERNAL: u32 = 11;

/// What the rest of the bus sees of a unit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Signals {
    pub lines: [bool; 2],
    /// The cycle at which a line will next rise.
    pub due: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Unit {
    pub kind: Option<ModelKind>,
    /// The interrupt that each of the model's lines raises.
    pub wires: Option<[u32; 2]>,
    pub signals: Signals,
    model: Option<Box<dyn Model>>,
    registers: Registers,
    clock: Clock,
    /// How far the model has been advanced.
    ticks: u128,
}

impl Unit {
    pub fn new(peripheral: &Peripheral, board: &Board, now: u64) -> Self {
        let wires = match (peripheral.model, peripheral.interrupts()) {
            (Some(ModelKind::Clint), _) => Some([SOFTWARE, TIMER]),
            (_, []) => None,
            (_, [both]) => Some([*both; 2]),
            (_, [first, second, ..]) => Some([*first, *second]),
        };
        let mut unit = Self {
            kind: peripheral.model,
            wires,
            signals: Signals::default(),
            model: None,
            registers: Registers::new(peripheral, board),
            clock: Clock::new(peripheral.clock_hz.unwrap_or(board.clock_hz()), board.clock_hz(), now),
            ticks: 0,
        };
        unit.reset(peripheral, now);
        unit
    }

    pub fn reset(&mut self, peripheral: &Peripheral, now: u64) {
        self.clock.restart(now);
        self.ticks = 0;
        self.registers.reset();
        self.model = peripheral.model.map(|kind| models::create(kind, peripheral.bits.unwrap_or(32)));
        if let Some(model) = &mut self.model {
            for register in &peripheral.registers {
                register.reset.and_then(|value| model.write(register.offset, Store::word(value)));
            }
            // A reset value is not the program's output.
            model.take_exit_code();
            if let Some(port) = model.port() {
                port.sent = None;
            }
        }
        self.refresh();
    }

    fn catch_up(&mut self, now: u64) {
        let ticks = self.clock.ticks_at(now);
        if let Some(model) = self.model.as_mut().filter(|_| ticks > self.ticks) {
            model.advance(ticks - self.ticks);
        }
        self.ticks = ticks;
    }

    fn refresh(&mut self) {
        let Some(model) = &self.model else { return };
        let lines = model.lines();
        let low = (0..2).filter(|line| self.wires.is_some() && !lines[*line]);
        let wait = low.filter_map(|line| model.next_event(line)).min();
        self.signals =
            Signals { lines, due: wait.and_then(|wait| self.clock.cycle_of(self.ticks + u128::from(wait.max(1)))) };
    }

    pub fn advance(&mut self, now: u64) {
        self.catch_up(now);
        self.refresh();
    }

    /// From now on, its clock ticks once in this many cycles.
    pub fn divide_clock(&mut self, divisor: u64, now: u64) {
        self.clock.set_divisor(divisor, now);
        self.advance(now);
    }

    pub fn read(&mut self, offset: u32, lanes: u32, now: u64) -> Option<u32> {
        self.catch_up(now);
        let modelled = self.model.as_mut().and_then(|model| model.read(offset, lanes));
        // No read moves an event, unless by lowering its line.
        if self.model.as_ref().is_some_and(|model| model.lines() != self.signals.lines) {
            self.refresh();
        }
        modelled.map(|value| self.registers.forced(offset, value)).or_else(|| self.registers.read(offset, self.ticks))
    }

    pub fn write(&mut self, offset: u32, store: Store, now: u64) -> Option<()> {
        self.catch_up(now);
        let modelled = self.model.as_mut().and_then(|model| model.write(offset, store));
        self.refresh();
        modelled.or_else(|| self.registers.write(offset, store, self.ticks))
    }

    pub fn is_running(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.is_running()) || self.registers.has_counter()
    }

    pub fn is_uart(&self) -> bool {
        self.kind.is_some_and(ModelKind::is_uart)
    }

    pub fn port(&mut self) -> Option<&mut Port> {
        self.model.as_mut()?.port()
    }

    pub fn receiver(&self) -> Receiver {
        self.model.as_ref().map_or(Receiver::Off, |model| model.receiver())
    }

    pub fn notice(&mut self, input: Input) {
        self.tell(|model| model.notice(input));
    }

    pub fn sense(&mut self, sources: u128) {
        self.tell(|model| model.sense(sources));
    }

    fn tell(&mut self, news: impl FnOnce(&mut dyn Model)) {
        if let Some(model) = &mut self.model {
            news(&mut **model);
            self.refresh();
        }
    }

    pub fn take_exit_code(&mut self) -> Option<i32> {
        self.model.as_mut()?.take_exit_code()
    }
}
