//! The host's throughput with a model in two stages against one, as a ratio within this run. It needs two idle cores.

use std::time::Instant;

use microrig::{Array, Bench, Board, DType, Graph, Pipeline, Toolchain, ToolchainOptions};
use microrig_compiler::graph::{Activation, GraphBuilder, Op, Quantization, Window};

const TARGET: f64 = 1.6;
const LAYERS: usize = 6;
const CHANNELS: usize = 16;
const ROUNDS: usize = 5;
/// About how long one stage takes over a round's items.
const ROUND_SECONDS: f64 = 1.5;

/// A chain of like convolutions.
fn model() -> Graph {
    let (mut builder, scale) = (GraphBuilder::new("chain"), Some(Quantization::per_tensor(0.05, 0)));
    let mut x = builder.input("x", format!("int8[1,16,16,{CHANNELS}]").parse().unwrap(), scale.clone()).unwrap();
    for layer in 0..LAYERS {
        let values = (0..9 * CHANNELS * CHANNELS).map(|index| ((index * 37 + layer) % 19) as i32 - 9);
        let weights = Array::from_values(DType::Int8, &[CHANNELS, 3, 3, CHANNELS], values).unwrap();
        let weights = builder.constant("weights", weights, Some(Quantization::per_tensor(0.02, 0))).unwrap();
        let window = Window::same([1, 1], [1, 1], [16, 16], [3, 3]);
        let op = Op::Conv { window, groups: 1, activation: Activation::NONE };
        x = builder.node("layer", op, &[x, weights], scale.clone()).unwrap();
    }
    builder.finish(&[x]).unwrap()
}

/// The seconds from the first push to the last read, and the last output.
fn stream(pipeline: &Pipeline, input: &Array, items: usize) -> (f64, Array) {
    let (mut stream, start) = (pipeline.start().unwrap(), Instant::now());
    let ((), last) = stream.write_and_read(
        |writer| {
            for _ in 0..items {
                writer.push(&[("x", input)]).unwrap();
            }
        },
        |reader| std::iter::from_fn(|| reader.read().unwrap()).last().unwrap(),
    );
    assert_eq!(last.number + 1, items as u64);
    (start.elapsed().as_secs_f64(), last.outputs[0].1.clone())
}

fn main() {
    let (graph, board) = (model(), Board::named("cortex-m4").unwrap());
    let toolchain = Toolchain::new(board.target(), ToolchainOptions::default());
    let compile = |graph: &Graph| toolchain.build(&microrig::generate(graph, &board, &Default::default())?);
    let pipelines =
        [1, 2].map(|stages| Bench::new(&board).split(&graph, stages, compile).unwrap().build(&board, compile).unwrap());
    let input = &microrig::seeded_inputs(&[graph[graph.inputs()[0]].tensor_type.clone()], 0)[0];
    // Enough that the code is hot for most of them.
    let items = (400.0 * ROUND_SECONDS / stream(&pipelines[0], input, 400).0) as usize + 10;

    let mut best = [f64::INFINITY; 2];
    for _ in 0..ROUNDS {
        let [(one, whole), (two, split)] = pipelines.each_ref().map(|pipeline| stream(pipeline, input, items));
        assert_eq!(whole, split);
        best = [best[0].min(one), best[1].min(two)];
    }
    let [one, two] = best.map(|seconds| items as f64 / seconds);
    println!("{LAYERS} convolutions on {}, {items} items, the best of {ROUNDS} rounds", board.name());
    println!(
        "two stages: {:.2}x the throughput of one ({two:.1} items a second against {one:.1}); the target is {TARGET}x",
        two / one
    );
}
