//! Truncated and mutated files give a result or an error, and never a panic.

use microrig_runtime::{Arg, CallError, Firmware, Host, ObjectSummary, Section, Session};
use microrig_sim::support::Random;
use microrig_sim::{Board, Simulator};

use crate::toolchain::{Build, archive};

const MUTANTS: u64 = 400;

/// A file cut short or with a few bytes changed, mostly in the tables at its two ends.
fn mutant(file: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut file) = (Random::new(seed), file.to_vec());
    if seed.is_multiple_of(10) {
        file.truncate(random.below(file.len()));
        return file;
    }
    for _ in 0..1 + random.below(4) {
        let at = match random.below(8) {
            0 => random.below(200),
            1..4 => file.len() - 1 - random.below(1200),
            _ => random.below(file.len()),
        };
        let (value, length) =
            ([0, 0xff, 0x7f, 0x80, random.below(256) as u8][random.below(5)], [1, 1, 4, 8][random.below(4)]);
        for byte in file.iter_mut().skip(at).take(length) {
            *byte = value;
        }
    }
    file
}

/// A generic core with a small memory, which bounds what a mutant can ask for.
fn small(board: &Board) -> Board {
    let mut memory = board.memory().to_vec();
    for region in memory.iter_mut() {
        region.bytes = 256 << 10;
    }
    board.with_memory(memory).unwrap()
}

/// Links, loads and calls a file. The call is meant to fault, so that the debug information is read too.
fn exercise(build: &Build, file: Vec<u8>, memcpy: &[u8]) -> Result<(), CallError> {
    let _ = ObjectSummary::of("mutant", &file);
    let mut linker = build.linker();
    linker.add("mutant", file)?.require("outer")?.add_library("memory.o", memcpy.to_vec())?;
    let (program, folder) = (linker.finish()?, tempfile::tempdir().unwrap());
    let builder = Session::builder(&small(&build.board)).fit(&program)?.section(Section::Stack, 4096);
    let session = builder.max_instructions(10_000).symbol_file(folder.path().join("symbols")).open()?;
    let function = session.load(&program)?.function("outer")?;
    let tensor = session.tensor("x", &"int8[3]".parse()?)?;
    let outcome = function.call(&[Arg::in_out(&tensor), Arg::I32(3)]);
    session.take_profile()?;
    outcome.map(drop)
}

/// Tries many mutants of a file. Some must be refused and some must run, or the mutations test nothing.
fn assert_survives(label: &str, file: &[u8], runs: impl Fn(Vec<u8>) -> bool) {
    assert!(runs(file.to_vec()), "{label} is refused unchanged");
    let attempt = |seed: &u64| {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runs(mutant(file, *seed))));
        outcome.unwrap_or_else(|_| panic!("{label} panics with seed {seed}"))
    };
    let ran = (0..MUTANTS).filter(attempt).count() as u64;
    assert!((MUTANTS / 10..MUTANTS * 9 / 10).contains(&ran), "{ran} of {MUTANTS} mutants of {label} ran");
}

fn assert_calls_survive(build: &Build, file: &[u8]) {
    let memcpy = build.object("memory.c");
    assert_survives(&build.to_string(), file, |file| {
        !matches!(exercise(build, file, &memcpy), Err(CallError::Error(_)))
    });
}

#[test]
fn damaged_objects_never_panic() {
    for build in [Build::gcc("cortex-m4"), Build::clang("rv32imc"), Build::gcc("rv64imafdc")] {
        assert_calls_survive(&build, &build.object("faults.c"));
    }
}

#[test]
fn damaged_archives_never_panic() {
    let build = Build::gcc("cortex-m0").with("-g0");
    let members =
        [("a_name_too_long_for_its_header.o", &build.object("faults.c")[..]), ("b.o", &build.object("memory.c"))];
    assert_calls_survive(&build, &archive("rcsD", &members));
}

#[test]
fn damaged_executables_never_panic() {
    for build in [Build::gcc("cortex-m4"), Build::gcc("rv64imafdc")] {
        let file = build.output("-ffreestanding -nostdlib -Wl,-n,-e,outer,--unresolved-symbols=ignore-all faults.c");
        assert_calls_survive(&build, &file);
        let copy = tempfile::NamedTempFile::new().unwrap();
        assert_survives(&build.to_string(), &file, |file| {
            std::fs::write(&copy, file).unwrap();
            let Ok(firmware) = Firmware::load(&copy, &small(&build.board)) else { return false };
            let (mut input, mut output, mut errors) = (std::io::empty(), std::io::sink(), std::io::sink());
            let mut host = Host::new(&mut input, &mut output, &mut errors);
            host.max_instructions = 10_000;
            Simulator::new(firmware.board()).is_ok_and(|mut device| firmware.run(&mut device, host).is_ok())
        });
    }
}
