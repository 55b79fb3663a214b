//! The flag that splits a model into a pipeline.

use clap::Args;
use microrig::{Bench, Graph, Module, Pipeline};
use microrig_sim::support::counted;

use super::Compiler;
use crate::context::Context;
use crate::failure::Failure;

#[derive(Args, Default)]
#[command(next_help_heading = "Several devices")]
pub struct Stages {
    /// Split the model into a balanced pipeline of this many devices, each a --board
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=Pipeline::MAX_STAGES as i64))]
    stages: Option<u8>,
}

impl Stages {
    /// The model as a pipeline, if one is wanted. `compile` makes each stage's module.
    pub fn split(
        &self,
        graph: &Graph,
        compiler: &Compiler,
        bench: &Bench,
        context: &Context,
        compile: impl FnMut(&Graph) -> Result<Module, Failure>,
    ) -> Result<Option<Pipeline>, Failure> {
        let Some(wanted) = self.stages.map(usize::from) else { return Ok(None) };
        let split = bench.split(graph, wanted, |whole| {
            // The whole model need not fit the pools that its stages will have.
            let sources = microrig::generate(whole, &bench.board, &compiler.options())?;
            Ok::<_, Failure>(compiler.toolchain(&bench.board)?.build(&sources)?)
        })?;
        if split.stages().len() < wanted {
            let reason = if graph.states().is_empty() { "" } else { ", since a state's layers stay together" };
            let stages = counted(split.stages().len() as u64, "stage");
            context.note(format_args!("the model has layers for only {stages}{reason}"));
        }
        split.build(&bench.board, compile).map(Some)
    }
}
