//! How the cost of `microrig check` grows with a model's depth: 2,000 layers against 200, from import to verdict, as
//! ratios within this run. The cross compiler is counted, and its cache is empty. Then the planner alone.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cli/support.rs"]
mod support;
#[allow(dead_code, reason = "the importer's tests use the rest")]
#[path = "../../compiler/tests/compiler/tflite.rs"]
mod tflite;
#[path = "common/usage.rs"]
mod usage;

use std::time::Instant;

use microrig::plan::{self, Problem, Request};

use crate::support::Desk;
use crate::tflite::Field::Int;
use crate::tflite::{FLOAT32, Model};

const LAYERS: [usize; 2] = [200, 2000];
const BOARDS: [&str; 2] = ["cortex-m4", "rv32imc"];
const TARGET: f64 = 15.0;

const ADD: i32 = 0;
const CONCATENATION: i32 = 2;
const CONV_2D: i32 = 3;
const FULLY_CONNECTED: i32 = 9;

/// Small weights of both signs, so that values neither vanish nor overflow along the model.
fn weights(model: &mut Model, shape: &[i32], seed: i32) -> i32 {
    let weight = |index: i32| ((index * 37 + seed) % 19 - 9) as f32 / 256.0;
    let bits: Vec<_> = (0..shape.iter().product()).map(|index| weight(index).to_bits() as i32).collect();
    model.constant(FLOAT32, shape, &bits)
}

fn layer(model: &mut Model, code: i32, inputs: &[i32], options: &[tflite::Field]) -> i32 {
    let output = model.tensor("layer", FLOAT32, &[]);
    model.operator(code, inputs, output, options)
}

fn convolution(model: &mut Model, x: i32) -> i32 {
    let (kernel, bias) = (weights(model, &[4, 3, 3, 4], x), weights(model, &[4], x));
    // The type of its options, then same padding, strides of 1, and ReLU.
    layer(model, CONV_2D, &[x, kernel, bias], &[Int(1), Int(0), Int(1), Int(1), Int(1)])
}

fn dense(model: &mut Model, x: i32, [from, to]: [i32; 2]) -> i32 {
    let (matrix, bias) = (weights(model, &[to, from], x), weights(model, &[to], x));
    layer(model, FULLY_CONNECTED, &[x, matrix, bias], &[])
}

/// Blocks of three convolutions and a sum, all alike. Few tensors are live together.
fn residual(layers: usize) -> Vec<u8> {
    let mut model = Model::default();
    let input = model.tensor("x", FLOAT32, &[1, 4, 4, 4]);
    let output = (0..layers / 4).fold(input, |skip, _| {
        let branch = (0..3).fold(skip, |x, _| convolution(&mut model, x));
        layer(&mut model, ADD, &[skip, branch], &[])
    });
    model.finish(&[input], &[output])
}

/// Dense layers of many widths, with skips nested as in a U-Net. A third of all tensors are live together.
fn nested(layers: usize) -> Vec<u8> {
    let mut model = Model::default();
    let width = |level: usize| 5 + (level * 7 % 23) as i32;
    let mut levels = vec![model.tensor("x", FLOAT32, &[1, width(0)])];
    for level in 0..layers / 3 {
        levels.push(dense(&mut model, levels[level], [width(level), width(level + 1)]));
    }
    let output = (0..layers / 3).rev().fold(levels[layers / 3], |x, level| {
        let up = dense(&mut model, x, [width(level + 1), width(level)]);
        layer(&mut model, ADD, &[levels[level], up], &[])
    });
    model.finish(&levels[..1], &[output])
}

/// A chain whose every layer is joined into the output, as an unrolled recurrent layer's steps are.
fn unrolled(layers: usize) -> Vec<u8> {
    const JOINED: usize = 50;
    let mut model = Model::default();
    let mut steps = vec![model.tensor("x", FLOAT32, &[1, 8])];
    for step in 0..layers - layers / JOINED - 1 {
        steps.push(dense(&mut model, steps[step], [8, 8]));
    }
    // All are live until the end, but one operator takes at most 1,024 operands.
    let parts: Vec<_> =
        steps[1..].chunks(JOINED).map(|part| layer(&mut model, CONCATENATION, part, &[Int(0)])).collect();
    let output = layer(&mut model, CONCATENATION, &parts, &[Int(0)]);
    model.finish(&steps[..1], &[output])
}

/// The CPU seconds and peak MiB of one check.
fn cost(file: &[u8], board: &str) -> [f64; 2] {
    let desk = Desk::new();
    desk.write("net.tflite", file);
    usage::measure(&desk.path(""), &format!("microrig check net.tflite --board {board}")).0
}

/// The best seconds to plan and check buffers of uneven sizes and lifetimes, and the plan's size over its lower bound.
fn planning(buffers: usize, longest: usize) -> [f64; 2] {
    let request = |step: usize| {
        let noise = (step as u64).wrapping_pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24;
        Request::new(&step.to_string(), 1 + noise % 4096, 4, step..=step + 1 + (noise >> 12) as usize % longest)
    };
    let (problem, mut best, mut bytes) = (Problem::new((0..buffers).map(request).collect()), f64::INFINITY, 0);
    for _ in 0..5 {
        let start = Instant::now();
        let found = plan::search(&problem);
        plan::check(&problem, &found).unwrap();
        (best, bytes) = (best.min(start.elapsed().as_secs_f64()), found.bytes());
    }
    [best, bytes as f64 / problem.lower_bound() as f64]
}

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let shapes = [("residual", residual as fn(usize) -> Vec<u8>), ("nested", nested), ("unrolled", unrolled)];
    println!("{} layers against {}; the target is at most {TARGET}x\n", LAYERS[1], LAYERS[0]);
    for (shape, make) in shapes {
        for board in BOARDS.into_iter().filter(|board| format!("{shape} {board}").contains(&wanted)) {
            let [[short_time, short_memory], [time, memory]] = LAYERS.map(|layers| cost(&make(layers), board));
            println!(
                "{shape:9} {board:10} CPU time {:5.1}x ({time:.2} s against {short_time:.2} s)   \
                 memory {:4.1}x ({memory:.0} MiB against {short_memory:.0} MiB)",
                time / short_time,
                memory / short_memory
            );
        }
    }
    println!("\nplanning ten times as many buffers\n");
    for (lifetimes, longest) in [("short", 8), ("long", usize::MAX)] {
        let sizes = [200, 2000, 20_000];
        let costs = sizes.map(|buffers| planning(buffers, longest.min(buffers)));
        for (buffers, pair) in sizes[1..].iter().zip(costs.windows(2)) {
            let ([fewer, _], [time, excess]) = (pair[0], pair[1]);
            println!(
                "{lifetimes:5} lives, {buffers:5} buffers: {:4.1}x ({:.0} ms), at {excess:.3} of the lower bound",
                time / fewer,
                time * 1e3
            );
        }
    }
}
