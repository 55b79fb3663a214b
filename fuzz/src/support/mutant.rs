//! A file with some edits, and the edits that are likely to matter in binary files and in text.

use std::ops::Range;
use std::sync::Arc;

use arbitrary::{Result, Unstructured};
use serde::{Deserialize, Serialize};

use crate::support::shrink::shorter_lists;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mutant {
    #[serde(with = "hexadecimal")]
    original: Arc<[u8]>,
    pub edits: Vec<Edit>,
}

/// Replaces some bytes. Its range is cut to the file as the edits before it left it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    at: usize,
    remove: usize,
    #[serde(with = "hexadecimal")]
    insert: Vec<u8>,
}

impl Edit {
    fn new(range: Range<usize>, insert: impl Into<Vec<u8>>) -> Self {
        Self { at: range.start, remove: range.len(), insert: insert.into() }
    }
}

impl Mutant {
    pub fn unchanged(file: &[u8]) -> Self {
        Self { original: file.into(), edits: Vec::new() }
    }

    /// Mostly one or two edits, since each more makes it likelier that the first check refuses the file.
    fn with(file: &[u8], u: &mut Unstructured, edit: impl Fn(&mut Unstructured) -> Result<Edit>) -> Result<Self> {
        let count = *u.choose(&[0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 8])?;
        let mut edits = (0..count).map(|_| edit(u)).collect::<Result<Vec<_>>>()?;
        // From the end backwards, no edit moves the place of the next.
        edits.sort_by_key(|edit| std::cmp::Reverse(edit.at));
        Ok(Self { original: file.into(), edits })
    }

    /// Each edit starts in one of these ranges.
    pub fn of_binary(file: &[u8], ranges: &[Range<usize>], u: &mut Unstructured) -> Result<Self> {
        Self::with(file, u, |u| {
            let range = u.choose(ranges)?;
            binary_edit(file, range.start + u.choose_index(range.len())?, u)
        })
    }

    /// Each edit puts a hexadecimal digit somewhere in one of these ranges.
    pub fn of_digits(file: &[u8], ranges: &[Range<usize>], u: &mut Unstructured) -> Result<Self> {
        Self::with(file, u, |u| {
            let range = u.choose(ranges)?;
            let at = range.start + u.choose_index(range.len())?;
            Ok(Edit::new(at..at + 1, [*u.choose(b"0123456789ABCDEF")?]))
        })
    }

    /// `words` are worth trying in place of the file's own.
    pub fn of_text(file: &[u8], words: &[&str], u: &mut Unstructured) -> Result<Self> {
        let tokens = runs(file, |byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let (numbers, names): (Vec<_>, Vec<_>) =
            tokens.into_iter().partition(|token| file[token.start].is_ascii_digit());
        // A table may hold nothing but numbers.
        let names = if names.is_empty() { numbers.clone() } else { names };
        let lines = runs(file, |byte| byte != b'\n');
        Self::with(file, u, |u| {
            Ok(match u.int_in_range(0..=9_u8)? {
                0..=4 => Edit::new(u.choose(&numbers)?.clone(), number(u)?.to_string()),
                5 => Edit::new(u.choose(&names)?.clone(), *u.choose(words)?),
                6 => Edit::new(u.choose(&numbers)?.clone(), &file[u.choose(&numbers)?.clone()]),
                7 => Edit::new(u.choose(&lines)?.clone(), []),
                8 => Edit::new(u.choose(&lines)?.clone(), &file[u.choose(&lines)?.clone()]),
                _ => binary_edit(file, u.choose_index(file.len())?, u)?,
            })
        })
    }

    pub fn original(&self) -> &[u8] {
        &self.original
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut file = self.original.to_vec();
        for Edit { at, remove, insert } in &self.edits {
            file.splice(file.len().min(*at)..file.len().min(at.saturating_add(*remove)), insert.iter().copied());
        }
        file
    }

    pub fn simplifications(&self) -> impl Iterator<Item = Self> {
        shorter_lists(&self.edits).map(|edits| Self { original: self.original.clone(), edits })
    }
}

/// The stretches of a file whose bytes all pass a test.
fn runs(file: &[u8], test: impl Fn(u8) -> bool) -> Vec<Range<usize>> {
    let stretches = file.split(|byte| !test(*byte)).scan(0, |next, stretch| {
        let start = std::mem::replace(next, *next + stretch.len() + 1);
        Some(start..start + stretch.len())
    });
    stretches.filter(|stretch| !stretch.is_empty()).collect()
}

/// A small number, or one beside a power of two.
fn number(u: &mut Unstructured) -> Result<i128> {
    Ok(match u.int_in_range(0..=7_u8)? {
        0..=2 => u.int_in_range(0..=12)?,
        3 => -u.int_in_range(1..=4)?,
        4 | 5 => (1 << u.int_in_range(4..=32_u8)?) + u.int_in_range(-1..=1_i8).map(i128::from)?,
        6 => (1 << u.choose(&[7, 8, 15, 16, 31, 32, 63, 64])?) - u.int_in_range(0..=16_u8).map(i128::from)?,
        _ => u.arbitrary::<u16>()?.into(),
    })
}

fn binary_edit(file: &[u8], at: usize, u: &mut Unstructured) -> Result<Edit> {
    let overwrite = |bytes: &[u8]| {
        let start = at - at % bytes.len().min(4);
        Edit::new(start..start + bytes.len(), bytes)
    };
    let word_at = |at: usize| file[at & !3..].first_chunk().map_or(0, |word| i32::from_le_bytes(*word));
    Ok(match u.int_in_range(0..=31_u8)? {
        0..=11 => overwrite(&number(u)?.to_le_bytes()[..*u.choose(&[1, 2, 4, 4, 4, 8])?]),
        12..=17 => overwrite(&word_at(at).wrapping_add(*u.choose(&[1, -1, 2, 4, -4, 8, 256, -256])?).to_le_bytes()),
        18..=20 => overwrite(&word_at(u.choose_index(file.len())?).to_le_bytes()),
        21..=23 => overwrite(&[file[at] ^ 1 << u.int_in_range(0..=7)?]),
        24 | 25 => overwrite(&[u.arbitrary()?]),
        26 | 27 => {
            overwrite(&u.choose(&[f32::NAN, f32::INFINITY, f32::MAX, 1e-30, 1e-45, -1.0, 1e9, 1e-9])?.to_le_bytes())
        }
        28 => Edit::new(at..file.len(), []),
        29 => Edit::new(at..at + u.int_in_range(1..=8)?, []),
        kind => {
            let bytes = (0..u.int_in_range(1..=16)?).map(|_| u.arbitrary()).collect::<Result<Vec<u8>>>()?;
            Edit::new(at..at + if kind == 30 { 0 } else { bytes.len() }, bytes)
        }
    })
}

mod hexadecimal {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::support::stored::Bytes;

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        Bytes(bytes.into()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<Vec<u8>>>(deserializer: D) -> Result<T, D::Error> {
        Bytes::deserialize(deserializer).map(|Bytes(bytes)| bytes.into())
    }
}
