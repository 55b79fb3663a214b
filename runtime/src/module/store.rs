//! Saves a module to a folder, whole or not at all, and checks every byte when it loads one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

use microrig_sim::support::atomic_write;
use serde::{Deserialize, Serialize};

use super::Module;
use super::manifest::Manifest;
use crate::files::{self, folder_of, sha256};
use crate::pipeline::Pipeline;
use crate::{Error, SectionBytes};

const FORMAT: u64 = 1;
pub(crate) const MANIFEST: &str = "manifest.json";
/// What stands in the place of the manifest's own hash while that is worked out.
const BLANK_HASH: &str = "0000000000000000000000000000000000000000000000000000000000000000";

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    manifest_sha256: String,
    #[serde(flatten)]
    manifest: Manifest,
    /// For readers of the file. A loaded module is measured again.
    sections: SectionBytes,
    /// The SHA-256 of each file.
    files: BTreeMap<String, String>,
}

impl Module {
    /// Whether a path is a folder with a manifest, or the manifest itself.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        path.as_ref().join(MANIFEST).exists() || path.as_ref().ends_with(MANIFEST)
    }

    /// Loads a saved module, from its folder or its manifest's path.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let folder = if path.ends_with(MANIFEST) { folder_of(path) } else { path };
        if let Some(error) = files::saved_model(folder) {
            return Err(error);
        }
        if !Self::is_at(folder) && Pipeline::is_at(folder) && folder.is_dir() {
            return Err(Error::file(folder, "this is a pipeline, not a module; name one stage's folder in it"));
        }
        let stored = read_manifest(&folder.join(MANIFEST))?;
        let mut contents = BTreeMap::new();
        for (name, hash) in stored.files {
            if !is_plain(&name) {
                return Err(Error::file(
                    folder.join(MANIFEST),
                    format_args!("it names `{name}`, which is outside the module"),
                ));
            }
            let path = folder.join(&name);
            let problem = "the file is damaged, or the manifest is another module's; build the module again";
            if !path.exists() {
                return Err(Error::file(&path, format_args!("the manifest lists it, but it is missing: {problem}")));
            }
            let bytes = files::read(&path)?;
            if sha256(&bytes) != hash {
                files::refuse_placeholder(&path, &bytes)?;
                return Err(Error::file(&path, format_args!("its hash is not the one in the manifest: {problem}")));
            }
            contents.insert(name, bytes.into());
        }
        Self::link(stored.manifest, contents)
    }

    /// Saves the module as a folder. It replaces an empty folder or an earlier module, and nothing else.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let (folder, text) = (folder.as_ref(), self.manifest_text()?);
        replace_folder(
            "module",
            folder,
            listed_files(folder),
            self.files().chain([(MANIFEST, text.as_bytes())]).collect(),
        )
    }

    /// The manifest as it is saved, with the hash of every file.
    pub(crate) fn manifest_text(&self) -> Result<String, Error> {
        if let Some((name, _)) = self.files().find(|(name, _)| !is_plain(name) || *name == MANIFEST) {
            return Err(Error::Usage(format!("a module cannot hold a file named `{name}`")));
        }
        let files = self.files().map(|(name, bytes)| (name.to_string(), sha256(bytes))).collect();
        let manifest = self.manifest().clone();
        let stored =
            Stored { format: FORMAT, manifest_sha256: BLANK_HASH.into(), manifest, sections: self.sizes(), files };
        let text = serde_json::to_string_pretty(&stored).expect("a manifest is plain data") + "\n";
        Ok(text.replacen(BLANK_HASH, &sha256(text.as_bytes()), 1))
    }
}

/// The files that the manifest in a folder names, if it has a sound one.
pub(crate) fn listed_files(folder: &Path) -> Vec<String> {
    read_manifest(&folder.join(MANIFEST)).map(|stored| stored.files.into_keys().collect()).unwrap_or_default()
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn read_manifest(path: &Path) -> Result<Stored, Error> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::file(path, format_args!("the manifest is damaged ({cause}); build the module again"))
    };
    let text = String::from_utf8(files::read(path)?).map_err(|error| damaged(&error))?;
    // Git may have changed the line ends of a module that is checked in.
    let text = text.replace("\r\n", "\n");
    let value: serde_json::Value = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
    match value.get("format").and_then(serde_json::Value::as_u64) {
        Some(FORMAT) => {}
        Some(newer @ FORMAT..) => {
            return Err(Error::file(
                path,
                format_args!(
                    "the module has format {newer}, newer than the {FORMAT} that this microrig reads; upgrade microrig"
                ),
            ));
        }
        _ => return Err(damaged(&"it has no format number")),
    }
    let stored: Stored = serde_json::from_value(value).map_err(|error| damaged(&error))?;
    if sha256(text.replacen(&stored.manifest_sha256, BLANK_HASH, 1).as_bytes()) != stored.manifest_sha256 {
        return Err(damaged(&"it does not match its own hash"));
    }
    stored.manifest.validate().map_err(|problem| damaged(&problem))?;
    Ok(stored)
}

/// The first file below a folder that is not one of `ours`.
fn stranger(root: &Path, folder: &Path, ours: &[String]) -> std::io::Result<Option<String>> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
        let found = if entry.file_type()?.is_dir() {
            stranger(root, &path, ours)?
        } else {
            Some(name).filter(|name| !ours.contains(name))
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Makes `folder` hold exactly `contents`. It may hold only those names and the `earlier` ones beforehand.
pub(crate) fn replace_folder(
    what: &str,
    folder: &Path,
    mut earlier: Vec<String>,
    contents: Vec<(&str, &[u8])>,
) -> Result<(), Error> {
    let failed = |error: std::io::Error| Error::file(folder, format_args!("cannot write the {what} there: {error}"));
    // A path such as `.`, or a link, is replaced where it leads.
    let (target, exists) = fs::canonicalize(folder).map_or((folder.to_path_buf(), false), |real| (real, true));
    earlier.extend(contents.iter().map(|(name, _)| name.to_string()));
    if exists && let Some(name) = stranger(&target, &target, &earlier).map_err(failed)? {
        return Err(Error::file(
            folder,
            format_args!("it holds `{name}`, which is no part of a {what}; name a new or empty folder"),
        ));
    }
    let attempt = || -> std::io::Result<()> {
        fs::create_dir_all(folder_of(&target))?;
        let staging = tempfile::Builder::new().prefix(atomic_write::STAGING_PREFIX).tempdir_in(folder_of(&target))?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        contents.iter().try_for_each(|(name, bytes)| atomic_write::write(&new.join(name), bytes))?;
        if exists { atomic_write::replace_folder(&new, &target, &old) } else { fs::rename(&new, &target) }
    };
    attempt().map_err(failed)
}
