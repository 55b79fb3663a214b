//! Reads a script: what to expect of a program's console, and what to send to it.

use std::path::Path;
use std::time::Duration;

use microrig_sim::decode_text;
use microrig_sim::support::text::shortened;

use super::time::parse_duration;
use crate::{Error, files};

const LINES: &str = "`expect TEXT`, `send TEXT`, `wait 10ms` or `# comment`";
const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_QUOTED_LETTERS: usize = 80;

/// A dialogue with a program's console.
///
/// ```
/// let script = microrig_runtime::Script::parse("expect login:\nsend root\\r\nwait 10ms\nexpect $", "login.script")?;
/// # Ok::<(), microrig_runtime::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Script {
    pub(super) origin: String,
    /// Each with the number of its line.
    pub(super) steps: Vec<(usize, Step)>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Expect(Vec<u8>),
    Send(Vec<u8>),
    Wait(Duration),
}

impl Script {
    /// Reads a script's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = files::read(path)?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Error::file(path, "the script is past the limit of 64 MiB; split it"));
        }
        files::refuse_placeholder(path, &bytes)?;
        let problem = "this is not text; give a script, with any control characters written as \\xNN";
        Self::parse(&decode_text(&bytes).ok_or_else(|| Error::file(path, problem))?, &path.display().to_string())
    }

    /// Reads a script's text. Messages call it `origin`.
    pub fn parse(text: &str, origin: &str) -> Result<Self, Error> {
        let mut steps = Vec::new();
        for (number, line) in (1..).zip(text.lines().map(str::trim_start)) {
            if !line.is_empty() && !line.starts_with('#') {
                let step = step(line).map_err(|problem| Error::file(origin, format_args!("line {number}: {problem}")));
                steps.push((number, step?));
            }
        }
        if steps.is_empty() {
            return Err(Error::file(origin, format_args!("the script does nothing; each line is {LINES}")));
        }
        Ok(Self { origin: origin.into(), steps })
    }
}

/// Only the first space parts the verb from its text, since a prompt may begin or end with others.
fn step(line: &str) -> Result<Step, String> {
    let (verb, text) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    match &*verb.to_ascii_lowercase() {
        "expect" | "send" if text.is_empty() => Err(format!("`{verb}` has no text; write it after one space")),
        "expect" => unescape(text).map(Step::Expect),
        "send" => unescape(text).map(Step::Send),
        "wait" => parse_duration(text).map(Step::Wait).ok_or_else(|| {
            format!("`{}` is not a time; write such as 2s, 10ms or 50us", shortened(text, MAX_QUOTED_LETTERS))
        }),
        _ => Err(format!("`{}` is not a command; each line is {LINES}", shortened(verb, MAX_QUOTED_LETTERS))),
    }
}

fn unescape(text: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let known = match escape.as_bytes() {
            [b'n', ..] => Some((b'\n', 1)),
            [b'r', ..] => Some((b'\r', 1)),
            [b't', ..] => Some((b'\t', 1)),
            [b'\\', ..] => Some((b'\\', 1)),
            [b'x', high, low, ..] => hex::decode([*high, *low]).ok().map(|byte| (byte[0], 3)),
            _ => None,
        };
        let Some((byte, length)) = known else {
            let shown = String::from_iter(escape.chars().take(if escape.starts_with('x') { 3 } else { 1 }));
            return Err(format!(r"`\{shown}` is not an escape; use \n, \r, \t, \\, or \x and two hexadecimal digits"));
        };
        bytes.push(byte);
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    Ok(bytes)
}

/// Text for a message, between backticks and with a script's escapes.
pub(super) fn quoted(text: &[u8]) -> String {
    let mut shown = String::new();
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_ascii_control() || letter == '\\' {
                shown += &(letter as u8).escape_ascii().to_string();
            } else {
                shown.push(letter);
            }
        }
        shown += &chunk.invalid().escape_ascii().to_string();
    }
    // Spaces at the end of a line are easily missed.
    let visible = shown.trim_end_matches(' ');
    let shown = visible.to_string() + &r"\x20".repeat(shown.len() - visible.len());
    format!("`{}`", shortened(&shown, MAX_QUOTED_LETTERS))
}
