//! The register file. It is the simulator's own: an engine copies it in when it starts, and back when it stops.

use crate::{Arch, Fpu, Register, Target};

const THUMB: u64 = 1 << 24;
/// The two fields of `xPSR` that hold the IT state.
const IT_STATE: u64 = 0xfc << 8 | 3 << 25;
/// `mstatus.FS`.
const FPU_STATE: u64 = 3 << 13;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Registers {
    pub general: [u64; 32],
    pub pc: u64,
    /// `xPSR` or `mstatus`.
    pub status: u64,
    /// Arm's `CONTROL`. Only guest code changes it.
    pub control: u64,
    /// Indexed by [`FloatWord`](crate::isa::FloatWord).
    pub floats: [u32; 64],
    pub float_status: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self { general: [0; 32], pc: 0, status: 0, control: 0, floats: [0; 64], float_status: 0 }
    }
}

impl Registers {
    /// `mstatus` with the FPU on.
    pub const RISC_V_FPU_ON: u64 = 1 << 13;

    /// Every register that a target has.
    pub fn names(target: Target) -> impl Iterator<Item = Register> {
        let others = [Register::Pc, Register::Status, Register::FloatStatus];
        let all = (0..32).map(Register::General).chain(others).chain((0..32).map(Register::Float));
        all.filter(move |register| exists(target, *register))
    }

    pub fn read(&self, target: Target, register: Register) -> Option<u64> {
        if !exists(target, register) {
            return None;
        }
        Some(match register {
            Register::General(number) => self.general[usize::from(number)],
            Register::Float(number) if target.arch() == Arch::Arm => self.floats[usize::from(number)].into(),
            Register::Float(number) => self.double(usize::from(number)),
            Register::Pc => self.pc,
            Register::Status => self.status,
            Register::FloatStatus => self.float_status,
        })
    }

    /// Moving the program counter leaves any IT block.
    pub fn write(&mut self, target: Target, register: Register, value: u64) -> Option<()> {
        if !exists(target, register) {
            return None;
        }
        let (word, is_arm) = (value & target.word_mask(), target.arch() == Arch::Arm);
        match register {
            Register::General(0) if !is_arm => {}
            Register::General(number) => self.general[usize::from(number)] = word,
            Register::Float(number) if is_arm => self.floats[usize::from(number)] = value as u32,
            Register::Float(number) => self.set_double(target, usize::from(number), value),
            Register::Pc if is_arm && value == self.pc && self.is_thumb() => {}
            Register::Pc => self.jump(target, word, 0),
            Register::Status => self.status = word,
            Register::FloatStatus => self.float_status = word,
        }
        Some(())
    }

    /// Arm's `dN`, or RISC-V's `fN`.
    pub fn double(&self, number: usize) -> u64 {
        u64::from(self.floats[2 * number]) | u64::from(self.floats[2 * number + 1]) << 32
    }

    pub fn set_double(&mut self, target: Target, number: usize, value: u64) {
        // A RISC-V core with only singles has no high word, and it reads as a NaN box.
        let is_boxed = target.arch() == Arch::RiscV && target.fpu == Fpu::Single;
        self.floats[2 * number] = value as u32;
        self.floats[2 * number + 1] = if is_boxed { u32::MAX } else { (value >> 32) as u32 };
    }

    /// Sets where the next run starts.
    pub fn jump(&mut self, target: Target, address: u64, it_state: u8) {
        self.pc = address;
        if target.arch() == Arch::Arm {
            self.pc &= !1;
            self.status = self.status & !IT_STATE | Self::execution_state(it_state);
        }
    }

    /// The bits of `xPSR` for Thumb code in this IT state.
    pub fn execution_state(it_state: u8) -> u64 {
        THUMB | u64::from(it_state & 0xfc) << 8 | u64::from(it_state & 3) << 25
    }

    /// The IT state in a value of `xPSR`.
    pub fn it_state_in(status: u64) -> u8 {
        (status >> 8 & 0xfc | status >> 25 & 3) as u8
    }

    pub fn it_state(&self, target: Target) -> u8 {
        if target.arch() == Arch::Arm { Self::it_state_in(self.status) } else { 0 }
    }

    /// On Arm: false after a jump to an even address, which M-profile cores cannot run.
    pub fn is_thumb(&self) -> bool {
        self.status & THUMB != 0
    }

    /// Whether Arm's `CONTROL` has `FPCA` set, and with it `SFPA` on a core that has a secure state.
    pub fn has_float_context(target: Target, control: u64) -> bool {
        let bits = if target.has(crate::board::Extension::Armv8m) { 3 << 2 } else { 1 << 2 };
        control & bits == bits
    }

    pub fn riscv_fpu_is_off(&self) -> bool {
        self.status & FPU_STATE == 0
    }

    pub fn riscv_fpu_is_dirty(&self) -> bool {
        self.status & FPU_STATE == FPU_STATE
    }
}

fn exists(target: Target, register: Register) -> bool {
    match register {
        Register::General(number) => number < if target.arch() == Arch::Arm { 15 } else { 32 },
        Register::Float(number) => number < 32 && target.fpu != Fpu::None,
        Register::FloatStatus => target.fpu != Fpu::None,
        Register::Pc | Register::Status => true,
    }
}
