//! Compares tensors, and works out how far a whole model's floats may honestly drift.

use std::collections::BTreeMap;

use microrig_compiler::graph::{Graph, Op, TensorId};
use microrig_runtime::{Array, Error};
use microrig_sim::support::Random;
use serde::{Deserialize, Serialize};

use crate::reference::{self, Expected};
use crate::report::{Comparison, Mismatch, Number, Pattern, Warning};
use crate::weak_inputs::WeakInputs;

/// How many perturbed runs of the reference measure the drift.
const DRIFT_RUNS: u64 = 3;
/// How far past the largest drift seen an output may be.
const DRIFT_MARGIN: f64 = 4.0;

/// A tolerance of the user's own: an element passes if `|actual - expected| <= absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// The part that grows with the expected value.
    pub relative: f64,
    /// The part that does not.
    pub absolute: f64,
}

/// The first element of `actual` that is further from `expected` than `allowed` gives for its position and value.
/// The two have the same type.
pub(crate) fn first_difference(
    comparison: Comparison,
    tensor: &str,
    expected: &Array,
    actual: &Array,
    allowed: impl Fn(usize, f64) -> f64,
) -> Option<Mismatch> {
    let is_wrong = |&position: &usize| {
        let (expected, actual) = (expected.value(position), actual.value(position));
        let is_same = expected == actual || expected.is_nan() && actual.is_nan();
        // A tolerance that is not finite would pass anything.
        let is_near =
            allowed(position, expected).is_finite() && (expected - actual).abs() <= allowed(position, expected);
        !is_same && !is_near
    };
    let elements = expected.tensor_type().elements();
    let wrong: Vec<_> = (0..elements).filter(is_wrong).collect();
    let first = *wrong.first()?;
    Some(Mismatch {
        comparison,
        tensor: tensor.into(),
        layer: None,
        op: None,
        explanation: None,
        fused: Vec::new(),
        index: expected.tensor_type().index_of(first),
        expected: Number::at(expected, first),
        actual: Number::at(actual, first),
        tolerance: Some(allowed(first, expected.value(first)) as f32)
            .filter(|allowed| allowed.is_finite())
            .unwrap_or(0.0),
        differing: wrong.len(),
        elements,
        pattern: Some(Pattern::new(expected.shape(), &wrong)),
    })
}

/// The first element that differs at all.
pub(crate) fn first_change(comparison: Comparison, tensor: &str, expected: &Array, actual: &Array) -> Option<Mismatch> {
    if expected == actual { None } else { first_difference(comparison, tensor, expected, actual, |_, _| 0.0) }
}

impl Expected {
    pub(crate) fn allowed(&self, position: usize) -> f64 {
        self.tolerance.as_ref().map_or(0.0, |tolerance| tolerance[position])
    }
}

/// A whole model's right outputs for some inputs.
pub(crate) struct Whole<'a> {
    graph: &'a Graph,
    inputs: &'a [Array],
    pub outputs: Vec<Expected>,
    pub warnings: Vec<Warning>,
    /// The integers that are made from floats, but for quantized outputs.
    tipping: BTreeMap<TensorId, Array>,
    /// For each output, how far rounding in earlier layers may move it: while those integers stay as they are, and if
    /// they may tip over. Each is worked out only if it is needed.
    drifts: [Option<Vec<f64>>; 2],
}

impl<'a> Whole<'a> {
    pub fn new(graph: &'a Graph, inputs: &'a [Array]) -> Result<Self, Error> {
        let mut exercise = WeakInputs::new(graph, inputs);
        let mut tipping = BTreeMap::new();
        let outputs = reference::run_with(graph, inputs, |node, result| {
            exercise.see(node, &result.value);
            let only_rounds = matches!(node.op, Op::Map(_)) && graph.outputs().contains(&node.output);
            if graph[node.inputs[0]].dtype().is_float() && !result.value.dtype().is_float() && !only_rounds {
                tipping.insert(node.output, result.value.clone());
            }
        })?;
        Ok(Self { graph, inputs, outputs, warnings: exercise.warnings, tipping, drifts: [None, None] })
    }

    fn drift(&mut self, index: usize, may_tip: bool) -> Result<f64, Error> {
        let slot = usize::from(may_tip && !self.tipping.is_empty());
        let drift = self.drifts[slot].take().map_or_else(|| self.measure_drift(slot == 1), Ok)?;
        Ok(self.drifts[slot].insert(drift)[index])
    }

    /// Says so if an output's difference from outside values may only be that of integers which tipped over.
    pub fn excuse(&mut self, index: usize, expected: &Array, actual: &Array) -> Result<Option<String>, Error> {
        if self.tipping.is_empty() {
            return Ok(None);
        }
        let drift = self.drift(index, true)?;
        let is_within = first_difference(Comparison::Expect, "", expected, actual, |_, _| drift).is_none();
        Ok(is_within.then(|| {
            format!(
                "the model quantizes floats inside, so honest rounding may move this output by about {drift:.2e}; if \
                 that is acceptable, allow it with --atol"
            )
        }))
    }

    /// Compares an output with `expected`, within the user's tolerance or else our own. Ours allows for integers that
    /// tip over only if `may_tip`: that can be wide, so it is for outputs whose every step has been checked.
    pub fn compare(
        &mut self,
        comparison: Comparison,
        index: usize,
        expected: &Array,
        actual: &Array,
        own: Option<Tolerance>,
        may_tip: bool,
    ) -> Result<Option<Mismatch>, Error> {
        let name = &self.graph[self.graph.outputs()[index]].name;
        if let Some(Tolerance { relative, absolute }) = own {
            return Ok(first_difference(comparison, name, expected, actual, |_, value| {
                absolute + relative * value.abs()
            }));
        }
        let within = |whole: &Self, drift: f64| {
            first_difference(comparison, name, expected, actual, |position, _| {
                whole.outputs[index].allowed(position) + drift
            })
        };
        if within(self, 0.0).is_none() {
            return Ok(None);
        }
        let drift = self.drift(index, may_tip)?;
        Ok(within(self, drift))
    }

    /// Whether the reference gives just this output if each layer rounds its floats as the device's did, where that is
    /// within the layer's own bound. The drift is only a sample, and may miss the rounding that tips an integer over.
    pub fn is_due_to_rounding(
        &self,
        index: usize,
        actual: &Array,
        floats: &BTreeMap<String, Array>,
    ) -> Result<bool, Error> {
        let mut unseen: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        let retraced = reference::run_with(self.graph, self.inputs, |node, result| {
            crate::fused::inherit(node, result, |id| unseen.get(&id).map(Vec::as_slice));
            let name = &self.graph[node.output].name;
            let is_honest = |rounded: &&Array| {
                first_difference(Comparison::Step, name, &result.value, rounded, |position, _| result.allowed(position))
                    .is_none()
            };
            if let Some(rounded) = floats.get(name).filter(is_honest) {
                result.value = rounded.clone();
            } else if !floats.contains_key(name) {
                unseen.extend(result.tolerance.clone().map(|tolerance| (node.output, tolerance)));
            }
        })?;
        Ok(first_change(Comparison::Whole, "", &retraced[index].value, actual).is_none())
    }

    /// Runs the reference again with every float moved by its own tolerance, up or down, and sees how far each
    /// output moves. In a model of integers nothing does.
    fn measure_drift(&self, may_tip: bool) -> Result<Vec<f64>, Error> {
        let mut drift = vec![0.0f64; self.outputs.len()];
        let has_floats = self.graph.nodes().iter().any(|node| self.graph[node.output].dtype().is_float());
        for seed in (0..DRIFT_RUNS).filter(|_| has_floats) {
            let mut random = Random::new(seed);
            let perturbed = reference::run_with(self.graph, self.inputs, |node, result| {
                if let Some(held) = self.tipping.get(&node.output).filter(|_| !may_tip) {
                    result.value = held.clone();
                }
                let Some(tolerance) = &result.tolerance else { return };
                let moved = result
                    .value
                    .values()
                    // A result that was infinite before an activation held it is exact, whatever its bound says.
                    .zip(tolerance.iter().map(|bound| if bound.is_finite() { *bound } else { 0.0 }))
                    .map(|(value, bound)| value + bound.copysign(random.signed_unit()));
                result.value = Array::from_values(result.value.dtype(), result.value.shape(), moved)
                    .expect("the shape is unchanged");
            })?;
            for ((drift, plain), moved) in drift.iter_mut().zip(&self.outputs).zip(perturbed) {
                let distances = plain
                    .value
                    .values()
                    .zip(moved.value.values())
                    .map(|(a, b)| (a - b).abs())
                    .filter(|distance| distance.is_finite());
                // An integer that a float's rounding tipped over moves by whole steps, and needs no margin.
                let margin = if plain.value.dtype().is_float() { DRIFT_MARGIN } else { 1.0 };
                *drift = drift.max(margin * distances.fold(0.0, f64::max));
            }
        }
        Ok(drift)
    }
}
