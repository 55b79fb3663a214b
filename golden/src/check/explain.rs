//! Why outside values may honestly differ from ours: another rounding of integers, a place where we differ on purpose,
//! or a float that jumped.

use microrig_compiler::graph::{Graph, Node, Op, Rounding};
use microrig_runtime::{Array, Error};

use super::difference::{distance, is_within};
use super::drift::{Drift, Jumps};
use super::end_to_end::EndToEnd;
use super::evidence::OutputEvidence;
use super::gather::bounds_around;
use crate::bench::Bench;
use crate::reference;
use crate::report::{Comparison, Mismatch};

impl Bench {
    /// The likely cause of a mismatch with expected values, or with other compilers' code, in a sentence.
    pub(super) fn explain(
        &self,
        mismatch: &Mismatch,
        reference: &EndToEnd,
        evidence: &OutputEvidence,
    ) -> Result<Option<String>, Error> {
        let (yardsticks, outside): (_, Vec<_>) = match mismatch.comparison {
            Comparison::Whole if evidence.stepped.is_none() => {
                (&evidence.whole, evidence.actual.iter().enumerate().collect())
            }
            Comparison::Expect => {
                (&evidence.expect, evidence.expect.iter().map(|given| (given.output, given.values)).collect())
            }
            _ => return Ok(None),
        };
        if let Some(sentence) = self.other_arithmetic(reference, &outside)? {
            return Ok(Some(sentence));
        }
        let Some(missed) = yardsticks.iter().find(|yardstick| yardstick.name == mismatch.tensor) else {
            return Ok(None);
        };
        if let Some(sentence) = reference.graph.deliberate_difference(missed.output) {
            return Ok(Some(sentence));
        }
        self.jump(reference, missed.output, missed.values, &evidence.actual[missed.output])
    }

    /// How the reference could round to give all these outputs, each with its position, if it can.
    fn other_arithmetic(&self, reference: &EndToEnd, outside: &[(usize, &Array)]) -> Result<Option<String>, Error> {
        let EndToEnd { graph, inputs, .. } = reference;
        let rounding_name = self.names.rounding;
        let tolerance_name = self.names.absolute_tolerance;
        if !graph.nodes().iter().any(|node| graph[node.output].quantization.is_some()) {
            let sentence = format!(
                "the model has float layers with int8 weights, and LiteRT quantizes their inputs as it runs; if these \
                 are its answers, allow for that with {tolerance_name}"
            );
            return Ok(graph.nodes().iter().any(|node| is_hybrid(graph, node)).then_some(sentence));
        }
        let gives_them = |rounding_of: &dyn Fn(&Node) -> Rounding| {
            let ours = reference::run_rounded(graph, inputs, rounding_of, |_, _| Ok(()))?;
            Ok::<_, Error>(outside.iter().all(|&(output, theirs)| {
                let given = self.tolerance.map(|tolerance| bounds_around(theirs, tolerance));
                is_within(theirs, &ours[output].value, given.as_deref().or(ours[output].tolerance.as_deref()))
            }))
        };
        // If the model's own rounding gives them, the fault is on the device.
        let own = graph.rounding();
        if gives_them(&|_| own)? {
            return Ok(None);
        }
        for rounding in Rounding::ALL {
            if rounding != own && gives_them(&|_| rounding)? {
                return Ok(Some(format!(
                    "{rounding} rounding gives these values, where this check used {own}; use `{rounding_name} {rounding}`"
                )));
            }
        }
        let as_litert =
            |node: &Node| if matches!(node.op, Op::Dense { .. }) { Rounding::Single } else { Rounding::Double };
        let sentence = format!(
            "rounding dense layers once and the others twice gives these values, as LiteRT's reference kernels do; take \
             the answers from TFLite Micro, or allow for it with {tolerance_name}"
        );
        Ok(gives_them(&as_litert)?.then_some(sentence))
    }

    /// Says so if every wrong element of an output is one that a jump, as of a floor, could move so far.
    fn jump(
        &self,
        reference: &EndToEnd,
        output: usize,
        right: &Array,
        actual: &Array,
    ) -> Result<Option<String>, Error> {
        if reference.jumps.is_empty() {
            return Ok(None);
        }
        let tolerance = Drift::new(reference, Jumps::Free).tolerance(output, right, actual)?;
        if !is_within(right, actual, tolerance.as_deref()) {
            return Ok(None);
        }
        let distances = (0..right.tensor_type().elements()).map(|position| distance(right, actual, position));
        Ok(Some(format!(
            "the model makes whole numbers from floats, and some lie so near an edge that honest rounding may move this \
             output that far, by up to {:.2e}; if that is acceptable, allow it with {}",
            distances.fold(0.0, f64::max),
            self.names.absolute_tolerance
        )))
    }
}

/// Whether a layer has float results and integer weights.
fn is_hybrid(graph: &Graph, node: &Node) -> bool {
    node.op.has_weights() && graph[node.output].dtype().is_float() && !graph[node.inputs[1]].dtype().is_float()
}
