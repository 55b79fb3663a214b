//! RISC-V's traps, and the instructions that reach its control and status registers.

use super::{Handler, Machine};
use crate::fault::Cause;
use crate::isa::{Instruction, timing};
use crate::system::Csrs;
use crate::{AccessKind, CpuFault, FaultKind, Register};

/// `mstatus.MIE`, `MPIE` and `MPP`.
const INTERRUPTS_ON: u64 = 1 << 3;
const INTERRUPTS_WERE_ON: u64 = 1 << 7;
const WAS_IN_MACHINE_MODE: u64 = 3 << 11;

/// The external, software and timer interrupts, the most urgent first.
const INTERRUPTS: [u8; 3] = [11, 3, 7];

impl Machine {
    /// `mip`.
    pub(super) fn pending_interrupts(&self) -> u64 {
        self.booted.as_ref().map_or(0, |booted| booted.bus.lines()[0] & Csrs::INTERRUPTS)
    }

    pub(super) fn takes_interrupts(&self) -> bool {
        self.core.system.csrs.is_in_user_mode || self.registers.status & INTERRUPTS_ON != 0
    }

    pub(super) fn take_interrupt(&mut self) -> Result<(), CpuFault> {
        let due = if self.takes_interrupts() { self.pending_interrupts() & self.core.system.csrs.enabled } else { 0 };
        match INTERRUPTS.into_iter().find(|number| due >> number & 1 == 1) {
            Some(number) => self.enter_trap(Handler::Interrupt(number), 0),
            None => Ok(()),
        }
    }

    /// `ECALL`, which counts, though the handler is told its own address.
    pub(super) fn call_environment(&mut self, instruction: &Instruction) -> Result<(), CpuFault> {
        let handler = Handler::Trap(if self.core.system.csrs.is_in_user_mode { 8 } else { 11 });
        self.trap_entry(handler)?;
        self.retire(instruction);
        self.registers.pc = instruction.address;
        self.enter_trap(handler, 0)
    }

    /// Enters the handler for a fault, or gives it back if it is not to be delivered, or would only come again.
    pub(super) fn trap_for(&mut self, fault: CpuFault) -> Result<(), CpuFault> {
        let Some(cause) = self.deliverable(&fault) else { return Err(fault) };
        let (number, value) = match (cause, fault.access) {
            (Cause::Breakpoint, _) => (3, 0),
            (_, Some(access)) => {
                let misaligned = match access.kind {
                    AccessKind::Fetch => 0,
                    AccessKind::Read => 4,
                    AccessKind::Write => 6,
                };
                (misaligned + u8::from(cause != Cause::Unaligned), access.address)
            }
            (_, None) => {
                let bits = 8 * u32::from(self.next_instruction().bytes);
                (2, u64::from(self.memory.word(fault.pc).unwrap_or(0) & u32::MAX >> (32 - bits)))
            }
        };
        if !self.trap_entry(Handler::Trap(number)).is_ok_and(|entry| entry != fault.pc) {
            return Err(fault);
        }
        self.core.progress.last_delivered_fault = Some(fault);
        self.enter_trap(Handler::Trap(number), value)
    }

    fn trap_entry(&self, handler: Handler) -> Result<u64, CpuFault> {
        let vector = self.core.system.csrs.vector;
        let offset = match handler {
            Handler::Interrupt(number) if vector & 1 == 1 => 4 * u64::from(number),
            _ => 0,
        };
        let entry = (vector & !3).saturating_add(offset);
        if vector != 0 && self.permissions.allow_all(entry..entry.saturating_add(2), AccessKind::Fetch) {
            return Ok(entry);
        }
        let message = format!("{handler} has no handler: mtvec is {vector:#x}, which leads to no code");
        Err(CpuFault::new(FaultKind::IllegalInstruction, self.registers.pc, message))
    }

    fn enter_trap(&mut self, handler: Handler, value: u64) -> Result<(), CpuFault> {
        let entry = self.trap_entry(handler)?;
        self.core.progress.note_entry(handler, self.registers.pc, self.registers.general, self.core.counts)?;
        let (csrs, status) = (&mut self.core.system.csrs, self.registers.status);
        csrs.cause = match handler {
            Handler::Interrupt(number) => 1 << (8 * self.target.word_bytes() - 1) | u64::from(number),
            Handler::Trap(number) | Handler::Exception(number) => number.into(),
        };
        csrs.return_address = self.registers.pc;
        csrs.value = value;
        let mode = if std::mem::take(&mut csrs.is_in_user_mode) { 0 } else { WAS_IN_MACHINE_MODE };
        let were_on = if status & INTERRUPTS_ON == 0 { 0 } else { INTERRUPTS_WERE_ON };
        self.registers.status = status & !(INTERRUPTS_ON | INTERRUPTS_WERE_ON | WAS_IN_MACHINE_MODE) | were_on | mode;
        self.transfer_control(entry, timing::exception_cycles(self.target).entry);
        Ok(())
    }

    /// `MRET`.
    pub(super) fn return_from_trap(&mut self, instruction: &Instruction) -> Result<(), CpuFault> {
        if self.core.system.csrs.is_in_user_mode {
            return Err(CpuFault::illegal(Cause::Undefined, instruction.address, "MRET ran in user mode"));
        }
        self.retire(instruction);
        let status = self.registers.status;
        let are_on = if status & INTERRUPTS_WERE_ON == 0 { 0 } else { INTERRUPTS_ON };
        self.registers.status = status & !(INTERRUPTS_ON | WAS_IN_MACHINE_MODE) | INTERRUPTS_WERE_ON | are_on;
        self.core.system.csrs.is_in_user_mode = status & WAS_IN_MACHINE_MODE == 0;
        self.transfer_control(self.core.system.csrs.return_address, timing::exception_cycles(self.target).exit);
        self.core.progress.note_return(self.core.counts);
        Ok(())
    }

    pub fn read_csr(&mut self, number: u32) -> Option<u64> {
        let (target, now) = (self.target, self.core.counts);
        match number {
            Csrs::STATUS => self.registers.read(target, Register::Status),
            Csrs::PENDING => Some(self.pending_interrupts()),
            Csrs::HART => Some(self.core_number.into()),
            _ if Csrs::is_counter(target, number) => {
                let time = self.booted.as_mut().and_then(|booted| booted.bus.machine_time(now.cycles));
                self.core.system.csrs.read(target, number, now, time)
            }
            _ => self.core.system.csrs.read(target, number, now, None),
        }
    }

    /// Runs a CSR instruction, but for counting it.
    pub(super) fn access_csr(&mut self, instruction: &Instruction, code: u32) -> Result<(), CpuFault> {
        let (number, operation, source) = (code >> 20, code >> 12 & 7, code >> 15 & 31);
        let writes = operation & 3 == 1 || source != 0;
        let refuse = |problem: &str| {
            CpuFault::illegal(Cause::Undefined, instruction.address, format!("CSR {number:#x} {problem}"))
        };
        if self.core.system.csrs.is_in_user_mode && number >> 8 & 3 != 0 {
            return Err(refuse("is out of user mode's reach"));
        } else if writes && number >> 10 == 3 {
            return Err(refuse("is read-only"));
        }
        self.catch_up();
        let old = self.read_csr(number).ok_or_else(|| refuse("is not one that microrig models"))?;
        if Csrs::is_counter(self.target, number) {
            self.core.progress.forget_polls();
        }
        if writes {
            let operand = if operation & 4 == 0 { self.registers.general[source as usize] } else { source.into() };
            let new = match operation & 3 {
                1 => operand,
                2 => old | operand,
                _ => old & !operand,
            };
            let counts = [self.core.counts, self.core.counts + self.cost(instruction)];
            if number == Csrs::STATUS {
                self.registers.write(self.target, Register::Status, new);
            } else {
                self.core.system.csrs.write(self.target, number, new, counts);
            }
        }
        self.registers.write(self.target, Register::General((code >> 7 & 31) as u8), old);
        Ok(())
    }
}
