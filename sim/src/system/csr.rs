//! RISC-V's control and status registers, for a hart with machine and user modes. The register file has `mstatus`.

use std::collections::BTreeMap;

use crate::board::Extension;
use crate::{Counts, Target};

const MISA: u32 = 0x301;
const MIE: u32 = 0x304;
const MTVEC: u32 = 0x305;
const MEPC: u32 = 0x341;
const MCAUSE: u32 = 0x342;
const MTVAL: u32 = 0x343;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Csrs {
    pub is_in_user_mode: bool,
    /// `mie`.
    pub enabled: u64,
    /// `mtvec`.
    pub vector: u64,
    /// `mepc`.
    pub return_address: u64,
    /// `mcause`.
    pub cause: u64,
    /// `mtval`.
    pub value: u64,
    /// What to add to our counts to get `mcycle` and `minstret`.
    offsets: [u64; 2],
    /// The settings that have been written.
    settings: BTreeMap<u32, u64>,
}

/// Registers that hold what is written and do nothing: `mscratch`, and what start-up code sets for paging, delegation,
/// event counters and memory protection.
fn is_setting(number: u32) -> bool {
    matches!(number, 0x105 | 0x180 | 0x302 | 0x303 | 0x306 | 0x30a | 0x310 | 0x31a | 0x320..=0x340 | 0x3a0..=0x3bf)
}

/// A counter's index and the place of the half that a number names. Event counters have indices from 3.
fn counter(target: Target, number: u32) -> Option<(usize, u32)> {
    let is_high = number & 0x80 != 0;
    let exists = matches!(number & !0x9f, 0xb00 | 0xc00) && number & 0xf1f != 0xb01;
    (exists && !(is_high && target.word_bytes() == 8)).then_some((number as usize & 31, if is_high { 32 } else { 0 }))
}

fn extensions(target: Target) -> u64 {
    let optional = [(Extension::Atomics, b'A'), (Extension::Float, b'F'), (Extension::Double, b'D')];
    let letters = optional.into_iter().filter(|(extension, _)| target.has(*extension)).map(|(_, letter)| letter);
    let width = if target.word_bytes() == 8 { 2 << 62 } else { 1 << 30 };
    letters.chain(*b"IMCU").fold(width, |all, letter| all | 1 << (letter - b'A'))
}

impl Csrs {
    pub const STATUS: u32 = 0x300;
    pub const PENDING: u32 = 0x344;
    pub const HART: u32 = 0xf14;
    /// The software, timer and external interrupts, as bits of `mip` and `mie`.
    pub const INTERRUPTS: u64 = 1 << 3 | 1 << 7 | 1 << 11;

    pub(super) fn new(now: Counts) -> Self {
        Self { offsets: [now.cycles.wrapping_neg(), now.instructions.wrapping_neg()], ..Self::default() }
    }

    /// Whether a register's value depends on the time.
    pub fn is_counter(target: Target, number: u32) -> bool {
        counter(target, number).is_some()
    }

    /// `time` is the board's timer, if it has one. Without, that register counts cycles.
    pub fn read(&self, target: Target, number: u32, now: Counts, time: Option<u64>) -> Option<u64> {
        if let Some((index, shift)) = counter(target, number) {
            let cycles = now.cycles.wrapping_add(self.offsets[0]);
            let whole = match index {
                0 => cycles,
                1 => time.unwrap_or(cycles),
                2 => now.instructions.wrapping_add(self.offsets[1]),
                _ => 0,
            };
            return Some(whole >> shift & target.word_mask());
        }
        Some(match number {
            MISA => extensions(target),
            MIE => self.enabled,
            MTVEC => self.vector,
            MEPC => self.return_address,
            MCAUSE => self.cause,
            MTVAL => self.value,
            // The maker's numbers.
            0xf11..=0xf15 => 0,
            _ if is_setting(number) => self.settings.get(&number).copied().unwrap_or(0),
            _ => return None,
        })
    }

    /// Writes a register that can be read. The instruction runs between the counts `before` and `after`.
    pub fn write(&mut self, target: Target, number: u32, value: u64, [before, after]: [Counts; 2]) {
        match (number, counter(target, number)) {
            (_, Some((index @ (0 | 2), shift))) => {
                let count = |counts: Counts| if index == 0 { counts.cycles } else { counts.instructions };
                let offset = &mut self.offsets[index / 2];
                let kept = count(before).wrapping_add(*offset) & !(target.word_mask() << shift);
                *offset = (kept | value << shift).wrapping_sub(count(after));
            }
            (MIE, _) => self.enabled = value & Self::INTERRUPTS,
            // Modes 2 and 3 are reserved.
            (MTVEC, _) if value & 2 == 0 => self.vector = value,
            (MEPC, _) => self.return_address = value & !1,
            (MCAUSE, _) => self.cause = value,
            (MTVAL, _) => self.value = value,
            _ if is_setting(number) => {
                self.settings.insert(number, value);
            }
            _ => {}
        }
    }
}
