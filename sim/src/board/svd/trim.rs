//! Cuts an SVD file down to what places its registers, each element on the line that it was on.
//!
//! The SVD parser recurses, and expands `dimIndex` ranges, without limits: it must see only what has been bounded here.
//! Makers' files also have their mistakes mostly in the fields and descriptions, which are of no use to us.

use xmlparser::{ElementEnd, Token, Tokenizer};

use crate::support::text::shortened;

const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 2 << 20;
const MAX_INDEXES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 256;
const MAX_INDEX_LIST_BYTES: usize = 16 << 10;

const CONTAINERS: [&str; 6] = ["device", "peripherals", "peripheral", "registers", "cluster", "register"];
const VALUES: [&str; 8] =
    ["name", "baseAddress", "addressOffset", "size", "resetValue", "dim", "dimIncrement", "dimIndex"];

#[derive(Default)]
struct Trimmer<'a> {
    output: String,
    /// The elements that the next token lies in. The first `kept` of them are in the output.
    open: Vec<&'a str>,
    kept: usize,
    /// The text so far of the value that is open.
    value: String,
    elements: usize,
    indexes: u64,
}

pub(super) fn to_registers(text: &str) -> Result<String, String> {
    let mut trimmer = Trimmer::default();
    let (mut line, mut position) = (1, 0);
    let refusal = |line, problem| format!("line {line}: {problem}; correct it, or download the file again");
    for token in Tokenizer::from(text) {
        let token = token.map_err(|error| {
            refusal(error.pos().row as usize, format!("this is not XML: {}", shortened(&error.to_string(), 200)))
        })?;
        let start = token.span().start().max(position);
        for _ in text[position..start].matches('\n') {
            line += 1;
            trimmer.output.push('\n');
        }
        position = start;
        trimmer.take(token).map_err(|problem| refusal(line, problem))?;
    }
    match trimmer.open.last() {
        Some(name) => Err(refusal(line, format!("the file ends inside <{}>", shortened(name, 40)))),
        None => Ok(trimmer.output),
    }
}

impl<'a> Trimmer<'a> {
    /// The innermost open element, if it is kept.
    fn current(&self) -> Option<&'a str> {
        self.open.last().copied().filter(|_| self.kept == self.open.len())
    }

    fn is_in(&self, names: &[&str]) -> bool {
        self.current().is_some_and(|name| names.contains(&name))
    }

    fn take(&mut self, token: Token<'a>) -> Result<(), String> {
        match token {
            Token::ElementStart { local, .. } => return self.start(local.as_str()),
            Token::Attribute { local, value, .. } if local == "derivedFrom" && self.is_in(&CONTAINERS) => {
                if value.len() > MAX_NAME_BYTES || value.contains(['"', '\n']) || !self.value.is_empty() {
                    return Err("`derivedFrom` must be one name".into());
                }
                self.value = format!(" derivedFrom=\"{}\"", value.trim());
            }
            Token::ElementEnd { end: ElementEnd::Close(_, local), .. } => return self.close(local.as_str()),
            Token::ElementEnd { end, .. } => {
                if self.is_in(&CONTAINERS) {
                    self.output += &std::mem::take(&mut self.value);
                    self.output.push('>');
                }
                if let (ElementEnd::Empty, Some(name)) = (end, self.open.last()) {
                    return self.close(name);
                }
            }
            Token::Text { text } | Token::Cdata { text, .. } if self.is_in(&VALUES) => self.value += text.trim(),
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, name: &'a str) -> Result<(), String> {
        if self.open.len() == MAX_DEPTH {
            return Err(format!("elements are nested more than {MAX_DEPTH} deep"));
        }
        if self.open.is_empty() && name != "device" {
            return Err(format!("the outermost element is <{}>, where an SVD file has <device>", shortened(name, 40)));
        }
        let may_keep = self.open.is_empty() || self.is_in(&CONTAINERS);
        self.open.push(name);
        if may_keep && (CONTAINERS.contains(&name) || VALUES.contains(&name)) {
            self.kept += 1;
            self.elements += 1;
        }
        if self.is_in(&CONTAINERS) {
            self.output.extend(["<", name]);
        }
        if self.elements > MAX_ELEMENTS { Err("the file describes too many registers".into()) } else { Ok(()) }
    }

    fn close(&mut self, name: &str) -> Result<(), String> {
        if self.open.last() != Some(&name) {
            let open = self.open.last().unwrap_or(&"device");
            return Err(format!("</{}> does not close <{}>", shortened(name, 40), shortened(open, 40)));
        }
        if self.is_in(&VALUES) {
            let value = std::mem::take(&mut self.value).replace('\n', " ");
            self.check_value(name, &value)?;
            self.output.extend(["<", name, ">", &value]);
        }
        if self.current().is_some() {
            self.output.extend(["</", name, ">"]);
            self.kept -= 1;
        }
        self.open.pop();
        Ok(())
    }

    fn check_value(&mut self, name: &str, value: &str) -> Result<(), String> {
        let most = if name == "dimIndex" { MAX_INDEX_LIST_BYTES } else { MAX_NAME_BYTES };
        if value.len() > most {
            return Err(format!("<{name}> is longer than {most} bytes"));
        }
        // Markup could come from a CDATA section, and an escape could hide a range.
        if value.contains('<') || name == "dimIndex" && value.contains('&') {
            return Err(format!("<{name}> must be plain text"));
        }
        if name == "dimIndex" {
            const LETTERS: u64 = 26;
            self.indexes += match value.split_once('-').map(|(first, last)| (first.parse::<u32>(), last.parse::<u32>()))
            {
                Some((Ok(first), Ok(last))) => u64::from(last.saturating_sub(first)) + 1,
                Some(_) => LETTERS,
                None => value.split(',').count() as u64,
            };
        }
        if self.indexes > MAX_INDEXES { Err(format!("the file has over {MAX_INDEXES} array indexes")) } else { Ok(()) }
    }
}
