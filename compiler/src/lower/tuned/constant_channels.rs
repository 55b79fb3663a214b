//! Follows the channels that are the same for any input from layer to layer. Pruning leaves many, and what is made
//! only of them is constant in its turn.

use std::collections::BTreeMap;

use microrig_runtime::DType;

use super::channel::Channel;
use super::estimate::bounds;
use super::{Filters, Weighted};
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

/// A layer in which the inputs that are constant have a weight of 0, and their products are part of the bias.
pub(super) struct Folded {
    pub filters: Filters,
    pub channels: Vec<Channel>,
    /// Whether that changed any weight.
    pub is_changed: bool,
}

impl Folded {
    pub fn of(graph: &Graph, node: &Node, layer: &Weighted, constants: &Constants) -> Self {
        let mut filters = Filters::of(graph, node);
        let mut folded = vec![0; filters.rows().len()];
        let mut is_changed = false;
        if !constants.is_empty() {
            let zero_point = graph[node.inputs[0]].zero_point();
            let [inputs, outputs] = [layer.geometry.input[3], folded.len()].map(|channels| channels / layer.groups);
            for (index, row) in filters.rows_mut().enumerate() {
                for (column, weight) in row.iter_mut().enumerate().filter(|(_, weight)| **weight != 0) {
                    if let Some(value) = constants.get(index / outputs * inputs + column % inputs) {
                        folded[index] += i64::from(std::mem::take(weight) as i8) * i64::from(value - zero_point);
                        is_changed = true;
                    }
                }
            }
        }
        let mut channels = Channel::all(graph, node, &filters);
        for (channel, more) in channels.iter_mut().zip(folded) {
            channel.bias += more;
        }
        Self { filters, channels, is_changed }
    }
}
