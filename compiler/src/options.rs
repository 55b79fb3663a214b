//! What a user can choose about the code that [`generate`](crate::generate) writes.

use serde::{Deserialize, Serialize};

use crate::plan::{Planner, Pool};

/// How to compile a model. Start from the default, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether the inputs still hold their values after a run. By default their memory is reused.
    pub keep_inputs: bool,
    /// Pools to fill before the arena, the most preferred first. One with no capacity has that of the board's RAM
    /// region of its name. One named [`ARENA`](crate::plan::ARENA) bounds the arena.
    pub pools: Vec<Pool>,
    /// Who makes the memory plan. Whoever it is, the plan is checked.
    pub planner: Planner,
    /// Whether every layer gets a step of its own. By default pads, clamps and residual adds join their neighbours.
    pub no_fuse: bool,
    /// How many of the board's cores each layer is spread over. By default, 1.
    pub cores: u32,
    /// What to save first. By default, time.
    pub optimize: Optimize,
}

/// What generated code saves first. The results are the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Optimize {
    /// Time, as far as that takes little more RAM than the largest layer's tensors do.
    #[default]
    Speed,
    /// RAM. Where the most is live, layers run a few rows at a time and write over their inputs.
    Ram,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            keep_inputs: false,
            pools: Vec::new(),
            planner: Planner::default(),
            no_fuse: false,
            cores: 1,
            optimize: Optimize::Speed,
        }
    }
}
