//! The three roundings, and how `check` recognises answers that were rounded in another way.

use microrig_compiler::graph::{Activation, Function, Graph, GraphBuilder, Op, Quantization, Rounding};
use microrig_golden::Bench;
use microrig_golden::report::Verdict;
use microrig_runtime::{Array, DType};

use crate::support::{board, build_changed, case};

fn row(values: &[i32]) -> Array {
    Array::from_values(DType::Int8, &[values.len(), 1], values.iter().copied()).unwrap()
}

/// Divides each element by 4 in a dense layer, and perhaps for a second output in a conversion.
fn quarter(count: usize, has_two_outputs: bool) -> Graph {
    let (mut graph, scale) = (GraphBuilder::new("quarter"), |scale| Some(Quantization::per_tensor(scale, 0)));
    let x = graph.input("x", row(&vec![0; count]).tensor_type().clone(), scale(1.0)).unwrap();
    let one = graph.constant("one", row(&[1]), scale(1.0)).unwrap();
    let y =
        graph.node("y", Op::Dense { keep_dims: true, activation: Activation::NONE }, &[x, one], scale(4.0)).unwrap();
    let z = graph.node("z", Op::Map(Function::Convert), &[x], scale(4.0)).unwrap();
    graph.finish(&[y, z][..=usize::from(has_two_outputs)]).unwrap()
}

#[test]
fn each_rounding_gives_the_values_worked_out_by_hand() {
    let inputs = [row(&[1, 2, 5, 6, 10, -2, -6, -7])];
    let answers = [
        // Halved with ties up, and halved again with ties away from 0.
        (Rounding::Double, [1, 1, 2, 2, 3, -1, -2, -2]),
        (Rounding::Single, [0, 1, 1, 2, 3, 0, -1, -2]),
        (Rounding::Float, [0, 0, 1, 2, 2, 0, -2, -2]),
    ];
    for ((rounding, answer), name) in
        answers.iter().flat_map(|each| ["cortex-m4", "cortex-m0", "rv32imc"].map(|name| (each, name)))
    {
        let (graph, board) = (quarter(8, false).with_rounding(*rounding), board(name));
        let module = build_changed(&graph, &board, |_| {});
        let run = Bench::new(&board).check(&graph, &module, &inputs, &[Some(row(answer))]).unwrap().run;
        assert_eq!(run.verdict, Verdict::Pass, "{rounding} on {name}: {:?}", run.mismatch);
    }
}

fn explanation(graph: &Graph, inputs: &[Array], answers: Vec<Array>) -> Option<String> {
    let (board, expected) = (board("cortex-m4"), answers.into_iter().map(Some).collect::<Vec<_>>());
    let module = build_changed(graph, &board, |_| {});
    Bench::new(&board).check(graph, &module, inputs, &expected).unwrap().run.mismatch.unwrap().explanation
}

#[test]
fn answers_in_another_rounding_fail_with_its_name_and_wrong_ones_with_none() {
    let (graph, inputs) = (quarter(3, false), [row(&[1, 2, 40])]);
    let of = |answer: [i32; 3]| explanation(&graph, &inputs, vec![row(&answer)]);
    assert!(of([0, 1, 10]).unwrap().contains("`rounding single`"));
    assert!(of([0, 0, 10]).unwrap().contains("`rounding float`"));
    assert_eq!(of([0, 1, 11]), None);
}

#[test]
fn answers_that_round_only_the_dense_layers_once_are_named_as_literts() {
    let (graph, inputs) = (quarter(3, true), [row(&[1, 2, 40])]);
    assert!(explanation(&graph, &inputs, vec![row(&[0, 1, 10]), row(&[1, 1, 10])]).unwrap().contains("LiteRT"));
}

#[test]
fn answers_that_differ_after_a_layer_where_we_differ_on_purpose_are_told_so() {
    let case = case("blocks-int8");
    let output = (0..case.outputs.len()).find(|output| case.graph.deliberate_difference(*output).is_some()).unwrap();
    let mut answers = case.outputs.clone();
    let negated = answers[output].values().map(|value| -value);
    answers[output] = Array::from_values(DType::Int8, answers[output].shape(), negated).unwrap();
    let sentence = explanation(&case.graph, &case.inputs, answers).unwrap();
    assert!(sentence.contains("on purpose") && sentence.contains("TFLite Micro pads SPACE_TO_BATCH_ND"), "{sentence}");
}
