//! What guest code may do with each byte of the address space.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::{AccessKind, Permission};

/// The size of a direct-mapped cache of runs, indexed by KiB.
const CACHED_RUNS: usize = 29;

#[derive(Clone, Debug, Default)]
pub(crate) struct Permissions {
    /// Each key starts a run of one permission, which lasts until the next key.
    runs: BTreeMap<u64, Permission>,
    /// The start, end and permission of runs that were asked about lately. Every access to a small buffer asks.
    recent: [Cell<Option<(u64, u64, Permission)>>; CACHED_RUNS],
}

impl Permissions {
    pub fn set(&mut self, range: Range<u64>, permission: Permission) {
        if range.is_empty() {
            return;
        }
        self.recent = Default::default();
        let after = self.at(range.end);
        while let Some((&key, _)) = self.runs.range(range.start..=range.end).next() {
            self.runs.remove(&key);
        }
        if self.at(range.start) != permission {
            self.runs.insert(range.start, permission);
        }
        if after != permission {
            self.runs.insert(range.end, after);
        }
    }

    fn at(&self, address: u64) -> Permission {
        self.runs.range(..=address).next_back().map_or(Permission::None, |(_, permission)| *permission)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.runs == other.runs
    }

    /// The run that holds an address, with its permission.
    pub fn run_at(&self, address: u64) -> (Range<u64>, Permission) {
        let cached = &self.recent[(address >> 10) as usize % CACHED_RUNS];
        if let Some((start, end, permission)) = cached.get().filter(|(start, end, _)| (*start..*end).contains(&address))
        {
            return (start..end, permission);
        }
        let (start, permission) = self.runs.range(..=address).next_back().unwrap_or((&0, &Permission::None));
        let end = self.runs.range(address.saturating_add(1)..).next().map_or(u64::MAX, |(end, _)| *end);
        cached.set(Some((*start, end, *permission)));
        (*start..end, *permission)
    }

    /// Whether some run that touches the range gives this answer.
    fn finds(&self, range: Range<u64>, kind: AccessKind, answer: bool) -> bool {
        for (&start, permission) in self.runs.range(..range.end).rev() {
            if permission.allows(kind) == answer {
                return true;
            }
            if start <= range.start {
                return false;
            }
        }
        !answer
    }

    pub fn allow_all(&self, range: Range<u64>, kind: AccessKind) -> bool {
        // An empty range is an access at the very top of the address space, cut short.
        if range.is_empty() {
            return false;
        }
        let (run, permission) = self.run_at(range.start);
        if range.end <= run.end { permission.allows(kind) } else { !self.finds(range, kind, false) }
    }

    pub fn allow_any(&self, range: Range<u64>, kind: AccessKind) -> bool {
        self.finds(range, kind, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_agree_with_a_table_of_bytes() {
        let choices = [Permission::None, Permission::Read, Permission::ReadWrite, Permission::ReadExecute];
        let (mut runs, mut bytes) = (Permissions::default(), [Permission::None; 48]);
        let mut random = crate::support::Random::new(1);
        let mut below = |limit: u64| random.bits() % limit;
        for _ in 0..2000 {
            let (start, length, permission) = (below(36), below(12), choices[below(4) as usize]);
            runs.set(start..start + length, permission);
            bytes[start as usize..][..length as usize].fill(permission);
            for kind in [AccessKind::Read, AccessKind::Write, AccessKind::Fetch].repeat(3) {
                let (start, length) = (below(40), 1 + below(8));
                let allowed =
                    bytes[start as usize..][..length as usize].iter().filter(|byte| byte.allows(kind)).count();
                assert_eq!(runs.allow_all(start..start + length, kind), allowed as u64 == length);
                assert_eq!(runs.allow_any(start..start + length, kind), allowed > 0);
            }
        }
    }
}
