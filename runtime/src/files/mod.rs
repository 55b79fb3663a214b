//! Reading files with a limit, writing them whole or not at all, and hashing them.

mod read_log;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

pub(crate) use microrig_sim::support::atomic_write::folder_of;
use microrig_sim::support::{FileKind, atomic_write};
use sha2::{Digest, Sha256};

pub use self::read_log::ReadLog;
use crate::Error;

/// The largest file that microrig reads.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// How to get a model from a TensorFlow SavedModel.
pub const SAVED_MODEL_REMEDY: &str = "convert it in Python: \
    `open(\"model.tflite\", \"wb\").write(tf.lite.TFLiteConverter.from_saved_model(FOLDER).convert())`";

/// The error for a folder that is a TensorFlow SavedModel, if it is one.
pub(crate) fn saved_model(folder: &Path) -> Option<Error> {
    let problem = || FileKind::SavedModel.refusal("a TFLite or ONNX model", SAVED_MODEL_REMEDY);
    folder.join("saved_model.pb").is_file().then(|| Error::file(folder, problem()))
}

/// Fails if a file is what a checkout or a download leaves in the real one's place.
pub(crate) fn refuse_placeholder(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let kind = FileKind::of(bytes).filter(|kind| matches!(kind, FileKind::LfsPointer | FileKind::WebPage));
    kind.map_or(Ok(()), |kind| Err(Error::file(path, kind.refusal("the file itself", ""))))
}

/// Splits `FILE:PART` into a file and the name of something in it, unless the whole is a file's own name.
pub fn split_part(path: &Path) -> (&Path, Option<&str>) {
    let (Some(word), false) = (path.to_str(), path.exists()) else { return (path, None) };
    // Both the file's name and the part's may hold a colon.
    let mut splits = word.match_indices(':').map(|(at, _)| (Path::new(&word[..at]), Some(&word[at + 1..])));
    splits.find(|(file, _)| file.is_file()).unwrap_or((path, None))
}

/// Reads a whole file of at most [`MAX_FILE_BYTES`].
pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
    let path = path.as_ref();
    let unreadable = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::file(path, "there is no such file; check the path"),
        std::io::ErrorKind::IsADirectory => {
            saved_model(path).unwrap_or_else(|| Error::file(path, "this is a folder; name a file in it"))
        }
        _ => Error::file(path, format_args!("cannot read it: {error}")),
    };
    let file = File::open(path).map_err(unreadable)?;
    ReadLog::note(path);
    let stated = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::new();
    if stated <= MAX_FILE_BYTES {
        bytes.reserve_exact(stated as usize + 1);
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if stated.max(bytes.len() as u64) > MAX_FILE_BYTES {
        return Err(Error::file(path, "the file is past the limit of 1 GiB"));
    }
    Ok(bytes)
}

/// The bytes of an ordinary file that is about to be replaced, to tell whose it is. That does not count as reading it.
pub fn peek(path: &Path) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    fs::read(path).ok()
}

/// The text of a source file that debug information names, if it is an ordinary file of a plausible size.
pub fn read_source(path: &str) -> Option<String> {
    fs::metadata(path).ok().filter(|metadata| metadata.is_file() && metadata.len() < 64 << 20)?;
    Some(String::from_utf8_lossy(&read(path).ok()?).into_owned())
}

/// Writes a file so that it is never seen half-written. Missing folders are created, and a link is followed.
pub fn write(path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), Error> {
    let path = path.as_ref();
    atomic_write::write(path, bytes).map_err(|error| Error::file(path, format_args!("cannot write it: {error}")))
}

/// Puts a folder in the place of another beside it, in one step. What `target` held, if anything, is then in `new`.
pub fn put_folder(new: &Path, target: &Path) -> Result<(), Error> {
    let spare = new.with_extension("old");
    let put = if target.exists() { atomic_write::replace_folder(new, target, &spare) } else { fs::rename(new, target) };
    // The spare name is used only on a system that cannot exchange two folders.
    let put = put.map(|()| drop(fs::rename(&spare, new)));
    put.map_err(|error| Error::file(target, format_args!("cannot replace this folder: {error}")))
}

/// The SHA-256 of some bytes, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
