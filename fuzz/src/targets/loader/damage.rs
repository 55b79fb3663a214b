//! Judges mutated files by using them as far as they go. Sound ones must work, damage to a module must be noticed, and
//! nothing may stay allocated.

use std::path::Path;

use microrig_golden::seeded_inputs;
use microrig_runtime::pipeline::{Pipeline, StreamError};
use microrig_runtime::{
    Arg, CallError, DType, Error, Executor, Firmware, Host, Linker, Module, ObjectSummary, Sanitize, Section,
    SectionBytes, Session, SessionBuilder, TensorType, files,
};
use microrig_sim::Board;

use crate::Failure;
use crate::support::mutant::Mutant;
use crate::support::seeds;
use crate::support::simulators;
use crate::support::trace::{Trace, require};
use crate::targets::session::variant_object;

pub const CODE_FILE: &str = "mutant";
const PIPELINE_FILE: &str = "mutant.toml";
const MAX_INSTRUCTIONS: u64 = 20_000;

/// How far a file got, and what stopped it there.
type Stop = (&'static str, CallError);

fn at<E: Into<CallError>>(stage: &'static str) -> impl Fn(E) -> Stop {
    move |error| {
        let error = error.into();
        if let CallError::Error(error) = &error {
            simulators::watch(error);
        }
        (stage, error)
    }
}

/// Runs some work in a session that it must leave empty.
fn in_session(
    builder: Result<SessionBuilder, Error>,
    work: impl FnOnce(&Session) -> Result<(), Stop>,
) -> Result<Result<(), Stop>, Failure> {
    let open = |builder: SessionBuilder| {
        simulators::open(builder.section(Section::Stack, 2048).max_instructions(MAX_INSTRUCTIONS))
    };
    let session = match builder.and_then(open) {
        Ok(session) => session,
        Err(error) => return Ok(Err(("does not fit", error.into()))),
    };
    let result = work(&session);
    let used = session.used();
    require!(used.as_ref().is_ok_and(|used| *used == SectionBytes::default()), "memory stays allocated", "{used:?}");
    Ok(result)
}

fn judge(
    kind: &'static str,
    result: Result<(), Stop>,
    is_sound: bool,
    folder: &Path,
    trace: &mut Trace,
) -> Result<(), Failure> {
    let Err((stage, error)) = result else {
        trace.cover(kind, "runs");
        return Ok(());
    };
    let message = error.to_string().replace(&*folder.to_string_lossy(), ".");
    require!(!is_sound, format!("a sound {kind} {stage}"), "{message}");
    require!(!matches!(error, CallError::Error(Error::Device(_))), format!("a {kind} breaks the device"), "{message}");
    trace.cover(kind, stage);
    trace.bytes(message);
    Ok(())
}

pub fn check_code(board: &Board, folder: &Path, mutant: &Mutant, trace: &mut Trace) -> Result<(), Failure> {
    let file = mutant.bytes();
    let path = folder.join(CODE_FILE);
    trace.number(ObjectSummary::of(CODE_FILE, &file).map_or(0, |objects| objects.len() as u64));
    let link = || {
        let mut linker = Linker::new(board.target());
        linker
            .add(CODE_FILE, &file[..])?
            .require("bump")?
            .add_library("variant.o", variant_object(board.target(), 1))?;
        linker.finish()
    };
    let result = match link() {
        Err(error) => Err(("does not link", error.into())),
        Ok(program) => {
            let builder = Session::builder(board).sanitize(Sanitize::Bounds).symbol_file(folder.join("symbols"));
            in_session(builder.fit(&program), |session| {
                let code = session.load(&program).map_err(at("does not load"))?;
                let [bump, overrun] =
                    ["bump", "overrun"].map(|name| code.function(name).map_err(at("lacks a function")));
                let tensor = session.tensor("x", &TensorType::new(DType::Int8, &[3])).map_err(at("does not fit"))?;
                let arguments = [Arg::in_out(&tensor), Arg::I32(3)];
                trace.number(bump?.call(&arguments).map_err(at("faults"))?.as_i32 as u64);
                // A fault and a profile read the debug information too.
                trace.bytes(overrun?.call(&arguments).map_or_else(|fault| fault.to_string(), |_| String::new()));
                session.take_profile().map(drop).map_err(at("has no profile"))
            })?
        }
    };
    judge("code file", result, file == mutant.original(), folder, trace)?;

    let Ok(firmware) = Firmware::load(path, board) else { return Ok(()) };
    let mut input = std::io::empty();
    let mut output = std::io::sink();
    let mut errors = std::io::sink();
    let mut host = Host::new(&mut input, &mut output, &mut errors);
    host.max_instructions = MAX_INSTRUCTIONS;
    let exit = simulators::simulator(firmware.board()).and_then(|mut device| firmware.run(&mut device, host));
    let result = exit.map(|exit| trace.number(exit.counts.instructions)).map_err(at("does not start"));
    judge("firmware", result, false, folder, trace)
}

/// A manifest with the hashes that suit it and an object, where it still has a place for them.
pub fn sealed(manifest: &[u8], object: &[u8]) -> Vec<u8> {
    let mut text = manifest.to_vec();
    let set = |text: &mut [u8], key: &[u8], hash: String| {
        let start = text.windows(key.len()).position(|window| window == key).map(|at| at + key.len());
        if let Some(place) = start.and_then(|start| text.get_mut(start..start + hash.len())) {
            place.copy_from_slice(hash.as_bytes());
        }
    };
    set(&mut text, br#""net.o": ""#, files::sha256(object));
    set(&mut text, br#""manifest_sha256": ""#, "0".repeat(64));
    let hash = files::sha256(&text);
    set(&mut text, br#""manifest_sha256": ""#, hash);
    text
}

pub fn module_files(manifest: &Mutant, object: &Mutant, resealed: bool) -> Vec<(String, Vec<u8>)> {
    let manifest = manifest.bytes();
    let object = object.bytes();
    let manifest = if resealed { sealed(&manifest, &object) } else { manifest };
    vec![("manifest.json".into(), manifest), ("net.o".into(), object)]
}

pub fn check_module(
    board: &Board,
    folder: &Path,
    [manifest, object]: [&Mutant; 2],
    resealed: bool,
    trace: &mut Trace,
) -> Result<(), Failure> {
    // A manifest may have either kind of line end.
    let has_sound_manifest =
        String::from_utf8_lossy(&manifest.bytes()).replace("\r\n", "\n").as_bytes() == manifest.original();
    let is_sound = has_sound_manifest && object.bytes() == object.original();
    let result = match Module::load(folder) {
        Err(error) => Err(("is refused", error.into())),
        Ok(module) => {
            require!(is_sound || resealed, "a damaged module is accepted", "its files do not match their hashes");
            in_session(Session::builder(board).fit_module(&module), |session| infer(session, &module, trace))?
        }
    };
    judge("module", result, is_sound && manifest.edits.is_empty(), folder, trace)
}

fn infer(session: &Session, module: &Module, trace: &mut Trace) -> Result<(), Stop> {
    let mut executor = Executor::new(session, module).map_err(at("does not load"))?;
    let manifest = module.manifest();
    let types: Vec<_> = manifest.inputs.iter().map(|input| manifest.buffers[*input].tensor_type.clone()).collect();
    let inputs = seeded_inputs(&types, 0);
    let set_inputs = |executor: &mut Executor| {
        inputs
            .iter()
            .enumerate()
            .try_for_each(|(index, value)| executor.set_input(index, value))
            .map_err(at("does not load"))
    };
    set_inputs(&mut executor)?;
    executor.run().map_err(at("faults"))?;
    for output in executor.outputs().map_err(at("faults"))? {
        trace.bytes(output.bytes());
    }
    set_inputs(&mut executor)?;
    for (index, step) in manifest.steps.iter().enumerate() {
        let operands: Result<Vec<_>, _> = step.inputs.iter().map(|buffer| executor.buffer(*buffer)).collect();
        executor.run_step_guarded(index, &operands.map_err(at("faults"))?, false).map_err(at("faults"))?;
        executor.run_step(index).map_err(at("faults"))?;
    }
    Ok(())
}

pub fn pipeline_files(file: &Mutant) -> Vec<(String, Vec<u8>)> {
    let [manifest, object] = [seeds::MANIFEST, seeds::MODULE_OBJECT].map(Mutant::unchanged);
    [module_files(&manifest, &object, true), vec![(PIPELINE_FILE.into(), file.bytes())]].concat()
}

/// Whatever loads must stream an item, since every mistake is to be refused as it is read.
pub fn check_pipeline(folder: &Path, file: &Mutant, trace: &mut Trace) -> Result<(), Failure> {
    let path = folder.join(PIPELINE_FILE);
    let result = match Pipeline::load(&path) {
        Err(error) => {
            let is_named = matches!(&error, Error::File { file, .. } if Path::new(file) == path);
            require!(is_named, "an error does not name its pipeline file", "{error}");
            Err(("is refused", error.into()))
        }
        Ok(pipeline) => {
            let ran = stream_item(&pipeline, trace);
            require!(ran.is_ok(), "a pipeline file loads and does not run", "{ran:?}");
            Ok(())
        }
    };
    judge("pipeline file", result, file.bytes() == file.original(), folder, trace)
}

fn stream_item(pipeline: &Pipeline, trace: &mut Trace) -> Result<(), StreamError> {
    let wiring = pipeline.wiring()?;
    let mut stream = simulators::start(pipeline, |builder| builder)?;
    let values = seeded_inputs(&Vec::from_iter(wiring.given.iter().map(|own| own.tensor_type.clone())), 0);
    stream.push_in_order(&values)?;
    for item in stream.drain() {
        for (_, value) in &item?.outputs {
            trace.bytes(value.bytes());
        }
    }
    Ok(())
}
