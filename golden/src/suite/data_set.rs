//! A data set: a folder of `input_K` and `output_K` files.

use std::path::{Path, PathBuf};

use microrig_runtime::{Array, Error};
use microrig_sim::support::counted;

use super::folders::{as_text, names_in};
use crate::tensors::Slot;
use crate::{SettingNames, npy};

/// How the folder of each of a case's data sets starts.
pub(super) const PREFIX: &str = "test_data_set_";

/// The files of one inference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataSet {
    folder: PathBuf,
    /// In the model's order.
    pub inputs: Vec<String>,
    /// The right outputs, in the same.
    pub answers: Vec<String>,
}

/// The K of a name such as `input_K.npy`.
pub(super) fn position(name: &str, role: &str) -> Option<usize> {
    name.strip_prefix(role)?.strip_prefix('_')?.split_once('.')?.0.parse().ok()
}

impl DataSet {
    /// Lists a folder. A tensor file that would go unused is an error, since it was surely meant to count.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let names = names_in(folder)?;
        as_text(folder)?;
        let is_stray = |name: &&String| {
            let is_tensor = [".npy", ".npz", ".pb"].iter().any(|extension| name.ends_with(extension));
            (is_tensor || name.starts_with("input") || name.starts_with("output"))
                && position(name, "input").or(position(name, "output")).is_none()
        };
        if let Some(name) = names.iter().find(is_stray) {
            return Err(Error::file(
                folder.join(name),
                "this would go unused; name it like input_0.npy or output_0.npy",
            ));
        }
        let files = |role: &str| {
            let mut own: Vec<_> = names.iter().filter_map(|name| Some((position(name, role)?, name))).collect();
            own.sort();
            let file = |(wanted, (position, name)): (usize, &(usize, &String))| match folder.join(name) {
                _ if *position > wanted => {
                    Err(Error::file(folder, format_args!("it has {name}, but no {role}_{wanted}; add that")))
                }
                path if *position < wanted => {
                    Err(Error::file(path, format_args!("{} is that {role} too; remove one", own[wanted - 1].1)))
                }
                path if !path.is_file() => Err(Error::file(path, "this is not an ordinary file; replace it")),
                path => Ok(path.display().to_string()),
            };
            own.iter().enumerate().map(file).collect::<Result<Vec<_>, _>>()
        };
        Ok(Self { folder: folder.into(), inputs: files("input")?, answers: files("output")? })
    }

    /// Fails unless it has just one file for each of a model's inputs and outputs. One that is to be recorded has no
    /// answers yet, and may have no inputs.
    pub fn fit(&self, inputs: &[Slot], outputs: &[Slot], records: bool, names: &SettingNames) -> Result<(), Error> {
        if !records || !self.inputs.is_empty() {
            self.fit_files("input", &self.inputs, inputs, "add it")?;
        }
        match self.answers.first() {
            None if records => Ok(()),
            Some(answer) if records => Err(Error::file(answer, "recording would replace this answer; remove it first")),
            _ => {
                let remedy = format!("add it, or record the answers with {}", names.update);
                self.fit_files("output", &self.answers, outputs, &remedy)
            }
        }
    }

    /// Writes the answers of one that has none, and its inputs too if it has none of those.
    pub fn record(&self, inputs: &[Array], outputs: &[Array]) -> Result<(), Error> {
        for (role, files, values) in [("input", &self.inputs, inputs), ("output", &self.answers, outputs)] {
            if files.is_empty() {
                for (index, value) in values.iter().enumerate() {
                    npy::write(self.folder.join(format!("{role}_{index}.npy")), value)?;
                }
            }
        }
        Ok(())
    }

    fn fit_files(&self, role: &str, files: &[String], slots: &[Slot], remedy: &str) -> Result<(), Error> {
        match (files.get(slots.len()), slots.get(files.len())) {
            (Some(extra), _) => {
                let own = counted(slots.len() as u64, role);
                Err(Error::file(extra, format_args!("the model has only {own}; remove this file")))
            }
            (_, Some(Slot { name, .. })) => {
                let problem = format!("it has no {role}_{} for the model's {role} `{name}`; {remedy}", files.len());
                Err(Error::file(&self.folder, problem))
            }
            _ => Ok(()),
        }
    }
}
