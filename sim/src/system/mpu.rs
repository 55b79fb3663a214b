//! Arm's memory protection unit, in its forms for Armv6-M and Armv7-M, and for Armv8-M.

use std::ops::Range;

use super::Store;
use crate::board::Extension;
use crate::{Board, Permission};

const TYPE: u32 = 0xE000_ED90;
const CTRL: u32 = 0xE000_ED94;
const RNR: u32 = 0xE000_ED98;
const RBAR: u32 = 0xE000_ED9C;
/// `RBAR` and the register after it have three more pairs of addresses, up to here.
const REGIONS_END: u32 = 0xE000_EDBC;
const MAIR0: u32 = 0xE000_EDC0;
const MAIR1: u32 = 0xE000_EDC4;

const ENABLE: u32 = 1;
const APPLIES_TO_HARD_FAULT: u32 = 1 << 1;
const PRIVILEGED_DEFAULT: u32 = 1 << 2;

/// What the MPU says of an address, and of those around it.
pub(crate) struct Ruling {
    /// All of these get the same ruling.
    pub range: Range<u64>,
    pub permission: Permission,
    /// The region that decides, if any holds the address.
    pub region: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mpu {
    is_armv8m: bool,
    count: usize,
    control: u32,
    selected: usize,
    /// `RBAR`, and `RASR` or `RLAR`.
    regions: [[u32; 2]; 16],
    attributes: [u32; 2],
}

fn permission(may_read: bool, may_write: bool, never_executes: bool) -> Permission {
    match (may_read, may_write, never_executes) {
        (false, ..) => Permission::None,
        (_, false, true) => Permission::Read,
        (_, false, false) => Permission::ReadExecute,
        (_, true, true) => Permission::ReadWrite,
        (_, true, false) => Permission::All,
    }
}

impl Mpu {
    pub(super) fn new(board: &Board) -> Self {
        let (is_armv8m, count) = (board.target().has(Extension::Armv8m), board.mpu_regions().min(16) as usize);
        Self { is_armv8m, count, control: 0, selected: 0, regions: [[0; 2]; 16], attributes: [0; 2] }
    }

    pub fn is_enabled(&self) -> bool {
        self.control & ENABLE != 0
    }

    /// Whether it also holds under HardFault, NMI and `FAULTMASK`.
    pub fn applies_to_hard_fault(&self) -> bool {
        self.control & APPLIES_TO_HARD_FAULT != 0
    }

    fn extent(&self, [base, setting]: [u32; 2]) -> Range<u64> {
        if self.is_armv8m {
            return u64::from(base & !31)..u64::from(setting | 31) + 1;
        }
        let bytes = (2u64 << (setting >> 1 & 31)).max(32);
        let start = u64::from(base) & !(bytes - 1);
        start..start + bytes
    }

    fn grant(&self, [base, setting]: [u32; 2], is_privileged: bool) -> Permission {
        if self.is_armv8m {
            return permission(is_privileged || base & 2 != 0, base & 4 == 0, base & 1 != 0);
        }
        let (may_read, may_write) = match setting >> 24 & 7 {
            1 => (is_privileged, true),
            2 => (true, is_privileged),
            3 => (true, true),
            5 => (is_privileged, false),
            6 | 7 => (true, false),
            _ => (false, false),
        };
        permission(may_read, may_write, setting & 1 << 28 != 0)
    }

    /// Of two regions that overlap, the higher decides. Armv8-M refuses the address instead.
    pub fn rule(&self, address: u64, is_privileged: bool) -> Ruling {
        let has_default = is_privileged && self.control & PRIVILEGED_DEFAULT != 0;
        let background = if has_default { Permission::All } else { Permission::None };
        let mut ruling = Ruling { range: 0..u64::MAX, permission: background, region: None };
        for (number, &region) in self.regions[..self.count].iter().enumerate() {
            let mut part = self.extent(region);
            if region[1] & ENABLE == 0 || part.is_empty() {
                continue;
            }
            let mut holds = part.contains(&address);
            if !holds {
                part = if address < part.start { 0..part.start } else { part.end..u64::MAX };
            } else if !self.is_armv8m && region[1] & 0xff00 != 0 && part.end - part.start >= 256 {
                let eighth = (part.end - part.start) / 8;
                holds = region[1] >> (8 + (address - part.start) / eighth) & 1 == 0;
                part = address / eighth * eighth..(address / eighth + 1) * eighth;
            }
            ruling.range = ruling.range.start.max(part.start)..ruling.range.end.min(part.end);
            if holds {
                let is_ambiguous = self.is_armv8m && ruling.region.is_some();
                ruling.permission = if is_ambiguous { Permission::None } else { self.grant(region, is_privileged) };
                ruling.region = Some(number);
            }
        }
        ruling
    }

    /// The region that a register belongs to, and which of its two that is.
    fn place(&self, address: u32) -> (usize, usize) {
        let word = (address - RBAR) as usize / 4;
        (if self.is_armv8m && word >= 2 { self.selected & !3 | (word / 2) } else { self.selected }, word % 2)
    }

    pub(super) fn read(&self, address: u32) -> u32 {
        match address {
            TYPE => (self.count as u32) << 8,
            CTRL => self.control,
            RNR => self.selected as u32,
            RBAR..REGIONS_END => match self.place(address) {
                (region, 0) if !self.is_armv8m => self.regions[region][0] | region as u32,
                (region, word) => self.regions[region][word],
            },
            MAIR0 => self.attributes[0],
            MAIR1 => self.attributes[1],
            _ => 0,
        }
    }

    pub(super) fn write(&mut self, address: u32, store: Store) {
        let value = store.over(self.read(address));
        match address {
            CTRL if self.count > 0 => self.control = value & 7,
            RNR if (value as usize) < self.count => self.selected = value as usize,
            RBAR..REGIONS_END => match self.place(address) {
                // With its bit 4 set, the value also selects the region.
                (_, 0) if !self.is_armv8m && value & 1 << 4 != 0 => {
                    if (value as usize & 15) < self.count {
                        self.selected = value as usize & 15;
                        self.regions[self.selected][0] = value & !31;
                    }
                }
                (region, 0) if !self.is_armv8m => self.regions[region][0] = value & !31,
                (region, word) => self.regions[region][word] = value,
            },
            MAIR0 => self.attributes[0] = value,
            MAIR1 => self.attributes[1] = value,
            _ => {}
        }
    }
}
