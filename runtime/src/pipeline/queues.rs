//! What a stream's threads share: a queue for each wire, and how far each stage has come.
//!
//! An item is let in only while fewer than the capacity are unread. That bounds every queue, so a stage never waits
//! for room, and a wire that skips stages cannot hold the others up.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use microrig_sim::Counts;

use super::{Source, StageFailure, Wiring};
use crate::Array;

/// Wires that fan out share one copy.
pub(super) type Value = Arc<Array>;

struct Queue {
    source: Source,
    values: VecDeque<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Waiting,
    Running,
    Failed,
}

struct Station {
    inputs: Vec<Queue>,
    /// How many items it has finished.
    done: u64,
    activity: Activity,
    /// Its work on each of those that is not read yet.
    counts: VecDeque<Option<Counts>>,
}

/// What became of the oldest unread item.
pub(super) enum Oldest {
    Absent,
    UnderWay,
    Finished,
    Failed(Arc<StageFailure>),
}

pub(super) struct Queues {
    stations: Vec<Station>,
    outputs: Vec<Queue>,
    pub pushed: u64,
    pub read: u64,
    /// The earliest item to fail, with the first of the stages that failed on it.
    failure: Option<((u64, usize), Arc<StageFailure>)>,
    /// That failure, once a read has reached it. Until then it changes no answer, so that timing cannot.
    pub reported: Option<Arc<StageFailure>>,
    /// Whether a thread other than the reader's may push, and whether one other than the writer's may read.
    pub has_writer: bool,
    pub has_reader: bool,
}

impl Queues {
    fn offer(&mut self, value_of: impl Fn(Source) -> Option<Value>) {
        let inputs = self.stations.iter_mut().flat_map(|station| &mut station.inputs);
        for queue in inputs.chain(&mut self.outputs) {
            queue.values.extend(value_of(queue.source));
        }
    }

    /// Lets an item in, and gives its number.
    pub fn push(&mut self, given: &[Value]) -> u64 {
        self.offer(|source| if let Source::Given(index) = source { Some(given[index].clone()) } else { None });
        self.pushed += 1;
        self.pushed - 1
    }

    /// Whether a stage can begin its next item. None begins one that comes after a failure.
    pub fn is_ready(&self, stage: usize) -> bool {
        let Station { inputs, done, activity, .. } = &self.stations[stage];
        let is_wanted = *done < self.pushed && self.failure.as_ref().is_none_or(|((item, _), _)| done <= item);
        is_wanted && *activity == Activity::Waiting && inputs.iter().all(|queue| !queue.values.is_empty())
    }

    /// The number and the inputs of a ready stage's next item.
    pub fn begin(&mut self, stage: usize) -> (u64, Vec<Value>) {
        let station = &mut self.stations[stage];
        station.activity = Activity::Running;
        (station.done, station.inputs.iter_mut().filter_map(|queue| queue.values.pop_front()).collect())
    }

    pub fn finish(&mut self, stage: usize, outputs: &[Value], counts: Option<Counts>) {
        self.offer(|source| match source {
            Source::Stage(giver, index) if giver == stage => Some(outputs[index].clone()),
            _ => None,
        });
        let station = &mut self.stations[stage];
        (station.done, station.activity) = (station.done + 1, Activity::Waiting);
        station.counts.push_back(counts);
    }

    pub fn fail(&mut self, stage: usize, failure: StageFailure) {
        self.stations[stage].activity = Activity::Failed;
        let rank = (self.stations[stage].done, stage);
        if self.failure.as_ref().is_none_or(|(earlier, _)| rank < *earlier) {
            self.failure = Some((rank, Arc::new(failure)));
        }
    }

    pub fn oldest(&self) -> Oldest {
        let mut behind = self.stations.iter().enumerate().filter(|(_, station)| station.done == self.read).peekable();
        if self.read == self.pushed {
            return Oldest::Absent;
        } else if behind.peek().is_none() {
            return Oldest::Finished;
        }
        // A stage on another branch may yet fail on this item too, and which is named must not depend on timing.
        let is_settled = behind.all(|(stage, station)| station.activity != Activity::Running && !self.is_ready(stage));
        match &self.failure {
            Some((_, failure)) if is_settled => Oldest::Failed(failure.clone()),
            _ => Oldest::UnderWay,
        }
    }

    /// The outputs of the oldest item, which is finished, and each stage's work on it.
    pub fn take(&mut self) -> (Vec<Value>, Vec<Option<Counts>>) {
        self.read += 1;
        let outputs = self.outputs.iter_mut().filter_map(|queue| queue.values.pop_front()).collect();
        (outputs, self.stations.iter_mut().filter_map(|station| station.counts.pop_front()).collect())
    }
}

pub(super) struct Shared {
    queues: Mutex<Queues>,
    changed: Condvar,
    /// Apart from the rest, since running devices look at it.
    is_closed: AtomicBool,
}

impl Shared {
    pub fn new(wiring: &Wiring) -> Self {
        let queue = |source: &Source| Queue { source: *source, values: VecDeque::new() };
        let station = |sources: &Vec<Source>| Station {
            inputs: sources.iter().map(queue).collect(),
            done: 0,
            activity: Activity::Waiting,
            counts: VecDeque::new(),
        };
        let queues = Queues {
            stations: wiring.sources.iter().map(station).collect(),
            outputs: wiring.outputs.iter().map(|(_, source)| queue(source)).collect(),
            pushed: 0,
            read: 0,
            failure: None,
            reported: None,
            has_writer: false,
            has_reader: false,
        };
        Self { queues: Mutex::new(queues), changed: Condvar::new(), is_closed: AtomicBool::new(false) }
    }

    /// Locks the queues as soon as something holds of them.
    pub fn when(&self, holds: impl Fn(&Queues) -> bool) -> MutexGuard<'_, Queues> {
        let queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed.wait_while(queues, |queues| !holds(queues)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the queues as soon as something holds of them, and wakes those who wait.
    pub fn change_when<T>(&self, holds: impl Fn(&Queues) -> bool, change: impl FnOnce(&mut Queues) -> T) -> T {
        let result = change(&mut self.when(holds));
        self.changed.notify_all();
        result
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Queues) -> T) -> T {
        self.change_when(|_| true, change)
    }

    pub fn close(&self) {
        self.change(|_| self.is_closed.store(true, Ordering::Relaxed));
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }
}
