//! A tolerance of the user's own.

use serde::{Deserialize, Serialize};

/// A tolerance of the user's own: an element passes if `|actual - expected| <= absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// The part that grows with the expected value.
    pub relative: f64,
    /// The part that does not.
    pub absolute: f64,
}

impl Tolerance {
    /// How far from this value an element may be.
    pub(crate) fn around(self, expected: f64) -> f64 {
        self.absolute + self.relative * expected.abs()
    }
}
