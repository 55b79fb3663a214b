//! Turns the device's account of a fault, which has only addresses, into one with names and source lines.

use microrig_sim::support::counted;
use microrig_sim::{Access, AccessKind, CpuFault, FaultKind};

use super::Call;
use crate::books::{Block, Books};
use crate::elf::locate_fault;
use crate::{Fault, symbol};

/// Says which tensor, block or variable a fault is about.
pub(super) fn name_fault(books: &Books, call: &Call, cause: CpuFault) -> Fault {
    let mut fault = Fault::new(cause.kind, cause.message);
    let Some(access) = cause.access else { return fault };
    fault.address = Some(access.address);
    if let Some(block) = books.memory.block_around(access.address) {
        let mut name = block.name.as_str();
        if cause.kind == FaultKind::UnalignedAccess {
            fault.message += &format!(" (offset {} of {})", offset_in(block, &access), block.describe());
        } else {
            fault.kind = kind_of(&access, block);
            // In a step that works in place, the block has the input's name, but a write beside it overran the output.
            let mut outputs = call.buffers().filter(|buffer| buffer.is_output && buffer.address == block.range.start);
            if let (FaultKind::OutOfBoundsWrite, Some(output)) = (fault.kind, outputs.next()) {
                name = output.name;
            }
            fault.message = describe(&access, block, name);
        }
        fault.buffer = Some(name.into());
    } else if let Some(variable) = books.programs.name_at(access.address) {
        let name = symbol::readable(&variable.name);
        fault.message += &format!(" (offset {} of `{name}`)", access.address - variable.address);
        fault.buffer = Some(name);
    }
    fault
}

fn offset_in(block: &Block, access: &Access) -> i64 {
    access.address.wrapping_sub(block.range.start) as i64
}

/// Why an access in or beside a block was refused.
fn kind_of(access: &Access, block: &Block) -> FaultKind {
    let is_inside = block.range.start <= access.address && access.address + access.bytes <= block.range.end;
    match access.kind {
        AccessKind::Fetch => FaultKind::UnmappedAccess,
        _ if block.is_freed => FaultKind::UseAfterFree,
        _ if is_inside => FaultKind::ReadOnlyWrite,
        AccessKind::Read => FaultKind::OutOfBoundsRead,
        AccessKind::Write => FaultKind::OutOfBoundsWrite,
    }
}

fn describe(access: &Access, block: &Block, name: &str) -> String {
    let name = block.describe_as(name);
    let offset = offset_in(block, access);
    match kind_of(access, block) {
        FaultKind::UnmappedAccess => format!("jump into {name}, which is not code"),
        FaultKind::UseAfterFree => format!("{access} at offset {offset} of {name}, which was freed"),
        FaultKind::ReadOnlyWrite => {
            format!("{access} at offset {offset} of {name}, which is an input and so read-only")
        }
        _ if offset < 0 => {
            format!("{access} starts {} before the start of {name}", counted(offset.unsigned_abs(), "byte"))
        }
        _ => {
            let excess = access.address + access.bytes - block.range.end;
            format!("{access} reaches {} past the end of {name}", counted(excess, "byte"))
        }
    }
}

/// Says which tensor, block or variable a race is on.
pub(crate) fn name_race(books: &Books, cause: CpuFault) -> Fault {
    let address = cause.access.map_or(0, |access| access.address);
    let owner = match books.memory.live_blocks().find(|block| block.range.contains(&address)) {
        Some(block) => Some((block.name.clone(), block.range.start, block.bytes())),
        None => books.programs.name_at(address).map(|name| (symbol::readable(&name.name), name.address, name.bytes)),
    };
    let place = match &owner {
        Some((name, start, bytes)) => format!("offset {} of `{name}` ({})", address - start, counted(*bytes, "byte")),
        None => format!("{address:#x}"),
    };
    let message = format!("{} at {place}; no barrier lies between them", cause.message);
    Fault { address: Some(address), buffer: owner.map(|(name, ..)| name), ..Fault::new(cause.kind, message) }
}

/// Adds the place in the code, from the device's registers as they are now.
pub(crate) fn located(books: &mut Books, mut fault: Fault, pc: u64) -> Fault {
    fault.pc = Some(pc);
    locate_fault(&mut fault, &books.programs.images(), books.device.as_mut());
    fault
}
