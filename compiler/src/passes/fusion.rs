//! Fusion: layers that another can do at no cost, so that their results never need memory.

use std::collections::{BTreeMap, BTreeSet};

use super::rebuild;
use crate::graph::{Activation, Function, Graph, Node, Op, PoolKind, TensorId, Window, limits};
use crate::lower::{Layers, can_fuse};
use crate::{Error, Technique};

/// Wider padding is left to a layer of its own, which keeps a window within the graph's limits.
const MAX_FUSED_PADDING: usize = 1024;

/// For each result that one operand of one layer uses and nothing else does, the position of the node that makes it.
/// Fusion moves work from one of those layers to the other, so no control flow may lie between them.
fn private_results(graph: &Graph) -> BTreeMap<TensorId, usize> {
    let mut uses = vec![0usize; graph.tensors().len()];
    let mut last_control = None;
    for node in graph.nodes() {
        for id in &node.inputs {
            uses[id.index()] += if Some(*id) > last_control { 1 } else { 2 };
        }
        if matches!(node.op, Op::Control(_)) {
            last_control = Some(node.output);
        }
    }
    for id in graph.outputs().iter() {
        uses[id.index()] += 2;
    }
    let results = graph.nodes().iter().enumerate().map(|(position, node)| (node.output, position));
    results.filter(|(id, _)| uses[id.index()] == 1).collect()
}

/// Makes pads part of the windows after them, and clamps part of the layers before them.
pub(crate) fn fuse(graph: &Graph, used: &mut BTreeSet<Technique>) -> Result<Graph, Error> {
    let mut private = private_results(graph);
    let mut nodes = graph.nodes().to_vec();
    let mut is_gone = vec![false; nodes.len()];
    for position in 0..nodes.len() {
        let Some(&before) = nodes[position].inputs.first().and_then(|input| private.get(input)) else { continue };
        if let Some(node) = with_padding(graph, &nodes[before], &nodes[position]) {
            (nodes[position], is_gone[before]) = (node, true);
            used.insert(Technique::FusedPadding);
        } else if let Some(node) = with_bounds(graph, &nodes[before], &nodes[position]) {
            private.entry(node.output).and_modify(|maker| *maker = before);
            (nodes[before], is_gone[position]) = (node, true);
            used.insert(Technique::FusedActivation);
        }
    }
    let kept = nodes.into_iter().zip(is_gone).filter(|(_, is_gone)| !is_gone);
    rebuild(graph, &kept.map(|(node, _)| node).collect::<Vec<_>>())
}

fn is_same_element(graph: &Graph, [a, b]: [TensorId; 2]) -> bool {
    graph[a].dtype() == graph[b].dtype() && graph[a].quantization == graph[b].quantization
}

/// A convolution or a max pool of a padded image, as one of the image itself, if the padding has no effect on it.
fn with_padding(graph: &Graph, pad: &Node, node: &Node) -> Option<Node> {
    let Op::Pad { amounts, value } = &pad.op else { return None };
    let [[0, 0], down, across, [0, 0]] = amounts[..] else { return None };
    let image = &graph[pad.inputs[0]];
    let mut fused = node.clone();
    let widen = |window: &mut Window, below: [usize; 2]| {
        (0..2).all(|axis| {
            window.padding[axis] = [0, 1].map(|side| window.padding[axis][side] + [down, across][axis][side]);
            window.padding[axis].iter().all(|padding| *padding < below[axis].min(MAX_FUSED_PADDING))
        })
    };
    let has_no_effect = match &mut fused.op {
        Op::Conv { window, .. } => {
            let weights = graph[node.inputs[1]].value.as_ref()?;
            // 0 times infinity is not 0.
            let is_finite = !weights.dtype().is_float() || weights.values().all(f64::is_finite);
            let is_zero = *value == image.zero_point() as f32 && weights.dtype() == image.dtype();
            is_zero && is_finite && widen(window, [usize::MAX; 2])
        }
        Op::Pool { kind: PoolKind::Max, size, window, .. } => {
            let lowest = if image.dtype().is_float() { f32::NEG_INFINITY } else { limits(image.dtype())[0] as f32 };
            *value == lowest && window.dilation == [1, 1] && widen(window, *size)
        }
        _ => false,
    };
    fused.inputs[0] = pad.inputs[0];
    (has_no_effect && is_same_element(graph, [pad.inputs[0], pad.output])).then_some(fused)
}

/// A layer whose own bounds do the work of the clamp that follows it.
fn with_bounds(graph: &Graph, node: &Node, clamp: &Node) -> Option<Node> {
    let Op::Map(Function::Clamp(Activation { min, max })) = clamp.op else { return None };
    let mut fused = Node { output: clamp.output, ..node.clone() };
    let own = fused.op.activation_mut()?;
    *own = Activation { min: own.min.clamp(min, max), max: own.max.clamp(min, max) };
    is_same_element(graph, [node.output, clamp.output]).then_some(fused)
}

/// The layers, in the groups that one kernel makes.
///
/// An add joins the layer that makes the later of its operands, so the other is ready, and no tensor lives longer.
pub(crate) fn steps(graph: &Graph, fuses: bool) -> Vec<Layers<'_>> {
    let private = if fuses { private_results(graph) } else { BTreeMap::new() };
    let mut steps: Vec<Layers> = Vec::new();
    let mut step_of = vec![None; graph.tensors().len()];
    for node in graph.nodes() {
        let later = node.inputs.iter().max_by_key(|id| step_of[id.index()]).filter(|id| private.contains_key(id));
        let host = later.and_then(|id| step_of[id.index()]).filter(|host: &usize| match steps[*host] {
            Layers { node: first, residual: None } => can_fuse(graph, first, node),
            _ => false,
        });
        step_of[node.output.index()] = host.or(Some(steps.len()));
        match host {
            Some(host) => steps[host].residual = Some(node),
            None => steps.push(Layers { node, residual: None }),
        }
    }
    steps
}
