//! microTVM's ahead-of-time output, as a project folder or a Model Library Format archive.

use std::fs;
use std::path::{Path, PathBuf};

use microrig_runtime::manifest::{Manifest, Signature};
use microrig_runtime::{Module, TensorType, files};
use microrig_sim::Board;
use microrig_sim::support::FileKind;
use serde_json::Value;

use crate::{Error, Toolchain};

/// How far below the given folder `codegen/host` is looked for.
const MAX_DEPTH: usize = 3;

/// An input or output of a microTVM model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AotTensor {
    /// Its field's name in the header.
    pub name: String,
    /// Its type with one axis, if the project has a `metadata.json` that gives it. No shape is recorded.
    pub tensor_type: Option<TensorType>,
}

/// A model that microTVM compiled ahead of time to C.
#[derive(Debug)]
pub struct AotProject {
    name: String,
    /// The folder `codegen/host`.
    host: PathBuf,
    inputs: Vec<AotTensor>,
    outputs: Vec<AotTensor>,
    /// Keeps an unpacked archive until the project is dropped.
    _unpacked: Option<tempfile::TempDir>,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn find_host(folder: &Path, depth: usize) -> Option<PathBuf> {
    let own = Some(folder.join("codegen/host")).filter(|host| host.is_dir());
    own.or_else(|| {
        entries(folder).iter().filter(|child| depth > 0 && child.is_dir()).find_map(|child| find_host(child, depth - 1))
    })
}

impl AotProject {
    /// Whether a path is a `.tar` file, or a folder with `codegen/host` in or a little below it.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        path.extension().is_some_and(|extension| extension == "tar") || find_host(path, MAX_DEPTH).is_some()
    }

    /// Opens a project folder or archive.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let invalid = |problem: &str| Error::from(microrig_runtime::Error::file(path, problem));
        let unpacked = if path.is_dir() { None } else { Some(unpack(path)?) };
        let host = find_host(unpacked.as_ref().map_or(path, |folder| folder.path()), MAX_DEPTH);
        let host = host.ok_or_else(|| {
            invalid("it has no codegen/host folder; export the model in microTVM's Model Library Format")
        })?;
        let model_of = |header: &PathBuf| {
            Some(header.file_name()?.to_str()?.strip_prefix("tvmgen_")?.strip_suffix(".h")?.to_string())
        };
        let [name] = <[_; 1]>::try_from(entries(&host.join("include")).iter().filter_map(model_of).collect::<Vec<_>>()).map_err(|_| {
            invalid("it must have exactly one codegen/host/include/tvmgen_*.h; export one model with the AOT executor and interface-api=c")
        })?;
        let header = String::from_utf8_lossy(&files::read(host.join(format!("include/tvmgen_{name}.h")))?).into_owned();
        let header = without_comments(&header);
        let run = header.split_once(&format!("tvmgen_{name}_run")).and_then(|(_, rest)| rest.split_once(')'));
        if run.is_none_or(|(parameters, _)| parameters.matches(',').count() != 1) {
            return Err(invalid(
                "its run function must take just the inputs and outputs; export it without external pools or devices",
            ));
        }
        let metadata_path = host.join("../../metadata.json");
        let metadata = if metadata_path.exists() {
            serde_json::from_slice(&files::read(metadata_path)?)
                .map_err(|error| invalid(&format!("its metadata.json is damaged: {error}")))?
        } else {
            Value::Null
        };
        let tensors = |role: &str| {
            let fields = pointer_fields(&header, &format!("tvmgen_{name}_{role}"));
            let fields = fields.ok_or_else(|| {
                invalid(&format!("its header has no `struct tvmgen_{name}_{role}` of `void*` fields"))
            })?;
            Ok::<_, Error>(
                fields
                    .into_iter()
                    .map(|field| AotTensor { tensor_type: recorded_type(&metadata, &name, role, &field), name: field })
                    .collect(),
            )
        };
        Ok(Self { inputs: tensors("inputs")?, outputs: tensors("outputs")?, name, host, _unpacked: unpacked })
    }

    /// The model's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its inputs, in the header's order.
    pub fn inputs(&self) -> &[AotTensor] {
        &self.inputs
    }

    /// Its outputs, in the header's order.
    pub fn outputs(&self) -> &[AotTensor] {
        &self.outputs
    }

    /// Compiles it, given the type of each input and output. They must agree with those that it records.
    pub fn build(
        &self,
        board: &Board,
        toolchain: &Toolchain,
        includes: &[PathBuf],
        inputs: &[TensorType],
        outputs: &[TensorType],
    ) -> Result<Module, Error> {
        let entry = format!("tvmgen_{}_run", self.name);
        let mut manifest = Manifest::new(&self.name, board, &entry, Signature::Structures);
        for (role, own, given) in [("inputs", &self.inputs, inputs), ("outputs", &self.outputs, outputs)] {
            let usage = |problem: String| {
                Error::from(microrig_runtime::Error::Usage(format!("microTVM model `{}` {problem}", self.name)))
            };
            if own.len() != given.len() {
                return Err(usage(format!("has {} {role}, not {}", own.len(), given.len())));
            }
            for (AotTensor { name, tensor_type }, given) in own.iter().zip(given) {
                if let Some(recorded) = tensor_type
                    .as_ref()
                    .filter(|recorded| (recorded.dtype, recorded.bytes()) != (given.dtype, given.bytes()))
                {
                    return Err(usage(format!("has {recorded} as `{name}`, which cannot be {given}")));
                }
                if role == "inputs" {
                    manifest.add_separate_input(name, given)
                } else {
                    manifest.add_separate_output(name, given)
                }
            }
        }
        let sources: Vec<_> = entries(&self.host.join("src"))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "c"))
            .collect();
        let program = toolchain.link(&sources, &[includes, &[self.host.join("include")]].concat(), &entry)?;
        let texts = sources
            .iter()
            .filter_map(|path| Some((path.file_name()?.to_str()?.to_string(), files::read(path).ok()?.into())));
        Ok(Module::new(manifest, program, texts.collect())?)
    }
}

/// Unpacks an archive's plain files. Links are left out, and the `tar` crate refuses paths that leave the folder.
fn unpack(path: &Path) -> Result<tempfile::TempDir, Error> {
    let bytes = files::read(path)?;
    if let Some(kind) = FileKind::of(&bytes).filter(|kind| *kind != FileKind::OtherArchive) {
        let problem = kind.refusal("a microTVM archive", "a model must be converted to .tflite or .onnx");
        return Err(microrig_runtime::Error::file(path, problem).into());
    }
    let attempt = || -> std::io::Result<_> {
        let folder = tempfile::tempdir()?;
        for entry in tar::Archive::new(&bytes[..]).entries()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() {
                entry.unpack_in(folder.path())?;
            }
        }
        Ok(folder)
    };
    let problem = "this is not a whole, uncompressed tar archive; export it again, or unpack it and name the folder";
    Ok(attempt().map_err(|_| microrig_runtime::Error::file(path, problem))?)
}

fn without_comments(text: &str) -> String {
    let mut parts = text.split("/*");
    let first = parts.next().unwrap_or_default();
    let code: String =
        [first].into_iter().chain(parts.map(|part| part.split_once("*/").map_or("", |(_, code)| code))).collect();
    code.lines().map(|line| line.split("//").next().unwrap_or_default()).collect::<Vec<_>>().join(" ")
}

/// The names of a structure's fields, if it is defined and they are all `void *`.
fn pointer_fields(header: &str, structure: &str) -> Option<Vec<String>> {
    let body =
        header.split(structure).skip(1).find_map(|after| after.trim_start().strip_prefix('{'))?.split_once('}')?.0;
    let fields = body.split(';').map(str::trim).filter(|field| !field.is_empty());
    fields.map(|field| Some(field.strip_prefix("void")?.trim_start().strip_prefix('*')?.trim().to_string())).collect()
}

fn recorded_type(metadata: &Value, model: &str, role: &str, field: &str) -> Option<TensorType> {
    // Format 7 has a map of modules; the earlier ones describe their one module at the top.
    let module = metadata["modules"].get(model).unwrap_or(metadata);
    let tensors = module["memory"]["functions"]["main"][0][role].as_object()?;
    let (_, tensor) =
        tensors.iter().find(|(name, _)| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_") == field)?;
    let dtype: microrig_runtime::DType = tensor["dtype"].as_str()?.parse().ok()?;
    Some(TensorType::new(dtype, &[tensor["size"].as_u64()? as usize / dtype.bytes()]))
}
