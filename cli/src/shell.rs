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
    // Only a NUL cannot be quoted, and no path or argument holds one.
    let quote = |word: &str| shlex::try_quote(word).map(Cow::into_owned).unwrap_or_default();
    Vec::from_iter(words.into_iter().map(|word| quote(word.as_ref()))).join(" ")
}

pub fn quoted(path: &Path) -> String {
    line([word(path)])
}
