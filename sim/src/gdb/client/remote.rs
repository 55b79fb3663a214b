//! The core behind a connection: checked against the board, with its registers by name.

use std::time::Duration;

use super::connection::Connection;
use super::description::{Description, Slot};
use super::registers::Registers;
use crate::gdb::instruction::{self, Preview};
use crate::gdb::names::{FLOAT_BOX, general_registers, name};
use crate::{Arch, Board, DeviceError, Fpu, Register, Target};

pub(super) struct Remote {
    pub connection: Connection,
    pub target: Target,
    description: Description,
    registers: Registers,
}

impl Remote {
    pub fn open(address: &str, board: &Board, timeout: Duration) -> Result<Self, DeviceError> {
        let mut connection = Connection::open(address, timeout)?;
        let description = Description::read(&mut connection)?;
        let remote = Self { connection, target: board.target(), description, registers: Registers::default() };
        match remote.mismatch() {
            Some(found) => Err(wrong_core(board, &found)),
            None => Ok(remote),
        }
    }

    /// What the device's core is, if it cannot run the board's code.
    fn mismatch(&self) -> Option<String> {
        let word_bytes = self.description.find("pc").map_or(0, |pc| pc.bytes);
        let float_bytes = self.locate(Register::Float(0)).map_or(0, |(slot, _)| slot.bytes);
        let core = match self.description.arch {
            Some(Arch::Arm) => "an Arm M-profile core".into(),
            Some(Arch::RiscV) => format!("a {}-bit RISC-V core", 8 * word_bytes),
            None => "neither an Arm M-profile nor a RISC-V core".into(),
        };
        if self.description.arch != Some(self.target.arch()) || word_bytes != self.target.word_bytes() {
            return Some(core);
        }
        match (self.target.fpu, float_bytes) {
            (Fpu::Single | Fpu::Double, 0) => Some(format!("{core} without an FPU")),
            (Fpu::Double, ..8) => Some(format!("{core} with a single-precision FPU")),
            _ => None,
        }
    }

    /// The server's register that holds one of ours, and the bit at which ours starts.
    fn locate(&self, register: Register) -> Result<(Slot, u32), DeviceError> {
        let find = |name: &str| self.description.find(name).map(|slot| (slot, 0));
        let alias = match (self.target.arch(), register) {
            (Arch::Arm, Register::Float(n)) => find(&format!("d{}", n / 2))
                .filter(|(slot, _)| slot.bytes == 8)
                .map(|(slot, _)| (slot, 32 * u32::from(n % 2))),
            (Arch::Arm, Register::General(n)) => find(&format!("r{n}")),
            (Arch::RiscV, Register::General(8)) => find("x8").or(find("s0")),
            (Arch::RiscV, Register::General(n)) => find(&format!("x{n}")),
            (Arch::RiscV, Register::Float(n)) => find(&format!("f{n}")),
            _ => None,
        };
        let name = name(self.target, register).ok_or(DeviceError::NoRegister(register))?;
        alias.or(find(&name)).ok_or(DeviceError::NoRegister(register))
    }

    pub fn get(&mut self, register: Register) -> Result<u64, DeviceError> {
        let (slot, shift) = self.locate(register)?;
        let value = self.registers.read(&mut self.connection, slot)?;
        Ok(match (self.target.arch(), register) {
            (Arch::RiscV, Register::Float(_)) if slot.bytes < 8 => value | FLOAT_BOX,
            (Arch::RiscV, Register::Float(_)) => value,
            (_, Register::Pc) => value & !1,
            _ => value >> shift & self.target.word_mask(),
        })
    }

    pub fn set(&mut self, register: Register, mut value: u64) -> Result<(), DeviceError> {
        let (slot, shift) = self.locate(register)?;
        let mut banks = Vec::new();
        match (self.target.arch(), register) {
            (Arch::RiscV, Register::General(0)) => return Ok(()),
            (Arch::Arm, Register::General(13)) => {
                banks.extend(["msp", "psp"].into_iter().filter_map(|name| self.description.find(name)));
            }
            (Arch::Arm, Register::Float(_)) if slot.bytes == 8 => {
                let (pair, mask) = (self.registers.read(&mut self.connection, slot)?, 0xffff_ffff << shift);
                value = pair & !mask | value << shift & mask;
            }
            _ => {}
        }
        self.registers.write(&mut self.connection, slot, &banks, value)
    }

    /// Zeroes the general registers, and those of the FPU, which must be on.
    pub fn clear_registers(&mut self) -> Result<(), DeviceError> {
        general_registers(self.target).try_for_each(|register| self.set(register, 0))?;
        let floats = (0..32).map(Register::Float).chain([Register::FloatStatus]);
        let slots = floats.filter_map(|register| self.locate(register).ok());
        for (slot, _) in slots.filter(|(_, shift)| *shift == 0).collect::<Vec<_>>() {
            self.registers.write(&mut self.connection, slot, &[], 0)?;
        }
        Ok(())
    }

    fn control_register(&self, name: &str) -> Result<Slot, DeviceError> {
        let hidden = || self.connection.error(format!("does not offer the register `{name}`; set it up to do so"));
        self.description.find(name).ok_or_else(hidden)
    }

    pub fn control(&mut self, name: &str) -> Result<u64, DeviceError> {
        let slot = self.control_register(name)?;
        self.registers.read(&mut self.connection, slot)
    }

    pub fn set_control(&mut self, name: &str, value: u64) -> Result<(), DeviceError> {
        let slot = self.control_register(name)?;
        self.registers.write(&mut self.connection, slot, &[], value)
    }

    /// What the instruction at `pc` would do with the present registers.
    pub fn preview(&mut self, pc: u64) -> Result<Preview, DeviceError> {
        if pc > u64::from(u32::MAX) {
            return Ok(Preview::default());
        }
        let code = match self.connection.peek(pc, 4)? {
            Some(code) => code,
            None => self.connection.peek(pc, 2)?.unwrap_or_default(),
        };
        instruction::preview(self.target, pc, &code, |register| self.get(register))
    }
}

pub(super) fn wrong_core(board: &Board, found: &str) -> DeviceError {
    let problem = format!("it has {found}, and the board has a {}", board.target());
    DeviceError::WrongBoard { board: board.name().into(), problem }
}
