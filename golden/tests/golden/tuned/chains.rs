//! `Optimize::Ram`: chains give the bits that whole layers do, in less RAM, and are still checked and guarded.

use microrig_compiler::graph::{Activation, Element, Graph, GraphBuilder, Op, PoolKind, TensorId, Window};
use microrig_compiler::{Optimize, Options, Sources, Technique, Toolchain, generate};
use microrig_golden::report::{Comparison, Verdict};
use microrig_golden::{Bench, Outcome, seeded_inputs};
use microrig_runtime::{DType, TensorType};
use microrig_sim::{Board, FaultKind};

use super::{ADD, inputs_of, scaled};
use crate::support::{append, board, options};

/// Layers on an image, each on the one before.
pub(super) struct Stack {
    graph: GraphBuilder,
    dtype: DType,
    tensors: Vec<TensorId>,
    shape: [usize; 3],
}

impl Stack {
    pub fn new(dtype: DType, shape: [usize; 3]) -> Self {
        let mut graph = GraphBuilder::new("model");
        let tensor_type = TensorType::new(dtype, &[&[1], &shape[..]].concat());
        let x = graph.input("x", tensor_type, scaled(0.05, 0).filter(|_| !dtype.is_float())).unwrap();
        Self { graph, dtype, tensors: vec![x], shape }
    }

    fn layer(mut self, op: Op, others: &[TensorId]) -> Self {
        let Self { dtype, .. } = self;
        let element = if dtype.is_float() { Element::plain(dtype) } else { Element::quantized(dtype, 0.05, 0) };
        let operands = [&self.tensors[self.tensors.len() - 1..], others].concat();
        self.tensors.push(self.graph.node(&format!("layer {}", self.tensors.len()), op, &operands, element).unwrap());
        self
    }

    fn window(&mut self, taps: usize, stride: usize) -> Window {
        let [height, width, channels] = self.shape;
        self.shape = [height.div_ceil(stride), width.div_ceil(stride), channels];
        Window::same([stride; 2], [1; 2], [height, width], [taps; 2])
    }

    pub fn filtered(mut self, shape: [usize; 4], stride: usize) -> Self {
        let is_float = self.dtype.is_float();
        let weights = TensorType::new(if is_float { self.dtype } else { DType::Int8 }, &shape);
        let weights = seeded_inputs(&[weights], self.tensors.len() as u64).remove(0);
        let scale = 1.0 / 74.0 / ((shape[1] * shape[2] * shape[3]) as f32).sqrt();
        let weights = self.graph.constant("weights", weights, scaled(scale, 0).filter(|_| !is_float)).unwrap();
        let (window, groups) = (self.window(shape[1], stride), self.shape[2] / shape[3]);
        self.shape[2] = shape[0];
        self.layer(Op::Conv { window, groups, activation: Activation::NONE }, &[weights])
    }

    pub fn conv(self, filters: usize, taps: usize, stride: usize) -> Self {
        let channels = self.shape[2];
        self.filtered([filters, taps, taps, channels], stride)
    }

    fn depthwise(self, stride: usize) -> Self {
        let channels = self.shape[2];
        self.filtered([channels, 3, 3, 1], stride)
    }

    fn pool(mut self) -> Self {
        let window = self.window(2, 2);
        self.layer(Op::Pool { kind: PoolKind::Max, size: [2; 2], window, activation: Activation::NONE }, &[])
    }

    /// Adds the input.
    fn skip(self) -> Self {
        let input = self.tensors[0];
        self.layer(ADD, &[input])
    }

    pub fn finish(self) -> Graph {
        self.graph.finish(&self.tensors[self.tensors.len() - 1..]).unwrap()
    }
}

/// It widens the image to six times its size, and then shrinks it.
fn bottleneck(dtype: DType) -> Graph {
    Stack::new(dtype, [23, 13, 4]).conv(24, 1, 1).depthwise(2).conv(8, 1, 1).pool().finish()
}

fn residual(dtype: DType) -> Graph {
    Stack::new(dtype, [32, 12, 8]).conv(8, 3, 1).conv(8, 3, 1).skip().finish()
}

fn for_ram(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    options.optimize = Optimize::Ram;
    change(&mut options);
    options
}

fn check(graph: &Graph, board: &Board, sources: &Sources) -> Outcome {
    let module = Toolchain::new(board.target(), options()).build(sources).unwrap();
    let mut bench = Bench::new(board);
    bench.cores = sources.manifest.cores;
    bench.check(graph, &module, &inputs_of(graph), &[]).unwrap()
}

#[test]
fn chains_give_the_same_bits_in_much_less_ram_on_each_kind_of_core() {
    let cases = [
        ("cortex-m4", DType::Int8, 1),
        ("stm32f746zg", DType::Int16, 1),
        ("cortex-m0", DType::Int8, 1),
        ("cortex-m55", DType::Int8, 1),
        ("rv32-cluster", DType::Int8, 3),
    ];
    for (name, dtype, cores) in cases {
        for graph in [bottleneck(dtype), residual(dtype)] {
            let board = board(name);
            let [fast, small] = [Optimize::Speed, Optimize::Ram].map(|goal| {
                let options = for_ram(|options| (options.optimize, options.cores) = (goal, cores));
                let sources = generate(&graph, &board, &options).unwrap();
                assert_eq!(sources.techniques.contains(&Technique::ChainedRows), goal == Optimize::Ram, "{name}");
                check(&graph, &board, &sources)
            });
            assert_eq!((fast.run.verdict, small.run.verdict), (Verdict::Pass, Verdict::Pass), "{name}");
            assert_eq!(fast.outputs, small.outputs);
            let [before, after] = [fast, small].map(|outcome| outcome.run.memory.arena_bytes);
            assert!(after < before * 3 / 4, "{name}: {after} against {before}");
        }
    }
}

#[test]
fn a_layer_that_stays_a_step_of_its_own_still_writes_over_its_input_unless_that_is_kept() {
    let board = board("cortex-m4");
    for (dtype, no_fuse) in [(DType::Int8, true), (DType::Float32, false)] {
        let graph = Stack::new(dtype, [32, 12, 8]).depthwise(1).depthwise(1).finish();
        let image = graph[graph.inputs()[0]].tensor_type.bytes() as u64;
        for (keep_inputs, images) in [(false, 1), (true, 2)] {
            let options = for_ram(|options| (options.no_fuse, options.keep_inputs) = (no_fuse, keep_inputs));
            let sources = generate(&graph, &board, &options).unwrap();
            assert!(sources.techniques.contains(&Technique::DelayedRows) && sources.manifest.steps.len() == 2);
            let run = check(&graph, &board, &sources).run;
            assert_eq!((run.verdict, run.memory.arena_bytes / image), (Verdict::Pass, images));
        }
    }
}

/// The RAM that a model takes under each goal, where it passes.
fn ram_for_speed_and_ram(graph: &Graph) -> [u64; 2] {
    let board = board("cortex-m4");
    [Options::default(), for_ram(|_| {})].map(|options| {
        let run = check(graph, &board, &generate(graph, &board, &options).unwrap()).run;
        assert_eq!(run.verdict, Verdict::Pass);
        run.memory.ram_bytes
    })
}

#[test]
fn a_tall_window_gets_taller_bands() {
    let graph = Stack::new(DType::Int8, [64, 16, 4]).conv(4, 9, 1).conv(4, 9, 1).finish();
    let [fast, small] = ram_for_speed_and_ram(&graph);
    assert!(small < fast * 4 / 5, "{small} against {fast}");
}

#[test]
fn no_chain_counts_on_writing_over_an_input_that_it_also_reads_as_a_view() {
    let mut stack = Stack::new(DType::Int8, [32, 16, 8]);
    let (x, flat) = (stack.tensors[0], Op::Reshape { shape: vec![1, 32, 8, 16] });
    let view = stack.graph.node("view", flat, &[x], scaled(0.05, 0)).unwrap();
    let view = stack.graph.node("view", Op::Reshape { shape: vec![1, 32, 16, 8] }, &[view], scaled(0.05, 0)).unwrap();
    let [fast, small] = ram_for_speed_and_ram(&stack.conv(8, 3, 1).layer(ADD, &[view]).finish());
    assert!(small <= fast, "{small} against {fast}");
}

#[test]
fn a_wrong_result_or_a_stray_store_in_a_chain_is_caught() {
    let (graph, board) = (residual(DType::Int8), board("cortex-m4"));
    let with = |statement| {
        let mut sources = generate(&graph, &board, &for_ram(|_| {})).unwrap();
        append(&mut sources, 0, statement);
        check(&graph, &board, &sources).run
    };
    let mismatch = with("output[37] ^= 1;").mismatch.unwrap();
    assert_eq!((mismatch.comparison, mismatch.differing), (Comparison::Step, 1));
    assert!(mismatch.to_string().contains("fuses `layer 1`, `layer 2`, `layer 3`"), "{mismatch}");
    assert_eq!(with("((volatile int8_t *)ledge0)[-1] = 0;").fault.unwrap().kind, FaultKind::OutOfBoundsWrite);
}
