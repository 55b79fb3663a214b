//! Convolutions and products of matrices.

use microrig_runtime::DType;

use super::Layer;
use super::schema::{BatchMatMulOptions, ConvOptions, DenseOptions, DepthwiseOptions, TransposeConvOptions};
use crate::graph::{Activation, Op};
use crate::import::Read;
use crate::import::sketch::Value;

/// The number of `int32` among the file's types.
const INT32: i8 = 2;

impl Layer<'_, '_> {
    /// An operand with its first axis swapped for the one that its scales lie along, and the order that swaps them.
    pub(super) fn with_channels_first(&mut self, position: usize, axis: usize) -> Read<(Value, Vec<usize>)> {
        let stated = self.stated(position)?;
        let stored = if stated.data.is_empty() {
            self.operand(position)?
        } else {
            Value::constant(&stated.name, self.importer.read(stated)?, stated.element(axis)?)
        };
        if axis >= stored.rank() {
            return Err(format!("its weights `{}` must have {} axes", stated.name, axis + 1));
        }
        let mut order: Vec<_> = (0..stored.rank()).collect();
        order.swap(0, axis);
        Ok((self.sketch().transpose(&stored, &order)?, order))
    }

    /// Adds a layer with weights. The type of its bias sets that of its sums, so with `has_narrow_sums` one is made up.
    fn weighted(
        &mut self,
        op: Op,
        input: &Value,
        weights: &Value,
        mut bias: Option<Value>,
        has_narrow_sums: bool,
    ) -> Read<Value> {
        if bias.is_none() && has_narrow_sums && input.dtype() == DType::Int16 {
            bias = Some(self.sketch().filled(DType::Int32, &weights.shape()[..weights.rank().min(1)], 0.0)?);
        }
        let operands = Vec::from_iter([input, weights].into_iter().chain(&bias));
        let element = self.element()?;
        self.sketch().apply(op, &operands, element)
    }

    pub(super) fn convolution(&mut self) -> Read<Value> {
        let image = self.operand(0)?;
        let is_depthwise = self.operator.name == "DEPTHWISE_CONV_2D";
        // Depthwise weights are stored as `[1, height, width, outputs]`.
        let weights = if is_depthwise { self.with_channels_first(1, 3)?.0 } else { self.operand(1)? };
        let &[_, rows, columns, depth] = weights.shape() else { return Err("its weights must have 4 axes".into()) };
        let (window, activation, has_narrow_sums) = if is_depthwise {
            use DepthwiseOptions::{Activation, DilationH, DilationW, Padding, StrideH, StrideW};
            if depth != 1 {
                return Err("the first axis of its weights must have a size of 1".into());
            }
            let dilation = self.pair([DilationH, DilationW], 1)?;
            let window = self.window([Padding, StrideH, StrideW], dilation, image.shape(), [rows, columns])?;
            (window, self.activation(Activation)?, false)
        } else {
            use ConvOptions::{Activation, DilationH, DilationW, Padding, QuantizedBiasType, StrideH, StrideW};
            let dilation = self.pair([DilationH, DilationW], 1)?;
            let window = self.window([Padding, StrideH, StrideW], dilation, image.shape(), [rows, columns])?;
            (window, self.activation(Activation)?, self.options.scalar(QuantizedBiasType, 0i8)? == INT32)
        };
        let groups = image.shape().last().map_or(1, |channels| (channels / depth.max(1)).max(1));
        let bias = self.optional(2)?;
        self.weighted(Op::Conv { window, groups, activation }, &image, &weights, bias, has_narrow_sums)
    }

    pub(super) fn transposed_convolution(&mut self) -> Read<Value> {
        let shape = self.operand(0)?.sizes()?;
        let weights = self.operand(1)?;
        let image = self.operand(2)?;
        let (&[_, height, width, _], &[_, rows, columns, _]) = (&shape[..], weights.shape()) else {
            return Err("its weights and its result must have 4 axes".into());
        };
        let fields = [TransposeConvOptions::Padding, TransposeConvOptions::StrideH, TransposeConvOptions::StrideW];
        let window = self.window(fields, [1, 1], &shape, [rows, columns])?;
        let activation = self.activation(TransposeConvOptions::Activation)?;
        let mut bias = self.optional(3)?;
        if let Some(narrow) = bias.take_if(|bias| bias.dtype() == DType::Int16) {
            bias = Some(self.sketch().combine(&[&narrow], DType::Int64, |value| value[0])?);
        }
        self.weighted(
            Op::TransposedConv { window, groups: 1, size: [height, width], activation },
            &image,
            &weights,
            bias,
            false,
        )
    }

    pub(super) fn dense(&mut self) -> Read<Value> {
        if self.options.has(DenseOptions::QuantSpec) {
            return Err("its option `quant_spec` is not supported; convert the model without it".into());
        }
        if self.flag(DenseOptions::WeightsFormat)? {
            return Err("shuffled weights are not supported; convert the model without them".into());
        }
        let input = self.operand(0)?;
        let weights = self.operand(1)?;
        let bias = self.optional(2)?;
        let keep_dims = self.flag(DenseOptions::KeepNumDims)?;
        let activation = self.activation(DenseOptions::Activation)?;
        // The converter writes a product of two computed matrices so too.
        if !weights.is_known() && bias.is_none() && activation == Activation::NONE && weights.rank() == 2 {
            let depth = weights.shape()[1];
            let rows =
                if keep_dims { input } else { self.sketch().reshape(&input, &[input.elements() / depth, depth])? };
            let element = self.element()?;
            return self.sketch().apply(Op::MatMul { transposed: [false, true] }, &[&rows, &weights], element);
        }
        self.weighted(
            Op::Dense { keep_dims, activation },
            &input,
            &weights,
            bias,
            self.options.scalar(DenseOptions::QuantizedBiasType, 0i8)? == INT32,
        )
    }

    pub(super) fn matmul(&mut self) -> Read<Value> {
        let a = self.operand(0)?;
        let b = self.operand(1)?;
        let transposed = [self.flag(BatchMatMulOptions::AdjX)?, self.flag(BatchMatMulOptions::AdjY)?];
        if b.is_known() && b.rank() == 2 && !transposed[0] {
            let weights = self.sketch().transpose(&b, if transposed[1] { &[0, 1] } else { &[1, 0] })?;
            if b.quantization.as_ref().is_none_or(|own| own.scales.len() == 1) {
                return self.weighted(
                    Op::Dense { keep_dims: true, activation: Activation::NONE },
                    &a,
                    &weights,
                    None,
                    false,
                );
            }
        }
        let element = self.element()?;
        self.sketch().apply_or_use_floats(Op::MatMul { transposed }, &[&a, &b], element)
    }
}
