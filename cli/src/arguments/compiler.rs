//! The flags that say how code is generated and compiled.

use std::path::PathBuf;

use clap::Args;
use microrig::{Board, CompileOptions, Graph, Module, Sources, Toolchain, ToolchainOptions};
use microrig_runtime::{ReadLog, files};

use super::memory::Memory;
use super::{CoreFlags, limits};
use crate::context::Context;
use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Compiler")]
pub struct Compiler {
    /// Another cross compiler: any GCC or clang
    #[arg(long, value_name = "PROGRAM")]
    pub cc: Option<String>,
    /// More flags for it, quoted as in a shell
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub cflags: Vec<String>,
    /// A folder of headers for your own C
    #[arg(short = 'I', long, value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// Give every layer a step of its own, to narrow a mismatch down
    #[arg(long)]
    pub no_fuse: bool,
    #[command(flatten)]
    pub memory: Memory,
    #[command(flatten)]
    pub cores: CoreFlags,
}

/// The options that --cc and --cflags give.
pub fn toolchain_options(cc: Option<&str>, cflags: &[String]) -> Result<ToolchainOptions, Failure> {
    let mut options = ToolchainOptions::default();
    options.compiler = cc.map(String::from);
    for flags in cflags {
        let not_closed = || Failure::Input(format!("--cflags {flags}: a quote is not closed"));
        options.flags.extend(shlex::split(flags).ok_or_else(not_closed)?);
    }
    Ok(options)
}

impl Compiler {
    pub fn toolchain_options(&self) -> Result<ToolchainOptions, Failure> {
        toolchain_options(self.cc.as_deref(), &self.cflags)
    }

    pub fn toolchain(&self, board: &Board) -> Result<Toolchain, Failure> {
        Ok(Toolchain::new(board.target(), self.toolchain_options()?))
    }

    /// The options for generating code, but for those of the memory plan.
    pub fn options(&self) -> CompileOptions {
        let mut options = CompileOptions::default();
        options.no_fuse = self.no_fuse;
        options.cores = self.cores.cores.unwrap_or(1);
        options
    }

    fn all_options(&self) -> Result<CompileOptions, Failure> {
        let mut options = self.options();
        self.memory.set(&mut options)?;
        Ok(options)
    }

    pub fn generate(&self, graph: &Graph, board: &Board, context: &Context) -> Result<Sources, Failure> {
        let options = self.all_options()?;
        let sources = microrig::generate(graph, board, &options)
            .map_err(|error| self.memory.explain(error, graph, board, options))?;
        if let Some(drawback) = self.memory.drawback(&sources) {
            context.note(drawback);
        }
        context.files.write("--emit-plan", || sources.plan.to_sealed_json(&sources.problem))?;
        Ok(sources)
    }

    pub fn compile(&self, graph: &Graph, board: &Board, context: &Context) -> Result<Module, Failure> {
        self.build(graph, &self.generate(graph, board, context)?, board, context)
    }

    pub fn build(&self, graph: &Graph, sources: &Sources, board: &Board, context: &Context) -> Result<Module, Failure> {
        let toolchain = self.toolchain(board)?;
        let module = toolchain.build(sources)?;
        let most_ram = limits::ram_budgets(&context.given).fold(board.ram().bytes, u64::min);
        let advice = self.memory.advice(graph, board, self.all_options()?, &module, most_ram);
        for note in toolchain.build_notes()?.into_iter().chain(advice) {
            context.note(note);
        }
        Ok(module)
    }

    /// The compiler's version and flags, and a hash of all else that decides generated code: a wrapper and the flags
    /// that it adds, a file of flags, headers. The smallest example stands for every model.
    pub fn fingerprint(&self, board: &Board) -> Result<String, Failure> {
        let board = board.enlarged();
        let (graph, _) = microrig::examples::load("digits")?;
        let sources = microrig::generate(&graph, &board, &CompileOptions::default())?;
        let mut options = self.toolchain_options()?;
        options.cache = None;
        let toolchain = Toolchain::new(board.target(), options);
        let reads = ReadLog::start();
        // Flags that are meant for the user's own C may not suit generated code. What was read until then still counts.
        let _ = toolchain.build(&sources);
        let inputs = format!("{} {:?}", reads.fingerprint(), toolchain.effective_flags()?);
        Ok(format!("{} #{}", toolchain.describe()?, &files::sha256(inputs.as_bytes())[..16]))
    }
}
