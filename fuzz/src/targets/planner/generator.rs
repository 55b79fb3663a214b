//! Makes planning problems: chains like a network's layers, and tangles of any lifetimes.

use arbitrary::{Result, Unstructured};

use super::{Buffer, Move, Problem};

pub fn problem(u: &mut Unstructured) -> Result<Problem> {
    let moves = (0..4).map(|_| {
        let distance = *u.choose(&[0, 0, 0, -1, 1, -4, -8, -16])?;
        let growth = *u.choose(&[0, 0, 0, 0, 0, -1, 1, 8])?;
        Ok(Move { buffer: u.arbitrary()?, beside: u.arbitrary()?, at_its_end: u.arbitrary()?, distance, growth })
    });
    let moves = moves.collect::<Result<_>>()?;
    let is_chain = u.ratio(1, 3)?;
    let steps = u.int_in_range(0..=24)?;
    let longest = u.int_in_range(1..=12)?;
    let largest = *u.choose(&[4, 64, 64, 4096, 1 << 30])?;
    let strictest = u.int_in_range(0..=6_u8)?;
    let pools = (0..*u.choose(&[0, 0, 1, 2])?).map(|_| u.int_in_range(0..=3 * largest)).collect::<Result<_>>()?;
    let buffers = (0..u.int_in_range(0..=32)?).map(|index| {
        Ok(Buffer {
            bytes: u.int_in_range(0..=largest)?,
            alignment: if u.ratio(1, 32)? { u.int_in_range(0..=12)? } else { 1 << u.int_in_range(0..=strictest)? },
            first_step: if is_chain { index } else { u.int_in_range(0..=steps)? },
            more_steps: if is_chain && u.ratio(3, 4)? { 1 } else { u.int_in_range(0..=longest)? },
            overwrites: *u.choose(&[None, None, Some(1), Some(1), Some(2)])?,
        })
    });
    Ok(Problem { buffers: buffers.collect::<Result<_>>()?, pools, moves })
}
