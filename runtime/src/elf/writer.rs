//! Writes a loaded program back out as an ELF file, so that a debugger has its symbols and lines.

use goblin::elf::section_header::*;
use goblin::elf::{header, sym};
use microrig_sim::Arch;

use super::Image;
use super::image::Segment;
use crate::Section;

struct Part<'a> {
    name: String,
    kind: u32,
    flags: u32,
    address: u64,
    contents: &'a [u8],
}

/// Appends little-endian numbers, each with its size.
fn put(output: &mut Vec<u8>, fields: &[(u64, usize)]) {
    for (value, size) in fields {
        output.extend(&value.to_le_bytes()[..*size]);
    }
}

/// Appends a name to a string table, and gives its offset.
fn intern(table: &mut Vec<u8>, name: &str) -> u64 {
    let offset = table.len() as u64;
    table.extend(name.bytes().chain([0]));
    offset
}

impl Image {
    pub fn to_elf(&self, segments: &[Segment]) -> Vec<u8> {
        let word = self.target.word_bytes();
        let is_arm = self.target.arch() == Arch::Arm;
        let symbol_bytes = if word == 8 { 24 } else { 16 };
        let mut strings = vec![0];
        let mut symbols = vec![0; symbol_bytes];
        for name in &self.names {
            let Some(segment) = segments.iter().position(|segment| segment.range().contains(&name.address)) else {
                continue;
            };
            let kind = sym::STB_GLOBAL << 4 | if name.is_code { sym::STT_FUNC } else { sym::STT_OBJECT };
            let text = (intern(&mut strings, &name.name), 4);
            let place = [(name.address | u64::from(is_arm && name.is_code), word), (name.bytes, word)];
            let about = [(kind.into(), 1), (0, 1), (segment as u64 + 1, 2)];
            put(
                &mut symbols,
                &if word == 8 {
                    [&[text][..], &about, &place].concat()
                } else {
                    [&[text][..], &place, &about].concat()
                },
            );
        }

        let part =
            |name: &str, kind, flags, address, contents| Part { name: name.into(), kind, flags, address, contents };
        let mut parts = vec![part("", SHT_NULL, 0, 0, &[])];
        for segment in segments {
            let flags = match segment.section {
                Section::Text => SHF_ALLOC | SHF_EXECINSTR,
                Section::Rodata => SHF_ALLOC,
                _ => SHF_ALLOC | SHF_WRITE,
            };
            parts.push(part(&format!(".{}", segment.section), SHT_PROGBITS, flags, segment.address, &segment.bytes));
        }
        parts.extend(self.debug().iter().map(|(name, (address, bytes))| part(name, SHT_PROGBITS, 0, *address, bytes)));
        parts.push(part(".symtab", SHT_SYMTAB, 0, 0, &symbols));
        let names: Vec<_> =
            parts.iter().map(|part| &*part.name).chain([".strtab"]).map(|name| intern(&mut strings, name)).collect();
        parts.push(part(".strtab", SHT_STRTAB, 0, 0, &strings));

        let header_bytes = 40 + 3 * word as u64;
        let entry_bytes = 16 + 6 * word as u64;
        let last = parts.len() as u64 - 1;
        let mut file = vec![0x7f, b'E', b'L', b'F', word as u8 / 4, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        // Version 5 of Arm's ABI; or RISC-V's compressed instructions and float ABI.
        let (machine, flags) =
            if is_arm { (header::EM_ARM, 0x0500_0000) } else { (header::EM_RISCV, 1 | (self.target.fpu as u64) << 1) };
        put(
            &mut file,
            &[(header::ET_EXEC.into(), 2), (machine.into(), 2), (1, 4), (0, word), (0, word), (header_bytes, word)],
        );
        put(&mut file, &[(flags, 4), (header_bytes, 2), (0, 2), (0, 2), (entry_bytes, 2), (last + 1, 2), (last, 2)]);
        let mut offset = header_bytes + entry_bytes * (last + 1);
        for (part, name) in parts.iter().zip(names) {
            let size = part.contents.len() as u64;
            let (link, first_global, each) =
                if part.kind == SHT_SYMTAB { (last, 1, symbol_bytes as u64) } else { (0, 0, 0) };
            put(
                &mut file,
                &[(name, 4), (part.kind.into(), 4), (part.flags.into(), word), (part.address, word), (offset, word)],
            );
            put(&mut file, &[(size, word), (link, 4), (first_global, 4), (1, word), (each, word)]);
            offset += size;
        }
        for part in &parts {
            file.extend(part.contents);
        }
        file
    }
}
