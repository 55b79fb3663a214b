//! The fields of a TFLite file that can change a result: each is followed, or refused by name.

use microrig_compiler::graph::{Activation, Op};
use microrig_compiler::import::parse;

use crate::import::refusal;
use crate::tflite::Field::{self, Absent, Bytes, Int, Ints, Longs, Table};
use crate::tflite::{FLOAT32, INT8, INT32, Model};

const ADD: i32 = 0;
const DEQUANTIZE: i32 = 6;
const EMBEDDING_LOOKUP: i32 = 7;
const FULLY_CONNECTED: i32 = 9;
const RELU: i32 = 19;
const ZEROS_LIKE: i32 = 93;
const MIRROR_PAD: i32 = 100;
const ADD_N: i32 = 106;
const INT4: i32 = 17;

const QUANTIZATION: usize = 4;
const IS_VARIABLE: usize = 5;
const EXTERNAL_BUFFER: usize = 10;

fn scaled(scales: &[f32], zero_points: &[i64]) -> Field {
    Table(vec![
        Absent,
        Absent,
        Ints(scales.iter().map(|scale| scale.to_bits() as i32).collect()),
        Longs(zero_points.into()),
    ])
}

/// Looks one row up in a table of eight bytes, which has this type and one more field.
fn lookup(element: i32, number: usize, field: Field) -> Vec<u8> {
    let mut model = Model::default();
    let (index, table) = (model.constant(INT32, &[1], &[1]), model.constant(element, &[2, 4], &[1, 2]));
    model.set(table, number, field);
    let y = model.tensor("y", FLOAT32, &[1, 4]);
    model.operator(EMBEDDING_LOOKUP, &[index, table], y, &[]);
    model.finish(&[], &[y])
}

/// An operator on an input of floats and a constant.
fn with_options(code: i32, constant: (i32, &[i32]), options: &[Field]) -> Vec<u8> {
    let mut model = Model::default();
    let (x, y) = (model.tensor("x", FLOAT32, &[2]), model.tensor("y", FLOAT32, &[2]));
    let constant = model.constant(constant.0, constant.1, &[1, 1]);
    model.operator(code, &[x, constant], y, options);
    model.finish(&[x], &[y])
}

#[test]
fn a_tensor_that_is_stored_in_a_way_that_we_do_not_read_is_refused() {
    parse("m.tflite", &lookup(INT8, QUANTIZATION, scaled(&[0.5], &[0]))).unwrap();
    let details = |kind| Table(vec![Absent, Absent, Absent, Absent, Int(kind), Table(Vec::new())]);
    let cases = [
        (lookup(INT8, QUANTIZATION, details(1)), "custom-quantized"),
        (lookup(INT8, QUANTIZATION, details(2)), "blockwise-quantized"),
        (lookup(INT8, QUANTIZATION, details(3)), "multi-axis-quantized"),
        (lookup(INT8, EXTERNAL_BUFFER, Int(1)), "externally stored"),
        (lookup(INT8, EXTERNAL_BUFFER + 1, Int(1)), "newer-format"),
        (lookup(INT8, IS_VARIABLE, Int(1)), "variable tensor"),
        (lookup(INT8, QUANTIZATION, scaled(&[0.5, 0.25], &[0, 0])), "a scale for each channel"),
        (lookup(INT8, QUANTIZATION, scaled(&[0.5], &[0, 1])), "several zero points"),
        (lookup(INT4, QUANTIZATION, scaled(&[0.5], &[0])), "is int4[2, 4], but has 8 bytes"),
    ];
    for (file, cause) in cases {
        assert!(refusal(&file).contains(cause), "{}", refusal(&file));
    }
}

#[test]
fn compressed_weights_and_scaled_int32_are_refused() {
    let model = |metadata: &str| {
        let mut model = Model::default();
        let (x, y) = (model.tensor("x", INT32, &[2]), model.tensor("y", FLOAT32, &[2]));
        model.set(x, QUANTIZATION, scaled(&[0.5], &[0]));
        model.operator(DEQUANTIZE, &[x], y, &[]);
        model.metadata.push(vec![Bytes(metadata.into())]);
        model.finish(&[x], &[y])
    };
    assert!(refusal(&model("COMPRESSION_METADATA")).contains("weights are compressed"));
    assert!(refusal(&model("min_runtime_version")).contains("`x` is int32 with a scale"));
}

#[test]
fn options_count_only_if_they_are_the_operators_own_and_all_known() {
    let activation = |options: &[Field]| {
        let graph = parse("m.tflite", &with_options(ADD, (FLOAT32, &[2]), options)).unwrap();
        let Op::Binary { activation, .. } = graph.nodes()[0].op else { panic!("{:?}", graph.nodes()) };
        activation
    };
    assert_eq!(activation(&[Int(11), Int(1)]), Activation::RELU);
    assert_eq!(activation(&[Int(21), Int(1)]), Activation::NONE);
    let quant_spec = [Int(8), Absent, Absent, Absent, Absent, Absent, Bytes(vec![1])];
    let cases = [
        (with_options(ADD, (FLOAT32, &[2]), &[Int(11), Absent, Absent, Int(1)]), "ADD with an option that is newer"),
        (with_options(FULLY_CONNECTED, (FLOAT32, &[1, 2]), &quant_spec), "`quant_spec`"),
        (with_options(MIRROR_PAD, (INT32, &[1, 2]), &[Int(77), Int(2)]), "no mode number 2"),
    ];
    for (file, cause) in cases {
        assert!(refusal(&file).contains(cause), "{}", refusal(&file));
    }
}

#[test]
fn only_the_outputs_after_a_deliberate_difference_are_said_to_have_it() {
    let mut model = Model::default();
    let [x, zeros, sum, after, apart] = ["x", "zeros", "sum", "after", "apart"].map(|name| {
        let tensor = model.tensor(name, INT8, &[4]);
        model.set(tensor, QUANTIZATION, scaled(&[0.5], &[3]));
        tensor
    });
    model.operator(ZEROS_LIKE, &[x], zeros, &[]);
    model.operator(ADD_N, &[x, zeros], sum, &[]);
    model.operator(RELU, &[sum], after, &[]);
    model.operator(RELU, &[x], apart, &[]);
    let graph = parse("m.tflite", &model.finish(&[x], &[after, apart])).unwrap();
    let sentence = graph.deliberate_difference(0).unwrap();
    assert!(sentence.contains("`zeros`, TFLite Micro fills ZEROS_LIKE") && sentence.contains("`sum`"), "{sentence}");
    assert_eq!(graph.deliberate_difference(1), None);
}
