//! The simulator as gdbstub's target: it answers gdb's questions, and notes what gdb wants it to do next.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::ops::Range;

use gdbstub::common::Signal;
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::single_register_access::{SingleRegisterAccess, SingleRegisterAccessOps};
use gdbstub::target::ext::base::singlethread::{
    SingleThreadBase, SingleThreadResume, SingleThreadResumeOps, SingleThreadSingleStep, SingleThreadSingleStepOps,
};
use gdbstub::target::ext::breakpoints::{
    Breakpoints, BreakpointsOps, HwBreakpoint, HwBreakpointOps, HwWatchpoint, HwWatchpointOps, SwBreakpoint,
    SwBreakpointOps, WatchKind,
};
use gdbstub::target::ext::target_description_xml_override::{
    TargetDescriptionXmlOverride, TargetDescriptionXmlOverrideOps,
};
use gdbstub::target::{Target, TargetError, TargetResult};

use super::registers::{self, Shown};
use crate::gdb::instruction::{self, Preview};
use crate::{Access, Device, DeviceError, Register, Simulator, Stop, Watch};

/// What gdb last asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    Continue,
    Step,
    /// A step that ran into a trap or a return. It is over when the host resumes.
    StepInHost,
}

pub(super) struct Debuggee {
    pub simulator: Simulator,
    pub motion: Motion,
    registers: Vec<Shown>,
    /// An address is here twice if it has both a software and a hardware breakpoint.
    breakpoints: Vec<u64>,
    watchpoints: Vec<(Range<u64>, WatchKind)>,
    /// The trap that the core is stopped at, if gdb has a breakpoint on it.
    held_trap: Option<u64>,
}

fn watch(kind: WatchKind) -> Watch {
    match kind {
        WatchKind::Read => Watch::Reads,
        WatchKind::Write => Watch::Writes,
        WatchKind::ReadWrite => Watch::Accesses,
    }
}

/// Adds an item or removes one like it, and says whether one is there now.
fn toggle<T: PartialEq + Clone>(items: &mut Vec<T>, item: &T, is_set: bool) -> bool {
    if is_set {
        items.push(item.clone());
    } else if let Some(index) = items.iter().position(|other| other == item) {
        items.remove(index);
    }
    items.contains(item)
}

impl Debuggee {
    pub fn new(simulator: Simulator) -> Self {
        let registers = registers::list(simulator.board().target());
        Self {
            simulator,
            motion: Motion::Continue,
            registers,
            breakpoints: Vec::new(),
            watchpoints: Vec::new(),
            held_trap: None,
        }
    }

    /// The first watched address that an access touches, and the kind of its watchpoint.
    pub fn watched(&self, access: Access) -> Option<(u64, WatchKind)> {
        self.watchpoints.iter().find_map(|(range, kind)| {
            let first = range.start.max(access.address);
            (first < range.end.min(access.range().end) && watch(*kind).covers(access.kind)).then_some((first, *kind))
        })
    }

    /// A stop at the very next instruction. The simulator lets the first of a run pass, but one `continue` is many
    /// runs, and gdb itself lifts whatever it means to pass.
    pub fn immediate_stop(&mut self) -> Result<Option<Stop>, DeviceError> {
        let pc = self.simulator.register(Register::Pc)?;
        if self.motion == Motion::Continue && self.breakpoints.contains(&pc) {
            return Ok(Some(Stop::Breakpoint));
        }
        let access = if self.watchpoints.is_empty() { None } else { self.preview(pc)?.access };
        Ok(access.filter(|access| self.watched(*access).is_some()).map(Stop::Watchpoint))
    }

    /// Whether a stop at a breakpoint is at one that gdb did not set, and so is not to hear of.
    pub fn is_at_hosts_breakpoint(&mut self) -> Result<bool, DeviceError> {
        let pc = self.simulator.register(Register::Pc)?;
        Ok(self.motion == Motion::Continue && !self.breakpoints.contains(&pc))
    }

    fn preview(&mut self, pc: u64) -> Result<Preview, DeviceError> {
        let (target, mut code) = (self.simulator.board().target(), [0; 4]);
        match self.simulator.read(pc, &mut code) {
            Ok(()) => instruction::preview(target, pc, &code, |register| self.simulator.register(register)),
            Err(_) => Ok(Preview::default()),
        }
    }

    /// Notes a stop at a breakpoint on a trap. gdb takes such a trap for its own, and leaves it by moving the
    /// program counter past it, so that the host would never serve it.
    pub fn hold_trap(&mut self) -> Result<(), DeviceError> {
        let pc = self.simulator.register(Register::Pc)?;
        self.held_trap = (self.breakpoints.contains(&pc) && self.preview(pc)?.is_trap).then_some(pc);
        Ok(())
    }

    /// Goes back to the held trap if gdb has skipped it, and says whether it had.
    pub fn return_to_trap(&mut self) -> Result<bool, DeviceError> {
        let pc = self.simulator.register(Register::Pc)?;
        match self.held_trap.take().filter(|trap| matches!(pc.wrapping_sub(*trap), 2 | 4)) {
            Some(trap) => self.simulator.set_register(Register::Pc, trap).map(|()| true),
            None => Ok(false),
        }
    }

    /// Takes away all that gdb has set.
    pub fn release(&mut self) {
        self.breakpoints.drain(..).for_each(|address| self.simulator.set_breakpoint(address, false));
        self.watchpoints.drain(..).for_each(|(range, kind)| self.simulator.set_watchpoint(range, watch(kind), false));
    }

    fn set_breakpoint(&mut self, address: u64, is_set: bool) -> TargetResult<bool, Self> {
        self.simulator.set_breakpoint(address, toggle(&mut self.breakpoints, &address, is_set));
        Ok(true)
    }

    fn set_watchpoint(&mut self, address: u64, bytes: u64, kind: WatchKind, is_set: bool) -> TargetResult<bool, Self> {
        let watchpoint = (address..address.saturating_add(bytes), kind);
        let remains = toggle(&mut self.watchpoints, &watchpoint, is_set);
        self.simulator.set_watchpoint(watchpoint.0, watch(kind), remains);
        Ok(true)
    }
}

/// gdb gets an error reply, and the session goes on.
fn refuse(_: DeviceError) -> TargetError<Infallible> {
    TargetError::NonFatal
}

/// Stands for every architecture, since the target description tells gdb which it is.
pub(super) enum Described {}

impl gdbstub::arch::Arch for Described {
    type Usize = u64;
    type Registers = RegisterFile;
    type BreakpointKind = usize;
    type RegId = RegisterNumber;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct RegisterFile {
    bytes: Vec<u8>,
    pc: u64,
}

impl gdbstub::arch::Registers for RegisterFile {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.bytes = bytes.to_vec();
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct RegisterNumber(usize);

impl gdbstub::arch::RegId for RegisterNumber {
    fn from_raw_id(number: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        Some((Self(number), None))
    }
}

impl Target for Debuggee {
    type Arch = Described;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, Described, Infallible> {
        BaseOps::SingleThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_target_description_xml_override(&mut self) -> Option<TargetDescriptionXmlOverrideOps<'_, Self>> {
        Some(self)
    }
}

impl TargetDescriptionXmlOverride for Debuggee {
    fn target_description_xml(
        &self,
        file: &[u8],
        offset: u64,
        length: usize,
        into: &mut [u8],
    ) -> TargetResult<usize, Self> {
        if file != b"target.xml" {
            return Err(TargetError::NonFatal);
        }
        let xml = registers::description(self.simulator.board().target(), &self.registers);
        let rest = &xml.as_bytes()[offset.min(xml.len() as u64) as usize..];
        let bytes = rest.len().min(length).min(into.len());
        into[..bytes].copy_from_slice(&rest[..bytes]);
        Ok(bytes)
    }
}

impl SingleThreadBase for Debuggee {
    fn read_registers(&mut self, file: &mut RegisterFile) -> TargetResult<(), Self> {
        file.pc = self.simulator.register(Register::Pc).map_err(refuse)?;
        for register in &self.registers {
            file.bytes.extend(register.read(&mut self.simulator).map_err(refuse)?);
        }
        Ok(())
    }

    fn write_registers(&mut self, file: &RegisterFile) -> TargetResult<(), Self> {
        if file.bytes.len() != self.registers.iter().map(Shown::bytes).sum::<usize>() {
            return Err(TargetError::NonFatal);
        }
        // Those that can only be read are left out, since they follow the others.
        let mut rest = &file.bytes[..];
        for register in self.registers.iter().take_while(|register| register.is_writable()) {
            register.write(&mut self.simulator, &rest[..register.bytes()]).map_err(refuse)?;
            rest = &rest[register.bytes()..];
        }
        Ok(())
    }

    fn read_addrs(&mut self, address: u64, into: &mut [u8]) -> TargetResult<usize, Self> {
        self.simulator.peek(address, into).map(|()| into.len()).map_err(refuse)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8]) -> TargetResult<(), Self> {
        self.simulator.write(address, bytes).map_err(refuse)
    }

    fn support_single_register_access(&mut self) -> Option<SingleRegisterAccessOps<'_, (), Self>> {
        Some(self)
    }

    fn support_resume(&mut self) -> Option<SingleThreadResumeOps<'_, Self>> {
        Some(self)
    }
}

impl SingleRegisterAccess<()> for Debuggee {
    fn read_register(&mut self, (): (), number: RegisterNumber, into: &mut [u8]) -> TargetResult<usize, Self> {
        let register = self.registers.get(number.0).ok_or(TargetError::NonFatal)?;
        let bytes = register.read(&mut self.simulator).map_err(refuse)?;
        into.get_mut(..bytes.len()).ok_or(TargetError::NonFatal)?.copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn write_register(&mut self, (): (), number: RegisterNumber, bytes: &[u8]) -> TargetResult<(), Self> {
        let register = self.registers.get(number.0).filter(|register| register.bytes() == bytes.len());
        register.ok_or(TargetError::NonFatal)?.write(&mut self.simulator, bytes).map_err(refuse)
    }
}

impl SingleThreadResume for Debuggee {
    fn resume(&mut self, _: Option<Signal>) -> Result<(), Infallible> {
        self.motion = Motion::Continue;
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<SingleThreadSingleStepOps<'_, Self>> {
        Some(self)
    }
}

impl SingleThreadSingleStep for Debuggee {
    fn step(&mut self, _: Option<Signal>) -> Result<(), Infallible> {
        self.motion = Motion::Step;
        Ok(())
    }
}

impl Breakpoints for Debuggee {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_breakpoint(&mut self) -> Option<HwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

impl SwBreakpoint for Debuggee {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.set_breakpoint(address, true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.set_breakpoint(address, false)
    }
}

impl HwBreakpoint for Debuggee {
    fn add_hw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.set_breakpoint(address, true)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.set_breakpoint(address, false)
    }
}

impl HwWatchpoint for Debuggee {
    fn add_hw_watchpoint(&mut self, address: u64, bytes: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        self.set_watchpoint(address, bytes, kind, true)
    }

    fn remove_hw_watchpoint(&mut self, address: u64, bytes: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        self.set_watchpoint(address, bytes, kind, false)
    }
}
