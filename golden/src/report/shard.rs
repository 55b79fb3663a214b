//! Which part of a suite or a campaign a report holds.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One of several parts of a suite or a campaign that share no case. It is parsed from `I/N`, where I counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shard {
    /// I.
    pub number: u64,
    /// N.
    pub count: u64,
}

impl Shard {
    /// The one part that is all.
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    /// Whether it has the run at this position of a suite. They are dealt in turn, since neighbours cost much the same.
    pub fn holds(self, position: u64) -> bool {
        position % self.count == self.number - 1
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(number, count): (&str, &str)| Some(Self { number: number.parse().ok()?, count: count.parse().ok()? });
        let shard = text.split_once('/').and_then(parse);
        shard.filter(|shard| (1..=shard.count).contains(&shard.number)).ok_or("write it as I/N, with I from 1 to N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

/// Which part of which whole a report holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShardRecord {
    /// This shard's number, from 1.
    pub number: u64,
    /// How many shards there are.
    pub count: u64,
    /// All that decides the whole's results, by name. Shards of one whole agree on it.
    pub settings: BTreeMap<String, String>,
    /// How many runs a whole suite has.
    pub whole_runs: u64,
    /// Where each of this report's runs stands among those, from 0.
    pub positions: Vec<u64>,
}

impl ShardRecord {
    /// That of a whole with these settings and so many runs. A campaign has none. This release is one more setting.
    pub fn new<'a>(shard: Shard, settings: impl IntoIterator<Item = (&'a str, String)>, whole_runs: u64) -> Self {
        let settings = settings.into_iter().chain([("microrig", env!("CARGO_PKG_VERSION").into())]);
        Self {
            number: shard.number,
            count: shard.count,
            settings: settings.map(|(key, value)| (key.into(), value)).collect(),
            whole_runs,
            positions: (0..whole_runs).filter(|position| shard.holds(*position)).collect(),
        }
    }
}
