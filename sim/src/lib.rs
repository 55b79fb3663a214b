//! A deterministic microcontroller: boards as data, an emulated core with exact counts, and faults as values.
//! It knows nothing of tensors or models.

mod block;
mod board;
mod device;
mod engine;
mod errata;
mod fault;
mod gdb;
mod isa;
mod machine;
mod memory;
mod permissions;
mod races;
mod simulator;
mod stack;
#[doc(hidden)]
pub mod support;
mod system;
mod target;
mod timing;

pub use board::{Board, BoardError, Region, RegionKind};
pub use device::{Counts, Device, DeviceError, Register, Stop};
pub use fault::{Access, AccessKind, CpuFault, FaultKind};
pub use gdb::{Debugged, GdbDevice, GdbListener};
pub use isa::disassemble;
pub use machine::Sample;
pub use permissions::Permission;
pub use races::{RaceVerdict, RaceWatch};
pub use simulator::{Engine, Simulator, Snapshot, Watch};
pub use stack::FixedCode;
#[doc(hidden)]
pub use support::{FileKind, decode_text};
pub use target::{Arch, Core, Fpu, Target};
pub use timing::CycleModel;
