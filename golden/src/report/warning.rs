//! Why a check that passed may prove less than it seems to.

use std::fmt;

use microrig_sim::support::text::one_line;
use serde::{Deserialize, Serialize};

/// Why a tensor tests little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WarningKind {
    /// All its elements are the same.
    Constant,
    /// It is a quantized input that spans only a few steps, as pixels from 0 to 1 do where 0 to 255 is meant.
    Narrow,
    /// Nearly all are at its lowest or its highest value.
    Saturated,
    /// Nearly all are NaN or infinite.
    NotFinite,
}

/// A place where a check's inputs stop exercising the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// What is wrong there.
    pub kind: WarningKind,
    /// The input, or the layer's output.
    pub tensor: String,
    /// The same in words.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "warning: {}", one_line(&self.message))
    }
}

impl Warning {
    pub(crate) fn new(kind: WarningKind, tensor: &str, message: String) -> Self {
        Self { kind, tensor: tensor.into(), message }
    }
}
