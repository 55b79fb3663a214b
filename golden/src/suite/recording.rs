//! New answers for a case. They are made beside its data sets, and each folder then takes its place in one step.

use std::fs;
use std::path::{Path, PathBuf};

use microrig_runtime::{Error, Receipt, Replace, files};
use tempfile::TempDir;

use super::case::{Contents, FACTS};
use super::data_set::position;
use super::folders::{name_of, names_in, read_text, real};

/// The oracle of answers that were recorded.
const ORACLE: &str = "microrig";
/// The file beside a case's data sets that has the hashes of its recorded answers.
const RECEIPT: &str = ".recorded.sha256";

/// The data sets of one case that are being recorded. If it is dropped, the case stays as it was.
#[derive(Debug, Default)]
pub(super) struct Recording {
    /// Each data set, and its copy without the answers.
    staged: Vec<(PathBuf, TempDir)>,
    /// The folders that did not exist before, innermost first.
    made: Vec<PathBuf>,
    /// The case's folder, if all its answers will be ours and its facts do not say so.
    unattributed: Option<PathBuf>,
    receipt: Option<Receipt>,
    /// Whether any data set has answers from elsewhere. Those are worth more than ours, and are kept.
    pub keeps_answers: bool,
}

fn answers_in(folder: &Path) -> Vec<String> {
    names_in(folder).unwrap_or_default().into_iter().filter(|name| position(name, "output").is_some()).collect()
}

/// An answer's name on its case's receipt.
fn listed_name(data_set: &Path, answer: &str) -> String {
    format!("{}/{answer}", name_of(data_set))
}

/// Whether a data set's answers may all be replaced. `is_ours` says that the case names us as its oracle.
fn may_replace(data_set: &Path, is_ours: bool, receipt: &Receipt, replace: Replace) -> bool {
    answers_in(data_set).iter().all(|name| {
        // Such a name as `output_0.old.npy` is someone's copy.
        let is_plain = name.matches('.').count() == 1;
        match replace {
            Replace::Anything => is_plain,
            // The first release wrote no receipts, so there the oracle must speak for the whole case.
            Replace::OnlyOurs if receipt.is_empty() => is_ours && is_plain && name.ends_with(".npy"),
            Replace::OnlyOurs => is_ours && receipt.covers(&listed_name(data_set, name)),
        }
    })
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    if !from.symlink_metadata()?.is_dir() {
        return fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop));
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name()))))
}

/// The copy lies as deep as the data set, so that a relative link leads to the same file.
fn stage(data_set: &Path) -> std::io::Result<TempDir> {
    let parent = data_set.parent().unwrap_or(data_set);
    fs::create_dir_all(parent)?;
    let staged = tempfile::Builder::new().prefix(".microrig").tempdir_in(parent)?;
    if data_set.exists() {
        for entry in fs::read_dir(data_set)? {
            let entry = entry?;
            let name = name_of(&entry.path());
            if position(&name, "output").is_none() {
                copy(&entry.path(), &staged.path().join(entry.file_name()))?;
            }
        }
    }
    Ok(staged)
}

impl Recording {
    /// Makes a place for new answers for each data set that has none, or has recorded ones.
    pub fn begin(contents: &Contents, replace: Replace) -> Result<Self, Error> {
        let mut recording = Self::default();
        let Some(case) = &contents.data else { return Ok(recording) };
        let receipt = Receipt::read(case, RECEIPT);
        recording.made = case.ancestors().take_while(|folder| !folder.exists()).map(PathBuf::from).collect();
        // Recording names us as the oracle, so answers that name none came from elsewhere.
        let is_ours = contents.oracle.as_deref() == Some(ORACLE);
        for data_set in contents.data_sets.iter().cloned().chain(contents.missing_data_set()) {
            if may_replace(&data_set, is_ours, &receipt, replace) {
                let staged = stage(&real(&data_set));
                let staged =
                    staged.map_err(|error| Error::file(&data_set, format_args!("cannot record there: {error}")))?;
                recording.staged.push((data_set, staged));
            } else {
                recording.keeps_answers = true;
            }
        }
        if !recording.keeps_answers && !is_ours {
            recording.unattributed = Some(case.clone());
        }
        recording.receipt = Some(receipt);
        Ok(recording)
    }

    /// The folder that stands in for a data set, if that is being recorded.
    pub fn stand_in(&self, data_set: &Path) -> Option<&Path> {
        self.staged.iter().find(|(own, _)| own == data_set).map(|(_, staged)| staged.path())
    }

    /// Puts the new answers in place, and gives the data sets whose answers have changed.
    pub fn finish(mut self) -> Result<Vec<PathBuf>, Error> {
        let Some(mut receipt) = self.receipt.take() else { return Ok(Vec::new()) };
        let answers = |folder: &Path| {
            let read = |name: String| (fs::read(folder.join(&name)).unwrap_or_default(), name);
            Vec::from_iter(answers_in(folder).into_iter().map(read))
        };
        // This comes first, so that our answers never pass for another oracle's.
        if let Some(folder) = &self.unattributed {
            attribute(&folder.join(FACTS))?;
        }
        // Until the end the receipt has both the old and the new, so that a kill leaves no answer of ours off it.
        for (data_set, staged) in &self.staged {
            for (bytes, name) in answers(data_set).into_iter().chain(answers(staged.path())) {
                receipt.add(&listed_name(data_set, &name), &bytes);
            }
        }
        receipt.write()?;
        let mut changed = Vec::new();
        for (data_set, staged) in &self.staged {
            if answers(data_set) != answers(staged.path()) {
                files::put_folder(staged.path(), &real(data_set))?;
                changed.push(data_set.clone());
            }
        }
        // The lines of answers that were edited stay, or else the case could pass for one with no receipt.
        if !self.keeps_answers {
            receipt.forget_what_is_gone();
            receipt.write()?;
        }
        Ok(changed)
    }
}

impl Drop for Recording {
    /// A folder that has been given answers is not empty, and so stays.
    fn drop(&mut self) {
        self.staged.clear();
        for folder in &self.made {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Names us as the oracle, and keeps the rest of the file as the user wrote it.
fn attribute(path: &Path) -> Result<(), Error> {
    #[derive(serde::Deserialize)]
    struct Named {
        oracle: toml::Spanned<String>,
    }
    let mut text = if path.exists() { read_text(path)? } else { String::new() };
    match toml::from_str(&text) {
        Ok(Named { oracle }) => text.replace_range(oracle.span(), &format!("\"{ORACLE}\"")),
        Err(_) => text.insert_str(0, &format!("oracle = \"{ORACLE}\"\n")),
    }
    files::write(path, text.as_bytes())
}
