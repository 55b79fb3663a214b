//! Finds the functions that start-up code runs before `main`, in the order that it runs them.

use std::ops::Range;

use goblin::elf::section_header::{SHT_INIT_ARRAY, SHT_PREINIT_ARRAY};
use goblin::elf::{Elf, SectionHeader};

const LOWEST_PRIORITY: u32 = 65_535;

/// What kind of table of constructors a section is. Tables run in the order of these values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Table {
    is_after_preinit: bool,
    /// Lower numbers run first, and a table with none runs last.
    priority: u32,
    /// The old `.ctors` runs from its end.
    is_backward: bool,
}

impl Table {
    pub fn of(name: &str, header: &SectionHeader) -> Option<Self> {
        let (stem, number) = match name.rsplit_once('.').map(|(stem, suffix)| (stem, suffix.parse::<u16>())) {
            Some((stem, Ok(number))) => (stem, Some(u32::from(number))),
            _ => (name, None),
        };
        let (is_after_preinit, is_backward) = match (header.sh_type, stem) {
            (SHT_PREINIT_ARRAY, _) | (_, ".preinit_array") => (false, false),
            (SHT_INIT_ARRAY, _) | (_, ".init_array") => (true, false),
            (_, ".ctors") => (true, true),
            _ => return None,
        };
        let priority = number.map_or(u32::MAX, |number| if is_backward { LOWEST_PRIORITY - number } else { number });
        Some(Self { is_after_preinit, priority, is_backward })
    }

    /// The functions in a table's relocated contents. 0 and -1 mark the ends of a `.ctors`.
    pub fn functions(self, contents: &[u8], word_bytes: usize) -> Vec<u64> {
        let words = contents.chunks_exact(word_bytes);
        let words = words.filter(|word| word.iter().any(|byte| *byte != 0) && word.iter().any(|byte| *byte != 0xff));
        let address = |word: &[u8]| word.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)) & !1;
        let mut functions: Vec<_> = words.map(address).collect();
        if self.is_backward {
            functions.reverse();
        }
        functions
    }
}

/// The addresses of a linked program's tables, in order. Start-up code goes by symbols, and a linker script may put
/// what lies between them in any section; so sections count only where the symbols are missing.
pub(super) fn linked_tables(elf: &Elf) -> Vec<(Table, Range<u64>)> {
    let address = |name: String| {
        let is_it =
            |symbol: &goblin::elf::Sym| symbol.st_shndx != 0 && elf.strtab.get_at(symbol.st_name) == Some(&name);
        elf.syms.iter().find(is_it).map(|symbol| symbol.st_value)
    };
    let mut tables = Vec::new();
    for (array, is_after_preinit) in [("preinit", false), ("init", true)] {
        let ends = address(format!("__{array}_array_start")).zip(address(format!("__{array}_array_end")));
        if let Some((start, end)) = ends.filter(|(start, end)| start < end) {
            tables.push((Table { is_after_preinit, priority: u32::MAX, is_backward: false }, start..end));
        }
    }
    for header in elf.section_headers.iter().filter(|header| header.is_alloc()) {
        let name = elf.shdr_strtab.get_at(header.sh_name).unwrap_or_default();
        if let Some(table) = Table::of(name, header)
            && !tables.iter().any(|(_, known)| known.contains(&header.sh_addr))
        {
            tables.push((table, header.sh_addr..header.sh_addr.saturating_add(header.sh_size)));
        }
    }
    tables.sort_by_key(|(table, _)| *table);
    tables
}
