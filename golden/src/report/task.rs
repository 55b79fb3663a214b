//! What a report says of an RTOS's task.

use serde::{Deserialize, Serialize};

/// A task of a program that runs FreeRTOS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its name. Tasks that share a name share an entry.
    pub name: String,
    /// The most of its own stack that it took in this run.
    pub stack_peak_bytes: u64,
}
