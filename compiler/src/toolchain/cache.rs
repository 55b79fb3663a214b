//! Compiled objects, kept by a hash of all that went into them. Deleting any part of the cache is always safe, and an
//! entry appears whole or not at all, so runs share it with no lock.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use microrig_runtime::files::{self, sha256};

use crate::Error;

const HASH_DIGITS: usize = 64;
pub(super) const DEFAULT_BYTES: u64 = 512 << 20;

pub(super) fn default_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("MICRORIG_CACHE").or_else(|| Some(shared?.join("microrig")))
}

fn is_hash(text: &[u8]) -> bool {
    text.len() == HASH_DIGITS && text.iter().all(u8::is_ascii_hexdigit)
}

pub(super) struct Cache<'a> {
    pub folder: &'a Path,
    pub max_bytes: u64,
}

impl Cache<'_> {
    /// An entry is its contents' hash and then the contents, so a damaged one is seen and made again.
    pub fn get_or_make(&self, key: &str, make: impl FnOnce() -> Result<Vec<u8>, Error>) -> Result<Vec<u8>, Error> {
        let path = self.folder.join(sha256(format!("{} {key}", env!("CARGO_PKG_VERSION")).as_bytes()));
        // Opening a pipe would wait for ever, and writing through a link would harm a file that is not ours.
        if path.symlink_metadata().is_ok_and(|entry| !entry.is_file()) {
            return make();
        }
        // Here and below, a cache that cannot be written only costs time.
        if let Ok(entry) = files::read(&path)
            && let Some((hash, contents)) = entry.split_at_checked(HASH_DIGITS)
            && hash == sha256(contents).as_bytes()
        {
            let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(contents.to_vec());
        }
        let contents = make()?;
        if (HASH_DIGITS + contents.len()) as u64 <= self.max_bytes
            && files::write(&path, &[sha256(&contents).as_bytes(), &contents].concat()).is_ok()
        {
            self.prune(&path);
        }
        Ok(contents)
    }

    /// Removes the entries that were used longest ago, until the rest are within the limit.
    fn prune(&self, newest: &Path) {
        let listed = fs::read_dir(self.folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> = listed
            .filter(|entry| is_hash(entry.file_name().as_encoded_bytes()))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
                Some((metadata.modified().ok()?, entry.path(), metadata.len()))
            })
            .collect();
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, _, bytes)| bytes).sum();
        for (_, path, bytes) in entries.iter().filter(|(_, path, _)| path != newest) {
            if total <= self.max_bytes {
                break;
            }
            // The folder is the user's choice, and may hold other programs' files that are named by hashes.
            let mut start = [0; HASH_DIGITS];
            if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && is_hash(&start) {
                let _ = fs::remove_file(path);
            }
            total -= bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether an entry of 100 bytes had to be made.
    fn is_made(cache: &Cache, key: u8) -> bool {
        let contents = vec![key; 100 - HASH_DIGITS];
        let mut is_made = false;
        let found = cache.get_or_make(&key.to_string(), || {
            is_made = true;
            Ok(contents.clone())
        });
        assert_eq!(found.unwrap(), contents);
        is_made
    }

    #[test]
    fn a_full_cache_drops_what_was_used_longest_ago_and_nobody_elses_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path(), max_bytes: 250 };
        let foreign = folder.path().join(sha256(b"foreign"));
        fs::write(&foreign, "not ours").unwrap();
        assert!(is_made(&cache, 1) && is_made(&cache, 2));
        for entry in fs::read_dir(&folder).unwrap() {
            File::open(entry.unwrap().path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        assert_eq!([1, 3, 1, 3, 2].map(|key| is_made(&cache, key)), [false, true, false, false, true]);
        assert!(foreign.exists());
    }

    #[test]
    fn users_of_a_cache_that_is_always_full_get_the_right_entries() {
        let folder = tempfile::tempdir().unwrap();
        let cache = &Cache { folder: folder.path(), max_bytes: 300 };
        std::thread::scope(|scope| {
            for step in 1..=4 {
                scope.spawn(move || (0..60).filter(|turn| is_made(cache, turn * step % 7)).count());
            }
        });
        assert!(is_made(cache, 7) && fs::read_dir(&folder).unwrap().count() <= 3);
    }
}
