//! Who has touched each byte since the last barrier.

use std::fmt;

/// One access, with enough to find it again in another run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Touch {
    pub core: u8,
    pub is_write: bool,
    pub is_atomic: bool,
    pub bytes: u8,
    pub pc: u32,
    /// The low bits of the core's instructions in this run, before this one.
    pub when: u32,
}

impl Touch {
    fn conflicts_with(&self, other: &Self) -> bool {
        self.core != other.core && (self.is_write || other.is_write) && !(self.is_atomic && other.is_atomic)
    }

    /// Whether this conflicts with every kind of access that `other` conflicts with.
    fn is_as_strong_as(&self, other: &Self) -> bool {
        self.is_write >= other.is_write && self.is_atomic <= other.is_atomic
    }
}

impl fmt::Display for Touch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (atomic, kind) =
            (if self.is_atomic { "atomic " } else { "" }, if self.is_write { "write" } else { "read" });
        write!(f, "core {}'s {atomic}{}-byte {kind}", self.core, self.bytes)
    }
}

/// A byte's accesses, as 1 plus the index of the latest. It is 0 if there are none.
pub(super) type History = u32;

/// Each access with the history before it. The bytes of one access mostly share an entry.
#[derive(Default)]
pub(super) struct Histories(Vec<(Touch, History)>);

impl Histories {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn touches(&self, history: History) -> impl Iterator<Item = &Touch> {
        let entry = |history: History| self.0.get(history.checked_sub(1)? as usize);
        std::iter::successors(entry(history), move |(_, before)| entry(*before)).map(|(touch, _)| touch)
    }

    /// The history with this access added, or the earlier access that it races with.
    ///
    /// An access is left out if it could reveal no further race: when its own core has made one as strong, or when two
    /// others have, since any later core differs from one of those. So a history stays short.
    fn after(&mut self, history: History, touch: Touch) -> Result<History, Touch> {
        let mut cover = 0;
        for earlier in self.touches(history) {
            if earlier.conflicts_with(&touch) {
                return Err(*earlier);
            }
            if earlier.is_as_strong_as(&touch) {
                cover |= if earlier.core == touch.core { u64::MAX } else { 1 << earlier.core };
            }
        }
        if cover & cover.wrapping_sub(1) != 0 {
            return Ok(history);
        }
        self.0.push((touch, history));
        Ok(self.0.len() as History)
    }

    /// Adds an access to some bytes, or gives the index of the first that it races on, and the earlier access.
    pub fn add(&mut self, bytes: &mut [History], touch: Touch) -> Result<(), (usize, Touch)> {
        let mut last = None;
        for (index, history) in bytes.iter_mut().enumerate() {
            let after = match last {
                Some((before, after)) if before == *history => after,
                _ => self.after(*history, touch).map_err(|earlier| (index, earlier))?,
            };
            last = Some((std::mem::replace(history, after), after));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_history_finds_the_races_that_the_whole_one_does() {
        let touch = |code: u32| {
            let (core, is_write, is_atomic) = ((code / 4) as u8, code & 1 == 1, code & 2 == 2);
            Touch { core, is_write, is_atomic, bytes: 1, pc: 0, when: 0 }
        };
        // Every sequence of five accesses of the four kinds, by three cores.
        for sequence in 0..12u32.pow(5) {
            let touches: [Touch; 5] = std::array::from_fn(|place| touch(sequence / 12u32.pow(place as u32) % 12));
            let (mut histories, mut byte) = (Histories::default(), [0]);
            let found = touches.iter().position(|touch| histories.add(&mut byte, *touch).is_err());
            let races = |later: usize| touches[..later].iter().any(|earlier| earlier.conflicts_with(&touches[later]));
            assert_eq!(found, (0..5).find(|later| races(*later)), "{touches:?}");
        }
    }
}
