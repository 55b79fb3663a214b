//! An AMD GPU code object as TVM saves it. It can be loaded, listed and saved, but no device here runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use goblin::elf::header::ET_DYN;
use goblin::elf::{Elf, SectionHeader};
use serde::{Deserialize, Serialize};

use super::folder::{Earlier, NewFolder};
use crate::{Error, Replace, files};

const EM_AMDGPU: u16 = 224;
const STT_AMDGPU_HSA_KERNEL: u8 = 10;

/// One kernel of a GPU module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpuKernel {
    /// Its symbol.
    pub name: String,
    /// The type of each argument, such as `handle` or `int32`.
    pub arg_types: Vec<String>,
    /// The axes that it is launched along, such as `blockIdx.x`.
    #[serde(alias = "launch_param_tags")]
    pub thread_axis_tags: Vec<String>,
}

#[derive(Deserialize)]
struct Metadata {
    func_info: BTreeMap<String, GpuKernel>,
}

/// A `.hsaco` file with the `.tvm_meta.json` file beside it.
#[derive(Clone, Debug)]
pub struct GpuModule {
    files: [(String, Vec<u8>); 2],
    kernels: Vec<GpuKernel>,
}

/// The kernels that a file exports, if it is a whole, linked code object.
fn kernel_names(code: &[u8]) -> Option<BTreeSet<&str>> {
    let elf = Elf::parse(code).ok().filter(|elf| elf.header.e_machine == EM_AMDGPU && elf.header.e_type == ET_DYN)?;
    let is_inside = |header: &SectionHeader| header.file_range().is_none_or(|range| range.end <= code.len());
    let names = elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != 0).filter_map(|symbol| {
        let name = elf.dynstrtab.get_at(symbol.st_name)?;
        // Since version 3 of the format, a kernel is a function with a descriptor beside it.
        if symbol.st_type() == STT_AMDGPU_HSA_KERNEL { Some(name) } else { name.strip_suffix(".kd") }
    });
    (!elf.section_headers.is_empty() && elf.section_headers.iter().all(is_inside)).then(|| names.collect())
}

impl GpuModule {
    /// Whether a path names one, by its extension.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        path.as_ref().extension().is_some_and(|extension| extension == "hsaco")
    }

    /// Loads both files, and checks that they belong together.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, metadata_path) = (path.as_ref(), path.as_ref().with_extension("tvm_meta.json"));
        let code = files::read(path)?;
        files::refuse_placeholder(path, &code)?;
        let defined = kernel_names(&code)
            .ok_or_else(|| Error::file(path, "this is not a whole AMD GPU code object; build and link it again"))?;
        let text = files::read(&metadata_path)?;
        let metadata: Metadata = serde_json::from_slice(&text).map_err(|error| {
            Error::file(&metadata_path, format_args!("this is not TVM's kernel metadata ({error}); save it again"))
        })?;
        let kernels: Vec<_> = metadata.func_info.into_values().collect();
        let listed: BTreeSet<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        if let Some(name) = listed.symmetric_difference(&defined).next() {
            let (this, other) = if listed.contains(name) { ("lists", "lacks") } else { ("omits", "has") };
            let problem = format!(
                "it {this} kernel `{name}`, which {} {other}; use the two files that were saved together",
                path.display()
            );
            return Err(Error::file(&metadata_path, problem));
        }
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { files: [(name(path), code), (name(&metadata_path), text)], kernels })
    }

    /// Its kernels, by name.
    pub fn kernels(&self) -> &[GpuKernel] {
        &self.kernels
    }

    /// Saves both files, unchanged, as a folder: both or neither.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.save_replacing(folder.as_ref(), Replace::OnlyOurs)
    }

    /// The same, with a choice of what may be replaced.
    #[doc(hidden)]
    pub fn save_replacing(&self, folder: &Path, replace: Replace) -> Result<(), Error> {
        let contents = self.files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())).collect();
        NewFolder { what: "module", contents, earlier: Earlier::new(), replace }.put_at(folder)
    }

    /// The error for any attempt to run it.
    #[doc(hidden)]
    pub fn refusal(&self) -> Error {
        Error::file(
            &self.files[0].0,
            "this is AMD GPU code, and microrig has no such device; it can be inspected and saved, but not run",
        )
    }
}
