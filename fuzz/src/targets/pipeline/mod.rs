//! The `pipeline` target: wires, sound or not, and then a script over a real stream, against a predictor of both.

mod generator;
mod predictor;
mod streaming;
mod wiring;

use std::time::Duration;

use arbitrary::Unstructured;
use serde::{Deserialize, Serialize};

use crate::support::shrink::{shorter_lists, simpler_items};
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes the wiring of pipelines, their files, and the streaming executor.
#[derive(Clone, Copy, Debug, Default)]
pub struct PipelineTarget;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    stages: Vec<Stage>,
    inputs: u8,
    outputs: u8,
    /// How many groups there are, each of two parameters.
    groups: u8,
    capacity: u8,
    /// These are tried in turn. The ends that they leave loose are then tied up, so a script stays valid without them.
    wires: Vec<(End, End)>,
    /// Whether it is saved, moved and loaded before it runs.
    is_saved: bool,
    steps: Vec<Action>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stage {
    is_riscv: bool,
    inputs: Vec<Kind>,
    outputs: Vec<Kind>,
    /// The item that it fails on.
    fails_on: Option<u8>,
    /// Whether it fails by never returning.
    spins: bool,
}

/// Each is a tensor of four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Unscaled,
    Halves,
    Quarters,
    Unsigned,
    Square,
}

/// Its numbers may be past what the pipeline has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum End {
    Input(u8),
    Parameter(u8, u8),
    Output(u8),
    StageInput(u8, u8),
    StageOutput(u8, u8),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Push(u8),
    /// Pushes an item with a value too many.
    PushWrong,
    Set {
        group: u8,
        value: u8,
    },
    Read,
    /// Reads without blocking until the item is there.
    Poll,
    Drain,
    /// Lets the stages get ahead.
    Pause,
    /// Pushes on one thread while it reads on another.
    Both {
        pushes: u8,
        reads: u8,
    },
    /// Drops the stream, and starts another.
    Restart,
}

impl Target for PipelineTarget {
    type Case = Script;

    const BATCH: usize = 10;
    const BYTES: usize = 384;
    const PATIENCE: Duration = Duration::from_secs(20);

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Script> {
        Ok(generator::script(own))
    }

    fn run(&self, cases: &[Script]) -> Result<Vec<Outcome>, Error> {
        if !cases.iter().all(generator::is_possible) {
            return Err(Error::Input("the case has a stage or a count that the pipeline target cannot make".into()));
        }
        let unwritable = |error| Error::Machine(format!("cannot make a temporary folder ({error}); set TMPDIR"));
        let run = |script: &Script| {
            let folder = script.is_saved.then(|| tempfile::Builder::new().prefix("microrig").tempdir());
            let folder = folder.transpose().map_err(unwritable)?;
            Ok(Trace::of(|trace| {
                let (pipeline, predictor) = wiring::build(script, folder.as_ref().map(|folder| folder.path()), trace)?;
                streaming::check(script, &pipeline, &predictor, trace)
            }))
        };
        cases.iter().map(run).collect()
    }

    fn simplifications(&self, script: &Script) -> Vec<Script> {
        let sound = |stage: &Stage| Vec::from_iter(stage.fails_on.map(|_| Stage { fails_on: None, ..stage.clone() }));
        let stages = shorter_lists(&script.stages).chain(simpler_items(&script.stages, sound));
        (shorter_lists(&script.steps).map(|steps| Script { steps, ..script.clone() }))
            .chain(shorter_lists(&script.wires).map(|wires| Script { wires, ..script.clone() }))
            .chain(stages.filter(|stages| !stages.is_empty()).map(|stages| Script { stages, ..script.clone() }))
            .chain((script.groups > 0).then(|| Script { groups: 0, ..script.clone() }))
            .chain(script.is_saved.then(|| Script { is_saved: false, ..script.clone() }))
            .collect()
    }

    fn size(&self, script: &Script) -> (usize, &'static str) {
        (script.stages.len() + script.wires.len() + script.steps.len(), "step")
    }
}
