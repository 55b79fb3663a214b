//! Saves a module to a folder, whole or not at all, and checks every byte when it loads one.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use super::Module;
use super::folder::{Condition, Earlier, NewFolder};
use super::manifest::Manifest;
use crate::files::{self, folder_of, sha256};
use crate::{Error, Replace, SectionBytes};

const FORMAT: u64 = 1;
pub(crate) const MANIFEST: &str = "manifest.json";
/// What a folder of several modules has in place of a manifest.
pub(crate) const PIPELINE_FILE: &str = "pipeline.toml";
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
        if !Self::is_at(folder) && folder.join(PIPELINE_FILE).exists() {
            return Err(Error::file(folder, "this is a pipeline, not a module; name one stage's folder in it"));
        }
        let stored = parse_manifest(&folder.join(MANIFEST), files::read(folder.join(MANIFEST))?)?;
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

    /// Saves the module as a folder. It replaces an empty folder or an earlier module that nobody has edited, and
    /// nothing else.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.save_replacing(folder.as_ref(), Replace::OnlyOurs)
    }

    /// The same, with a choice of what may be replaced.
    #[doc(hidden)]
    pub fn save_replacing(&self, folder: &Path, replace: Replace) -> Result<(), Error> {
        let manifest = self.manifest_text()?;
        let contents = self.files().chain([(MANIFEST, manifest.as_bytes())]).collect();
        NewFolder { what: "module", contents, earlier: earlier_module(folder), replace }.put_at(folder)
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

/// The files of the module that was saved in a folder before, if that has a sound manifest.
pub(crate) fn earlier_module(folder: &Path) -> Earlier {
    // These files are about to be replaced, so they must not count as read.
    let path = folder.join(MANIFEST);
    let Some(Ok(stored)) = files::peek(&path).map(|bytes| parse_manifest(&path, bytes)) else { return Earlier::new() };
    let mut earlier = Earlier::from([(MANIFEST.into(), Condition::AsSaved)]);
    for (name, hash) in stored.files.into_iter().filter(|(name, _)| is_plain(name)) {
        let is_as_saved = files::peek(&folder.join(&name)).is_some_and(|bytes| sha256(&bytes) == hash);
        earlier.insert(name, if is_as_saved { Condition::AsSaved } else { Condition::Edited });
    }
    earlier
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn parse_manifest(path: &Path, bytes: Vec<u8>) -> Result<Stored, Error> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::file(path, format_args!("the manifest is damaged ({cause}); build the module again"))
    };
    let text = String::from_utf8(bytes).map_err(|error| damaged(&error))?;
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
