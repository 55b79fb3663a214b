//! The figures that can be limited, and where a report has them.

use std::str::FromStr;

use microrig_runtime::Section;
use microrig_sim::support::counted;
use serde::{Deserialize, Serialize};

use super::Layer;

/// A figure of a run that can be limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cost {
    /// The exact count of instructions.
    Instructions,
    /// The estimate of cycles.
    Cycles,
    /// The bytes of RAM, with the stack.
    Ram,
    /// The bytes of flash.
    Flash,
    /// The bytes of stack.
    Stack,
}

impl Cost {
    pub(crate) const ALL: [Self; 5] = [Self::Instructions, Self::Cycles, Self::Ram, Self::Flash, Self::Stack];

    /// Its name in flags, settings and reports.
    pub fn key(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Cycles => "cycles",
            Self::Ram => "ram",
            Self::Flash => "flash",
            Self::Stack => "stack",
        }
    }

    pub(crate) fn is_in_bytes(self) -> bool {
        !matches!(self, Self::Instructions | Self::Cycles)
    }

    /// Such as "1,024 bytes of RAM".
    pub(crate) fn amount(self, figure: u64) -> String {
        match self {
            Self::Instructions => counted(figure, "instruction"),
            Self::Cycles => counted(figure, "cycle"),
            Self::Ram => counted(figure, "byte") + " of RAM",
            Self::Flash | Self::Stack => format!("{} of {}", counted(figure, "byte"), self.key()),
        }
    }

    pub(crate) fn of_layer(self, layer: &Layer) -> Option<u64> {
        match self {
            Self::Instructions => layer.instructions,
            Self::Cycles => layer.cycles,
            Self::Ram => layer.ram_bytes,
            Self::Flash => layer.flash_bytes,
            Self::Stack => layer.stack_bytes,
        }
    }

    /// The sections that it is the sum of, if there are several.
    pub(crate) fn sections(self) -> &'static [Section] {
        match self {
            Self::Ram => {
                &[Section::Heap, Section::Data, Section::Bss, Section::Args, Section::Workspace, Section::Stack]
            }
            Self::Flash => &[Section::Text, Section::Rodata, Section::Data],
            _ => &[],
        }
    }
}

impl FromStr for Cost {
    type Err = String;

    fn from_str(key: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|cost| cost.key().eq_ignore_ascii_case(key));
        found.ok_or_else(|| format!("there is no cost `{key}`; use instructions, cycles, ram, flash or stack"))
    }
}
