//! The flags that put code on several cores.

use clap::Args;
use microrig::{Bench, Module, Pipeline};

use crate::context::Context;
use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Several cores")]
pub struct CoreFlags {
    /// Run on this many of the board's cores at once; a model's layers are spread over them [default: 1, or a module's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    pub cores: Option<u32>,
    /// The seed of the order in which those cores take turns [default: 0]
    #[arg(long, value_name = "SEED")]
    pub schedule: Option<u64>,
}

impl CoreFlags {
    /// Sets a bench's cores and schedule, unless its board or its device cannot run that many.
    pub fn apply(&self, bench: &mut Bench, context: &Context) -> Result<(), Failure> {
        bench.cores = self.cores.unwrap_or(bench.cores);
        bench.schedule = self.schedule.unwrap_or(bench.schedule);
        context.review_flags(|known| known.cores = Some(bench.cores))?;
        Ok(bench.check_cores()?)
    }

    /// The same for a module, which runs only on the number of cores that it is built for.
    pub fn apply_for(&self, module: &Module, bench: &mut Bench, context: &Context) -> Result<(), Failure> {
        module.check_board(&bench.board)?;
        bench.cores = self.cores.unwrap_or(module.manifest().cores);
        module.check_cores(bench.cores)?;
        self.apply(bench, context)
    }

    /// The same for a pipeline, each of whose stages runs on as many cores as its module is built for.
    pub fn apply_for_stages(&self, pipeline: &Pipeline, bench: &mut Bench, context: &Context) -> Result<(), Failure> {
        bench.schedule = self.schedule.unwrap_or(bench.schedule);
        if let Some(cores) = self.cores {
            for stage in pipeline.stages() {
                stage.module.check_cores(cores)?;
            }
        }
        let most = pipeline.stages().iter().map(|stage| stage.module.manifest().cores).max();
        context.review_flags(|known| known.cores = most)
    }
}
