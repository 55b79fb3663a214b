//! Peripherals as a board file describes them. A key that a file leaves out is `None`, so that one description can be
//! laid over another.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const DEFAULT_BYTES: u64 = 0x400;

/// The code that gives a peripheral its behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ModelKind {
    CmsdkUart,
    Ns16550,
    Stm32Usart,
    Stm32f1Usart,
    NrfUart,
    CmsdkTimer,
    CmsdkDualTimer,
    SseTimer,
    Stm32Timer,
    NrfTimer,
    Stm32Gpio,
    NrfGpio,
    Clint,
    Plic,
    SifiveTest,
}

impl ModelKind {
    pub fn is_uart(self) -> bool {
        matches!(self, Self::CmsdkUart | Self::Ns16550 | Self::Stm32Usart | Self::Stm32f1Usart | Self::NrfUart)
    }

    /// How many interrupt lines a board file can connect.
    pub fn lines(self) -> usize {
        match self {
            Self::CmsdkUart | Self::CmsdkDualTimer | Self::Stm32Timer => 2,
            Self::Ns16550 | Self::Stm32Usart | Self::Stm32f1Usart | Self::NrfUart => 1,
            Self::CmsdkTimer | Self::SseTimer | Self::NrfTimer => 1,
            Self::Stm32Gpio | Self::NrfGpio | Self::Clint | Self::Plic | Self::SifiveTest => 0,
        }
    }
}

/// A block of registers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Peripheral {
    pub name: String,
    /// Present in every valid board.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupts: Option<Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_hz: Option<u64>,
    /// The name of one of the board's divided clocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub also_at: Option<Vec<u64>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registers: Vec<ListedRegister>,
}

impl Peripheral {
    pub fn start(&self) -> u64 {
        self.start.unwrap_or(0)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.unwrap_or(DEFAULT_BYTES)
    }

    pub fn interrupts(&self) -> &[u32] {
        self.interrupts.as_deref().unwrap_or_default()
    }

    /// Whether a word that is not listed holds what is written to it.
    pub fn is_plain(&self) -> bool {
        self.plain.unwrap_or(false)
    }

    /// Its addresses, and then its second addresses.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = self.start.iter().chain(self.also_at.iter().flatten());
        starts.map(|start| *start..start.saturating_add(self.bytes()))
    }

    /// The place in `registers` of the one with this name.
    pub fn register_named(&self, name: &str) -> Option<usize> {
        self.registers.iter().position(|register| register.name.as_deref() == Some(name))
    }

    /// Takes every key that `newer` has. Registers at the same offset merge likewise.
    pub fn merge(&mut self, newer: Self) {
        self.start = newer.start.or(self.start);
        self.bytes = newer.bytes.or(self.bytes);
        self.model = newer.model.or(self.model);
        self.interrupts = newer.interrupts.or(self.interrupts.take());
        if newer.clock_hz.is_some() || newer.clock.is_some() {
            (self.clock_hz, self.clock) = (newer.clock_hz, newer.clock);
        }
        self.bits = newer.bits.or(self.bits);
        self.plain = newer.plain.or(self.plain);
        self.also_at = newer.also_at.or(self.also_at.take());
        overlay(&mut self.registers, newer.registers, |one, other| one.offset == other.offset, ListedRegister::merge);
    }
}

/// Merges each of `newer` into its match in `items`, or else appends it. An item is merged into only once, so that a
/// duplicate in `newer` stays a duplicate, and is refused as one.
pub(super) fn overlay<T>(items: &mut Vec<T>, newer: Vec<T>, is_match: fn(&T, &T) -> bool, merge: fn(&mut T, T)) {
    let mut unmerged: Vec<_> = (0..items.len()).collect();
    for item in newer {
        match unmerged.iter().position(|index| is_match(&items[*index], &item)) {
            Some(place) => merge(&mut items[unmerged.remove(place)], item),
            None => items.push(item),
        }
    }
}

/// A word of a peripheral, with the rules by which it is read and written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListedRegister {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub offset: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ones: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zeros: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow: Option<Vec<Follow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleared_by_one: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts_every: Option<u64>,
}

impl ListedRegister {
    pub fn follows(&self) -> &[Follow] {
        self.follow.as_deref().unwrap_or_default()
    }

    fn merge(&mut self, newer: Self) {
        self.name = newer.name.or(self.name.take());
        self.reset = newer.reset.or(self.reset);
        self.ones = newer.ones.or(self.ones);
        self.zeros = newer.zeros.or(self.zeros);
        self.follow = newer.follow.or(self.follow.take());
        self.cleared_by_one = newer.cleared_by_one.or(self.cleared_by_one);
        self.counts_every = newer.counts_every.or(self.counts_every);
    }
}

/// The rule that one field reads as what is stored in another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Follow {
    /// Where `from` is, if not in the same register.
    pub register: Option<String>,
    pub from: Field,
    pub to: Field,
}

impl TryFrom<String> for Follow {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let (from, to) = text.split_once('>')?;
            let (register, from) = from.rsplit_once('.').map_or((None, from), |(name, from)| (Some(name.trim()), from));
            Some(Self { register: register.map(Into::into), from: Field::parse(from)?, to: Field::parse(to)? })
        };
        match parse() {
            Some(rule) if rule.from.width == rule.to.width => Ok(rule),
            Some(_) => Err(format!("the two fields of {text:?} differ in width; give each as many bits")),
            None => Err(format!(
                "{text:?} is not a rule; write such as \"0>1\", \"1:0>3:2\" or \"CR.16>17\", with bits from 31 down to 0"
            )),
        }
    }
}

impl From<Follow> for String {
    fn from(Follow { register, from, to }: Follow) -> Self {
        format!("{}{from}>{to}", register.map(|name| name + ".").unwrap_or_default())
    }
}

/// Neighbouring bits of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub low: u32,
    pub width: u32,
}

impl Field {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (high, low) = text.split_once(':').unwrap_or((text, text));
        let (high, low): (u32, u32) = (high.trim().parse().ok()?, low.trim().parse().ok()?);
        (low <= high && high < 32).then(|| Self { low, width: high - low + 1 })
    }

    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.low
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.width > 1 {
            write!(out, "{}:", self.low + self.width - 1)?;
        }
        write!(out, "{}", self.low)
    }
}

/// A setting of the part that no image holds: one bit of a register's reset value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PartOption {
    pub name: String,
    /// Such as `FLASH.OPTR`.
    pub register: String,
    pub bit: u32,
}

impl PartOption {
    /// The places of its peripheral, and of its register there.
    pub fn find(&self, peripherals: &[Peripheral]) -> Option<(usize, usize)> {
        find_register(&self.register, peripherals)
    }
}

/// The places of the peripheral and the listed register that a name such as `FLASH.OPTR` stands for.
pub(super) fn find_register(name: &str, peripherals: &[Peripheral]) -> Option<(usize, usize)> {
    let (peripheral, register) = name.split_once('.')?;
    let index = peripherals.iter().position(|known| known.name == peripheral)?;
    Some((index, peripherals[index].register_named(register)?))
}

/// A board's peripherals, which the boards that are derived from it share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Peripheral>", into = "Vec<Peripheral>")]
pub(super) struct Peripherals(Arc<Vec<Peripheral>>);

impl Peripherals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_mut(&mut self) -> &mut Vec<Peripheral> {
        Arc::make_mut(&mut self.0)
    }
}

impl Deref for Peripherals {
    type Target = [Peripheral];

    fn deref(&self) -> &[Peripheral] {
        &self.0
    }
}

impl From<Vec<Peripheral>> for Peripherals {
    fn from(list: Vec<Peripheral>) -> Self {
        Self(list.into())
    }
}

impl From<Peripherals> for Vec<Peripheral> {
    fn from(shared: Peripherals) -> Self {
        shared.to_vec()
    }
}
