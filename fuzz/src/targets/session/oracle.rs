//! Does each action to real sessions and to the predictor, and compares results, the memory in use and every tensor.

use std::fmt::Debug;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use microrig_runtime::{
    Abi, Arg, Array, Batch, CallError, DType, Error, Function, LoadedModule, Progress, Sanitize, Section, Session,
    Tensor, TensorType,
};

use super::predictor::{self, ALIGNMENT, Device, Refusal};
use super::{Action, Call, Handle, PROGRAM_SECTIONS, Script, Setup, Watch, platform};
use crate::Failure;
use crate::support::simulators;
use crate::support::trace::{Trace, require};

/// Several times what the longest sound kernel needs.
const MAX_INSTRUCTIONS: u64 = 20_000;
const STACK_BYTES: u64 = 512;

/// A progress callback, which lives as long as the device or the predictor that holds it.
type Witness = std::sync::Weak<dyn Fn(u64) -> bool + Send + Sync>;

/// Each real handle, beside its predictor.
struct World<'a> {
    sessions: Vec<(Session, Rc<Device>)>,
    tensors: Vec<(Tensor, Rc<predictor::Tensor>)>,
    modules: Vec<(LoadedModule, Rc<predictor::Module>)>,
    functions: Vec<(Function, predictor::Function)>,
    batches: Vec<(Batch, predictor::Batch)>,
    /// Every device that was opened, without keeping it.
    devices: Vec<(Witness, Weak<Device>)>,
    trace: &'a mut Trace,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Closed => Self::Closed,
            Error::Unloaded => Self::Unloaded,
            Error::ForeignObject(_) => Self::Foreign,
            Error::Usage(_) => Self::Usage,
            Error::OutOfMemory { section, .. } => Self::NoRoom(section),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Fault(fault) => Self::Fault(fault.kind, fault.task),
            CallError::Error(error) => error.into(),
        }
    }
}

fn label(refusal: Option<&Refusal>) -> String {
    match refusal {
        None => "success".into(),
        Some(Refusal::Closed) => "closed".into(),
        Some(Refusal::Unloaded) => "unloaded".into(),
        Some(Refusal::Foreign) => "foreign object".into(),
        Some(Refusal::Usage) => "usage error".into(),
        Some(Refusal::NoRoom(section)) => format!("no room in {section}"),
        Some(Refusal::Fault(kind, _)) => kind.to_string(),
        Some(Refusal::Other(_)) => "another error".into(),
    }
}

/// Both results if both are successes, and nothing if both are the same refusal.
fn agree<R, M>(
    trace: &mut Trace,
    action: &'static str,
    real: Result<R, impl Into<Refusal>>,
    predictor: Result<M, Refusal>,
) -> Result<Option<(R, M)>, Failure> {
    let real = real.map_err(Into::into);
    let got = real.as_ref().err();
    let expected = predictor.as_ref().err();
    let signature = || match (label(got), label(expected)) {
        (got, expected) if got == expected => format!("{action} blames the wrong call"),
        (got, expected) => format!("{action} gives {got} and not {expected}"),
    };
    require!(got == expected, signature(), "the refusal is {got:?}, and the predictor's is {expected:?}");
    let result = label(got);
    trace.bytes(&result);
    trace.cover("result", &result);
    Ok(real.ok().zip(predictor.ok()))
}

fn same<T: PartialEq + Debug>(signature: &str, results: Option<(T, T)>) -> Result<(), Failure> {
    let Some((real, predictor)) = results else { return Ok(()) };
    require!(real == predictor, signature, "it is {real:?}, and the predictor has {predictor:?}");
    Ok(())
}

/// Counts back from the newest.
fn index<T>(items: &[T], choice: u8) -> Option<usize> {
    usize::from(choice).checked_rem(items.len()).map(|back| items.len() - 1 - back)
}

fn pick<T>(items: &[T], choice: u8) -> Option<&T> {
    index(items, choice).map(|index| &items[index])
}

fn take<T>(items: &mut Vec<T>, choice: u8) -> Option<T> {
    index(items, choice).map(|index| items.remove(index))
}

fn copy<T: Clone>(items: &mut Vec<T>, choice: u8) {
    items.extend(pick(items, choice).cloned());
}

fn pattern(contents: u8, bytes: usize) -> Array {
    let values = (0..bytes).map(|index| (index as u8).wrapping_mul(37).wrapping_add(contents)).collect();
    Array::from_bytes(TensorType::new(DType::Uint8, &[bytes]), values).expect("it has as many bytes as elements")
}

pub fn check(script: &Script, trace: &mut Trace) -> Result<(), Failure> {
    let (sessions, tensors, modules, functions, batches, devices) = Default::default();
    let mut world = World { sessions, tensors, modules, functions, batches, devices, trace };
    for (number, step) in script.steps.iter().enumerate() {
        world.step(step).and_then(|()| world.check_state()).map_err(|failure| failure.in_step(number))?;
    }
    let mut kinds = [Handle::Session, Handle::Tensor, Handle::Module, Handle::Function, Handle::Batch];
    for last in 1..kinds.len() {
        kinds.swap(last, usize::from(script.drop_order) % (last + 1));
    }
    for kind in kinds {
        while world.drop_handle(kind, script.drop_order) {
            world.check_state().map_err(|failure| failure.in_step(script.steps.len()))?;
        }
    }
    Ok(())
}

impl World<'_> {
    fn step(&mut self, step: &Action) -> Result<(), Failure> {
        let trace = &mut *self.trace;
        match *step {
            Action::Open(ref setup) => self.open(setup)?,
            Action::Close { session } => {
                let Some((session, device)) = pick(&self.sessions, session) else { return Ok(()) };
                session.close();
                device.is_closed.set(true);
            }
            Action::Tensor { session, bytes, contents } => {
                let Some((session, device)) = pick(&self.sessions, session) else { return Ok(()) };
                let value = pattern(contents.unwrap_or(0), bytes.into());
                let (real, bytes) = match contents {
                    Some(_) => (session.tensor_from("x", &value), value.bytes().to_vec()),
                    None => (session.tensor("x", value.tensor_type()), vec![0; bytes.into()]),
                };
                if let Some((tensor, predictor)) = agree(trace, "making a tensor", real, device.tensor(bytes))? {
                    require!(tensor.address() % ALIGNMENT == 0, "a tensor is misaligned", "it is {tensor:?}");
                    self.tensors.push((tensor, predictor));
                }
            }
            Action::Write { tensor, contents, has_wrong_shape } => {
                let Some((tensor, predictor)) = pick(&self.tensors, tensor) else { return Ok(()) };
                let value = pattern(contents, tensor.tensor_type().bytes() + usize::from(has_wrong_shape));
                let expected = if has_wrong_shape { Err(Refusal::Usage) } else { predictor.device.open() };
                if agree(trace, "writing a tensor", tensor.write(&value), expected)?.is_some() {
                    predictor.bytes.replace(value.bytes().to_vec());
                }
            }
            Action::Load { session, variant } => {
                let Some((session, device)) = pick(&self.sessions, session) else { return Ok(()) };
                let programs = &platform(&device.setup.board).expect("the target checks boards first").programs;
                let real = session.load(&programs[usize::from(variant)]);
                self.modules.extend(agree(trace, "loading", real, device.load(variant))?);
            }
            Action::Unload { module } => {
                let Some((module, predictor)) = pick(&self.modules, module) else { return Ok(()) };
                agree(trace, "unloading", module.unload(), predictor.usable())?;
                predictor.is_loaded.set(false);
            }
            Action::LookUp { module, kernel } => {
                let is_safe = |(_, predictor): &&(_, Rc<predictor::Module>)| {
                    predictor.device.setup.sanitize != Watch::Off || !kernel.needs_sanitizer()
                };
                let Some((module, predictor)) = pick(&self.modules, module).filter(is_safe) else { return Ok(()) };
                let expected = predictor.usable().map(|()| predictor::Function { module: predictor.clone(), kernel });
                self.functions.extend(agree(trace, "a look-up", module.function(&kernel.name()), expected)?);
            }
            Action::Call(call) => {
                let Some((function, abi, arguments, predictor)) = self.prepare(call, None) else { return Ok(()) };
                let real = function.call_with(abi, &arguments).map(|result| result.as_i32);
                self.trace.number(*real.as_ref().unwrap_or(&0) as u64);
                self.trace.cover("function", function.name());
                same("a call returns the wrong value", agree(self.trace, "a call", real, predictor.run())?)?;
            }
            Action::Batch { session } => {
                let Some((session, device)) = pick(&self.sessions, session) else { return Ok(()) };
                self.batches.push((session.batch(), predictor::Batch { device: device.clone(), calls: Vec::new() }));
            }
            Action::Push { batch, call } => {
                let Some(index) = index(&self.batches, batch) else { return Ok(()) };
                let prepared = self.prepare(call, Some(&self.batches[index].1.device));
                let Some((function, abi, arguments, call)) = prepared else { return Ok(()) };
                let (batch, predictor) = &mut self.batches[index];
                let expected = call.check(&predictor.device).map(|()| predictor.calls.len());
                if expected.is_ok() {
                    predictor.calls.push(call);
                }
                let real = batch.push(&function, abi, &arguments);
                same("a queued call has the wrong index", agree(self.trace, "queueing", real, expected)?)?;
            }
            Action::Run { batch } => {
                let Some((batch, predictor)) = take(&mut self.batches, batch) else { return Ok(()) };
                let real = batch.run().map(|results| results.iter().map(|result| result.as_i32).collect());
                trace.cover("batch", ["empty", "one call", "several calls"][predictor.calls.len().min(2)]);
                same("a batch returns the wrong values", agree(trace, "a batch", real, predictor.run())?)?;
            }
            Action::Clone(Handle::Session, choice) => copy(&mut self.sessions, choice),
            Action::Clone(Handle::Tensor, choice) => copy(&mut self.tensors, choice),
            Action::Clone(Handle::Module, choice) => copy(&mut self.modules, choice),
            Action::Clone(Handle::Function | Handle::Batch, choice) => copy(&mut self.functions, choice),
            Action::Drop(kind, choice) => _ = self.drop_handle(kind, choice),
        }
        Ok(())
    }

    fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let platform = platform(&setup.board).expect("the target checks boards first");
        let device = Device::new(setup.clone(), platform.programs[0].sizes());
        let sanitize = [Sanitize::Off, Sanitize::Bounds, Sanitize::Full][setup.sanitize as usize];
        let mut builder = Session::builder(&platform.board)
            .sanitize(sanitize)
            .max_instructions(MAX_INSTRUCTIONS)
            .progress(Progress::clone(&device.witness))
            .section(Section::Heap, setup.heap_bytes.into())
            .section(Section::Workspace, setup.workspace_bytes.into())
            .section(Section::Args, if setup.has_room_for_packed_calls { 128 } else { 16 })
            .section(Section::Stack, STACK_BYTES);
        for section in PROGRAM_SECTIONS {
            let programs = u64::from(setup.programs) + u64::from(section != device.fullest());
            builder = builder.section(section, programs * device.program_sizes[section].next_multiple_of(ALIGNMENT));
        }
        self.trace.cover("board", platform.board.name());
        self.devices.push((Arc::downgrade(&device.witness), Rc::downgrade(&device)));
        self.sessions.extend(agree(self.trace, "opening", simulators::open(builder), Ok(device))?);
        Ok(())
    }

    /// Picks a call's function, from this device if one is given, and its tensors.
    fn prepare(&self, call: Call, device: Option<&Rc<Device>>) -> Option<(Function, Abi, Vec<Arg>, predictor::Call)> {
        let suits = |one, other| call.mixes_sessions || Rc::ptr_eq(one, other);
        let functions = self.functions.iter();
        let functions =
            functions.filter(|(_, predictor)| device.is_none_or(|device| suits(device, &predictor.module.device)));
        let (function, predictor) = *pick(&functions.collect::<Vec<_>>(), call.function)?;
        let tensors: Vec<_> =
            self.tensors.iter().filter(|(_, tensor)| suits(&tensor.device, &predictor.module.device)).collect();
        let choices = call.tensors[..predictor.kernel.tensors()].iter();
        let picked =
            choices.map(|choice| pick(&tensors, *choice).map(|(tensor, predictor)| (tensor, predictor.clone())));
        let (real, tensors): (Vec<_>, Vec<_>) = picked.collect::<Option<_>>()?;
        let (abi, arguments) = predictor.kernel.arguments(&real, call.number);
        Some((
            function.clone(),
            abi,
            arguments,
            predictor::Call { function: predictor.clone(), tensors, number: call.number },
        ))
    }

    /// Whether there was one to drop.
    fn drop_handle(&mut self, kind: Handle, choice: u8) -> bool {
        match kind {
            Handle::Session => take(&mut self.sessions, choice).is_some(),
            Handle::Tensor => take(&mut self.tensors, choice).is_some(),
            Handle::Module => take(&mut self.modules, choice).is_some(),
            Handle::Function => take(&mut self.functions, choice).is_some(),
            Handle::Batch => take(&mut self.batches, choice).is_some(),
        }
    }

    fn check_state(&mut self) -> Result<(), Failure> {
        for (number, (witness, predictor)) in self.devices.iter().enumerate() {
            let is_needed = predictor.upgrade().is_some_and(|device| !device.is_closed.get());
            let is_there = witness.strong_count() > usize::from(predictor.strong_count() > 0);
            require!(is_needed || !is_there, "a device stays on the host", "session {number} is closed or unreachable");
            require!(is_there || !is_needed, "a device goes too early", "objects of session {number} are alive");
        }
        for (session, device) in &self.sessions {
            same("the memory in use is wrong", agree(self.trace, "measuring", session.used(), device.used())?)?;
        }
        for (tensor, predictor) in &self.tensors {
            let expected = predictor.device.open().map(|()| predictor.bytes.borrow().clone());
            let real = tensor.read().map(|value| value.bytes().to_vec());
            same("a tensor holds the wrong bytes", agree(self.trace, "reading a tensor", real, expected)?)?;
        }
        Ok(())
    }
}
