//! Objects, archives and linked programs from GCC and clang, loaded and run.

use microrig_runtime::{Arg, Linker, ObjectSummary, Program, Section};

use crate::support::*;
use crate::toolchain::{Build, archive};

const SOURCES: [&str; 2] = ["linking.c", "linked_to.c"];

fn assert_runs(build: &Build, program: &Program) {
    let rig = Rig::with(build, program, |builder| builder.fit(program).unwrap());
    let call =
        |name, arguments: &[i32]| rig.call(name, &Vec::from_iter(arguments.iter().copied().map(Arg::I32))).as_i32;
    let cases = [0, 1, 2, 3, 4, 5, 6, 7, 8].map(|which| call("jump_table", &[which, 30]));
    assert_eq!(cases, [37, 210, 23, 3840, 25, 90, 4, 2, -1], "{build}");
    assert_eq!([call("through_pointer", &[0, 5]), call("through_pointer", &[1, 5])], [-5, 15], "{build}");
    let results = ["data", "bss", "bss", "misalignment", "common", "weak"].map(|name| call(name, &[]));
    assert_eq!(results, [7001 + i32::from(b'w'), 0, 1, 0, 5, 320], "{build}");
    assert_eq!([call("copies", &[2]), call("copies", &[39])], [3, 0], "{build}");
    assert_eq!(rig.call("helpers", &[Arg::I64(1 << 50), Arg::I64(1 << 10)]).as_i64, (1 << 40) + 1536, "{build}");
}

fn assert_runs_at_every_level(boards: &[&str], variants: &[&str]) {
    for build in Build::both(boards) {
        for flags in ["-O0 -g", "-O0 -g0", "-O2 -g", "-O2 -g0", "-Os -g", "-Os -g0"] {
            for variant in variants {
                let build = build.with(flags).with(variant);
                assert_runs(&build, &build.program(&SOURCES));
            }
        }
    }
}

#[test]
fn arm_objects_run_at_every_level() {
    assert_runs_at_every_level(&["cortex-m0", "cortex-m4"], &[""]);
}

#[test]
fn rv32_objects_run_at_every_level_with_and_without_relaxation() {
    assert_runs_at_every_level(&["rv32imc"], &["-mrelax", "-mno-relax"]);
}

#[test]
fn rv64_objects_run_at_every_level_with_and_without_relaxation() {
    assert_runs_at_every_level(&["rv64imafdc"], &["-mrelax", "-mno-relax"]);
}

#[test]
fn objects_run_with_the_flags_that_firmware_projects_add() {
    for build in [
        Build::gcc("cortex-m4").with("-ffunction-sections -fdata-sections -funwind-tables -g3"),
        Build::gcc("cortex-m3").with("-mlong-calls"),
        Build::gcc("cortex-m7").with("-mpure-code"),
        Build::gcc("cortex-m0").with("-mpure-code"),
        Build::gcc("cortex-m33").with("-flto -ffat-lto-objects -gz"),
        Build::clang("cortex-m33").with("-Oz -ffunction-sections"),
        Build::gcc("rv32imafc").with("-Os -msave-restore -mcmodel=medany"),
        Build::gcc("esp32c3").with("-falign-functions=16 -fasynchronous-unwind-tables"),
        Build::gcc("rp2040"),
    ] {
        assert_runs(&build, &build.program(&SOURCES));
    }
}

#[test]
fn linked_programs_run_where_they_are_linked() {
    for (board, flags) in [
        ("cortex-m0", ""),
        ("cortex-m4", ""),
        ("stm32l4r5zi", "-Wl,-Ttext=0x08000000,-Tdata=0x20000000"),
        ("rv32imc", ""),
        ("rv64imafdc", "-Wl,-Ttext=0x10000000"),
    ] {
        let build = Build::gcc(board).with(flags);
        let mut linker = build.linker();
        linker.add("linked.elf", build.executable(&SOURCES.join(" "))).unwrap();
        let program = linker.finish().unwrap();
        assert_runs(&build, &program);
        let rig = Rig::with(&build, &program, |builder| builder.fit(&program).unwrap());
        assert_refused(rig.session.load(&program), &["load it once"]);
    }
}

#[test]
fn only_the_needed_members_of_an_archive_are_linked() {
    for build in [Build::gcc("cortex-m4"), Build::clang("rv32imc")] {
        let [user, used] = SOURCES.map(|source| build.object(source));
        let unused = build.snippet("int nowhere(void); int unused(void) { return nowhere(); }");
        // With an index and without one.
        for options in ["rcs", "rcS"] {
            let members = [("unused.o", &unused[..]), ("a_name_too_long_for_its_header.o", &used), ("user.o", &user)];
            let mut linker = build.linker();
            linker.add("lib.a", archive(options, &members)).unwrap().require("jump_table").unwrap();
            assert_runs(&build, &build.finish(linker));
        }
    }
}

#[test]
fn an_object_overrides_archives_and_libraries_in_any_order() {
    let build = Build::gcc("cortex-m4");
    let caller = build.snippet("int abs(int), value(void); int entry(void) { return abs(-1) + value(); }");
    let own = build.snippet("int abs(int x) { return 20; } int value(void) { return 300; }");
    let (theirs, libc) =
        (archive("rcs", &[("v.o", &build.snippet("int value(void) { return 0; }"))]), build.library("libc.a"));
    let add = |linker: &mut Linker, file| match file {
        0 => linker.add("caller.o", caller.clone()).map(drop),
        1 => linker.add("own.o", own.clone()).map(drop),
        2 => linker.add("theirs.a", theirs.clone()).map(drop),
        _ => linker.add_library("libc.a", libc.clone()).map(drop),
    };
    for order in [[0, 1, 2, 3], [0, 2, 3, 1], [3, 2, 0, 1], [1, 3, 2, 0]] {
        let mut linker = build.linker();
        for file in order {
            add(&mut linker, file).unwrap();
        }
        let program = linker.finish().unwrap();
        assert_eq!(Rig::with(&build, &program, |builder| builder).call("entry", &[]).as_i32, 320, "{order:?}");
        assert!(program.library_objects().is_empty(), "{order:?}");
    }
}

#[test]
fn a_member_that_a_later_object_makes_needless_clashes_with_nothing() {
    let build = Build::gcc("cortex-m4");
    let member = build.snippet("int value(void) { return 0; } int entry(void) { return 0; }");
    let mut linker = build.linker();
    linker.add("theirs.a", archive("rcs", &[("both.o", &member)])).unwrap();
    linker.add("caller.o", build.snippet("int value(void); int entry(void) { return value() + 1; }")).unwrap();
    linker.add("own.o", build.snippet("int value(void) { return 20; }")).unwrap();
    assert_eq!(Rig::with(&build, &linker.finish().unwrap(), |builder| builder).call("entry", &[]).as_i32, 21);
}

#[test]
fn the_users_archive_comes_before_the_toolchains_in_any_order() {
    let build = Build::gcc("cortex-m4");
    let mut linker = build.linker();
    linker.add("caller.o", build.snippet("int abs(int); int entry(void) { return abs(-1); }")).unwrap();
    linker.add_library("libc.a", build.library("libc.a")).unwrap();
    linker.add("own.a", archive("rcs", &[("abs.o", &build.snippet("int abs(int x) { return 20; }"))])).unwrap();
    assert_eq!(Rig::with(&build, &linker.finish().unwrap(), |builder| builder).call("entry", &[]).as_i32, 20);
}

#[test]
fn newlibs_libc_and_libm_link_and_run() {
    for build in Build::both(&GENERIC_BOARDS[..5]) {
        let rig = Rig::new(&build, "newlib.c");
        let error = rig.call("doubles", &[Arg::F64(1.5)]).as_f64 - (1.5f64.sin() + 1.5f64.powf(2.5));
        assert!(error.abs() < 1e-14, "{build}");
        assert!(
            (rig.call("singles", &[Arg::F32(1.5)]).as_f32 - (1.5f32.exp() + 1.5f32.sqrt())).abs() < 1e-5,
            "{build}"
        );
        assert_eq!(rig.call("parse", &[Arg::input(&bytes(&rig.session, "text", b"-0x2a\0"))]).as_i32, -42);
        let tensor = bytes(&rig.session, "values", &[5, 1, 4, 2, 3]);
        rig.call("sort", &[Arg::in_out(&tensor), Arg::I32(5)]);
        assert_eq!(values(&tensor), [1.0, 2.0, 3.0, 4.0, 5.0]);
        let out = bytes(&rig.session, "out", &[9]);
        assert_eq!((rig.call("cleared", &[Arg::output(&out)]).peak[Section::Workspace], values(&out)), (15, vec![0.0]));
    }
}

#[test]
fn a_summary_describes_each_member_of_an_archive() {
    let build = Build::gcc("cortex-m4").with("-g0");
    let object =
        build.snippet("int other(void); const char text[10] = {1}; int zero[3]; int f(void) { return other(); }");
    let summaries = ObjectSummary::of("lib.a", &archive("rcs", &[("one.o", &object)])).unwrap();
    let [summary] = &summaries[..] else { panic!("{summaries:?}") };
    assert_eq!((&*summary.name, &*summary.architecture), ("lib.a(one.o)", "32-bit Arm"));
    assert_eq!((summary.float_abi.as_deref(), summary.linked, summary.debug_info), (Some("hard float"), false, false));
    assert_eq!((summary.sections[Section::Rodata], summary.sections[Section::Bss]), (10, 12));
    assert_eq!((&*summary.functions[0].0, &summary.undefined), ("f", &vec!["other".to_string()]));
}
