//! Files that the linker cannot use, and how it says so.

use microrig_runtime::{Error, Program, Session};

use crate::support::*;
use crate::toolchain::{Build, archive};

const SIMPLE: &str = "float half(float x) { return x / 2; }";

fn link(board: &str, files: &[(&str, Vec<u8>)]) -> Result<Program, Error> {
    let mut linker = Build::gcc(board).linker();
    files.iter().try_for_each(|(name, file)| linker.add(name, file.clone()).map(drop))?;
    linker.finish()
}

#[test]
fn the_wrong_architecture_is_refused_by_name() {
    for (built_for, board, name) in [
        ("rv32imc", "cortex-m4", "32-bit RISC-V"),
        ("cortex-m0", "rv32imc", "32-bit Arm"),
        ("rv64imafdc", "rv32imc", "64-bit RISC-V"),
        ("cortex-m3", "cortex-m0", "Armv7-M"),
        ("cortex-m33", "cortex-m4", "Armv8-M"),
    ] {
        let outcome = link(board, &[("k.o", Build::gcc(built_for).snippet(SIMPLE))]);
        assert_refused(outcome, &["k.o: wrong architecture", name, board, "another board"]);
    }
    let application = Build::gcc("cortex-m3").with("-mcpu=cortex-a9 -marm").snippet(SIMPLE);
    assert_refused(link("cortex-m3", &[("k.o", application)]), &["not a Cortex-M"]);
}

#[test]
fn only_a_cortex_m55_takes_code_for_armv8_1_m_and_it_takes_earlier_code_too() {
    let newest = Build::clang("cortex-m33").with("-mcpu=cortex-m55").snippet(SIMPLE);
    assert_refused(link("cortex-m33", &[("k.o", newest.clone())]), &["wrong architecture", "Armv8.1-M"]);
    for object in [newest, Build::gcc("cortex-m33").snippet(SIMPLE), Build::gcc("cortex-m4").snippet(SIMPLE)] {
        link("mps3-an547", &[("k.o", object)]).unwrap();
    }
}

#[test]
fn the_wrong_float_abi_is_refused_by_name() {
    for compiler in [Build::gcc, Build::clang] {
        for (build, board, name) in [
            (compiler("cortex-m4").with("-mfloat-abi=softfp"), "cortex-m4", "soft float"),
            (compiler("cortex-m0"), "cortex-m4", "soft float"),
            (compiler("rv32imafc"), "rv32imc", "single-precision hard float"),
            (compiler("rv32imc"), "rv32imafc", "soft float"),
        ] {
            assert_refused(link(board, &[("k.o", build.snippet(SIMPLE))]), &["k.o: wrong float ABI", name]);
        }
    }
}

#[test]
fn position_independent_code_and_thread_locals_are_refused_by_their_relocation() {
    for build in Build::both(&["cortex-m4", "rv32imc"]) {
        let family = if build.is_arm() { "R_ARM_" } else { "R_RISCV_" };
        let pic = build.with("-fPIC").snippet("int x; int get(void) { return x; }");
        assert_refused(link(build.board.name(), &[("pic.o", pic)]), &["pic.o: relocation", family, "-fPIC"]);
        let tls = build.snippet("__thread int x; int get(void) { return x; }");
        let kind = if build.is_arm() { "R_ARM_TLS_LE32" } else { "R_RISCV_TPREL_HI20" };
        assert_refused(link(build.board.name(), &[("tls.o", tls)]), &["tls.o: relocation", kind, "thread-local"]);
    }
}

#[test]
fn a_duplicate_symbol_is_refused_with_both_files() {
    let object = Build::gcc("cortex-m4").snippet(SIMPLE);
    assert_refused(link("cortex-m4", &[("a.o", object.clone()), ("b.o", object)]), &["b.o: `half`", "a.o"]);
}

#[test]
fn every_undefined_symbol_is_listed_with_its_user() {
    let build = Build::gcc("rv32imc");
    let first =
        build.snippet("int one(void), member(void); extern int two; int f(void) { return one() + two + member(); }");
    let member = build.snippet("int three(void); int member(void) { return three(); }");
    let outcome = link("rv32imc", &[("first.o", first), ("lib.a", archive("rcs", &[("m.o", &member)]))]);
    let Err(Error::Undefined(listed)) = outcome else { panic!("{outcome:?}") };
    let listed: Vec<_> = listed.iter().map(|(symbol, user)| (&**symbol, &**user)).collect();
    assert_eq!(listed, [("one", "first.o"), ("three", "lib.a(m.o)"), ("two", "first.o")]);
}

#[test]
fn files_with_no_loadable_code_are_refused_with_the_remedy() {
    let (gcc, clang) = (Build::gcc("cortex-m4"), Build::clang("cortex-m4"));
    for (file, words) in [
        (Vec::new(), "empty"),
        (SIMPLE.into(), "not an ELF file"),
        (gcc.with("-flto").snippet(SIMPLE), "without -flto"),
        (clang.with("-flto").snippet(SIMPLE), "without -flto"),
        (archive("rcsT", &[("k.o", &gcc.snippet(SIMPLE))]), "thin archive"),
    ] {
        assert_refused(link("cortex-m4", &[("file", file)]), &["file: ", words]);
    }
    assert_refused(gcc.linker().add_file("no/such.o"), &["no/such.o", "no such file"]);
}

#[test]
fn a_linked_program_must_come_alone_and_into_a_fitted_session() {
    let build = Build::gcc("cortex-m4");
    let linked = ("linked.elf", build.executable("linked_to.c"));
    assert_refused(link("cortex-m4", &[linked.clone(), ("k.o", build.snippet(SIMPLE))]), &["linked.elf", "alone"]);
    assert_refused(link("cortex-m4", &[linked.clone(), linked.clone()]), &["only one linked program"]);
    let program = link("cortex-m4", &[linked]).unwrap();
    assert_refused(Session::open(&build.board).unwrap().load(&program), &["`fit`"]);
}
