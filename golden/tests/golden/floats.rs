//! The float tolerance passes honest rounding at any magnitude, and nothing more.

use microrig_compiler::graph::{Activation, BinaryKind, Function, Graph, GraphBuilder, Op, Quantization};
use microrig_golden::report::{Comparison, Run, Verdict};
use microrig_golden::{Bench, Tolerance, seeded_inputs};
use microrig_runtime::{Array, DType, TensorType};

use crate::support::{append, board, build, build_changed, edit};

const DEPTH: usize = 2000;

/// One dense layer whose weights are about this large.
fn dense(magnitude: f64) -> (Graph, Vec<Array>) {
    let types = [[1, DEPTH], [4, DEPTH]].map(|shape| TensorType::new(DType::Float32, &shape));
    let values = seeded_inputs(&types, 1);
    let mut graph = GraphBuilder::new("dense");
    let x = graph.input("x", types[0].clone(), None).unwrap();
    let scaled =
        Array::from_values(DType::Float32, &[4, DEPTH], values[1].values().map(|value| value * magnitude)).unwrap();
    let weights = graph.constant("weights", scaled, None).unwrap();
    let y = graph.node("y", Op::Dense { keep_dims: false, activation: Activation::NONE }, &[x, weights], None).unwrap();
    (graph.finish(&[y]).unwrap(), vec![values[0].clone()])
}

fn check(magnitude: f64, change: impl FnOnce(&mut microrig_compiler::Sources)) -> Run {
    // With no FPU the layer is a plain loop, which is easy to change.
    let ((graph, inputs), board) = (dense(magnitude), board("cortex-m3"));
    Bench::new(&board).check(&graph, &build_changed(&graph, &board, change), &inputs, &[]).unwrap().run
}

#[test]
fn one_dropped_term_in_two_thousand_is_caught_however_small_or_large_the_values() {
    for magnitude in [1e-12, 1.0, 1e12] {
        assert_eq!(check(magnitude, |_| {}).verdict, Verdict::Pass, "{magnitude}");
        let run = check(magnitude, |sources| edit(sources, "_steps.c", "i < 2000", "i < 1999"));
        assert_eq!(run.mismatch.unwrap().comparison, Comparison::Step, "{magnitude}");
    }
}

#[test]
fn another_order_of_summing_passes() {
    let reversed = "for (int32_t i = 1999; i >= 0; i--)";
    assert_eq!(
        check(1.0, |sources| edit(sources, "_steps.c", "for (int32_t i = 0; i < 2000; i++)", reversed)).verdict,
        Verdict::Pass
    );
}

#[test]
fn nan_and_infinity_never_pass_for_a_number() {
    for (bits, shown) in [("0x7fc00000u", "NaN"), ("0xff800000u", "-inf")] {
        let run = check(1.0, |sources| _ = append(sources, 0, &format!("output[2] = mr_float_from_bits({bits});")));
        let mismatch = run.mismatch.unwrap();
        assert_eq!((mismatch.index, mismatch.actual.to_string()), (vec![0, 2], shown.into()));
    }
}

#[test]
fn expected_values_get_our_tolerance_unless_the_user_gives_one() {
    let ((graph, inputs), board) = (dense(1.0), board("cortex-m4"));
    let (module, mut bench) = (build(&graph, &board), Bench::new(&board));
    let right = bench.run(&module, &inputs).unwrap().outputs.remove(0);
    let off_by = |bench: &Bench, share: f64| {
        let expected =
            Array::from_values(DType::Float32, right.shape(), right.values().map(|value| value * (1.0 + share)))
                .unwrap();
        bench
            .check(&graph, &module, &inputs, &[Some(expected)])
            .unwrap()
            .run
            .mismatch
            .map(|mismatch| mismatch.comparison)
    };
    assert_eq!((off_by(&bench, 1e-6), off_by(&bench, 0.05)), (None, Some(Comparison::Expect)));
    bench.tolerance = Some(Tolerance { relative: 0.06, absolute: 0.0 });
    assert_eq!((off_by(&bench, 0.05), off_by(&bench, 0.08)), (None, Some(Comparison::Expect)));
}

#[test]
fn outside_values_that_are_a_quantization_step_away_fail_with_a_hint() {
    // The sum lies on a tie, so that its rounding could tip the integer either way.
    let float = |values: [f32; 2]| Array::from_values(DType::Float32, &[2], values).unwrap();
    let (mut graph, inputs) = (GraphBuilder::new("tie"), [float([1.25, 3.25])]);
    let x = graph.input("x", inputs[0].tensor_type().clone(), None).unwrap();
    let sum =
        graph.node("sum", Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE }, &[x, x], None).unwrap();
    let whole =
        graph.node("whole", Op::Map(Function::Convert), &[sum], Some(Quantization::per_tensor(1.0, 0))).unwrap();
    let y = graph.node("y", Op::Map(Function::Convert), &[whole], None).unwrap();
    let (graph, board) = (graph.finish(&[y]).unwrap(), board("cortex-m4"));
    let module = build(&graph, &board);
    let against =
        |values| Bench::new(&board).check(&graph, &module, &inputs, &[Some(float(values))]).unwrap().run.mismatch;
    assert_eq!(against([3.0, 7.0]), None);
    assert!(against([3.0, 6.0]).unwrap().explanation.unwrap().contains("`Tolerance::absolute`"));
    assert_eq!(against([3.0, 70.0]).unwrap().explanation, None);
}
