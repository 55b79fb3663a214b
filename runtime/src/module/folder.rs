//! Puts a module's or a pipeline's folder in the place of an earlier one, whole or not at all, and loses nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use microrig_sim::support::atomic_write::{self, STAGING_PREFIX, folder_of};

use crate::{Error, Replace, files};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    AsSaved,
    Edited,
}

/// The files that microrig saved in a folder before, by their paths within it.
pub(crate) type Earlier = BTreeMap<String, Condition>;

pub(crate) struct NewFolder<'a> {
    /// `module` or `pipeline`.
    pub what: &'static str,
    pub contents: BTreeMap<&'a str, &'a [u8]>,
    pub earlier: Earlier,
    pub replace: Replace,
}

/// The path from `root` of all that is below a folder and is not itself one, in order.
fn names_below(root: &Path, folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            names.extend(names_below(root, &path)?);
        } else {
            names.push(path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

impl NewFolder<'_> {
    /// Fails if any of a folder's files would be lost. Force replaces a file that is in the way, and never one that is
    /// only nearby: the folder may have been named by mistake.
    fn check_replaceable(&self, folder: &Path, names: &[String]) -> Result<(), Error> {
        let what = self.what;
        let is_known = |name: &String| self.earlier.contains_key(name) || self.contents.contains_key(name.as_str());
        if let Some(name) = names.iter().find(|name| !is_known(name)) {
            let problem = format!("it holds `{name}`, which is no part of a {what}; name a new or empty folder");
            return Err(Error::file(folder, problem));
        }
        if self.replace == Replace::Anything {
            return Ok(());
        }
        for name in names {
            let stays = |new: &&[u8]| files::peek(&folder.join(name)).is_some_and(|old| old == *new);
            let cause = match self.earlier.get(name) {
                Some(Condition::AsSaved) => continue,
                _ if self.contents.get(name.as_str()).is_some_and(stays) => continue,
                Some(Condition::Edited) => format!("its `{name}` has been edited since microrig saved it"),
                None => format!("it holds a `{name}` that microrig did not save"),
            };
            let problem = format!("{cause}; name a new or empty folder");
            return Err(Error::NotOurs { file: folder.display().to_string(), problem });
        }
        Ok(())
    }

    /// Makes `folder` hold exactly the contents.
    pub fn put_at(&self, folder: &Path) -> Result<(), Error> {
        let failed =
            |error: io::Error| Error::file(folder, format_args!("cannot write the {} there: {error}", self.what));
        // A path such as `.`, or a link, is replaced where it leads.
        let existing = fs::canonicalize(folder).ok();
        if let Some(existing) = &existing {
            self.check_replaceable(folder, &names_below(existing, existing).map_err(failed)?)?;
        }
        let target = existing.as_deref().unwrap_or(folder);
        let attempt = || -> io::Result<()> {
            fs::create_dir_all(folder_of(target))?;
            let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(folder_of(target))?;
            let new = staging.path().join("new");
            for (name, bytes) in &self.contents {
                atomic_write::write(&new.join(name), bytes)?;
            }
            match existing {
                Some(_) => atomic_write::replace_folder(&new, target, &staging.path().join("old")),
                None => fs::rename(&new, target),
            }
        };
        attempt().map_err(failed)
    }
}
