//! What a script must do, worked out with no schedule at all: every pair of a phase's accesses is compared.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Access, Action, Area, Kind, Platform, Script};

impl Access {
    /// The nearest access that is in bounds, and that the board can make.
    pub fn nearest_valid(self, platform: &Platform, cores: u8) -> Self {
        let kind = if self.kind == Kind::AtomicAdd && !platform.has_atomics() { Kind::Store } else { self.kind };
        let bytes = if kind != Kind::AtomicAdd && self.bytes < 3 { self.bytes.max(1) } else { 4 };
        let unit = if kind != Kind::AtomicAdd && platform.board.allows_unaligned_access() { 1 } else { bytes.into() };
        let offset = self.offset.min(self.area.bytes() as u16 - u16::from(bytes)) / unit * unit;
        Self { core: self.core % cores, kind, offset, bytes, ..self }
    }

    pub fn range(&self) -> Range<usize> {
        self.offset.into()..usize::from(self.offset) + usize::from(self.bytes)
    }

    pub fn races_with(&self, other: &Self) -> bool {
        let overlaps = self.area == other.area && self.range().any(|byte| other.range().contains(&byte));
        self.core != other.core && overlaps && (self.kind != other.kind || self.kind == Kind::Store)
    }
}

pub enum Ending {
    /// The bytes of the tensor, of the cores' hashes, and of the three small areas.
    Returns([Vec<u8>; 3]),
    /// Any of these pairs may be the one that is reported.
    Races(Vec<[Access; 2]>),
    /// At this barrier, counted from 1, with these cores gone.
    Deadlocks(usize, BTreeSet<u8>),
}

pub struct Prediction {
    /// The steps as they run.
    pub steps: Vec<Action>,
    pub ending: Ending,
    /// The passes of the delay loop that no schedule can overlap: those of the slowest core of each phase.
    pub serial_passes: u64,
}

/// Brings numbers into range, and leaves out what follows a core's return. One core always stays.
fn possible_steps(platform: &Platform, script: &Script) -> Vec<Action> {
    let cores = script.cores;
    let mut gone = BTreeSet::new();
    let possible = |step: &Action| match *step {
        Action::Access(access) if !gone.contains(&(access.core % cores)) => {
            Some(Action::Access(access.nearest_valid(platform, cores)))
        }
        Action::Delay { core, passes } => Some(Action::Delay { core: core % cores, passes }),
        Action::Leave { core } if gone.len() + 1 < cores.into() && gone.insert(core % cores) => {
            Some(Action::Leave { core: core % cores })
        }
        Action::Barrier => Some(Action::Barrier),
        _ => None,
    };
    script.steps.iter().filter_map(possible).collect()
}

fn apply(access: &Access, bytes: &mut [u8], hash: &mut u32) {
    let old = bytes.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte));
    let new = match access.kind {
        Kind::Load => return *hash = hash.wrapping_mul(33).wrapping_add(old),
        Kind::Store => {
            *hash = hash.wrapping_mul(0x0103_0507).wrapping_add(11);
            *hash
        }
        Kind::AtomicAdd => old.wrapping_add(0x0101_0101 * (u32::from(access.core) + 1)),
    };
    bytes.copy_from_slice(&new.to_le_bytes()[..access.bytes.into()]);
}

pub fn predict(platform: &Platform, script: &Script) -> Prediction {
    let steps = possible_steps(platform, script);
    let mut areas = Area::ALL.map(|area| vec![0; area.bytes()]);
    let mut hashes: Vec<u32> = (1..=script.cores.into()).collect();
    let mut serial_passes = 0;
    let mut failure = None;
    for (index, phase) in steps.split(|step| matches!(step, Action::Barrier)).enumerate() {
        let mut accesses = Vec::<Access>::new();
        let mut races = Vec::new();
        let mut gone = BTreeSet::new();
        let mut delays = vec![0; script.cores.into()];
        for step in phase {
            match *step {
                Action::Access(access) => {
                    races.extend(
                        accesses.iter().filter(|other| other.races_with(&access)).map(|other| [*other, access]),
                    );
                    accesses.push(access);
                    let bytes = &mut areas[access.area as usize][access.range()];
                    apply(&access, bytes, &mut hashes[usize::from(access.core)]);
                }
                Action::Delay { core, passes } => delays[usize::from(core)] += u64::from(passes),
                Action::Leave { core } => _ = gone.insert(core),
                Action::Barrier => {}
            }
        }
        serial_passes += delays.into_iter().max().unwrap_or(0);
        // The program has a barrier of its own before the first phase.
        let deadlock = (!gone.is_empty()).then_some(Ending::Deadlocks(index + 2, gone));
        failure = (!races.is_empty()).then_some(Ending::Races(races)).or(deadlock);
        if failure.is_some() {
            break;
        }
    }
    let hashes = hashes.into_iter().flat_map(u32::to_le_bytes).collect();
    let ending = failure.unwrap_or_else(|| Ending::Returns([areas[0].clone(), hashes, areas[1..].concat()]));
    Prediction { steps, ending, serial_passes }
}
