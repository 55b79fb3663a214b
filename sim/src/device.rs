//! What the runtime needs of any device: memory, registers, and running to a stop.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use crate::{Access, Board, CpuFault, Simulator};

/// A register of the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Register {
    /// `r0` to `r14` on Arm, `x0` to `x31` on RISC-V.
    General(u8),
    /// The bits of `s0` to `s31` on Arm, or of `f0` to `f31` on RISC-V (where a `float` is boxed in ones).
    Float(u8),
    /// The program counter, without Arm's Thumb bit.
    Pc,
    /// `xPSR` on Arm, `mstatus` on RISC-V.
    Status,
    /// `FPSCR` on Arm, `fcsr` on RISC-V.
    FloatStatus,
}

/// Why a device stopped running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The code jumped to [`Device::return_address`].
    Returned,
    /// The program counter is at a `BKPT` or `EBREAK`, which has not been counted.
    Trap,
    /// The next block of instructions would pass the limit. The device can be resumed with a higher one.
    Limit,
    /// The code faulted. The registers are those from before the faulting instruction.
    Fault(CpuFault),
    /// The program counter is at a breakpoint, or one step is done.
    Breakpoint,
    /// The instruction at the program counter is about to make this watched access.
    Watchpoint(Access),
}

/// An error of the device or of its use, as opposed to a fault of the code on it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The host named memory that the board lacks.
    #[error("the board has no memory for {bytes} bytes at {address:#x}")]
    NoMemory {
        /// The first byte.
        address: u64,
        /// The size.
        bytes: u64,
    },
    /// The host named a register that the core lacks.
    #[error("the core has no register {0:?}")]
    NoRegister(Register),
    /// The board has fewer cores than were asked for, or none were.
    #[error(
        "cannot run on {asked} cores, since board `{board}` has {cores}; \
         ask for {}, or choose a board with more: rp2040 has 2, and rv32-cluster has 8",
        if *.cores == 1 { "1".into() } else { format!("1 to {}", .cores) }
    )]
    CoreCount {
        /// The board's name.
        board: String,
        /// How many it has.
        cores: u32,
        /// How many were asked for.
        asked: u32,
    },
    /// The host named a core that has not been started.
    #[error("core {0} has not been started")]
    NoCore(usize),
    /// Something that works on one core was asked of several.
    #[error("{0} works with only one core; use one core, or leave that out")]
    OneCoreOnly(&'static str),
    /// A snapshot was offered to a device that did not take it.
    #[error("the snapshot is of another device; restore it on the one that took it")]
    ForeignSnapshot,
    /// The emulator could not be set up.
    #[error("the emulator failed to {action}: {cause}")]
    Engine {
        /// What was asked of it.
        action: &'static str,
        /// Its answer.
        cause: String,
    },
    /// The host would not give the simulator its memory. The machine is at fault, and not the code or its input.
    #[error(
        "cannot reserve {} MiB of addresses for a simulator: {cause}; \
         raise the limit on address space (`ulimit -v`), or run fewer simulators at once",
        .bytes.div_ceil(1 << 20)
    )]
    HostMemory {
        /// What was asked for.
        bytes: u64,
        /// The system's answer.
        cause: String,
    },
    /// In [lockstep](crate::Engine::Lockstep), the native tier did not do what Unicorn did.
    #[error(
        "the engines differ in {difference}, within the {instructions} instructions from {pc:#x}; \
         this is a bug in microrig, so please report it, and use the `unicorn` engine meanwhile"
    )]
    EnginesDiffer {
        /// Where they last agreed.
        pc: u64,
        /// How far Unicorn has run since.
        instructions: u64,
        /// What differs, with both values.
        difference: String,
    },
    /// Another client holds the GDB server, as far as can be told.
    #[error("the device at {address} is busy: {evidence}; close its other client, or wait for that to finish")]
    Busy {
        /// The server, as `HOST:PORT`.
        address: String,
        /// How that shows.
        evidence: String,
    },
    /// A GDB server could not be reached, or did not do what it was asked.
    #[error("the GDB server at {address} {problem}")]
    Server {
        /// The server, as `HOST:PORT`.
        address: String,
        /// What it did, and what to do.
        problem: String,
    },
    /// The hardware behind a GDB server is not what the board describes.
    #[error("the device does not match board `{board}`: {problem}; choose a board that describes the device")]
    WrongBoard {
        /// The board's name.
        board: String,
        /// The difference.
        problem: String,
    },
    /// A byte that was written through a GDB server did not stay.
    #[error(
        "the device's memory at {address:#x} does not keep what is written to it; \
         use a board whose flash and RAM regions are both RAM on the device"
    )]
    NotRam {
        /// The first such byte.
        address: u64,
    },
    /// Code on a device that counts no instructions ran for too long.
    #[error("the code was still running after {0:?}; look for an endless loop or a sleep, or raise the time limit")]
    Timeout(Duration),
    /// The port for gdb could not be opened.
    #[error("cannot listen for gdb on port {port}: {cause}; choose another port, or 0 for any free one")]
    Listen {
        /// The port on 127.0.0.1.
        port: u16,
        /// The system's answer.
        cause: String,
    },
    /// gdb ended the run.
    #[error("{cause}; to let a run finish without gdb, use its `detach` command")]
    DebuggerLeft {
        /// How it did.
        cause: String,
    },
}

/// The work that a device has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Exact. `IT` and condition-failed instructions count.
    pub instructions: u64,
    /// An estimate: see [`CycleModel`](crate::CycleModel).
    pub cycles: u64,
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { instructions: self.instructions + other.instructions, cycles: self.cycles + other.cycles }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { instructions: self.instructions - other.instructions, cycles: self.cycles - other.cycles }
    }
}

/// A microcontroller that the host can drive.
pub trait Device {
    /// The board, with the memory that the host may use.
    fn board(&self) -> &Board;

    /// Copies memory to the host, whatever its permissions.
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), DeviceError>;

    /// Copies bytes to the device, whatever the permissions there.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Reads a register.
    fn register(&mut self, register: Register) -> Result<u64, DeviceError>;

    /// Writes a register.
    fn set_register(&mut self, register: Register, value: u64) -> Result<(), DeviceError>;

    /// Makes the core ready for a function call, whatever it did last: clean registers, and the FPU on.
    fn prepare_call(&mut self) -> Result<(), DeviceError>;

    /// An address to give a function as its return address. Reaching it is [`Stop::Returned`].
    fn return_address(&self) -> u64;

    /// Says where the host has put trap instructions, for devices that need a breakpoint there to see them.
    fn expect_traps(&mut self, _addresses: &[u64]) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Runs from the program counter, for at most `instructions` more if the device counts them.
    fn resume(&mut self, instructions: u64) -> Result<Stop, DeviceError>;

    /// Whether its [simulator](Self::simulator) may start several cores. A debugger, for one, would see only one.
    fn runs_several_cores(&self) -> bool {
        false
    }

    /// The simulator behind this device, with its counts and guards.
    fn simulator(&mut self) -> Option<&mut Simulator> {
        None
    }
}
