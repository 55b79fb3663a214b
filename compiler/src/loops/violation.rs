//! What the loop IR's verifier can find wrong.

use super::Type;

/// How a function is malformed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Violation {
    #[error("`{0}` is used outside its declaration")]
    OutOfScope(String),
    #[error("{place} has the type {actual:?}, not {expected:?}")]
    WrongType { place: String, expected: Type, actual: Type },
    #[error("`{kernel}` is called with {given} arguments")]
    WrongArgumentCount { kernel: &'static str, given: usize },
    #[error("`{0}` is written, but is read-only")]
    ReadOnly(String),
    #[error("`{buffer}` has {elements} elements, but is accessed at {index}")]
    OutOfBounds { buffer: String, index: i64, elements: usize },
    #[error("{0} is in a loop or a branch that the cores may take differently")]
    NotByAllCores(&'static str),
    #[error("an all-reduce has groups of {group} of {cores} cores, {terms} terms, and {combined} combined values")]
    MalformedAllReduce { group: usize, cores: usize, terms: usize, combined: usize },
}
