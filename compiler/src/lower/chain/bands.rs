//! A step as bands: each makes a few rows of its output, and is lowered as a small model of its own.

use std::ops::Range;

use crate::graph::{Graph, GraphBuilder, Node, Op, TensorId, Window};
use crate::lower::{Layers, Lowered, Operand, Setting, Tuning, lower};

/// A band has at least this many pixels, so that its tiles are full and its call is worth making.
const MIN_PIXELS: usize = 12;
/// The last may have as few as the largest tile.
const MIN_LAST_PIXELS: usize = 4;
/// These bound a chain's table and its code.
const MAX_BANDS: usize = 128;
const MAX_KERNELS: usize = 7;

/// Which rows of an operand a row of the output needs.
#[derive(Clone, Copy)]
struct Reach {
    stride: usize,
    /// The rows from the first tap to the last.
    span: usize,
    padding: usize,
}

impl Reach {
    const SAME_ROW: Self = Self { stride: 1, span: 1, padding: 0 };

    /// The rows under the windows of these, and the rows of padding on each side of them.
    fn under(self, rows: &Range<usize>, height: usize) -> (Range<usize>, [usize; 2]) {
        let first = rows.start * self.stride;
        let end = ((rows.end - 1) * self.stride + self.span).saturating_sub(self.padding);
        let padding = [self.padding.saturating_sub(first), end.saturating_sub(height)];
        (first.saturating_sub(self.padding)..end.min(height), padding)
    }
}

/// A tensor that a step reads by rows.
struct Source {
    tensor: TensorId,
    reach: Reach,
}

/// What a kernel is given.
pub(super) enum Given {
    /// The rows of the source with this index.
    Rows(usize),
    Whole(Operand),
}

/// The code for bands of one height and padding.
pub(super) struct Kernel {
    pub operands: Vec<Given>,
    pub lowered: Lowered,
}

pub(super) struct Band {
    pub rows: Range<usize>,
    /// Each source, with the rows of it that are read.
    pub reads: Vec<(TensorId, Range<usize>)>,
    pub kernel: usize,
}

/// A step that can be part of a chain.
pub(crate) struct Link {
    pub(super) output: TensorId,
    /// The axis of rows: the height, or the width of an image that is one pixel high.
    pub(super) axis: usize,
    pub(super) bands: Vec<Band>,
    pub(super) kernels: Vec<Kernel>,
}

impl Link {
    /// There is none unless the step works on one image, in which each row of its output needs only nearby rows.
    pub fn of(graph: &Graph, layers: Layers, tuning: &Tuning, setting: Setting) -> Option<Self> {
        let [1, height, width, _] = *graph[layers.output()].shape() else { return None };
        let (axis, height, width) = if height > 1 { (1, height, width) } else { (2, width, 1) };
        let cut = Cut::of(graph, layers, axis)?;
        let setting = setting.for_bands();
        let is_even = |rows: &usize| height.is_multiple_of(*rows) || height % rows * width >= MIN_LAST_PIXELS;
        let least = MIN_PIXELS.div_ceil(width).max(height.div_ceil(MAX_BANDS));
        let (bands, shapes) = (least..height).filter(is_even).find_map(|band_rows| cut.bands(height, band_rows))?;
        let kernels = shapes.iter().map(|shape| cut.kernel(shape, tuning, &setting)).collect::<Option<_>>()?;
        Some(Self { output: layers.output(), axis, bands, kernels })
    }

    /// The tensors that it reads by rows.
    pub fn sources(&self) -> impl Iterator<Item = TensorId> {
        self.bands[0].reads.iter().map(|(tensor, _)| *tensor)
    }

    pub(super) fn reads_whole(&self, id: TensorId) -> bool {
        let mut operands = self.kernels.iter().flat_map(|kernel| &kernel.operands);
        operands.any(|given| matches!(given, Given::Whole(Operand::Tensor(whole)) if *whole == id))
    }
}

/// How one operand of a layer reaches a band.
enum Part {
    Rows(Source),
    Whole(TensorId),
    /// It is the result of the step's first layer.
    Result,
}

/// What the bands that share a kernel have in common.
#[derive(PartialEq)]
struct Shape {
    rows: usize,
    /// How many rows they read of each source.
    read: Vec<usize>,
    /// The rows of padding on each side of the first source's.
    padding: [usize; 2],
}

/// A step's layers, each with the parts of its operands.
struct Cut<'a> {
    graph: &'a Graph,
    axis: usize,
    layers: Vec<(&'a Node, Vec<Part>)>,
}

impl<'a> Cut<'a> {
    fn of(graph: &'a Graph, layers: Layers<'a>, axis: usize) -> Option<Self> {
        let parts = |node: &'a Node| {
            let part = |(position, id): (usize, &TensorId)| {
                if *id == layers.node.output { Some(Part::Result) } else { Self::part(graph, node, position, axis) }
            };
            Some((node, node.inputs.iter().enumerate().map(part).collect::<Option<_>>()?))
        };
        let cut = Self { graph, axis, layers: layers.nodes().map(parts).collect::<Option<_>>()? };
        let has_sources = cut.sources().next().is_some();
        has_sources.then_some(cut)
    }

    fn part(graph: &Graph, node: &Node, position: usize, axis: usize) -> Option<Part> {
        let id = node.inputs[position];
        let shape = graph[id].shape();
        let result = graph[node.output].shape();
        let windowed = |Window { stride, dilation, padding }: &Window, taps: usize| Reach {
            stride: stride[axis - 1],
            span: (taps - 1) * dilation[axis - 1] + 1,
            padding: padding[axis - 1][0],
        };
        let reach = match &node.op {
            _ if result.len() != 4 => return None,
            Op::Conv { .. } if position > 0 => return Some(Part::Whole(id)),
            Op::Conv { window, .. } => windowed(window, graph[node.inputs[1]].shape()[axis]),
            Op::Pool { window, size, .. } => windowed(window, size[axis - 1]),
            Op::Binary { .. } if shape.iter().rev().skip(3 - axis).all(|size| *size == 1) => {
                return Some(Part::Whole(id));
            }
            Op::Binary { .. } | Op::Map(_) | Op::Concat { .. } if shape.get(axis) == Some(&result[axis]) => {
                Reach::SAME_ROW
            }
            _ => return None,
        };
        let is_in_rows = shape.len() == 4 && shape[..axis].iter().all(|size| *size == 1);
        (is_in_rows && graph[id].value.is_none()).then_some(Part::Rows(Source { tensor: id, reach }))
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        let parts = self.layers.iter().flat_map(|(_, parts)| parts);
        parts.filter_map(|part| if let Part::Rows(source) = part { Some(source) } else { None })
    }

    /// Bands of so many rows, and their shapes. There are none if one would read only padding, or if they have too
    /// many shapes, as low bands do under a tall window.
    fn bands(&self, height: usize, band_rows: usize) -> Option<(Vec<Band>, Vec<Shape>)> {
        let mut bands = Vec::new();
        let mut shapes = Vec::new();
        for first in (0..height).step_by(band_rows) {
            let rows = first..height.min(first + band_rows);
            let under = |Source { tensor, reach }: &Source| reach.under(&rows, self.graph[*tensor].shape()[self.axis]);
            let (read, paddings): (Vec<_>, Vec<_>) = self.sources().map(under).unzip();
            let shape = Shape { rows: rows.len(), read: read.iter().map(Range::len).collect(), padding: paddings[0] };
            let kernel = shapes.iter().position(|known| *known == shape).unwrap_or(shapes.len());
            if shape.read.contains(&0) || kernel == MAX_KERNELS {
                return None;
            }
            if kernel == shapes.len() {
                shapes.push(shape);
            }
            bands.push(Band { rows, reads: self.sources().map(|source| source.tensor).zip(read).collect(), kernel });
        }
        Some((bands, shapes))
    }

    /// Lowers the bands of one shape.
    fn kernel(&self, Shape { read, padding, .. }: &Shape, tuning: &Tuning, setting: &Setting) -> Option<Kernel> {
        let Self { graph, axis, .. } = *self;
        let mut builder = GraphBuilder::new(graph.name());
        // For each tensor of the band's graph, the source that it is rows of, or else the tensor that it is.
        let mut origins = Vec::new();
        let mut read = read.iter().enumerate();
        let mut result = None;
        for (node, parts) in &self.layers {
            let mut inputs = Vec::new();
            for part in parts {
                let (id, rows) = match part {
                    Part::Rows(source) => (source.tensor, read.next()),
                    Part::Whole(id) => (*id, None),
                    Part::Result => {
                        inputs.push(result?);
                        continue;
                    }
                };
                let mut tensor = graph[id].clone();
                if let Some((_, rows)) = rows {
                    tensor.tensor_type.shape[axis] = *rows;
                }
                let own = match tensor.value {
                    Some(value) => builder.constant(&tensor.name, value, tensor.quantization),
                    None => builder.input(&tensor.name, tensor.tensor_type, tensor.quantization),
                };
                inputs.push(own.ok()?);
                origins.push((*inputs.last()?, id, rows.map(|(source, _)| source)));
            }
            let mut op = node.op.clone();
            if let Op::Conv { window, .. } | Op::Pool { window, .. } = &mut op {
                window.padding[axis - 1] = *padding;
            }
            let output = &graph[node.output];
            result = Some(builder.node(&output.name, op, &inputs, output.element()).ok()?);
        }
        let band = builder.finish(&[result?]).ok()?.with_rounding(graph.rounding());
        let layers = Layers { node: &band.nodes()[0], residual: band.nodes().get(1) };
        let mut lowered = lower(&band, layers, tuning, setting);
        let given = |operand| match operand {
            Operand::Tensor(own) => match origins.iter().find(|(id, ..)| *id == own)? {
                (_, _, Some(source)) => Some(Given::Rows(*source)),
                (_, id, None) => Some(Given::Whole(Operand::Tensor(*id))),
            },
            table => Some(Given::Whole(table)),
        };
        let operands = std::mem::take(&mut lowered.operands).into_iter().map(given).collect::<Option<_>>()?;
        Some(Kernel { operands, lowered })
    }
}
