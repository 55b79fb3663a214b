//! The eight sections of a session, and sizes for each.

use std::fmt;
use std::ops::{Index, IndexMut};

use microrig_sim::Permission;
use serde::{Deserialize, Serialize};

/// Every section starts at a multiple of this, and so does every tensor.
pub(crate) const ALIGNMENT: u64 = 8;

/// A part of the device's memory with one use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    /// Code, in flash.
    Text,
    /// Constants, in flash.
    Rodata,
    /// Variables with initial values.
    Data,
    /// Variables that start as 0.
    Bss,
    /// The structures that a call's arguments need.
    Args,
    /// Tensors.
    Heap,
    /// Blocks that a kernel allocates during a call.
    Workspace,
    /// The stack.
    Stack,
}

impl Section {
    /// All eight.
    pub const ALL: [Self; 8] =
        [Self::Text, Self::Rodata, Self::Data, Self::Bss, Self::Args, Self::Heap, Self::Workspace, Self::Stack];

    /// Those that hold a program.
    pub(crate) const PROGRAM: [Self; 4] = [Self::Text, Self::Rodata, Self::Data, Self::Bss];

    pub(crate) fn permission(self) -> Permission {
        match self {
            Self::Text => Permission::ReadExecute,
            Self::Rodata => Permission::Read,
            _ => Permission::ReadWrite,
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A number of bytes for each section. Index it by [`Section`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SectionBytes {
    text: u64,
    rodata: u64,
    data: u64,
    bss: u64,
    args: u64,
    heap: u64,
    workspace: u64,
    stack: u64,
}

impl SectionBytes {
    /// The flash that these take. Data counts too, for its initial values.
    pub fn flash(&self) -> u64 {
        padded_sum([self.text, self.rodata, self.data])
    }

    /// The RAM that these take.
    pub fn ram(&self) -> u64 {
        padded_sum(RAM_ORDER.map(|section| self[section]))
    }
}

/// The size of sections laid end to end, each but the empty ones aligned.
fn padded_sum(sizes: impl IntoIterator<Item = u64>) -> u64 {
    let sizes = sizes.into_iter().filter(|bytes| *bytes > 0);
    sizes.fold(0, |end: u64, bytes| end.checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX).saturating_add(bytes))
}

impl Index<Section> for SectionBytes {
    type Output = u64;

    fn index(&self, section: Section) -> &u64 {
        let Self { text, rodata, data, bss, args, heap, workspace, stack } = self;
        [text, rodata, data, bss, args, heap, workspace, stack][section as usize]
    }
}

impl IndexMut<Section> for SectionBytes {
    fn index_mut(&mut self, section: Section) -> &mut u64 {
        let Self { text, rodata, data, bss, args, heap, workspace, stack } = self;
        [text, rodata, data, bss, args, heap, workspace, stack]
            .into_iter()
            .nth(section as usize)
            .expect("there are eight")
    }
}

/// The stack comes first, so that nothing lies below it. Workspace comes last, since it often takes all that is left.
pub(crate) const RAM_ORDER: [Section; 6] =
    [Section::Stack, Section::Data, Section::Bss, Section::Args, Section::Heap, Section::Workspace];
