//! Outside interpreters' answers, from the reference and from the device.

use std::collections::BTreeSet;

use microrig_compiler::{Toolchain, generate, import};
use microrig_golden::report::Verdict;
use microrig_golden::{Bench, examples, npy, reference};

use crate::support::{assert_near, board, cases, model_file, options};

#[test]
fn the_reference_gives_the_stored_answers() {
    for case in cases() {
        let outputs: Vec<_> =
            reference::run(&case.graph, &case.inputs).unwrap().into_iter().map(|output| output.value).collect();
        assert_near(&case, &outputs, &case.outputs, "the reference");
    }
}

/// Checks every `nth` case, with the compiler's warnings as errors.
fn check_on(name: &str, compiler: Option<&str>, nth: usize) {
    let (board, mut options) = (board(name), options());
    options.compiler = compiler.map(String::from);
    options.flags =
        ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Werror"].map(String::from).into();
    let toolchain = Toolchain::new(board.target(), options);
    for case in cases().into_iter().step_by(nth) {
        let module = toolchain.build(&generate(&case.graph, &board, &Default::default()).unwrap()).unwrap();
        let expected: Vec<_> = case.outputs.iter().cloned().map(Some).collect();
        let mut bench = Bench::new(&board);
        // TFLite Micro's answers must pass within our own tolerance.
        if case.facts["oracle"].as_str() != Some("tflite-micro") {
            bench.tolerance = Some(case.tolerance());
        }
        let outcome = bench.check(&case.graph, &module, &case.inputs, &expected).unwrap();
        assert_eq!(
            (outcome.run.verdict, outcome.run.sanitized),
            (Verdict::Pass, true),
            "{}: {:#?}",
            case.name,
            outcome.run
        );
        assert_near(&case, &outcome.outputs, &case.outputs, name);
    }
}

#[test]
fn every_vector_passes_on_cortex_m4() {
    check_on("cortex-m4", None, 1);
}

#[test]
fn every_vector_passes_on_rv32imc() {
    check_on("rv32imc", None, 1);
}

#[test]
fn a_sample_passes_on_every_other_board() {
    for (index, board) in microrig_sim::Board::all().iter().enumerate() {
        check_on(board.name(), None, 23 + index);
    }
}

#[test]
fn a_sample_passes_with_clang() {
    for (board, nth) in [("cortex-m4", 5), ("cortex-m0", 13), ("rv32imc", 11), ("rv64imafdc", 17)] {
        check_on(board, Some("clang"), nth);
    }
}

#[test]
fn the_digits_example_reads_its_sample_as_tflite_micro_does() {
    let (graph, sample) = examples::load("digits").unwrap();
    let answer = npy::read(concat!(env!("CARGO_MANIFEST_DIR"), "/models/digits-output.npy")).unwrap();
    assert_eq!(reference::run(&graph, &sample.unwrap()).unwrap()[0].value, answer);
    assert!(answer.value(4) > 100.0);
}

#[test]
fn every_supported_operator_has_a_vector() {
    let operators = |name: &str| import::summarize(name, &import::read(model_file(name)).unwrap()).unwrap().operators;
    let used: BTreeSet<_> =
        cases().iter().flat_map(|case| operators(&case.name)).map(|operator| operator.name).collect();
    let mut missing = import::supported_operators().concat();
    missing.retain(|name| !used.contains(*name));
    assert_eq!(missing, [""; 0]);
}
