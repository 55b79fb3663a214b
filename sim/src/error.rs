//! Errors of a device or of its use.

use std::time::Duration;

use crate::Register;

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
