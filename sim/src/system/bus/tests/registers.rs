//! Listed registers, SVD files, pins and RISC-V's devices.

use super::rig::{BASE, Rig, board};
use crate::Board;
use crate::support::Random;
use crate::system::Bus;

#[test]
fn rules_shape_what_a_register_reads() {
    let mut rig = Rig::with(
        "registers = [
            { name = 'SR', offset = 8, reset = 0xf, cleared_by_one = 0x3, follow = ['CR.1:0>9:8'] },
            { name = 'CR', offset = 0, reset = 0x1, ones = 0x100, zeros = 0x200, follow = ['0>1', '5:4>7:6'] },
            { offset = 4, counts_every = 10 }]",
    );
    assert_eq!([rig.read(0), rig.read(8)], [0x103, 0x10f], "SR follows what CR stores, not what it reads");
    rig.write(&[(0, 0x222), (8, 0x11)]);
    assert_eq!([rig.read(0), rig.read(8)], [0x1a0, 0x212]);
    rig.wait(105);
    assert_eq!(rig.read(4), 10);
    rig.write(&[(4, u32::MAX)]);
    rig.wait(20);
    assert_eq!(rig.read(4), 1);
    assert!(rig.bus.may_change_by_itself(BASE + 4) && rig.bus.next_event().is_none());
    assert_eq!((rig.bus.read(BASE + 12, 4, 125), rig.bus.write(BASE + 12, 4, 0, 125)), (None, None));
    rig.bus.reset(rig.now);
    assert_eq!([rig.read(0), rig.read(4), rig.read(8)], [0x103, 0, 0x10f]);
}

#[test]
fn a_narrow_access_touches_only_its_bytes_at_either_address() {
    let mut rig = Rig::with("plain = true, also_at = [0x5000_0000], registers = [{ offset = 4 }]");
    for offset in [0, 4] {
        rig.write(&[(offset, 0x1122_3344)]);
        let second = 0x5000_0000 + u64::from(offset);
        rig.bus.write(second + 1, 1, 0xffaa, 0).unwrap();
        assert_eq!((rig.read(offset), rig.bus.read(second + 2, 2, 0)), (0x1122_aa44, Some(0x1122)));
    }
    let snapshot = rig.clone();
    rig.bus.reset(0);
    assert_eq!((rig.read(0), snapshot.clone().read(0)), (0, 0x1122_aa44));
    assert_eq!([BASE - 4, BASE + 0x1000].map(|address| rig.bus.read(address, 4, 0)), [None; 2]);
}

#[test]
fn the_advice_for_a_register_that_is_not_modelled_works() {
    let board = Board::named("stm32l4r5zi").unwrap();
    assert_eq!(board.register_name(0x4002_1001).as_deref(), Some("RCC.CR"));
    assert_eq!(board.register_name(0x4002_0008).as_deref(), Some("DMA1+0x8"));
    for address in [0x4002_0008, 0x5fff_0010, 0x1fff_7890] {
        assert_eq!(Bus::new(&board, 0).read(address, 4, 0), None);
        let advice = board.lines_to_add(address);
        let lines: Vec<_> = advice.split('`').skip(1).step_by(2).collect();
        let advised = Board::from_toml(&lines.join("\n"), "advice").unwrap();
        assert_eq!(Bus::new(&advised, 0).read(address, 4, 0), Some(0), "{advice}");
    }
}

const SVD: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<device xmlns:xs="http://www.w3.org/2001/XMLSchema-instance"><name>PART</name><size>32</size><resetValue>7</resetValue>
<cpu><name>CM4</name></cpu><peripherals>
<peripheral><name>A</name><baseAddress> 0x40000000 </baseAddress><registers>
  <register><name>CR</name><addressOffset>0</addressOffset><access>write</access>
    <fields><field><name>BROKEN</name><bitRange>[0:9]</bitRange></field></fields></register>
  <register><name>SAME</name><addressOffset>0</addressOffset><resetValue>9</resetValue></register>
  <register><name>B%s</name><addressOffset>4</addressOffset><size>8</size><resetValue>0x12</resetValue>
    <dim>2</dim><dimIncrement>1</dimIncrement><dimIndex>L, H</dimIndex></register>
  <register derivedFrom="B%s"><name>COPY</name><addressOffset>7</addressOffset></register>
  <cluster><name>CH[%s]</name><addressOffset>0x10</addressOffset><dim>2</dim><dimIncrement>8</dimIncrement>
    <register><name>WIDE</name><addressOffset>0</addressOffset><size>64</size><resetValue>0x500000006</resetValue></register>
  </cluster></registers></peripheral>
<peripheral derivedFrom="A"><name>B</name><baseAddress>0x40010000</baseAddress></peripheral>
<peripheral derivedFrom="A"><name>OVERLAPPING</name><baseAddress>0x40010004</baseAddress></peripheral>
<peripheral derivedFrom="B"><name>NVIC</name><baseAddress>0xE000E100</baseAddress></peripheral>
<peripheral derivedFrom="B"><name>IN_RAM</name><baseAddress>0x20000000</baseAddress></peripheral>
</peripherals></device>"#;

#[test]
fn an_svd_file_adds_to_what_the_board_has() {
    let own = "{ name = 'P', start = 0x4000_0000, also_at = [0x5000_0000], registers = [
        { name = 'OWN', offset = 0, reset = 1 }, { offset = 0x10, ones = 0x100 }] }";
    let board = board("cortex-m4", own).with_svd(SVD.as_bytes(), "part.svd").unwrap();
    let mut bus = Bus::new(&board, 0);
    let registers = [
        (0x4000_0000, "P.OWN", 1),
        (0x4000_0010, "A.CH[0].WIDE", 0x106),
        (0x5000_0004, "A.BL", 0x1200_1212),
        (0x4001_0000, "B.CR", 7),
        (0x4001_0005, "B.BH", 0x1200_1212),
        (0x4001_0007, "B.COPY", 0x1200_1212),
        (0x4001_001c, "B.CH[1].WIDE", 5),
    ];
    for (address, name, value) in registers {
        assert_eq!((board.register_name(address).as_deref(), bus.read(address & !3, 4, 0)), (Some(name), Some(value)));
        assert!(board.peripheral_ranges().any(|range| range.contains(&address)));
    }
    bus.write(0x4001_0005, 1, 0xab, 0).unwrap();
    assert_eq!(bus.read(0x4001_0004, 2, 0), Some(0xab12));
    assert_eq!([0x4000_0008, 0xe000_e100, 0x2000_0000].map(|address| bus.read(address, 4, 0)), [None; 3]);
}

#[test]
fn an_input_follows_its_pull_and_an_output_reads_back() {
    // Pin 0 is an output, 1 is pulled up, 2 is pulled down, 3 is an open drain with a pull-up, and 4 is analog.
    let mut rig = Rig::with("model = 'stm32-gpio', registers = [{ offset = 0, reset = 0x341 }]");
    rig.write(&[(0x4, 0x8), (0xc, 0x164)]);
    assert_eq!(rig.read(0x10), 0b0010);
    rig.write(&[(0x18, 0x1_001d)]);
    assert_eq!((rig.read(0x10), rig.read(0x14)), (0b1011, 0x1d));
    rig.write(&[(0x18, 0x1_0000), (0x28, 0x8)]);
    assert_eq!(rig.read(0x10), 0b0010);
    assert_eq!(Rig::with("model = 'stm32-gpio', registers = [{ offset = 0x10, ones = 0x20 }]").read(0x10), 0x20);

    let mut rig = Rig::with("model = 'nrf-gpio'");
    for port in [0, 0x300] {
        rig.write(&[(0x700 + port, 0x1), (0x704 + port, 0xc), (0x708 + port, 0x4)]);
        assert_eq!((rig.read(0x510 + port), rig.read(0x514 + port)), (0b010, 1));
        rig.write(&[(0x508 + port, 0x7), (0x518 + port, 0x4)]);
        assert_eq!((rig.read(0x510 + port), rig.read(0x708 + port)), (0b111, 0x5));
    }
}

#[test]
fn virt_has_a_timer_an_interrupt_controller_and_a_way_out() {
    const EXTERNAL: u64 = 1 << 11;
    const CLAIM: u64 = 0x0c20_0004;
    let mut bus = Bus::new(&Board::named("rv32-virt").unwrap(), 0);
    let write = |bus: &mut Bus, address, value| bus.write(address, 4, value, 0).unwrap();
    write(&mut bus, 0x0200_4000, 50);
    write(&mut bus, 0x0200_0000, 1);
    assert_eq!((bus.lines()[0], bus.next_event()), (1 << 3, Some(500)));
    assert_eq!((bus.machine_time(509), bus.lines()[0], bus.next_event()), (Some(50), 1 << 3 | 1 << 7, None));
    write(&mut bus, 0x0200_4004, u32::MAX);
    write(&mut bus, 0x0200_0000, 0);
    assert_eq!((bus.lines()[0], bus.next_event()), (0, None));

    bus.write(0x1000_0001, 1, 2, 0).unwrap();
    write(&mut bus, 0x0c00_2000, 1 << 10);
    assert_eq!((bus.read(0x0c00_1000, 4, 0), bus.lines()[0]), (Some(1 << 10), 0), "priority 0 never interrupts");
    write(&mut bus, 0x0c00_0028, 1);
    assert_eq!(bus.lines()[0], EXTERNAL);
    assert_eq!((bus.read(CLAIM, 4, 0), bus.lines()[0], bus.read(CLAIM, 4, 0)), (Some(10), 0, Some(0)));
    write(&mut bus, CLAIM, 10);
    assert_eq!(bus.lines()[0], EXTERNAL, "the source is still high");
    assert_eq!((bus.read(0x1000_0002, 1, 0), bus.lines()[0]), (Some(2), 0));

    for (value, code) in [(0x5555, Some(0)), (0x7_3333, Some(7)), (1, None)] {
        write(&mut bus, 0x10_0000, value);
        assert_eq!((bus.take_news(), bus.take_exit_code()), (code.is_some(), code));
    }
}

#[test]
fn no_access_and_no_time_upsets_a_built_in_board() {
    let mut random = Random::keyed(&[1]);
    for board in Board::all() {
        let modelled: Vec<_> = board.peripherals().iter().filter(|peripheral| peripheral.model.is_some()).collect();
        let (mut bus, mut now) = (Bus::new(&board, 0), 0);
        bus.send(&[7; 100], 0);
        for _ in 0..modelled.len() * 2000 {
            let block = random.pick(&[0, 0, 0, 0, 0x100, 0x140, 0x200, 0x300, 0x500, 0x540, 0x700, 0x4000, 0xbfc0]);
            let bytes = 1 << random.below(3);
            let address = random.pick(&modelled).start() + block + random.below(0x60) as u64 / bytes * bytes;
            now += (random.below(100) as u64) << random.pick(&[0, 0, 0, 10, 38]);
            bus.write(address, bytes, random.below(1 << 32) as u32 >> random.below(32), now);
            bus.read(address ^ 4, bytes, now);
            assert!(bus.next_event().is_none_or(|due| due > now));
        }
    }
}
