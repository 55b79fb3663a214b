//! Firmware as `.hex` and `.bin` files, the shapes of real ELF files, and what RAM holds at reset.

use std::fs;

use microrig_runtime::{Firmware, Section};
use microrig_sim::{Board, FaultKind};

use crate::chip::*;
use crate::support::{assert_refused, assert_says};
use crate::toolchain::Build;

const HELLO: (Option<i32>, &str) = (Some(7), "hello\nand more\n");
const STM32: &str = "stm32l4r5zi";
const END: &str = ":00000001FF";

fn hex_lines(chip: &Chip) -> Vec<String> {
    fs::read_to_string(chip.copy("app.hex", "-O ihex")).unwrap().lines().map(String::from).collect()
}

fn record(bytes: &[u8]) -> String {
    let sum = bytes.iter().fold(0u8, |sum, byte| sum.wrapping_sub(*byte));
    format!(":{}{sum:02X}", hex::encode_upper(bytes))
}

#[test]
fn a_hex_and_a_bin_run_as_their_elf_does_and_content_outweighs_the_name() {
    for board in [STM32, "cortex-m0", RISCV, "rv32imc"] {
        let chip = Chip::new(board, "hello.c");
        let counts = chip.run(|_| ()).exit.counts;
        for (name, options) in
            [("a.hex", "-O ihex"), ("a.BIN", "-O binary"), ("elf.bin", "-g"), ("elf.hex", "-g"), ("hex.bin", "-O ihex")]
        {
            let ran = chip.run_file(&chip.copy(name, options), |_| ());
            assert_eq!((ran.passed(), ran.exit.counts), (HELLO, counts), "{name} on {board}");
        }
    }
}

#[test]
fn a_hex_with_no_vector_table_starts_where_it_says() {
    let chip = Chip { folder: tempfile::tempdir().unwrap(), build: Build::gcc("cortex-m4") };
    chip.write("app.elf", chip.build.output("-nostdlib -Wl,--no-relax bare.c"));
    assert_eq!(chip.run_file(&chip.copy("app.hex", "-O ihex"), |_| ()).passed(), (Some(7), "app.hex"));
}

#[test]
fn a_hex_is_read_however_it_was_saved() {
    let chip = Chip::new(STM32, "hello.c");
    let lines = hex_lines(&chip);
    let text = lines.join("\n");
    let mut reordered = lines.clone();
    reordered.swap(1, 3);
    reordered.insert(2, lines[2].clone());
    let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let texts = [
        lines.join("\r"),
        format!("\u{feff}{}\r\n\x1a", lines.join("\r\n")),
        format!("; built on Monday\n\n  {} \n\n", lines.join("\t\n\n ")),
        text.to_lowercase(),
        reordered.join("\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([wide]) {
        assert_eq!(chip.run_file(&chip.write("saved.hex", bytes), |_| ()).passed(), HELLO);
    }
}

#[test]
fn a_damaged_hex_is_refused_with_its_line() {
    let chip = Chip::new(STM32, "hello.c");
    let lines = hex_lines(&chip);
    let refused = |lines: &[String], words: &[&str]| {
        assert_refused(chip.load(&chip.write("bad.hex", lines.join("\n"))), &[&["bad.hex"], words].concat());
    };
    let with_third = |line: &str| [&lines[..2], &[line.into()], &lines[2..]].concat();
    refused(&with_third(":0100000000FE"), &["line 3", "checksum is FE", "need FF"]);
    refused(&with_third(&lines[2][..20]), &["line 3", "damaged"]);
    refused(&with_third("S00600004844521B"), &["line 3", "colon"]);
    refused(&with_third(&record(&[1, 0, 3, 0, 0x55])), &["line 3", "0x8000003", "than line 2"]);
    refused(&with_third(END), &["line 4", "end record of line 3"]);
    refused(
        &with_third(&record(&[2, 0, 0, 4, 0x70, 0])),
        &["line 4", "0x70000010", "stm32l4r5zi has", "another board"],
    );
    refused(&lines[..lines.len() - 1], &[&format!("line {}", lines.len() - 1), "no end record"]);
    refused(&[END.into()], &["no data"]);
    refused(&[], &["empty"]);
    assert_refused(chip.load(&chip.copy("raw.hex", "-O binary")), &["raw.hex", "name it .bin"]);
}

#[test]
fn a_misplaced_bin_is_told_its_likely_address_and_runs_there() {
    for (board, address) in [(STM32, 0x0800_8000), ("cortex-m4", 0)] {
        let chip = Chip::linked_at(board, address, "hello.c");
        let path = chip.copy("app.bin", "-O binary");
        assert_refused(chip.load(&path), &["app.bin", "misplaced", &format!("load address is likely {address:#x}")]);
        let firmware = Firmware::load_at(&path, &chip.build.board, address).unwrap();
        assert_eq!(boot(&firmware, b"", |_| ()).unwrap().passed(), HELLO);
    }
}

#[test]
fn a_bin_that_cannot_run_on_the_board_is_refused() {
    let chip = Chip::new(STM32, "hello.c");
    let (path, board) = (chip.copy("app.bin", "-O binary"), &chip.build.board);
    assert_refused(Firmware::load(&path, &Board::named("nrf52840").unwrap()), &["likely 0x8000000", "another board"]);
    for address in [0x0900_0000, 0x081f_fff0, u64::MAX] {
        assert_refused(Firmware::load_at(&path, board, address), &["app.bin", "need memory at", "load address"]);
    }
    assert_refused(Firmware::load_at(&path, &Board::named("rv32imc").unwrap(), u64::MAX), &["need memory at"]);
    for other in [chip.elf(), chip.copy("app.hex", "-O ihex")] {
        assert_refused(Firmware::load_at(other, board, 0x0800_0000), &["its own addresses"]);
    }
    let mut bytes = fs::read(&path).unwrap();
    bytes[..4].copy_from_slice(&0x2402_0000_u32.to_le_bytes());
    assert_refused(chip.load(&chip.write("app.bin", bytes)), &["stack at 0x24020000", "not in RAM"]);
    for bytes in [&[0xff; 64][..], &[0; 64], &[1, 2, 3]] {
        assert_refused(chip.load(&chip.write("app.bin", bytes)), &["no Cortex-M vector table at 0x8000000"]);
    }
    assert_refused(
        chip.load(&chip.write("app.bin", "version https://git-lfs.github.com/spec/v1\n")),
        &["git lfs pull"],
    );
    assert_refused(chip.load(&chip.write("app.txt", "words")), &["not an ELF file", ".hex", ".bin"]);
}

#[test]
fn a_program_may_be_linked_for_a_second_address_of_flash() {
    let chip = Chip::linked_at("stm32f746zg", 0x0020_0000, "hello.c");
    for path in [chip.elf(), chip.copy("app.bin", "-O binary"), chip.copy("app.hex", "-O ihex")] {
        assert_eq!(chip.run_file(&path, |_| ()).passed(), HELLO, "{path:?}");
    }
    // It can run from the view of flash at 0, but cannot be stored there.
    let chip = Chip::linked_at(STM32, 0, "hello.c");
    assert_eq!(chip.run_file(&chip.copy("app.bin", "-O binary"), |_| ()).passed(), HELLO);
    assert_refused(chip.load(&chip.copy("app.hex", "-O ihex")), &["line 1", "data for 0x0", "another board"]);
}

#[test]
fn the_table_at_the_start_of_flash_counts_though_other_bytes_lie_lower() {
    let chip = Chip::new("stm32h7a3zi", "hello.c");
    let lower = chip.write("lower", [0x55; 16]);
    let section = "--set-section-flags .lower=alloc,load,code --change-section-address .lower=0x100";
    let path = chip.copy("app.hex", &format!("-O ihex --add-section .lower={} {section}", lower.display()));
    assert!(fs::read_to_string(&path).unwrap().starts_with(":100100005555"));
    assert_eq!(chip.run_file(&path, |_| ()).passed(), HELLO);
}

#[test]
fn a_stack_section_is_counted_once_and_the_stack_may_grow_down_to_the_variables() {
    let [shallow, deep, endless] =
        [0, 22, 40].map(|depth| Chip::new(ARM, &format!("hello.c -DBODY=return(descend({depth}))")).run(|_| ()));
    assert_eq!(deep.passed().0, Some(253));
    let [shallow, deep] = [shallow, deep].map(|ran| ran.exit.sections);
    assert!(shallow[Section::Stack] < 200 && deep[Section::Stack] > 2048, "{shallow:?} {deep:?}");
    let total = |sections: microrig_runtime::SectionBytes| sections[Section::Bss] + sections[Section::Stack];
    assert_eq!((total(shallow), total(deep)), (4 + 3072, 4 + 1024 + deep[Section::Stack]));
    assert_eq!(endless.fault().kind, FaultKind::StackOverflow);
    assert_says(endless.fault(), &["descend"]);
}

#[test]
fn ram_holds_garbage_only_on_request_and_the_same_for_a_seed() {
    for board in [ARM, "cortex-m4"] {
        // The second word is near the top of the RAM, however large that is.
        let top = Board::named(board).unwrap().ram().range().end - 64;
        let chip = Chip::new(board, &format!("hello.c -DBODY=return(answer==7)*(stale&0xffff|WORD({top})<<16)"));
        let [none, first, again, other] =
            [None, Some(1), Some(1), Some(2)].map(|seed| chip.run(|host| host.ram_seed = seed).passed().0.unwrap());
        assert_eq!((none, first), (0, again));
        assert!(first & 0xffff != other & 0xffff && first >> 16 != other >> 16, "{first:x} {other:x}");
    }
}

#[test]
fn an_image_for_another_core_or_address_or_in_another_format_is_refused() {
    let chip = Chip::new(ARM, "hello.c");
    let path = chip.copy("app.bin", "-O binary");
    assert_refused(Firmware::load(&path, &Board::named(RISCV).unwrap()), &["Cortex-M vector table", "is RISC-V"]);
    assert_refused(Firmware::load_at(&path, &Board::named(ARM).unwrap(), 2), &["0x2", "not a multiple of 4"]);
    assert_refused(chip.load(&chip.copy("app.s19", "-O srec")), &["S-records", "objcopy -I srec -O ihex"]);
    assert_refused(chip.load(&chip.write("app.uf2", b"UF2\nWQ]\x9e")), &["a UF2 file"]);
}
