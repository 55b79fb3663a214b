//! The clocks that firmware divides, and the units that run on them.

use super::unit::Unit;
use crate::Board;
use crate::board::Field;

/// One of the board's clocks, with places for its names.
struct Branch {
    from: Option<usize>,
    /// The unit, the offset and the bits of each field.
    fields: Vec<(usize, u32, Field)>,
    divisors: Vec<u64>,
    units: Vec<usize>,
}

pub(super) struct ClockTree(Vec<Branch>);

impl ClockTree {
    pub fn new(board: &Board) -> Self {
        let peripherals = board.peripherals();
        let branches = board.clocks().iter().map(|clock| Branch {
            from: clock.from.as_ref().and_then(|name| board.clock_named(name)),
            fields: (clock.fields.iter())
                .map(|field| {
                    let (place, register) = field.find(peripherals).expect("a valid board's clocks have registers");
                    (place, peripherals[place].registers[register].offset, field.bits)
                })
                .collect(),
            divisors: clock.divisors.clone(),
            units: (0..peripherals.len())
                .filter(|place| peripherals[*place].clock.as_ref() == Some(&clock.name))
                .collect(),
        });
        Self(branches.collect())
    }

    /// Whether a store to this unit can change a clock.
    pub fn is_set_by(&self, place: usize) -> bool {
        self.0.iter().flat_map(|branch| &branch.fields).any(|(unit, ..)| *unit == place)
    }

    /// Gives each unit the rate that the registers now choose.
    pub fn set_rates(&self, units: &mut [Unit], now: u64) {
        let mut divisors: Vec<u64> = Vec::with_capacity(self.0.len());
        for branch in &self.0 {
            let choice = branch.fields.iter().fold(0, |choice, (place, offset, bits)| {
                let word = units[*place].read(*offset, u32::MAX, now).unwrap_or(0);
                choice << bits.width | (word & bits.mask()) >> bits.low
            });
            let divisor = branch.divisors[choice as usize].saturating_mul(branch.from.map_or(1, |from| divisors[from]));
            for place in &branch.units {
                units[*place].divide_clock(divisor, now);
            }
            divisors.push(divisor);
        }
    }
}
