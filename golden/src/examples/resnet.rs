//! ResNet-18 in `int8`, with batch normalisation folded away and seeded weights.
//!
//! Each layer's weights are scaled as in He's initialisation, so that activations neither die out nor saturate, and a
//! fault in any layer still shows in the last.

use microrig_compiler::Error;
use microrig_compiler::graph::{
    Activation, BinaryKind, Graph, GraphBuilder, Op, PoolKind, Quantization, ReduceKind, TensorId, Window,
};
use microrig_runtime::{Array, DType, TensorType};
use microrig_sim::support::Random;

/// The standard deviation of integers drawn evenly from -127 to 127.
const WEIGHT_SPREAD: f32 = 73.6;
/// Activations have a spread of 1 to 3, so this scale covers them with few clipped.
const ACTIVATION_SCALE: f32 = 1.0 / 16.0;

struct Network {
    graph: GraphBuilder,
    random: Random,
}

pub(super) fn resnet18() -> Result<Graph, Error> {
    let mut net = Network { graph: GraphBuilder::new("resnet18"), random: Random::new(18) };
    let image = net.graph.input(
        "image",
        TensorType::new(DType::Int8, &[1, 224, 224, 3]),
        Some(Quantization::per_tensor(1.0 / 74.0, 0)),
    )?;
    let stem = net.conv("conv1", image, 64, 7, 2, Activation::RELU)?;
    let window = Window { stride: [2, 2], dilation: [1, 1], padding: [[1, 1]; 2] };
    let pool = Op::Pool { kind: PoolKind::Max, size: [3, 3], window, activation: Activation::NONE };
    let mut x = net.graph.node("maxpool", pool, &[stem], quantization(Activation::RELU))?;
    for (stage, channels) in (1..).zip([64, 128, 256, 512]) {
        for block in 0..2 {
            x =
                net.block(&format!("layer{stage}.{block}"), x, channels, if stage > 1 && block == 0 { 2 } else { 1 })?;
        }
    }
    let mean = Op::Reduce { kind: ReduceKind::Mean, axes: vec![1, 2], keep_dims: false };
    let features = net.graph.node("avgpool", mean, &[x], quantization(Activation::RELU))?;
    let operands = net.operands("fc", features, &[1000, 512], 1.0)?;
    let logits = net.graph.node(
        "logits",
        Op::Dense { keep_dims: false, activation: Activation::NONE },
        &operands,
        quantization(Activation::NONE),
    )?;
    net.graph.finish(&[logits])
}

fn quantization(activation: Activation) -> Option<Quantization> {
    Some(Quantization::per_tensor(ACTIVATION_SCALE, if activation == Activation::RELU { -128 } else { 0 }))
}

impl Network {
    fn block(&mut self, name: &str, input: TensorId, channels: usize, stride: usize) -> Result<TensorId, Error> {
        let first = self.conv(&format!("{name}.conv1"), input, channels, 3, stride, Activation::RELU)?;
        let second = self.conv(&format!("{name}.conv2"), first, channels, 3, 1, Activation::NONE)?;
        let skip = if stride == 1 {
            input
        } else {
            self.conv(&format!("{name}.downsample"), input, channels, 1, stride, Activation::NONE)?
        };
        let add = Op::Binary { kind: BinaryKind::Add, activation: Activation::RELU };
        self.graph.node(&format!("{name}.add"), add, &[second, skip], quantization(Activation::RELU))
    }

    fn conv(
        &mut self,
        name: &str,
        input: TensorId,
        channels: usize,
        size: usize,
        stride: usize,
        activation: Activation,
    ) -> Result<TensorId, Error> {
        // A rectifier halves a signal's power, and a residual sum adds two signals' together.
        let gain = if activation == Activation::RELU { 2.0 } else { 0.8 };
        let operands = self.operands(name, input, &[channels, size, size, self.graph[input].shape()[3]], gain)?;
        let window = Window { stride: [stride; 2], dilation: [1, 1], padding: [[size / 2; 2]; 2] };
        self.graph.node(name, Op::Conv { window, groups: 1, activation }, &operands, quantization(activation))
    }

    /// The input, with weights that multiply its power by about `gain`, and a small bias.
    fn operands(&mut self, name: &str, input: TensorId, shape: &[usize], gain: f32) -> Result<[TensorId; 3], Error> {
        let channels = shape[0];
        let fan_in = shape[1..].iter().product::<usize>();
        let scale = (gain / fan_in as f32).sqrt() / WEIGHT_SPREAD;
        let scales = (0..channels).map(|_| scale * (1.0 + self.random.signed_unit() as f32 / 4.0)).collect();
        let weights = Array::from_values(
            DType::Int8,
            shape,
            (0..channels * fan_in).map(|_| (self.random.signed_unit() * 127.0).round()),
        )?;
        let bias_unit = 0.25 / f64::from(self.graph[input].scale(0) * scale);
        let bias = Array::from_values(
            DType::Int32,
            &[channels],
            (0..channels).map(|_| self.random.signed_unit() * bias_unit),
        )?;
        let weights =
            self.graph.constant(&format!("{name}.weight"), weights, Some(Quantization::per_channel(scales)))?;
        Ok([input, weights, self.graph.constant(&format!("{name}.bias"), bias, None)?])
    }
}
