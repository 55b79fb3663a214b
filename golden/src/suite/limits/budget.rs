//! Budgets: the most that a cost may be.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use microrig_sim::support::{Units, parse_size};
use serde::{Deserialize, Deserializer, de};

use crate::report::{Cost, Excess, LayerCost, Limit, Run};

const RAM_OF_RAW_IMAGE: &str =
    "a raw image does not show its variables, so all the board's RAM counts; give the ELF file to measure it";

/// The most that one cost may be. It is parsed from such as `cycles=2_000_000` or `ram=64KiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget(Cost, u64);

impl Budget {
    fn parse(cost: Cost, text: &str) -> Result<Self, String> {
        let (units, form) = if cost.is_in_bytes() {
            (Units::Binary, "in bytes, KiB or MiB, such as 65536 or 64KiB")
        } else {
            (Units::None, "as a whole number, such as 2_000_000")
        };
        let most = parse_size(text, units);
        most.map(|most| Self(cost, most)).ok_or_else(|| format!("write the budget for {} {form}", cost.key()))
    }
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, most) = text.split_once('=').ok_or("write it as KEY=N, such as ram=64KiB or cycles=2000000")?;
        Self::parse(key.parse()?, most)
    }
}

/// At most one budget for each cost. Of two for one cost, the lower holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Budgets(BTreeMap<Cost, u64>);

impl FromIterator<Budget> for Budgets {
    fn from_iter<T: IntoIterator<Item = Budget>>(budgets: T) -> Self {
        let mut lowest = BTreeMap::new();
        for Budget(cost, most) in budgets {
            lowest.entry(cost).and_modify(|earlier| *earlier = most.min(*earlier)).or_insert(most);
        }
        Self(lowest)
    }
}

impl<'de> Deserialize<'de> for Budgets {
    fn deserialize<D: Deserializer<'de>>(table: D) -> Result<Self, D::Error> {
        let budget = |(cost, most): (Cost, toml::Value)| {
            Budget::parse(cost, &most.as_str().map_or_else(|| most.to_string(), String::from))
        };
        BTreeMap::deserialize(table)?.into_iter().map(budget).collect::<Result<_, _>>().map_err(de::Error::custom)
    }
}

impl fmt::Display for Budgets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|(cost, most)| format!("{}={most}", cost.key()))).join(","))
    }
}

impl Budgets {
    /// These, and the others' for any cost that these leave out.
    pub fn or(&self, others: &Self) -> Self {
        Self(others.0.iter().chain(&self.0).map(|(cost, most)| (*cost, *most)).collect())
    }

    pub(super) fn judge(&self, run: &mut Run) -> Result<(), String> {
        let mut outcome = Ok(());
        for (&cost, &allowed) in &self.0 {
            match cost.of_run(run) {
                Some(actual) if actual > allowed => {
                    let layers = run.layers.iter().filter_map(|layer| LayerCost::of(layer, cost));
                    let mut layers: Vec<_> = layers.filter(|layer| layer.actual > 0).collect();
                    layers.sort_by_key(|layer| Reverse(layer.actual));
                    let is_unmeasured = cost == Cost::Ram && run.memory.ram_at_most_bytes.is_some();
                    let notes = Vec::from_iter(is_unmeasured.then(|| RAM_OF_RAW_IMAGE.into()));
                    run.excesses.push(Excess { cost, limit: Limit::Budget, allowed, actual, layers, notes });
                }
                Some(_) => {}
                None => {
                    outcome = Err(format!(
                        "this device does not measure {}, so its budget cannot be applied; use the simulator",
                        cost.key()
                    ));
                }
            }
        }
        outcome
    }
}
