//! Turns a program into an image for the start of a board's flash: a vector table, the thread and the handler.

use microrig_sim::{Arch, Board, Fpu};

use super::program::{MAIN_STACK_TOP, PROCESS_STACK_TOP, Program, Step};

/// Steps past these are left out, so that each part has room.
const MOST_IN_THREAD: usize = 28;
const MOST_IN_HANDLER: usize = 12;

/// Where Arm's parts are in the image. The vector table has 128 entries, and a load reaches 1 KiB ahead.
const THREAD: usize = 0x200;
const HANDLER: usize = 0x3A0;
const CONSTANTS: usize = 0x480;

/// The address of the first instruction.
pub fn entry(board: &Board) -> u64 {
    board.flash().start + if board.target().arch() == Arch::Arm { THREAD as u64 } else { 0 }
}

pub fn image(board: &Board, program: &Program) -> Vec<u8> {
    let thread = &program.thread[..program.thread.len().min(MOST_IN_THREAD)];
    let handler = &program.handler[..program.handler.len().min(MOST_IN_HANDLER)];
    let (flash, ram) = (board.flash().start as u32, board.ram().start as u32);
    if board.target().arch() == Arch::Arm {
        Thumb::image(flash, ram, board.target().fpu != Fpu::None, thread, handler)
    } else {
        RiscV::image(flash, ram, thread, handler)
    }
}

/// Armv6-M code, but for floats. It uses `r0` to `r2`, which an exception saves, and keeps the sum in `r4`.
#[derive(Default)]
struct Thumb {
    bytes: Vec<u8>,
    constants: Vec<u32>,
    has_fpu: bool,
}

impl Thumb {
    fn image(flash: u32, ram: u32, has_fpu: bool, thread: &[Step], handler: &[Step]) -> Vec<u8> {
        let mut vectors = [flash.wrapping_add(HANDLER as u32 + 1); THREAD / 4];
        vectors[..2].copy_from_slice(&[ram.wrapping_add(MAIN_STACK_TOP), flash.wrapping_add(THREAD as u32 + 1)]);
        let mut code = Self { bytes: vectors.map(u32::to_le_bytes).concat(), has_fpu, ..Self::default() };
        code.step(Step::WriteSpecial { number: 9, value: ram.wrapping_add(PROCESS_STACK_TOP) });
        let mut again = code.bytes.len();
        for step in thread {
            code.step(*step);
            if let Step::Loop = step {
                again = code.bytes.len();
            }
        }
        code.emit(&[0x3401]); // adds r4, #1
        code.emit(&[0xe000 | ((again as i32 - code.bytes.len() as i32 - 4) >> 1) as u16 & 0x7ff]); // b
        code.bytes.resize(HANDLER, 0);
        for step in handler {
            code.step(*step);
        }
        code.emit(&[0x3501, 0x4770]); // adds r5, #1; bx lr
        code.bytes.resize(CONSTANTS, 0);
        code.bytes.extend(code.constants.iter().flat_map(|word| word.to_le_bytes()));
        code.bytes
    }

    fn emit(&mut self, halves: &[u16]) {
        self.bytes.extend(halves.iter().flat_map(|half| half.to_le_bytes()));
    }

    fn set(&mut self, register: u16, value: u32) {
        let words = (CONSTANTS + 4 * self.constants.len() - ((self.bytes.len() + 4) & !3)) / 4;
        self.constants.push(value);
        self.emit(&[0x4800 | register << 8 | words as u16]); // ldr rN, [pc, #...]
    }

    fn step(&mut self, step: Step) {
        const ADD_TO_SUM: u16 = 0x1864; // adds r4, r4, r1
        let access = |bytes: u8| match bytes {
            1 => 0x7001, // strb r1, [r0]
            2 => 0x8001,
            _ => 0x6001,
        };
        let load = |bytes: u8| access(bytes) | 0x800;
        match step {
            Step::Store { address, value, bytes } => {
                self.set(0, address);
                self.set(1, value);
                self.emit(&[access(bytes)]);
            }
            Step::Load { address, bytes } => {
                self.set(0, address);
                self.emit(&[load(bytes), ADD_TO_SUM]);
            }
            Step::Copy { from, to } => {
                self.set(0, from);
                self.emit(&[load(4)]);
                self.set(0, to);
                self.emit(&[access(4)]);
            }
            Step::Poll { address, mask } => {
                self.set(0, address);
                self.set(2, mask);
                self.emit(&[load(4), 0x4211, 0xd0fc]); // tst r1, r2; beq
            }
            Step::WriteSpecial { number, value } => {
                self.set(1, value);
                self.emit(&[0xf381, 0x8800 | number & 0xff, 0xf3bf, 0x8f6f]); // msr; isb
            }
            Step::ReadSpecial { number } => self.emit(&[0xf3ef, 0x8100 | number & 0xff, ADD_TO_SUM]),
            Step::Mask(is_masked) => self.emit(&[if is_masked { 0xb672 } else { 0xb662 }]),
            Step::Sleep => self.emit(&[0xbf30]),
            Step::AwaitEvent => self.emit(&[0xbf20]),
            Step::SendEvent => self.emit(&[0xbf40]),
            Step::Call => self.emit(&[0xdf00]),
            Step::Undefined => self.emit(&[0xde00]),
            Step::Trap => self.emit(&[0xbe01]),
            // vmov r1, s0; vmov s0, r4
            Step::Float if self.has_fpu => self.emit(&[0xee10, 0x1a10, ADD_TO_SUM, 0xee00, 0x4a10]),
            // movs r2, #turns; adds r4, r4, r2; subs r2, #1; bgt
            Step::Spin { turns } => self.emit(&[0x2200 | u16::from(turns), 0x18a4, 0x3a01, 0xdcfc]),
            Step::SwitchStack { from } => {
                self.set(0, from);
                self.emit(&[load(4), 0x468d]); // mov sp, r1
            }
            // ldr r1, [sp, #24]; adds r1, #2; str r1, [sp, #24]
            Step::PassInstruction => self.emit(&[0x9906, 0x3102, 0x9106]),
            Step::Return { value } => {
                self.set(1, value);
                self.emit(&[0x4708]); // bx r1
            }
            Step::Float | Step::Loop => {}
        }
    }
}

/// Code with no compressed instructions. The handler has registers of its own, so it saves none.
struct RiscV {
    words: Vec<u32>,
    /// The first of three registers to work in.
    first: u32,
}

const SUM: u32 = 9;
const MRET: u32 = 0x3020_0073;
const MSTATUS: u32 = 0x300;
const MTVEC: u16 = 0x305;
const MEPC: u32 = 0x341;

fn immediate(opcode: u32, function: u32, to: u32, from: u32, value: u32) -> u32 {
    value << 20 | from << 15 | function << 12 | to << 7 | opcode
}

fn add(to: u32, first: u32, second: u32) -> u32 {
    immediate(0x33, 0, to, first, second)
}

fn jump(words: i32) -> u32 {
    let distance = (4 * words) as u32;
    distance & 1 << 31 | (distance >> 1 & 0x3ff) << 21 | (distance >> 11 & 1) << 20 | distance & 0xf_f000 | 0x6f
}

impl RiscV {
    /// Where the handler's vector table is, in words.
    const VECTORS: usize = 0x100;

    fn image(flash: u32, ram: u32, thread: &[Step], handler: &[Step]) -> Vec<u8> {
        let mut code = Self { words: Vec::new(), first: 10 };
        code.set(2, ram.wrapping_add(MAIN_STACK_TOP));
        code.step(Step::WriteSpecial { number: MTVEC, value: flash.wrapping_add(4 * Self::VECTORS as u32 + 1) });
        let mut again = code.words.len();
        for step in thread {
            code.step(*step);
            if let Step::Loop = step {
                again = code.words.len();
            }
        }
        code.words.push(immediate(0x13, 0, SUM, SUM, 1));
        code.words.push(jump(again as i32 - code.words.len() as i32));
        code.words.resize(Self::VECTORS, 0);
        code.words.extend((1..=12).rev().map(jump));
        code.first = 28;
        for step in handler {
            code.step(*step);
        }
        code.words.extend([immediate(0x13, 0, 8, 8, 1), MRET]);
        code.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn set(&mut self, register: u32, value: u32) {
        let upper = value.wrapping_add(0x800) & !0xfff;
        self.words.extend([upper | register << 7 | 0x37, immediate(0x13, 0, register, register, value & 0xfff)]);
    }

    fn step(&mut self, step: Step) {
        let [pointer, data, other] = [0, 1, 2].map(|index| self.first + index);
        let width = |bytes: u8| u32::from(bytes.clamp(1, 4)).ilog2();
        let store = |bytes| immediate(0x23, width(bytes), 0, pointer, data);
        let load = |bytes| immediate(0x03, width(bytes), data, pointer, 0);
        let (read_csr, write_csr) = (|csr| immediate(0x73, 2, data, 0, csr), |csr| immediate(0x73, 1, 0, data, csr));
        let add_to_sum = add(SUM, SUM, data);
        // Branches two instructions back.
        let back = |function: u32, first: u32, second: u32| 0xfe00_0ce3 | second << 20 | first << 15 | function << 12;
        match step {
            Step::Store { address, value, bytes } => {
                self.set(pointer, address);
                self.set(data, value);
                self.words.push(store(bytes));
            }
            Step::Load { address, bytes } => {
                self.set(pointer, address);
                self.words.extend([load(bytes), add_to_sum]);
            }
            // The UART's registers are bytes.
            Step::Copy { from, to } => {
                self.set(pointer, from);
                self.words.push(load(1));
                self.set(pointer, to);
                self.words.push(store(1));
            }
            Step::Poll { address, mask } => {
                self.set(pointer, address);
                self.set(other, mask);
                let bytes = if mask > 0xff { 4 } else { 1 };
                self.words.extend([load(bytes), immediate(0x33, 7, data, data, other), back(0, data, 0)]);
            }
            Step::WriteSpecial { number, value } => {
                self.set(data, value);
                self.words.push(write_csr(u32::from(number & 0xfff)));
            }
            Step::ReadSpecial { number } => self.words.extend([read_csr(u32::from(number & 0xfff)), add_to_sum]),
            Step::Mask(is_masked) => self.words.push(immediate(0x73, 6 + u32::from(is_masked), 0, 8, MSTATUS)),
            Step::Sleep | Step::AwaitEvent => self.words.push(0x1050_0073),
            Step::Call => self.words.push(0x73),
            Step::Undefined => self.words.push(u32::MAX),
            Step::Trap => self.words.push(0x0010_0073),
            // fmv.x.w data, f0; fmv.w.x f0, sum
            Step::Float => self.words.extend([0xe000_0053 | data << 7, add_to_sum, 0xf000_0053 | SUM << 15]),
            Step::Spin { turns } => {
                self.words.push(immediate(0x13, 0, data, 0, turns.into()));
                self.words.extend([add_to_sum, immediate(0x13, 0, data, data, 0xfff), back(4, 0, data)]);
            }
            Step::SwitchStack { from } => {
                self.set(pointer, from);
                self.words.push(immediate(0x03, 2, 2, pointer, 0));
            }
            Step::PassInstruction => {
                self.words.extend([read_csr(MEPC), immediate(0x13, 0, data, data, 4), write_csr(MEPC)]);
            }
            Step::Return { .. } => self.words.push(MRET),
            Step::SendEvent | Step::Loop => {}
        }
    }
}
