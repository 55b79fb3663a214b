//! What the runtime needs of any device: memory, registers, and running to a stop.

mod simulator;

pub use self::simulator::{Engine, Simulator, Snapshot};
use crate::{Board, DeviceError, Register, Stop};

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
