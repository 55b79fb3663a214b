//! Turns what the bench found into a case's outcome.

use microrig_golden::report::{Comparison, Run};
use microrig_runtime::{Array, TensorType, files};
use microrig_sim::FaultKind;

use crate::{Failure, Outcome};

/// The outcome of code that was run, with the operators and types of its layers as coverage.
pub(crate) fn judge(checked: &microrig_golden::Outcome) -> Outcome {
    let failure = failure(&checked.run);
    let covered = checked
        .run
        .layers
        .iter()
        .flat_map(|layer| [format!("operator:{}", layer.op), format!("type:{}", element_type(&layer.tensor_type))]);
    Outcome {
        reached_oracle: true,
        digest: failure.as_ref().map_or_else(|| digest(&checked.outputs), |failure| failure.signature.clone()),
        coverage: covered.collect(),
        failure,
    }
}

/// A report stores a layer's type in the notation that [`TensorType`] reads.
fn element_type(tensor_type: &str) -> String {
    tensor_type.parse().map(|own: TensorType| own.dtype.to_string()).unwrap_or_default()
}

/// Which NaN comes of two is for the compiler to choose, so all count as one.
fn digest(outputs: &[Array]) -> String {
    let mut bytes = Vec::new();
    for output in outputs {
        for (stored, number) in output.bytes().chunks(output.dtype().bytes()).zip(output.values()) {
            bytes.extend(if number.is_nan() { b"NaN" } else { stored });
        }
    }
    files::sha256(&bytes)
}

fn failure(run: &Run) -> Option<Failure> {
    let layer = run.layers.last().filter(|layer| layer.verdict == run.verdict);
    let layer = layer.map(|layer| format!(" in {} {}", element_type(&layer.tensor_type), layer.op));
    if let Some(fault) = &run.fault {
        // A generated function's name and lines differ from one graph to the next. Nor does it matter where in its loop
        // a function was stopped.
        let is_telling = run.layers.is_empty() && fault.kind != FaultKind::InstructionLimit;
        let line = if is_telling { fault.source.as_ref().or(fault.function.as_ref()) } else { None };
        let place = layer.or(line.map(|line| format!(" at {line}"))).unwrap_or_default();
        return Some(Failure::new(format!("{}{place}", fault.kind), fault.to_string()));
    }
    let mismatch = run.mismatch.as_ref()?;
    let signature = match mismatch.comparison {
        Comparison::Step => format!("mismatch{}", layer.unwrap_or_default()),
        Comparison::Placement => format!("a result depends on its address{}", layer.unwrap_or_default()),
        Comparison::Overwritten => "a tensor is overwritten while it is needed".into(),
        Comparison::Entry => "the entry function differs from its steps".into(),
        _ => "an output differs from the reference".into(),
    };
    Some(Failure::new(signature, mismatch.to_string()))
}
