//! The `import` target: mutated models, C arrays, tensor files of each format, labels and board files. Each must give
//! a result that works, or an error.

mod data;
mod generator;
mod oracle;

use std::time::Duration;

use arbitrary::Unstructured;
use microrig_runtime::TensorType;
use serde::{Deserialize, Serialize};

use crate::support::mutant::Mutant;
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes the readers of models, tensor files and board files.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImportTarget;

/// The reader's error, if it refuses the file.
type Refusal = Option<String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    format: Format,
    file: Mutant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    Model,
    /// Before its edits, the file has this type, and its elements count up from 0 in C order.
    Tensor(TensorType),
    Board,
    /// A model as C source.
    CArray,
    /// A file for a model's input.
    Data(data::Data),
    /// The names of this many classes.
    Labels(usize),
}

impl Format {
    fn file_name(&self) -> &'static str {
        match self {
            Self::Model => "mutant.tflite",
            Self::Tensor(_) => "mutant.npy",
            Self::Board => "mutant.toml",
            Self::CArray => "mutant.cc",
            Self::Data(data) => data.file_name(),
            Self::Labels(_) => "mutant.txt",
        }
    }
}

impl Target for ImportTarget {
    type Case = Input;

    const BATCH: usize = 50;
    const BYTES: usize = 256;
    const PATIENCE: Duration = Duration::from_secs(20);
    const MEMORY_BYTES: u64 = 512 << 20;

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Input> {
        generator::input(own)
    }

    fn run(&self, cases: &[Input]) -> Result<Vec<Outcome>, Error> {
        Ok(cases.iter().map(|input| Trace::of(|trace| oracle::check(input, trace))).collect())
    }

    fn simplifications(&self, input: &Input) -> Vec<Input> {
        input.file.simplifications().map(|file| Input { format: input.format.clone(), file }).collect()
    }

    fn size(&self, input: &Input) -> (usize, &'static str) {
        (input.file.edits.len(), "edit")
    }

    fn attachments(&self, input: &Input) -> Vec<(String, Vec<u8>)> {
        let file = input.file.bytes();
        let file = if let Format::Data(data) = &input.format { data.bytes(&file) } else { file };
        vec![(input.format.file_name().into(), file)]
    }
}
