//! The folder of `--output-dir`. Its `.npy` files look just like anyone's answers, so a receipt says which are ours.

use std::fs;
use std::path::{Path, PathBuf};

use microrig::{Array, Error, npy};
use microrig_runtime::{Receipt, Replace, files};

use super::identity::{Identity, resolved};

const RECEIPT: &str = ".outputs.sha256";

pub struct TensorFolder<'a>(&'a Path);

fn name_of(index: usize) -> String {
    format!("output_{index}.npy")
}

fn index_of(path: &Path) -> Option<usize> {
    let name = path.file_name()?.to_str()?;
    let index = name.strip_prefix("output_")?.strip_suffix(".npy")?.parse().ok()?;
    (name == name_of(index)).then_some(index)
}

impl<'a> TensorFolder<'a> {
    pub fn at(path: &'a Path) -> Self {
        Self(path)
    }

    /// The indices of the outputs that are there.
    fn present(&self) -> Vec<usize> {
        let entries = fs::read_dir(self.0).into_iter().flatten().flatten();
        let mut indices: Vec<_> = entries.filter_map(|entry| index_of(&entry.path())).collect();
        indices.sort();
        indices
    }

    fn path_of(&self, index: usize) -> PathBuf {
        self.0.join(name_of(index))
    }

    /// Whether a file is one of the outputs there, or would be.
    pub fn has_place_for(&self, file: &Path) -> bool {
        let identity = Identity::of(file);
        let indices = self.present().into_iter().chain(index_of(&resolved(file)));
        indices.map(|index| self.path_of(index)).any(|place| Identity::of(&place) == identity)
    }

    fn is_anothers(&self, index: usize, receipt: &Receipt) -> bool {
        self.path_of(index).is_file() && !receipt.covers(&name_of(index))
    }

    fn refusal(&self, index: usize) -> Error {
        Error::NotOurs {
            file: self.path_of(index).display().to_string(),
            problem: "microrig has no record of writing this, or it has changed since; name another folder".into(),
        }
    }

    /// Refuses before a run what is sure to be refused after it. A folder with no receipt may be from an earlier
    /// release, and will do if it turns out to hold these very outputs.
    pub fn check(&self) -> Result<(), Error> {
        let receipt = Receipt::read(self.0, RECEIPT);
        if !receipt.is_empty() && self.is_anothers(0, &receipt) { Err(self.refusal(0)) } else { Ok(()) }
    }

    /// Writes the outputs, and removes any further ones of an earlier run. It gives those that were not ours to remove.
    pub fn write(&self, outputs: &[Array], replace: Replace) -> Result<Vec<PathBuf>, Error> {
        fs::create_dir_all(self.0)
            .map_err(|error| Error::file(self.0, format_args!("cannot make the output folder: {error}")))?;
        let mut receipt = Receipt::read(self.0, RECEIPT);
        let mut kept = self.present();
        kept.retain(|index| replace == Replace::OnlyOurs && self.is_anothers(*index, &receipt));

        let mut due = Vec::new();
        for (index, output) in outputs.iter().enumerate() {
            let bytes = npy::encode(output);
            if !kept.contains(&index) {
                receipt.add(&name_of(index), &bytes);
                due.push((index, bytes));
            } else if fs::read(self.path_of(index)).ok() != Some(bytes) {
                return Err(self.refusal(index));
            }
        }
        // Until the end the receipt has both the old and the new, so that a kill leaves no file of ours off it.
        receipt.write()?;
        let mut due = due.into_iter();
        let first = due.next();
        if let Some((index, bytes)) = &first {
            files::write(self.path_of(*index), bytes)?;
        }
        // An earlier run's outputs must not pass for this one's, even if this one is cut short.
        for index in self.present() {
            let path = self.path_of(index);
            if path.is_file() && !kept.contains(&index) && first.as_ref().is_none_or(|(first, _)| *first != index) {
                fs::remove_file(&path)
                    .map_err(|error| Error::file(&path, format_args!("cannot remove this earlier output: {error}")))?;
            }
        }
        for (index, bytes) in due {
            files::write(self.path_of(index), &bytes)?;
        }
        receipt.forget_what_is_gone();
        receipt.write()?;
        Ok(kept.into_iter().filter(|index| *index >= outputs.len()).map(|index| self.path_of(index)).collect())
    }
}
