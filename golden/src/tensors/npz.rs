//! NumPy's `.npz` files: zip archives of `.npy` files, stored or deflated.

use std::io::{Cursor, Read};

use microrig_runtime::files::MAX_FILE_BYTES;
use zip::ZipArchive;
use zip::result::ZipError;

const DAMAGED: &str = "the .npz archive is truncated or damaged; save it again";

/// A `.npy` file, still packed.
#[derive(Clone)]
pub(super) struct Member<'a> {
    /// Its size when unpacked, as the archive states it.
    pub size: u64,
    archive: ZipArchive<Cursor<&'a [u8]>>,
    index: usize,
}

fn problem(error: ZipError) -> &'static str {
    match error {
        ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => "it is encrypted; save it with `numpy.savez`",
        ZipError::CompressionMethodNotSupported(_) => {
            "it is neither stored nor deflated; save it with `numpy.savez_compressed`"
        }
        _ => DAMAGED,
    }
}

/// The members, in the order in which they were saved, each with its name less `.npy`.
pub(super) fn members(file: &[u8]) -> Result<Vec<(String, Member<'_>)>, String> {
    let archive = ZipArchive::new(Cursor::new(file)).map_err(problem)?;
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(problem)?;
        let path = entry.name().map_err(problem)?;
        // macOS adds files of its own to an archive.
        if let Some(name) = path.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) {
            members.push((name.into(), Member { size: entry.size(), archive: archive.clone(), index }));
        }
    }
    if members.is_empty() {
        return Err("the archive holds no .npy file; save it with `numpy.savez`".into());
    }
    Ok(members)
}

impl Member<'_> {
    /// Its bytes. No more are made than the archive states, whatever the packed ones say.
    pub fn unpack(mut self) -> Result<Vec<u8>, String> {
        if self.size > MAX_FILE_BYTES {
            return Err("unpacked, it is past the limit of 1 GiB".into());
        }
        let mut bytes = Vec::new();
        let unpacked = self.archive.by_index(self.index).map_err(problem)?;
        // Asking for one byte more reaches the end, where the checksum is compared.
        match unpacked.take(self.size + 1).read_to_end(&mut bytes) {
            Ok(length) if length as u64 == self.size => Ok(bytes),
            _ => Err(DAMAGED.into()),
        }
    }
}
