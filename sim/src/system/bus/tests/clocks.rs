//! Clocks that firmware divides.

use super::rig::{BASE, Rig};
use crate::Board;

const DIVIDERS: u32 = 0x400;
const COUNTER: u32 = 0x800;
const CR1: u32 = 0;
const DIER: u32 = 0xc;
const CNT: u32 = 0x24;
const ARR: u32 = 0x2c;

/// A timer and a counter on a clock that is divided by 2 at reset.
fn rig() -> Rig {
    let text = "
        extends = 'cortex-m4'
        divided_clock = [
          { name = 'BUS', fields = ['RCC.DIV.8'], divisors = [1, 10] },
          { name = 'TIMERS', from = 'BUS', fields = ['RCC.DIV.4', 'RCC.DIV.0'], divisors = [1, 2, 3, 4] },
        ]
        peripheral = [
          { name = 'TIM', start = 0x4000_0000, model = 'stm32-timer', interrupts = [0], clock = 'TIMERS' },
          { name = 'RCC', start = 0x4000_0400, registers = [{ name = 'DIV', offset = 0, reset = 1 }] },
          { name = 'COUNT', start = 0x4000_0800, clock = 'TIMERS', registers = [{ offset = 0, counts_every = 2 }] },
        ]";
    Rig::on(&Board::from_toml(text, "test").unwrap())
}

#[test]
fn a_new_rate_keeps_the_count_and_moves_the_interrupt() {
    let mut rig = rig();
    rig.write(&[(ARR, 99), (DIER, 1), (CR1, 1)]);
    assert_eq!(rig.bus.next_event(), Some(200));
    rig.wait(80);
    rig.write(&[(DIVIDERS, 0x110)]);
    assert_eq!((rig.bus.next_event(), rig.read(CNT), rig.read(COUNTER)), (Some(80 + 60 * 30), 40, 20));
    rig.wait(300);
    rig.write(&[(DIVIDERS, 0)]);
    assert_eq!((rig.read(CNT), rig.sleep(), rig.lines(), rig.read(COUNTER)), (50, 50, 1, 50));
}

#[test]
fn storing_the_same_rate_loses_no_time_and_a_reset_restores_the_first() {
    let mut rig = rig();
    for _ in 0..80 {
        rig.write(&[(DIVIDERS, 0x11)]);
        rig.wait(1);
    }
    assert_eq!(rig.read(COUNTER), 10);
    rig.bus.reset(rig.now);
    rig.wait(80);
    assert_eq!(rig.read(COUNTER), 20);
}

#[test]
fn stm32_timers_follow_their_buses() {
    // What is stored in RCC, and then the cycles in a tick of TIM2 and of TIM1, which is at this offset.
    let cases: [(_, &[(u64, u32)], _, _); 9] = [
        ("stm32g0b1re", &[(0x4002_1008, 7 << 12)], [8, 8], 0x1_2c00),
        ("stm32l4r5zi", &[], [1, 1], 0x1_2c00),
        ("stm32l4r5zi", &[(0x4002_1008, 8 << 4 | 7 << 8 | 4 << 11)], [8, 1], 0x1_2c00),
        ("stm32l4r5zi", &[(0x4002_1008, 6 << 11)], [1, 4], 0x1_2c00),
        ("stm32u575zi", &[(0x4602_0c20, 7 << 4 | 5 << 8)], [8, 2], 0x1_2c00),
        ("stm32f746zg", &[(0x4002_3808, 5 << 10 | 7 << 13)], [2, 8], 0x1_0000),
        ("stm32f746zg", &[(0x4002_3808, 5 << 10 | 7 << 13), (0x4002_388c, 1 << 24)], [1, 4], 0x1_0000),
        ("stm32h7a3zi", &[(0x5802_4418, 8), (0x5802_441c, 7 << 4 | 4 << 8)], [16, 2], 0x1_0000),
        ("stm32h7a3zi", &[(0x5802_441c, 7 << 4 | 6 << 8), (0x5802_4410, 1 << 15)], [4, 2], 0x1_0000),
    ];
    for (name, stores, divisors, tim1) in cases {
        let mut rig = Rig::on(&Board::named(name).unwrap());
        for (address, value) in stores {
            rig.write(&[((address - BASE) as u32, *value)]);
        }
        rig.write(&[(CR1, 1), (tim1 + CR1, 1)]);
        rig.wait(1600);
        let counts = [rig.read(CNT), rig.read(tim1 + CNT)];
        assert_eq!(counts, divisors.map(|divisor| 1600 / divisor), "{name}: {stores:x?}");
    }
}
