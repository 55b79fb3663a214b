//! Why a device stops, and what a debugger can have it stop at.

use crate::{Access, AccessKind, CpuFault};

/// Why a device stopped running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The code jumped to [`Device::return_address`](crate::Device::return_address).
    Returned,
    /// The program counter is at a `BKPT` or `EBREAK`, which has not been counted.
    Trap,
    /// The next straight run of instructions would pass the limit. The device can be resumed with a higher one.
    Limit,
    /// The code faulted. The registers are those from before the faulting instruction.
    Fault(CpuFault),
    /// The program counter is at a breakpoint, or one step is done.
    Breakpoint,
    /// The instruction at the program counter is about to make this watched access.
    Watchpoint(Access),
    /// A whole program has something for the host, such as output on its console. The device can be resumed.
    Attention,
}

/// The accesses that a watchpoint stops at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Watch {
    /// Loads.
    Reads,
    /// Stores.
    Writes,
    /// Both.
    Accesses,
}

impl Watch {
    pub(crate) fn covers(self, kind: AccessKind) -> bool {
        !matches!((self, kind), (Self::Reads, AccessKind::Write) | (Self::Writes, AccessKind::Read))
    }
}
