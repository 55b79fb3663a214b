//! A deterministic microcontroller: boards as data, an emulated core with exact counts, and faults as values.
//! It knows nothing of tensors or models.

mod board;
mod counts;
mod device;
mod engine;
mod error;
mod fault;
mod gdb;
mod isa;
mod machine;
mod register;
mod stack;
mod stop;
#[doc(hidden)]
pub mod support;
mod system;

pub use board::{Arch, Board, BoardError, Core, Fpu, Region, RegionKind, Target};
pub use counts::{Counts, Sample};
pub use device::{Device, Engine, Simulator, Snapshot};
pub use error::DeviceError;
pub use fault::{Access, AccessKind, CpuFault, FaultKind};
pub use gdb::{Debugged, GdbDevice, GdbListener};
pub use isa::disassemble;
pub use isa::timing::CycleModel;
pub use machine::{Permission, RaceVerdict, RaceWatch};
pub use register::Register;
pub use stack::FixedCode;
pub use stop::{Stop, Watch};
#[doc(hidden)]
pub use support::{FileKind, decode_text};
