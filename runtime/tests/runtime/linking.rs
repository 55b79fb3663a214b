//! What a linker does beyond resolving symbols: constructors, COMDAT groups, alignment and dead code.

use microrig_runtime::{Arg, Error, Program, Section};
use microrig_sim::FaultKind;

use crate::support::*;
use crate::toolchain::{Build, archive};

fn link(build: &Build, objects: &[Vec<u8>], required: &str) -> Result<Program, Error> {
    let mut linker = build.linker();
    for (index, object) in objects.iter().enumerate() {
        linker.add(&format!("{index}.o"), object.clone())?;
    }
    linker.require(required)?;
    linker.finish()
}

fn rig(build: &Build, program: &Program) -> Rig {
    Rig::with(build, program, |builder| builder.fit(program).unwrap())
}

#[test]
fn constructors_run_once_in_the_order_that_start_up_code_would() {
    for build in
        [Build::gcc("cortex-m4"), Build::gcc("rv64imafdc"), Build::clang("rv32imc").with("-fno-use-init-array")]
    {
        let first = build.snippet(
            r#"volatile int order;
            int get(void) { return order; }
            __attribute__((constructor)) static void plain(void) { order = order * 10 + 4; }
            __attribute__((constructor(1000))) static void later(void) { order = order * 10 + 3; }"#,
        );
        let second = build.snippet(
            r#"extern volatile int order;
            __attribute__((constructor)) static void plain(void) { order = order * 10 + 5; }
            __attribute__((constructor(200))) static void sooner(void) { order = order * 10 + 2; }
            static void early(void) { order = order * 10 + 1; }
            __attribute__((section(".preinit_array"), used)) static void (*hook)(void) = early;"#,
        );
        let rig = rig(&build, &link(&build, &[first, second], "get").unwrap());
        let calls = [rig.call("get", &[]), rig.call("get", &[])];
        assert_eq!(calls[0].as_i32, 12345, "{build}");
        assert_eq!(calls[0], calls[1], "{build}");
    }
}

#[test]
fn a_constructors_blocks_last_as_long_as_the_program() {
    let build = Build::gcc("cortex-m4");
    let object = build.snippet(
        "void *malloc(unsigned); char *volatile table;
        __attribute__((constructor)) static void set_up(void) { table = malloc(100); table[99] = 7; }
        int at(int i) { return table[i]; }",
    );
    let rig = rig(&build, &link(&build, &[object], "at").unwrap());
    let result = rig.call("at", &[Arg::I32(99)]);
    assert_eq!((result.as_i32, result.peak[Section::Workspace]), (7, 100));
    assert_eq!(rig.fault("at", &[Arg::I32(100)]).kind, FaultKind::OutOfBoundsRead);
    rig.module.unload().unwrap();
    assert_eq!(rig.session.used().unwrap()[Section::Workspace], 0);
}

#[test]
fn only_the_first_copy_of_a_comdat_group_is_kept() {
    for build in Build::both(&["cortex-m4", "rv32imc"]) {
        // clang leaves small data on RISC-V out of every group.
        let build = build.with("-x c++ -fno-exceptions").with(if build.is_arm() { "" } else { "-msmall-data-limit=0" });
        let shared =
            "__attribute__((noinline)) inline int next(volatile int *p) { static int count; return *p + ++count; }";
        let [a, b] = ["a", "b"]
            .map(|name| build.snippet(&format!("{shared} extern \"C\" int {name}(int *p) {{ return next(p) + 10; }}")));
        let alone = link(&build, std::slice::from_ref(&a), "a").unwrap();
        let both = link(&build, &[a, b], "a").unwrap();
        let growth = both.sizes()[Section::Text] - alone.sizes()[Section::Text];
        assert!(growth <= both.symbol_bytes("b").unwrap() + 6, "{build}: {growth}");
        assert_eq!(both.sizes()[Section::Bss], 4);
        let rig = rig(&build, &both);
        let fault = rig.fault("b", &[Arg::Pointer(0)]);
        assert_eq!(trace(&fault).iter().map(|(name, _)| *name).collect::<Vec<_>>(), ["next", "b"], "{build}");
    }
}

#[test]
fn riscv_padding_is_cut_as_ld_cuts_it() {
    for board in ["rv32imc", "rv64imafdc"] {
        for flags in ["", "-falign-loops=16 -falign-functions=32 -falign-jumps=8"] {
            let build = Build::gcc(board).with("-mrelax").with(flags);
            let object = build.snippet(
                r#"int first(int x) { return x + 1; }
                __attribute__((aligned(64))) int sum(volatile int *p, int n) { int s = 0; while (n--) s += p[n]; return s; }
                int address(void) { return (long)sum; }
                __asm__(".text\n.globl table\n table: lla a0, 1f\n lw a0, 0(a0)\n j 2f\n .balign 16\n 1: .word 42\n"
                        "c.nop\n 2: c.nop\n .balign 32\n auipc a1, 0\n andi a1, a1, 31\n add a0, a0, a1\n ret");"#,
            );
            let rig = rig(&build, &link(&build, &[object], "sum").unwrap());
            assert_eq!(rig.call("address", &[]).as_i32 % 64, 0, "{build}");
            assert_eq!(rig.call("table", &[]).as_i32, 42, "{build}");
            let fault = rig.fault("sum", &[Arg::Pointer(0), Arg::I32(1)]);
            assert_eq!((fault.function.as_deref(), fault.source.as_deref()), (Some("sum"), Some("snippet.c:2")));
        }
    }
}

#[test]
fn a_symbol_may_be_undefined_where_the_function_cannot_reach() {
    for build in Build::both(&["cortex-m4", "rv32imc"]) {
        let build = build.with("-ffunction-sections -fdata-sections");
        let source = "int absent(void), other(void); int (*table[])(void) = {absent};
            int indirect(void) { return table[0](); }
            int direct(void) { return other(); }
            int used(void) { return 7; }
            int spare(void) { return 8; }";
        let objects = [build.snippet(source)];
        let program = link(&build, &objects, "used").unwrap();
        let again = Program::from_files(build.board.target(), program.files()).unwrap();
        assert_eq!(again.sizes(), program.sizes());
        let rig = rig(&build, &program);
        assert_eq!([rig.call("used", &[]).as_i32, rig.call("spare", &[]).as_i32], [7, 8]);
        assert_refused(rig.module.function("indirect"), &["there is no function"]);
        let Err(Error::Undefined(listed)) = link(&build, &objects, "indirect") else { panic!("{build}") };
        assert_eq!(listed, [("absent".into(), "0.o".into())]);
        let eager = build.snippet(&format!("{source} __attribute__((constructor)) void start(void) {{ direct(); }}"));
        assert_refused(link(&build, &[eager], "used"), &["other"]);
    }
}

#[test]
fn members_that_are_not_code_are_passed_over() {
    let build = Build::gcc("cortex-m4");
    let object = build.snippet("int one(void) { return 1; }");
    let library = archive("rcs", &[("README", b"notes\n"), ("one.o", &object), ("empty", b"")]);
    assert_eq!(rig(&build, &link(&build, &[library], "one").unwrap()).call("one", &[]).as_i32, 1);
}

#[test]
fn thumb_code_for_no_one_profile_runs() {
    let board = Build::gcc("cortex-m3");
    let built = |flags: &str| {
        link(&board, &[board.with("-mcpu=arm7tdmi -w").with(flags).snippet("int one(void) { return 1; }")], "one")
    };
    for flags in ["-march=armv7 -mthumb", "-march=armv4t -mthumb", "-march=armv6 -mthumb"] {
        assert_eq!(rig(&board, &built(flags).unwrap()).call("one", &[]).as_i32, 1, "{flags}");
    }
    for flags in ["-march=armv4t -marm", "-march=armv7-a -mthumb", "-march=armv7-r -mthumb"] {
        assert_refused(built(flags), &["not a Cortex-M"]);
    }
}
