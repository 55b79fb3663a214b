//! The emulated device: its memory and registers, with counts, guards and snapshots.

mod cores;
mod halts;

use std::ops::Range;
use std::rc::Rc;

use self::cores::Cores;
use crate::board::ARM_SYSTEM;
use crate::engine::{Context, Engine as Unicorn, Probe, WINDOW_BYTES};
use crate::machine::{Machine, StackWatch, State};
use crate::memory::{Memory, Pages};
use crate::system::System;
use crate::{AccessKind, Arch, Board, Counts, Device, DeviceError, Permission, RegionKind, Register, Sample, Stop};

const MAX_SPARE_BYTES: u64 = 768 << 20;
/// The distance kept between the spare range and the board's own memory, so that a stray pointer does not reach it.
const SPARE_MARGIN: u64 = 16 << 20;

/// What runs a simulator's code. Each gives the same bytes, counts and faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Engine {
    /// Hot code as host code, and the rest on Unicorn. This is the fastest.
    #[default]
    Auto,
    /// Unicorn alone.
    Unicorn,
    /// Both, side by side. The first difference is a [`DeviceError::EnginesDiffer`].
    Lockstep,
}

/// The accesses that a watchpoint stops at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Watch {
    /// Loads.
    Reads,
    /// Stores.
    Writes,
    /// Both.
    Accesses,
}

impl Watch {
    pub(crate) fn covers(self, kind: AccessKind) -> bool {
        !matches!((self, kind), (Self::Reads, AccessKind::Write) | (Self::Writes, AccessKind::Read))
    }
}

/// A whole device at one moment: memory, registers, permissions, timers and counts.
pub struct Snapshot {
    /// The reset state of the device that took it, which serves as that device's identity.
    origin: Rc<Context>,
    pages: Pages,
    registers: Context,
    state: State,
}

/// An emulated microcontroller. It stays on the thread that made it.
///
/// ```
/// use microrig_sim::{Board, Device, Register, Simulator, Stop};
///
/// let mut device = Simulator::new(&Board::named("cortex-m4")?)?;
/// let start = device.board().flash().start;
/// device.write(start, &[0x2a, 0x20, 0x00, 0xbe])?; // movs r0, #42; bkpt
/// device.set_register(Register::Pc, start)?;
/// assert_eq!(device.resume(100)?, Stop::Trap);
/// assert_eq!((device.register(Register::General(0))?, device.counts().instructions), (42, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Simulator {
    engine: Unicorn<Machine>,
    reset_registers: Rc<Context>,
    /// Memory outside the board's map. Its first bytes are the trap that functions return to.
    spare: Range<u64>,
    probes: Vec<Probe>,
    probes_dropped_at: u64,
    cores: Cores,
}

/// The largest stretch of addresses that neither the board nor a real part's peripherals use.
fn spare_range(board: &Board) -> Range<u64> {
    let mut used: Vec<_> = board.memory().iter().map(|region| region.range()).collect();
    used.extend([0..0, 1 << 32..1 << 32]);
    if board.target().arch() == Arch::Arm {
        used.extend([0x4000_0000..0x6000_0000, 0xA000_0000..ARM_SYSTEM.end]);
    }
    used.sort_by_key(|range| range.start);
    let (mut free_from, mut best) = (0, 0..0);
    for range in used {
        if range.start.saturating_sub(free_from) > best.end - best.start {
            best = free_from..range.start;
        }
        free_from = free_from.max(range.end);
    }
    let margin = SPARE_MARGIN.min((best.end - best.start) / 4);
    let start = (best.start + margin).next_multiple_of(4096);
    start..((best.end - margin) / 4096 * 4096).min(start + MAX_SPARE_BYTES)
}

impl Simulator {
    /// A device as it comes out of reset: zeroed memory, flash that can be read and run, and the FPU off.
    pub fn new(board: &Board) -> Result<Self, DeviceError> {
        Self::with_engine(board, Engine::Auto)
    }

    /// The same on a chosen engine.
    pub fn with_engine(board: &Board, _engine: Engine) -> Result<Self, DeviceError> {
        let mut spare = spare_range(board);
        if spare.end < spare.start + (1 << 20) {
            let cause = "the board leaves under 1 MiB of addresses free; shrink its peripheral regions".into();
            return Err(DeviceError::Engine { action: "place its guards", cause });
        }
        spare.end -= WINDOW_BYTES;
        let memory = Memory::new(board.storage().map(|region| region.range()).chain([spare.clone()]))?;
        let mappings: Vec<_> = memory.mappings().collect();
        let engine = Unicorn::open(board.target(), Machine::new(board.clone(), memory), &mappings, spare.end)?;
        engine.cpu().jump(0, 0);
        let reset_registers = Rc::new(engine.cpu().save());
        let mut device =
            Self { engine, reset_registers, spare, probes: Vec::new(), probes_dropped_at: 0, cores: Cores::default() };
        for region in board.storage() {
            let is_fixed = region.kind == RegionKind::Flash && !region.writable;
            device.protect(region.range(), if is_fixed { Permission::ReadExecute } else { Permission::All })?;
        }
        let trap = device.return_address();
        device.write(trap, &board.target().trap_instruction())?;
        device.protect(trap..trap + 2, Permission::ReadExecute)?;
        device.reset();
        Ok(device)
    }

    fn machine(&mut self) -> &mut Machine {
        self.engine.parts().1
    }

    /// Resets the core and its timers. Memory, permissions and counts stay.
    pub fn reset(&mut self) {
        let (cpu, machine) = self.engine.parts();
        cpu.restore(&self.reset_registers);
        machine.state.system = System::new(machine.state.counts);
        machine.state.flash_stream = 0;
        machine.state.stack = StackWatch::default();
        machine.blocks.recheck_all();
    }

    /// All the work done so far. Of several cores, it has the sum of their instructions and the latest of their clocks.
    pub fn counts(&self) -> Counts {
        self.cores.total(self.engine.hooks().state.counts)
    }

    /// The work done at each instruction since the last call of this, by address.
    pub fn take_profile(&mut self) -> Vec<Sample> {
        self.machine().blocks.take_profile()
    }

    /// Memory outside the board's map, with no permissions at first, for buffers that are spread out between guards.
    #[doc(hidden)]
    pub fn spare(&self) -> Range<u64> {
        self.spare.start + (64 << 10)..self.spare.end
    }

    /// Sets what guest code may do with a range, to the byte.
    pub fn protect(&mut self, range: Range<u64>, permission: Permission) -> Result<(), DeviceError> {
        if range.is_empty() {
            return Ok(());
        }
        self.machine().memory.require(&range)?;
        self.forget_code(&range);
        self.machine().state.permissions.set(range, permission);
        self.engine.cpu().flush_tlb();
        Ok(())
    }

    /// Lets the code in these ranges read whole words that begin or end beside a buffer, as `strlen` does.
    #[doc(hidden)]
    pub fn allow_word_wise_reads(&mut self, code: Vec<Range<u64>>) {
        self.machine().state.lenient_code = code;
    }

    /// Measures the stack from `stack.end` down, and makes a stack pointer below `stack.start` a fault.
    pub fn watch_stack(&mut self, stack: Range<u64>) {
        self.machine().state.stack =
            StackWatch { floor: stack.start, extent: Some((stack.end, stack.end)), is_unread: false };
    }

    /// The distance between the highest and the lowest stack pointer, since a reset or [`Self::watch_stack`].
    pub fn peak_stack_bytes(&self) -> u64 {
        self.engine.hooks().state.stack.extent.map_or(0, |(lowest, highest)| highest - lowest)
    }

    /// Sets or clears a breakpoint. It does not stop the first instruction of a run.
    pub fn set_breakpoint(&mut self, address: u64, is_set: bool) {
        let machine = self.machine();
        match is_set {
            true => machine.breakpoints.insert(address),
            false => machine.breakpoints.remove(&address),
        };
        machine.blocks.recheck_all();
    }

    /// Sets or clears a watchpoint. It does not stop the first instruction of a run.
    pub fn set_watchpoint(&mut self, range: Range<u64>, watch: Watch, is_set: bool) {
        let (watchpoint, watchpoints) = ((range, watch), &mut self.machine().watchpoints);
        watchpoints.retain(|other| *other != watchpoint);
        watchpoints.extend(is_set.then_some(watchpoint));
        self.engine.cpu().flush_tlb();
    }

    /// Runs one instruction, and any after it whose condition fails.
    pub fn step(&mut self) -> Result<Stop, DeviceError> {
        self.machine().begin_run(u64::MAX, true);
        self.run()
    }

    /// Moves past the trap at the program counter, which the host has served, and counts it.
    pub fn skip_trap(&mut self) -> Result<(), DeviceError> {
        let (cpu, machine) = self.engine.parts();
        let mut code = [0; 2];
        machine.memory.read(cpu.pc(), &mut code)?;
        self.retire(
            &crate::isa::decode(self.board().target(), self.engine.cpu().pc(), &code, self.engine.cpu().it_state())[0],
        );
        Ok(())
    }

    /// Copies the whole device.
    pub fn snapshot(&self) -> Result<Snapshot, DeviceError> {
        if self.cores.are_started() {
            return Err(DeviceError::OneCoreOnly("a snapshot"));
        }
        let machine = self.engine.hooks();
        let (pages, registers) = (machine.memory.save()?, self.engine.cpu().save());
        Ok(Snapshot { origin: self.reset_registers.clone(), pages, registers, state: machine.state.clone() })
    }

    /// Returns to a snapshot that this device took. The profile starts again.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), DeviceError> {
        if !Rc::ptr_eq(&snapshot.origin, &self.reset_registers) {
            return Err(DeviceError::ForeignSnapshot);
        }
        self.stop_cores();
        self.forget_code(&(0..u64::MAX));
        self.take_profile();
        self.probes_dropped_at = 0;
        let (cpu, machine) = self.engine.parts();
        machine.memory.restore(&snapshot.pages)?;
        machine.state = snapshot.state.clone();
        cpu.restore(&snapshot.registers);
        cpu.flush_tlb();
        Ok(())
    }

    fn forget_code(&mut self, range: &Range<u64>) {
        for block in self.machine().blocks.remove(range) {
            self.engine.forget_code(block);
        }
    }
}

impl Device for Simulator {
    fn board(&self) -> &Board {
        &self.engine.hooks().board
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), DeviceError> {
        if into.is_empty() { Ok(()) } else { self.machine().memory.read(address, into) }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        if !bytes.is_empty() {
            self.machine().memory.write(address, bytes)?;
            self.forget_code(&(address..address + bytes.len() as u64));
        }
        Ok(())
    }

    fn register(&mut self, register: Register) -> Result<u64, DeviceError> {
        self.engine.cpu().read(register).ok_or(DeviceError::NoRegister(register))
    }

    fn set_register(&mut self, register: Register, value: u64) -> Result<(), DeviceError> {
        self.engine.cpu().write(register, value).ok_or(DeviceError::NoRegister(register))
    }

    fn prepare_call(&mut self) -> Result<(), DeviceError> {
        self.reset();
        self.engine.cpu().enable_riscv_fpu();
        self.machine().state.system.enable_fpu();
        Ok(())
    }

    fn return_address(&self) -> u64 {
        self.spare.start
    }

    fn resume(&mut self, instructions: u64) -> Result<Stop, DeviceError> {
        self.machine().begin_run(instructions, false);
        self.run()
    }

    fn runs_several_cores(&self) -> bool {
        true
    }

    fn simulator(&mut self) -> Option<&mut Simulator> {
        Some(self)
    }
}
