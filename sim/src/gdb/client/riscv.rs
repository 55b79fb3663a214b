//! The monitor for RISC-V: two places to stop at. Nearly all else is done through the control and status registers.

use std::collections::BTreeSet;

use super::remote::Remote;
use super::{Monitor, access_fault, jump_fault};
use crate::{CpuFault, DeviceError, FaultKind, Fpu, Register, Stop};

/// `csrw fcsr, zero`, which runs on into the return address. QEMU does not offer that register.
const CLEAR_FLOAT_STATUS: [u8; 4] = 0x0030_1073u32.to_le_bytes();
/// `c.ebreak`, and a jump back to it.
const HALT: [u8; 4] = [0x02, 0x90, 0xfd, 0xbf];
/// Some cores want their trap vector aligned to this.
const CAUGHT: u64 = 256;
const MSTATUS_FPU_ON: u64 = 1 << 13;

pub(super) struct RiscVMonitor {
    pub base: u64,
}

impl Monitor for RiscVMonitor {
    fn image(&self) -> (u64, Vec<u8>) {
        let mut image = [CLEAR_FLOAT_STATUS, HALT].concat();
        image.resize(CAUGHT as usize, 0);
        image.extend(HALT);
        (self.base, image)
    }

    fn return_address(&self) -> u64 {
        self.base + CLEAR_FLOAT_STATUS.len() as u64
    }

    fn catch_address(&self) -> u64 {
        self.base + CAUGHT
    }

    fn prepare(&self, remote: &mut Remote) -> Result<(), DeviceError> {
        remote.set_control("mtvec", self.catch_address())?;
        if remote.target.fpu == Fpu::None {
            return remote.set_control("mstatus", 0);
        }
        remote.set_control("mstatus", MSTATUS_FPU_ON)?;
        remote.set(Register::Pc, self.base)?;
        remote.connection.run([self.return_address(), self.catch_address()], &BTreeSet::new())
    }

    fn recover(&self, remote: &mut Remote, _resumed_at: u64) -> Result<Stop, DeviceError> {
        let (cause, pc) = (remote.control("mcause")?, remote.control("mepc")?);
        remote.set(Register::Pc, pc)?;
        let illegal = |message: &str| CpuFault::new(FaultKind::IllegalInstruction, pc, message);
        Ok(Stop::Fault(match cause {
            0 | 1 => jump_fault(pc),
            2 => illegal("this is not an instruction that the device's core can run"),
            3 => return Ok(Stop::Trap),
            4 | 6 => access_fault(FaultKind::UnalignedAccess, pc, remote.preview(pc)?.access),
            5 | 7 => access_fault(FaultKind::UnmappedAccess, pc, remote.preview(pc)?.access),
            8..=11 => illegal("a system call needs an exception handler, and there is none"),
            _ => illegal(&format!("a trap with mcause {cause:#x} was raised, and has no handler")),
        }))
    }
}
