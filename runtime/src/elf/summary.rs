//! Describes an ELF file or archive for people, whatever it was built for.

use std::collections::BTreeMap;

use goblin::elf::header::ET_REL;
use goblin::elf::sym;
use serde::Serialize;

use super::object::{Role, parse_elf, role};
use super::{archive, compatibility};
use crate::{Error, SectionBytes};

/// What an object or linked program holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ObjectSummary {
    /// The file's name, with the member's if it is in an archive.
    pub name: String,
    /// Such as "32-bit Arm".
    pub architecture: String,
    /// Such as "hard float", if it is bound to one.
    pub float_abi: Option<String>,
    /// Whether its addresses are fixed.
    pub linked: bool,
    /// Whether it has source lines.
    pub debug_info: bool,
    /// The bytes that it loads.
    pub sections: SectionBytes,
    /// Its global functions, with their sizes, by address if it is linked and otherwise by name.
    pub functions: Vec<(String, u64)>,
    /// Its global variables and constants, likewise.
    pub variables: Vec<(String, u64)>,
    /// The address of each of those, if it is linked.
    pub addresses: BTreeMap<String, u64>,
    /// What it uses and does not define.
    pub undefined: Vec<String>,
}

impl ObjectSummary {
    /// Describes a file, or each member of an archive.
    pub fn of(name: &str, file: &[u8]) -> Result<Vec<Self>, Error> {
        if !file.starts_with(b"!<") {
            return Ok(vec![Self::of_one(name, file)?]);
        }
        let members = archive::members(name, file)?.into_iter();
        members.map(|(member, range)| Self::of_one(&format!("{name}({member})"), &file[range])).collect()
    }

    fn of_one(name: &str, file: &[u8]) -> Result<Self, Error> {
        let elf = parse_elf(name, file)?;
        let mut sections = SectionBytes::default();
        let mut debug_info = false;
        for header in &elf.section_headers {
            let part = elf.shdr_strtab.get_at(header.sh_name).unwrap_or_default();
            debug_info |= part == ".debug_line";
            if let Role::Loaded(section) = role(part, header) {
                sections[section] = sections[section].saturating_add(header.sh_size);
            }
        }
        let mut functions = Vec::new();
        let mut variables = Vec::new();
        let mut undefined = Vec::new();
        let linked = elf.header.e_type != ET_REL;
        let mut addresses = BTreeMap::new();
        for symbol in elf.syms.iter().filter(|symbol| symbol.st_bind() != sym::STB_LOCAL) {
            let name = elf.strtab.get_at(symbol.st_name).unwrap_or_default().to_string();
            if linked && symbol.st_shndx != 0 && matches!(symbol.st_type(), sym::STT_FUNC | sym::STT_OBJECT) {
                // Bit 0 of a function's value only marks Thumb code.
                addresses.insert(name.clone(), symbol.st_value & !u64::from(symbol.is_function()));
            }
            match symbol.st_type() {
                _ if symbol.st_shndx == 0 => undefined.push(name),
                sym::STT_FUNC => functions.push((name, symbol.st_size)),
                sym::STT_OBJECT => variables.push((name, symbol.st_size)),
                _ => {}
            }
        }
        for symbols in [&mut functions, &mut variables] {
            symbols.sort_by_cached_key(|(name, _)| (addresses.get(name).copied(), name.clone()));
        }
        undefined.sort();
        Ok(Self {
            name: name.into(),
            architecture: compatibility::architecture(&elf),
            float_abi: compatibility::float_abi(&elf, file).map(String::from),
            linked,
            debug_info,
            sections,
            functions,
            variables,
            addresses,
            undefined,
        })
    }
}
