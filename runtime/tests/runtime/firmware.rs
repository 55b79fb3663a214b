//! Whole semihosted programs, with QEMU as the witness where it has the board.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use microrig_runtime::{Error, Fault, Firmware, FirmwareExit, Host, Section};
use microrig_sim::{Board, Counts, FaultKind, Simulator};

use crate::support::*;
use crate::toolchain::Build;

const WITH_VECTORS: &str = "--specs=rdimon.specs -T mps2.ld startup.c program.c -lm";
const PLAIN: &str = "--specs=rdimon.specs program.c -lm";
const BARE: &str = "-nostdlib -Wl,--no-relax bare.c";
const REPORT: &str = "42 2.250 1.73205080757 1.000000e-300 ---\n";
/// Newlib's `EACCES`.
const DENIED: i32 = 13;

/// A linked program in a folder of its own.
struct Image {
    folder: tempfile::TempDir,
    board: Board,
    host_folder: Option<PathBuf>,
}

/// An exit code, standard output and standard error.
type Outcome = (i32, String, String);

impl Image {
    fn new(board: &str, arguments: &str) -> Self {
        let (build, folder) = (Build::gcc(board), tempfile::tempdir().unwrap());
        fs::write(folder.path().join("app.elf"), build.output(arguments)).unwrap();
        Self { folder, board: build.board, host_folder: None }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("app.elf")
    }

    fn attempt(&self, arguments: &[&str]) -> Result<(FirmwareExit, [String; 2]), Error> {
        let firmware = Firmware::load(self.path(), &self.board)?;
        let (mut input, mut output, mut errors) = (&b"typed\n"[..], Vec::new(), Vec::new());
        let mut host = Host::new(&mut input, &mut output, &mut errors);
        host.arguments = arguments.iter().map(|word| word.to_string()).collect();
        (host.folder, host.max_instructions) = (self.host_folder.clone(), 2_000_000);
        let mut device = Simulator::new(firmware.board())?;
        let exit = firmware.run(&mut device, host)?;
        let profile = firmware.take_profile(&mut device)?;
        assert_eq!(profile.iter().fold(Counts::default(), |sum, line| sum + line.counts), exit.counts);
        Ok((exit, [output, errors].map(|bytes| String::from_utf8(bytes).unwrap())))
    }

    #[track_caller]
    fn run(&self, arguments: &[&str]) -> Outcome {
        let (exit, [output, errors]) = self.attempt(arguments).unwrap();
        (exit.status.unwrap_or_else(|fault| panic!("{arguments:?} on {}: {fault}", self.board.name())), output, errors)
    }

    #[track_caller]
    fn fault(&self, arguments: &[&str]) -> Fault {
        *self.attempt(arguments).unwrap().0.status.unwrap_err()
    }

    fn in_qemu(&self, machine: &str, arguments: &[&str]) -> Outcome {
        let words: String = arguments.iter().map(|word| format!(",arg={word}")).collect();
        // A program that hangs must not hang the tests.
        let mut command = Command::new("timeout");
        command.arg("60").args(machine.split(' ')).args(["-display", "none", "-monitor", "none", "-serial", "none"]);
        command.args(["-semihosting-config", &format!("enable=on,target=native,arg=app.elf{words}")]);
        let output = command.arg("-kernel").arg(self.path()).stdin(Stdio::null()).output().unwrap();
        let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let errors = errors.split_inclusive('\n').filter(|line| !line.starts_with("qemu-system-arm: warning: nic"));
        (output.status.code().unwrap(), text, errors.collect())
    }
}

#[test]
fn a_newlib_program_behaves_as_it_does_in_qemu() {
    let image = Image::new("mps2-an386", WITH_VECTORS);
    assert_eq!(image.run(&["report", "3", "x"]), (3, format!("{REPORT}[3][x]"), "warning\n".into()));
    for arguments in [&["report", "3", "x"][..], &["report"], &["abort"], &[]] {
        assert_eq!(image.run(arguments), image.in_qemu("qemu-system-arm -M mps2-an386 -nic none", arguments));
    }
}

#[test]
fn a_program_linked_with_the_default_script_runs_from_its_entry_point() {
    for board in &GENERIC_BOARDS[..5] {
        let image = Image::new(board, PLAIN);
        let expected = (-7, format!("{REPORT}[-7][two words][][say \"so\"]"), "warning\n".into());
        assert_eq!(image.run(&["report", "-7", "two words", "", "say \"so\""]), expected, "{board}");
        assert_eq!(image.run(&["echo"]), (0, "typed\n".into(), String::new()), "{board}");
    }
}

#[test]
fn variables_and_the_heap_are_writable_wherever_the_default_script_puts_them() {
    for flags in ["", "-Wl,-Ttext=0x10000"] {
        assert_eq!(Image::new("cortex-m0", &format!("{BARE} {flags}")).run(&[]).0, 7, "{flags}");
    }
    let small = Image::new("cortex-m4", &format!("--specs=nano.specs {PLAIN} -Wl,-Ttext-segment=0x1000"));
    assert_eq!(small.run(&["report", "5"]).0, 5);
}

#[test]
fn riscv_semihosting_behaves_as_in_qemu_and_works_at_the_default_address() {
    for (board, bits) in [("rv32imc", 32), ("rv64imafdc", 64)] {
        let image = Image::new(board, &format!("{BARE} -Wl,-n,-Ttext=0x80000000"));
        let expected = (7, "app.elf a b".into(), String::new());
        assert_eq!(image.run(&["a", "b"]), expected, "{board}");
        assert_eq!(image.in_qemu(&format!("qemu-system-riscv{bits} -M virt -bios none"), &["a", "b"]), expected);
        assert_eq!(Image::new(board, BARE).run(&["a", "b"]), expected, "{board}");
    }
}

#[test]
fn runs_repeat_exactly_and_report_their_memory() {
    let image = Image::new("mps2-an386", WITH_VECTORS);
    let [first, second] = [0, 1].map(|_| image.attempt(&["report"]).unwrap().0);
    assert_eq!((first.counts, first.sections), (second.counts, second.sections));
    assert!((200..4096).contains(&first.sections[Section::Stack]), "{first:?}");
    let (plain, _) = Image::new("cortex-m4", PLAIN).attempt(&["report"]).unwrap();
    assert!((200..4096).contains(&plain.sections[Section::Stack]), "{plain:?}");
}

#[test]
fn arguments_that_would_not_reach_the_program_intact_are_refused() {
    let image = Image::new("cortex-m4", PLAIN);
    assert_refused(image.attempt(&["report", &"x".repeat(300)]), &["app.elf", "room for 255", "shorten"]);
    assert_refused(image.attempt(&["report", "it's \"so\""]), &["it's \"so\"", "both kinds of quote"]);
}

fn with_host_folder(mut image: Image) -> (Image, PathBuf) {
    let inside = image.folder.path().join("inside");
    fs::create_dir_all(inside.join("sub")).unwrap();
    image.host_folder = Some(inside.clone());
    (image, inside)
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn files_in_the_named_folder_can_be_written_read_and_removed() {
    let (image, inside) = with_host_folder(Image::new("cortex-m4", PLAIN));
    assert_eq!(["w", "w", "a"].map(|mode| image.run(&["write", "sub/a.txt", mode]).0), [0; 3]);
    assert_eq!(text(inside.join("sub/a.txt")), "typed\ntyped\n");
    assert_eq!(image.run(&["read", "./sub/a.txt"]).1, "typed\ntyped\n");
    assert_eq!([image.run(&["remove", "sub/a.txt"]).0, image.run(&["read", "sub/a.txt"]).0], [0, 2]);
}

#[test]
fn files_outside_the_named_folder_are_out_of_reach() {
    let (mut image, inside) = with_host_folder(Image::new("cortex-m4", PLAIN));
    let outside = image.folder.path().join("outside.txt");
    for path in [&outside, &inside.join("own.txt")] {
        fs::write(path, "kept").unwrap();
    }
    for (target, link) in [("../outside.txt", "link"), ("..", "up"), ("../new.txt", "dangling"), ("own.txt", "near")] {
        symlink(target, inside.join(link)).unwrap();
    }
    let absolute = outside.to_str().unwrap();
    for name in [
        "../outside.txt",
        "sub/../../outside.txt",
        absolute,
        "link",
        "up/outside.txt",
        "up/new.txt",
        "dangling",
        "near",
        "sub",
    ] {
        for arguments in [&["read", name][..], &["write", name, "w"], &["remove", name]] {
            assert_eq!(image.run(arguments), (DENIED, String::new(), String::new()), "{arguments:?}");
        }
    }
    assert_eq!((text(outside), image.folder.path().join("new.txt").exists()), ("kept".into(), false));
    image.host_folder = None;
    assert_eq!(image.run(&["read", "Cargo.toml"]).0, DENIED);
    image.host_folder = Some(inside.join("absent"));
    assert_refused(image.attempt(&["echo"]), &["absent", "no such folder"]);
}

#[test]
fn renames_stay_in_the_folder_and_host_commands_are_refused() {
    for (call, code, renamed) in [
        (r#"RENAME,(long)"a",1,(long)"b",1"#, 1, true),
        (r#"RENAME,(long)"a",1,(long)"../b",4"#, 0, false),
        (r#"SYSTEM,(long)"true",4"#, 0, false),
    ] {
        let (image, inside) = with_host_folder(Image::new("rv64imafdc", &format!("{BARE} -DEXTRA=code=HOST({call})")));
        fs::write(inside.join("a"), "kept").unwrap();
        assert_eq!(image.run(&[]).0, code, "{call}");
        assert_eq!(text(inside.join(if renamed { "b" } else { "a" })), "kept");
    }
}

#[test]
fn an_unmodelled_peripheral_is_a_fault_that_says_so_with_its_line() {
    let fault = Image::new("mps2-an386", WITH_VECTORS).fault(&["store", "0x40020000"]);
    assert_eq!((fault.kind, fault.address), (FaultKind::UnmappedAccess, Some(0x4002_0000)));
    assert_eq!(trace(&fault)[0], ("main", line("program.c", "store")));
    assert_says(&fault, &["peripheral register that microrig does not model", "|  if (IS(\"store\"))"]);
}

#[test]
fn null_pointers_and_stores_to_code_fault_on_generic_boards() {
    let image = Image::new("cortex-m4", PLAIN);
    assert_says(&image.fault(&["store", "0"]), &["null pointer", &line("program.c", "store").unwrap()]);
    assert_eq!(image.fault(&["store", "0x8100"]).kind, FaultKind::ReadOnlyWrite);
    let fault = Image::new("rv32imc", &format!("{BARE} -DEXTRA=code=*(volatile*)8")).fault(&[]);
    assert_eq!((fault.kind, fault.source), (FaultKind::UnmappedAccess, line("bare.c", "extra")));
}

#[test]
fn a_fault_deep_in_the_c_library_is_blamed_on_the_programs_line() {
    for board in ["cortex-m0", "cortex-m4"] {
        let fault = Image::new(board, PLAIN).fault(&["print", "0x70000000"]);
        assert_eq!((fault.function.as_deref(), &fault.source), (Some("main"), &line("program.c", "print")), "{fault}");
    }
}

#[test]
fn runaway_programs_are_stopped() {
    let image = Image::new("mps2-an386", WITH_VECTORS);
    assert_eq!(image.fault(&["spin"]).kind, FaultKind::InstructionLimit);
    let fault = image.fault(&["recurse"]);
    assert_eq!((fault.kind, fault.function.as_deref()), (FaultKind::StackOverflow, Some("recurse")));
}

#[test]
fn a_reset_handler_that_returns_is_a_fault_and_not_an_exit() {
    let fault = Image::new("mps2-an386", &format!("-DRETURNS {WITH_VECTORS}")).fault(&[]);
    assert_says(&fault, &["reset handler returned"]);
}

#[test]
fn bad_semihosting_calls_are_faults() {
    for (extra, words) in [
        ("host(0x77,0)", "no semihosting operation 0x77"),
        ("HOST(WRITE,1,(long)line,-1)", "where the board has no memory"),
        ("__builtin_trap()", "not a semihosting call"),
    ] {
        assert_says(&Image::new("rv64imafdc", &format!("{BARE} -DEXTRA={extra}")).fault(&[]), &[words]);
    }
}

#[test]
fn a_program_for_another_map_or_core_is_refused() {
    let load = |image: &Image, board| Firmware::load(image.path(), &Board::named(board).unwrap());
    let image = Image::new("mps2-an386", WITH_VECTORS);
    assert_refused(load(&image, "stm32l4r5zi"), &["app.elf", "linked at 0x0", "0x8000000", "another board"]);
    assert_refused(load(&image, "rv32imc"), &["app.elf", "wrong architecture"]);
    assert_refused(
        load(&Image::new("cortex-m4", PLAIN), "nrf52840"),
        &["app.elf", "variables", "flash", "linker script"],
    );
    assert_refused(load(&Image::new("cortex-m4", "-c bare.c"), "cortex-m4"), &["not a linked program"]);
    let too_little_ram = Image { board: Board::named("nrf52840").unwrap(), ..image };
    assert_eq!(too_little_ram.fault(&["report"]).kind, FaultKind::UnmappedAccess);
}

#[test]
fn a_closed_handle_is_no_terminal_and_the_features_open_only_for_reading() {
    assert_eq!(Image::new("cortex-m4", "--specs=rdimon.specs handles.c").run(&[]).0, 0b111_1001);
}

#[test]
fn console_output_that_cannot_be_written_is_an_error() {
    let image = Image::new("cortex-m4", "--specs=rdimon.specs handles.c");
    let firmware = Firmware::load(image.path(), &image.board).unwrap();
    let (mut input, mut full, mut errors) = (&b""[..], &mut [0; 2][..], Vec::new());
    let host = Host::new(&mut input, &mut full, &mut errors);
    assert_refused(firmware.run(&mut Simulator::new(firmware.board()).unwrap(), host), &["cannot be written"]);
}
