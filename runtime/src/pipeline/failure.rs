//! The failure of one stage of a running pipeline.

use std::fmt;

use crate::CallError;

/// What stopped a stage.
#[derive(Debug)]
#[non_exhaustive]
pub struct StageFailure {
    /// The stage's name.
    pub stage: String,
    /// The item that it was working on, counted from 0. There is none if it could not be loaded.
    pub item: Option<u64>,
    /// The fault, or the error.
    pub cause: CallError,
}

impl fmt::Display for StageFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.item {
            Some(item) => write!(f, "stage `{}` failed on item {item}: {}", self.stage, self.cause),
            None => write!(f, "stage `{}` cannot start: {}", self.stage, self.cause),
        }
    }
}
