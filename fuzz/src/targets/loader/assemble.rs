//! Turns units into objects: the machine code and relocations of each probe, as the two ABIs define them.

use microrig_sim::{Arch, Target};

use super::{FUNCTIONS, Probe, Unit};
use crate::support::elf::{self, Binding, Kind, Object, Part, Relocation, Symbol, pack};

pub const ARCHIVE: &str = "members.a";
/// The route whose branch is the shortest.
pub const CONDITIONAL: u8 = 2;
/// Marks the high part that a RISC-V low part belongs to.
const LABEL: &str = "high";

pub fn symbol_name(name: u8) -> String {
    format!("{}{name}", if name < FUNCTIONS { "function" } else { "variable" })
}

pub fn probe_name(unit: usize, probe: usize) -> String {
    format!("probe{unit}_{probe}")
}

/// The name and bytes of each file, in the order for the linker. The last defines `peek` and `poke`.
pub fn files(target: Target, units: &[Unit], archive_after: u8) -> Vec<(String, Vec<u8>)> {
    let written = |is_member| -> Vec<_> {
        let chosen = units.iter().enumerate().filter(|(_, unit)| unit.is_member == is_member);
        chosen.map(|(number, unit)| (format!("unit{number}.o"), object(target, number, unit))).collect()
    };
    let mut files = written(false);
    let members = written(true);
    if !members.is_empty() {
        files.insert(files.len().min(archive_after.into()), (ARCHIVE.into(), elf::archive(&members)));
    }
    let mut access = Object::new(target);
    let [peek, poke] = match target.arch() {
        Arch::Arm => [[(0x7800, 2), (0x4770, 2)], [(0x7001, 2), (0x4770, 2)]], // ldrb r0, [r0]; strb r1, [r0]
        Arch::RiscV => [[(0x5_4503, 4), (0x8067, 4)], [(0xb5_0023, 4), (0x8067, 4)]], // lbu a0, (a0); sb a1, (a0)
    };
    access.define("peek", Binding::Global, 0, code(pack(peek), Vec::new()));
    access.define("poke", Binding::Global, 0, code(pack(poke), Vec::new()));
    files.push(("access.o".into(), access.write()));
    files
}

fn code(bytes: Vec<u8>, relocations: Vec<Relocation>) -> Part {
    Part { kind: Kind::Text, alignment: 8, bytes, relocations }
}

fn object(target: Target, number: usize, unit: &Unit) -> Vec<u8> {
    let mut object = Object::new(target);
    let bare = |name, binding, part| Symbol { name, binding, part, value: 0, bytes: 0, is_function: false };
    for definition in &unit.definitions {
        let name = symbol_name(definition.name);
        let alignment = u64::from(definition.alignment);
        let bytes = match definition.kind {
            Kind::Text => elf::returning(target, definition.tag),
            _ => vec![definition.tag; definition.bytes.into()],
        };
        if definition.binding == Binding::Common {
            object.symbols.push(Symbol {
                value: alignment,
                bytes: bytes.len() as u64,
                ..bare(name, Binding::Common, None)
            });
        } else {
            let part = Part { kind: definition.kind, alignment, bytes, relocations: Vec::new() };
            object.define(&name, definition.binding, definition.padding.into(), part);
        }
    }
    for (index, probe) in unit.probes.iter().enumerate() {
        let name = symbol_name(probe.name);
        let label = format!("{LABEL}{index}");
        if !object.symbols.iter().any(|symbol| symbol.name == name) {
            let is_weak = unit.has_weak_references && probe.name >= FUNCTIONS;
            object.symbols.push(bare(name, if is_weak { Binding::Weak } else { Binding::Global }, None));
        }
        object.symbols.push(bare(label.clone(), Binding::Local, Some(object.parts.len())));
        let part = if target.arch() == Arch::Arm { thumb(probe) } else { riscv(probe, target.word_bytes(), label) };
        object.define(&probe_name(number, index), Binding::Global, 0, part);
    }
    object.write()
}

fn thumb(probe: &Probe) -> Part {
    let halves = |addend: i32| [addend as u64 & 0xffff, addend as u64 >> 16 & 0xffff];
    let [low, high] = halves(probe.addend.into());
    let [relative_low, relative_high] = halves(i32::from(probe.addend) + 2);
    let first = low >> 12 | (low >> 11 & 1) << 10;
    let second = (low >> 8 & 7) << 12 | low & 0xff;
    let (words, relocations): (&[u64], &[(u64, u32)]) = match (probe.name < FUNCTIONS, probe.route) {
        (true, 0) => (&[0xb510, 0xf7ff, 0xfffe, 0xbd10], &[(2, 10)]), // push; bl (THM_CALL); pop
        (true, 1) => (&[0xf7ff, 0xbffe], &[(0, 30)]),                 // b.w (THM_JUMP24)
        (true, _) => (&[0x4280, 0xf43f, 0xaffe], &[(2, 51)]),         // cmp; beq.w (THM_JUMP19)
        (false, 0) => (&[0x4800, 0x4770, low, high], &[(4, 2)]),      // ldr; bx; ABS32
        (false, 1) => (&[0x4801, 0x4478, 0x4770, 0x46c0, relative_low, relative_high], &[(8, 3)]), // add pc; REL32
        (false, _) => (&[0xf240 | first, second, 0xf2c0 | first, second, 0x4770], &[(0, 47), (4, 48)]), // movw; movt
    };
    let relocation = |&(offset, kind)| Relocation { offset, kind, symbol: symbol_name(probe.name), addend: 0 };
    code(pack(words.iter().map(|word| (*word, 2))), relocations.iter().map(relocation).collect())
}

fn riscv(probe: &Probe, word_bytes: usize, label: String) -> Part {
    const PCREL_LO12_I: u32 = 24;
    let (load, word) = if word_bytes == 8 { (0x0105_3503, 2) } else { (0x0105_2503, 1) };
    let (words, relocations): (&[u64], &[(u64, u32)]) = match (probe.name < FUNCTIONS, probe.route) {
        (true, 0) => (&[0x317, 0x3_0067], &[(0, 19)]), // auipc; jr (CALL_PLT)
        (true, 1) => (&[0x6f], &[(0, 17)]),            // j (JAL)
        (true, _) => (&[0x63], &[(0, 16)]),            // beq (BRANCH)
        (false, 0) => (&[0x517, load, 0x8067, 0x13, 0, 0], &[(16, word)]), // auipc; load; ret; a pointer
        (false, 1) => (&[0x517, 0x5_0513, 0x8067], &[(4, PCREL_LO12_I), (0, 23)]), // auipc; addi, listed first
        (false, _) => (&[0x537, 0x5_0513, 0x8067], &[(0, 26), (4, 27)]), // lui (HI20); addi (LO12_I)
    };
    let addend = if probe.name < FUNCTIONS { 0 } else { probe.addend.into() };
    let relocation = |&(offset, kind)| match kind {
        PCREL_LO12_I => Relocation { offset, kind, symbol: label.clone(), addend: 0 },
        _ => Relocation { offset, kind, symbol: symbol_name(probe.name), addend },
    };
    code(pack(words.iter().map(|word| (*word, 4))), relocations.iter().map(relocation).collect())
}
