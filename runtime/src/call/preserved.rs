//! Checks that a function leaves its caller's registers as it found them.

use microrig_sim::{Arch, Device, FaultKind, Fpu, Register, Target};

use crate::{CallError, Error, Fault};

/// The stack pointer and the callee-saved registers. RISC-V's `gp` and `tp` are no function's to change either.
fn preserved(target: Target) -> impl Iterator<Item = Register> {
    let (general, floats): (u32, u32) = match target.arch() {
        // r4 to r11 and sp; s16 to s31.
        Arch::Arm => (0x2ff0, 0xffff_0000),
        // x2 to x4, then numbers 8, 9 and 18 to 27 of both kinds.
        Arch::RiscV => (0x0ffc_031c, 0x0ffc_0300),
    };
    let numbers = |mask: u32| (0..32).filter(move |number| mask >> number & 1 == 1);
    let floats = numbers(if target.fpu == Fpu::None { 0 } else { floats });
    numbers(general).map(Register::General).chain(floats.map(Register::Float))
}

/// Their values at the start of a call. The default has none, and so finds nothing.
#[derive(Default)]
pub(super) struct Preserved(Vec<(Register, u64)>);

impl Preserved {
    pub fn read(device: &mut dyn Device) -> Result<Self, Error> {
        let values = preserved(device.board().target()).map(|register| Ok((register, device.register(register)?)));
        values.collect::<Result<_, _>>().map(Self)
    }

    /// Fails if a function has returned with any of them changed.
    pub fn check(&self, device: &mut dyn Device, function: &str) -> Result<(), CallError> {
        let target = device.board().target();
        let mut changed = Vec::new();
        for &(register, old) in &self.0 {
            let new = device.register(register)?;
            if new == old {
                continue;
            }
            let mut name = register.name(target).expect("the core has it");
            if register == Register::General(target.stack_pointer()) {
                name += &format!(" (by {:+} bytes)", new.wrapping_sub(old) as i64);
            }
            changed.push(name);
        }
        if changed.is_empty() {
            return Ok(());
        }
        let message = format!(
            "`{function}` returns having changed {}, which a function must preserve; \
             check its pushes and pops, and the clobber lists of inline assembly",
            changed.join(", ")
        );
        Err(Fault::new(FaultKind::ClobberedRegister, message).into())
    }
}
