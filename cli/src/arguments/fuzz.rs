//! The arguments of `microrig fuzz`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use microrig_golden::suite::Shard;

use super::values::{jobs, seconds};
use super::{Compiler, EngineFlag, OwnCode};

#[derive(Args)]
pub struct Fuzz {
    /// allocator, session, loader, import, planner, schedule, pipeline, engine, firmware or graph; or your model, module
    /// or C file
    pub target: String,
    /// How many cases to run, over all shards
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    pub cases: u64,
    /// Run for this long instead
    #[arg(long, value_name = "SECONDS", conflicts_with = "cases", value_parser = seconds)]
    pub time: Option<Duration>,
    /// With its index, this decides each case
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How many cases to run at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = jobs)]
    pub jobs: Option<NonZeroUsize>,
    /// Run only part I of N, counting from 1; `merge` joins the reports
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Stop at the first case that fails
    #[arg(long)]
    pub stop_at_first: bool,
    /// Use only this board; repeat it for several [default: vary it]
    #[arg(long, value_name = "NAME")]
    pub board: Vec<String>,
    /// Leave the memory checks out
    #[arg(long)]
    pub no_sanitize: bool,
    /// Save findings there
    #[arg(long, value_name = "DIR", default_value = "findings", help_heading = "Output")]
    pub findings: PathBuf,
    #[command(flatten)]
    pub engine: EngineFlag,
    #[command(flatten)]
    pub own: OwnCode,
    #[command(flatten)]
    pub compiler: Compiler,
}
