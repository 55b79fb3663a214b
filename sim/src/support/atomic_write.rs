//! Puts a file or a folder in place in one step, so that a kill or a full disk leaves the old one or the new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The start of the name of anything that is not yet in its place.
pub const STAGING_PREFIX: &str = ".microrig";
const MAX_LINKS: usize = 40;

/// The folder that a path lies in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The ordinary file, or the free name, that a path leads to. A device, a pipe or an open descriptor has none.
pub fn replaceable(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_symlink() => {
                let folder = folder_of(&path).canonicalize().ok().filter(|folder| !folder.starts_with("/proc"))?;
                path = folder.join(fs::read_link(&path).ok()?);
            }
            Ok(metadata) if !metadata.is_file() => return None,
            _ => return Some(path),
        }
    }
    None
}

/// Writes a whole file. Missing folders are created, and a link is followed.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let Some(path) = replaceable(path) else {
        // Standard output may be a log that has lines already. A reader that has gone away is not our failure.
        let written = File::options().append(true).open(path)?.write_all(bytes);
        return written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
    };
    let folder = folder_of(&path);
    fs::create_dir_all(folder)?;
    let fill = |mut file: File| {
        if let Ok(earlier) = fs::metadata(&path) {
            // Some file systems have no permissions to keep.
            let _ = file.set_permissions(earlier.permissions());
        }
        file.write_all(bytes).map(|()| file)
    };
    let mut staging = tempfile::Builder::new();
    staging.prefix(STAGING_PREFIX);
    // A file gets its first name only when it is whole, where the system allows that.
    let nameless = system::nameless_file(folder).ok().map(fill).transpose()?;
    let staged = match nameless.and_then(|file| staging.make_in(folder, |name| system::name(&file, name)).ok()) {
        Some(staged) => staged.into_temp_path(),
        None => {
            let (file, staged) = staging.make_in(folder, |name| File::create_new(name))?.into_parts();
            fill(file).map(|_| staged)?
        }
    };
    staged.persist(&path).map_err(|error| error.error)
}

/// Puts the folder `new` in the place of `target`, which ends up at `new` or at `spare`.
pub fn replace_folder(new: &Path, target: &Path, spare: &Path) -> io::Result<()> {
    system::exchange(new, target).or_else(|_| {
        fs::rename(target, spare)?;
        fs::rename(new, target).or_else(|error| fs::rename(spare, target).and(Err(error)))
    })
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags};

    use super::{File, Path, io};

    pub fn nameless_file(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        Ok(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub fn name(file: &File, path: &Path) -> io::Result<()> {
        let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
        Ok(rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, Path, io};

    pub fn nameless_file(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn name(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn exchange(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
