//! The flags that shape a model's memory plan.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use microrig::plan::{Plan, Planner, Pool};
use microrig::{Board, CompileError, CompileOptions, Graph, Module, Optimize, Sources};
use microrig_runtime::Section;
use microrig_sim::support::{Units, grouped, parse_size};

use crate::failure::Failure;

pub const HEADING: &str = "Memory plan";

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct Memory {
    /// What to save first; `ram` runs the largest layers a few rows at a time, over their inputs [default: speed]
    #[arg(long, value_name = "GOAL", value_parser = PossibleValuesParser::new(["speed", "ram"]).map(goal))]
    optimize: Option<Optimize>,
    /// Leave the inputs as they are after a run, instead of reusing their memory
    #[arg(long)]
    keep_inputs: bool,
    /// Fill this pool before the arena: a RAM region of the board, or any name with a size; repeat it for several
    #[arg(long, value_name = "NAME[=BYTES]", value_parser = pool)]
    pool: Vec<Pool>,
    /// Write the memory plan there, as JSON
    #[arg(long, value_name = "FILE")]
    pub emit_plan: Option<PathBuf>,
    /// Check and use this memory plan, instead of searching for one
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
}

fn goal(name: String) -> Optimize {
    if name == "ram" { Optimize::Ram } else { Optimize::Speed }
}

fn pool(text: &str) -> Result<Pool, &'static str> {
    let Some((name, size)) = text.rsplit_once('=') else { return Ok(Pool::new(text, None)) };
    let bytes = parse_size(size, Units::BinaryOrShort);
    Ok(Pool::new(name, Some(bytes.ok_or("write the size in bytes, KiB or MiB, such as 65536 or 64KiB")?)))
}

impl Memory {
    /// The arena's size under `--optimize ram`, if the user chose no goal or plan.
    fn least_arena(&self, graph: &Graph, board: &Board, mut options: CompileOptions) -> Option<u64> {
        if self.optimize.is_some() || self.plan.is_some() {
            return None;
        }
        options.optimize = Optimize::Ram;
        Some(microrig::generate(graph, board, &options).ok()?.manifest.arena_bytes)
    }

    /// What `--optimize ram` would save, if a module needs more than `most` bytes of RAM.
    pub fn advice(
        &self,
        graph: &Graph,
        board: &Board,
        options: CompileOptions,
        made: &Module,
        most: u64,
    ) -> Option<String> {
        let mut sizes = made.sizes();
        sizes[Section::Stack] = made.stack_bound().unwrap_or(0);
        if sizes.ram() <= most {
            return None;
        }
        let arena = made.manifest().arena_bytes;
        let least = self.least_arena(graph, board, options)?;
        let [name, fewer, now] = [board.name().into(), grouped(least), grouped(arena)];
        (least < arena).then(|| format!("on {name}, --optimize ram would make the arena {fewer} bytes, and not {now}"))
    }

    /// That the user's plan has chosen other code than the flags ask for, if it has.
    pub fn drawback(&self, made: &Sources) -> Option<String> {
        let path = self.plan.as_ref()?.display();
        if made.is_first_release {
            return Some(format!(
                "{path}: with this board and these flags, the plan suits only the first release's kernels, so those \
                 are used; for today's faster ones, use --emit-plan without --plan"
            ));
        }
        let goal = if made.optimize == Optimize::Ram { "ram" } else { "speed" };
        (made.optimize != self.optimize.unwrap_or_default())
            .then(|| format!("{path}: the plan suits only the code of --optimize {goal}, so that is used"))
    }

    pub fn set(&self, options: &mut CompileOptions) -> Result<(), Failure> {
        options.optimize = self.optimize.unwrap_or_default();
        options.keep_inputs = self.keep_inputs;
        options.pools = self.pool.clone();
        if let Some(path) = &self.plan {
            options.planner = Planner::Given(Plan::load(path)?);
        }
        Ok(())
    }

    /// Names the file of a plan that was refused, or says if `--optimize ram` would fit pools that are too small.
    pub fn explain(&self, error: CompileError, graph: &Graph, board: &Board, options: CompileOptions) -> Failure {
        match (&error, &self.plan) {
            (CompileError::Plan(_), Some(path)) => Failure::Input(format!(
                "{}: {error}; mend it, or start from what --emit-plan writes for this model, board and flags",
                path.display()
            )),
            (CompileError::Pools(problem), _) => match self.least_arena(graph, board, options) {
                Some(least) => Failure::Input(format!(
                    "{problem}, or use --optimize ram, which would make the arena {} bytes",
                    grouped(least)
                )),
                None => error.into(),
            },
            _ => error.into(),
        }
    }
}
