//! Grows a random model layer by layer, with each tensor's value at hand so that no layer is left constant.

mod numbers;
mod regions;

use std::ops::Range;

use microrig_compiler::graph::{BinaryKind, Element, Op, Quantization, Rounding};
use microrig_runtime::{Array, DType};

pub(super) use self::numbers::array;
use super::features::{Feature, Features};
use crate::support::dice::Dice;
use crate::support::model::{GraphData, Source, Tensor, evaluate};
use crate::support::stored::Value;

/// The most multiplications and elements in a layer, unless its input is larger. Bugs show at small sizes too.
const MAX_WORK: u64 = 4000;
const MAX_ELEMENTS: usize = 600;
/// The same for a stack.
const LARGE: (u64, usize) = (60_000, 2400);
/// Past this a sum may overflow in one order and not in another, so that there is no one right answer.
const MAX_MAGNITUDE: f64 = 1e15;
const ATTEMPTS_FOR_EACH_LAYER: usize = 8;

/// Sizes on both sides of the multiples that kernels are unrolled by.
pub(super) const CHANNELS: &[usize] = &[1, 2, 3, 3, 4, 5, 5, 6, 7, 8, 9, 11, 13];
const AWKWARD_NAMES: &[&str] = &[
    "",
    "x",
    "x#1",
    "x (multipliers)",
    "x (exponentials)",
    "x (weights)",
    "x (NC8n)",
    "arena",
    "*/ #error /*",
    "ends in \\",
    "trigraph??/",
    "two\nlines",
    "nul\0",
    "\"quoted\" %s %n",
    "größe/层:0",
    "\u{202e}reversed",
    "model/conv2d/BiasAdd;model/conv2d/Conv2D;model/batch_normalization/FusedBatchNormV3;model/activation/Relu6;model/1",
];

/// Gives the new layer, or nothing if its choices did not make a good one.
pub(super) type Generator = fn(&mut Draft, usize) -> Option<usize>;

pub(super) struct Draft<'a, 'b> {
    pub dice: Dice<'a, 'b>,
    features: &'a Features,
    generators: &'a [Generator],
    tensors: Vec<Tensor>,
    values: Vec<Array>,
    pub states: Vec<[usize; 2]>,
    rounding: Rounding,
    /// The tensors of each loop and branch, which no later layer may use.
    regions: Vec<Range<usize>>,
    /// Whether the weights that are made now are of 4 bits.
    pub has_four_bits: bool,
    /// Whether they are pruned for certain.
    pub is_pruned: bool,
    /// The most multiplications and elements in a layer now.
    limits: (u64, usize),
}

/// The newer generators draw last, and only add outputs.
pub(super) fn generate<'a>(
    dice: Dice<'a, '_>,
    features: &'a Features,
    [generators, newer, stacks]: [&'a [Generator]; 3],
) -> GraphData {
    let mut draft = Draft {
        dice,
        features,
        generators,
        tensors: Vec::new(),
        values: Vec::new(),
        states: Vec::new(),
        rounding: Rounding::Double,
        regions: Vec::new(),
        has_four_bits: false,
        is_pruned: false,
        limits: (MAX_WORK, MAX_ELEMENTS),
    };
    if draft.sometimes(Feature::OtherRoundings, 2) {
        draft.rounding = draft.dice.pick(&[Rounding::Float, Rounding::Float, Rounding::Single]);
    }
    let mut latest = draft.new_input();
    for _ in 0..draft.dice.within(3..=7) {
        latest = (0..ATTEMPTS_FOR_EACH_LAYER).find_map(|_| draft.try_layer(latest)).unwrap_or(latest);
    }
    let mut outputs = draft.outputs(latest);
    if draft.dice.one_in(2) {
        draft.generators = newer;
        outputs.extend((0..ATTEMPTS_FOR_EACH_LAYER / 2).find_map(|_| draft.try_layer(latest)));
    }
    if draft.dice.one_in(3) {
        draft.limits = LARGE;
        let stack = draft.dice.pick(stacks);
        outputs.extend(draft.attempt(stack, latest));
    }
    GraphData { tensors: draft.tensors, outputs, states: draft.states, rounding: draft.rounding }
}

impl Draft<'_, '_> {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// True once in so many times, if the feature is on.
    pub fn sometimes(&mut self, feature: Feature, count: usize) -> bool {
        self.has(feature) && self.dice.one_in(count)
    }

    pub fn value(&self, tensor: usize) -> &Array {
        &self.values[tensor]
    }

    pub fn shape(&self, tensor: usize) -> Vec<usize> {
        self.values[tensor].shape().into()
    }

    pub fn quantization(&self, tensor: usize) -> Option<Quantization> {
        self.tensors[tensor].quantization.clone()
    }

    pub fn element(&self, tensor: usize) -> Element {
        Element { dtype: self.values[tensor].dtype(), quantization: self.quantization(tensor) }
    }

    /// The inputs and results so far.
    pub fn variables(&self) -> Vec<usize> {
        let is_hidden = |index: &usize| self.regions.iter().any(|region| region.contains(index));
        (0..self.tensors.len()).filter(|index| !self.tensors[*index].is_constant() && !is_hidden(index)).collect()
    }

    fn push(&mut self, source: Source, quantization: Option<Quantization>, value: Array) -> usize {
        let index = self.tensors.len();
        let is_awkward = self.sometimes(Feature::AwkwardNames, 3);
        let name = if is_awkward { self.dice.pick(AWKWARD_NAMES).into() } else { format!("t{index}") };
        self.tensors.push(Tensor { name, quantization, source });
        self.values.push(value);
        index
    }

    pub fn constant(&mut self, value: Array, quantization: Option<Quantization>) -> usize {
        self.push(Source::Constant(Value(value.clone())), quantization, value)
    }

    pub fn input(&mut self, value: Array, quantization: Option<Quantization>) -> usize {
        self.push(Source::Input(Value(value.clone())), quantization, value)
    }

    /// A new input, or perhaps a constant.
    pub fn operand(&mut self, shape: &[usize], element: impl Into<Element>, constant_in: usize) -> usize {
        let Element { dtype, quantization } = element.into();
        let value = self.data(dtype, shape);
        let is_constant = !self.tensors.is_empty() && self.sometimes(Feature::ConstantOperands, constant_in);
        if is_constant { self.constant(value, quantization) } else { self.input(value, quantization) }
    }

    /// A type for quantized numbers, mostly `int8`.
    pub fn integer_type(&mut self) -> DType {
        let others = [(Feature::Uint8, DType::Uint8), (Feature::Int16, DType::Int16)];
        others.into_iter().find(|(feature, _)| self.sometimes(*feature, 6)).map_or(DType::Int8, |(_, dtype)| dtype)
    }

    fn new_input(&mut self) -> usize {
        let shape = if self.sometimes(Feature::LongRows, 24) {
            vec![1, self.dice.pick(&[129, 257, 520, 1031, 4099])]
        } else if self.dice.one_in(4) {
            let rank = self.dice.pick(&[2, 3, 1, 2, 3, 5, 0, 6, 8]);
            (0..rank).map(|_| self.dice.within(1..=[1, 40, 13, 7, 4, 3, 3, 2, 2][rank])).collect()
        } else {
            let batch = if self.sometimes(Feature::Batches, 4) { self.dice.within(2..=3) } else { 1 };
            let channels = self.dice.pick(CHANNELS);
            let side = (MAX_ELEMENTS / 2 / batch / channels).isqrt().clamp(2, 9) + 1;
            vec![batch, self.dice.within(1..=side), self.dice.within(1..=side), channels]
        };
        let is_float = self.has(Feature::Float32) && (!self.has(Feature::Int8) || self.dice.one_in(4));
        let dtype = if is_float { DType::Float32 } else { self.integer_type() };
        let element = self.any_element(dtype);
        self.operand(&shape, element, 3)
    }

    /// Adds a random layer, mostly on the latest result. If it is no good, nothing is added.
    fn try_layer(&mut self, latest: usize) -> Option<usize> {
        let count = self.tensors.len();
        let is_spent = self.values[latest].tensor_type().elements() < 4
            || matches!(self.values[latest].dtype(), DType::Int32 | DType::Int64 | DType::Bool);
        let input = if self.dice.one_in(if is_spent { 2 } else { 12 }) {
            self.new_input()
        } else if self.sometimes(Feature::SkipEdges, 4) {
            self.dice.pick(&self.variables())
        } else {
            latest
        };
        let generator = self.dice.pick(self.generators);
        generator(self, input).or_else(|| self.take_back(count))
    }

    /// Runs a generator. If that gives nothing, nothing is added.
    pub fn attempt(&mut self, generator: Generator, input: usize) -> Option<usize> {
        let count = self.tensors.len();
        generator(self, input).or_else(|| self.take_back(count))
    }

    /// Keeps only so many tensors.
    fn take_back(&mut self, count: usize) -> Option<usize> {
        self.tensors.truncate(count);
        self.values.truncate(count);
        self.regions.retain(|region| region.start < count);
        None
    }

    fn max_work(&self, operands: &[usize]) -> u64 {
        self.limits.0.max(2 * self.values[operands[0]].tensor_type().elements() as u64)
    }

    /// Adds a layer, unless it is invalid, too large, or has lost all of its input's variety.
    pub fn layer(&mut self, op: Op, operands: &[usize], element: impl Into<Element>) -> Option<usize> {
        let element = element.into();
        let given = operands.iter().map(|operand| (self.values[*operand].clone(), self.quantization(*operand)));
        let value = evaluate(&op, given, element.clone(), self.rounding, self.max_work(operands))?;
        let room = self.limits.1.max(self.values[operands[0]].tensor_type().elements());
        let overflows = (value.dtype().is_float() || !matches!(op, Op::Binary { .. } | Op::Select))
            && value.values().any(|number| number.is_finite() && number.abs() > MAX_MAGNITUDE);
        if value.tensor_type().elements() > room || overflows || is_constant(&value) {
            return None;
        }
        Some(self.push(
            Source::Layer { op, operands: operands.into(), dtype: Some(element.dtype) },
            element.quantization,
            value,
        ))
    }

    /// Adds a layer whose result is stored as its first operand is.
    pub fn moving_layer(&mut self, op: Op, operands: &[usize]) -> Option<usize> {
        self.layer(op, operands, self.element(operands[0]))
    }

    /// What an operator gives in floats, on the real numbers that its operands stand for.
    pub fn real_result(&self, op: &Op, operands: &[usize], reals: Vec<Array>) -> Option<Array> {
        evaluate(op, reals.into_iter().map(|real| (real, None)), None.into(), self.rounding, self.max_work(operands))
    }

    /// Adds a layer. If it is of integers, its scale suits what it gives in floats on these real operands.
    pub fn calibrated_layer(&mut self, op: Op, operands: &[usize], reals: Vec<Array>) -> Option<usize> {
        let mut dtype = self.values[operands[0]].dtype();
        if self.quantization(operands[0]).is_none() {
            return self.layer(op, operands, None);
        }
        let may_change_type =
            matches!(op, Op::Conv { .. } | Op::Dense { .. } | Op::Binary { kind: BinaryKind::Mul, .. });
        if may_change_type && self.sometimes(Feature::MixedTypes, 8) {
            dtype = self.dice.pick(&[DType::Int8, DType::Int16]);
        }
        let result = self.real_result(&op, operands, reals)?;
        let element = self.element_for(dtype, &result, &self.element(operands[0]));
        self.layer(op, operands, element)
    }

    fn outputs(&mut self, latest: usize) -> Vec<usize> {
        let mut outputs = vec![latest];
        for tensor in self.variables().into_iter().filter(|tensor| *tensor != latest) {
            let is_used = self.tensors.iter().any(|user| user.operands().contains(&tensor));
            if if is_used { self.sometimes(Feature::MoreOutputs, 8) } else { !self.sometimes(Feature::DeadLayers, 3) } {
                outputs.insert(self.dice.within(0..=outputs.len()), tensor);
            }
        }
        if self.sometimes(Feature::MoreOutputs, 16) {
            outputs.push(self.dice.pick(&outputs));
        }
        outputs
    }
}

/// Whether a tensor has several elements, all the same.
pub(super) fn is_constant(value: &Array) -> bool {
    let is_first = |number: f64| number == value.value(0) || number.is_nan() && value.value(0).is_nan();
    value.tensor_type().elements() > 1 && value.values().all(is_first)
}
