//! ONNX's types and attributes: each is followed exactly, or refused by name.

use microrig_compiler::graph::{Graph, Op};
use microrig_compiler::import::parse;
use microrig_runtime::DType;

use crate::onnx::{FLOAT, FLOAT16, INT64, bytes, constant, input, integer, list, model, node, refusal};

const UINT8: i64 = 2;
const INT8: i64 = 3;
const INT32: i64 = 6;
const DOUBLE: i64 = 11;
const INT4: i64 = 22;

fn raw(name: &str, element: i64, shape: &[i64], data: impl AsRef<[u8]>) -> Vec<u8> {
    constant(name, element, shape, bytes(9, data))
}

fn float(name: &str, value: f32) -> Vec<u8> {
    raw(name, FLOAT, &[], value.to_le_bytes())
}

fn graph(parts: &[Vec<u8>]) -> Graph {
    parse("m.onnx", &model(23, parts)).unwrap()
}

/// The bytes of a model's output, which depends only on constants.
fn folded(parts: &[Vec<u8>]) -> Vec<u8> {
    let graph = graph(parts);
    graph[graph.nodes()[0].inputs[0]].value.as_ref().unwrap().bytes().into()
}

#[test]
fn integer_constants_are_exact_in_64_bits() {
    let large = (1 << 53) + 1;
    let cases = [
        ("Add", [large, 2], large + 2),
        ("Mul", [i64::MAX, 2], -2),
        ("Div", [-large, 1], -large),
        ("Min", [i64::MAX, large], large),
        ("Mod", [-large, 4], 3),
        ("Pow", [3, 39], 3i64.pow(39)),
    ];
    for (op, [a, b], right) in cases {
        let parts = [list("a", &[a]), list("b", &[b]), node(&format!("{op} a b -> y"), &[])];
        assert_eq!(folded(&parts), right.to_le_bytes(), "{op}");
    }
    assert_eq!(folded(&[list("a", &[large, large - 1]), list("b", &[large]), node("Equal a b -> y", &[])]), [1, 0]);
    let clipped = [list("a", &[0]), list("b", &[large]), node("Clip a b -> y", &[])];
    assert_eq!(folded(&clipped), large.to_le_bytes());
}

#[test]
fn a_cast_of_integers_wraps_and_a_power_keeps_its_exponents_type() {
    assert_eq!(folded(&[list("a", &[200, -1, 256]), node("Cast a -> y", &[("to", INT8)])]), [200, 255, 0]);
    assert_eq!(folded(&[list("a", &[64]), float("e", 0.5), node("Pow a e -> y", &[])]), 8i64.to_le_bytes());
}

#[test]
fn constants_keep_the_precision_of_their_type() {
    let nearly_one = raw("a", DOUBLE, &[], (1.0 - 1e-12f64).to_le_bytes());
    assert_eq!(folded(&[nearly_one, node("Floor a -> y", &[])]), 0f32.to_le_bytes());
    let dequantized = [
        raw("q", INT8, &[1], [77]),
        float("s", 0.1001),
        node("DequantizeLinear q s -> h", &[("output_dtype", FLOAT16)]),
        node("Cast h -> y", &[("to", FLOAT)]),
    ];
    assert_eq!(folded(&dequantized), (7.0f32 + 181.0 / 256.0).to_le_bytes());
}

#[test]
fn quantized_integers_are_compared_as_they_are_stored() {
    let graph = graph(&[
        input("x", FLOAT, &[4]),
        float("s", 0.1),
        float("t", 1.0),
        node("QuantizeLinear x s -> p", &[]),
        node("QuantizeLinear x t -> q", &[]),
        node("Greater p q -> y", &[]),
    ]);
    let compare = graph.nodes().iter().find(|node| matches!(node.op, Op::Compare(_))).unwrap();
    assert!(compare.inputs.iter().all(|id| graph[*id].dtype() == DType::Uint8 && graph[*id].quantization.is_none()));
}

#[test]
fn a_quantized_operator_with_no_zero_point_keeps_its_operands_type() {
    for (element, dtype) in [(INT8, DType::Int8), (UINT8, DType::Uint8)] {
        let graph =
            graph(&[input("x", element, &[4]), float("s", 0.1), node("com.microsoft.QLinearSigmoid x s  s -> y", &[])]);
        assert_eq!(graph[graph.outputs()[0]].dtype(), dtype);
    }
}

#[test]
fn attributes_may_be_written_out_with_their_defaults() {
    let defaults = [("precision", 0), ("output_dtype", 0), ("block_size", 0), ("saturate", 1)];
    let graph = graph(&[input("x", FLOAT, &[4]), float("s", 1.0), node("QuantizeLinear x s -> y", &defaults)]);
    assert_eq!(graph[graph.outputs()[0]].dtype(), DType::Uint8);
}

#[test]
fn what_would_change_a_result_and_is_not_implemented_is_refused_by_name() {
    let given = [
        input("x", FLOAT, &[1, 2, 2]),
        input("q", INT8, &[4]),
        float("s", 0.5),
        raw("h", FLOAT16, &[], [0, 0x38]),
        raw("z", INT8, &[], [0]),
        raw("m", INT32, &[1, 1], 7i32.to_le_bytes()),
        raw("w", FLOAT, &[1, 2, 1], [0; 8]),
        raw("two", FLOAT, &[2], [0; 8]),
        list("zero", &[0]),
    ]
    .concat();
    type Attributes<'a> = &'a [(&'a str, i64)];
    let cases: &[(&str, Attributes, &str)] = &[
        ("QuantizeLinear x s -> y", &[("output_dtype", INT4)], "`output_dtype` is int4"),
        ("QuantizeLinear x two -> y", &[("output_dtype", INT4)], "`output_dtype` is int4"),
        ("QuantizeLinear x s z -> y", &[("output_dtype", UINT8)], "its zero point is int8"),
        ("QuantizeLinear x s -> y", &[("precision", FLOAT16)], "`precision` is float16"),
        ("QuantizeLinear x h -> y", &[], "divides in float16"),
        ("DequantizeLinear q s -> y", &[("output_dtype", FLOAT16)], "computes in float16"),
        ("DequantizeLinear q s -> y", &[("output_dtype", 16)], "`output_dtype` is bfloat16"),
        ("DequantizeLinear q h -> y", &[], "computes in float16"),
        ("DequantizeLinear q w -> y", &[], "must be one number or a list"),
        ("MatMul m m -> y", &[], "not supported on int32"),
        ("Gemm m m -> y", &[], "not supported on int32"),
        ("Div zero zero -> y", &[], "divides an integer by 0"),
        ("Relu x s -> y", &[], "its operand `s`"),
        ("Concat x x -> y", &[], "lacks its attribute `axis`"),
        ("MaxPool x -> y", &[], "lacks its attribute `kernel_shape`"),
        ("Conv x w -> y", &[("kernel_shape", 2)], "`kernel_shape` is [2]"),
        ("Split x -> y other", &[("axis", 1), ("num_outputs", 1)], "`num_outputs` is [1]"),
        ("LayerNormalization x two -> y", &[("stash_type", FLOAT16)], "`stash_type` is float16"),
        ("BatchNormalization x two two two two -> y mean variance", &[], "set for training"),
    ];
    for (line, attributes, cause) in cases {
        let message = refusal(&model(23, &[given.clone(), node(line, attributes)]));
        assert!(message.contains(cause), "{line}: {message}");
    }
    let stated = bytes(12, [bytes(1, "y"), bytes(2, bytes(1, integer(1, INT64)))].concat());
    let message = refusal(&model(23, &[given, node("Relu x -> y", &[]), stated]));
    assert!(message.contains("stated as int64, but its layer gives float32"), "{message}");
}
