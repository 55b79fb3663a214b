//! Puts code and data on a device, and calls it. It knows nothing of operators, or of the engine behind the device.
//!
//! A [`Linker`] turns objects into a [`Program`]. A [`Session`] loads programs, holds [`Tensor`]s and calls
//! [`Function`]s. An [`Executor`] runs a compiled model, a [`Module`], whole or step by step. [`Firmware`] runs a
//! whole semihosted program.

mod allocator;
mod array;
mod elf;
mod error;
mod executor;
mod fault;
pub mod files;
mod firmware;
mod layout;
mod module;
pub mod pipeline;
mod read_log;
mod receipt;
mod session;

pub use allocator::{Allocator, NotAllocated};
pub use array::{Array, DType, TensorType};
pub use elf::{Linker, ObjectSummary, ProfileLine, Program, ProgramFile};
pub use error::{CallError, Error};
pub use executor::Executor;
pub use fault::{Fault, Frame};
pub use firmware::{Firmware, FirmwareExit, Host};
pub use layout::{Section, SectionBytes};
#[doc(hidden)]
pub use microrig_sim::support::{counted, grouped, text};
pub use module::{GpuKernel, GpuModule, Module, manifest};
pub use read_log::ReadLog;
pub use receipt::{Receipt, Replace};
pub use session::{
    Abi, Arg, Batch, Function, LoadedModule, Progress, Return, Sanitize, Session, SessionBuilder, Tensor,
};

/// The instruction limit for code whose work is not known.
pub const DEFAULT_MAX_INSTRUCTIONS: u64 = 10_000_000_000;
