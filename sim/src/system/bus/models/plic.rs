//! RISC-V's platform-level interrupt controller, for sources that are levels. Its line is that of the first context,
//! which is hart 0 in machine mode.

use crate::system::bus::model::{Model, Store};

const SOURCES: usize = 128;
const CONTEXTS: usize = 2;
const PRIORITY_BITS: u32 = 7;

/// A register, with the source or context that it belongs to. A shift is that of its word in a set of sources.
enum Register {
    Priority(usize),
    Pending { shift: u32 },
    Enable { context: usize, shift: u32 },
    Threshold(usize),
    Claim(usize),
}

impl Register {
    fn at(offset: u32) -> Option<Self> {
        let shift = offset % 0x10 * 8;
        Some(match offset {
            0..0x200 => Self::Priority(offset as usize / 4),
            0x1000..0x1010 => Self::Pending { shift },
            0x2000..0x2010 | 0x2080..0x2090 => Self::Enable { context: offset as usize >> 7 & 1, shift },
            0x20_0000 | 0x20_1000 => Self::Threshold(offset as usize >> 12 & 1),
            0x20_0004 | 0x20_1004 => Self::Claim(offset as usize >> 12 & 1),
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub(super) struct Plic {
    priorities: [u8; SOURCES],
    levels: u128,
    /// Claimed, and not yet completed.
    claimed: u128,
    enabled: [u128; CONTEXTS],
    thresholds: [u32; CONTEXTS],
}

impl Default for Plic {
    fn default() -> Self {
        Self { priorities: [0; SOURCES], levels: 0, claimed: 0, enabled: [0; CONTEXTS], thresholds: [0; CONTEXTS] }
    }
}

impl Plic {
    /// The pending source with the highest priority above the threshold, and of those the lowest number.
    fn winner(&self, context: usize) -> Option<u32> {
        let mut candidates = self.levels & !self.claimed & self.enabled[context];
        let (mut winner, mut to_beat) = (None, self.thresholds[context]);
        while candidates != 0 {
            let source = candidates.trailing_zeros();
            let priority = self.priorities[source as usize].into();
            if priority > to_beat {
                (winner, to_beat) = (Some(source), priority);
            }
            candidates &= candidates - 1;
        }
        winner
    }
}

impl Model for Plic {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        Some(match Register::at(offset)? {
            Register::Priority(source) => self.priorities[source].into(),
            Register::Pending { shift } => ((self.levels & !self.claimed) >> shift) as u32,
            Register::Enable { context, shift } => (self.enabled[context] >> shift) as u32,
            Register::Threshold(context) => self.thresholds[context],
            Register::Claim(context) => self.winner(context).inspect(|source| self.claimed |= 1 << source).unwrap_or(0),
        })
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match Register::at(offset)? {
            Register::Priority(0) | Register::Pending { .. } => {}
            Register::Priority(source) => {
                self.priorities[source] = (store.over(self.priorities[source].into()) & PRIORITY_BITS) as u8;
            }
            Register::Enable { context, shift } => {
                let kept = self.enabled[context] & !(u128::from(store.lanes) << shift);
                self.enabled[context] = kept | u128::from(store.value) << shift;
            }
            Register::Threshold(context) => {
                self.thresholds[context] = store.over(self.thresholds[context]) & PRIORITY_BITS;
            }
            Register::Claim(_) => self.claimed &= !1_u128.unbounded_shl(store.value),
        }
        Some(())
    }

    fn lines(&self) -> [bool; 2] {
        [self.winner(0).is_some(), false]
    }

    fn sense(&mut self, sources: u128) {
        self.levels = sources;
    }
}
