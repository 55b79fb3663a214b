//! The smallest graphs that show each bug that campaigns have found, and the layers that campaigns do not make.

use microrig_compiler::graph::{
    Activation, BinaryKind, Function, Op, PoolKind, Quantization, Relation, Rounding, Window,
};
use microrig_golden::{Bench, reference};
use microrig_runtime::{Array, DType};

use super::*;
use crate::support::model::{Source, Tensor};
use crate::support::stored::Value;

fn floats(shape: &[usize], values: &[f32]) -> Value {
    Value(Array::from_values(DType::Float32, shape, values.iter().copied()).unwrap())
}

fn layer(op: Op, operands: &[usize]) -> Source {
    Source::Layer { op, operands: operands.into(), dtype: None }
}

/// The last tensor is the output.
fn model(sources: impl IntoIterator<Item = (Source, Option<Quantization>)>) -> GraphData {
    let tensor = |(source, quantization)| Tensor { name: "t".into(), quantization, source };
    let tensors: Vec<_> = sources.into_iter().map(tensor).collect();
    GraphData { outputs: vec![tensors.len() - 1], tensors, ..GraphData::default() }
}

fn configuration() -> Configuration {
    Configuration {
        board: Board::named("cortex-m4").unwrap(),
        compiler: "gcc".into(),
        flags: Vec::new(),
        sanitize: true,
        keep_inputs: false,
        pools: Vec::new(),
        no_fuse: false,
        cores: 1,
        schedule: 0,
        optimize: Default::default(),
    }
}

fn assert_passes(sources: impl IntoIterator<Item = (Source, Option<Quantization>)>) {
    let case = GraphCase { configuration: configuration(), model: model(sources) };
    let outcome = GraphTarget::new(GraphSettings::default()).run(&[case]).unwrap().remove(0);
    assert_eq!((outcome.failure, outcome.reached_oracle), (None, true));
}

/// A model for each kernel that is newer than the released seeds, whose graphs may not change.
pub(super) fn newer_kernels() -> Vec<GraphData> {
    let given = |dtype, values: &[f64]| {
        Source::Input(Value(Array::from_values(dtype, &[values.len()], values.to_vec()).unwrap()))
    };
    let typed = |op, operands: &[usize], dtype| Source::Layer { op, operands: operands.into(), dtype: Some(dtype) };
    let scaled = |scale, zero_point| Some(Quantization::per_tensor(scale, zero_point));
    let wide = || (given(DType::Int16, &[-32768.0, -1.0, 0.0, 1.0, 2.0, 777.0, 32767.0]), scaled(1e-3, 0));
    let narrow = || (given(DType::Int8, &[127.0, -128.0, 0.0, 1.0, 90.0, 120.0, -5.0]), scaled(0.05, -3));
    let prelu = Op::Binary { kind: BinaryKind::Prelu, activation: Activation::NONE };
    let reals = [3e9, -3e9, -2147483648.0, 1.5e9, -7.9, 4.1e18, -9.3e18, f64::NAN];
    let mut models = vec![
        model([wide(), (typed(Op::Map(Function::Rsqrt), &[0], DType::Int16), scaled(9e-4, 0))]),
        model([wide(), narrow(), (typed(prelu, &[0, 1], DType::Int16), scaled(5e-3, 0))]),
        model([narrow(), (typed(Op::Softmax { beta: 1.0 }, &[0], DType::Int16), scaled(1.0 / 65536.0, -32768))]),
    ];
    for dtype in [DType::Int32, DType::Int64] {
        models.push(model([
            (given(DType::Float32, &reals), None),
            (typed(Op::Map(Function::Convert), &[0], dtype), None),
        ]));
    }
    for relation in [Relation::Less, Relation::LessOrEqual, Relation::Equal] {
        let operands = [given(DType::Int64, &[3e9, 4e9, -5e9]), given(DType::Int64, &[4e9])];
        let sources = operands.into_iter().chain([typed(Op::Compare(relation), &[0, 1], DType::Bool)]);
        models.push(model(sources.map(|source| (source, None))));
    }
    models
}

#[test]
fn the_newer_kernels_equal_the_reference_in_every_rounding_on_a_core_with_no_fpu() {
    let configuration = Configuration { board: Board::named("cortex-m0").unwrap(), ..configuration() };
    let models =
        Rounding::ALL.map(|rounding| newer_kernels().into_iter().map(move |model| GraphData { rounding, ..model }));
    let cases: Vec<_> =
        models.into_iter().flatten().map(|model| GraphCase { configuration: configuration.clone(), model }).collect();
    for outcome in GraphTarget::new(GraphSettings::default()).run(&cases).unwrap() {
        assert_eq!((outcome.failure, outcome.reached_oracle), (None, true));
    }
}

#[test]
fn a_window_that_is_wholly_in_the_padding_draws_no_warning() {
    let window = Window { stride: [3, 1], dilation: [1, 1], padding: [[2, 0], [1, 1]] };
    let sources = [
        Source::Input(floats(&[1, 1, 2, 1], &[1.0, 2.0])),
        Source::Constant(floats(&[1, 1, 2, 1], &[3.0, 4.0])),
        layer(Op::Conv { window, groups: 1, activation: Activation::NONE }, &[0, 1]),
    ];
    assert_passes(sources.map(|source| (source, None)));
}

#[test]
fn a_max_pool_skips_a_nan_in_its_first_cell_as_in_any_other() {
    let window = Window::valid([1, 1], [1, 1]);
    let sources = [
        Source::Input(floats(&[1, 1, 3, 1], &[1.0, f32::NAN, 2.0])),
        layer(Op::Pool { kind: PoolKind::Max, size: [1, 2], window, activation: Activation::NONE }, &[0]),
    ];
    assert_passes(sources.map(|source| (source, None)));
}

#[test]
fn an_infinity_that_an_activation_holds_leaves_the_drift_as_it_is() {
    let sources = [
        Source::Input(floats(&[3], &[f32::NEG_INFINITY, 0.7, 1.9])),
        layer(Op::Binary { kind: BinaryKind::Add, activation: Activation::RELU }, &[0, 0]),
        layer(Op::Softmax { beta: 1.0 }, &[1]),
        layer(Op::Map(Function::Clamp(Activation::RELU)), &[2]),
    ];
    let (graph, inputs) = model(sources.map(|source| (source, None))).build("graph").unwrap();
    let right = reference::run(&graph, &inputs).unwrap().remove(0).value;
    let Value(rounded_otherwise) =
        floats(&[3], &right.values().map(|value| (value as f32).next_up()).collect::<Vec<_>>());
    let configuration = configuration();
    let sources = configuration.generate(&graph).unwrap();
    let module = configuration.toolchain(&[]).build_together(&[sources]).unwrap().remove(0);
    let checked = Bench::new(&configuration.board).check(&graph, &module, &inputs, &[Some(rounded_otherwise)]).unwrap();
    assert_eq!((checked.run.mismatch, checked.run.fault), (None, None));
}

#[test]
fn a_rounding_that_tips_an_integer_over_is_no_mismatch() {
    // In single precision the sum stays 1. Exactly, it is the next float, which is half of the scale.
    let small = f32::EPSILON / 2.0;
    let scale = 2f32.next_up();
    assert_passes([
        (Source::Input(floats(&[1, 3], &[1.0, small, small])), None),
        (Source::Constant(floats(&[1, 3], &[1.0; 3])), None),
        (layer(Op::Dense { keep_dims: false, activation: Activation::NONE }, &[0, 1]), None),
        (layer(Op::Map(Function::Convert), &[2]), Some(Quantization::per_tensor(scale, 0))),
    ]);
}

#[test]
fn a_tile_in_c_has_a_stack_bound_where_gcc_unrolls_it_without_counting() {
    let sources = [
        Source::Input(floats(&[3, 3], &[0.5; 9])),
        Source::Constant(floats(&[1, 9], &[0.25; 9])),
        layer(Op::Dense { keep_dims: false, activation: Activation::NONE }, &[0, 1]),
    ];
    let flags = ["-Og", "-fstack-protector-strong"].map(String::from).into();
    let configuration = Configuration { board: Board::named("rv64imafdc").unwrap(), flags, ..configuration() };
    let case = GraphCase { configuration, model: model(sources.map(|source| (source, None))) };
    let outcome = GraphTarget::new(GraphSettings::default()).run(&[case]).unwrap().remove(0);
    assert_eq!((outcome.failure, outcome.reached_oracle), (None, true));
}
