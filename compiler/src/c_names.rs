//! Turns the names of models and pools into C identifiers.

/// Names that would clash with the micro-kernels', or whose header would hide one of the C library's.
const RESERVED: &str = "mr microrig assert float limits math signal stdbool stddef stdint stdio stdlib string time";

/// A C identifier from any text. It never starts with `_`, and is not reserved.
pub(crate) fn identifier(text: &str) -> String {
    let words: Vec<_> =
        text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("_").chars().take(48).collect();
    let is_usable = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.to_lowercase().starts_with("microrig_")
        && !RESERVED.split(' ').any(|reserved| reserved == name);
    if is_usable { name } else { format!("model_{name}").trim_end_matches('_').into() }
}
