//! The UARTs and the console.

use super::rig::{BASE, BYTE, Rig, board};

type Writes = &'static [(u32, u32)];

/// How a program uses one model.
struct Driver {
    model: &'static str,
    start: Writes,
    /// The offset, size and value of the write that enables the receive interrupt.
    interrupt: (u64, u64, u32),
    /// The offset of a word, and the bit there that says that a byte is waiting.
    ready: (u32, u32),
    acknowledge: Writes,
    /// The offsets to receive at, and to send at.
    data: (u32, u32),
}

#[rustfmt::skip]
const DRIVERS: [Driver; 5] = [
    Driver { model: "cmsdk-uart", start: &[(0x8, 3)], interrupt: (0x8, 4, 0xb),
        ready: (0x4, 2), acknowledge: &[(0xc, 2)], data: (0x0, 0x0) },
    Driver { model: "ns16550", start: &[], interrupt: (0x1, 1, 1),
        ready: (0x5, 1), acknowledge: &[], data: (0x0, 0x0) },
    Driver { model: "stm32-usart", start: &[(0x0, 0xd)], interrupt: (0x0, 4, 0x2d),
        ready: (0x1c, 0x20), acknowledge: &[], data: (0x24, 0x28) },
    Driver { model: "stm32f1-usart", start: &[(0xc, 0x200c)], interrupt: (0xc, 2, 0x202c),
        ready: (0x0, 0x20), acknowledge: &[], data: (0x4, 0x4) },
    Driver { model: "nrf-uart", start: &[(0x500, 4), (0x0, 1), (0x8, 1)], interrupt: (0x304, 4, 4),
        ready: (0x108, 1), acknowledge: &[(0x108, 0)], data: (0x518, 0x51c) },
];

impl Driver {
    fn rig(&self) -> Rig {
        Rig::with(&format!("model = '{}', interrupts = [5]", self.model))
    }

    fn start(&self, rig: &mut Rig) {
        rig.write(self.start);
        assert!(!self.is_ready(rig) && rig.bus.is_receiving(), "{}", self.model);
    }

    fn is_ready(&self, rig: &mut Rig) -> bool {
        rig.bus.read(BASE + u64::from(self.ready.0), 1, rig.now).unwrap() & self.ready.1 != 0
    }

    fn take(&self, rig: &mut Rig) -> u8 {
        assert!(self.is_ready(rig), "{}", self.model);
        rig.write(self.acknowledge);
        rig.read(self.data.0) as u8
    }
}

#[test]
fn polled_input_waits_for_the_receiver_and_then_comes_at_once() {
    for driver in DRIVERS {
        let mut rig = driver.rig();
        rig.send(b"abc");
        rig.wait(10 * BYTE);
        assert!(!rig.bus.is_receiving() && rig.bus.next_event().is_none() && !rig.bus.take_news());
        driver.start(&mut rig);
        assert!(rig.bus.take_news() && rig.bus.may_change_by_itself(BASE) && rig.bus.is_uart(BASE));
        assert_eq!((rig.sleep(), rig.bus.unread()), (BYTE, 3));
        assert_eq!([driver.take(&mut rig), driver.take(&mut rig)], *b"ab");
        assert!(!rig.bus.take_news());
        assert_eq!((driver.take(&mut rig), rig.bus.unread(), rig.bus.take_news()), (b'c', 0, true));
        assert!(!driver.is_ready(&mut rig) && !rig.bus.may_change_by_itself(BASE) && rig.lines() == 0);
        rig.write(&[(driver.data.1, 0x1ff), (driver.data.1, 0)]);
        assert_eq!((rig.bus.take_news(), rig.bus.take_output()), (true, vec![0xff, 0]));
    }
}

#[test]
fn a_handler_is_entered_once_for_each_byte_and_a_reset_loses_none() {
    for driver in DRIVERS {
        let mut rig = driver.rig();
        rig.send(b"abcd");
        for expected in [b"ab", b"cd"] {
            driver.start(&mut rig);
            let (offset, bytes, value) = driver.interrupt;
            rig.bus.write(BASE + offset, bytes, value, rig.now).unwrap();
            for byte in expected {
                assert_eq!((rig.lines(), rig.sleep(), rig.lines()), (0, BYTE, 1 << 5), "{}", driver.model);
                rig.wait(1000 * BYTE);
                assert_eq!(driver.take(&mut rig), *byte);
            }
            rig.wait(BYTE);
            rig.bus.reset(rig.now);
        }
        assert_eq!(rig.bus.unread(), 0);
    }
}

#[test]
fn input_goes_to_the_uart_that_last_spoke() {
    let uart = |name, start| format!("{{ name = '{name}', start = {start}, model = 'stm32-usart' }}");
    let mut rig = Rig::on(&board("cortex-m4", &[uart("A", BASE + 0x400), uart("B", BASE)].join(",")));
    let holders = |rig: &mut Rig| [0x41c, 0x1c].map(|offset| rig.read(offset) & 0x20 != 0);
    rig.write(&[(0x0, 0xd), (0x400, 0xd)]);
    rig.send(b"xy");
    rig.sleep();
    assert_eq!(holders(&mut rig), [true, false]);
    rig.write(&[(0x28, 0)]);
    rig.sleep();
    assert_eq!((holders(&mut rig), rig.read(0x24)), ([false, true], b'x'.into()));
    rig.write(&[(0x0, 0x9)]);
    rig.sleep();
    assert_eq!((holders(&mut rig), rig.read(0x424)), ([true, false], b'y'.into()));
}

#[test]
fn an_stm32_usart_has_its_flags() {
    let mut rig = Rig::with("model = 'stm32-usart', interrupts = [0]");
    assert_eq!(rig.read(0x1c), 0xc0);
    rig.write(&[(0x0, 0x2000_005d), (0x20, 0x40)]);
    assert_eq!((rig.read(0x1c), rig.lines()), (0x08e0_0080, 0));
    rig.write(&[(0x28, 1)]);
    assert_eq!(rig.lines(), 1, "the transmission is complete");
    rig.write(&[(0x20, 0x40)]);
    rig.send(b"z");
    rig.sleep();
    rig.write(&[(0x18, 0x8)]);
    assert_eq!((rig.read(0x1c) & 0x30, rig.sleep()), (0, BYTE), "a flushed byte comes again");
    assert_eq!((rig.read(0x1c) & 0x0400_0030, rig.read(0x24)), (0x0400_0020, b'z'.into()));
    assert_eq!((rig.read(0x1c) & 0x30, rig.lines()), (0x10, 1), "the line is idle");
}

#[test]
fn a_cmsdk_uart_latches_its_interrupts() {
    let mut rig = Rig::with("model = 'cmsdk-uart', interrupts = [0, 1]");
    rig.write(&[(0x0, 65)]);
    assert_eq!((rig.read(0x4), rig.bus.take_output()), (1, vec![]));
    rig.write(&[(0x8, 0x7)]);
    assert_eq!((rig.read(0x4), rig.lines(), rig.bus.take_output()), (0, 2, vec![65]));
    rig.send(b"a");
    rig.sleep();
    rig.write(&[(0xc, 1), (0x8, 0xf)]);
    assert_eq!((rig.read(0x0), rig.lines()), (97, 1));
}

#[test]
fn a_16550_prints_neither_its_divisor_nor_what_it_loops_back() {
    let mut rig = Rig::with("model = 'ns16550'");
    for (offset, value) in [(3, 0x80), (0, 33), (1, 2), (3, 3), (2, 1), (7, 0x5a), (4, 0x1a), (0, 66)] {
        rig.bus.write(BASE + offset, 1, value, 0).unwrap();
    }
    let read = [5, 0, 1, 2, 3, 4, 5, 6, 7].map(|offset| rig.bus.read(BASE + offset, 1, 0).unwrap());
    assert_eq!((read, rig.bus.take_output()), ([0x61, 66, 0, 0xc1, 3, 0x1a, 0x60, 0x90, 0x5a], vec![]));
}

#[test]
fn an_nrf_uart_announces_each_byte_even_if_its_event_is_cleared_late() {
    let (driver, mut rig) = (&DRIVERS[4], DRIVERS[4].rig());
    driver.start(&mut rig);
    rig.send(b"ab");
    rig.sleep();
    for byte in *b"ab" {
        assert_eq!((rig.read(0x108), rig.read(0x518)), (1, byte.into()));
        rig.write(&[(0x108, 0)]);
    }
    assert_eq!(rig.read(0x108), 0);
}
