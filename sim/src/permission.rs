//! What guest code may do with memory.

use crate::AccessKind;

/// What guest code may do with a range of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// Nothing.
    None,
    /// Load.
    Read,
    /// Load and store.
    ReadWrite,
    /// Load and execute.
    ReadExecute,
    /// Load, store and execute.
    All,
}

impl Permission {
    pub(crate) fn allows(self, kind: AccessKind) -> bool {
        match kind {
            AccessKind::Read => self != Self::None,
            AccessKind::Write => matches!(self, Self::ReadWrite | Self::All),
            AccessKind::Fetch => matches!(self, Self::ReadExecute | Self::All),
        }
    }
}
