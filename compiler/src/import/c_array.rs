//! Finds the bytes of a model in C or C++ source, as `xxd -i` writes it and as people then edit it.

use std::iter::Peekable;

use microrig_sim::support::FileKind;
use microrig_sim::support::{counted, grouped};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token<'a> {
    /// A name or a number.
    Word(&'a str),
    /// What is between double quotes.
    Text(&'a str),
    /// What is between single quotes.
    Letter(&'a str),
    Mark(char),
}

/// The tokens outside comments, each with its line. Of the preprocessor's lines, only `#define` is kept.
struct Tokens<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Tokens<'a> {
    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        (self.rest, self.line) = (rest, self.line + taken.bytes().filter(|byte| *byte == b'\n').count());
        taken
    }

    fn skip_past(&mut self, end: &str) {
        self.advance(self.rest.find(end).map_or(self.rest.len(), |at| at + end.len()));
    }

    fn quoted(&mut self, quote: char) -> &'a str {
        self.advance(1);
        let mut is_escaped = false;
        let end = self.rest.find(|letter| {
            let ends = !is_escaped && (letter == quote || letter == '\n');
            is_escaped = !is_escaped && letter == '\\';
            ends
        });
        let inside = self.advance(end.unwrap_or(self.rest.len()));
        self.advance(end.map_or(0, |_| 1));
        inside
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = (usize, Token<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        loop {
            let line = self.line;
            let first = self.rest.chars().next()?;
            match first {
                '/' if self.rest.starts_with("/*") => {
                    self.advance(2);
                    self.skip_past("*/");
                }
                '/' if self.rest.starts_with("//") => self.skip_past("\n"),
                '#' if !self.rest[1..].trim_start().starts_with("define") => self.skip_past("\n"),
                '"' => return Some((line, Token::Text(self.quoted('"')))),
                '\'' => return Some((line, Token::Letter(self.quoted('\'')))),
                _ if is_in_word(first) => {
                    let length = self.rest.find(|letter| !is_in_word(letter)).unwrap_or(self.rest.len());
                    return Some((line, Token::Word(self.advance(length))));
                }
                _ => {
                    self.advance(first.len_utf8());
                    if !first.is_whitespace() && first != '\\' {
                        return Some((line, Token::Mark(first)));
                    }
                }
            }
        }
    }
}

fn integer(word: &str) -> Option<u64> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16).ok(),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2).ok(),
        [b'0', _, ..] => u64::from_str_radix(digits, 8).ok(),
        _ => digits.parse().ok(),
    }
}

/// The bytes that a string or character literal stands for.
fn unescape(mut text: &str, bytes: &mut Vec<u8>) -> Option<()> {
    while let Some((plain, escape)) = text.split_once('\\') {
        bytes.extend(plain.bytes());
        let (digits, radix, most) = escape.strip_prefix('x').map_or((escape, 8, 3), |digits| (digits, 16, usize::MAX));
        let count = digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        if count > 0 {
            bytes.push(u8::from_str_radix(&digits[..count], radix).ok()?);
            text = &digits[count..];
        } else {
            bytes.push(b"\x07\x08\x0c\n\r\t\x0b\\'\"?"["abfnrtv\\'\"?".find(escape.chars().next()?)?]);
            text = &escape[1..];
        }
    }
    bytes.extend(text.bytes());
    Some(())
}

#[derive(Default)]
struct Definition<'a> {
    name: &'a str,
    /// The size between its brackets.
    size: Option<u64>,
    /// Its bytes, up to the first flaw.
    bytes: Vec<u8>,
    flaw: Option<String>,
}

impl Definition<'_> {
    fn record_flaw(&mut self, flaw: impl FnOnce() -> String) {
        self.flaw.get_or_insert_with(flaw);
    }

    /// Reads a list, after its opening brace.
    fn read_list(&mut self, tokens: &mut Peekable<Tokens>) {
        let mut depth = 1;
        let mut is_negative = false;
        let mut has_value = false;
        for (line, token) in tokens {
            let value = match token {
                Token::Mark(mark @ ('{' | '}')) => {
                    depth += if mark == '{' { 1 } else { -1 };
                    if depth == 0 {
                        return;
                    }
                    continue;
                }
                Token::Mark(',') if has_value => {
                    has_value = false;
                    continue;
                }
                Token::Mark('-') if !has_value && !is_negative => {
                    is_negative = true;
                    continue;
                }
                // A cast.
                Token::Mark('(' | ')') | Token::Word("unsigned" | "signed" | "char" | "uint8_t" | "int8_t") => continue,
                Token::Word(word) if is_negative => {
                    integer(word).filter(|value| *value <= 128).map(|value| (value as u8).wrapping_neg())
                }
                Token::Word(word) => integer(word).and_then(|value| value.try_into().ok()),
                Token::Letter(text) if !is_negative => {
                    let mut bytes = Vec::new();
                    unescape(text, &mut bytes).filter(|()| bytes.len() == 1).map(|()| bytes[0])
                }
                _ => None,
            };
            match value {
                _ if self.flaw.is_some() => {}
                Some(_) if has_value => self.record_flaw(|| format!("lacks a comma on line {line}")),
                Some(byte) => self.bytes.push(byte),
                None => self.record_flaw(|| format!("has something that is not a byte on line {line}")),
            }
            (is_negative, has_value) = (false, true);
        }
        self.flaw = Some("is truncated: it has no closing brace".into());
    }

    fn read_strings(&mut self, tokens: &mut Peekable<Tokens>) {
        while let Some((line, Token::Text(text))) = tokens.next_if(|(_, token)| matches!(token, Token::Text(_))) {
            if self.flaw.is_none() && unescape(text, &mut self.bytes).is_none() {
                self.record_flaw(|| format!("has an escape that is not a byte on line {line}"));
            }
        }
        if tokens.peek().is_none() {
            self.flaw = Some("is truncated: it has no closing semicolon".into());
        }
        // The size may count the string's terminator.
        self.size = self.size.filter(|size| *size != self.bytes.len() as u64 + 1);
    }
}

#[derive(Default)]
struct Source<'a> {
    arrays: Vec<Definition<'a>>,
    /// Names that are given a number.
    numbers: Vec<(&'a str, u64)>,
    /// An array that is declared `extern`.
    declared: Option<&'a str>,
}

fn scan(text: &str) -> Source<'_> {
    let mut source = Source::default();
    let mut tokens = Tokens { rest: text, line: 1 }.peekable();
    // The statement's last name outside brackets, and the name and size at its square brackets.
    let mut name = "";
    let mut array = None;
    let mut depth = 0usize;
    let mut is_extern = false;
    let number = |tokens: &mut Peekable<Tokens>| match tokens.peek() {
        Some((_, Token::Word(word))) => integer(word),
        _ => None,
    };
    while let Some((_, token)) = tokens.next() {
        match token {
            Token::Word("extern") => is_extern = true,
            Token::Word(word) if depth == 0 => {
                if let Some(value) = number(&mut tokens)
                    && name == "define"
                {
                    source.numbers.push((word, value));
                }
                name = word;
            }
            Token::Mark('(') => depth += 1,
            Token::Mark(')') => depth = depth.saturating_sub(1),
            Token::Mark('[') if depth == 0 => {
                let mut size = number(&mut tokens);
                if size.is_some() {
                    tokens.next();
                    // The number only starts an expression.
                    if !matches!(tokens.peek(), Some((_, Token::Mark(']')))) {
                        size = None;
                    }
                }
                // Two brackets open an attribute.
                if !matches!(tokens.peek(), Some((_, Token::Mark('[')))) {
                    array = Some((name, size));
                }
                depth += 1;
            }
            Token::Mark('[') => depth += 1,
            Token::Mark(']') => depth = depth.saturating_sub(1),
            Token::Mark(mark @ ('=' | '{')) if mark == '=' || array.is_some() => {
                let (name, size) = array.take().unwrap_or((name, None));
                let mut definition = Definition { name, size, ..Definition::default() };
                if mark == '{' || tokens.next_if(|(_, token)| *token == Token::Mark('{')).is_some() {
                    definition.read_list(&mut tokens);
                } else if matches!(tokens.peek(), Some((_, Token::Text(_)))) {
                    definition.read_strings(&mut tokens);
                } else {
                    source.numbers.extend(number(&mut tokens).map(|value| (name, value)));
                }
                source.arrays.extend(Some(definition).filter(|definition| !definition.bytes.is_empty()));
            }
            Token::Mark(';') => {
                if is_extern {
                    source.declared = source.declared.or(array.map(|(name, _)| name));
                }
                (array, depth, is_extern) = (None, 0, false);
            }
            _ => {}
        }
    }
    source
}

/// The bytes of the array named `wanted`, or else of the one that is a model. With no such array it gives nothing.
pub(super) fn model_in(text: &str, wanted: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    let Source { arrays, numbers, declared } = scan(text);
    let names = |arrays: &[Definition]| {
        arrays.iter().take(8).map(|array| format!("`{}`", array.name)).collect::<Vec<_>>().join(", ")
    };
    // ONNX has no mark, so a table of other numbers may start as its files do.
    let is_marked = |array: &Definition| FileKind::of(&array.bytes) == Some(FileKind::Tflite);
    let has_mark = arrays.iter().any(is_marked);
    let (mut chosen, others): (Vec<_>, Vec<_>) = arrays.into_iter().partition(|array| match wanted {
        Some(name) => array.name == name,
        None if has_mark => is_marked(array),
        None => super::is_model(&array.bytes),
    });
    if chosen.len() > 1 {
        return Err(if chosen.iter().all(|array| array.name == chosen[0].name) {
            format!("it defines `{}` more than once, and #if is not followed; keep one", chosen[0].name)
        } else {
            format!("it holds several models: {}; choose one as FILE:{}", names(&chosen), chosen[0].name)
        });
    }
    let Some(Definition { name, size, bytes, flaw }) = chosen.pop() else {
        let known = others.iter().find_map(|array| Some((array.name, FileKind::of(&array.bytes)?)));
        return match (wanted, known, declared) {
            (Some(name), ..) if !others.is_empty() => Err(format!("it has no array `{name}`, only {}", names(&others))),
            (_, Some((name, kind)), _) if kind != FileKind::Empty => {
                Err(format!("array `{name}` holds {}, not a model; run `xxd -i` on the model itself", kind.name()))
            }
            (.., Some(name)) => Err(format!("it only declares `{name}`; give the .c or .cc file that has its bytes")),
            _ => Ok(None),
        };
    };
    if let Some(flaw) = flaw {
        return Err(format!("array `{name}` {flaw}; write it again with `xxd -i`"));
    }
    let is_its_length = |other: &str| {
        let other = other.to_ascii_lowercase();
        let suffix = other.strip_prefix(&name.to_ascii_lowercase()).unwrap_or_default();
        ["len", "length", "size"].contains(&suffix.trim_start_matches('_'))
    };
    let lengths = numbers.into_iter().filter(|(other, _)| is_its_length(other));
    match lengths.chain(size.map(|size| (name, size))).find(|(_, length)| *length != bytes.len() as u64) {
        Some((other, length)) => Err(format!(
            "array `{name}` has {}, but `{other}` is declared with {}; correct that, or write it again with `xxd -i`",
            counted(bytes.len() as u64, "byte"),
            grouped(length)
        )),
        None => Ok(Some(bytes)),
    }
}
