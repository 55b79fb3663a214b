//! Works out the operators that models apply to constants and shapes. Any other is left to the device.

use microrig_runtime::{Array, DType, TensorType};

use super::{Sketch, Value};
use crate::graph::{Activation, BinaryKind, Element, Function, MAX_RANK, Op, Relation, Tensor, infer_shape, strides};
use crate::import::Read;

/// Each position that a strided copy reads, in order.
fn positions(shape: &[usize], offset: usize, steps: Vec<isize>) -> impl Iterator<Item = usize> {
    let (mut index, mut position) = (vec![0; shape.len()], offset as isize);
    (0..shape.iter().product()).map(move |_: usize| {
        let current = position as usize;
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            if index[axis] < shape[axis] {
                position += steps[axis];
                break;
            }
            position -= steps[axis] * (std::mem::take(&mut index[axis]) - 1) as isize;
        }
        current
    })
}

/// The strides that repeat a tensor over a shape that it broadcasts to.
pub(super) fn repeating(own: &[usize], rank: usize) -> Vec<isize> {
    let steps = strides(own).into_iter().zip(own).map(|(stride, size)| if *size == 1 { 0 } else { stride as isize });
    std::iter::repeat_n(0, rank - own.len()).chain(steps).collect()
}

fn arithmetic(kind: BinaryKind, is_integer: bool) -> Option<fn(f64, f64) -> f64> {
    Some(match kind {
        BinaryKind::Add => |a, b| a + b,
        BinaryKind::Sub => |a, b| a - b,
        BinaryKind::Mul => |a, b| a * b,
        BinaryKind::Div if is_integer => |a, b| (a / b).trunc(),
        BinaryKind::Div => |a, b| a / b,
        BinaryKind::Max => f64::max,
        BinaryKind::Min => f64::min,
        BinaryKind::Pow => f64::powf,
        BinaryKind::SquaredDifference | BinaryKind::Prelu => return None,
    })
}

fn function_of(function: Function) -> Option<fn(f64) -> f64> {
    Some(match function {
        Function::Abs => f64::abs,
        Function::Neg => |x| -x,
        Function::Sqrt => f64::sqrt,
        Function::Rsqrt => |x| 1.0 / x.sqrt(),
        Function::Exp => f64::exp,
        Function::Log => f64::ln,
        Function::Tanh => f64::tanh,
        Function::Logistic => |x| 1.0 / (1.0 + (-x).exp()),
        Function::Floor => f64::floor,
        Function::Ceil => f64::ceil,
        Function::Round => f64::round_ties_even,
        _ => return None,
    })
}

impl Sketch {
    /// Counts a new constant against the limit, before it is made.
    pub fn reserve(&mut self, tensor_type: &TensorType) -> Read<()> {
        let sizes = tensor_type.shape.iter().map(|size| *size.max(&1));
        let bytes = sizes.fold(tensor_type.dtype.bytes(), usize::saturating_mul);
        let is_sane = tensor_type.shape.len() <= MAX_RANK && bytes <= TensorType::MAX_BYTES;
        self.fold_budget = self.fold_budget.checked_sub(bytes).filter(|_| is_sane).ok_or_else(|| {
            format!("it makes a constant of {tensor_type}, which is past the limit; store that in the model instead")
        })?;
        Ok(())
    }

    /// Raises the limit for a constant that has been read, perhaps from another file.
    pub fn raise_limit_by(&mut self, bytes: usize) -> Read<()> {
        self.read_bytes += bytes;
        self.fold_budget += bytes * super::FOLD_GROWTH;
        Some(())
            .filter(|()| self.read_bytes <= TensorType::MAX_BYTES)
            .ok_or_else(|| "the constants together are past the limit of 1 GiB".into())
    }

    /// A constant of these numbers, of which it takes as many as its shape has.
    pub fn numbers(&mut self, dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Read<Value> {
        let tensor_type = TensorType::new(dtype, shape);
        self.reserve(&tensor_type)?;
        let array = Array::from_values(dtype, shape, values.into_iter().take(tensor_type.elements()));
        Ok(Value::plain(&format!("{} (constant)", self.layer), array.map_err(|error| error.to_string())?))
    }

    pub fn filled(&mut self, dtype: DType, shape: &[usize], value: f64) -> Read<Value> {
        self.numbers(dtype, shape, std::iter::repeat(value))
    }

    pub fn list(&mut self, dtype: DType, values: &[usize]) -> Read<Value> {
        self.numbers(dtype, &[values.len()], values.iter().map(|value| *value as f64))
    }

    /// From a start up to a limit in steps, all three being constants.
    pub fn range(&mut self, bounds: [&Value; 3]) -> Read<Value> {
        let (start, limit, step) = (bounds[0].scalar()?, bounds[1].scalar()?, bounds[2].scalar()?);
        let count = ((limit - start) / step).ceil() as usize;
        self.numbers(bounds[0].dtype(), &[count], (0u32..).map(|index| start + f64::from(index) * step))
    }

    /// A function of the elements of constants that are broadcast together.
    pub fn combine(&mut self, operands: &[&Value], dtype: DType, function: impl Fn(&[f64]) -> f64) -> Read<Value> {
        let pair = Op::Binary { kind: BinaryKind::Add, activation: Activation::NONE };
        let mut whole = Tensor::clone(operands[0]);
        for operand in operands {
            whole.tensor_type.shape = infer_shape(&pair, &[&whole, operand])?;
        }
        let shape = whole.shape();
        let source = |operand: &&Value| {
            let array = operand.value.clone().ok_or_else(|| operand.known().err().unwrap_or_default())?;
            Ok(positions(shape, 0, repeating(operand.shape(), shape.len())).map(move |position| array.value(position)))
        };
        self.reserve(&TensorType::new(dtype, shape))?;
        let (mut sources, mut arguments) = (operands.iter().map(source).collect::<Read<Vec<_>>>()?, Vec::new());
        let next = || {
            arguments.clear();
            arguments.extend(sources.iter_mut().filter_map(Iterator::next));
            function(&arguments)
        };
        self.numbers(dtype, shape, std::iter::repeat_with(next))
    }

    /// The product of all of a constant's elements, as shapes are multiplied out.
    pub fn product(&mut self, value: &Value, keep_dims: bool) -> Read<Value> {
        let factors = Some(value.known()?).filter(|_| value.rank() <= 1).ok_or("it can only multiply out a shape")?;
        self.filled(value.dtype(), &vec![1; if keep_dims { value.rank() } else { 0 }], factors.values().product())
    }

    pub(super) fn fold(&mut self, op: &Op, operands: &[&Value], element: &Element) -> Read<Option<Value>> {
        let Some(arrays) = operands.iter().map(|operand| operand.value.as_deref()).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let are_plain = element.quantization.is_none() && operands.iter().all(|operand| operand.quantization.is_none());
        let (shape, dtype) =
            (infer_shape(op, &Vec::from_iter(operands.iter().map(|operand| &***operand)))?, element.dtype);
        let folded = match *op {
            Op::Binary { kind, activation: Activation::NONE } if are_plain => match arithmetic(kind, !dtype.is_float())
            {
                Some(function) => self.combine(operands, dtype, |pair| function(pair[0], pair[1]))?,
                None => return Ok(None),
            },
            Op::Compare(relation) => self.combine(operands, dtype, |pair| match relation {
                Relation::Less => (pair[0] < pair[1]).into(),
                Relation::LessOrEqual => (pair[0] <= pair[1]).into(),
                Relation::Equal => (pair[0] == pair[1]).into(),
            })?,
            Op::Select => self.combine(operands, dtype, |three| if three[0] != 0.0 { three[1] } else { three[2] })?,
            Op::Map(Function::Convert) => {
                let (source, run) = (operands[0], shape.iter().skip(1).product::<usize>());
                let real =
                    |(at, x): (usize, f64)| (x - f64::from(source.zero_point())) * f64::from(source.scale(at / run));
                let stored = |real: f64| match &element.quantization {
                    Some(own) => f64::from((real as f32 / own.scales[0]).round_ties_even()) + f64::from(own.zero_point),
                    None => real,
                };
                self.numbers(dtype, &shape, arrays[0].values().enumerate().map(real).map(stored))?
            }
            Op::Map(Function::Clamp(Activation { min, max })) if are_plain => {
                self.numbers(dtype, &shape, arrays[0].values().map(|x| x.max(min.into()).min(max.into())))?
            }
            Op::Map(function) if are_plain => match function_of(function) {
                Some(function) => self.numbers(dtype, &shape, arrays[0].values().map(function))?,
                None => return Ok(None),
            },
            _ if arrays[0].dtype() == dtype => match self.moved(op, &arrays, &shape)? {
                Some(array) => return Ok(Some(Value::constant(&operands[0].name, array, element.clone()))),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let name = if operands.len() == 1 { &operands[0].name } else { &folded.name };
        Ok(folded.value.clone().map(|array| Value::constant(name, array, element.clone())))
    }

    /// The result of an operator that only moves elements.
    fn moved(&mut self, op: &Op, arrays: &[&Array], shape: &[usize]) -> Read<Option<Array>> {
        let (source, tensor_type) = (arrays[0], TensorType::new(arrays[0].dtype(), shape));
        let moves = matches!(op, Op::Reshape { .. } | Op::StridedCopy { .. } | Op::Gather { .. } | Op::Concat { .. });
        if !moves || matches!(op, Op::Concat { .. }) && arrays.iter().any(|array| array.dtype() != source.dtype()) {
            return Ok(None);
        }
        self.reserve(&tensor_type)?;
        let (size, mut bytes) = (source.dtype().bytes(), Vec::with_capacity(tensor_type.bytes()));
        let outer = |axis: usize| source.shape()[..axis].iter().product::<usize>();
        match op {
            _ if tensor_type.elements() == 0 => {}
            Op::StridedCopy { offset, strides, .. } => positions(shape, *offset, strides.clone())
                .for_each(|position| bytes.extend_from_slice(&source.bytes()[position * size..][..size])),
            Op::Gather { axis } => {
                let (count, run) = (source.shape()[*axis], strides(source.shape())[*axis] * size);
                for block in source.bytes().chunks((count * run).max(1)) {
                    let starts = arrays[1].values().map(|index| (index as i64).rem_euclid(count as i64) as usize * run);
                    starts.for_each(|start| bytes.extend_from_slice(&block[start..][..run]));
                }
            }
            Op::Concat { axis } => {
                for (block, array) in (0..outer(*axis)).flat_map(|block| arrays.iter().map(move |array| (block, array)))
                {
                    let run = array.bytes().len() / outer(*axis);
                    bytes.extend_from_slice(&array.bytes()[block * run..][..run]);
                }
            }
            _ => bytes.extend_from_slice(source.bytes()),
        }
        Array::from_bytes(tensor_type, bytes).map(Some).map_err(|error| error.to_string())
    }
}
