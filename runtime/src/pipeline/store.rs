//! The pipeline file, and the folder that a pipeline is saved as. docs/pipelines.md describes both.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use microrig_sim::Board;
use microrig_sim::support::{FileKind, decode_text};
use serde::{Deserialize, Serialize};

use super::{Pipeline, Stage};
use crate::files::{self, folder_of};
use crate::module::folder::{Condition, Earlier, NewFolder};
use crate::module::store::{MANIFEST, PIPELINE_FILE, earlier_module};
use crate::{Error, Module, ReadLog, Replace};

const FORMAT: i64 = 1;
/// How the first line of a saved pipeline's file starts. The hash of the rest, and of its boards' files, follows.
const SEAL: &str = "# Saved by microrig, which sees any edit by this hash: ";
const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: i64,
    name: Option<String>,
    #[serde(default)]
    inputs: Vec<String>,
    outputs: Vec<String>,
    capacity: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<StoredGroup>,
    #[serde(default)]
    stage: Vec<StoredStage>,
    #[serde(default)]
    wire: Vec<StoredWire>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredGroup {
    group: String,
    names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredStage {
    name: String,
    module: String,
    board: Option<String>,
    /// Of the module's manifest, which has the hashes of the rest.
    sha256: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredWire {
    from: String,
    to: String,
}

fn read(path: &Path) -> Result<Stored, Error> {
    const REMEDY: &str = "give a .toml file of stages and wires, or the folder of a saved pipeline";
    let bytes = files::read(path)?;
    let refused = |problem: &str| Error::file(path, problem);
    if let Some(kind) = FileKind::of(&bytes) {
        return Err(refused(&kind.refusal("a pipeline file", REMEDY)));
    } else if bytes.len() > MAX_FILE_BYTES {
        return Err(refused("a pipeline file is at most 4 MiB of TOML"));
    }
    let text = decode_text(&bytes).ok_or_else(|| refused(&format!("this is not text; {REMEDY}")))?;
    let malformed = |error: toml::de::Error| refused(error.to_string().trim_end());
    // The version comes first: a newer file's unknown keys are not the user's mistake.
    let table = text.parse::<toml::Table>().map_err(malformed)?;
    match table.get("format").and_then(toml::Value::as_integer) {
        Some(newer) if newer > FORMAT => Err(refused(&format!(
            "the pipeline has format {newer}, newer than the {FORMAT} that this microrig reads; upgrade microrig"
        ))),
        _ if table.contains_key("core") => Err(refused("this is a board file, not a pipeline; give it as the board")),
        Some(FORMAT) => toml::from_str(&text).map_err(malformed),
        _ => Err(refused(&format!("a pipeline file starts with `format = {FORMAT}`"))),
    }
}

/// Git may have changed the line ends of a pipeline that is checked in.
fn hash(manifest: &[u8]) -> String {
    files::sha256(String::from_utf8_lossy(manifest).replace("\r\n", "\n").as_bytes())
}

impl StoredStage {
    fn load(&self, folder: &Path) -> Result<(Module, Board), String> {
        let path: PathBuf = folder.join(&self.module).components().collect();
        if !path.is_dir() {
            return Err(format!("{} is not a module's folder; make one with `microrig build`", path.display()));
        }
        let module = Module::load(&path).map_err(|error| error.to_string())?;
        if let Some(expected) = &self.sha256
            && *expected != hash(&files::read(path.join(MANIFEST)).map_err(|error| error.to_string())?)
        {
            return Err(format!(
                "{} is not the module that was saved with this pipeline; build the pipeline again, or remove the \
                 stage's `sha256` if you replaced it",
                path.display()
            ));
        }
        let own = &module.manifest().board;
        let board = match &self.board {
            Some(file) if file.contains(['.', '/']) => {
                ReadLog::note(folder.join(file));
                Board::load(folder.join(file)).map_err(|error| error.to_string())
            }
            Some(name) => Board::named(name).map_err(|error| error.to_string()),
            None => Board::named(own).map_err(|_| format!("board `{own}` is not built in; give its file as `board`")),
        };
        Ok((module, board?))
    }
}

impl Stored {
    fn build(&self, path: &Path) -> Result<Pipeline, Error> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut pipeline = Pipeline::new(self.name.as_deref().unwrap_or(&stem));
        if let Some(items) = self.capacity {
            pipeline.set_capacity(items)?;
        }
        for name in &self.inputs {
            pipeline.add_input(name)?;
        }
        for name in &self.outputs {
            pipeline.add_output(name)?;
        }
        for StoredGroup { group, names } in &self.parameters {
            pipeline.add_parameters(group, &Vec::from_iter(names.iter().map(String::as_str)))?;
        }
        for stage in &self.stage {
            let failed = |problem| Error::Usage(format!("stage `{}`: {problem}", stage.name));
            let (module, board) = stage.load(folder_of(path)).map_err(failed)?;
            pipeline.add_stage(&stage.name, &module, &board)?;
        }
        for wire in &self.wire {
            pipeline.connect(&wire.from, &wire.to)?;
        }
        pipeline.wiring().map(|_| pipeline)
    }
}

fn board_file(stage: &str) -> String {
    format!("{stage}.board.toml")
}

/// The first line for a pipeline's text. `read` gives the files of its folder.
fn seal(stored: &Stored, text: &str, read: impl Fn(&str) -> Option<Vec<u8>>) -> String {
    let boards = stored.stage.iter().filter_map(|stage| read(&board_file(&stage.name)));
    let all: Vec<_> = text.bytes().chain(boards.flatten()).collect();
    format!("{SEAL}{}\n", hash(&all))
}

/// The files of the pipeline that was saved in a folder before. Any others that its file has come to name are not ours.
fn earlier_pipeline(folder: &Path) -> Earlier {
    let read = |name: &str| files::peek(&folder.join(name));
    let text = String::from_utf8_lossy(&read(PIPELINE_FILE).unwrap_or_default()).replace("\r\n", "\n");
    let Ok(stored) = toml::from_str::<Stored>(&text) else { return Earlier::new() };
    let is_as_saved = match text.split_inclusive('\n').next().filter(|line| line.starts_with(SEAL)) {
        Some(line) => line == seal(&stored, &text[line.len()..], read),
        // The first release wrote no seal, but it too wrote a hash for each stage, and no comment.
        None if stored.stage.iter().all(|stage| stage.sha256.is_none()) => return Earlier::new(),
        None => toml::to_string(&stored).is_ok_and(|plain| plain == text),
    };
    let condition = |is_as_saved| if is_as_saved { Condition::AsSaved } else { Condition::Edited };
    let mut earlier = Earlier::from([(PIPELINE_FILE.into(), condition(is_as_saved))]);
    for StoredStage { name, board, sha256, .. } in &stored.stage {
        if *board == Some(board_file(name)) {
            earlier.insert(board_file(name), condition(is_as_saved));
        }
        let is_same_module = read(&format!("{name}/{MANIFEST}")).map(|manifest| hash(&manifest)) == *sha256;
        for (file, own) in earlier_module(&folder.join(name)) {
            earlier.insert(format!("{name}/{file}"), if is_same_module { own } else { Condition::Edited });
        }
    }
    earlier
}

/// Adds a stage's files to `contents`.
fn store(stage: &Stage, contents: &mut BTreeMap<String, Vec<u8>>) -> Result<StoredStage, Error> {
    let Stage { name, module, board } = stage;
    let manifest = stage.module.manifest_text()?;
    let files = module.files().chain([(MANIFEST, manifest.as_bytes())]);
    contents.extend(files.map(|(file, bytes)| (format!("{name}/{file}"), bytes.to_vec())));
    let mut place = board.name().to_string();
    if !Board::named(board.name()).is_ok_and(|built_in| built_in == *board) {
        place = board_file(name);
        contents.insert(place.clone(), toml::to_string(board).expect("a board is plain data").into_bytes());
    }
    Ok(StoredStage {
        name: name.clone(),
        module: name.clone(),
        board: Some(place),
        sha256: Some(hash(manifest.as_bytes())),
    })
}

impl Pipeline {
    /// Whether a path is a `.toml` file, or a folder with a `pipeline.toml`.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let is_toml = |extension: &std::ffi::OsStr| extension.eq_ignore_ascii_case("toml");
        if path.is_dir() { path.join(PIPELINE_FILE).exists() } else { path.extension().is_some_and(is_toml) }
    }

    /// Loads a pipeline file, or a saved pipeline's folder, with its modules. Its paths start from its own folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = if path.as_ref().is_dir() { path.as_ref().join(PIPELINE_FILE) } else { path.as_ref().into() };
        read(&path)?.build(&path).map_err(|error| Error::file(&path, error))
    }

    /// Saves it with its modules and boards as one folder, whole or not at all. The folder can be moved. It replaces
    /// an empty folder or an earlier pipeline that nobody has edited, and nothing else.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.save_replacing(folder.as_ref(), Replace::OnlyOurs)
    }

    /// The same, with a choice of what may be replaced.
    #[doc(hidden)]
    pub fn save_replacing(&self, folder: &Path, replace: Replace) -> Result<(), Error> {
        self.wiring()?;
        let mut contents = BTreeMap::new();
        let groups = self.parameters.chunk_by(|one, other| one.group == other.group).map(|members| StoredGroup {
            group: members[0].group.clone(),
            names: members.iter().map(|member| member.name.clone()).collect(),
        });
        let stored = Stored {
            format: FORMAT,
            name: Some(self.name.clone()),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            capacity: self.capacity,
            parameters: groups.collect(),
            stage: self.stages.iter().map(|stage| store(stage, &mut contents)).collect::<Result<_, _>>()?,
            wire: self.wires().into_iter().map(|(from, to)| StoredWire { from, to }).collect(),
        };
        let text = toml::to_string(&stored).expect("a pipeline file is plain data");
        let text = seal(&stored, &text, |name| contents.get(name).cloned()) + &text;
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::file(folder, "its wires are past the limit of 4 MiB of TOML; use fewer stages"));
        }
        contents.insert(PIPELINE_FILE.into(), text.into_bytes());
        let contents = contents.iter().map(|(name, bytes)| (name.as_str(), &bytes[..])).collect();
        NewFolder { what: "pipeline", contents, earlier: earlier_pipeline(folder), replace }.put_at(folder)
    }
}
