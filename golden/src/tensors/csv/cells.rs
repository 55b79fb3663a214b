//! Splits text into cells, and reads numbers as people and spreadsheets write them.

/// A line that has something on it.
#[derive(Clone)]
pub struct Row<'a> {
    /// Its number, from 1.
    pub line: usize,
    pub cells: Vec<&'a str>,
}

/// Splits a line at a separator outside quotes. A space stands for any run of blanks.
pub fn split(line: &str, separator: char) -> Vec<&str> {
    let mut is_quoted = false;
    let cells = line.split(|letter: char| {
        is_quoted ^= letter == '"';
        !is_quoted && (letter == separator || separator == ' ' && letter == '\t')
    });
    let is_blank = |letter: char| letter.is_whitespace() || letter == '\u{200b}';
    let cells = cells.filter(|cell| separator != ' ' || !cell.chars().all(is_blank));
    cells.map(|cell| cell.trim_matches(|letter| is_blank(letter) || matches!(letter, '"' | '\''))).collect()
}

/// The lines that are neither blank nor comments. Brackets, as Python and C print around a list, are left out.
pub fn rows(text: &str, separator: char) -> Vec<Row<'_>> {
    let lines = text.lines().enumerate().filter(|(_, line)| !is_comment(line));
    let row = |(index, line)| {
        let cells = split(line, separator).into_iter().filter_map(|cell| {
            let bare = cell.trim_end_matches("};").trim_matches(['[', ']', '{', '}', ' ']);
            (cell.is_empty() || !bare.is_empty()).then_some(bare)
        });
        Row { line: index + 1, cells: cells.collect() }
    };
    lines.map(row).filter(|row| row.cells.iter().any(|cell| !cell.is_empty())).collect()
}

/// `#N/A` and `#DIV/0!` are a spreadsheet's errors, not comments.
pub fn is_comment(line: &str) -> bool {
    let is_error =
        |rest: &str| ["N/A", "DIV/", "VALUE!", "REF!", "NUM!", "NAME?"].iter().any(|word| rest.starts_with(word));
    line.trim_start().strip_prefix('#').is_some_and(|rest| !is_error(rest))
}

/// The digits of a number with marks between its thousands.
fn ungrouped(whole: &str, marks: &[char]) -> Option<String> {
    let mut groups = whole.trim_start_matches(['-', '+']).split(marks);
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().filter(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))?;
    (is_digits(first) && groups.all(|group| group.len() == 3 && is_digits(group))).then(|| whole.replace(marks, ""))
}

/// A cell's value, where `point` is the decimal mark.
pub fn number(cell: &str, point: char) -> Option<f64> {
    if (point == '.' || !cell.contains('.'))
        && let Ok(value) = cell.parse()
    {
        return Some(value);
    }
    let cell = cell.replace(['\u{2212}', '\u{2013}'], "-").to_ascii_lowercase();
    let (sign, digits) = cell.strip_prefix('-').map_or((1.0, &*cell), |digits| (-1.0, digits));
    if let Some(digits) = digits.strip_prefix("0x") {
        return u32::from_str_radix(digits, 16).ok().map(|value| sign * f64::from(value));
    }
    match cell.as_str() {
        "true" => return Some(1.0),
        "false" => return Some(0.0),
        _ => {}
    }
    // C's floats end in `f`.
    let cell = cell.strip_suffix('f').filter(|digits| digits.contains('.')).unwrap_or(&cell);
    let (whole, fraction) = cell.split_once(point).map_or((cell, None), |(whole, fraction)| (whole, Some(fraction)));
    let marks = [if point == '.' { ',' } else { '.' }, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
    let whole = if whole.contains(marks) { ungrouped(whole, &marks)? } else { whole.into() };
    fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")).parse().ok()
}

pub fn is_number(cell: &str) -> bool {
    number(cell, '.').or_else(|| number(cell, ',')).is_some()
}
