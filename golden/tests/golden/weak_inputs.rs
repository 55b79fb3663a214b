//! Warnings that a check's inputs barely exercise the model.

use microrig_compiler::graph::Graph;
use microrig_golden::report::{Verdict, WarningKind};
use microrig_golden::{Bench, examples};
use microrig_runtime::Array;

use crate::support::{board, build, case};

fn warnings(graph: &Graph, inputs: &[Array]) -> Vec<(WarningKind, String)> {
    let board = board("cortex-m4");
    let run = Bench::new(&board).check(graph, &build(graph, &board), inputs, &[]).unwrap().run;
    assert_eq!(run.verdict, Verdict::Pass);
    run.warnings.into_iter().map(|warning| (warning.kind, warning.tensor)).collect()
}

fn changed(inputs: &[Array], change: impl Fn(f64) -> f64) -> Vec<Array> {
    let changed = |input: &Array| Array::from_values(input.dtype(), input.shape(), input.values().map(&change));
    inputs.iter().map(|input| changed(input).unwrap()).collect()
}

#[test]
fn a_real_input_gets_no_warning_though_the_softmax_is_sure_and_a_blank_or_faint_one_gets_one() {
    let (graph, sample) = examples::load("digits").unwrap();
    let sample = sample.unwrap();
    assert_eq!(warnings(&graph, &sample), []);
    assert_eq!(warnings(&graph, &changed(&sample, |_| -128.0)), [(WarningKind::Constant, "image".into())]);
    let faint = changed(&sample, |value| ((value + 128.0) / 255.0).round() - 128.0);
    assert_eq!(warnings(&graph, &faint), [(WarningKind::Narrow, "image".into())]);
}

#[test]
fn floats_on_the_wrong_scale_are_caught_at_the_first_layer_that_they_dull() {
    let case = case("quantize-float32");
    let first = case.graph[case.graph.nodes()[0].output].name.clone();
    assert_eq!(warnings(&case.graph, &case.inputs), []);
    for (factor, kind) in [(1e4, WarningKind::Saturated), (1e-6, WarningKind::Constant)] {
        assert_eq!(warnings(&case.graph, &changed(&case.inputs, |value| value * factor))[0], (kind, first.clone()));
    }
}

#[test]
fn a_relu_is_dull_only_when_it_is_dead_or_has_lost_its_numbers() {
    let case = case("relu-float32");
    let kinds = |change: fn(f64) -> f64| {
        Vec::from_iter(warnings(&case.graph, &changed(&case.inputs, change)).into_iter().map(|(kind, _)| kind))
    };
    assert_eq!(kinds(|value| value), []);
    assert!(kinds(|value| -value.abs()).contains(&WarningKind::Constant));
    assert!(kinds(|_| f64::NAN).contains(&WarningKind::NotFinite));
}
