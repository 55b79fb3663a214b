//! Which of a board's memories each address reaches.

use std::fmt;
use std::ops::Range;

use microrig_sim::support::grouped;
use microrig_sim::{Alias, Board, Region, RegionKind};

/// It displays as a clause that lists the board's memory.
pub(crate) struct MemoryMap {
    pub board: Board,
    aliases: Vec<Alias>,
}

impl MemoryMap {
    /// As a single function sees it: each memory has one address.
    pub fn for_calls(board: &Board) -> Self {
        Self { board: board.clone(), aliases: Vec::new() }
    }

    /// As a whole program sees it, with the second addresses.
    pub fn for_firmware(board: &Board) -> Self {
        Self { board: board.clone(), aliases: board.aliases().into() }
    }

    fn alias_at(&self, address: u64) -> Option<&Alias> {
        self.aliases.iter().find(|alias| alias.range().contains(&address))
    }

    /// The first address of what this one reaches.
    pub fn home(&self, address: u64) -> u64 {
        self.alias_at(address).map_or(address, |alias| alias.of + (address - alias.start))
    }

    /// The memory that an address reaches, and the addresses around it that reach the same.
    pub fn holder(&self, address: u64) -> Option<(&Region, Range<u64>)> {
        let home = self.home(address);
        let region = self.board.storage().find(|region| region.range().contains(&home))?;
        Some((region, self.alias_at(address).map_or(region.range(), Alias::range)))
    }

    /// The first address of a range at which nothing can be stored. A part may boot from a view of its flash at 0, but no
    /// programmer writes there, and an image that is stored there is another part's.
    pub fn first_missing(&self, range: Range<u64>) -> Option<u64> {
        if self.board.is_generic() {
            return (range.end > 1 << 32).then_some(range.start.max(1 << 32));
        }
        let is_boot_view = |region: &Region, addresses: &Range<u64>| {
            addresses.start == 0 && region.start != 0 && region.kind == RegionKind::Flash && !region.writable
        };
        let mut next = range.start;
        while let Some((_, addresses)) =
            self.holder(next).filter(|(region, addresses)| !is_boot_view(region, addresses))
        {
            if addresses.end >= range.end {
                return None;
            }
            next = addresses.end;
        }
        Some(next)
    }

    /// Cuts bytes that are to lie at an address where they pass into another memory, and gives each part's home.
    pub fn parts<'a>(&self, mut address: u64, mut bytes: &'a [u8]) -> impl Iterator<Item = (u64, &'a [u8])> {
        std::iter::from_fn(move || {
            let room = self.holder(address).map_or(u64::MAX, |(_, addresses)| addresses.end - address);
            let part = bytes.split_off(..room.min(bytes.len() as u64) as usize).filter(|part| !part.is_empty())?;
            let home = self.home(address);
            address += part.len() as u64;
            Some((home, part))
        })
    }
}

impl fmt::Display for MemoryMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe =
            |region: &Region| format!("{} bytes of {} at {:#x}", grouped(region.bytes), region.name, region.start);
        write!(f, "{} has {}", self.board.name(), Vec::from_iter(self.board.storage().map(describe)).join(" and "))
    }
}
