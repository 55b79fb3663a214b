//! Text from users' files: decoded, and made fit to show. Shown text must not drive a terminal, reorder its neighbours
//! or break an XML file.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// A file's text, with no byte-order mark and with `\n` between lines. Binary data, which has control characters,
/// has none.
pub fn decode_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    // `decode` obeys a byte-order mark. These are the encodings that the manual promises to read without one.
    let unmarked = match bytes {
        [1..=0x7f, 0, 1..=0x7f, 0, ..] => UTF_16LE,
        [0, 1..=0x7f, 0, 1..=0x7f, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    let (text, _, _) = unmarked.decode(bytes);
    // DOS ends a text file with Ctrl-Z, and a tool that appends a newline to UTF-16 leaves half a character.
    let body = text.trim_end_matches(['\x1a', char::REPLACEMENT_CHARACTER]);
    if body.bytes().any(|byte| byte < b' ' && !byte.is_ascii_whitespace()) {
        None
    } else if body.len() < text.len() || body.contains(['\r', '\u{feff}']) {
        Some(body.replace("\r\n", "\n").replace('\r', "\n").replace('\u{feff}', "").into())
    } else {
        Some(text)
    }
}

fn is_hidden(letter: char) -> bool {
    let is_layout = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    letter.is_control() || is_layout || matches!(letter, '\u{fffe}' | '\u{ffff}')
}

/// The text with a space for each tab, and a replacement mark for every other control character but a newline.
pub fn printable(text: &str) -> String {
    let shown = |letter| match letter {
        '\n' => '\n',
        '\t' => ' ',
        _ if is_hidden(letter) => char::REPLACEMENT_CHARACTER,
        _ => letter,
    };
    text.chars().map(shown).collect()
}

/// The same JSON with escapes for the hidden characters that JSON itself allows in a string.
pub fn printable_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for letter in json.chars() {
        if letter > '~' && is_hidden(letter) {
            text += &format!("\\u{:04x}", u32::from(letter));
        } else {
            text.push(letter);
        }
    }
    text
}

/// [`printable`] text with a space for each newline too, so that a name cannot pose as a line of ours.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

/// One line of at most so many letters. Its middle is cut out, since names differ most at their ends.
pub fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<char> = one_line(text).chars().collect();
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    let end = letters.len() - (most - most / 2).saturating_sub(3);
    letters[..most / 2].iter().chain(&['.'; 3]).chain(&letters[end..]).collect()
}
