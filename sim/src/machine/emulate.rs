//! The instructions that no engine runs: the machine does what they would, or says why the core stops at them.

use super::Machine;
use crate::isa::{Instruction, Op, System};
use crate::{Arch, Counts, CpuFault, FaultKind, Register, Stop};

/// The cost of an instruction that the host runs.
const ONE: Counts = Counts { instructions: 1, cycles: 1 };
/// `CONTROL.nPRIV`.
const UNPRIVILEGED: u64 = 1;

impl Machine {
    /// Counts an instruction that the host ran, and moves past it.
    pub fn retire(&mut self, instruction: &Instruction) {
        self.charge(instruction.address, ONE);
        self.registers.jump(self.target, instruction.end(), instruction.next_it_state());
    }

    /// Runs an instruction that an engine has stopped at. Gives a stop if the core goes no further.
    pub fn emulate(&mut self, instruction: &Instruction) -> Option<Stop> {
        let fault = |kind, message: &str| Some(Stop::Fault(CpuFault::new(kind, instruction.address, message)));
        let target = self.target;
        let undefined =
            || fault(FaultKind::IllegalInstruction, &format!("this is not an instruction that a {target} can run"));
        match instruction.op {
            Op::System(System::Trap) if instruction.address == self.return_address => return Some(Stop::Returned),
            Op::System(System::Trap) => return Some(Stop::Trap),
            Op::System(System::Yield) => {}
            Op::System(System::WaitForEvent) if self.core.system.event => self.core.system.event = false,
            Op::System(System::WaitForEvent | System::WaitForInterrupt) => {
                return fault(
                    FaultKind::Deadlock,
                    "the core sleeps, and nothing can wake it: interrupts are not modelled",
                );
            }
            Op::System(System::SupervisorCall) => {
                let message = "a system call needs an exception handler, and those are not modelled";
                return fault(FaultKind::IllegalInstruction, message);
            }
            Op::System(System::Counter(code)) => {
                let (source, now) = (self.registers.general[(code >> 15 & 31) as usize], self.core.counts);
                let Some(value) =
                    self.core.system.access_counter(target, self.core_number, code, source, now, now + ONE)
                else {
                    return undefined();
                };
                self.registers.write(target, Register::General((code >> 7 & 31) as u8), value);
            }
            Op::System(System::StackLimit { is_process, is_write, register }) => {
                self.access_stack_limit(is_process, is_write, register.into());
            }
            _ if instruction.uses_fpu() && target.arch() == Arch::RiscV && self.registers.riscv_fpu_is_off() => {
                return fault(FaultKind::IllegalInstruction, "the FPU is off; start-up code must first set mstatus.FS");
            }
            _ => return undefined(),
        }
        self.retire(instruction);
        None
    }

    /// Unprivileged code reads a limit as 0, and cannot change it.
    fn access_stack_limit(&mut self, is_process: bool, is_write: bool, register: usize) {
        let is_privileged = self.registers.control & UNPRIVILEGED == 0;
        let (limit, register) =
            (&mut self.core.stack.limits[usize::from(is_process)], &mut self.registers.general[register]);
        if !is_write {
            *register = if is_privileged { *limit } else { 0 };
        } else if is_privileged {
            *limit = *register & !7;
        }
    }
}
