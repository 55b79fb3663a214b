//! How close an output came to its right values, and how close it had to be.

use std::fmt;

use microrig_sim::support::text::one_line;
use serde::{Deserialize, Serialize};

use super::Comparison;

/// Where an output's tolerance comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ToleranceSource {
    /// Every step was held to its own bounds, on its own inputs. The tolerance is that of the last.
    Steps,
    /// Each element has its last layer's bound, and its drift: what rounding in earlier layers may add.
    Rounding,
    /// The user gave it.
    Given,
}

/// An output that passed a comparison in which it did not have to be exact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agreement {
    /// [`Comparison::Whole`] or [`Comparison::Expect`].
    pub comparison: Comparison,
    /// The output.
    pub tensor: String,
    /// How many elements it has.
    pub elements: usize,
    /// How many of their right values are neither NaN nor infinite.
    pub finite: usize,
    /// The furthest that one of those is from its right value.
    pub largest_error: f32,
    /// The least that one of them was allowed.
    pub least_tolerance: f32,
    /// The most that one of them was allowed.
    pub largest_tolerance: f32,
    /// Where that comes from.
    pub source: ToleranceSource,
}

/// A whole number as it is, since it counts an integer's steps, and any other to two digits.
fn short(number: f32) -> String {
    if number.fract() == 0.0 && number < 1e6 { number.to_string() } else { format!("{number:.1e}") }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let right = if self.comparison == Comparison::Expect { "the expected values" } else { "the reference" };
        let tensor = one_line(&self.tensor);
        if self.largest_error == 0.0 {
            write!(f, "`{tensor}` equals {right}; ")?;
        } else {
            write!(f, "`{tensor}` is within {} of {right}; ", short(self.largest_error))?;
        }
        let least = short(self.least_tolerance);
        let largest = short(self.largest_tolerance);
        let range = if least == largest { least } else { format!("{least} to {largest}") };
        match self.source {
            // The last layer's bound says nothing of an error that earlier steps account for.
            ToleranceSource::Steps if self.largest_error > self.largest_tolerance => {
                f.write_str("that is rounding, which every step kept within its own bounds")
            }
            ToleranceSource::Steps => {
                write!(f, "every step kept within its own bounds, which for the last are {range}")
            }
            ToleranceSource::Rounding => write!(f, "rounding allows {range}"),
            ToleranceSource::Given => write!(f, "the given tolerance allows {range}"),
        }
    }
}
