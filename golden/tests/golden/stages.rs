//! Models split into pipelines: the stages add up to the model, and a check names the one that is wrong.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use microrig_compiler::graph::{Activation, BinaryKind, Function, Graph, GraphBuilder, Op};
use microrig_compiler::{Error, Sources, split};
use microrig_golden::report::{Comparison, Verdict};
use microrig_golden::{Bench, examples, reference, seeded_inputs};
use microrig_runtime::pipeline::Pipeline;
use microrig_runtime::{Array, DType};
use microrig_sim::FaultKind;
use microrig_sim::{DeviceError, Simulator};

use crate::support::{append, assert_near, board, build, build_changed, case, cases};

fn pipeline(graph: &Graph, stages: usize, change: impl Fn(&mut Sources)) -> Pipeline {
    let (bench, own) = (Bench::new(&board("cortex-m4")), board("cortex-m4"));
    let split = bench.split(graph, stages, |whole| Ok::<_, Error>(build(whole, &own))).unwrap();
    split.build(&own, |stage| Ok::<_, Error>(build_changed(stage, &own, &change))).unwrap()
}

fn bench() -> Bench {
    Bench::new(&board("cortex-m4"))
}

fn digests(graph: &Graph) -> BTreeMap<String, String> {
    let mut digests = microrig_compiler::graph::LayerDigests::new(graph);
    graph.nodes().iter().map(|node| (graph[node.output].name.clone(), digests.of(node))).collect()
}

#[test]
fn a_difference_between_the_engines_reaches_the_caller_as_it_is_from_any_device() {
    let (graph, sample) = examples::load("digits").unwrap();
    let (inputs, stages) = (sample.unwrap(), pipeline(&graph, 2, |_| {}));
    // Each stage has a device to be checked on, and then one in the stream.
    for broken in 0..4 {
        let (mut bench, opened) = (bench(), AtomicUsize::new(0));
        bench.connect = Some(Arc::new(move |board| {
            if opened.fetch_add(1, Ordering::Relaxed) == broken {
                return Err(DeviceError::EnginesDiffer { pc: 2, instructions: 3, difference: "r0".into() });
            }
            Ok(Box::new(Simulator::new(board)?))
        }));
        let error = bench.check_pipeline(&graph, &stages, &inputs, &[]).unwrap_err();
        assert!(matches!(error, microrig_runtime::Error::Device(DeviceError::EnginesDiffer { pc: 2, .. })), "{error}");
    }
}

#[test]
fn the_stages_of_every_vector_give_just_what_the_whole_does() {
    let mut most = 0;
    for case in cases() {
        let (graph, whole) = (&case.graph, reference::run(&case.graph, &case.inputs).unwrap());
        for wanted in [3, 64] {
            let split = split(graph, wanted, None).unwrap_or_else(|error| panic!("{}: {error}", case.name));
            let names = graph.inputs().iter().map(|id| graph[*id].name.clone());
            let mut values: BTreeMap<_, _> = names.zip(case.inputs.iter().cloned()).collect();
            for stage in split.stages() {
                let inputs = Vec::from_iter(stage.inputs().iter().map(|id| values[&stage[*id].name].clone()));
                let outputs = reference::run(stage, &inputs).unwrap().into_iter().map(|output| output.value);
                values.extend(stage.outputs().iter().map(|id| stage[*id].name.clone()).zip(outputs));
            }
            for (id, expected) in graph.outputs().iter().zip(&whole) {
                assert_eq!(values[&graph[*id].name], expected.value, "{} in {wanted}", case.name);
            }
            let outputs = Vec::from_iter(graph.outputs().iter().map(|id| values[&graph[*id].name].clone()));
            assert_near(&case, &outputs, &case.outputs, "the stages");
            // A stage's module is held to the whole model's digests.
            let in_whole = digests(graph);
            for (layer, digest) in split.stages().iter().flat_map(digests) {
                assert_eq!(in_whole[&layer], digest, "`{layer}` of {} in {wanted}", case.name);
            }
            assert_eq!(split.stages().iter().map(|stage| stage.states().len()).sum::<usize>(), graph.states().len());
            assert!(split.stages().len() <= wanted);
            most = most.max(split.stages().len());
        }
    }
    assert!(most > 20);
}

/// Three states in turn, each a running sum of the layer before. Their next values are all worked out last.
fn running_sums() -> Graph {
    let (mut builder, add) =
        (GraphBuilder::new("sums"), Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE });
    let mut x = builder.input("x", "float32[4]".parse().unwrap(), None).unwrap();
    let mut states = Vec::new();
    for level in 0..3 {
        let state = builder.input(&format!("state{level}"), "float32[4]".parse().unwrap(), None).unwrap();
        x = builder.node(&format!("sum{level}"), add.clone(), &[x, state], None).unwrap();
        states.push((state, x));
    }
    for (state, sum) in states {
        let next = builder.node("next", Op::Map(Function::Abs), &[sum], None).unwrap();
        builder.state(state, 1.0, next).unwrap();
    }
    builder.finish(&[x]).unwrap()
}

#[test]
fn each_state_stays_in_one_stage_and_is_kept_from_item_to_item() {
    let graph = running_sums();
    let (sums, ones) = (pipeline(&graph, 3, |_| {}), Array::from_values(DType::Float32, &[4], [1; 4]).unwrap());
    assert!(sums.stages().len() == 3 && sums.stages().iter().all(|stage| stage.module.manifest().states.len() == 1));
    let run = bench().check_pipeline(&graph, &sums, std::slice::from_ref(&ones), &[]).unwrap().run;
    assert!(run.verdict == Verdict::Pass && run.pipeline.unwrap().layers_compared);
    let mut stream = sums.start().unwrap();
    for _ in 0..3 {
        stream.push(&[("x", &ones)]).unwrap();
    }
    assert_eq!(Vec::from_iter(stream.drain().map(|item| item.unwrap().outputs[0].1.value(0))), [4.0, 10.0, 20.0]);

    let case = case("streaming-conv-int8");
    let mut stream = pipeline(&case.graph, 3, |_| {}).start().unwrap();
    let inputs = Vec::from_iter(case.graph.inputs().iter().map(|id| &*case.graph[*id].name).zip(&case.inputs));
    for answers in [&case.outputs, &case.second_outputs] {
        stream.push(&inputs).unwrap();
        let outputs = stream.read().unwrap().unwrap().outputs.into_iter().map(|(_, value)| value);
        assert_near(&case, &Vec::from_iter(outputs), answers, "a stream");
    }
}

#[test]
fn idle_inputs_repeated_outputs_and_skips_are_all_wired() {
    let mut builder = GraphBuilder::new("odd");
    let [x, _, kept] =
        ["x", "unused", "kept"].map(|name| builder.input(name, "float32[4]".parse().unwrap(), None).unwrap());
    let a = builder.node("a", Op::Map(Function::Neg), &[x], None).unwrap();
    builder.node("dead", Op::Map(Function::Exp), &[a], None).unwrap();
    let b = builder.node("b", Op::Map(Function::Abs), &[a], None).unwrap();
    let c = builder.node("c", Op::Concat { axis: 0 }, &[x, a, b, kept], None).unwrap();
    let view = builder.node("view", Op::Reshape { shape: vec![4, 4] }, &[c], None).unwrap();
    let graph = builder.finish(&[view, a, kept, a]).unwrap();
    let (pipeline, inputs) = (pipeline(&graph, 8, |_| {}), seeded_inputs(&vec![graph[x].tensor_type.clone(); 3], 1));
    let outcome = bench().check_pipeline(&graph, &pipeline, &inputs, &[]).unwrap();
    let figures = outcome.run.pipeline.unwrap();
    assert_eq!((outcome.run.verdict, figures.layers_compared), (Verdict::Pass, true));
    assert_eq!(Vec::from_iter(figures.stages.iter().map(|stage| stage.layers)), [1, 1, 2]);
    assert_eq!((&outcome.outputs[2], &outcome.outputs[3]), (&inputs[2], &outcome.outputs[1]));
}

#[test]
fn a_check_names_the_stage_and_the_layer_that_are_wrong() {
    let (graph, inputs) = examples::load("digits").unwrap();
    for (statement, kind) in
        [("output[0] ^= 1;", None), ("((volatile char *)output)[-1] = 0;", Some(FaultKind::OutOfBoundsWrite))]
    {
        let planted = pipeline(&graph, 3, |sources| {
            if sources.manifest.name == "digits_stage2" {
                append(sources, 0, statement);
            }
        });
        let outcome = bench().check_pipeline(&graph, &planted, inputs.as_ref().unwrap(), &[]).unwrap();
        let (run, layer) = (outcome.run, Some(crate::support::layer(&planted.stages()[1].module, 0)));
        assert_eq!((run.verdict, run.instructions, outcome.outputs.len()), (Verdict::Fail, None, 0));
        assert_eq!(run.fault.as_ref().map(|fault| fault.kind), kind);
        assert_eq!(run.fault.map_or_else(|| run.mismatch.unwrap().layer, |fault| fault.layer), layer);
        let stages = run.pipeline.unwrap().stages;
        assert_eq!(Vec::from_iter(stages.iter().map(|stage| stage.verdict)), [Verdict::Pass, Verdict::Fail]);
    }
}

#[test]
fn right_stages_that_are_wired_wrongly_fail_as_a_whole() {
    let mut builder = GraphBuilder::new("difference");
    let x = builder.input("x", "float32[4]".parse().unwrap(), None).unwrap();
    let a = builder.node("a", Op::Map(Function::Neg), &[x], None).unwrap();
    let y =
        builder.node("y", Op::Binary { kind: BinaryKind::Sub, activation: Activation::NONE }, &[x, a], None).unwrap();
    let graph = builder.finish(&[y]).unwrap();
    let (right, mut wrong) = (pipeline(&graph, 2, |_| {}), Pipeline::new("crossed"));
    wrong.add_input("x").unwrap().add_output("y").unwrap();
    for stage in right.stages() {
        wrong.add_stage(&stage.name, &stage.module, &stage.board).unwrap();
    }
    for (from, to) in right.wires() {
        let crossed = [("stage2.input.x", "stage2.input.a"), ("stage2.input.a", "stage2.input.x")];
        wrong.connect(&from, crossed.iter().find(|(own, _)| *own == to).map_or(&to, |(_, other)| other)).unwrap();
    }
    let run =
        bench().check_pipeline(&graph, &wrong, &seeded_inputs(&[graph[x].tensor_type.clone()], 0), &[]).unwrap().run;
    assert_eq!((run.mismatch.unwrap().comparison, run.pipeline.unwrap().layers_compared), (Comparison::Whole, false));
}

#[test]
fn the_stages_are_balanced_by_their_cycles() {
    let (graph, inputs) = examples::load("digits").unwrap();
    let (inputs, whole) = (inputs.unwrap(), build(&graph, &board("cortex-m4")));
    let layers = bench().check(&graph, &whole, &inputs, &[]).unwrap().run.layers;
    let cycles = Vec::from_iter(layers.iter().map(|layer| layer.cycles.unwrap()));
    let slower = |cut: usize| cycles[..cut].iter().sum::<u64>().max(cycles[cut..].iter().sum());
    let best = (1..cycles.len()).map(slower).min().unwrap();
    let run = bench().run_pipeline(&pipeline(&graph, 2, |_| {}), &inputs).unwrap().run;
    let slowest = run.pipeline.unwrap().stages.iter().map(|stage| stage.cycles.unwrap()).max().unwrap();
    assert!(slowest < best + best / 50, "{slowest} against {best}");
}

#[test]
fn latency_is_the_slowest_path_and_throughput_the_slowest_stage() {
    // Two branches of one module, on boards of different clocks, and a stage that joins them.
    let single = |op: Op, count: usize| {
        let mut builder = GraphBuilder::new("one");
        let inputs =
            Vec::from_iter((0..count).map(|_| builder.input("x", "float32[512]".parse().unwrap(), None).unwrap()));
        let y = builder.node("y", op, &inputs, None).unwrap();
        build(&builder.finish(&[y]).unwrap(), &board("cortex-m4"))
    };
    let (branch, join) = (single(Op::Map(Function::Exp), 1), single(Op::Concat { axis: 0 }, 2));
    let (mut pipeline, boards) = (Pipeline::new("diamond"), ["stm32l4r5zi", "nrf52840", "cortex-m4"].map(board));
    pipeline.add_input("x").unwrap().add_output("y").unwrap().add_stage("join", &join, &boards[2]).unwrap();
    for (index, name) in ["quick", "slow"].into_iter().enumerate() {
        pipeline
            .add_stage(name, &branch, &boards[index])
            .unwrap()
            .connect("input.x", &format!("{name}.input[0]"))
            .unwrap();
        pipeline.connect(&format!("{name}.output[0]"), &format!("join.input[{index}]")).unwrap();
    }
    pipeline.connect("join.output[0]", "output.y").unwrap();
    let inputs = seeded_inputs(&["float32[512]".parse().unwrap()], 0);
    let run = bench().run_pipeline(&pipeline, &inputs).unwrap().run;
    let figures = run.pipeline.clone().unwrap();
    let [quick, slow, join] =
        [0, 1, 2].map(|at| figures.stages[at].cycles.unwrap() as f64 / boards[at].clock_hz() as f64);
    assert!(quick < slow && join < slow);
    assert_eq!((figures.bottleneck.as_deref(), &*run.board), (Some("slow"), "stm32l4r5zi+nrf52840+cortex-m4"));
    approx::assert_abs_diff_eq!(figures.latency_milliseconds.unwrap(), (slow + join) * 1e3, epsilon = 1e-3);
    approx::assert_relative_eq!(figures.items_per_second.unwrap(), 1.0 / slow, max_relative = 1e-5);
    approx::assert_abs_diff_eq!(figures.stages[0].load.unwrap(), quick / slow, epsilon = 1e-3);
    assert_eq!(run.cycles, figures.stages[1..].iter().map(|stage| stage.cycles).sum());
    assert_eq!(run.instructions, figures.stages.iter().map(|stage| stage.instructions).sum());
}
