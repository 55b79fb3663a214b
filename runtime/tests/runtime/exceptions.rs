//! Exception entry and return, against QEMU. One program for each machine plays seeded scenarios, and logs all that
//! its handlers and the resumed code see. The logs must be equal.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use microrig_runtime::{Firmware, Host};
use microrig_sim::{Board, Engine, Simulator};

use crate::toolchain::{Build, run};

const SCENARIOS: usize = 200;

/// QEMU's mps2-an505 starts in the secure state, so these are the secure addresses.
const AN505: &str = "name = 'mps2-an505'\ncore = 'cortex-m33'\nfpu = 'single'\nclock_hz = 20_000_000\nmemory = [
    { name = 'flash', kind = 'flash', start = 0x1000_0000, bytes = 0x40_0000 },
    { name = 'ram', kind = 'ram', start = 0x3800_0000, bytes = 0x20_0000 },
]";

// What a log must hold, so that it cannot be equal by being dull.
const ON_ANY_ARM: &str = "exception=2 exception=3 exception=b exception=e exception=f exception=10 exception=17 \
    exc_return=fffffff1 exc_return=fffffff9 exc_return=fffffffd primask=1";
const ON_MAINLINE: &str = "exception=4 exception=5 exception=6 faultmask=1 basepri=80 control=3 hfsr=40000000 \
    cfsr=1 cfsr=82 cfsr=8200 cfsr=10000 cfsr=20000 cfsr=1000000 cfsr=2000000";
const WITH_FLOATS: &str = "exc_return=ffffffe1 exc_return=ffffffe9 exc_return=ffffffed cfsr=80000 fpcar stacked_floats";
const WITH_LIMITS: &str = "cfsr=100000 msplim=0 psplim=0";
const ON_RISC_V: &str = "mcause=1 mcause=2 mcause=3 mcause=5 mcause=7 mcause=b mcause=80000003 mcause=80000007 \
    slot=0 slot=3 slot=7 mip=88 mstatus=1800 mstatus=1880";

/// Set `MICRORIG_SEED` to try other scenarios.
fn seed() -> u16 {
    std::env::var("MICRORIG_SEED").map_or(0, |seed| seed.parse().expect("MICRORIG_SEED must be from 0 to 65535"))
}

fn image(build: &Build) -> Vec<u8> {
    let (code, data) = (build.board.flash().start, build.board.ram().start);
    let sources = if build.is_arm() {
        // Only these cores can clear CCR.STKALIGN, though QEMU lets a Cortex-M7 do it too.
        let is_optional = u8::from(["cortex-m3", "cortex-m4"].contains(&build.board.target().core.name()));
        format!("-mgeneral-regs-only -DHAS_4_BYTE_FRAMES={is_optional} exceptions/arm.c exceptions/arm.S")
    } else {
        "-march=rv32imac_zicsr_zifencei -mabi=ilp32 -mno-relax exceptions/riscv.c exceptions/riscv.S".into()
    };
    let seed = seed();
    build.output(&format!(
        "-Os -ffreestanding -nostdlib -DSCENARIOS={SCENARIOS} -DSEED={seed}u {sources} -lgcc \
         -Wl,--defsym=CODE={code},--defsym=DATA={data} -T exceptions/link.ld"
    ))
}

fn in_qemu(machine: &str, path: &Path) -> String {
    // A program that hangs must not hang the tests.
    let mut command = Command::new("timeout");
    command.arg("60").args(machine.split(' ')).args(["-display", "none", "-monitor", "none", "-serial", "none"]);
    run(command.args(["-semihosting-config", "enable=on,target=native", "-kernel"]).arg(path).stdin(Stdio::null()))
}

/// The log, and then how the run ended if that was not with success.
fn in_lockstep(board: &Board, path: &Path) -> String {
    let firmware = Firmware::load(path, board).unwrap();
    let (mut input, mut output, mut errors) = (std::io::empty(), Vec::new(), Vec::new());
    let mut host = Host::new(&mut input, &mut output, &mut errors);
    (host.fault_handlers, host.max_instructions) = (true, 200_000_000);
    let mut device = Simulator::with_engine(firmware.board(), Engine::Lockstep).unwrap();
    let ending = match firmware.run(&mut device, host).map(|exit| exit.status) {
        Ok(Ok(0)) => String::new(),
        Ok(Ok(code)) => format!("exit code {code}"),
        Ok(Err(fault)) => fault.to_string(),
        Err(error) => error.to_string(),
    };
    String::from_utf8(output).unwrap() + &ending
}

fn compare(build: &Build, machine: &str, reached: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scenarios.elf");
    std::fs::write(&path, image(build)).unwrap();
    let (theirs, ours) = (in_qemu(machine, &path), in_lockstep(&build.board, &path));

    assert_eq!(theirs.matches("scenario ").count(), SCENARIOS);
    let words: BTreeSet<_> = theirs.split_whitespace().flat_map(|word| word.split('=').take(1).chain([word])).collect();
    let missed: Vec<_> = reached.iter().flat_map(|list| list.split(' ')).filter(|word| !words.contains(word)).collect();
    assert!(missed.is_empty(), "no scenario on {machine} has {missed:?}");

    for (ours, theirs) in ours.split("scenario ").zip(theirs.split("scenario ")) {
        let agreed = ours.lines().zip(theirs.lines()).take_while(|(ours, theirs)| ours == theirs).count();
        let lines = |log: &str, from, count| log.lines().skip(from).take(count).collect::<Vec<_>>().join("\n");
        let (both, our_next, their_next) = (lines(ours, 0, agreed), lines(ours, agreed, 4), lines(theirs, agreed, 4));
        assert!(ours == theirs, "{machine}, in scenario {both}\n\nmicrorig:\n{our_next}\n\nQEMU:\n{their_next}");
    }
    assert_eq!(ours.len(), theirs.len());
}

fn compare_arm(board: &str, reached: &[&str]) {
    compare(&Build::gcc(board), &format!("qemu-system-arm -M {board}"), reached);
}

#[test]
fn a_cortex_m0_takes_exceptions_as_in_qemu() {
    compare_arm("microbit", &[ON_ANY_ARM]);
}

#[test]
fn a_cortex_m3_takes_exceptions_as_in_qemu() {
    compare_arm("mps2-an385", &[ON_ANY_ARM, ON_MAINLINE]);
}

#[test]
fn a_cortex_m4_takes_exceptions_as_in_qemu() {
    compare_arm("mps2-an386", &[ON_ANY_ARM, ON_MAINLINE, WITH_FLOATS]);
}

#[test]
fn a_cortex_m7_takes_exceptions_as_in_qemu() {
    compare_arm("mps2-an500", &[ON_ANY_ARM, ON_MAINLINE, WITH_FLOATS]);
}

#[test]
fn a_cortex_m33_takes_exceptions_as_in_qemu() {
    let mut build = Build::gcc("cortex-m33");
    build.board = Board::from_toml(AN505, "mps2-an505").unwrap();
    compare(&build, "qemu-system-arm -M mps2-an505", &[ON_ANY_ARM, ON_MAINLINE, WITH_FLOATS, WITH_LIMITS]);
}

#[test]
fn a_risc_v_core_takes_traps_as_in_qemu() {
    compare(&Build::gcc("rv32-virt"), "qemu-system-riscv32 -M virt -bios none", &[ON_RISC_V]);
}
