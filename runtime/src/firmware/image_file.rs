//! Reads a program from an ELF, `.hex` or `.bin` file, and refuses an image that does not lie where it was linked to.

use std::path::Path;

use microrig_sim::support::grouped;
use microrig_sim::{Arch, FileKind, RegionKind, decode_text};

use super::intel_hex;
use super::vectors::VectorTable;
use crate::elf::{Executable, MemoryMap};
use crate::{Error, files};

const WANTED: &str = "give a linked program (.elf), an Intel HEX file (.hex) or a raw image (.bin)";
const MAX_HEX_BYTES: usize = 256 << 20;
/// How much of a file is enough to tell Intel HEX from other bytes.
const HEAD_BYTES: usize = 4096;

/// A file's content decides its kind. Only a raw image, which has no mark, is known by its name.
pub(super) fn read(path: &Path, map: &MemoryMap, load_address: Option<u64>) -> Result<Executable, Error> {
    let name = path.display().to_string();
    let file = files::read(path)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_elf = file.starts_with(b"\x7fELF");
    let is_hex = matches!(&*extension, "hex" | "ihex" | "ihx")
        || decode_text(&file[..file.len().min(HEAD_BYTES)]).is_some_and(|head| intel_hex::is_one(&head));
    if load_address.is_some() && (is_elf || is_hex) {
        return Err(Error::file(path, "it holds its own addresses; give a load address only with a raw image (.bin)"));
    }
    if is_elf {
        return Executable::read(&name, file.into(), map.board.target());
    }
    let is_raw = !is_hex && (extension == "bin" || load_address.is_some());
    // A raw image may begin with any bytes, so only the surest marks count against it.
    let is_sure = |kind: &FileKind| {
        matches!(kind, FileKind::Empty | FileKind::LfsPointer | FileKind::WebPage | FileKind::Zip | FileKind::Tflite)
    };
    let read = match FileKind::of(&file).filter(|kind| !is_raw || is_sure(kind)) {
        Some(FileKind::Code) => {
            Err("this is not a linked program; link it, or run one of its functions with `call`".into())
        }
        Some(kind) => Err(kind.refusal("an ELF file or a firmware image", WANTED)),
        None if is_hex => read_hex(&name, &file, map),
        None if is_raw => read_raw(&name, file, map, load_address.unwrap_or(map.board.flash().start)),
        None => Err(other_format(&file).map_or(format!("this is not an ELF file; {WANTED}"), String::from)),
    };
    read.map_err(|problem| Error::file(path, problem))
}

/// The cause and the remedy for an image in a format that is not read.
fn other_format(file: &[u8]) -> Option<&'static str> {
    match file {
        [b'S', b'0'..=b'3', digits @ ..] if digits.get(..8)?.iter().all(u8::is_ascii_hexdigit) => {
            Some("these are Motorola S-records; convert them with `objcopy -I srec -O ihex`")
        }
        [b'U', b'F', b'2', b'\n', ..] => {
            Some("this is a UF2 file; give the ELF, .hex or .bin file that it was made from")
        }
        _ => None,
    }
}

fn read_hex(name: &str, file: &[u8], map: &MemoryMap) -> Result<Executable, String> {
    if file.len() > MAX_HEX_BYTES {
        return Err("the file is past the limit of 256 MiB for Intel HEX; give the ELF file".into());
    }
    let text = decode_text(file).ok_or("this is not text, as Intel HEX is; if it is a raw image, name it .bin")?;
    let contents = intel_hex::parse(&text, |range| match map.first_missing(range) {
        Some(address) => {
            Err(format!("it has data for {address:#x}, but {map}; link it for that map, or choose another board"))
        }
        None => Ok(()),
    })?;
    let executable = Executable::of_bytes(name, contents.stretches, contents.entry);
    // Like an ELF file, it may have no vector table, and name its entry point in Thumb code instead.
    let starts_by_itself = contents.entry.is_some_and(|entry| entry & 1 == 1 && executable.has_code_at(map, entry));
    if !starts_by_itself || VectorTable::find(&executable, map).is_some() {
        check_vectors(&executable, map)?;
    }
    Ok(executable)
}

fn read_raw(name: &str, file: Vec<u8>, map: &MemoryMap, address: u64) -> Result<Executable, String> {
    let bytes = file.len() as u64;
    if let Some(missing) = map.first_missing(address..address.saturating_add(bytes)) {
        let bytes = grouped(bytes);
        return Err(format!(
            "its {bytes} bytes from {address:#x} need memory at {missing:#x}, but {map}; check the load address and the board"
        ));
    }
    if !address.is_multiple_of(4) {
        return Err(format!(
            "its load address, {address:#x}, is not a multiple of 4; give the one that it is linked for"
        ));
    }
    // As RISC-V code, a stack's address would be an instruction that uses a register which nothing has set.
    if map.board.target().arch() != Arch::Arm && begins_like_vectors(&first_words(&file)) {
        return Err(format!(
            "it begins with a Cortex-M vector table, and {} is RISC-V; choose the board that it is built for",
            map.board.name()
        ));
    }
    let executable = Executable::of_bytes(name, vec![(address, file)], None);
    check_vectors(&executable, map)?;
    Ok(executable)
}

/// An Arm image's vector table is all that tells whether it is in the right place, on the right board.
fn check_vectors(executable: &Executable, map: &MemoryMap) -> Result<(), String> {
    if map.board.target().arch() != Arch::Arm {
        return Ok(());
    }
    let Some(table) = VectorTable::find(executable, map) else { return Err(misplacement(executable, map)) };
    let holds_stack =
        map.holder(table.stack_top - 1).is_some_and(|(region, _)| region.kind == RegionKind::Ram || region.writable);
    if holds_stack {
        return Ok(());
    }
    Err(format!(
        "its vector table puts the top of the stack at {:#x}, which is not in RAM: {map}; choose the board that it is linked for",
        table.stack_top
    ))
}

/// In a vector table, these are the stack's top, then the handlers of reset, NMI and HardFault.
fn first_words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks::<4>().0.iter().take(4).map(|word| u32::from_le_bytes(*word).into()).collect()
}

fn begins_like_vectors(words: &[u64]) -> bool {
    matches!(words, [stack, reset, ..] if *stack >= 4 && stack % 4 == 0 && reset % 2 == 1)
}

/// Why an image's first words are no vector table that can be used.
fn misplacement(executable: &Executable, map: &MemoryMap) -> String {
    let first = &executable.loads[0];
    let start = first.address;
    let words = first_words(executable.contents(first));
    match words[..] {
        [_, reset, ..] if begins_like_vectors(&words) => {
            let is_near = |handler: &u64| handler % 2 == 1 && handler.abs_diff(reset) < first.bytes;
            let likely = likely_address(&Vec::from_iter(words[1..].iter().copied().filter(is_near)), first.bytes);
            let remedy = match likely {
                Some(likely) if map.first_missing(likely..likely + 1).is_none() => {
                    format!("its load address is likely {likely:#x}")
                }
                Some(likely) => format!("its load address is likely {likely:#x}, but {map}, so choose another board"),
                None => "check the load address".into(),
            };
            let end = first.range().end;
            format!(
                "it is misplaced or cut short: it lies from {start:#x} to {end:#x}, and its vector table puts the reset handler at {:#x}; {remedy}",
                reset & !1
            )
        }
        _ => format!(
            "it has no Cortex-M vector table at {start:#x}; check that it is built for {}, and that no header comes before the table",
            map.board.name()
        ),
    }
}

/// The roundest address at which an image of this size would hold all these handlers.
fn likely_address(handlers: &[u64], bytes: u64) -> Option<u64> {
    let (lowest, highest) = (*handlers.iter().min()?, *handlers.iter().max()?);
    // A vector table is aligned to at least 128 bytes.
    (7..=32).rev().map(|bits| lowest >> bits << bits).find(|start| highest - start < bytes)
}
