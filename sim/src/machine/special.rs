//! Arm's special registers: privilege, the two stack pointers, and the masks.

use super::{Machine, Registers};
use crate::Fpu;
use crate::board::Extension;
use crate::isa::{SP, System};
use crate::system::nvic::{HARD_FAULT, NMI};

/// `CONTROL.SFPA`, which follows `FPCA` in the secure state.
const SECURE_FLOATS: u64 = 1 << 3;

impl Machine {
    pub fn is_privileged(&self) -> bool {
        self.registers.control & Registers::UNPRIVILEGED == 0 || self.registers.exception() != 0
    }

    /// An Armv8-M core stays in the security state that it starts in.
    pub(super) fn is_secure(&self) -> bool {
        self.target.has(Extension::Armv8m) && !self.board.is_non_secure()
    }

    pub(super) fn stack_pointer(&self, is_process: bool) -> u64 {
        let is_in_use = is_process == self.core.stack.is_on_process_stack;
        if is_in_use { self.registers.general[usize::from(SP)] } else { self.registers.other_stack_pointer }
    }

    /// Puts the main or the process stack pointer to use.
    pub(super) fn select_stack(&mut self, is_process: bool) {
        if is_process != self.core.stack.is_on_process_stack {
            std::mem::swap(&mut self.registers.general[usize::from(SP)], &mut self.registers.other_stack_pointer);
            self.core.stack.select(is_process);
        }
    }

    /// What privileged code reads from a special register. One that the core lacks reads as 0.
    pub fn special(&self, number: u8) -> u64 {
        let registers = &self.registers;
        match number {
            0..8 => {
                let flags = if number & 4 == 0 { registers.status & Registers::FLAGS } else { 0 };
                if number & 1 == 0 { flags } else { flags | u64::from(registers.exception()) }
            }
            System::MSP | System::PSP => self.stack_pointer(number == System::PSP),
            System::MSPLIM | System::PSPLIM => self.core.stack.limits[usize::from(number == System::PSPLIM)],
            System::PRIMASK => registers.masks.primask.into(),
            System::BASEPRI | System::BASEPRI_MAX => registers.masks.basepri.into(),
            System::FAULTMASK => registers.masks.faultmask.into(),
            System::CONTROL => {
                let has_secure_floats = self.is_secure() && registers.control & Registers::HAS_FLOAT_CONTEXT != 0;
                let secure_floats = if has_secure_floats { SECURE_FLOATS } else { 0 };
                registers.control | u64::from(self.core.stack.is_on_process_stack) << 1 | secure_floats
            }
            _ => 0,
        }
    }

    /// `MRS`. Unprivileged code reads most as 0.
    pub(super) fn read_special(&mut self, number: u8, register: u8) {
        let is_open = self.is_privileged() || number < 8 || number == System::CONTROL;
        self.registers.general[usize::from(register)] = if is_open { self.special(number) } else { 0 };
    }

    /// `MSR`, which does nothing in unprivileged code.
    pub(super) fn write_special(&mut self, number: u8, value: u64) {
        if !self.is_privileged() {
            return;
        }
        if number == System::MSP && self.registers.exception() == 0 {
            self.core.stack.note_main_pointer(value & !3);
        }
        let (has_more_masks, exception) = (!self.target.is_armv6m(), self.registers.exception());
        let (masks, priority) = (&mut self.registers.masks, value as u8 & self.core.system.nvic.priority_bits);
        match number {
            System::MSP | System::PSP if (number == System::PSP) == self.core.stack.is_on_process_stack => {
                self.registers.general[usize::from(SP)] = value & !3;
            }
            System::MSP | System::PSP => self.registers.other_stack_pointer = value & !3,
            System::MSPLIM | System::PSPLIM => {
                self.core.stack.limits[usize::from(number == System::PSPLIM)] = value & !7
            }
            System::PRIMASK => masks.primask = value & 1 == 1,
            System::BASEPRI if has_more_masks => masks.basepri = priority,
            System::BASEPRI_MAX
                if has_more_masks && priority != 0 && (masks.basepri == 0 || priority < masks.basepri) =>
            {
                masks.basepri = priority;
            }
            System::FAULTMASK if has_more_masks => {
                masks.faultmask = value & 1 == 1 && (masks.faultmask || !matches!(exception, NMI | HARD_FAULT));
            }
            System::CONTROL => {
                // On Armv6-M, privilege comes with the MPU.
                let privilege =
                    if has_more_masks || self.board.mpu_regions() > 0 { Registers::UNPRIVILEGED } else { 0 };
                let floats = if self.target.fpu == Fpu::None { 0 } else { Registers::HAS_FLOAT_CONTEXT };
                self.registers.control = value & (privilege | floats);
                if exception == 0 {
                    self.select_stack(value & 2 != 0);
                }
            }
            _ => {}
        }
    }
}
