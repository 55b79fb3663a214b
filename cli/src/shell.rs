//! Commands for a person to paste into a shell.

use std::borrow::Cow;
use std::path::Path;

/// A path as a word that cannot be taken for a flag.
pub fn word(path: &Path) -> String {
    let word = path.display().to_string();
    if word.starts_with('-') { format!("./{word}") } else { word }
}

/// The words, each quoted if it needs that.
pub fn line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(words.into_iter().map(|word| quote(word.as_ref()))).join(" ")
}

/// A control character would not survive being printed and pasted, so `printf` makes it again.
fn quote(word: &str) -> String {
    // Only a NUL cannot be quoted, and no path or argument holds one.
    let plain = |text: &str| shlex::try_quote(text).map(Cow::into_owned).unwrap_or_default();
    let Some((at, control)) = word.char_indices().find(|(_, letter)| letter.is_ascii_control() && *letter != '\n')
    else {
        return plain(word);
    };
    let part = |text: &str| if text.is_empty() { String::new() } else { quote(text) };
    format!(r#"{}"$(printf '\{:03o}')"{}"#, part(&word[..at]), u32::from(control), part(&word[at + 1..]))
}

pub fn quoted(path: &Path) -> String {
    line([word(path)])
}
