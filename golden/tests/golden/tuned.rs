//! The tuned paths and fusion: exact where the estimate is most in doubt, as cheap as promised, and still checked.

mod chains;
mod helium;
mod techniques;

use microrig_compiler::graph::{
    Activation, BinaryKind, Function, Graph, GraphBuilder, Layout, Op, Quantization, Rounding, TensorId, Window,
};
use microrig_compiler::{Options, Technique, Toolchain, generate};
use microrig_golden::report::{Comparison, Run, Verdict};
use microrig_golden::{Bench, reference, seeded_inputs};
use microrig_runtime::{Array, DType, TensorType};
use microrig_sim::Board;

use crate::support::{append, board, build, build_changed, build_with, options};

const ADD: Op = Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE };

fn array(dtype: DType, shape: &[usize], element: impl Fn(i32) -> i32) -> Array {
    Array::from_values(dtype, shape, (0..shape.iter().product::<usize>() as i32).map(element)).unwrap()
}

fn scaled(scale: f32, zero_point: i32) -> Option<Quantization> {
    Some(Quantization::per_tensor(scale, zero_point))
}

fn inputs_of(graph: &Graph) -> Vec<Array> {
    seeded_inputs(&graph.inputs().iter().map(|id| graph[*id].tensor_type.clone()).collect::<Vec<_>>(), 0)
}

#[track_caller]
fn passes(graph: &Graph, board: &Board, inputs: &[Array]) -> Run {
    let run = Bench::new(board).check(graph, &build(graph, board), inputs, &[]).unwrap().run;
    assert_eq!(run.verdict, Verdict::Pass, "{} {}: {:?} {:?}", board.name(), graph.rounding(), run.mismatch, run.fault);
    run
}

fn uses(graph: &Graph, board: &Board, technique: Technique) -> bool {
    generate(graph, board, &Options::default()).unwrap().techniques.contains(&technique)
}

#[test]
fn a_run_of_sums_through_every_tie_is_rescaled_exactly_in_each_rounding() {
    // Each filter's sums are 4,064 whole numbers in a row.
    let rows = array(DType::Int8, &[127 * 32, 2], |at| if at % 2 == 0 { at / 2 % 127 } else { at / 254 - 16 });
    let near = |scale: f32| [scale, scale.next_up(), scale.next_down(), scale * 0.75, scale * 0.617];
    let mut graph = GraphBuilder::new("sums");
    let x = graph.input("x", rows.tensor_type().clone(), scaled(1.0, 3)).unwrap();
    let mut outputs = Vec::new();
    for (scale, activation) in [(16.0, Activation::NONE), (256.0, Activation::NONE), (8.0, Activation::RELU)] {
        let weights = array(DType::Int8, &[5, 2], |at| [1, 127][at as usize % 2]);
        let weights = graph.constant("w", weights, Some(Quantization::per_channel(near(1.0 / scale).into()))).unwrap();
        let bias = graph.constant("b", array(DType::Int32, &[5], |at| at * 77), None).unwrap();
        outputs.push(graph.node("y", Op::Dense { keep_dims: false, activation }, &[x, weights, bias], scaled(1.0, -5)));
    }
    let graph = graph.finish(&outputs.into_iter().map(Result::unwrap).collect::<Vec<_>>()).unwrap();
    for rounding in Rounding::ALL {
        for board in ["cortex-m4", "cortex-m7", "cortex-m0", "rv32imc", "cortex-m55"].map(board) {
            let graph = graph.clone().with_rounding(rounding);
            assert!(!uses(&graph, &board, Technique::ExactRescale));
            let multiplies = board.name() == "cortex-m4" && rounding != Rounding::Float;
            assert_eq!(uses(&graph, &board, Technique::RoundingMultiplies), multiplies);
            passes(&graph, &board, std::slice::from_ref(&rows));
        }
    }
}

#[test]
fn every_pair_of_operands_is_added_exactly_in_each_rounding() {
    let operands = [1, 256].map(|step| array(DType::Int8, &[1 << 16], |at| at / step % 256 - 128));
    let mut graph = GraphBuilder::new("pairs");
    let [a, b] = [scaled(0.0625, -128), scaled(0.1, 7)]
        .map(|scale| graph.input("x", operands[0].tensor_type().clone(), scale).unwrap());
    let sums = [0.125, 0.2, 0.0131].map(|scale| graph.node("y", ADD, &[a, b], scaled(scale, -20)).unwrap());
    let graph = graph.finish(&sums).unwrap();
    assert!(uses(&graph, &board("cortex-m4"), Technique::EstimatedAdd));
    for graph in Rounding::ALL.map(|each| graph.clone().with_rounding(each)) {
        assert!(uses(&graph, &board("cortex-m55"), Technique::AddHeliumInt8));
        for board in ["cortex-m4", "cortex-m55"].map(board) {
            passes(&graph, &board, &operands);
        }
    }
}

/// A pad, a 3x3 convolution and a ReLU, then the sum of that and a second input. The image has 16 channels.
fn block(dtype: DType, side: usize) -> Graph {
    let (mut graph, shape) = (GraphBuilder::new("model"), TensorType::new(dtype, &[1, side, side, 16]));
    let element = |scale| scaled(scale, -3).filter(|_| !dtype.is_float());
    let [x, skip] = ["x", "skip"].map(|name| graph.input(name, shape.clone(), element(0.02)).unwrap());
    let weights = seeded_inputs(&[TensorType::new(dtype, &[16, 3, 3, 16])], 1).remove(0);
    let weights = graph.constant("weights", weights, scaled(0.003, 0).filter(|_| !dtype.is_float())).unwrap();
    let mut layer = |name, op, operands: &[TensorId], scale| graph.node(name, op, operands, element(scale)).unwrap();
    let value = if dtype.is_float() { 0.0 } else { -3.0 };
    let padded = layer("padded", Op::Pad { amounts: vec![[0; 2], [1; 2], [1; 2], [0; 2]], value }, &[x], 0.02);
    let conv = Op::Conv { window: Window::valid([1; 2], [1; 2]), groups: 1, activation: Activation::NONE };
    let filtered = layer("filtered", conv, &[padded, weights], 0.07);
    let rectified = layer("rectified", Op::Map(Function::Clamp(Activation::RELU)), &[filtered], 0.07);
    let sum = layer("sum", ADD, &[skip, rectified], 0.09);
    graph.finish(&[sum]).unwrap()
}

#[test]
fn a_convolution_takes_few_instructions_for_each_product_on_each_core_and_in_each_rounding() {
    let cost = |graph: &Graph, name: &str| {
        passes(graph, &board(name), &inputs_of(graph)).instructions.unwrap() as f64 / f64::from(9 * 9 * 16 * 144)
    };
    let limits = [("cortex-m4", 1.3), ("cortex-m3", 2.8), ("rv32imc", 3.6), ("cortex-m0", 4.5)];
    for (name, limit) in limits {
        let costs = Rounding::ALL.map(|rounding| cost(&block(DType::Int8, 9).with_rounding(rounding), name));
        assert!(costs.iter().all(|each| *each < limit && *each < 1.05 * costs[0]), "{name}: {costs:?}");
    }
    assert!(cost(&block(DType::Float32, 9), "cortex-m4") < 2.8);
}

#[test]
fn fused_layers_are_one_step_that_writes_over_its_residual_and_gives_the_same_bits_as_four() {
    for dtype in [DType::Int8, DType::Float32] {
        let (graph, board) = (block(dtype, 5), board("cortex-m4"));
        let [fused, apart] = [false, true].map(|no_fuse| build_with(&graph, &board, no_fuse, |_| {}));
        let (manifest, step) = (fused.manifest(), &fused.manifest().steps[0]);
        assert_eq!((manifest.steps.len(), &*step.op, apart.manifest().steps.len()), (1, "conv2d+add", 4));
        assert_eq!(manifest.buffers[step.outputs[0]].alias_of, Some(manifest.inputs[1]));
        let [fused, apart] =
            [fused, apart].map(|module| Bench::new(&board).check(&graph, &module, &inputs_of(&graph), &[]).unwrap());
        assert_eq!((fused.run.verdict, apart.run.verdict), (Verdict::Pass, Verdict::Pass));
        assert_eq!(fused.outputs, apart.outputs);
    }
}

#[test]
fn a_slight_error_in_a_fused_step_is_caught_and_the_message_says_how_to_narrow_it_down() {
    for (dtype, error) in [(DType::Int8, "output[37] ^= 1;"), (DType::Float32, "output[37] += 0.001f;")] {
        let (graph, board) = (block(dtype, 5), board("cortex-m4"));
        let module = build_changed(&graph, &board, |sources| _ = append(sources, 0, error));
        let mismatch =
            Bench::new(&board).check(&graph, &module, &inputs_of(&graph), &[]).unwrap().run.mismatch.unwrap();
        assert_eq!((mismatch.comparison, mismatch.differing), (Comparison::Step, 1));
        assert!(
            mismatch.to_string().contains("fuses `padded`, `filtered`, `rectified`, `sum`; `CompileOptions::no_fuse`"),
            "{mismatch}"
        );
    }
}

#[test]
fn the_plain_c_beside_the_assembly_gives_the_same_bits() {
    for (dtype, name) in [(DType::Int8, "cortex-m4"), (DType::Float32, "cortex-m4"), (DType::Int8, "cortex-m0")] {
        let (graph, board, mut portable) = (block(dtype, 5), board(name), options());
        portable.flags.push("-DMR_PORTABLE".into());
        let sources = generate(&graph, &board, &Options::default()).unwrap();
        let [tuned, plain] = [options(), portable].map(|options| {
            let module = Toolchain::new(board.target(), options).build(&sources).unwrap();
            Bench::new(&board).run(&module, &inputs_of(&graph)).unwrap()
        });
        assert_eq!(tuned.outputs, plain.outputs);
        assert!(tuned.run.instructions.unwrap() < plain.run.instructions.unwrap());
    }
}

#[test]
fn a_cortex_m4_that_traps_unaligned_access_gets_none() {
    let text = include_str!("../../../sim/boards/cortex-m4.toml");
    let strict: Board = toml::from_str(&format!("unaligned_access = false\n{text}")).unwrap();
    let (graph, inputs) = microrig_golden::examples::load("digits").unwrap();
    assert!(uses(&graph, &strict, Technique::GatheredPatches) && !strict.allows_unaligned_access());
    passes(&graph, &strict, &inputs.unwrap());
}

/// A depthwise convolution whose pixels of six channels start at every even address, and a dense layer of its result.
fn separable() -> Graph {
    let mut graph = GraphBuilder::new("separable");
    let x = graph.input("x", "int8[1,8,8,6]".parse().unwrap(), scaled(0.1, 3)).unwrap();
    let [taps, weights] = [&[6, 3, 3, 1][..], &[16, 216]].map(|shape| {
        graph.constant("w", array(DType::Int8, shape, |at| at * 37 % 201 - 100), scaled(0.01, 0)).unwrap()
    });
    let depthwise = Op::Conv { window: Window::valid([1, 1], [1, 1]), groups: 6, activation: Activation::NONE };
    let y = graph.node("y", depthwise, &[x, taps], scaled(0.3, -1)).unwrap();
    let dense = Op::Dense { keep_dims: false, activation: Activation::NONE };
    let z = graph.node("z", dense, &[y, weights], scaled(3.0, 0)).unwrap();
    graph.finish(&[z]).unwrap()
}

#[test]
fn clang_and_a_build_with_no_unaligned_access_keep_the_tuned_loops_and_make_none() {
    let text = include_str!("../../../sim/boards/cortex-m4.toml");
    let strict: Board = toml::from_str(&format!("unaligned_access = false\n{text}")).unwrap();
    let usual = board("cortex-m4");
    for technique in [Technique::DepthwiseSliding, Technique::TileDsp1x4Stacked] {
        assert!(uses(&separable(), &usual, technique));
    }
    for (graph, limit) in [(block(DType::Int8, 9), 1.25), (separable(), 1.6)] {
        let (sources, inputs) = (generate(&graph, &usual, &Options::default()).unwrap(), inputs_of(&graph));
        let least = passes(&graph, &usual, &inputs).instructions.unwrap();
        for compiler in [None, Some("clang".to_string())] {
            let mut options = options();
            options.compiler = compiler;
            options.flags.push("-mno-unaligned-access".into());
            let module = Toolchain::new(usual.target(), options).build(&sources).unwrap();
            let run = Bench::new(&strict).check(&graph, &module, &inputs, &[]).unwrap().run;
            assert_eq!(run.verdict, Verdict::Pass, "{:?} {:?}", run.mismatch, run.fault);
            assert!(
                (run.instructions.unwrap() as f64) < limit * least as f64,
                "{:?} against {least}",
                run.instructions
            );
        }
    }
}

#[test]
fn rows_are_sliced_and_joined_by_words() {
    let mut graph = GraphBuilder::new("window");
    let old = graph.input("old", "int8[8,101]".parse().unwrap(), scaled(1.0, 0)).unwrap();
    let new = graph.input("new", "int8[8,9]".parse().unwrap(), scaled(1.0, 0)).unwrap();
    let slice = Op::StridedCopy { shape: vec![8, 92], offset: 9, strides: vec![101, 1] };
    let kept = graph.node("kept", slice, &[old], scaled(1.0, 0)).unwrap();
    let joined = graph.node("joined", Op::Concat { axis: 1 }, &[kept, new], scaled(1.0, 0)).unwrap();
    let graph = graph.finish(&[joined]).unwrap();
    let [on_m4, ..] = ["cortex-m4", "cortex-m55", "cortex-m0", "rv32imc"]
        .map(|name| passes(&graph, &board(name), &inputs_of(&graph)).instructions.unwrap());
    assert!(on_m4 < 8 * (92 + 101) * 3 / 2, "{on_m4}");
}

#[test]
fn weights_in_the_layout_nc8n_give_what_the_plain_matrix_does_on_boards_of_any_layout() {
    let weight = |unit: i32, input: i32| (unit * 31 + input * 17) % 101 - 50;
    let plain = (
        Op::Dense { keep_dims: false, activation: Activation::NONE },
        array(DType::Int8, &[11, 12], |at| weight(at / 12, at % 12)),
    );
    let (layout, activation) = (Layout { block: 8, run: 1 }, Activation::NONE);
    let packed = (
        Op::PackedDense { units: 11, dtype: DType::Int8, layout, keep_dims: false, activation },
        array(DType::Int8, &[2, 12, 8], |at| weight(at / 96 * 8 + at % 8, at / 8 % 12)),
    );
    let [plain, packed] = [plain, packed].map(|(op, weights)| {
        let mut graph = GraphBuilder::new("model");
        let x = graph.input("x", "int8[1,12]".parse().unwrap(), scaled(1.0, 9)).unwrap();
        let weights = graph.constant("weights", weights, scaled(1.0, 0)).unwrap();
        let y = graph.node("y", op, &[x, weights], scaled(200.0, 0)).unwrap();
        graph.finish(&[y]).unwrap()
    });
    let inputs = inputs_of(&plain);
    let [expected, actual] = [&plain, &packed].map(|graph| reference::run(graph, &inputs).unwrap().remove(0).value);
    assert_eq!(expected, actual);
    for (name, technique) in [
        ("rv32imc", Technique::PackedDense),
        ("cortex-m0", Technique::PackedDense),
        ("cortex-m4", Technique::TileDsp1x4Stacked),
    ] {
        let board = board(name);
        assert!(uses(&plain, &board, technique) && uses(&packed, &board, technique));
        passes(&packed, &board, &inputs);
    }
}
