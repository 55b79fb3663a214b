//! A model's stack is a bound that holds for every input, or says that it is not.

use std::collections::BTreeSet;

use microrig_compiler::Toolchain;
use microrig_compiler::graph::{Activation, BinaryKind, Graph, GraphBuilder, Op, Quantization};
use microrig_golden::report::{Run, Verdict};
use microrig_golden::{Bench, seeded_inputs};
use microrig_runtime::{Array, DType, Module, TensorType};
use microrig_sim::{Board, FaultKind};

use crate::fit::sized;
use crate::support::{board, build, build_changed, edit, options, sources};

fn operand() -> TensorType {
    TensorType::new(DType::Int8, &[1, 7, 8, 8])
}

/// A sum that calls helpers only for the rare operands that are near a tie.
fn sum(zero_point: i32) -> Graph {
    let mut graph = GraphBuilder::new("sum");
    let [a, b] = [("a", 0.039_986_7, -7), ("b", 0.040_547_803, -11)]
        .map(|(name, scale, zero)| graph.input(name, operand(), Some(Quantization::per_tensor(scale, zero))).unwrap());
    let add = Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE };
    let y = graph.node("y", add, &[a, b], Some(Quantization::per_tensor(0.026_792, zero_point))).unwrap();
    graph.finish(&[y]).unwrap()
}

fn inputs(seed: u64) -> Vec<Array> {
    seeded_inputs(&[operand(), operand()], seed)
}

fn run(board: &Board, module: &Module, inputs: &[Array]) -> Run {
    Bench::new(board).run(module, inputs).unwrap().run
}

/// The sum, with C of our own for its entry function. That sees the first input's first byte as `n`.
fn with_entry(board: &Board, (compiler, level): (Option<&str>, &str), helpers: &str, body: &str) -> Module {
    let mut sources = sources(&sum(-128), board, false);
    let entry = format!(
        "#include \"sum.h\"\n#define APART __attribute__((noinline))\nvolatile int sink;\n{helpers}\n\
         void sum_run(void *arena) {{ int n = *sum_input_0(arena); {body} }}\n"
    );
    *sources.files.get_mut("sum.c").unwrap() = entry;
    let mut options = options();
    (options.compiler, options.flags) = (compiler.map(String::from), vec![level.into()]);
    Toolchain::new(board.target(), options).build(&sources).unwrap()
}

fn filled(n: i32) -> Vec<Array> {
    vec![Array::from_values(DType::Int8, &[1, 7, 8, 8], [n; 448]).unwrap(); 2]
}

#[test]
fn the_ram_that_decides_the_fit_is_the_same_for_inputs_that_take_less_stack() {
    let (board, graph) = (board("rp2040"), sum(-128));
    let module = build(&graph, &board);
    let needs = Bench::new(&board).measure(&module).unwrap().run.memory;
    let [exact, short] = [0, 1].map(|less| sized(&board, needs.flash_bytes, needs.ram_bytes - less));
    let mut peaks = BTreeSet::new();
    for inputs in (0..8).map(inputs) {
        let check = |board| Bench::new(board).check(&graph, &module, &inputs, &[]).unwrap().run;
        let (fits, refused) = (check(&exact), check(&short));
        assert_eq!((fits.verdict, fits.memory.ram_bytes), (Verdict::Pass, needs.ram_bytes));
        assert_eq!((refused.fault.unwrap().kind, refused.memory.ram_bytes), (FaultKind::DoesNotFit, needs.ram_bytes));
        peaks.insert(fits.memory.stack_peak_bytes);
    }
    assert!(needs.stack_is_bound && peaks.len() > 1, "{peaks:?}");
    assert_eq!(peaks.last(), Some(&needs.stack_bytes));
}

#[test]
fn a_model_too_large_to_run_has_its_stack_all_the_same() {
    let (board, graph) = (board("cortex-m0"), sum(-128));
    let measure = |module| Bench::new(&board).measure(&module).unwrap().run;
    let small = measure(build(&graph, &board));
    let large = measure(build_changed(&graph, &board, |sources| sources.manifest.work = Some(1 << 30)));
    assert_eq!((large.instructions, large.memory.stack_peak_bytes), (None, 0));
    assert_eq!((large.memory.stack_is_bound, large.memory.ram_bytes), (true, small.memory.ram_bytes));
}

#[test]
fn the_bound_is_the_peak_of_the_deepest_case_of_a_switch() {
    let helpers = "APART void deep(int n) { volatile char frame[70000]; frame[n] = 1; sink = frame[n]; }
        APART void tail(int n) { sink = 9; deep(n); }";
    let body = "switch (n) { case 0: sink = 3; break; case 1: sink += 5; break; case 2: sink ^= 7; break;
        case 3: sink *= 11; break; case 4: sink |= 64; break; case 5: sink -= 77; break; case 6: sink <<= 2; break;
        case 7: tail(n); sink = 1; break; }";
    let toolchains = [(None, "-O0"), (None, "-Os"), (None, "-O2"), (Some("clang"), "-O0"), (Some("clang"), "-O2")];
    for board in ["cortex-m0", "cortex-m4", "rv32imc", "rv64imafdc"].map(board) {
        for toolchain in toolchains {
            let module = with_entry(&board, toolchain, helpers, body);
            let [shallow, deep] = [0, 7].map(|n| run(&board, &module, &filled(n)).memory.stack_peak_bytes);
            assert!(shallow < 100 && deep > 70_000);
            assert_eq!(module.stack_bound(), Ok(deep), "{} {toolchain:?}", board.name());
        }
    }
}

#[test]
fn a_conditional_tail_call_that_is_spread_over_two_it_blocks_has_a_bound() {
    // Clang ends a function so under -fstack-protector.
    let helpers = r#"APART void deep(int n) { volatile char frame[200]; frame[n] = 1; sink = frame[n]; }
        __attribute__((naked)) APART void guarded(int n) {
            __asm__("push {r7, lr}; sub sp, #8; cmp r0, #1; itt eq; addeq sp, #8; popeq {r7, lr}; it eq; beq.w deep;"
                    "add sp, #8; pop {r7, pc}");
        }"#;
    let board = board("cortex-m4");
    let memory = run(&board, &with_entry(&board, (None, "-O2"), helpers, "guarded(n);"), &filled(1)).memory;
    assert_eq!((memory.stack_is_bound, memory.stack_bytes), (true, memory.stack_peak_bytes));
}

#[test]
fn code_with_no_bound_gets_its_peak_and_the_reason() {
    let cases = [
        ("APART void f(int n) { if (n) f(n - 1); sink = n; }", "f(n);", "`f` is recursive"),
        (
            "void f(void) {} void (*volatile p)(void) = f;",
            "p(); sink = n;",
            "`sum_run` calls or jumps through a pointer",
        ),
        ("", "volatile char a[n]; a[0] = 1; sink = a[0];", "`sum_run` moves the stack pointer"),
    ];
    for board in ["cortex-m0", "cortex-m4", "rv32imc"].map(board) {
        for (helpers, body, reason) in cases {
            let memory = run(&board, &with_entry(&board, (None, "-O1"), helpers, body), &filled(3)).memory;
            assert!(!memory.stack_is_bound && memory.stack_bytes > 0 && memory.stack_bytes == memory.stack_peak_bytes);
            assert!(memory.no_stack_bound_because.as_ref().unwrap().starts_with(reason), "{memory:?}");
        }
    }
}

#[test]
fn a_peak_above_the_bound_fails() {
    // `swap` changes the saved return address through a pointer, so `detour` returns by way of a frame of 400 bytes.
    let helpers = r#"__asm__(".syntax unified; .thumb_func; swap: ldr r1, [r0]; ldr r2, =deep; str r2, [r0]; bx lr; .ltorg;"
        ".thumb_func; deep: sub sp, #400; add sp, #400; bx r1;"
        ".thumb_func; detour: push {r4, lr}; add r0, sp, #4; bl swap; pop {r4, pc}"); void detour(void);"#;
    let board = board("cortex-m4");
    let run = run(&board, &with_entry(&board, (None, "-O1"), helpers, "detour(); sink = n;"), &filled(0));
    let fault = run.fault.unwrap();
    assert_eq!((run.verdict, fault.kind, run.memory.stack_is_bound), (Verdict::Fail, FaultKind::StackOverflow, false));
    assert!(fault.message.contains("worked out from the code"), "{}", fault.message);
}

#[test]
fn a_board_whose_stack_is_too_small_for_some_input_fails_on_all() {
    let text = include_str!("../../../sim/boards/stm32l4r5zi.toml").replace("clock_hz", "stack_bytes = 512\nclock_hz");
    let board = Board::from_toml(&text, "small.toml").unwrap();
    let module = build_changed(&sum(-128), &board, |sources| {
        let rare = "__attribute__((noinline)) static void rare(void) { volatile char a[600]; a[0] = 1; a[1] = a[0]; }
            volatile int never;\nvoid sum_run(void *arena) {\n    if (never) rare();";
        edit(sources, "sum.c", "void sum_run(void *arena) {", rare);
    });
    let run = run(&board, &module, &inputs(0));
    assert!(run.memory.stack_peak_bytes < 512);
    assert!(run.fault.unwrap().message.contains("and has room for 512"));
}

#[test]
fn a_module_with_another_zero_point_is_refused() {
    let board = board("cortex-m0");
    let error = Bench::new(&board).check(&sum(-127), &build(&sum(-128), &board), &inputs(0), &[]).unwrap_err();
    let words = "`y` of model `sum` has scale 0.026792 and zero point -127, but the module's has scale 0.026792 and zero point -128";
    assert!(error.to_string().contains(words), "{error}");
}
