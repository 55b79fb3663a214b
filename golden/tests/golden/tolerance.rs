//! Outside values are held to a bound for each element, and a comparison that tested nothing is no plain pass.

use approx::assert_relative_eq;
use microrig_compiler::Toolchain;
use microrig_compiler::graph::{
    Activation, BinaryKind, Element, Function, Graph, GraphBuilder, Op, Quantization, TensorId,
};
use microrig_golden::report::{Comparison, Number, Report, Run, ToleranceSource, Verdict};
use microrig_golden::{Bench, Tolerance, reference};
use microrig_runtime::{Array, DType, Module, TensorType};

use crate::support::{board, build, options};

/// The most that one rounding changes a `float32`, relatively.
const U: f64 = f32::EPSILON as f64 / 2.0;

fn floats(values: &[f64]) -> Array {
    Array::from_values(DType::Float32, &[values.len()], values.iter().copied()).unwrap()
}

/// Builds a chain of layers on one input.
struct Chain {
    graph: GraphBuilder,
    input: Array,
    last: TensorId,
}

impl Chain {
    fn new(input: &[f64]) -> Self {
        let (mut graph, input) = (GraphBuilder::new("chain"), floats(input));
        let last = graph.input("x", input.tensor_type().clone(), None).unwrap();
        Self { graph, input, last }
    }

    fn with(mut self, kind: BinaryKind, constant: &[f64]) -> Self {
        let constant = self.graph.constant("constant", floats(constant), None).unwrap();
        let op = Op::Binary { kind, activation: Activation::NONE };
        self.last = self.graph.node(&format!("{kind:?}"), op, &[self.last, constant], None).unwrap();
        self
    }

    fn map(self, function: Function) -> Self {
        self.map_to(function, None)
    }

    fn map_to(mut self, function: Function, quantization: Option<Quantization>) -> Self {
        self.last = self.graph.node("map", Op::Map(function), &[self.last], quantization).unwrap();
        self
    }

    fn finish(self) -> Subject {
        Subject::new(self.graph.finish(&[self.last]).unwrap(), self.input)
    }
}

struct Subject {
    graph: Graph,
    inputs: [Array; 1],
    module: Module,
    bench: Bench,
}

impl Subject {
    fn new(graph: Graph, input: Array) -> Self {
        let board = board("cortex-m4");
        Self { module: build(&graph, &board), graph, inputs: [input], bench: Bench::new(&board) }
    }

    fn right(&self) -> Vec<f64> {
        reference::run(&self.graph, &self.inputs).unwrap()[0].value.values().collect()
    }

    fn check(&self, expected: &[Option<Array>]) -> Run {
        self.bench.check(&self.graph, &self.module, &self.inputs, expected).unwrap().run
    }

    fn expecting(&self, values: &[f64]) -> Run {
        let dtype = self.graph[self.graph.outputs()[0]].dtype();
        self.check(&[Some(Array::from_values(dtype, &[values.len()], values.iter().copied()).unwrap())])
    }

    /// Checks other people's code that gives these values, whatever its input.
    fn with_code_that_gives(&self, values: &[f64]) -> Run {
        let stores = values.iter().enumerate().map(|(at, value)| format!("y[{at}] = {}u;", (*value as f32).to_bits()));
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("infer.c");
        std::fs::write(&path, format!("void infer(const float *x, unsigned *y) {{ {} }}", String::from_iter(stores)))
            .unwrap();
        let program = Toolchain::new(self.bench.board.target(), options()).link(&[&path], &[], "infer").unwrap();
        self.bench.check_function(&self.graph, &program, "infer", &self.inputs, &[]).unwrap().run
    }
}

#[test]
fn an_element_has_four_times_its_own_drift_and_none_of_its_neighbours() {
    // Each product may be off by 2u of itself. The difference is small, so that drift is nearly all its tolerance.
    let sizes = [1e-3, 1.0, 1e6];
    let subject = Chain::new(&sizes.map(|size| size / 3.0))
        .with(BinaryKind::Mul, &[3.0])
        .with(BinaryKind::Sub, &sizes.map(|size| size * 0.999))
        .finish();
    for (position, size) in sizes.into_iter().enumerate() {
        let off_by = |roundings: f64| {
            let mut values = subject.right();
            values[position] += roundings * U * size;
            values
        };
        assert_eq!(subject.expecting(&off_by(3.0)).verdict, Verdict::Pass, "{size}");
        assert_eq!(subject.with_code_that_gives(&off_by(-3.0)).verdict, Verdict::Pass, "{size}");
        for (run, comparison) in [
            (subject.expecting(&off_by(13.0)), Comparison::Expect),
            (subject.with_code_that_gives(&off_by(-13.0)), Comparison::Whole),
        ] {
            let mismatch = run.mismatch.expect("it passed");
            assert_eq!((mismatch.comparison, mismatch.index, mismatch.differing), (comparison, vec![position], 1));
            // The moved product is itself rounded, by up to half of its bound.
            assert_relative_eq!(f64::from(mismatch.tolerance), 4.0 * 2.0 * U * size, max_relative = 0.5);
        }
    }
}

#[test]
fn a_value_on_the_edge_of_a_floor_a_ceiling_or_a_round_widens_nothing() {
    for (function, offset) in [(Function::Floor, 0.0), (Function::Ceil, 0.0), (Function::Round, 4.0)] {
        let input = [8.0, 11.0, 16.0, 24.0].map(|value| value + offset);
        let subject =
            Chain::new(&input).with(BinaryKind::Mul, &[0.125]).map(function).with(BinaryKind::Add, &[0.5]).finish();
        assert_eq!(subject.expecting(&subject.right()).verdict, Verdict::Pass);
        let mut hints = Vec::new();
        for (position, by) in [(0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)] {
            let mut values = subject.right();
            values[position] += by;
            assert_eq!(subject.with_code_that_gives(&values).verdict, Verdict::Fail, "{function:?}");
            hints.push(subject.expecting(&values).mismatch.expect("it passed").explanation.is_some());
        }
        // Only the first lies on an edge.
        assert!(hints[..2].contains(&true) && !hints[2..].contains(&true), "{function:?}: {hints:?}");
    }
}

#[test]
fn only_an_element_on_the_edge_of_a_quantized_output_may_be_one_off() {
    let subject = Chain::new(&[1.25, 2.0])
        .with(BinaryKind::Mul, &[2.0])
        .map_to(Function::Convert, Some(Quantization::per_tensor(1.0, 0)))
        .finish();
    let passes = |values| subject.expecting(values).verdict == Verdict::Pass;
    assert!(passes(&[3.0, 4.0]) && passes(&[2.0, 4.0]));
    assert!(!passes(&[1.0, 4.0]) && !passes(&[3.0, 5.0]) && !passes(&[2.0, 3.0]));
}

/// The square and the logarithm of one input.
fn two_outputs(input: &[f64]) -> Subject {
    let Chain { mut graph, input, last: x } = Chain::new(input);
    let square = Op::Binary { kind: BinaryKind::Mul, activation: Activation::NONE };
    let outputs = [graph.node("square", square, &[x, x], None), graph.node("log", Op::Map(Function::Log), &[x], None)];
    Subject::new(graph.finish(&outputs.map(Result::unwrap)).unwrap(), input)
}

#[test]
fn every_output_is_compared_and_the_report_has_the_tolerance_of_each() {
    let mut subject = two_outputs(&[1.0, 2.0]);
    let (squares, logs) = (Some(floats(&[1.0, 4.0])), Some(floats(&[0.0, 2f64.ln()])));
    let wrong = Some(floats(&[0.0, 0.75]));
    assert_eq!(subject.check(&[squares.clone(), wrong.clone()]).mismatch.unwrap().tensor, "log");
    assert_eq!(subject.check(&[None, wrong.clone()]).mismatch.unwrap().tensor, "log");
    assert_eq!(subject.check(&[wrong.clone(), logs.clone()]).mismatch.unwrap().tensor, "square");

    let run = subject.check(&[squares, logs]);
    assert_eq!(run.reservation(), None);
    let held = Vec::from_iter(run.agreements.iter().map(|own| (own.comparison, &*own.tensor, own.source)));
    let (steps, rounding) = (ToleranceSource::Steps, ToleranceSource::Rounding);
    let (whole, expect) = (Comparison::Whole, Comparison::Expect);
    assert_eq!(
        held,
        [(whole, "square", steps), (whole, "log", steps), (expect, "square", rounding), (expect, "log", rounding)]
    );
    assert_relative_eq!(f64::from(run.agreements[2].least_tolerance), 2.0 * U, max_relative = 1e-6);
    assert_relative_eq!(f64::from(run.agreements[2].largest_tolerance), 8.0 * U, max_relative = 1e-6);

    subject.bench.tolerance = Some(Tolerance { relative: 0.1, absolute: 0.01 });
    assert_eq!(
        subject.check(&[None, wrong]).agreements[2].to_string(),
        "`log` is within 5.7e-2 of the expected values; the given tolerance allows 1.0e-2 to 8.5e-2"
    );
}

#[test]
fn outputs_that_are_all_nan_or_infinite_prove_nothing() {
    let subject = Chain::new(&[-1.0, 0.0]).map(Function::Log).finish();
    for run in [subject.check(&[]), subject.expecting(&subject.right()), subject.with_code_that_gives(&subject.right())]
    {
        assert_eq!(run.verdict, Verdict::Error);
        assert!(run.failure().starts_with("nothing was compared"), "{}", run.failure());
    }
    assert_eq!(subject.with_code_that_gives(&[0.0, 0.0]).verdict, Verdict::Fail);
}

#[test]
fn a_pass_that_left_something_untested_says_so_in_every_form() {
    let mut wide = Chain::new(&[1.0, 2.0]).map(Function::Neg).finish();
    wide.bench.tolerance = Some(Tolerance { relative: 0.0, absolute: 2.0 });
    let laundered =
        Chain::new(&[-1.0, -2.0]).map(Function::Log).map_to(Function::Convert, Some(Quantization::per_tensor(1.0, 0)));
    let cases = [
        (two_outputs(&[-1.0, -2.0]).check(&[]), "is all NaN or infinite"),
        (Chain::new(&[f64::NAN]).map(Function::Neg).finish().check(&[]), "is all NaN or infinite"),
        (laundered.finish().check(&[]), "so little was compared"),
        (wide.expecting(&[-1.0, -2.0]), "so wide that zeros"),
    ];
    for (run, caveat) in cases {
        assert!(run.reservation().is_some_and(|words| words.contains(caveat)), "{run:?}");
        let mut report = Report::default();
        report.push(run);
        for text in [report.to_json(), report.to_junit(), report.to_markdown(), report.to_html()] {
            assert!(text.contains(caveat), "{text}");
        }
    }
    wide.bench.tolerance = Some(Tolerance { relative: 0.0, absolute: 1.9 });
    assert_eq!(wide.expecting(&[-1.0, -2.0]).reservation(), None);
}

#[test]
fn integers_too_large_for_a_float_are_moved_compared_and_shown_exactly() {
    let wide = |values: &[i64]| {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Array::from_bytes(TensorType::new(DType::Int64, &[values.len()]), bytes).unwrap()
    };
    let [a, b, c] = [(1 << 60) + 1, i64::MIN + 1, i64::MAX - 1];
    let input = wide(&[a, b]);
    let mut graph = GraphBuilder::new("moves");
    let x = graph.input("x", input.tensor_type().clone(), None).unwrap();
    let constant = graph.constant("constant", wide(&[c]), None).unwrap();
    let indices = graph.constant("indices", wide(&[-1, 0, 1, 2]), None).unwrap();
    let mut last = x;
    for (name, op, other) in [
        ("joined", Op::Concat { axis: 0 }, Some(constant)),
        ("reversed", Op::StridedCopy { shape: vec![3], offset: 2, strides: vec![-1] }, None),
        ("padded", Op::Pad { amounts: vec![[1, 0]], value: 0.0 }, None),
        ("picked", Op::Gather { axis: 0 }, Some(indices)),
    ] {
        last = graph
            .node(name, op, &Vec::from_iter([last].into_iter().chain(other)), Element::plain(DType::Int64))
            .unwrap();
    }
    let subject = Subject::new(graph.finish(&[last]).unwrap(), input);
    assert_eq!(subject.check(&[Some(wide(&[a, 0, c, b]))]).verdict, Verdict::Pass);
    let mismatch = subject.check(&[Some(wide(&[a + 1, 0, c, b]))]).mismatch.expect("it passed");
    assert_eq!((mismatch.expected, mismatch.actual), (Number::Integer(a + 1), Number::Integer(a)));
}
