//! Lays a model's layers along a line, and finds where that line may be cut.

use std::collections::BTreeMap;

use crate::graph::{Graph, Node, Op, TensorId};

pub(super) struct Layers<'a> {
    graph: &'a Graph,
    /// The layers that the outputs depend on within one run. Each has its position here as its place.
    line: Vec<&'a Node>,
    /// For each result that is needed at all, its place. What only feeds a state comes as early as it can, so that
    /// the state ties few layers together.
    places: Vec<Option<usize>>,
}

/// For each tensor, whether one of these depends on it.
fn needed_by(graph: &Graph, results: impl Iterator<Item = TensorId>) -> Vec<bool> {
    let mut is_needed = vec![false; graph.tensors().len()];
    for id in results {
        is_needed[id.index()] = true;
    }
    for node in graph.nodes().iter().rev() {
        if is_needed[node.output.index()] {
            for id in &node.inputs {
                is_needed[id.index()] = true;
            }
        }
    }
    is_needed
}

impl<'a> Layers<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let for_outputs = needed_by(graph, graph.outputs().iter().copied());
        let for_states = needed_by(graph, graph.states().iter().map(|state| state.stored));
        let line: Vec<_> = graph.nodes().iter().filter(|node| for_outputs[node.output.index()]).collect();
        let mut places = vec![None; for_outputs.len()];
        let mut first_reader = vec![None; for_outputs.len()];
        for (place, node) in line.iter().enumerate().rev() {
            places[node.output.index()] = Some(place);
            for id in &node.inputs {
                first_reader[id.index()] = Some(place);
            }
        }
        for state in graph.states().iter() {
            places[state.tensor.index()] = first_reader[state.tensor.index()];
        }
        for node in graph.nodes().iter().filter(|node| for_states[node.output.index()]) {
            let earliest = node.inputs.iter().filter_map(|id| places[id.index()]).max();
            places[node.output.index()].get_or_insert(earliest.unwrap_or(0));
        }
        Self { graph, line, places }
    }

    /// The layers that are needed, in the model's order, each with its place.
    pub fn placed(&self) -> impl Iterator<Item = (&'a Node, usize)> {
        self.graph.nodes().iter().filter_map(|node| Some((node, self.places[node.output.index()]?)))
    }

    /// For each place, the furthest that must share its device: a state, and any view of it, never leaves one.
    fn ties(&self) -> Vec<usize> {
        let mut state_of: BTreeMap<_, _> =
            self.graph.states().iter().map(|state| (state.tensor, state.tensor)).collect();
        let mut spans = BTreeMap::new();
        for (node, place) in self.placed() {
            for state in node.inputs.iter().filter_map(|id| state_of.get(id)) {
                let [first, last] = spans.entry(*state).or_insert([place; 2]);
                (*first, *last) = (place.min(*first), place.max(*last));
            }
            if let (Op::Reshape { .. } | Op::StridedCopy { .. }, Some(&state)) =
                (&node.op, state_of.get(&node.inputs[0]))
            {
                state_of.insert(node.output, state);
            }
        }
        let mut ties = vec![0; self.line.len() + 1];
        for &[first, last] in spans.values() {
            ties[first] = ties[first].max(last);
        }
        ties
    }

    /// The runs of places that cannot be cut, each as the place after it and its cost. A layer with no cost of its own
    /// is a view or is fused into a later one, and goes with what follows it.
    pub fn units(&self, costs: &BTreeMap<String, u64>) -> Vec<(usize, u64)> {
        let cost = |node: &Node| costs.get(&self.graph[node.output].name).copied().unwrap_or(0);
        let mut totals = vec![0u64; self.line.len() + 1];
        for (node, place) in self.placed() {
            totals[place] = totals[place].saturating_add(cost(node));
        }
        let last_step = self.line.iter().rposition(|node| cost(node) > 0).unwrap_or(0);
        let mut units = Vec::new();
        let mut sum = 0u64;
        let mut tied = 0;
        for (place, (total, tie)) in totals.into_iter().zip(self.ties()).enumerate() {
            (sum, tied) = (sum.saturating_add(total), tied.max(tie));
            if place == self.line.len() || place < last_step && tied <= place && cost(self.line[place]) > 0 {
                units.push((place + 1, std::mem::take(&mut sum)));
            }
        }
        units
    }
}
