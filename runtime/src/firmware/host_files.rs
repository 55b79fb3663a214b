//! The files that a semihosted program has open. It can reach none outside the folder that the user names.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use crate::{Error, ReadLog};

const MAX_OPEN_FILES: usize = 64;
/// The magic number, then a bit each for exit codes and for a standard error apart from standard output.
const FEATURES: &[u8] = b"SHFB\x03";

// Newlib's numbers, which do not depend on the host.
const NOT_FOUND: u64 = 2;
const IO_ERROR: u64 = 5;
const BAD_HANDLE: u64 = 9;
const DENIED: u64 = 13;

/// A part of the console.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Input,
    Output,
    Errors,
}

enum Open {
    Console(Stream),
    Features(Cursor<&'static [u8]>),
    File(File),
}

/// Each operation gives `None` if it fails, and leaves the reason in `errno`.
pub(super) struct HostFiles {
    folder: Option<PathBuf>,
    open: BTreeMap<u64, Open>,
    pub errno: u64,
}

impl HostFiles {
    pub fn new(folder: Option<&Path>) -> Result<Self, Error> {
        match folder {
            Some(folder) if !folder.is_dir() => Err(Error::file(folder, "there is no such folder; check the path")),
            _ => Ok(Self { folder: folder.map(PathBuf::from), open: BTreeMap::new(), errno: 0 }),
        }
    }

    fn note<T>(&mut self, outcome: io::Result<T>) -> Option<T> {
        let number = |error: &io::Error| match error.kind() {
            io::ErrorKind::NotFound => NOT_FOUND,
            io::ErrorKind::PermissionDenied => DENIED,
            io::ErrorKind::InvalidInput => BAD_HANDLE,
            _ => IO_ERROR,
        };
        outcome.inspect_err(|error| self.errno = number(error)).ok()
    }

    pub fn refuse(&mut self) -> Option<u64> {
        self.note(Err(io::ErrorKind::PermissionDenied.into()))
    }

    /// The host's path for a name, if it leads through the folder's own folders to an ordinary file or a new one.
    fn resolve(&self, name: &str) -> io::Result<PathBuf> {
        let denied = || io::Error::from(io::ErrorKind::PermissionDenied);
        let mut path = self.folder.clone().ok_or_else(denied)?;
        for part in Path::new(name).components().filter(|part| *part != Component::CurDir) {
            path.push(part);
            if !matches!(part, Component::Normal(_)) || path.is_symlink() {
                return Err(denied());
            }
        }
        if path.exists() && !path.is_file() { Err(denied()) } else { Ok(path) }
    }

    /// `mode` counts through C's `r`, `w` and `a`, each plain, with `b`, with `+`, and with both.
    pub fn open(&mut self, name: &str, mode: u64) -> Option<u64> {
        let kind = mode / 4;
        let is_both_ways = mode & 2 != 0;
        let opened = match name {
            _ if kind > 2 || self.open.len() >= MAX_OPEN_FILES => Err(io::ErrorKind::InvalidInput.into()),
            ":tt" => Ok(Open::Console([Stream::Input, Stream::Output, Stream::Errors][kind as usize])),
            ":semihosting-features" if kind > 0 || is_both_ways => Err(io::ErrorKind::PermissionDenied.into()),
            ":semihosting-features" => Ok(Open::Features(Cursor::new(FEATURES))),
            _ => self.resolve(name).and_then(|path| {
                // What the program writes must be as safe from a report as what it reads.
                ReadLog::note(&path);
                let mut options = OpenOptions::new();
                options.read(kind == 0 || is_both_ways).write(kind > 0 || is_both_ways);
                options.create(kind > 0).truncate(kind == 1).append(kind == 2).open(path).map(Open::File)
            }),
        };
        let opened = self.note(opened)?;
        let handle = (1..).find(|handle| !self.open.contains_key(handle))?;
        self.open.insert(handle, opened);
        Some(handle)
    }

    fn with<T>(&mut self, handle: u64, act: impl FnOnce(&mut Open) -> Option<io::Result<T>>) -> Option<T> {
        let outcome = self.open.get_mut(&handle).and_then(act);
        self.note(outcome.unwrap_or(Err(io::ErrorKind::InvalidInput.into())))
    }

    pub fn close(&mut self, handle: u64) -> Option<u64> {
        self.with(handle, |_| Some(Ok(())))?;
        self.open.remove(&handle);
        Some(0)
    }

    pub fn stream(&self, handle: u64) -> Option<Stream> {
        if let Some(Open::Console(stream)) = self.open.get(&handle) { Some(*stream) } else { None }
    }

    pub fn is_terminal(&mut self, handle: u64) -> Option<bool> {
        self.with(handle, |open| Some(Ok(matches!(open, Open::Console(_)))))
    }

    pub fn write(&mut self, handle: u64, bytes: &[u8]) -> Option<()> {
        self.with(handle, |open| if let Open::File(file) = open { Some(file.write_all(bytes)) } else { None })
    }

    pub fn read(&mut self, handle: u64, into: &mut [u8]) -> Option<usize> {
        self.with(handle, |open| match open {
            Open::File(file) => Some(file.read(into)),
            Open::Features(text) => Some(text.read(into)),
            Open::Console(_) => None,
        })
    }

    pub fn seek(&mut self, handle: u64, position: u64) -> Option<u64> {
        let moved = self.with(handle, |open| match open {
            Open::File(file) => Some(file.seek(SeekFrom::Start(position))),
            Open::Features(text) => Some(text.seek(SeekFrom::Start(position))),
            Open::Console(_) => None,
        });
        moved.map(|_| 0)
    }

    pub fn length(&mut self, handle: u64) -> Option<u64> {
        self.with(handle, |open| match open {
            Open::File(file) => Some(file.metadata().map(|metadata| metadata.len())),
            Open::Features(_) => Some(Ok(FEATURES.len() as u64)),
            Open::Console(_) => Some(Ok(0)),
        })
    }

    pub fn remove(&mut self, name: &str) -> Option<u64> {
        self.note(self.resolve(name).and_then(fs::remove_file)).map(|()| 0)
    }

    pub fn rename(&mut self, old: &str, new: &str) -> Option<u64> {
        self.note(self.resolve(old).and_then(|old| fs::rename(old, self.resolve(new)?))).map(|()| 0)
    }
}
