//! The flags that shape a model's memory plan, and the lines that describe one.

use std::path::PathBuf;

use clap::Args;
use microrig::plan::{Plan, Planner, Pool};
use microrig::{CompileError, CompileOptions, Sources, report};
use microrig_runtime::{counted, files, grouped};
use microrig_sim::support::{Units, parse_size};

use crate::console::Console;
use crate::failure::Failure;

pub const HEADING: &str = "Memory plan";

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = HEADING)]
pub struct Memory {
    /// Leave the inputs as they are after a run, instead of reusing their memory
    #[arg(long)]
    keep_inputs: bool,
    /// Fill this pool before the arena: a RAM region of the board, or any name with a size; repeat it for several
    #[arg(long, value_name = "NAME[=BYTES]", value_parser = pool)]
    pool: Vec<Pool>,
    /// Write the memory plan there, as JSON
    #[arg(long, value_name = "FILE")]
    emit_plan: Option<PathBuf>,
    /// Check and use this memory plan, instead of searching for one
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
}

fn pool(text: &str) -> Result<Pool, &'static str> {
    let Some((name, size)) = text.rsplit_once('=') else { return Ok(Pool::new(text, None)) };
    let bytes = parse_size(size, Units::BinaryOrShort);
    Ok(Pool::new(name, Some(bytes.ok_or("write the size in bytes, KiB or MiB, such as 65536 or 64KiB")?)))
}

impl Memory {
    pub fn set(&self, options: &mut CompileOptions) -> Result<(), Failure> {
        (options.keep_inputs, options.pools) = (self.keep_inputs, self.pool.clone());
        if let Some(path) = &self.plan {
            options.planner = Planner::Given(Plan::load(path)?);
        }
        Ok(())
    }

    /// Writes the plan if that was asked for, or names the file of one that was refused.
    pub fn finish(&self, generated: Result<Sources, CompileError>) -> Result<Sources, Failure> {
        let sources = generated.map_err(|error| match (&error, &self.plan) {
            (CompileError::Plan(_), Some(path)) => Failure::Input(format!(
                "{}: {error}; mend it, or start from what --emit-plan writes for this model, board and flags",
                path.display()
            )),
            _ => error.into(),
        })?;
        if let Some(path) = &self.emit_plan {
            files::write(path, sources.plan.to_json(&sources.problem).as_bytes())?;
        }
        Ok(sources)
    }

    /// A flag that would do nothing must not seem to have worked.
    pub fn refuse_unless(&self, compiles_a_model: bool) -> Result<(), Failure> {
        if compiles_a_model || *self == Self::default() {
            return Ok(());
        }
        Err(Failure::Input(
            "--keep-inputs, --pool, --emit-plan and --plan apply only when microrig compiles a given model; leave them out"
                .into(),
        ))
    }

    pub fn refuse_for_stages(&self) -> Result<(), Failure> {
        match self.emit_plan.is_some() || self.plan.is_some() {
            true => Err(Failure::Input("--plan and --emit-plan are for one module; leave them or --stages out".into())),
            false => Ok(()),
        }
    }

    pub fn refuse_several_plans(&self, boards: usize) -> Result<(), Failure> {
        match self.emit_plan.is_some() && boards > 1 {
            true => Err(Failure::Input("--emit-plan takes one --board at a time".into())),
            false => Ok(()),
        }
    }
}

/// A line for a stack that has no bound, one for each pool, and one that sets the plan beside its lower bound.
pub fn print(console: &Console, memory: &report::Memory) {
    if let Some(reason) = &memory.no_stack_bound_because {
        let figure =
            if memory.stack_bytes > 0 { "is this run's peak, and another input may need more" } else { "has no bound" };
        console.line(format_args!("  {:<13} {figure}: {reason}", "stack"));
    }
    for pool in &memory.pools {
        let place = match (&pool.region, pool.board_region_bytes) {
            (Some(region), Some(room)) => format!("in region `{region}`, which has room for {}", grouped(room)),
            _ => "beside the arena, and counted with it above".into(),
        };
        console.line(format_args!("  {:<13} {} {place}", format!("pool {}", pool.name), counted(pool.bytes, "byte")));
    }
    let bytes = memory.arena_bytes + memory.pools.iter().map(|pool| pool.bytes).sum::<u64>();
    let bound = memory.arena_lower_bound_bytes;
    let verdict = match bytes.saturating_sub(bound) {
        _ if bound == 0 => return,
        0 => "which is its lower bound".into(),
        over => format!("{} above its lower bound of {}", grouped(over), grouped(bound)),
    };
    console.line(format_args!("  {:<13} {}, {verdict}", "memory plan", counted(bytes, "byte")));
}
