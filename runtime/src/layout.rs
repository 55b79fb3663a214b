//! Where the eight sections lie in a board's memory, and the parts of the C ABI that everything needs.

use std::ops::Range;

use microrig_sim::{Arch, Board, Target};

pub(crate) use crate::section::ALIGNMENT;
use crate::section::RAM_ORDER;
use crate::{Error, Section, SectionBytes};

/// Flash at address 0 begins with the vector table. Leaving it out also keeps null pointers faulting.
const VECTOR_TABLE_BYTES: u64 = 256;
const MAX_DEFAULT_ARGS_BYTES: u64 = 64 << 10;
/// The sanitizer copies all of it for each of its runs.
const MAX_PROGRAM_HEAP_BYTES: u64 = 16 << 20;

/// The alignment of the stack pointer at a call.
pub(crate) fn stack_alignment(target: Target) -> u64 {
    if target.arch() == Arch::Arm { 8 } else { 16 }
}

/// The general register of a call's first argument, and of its result.
pub(crate) fn first_argument_register(target: Target) -> u8 {
    if target.arch() == Arch::Arm { 0 } else { 10 }
}

/// The largest part of a region that none of `taken` touches.
fn largest_free(region: Range<u64>, taken: &[Range<u64>]) -> Range<u64> {
    let starts = taken.iter().map(|range| range.end).filter(|end| region.contains(end)).chain([region.start]);
    let stretch = |start: u64| {
        let blockers = taken.iter().filter(|range| range.end > start);
        let end = blockers.map(|range| range.start).fold(region.end, u64::min);
        start.next_multiple_of(16)..end.max(start.next_multiple_of(16))
    };
    starts.map(stretch).max_by_key(|range| range.end - range.start).unwrap_or(0..0)
}

/// The addresses of each section, in the order of [`Section::ALL`]. Those with no size asked for share what is left.
pub(crate) fn lay_out(board: &Board, asked: &[Option<u64>; 8], taken: &[Range<u64>]) -> Result<[Range<u64>; 8], Error> {
    let flash = board.flash().range();
    let flash = largest_free(flash.start.max(VECTOR_TABLE_BYTES)..flash.end, taken);
    let ram = largest_free(board.ram().range(), taken);
    let mut sizes = SectionBytes::default();
    for section in Section::ALL {
        sizes[section] = asked[section as usize].unwrap_or(0);
    }
    let stack_unit = stack_alignment(board.target());
    sizes[Section::Stack] = sizes[Section::Stack].checked_next_multiple_of(stack_unit).unwrap_or(u64::MAX);
    let left = |memory, range: &Range<u64>, needed: u64| {
        let available = range.end - range.start;
        available.checked_sub(needed).ok_or(Error::DoesNotFit { memory, needed, available })
    };
    let flash_left = left("flash", &flash, sizes.flash())?;
    let mut ram_left = left("RAM", &ram, sizes.ram())?;

    let is_open = |section: Section| asked[section as usize].is_none();
    let flash_shares = [(Section::Text, 1), (Section::Rodata, 3)];
    let ram_shares = [(Section::Data, 1), (Section::Bss, 2), (Section::Workspace, 4), (Section::Heap, 8)];
    if is_open(Section::Stack) {
        let is_shared = is_open(Section::Args) || ram_shares.iter().any(|(section, _)| is_open(*section));
        sizes[Section::Stack] =
            board.stack_bytes().min(if is_shared { ram_left / 4 } else { ram_left }) / stack_unit * stack_unit;
        ram_left -= sizes[Section::Stack];
    }
    // A section that opens up after one of odd size needs padding before it.
    ram_left = ram_left.saturating_sub(ALIGNMENT);
    if is_open(Section::Args) {
        sizes[Section::Args] = (ram_left / 16).min(MAX_DEFAULT_ARGS_BYTES) / ALIGNMENT * ALIGNMENT;
        ram_left -= sizes[Section::Args];
    }
    for (left, shares) in [(flash_left.saturating_sub(ALIGNMENT), &flash_shares[..]), (ram_left, &ram_shares[..])] {
        let open = shares.iter().filter(|(section, _)| is_open(*section));
        let total: u64 = open.clone().map(|(_, share)| share).sum();
        for &(section, share) in open {
            sizes[section] = left * share / total / ALIGNMENT * ALIGNMENT;
        }
    }

    let mut ranges = [const { 0..0 }; 8];
    for (mut next, sections) in [(flash.start, &[Section::Text, Section::Rodata][..]), (ram.start, &RAM_ORDER[..])] {
        for &section in sections {
            let start = next.next_multiple_of(ALIGNMENT);
            next = start + sizes[section];
            ranges[section as usize] = start..next;
        }
    }
    Ok(ranges)
}

/// The free memory from `start` on, for a linked program's own heap. If the sections lie there, they move up into the
/// workspace, which such a program has no way to use. The stack stays above the heap, as `sbrk` expects.
pub(crate) fn make_room_for_heap(
    board: &Board,
    asked: &[Option<u64>; 8],
    taken: &[Range<u64>],
    ranges: &mut [Range<u64>; 8],
    mut start: u64,
) -> Range<u64> {
    // A linker script may reserve the first of the heap as a section.
    while let Some(range) = taken.iter().find(|range| range.contains(&start)) {
        start = range.end;
    }
    // The memory that a generic board gains for a program may run straight into its own.
    let mut memory_end = start;
    while let Some(region) = board.storage().find(|region| region.range().contains(&memory_end)) {
        memory_end = region.range().end;
        if !board.is_generic() {
            break;
        }
    }
    if memory_end == start {
        return 0..0;
    }
    let (stack, workspace) = (ranges[Section::Stack as usize].start, ranges[Section::Workspace as usize].clone());
    let shift = (workspace.end - workspace.start).min(MAX_PROGRAM_HEAP_BYTES) / 16 * 16;
    if asked[Section::Workspace as usize].is_none() && stack < start + 16 && start < stack + shift {
        for section in RAM_ORDER {
            let range = &mut ranges[section as usize];
            *range = range.start + shift..(range.end + shift).min(workspace.end);
        }
    }
    let later = taken.iter().chain(&*ranges).filter(|range| !range.is_empty() && range.end > start);
    let end = later.map(|range| range.start).fold(memory_end.min(start + MAX_PROGRAM_HEAP_BYTES), u64::min);
    start..end.max(start)
}
