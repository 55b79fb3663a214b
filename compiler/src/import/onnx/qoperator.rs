//! Writes each `QLinear` operator out as the conversions and the float operator that define it. They are then
//! folded into an integer layer as any others are.

use super::model::Node;
use super::schema::data_type::FLOAT;

/// An operator of our own: a 0 of its operand's type. It is the zero point that a result has if none is given.
pub(super) const ZERO_OF_TYPE: &str = "(zero)";

/// Where an operator's operands are: each is followed by its scale and zero point.
struct Form {
    op: &'static str,
    operands: Vec<usize>,
    /// The result's scale, and then its zero point.
    result: usize,
    bias: Option<usize>,
}

fn form(node: &Node) -> Option<Form> {
    let (op, operands, result, bias) = match node.op.strip_prefix("com.microsoft.").unwrap_or(&node.op) {
        "QLinearConv" => ("Conv", vec![0, 3], 6, Some(8)),
        "QLinearMatMul" => ("MatMul", vec![0, 3], 6, None),
        "QGemm" => ("Gemm", vec![0, 3], 7, Some(6)),
        "QLinearAdd" => ("Add", vec![0, 3], 6, None),
        "QLinearMul" => ("Mul", vec![0, 3], 6, None),
        "QLinearAveragePool" => ("AveragePool", vec![0], 3, None),
        "QLinearGlobalAveragePool" => ("GlobalAveragePool", vec![0], 3, None),
        "QLinearLeakyRelu" => ("LeakyRelu", vec![0], 3, None),
        "QLinearSigmoid" => ("Sigmoid", vec![0], 3, None),
        "QLinearSoftmax" => ("Softmax", vec![0], 3, None),
        "QLinearConcat" => ("Concat", (2..node.inputs.len()).step_by(3).collect(), 0, None),
        _ => return None,
    };
    Some(Form { op, operands, result, bias })
}

pub(super) fn expand<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    let Some(Form { op, operands, result, bias }) = form(node) else {
        return vec![Node { op: node.op.trim_start_matches("com.microsoft.").into(), ..node.clone() }];
    };
    let part = |what: &str| format!("{} ({what})", node.name());
    let dequantize = |at: &usize| {
        // Weights may have a scale for each output channel, and the left of two matrices one for each row.
        let axis = match op {
            "MatMul" if *at == 0 => -2,
            "Conv" => 0,
            "Gemm" if node.flag("transB") => 0,
            _ => -1,
        };
        let inputs = [0, 1, 2].map(|next| node.input(at + next));
        Node::new("DequantizeLinear", &inputs, &part(&format!("operand {at}")))
            .with("axis", axis)
            .with("output_dtype", FLOAT)
    };
    let mut nodes: Vec<_> = operands.iter().map(dequantize).collect();
    let mut inputs: Vec<_> = nodes.iter().map(|node| node.name().to_string()).collect();
    if let Some(bias) = bias.map(|at| node.input(at)).filter(|name| !name.is_empty()) {
        nodes.push(Node::new("Mul", &[node.input(1), node.input(4)], &part("bias scale")));
        nodes.push(Node::new("DequantizeLinear", &[bias, &part("bias scale")], &part("bias")).with("axis", -1));
        inputs.push(part("bias"));
    }
    let is_float = node.input(result).is_empty();
    let output = if is_float { node.name().into() } else { part("real") };
    // A QGemm scales its bias as it does its product.
    let mut attributes = node.attributes.clone();
    attributes.extend(
        node.attributes
            .iter()
            .filter(|(name, ..)| op == "Gemm" && name == "alpha")
            .map(|(_, value, is_read)| ("beta".into(), value.clone(), is_read.clone())),
    );
    let mut zero_point = node.input(result + 1).to_string();
    if zero_point.is_empty() {
        zero_point = part("zero point");
        nodes.push(Node::new(ZERO_OF_TYPE, &[operands.first().map_or("", |at| node.input(*at))], &zero_point));
    }
    nodes.push(Node { op: op.into(), inputs, outputs: vec![output.clone()], attributes });
    if !is_float {
        let quantize = Node::new("QuantizeLinear", &[&output, node.input(result), &zero_point], node.name());
        nodes.push(quantize.with("precision", FLOAT));
    }
    nodes
}
