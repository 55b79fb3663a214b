//! CMSIS-SVD files, as the names and reset values of registers.

mod flatten;
mod trim;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use svd_parser::{Config, ValidateLevel};

use self::flatten::{NamedRegister, flatten};
use crate::support::text::shortened;
use crate::support::{FileKind, decode_text};

const MAX_FILE_BYTES: usize = 128 << 20;
const REMEDY: &str = "give the part's .svd file, from its maker's CMSIS pack";

/// The registers of an SVD file.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Svd {
    /// In the file's order, in which the first to claim a byte has it.
    registers: Arc<[NamedRegister]>,
    /// The address and the reset value of each word that holds a register, sorted.
    words: Arc<[(u64, u32)]>,
}

impl fmt::Debug for Svd {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} registers", self.registers.len())
    }
}

impl Svd {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!("an SVD file is at most {} MiB; {REMEDY}", MAX_FILE_BYTES >> 20));
        }
        let text = decode_text(bytes).filter(|text| text.contains("<device")).ok_or_else(|| refusal(bytes))?;
        let text = trim::to_registers(&text)?;
        let config = Config::default().validate_level(ValidateLevel::Disabled);
        let device = svd_parser::parse_with_config(&text, &config).map_err(|error| {
            // One of the messages in the chain ends with "at LINE:COLUMN".
            let line_in = |message: String| message.rsplit_once("at ")?.1.split_once(':')?.0.parse::<u32>().ok();
            let line = error.chain().find_map(|cause| line_in(cause.to_string()));
            let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            format!(
                "{place}{}; correct it, or download the file again",
                shortened(&error.root_cause().to_string(), 200)
            )
        })?;
        let registers = flatten(&device, &text)?;
        if registers.is_empty() {
            return Err(format!("it describes no registers; {REMEDY}"));
        }
        Ok(Self::of(registers))
    }

    fn of(registers: Vec<NamedRegister>) -> Self {
        let mut words = BTreeMap::<u64, [u8; 4]>::new();
        for register in registers.iter().rev() {
            for (address, byte) in register.range.clone().zip(register.reset.to_le_bytes()) {
                words.entry(address & !3).or_default()[address as usize & 3] = byte;
            }
        }
        let words = words.into_iter().map(|(address, bytes)| (address, u32::from_le_bytes(bytes))).collect();
        Self { registers: registers.into(), words }
    }

    /// Only the registers whose words pass the test.
    pub fn filtered(&self, keeps: impl Fn(&Range<u64>) -> bool) -> Self {
        let keeps =
            |NamedRegister { range, .. }: &NamedRegister| keeps(&(range.start & !3..range.end.next_multiple_of(4)));
        if self.registers.iter().all(keeps) {
            return self.clone();
        }
        Self::of(self.registers.iter().filter(|register| keeps(register)).cloned().collect())
    }

    /// The reset value of the word at this address, which is a multiple of 4.
    pub fn reset_value(&self, address: u64) -> Option<u32> {
        self.words.binary_search_by_key(&address, |(address, _)| *address).ok().map(|index| self.words[index].1)
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.registers.iter().find(|register| register.range.contains(&address)).map(|register| &*register.name)
    }

    /// In each page that has registers, the range from the first to the last.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.words.chunk_by(|one, other| one.0 >> 12 == other.0 >> 12).map(|page| page[0].0..page[page.len() - 1].0 + 4)
    }
}

/// Why a file with no `<device>` is refused. Any XML starts as a web page does.
fn refusal(bytes: &[u8]) -> String {
    let is_html = bytes.windows(5).any(|window| window.eq_ignore_ascii_case(b"<html"));
    match FileKind::of(bytes).filter(|kind| *kind != FileKind::WebPage || is_html) {
        Some(kind) => kind.refusal("an SVD file", REMEDY),
        None => format!("this is not an SVD file, since it has no <device>; {REMEDY}"),
    }
}
