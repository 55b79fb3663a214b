//! A module of other weights is refused, even on inputs that do not show it.

use microrig_compiler::graph::{Activation, Function, Graph, GraphBuilder, LayerDigests, Op};
use microrig_compiler::{Toolchain, split};
use microrig_golden::Bench;
use microrig_golden::report::{Run, Verdict};
use microrig_runtime::{Array, DType, Error, Module};

use crate::support::{board, build, build_with, options, sources};

fn floats(shape: &[usize], values: &[f32]) -> Array {
    Array::from_values(DType::Float32, shape, values.iter().copied()).unwrap()
}

/// On [`inputs`], none of these numbers matters.
#[derive(Clone, Copy)]
struct Hidden {
    weight: f32,
    bias: f32,
    slope: f32,
}

const OURS: Hidden = Hidden { weight: 2.0, bias: -9.0, slope: 0.1 };
const OTHERS: [(Hidden, &str); 3] = [
    (Hidden { weight: 3.0, ..OURS }, "layer `dense` has other weights"),
    (Hidden { bias: -8.0, ..OURS }, "layer `dense` has other weights"),
    (Hidden { slope: 0.2, ..OURS }, "layer `y` has other weights"),
];

fn inputs() -> [Array; 1] {
    [floats(&[1, 2], &[1.0, 0.0])]
}

fn model(Hidden { weight, bias, slope }: Hidden) -> Graph {
    let mut graph = GraphBuilder::new("model");
    let x = graph.input("x", inputs()[0].tensor_type().clone(), None).unwrap();
    let weights = graph.constant("weights", floats(&[2, 2], &[1.0, weight, 1.0, 1.0]), None).unwrap();
    let bias = graph.constant("bias", floats(&[2], &[0.0, bias]), None).unwrap();
    let dense = Op::Dense { keep_dims: false, activation: Activation::RELU };
    let dense = graph.node("dense", dense, &[x, weights, bias], None).unwrap();
    let y = graph.node("y", Op::Map(Function::LeakyRelu { slope }), &[dense], None).unwrap();
    graph.finish(&[y]).unwrap()
}

fn check(module: &Module) -> Result<Run, Error> {
    Ok(Bench::new(&board("cortex-m4")).check(&model(OURS), module, &inputs(), &[])?.run)
}

#[track_caller]
fn assert_refused(result: Result<Run, Error>, cause: &str) {
    let message = result.map(|run| run.verdict).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_weight_a_bias_or_a_parameter_that_the_inputs_hide_is_seen_in_a_module_and_in_a_stage() {
    let board = board("cortex-m4");
    let in_stages = |hidden| {
        let pipeline = split(&model(hidden), 2, None)
            .unwrap()
            .build(&board, |stage| Toolchain::new(board.target(), options()).build(&sources(stage, &board, false)));
        Ok(Bench::new(&board).check_pipeline(&model(OURS), &pipeline.unwrap(), &inputs(), &[])?.run)
    };
    for run in [check(&build(&model(OURS), &board)), in_stages(OURS)].map(Result::unwrap) {
        assert_eq!((run.verdict, run.caveats), (Verdict::Pass, vec![]));
    }
    for (hidden, cause) in OTHERS {
        assert_refused(check(&build(&model(hidden), &board)), cause);
        assert_refused(in_stages(hidden), cause);
    }
}

#[test]
fn a_module_with_no_digests_is_held_to_the_constants_of_a_new_build_or_else_has_a_caveat() {
    let board = board("cortex-m4");
    let released = |hidden| build_with(&model(hidden), &board, false, |sources| sources.manifest.layer_digests.clear());
    let run = check(&released(OURS)).unwrap();
    assert_eq!((run.verdict, run.caveats), (Verdict::Pass, vec![]));
    for (hidden, cause) in &OTHERS[..2] {
        assert_refused(check(&released(*hidden)), cause);
    }

    let unlike = build_with(&model(OURS), &board, false, |sources| {
        let manifest = &mut sources.manifest;
        manifest.layer_digests.clear();
        manifest.buffers[manifest.steps[0].inputs[1]].name = "packed in another way".into();
    });
    assert!(check(&unlike).unwrap().reservation().unwrap().contains("does not record its weights"));
}

#[test]
fn stored_digests_keep_their_meaning() {
    let graph = model(OURS);
    let mut digests = LayerDigests::new(&graph);
    assert_eq!(
        Vec::from_iter(graph.nodes().iter().map(|node| digests.of(node))),
        ["dd0a08ec46ef47a3", "141e02e169b847d1"]
    );
}
