//! Whether two paths lead to one file, through links of either kind, `..` or a file system that ignores case.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(PartialEq)]
pub enum Identity {
    File {
        device: u64,
        inode: u64,
    },
    /// Where a file that is not there yet would be made.
    Absent(PathBuf),
    /// A terminal, a pipe or a folder goes by its name, since standard output and error are often one terminal.
    Other(PathBuf),
}

impl Identity {
    pub fn of(path: &Path) -> Self {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => Self::File { device: metadata.dev(), inode: metadata.ino() },
            Ok(_) => Self::Other(absolute(path)),
            Err(_) => Self::Absent(resolved(path)),
        }
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// The absolute path with no links and no `..`. Unlike `canonicalize`, this does not need the file to be there.
pub fn resolved(path: &Path) -> PathBuf {
    let mut links = 0;
    resolve(PathBuf::new(), &absolute(path), &mut links)
}

/// The path itself, unless it would lead to something that is there only once its missing folders are made, as
/// `new/../model.tflite` does. Then it is the path of that thing, so that no check takes the place for a free one.
pub fn without_detour(path: &Path) -> PathBuf {
    let place = resolved(path);
    if !path.exists() && place.exists() { place } else { path.into() }
}

fn resolve(mut place: PathBuf, rest: &Path, links: &mut usize) -> PathBuf {
    for part in rest.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                place.pop();
            }
            part => match place.join(part).read_link() {
                Ok(target) if *links < MAX_LINKS => {
                    *links += 1;
                    place = resolve(place, &target, links);
                }
                _ => place.push(part),
            },
        }
    }
    place
}
