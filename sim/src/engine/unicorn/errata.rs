//! Instructions that Unicorn gets wrong for some operands. Each gets a probe, and on those operands we run it instead.
//!
//! - RISC-V's `FMIN` and `FMAX` of a signalling NaN must give the other operand, unless that is a NaN too.
//! - RISC-V's fused multiply-add of 0 and infinity is invalid, even if it adds a quiet NaN.
//! - `SMLAD` must not set Q when only its products overflow, and the accumulator brings the sum back.
//! - `ISB` must not end an IT block.
//! - `VCVT` from 32-bit fixed point must round to nearest, whatever the mode.

use super::cpu::Cpu;
use crate::isa::{Arithmetic, Fixed, Float, FloatWord, Instruction, Op, Place, Precision, Product, Rounding, System};
use crate::machine::Machine;
use crate::{AccessKind, Arch, Register, Target};

const RISCV_INVALID: u64 = 1 << 4;
const ARM_INEXACT: u64 = 1 << 4;
const ARM_ROUNDING_MODE: u64 = 3 << 22;
/// How far from a block, on each side, code that reads the flags is looked for.
const NEARBY_BYTES: u64 = 1 << 20;

/// Whether an instruction needs a probe. Multiply-adds fill inner loops, and only a sticky flag of theirs is wrong. So
/// they get one only if `flags_are_read`.
pub(super) fn affects(instruction: &Instruction, target: Target, flags_are_read: impl FnOnce() -> bool) -> bool {
    match instruction.op {
        Op::System(System::InstructionBarrier) => instruction.it_state != 0,
        Op::Multiply { product: Product::Dual { subtracts: false, .. }, addend: Some(_), .. } => flags_are_read(),
        Op::Float(_, Float::MultiplyAdd { .. }) => target.arch() == Arch::RiscV && flags_are_read(),
        Op::Float(_, Float::Arithmetic { operation: Arithmetic::Minimum | Arithmetic::Maximum, .. }) => {
            target.arch() == Arch::RiscV
        }
        Op::Float(
            Precision::Single,
            Float::FromFixed {
                format: Fixed { bits: 32, .. },
                source: Place::Float(_),
                rounding: Rounding::NearestEven,
                ..
            },
        ) => true,
        _ => false,
    }
}

/// The registers that such an instruction must write, if Unicorn would get them wrong now.
pub(super) fn correction(op: &Op, cpu: &Cpu) -> Option<Vec<(Register, u64)>> {
    match *op {
        Op::System(System::InstructionBarrier) => Some(Vec::new()),
        Op::Multiply { destination, first, second, addend: Some(addend), .. } => {
            let [a, b, accumulator] = [first, second, addend].map(|register| cpu.general(register));
            let sum = (Register::General(destination), accumulator & 0x7fff_ffff);
            (a == 0x8000_8000 && b == a && accumulator >> 31 == 1).then(|| vec![sum])
        }
        Op::Float(precision, Float::Arithmetic { destination, first, second, .. }) => {
            min_max(cpu, precision, destination, [first, second])
        }
        Op::Float(precision, Float::MultiplyAdd { destination, factors, .. }) => {
            zero_times_infinity(cpu, precision, destination, factors)
        }
        Op::Float(_, Float::FromFixed { format, destination, .. }) => {
            let status = cpu.read(Register::FloatStatus);
            let register = Register::Float(destination);
            let bits = cpu.read(register) as u32;
            let whole = if format.is_signed { f64::from(bits as i32) } else { f64::from(bits) };
            let exact = whole / (1u64 << format.fraction_bits) as f64;
            let inexact = if f64::from(exact as f32) == exact { 0 } else { ARM_INEXACT };
            let writes = vec![(register, (exact as f32).to_bits().into()), (Register::FloatStatus, status | inexact)];
            (status & ARM_ROUNDING_MODE != 0).then_some(writes)
        }
        _ => None,
    }
}

/// The bits of a RISC-V float of one precision.
struct Format {
    magnitude: u64,
    infinity: u64,
    quiet: u64,
    /// What fills the rest of its register.
    boxing: u64,
}

impl Format {
    fn of(precision: Precision) -> Self {
        match precision {
            Precision::Single => {
                Self { magnitude: (1 << 31) - 1, infinity: 0xff << 23, quiet: 1 << 22, boxing: u64::MAX << 32 }
            }
            Precision::Double => Self { magnitude: (1 << 63) - 1, infinity: 0x7ff << 52, quiet: 1 << 51, boxing: 0 },
        }
    }

    /// The writes of an invalid operation, whose result is a NaN unless one is given.
    fn invalid(&self, cpu: &Cpu, destination: FloatWord, result: Option<u64>) -> Option<Vec<(Register, u64)>> {
        if cpu.riscv_fpu_is_off() {
            return None;
        }
        Some(vec![
            (Register::Float(destination / 2), result.unwrap_or(self.infinity | self.quiet) | self.boxing),
            (Register::FloatStatus, cpu.read(Register::FloatStatus) | RISCV_INVALID),
        ])
    }
}

fn min_max(
    cpu: &Cpu,
    precision: Precision,
    destination: FloatWord,
    sources: [FloatWord; 2],
) -> Option<Vec<(Register, u64)>> {
    let format = Format::of(precision);
    let operands = sources.map(|word| cpu.read(Register::Float(word / 2)));
    let is_nan = |value: &u64| value & format.magnitude > format.infinity;
    if !operands.iter().any(|value| is_nan(value) && value & format.quiet == 0) {
        return None;
    }
    format.invalid(cpu, destination, operands.into_iter().find(|value| !is_nan(value)))
}

fn zero_times_infinity(
    cpu: &Cpu,
    precision: Precision,
    destination: FloatWord,
    factors: [FloatWord; 2],
) -> Option<Vec<(Register, u64)>> {
    let format = Format::of(precision);
    let magnitudes = factors.map(|word| cpu.read(Register::Float(word / 2)) & format.magnitude);
    if !(magnitudes.contains(&0) && magnitudes.contains(&format.infinity)) {
        return None;
    }
    format.invalid(cpu, destination, None)
}

/// Whether code near an address may read the sticky flags: by `MRS` on Arm, or from `fflags` or `fcsr` on RISC-V.
pub(super) fn code_near_reads_flags(machine: &Machine, address: u64) -> bool {
    let is_arm = machine.target.arch() == Arch::Arm;
    let first_bytes = if is_arm { [0xef, 0xef] } else { [0x73, 0xf3] };
    let reads_flags = |code: &[u8]| match code {
        [_, 0xf3, 0..=3, 0x80..=0x8f, ..] if is_arm => true,
        [_, _, csr, 0, ..] if !is_arm => matches!(csr >> 4, 1 | 3),
        _ => false,
    };
    let near = address.saturating_sub(NEARBY_BYTES)..address + NEARBY_BYTES;
    machine.memory.written_pages_in(near).any(|page| {
        // An instruction may reach two bytes into the next page.
        let mut code = vec![0; (page.end - page.start) as usize + 2];
        machine.permissions.allow_any(page.clone(), AccessKind::Fetch)
            && machine.memory.read(page.start, &mut code).is_ok()
            && memchr::memchr2_iter(first_bytes[0], first_bytes[1], &code)
                .any(|at| at % 2 == 0 && reads_flags(&code[at..]))
    })
}
