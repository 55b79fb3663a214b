//! Decides a model's steps, and how much memory each may spend on speed. Only the step with the most bytes live sets
//! the arena's size, so the others take what that leaves.

mod lifetimes;
mod partition;

use self::lifetimes::Lifetimes;
use crate::graph::{Graph, Node};
use crate::lower::{Allowance, Layers, Lowered, Tuning, lower};
use crate::{Optimize, Options, passes};

/// A step, with the layers that it makes. The last of them gives its output.
pub(crate) struct Step<'a> {
    pub nodes: Vec<&'a Node>,
    pub lowered: Lowered,
}

pub(crate) fn choose<'a>(graph: &'a Graph, tuning: &Tuning, options: &Options) -> Vec<Step<'a>> {
    let layers = passes::steps(graph, !options.no_fuse);
    let model = Model { graph, tuning, lifetimes: Lifetimes::of(graph, &layers, options.keep_inputs), layers };
    if options.optimize == Optimize::Ram && !tuning.is_first_release {
        return partition::for_least_ram(&model, !options.no_fuse);
    }
    let usual: Vec<_> = (0..model.layers.len()).map(|index| model.alone(index, Allowance::Usual)).collect();
    let peak = usual.iter().enumerate().map(|(index, step)| model.footprint(index, step)).max().unwrap_or(0);
    usual
        .into_iter()
        .enumerate()
        .map(|(index, step)| model.richest(index, step, &[Allowance::Generous], peak))
        .collect()
}

/// A model's layers, in the groups that one kernel makes.
struct Model<'a, 'b> {
    graph: &'a Graph,
    tuning: &'b Tuning,
    layers: Vec<Layers<'a>>,
    lifetimes: Lifetimes,
}

impl<'a> Model<'a, '_> {
    fn alone(&self, index: usize, allowance: Allowance) -> Step<'a> {
        let layers = self.layers[index];
        let setting = self.tuning.setting(self.graph, layers.node, allowance);
        Step { nodes: layers.nodes().collect(), lowered: lower(self.graph, layers, self.tuning, &setting) }
    }

    /// The bytes that are live in a step that is no chain.
    fn footprint(&self, index: usize, Step { lowered, .. }: &Step) -> usize {
        let [offered, others] = lowered.overwritable_and_others();
        let is_in_place = offered.iter().any(|input| self.lifetimes.can_overwrite(index, *input, others.iter()));
        let scratch: usize = lowered.needs.scratch.iter().map(|(_, tensor_type)| tensor_type.bytes()).sum();
        self.lifetimes.held(index..=index, is_in_place) + scratch
    }

    /// A step with the first of these allowances under which it stays within the peak, or else as it is.
    fn richest(&self, index: usize, step: Step<'a>, allowances: &[Allowance], peak: usize) -> Step<'a> {
        let may_gain = |allowance: &&Allowance| {
            self.layers[index].node.op.has_weights()
                && (**allowance != Allowance::Generous || self.tuning.has_slow_flash())
        };
        let mut richer = allowances.iter().filter(may_gain).map(|allowance| self.alone(index, *allowance));
        richer.find(|richer| self.footprint(index, richer) <= peak).unwrap_or(step)
    }
}
