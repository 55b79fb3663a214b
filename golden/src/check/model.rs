//! A model as a module's steps see it: tensors by name, and the layers that one step fuses.

use std::collections::{BTreeMap, BTreeSet};

use microrig_compiler::graph::{BinaryKind, Function, Graph, Node, Op, TensorId};
use microrig_runtime::Array;
use microrig_runtime::manifest::{Manifest, Step, Storage};

use crate::error::Error;
use crate::reference::{self, Expected};

pub(super) struct IndexedGraph<'a> {
    pub graph: &'a Graph,
    by_name: BTreeMap<&'a str, TensorId>,
    /// The position of the node that makes each tensor.
    producers: BTreeMap<TensorId, usize>,
}

impl<'a> IndexedGraph<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let by_name = graph.tensors().map(|(id, tensor)| (tensor.name.as_str(), id)).collect();
        let producers = graph.nodes().iter().enumerate().map(|(position, node)| (node.output, position)).collect();
        Self { graph, by_name, producers }
    }

    pub fn tensor(&self, name: &str) -> Option<TensorId> {
        self.by_name.get(name).copied()
    }

    /// The error for a module that differs from this model in some way.
    pub fn foreign(&self, difference: String) -> Error {
        Error::ForeignModule { model: self.graph.name().into(), difference }
    }

    /// The layers that lead to a tensor from the given ones, in the model's order. There are none if no layer makes it.
    fn layers(&self, output: &str, is_given: impl Fn(&str) -> bool) -> Vec<&'a Node> {
        let nodes = self.graph.nodes();
        let mut found = BTreeSet::new();
        let mut wanted = Vec::from_iter(self.tensor(output));
        while let Some(id) = wanted.pop() {
            if let Some(&position) = self.producers.get(&id)
                && found.insert(position)
            {
                wanted.extend(nodes[position].inputs.iter().filter(|id| !is_given(&self.graph[**id].name)));
            }
        }
        found.into_iter().map(|position| &nodes[position]).collect()
    }

    /// The layers that a step makes: one, or several if it fuses them.
    pub fn layers_of(&self, manifest: &Manifest, step: &Step) -> Vec<&'a Node> {
        let is_input = |name: &str| variable_inputs(manifest, step).any(|(_, own)| own == name);
        self.layers(&manifest.buffers[step.outputs[0]].name, is_input)
    }

    /// The right value of a step's output, given its inputs by name. Constants come from the model, not the module.
    pub fn evaluate(&self, output: &str, inputs: &[(&str, &Array)]) -> Result<Expected, Error> {
        let given = |wanted: &str| inputs.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value);
        let layers = self.layers(output, |name| given(name).is_some());
        let mut made = BTreeMap::<TensorId, Expected>::new();
        for node in &layers {
            let operand = |id: TensorId| given(&self.graph[id].name).or(made.get(&id).map(|made| &made.value));
            let mut result =
                reference::evaluate(self.graph, node, operand).map_err(|error| self.foreign(error.to_string()))?;
            inherit_tolerance(node, &mut result, |id| made.get(&id)?.tolerance.as_deref());
            made.insert(node.output, result);
        }
        let result = layers.last().and_then(|node| made.remove(&node.output));
        result.ok_or_else(|| self.foreign(format!("no layer makes `{output}`")))
    }
}

/// The position and name of each input of a step that is not a constant. A table's name may be a tensor's too.
pub(super) fn variable_inputs<'a>(manifest: &'a Manifest, step: &'a Step) -> impl Iterator<Item = (usize, &'a str)> {
    let buffers = step.inputs.iter().map(|buffer| &manifest.buffers[*buffer]).enumerate();
    buffers
        .filter(|(_, buffer)| !matches!(buffer.storage, Storage::Constant(_)))
        .map(|(position, buffer)| (position, &*buffer.name))
}

/// Adds to a result's tolerance those of its operands that the device never stored, and so were not checked. Only a
/// sum or a clamp passes them on, since it moves no further than its operands do. Any other layer is allowed nothing.
pub(super) fn inherit_tolerance<'a>(
    node: &Node,
    result: &mut Expected,
    unstored: impl Fn(TensorId) -> Option<&'a [f64]>,
) {
    if !matches!(node.op, Op::Binary { kind: BinaryKind::Add | BinaryKind::Sub, .. } | Op::Map(Function::Clamp(_))) {
        return;
    }
    let Some(tolerance) = &mut result.tolerance else { return };
    for inherited in node.inputs.iter().filter_map(|id| unstored(*id)) {
        if inherited.len() == tolerance.len() {
            for (bound, more) in tolerance.iter_mut().zip(inherited) {
                *bound += more;
            }
        }
    }
}
