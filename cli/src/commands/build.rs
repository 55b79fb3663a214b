//! `microrig build`.

use std::path::Path;

use microrig::{Bench, GpuModule, Graph, Module, Outcome, Pipeline, Report};
use microrig_sim::support::counted;

use crate::arguments::Build;
use crate::context::Context;
use crate::failure::Failure;
use crate::idle_flags::ModelKind;
use crate::input::{self, Code, CodeKind, Input};
use crate::print;

pub fn run(arguments: &Build, context: &Context, report: &mut Report) -> Result<(), Failure> {
    let kind = match Input::at(&arguments.model) {
        Input::Pipeline => CodeKind::Pipeline,
        Input::Gpu => CodeKind::Gpu,
        _ => CodeKind::Generated,
    };
    context.review_flags(|known| {
        known.code = Some(kind);
        if kind != CodeKind::Generated {
            known.model = Some(ModelKind::Absent);
        }
    })?;
    let outcome = match kind {
        CodeKind::Pipeline => {
            let pipeline = Pipeline::load(&arguments.model)?;
            save_pipeline(&pipeline, &arguments.engine.bench(&pipeline.stages()[0].board), context)?
        }
        CodeKind::Gpu => return save_gpu_module(&arguments.model, context),
        _ => match compile(arguments, context)? {
            Some(outcome) => outcome,
            None => return Ok(()),
        },
    };
    let run = outcome.run;
    if run.fault.is_none() && run.instructions.is_none() && !run.memory.stack_is_bound {
        context.note("the model is too much work to run here, so its RAM leaves out the stack; `check` measures it");
    }
    report.push(run);
    Ok(())
}

/// Without -o there is no outcome: the IR is printed, and that is all.
fn compile(arguments: &Build, context: &Context) -> Result<Option<Outcome>, Failure> {
    let Build { model, compiler, .. } = arguments;
    let board = input::board(&arguments.board)?;
    let graph = arguments.reading.load(model, &Code::Generated, &[], context)?.graph;
    context.files.check()?;
    let graph = match (&arguments.name, folder_name(model)) {
        (Some(name), _) => graph.renamed(name),
        (None, Some(name)) if graph.name() == "model" => graph.renamed(&name),
        (None, _) => graph,
    };
    let generate = |graph: &Graph| {
        let sources = compiler.generate(graph, &board, context)?;
        if arguments.emit_ir {
            context.console.line(sources.ir());
        }
        Ok::<_, Failure>(sources)
    };
    if arguments.output.is_none() {
        generate(&graph)?;
        return Ok(None);
    }
    let compile = |graph: &Graph| {
        let sources = generate(graph)?;
        Ok(sources.complete(compiler.build(graph, &sources, &board, context)?))
    };
    let mut bench = arguments.engine.bench(&board);
    if let Some(pipeline) = arguments.stages.split(&graph, compiler, &bench, context, compile)? {
        compiler.cores.apply_for_stages(&pipeline, &mut bench, context)?;
        return save_pipeline(&pipeline, &bench, context).map(Some);
    }
    let module = compile(&graph)?;
    compiler.cores.apply_for(&module, &mut bench, context)?;
    save_module(&module, &bench, context).map(Some)
}

/// The folder of -o, once it is known to hold nothing that has been read.
fn folder(context: &Context) -> Result<&Path, Failure> {
    let folder = context.files.module_folder()?.expect("only --emit-ir does without it");
    if let (Ok(here), Ok(replaced)) = (std::env::current_dir(), folder.canonicalize())
        && here.starts_with(replaced)
    {
        context.console.note("a build replaces the working folder with a new one; run `cd \"$PWD\"` to enter that");
    }
    Ok(folder)
}

fn save_module(module: &Module, bench: &Bench, context: &Context) -> Result<Outcome, Failure> {
    let folder = folder(context)?;
    let outcome = bench.measure(module)?;
    if outcome.run.fault.is_none() {
        module.save_replacing(folder, context.files.replace)?;
    }
    let files: Vec<_> = module.files().map(|(name, _)| name).filter(|name| !name.contains('/')).collect();
    let success = format!("saved to {}: {} and manifest.json", folder.display(), files.join(", "));
    print::outcome(&context.console, &outcome, &bench.board, &[], &success);
    Ok(outcome)
}

fn save_pipeline(pipeline: &Pipeline, bench: &Bench, context: &Context) -> Result<Outcome, Failure> {
    let folder = folder(context)?;
    let outcome = bench.measure_pipeline(pipeline)?;
    if outcome.run.fault.is_none() {
        pipeline.save_replacing(folder, context.files.replace)?;
    }
    let success = format!("saved to {}: a module for each stage, and pipeline.toml", folder.display());
    print::outcome(&context.console, &outcome, &bench.board, &[], &success);
    Ok(outcome)
}

fn save_gpu_module(path: &Path, context: &Context) -> Result<(), Failure> {
    let module = GpuModule::load(path)?;
    let folder = folder(context)?;
    module.save_replacing(folder, context.files.replace)?;
    let kernels = counted(module.kernels().len() as u64, "GPU kernel");
    context.console.line(format_args!("saved {kernels} to {}, unchanged", folder.display()));
    Ok(())
}

/// Many models are called `model.tflite`, and two of those must still link into one program.
fn folder_name(model: &Path) -> Option<String> {
    Some(std::path::absolute(model).ok()?.parent()?.file_name()?.to_string_lossy().into_owned())
}
