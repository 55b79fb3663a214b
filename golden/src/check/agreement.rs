//! What comparisons that held have proved: the tolerance that each used, and whether it could have failed at all.

use microrig_runtime::Array;

use super::difference::{allowed, distance};
use super::end_to_end::EndToEnd;
use super::evidence::{OutputEvidence, Yardstick};
use crate::report::{Agreement, Comparison, Run, ToleranceSource, Verdict, WarningKind};
use crate::setting_names::SettingNames;

/// Enters in a run what its outputs were held to, and what that leaves untested. If it leaves everything, the run could
/// not be tested. Inputs that are themselves NaN or infinite are taken as a test of just that.
pub(super) fn record(run: &mut Run, reference: &EndToEnd, evidence: &OutputEvidence, names: &SettingNames) {
    let whole = evidence.whole.iter().map(|yardstick| (Comparison::Whole, yardstick));
    let expect = evidence.expect.iter().map(|yardstick| (Comparison::Expect, yardstick));
    let mut has_compared_a_number = false;
    for (comparison, yardstick) in whole.chain(expect) {
        let agreement = measure(comparison, yardstick, &evidence.actual[yardstick.output]);
        let zero = reference.graph[reference.graph.outputs()[yardstick.output]].zero_point();
        let name = yardstick.name;
        if agreement.finite == 0 {
            run.add_caveat(format!("output `{name}` is all NaN or infinite, so comparing it proved nothing"));
        } else if yardstick.source != ToleranceSource::Steps && passes_for_zeros(yardstick, zero.into()) {
            run.add_caveat(format!("the tolerance of output `{name}` is so wide that zeros would compare equal to it"));
        }
        has_compared_a_number |= agreement.finite > 0;
        if agreement.largest_tolerance > 0.0 || agreement.largest_error > 0.0 {
            run.agreements.push(agreement);
        }
    }
    // A later layer may turn NaN back into a number, which is then the same for any weights.
    if run.caveats.is_empty()
        && let Some(warning) = reference.warnings.iter().find(|warning| warning.kind == WarningKind::NotFinite)
    {
        run.add_caveat(format!("{}, so little was compared", warning.message));
    }

    let are_inputs_finite = || reference.inputs.iter().flat_map(Array::values).all(f64::is_finite);
    if !has_compared_a_number && are_inputs_finite() {
        run.verdict = Verdict::Error;
        run.caveats.clear();
        run.error = Some(format!(
            "nothing was compared, since every output is NaN or infinite on these inputs; give {} values that suit the \
             model",
            names.inputs
        ));
    }
}

fn finite_positions(values: &Array) -> impl Iterator<Item = usize> + Clone {
    (0..values.tensor_type().elements()).filter(|position| values.value(*position).is_finite())
}

fn measure(comparison: Comparison, yardstick: &Yardstick, actual: &Array) -> Agreement {
    let finite = finite_positions(yardstick.values);
    let errors = finite.clone().map(|position| distance(yardstick.values, actual, position));
    let bounds = finite.clone().map(|position| allowed(yardstick.tolerance.as_deref(), position));
    // JSON has no infinity.
    let stored = |number: Option<f64>| (number.unwrap_or(0.0) as f32).min(f32::MAX);
    Agreement {
        comparison,
        tensor: yardstick.name.into(),
        elements: actual.tensor_type().elements(),
        finite: finite.count(),
        largest_error: stored(errors.reduce(f64::max)),
        least_tolerance: stored(bounds.clone().reduce(f64::min)),
        largest_tolerance: stored(bounds.reduce(f64::max)),
        source: yardstick.source,
    }
}

/// Whether code that only wrote zeros would pass, though the right values are not zeros.
fn passes_for_zeros(yardstick: &Yardstick, zero: f64) -> bool {
    let mut sizes = yardstick.values.values().map(|value| (value - zero).abs()).enumerate();
    sizes.clone().any(|(_, size)| size > 0.0)
        && sizes.all(|(position, size)| size <= allowed(yardstick.tolerance.as_deref(), position))
}
