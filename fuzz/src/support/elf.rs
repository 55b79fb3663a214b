//! Writes small relocatable objects and archives, so that cases need no cross compiler. It shares no code with the
//! loader.

use microrig_sim::{Arch, Fpu, Target};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Binding {
    Local,
    Weak,
    Common,
    Global,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Text,
    Rodata,
    Data,
    Bss,
}

pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: String,
    /// Arm keeps it in the bytes that are patched instead.
    pub addend: i64,
}

pub struct Part {
    pub kind: Kind,
    pub alignment: u64,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

pub struct Symbol {
    pub name: String,
    pub binding: Binding,
    /// Its part, unless it is undefined or common.
    pub part: Option<usize>,
    /// Its offset in that part, or a common symbol's alignment.
    pub value: u64,
    pub bytes: u64,
    pub is_function: bool,
}

pub struct Object {
    pub target: Target,
    pub parts: Vec<Part>,
    pub symbols: Vec<Symbol>,
}

/// Little-endian numbers, each with its size.
pub fn pack(fields: impl IntoIterator<Item = (u64, usize)>) -> Vec<u8> {
    fields.into_iter().flat_map(|(value, bytes)| value.to_le_bytes().into_iter().take(bytes)).collect()
}

/// The code of a function that returns a number.
pub fn returning(target: Target, number: u8) -> Vec<u8> {
    match target.arch() {
        Arch::Arm => pack([(0x2000 | u64::from(number), 2), (0x4770, 2)]), // movs r0, number; bx lr
        Arch::RiscV => pack([(0x513 | u64::from(number) << 20, 4), (0x8067, 4)]), // li a0, number; ret
    }
}

/// An archive with no index.
pub fn archive(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut file = b"!<arch>\n".to_vec();
    for (name, bytes) in members {
        file.extend(
            format!("{:16}{:12}{:6}{:6}{:8}{:<10}`\n", format!("{name}/"), "0", "0", "0", "644", bytes.len()).bytes(),
        );
        file.extend(bytes);
        file.resize(file.len().next_multiple_of(2), b'\n');
    }
    file
}

impl Object {
    pub fn new(target: Target) -> Self {
        Self { target, parts: Vec::new(), symbols: Vec::new() }
    }

    /// Adds a part that holds one symbol, after some padding.
    pub fn define(&mut self, name: &str, binding: Binding, padding: usize, mut part: Part) {
        let is_function = part.kind == Kind::Text;
        let bytes = part.bytes.len() as u64;
        let value = padding as u64 | u64::from(is_function && self.target.arch() == Arch::Arm);
        self.symbols.push(Symbol {
            name: name.into(),
            binding,
            part: Some(self.parts.len()),
            value,
            bytes,
            is_function,
        });
        part.bytes.splice(..0, vec![0; padding]);
        for relocation in &mut part.relocations {
            relocation.offset += padding as u64;
        }
        self.parts.push(part);
    }

    pub fn write(mut self) -> Vec<u8> {
        let word = self.target.word_bytes();
        let is_arm = self.target.arch() == Arch::Arm;
        self.symbols.sort_by_key(|symbol| symbol.binding != Binding::Local);
        let mut strings = vec![0];
        let mut intern = |name: &str| {
            strings.extend(name.bytes().chain([0]));
            (strings.len() - name.len() - 1) as u64
        };
        let mut symbols = vec![0; 8 + 2 * word];
        for symbol in &self.symbols {
            symbols.extend(symbol_entry(symbol, intern(&symbol.name), word));
        }

        let header_bytes = 40 + 3 * word;
        let mut file = vec![0; header_bytes];
        let mut headers = vec![0; 16 + 6 * word];
        let mut add = |name, [kind, flags, link, info, alignment, entry_bytes]: [u64; 6], bytes: &[u8]| {
            let place = [flags, 0, file.len() as u64, bytes.len() as u64].map(|field| (field, word));
            let rest = [(link, 4), (info, 4), (alignment, word), (entry_bytes, word)];
            headers.extend(pack([(name, 4), (kind, 4)].into_iter().chain(place).chain(rest)));
            file.extend(if kind == 8 { &[] } else { bytes });
            file.resize(file.len().next_multiple_of(8), 0);
        };
        for part in &self.parts {
            let (name, kind, flags) = match part.kind {
                Kind::Text => (".text", 1, 6),
                Kind::Rodata => (".rodata", 1, 2),
                Kind::Data => (".data", 1, 3),
                Kind::Bss => (".bss", 8, 3),
            };
            add(intern(name), [kind, flags, 0, 0, part.alignment, 0], &part.bytes);
        }
        let relocated = || self.parts.iter().zip(1..).filter(|(part, _)| !part.relocations.is_empty());
        let symbols_at = (1 + self.parts.len() + relocated().count()) as u64;
        for (part, index) in relocated() {
            let (name, kind, fields) = if is_arm { (".rel.text", 9, 2) } else { (".rela.text", 4, 3) };
            let entry = |relocation: &Relocation| {
                let symbol = self.symbols.iter().position(|symbol| symbol.name == relocation.symbol);
                let info = symbol.map_or(0, |index| index as u64 + 1) << if word == 8 { 32 } else { 8 };
                [relocation.offset, info | u64::from(relocation.kind), relocation.addend as u64]
                    .into_iter()
                    .take(fields)
            };
            let entries = pack(part.relocations.iter().flat_map(entry).map(|field| (field, word)));
            add(intern(name), [kind, 0, symbols_at, index, 4, (fields * word) as u64], &entries);
        }
        let first_global = 1 + self.symbols.partition_point(|symbol| symbol.binding == Binding::Local) as u64;
        add(intern(".symtab"), [2, 0, symbols_at + 1, first_global, 4, 8 + 2 * word as u64], &symbols);
        add(intern(".strtab"), [3, 0, 0, 0, 1, 0], &strings);

        let (machine, flags) = match (is_arm, self.target.fpu) {
            (true, _) => (40, 0x0500_0000),
            (false, Fpu::Single) => (243, 3),
            (false, Fpu::Double) => (243, 5),
            (false, _) => (243, 1),
        };
        let identity = [(0x464c_457f, 4), (word as u64 / 4, 1), (0x0101, 3), (0, 8), (1, 2), (machine, 2), (1, 4)];
        let places = [(0, word), (0, word), (file.len() as u64, word), (flags, 4)];
        let sizes = [header_bytes as u64, 0, 0, 16 + 6 * word as u64, symbols_at + 2, symbols_at + 1];
        file[..header_bytes]
            .copy_from_slice(&pack(identity.into_iter().chain(places).chain(sizes.map(|size| (size, 2)))));
        file.extend(headers);
        file
    }
}

fn symbol_entry(symbol: &Symbol, name: u64, word: usize) -> Vec<u8> {
    let (binding, absent) = match symbol.binding {
        Binding::Local => (0, 0),
        Binding::Weak => (2, 0),
        Binding::Common => (1, 0xfff2),
        Binding::Global => (1, 0),
    };
    let info = binding << 4 | if symbol.is_function { 2 } else { u64::from(symbol.bytes > 0) };
    let kind = [(info, 2), (symbol.part.map_or(absent, |part| part as u64 + 1), 2)];
    let place = [(symbol.value, word), (symbol.bytes, word)];
    let fields = if word == 8 { [kind, place] } else { [place, kind] };
    pack([(name, 4)].into_iter().chain(fields.into_iter().flatten()))
}
