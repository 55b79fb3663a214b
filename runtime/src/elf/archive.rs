//! Archives, and the choice of their members by the symbols that they define.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use goblin::archive::Archive;

use super::Import;
use super::object::parse_elf;
use crate::{Error, symbol};

/// Objects that are linked only if something needs them.
pub(super) struct Library {
    name: String,
    file: Vec<u8>,
    pub is_toolchain: bool,
    /// For each symbol, the member that defines it: its name, and its place in the file.
    index: BTreeMap<String, (String, Range<usize>)>,
    /// Where the members that are linked start.
    linked: BTreeSet<usize>,
}

/// The name and place of each member of an archive that holds code. As `ld` does, it passes over any others.
pub(super) fn members(name: &str, file: &[u8]) -> Result<Vec<(String, Range<usize>)>, Error> {
    if file.starts_with(b"!<thin>") {
        return Err(Error::file(
            name,
            "a thin archive holds no code; give its objects, or make it without ar's T option",
        ));
    }
    let damaged = |cause: String| {
        Error::file(name, format_args!("the archive is truncated or damaged ({cause}); build it again"))
    };
    let archive = Archive::parse(file).map_err(|error| damaged(error.to_string()))?;
    let mut members = Vec::new();
    for member in (0..archive.len()).filter_map(|index| archive.get_at(index)) {
        let range = member.offset as usize..(member.offset as usize).saturating_add(member.size());
        let contents = file.get(range.clone()).ok_or_else(|| damaged("a member lies outside it".into()))?;
        // LLVM's bitcode is code too, which is refused by name.
        if contents.starts_with(b"\x7fELF") || contents.starts_with(b"BC\xc0\xde") {
            members.push((member.extended_name().to_string(), range));
        }
    }
    Ok(members)
}

impl Library {
    pub fn new(name: &str, file: Vec<u8>, is_toolchain: bool) -> Result<Self, Error> {
        let members =
            if file.starts_with(b"!<") { members(name, &file)? } else { vec![(String::new(), 0..file.len())] };
        let mut index = BTreeMap::new();
        // The archive's own index may be absent or stale, so the members are read.
        for (member, range) in members {
            let elf = parse_elf(&format!("{name}({member})"), &file[range.clone()])?;
            let exported = elf.syms.iter().filter(|symbol| symbol.st_bind() != 0 && symbol.st_shndx != 0);
            for symbol in exported.filter_map(|symbol| elf.strtab.get_at(symbol.st_name)) {
                index.entry(symbol.to_string()).or_insert_with(|| (member.clone(), range.clone()));
            }
        }
        Ok(Self { name: name.into(), file, is_toolchain, index, linked: BTreeSet::new() })
    }

    /// Makes every member available again.
    pub fn forget_choices(&mut self) {
        self.linked.clear();
    }

    /// The symbols of the user's C++ functions that go by this name.
    pub fn cpp_symbols(&self, name: &str) -> impl Iterator<Item = &String> {
        self.index.keys().filter(move |symbol| !self.is_toolchain && symbol::is_cpp_name(symbol, name))
    }

    /// The name and bytes of a member that defines one of these symbols, and whether it is the toolchain's.
    pub fn take_member_for(&mut self, symbols: &[&String]) -> Option<(String, Arc<[u8]>, bool)> {
        // What the host provides comes before the toolchain's, and after the user's own.
        let allowed = symbols.iter().filter(|symbol| !(self.is_toolchain && Import::provides(symbol)));
        let mut members = allowed.filter_map(|symbol| self.index.get(*symbol));
        let (member, range) = members.find(|(_, range)| self.linked.insert(range.start))?;
        let name = if member.is_empty() { self.name.clone() } else { format!("{}({member})", self.name) };
        Some((name, self.file[range.clone()].into(), self.is_toolchain))
    }
}
