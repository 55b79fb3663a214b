//! Reads Intel HEX. Each problem names its line.

use std::ops::Range;

use ihex::{ReaderError, Record};
use microrig_sim::support::text::shortened;

const AGAIN: &str = "make or copy the file again";

/// What a file asks a flash programmer to write.
pub(super) struct Contents {
    /// Stretches of bytes at their addresses, in order, with gaps between them.
    pub stretches: Vec<(u64, Vec<u8>)>,
    pub entry: Option<u64>,
}

struct Data {
    address: u64,
    bytes: Vec<u8>,
    line: usize,
}

/// The lines that are neither blank nor comments, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_record = |line: &str| !line.is_empty() && !line.starts_with(['#', ';']) && !line.starts_with("//");
    (1..).zip(text.lines().map(str::trim)).filter(move |(_, line)| is_record(line))
}

/// Whether a text begins with a record.
pub(super) fn is_one(text: &str) -> bool {
    lines(text).next().is_some_and(|(_, line)| Record::from_record_string(line).is_ok())
}

/// `check` says why bytes cannot lie in a range, if they cannot.
pub(super) fn parse(text: &str, check: impl Fn(Range<u64>) -> Result<(), String>) -> Result<Contents, String> {
    let (mut data, mut entry, mut base) = (Vec::new(), None, 0);
    let (mut end_line, mut last_line) = (None, 0);
    for (line, words) in lines(text) {
        let at_line = |problem: String| format!("line {line}: {problem}");
        if let Some(end) = end_line {
            return Err(at_line(format!(
                "this follows the end record of line {end}, where a programmer would stop; to join two files, remove the first one's end record"
            )));
        }
        match Record::from_record_string(words).map_err(|error| at_line(explain(error, words)))? {
            Record::Data { value, .. } if value.is_empty() => {}
            Record::Data { offset, value } => {
                let address = base + u64::from(offset);
                check(address..address + value.len() as u64).map_err(at_line)?;
                data.push(Data { address, bytes: value, line });
            }
            Record::EndOfFile => end_line = Some(line),
            Record::ExtendedSegmentAddress(segment) => base = u64::from(segment) << 4,
            Record::ExtendedLinearAddress(upper) => base = u64::from(upper) << 16,
            Record::StartSegmentAddress { cs, ip } => entry = Some((u64::from(cs) << 4) + u64::from(ip)),
            Record::StartLinearAddress(address) => entry = Some(address.into()),
        }
        last_line = line;
    }
    if data.is_empty() {
        return Err(format!("it has no data records; {AGAIN}"));
    }
    if end_line.is_none() {
        return Err(format!("line {last_line}: no end record (`:00000001FF`) follows, so it is cut short; {AGAIN}"));
    }
    Ok(Contents { stretches: join(data)?, entry })
}

fn explain(error: ReaderError, line: &str) -> String {
    match error {
        ReaderError::MissingStartCode => format!(
            "`{}` is no Intel HEX record, which begins with a colon; make the file with `objcopy -O ihex`",
            shortened(line, 40)
        ),
        ReaderError::ChecksumMismatch(computed, stated) => {
            format!("the record's checksum is {stated:02X}, and its bytes need {computed:02X}; {AGAIN}")
        }
        _ => format!("the record is damaged ({error}); {AGAIN}"),
    }
}

/// Joins records that touch. They may overlap where they agree.
fn join(mut data: Vec<Data>) -> Result<Vec<(u64, Vec<u8>)>, String> {
    data.sort_by_key(|record| record.address);
    let mut stretches = Vec::<(u64, Vec<u8>)>::new();
    for (index, record) in data.iter().enumerate() {
        match stretches.last_mut() {
            Some((start, bytes)) if record.address <= *start + bytes.len() as u64 => {
                let shared = &bytes[(record.address - *start) as usize..];
                if let Some(offset) = shared.iter().zip(&record.bytes).position(|(old, new)| old != new) {
                    return Err(conflict(&data[..index], record.line, record.address + offset as u64));
                }
                bytes.extend(record.bytes.iter().skip(shared.len()));
            }
            _ => stretches.push((record.address, record.bytes.clone())),
        }
    }
    Ok(stretches)
}

fn conflict(earlier: &[Data], line: usize, address: u64) -> String {
    let holds = |record: &&Data| (record.address..record.address + record.bytes.len() as u64).contains(&address);
    let other = earlier.iter().find(holds).map_or(line, |record| record.line);
    format!(
        "line {}: it gives {address:#x} another value than line {} does; link the images that were merged so that they do not overlap",
        line.max(other),
        line.min(other)
    )
}
