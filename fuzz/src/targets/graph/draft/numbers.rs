//! The numbers in a random model: data, weights, scales and zero points.

use microrig_compiler::graph::{Activation, Element, Quantization, limits};
use microrig_runtime::{Array, DType};
use microrig_sim::support::Random;

use super::{Draft, Feature};

const SPECIAL_FLOATS: &[f64] = &[f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0, 1e-40];

pub(in crate::targets::graph) fn array(dtype: DType, shape: &[usize], element: impl FnMut(usize) -> f64) -> Array {
    Array::from_values(dtype, shape, (0..shape.iter().product()).map(element)).expect("the count is the shape's own")
}

fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// The same weights with some whole filters, and some inputs of every filter, at their zero point.
fn pruned(weights: &Array, zero: i32, stream: &mut Random) -> Array {
    let shape = weights.shape();
    let elements = weights.tensor_type().elements();
    let [filters, inputs] = [shape[0], shape[shape.len() - 1]].map(|count| {
        let share = stream.below(4);
        (0..count).map(|_| stream.below(4) < share).collect::<Vec<_>>()
    });
    let is_dead = |at: usize| filters[at / (elements / filters.len())] || inputs[at % inputs.len()];
    array(weights.dtype(), shape, |at| if is_dead(at) { zero.into() } else { weights.value(at) })
}

impl Draft<'_, '_> {
    /// Mostly even noise; or only extremes, or a narrow band, or mostly zeros.
    fn noise(&mut self, dtype: DType, shape: &[usize], magnitude: f64) -> Array {
        let pattern = self.dice.within(0..=9);
        let mut stream = self.dice.stream();
        let centre = stream.signed_unit();
        let middle = if dtype == DType::Uint8 { 128.0 } else { 0.0 };
        array(dtype, shape, |_| {
            let unit = match (pattern, stream.signed_unit()) {
                (7, unit) => unit.signum(),
                (8, unit) => centre + unit / 32.0,
                (9, _) if stream.below(4) > 0 => 0.0,
                (_, unit) => unit,
            };
            if dtype.is_float() { unit * magnitude } else { (unit * magnitude).round() + middle }
        })
    }

    /// The value of an input, or of a constant that is not a weight.
    pub fn data(&mut self, dtype: DType, shape: &[usize]) -> Array {
        if !dtype.is_float() {
            return self.noise(dtype, shape, f64::from(1 << (8 * dtype.bytes().min(2) - 1)));
        }
        let exponent = if self.sometimes(Feature::AwkwardScales, 4) { self.dice.signed(-20..=20) } else { 2 };
        let plain = self.noise(dtype, shape, power_of_two(exponent).into());
        if !self.sometimes(Feature::NonFiniteFloats, 8) {
            return plain;
        }
        let mut stream = self.dice.stream();
        array(dtype, shape, |at| if stream.below(16) == 0 { stream.pick(SPECIAL_FLOATS) } else { plain.value(at) })
    }

    /// The real numbers that a tensor stands for.
    pub fn real(&self, tensor: usize) -> Array {
        let value = self.value(tensor);
        let Some(Quantization { scales, zero_point, .. }) = self.quantization(tensor) else { return value.clone() };
        let run = value.tensor_type().elements() / scales.len();
        array(DType::Float32, value.shape(), |at| {
            (value.value(at) - f64::from(zero_point)) * f64::from(scales[at / run])
        })
    }

    /// Adds weights of this shape for an input, and perhaps a bias. It gives the three as operands and as real numbers.
    pub fn weights_for(&mut self, input: usize, shape: &[usize]) -> (Vec<usize>, Vec<Array>) {
        let channels = shape[0];
        let terms = shape[1..].iter().product::<usize>();
        let has_bias = self.has(Feature::Biases) && !self.dice.one_in(4);
        let mut stream = self.dice.stream();
        let own = self.value(input).dtype();
        let (weights_type, bias_type) = match own {
            DType::Float32 => (if self.sometimes(Feature::MixedTypes, 6) { DType::Int8 } else { own }, own),
            DType::Int16 => {
                (self.dice.pick(&[DType::Int8, DType::Int8, own]), self.dice.pick(&[DType::Int64, DType::Int32]))
            }
            _ => (if own == DType::Uint8 { own } else { DType::Int8 }, DType::Int32),
        };
        let mut scales = vec![self.any_scale() / 4.0];
        if self.sometimes(Feature::PerChannelWeights, 2) {
            scales = (0..channels).map(|_| scales[0] * (0.6 + 0.4 * stream.signed_unit()) as f32).collect();
            // Converters give a pruned channel a tiny scale, or none.
            if channels > 1 && self.sometimes(Feature::AwkwardScales, 4) {
                scales[stream.below(channels)] *= self.dice.pick(&[0.0, 1e-3, 1e-7, 1e-12]);
            }
        }
        let mut quantization = Quantization::per_channel(scales.clone());
        let is_offset = weights_type != DType::Int16
            && self.sometimes(Feature::OffsetWeights, if own == DType::Uint8 { 1 } else { 8 });
        quantization.zero_point =
            if weights_type == DType::Uint8 { 128 } else { 0 } + if is_offset { self.dice.signed(-40..=40) } else { 0 };
        // A sum of 32 bits has no room for many products of 16 bits with 8.
        let most =
            if own == DType::Int16 && bias_type == DType::Int32 { 60_000.0 / terms as f64 - 40.0 } else { 128.0 };
        let magnitude = if weights_type.is_float() {
            1.0
        } else {
            self.dice.pick(&[127.0, 127.0, 128.0, 16.0, 1.5f64]).min(most.max(0.0))
        };
        let mut weights = self.noise(weights_type, shape, magnitude);
        if self.is_pruned || self.sometimes(Feature::PrunedWeights, 6) {
            weights = pruned(&weights, quantization.zero_point * i32::from(!weights_type.is_float()), &mut stream);
        }
        if self.has_four_bits {
            let lowest = if weights_type == DType::Uint8 { 120.0 } else { -8.0 };
            weights = array(weights_type, shape, |at| lowest + weights.value(at).rem_euclid(16.0));
            quantization.has_four_bits = true;
        }
        let weights = self.constant(weights, (!weights_type.is_float()).then_some(quantization));
        let mut operands = vec![input, weights];
        let mut reals = vec![self.real(input), self.real(weights)];
        if has_bias {
            let steps = if own == DType::Int16 { 256.0 } else { 1.0 };
            let typical_sum = if own.is_float() { 1.0 } else { 40.0 * steps * magnitude * (terms as f64).sqrt() };
            let bias = array(bias_type, &[channels], |_| stream.signed_unit() * typical_sum);
            let scale = self.quantization(input).map_or(1.0, |source| f64::from(source.scales[0]));
            reals.push(array(DType::Float32, &[channels], |at| {
                bias.value(at) * scale * f64::from(scales[at % scales.len()])
            }));
            operands.push(self.constant(bias, None));
        }
        (operands, reals)
    }

    fn any_scale(&mut self) -> f32 {
        let exponents = if self.sometimes(Feature::AwkwardScales, 6) { -20..=8 } else { -8..=-3 };
        let scale = power_of_two(self.dice.signed(exponents)) * (1.5 + self.dice.stream().signed_unit() as f32 / 2.0);
        self.near_power_of_two_sometimes(scale)
    }

    /// Powers of two make ties to round, and their neighbours make multipliers that carry.
    fn near_power_of_two_sometimes(&mut self, scale: f32) -> f32 {
        if !self.sometimes(Feature::AwkwardScales, 3) {
            return scale;
        }
        let power = f32::from_bits(scale.to_bits() & 0x7f80_0000) * 2.0;
        self.dice.pick(&[power, power, power.next_down(), power.next_up(), power * 0.75])
    }

    fn extreme_zero_point(&mut self) -> Option<i32> {
        self.sometimes(Feature::ExtremeZeroPoints, 3).then(|| self.dice.pick(&[-128, 127, 0, -127, 126, -1, 1]))
    }

    pub fn any_quantization(&mut self) -> Quantization {
        let zero_point = self.extreme_zero_point().unwrap_or_else(|| self.dice.signed(-100..=100));
        Quantization::per_tensor(self.any_scale(), zero_point)
    }

    /// Any meaning for a type's elements.
    pub fn any_element(&mut self, dtype: DType) -> Element {
        if dtype.is_float() {
            return Element::plain(dtype);
        }
        let Quantization { scales, zero_point, .. } = self.any_quantization();
        match dtype {
            DType::Int16 => Element::quantized(dtype, scales[0] / 256.0, 0),
            _ => Element::quantized(dtype, scales[0], zero_point + 128 + limits(dtype)[0]),
        }
    }

    /// Elements of a type that cover most of these real numbers, or now and then are like an operand's.
    pub fn element_for(&mut self, dtype: DType, reals: &Array, own: &Element) -> Element {
        let like = if own.dtype == dtype && dtype != DType::Int16 { own.quantization.as_ref() } else { None };
        let Quantization { scales, zero_point, .. } = self.quantization_for(reals, like);
        match dtype {
            _ if like.is_some_and(|like| like.scales == scales) => own.clone(),
            DType::Int16 => Element::quantized(dtype, scales[0] * (128 + zero_point.abs()) as f32 / 32768.0, 0),
            _ => Element::quantized(dtype, scales[0], zero_point.min(127) + 128 + limits(dtype)[0]),
        }
    }

    /// A quantization to `int8` that covers most of these real numbers, or now and then the operand's own.
    fn quantization_for(&mut self, reals: &Array, own: Option<&Quantization>) -> Quantization {
        let finite = reals.values().filter(|real| real.is_finite());
        let (low, high) = finite.fold((0.0f64, 0.0f64), |(low, high), real| (low.min(real), high.max(real)));
        let span = high - low;
        if let Some(own) = own.filter(|own| (16.0..512.0).contains(&(span / f64::from(own.scales[0]))))
            && self.dice.one_in(4)
        {
            return own.clone();
        }
        if span < 1e-25 {
            return self.any_quantization();
        }
        // Too narrow a range saturates some values. Too wide a one leaves room beyond an activation's bounds.
        let scale =
            self.near_power_of_two_sometimes((span / 255.0) as f32) * self.dice.pick(&[1.0, 1.0, 0.6, 1.3, 2.5]);
        let centred = (-0.5 - (low + high) / 2.0 / f64::from(scale)).round().clamp(-128.0, 127.0) as i32;
        Quantization::per_tensor(scale, self.extreme_zero_point().unwrap_or(centred))
    }

    /// Nudges a scale so that one of these real numbers lies half way between two steps, as chance never has it.
    pub fn make_tie(&mut self, quantization: &mut Quantization, reals: &Array) {
        let real = reals.value(self.dice.within(0..=reals.tensor_type().elements() - 1)).abs() as f32;
        let steps = (real / quantization.scales[0]).floor() + 0.5;
        if (2.0..256.0).contains(&steps) {
            quantization.scales[0] = real / steps;
        }
    }

    pub fn bounds(&mut self) -> Activation {
        let min = self.dice.within(0..=20) as f32 * -0.3;
        let max = self.dice.within(0..=20) as f32 * 0.3;
        let others = [(-1.0, 1.0), (min, max), (f32::NEG_INFINITY, max), (max / 8.0, max)]
            .map(|(min, max)| Activation { min, max });
        self.dice.pick(&[&[Activation::RELU, Activation::RELU6].repeat(2), &others[..]].concat())
    }

    pub fn activation(&mut self) -> Activation {
        if self.sometimes(Feature::Activations, 2) { self.bounds() } else { Activation::NONE }
    }
}
