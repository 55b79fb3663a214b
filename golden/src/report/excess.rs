//! A cost that is over its budget, or has grown since a baseline, with the layers to look at.

use std::fmt;

use microrig_sim::support::text::one_line;
use microrig_sim::support::{counted, grouped};
use serde::{Deserialize, Serialize};

use super::{Cost, Layer};

/// How many layers the text names. The report has all that grew.
const SHOWN_LAYERS: usize = 5;

/// What a cost is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Limit {
    /// A number of the user's.
    Budget,
    /// The same run in an earlier report.
    Baseline,
}

/// A cost that is above its limit. Its first line of text is a summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Excess {
    /// Which cost.
    pub cost: Cost,
    /// Which kind of limit.
    pub limit: Limit,
    /// The budget, or the baseline's figure.
    pub allowed: u64,
    /// This run's figure.
    pub actual: u64,
    /// The layers that grew, by most first; or for a budget, the costliest.
    pub layers: Vec<LayerCost>,
    /// Sentences on what else changed, such as a section's size or the toolchain.
    pub notes: Vec<String>,
}

/// One layer's part in an [`Excess`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayerCost {
    /// Its output's name in the model file.
    pub tensor: String,
    /// Its operator.
    pub op: String,
    /// Its figure in the baseline. Null for a budget, and for a layer that the baseline lacks.
    pub before: Option<u64>,
    /// Its figure in this run.
    pub actual: u64,
}

impl LayerCost {
    pub(crate) fn of(layer: &Layer, cost: Cost) -> Option<Self> {
        Some(Self { tensor: layer.tensor.clone(), op: layer.op.clone(), before: None, actual: cost.of_layer(layer)? })
    }
}

/// Such as "+120, +1.5%".
fn rise(before: u64, after: u64) -> String {
    let more = after.saturating_sub(before);
    match more as f64 * 100.0 / before as f64 {
        share if before > 0 && share >= 0.05 => format!("+{}, +{share:.1}%", grouped(more)),
        _ => format!("+{}", grouped(more)),
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = self.cost.amount(self.actual);
        let allowed = grouped(self.allowed);
        let more = rise(self.allowed, self.actual);
        match self.limit {
            Limit::Budget => write!(f, "over budget: {amount}, and the budget is {allowed} ({more})")?,
            Limit::Baseline => write!(f, "grew: {amount}, and the baseline has {allowed} ({more})")?,
        }
        for LayerCost { tensor, op, before, actual } in self.layers.iter().take(SHOWN_LAYERS) {
            let figure = match (self.limit, *before) {
                (Limit::Budget, _) => format!("takes {}", grouped(*actual)),
                (_, Some(before)) => {
                    format!("grew from {} to {} ({})", grouped(before), grouped(*actual), rise(before, *actual))
                }
                (_, None) => format!("is new, and takes {}", grouped(*actual)),
            };
            write!(f, "\n  --> layer `{}` ({op}) {figure}", one_line(tensor))?;
        }
        if let more @ 1.. = self.layers.len().saturating_sub(SHOWN_LAYERS) {
            write!(f, "\n   = the JSON report has {} more", counted(more as u64, "layer"))?;
        }
        for note in &self.notes {
            write!(f, "\n   = {}", one_line(note))?;
        }
        Ok(())
    }
}
