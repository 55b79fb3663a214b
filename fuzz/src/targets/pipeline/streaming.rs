//! Runs a script's actions on a real stream. The predictor knows every answer, however the threads are scheduled.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use microrig_runtime::pipeline::{Item, Pipeline, Stream, StreamError};
use microrig_runtime::{Array, CallError};
use microrig_sim::FaultKind;
use microrig_sim::support::Random;

use super::predictor::Predictor;
use super::{Action, End, Kind, Script};
use crate::Failure;
use crate::support::simulators;
use crate::support::trace::{Trace, require};

const MAX_INSTRUCTIONS: u64 = 20_000;

/// What a call gave, or must give.
#[derive(Clone, Debug, PartialEq)]
enum Answer {
    Taken(u64),
    Item(u64, Vec<u32>),
    Nothing,
    Full,
    Refused,
    Failed { stage: String, item: Option<u64>, kind: Option<FaultKind> },
}

impl Answer {
    fn of_error(error: StreamError) -> Self {
        match error {
            StreamError::Full => Self::Full,
            StreamError::Stage(failure) => {
                let kind = if let CallError::Fault(fault) = &failure.cause { Some(fault.kind) } else { None };
                Self::Failed { stage: failure.stage.clone(), item: failure.item, kind }
            }
            _ => Self::Refused,
        }
    }

    fn of_push(result: Result<u64, StreamError>) -> Self {
        result.map_or_else(Self::of_error, Self::Taken)
    }

    fn of_read(result: Result<Option<Item>, StreamError>) -> Self {
        let word = |value: &Array| value.bytes().iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        let item = |item: Item| Self::Item(item.number, item.outputs.iter().map(|(_, value)| word(value)).collect());
        result.map_or_else(Self::of_error, |found| found.map_or(Self::Nothing, item))
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Taken(_) => "room",
            Self::Item(..) => "an item",
            Self::Nothing => "nothing",
            Self::Full => "a full pipeline",
            Self::Refused => "a refusal",
            Self::Failed { .. } => "a failure",
        }
    }

    fn is_running(&self) -> bool {
        matches!(self, Self::Taken(_) | Self::Item(..))
    }
}

/// The answers of some calls, up to the first that neither takes an item nor gives one.
fn until_stopped(calls: impl Iterator<Item = Answer>) -> Vec<Answer> {
    let mut answers = Vec::new();
    for answer in calls {
        answers.push(answer);
        if !answers[answers.len() - 1].is_running() {
            break;
        }
    }
    answers
}

/// A different value for each end, from one number.
fn word(end: End, seed: u8) -> u32 {
    let place = match end {
        End::Input(at) => [0, at, 0],
        End::Parameter(group, at) => [1, group, at],
        _ => [2, 0, 0],
    };
    Random::keyed(&[place[0], place[1], place[2], seed].map(u64::from)).bits() as u32
}

/// The names and values of some of the ends that the caller gives.
fn values(predictor: &Predictor, ends: impl Iterator<Item = (String, End)>, seed: u8) -> Vec<(String, Array)> {
    let array = |end: End| {
        let kind = predictor.fed_by(end).find_map(|sink| predictor.kind(sink)).unwrap_or(Kind::Unscaled);
        Array::from_bytes(kind.tensor_type(), word(end, seed).to_le_bytes().into()).expect("each kind has four bytes")
    };
    ends.map(|(name, end)| (name, array(end))).collect()
}

fn inputs(predictor: &Predictor, count: u8, seed: u8) -> Vec<(String, Array)> {
    values(predictor, (0..count).rev().map(|at| (format!("x{at}"), End::Input(at))), seed)
}

fn borrowed(values: &[(String, Array)]) -> Vec<(&str, &Array)> {
    values.iter().map(|(name, value)| (name.as_str(), value)).collect()
}

/// The predictor of one stream.
struct Expected<'a> {
    predictor: &'a Predictor,
    capacity: usize,
    /// The seed of each group's values.
    groups: Vec<Option<u8>>,
    pushed: u64,
    unread: VecDeque<Answer>,
    reported: Option<Answer>,
}

impl<'a> Expected<'a> {
    fn new(predictor: &'a Predictor, capacity: u8) -> Self {
        let groups = vec![None; predictor.groups.into()];
        Self { predictor, capacity: capacity.into(), groups, pushed: 0, unread: VecDeque::new(), reported: None }
    }

    fn push(&mut self, seed: u8) -> Answer {
        if self.groups.contains(&None) {
            return Answer::Refused;
        } else if let Some(failure) = &self.reported {
            return failure.clone();
        } else if self.unread.len() == self.capacity {
            return Answer::Full;
        }
        let predictor = self.predictor;
        let item = self.pushed;
        let given = |end| match end {
            End::Parameter(group, _) => word(end, self.groups[usize::from(group)].unwrap_or(0)),
            _ => word(end, seed),
        };
        let result = match predictor.failure() {
            Some((first, stage)) if first == item => {
                let spins = predictor.stages[usize::from(stage)].spins;
                let kind = if spins { FaultKind::InstructionLimit } else { FaultKind::UnmappedAccess };
                Answer::Failed { stage: format!("s{stage}"), item: Some(item), kind: Some(kind) }
            }
            _ => Answer::Item(
                item,
                (0..predictor.outputs).map(|at| predictor.value(End::Output(at), item, &given)).collect(),
            ),
        };
        self.unread.push_back(result);
        self.pushed += 1;
        Answer::Taken(item)
    }

    fn read(&mut self) -> Answer {
        match self.unread.front() {
            Some(failure @ Answer::Failed { .. }) => self.reported.insert(failure.clone()).clone(),
            _ => self.unread.pop_front().unwrap_or(Answer::Nothing),
        }
    }

    /// What a writer and a reader get, if the writer always goes as far as it can.
    fn both(&mut self, pushes: u8, reads: u8) -> [Vec<Answer>; 2] {
        let [mut written, mut read]: [Vec<Answer>; 2] = Default::default();
        let is_at_work =
            |answers: &[Answer], calls: u8| answers.len() < calls.into() && answers.iter().all(Answer::is_running);
        loop {
            let is_reading = is_at_work(&read, reads);
            if is_at_work(&written, pushes) && !(is_reading && self.unread.len() == self.capacity) {
                written.push(self.push(written.len() as u8));
            } else if is_reading {
                read.push(self.read());
            } else {
                return [written, read];
            }
        }
    }
}

fn compare(call: &str, actual: &[Answer], expected: &[Answer], trace: &mut Trace) -> Result<(), Failure> {
    for at in 0..actual.len().max(expected.len()) {
        let [found, right] = [actual, expected].map(|answers| answers.get(at).unwrap_or(&Answer::Nothing));
        let signature = if found.name() == right.name() {
            format!("{call} gives {} that is not the right one", found.name())
        } else {
            format!("{call} gives {} and not {}", found.name(), right.name())
        };
        require!(found == right, signature, "{found:?}, not {right:?}");
        trace.cover("answer", &format!("{call} gives {}", found.name()));
        trace.bytes(format!("{found:?}"));
    }
    Ok(())
}

fn take(step: Action, stream: &mut Stream, expected: &mut Expected, trace: &mut Trace) -> Result<(), Failure> {
    let predictor = expected.predictor;
    let (call, actual, right) = match step {
        Action::Push(seed) => (
            "a push",
            Answer::of_push(stream.push(&borrowed(&inputs(predictor, predictor.inputs, seed)))),
            expected.push(seed),
        ),
        Action::PushWrong => (
            "a push",
            Answer::of_push(stream.push(&borrowed(&inputs(predictor, predictor.inputs + 1, 0)))),
            Answer::Refused,
        ),
        Action::Set { group, value } => {
            let members = values(predictor, (0..2).map(|at| (format!("p{at}"), End::Parameter(group, at))), value);
            let is_set = stream.set_parameters(&format!("g{group}"), &borrowed(&members)).is_ok();
            let is_known = expected.groups.get_mut(usize::from(group)).map(|seed| *seed = Some(value)).is_some();
            let [actual, right] = [is_set, is_known].map(|holds| if holds { Answer::Nothing } else { Answer::Refused });
            ("setting parameters", actual, right)
        }
        Action::Read => ("a read", Answer::of_read(stream.read()), expected.read()),
        Action::Poll => {
            let right = expected.read();
            let mut actual = Answer::of_read(stream.try_read());
            while actual == Answer::Nothing && right != Answer::Nothing {
                std::thread::sleep(Duration::from_micros(50));
                actual = Answer::of_read(stream.try_read());
            }
            ("polling", actual, right)
        }
        Action::Drain => {
            let actual = Vec::from_iter(stream.drain().map(|item| Answer::of_read(item.map(Some))));
            return compare("draining", &actual, &until_stopped(std::iter::repeat_with(|| expected.read())), trace);
        }
        Action::Both { pushes, reads } => {
            let (written, read) = stream.write_and_read(
                |writer| {
                    let push =
                        |seed| Answer::of_push(writer.push(&borrowed(&inputs(predictor, predictor.inputs, seed))));
                    until_stopped((0..pushes).map(push))
                },
                |reader| until_stopped((0..reads).map(|_| Answer::of_read(reader.read()))),
            );
            let [most_written, right] = expected.both(pushes, reads);
            compare("a reader", &read, &right, trace)?;
            // The reader may meet a failure before the writer has gone as far as it could.
            if let [taken @ .., last] = &written[..]
                && right.last() == Some(last)
                && expected.reported.is_some()
            {
                require!(most_written.starts_with(taken), "a writer is not held back", "{written:?}");
                return Ok(());
            }
            let mut unseen = Trace::default();
            let is_timed = matches!(right.last(), Some(Answer::Failed { .. }));
            return compare("a writer", &written, &most_written, if is_timed { &mut unseen } else { trace });
        }
        Action::Pause | Action::Restart => {
            std::thread::sleep(Duration::from_micros(300));
            return Ok(());
        }
    };
    compare(call, &[actual], &[right], trace)
}

pub fn check(script: &Script, pipeline: &Pipeline, predictor: &Predictor, trace: &mut Trace) -> Result<(), Failure> {
    let mut number = 0;
    for steps in script.steps.split(|step| matches!(step, Action::Restart)) {
        // Each of the stream's threads holds this until it ends.
        let token = Arc::new(MAX_INSTRUCTIONS);
        let limit = token.clone();
        let stream = simulators::start(pipeline, move |builder| builder.max_instructions(*limit));
        let mut stream = stream.map_err(|error| Failure::new("a sound pipeline does not start", error.to_string()))?;
        let mut expected = Expected::new(predictor, script.capacity);
        for step in steps {
            take(*step, &mut stream, &mut expected, trace).map_err(|failure| failure.in_step(number))?;
            number += 1;
        }
        let moment = if expected.unread.is_empty() { "when empty" } else { "with items unread" };
        trace.cover("drop", if expected.reported.is_some() { "after a failure" } else { moment });
        drop(stream);
        require!(Arc::strong_count(&token) == 1, "a thread outlives its stream", "after step {number}");
        number += 1;
    }
    Ok(())
}
