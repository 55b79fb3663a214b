//! A pipeline as a list of wires, with no threads and no queues: which wires are sound, and what each item must give.

use super::{End, Kind, Stage};

pub struct Predictor {
    pub stages: Vec<Stage>,
    pub inputs: u8,
    pub outputs: u8,
    pub groups: u8,
    pub wires: Vec<(End, End)>,
}

impl Kind {
    fn suits(self, other: Self) -> bool {
        let is_scaled = |kind| matches!(kind, Self::Halves | Self::Quarters);
        self == other || self == Self::Unscaled && is_scaled(other) || other == Self::Unscaled && is_scaled(self)
    }
}

impl Predictor {
    /// The ends that the caller gives values.
    pub fn given(&self) -> Vec<End> {
        let parameters = (0..self.groups).flat_map(|group| [0, 1].map(|index| End::Parameter(group, index)));
        (0..self.inputs).map(End::Input).chain(parameters).collect()
    }

    /// The ends that need a wire to feed them.
    pub fn sinks(&self) -> Vec<End> {
        let stages = (0..).zip(&self.stages);
        let inputs =
            stages.flat_map(|(stage, own)| (0..own.inputs.len() as u8).map(move |at| End::StageInput(stage, at)));
        inputs.chain((0..self.outputs).map(End::Output)).collect()
    }

    /// The kind of a stage's end, if there is such an end.
    pub fn kind(&self, end: End) -> Option<Kind> {
        match end {
            End::StageInput(stage, at) => self.stages.get(usize::from(stage))?.inputs.get(usize::from(at)).copied(),
            End::StageOutput(stage, at) => self.stages.get(usize::from(stage))?.outputs.get(usize::from(at)).copied(),
            _ => None,
        }
    }

    pub fn source(&self, sink: End) -> Option<End> {
        self.wires.iter().find(|(_, to)| *to == sink).map(|(from, _)| *from)
    }

    pub fn fed_by(&self, source: End) -> impl Iterator<Item = End> {
        self.wires.iter().filter(move |(from, _)| *from == source).map(|(_, to)| *to)
    }

    pub fn is_idle(&self, stage: u8) -> bool {
        (0..2).all(|at| self.fed_by(End::StageOutput(stage, at)).next().is_none())
    }

    fn depends_on(&self, stage: u8, other: u8) -> bool {
        (0..2).any(|at| match self.source(End::StageInput(stage, at)) {
            Some(End::StageOutput(giver, _)) => giver == other || self.depends_on(giver, other),
            _ => false,
        })
    }

    /// What is wrong with a wire, if anything.
    pub fn flaw(&self, from: End, to: End) -> Option<&'static str> {
        let exists = |end| self.kind(end).is_some() || self.given().contains(&end) || self.sinks().contains(&end);
        let mut kinds = self
            .kind(from)
            .into_iter()
            .chain(self.fed_by(from).filter(|_| self.kind(from).is_none()).filter_map(|end| self.kind(end)));
        Some(match (from, to) {
            _ if !exists(from) || !exists(to) => "an unknown end",
            _ if self.sinks().contains(&from) || !self.sinks().contains(&to) => "the wrong direction",
            (End::Input(_) | End::Parameter(..), End::Output(_)) => "no stage",
            (End::StageOutput(giver, _), End::StageInput(taker, _)) if giver == taker => "a stage to itself",
            (End::StageOutput(giver, _), End::StageInput(taker, _)) if self.depends_on(giver, taker) => "a cycle",
            _ if self.source(to).is_some() => "a second producer",
            _ if self.kind(to).is_some_and(|taken| kinds.any(|given| !given.suits(taken))) => "another kind of tensor",
            _ => return None,
        })
    }

    pub fn is_complete(&self) -> bool {
        self.sinks().iter().all(|sink| self.source(*sink).is_some())
            && self.given().iter().all(|end| self.fed_by(*end).next().is_some())
            && !(0..self.stages.len() as u8).any(|stage| self.is_idle(stage))
    }

    /// What an end holds for an item.
    pub fn value(&self, end: End, item: u64, given: &dyn Fn(End) -> u32) -> u32 {
        match end {
            End::Input(_) | End::Parameter(..) => given(end),
            End::Output(_) | End::StageInput(..) => self.source(end).map_or(0, |from| self.value(from, item, given)),
            End::StageOutput(stage, index) => {
                let [a, b] = [0, 1].map(|at| self.value(End::StageInput(stage, at), item, given));
                let mixed = a.wrapping_mul(3).wrapping_add(b.wrapping_mul(5)).wrapping_add(item as u32 + 1);
                if index == 0 { mixed } else { !mixed }
            }
        }
    }

    /// The first item that fails, and the first of the stages that get to fail on it.
    pub fn failure(&self) -> Option<(u64, u8)> {
        let item = self.stages.iter().filter_map(|stage| stage.fails_on).min()?;
        let failing =
            (0..self.stages.len() as u8).filter(|stage| self.stages[usize::from(*stage)].fails_on == Some(item));
        let first = failing.clone().find(|stage| !failing.clone().any(|other| self.depends_on(*stage, other)))?;
        Some((item.into(), first))
    }
}
