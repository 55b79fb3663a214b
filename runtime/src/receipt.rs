//! Tells the files that microrig wrote from anyone else's, where their own format has no room for a mark.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, files};

const HEADER: &str = "# microrig receipt, format 1: it may replace these files while they have these hashes\n";

/// Which earlier files an output may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// Only those that microrig made, and nobody has edited.
    OnlyOurs,
    /// Any that is in its way.
    Anything,
}

/// A hidden file that lists some of its folder's files with their hashes, as `sha256sum` does.
#[derive(Clone, Debug)]
pub struct Receipt {
    folder: PathBuf,
    name: &'static str,
    lines: BTreeSet<String>,
}

fn line(name: &str, bytes: &[u8]) -> String {
    format!("{}  {name}", files::sha256(bytes))
}

impl Receipt {
    /// The receipt of this name in a folder. One that is missing or damaged covers nothing, which is the safe side.
    pub fn read(folder: &Path, name: &'static str) -> Self {
        let bytes = files::peek(&folder.join(name)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect();
        Self { folder: folder.into(), name, lines }
    }

    /// Whether it lists nothing.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether a file of the folder is just as microrig wrote it.
    pub fn covers(&self, name: &str) -> bool {
        files::peek(&self.folder.join(name)).is_some_and(|bytes| self.lines.contains(&line(name, &bytes)))
    }

    /// Lists a file with these contents, beside any others that it has had.
    pub fn add(&mut self, name: &str, bytes: &[u8]) {
        self.lines.insert(line(name, bytes));
    }

    /// Keeps only the lines of files that are there as they were written.
    pub fn forget_what_is_gone(&mut self) {
        let is_there = |own: &str| {
            let (_, name) = own.split_once("  ")?;
            Some(line(name, &files::peek(&self.folder.join(name))?) == own)
        };
        self.lines.retain(|own| is_there(own) == Some(true));
    }

    /// Writes it if it has changed. An empty one is removed.
    pub fn write(&self) -> Result<(), Error> {
        let path = self.folder.join(self.name);
        if self.lines == Self::read(&self.folder, self.name).lines {
            return Ok(());
        }
        if self.lines.is_empty() {
            return fs::remove_file(&path)
                .map_err(|error| Error::file(&path, format_args!("cannot remove it: {error}")));
        }
        let lines: String = self.lines.iter().map(|line| format!("{line}\n")).collect();
        files::write(path, format!("{HEADER}{lines}").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_of_format_1_covers_a_file_until_it_is_edited_even_with_other_line_ends() {
        let folder = tempfile::tempdir().unwrap();
        let stored = "# microrig receipt, format 1\r\n\
                      ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  ours\r\n";
        for (name, text) in [(".receipt", stored), ("ours", "abc"), ("theirs", "abc")] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let receipt = Receipt::read(folder.path(), ".receipt");
        assert_eq!(["ours", "theirs", "absent"].map(|name| receipt.covers(name)), [true, false, false]);
        fs::write(folder.path().join("ours"), "abcd").unwrap();
        assert!(!receipt.covers("ours"));
    }
}
