//! `R_RISCV_ALIGN`, the one relaxation that a linker may not leave out.
//!
//! With relaxation on, an assembler cannot know where code will end up. So for an alignment it writes the most padding
//! that could be needed, and marks it for the linker to cut down. Once that is done to an object, it is like any other.

use std::ops::Range;

use goblin::elf::reloc::R_RISCV_ALIGN;

use super::object::{Definition, MAX_ALIGNMENT, Object, Role, damaged};
use crate::Error;

const NOP: [u8; 4] = 0x0000_0013_u32.to_le_bytes();
const COMPRESSED_NOP: [u8; 2] = 0x0001_u16.to_le_bytes();

/// The stretches that are cut out of one part, in order, each with the bytes cut before it.
#[derive(Default)]
struct Cuts(Vec<(Range<u64>, u64)>);

impl Cuts {
    /// The new place of what was at an offset.
    fn moved(&self, offset: u64) -> u64 {
        let earlier = &self.0[..self.0.partition_point(|(cut, _)| cut.start < offset)];
        earlier.last().map_or(offset, |(cut, before)| offset - before - (offset.min(cut.end) - cut.start))
    }
}

pub(super) fn cut_padding(object: &mut Object) -> Result<(), Error> {
    let mut all_cuts = Vec::new();
    for index in 0..object.parts.len() {
        let cuts = cut_part(object, index);
        all_cuts
            .push(cuts.ok_or_else(|| damaged(&object.name, "its padding cannot give the alignment that it asks for"))?);
    }
    let cuts_of = |definition| if let Definition::In(part) = definition { all_cuts.get(part) } else { None };
    for (part, cuts) in object.parts.iter_mut().zip(&all_cuts) {
        for relocation in &mut part.relocations {
            relocation.offset = cuts.moved(relocation.offset);
            // A section's own symbol has no name, and the place that is meant is in the addend.
            let symbol = &object.symbols[relocation.symbol];
            if let (Some(cuts), Some(addend @ 0..), "") = (cuts_of(symbol.definition), relocation.addend, &*symbol.name)
                && symbol.value == 0
            {
                relocation.addend = Some(cuts.moved(addend as u64) as i64);
            }
        }
    }
    for symbol in &mut object.symbols {
        if let Some(cuts) = cuts_of(symbol.definition).filter(|cuts| !cuts.0.is_empty()) {
            let end = cuts.moved(symbol.value.saturating_add(symbol.bytes));
            symbol.value = cuts.moved(symbol.value);
            symbol.bytes = end - symbol.value;
        }
    }
    Ok(())
}

/// Rewrites a part's contents. Its start is aligned for all within it, so offsets decide as well as addresses would.
fn cut_part(object: &mut Object, index: usize) -> Option<Cuts> {
    let part = &object.parts[index];
    let mut marks: Vec<_> = part.relocations.iter().filter(|relocation| relocation.kind == R_RISCV_ALIGN).collect();
    if marks.is_empty() || !matches!(part.role, Role::Loaded(_)) {
        return Some(Cuts::default());
    }
    marks.sort_by_key(|mark| mark.offset);
    let old = object.contents(part);
    let mut new = Vec::new();
    let mut cuts = Cuts::default();
    let mut strictest = part.alignment;
    let mut copied = 0;
    for mark in marks {
        let padding = u64::try_from(mark.addend?).ok().filter(|padding| *padding < MAX_ALIGNMENT)?;
        let alignment = (padding + 1).next_power_of_two();
        new.extend(old.get(copied..mark.offset as usize)?);
        let needed = (new.len() as u64).next_multiple_of(alignment) - new.len() as u64;
        if needed > padding {
            return None;
        }
        cuts.0.push((mark.offset + needed..mark.offset + padding, mark.offset - new.len() as u64));
        new.extend(&[0][..needed as usize % 2]);
        new.extend(&COMPRESSED_NOP[..needed as usize & 2]);
        new.extend(NOP.repeat(needed as usize / 4));
        copied = (mark.offset + padding) as usize;
        strictest = strictest.max(alignment);
    }
    new.extend(old.get(copied..)?);
    let part = &mut object.parts[index];
    part.bytes = new.len() as u64;
    part.alignment = strictest;
    part.rewritten = Some(new);
    Some(cuts)
}
