//! The packed dense operator's rules, and what packing does to a model's constants.

use microrig_compiler::graph::{Activation, GraphBuilder, Layout, Op, Quantization};
use microrig_compiler::{Technique, generate};
use microrig_runtime::{Array, DType, TensorType};
use microrig_sim::Board;

fn weights(shape: &[usize]) -> Array {
    Array::from_values(DType::Int8, shape, (0..shape.iter().product::<usize>()).map(|at| (at % 97) as i32)).unwrap()
}

fn unit() -> Option<Quantization> {
    Some(Quantization::per_tensor(1.0, 0))
}

#[test]
fn a_packed_dense_layer_is_refused_unless_its_attributes_suit_its_operands() {
    let attempt = |units, dtype, [block, run]: [usize; 2], shape: &[usize], scales| {
        let mut graph = GraphBuilder::new("model");
        let x = graph.input("x", "int8[2,12]".parse().unwrap(), unit()).unwrap();
        let weights = graph.constant("w", weights(shape), Some(Quantization::per_channel(vec![1.0; scales]))).unwrap();
        let (layout, activation) = (Layout { block, run }, Activation::NONE);
        let y = graph.node(
            "y",
            Op::PackedDense { units, dtype, layout, keep_dims: true, activation },
            &[x, weights],
            unit(),
        );
        y.map(|y| graph[y].shape().to_vec()).map_err(|error| error.to_string())
    };
    assert_eq!(attempt(9, DType::Int8, [8, 1], &[2, 12, 8], 16), Ok(vec![2, 9]));
    assert_eq!(attempt(8, DType::Int8, [4, 4], &[2, 3, 4, 4], 1), Ok(vec![2, 8]));
    let refusals = [
        (attempt(8, DType::Int8, [8, 1], &[2, 12, 8], 1), "not those of 8 units in the layout NC8n"),
        (attempt(17, DType::Int8, [8, 1], &[2, 12, 8], 1), "not those of 17 units"),
        (attempt(8, DType::Int8, [4, 1], &[2, 3, 4, 4], 1), "in the layout NC4n"),
        (attempt(8, DType::Int8, [4, 2], &[2, 3, 4, 4], 1), "in the layout NC4n2c"),
        (attempt(16, DType::Int8, [0, 0], &[2, 12, 8], 1), "in the layout NC0n"),
        (attempt(16, DType::Int8, [8, 1], &[2, 11, 8], 1), "do not suit an input of int8[2,12]"),
        (attempt(16, DType::Int16, [8, 1], &[2, 12, 8], 1), "its output type is int16, not int8"),
        (attempt(16, DType::Int8, [8, 1], &[2, 12, 8], 2), "2 scales do not suit"),
    ];
    for (result, cause) in refusals {
        assert!(result.as_ref().is_err_and(|message| message.contains(cause)), "{result:?} lacks `{cause}`");
    }
}

#[test]
fn layers_that_share_their_weights_share_them_once_packed() {
    let constant_bytes = |layers: usize, board: &str| {
        let mut graph = GraphBuilder::new("model");
        let x = graph.input("x", "int8[3,32]".parse().unwrap(), unit()).unwrap();
        let weights = graph.constant("w", weights(&[32, 32]), Some(Quantization::per_tensor(0.001, 0))).unwrap();
        let dense = Op::Dense { keep_dims: true, activation: Activation::NONE };
        let y = (0..layers).fold(x, |x, _| graph.node("y", dense.clone(), &[x, weights], unit()).unwrap());
        let sources = generate(&graph.finish(&[y]).unwrap(), &Board::named(board).unwrap(), &Default::default());
        sources.unwrap().constants.iter().map(|(_, value)| value.bytes().len()).sum::<usize>()
    };
    for board in ["cortex-m4", "cortex-m0", "rv32imc"] {
        assert_eq!(constant_bytes(20, board), constant_bytes(1, board), "{board}");
    }
}

#[test]
fn a_layer_takes_much_scratch_to_be_faster_only_if_another_layer_needs_that_memory_anyway() {
    let is_widened = |other_rows: usize| {
        let mut graph = GraphBuilder::new("model");
        let outputs = [[6, 1024], [other_rows, 4]].map(|shape| {
            let x = graph.input("x", TensorType::new(DType::Int8, &shape), unit()).unwrap();
            let weights = graph.constant("w", weights(&[8, shape[1]]), unit()).unwrap();
            graph.node("y", Op::Dense { keep_dims: true, activation: Activation::NONE }, &[x, weights], unit()).unwrap()
        });
        let sources =
            generate(&graph.finish(&outputs).unwrap(), &Board::named("cortex-m4").unwrap(), &Default::default());
        sources.unwrap().techniques.contains(&Technique::TileDsp3x2StackedDeep)
    };
    assert_eq!((is_widened(1), is_widened(2000)), (false, true));
}
