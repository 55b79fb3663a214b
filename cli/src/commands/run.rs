//! `microrig run`.

use microrig::{AotProject, AotTensor, Array, Bench, Board, Module, Report, TensorType};
use microrig_golden::tensors::{Role, Slot, assign, read_as_stored};

use crate::arguments::{Run, missing_input};
use crate::context::Context;
use crate::failure::Failure;
use crate::idle_flags::ModelKind;
use crate::input::{Code, Input};
use crate::prepare::{Prepared, Preparer};
use crate::print;
use crate::rig::Rig;

pub fn run(arguments: &Run, context: &Context, report: &mut Report) -> Result<(), Failure> {
    let code = match Input::to_run(&arguments.model)? {
        Input::Example(_) | Input::File => Code::Generated,
        _ => Code::open(&arguments.model)?,
    };
    context.review_flags(|known| {
        known.code = Some(code.kind());
        known.fits_files = Some(!arguments.inputs.input.is_empty() && !matches!(code, Code::Project(_)));
        if !matches!(code, Code::Generated) {
            known.model = Some(ModelKind::Absent);
        }
    })?;
    let judge = arguments.limits.judge()?;
    let board = code.board(arguments.board.as_deref())?;
    let mut rig = Rig::new(&board, &arguments.device, context)?;
    let (prepared, inputs) = prepare(arguments, &code, &mut rig.bench, context)?;
    let labelled = |[_, mut outputs]: [Vec<Slot>; 2]| arguments.inputs.label(&mut outputs, context).map(|()| outputs);
    let (outputs, outcome) = match &prepared {
        Prepared::Module(module) => {
            let outputs = labelled(Slot::of_module(module))?;
            rig.invite_debugger(Some(module))?;
            (outputs, rig.run(|bench| bench.run(module, &inputs))?)
        }
        Prepared::Pipeline(pipeline) => {
            (labelled(Slot::of_pipeline(pipeline)?)?, rig.run(|bench| bench.run_pipeline(pipeline, &inputs))?)
        }
        Prepared::Function { .. } => unreachable!("`run` takes no function"),
    };
    let outcome = judge(outcome);
    print::outcome(&context.console, &outcome, &board, &outputs, "it ran to the end; its outputs are not checked");
    report.push(outcome.run);
    arguments.outputs.write(&outcome.outputs, context)
}

/// The code and its inputs. Those are read first where they can be, since compiling may take long.
fn prepare<'a>(
    arguments: &Run,
    code: &'a Code,
    bench: &mut Bench,
    context: &Context,
) -> Result<(Prepared<'a>, Vec<Array>), Failure> {
    let Run { compiler, stages, inputs, .. } = arguments;
    let preparer = Preparer { compiler, stages, is_board_asked: arguments.board.is_some(), context };
    let values = |slots: [Vec<Slot>; 2], sample| {
        let is_quantized = slots[0].iter().any(|slot| slot.quantization.is_some());
        context.review_flags(|known| known.is_quantized = Some(is_quantized))?;
        inputs.values(&slots[0], sample, context)
    };
    let (prepared, values) = match code {
        Code::Module(module) => (Prepared::Module(module.clone()), values(Slot::of_module(module), None)?),
        Code::Pipeline(pipeline) => {
            let values = values(Slot::of_pipeline(pipeline)?, None)?;
            (Prepared::Pipeline(preparer.placed(pipeline, &bench.board)?), values)
        }
        Code::Project(project) => {
            let (module, values) = build_project(project, arguments, &bench.board, context)?;
            (Prepared::Module(module), values)
        }
        Code::Generated | Code::Function { .. } => {
            let model = arguments.reading.load(&arguments.model, code, &inputs.input, context)?;
            let values = values(Slot::of_graph(&model.graph), model.sample)?;
            return Ok((preparer.for_model(&model.graph, code, bench)?, values));
        }
    };
    preparer.set_cores(&prepared, bench)?;
    Ok((prepared, values))
}

/// A microTVM project records no shapes, and perhaps no types, so the files and flags supply them.
fn build_project(
    project: &AotProject,
    arguments: &Run,
    board: &Board,
    context: &Context,
) -> Result<(Module, Vec<Array>), Failure> {
    let recorded = |tensor: &AotTensor, flag: &str| {
        let missing = || {
            Failure::Input(format!("the project has no metadata.json with the type of `{}`; give {flag}", tensor.name))
        };
        tensor.tensor_type.clone().ok_or_else(missing)
    };
    let inputs = if arguments.inputs.input.is_empty() {
        let slot = |tensor: &AotTensor| {
            recorded(tensor, "--input").map(|tensor_type| Slot::new(Role::Input, &tensor.name, tensor_type))
        };
        arguments.inputs.values(&project.inputs().iter().map(slot).collect::<Result<Vec<_>, _>>()?, None, context)?
    } else {
        let names: Vec<_> = project.inputs().iter().map(|tensor| tensor.name.as_str()).collect();
        let files = assign("--input", &arguments.inputs.input, &names)?.into_iter().zip(&names);
        files
            .map(|(file, name)| Ok(read_as_stored(file.ok_or_else(|| missing_input(name))?)?))
            .collect::<Result<_, Failure>>()?
    };
    let outputs: Vec<TensorType> = match &arguments.output_type[..] {
        [] => project
            .outputs()
            .iter()
            .map(|tensor| recorded(tensor, "--output-type, such as 'int8[1,12]'"))
            .collect::<Result<_, _>>()?,
        types => types.iter().map(|text| text.parse()).collect::<Result<_, _>>()?,
    };
    let compiler = &arguments.compiler;
    let types: Vec<_> = inputs.iter().map(|input| input.tensor_type().clone()).collect();
    Ok((project.build(board, &compiler.toolchain(board)?, &compiler.include, &types, &outputs)?, inputs))
}
