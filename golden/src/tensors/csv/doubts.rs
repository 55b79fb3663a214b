//! What a reading of some text may have got wrong. None of this changes a reading: it refuses one, or adds a note.

use super::cells::{Row, is_comment};

/// The lines that are not comments, each with its number.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    (1..).zip(text.lines()).filter(|(_, line)| !is_comment(line))
}

/// Fails on Python's `array([...])` or `tensor([...])`, whose first and last numbers would pass for words.
pub(super) fn refuse_python_objects(text: &str) -> Result<(), String> {
    match lines(text).find(|(_, line)| line.contains("([")) {
        Some((line, _)) => Err(format!(
            "line {line} is an array as Python prints it, which drops digits; save it with `numpy.save`, or keep only \
             the square brackets and what is in them"
        )),
        None => Ok(()),
    }
}

/// A note of the first line that was left out, and may stand for missing values: one of empty cells, or a blank one
/// within a single column of so many elements.
pub(super) fn empty_line(text: &str, elements: usize) -> Option<String> {
    let is_blank = |line: &str| line.trim().is_empty();
    let filled = lines(text).filter(|(_, line)| !is_blank(line)).map(|(number, _)| number);
    let is_column = filled.clone().count() >= elements;
    let inside = filled.clone().next()?..filled.last()?;
    let (line, _) = lines(text).find(|(number, line)| {
        if is_blank(line) {
            inside.contains(number) && (is_column || line.contains('\t'))
        } else {
            line.chars().all(|letter| letter.is_whitespace() || "\"',;|".contains(letter))
        }
    })?;
    Some(format!("line {line} is empty and is left out; if a value is missing there, those after it have moved up"))
}

/// Whether these are 0, 1, 2 and so on, or the same from 1.
pub(super) fn counts_up<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    (0..2).any(|start| cells.clone().zip(start..).all(|(cell, count): (_, u64)| cell.parse() == Ok(count)))
}

/// Notes if the first row or column that was read as values looks like the numbering that pandas adds. Then the table
/// may be a row or a column short. `skipped` is how many columns were left out.
pub(super) fn numbering(rows: &[Row], skipped: usize) -> Vec<String> {
    let cells = || rows.iter().flat_map(|row| &row.cells[skipped..]).copied();
    // Many a list starts with 0, but seldom with a bare one before numbers that all have decimals.
    let is_lone_zero = || cells().next() == Some("0") && cells().skip(1).all(|cell| cell.parse::<i64>().is_err());
    let is_numbering = |edge: Vec<&str>| counts_up(edge.iter().copied()) && (edge.len() > 1 || is_lone_zero());

    let mut notes = Vec::new();
    let top = &rows[0].cells[skipped..];
    if rows.len() > 1 && is_numbering(top.into()) {
        let line = rows[0].line;
        notes.push(format!("line {line} is read as values; if it only numbers the columns, a row is missing"));
    }
    if skipped == 0 && top.len() > 1 && is_numbering(rows.iter().map(|row| row.cells[0]).collect()) {
        notes.push("its first column is read as values; if it only numbers the rows, a column is missing".into());
    }
    notes
}
