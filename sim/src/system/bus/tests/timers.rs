//! The timers.

use super::rig::{BASE, Rig};
use crate::support::Random;

#[test]
fn a_cmsdk_timer_counts_down_on_its_own_clock() {
    let mut rig = Rig::with("model = 'cmsdk-timer', interrupts = [8], clock_hz = 384_000");
    rig.write(&[(0x8, 99), (0x0, 1)]);
    assert!(rig.bus.next_event().is_none() && rig.bus.may_change_by_itself(BASE));
    rig.write(&[(0x0, 9)]);
    assert_eq!((rig.sleep(), rig.lines(), rig.bus.next_event()), (297, 1 << 8, None));
    rig.write(&[(0xc, 1)]);
    assert_eq!((rig.lines(), rig.sleep()), (0, 300));
    rig.wait((300 << 51) + 6);
    assert_eq!((rig.read(0x4), rig.read(0xfe0)), (98, 0x22));
}

#[test]
fn a_dual_timer_runs_once_or_for_ever() {
    let mut rig = Rig::with("model = 'cmsdk-dual-timer', interrupts = [10]");
    rig.write(&[(0x0, 5), (0x8, 0xa7), (0x20, 200), (0x28, 0xe0), (0x38, 9)]);
    assert_eq!((rig.sleep(), rig.lines(), rig.read(0x14), rig.read(0x34)), (5 * 16, 1 << 10, 1, 0));
    rig.write(&[(0xc, 0)]);
    assert_eq!((rig.sleep(), rig.read(0x4), rig.read(0x34)), (120, 0, 1));
    rig.write(&[(0x2c, 0)]);
    assert_eq!(rig.sleep(), 10);
}

#[test]
fn an_sse_timer_compares_or_repeats() {
    let mut rig = Rig::with("model = 'sse-timer', interrupts = [3]");
    rig.wait(1 << 40);
    rig.write(&[(0x28, 70), (0x2c, 1)]);
    assert_eq!((rig.sleep(), rig.lines(), rig.read(0x2c), rig.read(0x4)), (70, 1 << 3, 5, 1 << 8));
    rig.write(&[(0x48, 30), (0x4c, 1)]);
    rig.wait(100);
    assert_eq!(rig.read(0x4c), 3);
    rig.write(&[(0x4c, 1)]);
    assert_eq!((rig.lines(), rig.sleep()), (0, 20));
}

#[test]
fn an_stm32_timer_takes_its_prescaler_at_an_update() {
    let mut rig = Rig::with("model = 'stm32-timer', interrupts = [25, 27], bits = 16");
    assert_eq!(rig.read(0x2c), 0xffff);
    rig.write(&[(0x28, 9), (0x2c, 49), (0xc, 1), (0x0, 1)]);
    assert_eq!((rig.sleep(), rig.lines(), rig.read(0x10)), (50, 1 << 25, 0x1f));
    rig.write(&[(0x34, 20), (0x10, 0), (0xc, 3)]);
    assert_eq!((rig.sleep(), rig.lines(), rig.read(0x24)), (200, 1 << 27, 20));
    assert_eq!((rig.sleep(), rig.lines()), (300, 1 << 25 | 1 << 27));
    rig.wait((500 << 50) + 75);
    assert_eq!(rig.read(0x24), 7);
    // One pulse, started by an update that sets no flag.
    rig.write(&[(0x0, 0xd), (0x28, 1), (0x10, 0), (0xc, 1), (0x14, 1)]);
    assert_eq!((rig.lines(), rig.sleep(), rig.read(0x0)), (0, 100, 0xc));
    assert!(!rig.bus.may_change_by_itself(BASE));
}

#[test]
fn an_nrf_timer_compares_clears_and_captures() {
    let mut rig = Rig::with("model = 'nrf-timer', interrupts = [8]");
    rig.write(&[(0x510, 1), (0x540, 100), (0x544, 101), (0x200, 1), (0x304, 2 << 16), (0x0, 1)]);
    assert_eq!(rig.bus.next_event(), None, "it is cleared before it gets there");
    rig.write(&[(0x304, 1 << 16)]);
    assert_eq!((rig.sleep(), rig.lines(), rig.read(0x140), rig.read(0x144)), (200, 1 << 8, 1, 0));
    rig.wait((200 << 50) + 14);
    rig.write(&[(0x48, 1), (0x140, 0)]);
    assert_eq!((rig.read(0x548), rig.lines(), rig.sleep()), (7, 0, 186));
}

/// Each model, with the registers to write and the bits that may be set in each.
const TIMERS: [(&str, &[(u32, u32)]); 5] = [
    ("'cmsdk-timer', interrupts = [0]", &[(0x0, 9), (0x4, 15), (0x8, 15), (0xc, 1)]),
    ("'cmsdk-dual-timer', interrupts = [0, 1]", &[(0x0, 7), (0x8, 0xe7), (0xc, 1), (0x18, 7), (0x20, 7), (0x28, 0xe3)]),
    ("'sse-timer', interrupts = [0]", &[(0x28, 31), (0x2c, 3), (0x48, 15), (0x4c, 3)]),
    (
        "'stm32-timer', interrupts = [0, 1], bits = 16",
        &[(0x0, 0x8f), (0x0, 0x81), (0xc, 7), (0x10, 0), (0x14, 1), (0x28, 3), (0x2c, 15), (0x34, 15), (0x38, 15)],
    ),
    (
        "'nrf-timer', interrupts = [0]",
        &[(0x0, 1), (0xc, 1), (0x48, 1), (0x140, 0), (0x144, 0), (0x200, 0x203), (0x304, 3 << 16), (0x308, 3 << 16)],
    ),
];

#[test]
fn a_jump_in_time_equals_single_cycles_and_every_event_is_foretold_exactly() {
    let nrf_values = [(0x508, 1), (0x510, 1), (0x540, 15), (0x544, 15)];
    let mut random = Random::keyed(&[2]);
    for ((model, registers), clock_hz) in TIMERS.iter().flat_map(|timer| [(timer, 1_152_000), (timer, 700_000)]) {
        let is_nrf = model.contains("nrf");
        let registers = [*registers, if is_nrf { &nrf_values } else { &[] }].concat();
        let mut jumping = Rig::with(&format!("model = {model}, clock_hz = {clock_hz}"));
        let mut events = 0;
        for _ in 0..2000 {
            let (offset, bits) = random.pick(&registers);
            jumping.write(&[(offset, random.below(1 << 32) as u32 & bits)]);
            let (mut stepping, cycles) = (jumping.clone(), random.below(100) as u64);
            for _ in 0..cycles {
                let (due, lines) = (stepping.bus.next_event(), stepping.lines());
                stepping.wait(1);
                stepping.read(0x0);
                assert_eq!(stepping.lines() != lines, due == Some(stepping.now), "{model}");
                events += u32::from(stepping.lines() != lines);
            }
            jumping.wait(cycles);
            let state = |mut rig: Rig| {
                let signals = (rig.lines(), rig.bus.next_event());
                rig.write(if is_nrf { &[(0x4c, 1)] } else { &[] });
                let offsets = (0..0x50).chain(0x140..0x158).chain(0x540..0x558).step_by(4);
                (signals, offsets.map(|offset| rig.bus.read(BASE + offset, 4, rig.now)).collect::<Vec<_>>())
            };
            assert_eq!(state(jumping.clone()), state(stepping), "{model}");
        }
        assert!(events > 10, "{model} had {events} events");
    }
}
