//! Why a model could not be compiled.

use crate::plan::{Refusal, Violation};

/// Why a model could not be compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is unreadable, damaged or unsupported, or does not link.
    #[error(transparent)]
    Runtime(#[from] microrig_runtime::Error),
    /// A model's file cannot be read as it was asked to be. Another choice is the remedy.
    #[error("{file}: {problem}")]
    #[non_exhaustive]
    Choice {
        /// The file's path.
        file: String,
        /// What is wrong, and what to do.
        problem: String,
        /// What to choose otherwise.
        #[doc(hidden)]
        choice: Choice,
    },
    /// A graph breaks a rule of one of its operators, or a limit.
    #[error("{0}")]
    InvalidGraph(String),
    /// A pool makes no sense for the board, or the pools are too small for the model.
    #[error("{0}")]
    Pools(String),
    /// The checker refused a user's memory plan.
    #[error("the memory plan is refused: {0}")]
    Plan(Box<Violation>),
    /// The machine lacks a program.
    #[error("cannot run `{program}`: {cause}; {remedy}")]
    MissingTool {
        /// The program.
        program: String,
        /// Why it did not run.
        cause: String,
        /// What to install.
        remedy: String,
    },
    /// The cross compiler refused a file or a flag.
    #[error("`{program}` failed on {file}:\n{output}")]
    Compilation {
        /// The compiler.
        program: String,
        /// What it was given.
        file: String,
        /// What it printed.
        output: String,
    },
    /// One of the compiler's own checkers refused what an earlier stage made.
    #[error("a bug in microrig's compiler: {0}; please report it with the model")]
    Bug(String),
}

/// What a user chooses about reading a model. A program can say how that choice is made there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// An input's shape.
    Shape,
    /// One of a model's signatures.
    Signature,
    /// The files of its inputs' values.
    Inputs,
}

impl Error {
    /// Why the memory plan could not be made.
    pub(crate) fn of_placement(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Pools(problem) => Self::Pools(problem),
            Refusal::UsersPlan(violation) => Self::Plan(violation),
            Refusal::OurPlan(violation) => Self::Bug(violation.to_string()),
            Refusal::TooLarge(bytes) => {
                Self::InvalidGraph(format!("the model's arena of {bytes} bytes is past the limit of 1 GiB"))
            }
        }
    }
}
