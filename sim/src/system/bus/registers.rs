//! The registers that a board file lists, and their rules.

use std::sync::Arc;

use super::counting::divide;
use super::model::Store;
use crate::Board;
use crate::board::{Field, Peripheral};

struct Rules {
    offset: u32,
    reset: u32,
    ones: u32,
    zeros: u32,
    cleared_by_one: u32,
    counts_every: Option<u64>,
    /// The place of a register, a field that is stored there, and the field here that reads as it.
    follows: Vec<(usize, Field, Field)>,
}

impl Rules {
    /// What time has added to the register since the reset.
    fn counted(&self, ticks: u128) -> u32 {
        self.counts_every.map_or(0, |every| divide(ticks, every).0 as u32)
    }
}

/// One peripheral's listed registers. Time is in its ticks since the reset.
#[derive(Clone)]
pub(super) struct Registers {
    /// Sorted by offset.
    rules: Arc<[Rules]>,
    values: Vec<u32>,
}

impl Registers {
    pub fn new(peripheral: &Peripheral, board: &Board) -> Self {
        let mut listed: Vec<_> = peripheral.registers.iter().collect();
        listed.sort_by_key(|register| register.offset);
        let place_of = |name| listed.iter().position(|register| register.name.as_ref() == Some(name));
        let rules = listed.iter().enumerate().map(|(place, register)| Rules {
            offset: register.offset,
            reset: (register.reset)
                .or_else(|| board.svd_reset_value(peripheral.start() + u64::from(register.offset)))
                .unwrap_or(0),
            ones: register.ones.unwrap_or(0),
            zeros: register.zeros.unwrap_or(0),
            cleared_by_one: register.cleared_by_one.unwrap_or(0),
            counts_every: register.counts_every,
            follows: (register.follows().iter())
                .map(|follow| (follow.register.as_ref().and_then(place_of).unwrap_or(place), follow.from, follow.to))
                .collect(),
        });
        let mut registers = Self { rules: rules.collect(), values: Vec::new() };
        registers.reset();
        registers
    }

    pub fn reset(&mut self) {
        self.values.clear();
        self.values.extend(self.rules.iter().map(|rules| rules.reset));
    }

    pub fn has_counter(&self) -> bool {
        self.rules.iter().any(|rules| rules.counts_every.is_some())
    }

    fn find(&self, offset: u32) -> Option<usize> {
        self.rules.binary_search_by_key(&offset, |rules| rules.offset).ok()
    }

    fn stored(&self, place: usize, ticks: u128) -> u32 {
        self.values[place].wrapping_add(self.rules[place].counted(ticks))
    }

    pub fn read(&self, offset: u32, ticks: u128) -> Option<u32> {
        let place = self.find(offset)?;
        let rules = &self.rules[place];
        let mut value = self.stored(place, ticks);
        for (source, from, to) in &rules.follows {
            value = value & !to.mask() | (self.stored(*source, ticks) & from.mask()) >> from.low << to.low;
        }
        Some(value & !rules.zeros | rules.ones)
    }

    /// A value that a model gave, with any `ones` and `zeros` that are listed for its offset.
    pub fn forced(&self, offset: u32, value: u32) -> u32 {
        self.find(offset).map_or(value, |place| value & !self.rules[place].zeros | self.rules[place].ones)
    }

    pub fn write(&mut self, offset: u32, store: Store, ticks: u128) -> Option<()> {
        let place = self.find(offset)?;
        let (rules, old) = (&self.rules[place], self.stored(place, ticks));
        let new = store.over(old) & !rules.cleared_by_one | old & rules.cleared_by_one & !store.value;
        self.values[place] = new.wrapping_sub(rules.counted(ticks));
        Some(())
    }
}
