//! Instructions as text, for people.

use capstone::arch::{BuildsCapstone, BuildsCapstoneExtraMode, arm, riscv as rv};

use crate::{Arch, Target};

/// The first instruction of `code` as assembly text, if it is one.
pub fn disassemble(target: Target, address: u64, code: &[u8]) -> Option<String> {
    let builder = capstone::Capstone::new();
    let disassembler = match target.arch() {
        Arch::Arm => {
            let modes = [arm::ArchExtraMode::MClass, arm::ArchExtraMode::V8];
            builder.arm().mode(arm::ArchMode::Thumb).extra_mode(modes.into_iter()).build()
        }
        Arch::RiscV => {
            let mode = if target.word_bytes() == 8 { rv::ArchMode::RiscV64 } else { rv::ArchMode::RiscV32 };
            builder.riscv().mode(mode).extra_mode([rv::ArchExtraMode::RiscVC].into_iter()).build()
        }
    };
    let disassembler = disassembler.ok()?;
    let decoded = disassembler.disasm_count(code, address, 1).ok()?;
    let instruction = decoded.first()?;
    Some(format!("{} {}", instruction.mnemonic()?, instruction.op_str()?).trim_end().to_string())
}
