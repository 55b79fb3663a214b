//! Lowers each node to a function of the loop IR. Tables and multipliers are made here, and nowhere else.

mod chain;
mod conv;
mod copy;
mod elementwise;
mod fixed_point;
mod gather;
mod in_place;
mod kernels;
mod logic;
mod map;
mod matmul;
mod nests;
mod nibbles;
mod normalize;
mod pool;
mod reduce;
mod resize;
mod selection;
mod signal;
mod softmax;
mod tables;
mod teams;
mod tuned;

use microrig_runtime::{Array, DType, TensorType};

pub(crate) use self::chain::{Chain, Link};
pub(crate) use self::in_place::shared_memory;
pub(crate) use self::tuned::{Allowance, Filters, Setting, Tuning, can_fuse, dense_layout};
use crate::Technique;
use crate::graph::{Control, Graph, Node, Op, Tensor, TensorId};
use crate::loops::{Buffer, Builder, Function};
use crate::plan::Needs;

/// The layers that one kernel makes: a node, and the add that [`can_fuse`] lets it make too, if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub node: &'a Node,
    pub residual: Option<&'a Node>,
}

impl<'a> Layers<'a> {
    pub fn nodes(self) -> impl Iterator<Item = &'a Node> {
        [self.node].into_iter().chain(self.residual)
    }

    pub fn output(self) -> TensorId {
        self.residual.unwrap_or(self.node).output
    }
}

/// What a step reads.
#[derive(Clone, PartialEq)]
pub(crate) enum Operand {
    Tensor(TensorId),
    /// A constant that lowering made, with its purpose.
    Table(&'static str, Array),
}

/// One node as a function, whose parameters are its operands, its output, and then its scratch buffers.
pub(crate) struct Lowered {
    pub operands: Vec<Operand>,
    /// Absent if the output is only a view of the one operand.
    pub function: Option<Function>,
    pub needs: Needs,
    pub techniques: Vec<Technique>,
}

impl Lowered {
    fn view(node: &Node) -> Self {
        let operands = vec![Operand::Tensor(node.inputs[0])];
        Self { operands, function: None, needs: Needs::default(), techniques: Vec::new() }
    }

    /// The tensors that its output may be put over, and then the others that it reads.
    pub fn overwritable_and_others(&self) -> [Vec<TensorId>; 2] {
        let mut tensors = [Vec::new(), Vec::new()];
        for (position, operand) in self.operands.iter().enumerate() {
            if let Operand::Tensor(id) = operand {
                tensors[usize::from(!self.needs.overwritable.contains(&position))].push(*id);
            }
        }
        tensors
    }
}

/// A node that is being lowered.
struct Lowering<'a> {
    graph: &'a Graph,
    node: &'a Node,
    tuning: &'a Tuning,
    setting: &'a Setting,
    f: Builder,
    operands: Vec<Operand>,
    needs: Needs,
    scratch: Vec<Buffer>,
    techniques: Vec<Technique>,
}

impl<'a> Lowering<'a> {
    /// Adds a parameter for one of the node's inputs.
    fn input(&mut self, index: usize, name: &str) -> (&'a Tensor, Buffer) {
        self.tensor(self.node.inputs[index], name)
    }

    fn tensor(&mut self, id: TensorId, name: &str) -> (&'a Tensor, Buffer) {
        let tensor = &self.graph[id];
        self.operands.push(Operand::Tensor(id));
        (tensor, self.f.parameter(name, tensor.dtype(), tensor.tensor_type.elements(), false))
    }

    /// Adds a parameter for a table of numbers.
    fn table<T: Copy + Into<f64>>(&mut self, name: &'static str, dtype: DType, values: &[T]) -> Buffer {
        let table =
            Array::from_values(dtype, &[values.len()], values.iter().copied()).expect("the shape is the values' own");
        self.constant(name, table)
    }

    fn constant(&mut self, name: &'static str, value: Array) -> Buffer {
        let buffer = self.f.parameter(name, value.dtype(), value.tensor_type().elements(), false);
        self.operands.push(Operand::Table(name, value));
        buffer
    }

    fn uses(&mut self, technique: Technique) {
        self.techniques.push(technique);
    }

    fn uses_if<const N: usize>(&mut self, techniques: [(Technique, bool); N]) {
        self.techniques.extend(techniques.into_iter().filter(|(_, is_used)| *is_used).map(|(technique, _)| technique));
    }

    fn output(&mut self) -> (&'a Tensor, Buffer) {
        let tensor = &self.graph[self.node.output];
        (tensor, self.f.parameter("output", tensor.dtype(), tensor.tensor_type.elements(), true))
    }

    /// Adds a parameter for a buffer that holds nothing when the step starts, and is not kept after it. Each core
    /// has one of its own.
    fn scratch(&mut self, name: &str, dtype: DType, elements: usize) -> Buffer {
        let (parameter, total, own) = self.f.per_core(name, dtype, elements);
        self.needs.scratch.push((name.into(), TensorType::new(dtype, &[total])));
        self.scratch.push(parameter);
        own
    }

    /// Roughly the cycles of one operation on the node's first operand, with its load and its loop.
    fn operation_cost(&self) -> u64 {
        self.tuning.operation_cost(self.graph[self.node.inputs[0]].dtype())
    }

    fn finish(self) -> Lowered {
        let Self { graph, node, f, operands, mut needs, scratch, techniques, .. } = self;
        let mut function = f.finish();
        function.parameters.sort_by_key(|(buffer, _)| scratch.contains(buffer));
        needs.overwritable.extend(in_place::overwritable(graph, node, &operands));
        Lowered { operands, function: Some(function), needs, techniques }
    }
}

pub(crate) fn lower(graph: &Graph, layers: Layers, tuning: &Tuning, setting: &Setting) -> Lowered {
    let node = layers.node;
    let cores = tuning.cores;
    let divided_axes = |step: &Lowered| step.function.as_ref().map_or(0, |own| own.divided_axes);
    let cost = graph.work(node).saturating_mul(tuning.operation_cost(graph[node.inputs[0]].dtype()));
    // To spread a step may put a barrier on each side of it that would not be there otherwise.
    let spread =
        (cores > 1 && cost > 3 * teams::barrier_cost(cores)).then(|| lower_for(graph, layers, tuning, setting, cores));
    // Whatever divides none of its loops would have every core write the same elements.
    let spread = spread.filter(|step| divided_axes(step) > 0);
    let mut step = spread.unwrap_or_else(|| lower_for(graph, layers, tuning, setting, 1));
    step.techniques.extend(match (&step.function, divided_axes(&step)) {
        (Some(_), 0) if cores > 1 => Some(Technique::LeftToOneCore),
        (Some(function), 1) if !function.has_all_reduce() => Some(Technique::SpreadOutputs),
        (_, 2..) => Some(Technique::SpreadGrid),
        _ => None,
    });
    step
}

fn lower_for(graph: &Graph, layers: Layers, tuning: &Tuning, setting: &Setting, cores: usize) -> Lowered {
    let Layers { node, residual } = layers;
    let mut step = Lowering {
        graph,
        node,
        tuning,
        setting,
        f: Builder::new(cores),
        operands: Vec::new(),
        needs: Needs::default(),
        scratch: Vec::new(),
        techniques: Vec::new(),
    };
    if tuned::lower(&mut step, residual) {
        return step.finish();
    }
    match &node.op {
        Op::Conv { window, groups, activation } => conv::convolution(&mut step, window, *groups, *activation),
        Op::TransposedConv { window, groups, activation, .. } => {
            conv::transposed(&mut step, window, *groups, *activation)
        }
        Op::MatMul { transposed } => matmul::matmul(&mut step, *transposed),
        Op::Dense { activation, .. } => conv::dense(&mut step, *activation),
        Op::PackedDense { .. } => unreachable!("a dense layer stays packed only for a tile that reads it"),
        Op::Pool { kind, size, window, activation } => pool::pool(&mut step, *kind, *size, window, *activation),
        Op::Binary { kind, activation } => elementwise::binary(&mut step, *kind, *activation),
        Op::Compare(relation) => logic::compare(&mut step, *relation),
        Op::Select => logic::select(&mut step),
        Op::Map(function) => map::map(&mut step, *function),
        Op::Reduce { kind, axes, .. } => reduce::reduce(&mut step, *kind, axes),
        Op::ArgMax { axis, smallest, last } => reduce::arg_max(&mut step, *axis, *smallest, *last),
        Op::LogSoftmax => softmax::log_softmax(&mut step),
        Op::L2Normalize => normalize::l2_normalize(&mut step),
        Op::Resize { positions } => resize::resize(&mut step, positions),
        Op::Gather { axis } => gather::gather(&mut step, *axis),
        Op::Control(Control::Variable { .. }) => copy::variable(&mut step),
        Op::Control(Control::Assign) if node.inputs.len() == 3 => copy::store_row(&mut step),
        Op::Store | Op::Control(Control::Assign) => copy::store(&mut step),
        // The entry function tests the flag.
        Op::Control(Control::If | Control::While | Control::End) => return Lowered::view(node),
        Op::Signal(op) => signal::lower(&mut step, op),
        Op::Selection(op) => selection::lower(&mut step, op),
        Op::Softmax { beta } => softmax::softmax(&mut step, *beta),
        Op::Reshape { .. } if graph[node.inputs[0]].value.is_none() => return Lowered::view(node),
        Op::Reshape { shape } => copy::strided(&mut step, 0, &nests::signed_strides(shape)),
        Op::StridedCopy { offset, strides, .. } => copy::strided(&mut step, *offset, strides),
        Op::Pad { amounts, value } => copy::pad(&mut step, amounts, *value),
        Op::Concat { axis } => copy::concat(&mut step, *axis),
    }
    step.finish()
}
