//! Reads the folders and the small files of cases.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use microrig_runtime::{Error, files};
use microrig_sim::support::decode_text;

/// A path with its links followed, if it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// What is in a folder and not hidden, in an order that puts `case_2` before `case_10`.
pub(super) fn paths_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => Error::file(folder, "there is no such folder; check the path"),
        ErrorKind::NotADirectory => Error::file(folder, "this is a file; name a folder"),
        _ => Error::file(folder, format_args!("cannot list this folder: {error}")),
    };
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        paths.push(if folder == Path::new(".") { entry.file_name().into() } else { entry.path() });
    }
    paths.retain(|path| !name_of(path).starts_with('.'));
    paths.sort_by_cached_key(|path| {
        let name = name_of(path);
        (name.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_string(), name.len(), path.clone())
    });
    Ok(paths)
}

/// The names of the same, to look at. One that is not UTF-8 does not lead back to its file.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    Ok(paths_in(folder)?.iter().map(|path| name_of(path)).collect())
}

/// A report names a case's files in text, and so does the command that checks it again.
pub(super) fn as_text(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| Error::file(path, "this path is not UTF-8 text, which a case's must be; rename it"))
}

/// A small file of text. Anything but an ordinary file is refused, since reading a pipe would never end.
pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file() || metadata.len() > 1 << 20) {
        return Err(Error::file(path, "this should be a file of at most 1 MiB of text; replace it"));
    }
    let bytes = files::read(path)?;
    decode_text(&bytes).map(String::from).ok_or_else(|| Error::file(path, "this is not text; write it again"))
}
