//! Runs a script under the sanitizer with one schedule, and twice without it with another.

use std::collections::BTreeSet;

use microrig_runtime::{Arg, Array, CallError, DType, Fault, Function, Sanitize, Section, Session, TensorType};
use microrig_sim::{Counts, FaultKind};

use super::predictor::{Ending, Prediction, predict};
use super::{Access, Action, Area, Kind, Platform, Script};
use crate::Failure;
use crate::support::simulators;
use crate::support::trace::{Trace, require};

/// How a call ended, with its three outputs.
#[derive(Debug, PartialEq)]
struct Run {
    outcome: Result<(i32, Option<Counts>), Box<Fault>>,
    outputs: [Vec<u8>; 3],
}

struct Rig {
    session: Session,
    function: Function,
    cores: usize,
}

fn unexpected(error: impl std::fmt::Display) -> Failure {
    Failure::new("a sound request is refused", error.to_string())
}

/// A `struct step` of seeds/cores.c.
fn encode(step: &Action) -> [u8; 8] {
    let (head, number) = match *step {
        Action::Access(Access { core, kind, area, offset, bytes }) => ([kind as u8, core, area as u8, bytes], offset),
        Action::Delay { core, passes } => ([3, core, 0, 0], passes),
        Action::Leave { core } => ([4, core, 0, 0], 0),
        Action::Barrier => ([5, u8::MAX, 0, 0], 0),
    };
    (u64::from(u32::from_le_bytes(head)) | u64::from(number) << 32).to_le_bytes()
}

fn accesses(steps: &[Action]) -> impl Iterator<Item = &Access> {
    steps.iter().filter_map(|step| if let Action::Access(access) = step { Some(access) } else { None })
}

impl Rig {
    fn open(platform: &Platform, cores: u8, sanitize: Sanitize, schedule: u64) -> Result<Self, Failure> {
        let builder = Session::builder(&platform.board).cores(cores.into()).schedule(schedule).sanitize(sanitize);
        let session = simulators::open(builder.section(Section::Stack, 8192).max_instructions(100_000_000))
            .map_err(unexpected)?;
        let function = session.load(&platform.program).and_then(|module| module.function("run")).map_err(unexpected)?;
        Ok(Self { session, function, cores: cores.into() })
    }

    fn run(&self, steps: &[Action]) -> Result<Run, Failure> {
        let tensor = |name: &str, bytes: Vec<u8>| {
            let array = Array::from_bytes(TensorType::new(DType::Uint8, &[bytes.len()]), bytes);
            array.and_then(|array| self.session.tensor_from(name, &array)).map_err(unexpected)
        };
        let code = tensor("steps", steps.iter().flat_map(encode).collect())?;
        let outputs = [
            tensor("tensor", vec![0; Area::Tensor.bytes()])?,
            tensor("hashes", vec![0; 4 * self.cores])?,
            tensor("copies", vec![0; 3 * Area::Variable.bytes()])?,
        ];
        let has_workspace = accesses(steps).any(|access| access.area == Area::Workspace);
        let mut arguments = vec![Arg::input(&code), Arg::I32(steps.len() as i32)];
        arguments.extend(outputs.iter().map(Arg::in_out).chain([Arg::I32(has_workspace.into())]));
        let used = self.session.used().map_err(unexpected)?;
        let outcome = match self.function.call(&arguments) {
            Ok(result) => Ok((result.as_i32, result.counts)),
            Err(CallError::Fault(fault)) => Err(fault),
            Err(error) => return Err(unexpected(error)),
        };
        let now = self.session.used().map_err(unexpected)?;
        require!(now == used, "a call leaves memory allocated", "{used:?} became {now:?}");
        let [a, b, c] = outputs.map(|tensor| tensor.read().map(|array| array.bytes().to_vec()).map_err(unexpected));
        Ok(Run { outcome, outputs: [a?, b?, c?] })
    }
}

/// Whether a fault names this access as the later one, and that as the earlier.
fn names_race(fault: &Fault, later: &Access, earlier: &Access) -> bool {
    let name = |access: &Access| {
        let Access { core, bytes, .. } = access;
        let kind = ["read", "write", ""][access.kind as usize];
        format!("core {core}'s {}{bytes}-byte {kind}", if access.kind == Kind::AtomicAdd { "atomic " } else { "" })
    };
    // A store that crosses into a followed page arrives byte by byte.
    let is_named = |text: &str, access: &Access| {
        let crosses = access.range().skip(1).any(|byte| byte % 1024 == 0);
        text.starts_with(&name(access)) || crosses && text.starts_with(&format!("core {}'s", access.core))
    };
    let buffer = ["tensor", "variable", "workspace block 1", "stack of core 0"][later.area as usize];
    let is_at = |byte| fault.message.contains(&format!("offset {byte} of `{buffer}`")) || later.area == Area::Stack;
    let [other] = &fault.related[..] else { return false };
    (fault.core, other.core) == (Some(later.core.into()), Some(earlier.core.into()))
        && is_named(&fault.message, later)
        && is_named(&other.message, earlier)
        && fault.buffer.as_deref() == Some(buffer)
        && later.range().any(|byte| earlier.range().contains(&byte) && is_at(byte))
        && [fault, other].iter().all(|side| side.function.is_some())
}

fn judge(run: &Run, prediction: &Prediction, cores: u8) -> Result<(), Failure> {
    match (&prediction.ending, &run.outcome) {
        (Ending::Returns(outputs), Ok((returned, counts))) => {
            require!(*returned == i32::from(cores), "a call gives the wrong result", "{returned} on {cores} cores");
            let wrong = (0..3).find(|&index| run.outputs[index] != outputs[index]);
            require!(wrong.is_none(), "a program with no race gives wrong outputs", "output {wrong:?} differs");
            let cycles = counts.map_or(0, |counts| counts.cycles);
            let passes = prediction.serial_passes;
            require!(cycles >= 3 * passes, "a core leaves a barrier early", "{cycles} cycles for {passes} passes");
        }
        (Ending::Races(pairs), Err(fault)) if fault.kind == FaultKind::DataRace => {
            let is_true = pairs.iter().any(|[a, b]| names_race(fault, a, b) || names_race(fault, b, a));
            require!(is_true, "a race is misdescribed", "the races are {pairs:?}, and not:\n{fault}");
        }
        (Ending::Deadlocks(barrier, gone), Err(fault)) if fault.kind == FaultKind::Deadlock => {
            let (waiting, returned) = fault.message.rsplit_once(", and ").unwrap_or_default();
            let numbers: BTreeSet<u8> =
                returned.split(|letter: char| !letter.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect();
            let is_true = waiting.contains(&format!("barrier {barrier} "))
                && numbers == *gone
                && fault.core.is_some_and(|core| !gone.contains(&(core as u8)));
            require!(is_true, "a deadlock is misdescribed", "{gone:?} miss barrier {barrier}, and not:\n{fault}");
        }
        (ending, outcome) => {
            let found = outcome.as_ref().map_or_else(|fault| fault.kind.to_string(), |_| "success".into());
            let detail = match (ending, outcome) {
                (_, Err(fault)) => fault.to_string(),
                (Ending::Races(pairs), _) => format!("the races are {pairs:?}"),
                _ => "the call returned".into(),
            };
            return Err(Failure::new(format!("{found} in place of {}", name_of(ending)), detail));
        }
    }
    Ok(())
}

fn name_of(ending: &Ending) -> &'static str {
    match ending {
        Ending::Returns(_) => "success",
        Ending::Races(_) => "data-race",
        Ending::Deadlocks(..) => "deadlock",
    }
}

pub fn check(platform: &Platform, script: &Script, trace: &mut Trace) -> Result<(), Failure> {
    let prediction = predict(platform, script);
    let cores = script.cores;
    trace.cover("board", platform.board.name());
    trace.cover("cores", &cores.to_string());
    trace.cover("result", name_of(&prediction.ending));
    if let Ending::Races(pairs) = &prediction.ending {
        trace.cover("race in", &format!("{:?}", pairs[0][0].area).to_lowercase());
    }

    let watched = Rig::open(platform, cores, Sanitize::Bounds, script.schedules[0])?;
    let first = watched.run(&prediction.steps)?;
    judge(&first, &prediction, cores)?;
    if first.outcome.is_err() {
        let idle = predict(platform, &Script { steps: Vec::new(), ..script.clone() });
        let spoiled = |failure: Failure| Failure::new("a fault spoils the next call", failure.message);
        judge(&watched.run(&[])?, &idle, cores).map_err(spoiled)?;
    }

    let free = Rig::open(platform, cores, Sanitize::Off, script.schedules[1])?;
    let [second, third] = [free.run(&prediction.steps)?, free.run(&prediction.steps)?];
    require!(second == third, "one seed gives two runs", "{:?}, and then {:?}", second.outcome, third.outcome);
    if !matches!(prediction.ending, Ending::Races(_)) {
        judge(&second, &prediction, cores)?;
    }
    // An atomic may have to try again.
    if first.outcome.is_ok() && accesses(&prediction.steps).all(|access| access.kind != Kind::AtomicAdd) {
        let outcomes = (&first.outcome, &second.outcome);
        require!(outcomes.0 == outcomes.1, "counts depend on the schedule", "{outcomes:?}");
    }
    for run in [first, second] {
        for output in &run.outputs {
            trace.bytes(output);
        }
        match run.outcome {
            Ok((_, counts)) => trace.number(counts.map_or(0, |counts| counts.cycles)),
            Err(fault) => trace.bytes(fault.message),
        }
    }
    Ok(())
}
