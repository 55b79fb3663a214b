//! Which operators can write their output over an operand, whatever kernel they get.

use super::Operand;
use crate::graph::{Control, Graph, Node, Op, TensorId};

/// The operand whose memory a node's result always is: that of a view, or of the next value of a state or a variable.
pub(crate) fn shared_memory(graph: &Graph, node: &Node) -> Option<TensorId> {
    match node.op {
        Op::Reshape { .. } if graph[node.inputs[0]].value.is_none() => Some(node.inputs[0]),
        Op::Control(Control::If | Control::While | Control::End) => Some(node.inputs[0]),
        Op::Store | Op::Control(Control::Assign) => node.inputs.last().copied(),
        _ => None,
    }
}

/// The positions of the operands whose every element is read for the last time before that element of the output is
/// written. A kernel for one of these operators must keep to that order.
pub(super) fn overwritable(graph: &Graph, node: &Node, operands: &[Operand]) -> Vec<usize> {
    if !matches!(node.op, Op::Map(_) | Op::Binary { .. } | Op::Softmax { .. } | Op::LogSoftmax) {
        return Vec::new();
    }
    let result = &graph[node.output].tensor_type;
    // An operand with as many elements as the result is not broadcast.
    let is_alike = |operand: &Operand| {
        matches!(operand, Operand::Tensor(id) if graph[*id].tensor_type.elements() == result.elements()
            && graph[*id].dtype().bytes() == result.dtype.bytes())
    };
    (0..operands.len()).filter(|position| is_alike(&operands[*position])).collect()
}
