//! The `loader` target. Generated objects must link and relocate as predicted. Mutated objects, archives, programs,
//! saved modules and pipeline files must give a result or an error.

mod assemble;
mod damage;
mod generator;
mod linking;

use std::sync::LazyLock;
use std::time::Duration;

use arbitrary::Unstructured;
use microrig_sim::Board;
use serde::{Deserialize, Serialize};

use crate::support::elf::{Binding, Kind};
use crate::support::mutant::Mutant;
use crate::support::shrink::{shorter_lists, simpler_items};
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes linking, relocation, and the readers of objects and saved modules.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoaderTarget;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    core: Core,
    files: Files,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Core {
    CortexM3,
    Rv32imc,
    Rv64imafdc,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Files {
    /// The archive of the members is given to the linker after this many of the other units.
    Generated { units: Vec<Unit>, archive_after: u8 },
    /// An object, an archive or a linked program.
    Code(Mutant),
    /// If it is `resealed`, its hashes are worked out again after the edits, so that the checks behind them are reached.
    Module { manifest: Mutant, object: Mutant, resealed: bool },
    /// A pipeline file, beside a sound module.
    Pipeline(Mutant),
}

/// One object. Functions have the names below [`FUNCTIONS`], and variables have the rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Unit {
    is_member: bool,
    /// Whether the variables that it uses but does not define may be absent.
    has_weak_references: bool,
    definitions: Vec<Definition>,
    probes: Vec<Probe>,
}

const FUNCTIONS: u8 = 3;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Definition {
    name: u8,
    binding: Binding,
    kind: Kind,
    /// What the function returns, or the variable holds unless it is in bss.
    tag: u8,
    alignment: u16,
    /// The bytes before it in its section.
    padding: u16,
    bytes: u8,
}

/// A function that returns a variable's address plus the addend, or the result of another function.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Probe {
    name: u8,
    /// Which of three kinds of relocation it uses.
    route: u8,
    addend: i16,
}

impl Core {
    const ALL: [Self; 3] = [Self::CortexM3, Self::Rv32imc, Self::Rv64imafdc];

    /// A part with a small memory, which bounds what a damaged file can ask for.
    fn board(self) -> &'static Board {
        static BOARDS: LazyLock<[Board; 3]> = LazyLock::new(|| {
            [("cortex-m3", "none"), ("rv32imc", "none"), ("rv64imafdc", "double")].map(|(core, fpu)| {
                let region =
                    |kind, start| format!("{{ name = '{kind}', kind = '{kind}', start = {start}, bytes = 0x8_0000 }}");
                let memory = [region("flash", "0x1000_0000"), region("ram", "0x2000_0000")].join(", ");
                let text =
                    format!("name = '{core}'\ncore = '{core}'\nfpu = '{fpu}'\nclock_hz = 1\nmemory = [{memory}]");
                Board::from_toml(&text, core).expect("the text is fixed")
            })
        });
        &BOARDS[self as usize]
    }
}

impl Target for LoaderTarget {
    type Case = Input;

    const BATCH: usize = 25;
    const BYTES: usize = 384;
    const PATIENCE: Duration = Duration::from_secs(20);
    const MEMORY_BYTES: u64 = 512 << 20;

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Input> {
        generator::input(own)
    }

    fn run(&self, cases: &[Input]) -> Result<Vec<Outcome>, Error> {
        let unwritable = |error| Error::Machine(format!("cannot make a temporary folder ({error}); set TMPDIR"));
        let folder = tempfile::Builder::new().prefix("microrig").tempdir().map_err(unwritable)?;
        let run = |input: &Input| {
            let board = input.core.board();
            let folder = folder.path();
            let files = if let Files::Generated { .. } = input.files { Vec::new() } else { self.attachments(input) };
            files.iter().try_for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes)).map_err(unwritable)?;
            Ok(Trace::of(|trace| {
                trace.cover("board", board.name());
                match &input.files {
                    Files::Generated { units, archive_after } => linking::check(board, units, *archive_after, trace),
                    Files::Pipeline(file) => damage::check_pipeline(folder, file, trace),
                    Files::Code(file) => damage::check_code(board, folder, file, trace),
                    Files::Module { manifest, object, resealed } => {
                        damage::check_module(board, folder, [manifest, object], *resealed, trace)
                    }
                }
            }))
        };
        cases.iter().map(run).collect()
    }

    fn simplifications(&self, input: &Input) -> Vec<Input> {
        let simpler: Vec<_> = match &input.files {
            &Files::Generated { ref units, archive_after } => {
                let smaller = |unit: &Unit| {
                    let fewer =
                        shorter_lists(&unit.definitions).map(|definitions| Unit { definitions, ..unit.clone() });
                    fewer.chain(shorter_lists(&unit.probes).map(|probes| Unit { probes, ..unit.clone() })).collect()
                };
                let lists = shorter_lists(units).chain(simpler_items(units, smaller));
                lists.map(|units| Files::Generated { units, archive_after }).collect()
            }
            Files::Pipeline(file) => file.simplifications().map(Files::Pipeline).collect(),
            Files::Code(file) => file.simplifications().map(Files::Code).collect(),
            &Files::Module { ref manifest, ref object, resealed } => {
                let manifests = manifest.simplifications().map(|manifest| (manifest, object.clone()));
                let pairs = manifests.chain(object.simplifications().map(|object| (manifest.clone(), object)));
                pairs.map(|(manifest, object)| Files::Module { manifest, object, resealed }).collect()
            }
        };
        simpler.into_iter().map(|files| Input { core: input.core, files }).collect()
    }

    fn size(&self, input: &Input) -> (usize, &'static str) {
        match &input.files {
            Files::Generated { units, .. } => {
                (units.iter().map(|unit| unit.definitions.len() + unit.probes.len()).sum(), "symbol")
            }
            Files::Code(file) | Files::Pipeline(file) => (file.edits.len(), "edit"),
            Files::Module { manifest, object, .. } => (manifest.edits.len() + object.edits.len(), "edit"),
        }
    }

    fn attachments(&self, input: &Input) -> Vec<(String, Vec<u8>)> {
        match &input.files {
            Files::Generated { units, archive_after } => {
                assemble::files(input.core.board().target(), units, *archive_after)
            }
            Files::Pipeline(file) => damage::pipeline_files(file),
            Files::Code(file) => vec![(damage::CODE_FILE.into(), file.bytes())],
            Files::Module { manifest, object, resealed } => damage::module_files(manifest, object, *resealed),
        }
    }
}
