//! Bilinear resizing, one axis after the other.

use microrig_compiler::graph::{Activation, Rounding, Tensor};
use ndarray::{Array1, ArrayD, Axis};

use super::integer::{steps, stored};
use super::{Computed, Operand};

/// Integers that are dequantized, weighed corner by corner and quantized, with every operation rounded.
fn in_single_precision(input: &Operand, positions: &[Vec<f32>; 2], output: &Tensor) -> Computed {
    let image = input.real();
    let neighbours = |axis: usize, index: usize| {
        let at = positions[axis - 1][index];
        [(at as usize, 1.0 - at % 1.0), ((at as usize + 1).min(image.shape()[axis] - 1), at % 1.0)]
    };
    let values = ArrayD::from_shape_fn(output.shape(), |at| {
        let corners = neighbours(1, at[1]).into_iter().flat_map(|row| neighbours(2, at[2]).map(|column| (row, column)));
        let terms = corners.map(|((y, down), (x, across))| across * down * image[[at[0], y, x, at[3]]] as f32);
        steps(terms.sum::<f32>().into(), Rounding::Float, output)
    });
    Computed::exact(values).map(stored(Activation::NONE, output))
}

pub(super) fn resize(input: &Operand, positions: &[Vec<f32>; 2], output: &Tensor) -> Computed {
    if !input.is_float() && input.rounds_in_floats() {
        return in_single_precision(input, positions, output);
    }
    let along = |image: ArrayD<f64>, axis: usize| {
        let positions = &positions[axis - 1];
        let last = image.shape()[axis] - 1;
        let cells = |past: usize| {
            image.select(Axis(axis), &positions.iter().map(|at| last.min(*at as usize + past)).collect::<Vec<_>>())
        };
        let mut weights: Array1<f64> = positions.iter().map(|at| f64::from(*at) % 1.0).collect();
        if !input.is_float() {
            weights = (weights * 1024.0).round() / 1024.0;
        }
        let weights = (axis..3).fold(weights.into_dyn(), |weights, _| weights.insert_axis(Axis(1)));
        cells(0) * (1.0 - &weights) + cells(1) * &weights
    };
    let resized = |image: ArrayD<f64>| along(along(image, 2), 1);
    let values = resized(input.values.clone());
    match input.rounding {
        _ if input.is_float() => Computed::within_of(8.0, &resized(input.values.abs()), values),
        Rounding::Single => Computed::exact((values + 0.5).floor()),
        _ => Computed::exact(values.round()),
    }
}
