//! The engines that run code on a machine.
//!
//! Unicorn can run anything, and decides every fault. The native tier runs hot code as host code, and leaves *before*
//! any instruction that is rare, refused or doubtful, with the machine's state exact. [`Tiered`] passes the machine
//! between them.

mod history;
mod native;
mod tiered;
mod unicorn;

use std::ops::Range;

pub(crate) use self::history::Threshold;
pub(crate) use self::tiered::Tiered;
pub(crate) use self::unicorn::{SavedCore, WINDOW_BYTES};
use crate::isa::Instruction;
use crate::machine::{Machine, Profile};
use crate::{DeviceError, Stop};

trait Engine {
    /// Runs from the machine's program counter. When it ends, the machine's registers and counts are exact.
    fn run(&mut self, machine: &mut Machine) -> Result<Exit, DeviceError>;

    /// Drops every translation that depends on these bytes.
    fn forget_code(&mut self, range: &Range<u64>, profile: &mut Profile);

    /// Adds to the profile the work done at each instruction since the last call of this.
    fn hand_in_profile(&mut self, profile: &mut Profile);
}

/// Why an engine's run ended.
enum Exit {
    /// For the simulator's caller.
    Stop(Stop),
    /// The machine must run this instruction itself.
    Emulate(Instruction),
    /// It must make the FPU ready for the next instruction.
    PrepareFloats,
    /// It must attend to events.
    Attention,
    /// Guest code wrote over these translated bytes.
    CodeChanged(Range<u64>),
    /// The other engine should go on.
    HandOver(HandOver),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum HandOver {
    /// From Unicorn: the next block is worth running as host code.
    Hot,
    /// The native tier has no code for the next instruction.
    Untranslated,
    /// It would not run the next instructions on these values.
    Doubtful,
    /// The same, but only because of a shortcut in the translation.
    FailedShortcut,
    /// That has happened so often that this code should be translated again with no shortcuts.
    TooOptimistic,
    /// It has come to this code from other regions so often that they should be translated as one.
    Busy,
    /// The instruction limit is too near for it to run on safely.
    NearLimit,
    /// A branch has noticed that the deadline is past.
    Due,
}
