//! Follows the channels that are the same for any input from layer to layer. Pruning leaves many, and what is made
//! only of them is constant in its turn.

use std::collections::BTreeMap;

use microrig_runtime::DType;

use super::Weighted;
use super::estimate::bounds;
use super::pruning::Folded;
use crate::graph::{Graph, Node, Op};

/// For each channel of an `int8` tensor, the stored value of all its elements if they have one. The list repeats along
/// the tensor, and is empty if nothing is known.
#[derive(Clone, Default)]
pub(super) struct Constants(Vec<Option<i32>>);

impl Constants {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn get(&self, channel: usize) -> Option<i32> {
        self.0[channel % self.0.len()]
    }

    fn keeping(&self, is_kept: impl Fn(&i32) -> bool) -> Self {
        Self(self.0.iter().map(|value| value.filter(&is_kept)).collect())
    }
}

/// The tensors that have any, by their names, which the passes keep.
#[derive(Default)]
pub(super) struct ConstantChannels(BTreeMap<String, Constants>);

impl ConstantChannels {
    pub fn of(graph: &Graph) -> Self {
        let mut known = Self::default();
        for node in graph.nodes().iter().filter(|node| graph[node.output].dtype() == DType::Int8) {
            if let Some(constants) = known.of_output(graph, node).filter(|constants| !constants.is_empty()) {
                known.0.insert(graph[node.output].name.clone(), constants);
            }
        }
        known
    }

    fn of_output(&self, graph: &Graph, node: &Node) -> Option<Constants> {
        let input = &graph[node.inputs[0]];
        let output = &graph[node.output];
        match node.op {
            Op::Reshape { .. } => self.0.get(&input.name).cloned(),
            Op::Pool { activation, .. } if input.element() == output.element() => {
                let known = self.0.get(&input.name).filter(|known| input.shape()[3].is_multiple_of(known.0.len()))?;
                let [low, high] = bounds(activation, output);
                Some(known.keeping(|value| (low..=high).contains(value)))
            }
            _ => {
                let layer = Weighted::of(graph, node)?;
                let Folded { channels, .. } = Folded::of(graph, node, &layer, &self.of_input(graph, node));
                Some(Constants(channels.iter().map(|channel| channel.constant(layer.activation, output)).collect()))
            }
        }
    }

    /// What the filters of a layer with weights meet.
    pub fn of_input(&self, graph: &Graph, node: &Node) -> Constants {
        let input = &graph[node.inputs[0]];
        let Some(known) = self.0.get(&input.name) else { return Constants::default() };
        match Weighted::of(graph, node) {
            Some(Weighted { geometry, .. }) if geometry.input[3].is_multiple_of(known.0.len()) => {
                known.keeping(|value| !geometry.is_padded() || *value == input.zero_point())
            }
            _ => Constants::default(),
        }
    }
}
