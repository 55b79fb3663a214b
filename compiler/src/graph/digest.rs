//! A short digest of all that decides what a layer computes, by which `check` knows a module of other weights.
//!
//! Modules store these digests, so what goes into one, and in what form, is a stored format.

use std::collections::BTreeMap;

use microrig_runtime::files::sha256;

use super::{Graph, Node, TensorId};

/// It guards against mistakes, not forgery, so 64 bits are plenty.
const DIGITS: usize = 16;

/// Makes the digests of one graph's layers.
pub struct LayerDigests<'a> {
    graph: &'a Graph,
    /// The hash of each constant so far, since many layers may share one.
    constants: BTreeMap<TensorId, String>,
}

impl<'a> LayerDigests<'a> {
    /// For the layers of this graph.
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, constants: BTreeMap::new() }
    }

    /// The digest of every layer, by its output's name.
    pub(crate) fn all(graph: &'a Graph) -> BTreeMap<String, String> {
        let mut digests = Self::new(graph);
        graph.nodes().iter().map(|node| (graph[node.output].name.clone(), digests.of(node))).collect()
    }

    /// Covers a layer's operator with its parameters, and the type, quantization and constant value of each operand
    /// and of the result. Names are left out, as converters change them.
    pub fn of(&mut self, node: &Node) -> String {
        let mut tensors = Vec::new();
        for &id in node.inputs.iter().chain([&node.output]) {
            let tensor = &self.graph[id];
            let value = tensor.value.as_ref();
            let hash = value.map(|value| self.constants.entry(id).or_insert_with(|| sha256(value.bytes())).clone());
            tensors.push((&tensor.tensor_type, &tensor.quantization, hash));
        }
        let facts = serde_json::to_vec(&(&node.op, tensors)).expect("a layer is plain data");
        sha256(&facts)[..DIGITS].into()
    }
}
