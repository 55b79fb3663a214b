//! Code as other people write and build it: C++, constructors, heaps, LTO and hardening flags.

use std::process::Command;

use serde_json::Value;

use crate::support::{Desk, Done, finish};

const M4: &str = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -g";

fn desk(files: &[(&str, &str)]) -> Desk {
    let desk = Desk::empty();
    for (name, text) in files {
        desk.write(name, text);
    }
    desk
}

#[track_caller]
fn build(desk: &Desk, line: &str) {
    finish(Command::new("sh").args(["-c", line]).current_dir(desk.path("."))).exits(0);
}

#[track_caller]
fn passes(desk: &Desk, line: &str) -> Value {
    desk.microrig(&format!("{line} --json -")).exits(0).run()
}

fn has_note(run: &Value, words: &str) -> bool {
    run["notes"].as_array().into_iter().flatten().any(|note| note.as_str().unwrap().contains(words))
}

#[test]
fn arguments_are_held_to_the_prototype() {
    let source = "typedef float real; enum mode { A, B }; struct pair { int a, b; };
        int mix(const short *x, real k, long long n, enum mode m, signed char c) { return *x + k + n + m + c; }
        int first(struct pair p) { return p.a; }
        int count(int n, ...) { return n; }";
    let desk = desk(&[("k.c", source), ("k.cc", source)]);
    let good = ["out:int16[1]", "f32:2", "i64:3", "i32:1", "i32:-1"];
    for setting in ["k.c", "k.cc", "k.c --cc clang --board rv32imc", "k.c --cflags -flto"] {
        let call = |changes: &[(usize, &str)]| -> Done {
            let mut arguments = good.map(Some).to_vec();
            for &(index, argument) in changes {
                arguments.resize(arguments.len().max(index + 1), None);
                arguments[index] = Some(argument).filter(|argument| !argument.is_empty());
            }
            let flags: String = arguments.iter().flatten().map(|argument| format!(" --arg {argument}")).collect();
            desk.microrig(&format!("call {setting} --function mix --no-sanitize --json -{flags}"))
        };
        assert_eq!(call(&[]).exits(0).run()["notes"], Value::Null, "{setting}");
        call(&[(1, "f64:2")]).exits(2).says("argument 2 is an f64, but parameter `k` is a `float`; pass an f32");
        call(&[(1, "i32:2")]).exits(2).says("pass an f32");
        call(&[(2, "i32:3")]).exits(2).says("pass an i64");
        call(&[(3, "i64:1")]).exits(2).says("pass an i32");
        call(&[(0, "f32:0")]).exits(2).says("pass a tensor");
        call(&[(4, "")]).exits(2).says("it takes 5 arguments, and is given 4");
        assert!(has_note(&call(&[(5, "i32:0")]).exits(0).run(), "ignores the rest"));
        assert!(has_note(&call(&[(4, "i32:300")]).exits(0).run(), "is 300"));
        assert!(has_note(&call(&[(0, "out:float32[1]")]).exits(0).run(), "a tensor of float32"));
    }
    assert!(has_note(&passes(&desk, "call k.c --function first --arg i32:4 --arg i32:5"), "not checked"));
    assert_eq!(passes(&desk, "call k.c --function count --arg i32:4 --arg i32:5")["notes"], Value::Null);
    for file in ["k.c", "k.cc"] {
        let run = passes(&desk, &format!("call {file} --function count --arg i32:4 --cflags -g1"));
        assert_eq!(run["notes"], Value::Null);
    }
    desk.microrig("check example:digits --object k.c --function mix").exits(2).says("prototype of `mix`");
    desk.microrig("fuzz k.c --function count --arg f32:0..1 --cases 2").exits(2).says("prototype of `count`");
}

#[test]
fn cpp_runs_with_its_constructors_and_is_named_as_it_is_written() {
    let source = "#include <stdlib.h>
        namespace nn {
        struct Layer { virtual int gain() const = 0; virtual ~Layer() {} };
        struct Table : Layer {
            int *values;
            Table(int n) : values(new int[2]{n, n + 1}) {}
            ~Table() { delete[] values; }
            int gain() const override { return values[1]; }
        };
        Table table(6);
        int scaled(int x) { Table late(x); static int first = late.gain(); return x * table.gain() + first; }
        int pick(int x) { return 1; }
        int pick(float x) { return 2; }
        int overrun(int i) { volatile char *p = new char[4]; p[i] = 0; delete[] p; return 0; }
        int missing(long);
        int broken() { return missing(1); }
        }";
    let desk = desk(&[("k.cpp", source)]);
    for setting in ["", "--board rv32imc", "--board rv64imafdc --cc clang", "--board cortex-m0 --cc clang"] {
        let call = |rest: &str| format!("call k.cpp {setting} --cflags -ffunction-sections --function {rest}");
        assert_eq!(passes(&desk, &call("nn::scaled --arg i32:5"))["returned"], 41, "{setting}");
        assert_eq!(passes(&desk, &call("nn::pick(float) --arg f32:0"))["returned"], 2);
        desk.microrig(&call("nn::pick")).exits(2).says("`nn::pick(int)`");
        desk.microrig(&call("nn::overrun --arg i32:4")).exits(1).says("out-of-bounds-write").says("in nn::overrun");
        desk.microrig(&call("nn::broken")).exits(2).says("nn::missing(long)");
    }
}

#[test]
fn a_linked_programs_constructors_run_and_one_that_faults_is_noted() {
    let source = "static volatile int gain;
        __attribute__((constructor(200))) static void clock(void) { if (TOUCH) *(volatile int *)0x40000000 = 1; }
        __attribute__((constructor)) static void set_up(void) { gain += 7; }
        int scaled(int x) { return gain * x; }
        void infer(const signed char *x, signed char *y) { for (int i = 0; i < 10; i++) y[i] = gain; }
        int main(void) { return 0; }";
    let desk = desk(&[("app.c", source)]);
    for touch in [0, 1] {
        build(&desk, &format!("{M4} --specs=rdimon.specs -DTOUCH={touch} app.c -o app.elf"));
        let run = passes(&desk, "call app.elf --function scaled --arg i32:6");
        assert_eq!(run["returned"], 42);
        assert_eq!(has_note(&run, "constructor `clock` did not finish"), touch == 1);
        let run = passes(&desk, "check example:digits --object app.elf --function infer --atol 1000");
        assert_eq!(has_note(&run, "constructor `clock` did not finish"), touch == 1);
    }
    desk.microrig("call app.c --cflags -DTOUCH=1 --function scaled --arg i32:6")
        .exits(1)
        .says("in constructor `clock`");
}

#[test]
fn the_heap_that_a_linked_program_uses_is_in_its_ram() {
    let source = "#include <stdlib.h>
        #include <unistd.h>
        void *volatile block;
        int take(int bytes) { block = malloc(bytes); free(block); return !block; }
        int borrow(int bytes) { block = sbrk(bytes); sbrk(-bytes); return 0; }
        int main(int argc, char **argv) { return take(atoi(argv[1])); }";
    let own_heap =
        "void *_sbrk(int n) { static _Alignas(8) char heap[400000]; static int at; return heap + (at += n) - n; }";
    let desk = desk(&[("app.c", source), ("heap.c", own_heap)]);
    let ram = |line: &str| passes(&desk, line)["memory"]["ram_bytes"].as_u64().unwrap();
    for (extra, grows) in [("", true), ("--specs=nano.specs", true), ("heap.c", false)] {
        build(&desk, &format!("{M4} --specs=rdimon.specs app.c {extra} -o app.elf"));
        for command in
            ["exec app.elf ", "call app.elf --function take --arg i32:", "call app.elf --function borrow --arg i32:"]
        {
            let growth = ram(&format!("{command}300000")).abs_diff(ram(&format!("{command}100000")));
            let expected = if grows { 195_000..205_000 } else { 0..100 };
            assert!(expected.contains(&growth), "{extra} {command}: {growth}");
        }
    }
    build(&desk, &format!("{M4} --specs=rdimon.specs app.c -o app.elf"));
    desk.microrig("exec app.elf 100000 --budget ram=64KiB").exits(1).says("budget").says("(heap 10");
    // A request that is refused takes nothing.
    assert!(ram("call app.elf --function take --arg i32:2000000000") < 20_000);
}

#[test]
fn lto_is_honoured_for_the_users_sources_and_noted_for_a_models() {
    let top = "float add(float, float); int top(int n) { float s = 0; while (n--) s = add(s, 1); return s; }";
    let desk = desk(&[("add.c", "float add(float a, float b) { return a + b; }"), ("top.c", top), ("lto", "-flto")]);
    for setting in ["", "--cc clang", "--board rv32imafc", "--board rv32imafc --cc clang"] {
        let count = |flags: &str| {
            let run = passes(&desk, &format!("call add.c top.c --function top --arg i32:100 {setting} {flags}"));
            assert_eq!(run["returned"], 100);
            run["instructions"].as_u64().unwrap()
        };
        let with_lto = count("--cflags -flto");
        // Each of the 100 passes is spared a call and a return.
        assert!(with_lto + 200 <= count(""), "{setting}");
        assert_eq!(count("--cflags @lto"), with_lto);
    }
    desk.microrig("run example:digits --cflags -flto").exits(0).says("(LTO) is off");
}

#[test]
fn objects_that_disagree_on_the_size_of_a_type_are_noted() {
    let desk = desk(&[("a.c", "int b(void); int a(void) { return b(); }"), ("b.c", "int b(void) { return 0; }")]);
    for (flag, words) in [("-fno-short-enums", "enums of 32 bits"), ("-fshort-wchar", "wchar_t of 16 bits")] {
        build(&desk, &format!("{M4} {flag} -c b.c"));
        assert!(has_note(&passes(&desk, "call a.c b.o --function a"), words));
        assert_eq!(passes(&desk, &format!("call a.c b.o --function a --cflags {flag}"))["notes"], Value::Null);
    }
}

#[test]
fn generated_code_is_right_under_hardening_and_tracing_flags() {
    let desk = Desk::empty();
    for setting in ["--board cortex-m4", "--board cortex-m0", "--board cortex-m4 --cc clang", "--board rv32imc"] {
        for flag in ["-fstack-protector-all", "-finstrument-functions"] {
            let run = passes(&desk, &format!("check example:digits {setting} --cflags {flag}"));
            assert_eq!(run["memory"]["stack_is_bound"], true, "{setting} {flag}: {}", run["memory"]);
        }
    }
}

#[test]
fn the_stack_protector_reports_an_overrun_of_a_local_array() {
    let source = "int fill(int n) { volatile char local[8]; for (int i = 0; i < n; i++) local[i] = 1; return 0; }";
    let desk = desk(&[("k.c", source)]);
    for board in ["cortex-m4", "rv32imc"] {
        let call = format!("call k.c --board {board} --cflags -fstack-protector-all --function fill --arg i32:");
        passes(&desk, &format!("{call}8"));
        desk.microrig(&format!("{call}9")).exits(1).says("stack protector").says("k.c:1, in fill");
    }
}

#[test]
fn the_libraries_remedies_are_given_their_flags() {
    let desk = Desk::empty();
    desk.microrig("build example:digits -o net").exits(0);
    desk.microrig("run net --board cortex-m0").exits(2).says("--board cortex-m4");
    desk.microrig("run example:digits --max-instructions 9").exits(1).says("--max-instructions");
    desk.microrig("run example:digits --cc no-such-compiler").exits(3).says("--cc");
}

#[test]
fn a_linkers_flag_is_refused_if_it_would_change_the_code_and_else_noted() {
    let desk = desk(&[("f.c", "int f(void) { return 1; }")]);
    let call = |flags: &str| desk.microrig(&format!("call f.c --function f --cflags '{flags}'"));
    for flags in ["-Wl,--wrap=g", "-Wl,--gc-sections,-wrap,g", "-Xlinker --defsym=a=1", "-O1 -lown", "-l own"] {
        call(flags).exits(2).says("link the program yourself");
    }
    for flags in ["-Wl,--gc-sections", "-Wl,-Map=wrap", "-lm", "-L lib", "-Tflash.ld"] {
        call(flags).exits(0).says("is for the linker, and does nothing");
    }
    assert_eq!(call("-Wall -O1").exits(0).stderr, "");
}

#[test]
fn a_stripped_program_says_that_its_heap_is_unknown_and_no_report_replaces_a_programs_file() {
    let source = "#include <stdio.h>\nint main(void) { return !fopen(\"data.txt\", \"r\"); }";
    let desk = desk(&[("app.c", source), ("data.txt", "mine")]);
    build(&desk, &format!("{M4} --specs=rdimon.specs app.c -o app.elf && arm-none-eabi-strip app.elf -o bare.elf"));
    desk.microrig("exec bare.elf --host-dir . --budget ram=1MiB").exits(0).says("any heap is missing from its RAM");
    assert!(!desk.microrig("exec app.elf --host-dir .").exits(0).stderr.contains("stripped"));
    desk.microrig("exec app.elf --host-dir . --json data.txt --force").exits(2).says("which this command reads");
    assert_eq!(desk.text("data.txt"), "mine");
}

#[test]
fn an_unsigned_argument_may_be_large_or_hexadecimal() {
    let desk = desk(&[("f.c", "int f(unsigned a, unsigned long long b) { return a == 4000000000u && b == ~0ull; }")]);
    let call = |first: &str| format!("call f.c --function f --arg i32:{first} --arg i64:0xFFFFFFFFFFFFFFFF");
    for first in ["4000000000", "0xee6b2800"] {
        assert_eq!(passes(&desk, &call(first))["returned"], 1);
    }
    desk.microrig(&call("4294967296")).exits(2);
}

#[test]
fn what_only_a_linker_script_or_a_cpp_library_supplies_has_its_remedy() {
    let desk = desk(&[
        ("print.c", "#include <stdlib.h>\nint f(void) { return strtof(\"1.5\", 0); }"),
        ("bounds.c", "extern char __start_own[]; int f(void) { return *__start_own; }"),
        ("vector.cpp", "#include <vector>\nint f() { return 1; }"),
    ]);
    for file in ["print.c", "bounds.c"] {
        desk.microrig(&format!("call {file} --function f")).exits(2).says("come from a linker script");
    }
    // Debian has no C++ library for bare RISC-V.
    desk.microrig("call vector.cpp --function f --board rv32imc").exits(2).says("has no C++ library");
}
