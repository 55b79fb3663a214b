//! The operators that only move elements, and resizing.

use super::Layer;
use super::schema::{
    BilinearOptions, BlockOptions, ConcatenationOptions, GatherOptions, ListOptions, MirrorPadOptions, NearestOptions,
    PackOptions, SplitOptions, StridedSliceOptions,
};
use crate::graph::Op;
use crate::import::Read;
use crate::import::sketch::{Border, Span, Value, axes, axis, resolve};

fn pairs(amounts: &Value) -> Read<Vec<[usize; 2]>> {
    let sizes =
        Some(amounts.sizes()?).filter(|sizes| sizes.len() % 2 == 0).ok_or("its padding must be pairs of sizes")?;
    Ok(sizes.as_chunks().0.to_vec())
}

impl Layer<'_, '_> {
    pub(super) fn movement(&mut self) -> Read<Value> {
        let input = self.operand(0)?;
        match self.operator.name.as_str() {
            "RESHAPE" | "SQUEEZE" | "EXPAND_DIMS" => {
                // A reshape moves no integer, even if the file gives its result another scale.
                let shape = self.new_shape(&input)?;
                let element = self.element()?;
                self.sketch().apply(Op::Reshape { shape }, &[&input], element)
            }
            "CONCATENATION" | "PACK" => self.join(),
            "STRIDED_SLICE" => self.strided_slice(&input),
            "SPACE_TO_DEPTH" => {
                self.integer(BlockOptions::BlockSize).and_then(|block| self.sketch().space_to_depth(&input, block))
            }
            "DEPTH_TO_SPACE" => self
                .integer(BlockOptions::BlockSize)
                .and_then(|block| self.sketch().depth_to_space(&input, block, true)),
            "SPACE_TO_BATCH_ND" | "BATCH_TO_SPACE_ND" => self.batch_and_space(&input),
            "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR" => self.resize(&input),
            _ => self.move_by_list(&input),
        }
    }

    /// Those whose second operand says what to do.
    fn move_by_list(&mut self, input: &Value) -> Read<Value> {
        let list = self.operand(1)?;
        let third = self.optional(2)?;
        let sketch = &mut self.importer.sketch;
        let options = self.options;
        match self.operator.name.as_str() {
            "TRANSPOSE" => sketch.transpose(input, &axes(&list.integers()?, input.rank())?),
            "PAD" | "PADV2" => {
                let stored = match third {
                    Some(value) if value.quantization.is_some() && !value.is_stored_like(input) => {
                        return Err(format!("`{}` must have the scale of what it pads", value.name));
                    }
                    Some(value) => value.fill_value()?,
                    None => input.zero_point() as f32,
                };
                sketch.pad(input, &pairs(&list)?, stored)
            }
            "MIRROR_PAD" => match options.scalar(MirrorPadOptions::Mode, 0i8)? {
                0 => sketch.extend(input, &pairs(&list)?, Border::Reflect),
                1 => sketch.extend(input, &pairs(&list)?, Border::Symmetric),
                other => Err(format!("there is no mode number {other}")),
            },
            "GATHER" if options.scalar(GatherOptions::BatchDims, 0i32)? != 0 => {
                Err("batch_dims is not supported; gather from each batch apart".into())
            }
            "GATHER" => {
                sketch.gather(input, axis(options.scalar(GatherOptions::Axis, 0i32)?.into(), input.rank())?, &list)
            }
            "EMBEDDING_LOOKUP" => sketch.gather(&list, axis(0, list.rank())?, input),
            "TILE" => sketch.tile(input, &list.sizes()?),
            "BROADCAST_TO" => sketch.broadcast(input, &list.sizes()?),
            "REVERSE_V2" => {
                let reversed = axes(&list.integers()?, input.rank())?;
                let span = |(axis, size): (usize, &usize)| {
                    Span::between(None, None, if reversed.contains(&axis) { -1 } else { 1 }, *size)
                };
                sketch.slice(input, &input.shape().iter().enumerate().map(span).collect::<Read<Vec<_>>>()?)
            }
            "SLICE" => {
                let starts = list.sizes()?;
                let counts = third.ok_or("it lacks operand 2")?.integers()?;
                let span = |((start, count), size): ((usize, i64), &usize)| {
                    Span::run(start, if count == -1 { size.saturating_sub(start) } else { count as u32 as usize })
                };
                sketch.slice(input, &Vec::from_iter(starts.into_iter().zip(counts).zip(input.shape()).map(span)))
            }
            _ => Err("it is not supported".into()),
        }
    }

    fn new_shape(&mut self, input: &Value) -> Read<Vec<usize>> {
        let listed: Vec<i64> = self.options.scalars::<i32>(ListOptions::List)?.take(64).map(i64::from).collect();
        let mut shape = input.shape().to_vec();
        match self.operator.name.as_str() {
            "SQUEEZE" => {
                let axes = axes(&listed, shape.len())?;
                let is_dropped = |at: usize| if axes.is_empty() { shape[at] == 1 } else { axes.contains(&at) };
                Ok((0..shape.len()).filter(|at| !is_dropped(*at)).map(|at| shape[at]).collect())
            }
            "EXPAND_DIMS" => {
                shape.insert(axis(self.operand(1)?.scalar()? as i64, shape.len() + 1)?, 1);
                Ok(shape)
            }
            _ => {
                let sizes = match self.optional(1)? {
                    Some(sizes) => sizes.integers()?,
                    // Old files write a scalar's shape as [0].
                    None if self.options.has(ListOptions::List) => {
                        listed.into_iter().filter(|size| *size != 0).collect()
                    }
                    None => self.result()?.shape.iter().copied().map(i64::from).collect(),
                };
                resolve(&sizes, input.elements())
            }
        }
    }

    fn join(&mut self) -> Read<Value> {
        let operands = self.operands()?;
        let element = self.element()?;
        let parts =
            operands.iter().map(|part| self.importer.conform(part, element.clone())).collect::<Read<Vec<_>>>()?;
        if self.operator.name == "PACK" {
            self.check_count(PackOptions::Count, parts.len())?;
            let axis = axis(self.integer(PackOptions::Axis)?, parts[0].rank() + 1)?;
            return self.sketch().stack(&parts, axis);
        }
        self.refuse_activation(ConcatenationOptions::Activation)?;
        let axis = axis(self.integer(ConcatenationOptions::Axis)?, parts[0].rank())?;
        self.sketch().concat(&parts, axis)
    }

    pub(super) fn split(&mut self) -> Read<Vec<Value>> {
        let name = self.operator.name.as_str();
        let count = self.operator.outputs.len().max(1);
        let input = self.operand(usize::from(name == "SPLIT"))?;
        let along = if name == "UNPACK" {
            self.check_count(PackOptions::Count, count)?;
            self.integer(PackOptions::Axis)?
        } else {
            self.check_count(SplitOptions::NumSplits, count)?;
            self.operand(if name == "SPLIT" { 0 } else { 2 })?.scalar()? as i64
        };
        let axis = axis(along, input.rank())?;
        let size = input.shape()[axis];
        match name {
            "UNPACK" if size == count => (0..size).map(|index| self.sketch().element_of(&input, axis, index)).collect(),
            "SPLIT_V" => {
                let listed = self.operand(1)?.integers()?;
                let taken = listed.iter().map(|size| (*size).clamp(0, u32::MAX.into()) as usize);
                let rest = size.saturating_sub(taken.clone().sum());
                let sizes: Vec<_> =
                    listed.iter().zip(taken).map(|(listed, size)| if *listed == -1 { rest } else { size }).collect();
                self.sketch().split(&input, axis, &sizes)
            }
            "SPLIT" => self.sketch().split(&input, axis, &vec![size / count; count]),
            _ => Err(format!("it has {count} results for an axis of {size}")),
        }
    }

    fn strided_slice(&mut self, input: &Value) -> Read<Value> {
        let starts = self.operand(1)?.integers()?;
        let ends = self.operand(2)?.integers()?;
        let steps = self.operand(3)?.integers()?;
        if ends.len() != starts.len() || steps.len() != starts.len() {
            return Err("its starts, ends and steps differ in number".into());
        }
        let from_start = self.integer(StridedSliceOptions::BeginMask)?;
        let to_end = self.integer(StridedSliceOptions::EndMask)?;
        let ellipsis = self.integer(StridedSliceOptions::EllipsisMask)?;
        let new_axis = self.integer(StridedSliceOptions::NewAxisMask)?;
        let shrinks = self.integer(StridedSliceOptions::ShrinkAxisMask)?;
        let has = |mask: i64, at: usize| at < 32 && mask >> at & 1 == 1;
        let named = (0..starts.len()).filter(|at| !has(ellipsis, *at) && !has(new_axis, *at)).count();
        let mut sizes = input.shape().iter().copied();
        let mut spans = Vec::new();
        let mut shape = Vec::new();
        for (at, ((&start, &end), &step)) in starts.iter().zip(&ends).zip(&steps).enumerate() {
            if has(ellipsis, at) {
                for size in sizes.by_ref().take(input.rank().saturating_sub(named)) {
                    spans.push(Span::run(0, size));
                    shape.push(size);
                }
            } else if has(new_axis, at) {
                shape.push(1);
            } else {
                let size = sizes.next().ok_or_else(|| format!("it slices more axes than {} has", input.tensor_type))?;
                let end = if self.flag(StridedSliceOptions::Offset)? { start.saturating_add(end) } else { end };
                let start = (!has(from_start, at)).then_some(start);
                let end = (!has(to_end, at)).then_some(end);
                if has(shrinks, at) {
                    let index = axis(start.unwrap_or(0), size).map_err(|_| "it takes an index that the axis lacks")?;
                    spans.push(Span::run(index, 1));
                } else {
                    let span = Span::between(start, end, step, size)?;
                    spans.push(span);
                    shape.push(span.count);
                }
            }
        }
        shape.extend(sizes.clone());
        spans.extend(sizes.map(|size| Span::run(0, size)));
        let part = self.sketch().slice(input, &spans)?;
        self.sketch().reshape(&part, &shape)
    }

    /// The converter makes a dilated convolution of these two and a plain one.
    fn batch_and_space(&mut self, input: &Value) -> Read<Value> {
        let blocks = self.operand(1)?.sizes()?;
        let edges = pairs(&self.operand(2)?)?;
        let count = blocks.len();
        let is_sane = blocks.iter().all(|block| (1..=1024).contains(block));
        if !is_sane || !(1..=3).contains(&count) || edges.len() != count || input.rank() <= count {
            return Err(format!("blocks of {blocks:?} do not suit {}", input.tensor_type));
        }
        let rest = &input.shape()[1 + count..];
        let cells = blocks.iter().product::<usize>();
        let edges = [&[[0; 2]], &edges[..], &vec![[0; 2]; rest.len()]].concat();
        // In space the axes are the batch, then each size with its block. In the batch the blocks come first.
        let to_batch: Vec<_> =
            (1..=count).map(|at| 2 * at).chain([0]).chain((0..=count).map(|at| 2 * at + 1)).collect();
        let sketch = &mut self.importer.sketch;
        let depth = [rest.iter().product()];
        if self.operator.name == "SPACE_TO_BATCH_ND" {
            let padded = sketch.pad(input, &edges, input.zero_point() as f32)?;
            let sizes: Vec<_> = blocks.iter().zip(&padded.shape()[1..]).map(|(block, size)| size / block).collect();
            let paired: Vec<_> = sizes.iter().zip(&blocks).flat_map(|(size, block)| [*size, *block]).collect();
            let parts = [&input.shape()[..1], &paired, &depth].concat();
            let shape = [&[input.shape()[0] * cells], &sizes[..], rest].concat();
            return sketch.rearrange(&padded, &parts, &to_batch, &shape);
        }
        let batch = [input.shape()[0] / cells];
        let sizes = &input.shape()[1..=count];
        let mut to_space: Vec<_> = (0..to_batch.len()).collect();
        to_space.sort_by_key(|axis| to_batch[*axis]);
        let spread: Vec<_> = sizes.iter().zip(&blocks).map(|(size, block)| size * block).collect();
        let whole = sketch.rearrange(
            input,
            &[&blocks, &batch[..], sizes, &depth].concat(),
            &to_space,
            &[&batch[..], &spread, rest].concat(),
        )?;
        let kept = whole
            .shape()
            .iter()
            .zip(edges)
            .map(|(size, [before, after])| Span::run(before, size.saturating_sub(before + after)));
        sketch.slice(&whole, &kept.collect::<Vec<_>>())
    }

    fn resize(&mut self, image: &Value) -> Read<Value> {
        let (
            &[_, height @ 1..=usize::MAX, width @ 1..=usize::MAX, _],
            &[rows @ 1..=usize::MAX, columns @ 1..=usize::MAX],
        ) = (image.shape(), &self.operand(1)?.sizes()?[..])
        else {
            return Err("it needs an image of 4 axes, and two sizes above 0".into());
        };
        let is_linear = self.operator.name == "RESIZE_BILINEAR";
        let (aligns, is_centred) = if is_linear {
            (self.flag(BilinearOptions::AlignCorners)?, self.flag(BilinearOptions::HalfPixelCenters)?)
        } else {
            (self.flag(NearestOptions::AlignCorners)?, self.flag(NearestOptions::HalfPixelCenters)?)
        };
        if is_linear && aligns && is_centred {
            return Err("it cannot have both `align_corners` and `half_pixel_centers`".into());
        }
        // The cells of the input that so many of the result cover.
        let ratio = |axis: usize| {
            let from = [height, width][axis];
            let to = [rows, columns][axis];
            if aligns && to > 1 { (from - 1, to - 1) } else { (from, to) }
        };
        let half = if is_centred { 0.5 } else { 0.0 };
        let scaled = |axis: usize, at: usize| (at as f32 + half) * (ratio(axis).0 as f32 / ratio(axis).1 as f32);
        // On integers, TFLite steps through the image in 1,024ths.
        let stepped = |axis: usize, at: usize| {
            let step = (1024 * ratio(axis).0 + ratio(axis).1 / 2) / ratio(axis).1;
            (at * step + usize::from(is_centred) * step / 2) as f32 / 1024.0
        };
        let sketch = &mut self.importer.sketch;
        if is_linear {
            let position =
                |axis, at| if image.dtype().is_float() { scaled(axis, at) } else { stepped(axis, at) } - half;
            return sketch.resize(image, [rows, columns], position);
        }
        let nearest = |axis, at| {
            (if aligns { scaled(axis, at).round() } else { scaled(axis, at) } as usize).min([height, width][axis] - 1)
        };
        let wide = sketch.pick(image, 2, columns, |at| nearest(1, at))?;
        sketch.pick(&wide, 1, rows, |at| nearest(0, at))
    }
}
