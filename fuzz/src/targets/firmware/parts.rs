//! The peripherals that programs drive, and how a driver would start and serve each.

use std::sync::LazyLock;

use microrig_sim::Board;

use super::program::{Step, load, store};
use crate::Error;
use crate::support::dice::Dice;

/// A board, and some of its peripherals. The first is its console.
#[derive(Clone, Copy)]
pub struct Kit {
    pub board: &'static str,
    pub parts: &'static [Part],
}

/// A model, its address, and its first interrupt.
#[derive(Clone, Copy)]
pub struct Part(pub Model, pub u32, pub u32);

#[derive(Clone, Copy)]
pub enum Model {
    CmsdkUart,
    CmsdkTimer,
    CmsdkDualTimer,
    SseTimer,
    NrfUart,
    NrfTimer,
    Stm32Usart,
    Stm32Timer,
    Ns16550,
    Clint,
    /// Registers that need no driver, by their offsets.
    Other(&'static [u32]),
}

use Model::*;

const STM32_GPIO: Model = Other(&[0, 0xC, 0x10, 0x14, 0x18, 0x28]);
const NRF_GPIO: Model = Other(&[0x504, 0x508, 0x50C, 0x510, 0x514, 0x518, 0x51C, 0x700, 0x77C]);
const RCC: Model = Other(&[0, 8, 8, 0xC, 0x1C, 0x20]);
const PLIC: u32 = 0x0C00_0000;

const MPS2: &[Part] = &[
    Part(CmsdkUart, 0x4000_4000, 0),
    Part(CmsdkTimer, 0x4000_0000, 8),
    Part(CmsdkDualTimer, 0x4000_2000, 10),
    Part(CmsdkUart, 0x4000_5000, 2),
    Part(Other(&[0, 0x10, 0x14, 0x18]), 0x4002_8000, 0),
];

pub const KITS: &[Kit] = &[
    Kit { board: "mps2-an386", parts: MPS2 },
    Kit { board: "mps2-an385", parts: MPS2 },
    Kit { board: "mps2-an500", parts: MPS2 },
    Kit { board: "microbit", parts: NRF },
    Kit { board: "rv32-virt", parts: VIRT },
    Kit { board: "rv32-virt", parts: VIRT },
    Kit {
        board: "stm32l4r5zi",
        parts: &[
            Part(Stm32Usart, 0x4000_8000, 70),
            Part(Stm32Timer, 0x4000_0000, 28),
            Part(Stm32Timer, 0x4001_2C00, 25),
            Part(RCC, 0x4002_1000, 0),
            Part(STM32_GPIO, 0x4800_0400, 0),
        ],
    },
    Kit {
        board: "stm32g0b1re",
        parts: &[Part(Stm32Usart, 0x4000_4400, 28), Part(Stm32Timer, 0x4000_0400, 16), Part(RCC, 0x4002_1000, 0)],
    },
    Kit {
        board: "stm32u575zi",
        parts: &[Part(Stm32Usart, 0x4001_3800, 61), Part(Stm32Timer, 0x4000_0C00, 48), Part(RCC, 0x4602_0C00, 0)],
    },
    Kit {
        board: "mps3-an547",
        parts: &[Part(CmsdkUart, 0x5930_3000, 33), Part(SseTimer, 0x4800_0000, 3), Part(CmsdkTimer, 0x4802_F000, 2)],
    },
];

const NRF: &[Part] = &[
    Part(NrfUart, 0x4000_2000, 2),
    Part(NrfTimer, 0x4000_8000, 8),
    Part(NrfTimer, 0x4000_9000, 9),
    Part(NRF_GPIO, 0x5000_0000, 0),
];

const VIRT: &[Part] = &[
    Part(Ns16550, 0x1000_0000, 10),
    Part(Clint, 0x0200_0000, 0),
    Part(Clint, 0x0200_0000, 0),
    Part(Other(&[0x28, 0x1000, 0x2000, 0x20_0000, 0x20_0004]), PLIC, 0),
    Part(Other(&[0]), 0x0010_0000, 0),
];

/// The peripherals of the board file and the SVD file in seeds/firmware.
pub const OF_THE_BOARD_FILE: Kit = Kit {
    board: "mps2-an386",
    parts: &[
        Part(Stm32Usart, 0x4000_4000, 1),
        Part(Stm32Timer, 0x4000_0000, 2),
        Part(CmsdkTimer, 0x4000_1000, 3),
        Part(NrfTimer, 0x4000_8000, 4),
        Part(Other(&[0, 4, 8, 0xC, 0x10]), 0x4002_1000, 0),
        Part(STM32_GPIO, 0x4800_0000, 0),
        Part(Other(&[0, 0x10, 0x40, 0x44, 0x4C, 0x400]), 0x4800_0400, 0),
    ],
};

static BOARDS: LazyLock<Vec<Board>> =
    LazyLock::new(|| KITS.iter().map(|kit| Board::named(kit.board).expect("it is built in")).collect());

pub fn board(name: &str) -> Result<&'static Board, Error> {
    let board = BOARDS.iter().find(|board| board.name() == name);
    board.ok_or_else(|| Error::Input(format!("the firmware target has no board `{name}`")))
}

/// A few ticks, so that much happens in a short run.
pub fn period(dice: &mut Dice) -> u32 {
    let most = dice.pick(&[200, 200, 40, 3, 2000]);
    dice.within(0..=most) as u32
}

impl Part {
    /// The address of one of its registers.
    pub fn register(self, dice: &mut Dice) -> u32 {
        let offsets: &[u32] = match self.0 {
            CmsdkUart | CmsdkTimer => &[0, 4, 8, 0xC, 0x10],
            CmsdkDualTimer => &[0, 4, 8, 0xC, 0x10, 0x14, 0x18, 0x20, 0x24, 0x28],
            SseTimer => &[0, 4, 0x10, 0x20, 0x24, 0x28, 0x2C, 0x40, 0x44, 0x48, 0x4C],
            NrfUart => &[0, 4, 8, 0xC, 0x108, 0x11C, 0x304, 0x308, 0x500, 0x518, 0x51C, 0x524],
            NrfTimer => {
                &[0, 4, 8, 0xC, 0x10, 0x40, 0x140, 0x144, 0x200, 0x304, 0x308, 0x504, 0x508, 0x510, 0x540, 0x544]
            }
            Stm32Usart => &[0, 4, 8, 0xC, 0x18, 0x1C, 0x20, 0x24, 0x28],
            Stm32Timer => &[0, 0xC, 0x10, 0x14, 0x24, 0x24, 0x28, 0x2C, 0x30, 0x34, 0x38],
            Ns16550 => &[0, 1, 2, 3, 4, 5, 6, 7],
            Clint => &[0, 0x4000, 0x4004, 0xBFF8, 0xBFFC],
            Other(offsets) => offsets,
        };
        self.1 + dice.pick(offsets)
    }

    /// The size of its registers.
    pub fn bytes(self) -> u8 {
        if let Ns16550 = self.0 { 1 } else { 4 }
    }

    fn stores(self, values: &[(u32, u32)]) -> Vec<Step> {
        let step = |&(offset, value)| Step::Store { address: self.1 + offset, value, bytes: self.bytes() };
        values.iter().map(step).collect()
    }

    /// Turns it on, with its interrupt.
    pub fn start(self, dice: &mut Dice) -> Vec<Step> {
        const MIE: u16 = 0x304;
        let (period, Part(model, _, irq)) = (period(dice), self);
        let mut steps = self.stores(&match model {
            CmsdkUart => vec![(0x10, 16), (8, dice.pick(&[0xB, 0xF, 3]))],
            CmsdkTimer => vec![(8, period), (0, 9)],
            CmsdkDualTimer => vec![(0, period), (8, dice.pick(&[0xE2, 0xA3, 0xA0, 0xE6]))],
            SseTimer => vec![(0x28, period), (0x48, period), (0x4C, dice.pick(&[1, 0])), (0x2C, 1)],
            NrfUart => vec![(0x500, 4), (0x304, dice.pick(&[4, 0x84, 0])), (8, 1), (0, 1)],
            NrfTimer => vec![(0x510, dice.pick(&[0, 1])), (0x540, period), (0x200, 1), (0x304, 1 << 16), (0, 1)],
            Stm32Usart => vec![(0xC, 16), (0, dice.pick(&[0x2D, 0x6D, 0xD]))],
            Stm32Timer => vec![(0x2C, period), (0xC, dice.pick(&[1, 3])), (0, dice.pick(&[1, 1, 9, 0x11, 0x81]))],
            Ns16550 => vec![(3, 3), (1, dice.pick(&[1, 3, 0]))],
            Clint => vec![(0x4000, period), (0x4004, 0)],
            Other(_) => return Vec::new(),
        });
        let enable = |value| [Step::WriteSpecial { number: MIE, value }, Step::Mask(false)];
        match model {
            Ns16550 => {
                steps.extend([store(PLIC + 4 * irq, 1), store(PLIC + 0x2000, 1 << irq)]);
                steps.extend(enable(0x808));
            }
            Clint => steps.extend(enable(0x888)),
            _ => steps.push(store(0xE000_E100 + irq / 32 * 4, 3 << (irq % 32))),
        }
        steps
    }

    /// What its handler does to lower the interrupt. A UART echoes.
    pub fn serve(self) -> Vec<Step> {
        let echo = |from, to| Step::Copy { from: self.1 + from, to: self.1 + to };
        match self.0 {
            CmsdkUart => [self.stores(&[(0xC, 3)]), vec![echo(0, 0)]].concat(),
            CmsdkTimer | CmsdkDualTimer => self.stores(&[(0xC, 1)]),
            SseTimer => self.stores(&[(0x4C, 1)]),
            NrfUart => [self.stores(&[(0x108, 0), (0x11C, 0)]), vec![echo(0x518, 0x51C)]].concat(),
            NrfTimer => self.stores(&[(0x140, 0)]),
            Stm32Usart => [vec![echo(0x24, 0x28)], self.stores(&[(0x20, 0x40)])].concat(),
            Stm32Timer => self.stores(&[(0x10, 0)]),
            Ns16550 => vec![load(PLIC + 0x20_0004), echo(0, 0), store(PLIC + 0x20_0004, self.2)],
            // Time starts again, so the alarm is in the future.
            Clint => self.stores(&[(0xBFF8, 0), (0, 0)]),
            Other(_) => Vec::new(),
        }
    }

    /// Waits for its next event, without an interrupt.
    pub fn poll(self) -> Step {
        let (offset, mask) = match self.0 {
            CmsdkUart => (4, 2),
            CmsdkTimer => (0xC, 1),
            CmsdkDualTimer | Stm32Timer => (0x10, 1),
            SseTimer => (0x2C, 4),
            NrfUart => (0x108, 1),
            NrfTimer => (0x140, 1),
            Stm32Usart => (0x1C, 0x20),
            Ns16550 => (5, 1),
            Clint => (0xBFF8, 0x100),
            Other(offsets) => (offsets[0], 2),
        };
        Step::Poll { address: self.1 + offset, mask }
    }
}
