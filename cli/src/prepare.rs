//! From the code under test, in any of its kinds, to something that a bench can run.

use microrig::{Bench, Board, Graph, Module, Pipeline, Program, TensorType};
use microrig_golden::tensors::Slot;

use crate::arguments::{Compiler, Stages};
use crate::context::Context;
use crate::failure::Failure;
use crate::input::Code;

pub enum Prepared<'a> {
    Module(Module),
    Pipeline(Pipeline),
    Function {
        program: Program,
        name: &'a str,
        /// The compiler's version and flags, if it compiled anything.
        toolchain: Option<String>,
    },
}

pub struct Preparer<'a> {
    pub compiler: &'a Compiler,
    pub stages: &'a Stages,
    /// Whether --board was given, which moves a pipeline's stages.
    pub is_board_asked: bool,
    pub context: &'a Context,
}

fn types(slots: &[Slot]) -> Vec<TensorType> {
    slots.iter().map(|slot| slot.tensor_type.clone()).collect()
}

impl Preparer<'_> {
    /// Builds the code that stands for a model, and gives the bench the cores that it runs on.
    pub fn for_model<'a>(&self, graph: &Graph, code: &'a Code, bench: &mut Bench) -> Result<Prepared<'a>, Failure> {
        let Self { compiler, context, .. } = self;
        let board = bench.board.clone();
        let prepared = match code {
            Code::Generated => {
                let compile = |graph: &Graph| compiler.compile(graph, &board, context);
                match self.stages.split(graph, compiler, bench, context, compile)? {
                    Some(pipeline) => Prepared::Pipeline(pipeline),
                    None => Prepared::Module(compile(graph)?),
                }
            }
            Code::Module(module) => Prepared::Module(module.clone()),
            Code::Pipeline(pipeline) => Prepared::Pipeline(self.placed(pipeline, &board)?),
            Code::Project(project) => {
                let [inputs, outputs] = Slot::of_graph(graph);
                let toolchain = compiler.toolchain(&board)?;
                Prepared::Module(project.build(
                    &board,
                    &toolchain,
                    &compiler.include,
                    &types(&inputs),
                    &types(&outputs),
                )?)
            }
            Code::Function { files, name } => {
                let toolchain = compiler.toolchain(&board)?;
                let program = toolchain.link(files, &compiler.include, name)?;
                Prepared::Function { program, name, toolchain: toolchain.describe_linking(files)? }
            }
        };
        self.set_cores(&prepared, bench)?;
        Ok(prepared)
    }

    /// The pipeline with every stage on the board that was asked for, if one was.
    pub fn placed(&self, pipeline: &Pipeline, board: &Board) -> Result<Pipeline, Failure> {
        let mut pipeline = pipeline.clone();
        if self.is_board_asked {
            pipeline.set_board(board)?;
        }
        Ok(pipeline)
    }

    pub fn set_cores(&self, prepared: &Prepared, bench: &mut Bench) -> Result<(), Failure> {
        let cores = &self.compiler.cores;
        match prepared {
            Prepared::Module(module) => cores.apply_for(module, bench, self.context),
            Prepared::Pipeline(pipeline) => cores.apply_for_stages(pipeline, bench, self.context),
            Prepared::Function { .. } => cores.apply(bench, self.context),
        }
    }
}
