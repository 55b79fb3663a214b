//! Makes allocator scripts. Ranges are mostly small, so that they fill up and fragment.

use arbitrary::{Result, Unstructured};

use super::{Action, Script};

pub fn script(u: &mut Unstructured) -> Result<Script> {
    let bytes = match u.int_in_range(0..=15_u8)? {
        0 => u.int_in_range(0..=8)?,
        1 => 1 << u.int_in_range(31..=63_u8)?,
        _ => u.int_in_range(16..=1024)?,
    };
    let start = match u.int_in_range(0..=7_u8)? {
        0 => 0,
        1 => u64::MAX - bytes,
        2 => (1 << 32) - u.int_in_range(0..=255)?,
        _ => 0x2000_0000 + u.int_in_range(0..=63)?,
    };
    // Each script has its own share of frees: some fill the range, and others keep reusing it.
    let frees = u.int_in_range(2..=9_u8)?;
    let mut steps = Vec::new();
    for _ in 0..u.int_in_range(1..=60_u8)? {
        if u.is_empty() {
            break;
        }
        steps.push(match u.int_in_range(0..=19_u8)? {
            kind if kind < frees => Action::Free { block: u.arbitrary()? },
            16 | 17 => Action::Fill { gap: u.arbitrary()?, alignment: alignment(u)?, excess: u.int_in_range(-1..=1)? },
            18 => Action::FreeAgain { block: u.arbitrary()? },
            19 => Action::FreeForeign { block: u.arbitrary()?, offset: u.int_in_range(-8..=8)? },
            _ => Action::Allocate { bytes: size(u, bytes)?, alignment: alignment(u)? },
        });
    }
    Ok(Script { start, bytes, steps })
}

fn size(u: &mut Unstructured, capacity: u64) -> Result<u64> {
    Ok(match u.int_in_range(0..=15_u8)? {
        0 => 0,
        1 => u64::MAX - u.int_in_range(0..=255)?,
        2 | 3 => capacity / u.int_in_range(1..=8)?,
        _ => u.int_in_range(1..=48)?,
    })
}

fn alignment(u: &mut Unstructured) -> Result<u64> {
    Ok(match u.int_in_range(0..=31_u8)? {
        0 => u.int_in_range(0..=24)?,
        1 => 1 << u.int_in_range(0..=63_u8)?,
        other => 1 << (other % 6),
    })
}
