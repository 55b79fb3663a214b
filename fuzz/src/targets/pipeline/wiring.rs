//! Builds a script's pipeline beside its predictor. The pipeline must refuse exactly the wires that the predictor does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use microrig_runtime::manifest::{Manifest, Scaling, Signature};
use microrig_runtime::pipeline::Pipeline;
use microrig_runtime::{DType, Error, Linker, Module, TensorType};
use microrig_sim::Board;

use super::predictor::Predictor;
use super::{End, Kind, Script, Stage};
use crate::Failure;
use crate::support::seeds;
use crate::support::trace::{Trace, require};
use crate::targets::session::variant_object;

static BOARDS: LazyLock<[Board; 2]> =
    LazyLock::new(|| ["rp2040", "esp32c3"].map(|name| Board::named(name).expect("it is built in")));

impl Kind {
    pub fn tensor_type(self) -> TensorType {
        match self {
            Self::Unsigned => TensorType::new(DType::Uint8, &[4]),
            Self::Square => TensorType::new(DType::Int8, &[2, 2]),
            _ => TensorType::new(DType::Int8, &[4]),
        }
    }

    fn scaling(self) -> Option<Scaling> {
        let scale = [(Self::Halves, 0.5), (Self::Quarters, 0.25)].into_iter().find(|(kind, _)| *kind == self);
        scale.map(|(_, scale)| Scaling { scale, zero_point: 0 })
    }
}

impl End {
    fn spelled(self, by_index: bool) -> String {
        match self {
            Self::Input(at) => format!("input.x{at}"),
            Self::Parameter(group, at) => format!("parameter.g{group}.p{at}"),
            Self::Output(at) => format!("output.y{at}"),
            Self::StageInput(stage, at) if by_index => format!("s{stage}.input[{at}]"),
            Self::StageOutput(stage, at) if by_index => format!("s{stage}.output[{at}]"),
            Self::StageInput(stage, at) => format!("s{stage}.input.in.{at}"),
            Self::StageOutput(stage, at) => format!("s{stage}.output.out.{at}"),
        }
    }
}

fn module(stage: &Stage, board: &Board) -> Result<Module, Error> {
    let variant = stage.fails_on.map_or(0, |item| 2 * (item + 1) + u8::from(stage.spins));
    let files: BTreeMap<String, Arc<[u8]>> = BTreeMap::from([
        ("stages.o".into(), seeds::STAGES[usize::from(stage.is_riscv)].1.into()),
        ("variant.o".into(), variant_object(board.target(), variant).into()),
    ]);
    let mut linker = Linker::new(board.target());
    files.iter().try_for_each(|(name, bytes)| linker.add(name, bytes.clone()).map(drop))?;
    let entry = format!("stage_{}_{}", stage.inputs.len(), stage.outputs.len());
    let mut manifest = Manifest::new(&entry, board, &entry, Signature::Pointers);
    for (at, kind) in (0..).zip(&stage.inputs) {
        manifest.add_separate_input(&format!("in.{at}"), &kind.tensor_type());
    }
    for (at, kind) in (0..).zip(&stage.outputs) {
        manifest.add_separate_output(&format!("out.{at}"), &kind.tensor_type());
    }
    let kinds = stage.inputs.iter().chain(&stage.outputs);
    for (buffer, kind) in manifest.buffers.iter_mut().zip(kinds) {
        buffer.quantization = kind.scaling();
    }
    Module::new(manifest, linker.finish()?, files)
}

fn sound<T>(what: &str, result: Result<T, Error>) -> Result<T, Failure> {
    result.map_err(|error| Failure::new(format!("a sound {what} is refused"), error.to_string()))
}

struct Builder<'a> {
    pipeline: Pipeline,
    predictor: Predictor,
    trace: &'a mut Trace,
}

impl Builder<'_> {
    fn add_stage(&mut self, stage: Stage) -> Result<u8, Failure> {
        let board = &BOARDS[usize::from(stage.is_riscv)];
        let index = self.predictor.stages.len();
        sound("stage", self.pipeline.add_stage(&format!("s{index}"), &sound("module", module(&stage, board))?, board))?;
        self.predictor.stages.push(stage);
        Ok(index as u8)
    }

    fn add_input(&mut self) -> Result<End, Failure> {
        sound("input", self.pipeline.add_input(&format!("x{}", self.predictor.inputs)))?;
        self.predictor.inputs += 1;
        Ok(End::Input(self.predictor.inputs - 1))
    }

    fn add_output(&mut self) -> Result<End, Failure> {
        sound("output", self.pipeline.add_output(&format!("y{}", self.predictor.outputs)))?;
        self.predictor.outputs += 1;
        Ok(End::Output(self.predictor.outputs - 1))
    }

    fn connect(&mut self, from: End, to: End) -> Result<(), Failure> {
        let [start, end] = [from, to].map(|end| end.spelled(self.predictor.wires.len() % 2 == 1));
        let flaw = self.predictor.flaw(from, to);
        match (self.pipeline.connect(&start, &end).map_err(|error| error.to_string()), flaw) {
            (Ok(_), None) => self.predictor.wires.push((from, to)),
            (Ok(_), Some(flaw)) => {
                return Err(Failure::new(format!("a wire is accepted with {flaw}"), format!("{start} to {end}")));
            }
            (Err(error), None) => return Err(Failure::new("a sound wire is refused", error)),
            (Err(error), Some(_)) => {
                require!(
                    error.contains(&start) && error.contains(&end),
                    "a refusal does not name both ends",
                    "{error}"
                );
            }
        }
        self.trace.cover("wire", flaw.unwrap_or("sound"));
        self.trace.number(self.predictor.wires.len() as u64);
        self.compare()
    }

    fn compare(&self) -> Result<(), Failure> {
        let expected = self.predictor.wires.iter().map(|(from, to)| (from.spelled(false), to.spelled(false)));
        let expected = BTreeSet::from_iter(expected);
        let actual = BTreeSet::from_iter(self.pipeline.wires());
        require!(expected == actual, "the wires are not those that were accepted", "{actual:?}, not {expected:?}");
        let is_complete = self.predictor.is_complete();
        let refusal = self.pipeline.wiring().err();
        require!(is_complete == refusal.is_none(), "loose ends are misjudged", "{actual:?} gives {refusal:?}");
        Ok(())
    }

    fn connect_open_ends(&mut self) -> Result<(), Failure> {
        let unused =
            |predictor: &Predictor| predictor.given().into_iter().find(|end| predictor.fed_by(*end).next().is_none());
        for sink in self.predictor.sinks() {
            let source = match (self.predictor.source(sink), sink, unused(&self.predictor)) {
                (Some(_), ..) => continue,
                (_, End::Output(_), _) => End::StageOutput(0, 0),
                (.., Some(given)) => given,
                _ => self.add_input()?,
            };
            self.connect(source, sink)?;
        }
        while let Some(given) = unused(&self.predictor) {
            let kinds = vec![Kind::Unscaled];
            let spare = Stage { is_riscv: true, inputs: kinds.clone(), outputs: kinds, fails_on: None, spins: false };
            let stage = self.add_stage(spare)?;
            self.connect(given, End::StageInput(stage, 0))?;
        }
        for stage in 0..self.predictor.stages.len() as u8 {
            if self.predictor.is_idle(stage) {
                let output = self.add_output()?;
                self.connect(End::StageOutput(stage, 0), output)?;
            }
        }
        Ok(())
    }
}

/// If there is a folder, the pipeline is saved in it, moved and loaded.
pub fn build(script: &Script, folder: Option<&Path>, trace: &mut Trace) -> Result<(Pipeline, Predictor), Failure> {
    let predictor = Predictor { stages: Vec::new(), inputs: 0, outputs: 0, groups: script.groups, wires: Vec::new() };
    let mut builder = Builder { pipeline: Pipeline::new("fuzzed"), predictor, trace };
    sound("capacity", builder.pipeline.set_capacity(script.capacity.into()))?;
    script.stages.iter().try_for_each(|stage| builder.add_stage(stage.clone()).map(drop))?;
    (0..script.inputs).try_for_each(|_| builder.add_input().map(drop))?;
    (0..script.outputs).try_for_each(|_| builder.add_output().map(drop))?;
    for group in 0..script.groups {
        sound("group", builder.pipeline.add_parameters(&format!("g{group}"), &["p0", "p1"]))?;
    }
    script.wires.iter().try_for_each(|(from, to)| builder.connect(*from, *to))?;
    builder.connect_open_ends()?;
    if let Some(folder) = folder {
        let reloaded = builder.pipeline.save(folder.join("saved")).and_then(|()| {
            std::fs::rename(folder.join("saved"), folder.join("moved")).map_err(|error| Error::file(folder, error))?;
            Pipeline::load(folder.join("moved"))
        });
        let placeless = |error: Error| Error::Usage(error.to_string().replace(&*folder.to_string_lossy(), "."));
        builder.pipeline = sound("saved pipeline", reloaded.map_err(placeless))?;
        builder.trace.cover("pipeline", "saved and moved");
        builder.compare()?;
    }
    Ok((builder.pipeline, builder.predictor))
}
