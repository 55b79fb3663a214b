//! Finds outputs that are unwritten, or that depend on unwritten memory.
//!
//! There is no shadow memory. The same call is made once for each of [`FILLS`], with that fill in everything that holds
//! nothing yet: outputs, scratch, new blocks, the stack and the registers. Nothing else differs between the runs, so an
//! output byte that does differ came from a fill. If it always equals the fill, it was never written at all.
//!
//! This raises no false alarm, but it misses a dependence that none of the fills shows.

use microrig_sim::FaultKind;
use microrig_sim::support::counted;

use super::checkpoint::Checkpoint;
use super::races;
use crate::books::Books;
use crate::call::{Buffer, Call, Fill, Return, Settings};
use crate::{CallError, Error, Fault, cores};

/// The uniform ones are, as `int8_t`, the largest, the smallest and 0; as `float`, huge, tiny and negative, and 0.
const FILLS: [Fill; 5] = [Fill::Byte(0x7f), Fill::Byte(0x80), Fill::Byte(0), Fill::NanNoise, Fill::Noise];

pub(super) fn call_with_each_fill(books: &mut Books, settings: &Settings, call: &Call) -> Result<Return, CallError> {
    let outputs: Vec<_> = call.buffers().filter(|buffer| buffer.is_output).collect();
    let read_outputs =
        |books: &mut Books| outputs.iter().map(|output| books.read(output.range())).collect::<Result<Vec<_>, Error>>();
    let start = Checkpoint::take(books)?;

    // Races are looked for once.
    let mut result = races::call_and_watch(books, settings, call, FILLS[0])?;
    let mut runs = vec![read_outputs(books)?];
    for &fill in &FILLS[1..] {
        start.restore(books)?;
        result = cores::run(books, settings, call, Some(fill), None)?;
        runs.push(read_outputs(books)?);
    }

    for (index, output) in outputs.iter().enumerate() {
        let values: Vec<&[u8]> = runs.iter().map(|run| &run[index][..]).collect();
        if let Some(fault) = compare_runs(output, &values) {
            return Err(Fault { function: Some(call.name.into()), counts: result.counts, ..fault }.into());
        }
    }
    Ok(result)
}

/// The fault, if an output's bytes differ between the runs with each of [`FILLS`].
fn compare_runs(output: &Buffer, runs: &[&[u8]]) -> Option<Fault> {
    let mut differing = (0..runs[0].len()).filter(|&at| runs.iter().any(|run| run[at] != runs[0][at]));
    let first = differing.next()?;
    let address = output.address + first as u64;
    let is_untouched = runs.iter().zip(FILLS).all(|(run, fill)| fill.bytes(address..address + 1) == [run[first]]);
    let Buffer { name, tensor_type, .. } = *output;
    let message = format!(
        "element {:?} of `{name}` ({tensor_type}) {}; {} affected",
        tensor_type.index_of(first / tensor_type.dtype.bytes()),
        if is_untouched { "is never written" } else { "depends on memory that was never written" },
        counted(1 + differing.count() as u64, "byte"),
    );
    Some(Fault {
        address: Some(address),
        buffer: Some(name.into()),
        ..Fault::new(FaultKind::UninitializedOutput, message)
    })
}
