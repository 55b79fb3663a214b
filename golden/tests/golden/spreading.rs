//! Models on several cores: the same answers, no race, no barrier to spare, and the speed and memory that are promised.

use std::collections::BTreeSet;

use microrig_compiler::graph::{
    Activation, Element, Graph, GraphBuilder, Op, PoolKind, Quantization, ReduceKind, Rounding, Window,
};
use microrig_compiler::{Options, Sources, Technique, Toolchain, generate, split};
use microrig_golden::Bench;
use microrig_golden::report::{Run, Verdict};
use microrig_runtime::{Array, DType, Executor, Module, Session, TensorType};
use microrig_sim::{Board, FaultKind};

use crate::support::{assert_near, board, case, cases, options};

fn spread(graph: &Graph, board: &Board, cores: u32) -> Sources {
    let mut options = Options::default();
    options.cores = cores;
    generate(graph, board, &options).unwrap()
}

fn build_all(sources: &[Sources], board: &Board) -> Vec<Module> {
    Toolchain::new(board.target(), options()).build_together(sources).unwrap()
}

#[track_caller]
fn assert_passed(run: &Run) {
    assert_eq!(run.verdict, Verdict::Pass, "{} on {}: {:?} {:?}", run.name, run.board, run.mismatch, run.fault);
}

#[test]
fn every_golden_vector_gives_the_stored_answers_on_several_cores_with_no_race() {
    let (cases, dsp) = (cases(), board("cortex-m4").with_cores(5).unwrap());
    let rigs = [(board("rv32-cluster"), 3), (board("rp2040"), 2), (board("rv32-cluster"), 8), (dsp, 5)];
    for (turn, (board, cores)) in rigs.iter().enumerate() {
        let own: Vec<_> = cases.iter().skip(turn).step_by(rigs.len()).collect();
        let graphs: Vec<_> = own.iter().map(|case| case.graph.clone().renamed(&case.name)).collect();
        let modules = build_all(&graphs.iter().map(|graph| spread(graph, board, *cores)).collect::<Vec<_>>(), board);
        for ((case, graph), module) in own.iter().zip(&graphs).zip(&modules) {
            let outcome = Bench::new(board).check(graph, module, &case.inputs, &[]).unwrap();
            assert_passed(&outcome.run);
            assert!(outcome.run.memory.stack_is_bound, "{:?}", outcome.run.memory.no_stack_bound_because);
            assert_near(case, &outcome.outputs, &case.outputs, board.name());
        }
    }
}

fn array(dtype: DType, shape: &[usize], element: impl Fn(i32) -> i32) -> Array {
    Array::from_values(dtype, shape, (0..shape.iter().product::<usize>() as i32).map(element)).unwrap()
}

/// Each kind of reduction, on so many rows of 200 numbers that are all negative, and that repeat.
fn reductions(dtype: DType, rows: usize) -> (Graph, Array) {
    let scaled = |scale: f32, zero_point| (!dtype.is_float()).then(|| Quantization::per_tensor(scale, zero_point));
    let values = array(dtype, &[rows, 200], |at| -1 - (at * at + 7 * at + 30) % 97);
    let mut graph = GraphBuilder::new(&format!("{dtype}_{rows}"));
    let x = graph.input("x", values.tensor_type().clone(), scaled(0.05, 0)).unwrap();
    let image = graph.node("image", Op::Reshape { shape: vec![1, 10, 20, rows] }, &[x], scaled(0.05, 0)).unwrap();
    let [few, several] = [3, 7]
        .map(|units| graph.constant("w", array(dtype, &[units, 200], |at| at * 31 % 23 - 9), scaled(0.01, 0)).unwrap());
    let (activation, window) = (Activation::NONE, Window::valid([1; 2], [1; 2]));
    let pool = |kind| Op::Pool { kind, size: [10, 20], window, activation };
    let reduce = |kind| Op::Reduce { kind, axes: vec![1], keep_dims: false };
    let dense = Op::Dense { keep_dims: false, activation };
    let mut layers: Vec<(Op, Vec<_>, Element)> = vec![
        (pool(PoolKind::Max), vec![image], scaled(0.05, 0).into()),
        (pool(PoolKind::Average), vec![image], scaled(0.05, 0).into()),
        (reduce(ReduceKind::Max), vec![x], scaled(0.05, 0).into()),
        (reduce(ReduceKind::Mean), vec![x], scaled(0.05, 0).into()),
        (dense.clone(), vec![x, few], scaled(0.2, 0).into()),
        (dense, vec![x, several], scaled(0.2, 0).into()),
        (Op::L2Normalize, vec![x], scaled(1.0 / 128.0, 0).into()),
        (Op::Softmax { beta: 1.0 }, vec![x], scaled(1.0 / 256.0, -128).into()),
    ];
    for last in [false, true].into_iter().filter(|_| !dtype.is_float()) {
        layers.push((Op::ArgMax { axis: 1, smallest: false, last }, vec![x], Element::plain(DType::Int32)));
    }
    let outputs = layers.into_iter().map(|(op, inputs, element)| graph.node("y", op, &inputs, element).unwrap());
    let outputs: Vec<_> = outputs.collect();
    (graph.finish(&outputs).unwrap(), values)
}

#[test]
fn reductions_of_negative_numbers_give_one_cores_integers_on_up_to_eight() {
    let (board, mut used) = (board("rv32-cluster"), BTreeSet::new());
    for (dtype, rows, counts) in
        [(DType::Int8, 1, &[1, 2, 5, 8][..]), (DType::Int8, 3, &[1, 2, 4, 6, 7]), (DType::Float32, 2, &[3, 8])]
    {
        let (graph, values) = reductions(dtype, rows);
        let sources = counts.iter().map(|cores| spread(&graph.clone().renamed(&format!("on{cores}")), &board, *cores));
        let sources: Vec<_> = sources.collect();
        used.extend(sources.iter().flat_map(|sources| sources.techniques.clone()));
        let check = |module: &Module| {
            let outcome = Bench::new(&board).check(&graph, module, std::slice::from_ref(&values), &[]).unwrap();
            assert_passed(&outcome.run);
            outcome.outputs
        };
        let outputs: Vec<_> = build_all(&sources, &board).iter().map(check).collect();
        assert!(dtype.is_float() || outputs.iter().all(|each| *each == outputs[0]));
    }
    use Technique::*;
    for technique in [
        SplitTile,
        SplitDense,
        SplitSoftmax,
        SplitNormalize,
        SplitPool,
        SplitReduce,
        SplitArgMax,
        SeveralTeams,
        TeamRounds,
    ] {
        assert!(used.contains(&technique), "{technique:?}");
    }
}

#[test]
fn floats_are_added_in_one_cores_order_if_the_model_makes_integers_of_them() {
    let splits = |has_arg_max: bool| {
        let mut graph = GraphBuilder::new("scores");
        let x = graph.input("x", TensorType::new(DType::Float32, &[1, 500]), None).unwrap();
        let mut y = graph.node("y", Op::Softmax { beta: 1.0 }, &[x], None).unwrap();
        if has_arg_max {
            let op = Op::ArgMax { axis: 1, smallest: false, last: false };
            y = graph.node("class", op, &[y], Element::plain(DType::Int32)).unwrap();
        }
        let graph = graph.finish(&[y]).unwrap();
        let techniques = |graph: &Graph| spread(graph, &board("rp2040"), 2).techniques;
        let (used, stages) = (techniques(&graph), split(&graph, 2, None).unwrap());
        assert_eq!(stages.stages().len(), 1 + usize::from(has_arg_max));
        assert_eq!(BTreeSet::from_iter(stages.stages().iter().flat_map(techniques)), used);
        [Technique::SplitSoftmax, Technique::SplitArgMax].map(|technique| used.contains(&technique))
    };
    assert_eq!((splits(false), splits(true)), ([true, false], [false, true]));
}

#[test]
fn deleting_any_barrier_of_a_models_steps_is_reported_as_a_race() {
    const BARRIER: &str = "microrig_barrier();";
    let scaled = |scale: f32, zero_point| Some(Quantization::per_tensor(scale, zero_point));
    let values = array(DType::Int8, &[1, 300], |at| at * 37 % 201 - 100);
    let mut graph = GraphBuilder::new("chain");
    let x = graph.input("x", values.tensor_type().clone(), scaled(0.05, 0)).unwrap();
    let pad = Op::Pad { amounts: vec![[0, 0], [90, 0]], value: 3.0 };
    let padded = graph.node("padded", pad, &[x], scaled(0.05, 0)).unwrap();
    let turn = Op::StridedCopy { shape: vec![1, 390], offset: 389, strides: vec![0, -1] };
    let turned = graph.node("turned", turn, &[padded], scaled(0.05, 0)).unwrap();
    let y = graph.node("y", Op::Softmax { beta: 1.0 }, &[turned], scaled(1.0 / 256.0, -128)).unwrap();
    let board = board("rv32-cluster");
    // In float rounding, every core reads the whole row before any writes over its part.
    let graph = graph.finish(&[y]).unwrap().with_rounding(Rounding::Float);

    // The first is whole. The last barrier of all is for the caller, who may read the outputs on any core.
    let without = |index: usize| {
        let mut sources = spread(&graph.clone().renamed(&format!("chain{index}")), &board, 3);
        let text = sources.files.get_mut(&format!("chain{index}_steps.c")).unwrap();
        let places: Vec<_> = text.match_indices(BARRIER).map(|(at, _)| at).collect();
        assert_eq!(places.len(), 6);
        if let Some(index) = index.checked_sub(1) {
            text.replace_range(places[index]..places[index] + BARRIER.len(), "");
        }
        sources
    };
    let check = |module: &Module| {
        let run = Bench::new(&board).check(&graph, module, std::slice::from_ref(&values), &[]).unwrap().run;
        // Built together, these modules share the steps that are alike, and a shared one has another's name.
        let sides = run.fault.as_deref().into_iter().flat_map(|fault| fault.related.iter().chain([fault]));
        let buffers: Vec<_> = sides.filter(|side| side.layer.is_some()).map(|side| side.buffer.as_deref()).collect();
        assert!(buffers.is_empty() == (run.verdict == Verdict::Pass) && !buffers.contains(&Some("arena")), "{run:?}");
        (run.verdict, run.fault.map(|fault| fault.kind))
    };
    let results: Vec<_> = build_all(&(0..6).map(without).collect::<Vec<_>>(), &board).iter().map(check).collect();
    assert_eq!(results[0], (Verdict::Pass, None));
    assert_eq!(results[1..], [(Verdict::Fail, Some(FaultKind::DataRace)); 5]);
}

#[test]
fn more_cores_take_fewer_cycles_and_each_has_a_stack_in_the_ram() {
    let (case, board) = (case("resnet-int8"), board("rv32-cluster"));
    let [one, two, eight] = [1, 2, 8].map(|cores| {
        let module = Toolchain::new(board.target(), options()).build(&spread(&case.graph, &board, cores)).unwrap();
        let run = Bench::new(&board).run(&module, &case.inputs).unwrap().run;
        assert_passed(&run);
        assert_eq!(
            (run.cores, run.memory.stack_bytes),
            (Some(cores).filter(|_| cores > 1), module.stack_bound().unwrap())
        );
        run
    });
    let gain = |run: &Run| one.cycles.unwrap() as f64 / run.cycles.unwrap() as f64;
    assert!(gain(&two) >= 1.8 && gain(&eight) >= 6.0, "{} and {}", gain(&two), gain(&eight));
    assert!(eight.memory.stack_bytes >= 7 * one.memory.stack_bytes);
    assert_eq!(eight.memory.ram_bytes, eight.memory.arena_bytes + eight.memory.stack_bytes);
}

#[test]
fn a_module_is_refused_on_any_other_number_of_cores() {
    let (case, board) = (case("add-int8"), board("rv32-cluster"));
    let module = build_all(&[spread(&case.graph, &board, 3)], &board).remove(0);
    let refusal = Executor::new(&Session::open(&board).unwrap(), &module).err().unwrap();
    assert!(refusal.to_string().contains("is built for 3 cores, and cannot run on 1 core"), "{refusal}");
    let mut bench = Bench::new(&board);
    bench.cores = 4;
    assert!(bench.run(&module, &case.inputs).unwrap_err().to_string().contains("cannot run on 4 cores"));
    for cores in [0, 9] {
        let mut options = Options::default();
        options.cores = cores;
        assert!(generate(&case.graph, &board, &options).is_err());
    }
}
