//! Clocks that firmware divides from the core's, as a board file describes them.

use serde::{Deserialize, Serialize};

use super::peripheral::{Field, Peripheral, find_register};

/// A clock whose divisor is chosen by fields of registers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DividedClock {
    pub name: String,
    /// The earlier clock that it divides, if not the core's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Side by side, with the first highest, their bits are a place in `divisors`.
    pub fields: Vec<RegisterField>,
    pub divisors: Vec<u64>,
}

/// A field of a listed register, written as `RCC.CFGR.10:8`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct RegisterField {
    /// Such as `RCC.CFGR`.
    pub register: String,
    pub bits: Field,
}

impl RegisterField {
    /// The places of its peripheral, and of its register there.
    pub fn find(&self, peripherals: &[Peripheral]) -> Option<(usize, usize)> {
        find_register(&self.register, peripherals)
    }
}

impl TryFrom<String> for RegisterField {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let (register, bits) = text.rsplit_once('.')?;
            Some(Self { register: register.into(), bits: Field::parse(bits)? })
        };
        parse().ok_or_else(|| {
            format!("{text:?} is not a field; write such as \"RCC.CFGR.10:8\", with bits from 31 down to 0")
        })
    }
}

impl From<RegisterField> for String {
    fn from(RegisterField { register, bits }: RegisterField) -> Self {
        format!("{register}.{bits}")
    }
}
