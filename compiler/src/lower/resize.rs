//! Bilinear resizing. Integers are weighed in 1,024ths along each axis, unless they are rounded in floats.

use microrig_runtime::DType;

use super::Lowering;
use super::fixed_point::{dequantize, finish, quantize};
use super::kernels::{SHIFT_HALF_UP, SHIFT_ROUNDING};
use crate::graph::{Activation, Rounding};
use crate::loops::{Axis, Builder, Expr};

pub(super) fn resize(step: &mut Lowering, positions: &[Vec<f32>; 2]) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let (&[batch, height, width, channels], &[_, rows, columns, _]) = (source.shape(), result.shape()) else {
        unreachable!("the graph's images have four axes")
    };
    let is_float = source.dtype().is_float() || step.graph.rounding() == Rounding::Float;
    let tables = [(0, "rows", "row_weights"), (1, "columns", "column_weights")].map(|(axis, starts, weights)| {
        let floors: Vec<_> = positions[axis].iter().map(|at| at.floor()).collect();
        let weight = |at: &f32| if is_float { at.fract() } else { (at.fract() * 1024.0).round() };
        let weights_of: Vec<_> = positions[axis].iter().map(weight).collect();
        let dtype = if is_float { DType::Float32 } else { DType::Int16 };
        (step.table(starts, DType::Int32, &floors), step.table(weights, dtype, &weights_of))
    });
    // The two cells that a coordinate lies between, and the weight of the second.
    let neighbours = |f: &mut Builder, axis: usize, at: &Expr, [first, second, weight]: [&str; 3]| {
        let first = f.value(first, tables[axis].0.at(at));
        let second = f.value(second, (&first + 1).min([height, width][axis] - 1));
        ([first, second], f.value(weight, tables[axis].1.at(at)))
    };
    let whole = if is_float { Expr::Float(1.0) } else { Expr::Int(1024) };
    let mix = |[first, second]: [Expr; 2], weight: &Expr| first * (&whole - weight) + second * weight;
    let shift = if step.graph.rounding() == Rounding::Single { &SHIFT_HALF_UP } else { &SHIFT_ROUNDING };
    let axes = [("n", batch), ("y", rows), ("x", columns), ("channel", channels)];
    let parts = step.f.divide_each(axes.map(|(name, size)| (name, Axis::new(size, 20))));
    step.f.each("n", &parts[0], |f, n| {
        f.each("out_y", &parts[1], |f, y| {
            let (lines, down) = neighbours(f, 0, &y, ["top", "bottom", "down"]);
            f.each("out_x", &parts[2], |f, x| {
                let (sides, across) = neighbours(f, 1, &x, ["left", "right", "across"]);
                f.each("channel", &parts[3], |f, channel| {
                    let cell =
                        |line: &Expr, side: Expr| input.at(((&n * height + line) * width + side) * channels + &channel);
                    let value = if is_float && source.quantization.is_some() {
                        // Ties are common, so the terms are those of ONNX Runtime, in its order.
                        let share =
                            |weight: &Expr, side: usize| if side == 0 { &whole - weight } else { weight.clone() };
                        let terms = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(line, side): (usize, usize)| {
                            let real =
                                dequantize(cell(&lines[line], sides[side].clone()) - source.zero_point(), source);
                            share(&across, side) * share(&down, line) * real
                        });
                        let [a, b, c, d] = terms;
                        finish(quantize(Rounding::Float, a + b + c + d, result), Activation::NONE, result)
                    } else {
                        mix(lines.map(|line| mix(sides.clone().map(|side| cell(&line, side)), &across)), &down)
                    };
                    let at = ((&n * rows + &y) * columns + x) * channels + &channel;
                    f.store(output, at, if is_float { value } else { shift.call([value, 20.into()]) });
                });
            });
        });
    });
}
