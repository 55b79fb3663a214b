//! Adds a wire, unless it breaks a rule.

use super::{End, Pipeline};
use crate::Error;
use crate::manifest::{Buffer, Scaling};

/// Model files round their scales, so two that are this near mean the same.
const SCALE_TOLERANCE: f32 = 1e-4;

/// Why one tensor's bytes would mean something else in another. A module need not state its scales.
fn difference([(from, given), (to, taken)]: [(&str, &Buffer); 2]) -> Option<String> {
    if given.tensor_type != taken.tensor_type {
        return Some(format!(
            "`{from}` is {}, but `{to}` is {}; a wire converts nothing, so build the stages to agree",
            given.tensor_type, taken.tensor_type
        ));
    }
    let (one, other) = given.quantization.zip(taken.quantization)?;
    let describe = |Scaling { scale, zero_point }| format!("scale {scale} and zero point {zero_point}");
    let agree = one.zero_point == other.zero_point && (one.scale / other.scale - 1.0).abs() <= SCALE_TOLERANCE;
    (!agree).then(|| {
        format!("`{from}` has {}, but `{to}` has {}; quantize the stages alike", describe(one), describe(other))
    })
}

impl Pipeline {
    /// Adds a wire. One end may feed many, and each is fed by one.
    ///
    /// | `from` | `to` |
    /// |---|---|
    /// | `input.NAME`, `parameter.GROUP.NAME` | `STAGE.input.NAME`, `STAGE.input[INDEX]` |
    /// | `STAGE.output.NAME`, `STAGE.output[INDEX]` | The same, or `output.NAME` |
    ///
    /// The ends must agree in type, shape and scale, and the wire may not close a cycle.
    pub fn connect(&mut self, from: &str, to: &str) -> Result<&mut Self, Error> {
        let refused = |problem: String| Error::Usage(format!("cannot wire `{from}` to `{to}`: {problem}"));
        let source = self.find(from).map_err(refused)?;
        let sink = self.find(to).map_err(refused)?;
        if let Some(problem) = self.objection((from, source), (to, sink)) {
            return Err(refused(problem));
        }
        self.wires.insert(sink, source);
        Ok(self)
    }

    /// The two ends of each wire, as [`Self::connect`] takes them.
    pub fn wires(&self) -> Vec<(String, String)> {
        self.wires.iter().map(|(sink, source)| (self.spell(*source), self.spell(*sink))).collect()
    }

    fn objection(&self, (from, source): (&str, End), (to, sink): (&str, End)) -> Option<String> {
        match (source, sink) {
            (End::Output(_) | End::StageInput(..), _) => {
                return Some(format!("`{from}` only receives; start at an input, a parameter or a stage's output"));
            }
            (_, End::Input(_) | End::Parameter(_) | End::StageOutput(..)) => {
                return Some(format!("`{to}` only gives; end at a stage's input or an output of the pipeline"));
            }
            (End::Input(_) | End::Parameter(_), End::Output(_)) => {
                return Some("the wire would pass no stage; start at a stage's output".into());
            }
            (End::StageOutput(giver, _), End::StageInput(taker, _)) => {
                if let Some(path) = self.path(taker, giver) {
                    let names: Vec<_> = path.iter().chain([&taker]).map(|stage| &*self.stages[*stage].name).collect();
                    return Some(format!("it would close the cycle {}; wires run one way", names.join(" -> ")));
                }
            }
            _ => {}
        }
        if let Some(earlier) = self.wires.get(&sink) {
            return Some(format!("`{}` already feeds it; remove one of the wires", self.spell(*earlier)));
        }
        let taken = (to, self.buffer(sink)?);
        match self.buffer(source) {
            Some(given) => difference([(from, given), taken]),
            None => self.fed_by(source).find_map(|(other, buffer)| {
                let problem = difference([(&self.spell(other), buffer), taken])?;
                Some(format!("it already feeds another kind of tensor: {problem}"))
            }),
        }
    }

    /// The stages' inputs that an end feeds.
    pub(super) fn fed_by(&self, source: End) -> impl Iterator<Item = (End, &Buffer)> {
        let sinks = self.wires.iter().filter(move |(_, own)| **own == source);
        sinks.filter_map(|(sink, _)| Some((*sink, self.buffer(*sink)?)))
    }

    /// The stages that feed one, each as often as it does.
    pub(super) fn feeders(&self, stage: usize) -> impl Iterator<Item = usize> {
        let wires = self.wires.range(End::StageInput(stage, 0)..End::StageInput(stage + 1, 0));
        wires.filter_map(|(_, source)| if let End::StageOutput(giver, _) = source { Some(*giver) } else { None })
    }

    /// The stages along some wires from `start` to `goal`, with both of those.
    fn path(&self, start: usize, goal: usize) -> Option<Vec<usize>> {
        let mut next = vec![None; self.stages.len()];
        let mut waiting = vec![goal];
        while let Some(stage) = waiting.pop() {
            if stage == start {
                return Some(std::iter::successors(Some(start), |stage| next[*stage]).collect());
            }
            for giver in self.feeders(stage) {
                if next[giver].is_none() {
                    next[giver] = Some(stage);
                    waiting.push(giver);
                }
            }
        }
        None
    }
}
