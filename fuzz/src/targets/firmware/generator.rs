//! Makes programs that start a timer or a UART as a driver would, and then do anything at all.

use microrig_sim::{Arch, Board, Fpu};

use super::parts::{self, Kit, period};
use super::program::{Action, Idle, MAIN_STACK_TOP, PROCESS_STACK_TOP, Program, Setup, Step, VARIABLE_BYTES, store};
use crate::support::dice::Dice;

/// Arm's own registers: the NVIC, the control block, SysTick, the MPU, the FPU, the caches, and tracing.
#[rustfmt::skip]
const SYSTEM: &[u32] = &[
    0xE000_E004, 0xE000_E010, 0xE000_E014, 0xE000_E018, 0xE000_E01C, 0xE000_E100, 0xE000_E13C, 0xE000_E180, 0xE000_E200,
    0xE000_E21C, 0xE000_E280, 0xE000_E300, 0xE000_E400, 0xE000_E408, 0xE000_E5EC, 0xE000_ED00, 0xE000_ED04, 0xE000_ED08,
    0xE000_ED0C, 0xE000_ED10, 0xE000_ED14, 0xE000_ED18, 0xE000_ED1C, 0xE000_ED20, 0xE000_ED24, 0xE000_ED28, 0xE000_ED2C,
    0xE000_ED34, 0xE000_ED38, 0xE000_ED80, 0xE000_ED84, 0xE000_ED88, 0xE000_ED90, 0xE000_ED94, 0xE000_ED98, 0xE000_ED9C,
    0xE000_EDA0, 0xE000_EDA4, 0xE000_EDB8, 0xE000_EDC0, 0xE000_EDFC, 0xE000_EF00, 0xE000_EF34, 0xE000_EF38, 0xE000_EF3C,
    0xE000_EF50, 0xE000_0000, 0xE000_0E00, 0xE000_0E80, 0xE000_1000, 0xE000_1004,
];
const SPECIAL_REGISTERS: &[u16] = &[0, 3, 5, 8, 9, 10, 11, 16, 17, 18, 19, 20];
const CSRS: &[u16] = &[
    0x300, 0x301, 0x304, 0x305, 0x340, 0x341, 0x342, 0x343, 0x344, 0x320, 0xB00, 0xB02, 0xB80, 0xC00, 0xC01, 0xF14, 3,
];

pub fn setup(kit: &Kit, dice: &mut Dice) -> Setup {
    Setup {
        board: kit.board.into(),
        hot_after: dice.pick(&[8, 8, 30, 1]),
        delivers_faults: dice.one_in(2),
        has_tasks: dice.one_in(2),
    }
}

struct Writer<'a, 'b, 'c> {
    kit: &'a Kit,
    board: &'static Board,
    dice: &'a mut Dice<'b, 'c>,
}

pub fn program(kit: &Kit, dice: &mut Dice) -> Program {
    let board = parts::board(kit.board).expect("every kit's board is listed");
    let mut writer = Writer { kit, board, dice };
    let mut program = Program::default();
    if board.target().fpu != Fpu::None && !writer.dice.one_in(4) {
        let status = Step::WriteSpecial { number: 0x300, value: 1 << 13 };
        program.thread.push(if writer.is_arm() { store(0xE000_ED88, 0xF << 20) } else { status });
    }
    for _ in 0..writer.dice.within(1..=2) {
        if writer.is_arm() && writer.dice.one_in(3) {
            let control = writer.dice.pick(&[7, 7, 3, 5]);
            program.thread.extend([store(0xE000_E014, period(writer.dice)), store(0xE000_E010, control)]);
        } else {
            let part = writer.dice.pick(kit.parts);
            program.thread.extend(part.start(writer.dice));
            // Otherwise the interrupt never ends.
            if !writer.dice.one_in(8) {
                program.handler.extend(part.serve());
            }
        }
    }
    program.thread.extend(writer.steps(2));
    program.thread.push(Step::Loop);
    program.thread.extend(writer.steps(4));
    program.handler.extend(writer.steps(2));
    if writer.dice.one_in(4) {
        program.handler.push(Step::PassInstruction);
    }
    program.actions = (0..writer.dice.within(0..=5)).map(|_| action(writer.dice)).collect();
    program.actions.push(run(writer.dice));
    program.slices = writer.dice.stream().bits();
    program
}

fn run(dice: &mut Dice) -> Action {
    let most = dice.pick(&[600, 600, 60, 1500]);
    Action::Run { instructions: dice.within(1..=most) as u16 }
}

fn action(dice: &mut Dice) -> Action {
    match dice.within(0..=9) {
        0..=2 => run(dice),
        3 | 4 => Action::Send { bytes: dice.within(1..=5) as u8 },
        5 => Action::Alarm { after_cycles: if dice.one_in(4) { u32::MAX } else { 8 * period(dice) } },
        6 => Action::WhenIdle(dice.pick(&[Idle::AwaitAlarm, Idle::CallHost, Idle::Fault])),
        7 => Action::Doorbell { variable: dice.within(0..=3) as u8 },
        _ => Action::Snapshot,
    }
}

impl Writer<'_, '_, '_> {
    fn is_arm(&self) -> bool {
        self.board.target().arch() == Arch::Arm
    }

    fn ram(&self) -> u32 {
        self.board.ram().start as u32
    }

    fn steps(&mut self, most: usize) -> Vec<Step> {
        (0..self.dice.within(0..=most)).flat_map(|_| self.phrase()).collect()
    }

    fn phrase(&mut self) -> Vec<Step> {
        let specials = if self.is_arm() { SPECIAL_REGISTERS } else { CSRS };
        let step = match self.dice.within(0..=31) {
            0..=3 => Step::Spin { turns: self.dice.within(1..=60) as u8 },
            4..=6 => Step::Sleep,
            7..=10 => {
                let (address, bytes) = self.place();
                Step::Load { address, bytes }
            }
            11..=15 => {
                let (address, bytes) = self.place();
                Step::Store { address, value: self.value(), bytes }
            }
            16 => self.dice.pick(self.kit.parts).poll(),
            17 => Step::ReadSpecial { number: self.dice.pick(specials) },
            18 => Step::WriteSpecial { number: self.dice.pick(specials), value: self.value() },
            19 | 20 => Step::Mask(self.dice.one_in(2)),
            21 | 22 => Step::Float,
            23 => Step::Call,
            24 => self.dice.pick(&[Step::AwaitEvent, Step::SendEvent]),
            25 => {
                let low = self.dice.pick(&[0xF9, 0xFD, 0xF1, 0xE9, 0xED, 0xE1, 0xBC, 0xF5, 0xFF, 0]);
                self.dice.pick(&[Step::Return { value: 0xFFFF_FF00 | low }, Step::Undefined, Step::Trap])
            }
            _ if self.is_arm() => return self.arm_phrase(),
            26..=28 => store(0x0200_0000, self.dice.pick(&[1, 0])),
            _ => return self.task_switch(),
        };
        vec![step]
    }

    /// What system code really writes, which random values would seldom hit.
    fn arm_phrase(&mut self) -> Vec<Step> {
        let (ram, dice) = (self.ram(), &mut *self.dice);
        let step = match dice.within(0..=16) {
            0..=2 => store(0xE000_ED04, dice.pick(&[1 << 28, 1 << 26, 1 << 31, 1 << 27, 1 << 25])), // ICSR
            3 => store(0xE000_ED0C, 0x05FA_0000 | dice.pick(&[4, 4, 0x500, 0x700])),                // AIRCR
            4 => store(0xE000_ED10, dice.pick(&[2, 0x10, 0x16])),                                   // SCR
            5 => store(0xE000_ED14, dice.pick(&[0x218, 0x208, 0, 0x303])),                          // CCR
            6 => store(0xE000_ED24, 7 << 16),                                                       // SHCSR
            7 => store(dice.pick(&[0xE000_ED1C, 0xE000_ED20, 0xE000_E408]), dice.pick(&[0x80C0_4080, 0xC040_80C0])),
            8 => store(0xE000_EF34, dice.pick(&[1 << 31, 0])), // FPCCR
            9 | 10 => Step::WriteSpecial { number: 20, value: dice.pick(&[2, 2, 3, 1, 0]) },
            11 => Step::WriteSpecial { number: 17, value: dice.pick(&[0x80, 0x40, 0]) },
            12 => {
                let (number, top) = dice.pick(&[(10, MAIN_STACK_TOP), (11, PROCESS_STACK_TOP)]);
                Step::WriteSpecial { number, value: ram + top - 8 * dice.within(0..=16) as u32 }
            }
            13 | 16 => return self.task_switch(),
            _ => {
                let start = dice.pick(&[ram, ram + MAIN_STACK_TOP - 0x100, self.board.flash().start as u32 + 0x200]);
                let armv7 =
                    dice.pick(&[0, 1, 3, 5, 6]) << 24 | dice.pick(&[4, 7, 9, 31]) << 1 | dice.pick(&[0, 0x5500]);
                let (base, attributes) =
                    if dice.one_in(3) { (start | dice.pick(&[2, 4, 7]), start + 0xE0) } else { (start, armv7) };
                let control = dice.pick(&[5, 5, 7, 1]);
                return vec![store(0xE000_ED9C, base), store(0xE000_EDA0, attributes | 1), store(0xE000_ED94, control)];
            }
        };
        vec![step]
    }

    /// Makes the variables look like a task's control block, and goes onto that task's stack.
    fn task_switch(&mut self) -> Vec<Step> {
        let (ram, floor) = (self.ram(), self.dice.pick(&[0x100, PROCESS_STACK_TOP - 0x28, MAIN_STACK_TOP - 0x28]));
        let use_process_stack = Step::WriteSpecial { number: 20, value: 2 };
        let switch =
            if self.is_arm() && !self.dice.one_in(3) { use_process_stack } else { Step::SwitchStack { from: ram + 4 } };
        vec![store(ram + 4, ram + PROCESS_STACK_TOP), store(ram + 8, ram + floor), store(ram, ram + 4), switch]
    }

    /// An address, and the size of an access to it.
    fn place(&mut self) -> (u32, u8) {
        let (part, variable) =
            (self.dice.pick(self.kit.parts), self.dice.within(0..=VARIABLE_BYTES as usize / 16) as u32);
        let (address, bytes) = match self.dice.within(0..=15) {
            0..=3 if self.is_arm() => (self.dice.pick(SYSTEM), 4),
            4 if self.is_arm() => (0xE000_E018, 4),
            5 | 6 => (self.ram() + 4 * variable, 4),
            // The second address of one bit, on cores that have them.
            7 if self.is_arm() => {
                let word = if self.dice.one_in(2) { self.ram() } else { part.register(self.dice) };
                ((word & 0xF000_0000) + 0x0200_0000 + 32 * (word & 0xF_FFFF) + 4 * variable, 4)
            }
            8 => (part.1 + 4 * self.dice.within(0..=0x400) as u32, 4),
            _ => (part.register(self.dice), part.bytes()),
        };
        if self.dice.one_in(8) {
            (address + self.dice.pick(&[0, 2, 1, 3]), self.dice.pick(&[1, 2, 4]))
        } else {
            (address, bytes)
        }
    }

    fn value(&mut self) -> u32 {
        match self.dice.within(0..=7) {
            0 | 1 => self.dice.pick(&[1, 0, 2, 3]),
            2 => period(self.dice),
            3 => 1 << self.dice.within(0..=31),
            4 => u32::MAX - self.dice.pick(&[0, 0, 1, 7, 40]),
            5 => self.ram() + 4 * self.dice.within(0..=0x400) as u32,
            6 => self.dice.pick(&[0xFFFF, 0xFF_FFFF, 0x7FFF_FFFF, 0x5555, 0x7777, 0x3_3333]),
            _ => self.dice.stream().bits() as u32,
        }
    }
}
