//! Makes objects that define and use a few names in every way, and edits real objects, programs, modules and pipelines.

use std::ops::Range;

use arbitrary::{Result, Unstructured};

use super::{Core, Definition, FUNCTIONS, Files, Input, Probe, Unit, damage};
use crate::support::elf::{self, Binding, Kind};
use crate::support::mutant::Mutant;
use crate::support::seeds;
use crate::targets::session::variant_object;

const NAMES: u8 = 7;
const MANIFEST_WORDS: &[&str] = &[
    "arena",
    "pointers",
    "structures",
    "constant",
    "separate",
    "int8",
    "int64",
    "float32",
    "cortex-m0",
    "rv32imc",
    "inputs",
    "outputs",
    "scratch",
    "alias_of",
    "net_run",
    "net_constant0",
    "net_step0_dense",
    "",
];

const PIPELINE_WORDS: &[&str] =
    &["input", "output", "parameter", "left", "right", "first", "held", "stage", "wire", "sha256", "rv32imc", "é", ""];

pub fn input(u: &mut Unstructured) -> Result<Input> {
    let core = *u.choose(&Core::ALL)?;
    Ok(match u.int_in_range(0..=7_u8)? {
        0..=2 => Input { core, files: Files::Generated { archive_after: u.int_in_range(0..=3)?, units: units(u)? } },
        6 if u.arbitrary()? => {
            Input { core: Core::CortexM3, files: Files::Pipeline(Mutant::of_text(seeds::PIPELINE, PIPELINE_WORDS, u)?) }
        }
        3..=6 => Input { core, files: Files::Code(code(core, u)?) },
        _ => Input { core: Core::CortexM3, files: module(u)? },
    })
}

fn units(u: &mut Unstructured) -> Result<Vec<Unit>> {
    let mut units: Vec<Unit> = Vec::new();
    for number in 0..u.int_in_range(1..=5)? {
        let is_member = number > 0 && u.ratio(1, 3)?;
        let has_weak_references = u.ratio(1, 4)?;
        let mut definitions = Vec::new();
        for name in 0..NAMES {
            if u.ratio(3, 5)? {
                continue;
            }
            let mut definition = definition(name, 1 + number * NAMES + name, u)?;
            let rivals =
                || units.iter().flat_map(|unit| unit.exports(name).map(|other| (unit.is_member, other.binding)));
            // Which of two members is linked depends on the order of the search, which no ABI fixes.
            let is_ambiguous = is_member && rivals().any(|(is_member, _)| is_member);
            let clashes = definition.binding == Binding::Global && rivals().any(|(_, other)| other == Binding::Global);
            if is_ambiguous || clashes && u.ratio(3, 4)? {
                definition.binding = Binding::Local;
            }
            definitions.push(definition);
        }
        units.push(Unit { is_member, has_weak_references, definitions, probes: Vec::new() });
    }
    for number in 0..units.len() {
        for _ in 0..u.int_in_range(0..=4)? {
            let name = u.int_in_range(0..=NAMES - 1)?;
            let is_defined = units[number].definitions.iter().any(|definition| definition.name == name)
                || units.iter().any(|unit| unit.exports(name).is_some());
            if is_defined || u.ratio(1, 8)? {
                let addend = if u.arbitrary()? { u.arbitrary()? } else { 0 };
                units[number].probes.push(Probe { name, route: u.int_in_range(0..=2)?, addend });
            }
        }
    }
    Ok(units)
}

fn definition(name: u8, tag: u8, u: &mut Unstructured) -> Result<Definition> {
    let is_function = name < FUNCTIONS;
    let kind = if is_function { Kind::Text } else { *u.choose(&[Kind::Rodata, Kind::Data, Kind::Bss])? };
    let binding = match *u.choose(&[Binding::Global, Binding::Global, Binding::Weak, Binding::Local])? {
        _ if kind == Kind::Bss && u.arbitrary()? => Binding::Common,
        binding => binding,
    };
    let alignment: u16 = 1 << u.int_in_range(if is_function { 1 } else { 0 }..=7)?;
    let padding = if u.ratio(1, 4)? { u.int_in_range(0..=5000)? / alignment * alignment } else { 0 };
    Ok(Definition { name, binding, kind, tag, alignment, padding, bytes: u.int_in_range(1..=24)? })
}

fn code(core: Core, u: &mut Unstructured) -> Result<Mutant> {
    let start = if core == Core::CortexM3 { "thumb" } else { core.board().name() };
    let (name, file) =
        **u.choose(&seeds::CODE.iter().filter(|(name, _)| name.starts_with(start)).collect::<Vec<_>>())?;
    if !name.ends_with(".o") || u.ratio(5, 6)? {
        return Mutant::of_binary(file, &tables(file), u);
    }
    let first = variant_object(core.board().target(), 1);
    let second_header = 68 + first.len();
    let archive = elf::archive(&[("variant.o".into(), first), ("kernels.o".into(), file.to_vec())]);
    Mutant::of_binary(&archive, &[0..68, second_header..second_header + 60, 0..archive.len()], u)
}

/// The parts of a sound ELF file that edits are spread over: its headers, and each of its sections.
fn tables(file: &[u8]) -> Vec<Range<usize>> {
    let word = 4 * usize::from(file[4]);
    let field =
        |at: usize, bytes: usize| file[at..][..bytes].iter().rev().fold(0, |all, byte| all << 8 | usize::from(*byte));
    let start = field(24 + 2 * word, word);
    let count = field(36 + 3 * word, 2);
    let entry_bytes = 16 + 6 * word;
    let sections = (0..count).map(|index| start + index * entry_bytes + 8 + 2 * word);
    let sections = sections.map(|at| field(at, word)..field(at, word) + field(at + word, word));
    let mut ranges: Vec<_> = sections.filter(|range| !range.is_empty() && range.end <= file.len()).collect();
    ranges.extend(std::iter::repeat_n(start..start + count * entry_bytes, ranges.len() / 2));
    ranges.extend([16..128, 0..file.len()]);
    ranges
}

fn module(u: &mut Unstructured) -> Result<Files> {
    let sound = damage::sealed(seeds::MANIFEST, seeds::MODULE_OBJECT);
    let mut manifest = Mutant::unchanged(&sound);
    let mut object = Mutant::unchanged(seeds::MODULE_OBJECT);
    if u.ratio(3, 4)? {
        manifest = Mutant::of_text(&sound, MANIFEST_WORDS, u)?
    } else {
        object = Mutant::of_binary(seeds::MODULE_OBJECT, &tables(seeds::MODULE_OBJECT), u)?
    }
    Ok(Files::Module { manifest, object, resealed: u.ratio(4, 5)? })
}
