//! The names of a classifier's classes, and its likeliest ones.

use std::collections::BTreeSet;
use std::path::Path;

use microrig_runtime::{Array, Error, files};
use microrig_sim::support::counted;
use microrig_sim::{FileKind, decode_text};
use serde_json::Value;

use super::Slot;
use super::csv::cells;
use super::fit::squeezed;

const MAX_BYTES: usize = 16 << 20;
const REMEDY: &str = "give a text file with one name to a line";
const HEADERS: [&str; 10] =
    ["label", "labels", "name", "names", "class", "classes", "class_name", "class name", "category", "display_name"];
/// TensorFlow's ImageNet models have a class before the first real one, and their label files name it.
const BACKGROUNDS: [&str; 4] = ["background", "dummy", "__background__", "_background_"];

/// One class, with its score.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Class<'a> {
    /// Its position in the output.
    pub index: usize,
    /// Its name.
    pub label: &'a str,
    /// The output's real value for it.
    pub score: f64,
    /// Whether the scores are from 0 to 1 and add up to 1.
    pub is_probability: bool,
}

/// The `count` classes with the highest scores, the highest first. An output with no labels has none.
pub fn top_classes<'a>(slot: &'a Slot, output: &Array, count: usize) -> Vec<Class<'a>> {
    let scores: Vec<_> = output.values().map(|stored| slot.real(stored)).take(slot.labels.len()).collect();
    // Each quantized probability may be half a step off.
    let slack = (slot.quantization.map_or(0.0, |scaling| f64::from(scaling.scale)) * scores.len() as f64 / 2.0)
        .clamp(0.01, 0.25);
    let is_probability =
        scores.iter().all(|score| (0.0..=1.0).contains(score)) && (scores.iter().sum::<f64>() - 1.0).abs() <= slack;
    let class = |(index, score)| Class { index, label: &slot.labels[index], score, is_probability };
    let mut classes: Vec<_> = scores.into_iter().enumerate().filter(|(_, score)| !score.is_nan()).map(class).collect();
    classes.sort_by(|a, b| b.score.total_cmp(&a.score));
    classes.truncate(count);
    classes
}

/// Gives the labels in a file to each output that has a score for every one. It returns notes of what was left out.
pub fn read_labels(path: impl AsRef<Path>, outputs: &mut [Slot]) -> Result<Vec<String>, Error> {
    parse_labels(&path, &files::read(&path)?, outputs)
}

/// The same, from a file's bytes.
pub fn parse_labels(path: impl AsRef<Path>, bytes: &[u8], outputs: &mut [Slot]) -> Result<Vec<String>, Error> {
    let refused = |problem: String| Error::file(&path, problem);
    if let Some(kind) = FileKind::of(bytes) {
        return Err(refused(kind.refusal("a list of labels", REMEDY)));
    } else if bytes.len() > MAX_BYTES {
        return Err(refused("a list of labels is at most 16 MiB".into()));
    }
    let text = decode_text(bytes).ok_or_else(|| refused(format!("this is not text; {REMEDY}")))?;
    let (labels, mut notes) = labels(&text).map_err(refused)?;
    let classes = |slot: &Slot| (squeezed(&slot.tensor_type.shape).len() < 2).then(|| slot.tensor_type.elements());
    let fits = |count: usize| outputs.iter().any(|slot| classes(slot) == Some(count));
    let labels = match &labels[..] {
        all if fits(all.len()) => all,
        [first, rest @ ..] if BACKGROUNDS.contains(&first.to_lowercase().as_str()) && fits(rest.len()) => {
            notes.push(format!("`{first}` is left out, as the model has no class for it"));
            rest
        }
        all => {
            let outputs: Vec<_> = outputs.iter().map(Slot::described).collect();
            return Err(refused(format!(
                "it has {}, starting with `{}`, but {}; give one for each class, and no title",
                counted(all.len() as u64, "label"),
                all.first().map_or("", String::as_str),
                outputs.join(" and ")
            )));
        }
    };
    for slot in outputs {
        if classes(slot) == Some(labels.len()) {
            slot.labels = labels.to_vec();
        }
    }
    Ok(notes.into_iter().map(|note| format!("{}: {note}", path.as_ref().display())).collect())
}

/// The labels, and notes of what is not among them.
fn labels(text: &str) -> Result<(Vec<String>, Vec<String>), String> {
    if let Ok(json @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(text) {
        let problem = "this JSON is neither a list of names nor a map from each class's number to its name";
        return Ok((from_json(&json).ok_or(format!("{problem}; {REMEDY}"))?, Vec::new()));
    }
    let is_padding = |letter: char| letter.is_whitespace() || ",;\u{200b}".contains(letter);
    let lines = text.lines().map(|line| line.trim_matches(is_padding));
    let mut lines: Vec<_> = lines
        .filter(|line| !line.is_empty() && !["# ", "sep=", "```"].iter().any(|start| line.starts_with(start)))
        .collect();
    if let [line] = lines[..] {
        let separator = [';', '\t', ','].into_iter().find(|separator| line.contains(*separator));
        lines = separator.map_or(lines, |separator| cells::split(line, separator));
    }
    let note = |skipped: &[&str]| {
        Vec::from_iter(skipped.last().map(|last| format!("the header, down to `{last}`, is left out")))
    };
    if let Some((header, labels)) = from_table(&lines) {
        return Ok((
            labels.ok_or("its numbers leave out a class, or name one twice; correct them")?,
            note(&lines[..=header]),
        ));
    }
    let start = lines.iter().position(|line| numbered(line).is_some()).filter(|start| *start * 2 < lines.len());
    let pairs = start.and_then(|start| lines[start..].iter().map(|line| numbered(line)).collect::<Option<Vec<_>>>());
    // Numbers that do not count the classes are part of their names, as in `30 km/h`.
    if let Some((start, labels)) = start.zip(pairs.and_then(in_order)) {
        let mut notes = note(&lines[..start]);
        // With only a space after it, a number may be part of the name, as in `2 fingers`.
        let is_spaced = lines[start].trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with(' ');
        if is_spaced && BTreeSet::from_iter(&labels).len() * 2 <= labels.len() {
            return Ok((lines[start..].iter().map(|line| unquoted(line)).collect(), notes));
        } else if is_spaced {
            notes.push(format!(
                "the numbers before the labels, as in `{}`, are taken to number the classes; if they are part of the \
                 names, put each line in quotes",
                lines[start]
            ));
        }
        return Ok((labels, notes));
    }
    let is_header = |line: &&str| HEADERS.contains(&unquoted(line).to_lowercase().as_str());
    let start = lines
        .iter()
        .take(4)
        .position(is_header)
        .filter(|at| *at == 0 || lines[..*at].iter().all(|title| title.contains(' ')));
    let (skipped, lines) = lines.split_at(start.map_or(0, |header| header + 1));
    Ok((lines.iter().map(|line| unquoted(line)).collect(), note(skipped)))
}

/// If a header names several columns and one is of names: its position, and those names, in the order of a column of
/// numbers if there is one.
fn from_table(lines: &[&str]) -> Option<(usize, Option<Vec<String>>)> {
    let mut headers = (0..lines.len().min(8)).flat_map(|at| [',', ';', '\t'].map(|separator| (at, separator)));
    headers.find_map(|(at, separator)| {
        let header = Some(cells::split(lines[at], separator)).filter(|header| header.len() > 1)?;
        let is_title = |column: &usize| HEADERS.contains(&header[*column].to_lowercase().as_str());
        let named: Vec<_> = (0..header.len()).filter(is_title).collect();
        let rows: Vec<_> = lines[at + 1..].iter().map(|line| cells::split(line, separator)).collect();
        if named.is_empty() || rows.iter().any(|row| row.len() != header.len()) {
            return None;
        }
        let numbers = |column: usize| rows.iter().map(|row| index(row[column])).collect::<Option<Vec<_>>>();
        let column = named.into_iter().find(|column| numbers(*column).is_none())?;
        let names = rows.iter().map(|row| row[column].replace("\"\"", "\""));
        let orders: Vec<_> = (0..header.len().min(8)).filter_map(numbers).collect();
        let ordered = |order: Vec<usize>| in_order(order.into_iter().zip(names.clone()).collect());
        Some((at, if orders.is_empty() { Some(names.collect()) } else { orders.into_iter().find_map(ordered) }))
    })
}

fn index(text: &str) -> Option<usize> {
    text.trim_matches('"').trim_end_matches(".0").trim_end_matches('.').parse().ok()
}

fn unquoted(text: &str) -> String {
    let text = &text.trim().replace('\t', " ");
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(text.clone(), |inside| inside.replace("\"\"", "\""))
}

/// A line such as `3 cat`, `3,cat` or `3: 'cat'`, the last perhaps with the braces of a Python dictionary.
fn numbered(line: &str) -> Option<(usize, String)> {
    const SEPARATORS: [char; 6] = [' ', '\t', ',', ';', ':', '|'];
    let (number, rest) = line.trim_start_matches('{').split_once(SEPARATORS)?;
    if number.starts_with('"') && !number.ends_with('"') {
        // The quotes are around the whole line, so the number is part of the name.
        return None;
    }
    let rest = rest.trim_start_matches(SEPARATORS);
    let rest = rest.strip_suffix('}').filter(|rest| rest.ends_with(['"', '\''])).unwrap_or(rest);
    Some((index(number)?, unquoted(rest)))
}

/// The names by their numbers, if those count up from 0 or from 1.
fn in_order(mut pairs: Vec<(usize, String)>) -> Option<Vec<String>> {
    pairs.sort();
    let first = pairs.first().map(|(number, _)| *number).filter(|first| *first < 2)?;
    pairs.into_iter().zip(first..).map(|((number, name), count)| (number == count).then_some(name)).collect()
}

/// A list, Keras's `{"0": ["n01440764", "tench"]}`, or a Hugging Face configuration.
fn from_json(json: &Value) -> Option<Vec<String>> {
    let name = |value: &Value| value.as_array().map_or(Some(value), |list| list.last())?.as_str().map(String::from);
    match json.get("id2label").or_else(|| json.get("label_names")).unwrap_or(json) {
        Value::Array(names) => names.iter().map(name).collect(),
        Value::Object(map) => {
            let pair = |(key, value): (&String, &Value)| match value.as_u64() {
                Some(number) => Some((number.try_into().ok()?, key.clone())),
                None => Some((key.parse().ok()?, name(value)?)),
            };
            in_order(map.iter().map(pair).collect::<Option<_>>()?)
        }
        _ => None,
    }
}
