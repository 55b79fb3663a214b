//! The monitor for Arm M-profile: a vector table that catches every exception, and a stub that sets up the core.
//!
//! A stub is needed because QEMU ignores a debugger's writes to the core's system registers, and because the only
//! way out of handler mode is an exception return.

use std::collections::BTreeSet;

use super::remote::{Remote, wrong_core};
use super::{Monitor, access_fault, jump_fault};
use crate::gdb::packet::little_endian;
use crate::{Board, CpuFault, DeviceError, FaultKind, Fpu, Register, Stop};

const SP: Register = Register::General(13);
const LR: Register = Register::General(14);

/// Offsets in the monitor. The vector table comes first.
const CODE: u64 = 0x40;
const RETURNED: u64 = CODE;
const HANDLER: u64 = CODE + 4;
const CAUGHT: u64 = CODE + 8;
const SET_UP: u64 = CODE + 12;
const STORES: u64 = 0x80;
/// An exception frame that returns to `RETURNED`. The stack of the stub is below it.
const FRAME: u64 = 0x200;

const INSTRUCTIONS: &[&[u16]] = &[
    &[0xbe00],         // RETURNED: bkpt
    &[0xe7fd],         //     b RETURNED
    &[0xf3ef, 0x8009], // HANDLER: mrs r0, psp
    &[0xbe00],         // CAUGHT: bkpt
    &[0xe7fd],         //     b CAUGHT
    &[0xb672],         // SET_UP: cpsid i
    &[0xc806],         // 1:  ldm r0!, {r1, r2}
    &[0x2900],         //     cmp r1, #0
    &[0xd001],         //     beq 2f
    &[0x600a],         //     str r2, [r1]
    &[0xe7fa],         //     b 1b
    &[0xf381, 0x8814], // 2:  msr control, r1
    &[0xf3bf, 0x8f4f], //     dsb
    &[0xf3bf, 0x8f6f], //     isb
    &[0xb662],         //     cpsie i
    &[0x4770],         //     bx lr
];

const SYST_CSR: u32 = 0xE000_E010;
const NVIC_ICER: u32 = 0xE000_E180;
const CPUID: u32 = 0xE000_ED00;
const ICSR: u32 = 0xE000_ED04;
const VTOR: u32 = 0xE000_ED08;
const CCR: u32 = 0xE000_ED14;
const CFSR: u32 = 0xE000_ED28;
const HFSR: u32 = 0xE000_ED2C;
const CPACR: u32 = 0xE000_ED88;
const FPCCR: u32 = 0xE000_EF34;

/// Fields of xPSR.
const FLAGS: u64 = 0xF80F_0000;
const IT_STATE: u64 = 0x0600_FC00;
const THUMB: u64 = 1 << 24;
const STACK_WAS_PADDED: u64 = 1 << 9;
const EXCEPTION: u64 = 0x1FF;

/// Fields of CFSR.
const FETCH_ERROR: u64 = 1 | 1 << 8;
const DATA_ERROR: u64 = 1 << 1 | 1 << 9;
const STACK_ERROR: u64 = 1 << 4 | 1 << 12 | 1 << 20;
const IMPRECISE_ERROR: u64 = 1 << 10;
const INVALID_STATE: u64 = 1 << 17;
const NO_COPROCESSOR: u64 = 1 << 19;
const UNALIGNED: u64 = 1 << 24;

const SVCALL: u64 = 11;
/// The registers in an exception frame, before the program counter and xPSR.
const STACKED: [u8; 6] = [0, 1, 2, 3, 12, 14];
const FRAME_BYTES: u64 = 32;
const RETURN_TO_THREAD: u64 = 0xFFFF_FFF9;
const USED_PROCESS_STACK: u64 = 1 << 2;

pub(super) struct ArmMonitor {
    base: u64,
    /// Whether the device's core, whatever the board's, has Thumb-2 and fault status registers.
    is_mainline: bool,
    /// What the stub stores, and where.
    stores: Vec<(u32, u32)>,
}

fn system_register(remote: &mut Remote, address: u32) -> Result<u64, DeviceError> {
    let mut bytes = [0; 4];
    remote.connection.read(address.into(), &mut bytes)?;
    Ok(little_endian(&bytes))
}

/// Sets the program counter as the simulator does: a jump enters Thumb state and leaves any IT block.
pub(super) fn jump(remote: &mut Remote, address: u64) -> Result<(), DeviceError> {
    let status = remote.get(Register::Status)?;
    if status & THUMB == 0 || (status & IT_STATE != 0 && remote.get(Register::Pc)? != address) {
        remote.set(Register::Status, status & !IT_STATE | THUMB)?;
    }
    remote.set(Register::Pc, address & !1)
}

/// Writes only the flags of xPSR, as the simulator does.
pub(super) fn set_flags(remote: &mut Remote, flags: u64) -> Result<(), DeviceError> {
    let status = remote.get(Register::Status)?;
    remote.set(Register::Status, status & !FLAGS | flags & FLAGS)
}

impl ArmMonitor {
    pub fn new(remote: &mut Remote, board: &Board, mut base: u64) -> Result<Self, DeviceError> {
        let is_mainline = system_register(remote, CPUID)? >> 16 & 15 == 15;
        if !is_mainline && !board.target().is_armv6m() {
            return Err(wrong_core(board, "a core without Thumb-2"));
        }
        // A store through a null pointer must not break the vector table. A Cortex-M0 cannot move it.
        if is_mainline && base == 0 {
            base = super::MONITOR_ALIGNMENT;
        }
        // No interrupt is on or pending.
        let mut stores = vec![(VTOR, base as u32), (SYST_CSR, 0), (ICSR, 1 << 27 | 1 << 25)];
        stores.extend((0..if is_mainline { 8 } else { 1 }).map(|bank| (NVIC_ICER + 4 * bank, u32::MAX)));
        if is_mainline {
            let trap_unaligned = u32::from(!board.allows_unaligned_access()) << 3;
            let fpu_access = if board.target().fpu == Fpu::None { 0 } else { 0xF << 20 };
            stores.extend([(CCR, 1 << 9 | trap_unaligned), (CFSR, u32::MAX), (HFSR, u32::MAX), (CPACR, fpu_access)]);
        }
        if board.target().fpu != Fpu::None {
            // With no stacking of float registers, every exception frame is the short kind.
            stores.push((FPCCR, 0));
        }
        Ok(Self { base, is_mainline, stores })
    }

    /// Runs the stub, which leaves the core in thread mode with its fault status clear.
    fn set_up(&self, remote: &mut Remote) -> Result<(), DeviceError> {
        // An exception that was pending, or a thread without privilege, sends the stub to the handler.
        for _ in 0..4 {
            let status = remote.get(Register::Status)?;
            let link = if status & EXCEPTION == 0 { self.return_address() | 1 } else { RETURN_TO_THREAD };
            remote.set(Register::Status, status & EXCEPTION | THUMB)?;
            remote.set(Register::General(0), self.base + STORES)?;
            remote.set(SP, self.base + FRAME)?;
            remote.set(LR, link)?;
            remote.set(Register::Pc, self.base + SET_UP)?;
            remote.connection.run([self.return_address(), self.catch_address()], &BTreeSet::new())?;
            if remote.get(Register::Pc)? == self.return_address() {
                return Ok(());
            }
        }
        Err(remote.connection.error("has a core that cannot be brought to thread mode; reset and halt it"))
    }
}

impl Monitor for ArmMonitor {
    fn image(&self) -> (u64, Vec<u8>) {
        let words = |words: &[u64]| words.iter().flat_map(|word| (*word as u32).to_le_bytes()).collect::<Vec<_>>();
        let mut image = words(&[self.base + FRAME]);
        image.extend(words(&[(self.base + HANDLER) | 1; 15]));
        image.extend(INSTRUCTIONS.concat().into_iter().flat_map(u16::to_le_bytes));
        image.resize(STORES as usize, 0);
        image.extend(self.stores.iter().flat_map(|&(address, value)| words(&[address.into(), value.into()])));
        image.resize(FRAME as usize, 0);
        image.extend(words(&[0, 0, 0, 0, 0, 0, self.return_address(), THUMB]));
        (self.base, image)
    }

    fn return_address(&self) -> u64 {
        self.base + RETURNED
    }

    fn catch_address(&self) -> u64 {
        self.base + CAUGHT
    }

    fn prepare(&self, remote: &mut Remote) -> Result<(), DeviceError> {
        self.set_up(remote)?;
        remote.set(Register::Status, THUMB)
    }

    fn recover(&self, remote: &mut Remote, resumed_at: u64) -> Result<Stop, DeviceError> {
        let exception = remote.get(Register::Status)? & EXCEPTION;
        let cause = if self.is_mainline { system_register(remote, CFSR)? } else { 0 };
        let stack = if remote.get(LR)? & USED_PROCESS_STACK == 0 { SP } else { Register::General(0) };
        let frame_at = remote.get(stack)?;
        let frame =
            if cause & STACK_ERROR == 0 { remote.connection.peek(frame_at, FRAME_BYTES as usize)? } else { None };
        self.set_up(remote)?;

        let Some(frame) = frame else {
            let sp = (frame_at + FRAME_BYTES) & remote.target.word_mask();
            remote.set(SP, sp)?;
            remote.set(Register::Pc, resumed_at)?;
            let message = format!(
                "the stack pointer, {sp:#x}, has left RAM; the core could not save the address of the faulting \
                 instruction, so this is where the run began"
            );
            return Ok(Stop::Fault(CpuFault::new(FaultKind::StackOverflow, resumed_at, message)));
        };
        let frame: Vec<_> = frame.chunks(4).map(little_endian).collect();
        let (pc, status) = (frame[6].saturating_sub(if exception == SVCALL { 2 } else { 0 }), frame[7]);
        for (register, value) in STACKED.into_iter().zip(frame) {
            remote.set(Register::General(register), value)?;
        }
        remote.set(SP, frame_at + FRAME_BYTES + if status & STACK_WAS_PADDED == 0 { 0 } else { 4 })?;
        remote.set(Register::Status, status & !(STACK_WAS_PADDED | EXCEPTION))?;
        remote.set(Register::Pc, pc)?;
        let cause = if status & THUMB == 0 && cause == 0 { INVALID_STATE } else { cause };
        explain(remote, exception, cause, pc)
    }
}

/// Armv6-M gives no cause, which leaves only the instruction to go by.
fn explain(remote: &mut Remote, exception: u64, cause: u64, pc: u64) -> Result<Stop, DeviceError> {
    let illegal = |message: &str| CpuFault::new(FaultKind::IllegalInstruction, pc, message);
    let (preview, has) = (remote.preview(pc)?, |bits| cause & bits != 0);
    let is_unaligned = preview.access.is_some_and(|access| access.address % access.bytes.clamp(1, 4) != 0);
    let fault = match exception {
        SVCALL => illegal("a system call needs an exception handler, and there is none"),
        2 | 14.. => illegal(&format!("exception {exception} was raised, and has no handler")),
        _ if has(FETCH_ERROR) => jump_fault(pc),
        _ if has(INVALID_STATE) => {
            illegal("a jump to an even address left Thumb state; a function pointer must have bit 0 set")
        }
        _ if has(UNALIGNED) => access_fault(FaultKind::UnalignedAccess, pc, preview.access),
        _ if has(DATA_ERROR) => access_fault(FaultKind::UnmappedAccess, pc, preview.access),
        _ if has(IMPRECISE_ERROR) => {
            CpuFault::new(FaultKind::UnmappedAccess, pc, "the device refused a write shortly before this instruction")
        }
        _ if has(NO_COPROCESSOR) => illegal("this instruction needs an FPU or a coprocessor that is absent or off"),
        _ if cause == 0 && preview.is_trap => return Ok(Stop::Trap),
        _ if cause == 0 && is_unaligned => access_fault(FaultKind::UnalignedAccess, pc, preview.access),
        _ if cause == 0 && preview.access.is_some() => access_fault(FaultKind::UnmappedAccess, pc, preview.access),
        _ if cause == 0 && remote.connection.peek(pc, 2)?.is_none() => jump_fault(pc),
        _ => illegal("this is not an instruction that the device's core can run"),
    };
    Ok(Stop::Fault(fault))
}
