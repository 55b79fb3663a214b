//! Numbers as text: CSV as spreadsheets, NumPy and pandas save it, and lists as Python and C print them.
//!
//! The text is read in each way that it might be meant, and the tensor's shape says which is right. If two ways fit
//! and differ, it is refused.

pub(super) mod cells;
mod doubts;

use microrig_runtime::{Array, DType};
use microrig_sim::support::{counted, grouped};

use self::cells::{Row, is_number, number};
use self::doubts::counts_up;
use super::Slot;
use super::fit::squeezed;

/// The most text that a tensor may have: room for titles, and for each element.
const MAX_BYTES: (usize, usize) = (1 << 20, 128);
/// A newline is never within a line, so it stands for one number to a line.
const SEPARATORS: [char; 6] = [',', ';', '\t', '|', ' ', '\n'];
const INDEX_NAMES: [&str; 4] = ["", "index", "idx", "unnamed: 0"];

/// One way to read the text.
struct Reading {
    values: Vec<f64>,
    /// What was left out, and what may have been misread.
    notes: Vec<String>,
}

/// The values, as `float64` in the slot's shape.
pub(super) fn parse(text: &str, slot: &Slot, notes: &mut Vec<String>) -> Result<Array, String> {
    let most = slot.tensor_type.elements().saturating_mul(MAX_BYTES.1).saturating_add(MAX_BYTES.0);
    if text.len() > most {
        return Err(format!(
            "it is past the limit of {} bytes of text where {}; save one sample",
            grouped(most as u64),
            slot.described()
        ));
    }
    doubts::refuse_python_objects(text)?;
    let (mut found, mut problem): (Option<Reading>, _) = (None, None);
    for separator in SEPARATORS.into_iter().filter(|separator| *separator == '\n' || text.contains(*separator)) {
        let rows = cells::rows(text, separator);
        let cells = || rows.iter().flat_map(|row| &row.cells).filter(|cell| !cell.is_empty());
        let numbers = cells().filter(|cell| is_number(cell)).count();
        // The best account of a failure comes from the way that makes the most sense of the text.
        let merit = (numbers > 0, numbers as i64 * 2 - cells().count() as i64);
        let is_column = separator == '\n' && numbers > 1 && numbers + 1 >= rows.len();
        match (Table::new(rows, separator).and_then(|table| table.read(slot)), &found) {
            (Ok(reading), None) => found = Some(reading),
            (Ok(other), Some(reading)) if !is_same(&other.values, &reading.values) => {
                return Err("it can be split into numbers in more than one way; save it with one separator".into());
            }
            (Ok(_), Some(_)) => {}
            (Err(cause), _) if is_column && found.is_some() && text.contains(',') && is_pairs(text) => {
                return Err(format!("its commas may be decimal marks, and then {cause}"));
            }
            (Err(cause), _) => problem = problem.filter(|(best, _)| *best >= merit).or(Some((merit, cause))),
        }
    }
    let reading = found.ok_or_else(|| problem.map(|(_, cause)| cause).unwrap_or_default())?;
    notes.extend(reading.notes);
    notes.extend(doubts::empty_line(text, slot.tensor_type.elements()));
    Array::from_values(DType::Float64, &slot.tensor_type.shape, reading.values).map_err(|error| error.to_string())
}

fn is_same(first: &[f64], second: &[f64]) -> bool {
    first.iter().map(|value| value.to_bits()).eq(second.iter().map(|value| value.to_bits()))
}

/// Whether some line is like `0,05` or `-0,5`, which no one writes for two integers.
fn is_pairs(text: &str) -> bool {
    let is_decimal = |(whole, rest): (&str, &str)| whole == "-0" || rest.len() > 1 && rest.starts_with('0');
    text.lines().filter_map(|line| line.trim().split_once(',')).any(is_decimal)
}

/// The rows of numbers, without the words above and below them.
struct Table<'a> {
    rows: Vec<Row<'a>>,
    header: Option<Row<'a>>,
    /// The lines that were left out.
    skipped: Vec<usize>,
    /// Whether a last column of words, such as each sample's class, was left out.
    had_remarks: bool,
    separator: char,
}

impl<'a> Table<'a> {
    fn new(mut rows: Vec<Row<'a>>, separator: char) -> Result<Self, String> {
        let filled = |row: &Row| row.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        for row in &mut rows {
            row.cells.truncate(filled(row));
        }
        let numbers = |row: &Row| row.cells.iter().filter(|cell| is_number(cell)).count();
        let most = rows.iter().map(numbers).max().filter(|most| *most > 0);
        let most = most.ok_or("it holds no numbers; give CSV, or a .npy, .npz, .pb, .bin, PNG or JPEG file")?;
        // A title may hold a number, but a row that is mostly numbers is data with a mistake in it.
        let is_data = |row: &Row| {
            let has_words = row.cells.iter().any(|cell| !cell.is_empty() && !is_number(cell));
            numbers(row) * 2 > most || numbers(row) > 0 && !has_words
        };
        let start = rows.iter().position(is_data).unwrap_or(0);
        let last = rows.iter().rposition(is_data).unwrap_or(0);
        let skipped = rows[..start].iter().chain(&rows[last + 1..]).map(|row| row.line).collect();
        rows.truncate(last + 1);
        let mut header = rows.drain(..start).next_back();
        let margin = |row: &Row| row.cells.iter().take_while(|cell| cell.is_empty()).count();
        let margin = rows.iter().map(margin).min().unwrap_or(0);
        for row in rows.iter_mut().chain(&mut header) {
            row.cells.drain(..margin.min(row.cells.len()));
        }
        let has_remark = |row: &Row| row.cells.len() > 1 && row.cells.last().is_some_and(|cell| is_word(cell));
        let had_remarks = rows.iter().all(has_remark);
        if had_remarks {
            for row in rows.iter_mut().chain(&mut header) {
                row.cells.pop();
            }
        }
        Ok(Self { rows, header, skipped, had_remarks, separator })
    }

    fn read(&self, slot: &Slot) -> Result<Reading, String> {
        let top = &self.rows[0].cells;
        let width = self.rows[self.rows.len() - 1].cells.len();
        let is_index_name = |cell: &str| INDEX_NAMES.contains(&cell.to_ascii_lowercase().as_str());
        // pandas numbers the columns of a table that has no names for them.
        let has_corner = self.rows.len() > 1 && top.len() > 1 && is_index_name(top[0]);
        let may_be_header = self.rows.len() > 1 && counts_up(top[has_corner.into()..].iter().copied());
        let headers = if may_be_header && has_corner { 1..2 } else { 0..1 + usize::from(may_be_header) };

        let mut fitting = Vec::new();
        let mut misfit = None;
        for header in headers {
            let body = &self.rows[header..];
            let firsts = || body.iter().map(|row| row.cells[0]);
            let names = if header == 1 { self.rows.first() } else { self.header.as_ref() };
            let is_named = names.is_some_and(|names| names.cells.len() == width && is_index_name(names.cells[0]));
            let is_words = firsts().all(is_label);
            let indices = if width > 1 && (is_named || is_words) {
                1..2
            } else if width > 1 && counts_up(firsts()) {
                0..2
            } else {
                0..1
            };
            for index in indices {
                match check_shape(body, index, slot) {
                    Ok(()) => fitting.push((header, index)),
                    Err(cause) => misfit = misfit.or(Some((cause, header, index))),
                }
            }
        }
        match (&fitting[..], misfit) {
            (&[(header, index)], _) => {
                let body = &self.rows[header..];
                let notes = [self.left_out(header, index), doubts::numbering(body, index)].concat();
                Ok(Reading { values: values(body, index, self.separator)?, notes })
            }
            ([], Some((cause, header, index))) => {
                // A cell that is no number explains more than the count does.
                values(&self.rows[header..], index, self.separator)?;
                let notes = self.left_out(header, index).join("; ");
                Err(if notes.is_empty() { cause } else { format!("{cause} ({notes})") })
            }
            _ => Err("either its first row or its first column only numbers the others; delete it".into()),
        }
    }

    /// Notes of all that is not read, with this many more rows and columns taken off the front.
    fn left_out(&self, header: usize, index: usize) -> Vec<String> {
        let mut lines: Vec<_> =
            self.skipped.iter().copied().chain(self.rows[..header].iter().map(|row| row.line)).collect();
        lines.sort_unstable();
        let notes = [
            match lines[..] {
                [] => None,
                [line] => Some(format!("line {line} is left out, as a header or a remark")),
                [first, last] => Some(format!("lines {first} and {last} are left out, as headers or remarks")),
                [first, .., last] => {
                    Some(format!("{} lines of words from {first} to {last} are left out", lines.len()))
                }
            },
            (index == 1).then(|| "its first column is left out, as an index or as words".into()),
            self.had_remarks.then(|| "its last column is left out, as words".into()),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// Whether a cell is a name or a time, and not numbers that the wrong separator has left joined, or a first
/// number behind a declaration such as `x = [`.
fn is_label(cell: &str) -> bool {
    let is_declaration = cell.contains('=') && cell.contains(['[', '{']);
    let is_joined =
        cell.contains([';', '\t', '|']) || cell.split([' ', ',']).all(|part| part.is_empty() || is_number(part));
    !(is_declaration || is_joined || is_number(cell))
}

fn is_word(cell: &str) -> bool {
    cell.starts_with(char::is_alphabetic) && is_label(cell)
}

/// Fails unless the rows, less their first `index` cells, hold the tensor in C order.
fn check_shape(rows: &[Row], index: usize, slot: &Slot) -> Result<(), String> {
    let shape = squeezed(&slot.tensor_type.shape);
    let elements = slot.tensor_type.elements();
    let width = rows[0].cells.len() - index;
    let count: usize = rows.iter().map(|row| row.cells.len() - index).sum();
    let odd = rows.iter().find(|row| row.cells.len() - index != width);
    // A list may be wrapped at any width, but a table's rows must be those of the tensor.
    let is_wrapped = odd.is_some() && index == 0;
    let is_split = shape.len() < 2 || (0..=shape.len()).any(|axis| shape[axis..].iter().product::<usize>() == width);
    let is_transposed = shape.contains(&width) && width != shape[shape.len() - 1] && !is_split;
    if count == elements && (is_wrapped || odd.is_none() && !is_transposed) {
        return Ok(());
    }
    let slot = slot.described();
    let table = format!("{} of {}", counted(rows.len() as u64, "row"), counted(width as u64, "number"));
    Err(match odd {
        Some(odd) => format!(
            "it has {}, but {slot}, which takes {}; line {} has {}, and line {} has {}",
            counted(count as u64, "number"),
            grouped(elements as u64),
            rows[0].line,
            width,
            odd.line,
            odd.cells.len() - index
        ),
        None if count == elements => format!("it has {table}, but {slot}; transpose it"),
        None if width == elements => format!("it has {table}, but {slot}; keep the row of one sample"),
        None => format!(
            "it has {table}, but {slot}, which takes {}; keep one sample, with no label or time beside it",
            grouped(elements as u64)
        ),
    })
}

/// The numbers in the rows. All have the same decimal mark.
fn values(rows: &[Row], index: usize, separator: char) -> Result<Vec<f64>, String> {
    let cells = || rows.iter().flat_map(|row| row.cells[index..].iter().map(|cell| (row.line, *cell)));
    let with =
        |point| cells().map(|(line, cell)| number(cell, point).ok_or((line, cell))).collect::<Result<Vec<_>, _>>();
    let with_comma = cells().find(|(_, cell)| cell.contains(','));
    // Where decimals follow a comma, cells are split by semicolons, and a point marks thousands.
    let may_mark_thousands = match separator {
        ';' => true,
        '\t' | '\n' => cells().any(|(_, cell)| !cell.contains('.')),
        _ => false,
    };
    let with_point = if may_mark_thousands { cells().find(|(_, cell)| cell.contains('.')) } else { None };
    let (line, cell) = match (with('.'), with_comma.or(with_point).map(|found| (found, with(',')))) {
        (Ok(_), Some(((line, cell), Ok(_)))) => {
            return Err(format!(
                "on line {line}, the mark in `{cell}` may be for decimals or for thousands; save it with commas between \
                 cells, decimal points and no thousands marks"
            ));
        }
        (Ok(values), _) | (_, Some((_, Ok(values)))) => return Ok(values),
        (Err(first), Some((_, Err(second)))) => cells().find(|(_, cell)| !is_number(cell)).unwrap_or(first.max(second)),
        (Err(found), None) => found,
    };
    let shown: String = cell.chars().take(40).collect();
    Err(match cell {
        "" => format!("line {line} has an empty cell; put a number there"),
        _ if is_number(cell) => format!("on line {line}, `{shown}` has another decimal mark than the rest; use one"),
        _ => format!("on line {line}, `{shown}` is not a number; correct it"),
    })
}
