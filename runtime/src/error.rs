//! Errors of ours or of our caller's. What guest code did wrong is a [`Fault`] instead.

use std::fmt::Display;
use std::path::Path;

use microrig_sim::support::{counted, grouped};
use microrig_sim::{DeviceError, FaultKind};

use crate::{Fault, Section, symbol};

/// Why the runtime could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A file is unreadable, unwritable, damaged or unsupported.
    #[error("{file}: {problem}")]
    File {
        /// Its path or name.
        file: String,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// An output would replace a file that microrig did not make, or that has been edited since.
    #[error("{file}: {problem}")]
    NotOurs {
        /// The file, or its folder.
        file: String,
        /// Why it is kept, and what to do.
        problem: String,
    },
    /// An argument makes no sense.
    #[error("{0}")]
    Usage(String),
    /// A module is built for another board than the one chosen.
    #[error("{problem}")]
    WrongBoard {
        /// What does not suit, and what to do.
        problem: String,
        /// The name of the board that it is built for.
        board: String,
    },
    /// A module's work is divided among another number of cores.
    #[error(
        "module `{module}` is built for {}, and cannot run on {}; run it on {built_for}, or build it from its model for {asked}",
        counted((*.built_for).into(), "core"), counted((*.asked).into(), "core")
    )]
    WrongCores {
        /// Its name.
        module: String,
        /// The number that it needs.
        built_for: u32,
        /// The number that it was given.
        asked: u32,
    },
    /// The arguments of a call are not those that the function's debug information gives it.
    #[error("the arguments do not match the prototype of `{function}`: {problem}")]
    WrongArguments {
        /// Its name.
        function: String,
        /// Which argument is wrong, and what to pass.
        problem: String,
    },
    /// No object or library defines these symbols.
    #[error("undefined symbols; add the files or libraries that define them:{}", list_undefined(.0))]
    Undefined(Vec<(String, String)>),
    /// A module has no function of this name.
    #[error("there is no function `{name}`; {}", list_functions(.functions))]
    NoFunction {
        /// The name asked for.
        name: String,
        /// The functions that it has.
        functions: Vec<String>,
    },
    /// The sections asked for exceed the board's memory.
    #[error(
        "this needs {} bytes of {memory}, and the board has {}: {} too few",
        grouped(*.needed), grouped(*.available), grouped(.needed - .available)
    )]
    DoesNotFit {
        /// Which memory, such as `flash` or `RAM`.
        memory: &'static str,
        /// The bytes needed.
        needed: u64,
        /// The bytes that the board has.
        available: u64,
    },
    /// A section has no gap large enough.
    #[error(
        "the {section} section has no room for {} bytes; its largest gap is {}, of {} in all",
        grouped(*.needed), grouped(*.largest_gap), grouped(*.capacity)
    )]
    OutOfMemory {
        /// The section.
        section: Section,
        /// The bytes asked for.
        needed: u64,
        /// The largest free block.
        largest_gap: u64,
        /// The section's size.
        capacity: u64,
    },
    /// The session was closed.
    #[error("the session is closed; open a new one")]
    Closed,
    /// The function's module was unloaded.
    #[error("the module was unloaded; load it again")]
    Unloaded,
    /// A tensor or function belongs to another session.
    #[error("`{0}` belongs to another session; use only one session's objects in a call")]
    ForeignObject(String),
    /// The progress callback asked to stop.
    #[error("the call was cancelled")]
    Cancelled,
}

fn list_undefined(symbols: &[(String, String)]) -> String {
    let mut list: String =
        symbols.iter().map(|(name, user)| format!("\n  {} (used in {user})", symbol::readable(name))).collect();
    let is_of_the_layout = |name: &str| {
        matches!(name, "_sbrk" | "end" | "_end") || name.starts_with("__start_") || name.starts_with("__stop_")
    };
    if symbols.iter().any(|(name, _)| is_of_the_layout(name)) {
        list += "\nthe C library's own heap and the bounds of sections come from a linker script; link the program \
                 yourself, and give its .elf";
    }
    list
}

fn list_functions(functions: &[String]) -> String {
    const SHOWN: usize = 12;
    match functions.len() {
        0 => "a function must be global (not `static`) to be called".into(),
        count if count <= SHOWN => format!("the global functions are {}", functions.join(", ")),
        count => format!("the {count} global functions include {}", functions[..SHOWN].join(", ")),
    }
}

impl Error {
    /// A problem with a file.
    #[doc(hidden)]
    pub fn file(path: impl AsRef<Path>, problem: impl Display) -> Self {
        Self::File { file: path.as_ref().display().to_string(), problem: problem.to_string() }
    }
}

/// Why a call did not return.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The code on the device did something wrong. The session still works.
    #[error("{0}")]
    Fault(Box<Fault>),
    /// The call could not be made.
    #[error(transparent)]
    Error(#[from] Error),
}

impl CallError {
    /// Counts a lack of device memory as the `does-not-fit` fault, as a verdict does.
    pub fn into_fault(self) -> Result<Box<Fault>, Error> {
        match self {
            Self::Fault(fault) => Ok(fault),
            Self::Error(error @ (Error::DoesNotFit { .. } | Error::OutOfMemory { .. })) => {
                Ok(Box::new(Fault::new(FaultKind::DoesNotFit, error.to_string())))
            }
            Self::Error(error) => Err(error),
        }
    }

    pub(crate) fn map_fault(mut self, change: impl FnOnce(&mut Fault)) -> Self {
        if let Self::Fault(fault) = &mut self {
            change(fault);
        }
        self
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

impl From<DeviceError> for CallError {
    fn from(error: DeviceError) -> Self {
        Self::Error(error.into())
    }
}
