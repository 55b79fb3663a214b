//! The comparisons, in the order of the table in docs/checking.md. Each is a pure function of the evidence, which gives
//! the first wrong element, or nothing. Where several would fail, the earlier names the cause and the later its effect.

use std::borrow::Borrow;

use microrig_runtime::Array;

use super::difference::{first_difference, is_within};
use super::evidence::{DeviceEvidence, OutputEvidence, Pair, SecondRun, StepEvidence, StepOutput, Stepped, Yardstick};
use crate::report::{Comparison, Mismatch};

/// The first finding among a module's runs on the device.
pub(super) fn device(evidence: &DeviceEvidence) -> Option<Mismatch> {
    reset(&evidence.resets).or_else(|| evidence.wrong_step.clone()).or_else(|| second_run(&evidence.second_run))
}

/// The first finding in one step.
pub(super) fn one_step(evidence: &StepEvidence) -> Option<Mismatch> {
    overwritten(&evidence.needed).or_else(|| step(&evidence.outputs)).or_else(|| placement(&evidence.outputs))
}

/// The first finding among the entry function's outputs.
pub(super) fn outputs(evidence: &OutputEvidence) -> Option<Mismatch> {
    whole(evidence).or_else(|| entry(evidence.stepped?, evidence.actual)).or_else(|| expect(evidence))
}

/// Each state has its first value after a reset.
fn reset(states: &[Pair]) -> Option<Mismatch> {
    first_change(Comparison::Reset, states)
}

/// Each tensor that is still needed holds what its producer wrote.
pub(super) fn overwritten(needed: &[Pair<&Array>]) -> Option<Mismatch> {
    first_change(Comparison::Overwritten, needed)
}

/// A step's outputs are the reference's on that step's own inputs, within that one layer's bounds.
fn step(outputs: &[StepOutput]) -> Option<Mismatch> {
    outputs.iter().find_map(|output| {
        let reference = output.reference.as_ref()?;
        let tolerance = reference.tolerance.as_deref();
        first_difference(Comparison::Step, &output.name, &reference.value, &output.actual, tolerance)
    })
}

/// A step gives the same on the arena as between guards.
fn placement(outputs: &[StepOutput]) -> Option<Mismatch> {
    outputs.iter().find_map(|output| {
        first_difference(Comparison::Placement, &output.name, output.guarded.as_ref()?, &output.actual, None)
    })
}

/// A second run starts from what the model remembers, and from nothing else.
fn second_run(run: &SecondRun) -> Option<Mismatch> {
    match run {
        SecondRun::Skipped => None,
        SecondRun::Stateful(results) => first_change(Comparison::SecondRun, results),
        SecondRun::Stateless(outputs) => {
            let explanation = "the first run gave that from the same inputs, and the model has no state; \
                               look for a static or global variable that a run does not set afresh";
            let mismatch = first_change(Comparison::SecondRun, outputs)?;
            Some(Mismatch { explanation: Some(explanation.into()), ..mismatch })
        }
    }
}

/// The outputs are those of the reference, run from end to end.
fn whole(evidence: &OutputEvidence) -> Option<Mismatch> {
    first_miss(Comparison::Whole, &evidence.whole, evidence.actual)
}

/// The outputs are just what the steps gave one by one.
pub(super) fn entry(stepped: &Stepped, actual: &[Array]) -> Option<Mismatch> {
    let mut outputs = stepped.outputs.iter().zip(actual);
    outputs.find_map(|((name, expected), actual)| first_difference(Comparison::Entry, name, expected, actual, None))
}

/// The outputs are the user's.
fn expect(evidence: &OutputEvidence) -> Option<Mismatch> {
    first_miss(Comparison::Expect, &evidence.expect, evidence.actual)
}

fn first_change<T: Borrow<Array>>(comparison: Comparison, pairs: &[Pair<T>]) -> Option<Mismatch> {
    pairs.iter().find_map(|pair| first_difference(comparison, &pair.name, pair.expected.borrow(), &pair.actual, None))
}

fn first_miss(comparison: Comparison, yardsticks: &[Yardstick], outputs: &[Array]) -> Option<Mismatch> {
    yardsticks.iter().find_map(|yardstick| {
        let actual = &outputs[yardstick.output];
        if yardstick.retraced.as_ref().is_some_and(|retraced| is_within(retraced, actual, None)) {
            return None;
        }
        first_difference(comparison, yardstick.name, yardstick.values, actual, yardstick.tolerance.as_deref())
    })
}

#[cfg(test)]
mod tests;
