//! Suites: which cases there are, how each is to be checked, and the recording of its answers.
//!
//! docs/ci.md is the manual. Paths are taken from the current folder, which should be that of the settings.

mod case;
mod data_set;
mod find;
pub mod limits;
mod recording;
mod settings;
pub mod shards;

use std::path::{Path, PathBuf};

use microrig_runtime::Error;

pub use self::case::{Case, Contents};
pub use self::data_set::DataSet;
pub use self::find::{Found, find};
pub use self::recording::Recording;
pub use self::settings::Settings;
use crate::report::Run;

/// One run for several data sets that passed: that of the most instructions, with the highest of each other cost.
pub fn costliest(one: Run, other: Run) -> Run {
    let (mut most, less) = if other.instructions > one.instructions { (other, one) } else { (one, other) };
    if less.cycles > most.cycles {
        (most.cycles, most.milliseconds) = (less.cycles, less.milliseconds);
    }
    let [flash, stack] = [|run: &Run| run.memory.flash_bytes, |run: &Run| run.memory.stack_bytes]
        .map(|figure: fn(&Run) -> u64| figure(&most).max(figure(&less)));
    if less.memory.ram_bytes > most.memory.ram_bytes {
        most.memory = less.memory;
    }
    (most.memory.flash_bytes, most.memory.stack_bytes) = (flash, stack);
    most
}

/// A path with its links followed, if it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The names in a folder but the hidden ones, in an order that puts `case_2` before `case_10`.
fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let unreadable = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::file(folder, "there is no such folder; check the path"),
        std::io::ErrorKind::NotADirectory => Error::file(folder, "this is a file; name a folder"),
        _ => Error::file(folder, format_args!("cannot list this folder: {error}")),
    };
    let name = |entry: std::io::Result<std::fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let names = std::fs::read_dir(folder).and_then(|entries| entries.map(name).collect::<Result<Vec<_>, _>>());
    let mut names = names.map_err(unreadable)?;
    names.retain(|name| !name.starts_with('.'));
    names.sort_by_cached_key(|name| {
        (name.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_string(), name.len(), name.clone())
    });
    Ok(names)
}

/// A small file of text. Anything but an ordinary file is refused, since reading a pipe would never end.
fn read_text(path: &Path) -> Result<String, Error> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file() || metadata.len() > 1 << 20) {
        return Err(Error::file(path, "this should be a file of at most 1 MiB of text; replace it"));
    }
    let bytes = microrig_runtime::files::read(path)?;
    let text = microrig_sim::decode_text(&bytes).map(String::from);
    text.ok_or_else(|| Error::file(path, "this is not text; write it again"))
}
