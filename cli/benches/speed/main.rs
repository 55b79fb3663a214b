//! The simulator's speed, as ratios of CPU time within this run. It prints the figures of docs/speed.md. Give it a
//! folder that has the MLPerf Tiny models somewhere below it; without one, it uses `example:digits` in their place.

#[path = "../common/models.rs"]
mod models;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/support.rs"]
mod support;
#[path = "../common/usage.rs"]
mod usage;

use std::path::{Path, PathBuf};

use microrig::DType;

use crate::support::{Desk, here};

const ROUNDS: usize = 3;
/// About how many instructions a long run has.
const LONG_RUN: u64 = 1_500_000_000;
const MODELS: [&str; 4] = ["pretrainedResnet_quant", "kws_ref_model", "vww_96_int8", "pretrainedResnet"];

struct Platform {
    core: &'static str,
    compiler: &'static str,
    board: &'static str,
    qemu: &'static str,
}

const CORTEX_M4: Platform = Platform {
    core: "cortex-m4",
    compiler: "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
               -Wl,--defsym=FLASH=0,--defsym=RAM=0x20000000",
    board: "mps2-an386",
    qemu: "qemu-system-arm -M mps2-an386",
};

const RV32IMC: Platform = Platform {
    core: "rv32imc",
    compiler: "riscv64-unknown-elf-gcc -march=rv32im -mabi=ilp32 -Wl,--defsym=FLASH=0x80000000,--defsym=RAM=0x80400000",
    board: "rv32imc",
    qemu: "qemu-system-riscv32 -M virt -bios none",
};

/// Runs some commands in turn, several times over. Gives each one's least CPU seconds, and what it printed.
fn best<const N: usize>(desk: &Desk, lines: [String; N]) -> [(f64, String); N] {
    let mut results = [(); N].map(|()| (f64::INFINITY, String::new()));
    for _ in 0..ROUNDS {
        for (result, line) in results.iter_mut().zip(&lines) {
            let ([seconds, _], done) = usage::measure(&desk.path(""), line);
            *result = (result.0.min(seconds), done.stderr);
        }
    }
    results
}

/// Times firmware that runs a model, or else `ordinary.c`, on microrig and on QEMU.
fn against_qemu(name: &str, model: Option<&Path>, platform: &Platform) {
    let (desk, Platform { core, compiler, board, qemu }) = (Desk::empty(), platform);
    for file in ["start.c", "start.ld", "model.c", "ordinary.c"] {
        desk.copy(&here(&format!("benches/speed/{file}")), file);
    }
    let mut work = "ordinary.c";
    if let Some(model) = model {
        desk.copy(model, "net.tflite");
        desk.microrig(&format!("build net.tflite --board {core} -o net")).exits(0);
        work = "-Inet model.c net/net.o";
    }
    let link = |passes: u64, file: &str| {
        desk.shell(&format!(
            "{compiler} -O2 -ffreestanding -nostdlib -DPASSES={passes} -T start.ld start.c {work} -lgcc -o {file}"
        ));
    };
    link(1, "short.elf");
    desk.microrig(&format!("exec short.elf --board {board} --json report.json")).exits(0);
    let report: serde_json::Value = serde_json::from_str(&desk.text("report.json")).unwrap();
    link((LONG_RUN / report["runs"][0]["instructions"].as_u64().unwrap()).max(2), "long.elf");

    let ours = |file: &str| format!("microrig exec {file} --board {board}");
    let theirs =
        |file: &str| format!("{qemu} -display none -serial none -monitor none -nic none -semihosting -kernel {file}");
    let on_unicorn = ours("short.elf --engine unicorn");
    let [our_short, their_short, unicorn, our_long, their_long] =
        best(&desk, [ours("short.elf"), theirs("short.elf"), on_unicorn, ours("long.elf"), theirs("long.elf")]);
    let checksum = |output: &str| output.lines().find(|line| line.starts_with("checksum")).unwrap().to_string();
    assert_eq!(checksum(&our_long.1), checksum(&their_long.1));
    let further = (their_long.0 - their_short.0) / (our_long.0 - our_short.0);
    let (whole, cold) = (their_short.0 / our_short.0, unicorn.0 / our_short.0);
    println!("{name:24} {core:10} {further:11.1}x {whole:11.1}x {cold:18.1}x");
}

fn row(what: &str, ours: f64, theirs: f64) {
    println!("{what:68} {:5.2}x  ({ours:.2} s against {theirs:.2} s)", ours / theirs);
}

/// Each command starts from an empty cache.
fn whole_check() {
    let cost = |line| usage::measure(&Desk::empty().path(""), line).0;
    let [check, memory] = cost("microrig check example:resnet18");
    let [run, _] = cost("microrig run example:resnet18 --engine unicorn");
    row(&format!("A check of ResNet-18, in {memory:.0} MiB, against a run on Unicorn alone"), check, run);
}

fn sanitizer() {
    let desk = Desk::empty();
    desk.copy(&here("benches/speed/kernels.c"), "kernels.c");
    desk.save("in.npy", DType::Int8, &[1000], (0..1000).map(|index| index * 37 % 255 - 128));
    let call = |function: &str, flags: &str| {
        format!("microrig call kernels.c --function {function} --arg in:in.npy --arg out:int8[1000] {flags}")
    };
    let lines = [
        call("filter", ""),
        call("filter", "--no-sanitize"),
        call("look_up", ""),
        call("look_up", "--cflags=-DWHOLE_PAGE"),
    ];
    let [sanitized, plain, small, whole] = best(&desk, lines).map(|(seconds, _)| seconds);
    row("A sanitized call, against a plain one", sanitized, plain);
    row("A table of 16 bytes, against one that fills its page", small, whole);
}

fn main() {
    let folder = std::env::args().skip(1).find(|word| !word.starts_with('-')).map(PathBuf::from);
    let models = match &folder {
        Some(folder) => Vec::from(MODELS.map(|name| (name, models::find(folder, name).unwrap()))),
        None => vec![("digits", here("../golden/models/digits.tflite"))],
    };
    println!("times faster                        than QEMU:                than Unicorn alone:");
    println!("                                    further work    one pass            one pass");
    for platform in [&CORTEX_M4, &RV32IMC] {
        for (name, model) in &models {
            against_qemu(name, Some(model), platform);
        }
        against_qemu("ordinary C", None, platform);
    }
    println!();
    whole_check();
    sanitizer();
}
