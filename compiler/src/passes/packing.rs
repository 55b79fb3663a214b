//! Gives each dense layer's weights the layout that the board's kernel for it reads.

use std::collections::{BTreeMap, BTreeSet};

use microrig_runtime::{Array, TensorType};

use super::rebuild;
use crate::Error;
use crate::graph::{Graph, Layout, Node, Op, Tensor};
use crate::lower::{Filters, Tuning, dense_layout};

/// Packs the dense layers that a tile can read as they are, and unpacks any other that came packed.
pub(crate) fn pack_dense(mut graph: Graph, tuning: &Tuning) -> Result<Graph, Error> {
    let mut names: BTreeSet<_> = graph.tensors().map(|(_, tensor)| tensor.name.clone()).collect();
    let mut nodes = graph.nodes().to_vec();
    let mut made = BTreeMap::new();
    for node in &mut nodes {
        let (given, keep_dims, activation) = match node.op {
            Op::Dense { keep_dims, activation } => (None, keep_dims, activation),
            Op::PackedDense { layout, keep_dims, activation, .. } => (Some(layout), keep_dims, activation),
            _ => continue,
        };
        let wanted = dense_layout(&graph, node, tuning);
        if wanted == given {
            continue;
        }
        let dtype = graph[node.output].dtype();
        let units = graph[node.output].shape().last().copied().unwrap_or(1);
        // Layers that share their weights go on doing so.
        node.inputs[1] = *made.entry((node.inputs[1], units, wanted)).or_insert_with(|| {
            let mut weights = laid_out(&graph, node, wanted);
            while !names.insert(weights.name.clone()) {
                weights.name += &format!("#{}", names.len());
            }
            graph.add_unused_constant(weights)
        });
        node.op = match wanted {
            Some(layout) => Op::PackedDense { units, dtype, layout, keep_dims, activation },
            None => Op::Dense { keep_dims, activation },
        };
    }
    if made.is_empty() { Ok(graph) } else { rebuild(&graph, &nodes) }
}

/// A node's weights in a layout, or with none as `[units, depth]`.
fn laid_out(graph: &Graph, node: &Node, layout: Option<Layout>) -> Tensor {
    let filters = Filters::of(graph, node);
    let mut weights = graph[node.inputs[1]].clone();
    let units = filters.rows().len();
    let depth = filters.depth;
    let own = layout.unwrap_or(Layout { block: 1, run: 1 });
    let shape = layout.and_then(|layout| layout.shape(units, depth)).unwrap_or(vec![units, depth]);
    weights.name += &layout.map_or(" (unpacked)".into(), |layout| format!(" ({layout})"));
    weights.tensor_type = TensorType::new(filters.dtype, &shape);
    let value = Array::from_bytes(weights.tensor_type.clone(), filters.packed(own, depth, |input| input));
    weights.value = Some(value.expect("the size is the layout's own").into());
    if let Some(quantization) = weights.quantization.as_mut().filter(|each| each.scales.len() > 1) {
        // A lane past the last unit takes the largest scale, which is valid whatever the others are.
        quantization.scales.truncate(units);
        let spare = quantization.scales.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        quantization.scales.resize(units.next_multiple_of(own.block), spare);
    }
    weights
}
