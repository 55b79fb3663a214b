//! Why something could not be checked. What a check finds wrong is a [`Run`](crate::report::Run)'s verdict instead.

use std::fmt::Display;
use std::path::Path;

use microrig_runtime::TensorType;
use microrig_runtime::manifest::Scaling;

/// Why something could not be checked, read or recorded.
///
/// What the `microrig` crate exports returns the runtime's error, into which this one converts.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A device failed, or a file cannot be used.
    #[error(transparent)]
    Runtime(#[from] microrig_runtime::Error),
    /// A module, or the values that were given, do not have the types of a model's inputs or outputs.
    #[error("the {end} of model `{model}` are {}, but {whose} are {}", list(.model_types), list(.other_types))]
    WrongTypes {
        /// The model's name.
        model: String,
        /// `inputs` or `outputs`.
        end: &'static str,
        /// The model's types there.
        model_types: Vec<TensorType>,
        /// What has the other types, such as `the module's`.
        whose: &'static str,
        /// Those types.
        other_types: Vec<TensorType>,
    },
    /// A module's integers stand for other numbers than its model's do.
    #[error(
        "`{tensor}` of model `{model}` has {}, but the module's has {}; build the module again from this model",
        describe(.in_model), describe(.in_module)
    )]
    WrongScale {
        /// The model's name.
        model: String,
        /// The input or output.
        tensor: String,
        /// Its scale in the model.
        in_model: Option<Scaling>,
        /// Its scale in the module.
        in_module: Option<Scaling>,
    },
    /// A module's steps or states are not those of the model that it is checked against.
    #[error("the module is not of model `{model}`: {difference}; build it from this model")]
    ForeignModule {
        /// The model's name.
        model: String,
        /// The first difference.
        difference: String,
    },
    /// Two `NAME=FILE` words name one tensor.
    #[error("{setting} names `{tensor}` twice")]
    NamedTwice {
        /// What gave the words.
        setting: &'static str,
        /// The name.
        tensor: String,
    },
    /// A `NAME=FILE` word names no tensor.
    #[error("{setting} {word}: the model has no `{name}` there; use one of {}", quoted(.known))]
    UnknownTensor {
        /// What gave the word.
        setting: &'static str,
        /// The word.
        word: String,
        /// The name in it.
        name: String,
        /// The names that it could have.
        known: Vec<String>,
    },
    /// There are more files than tensors.
    #[error("{setting} is given {files} times, but the model has only {}", quoted(.known))]
    TooManyFiles {
        /// What gave the files.
        setting: &'static str,
        /// How many.
        files: usize,
        /// The tensors' names.
        known: Vec<String>,
    },
    /// A file is given to a model that takes none.
    #[error("the model has no tensor to give {0} to")]
    NoTensor(String),
    /// Images are to be prepared in some way, and there are none.
    #[error("the settings for images do nothing, as no {setting} is a PNG or JPEG file")]
    NoImage {
        /// What gave the inputs.
        setting: &'static str,
    },
    /// A pipeline was to be profiled or debugged.
    #[error("a profile or a debugger follows one device; run one stage's module")]
    SeveralDevices,
}

impl Error {
    /// A problem with a file.
    pub fn file(path: impl AsRef<Path>, problem: impl Display) -> Self {
        microrig_runtime::Error::file(path, problem).into()
    }
}

impl From<Error> for microrig_runtime::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Runtime(error) => error,
            other => Self::Usage(other.to_string()),
        }
    }
}

/// A short list of names, for a message.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    shown.join(", ") + if names.next().is_some() { "..." } else { "" }
}

fn list(types: &[TensorType]) -> String {
    types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn describe(scaling: &Option<Scaling>) -> String {
    match scaling {
        Some(Scaling { scale, zero_point }) => format!("scale {scale} and zero point {zero_point}"),
        None => "no scale".into(),
    }
}
