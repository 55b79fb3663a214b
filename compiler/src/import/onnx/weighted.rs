//! Convolutions and products of matrices.

use microrig_runtime::DType;

use super::Layer;
use super::operand::Operand;
use super::quantization::{Ending, with_ties_to_even};
use super::weights::{Weights, with_integer_bias};
use crate::graph::{Activation, BinaryKind, Op};
use crate::import::Read;
use crate::import::sketch::{FLOAT, Sketch, Value};

impl Layer<'_, '_> {
    /// Adds a layer with weights: in integers if the model allows, and otherwise in floats. It applies what follows
    /// the node too if it `is_last` of the node's work.
    fn weighted(
        &mut self,
        mut op: Op,
        input: &Value,
        weights: Weights,
        bias: Option<Operand>,
        is_last: bool,
    ) -> Read<Value> {
        weights.held.stored.known().map_err(|_| "its weights are computed as the model runs, but must be constants")?;
        let Ending { activation, element } =
            if is_last { self.ending(true) } else { Ending { activation: Activation::NONE, element: None } };
        if let Some(own) = op.activation_mut() {
            *own = activation;
        }
        let sketch = self.sketch();
        let integers = weights.integers(sketch)?;
        if let (Some(element), Some(integers), Some(_)) = (element, &integers, &input.quantization)
            && let Some(constants) = with_integer_bias(sketch, input, integers, bias.as_ref())?
            && let Ok(result) = sketch.apply(
                with_ties_to_even(op.clone(), &element),
                &Vec::from_iter([input].into_iter().chain(&constants)),
                element,
            )
        {
            return Ok(result);
        }
        // Weights that are integers stay so in flash.
        let filters = match integers {
            Some(integers) => integers,
            None => weights
                .held
                .floats(sketch)
                .and_then(|floats| (weights.arrange)(sketch, &Operand::real(floats, weights.held.axes.clone())))?,
        };
        let mut operands = vec![sketch.convert(input, FLOAT)?, filters];
        if let Some(bias) = bias {
            let row = bias.floats(sketch).and_then(|floats| sketch.reshape(&floats, &[floats.elements()]))?;
            operands.push(sketch.broadcast(&row, &operands[1].shape()[..1])?);
        }
        sketch.apply(op, &Vec::from_iter(&operands), FLOAT)
    }

    pub(super) fn convolution(&mut self) -> Read<Operand> {
        let input = self.real(0)?;
        let held = self.required(1)?;
        let bias = self.held(2)?;
        let image = self.image(&input)?;
        let shape = held.shape();
        let groups = usize::try_from(self.node.integer("group", 1))
            .ok()
            .filter(|groups| (1..=image.shape()[3]).contains(groups));
        let (Some(groups), &[first, second, ..], true) =
            (groups, &shape[..], shape.len() == input.rank() && !shape.contains(&0))
        else {
            return Err(format!(
                "weights of shape {shape:?} and its groups do not suit an input of {:?}",
                input.shape()
            ));
        };
        self.node.check_agrees("kernel_shape", &shape[2..])?;
        let kernel = [shape[2..].iter().product::<usize>() / shape[shape.len() - 1], shape[shape.len() - 1]];
        let is_transposed = self.node.op == "ConvTranspose";
        let taps = kernel[0] * kernel[1];
        let channels = if is_transposed { second * groups } else { first };
        if bias.as_ref().is_some_and(|bias| bias.stored.elements() != channels) {
            return Err(format!("its bias does not have one number for each of {channels} channels"));
        }
        let arrange = |sketch: &mut Sketch, weights: &Operand| {
            let plain = weights.plain(sketch)?;
            if is_transposed {
                sketch.rearrange(
                    &plain,
                    &[groups, first / groups, second, taps],
                    &[0, 2, 3, 1],
                    &[channels, kernel[0], kernel[1], first / groups],
                )
            } else {
                sketch.rearrange(&plain, &[first, second, taps], &[0, 2, 1], &[first, kernel[0], kernel[1], second])
            }
        };
        let size = [image.shape()[1], image.shape()[2]];
        let activation = Activation::NONE;
        let (op, channel_axis) = if is_transposed {
            let (window, size) = self.transposed_window(input.rank(), size, kernel)?;
            (Op::TransposedConv { window, groups, size, activation }, (groups == 1).then_some(1))
        } else {
            (Op::Conv { window: self.window(input.rank(), size, kernel)?, groups, activation }, Some(0))
        };
        let result = self.weighted(op, &image, Weights { held, channel_axis, arrange: &arrange }, bias, true)?;
        self.image_as_operand(&Operand::real(result.clone(), input.axes), &result)
    }

    /// `left` times a matrix, or its transpose, plus a row.
    fn product(
        &mut self,
        left: &Value,
        right: Operand,
        is_transposed: bool,
        bias: Option<Operand>,
        is_last: bool,
    ) -> Read<Value> {
        let order = if is_transposed { [0, 1] } else { [1, 0] };
        let weights = Weights {
            held: right,
            channel_axis: Some(order[0]),
            arrange: &|sketch, weights| weights.arranged(sketch, &order),
        };
        self.weighted(Op::Dense { keep_dims: true, activation: Activation::NONE }, left, weights, bias, is_last)
    }

    /// A tensor of matrices as it is stored, if at most those are transposed, and whether they are.
    fn matrices(&mut self, operand: &Operand) -> Read<(Value, bool)> {
        let mut swapped = Vec::from_iter(0..operand.rank());
        swapped[operand.rank().saturating_sub(2)..].reverse();
        if operand.axes == swapped {
            Ok((operand.stored.clone(), true))
        } else {
            Ok((operand.plain(self.sketch())?, false))
        }
    }

    pub(super) fn matmul(&mut self) -> Read<Operand> {
        let a = self.real(0)?;
        let b = self.required(1)?;
        if b.stored.is_known() && b.rank() == 2 && a.rank() > 0 {
            // The rows may stay in any order.
            let axes: Vec<_> =
                a.axes.iter().copied().filter(|axis| axis + 1 < a.rank()).chain([a.rank() - 1]).collect();
            let rows = a.arranged(self.sketch(), &axes)?;
            return Ok(Operand::real(self.product(&rows, b, false, None, true)?, axes));
        }
        // A vector is a matrix of one row on the left, and of one column on the right.
        let (b, ranks) = (self.number(1)?, [a.rank(), b.rank()]);
        let a = a.extended(self.sketch(), 2)?;
        let b = if b.rank() == 1 { b.reshaped(self.sketch(), &[b.stored.elements(), 1])? } else { b };
        let left = self.matrices(&a)?;
        let right = self.matrices(&b)?;
        let result = self.compute(Op::MatMul { transposed: [left.1, right.1] }, &[left.0, right.0])?;
        let is_kept = |axis: &usize| (0..2).all(|side| ranks[side] != 1 || axis + 2 != result.rank() + side);
        let shape: Vec<_> = (0..result.rank()).filter(is_kept).map(|axis| result.shape()[axis]).collect();
        Ok(Operand::real(self.sketch().reshape(&result, &shape)?, (0..shape.len()).collect()))
    }

    pub(super) fn gemm(&mut self) -> Read<Operand> {
        let a = self.real(0)?;
        let b = self.required(1)?;
        let mut c = self.held(2)?;
        let [alpha, beta] = ["alpha", "beta"].map(|name| self.node.float(name, 1.0));
        let order = if self.node.flag("transA") { [1, 0] } else { [0, 1] };
        let is_transposed = self.node.flag("transB");
        let left = a.arranged(self.sketch(), &order)?;
        let units = b.shape().get(usize::from(!is_transposed)).copied();
        let is_row = |c: &mut Operand| {
            c.stored.is_known()
                && (c.stored.elements() == 1
                    || c.shape().last() == units.as_ref() && Some(c.stored.elements()) == units)
        };
        let bias = c.take_if(|c| alpha == 1.0 && beta == 1.0 && b.stored.is_known() && is_row(c));
        let is_last = alpha == 1.0 && c.is_none();
        let mut result = if b.stored.is_known() {
            self.product(&left, b, is_transposed, bias, is_last)?
        } else {
            let right = self.number(1)?.arranged(self.sketch(), &[0, 1])?;
            let element = if is_last { self.ending(false).element } else { None };
            self.compute_as(Op::MatMul { transposed: [false, is_transposed] }, &[left, right], element)?
        };
        let sketch = self.sketch();
        let times = |sketch: &mut Sketch, value: Value, factor: f32| match factor {
            1.0 => Ok(value),
            _ => sketch
                .filled(DType::Float32, &[], factor.into())
                .and_then(|factor| sketch.binary(BinaryKind::Mul, &value, &factor)),
        };
        result = times(sketch, result, alpha)?;
        if let Some(c) = c {
            let addend = c.in_onnx_layout(sketch).and_then(|c| times(sketch, c, beta))?;
            result = sketch.binary(BinaryKind::Add, &result, &addend)?;
        }
        Ok(Operand::real(result, vec![0, 1]))
    }
}
