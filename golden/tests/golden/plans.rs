//! Memory plans on the device: steps in place, kept inputs, and pools.

use microrig_compiler::graph::{Activation, BinaryKind, Function, Graph, GraphBuilder, Op};
use microrig_compiler::plan::{Plan, Planner, Pool};
use microrig_compiler::{Optimize, Options, Sources, Toolchain, generate};
use microrig_golden::report::{Comparison, Run, Verdict};
use microrig_golden::{Bench, examples, seeded_inputs};
use microrig_runtime::manifest::Storage;
use microrig_runtime::{Executor, Module, Session};
use microrig_sim::support::grouped;
use microrig_sim::{Board, FaultKind};

use crate::support::{board, case, edit, options};

const RELU: Op = Op::Map(Function::Clamp(Activation::RELU));
const ADD: Op = Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE };

fn build(graph: &Graph, board: &Board, choices: &Options, change: impl FnOnce(&mut Sources)) -> Module {
    let mut sources = generate(graph, board, choices).unwrap();
    change(&mut sources);
    Toolchain::new(board.target(), options()).build(&sources).unwrap()
}

fn check(graph: &Graph, module: &Module, board: &Board, sanitize: bool) -> Run {
    let types: Vec<_> = graph.inputs().iter().map(|id| graph[*id].tensor_type.clone()).collect();
    let mut bench = Bench::new(board);
    bench.sanitize = sanitize;
    bench.check(graph, module, &seeded_inputs(&types, 0), &[]).unwrap().run
}

/// On 100 floats: a rectifier, the sum of that and a view of it, and a softmax.
fn elementwise() -> Graph {
    let mut graph = GraphBuilder::new("model");
    let x = graph.input("x", "float32[1,100]".parse().unwrap(), None).unwrap();
    let positive = graph.node("positive", RELU, &[x], None).unwrap();
    let flat = graph.node("flat", Op::Reshape { shape: vec![100] }, &[positive], None).unwrap();
    let sum = graph.node("sum", ADD, &[positive, flat], None).unwrap();
    let y = graph.node("y", Op::Softmax { beta: 1.0 }, &[sum], None).unwrap();
    graph.finish(&[y]).unwrap()
}

fn keeping_inputs() -> Options {
    let mut options = Options::default();
    options.keep_inputs = true;
    options
}

#[test]
fn maps_sums_views_and_softmax_all_run_in_their_inputs_memory() {
    let (graph, board) = (elementwise(), board("cortex-m4"));
    let run = check(&graph, &build(&graph, &board, &Options::default(), |_| {}), &board, true);
    assert_eq!((run.verdict, run.memory.arena_bytes, run.memory.arena_lower_bound_bytes), (Verdict::Pass, 400, 400));
}

#[test]
fn an_operand_that_is_broadcast_or_read_later_is_not_overwritten() {
    let (mut graph, board) = (GraphBuilder::new("model"), board("rv32imc"));
    let x = graph.input("x", "float32[5,20]".parse().unwrap(), None).unwrap();
    let row = graph.input("row", "float32[20]".parse().unwrap(), None).unwrap();
    let sum = graph.node("sum", ADD, &[row, x], None).unwrap();
    let y = graph.node("y", ADD, &[x, sum], None).unwrap();
    let graph = graph.finish(&[y]).unwrap();
    let run = check(&graph, &build(&graph, &board, &Options::default(), |_| {}), &board, true);
    assert_eq!((run.verdict, run.memory.arena_bytes), (Verdict::Pass, 400 + 80 + 400));
}

#[test]
fn kept_inputs_serve_a_second_run_without_being_set_again() {
    let (graph, board) = (elementwise(), board("cortex-m4"));
    let module = build(&graph, &board, &keeping_inputs(), |_| {});
    let run = check(&graph, &module, &board, true);
    assert_eq!((run.verdict, run.memory.arena_bytes), (Verdict::Pass, 800));

    let input = seeded_inputs(&[graph[graph.inputs()[0]].tensor_type.clone()], 0).remove(0);
    let mut executor = Executor::new(&Session::open(&board).unwrap(), &module).unwrap();
    executor.set_input(0, &input).unwrap();
    let [first, second] = [(); 2].map(|()| executor.run().map(|_| executor.output(0).unwrap()).unwrap());
    assert_eq!((first, executor.buffer(module.manifest().inputs[0]).unwrap()), (second, input));
}

#[test]
fn a_module_that_says_it_keeps_its_inputs_and_does_not_is_caught() {
    let (graph, board) = (elementwise(), board("cortex-m4"));
    let by_a_step = build(&graph, &board, &Options::default(), |sources| sources.manifest.keeps_inputs = true);
    let mismatch = check(&graph, &by_a_step, &board, true).mismatch.unwrap();
    assert_eq!((mismatch.comparison, &*mismatch.tensor), (Comparison::Overwritten, "x"));

    let by_the_entry = build(&graph, &board, &keeping_inputs(), |sources| {
        edit(sources, "model.c", ");\n}\n", ");\n    model_input_0(arena)[7] += 1.0f;\n}\n");
    });
    let fault = check(&graph, &by_the_entry, &board, true).fault.unwrap();
    assert_eq!((fault.kind, fault.buffer.as_deref()), (FaultKind::ReadOnlyWrite, Some("x")));
}

fn with_pools(pools: &[(&str, Option<u64>)]) -> Options {
    let mut options = Options::default();
    options.pools = pools.iter().map(|(name, capacity)| Pool::new(name, *capacity)).collect();
    options
}

fn resized(board: &Board, ram: u64, second_ram: u64) -> Board {
    let mut memory = board.memory().to_vec();
    (memory[1].bytes, memory[2].bytes) = (ram, second_ram);
    board.with_memory(memory).unwrap()
}

#[test]
fn a_model_in_pools_runs_with_exactly_the_ram_reported_for_each_region_and_not_with_a_byte_less() {
    let (graph, board) = (examples::load("digits").unwrap().0, board("mps2-an386"));
    let module = build(&graph, &board, &with_pools(&[("psram", Some(300)), ("shared", Some(100))]), |_| {});
    let needs = check(&graph, &module, &board, true).memory;
    let (first, second) = (needs.sections.ram(), needs.pools[0].bytes);
    assert!(needs.arena_bytes > 0 && (1..=300).contains(&second), "{needs:?}");
    assert_eq!((needs.ram_bytes, needs.pools[1].region.as_deref()), (first + second, None));

    for sanitize in [true, false] {
        let on = |first, second| check(&graph, &module, &resized(&board, first, second), sanitize);
        assert_eq!(on(first, second).verdict, Verdict::Pass);
        for (run, words) in [
            (on(first - 1, second), format!("{} bytes of RAM, and", grouped(first))),
            (on(first, second - 1), format!("{second} bytes of RAM in region `psram`, and")),
        ] {
            let fault = run.fault.unwrap();
            assert_eq!((fault.kind, run.memory.ram_bytes), (FaultKind::DoesNotFit, first + second));
            assert!(fault.message.contains(&words), "{}", fault.message);
        }
    }
}

#[test]
fn a_pool_lies_at_its_regions_addresses_and_leaves_the_arena_empty_if_it_holds_everything() {
    let (graph, board) = (examples::load("digits").unwrap().0, board("stm32f746zg"));
    let module = build(&graph, &board, &with_pools(&[("itcm", None)]), |sources| {
        let trap = "if (arena || !itcm_pool || (uintptr_t)itcm_pool >= 0x4000) { __builtin_trap(); }";
        edit(sources, "digits.c", "    (void)arena;", trap);
    });
    let run = check(&graph, &module, &board, false);
    assert_eq!((run.verdict, run.memory.arena_bytes), (Verdict::Pass, 0), "{:?}", run.fault);
    assert_eq!(run.memory.sections.ram(), run.memory.stack_bytes);
}

#[test]
fn the_arena_of_each_example_is_at_its_lower_bound() {
    for name in examples::NAMES {
        let sources = generate(&examples::load(name).unwrap().0, &board("cortex-m4"), &Options::default()).unwrap();
        assert_eq!(sources.manifest.arena_bytes, sources.manifest.arena_lower_bound_bytes, "{name}");
    }
}

#[test]
fn a_plan_from_the_first_release_passes_with_each_buffer_where_it_put_it() {
    let (graph, board) = (case("resnet-int8").graph, board("cortex-m4"));
    let plan = Plan::from_json(include_str!("released-resnet-plan.json"), "plan").unwrap();
    for goal in [Optimize::Speed, Optimize::Ram] {
        let mut options = Options::default();
        (options.planner, options.optimize) = (Planner::Given(plan.clone()), goal);
        let module = build(&graph, &board, &options, |_| {});
        for block in &plan.blocks {
            let buffer = module.manifest().buffers.iter().find(|buffer| buffer.name == block.buffer).unwrap();
            assert_eq!(buffer.storage, Storage::Arena(block.offset), "{}", block.buffer);
        }
        let run = check(&graph, &module, &board, true);
        assert_eq!((run.verdict, run.memory.arena_bytes), (Verdict::Pass, plan.bytes()));
    }
}

/// Each layer doubles the one before, and all are joined at the end.
fn doublings(layers: usize) -> Graph {
    let mut graph = GraphBuilder::new("model");
    let mut parts = vec![graph.input("x", "float32[4]".parse().unwrap(), None).unwrap()];
    for layer in 0..layers {
        parts.push(graph.node(&format!("layer {layer}"), ADD, &[parts[layer]; 2], None).unwrap());
    }
    let joined = graph.node("joined", Op::Concat { axis: 0 }, &parts, None).unwrap();
    graph.finish(&[joined]).unwrap()
}

#[test]
fn among_many_live_tensors_harm_is_still_blamed_on_the_step_that_did_it() {
    let (graph, board) = (doublings(50), board("cortex-m4"));
    let module = build(&graph, &board, &Options::default(), |sources| {
        let [victim, moved] = [3, 45].map(|step| sources.manifest.steps[step].outputs[0]);
        sources.manifest.buffers[moved].storage = sources.manifest.buffers[victim].storage.clone();
    });
    let run = check(&graph, &module, &board, true);
    let mismatch = run.mismatch.unwrap();
    assert_eq!((mismatch.comparison, &*mismatch.tensor), (Comparison::Overwritten, "layer 3"));
    assert_eq!((mismatch.layer.as_deref(), run.layers.len()), (Some("layer 45"), 46));
}

#[test]
fn a_deep_models_steps_are_in_several_files_that_build_alone_and_with_other_models() {
    let (mut graph, board) = (GraphBuilder::new("model"), board("rv32imc"));
    let x = graph.input("x", "float32[4]".parse().unwrap(), None).unwrap();
    let reversal = Op::StridedCopy { shape: vec![4], offset: 3, strides: vec![-1] };
    let y = (0..201).fold(x, |x, _| graph.node("y", reversal.clone(), &[x], None).unwrap());
    let graph = graph.finish(&[y]).unwrap();
    let (sources, toolchain) =
        (generate(&graph, &board, &Options::default()).unwrap(), Toolchain::new(board.target(), options()));
    assert!(
        sources.files["model_steps2.c"].contains("model_step200_")
            && sources.files["model.c"].contains("model_run_part3")
    );
    for module in [toolchain.build(&sources).unwrap(), toolchain.build_together(&[sources]).unwrap().remove(0)] {
        assert_eq!(check(&graph, &module, &board, false).verdict, Verdict::Pass);
    }
}
