//! The many ways that models move elements about, as reshapes, strided copies, gathers and joins.

use microrig_runtime::DType;

use super::fold::repeating;
use super::{Sketch, Value};
use crate::graph::{MAX_WINDOW, Op, strides};
use crate::import::Read;

/// The most operands that one step joins, since each is an argument on its stack.
const MAX_JOINED: usize = 64;

/// An axis that may count from the end.
pub(in crate::import) fn axis(axis: i64, rank: usize) -> Read<usize> {
    let counted = if axis < 0 { axis + rank as i64 } else { axis };
    let found = usize::try_from(counted).ok().filter(|axis| *axis < rank);
    found.ok_or_else(|| format!("there is no axis {axis} among {rank}"))
}

pub(in crate::import) fn axes(listed: &[i64], rank: usize) -> Read<Vec<usize>> {
    listed.iter().map(|each| axis(*each, rank)).collect()
}

/// A shape in which one size may be -1, for whatever is left.
pub(in crate::import) fn resolve(sizes: &[i64], elements: usize) -> Read<Vec<usize>> {
    let known =
        sizes.iter().filter(|size| **size != -1).fold(1usize, |count, size| count.saturating_mul(*size as usize));
    let size = |size: &i64| {
        if *size == -1 { elements.checked_div(known) } else { u32::try_from(*size).ok().map(|size| size as usize) }
    };
    sizes.iter().map(size).collect::<Option<_>>().ok_or_else(|| format!("{sizes:?} is not a shape"))
}

fn in_blocks(image: &Value, block: i64) -> Read<([usize; 4], usize)> {
    match image.shape().try_into() {
        Ok(shape) if (1..=32768).contains(&block) => Ok((shape, block as usize)),
        _ => Err("it needs an image of 4 axes, and a block size from 1 to 32,768".into()),
    }
}

/// Evenly spaced indices along an axis.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::import) struct Span {
    pub start: usize,
    pub step: isize,
    pub count: usize,
}

impl Span {
    pub fn run(start: usize, count: usize) -> Self {
        Self { start, step: 1, count }
    }

    /// Python's `start:end:step` on an axis of this size.
    pub fn between(start: Option<i64>, end: Option<i64>, step: i64, size: usize) -> Read<Self> {
        let size = size as i64;
        let back = i64::from(step < 0);
        let step =
            Some(step.clamp(-size - 1, size + 1)).filter(|step| *step != 0).ok_or("a slice's step cannot be 0")?;
        let held = |index: i64| (if index < 0 { index + size } else { index }).clamp(-back, size - back);
        let (first, last) = if step < 0 { (size - 1, -1) } else { (0, size) };
        let start = start.map_or(first, held);
        let end = end.map_or(last, held);
        let count = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        Ok(Self { start: start.max(0) as usize, step: step as isize, count })
    }
}

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy)]
pub(in crate::import) enum Border {
    /// Its mirror image, without the end itself.
    Reflect,
    /// Its mirror image, with the end twice.
    Symmetric,
    Edge,
    Wrap,
}

impl Sketch {
    pub fn reshape(&mut self, value: &Value, shape: &[usize]) -> Read<Value> {
        if value.shape() == shape {
            Ok(value.clone())
        } else {
            self.moved_by(Op::Reshape { shape: shape.into() }, value)
        }
    }

    pub fn moved_by(&mut self, op: Op, value: &Value) -> Read<Value> {
        self.apply(op, &[value], value.element())
    }

    /// Axis `k` of the result is axis `order[k]`. Moving axes of size 1 takes no copy.
    pub fn transpose(&mut self, value: &Value, order: &[usize]) -> Read<Value> {
        let op = Op::transpose(value.shape(), order)
            .ok_or_else(|| format!("{order:?} is not an order of {} axes", value.rank()))?;
        if value.elements() == 0 || order.iter().filter(|axis| value.shape()[**axis] != 1).is_sorted() {
            self.reshape(value, &Vec::from_iter(order.iter().map(|axis| value.shape()[*axis])))
        } else {
            self.moved_by(op, value)
        }
    }

    /// Splits a tensor's axes into `parts`, puts those in another order, and joins them into `shape`.
    pub fn rearrange(&mut self, value: &Value, parts: &[usize], order: &[usize], shape: &[usize]) -> Read<Value> {
        let split = self.reshape(value, parts)?;
        let moved = self.transpose(&split, order)?;
        self.reshape(&moved, shape)
    }

    pub fn space_to_depth(&mut self, image: &Value, block: i64) -> Read<Value> {
        let ([batch, height, width, depth], block) = in_blocks(image, block)?;
        let rows = height / block;
        let columns = width / block;
        self.rearrange(
            image,
            &[batch, rows, block, columns, block, depth],
            &[0, 1, 3, 2, 4, 5],
            &[batch, rows, columns, depth * block * block],
        )
    }

    /// Among the channels, the place in the block comes before the new channel, or after.
    pub fn depth_to_space(&mut self, image: &Value, block: i64, is_block_first: bool) -> Read<Value> {
        let ([batch, height, width, depth], block) = in_blocks(image, block)?;
        let shape = [batch, height * block, width * block, depth / block / block];
        if is_block_first {
            self.rearrange(image, &[batch, height, width, block, block, shape[3]], &[0, 1, 3, 2, 4, 5], &shape)
        } else {
            self.rearrange(image, &[batch, height, width, shape[3], block, block], &[0, 1, 4, 2, 5, 3], &shape)
        }
    }

    /// A span of each axis.
    pub fn slice(&mut self, value: &Value, spans: &[Span]) -> Read<Value> {
        let shape: Vec<_> = spans.iter().map(|span| span.count).collect();
        let is_inside = |(span, size): (&Span, &usize)| {
            let last = span.start as i128 + (span.count as i128 - 1) * span.step as i128;
            span.count == 0 || span.start < *size && (0..*size as i128).contains(&last)
        };
        if spans.len() != value.rank() || !spans.iter().zip(value.shape()).all(is_inside) {
            return Err(format!("a part of shape {shape:?} does not lie inside {}", value.tensor_type));
        }
        if shape.contains(&0) {
            return self.filled(value.dtype(), &shape, 0.0);
        }
        if spans.iter().zip(value.shape()).all(|(span, size)| span.count == *size && (span.step == 1 || *size == 1)) {
            return Ok(value.clone());
        }
        let pairs = spans.iter().zip(strides(value.shape()));
        let offset = pairs.clone().map(|(span, stride)| span.start * stride).sum();
        let strides = pairs.map(|(span, stride)| span.step * stride as isize).collect();
        self.moved_by(Op::StridedCopy { shape, offset, strides }, value)
    }

    /// A span of one axis.
    pub fn part(&mut self, value: &Value, axis: usize, span: Span) -> Read<Value> {
        let mut spans: Vec<_> = value.shape().iter().map(|size| Span::run(0, *size)).collect();
        *spans.get_mut(axis).ok_or_else(|| format!("{} has no axis {axis}", value.tensor_type))? = span;
        self.slice(value, &spans)
    }

    /// One index of an axis, which is then dropped.
    pub fn element_of(&mut self, value: &Value, axis: usize, index: usize) -> Read<Value> {
        let part = self.part(value, axis, Span::run(index, 1))?;
        self.reshape(&part, &[&value.shape()[..axis], &value.shape()[axis + 1..]].concat())
    }

    pub fn split(&mut self, value: &Value, axis: usize, sizes: &[usize]) -> Read<Vec<Value>> {
        if Some(&sizes.iter().sum()) != value.shape().get(axis) {
            return Err(format!("parts of {sizes:?} do not make up axis {axis} of {}", value.tensor_type));
        }
        let spans = sizes.iter().scan(0, |end, size| Some(Span::run(std::mem::replace(end, *end + size), *size)));
        spans.map(|span| self.part(value, axis, span)).collect()
    }

    pub fn concat(&mut self, values: &[Value], axis: usize) -> Read<Value> {
        let parts: Vec<_> = values.iter().filter(|value| value.elements() > 0).collect();
        match parts[..] {
            [] => values.first().cloned().ok_or_else(|| "it has nothing to join".into()),
            [only] => Ok(only.clone()),
            _ if parts.len() <= MAX_JOINED => self.apply(Op::Concat { axis }, &parts, parts[0].element()),
            _ => {
                let groups =
                    values.chunks(MAX_JOINED).map(|group| self.concat(group, axis)).collect::<Read<Vec<_>>>()?;
                self.concat(&groups, axis)
            }
        }
    }

    /// Joins tensors along a new axis.
    pub fn stack(&mut self, values: &[Value], axis: usize) -> Read<Value> {
        let mut lifted = |value: &Value| {
            let (before, after) = value.shape().split_at_checked(axis).ok_or("its operands differ in shape")?;
            self.reshape(value, &[before, &[1], after].concat())
        };
        let lifted = values.iter().map(&mut lifted).collect::<Read<Vec<_>>>()?;
        self.concat(&lifted, axis)
    }

    /// Known indices that are evenly spaced make a strided copy.
    pub fn gather(&mut self, value: &Value, axis: usize, indices: &Value) -> Read<Value> {
        let size = value.shape()[axis] as f64;
        if let Some(known) = &indices.value {
            if let Some(index) = known.values().find(|index| !(-size..size).contains(index) || index.fract() != 0.0) {
                return Err(format!("index {index} is outside axis {axis} of {}", value.tensor_type));
            }
            let listed = known.values().map(|index| index.rem_euclid(size) as isize);
            let start = listed.clone().next().unwrap_or(0);
            let step = listed.clone().nth(1).map_or(1, |second| second - start);
            if listed.enumerate().all(|(at, index)| index == start + at as isize * step) {
                let part = self.part(value, axis, Span { start: start as usize, step, count: indices.elements() })?;
                return self
                    .reshape(&part, &[&value.shape()[..axis], indices.shape(), &value.shape()[axis + 1..]].concat());
            }
        }
        self.apply(Op::Gather { axis }, &[value, indices], value.element())
    }

    /// An axis of `count` cells, each from the index that `source` gives for it.
    pub fn pick(&mut self, value: &Value, axis: usize, count: usize, source: impl Fn(usize) -> usize) -> Read<Value> {
        let indices = self.numbers(DType::Int32, &[count], (0..count).map(|at| source(at) as f64))?;
        self.gather(value, axis, &indices)
    }

    /// Interpolates an image, taking each row and column from the coordinate that `source` gives for its axis and index.
    pub fn resize(&mut self, image: &Value, size: [usize; 2], source: impl Fn(usize, usize) -> f32) -> Read<Value> {
        if image.rank() != 4 || image.elements() == 0 || size.iter().any(|size| *size > MAX_WINDOW) {
            return Err(format!("it cannot make {size:?} pixels from {}", image.tensor_type));
        }
        let last = |axis: usize| (image.shape()[1 + axis] - 1) as f32;
        let along = |axis: usize| (0..size[axis]).map(|at| source(axis, at).clamp(0.0, last(axis))).collect();
        self.reserve(&microrig_runtime::TensorType::new(DType::Float32, &[size[0] + size[1]]))?;
        self.apply_or_use_floats(Op::Resize { positions: [0, 1].map(along) }, &[image], image.element())
    }

    pub fn pad(&mut self, value: &Value, amounts: &[[usize; 2]], stored: f32) -> Read<Value> {
        let is_idle = amounts.len() == value.rank() && amounts.iter().all(|amounts| *amounts == [0; 2]);
        if is_idle {
            Ok(value.clone())
        } else {
            self.moved_by(Op::Pad { amounts: amounts.into(), value: stored }, value)
        }
    }

    pub fn extend(&mut self, value: &Value, amounts: &[[usize; 2]], border: Border) -> Read<Value> {
        if amounts.len() != value.rank() || value.elements() == 0 {
            return Err(format!("{} pairs of padding do not suit {}", amounts.len(), value.tensor_type));
        }
        amounts.iter().enumerate().try_fold(value.clone(), |value, (axis, [before, after])| {
            let size = value.shape()[axis] as i64;
            let folded = |at: i64, period: i64, last: i64| at.rem_euclid(period).min(last - at.rem_euclid(period));
            let source = |at: usize| match (at as i64 - *before as i64, border) {
                (at, Border::Reflect) => folded(at, (2 * size - 2).max(1), 2 * size - 2),
                (at, Border::Symmetric) => folded(at, 2 * size, 2 * size - 1),
                (at, Border::Edge) => at.clamp(0, size - 1),
                (at, Border::Wrap) => at.rem_euclid(size),
            } as usize;
            self.pick(&value, axis, before + size as usize + after, source)
        })
    }

    /// Repeats a tensor as NumPy would to combine it with one of this shape.
    pub fn broadcast(&mut self, value: &Value, shape: &[usize]) -> Read<Value> {
        let joint = crate::graph::broadcast(value.shape(), shape);
        let shape = joint.ok_or_else(|| format!("{} does not broadcast to {shape:?}", value.tensor_type))?;
        if shape.iter().fold(1usize, |count, size| count.saturating_mul(*size)) == value.elements() {
            return self.reshape(value, &shape);
        }
        self.moved_by(Op::StridedCopy { strides: repeating(value.shape(), shape.len()), shape, offset: 0 }, value)
    }

    pub fn tile(&mut self, value: &Value, times: &[usize]) -> Read<Value> {
        if times.len() != value.rank() {
            return Err(format!("{} counts do not suit {}", times.len(), value.tensor_type));
        }
        times.iter().enumerate().filter(|(_, times)| **times != 1).try_fold(value.clone(), |value, (axis, times)| {
            let (outer, inner) = value.shape().split_at(axis);
            let rows = self.reshape(&value, &[outer.iter().product(), 1, inner.iter().product()])?;
            let repeated = self.broadcast(&rows, &[*times, 1])?;
            self.reshape(&repeated, &[outer, &[inner[0] * times], &inner[1..]].concat())
        })
    }
}
