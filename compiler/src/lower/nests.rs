//! Loop nests that several operators share.

use super::Lowering;
use super::teams::{Member, Rows};
use crate::Technique;
use crate::graph::{Window, strides};
use crate::loops::{Axis, Buffer, Builder, Expr, Part};

pub(super) fn signed_strides(shape: &[usize]) -> Vec<isize> {
    strides(shape).into_iter().map(|stride| stride as isize).collect()
}

/// The strides that repeat a tensor of this shape along the axes of a result that it lacks.
pub(super) fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<isize> {
    let own = signed_strides(shape).into_iter().zip(shape).map(|(stride, size)| if *size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// Roughly the cycles to start an inner loop, and those of one element in the simplest.
const LOOP_COST: u64 = 4;
const ELEMENT_COST: u64 = 8;

/// The rows along the last axis of a node's first operand, each of whose elements takes so many operations.
pub(super) fn last_axis(step: &Lowering, operations: u64, passes: u64) -> Rows {
    let source = &step.graph[step.node.inputs[0]];
    let (length, rows) = source.shape().split_last().expect("the graph checks that there is an axis");
    let count = rows.iter().product();
    let cost = step.operation_cost();
    let adds_floats = source.dtype().is_float();
    Rows { count, length: *length, element_cost: operations * cost, passes, fold_cost: cost, adds_floats }
}

/// Loops over this core's rows, and gives the body a view of each buffer's row and this core's place in it.
pub(super) fn each_row(
    step: &mut Lowering,
    (technique, rows): (Technique, Rows),
    [input, output]: [Buffer; 2],
    body: impl FnOnce(&mut Builder, Buffer, Buffer, &Member),
) {
    let on_row = |f: &mut Builder, row: Expr, member: &Member| {
        let input = f.view("in", input, &row * rows.length);
        let output = f.view("out", output, &row * rows.length);
        body(f, input, output, member)
    };
    match step.teams(technique, rows) {
        Some(teams) => teams.each_row(&mut step.f, on_row),
        None => step.f.spread("row", rows.count, |f, row| on_row(f, row, &Member::alone(rows.length))),
    }
}

/// Nested loops over a shape, which give a position in each of `N` buffers.
pub(super) struct Nest<const N: usize>(Vec<(usize, [isize; N])>);

impl<const N: usize> Nest<N> {
    /// From each buffer's strides. Axes that are contiguous in all of them become one loop. There is at least one.
    pub fn new(shape: &[usize], strides: [&[isize]; N]) -> Self {
        let mut axes: Vec<(usize, [isize; N])> = Vec::new();
        for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size > 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(outer) if outer.1 == steps.map(|step| step * size as isize) => *outer = (outer.0 * size, steps),
                _ => axes.push((size, steps)),
            }
        }
        Self(if axes.is_empty() { vec![(1, [0; N])] } else { axes })
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.0.iter().map(|(size, _)| *size).collect()
    }

    /// Runs a part of each loop.
    pub fn run(&self, f: &mut Builder, parts: &[Part], body: &mut dyn FnMut(&mut Builder, [Expr; N])) {
        self.run_from(0, f, parts, [const { Expr::Int(0) }; N], body);
    }

    fn run_from(
        &self,
        depth: usize,
        f: &mut Builder,
        parts: &[Part],
        at: [Expr; N],
        body: &mut dyn FnMut(&mut Builder, [Expr; N]),
    ) {
        let Some((_, steps)) = self.0.get(depth) else { return body(f, at) };
        f.each("i", &parts[depth], |f, i| {
            self.run_from(
                depth + 1,
                f,
                parts,
                std::array::from_fn(|buffer| &at[buffer] + &i * steps[buffer] as i32),
                body,
            )
        });
    }

    /// Runs this core's share of the iterations.
    pub fn spread(&self, f: &mut Builder, body: &mut dyn FnMut(&mut Builder, [Expr; N])) {
        let mut axes: Vec<_> = self.sizes().into_iter().map(|size| ("i", Axis::new(size, LOOP_COST))).collect();
        if let Some((_, innermost)) = axes.last_mut() {
            innermost.cost = ELEMENT_COST;
        }
        let parts = f.divide(&axes);
        self.run(f, &parts, body);
    }

    /// The positions of the iteration with this number.
    pub fn nth(&self, index: &Expr) -> [Expr; N] {
        let mut at = [const { Expr::Int(0) }; N];
        let mut span = self.sizes().iter().product::<usize>();
        for (depth, (size, steps)) in self.0.iter().enumerate() {
            span /= size;
            let i = if depth == 0 { index / span } else { index / span % *size };
            at = std::array::from_fn(|buffer| &at[buffer] + &i * steps[buffer] as i32);
        }
        at
    }
}

/// Loops over this core's share of a shape, and gives the body a position in each of `N` buffers with these strides.
pub(super) fn walk<const N: usize>(
    f: &mut Builder,
    shape: &[usize],
    strides: [&[isize]; N],
    body: &mut dyn FnMut(&mut Builder, [Expr; N]),
) {
    Nest::new(shape, strides).spread(f, body);
}

/// The taps of a kernel that fall inside the image, along one axis.
pub(super) struct Taps {
    /// The output's coordinate.
    pub at: Expr,
    /// The image coordinate of tap 0, which may be in the padding.
    pub origin: Expr,
    pub first: Expr,
    pub end: Expr,
}

/// The sizes of a sliding window's input and output, `[batch, height, width, channels]`, and of its kernel.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub input: [usize; 4],
    pub output: [usize; 4],
    pub kernel: [usize; 2],
    pub window: Window,
}

impl Geometry {
    pub fn new(input: &[usize], output: &[usize], kernel: [usize; 2], window: Window) -> Self {
        let [input, output] = [input, output].map(|shape| shape.try_into().expect("the graph's images have four axes"));
        Self { input, output, kernel, window }
    }

    pub fn is_padded(&self) -> bool {
        self.window.padding != [[0; 2]; 2]
    }

    /// Loops over this core's pixels of the output. The body gets the image's index, the position of the pixel's
    /// first channel in the output, its taps down and across, and this core's part of each of its own loops.
    pub fn each_pixel(
        &self,
        f: &mut Builder,
        inner: &[(&str, Axis)],
        body: impl FnOnce(&mut Builder, Expr, Expr, [Taps; 2], &[Part]),
    ) {
        let [batch, height, width, channels] = self.output;
        let outer =
            [("n", batch), ("y", height), ("x", width)].map(|(name, size)| (name, Axis::new(size, 4 * LOOP_COST)));
        let parts = f.divide(&[&outer, inner].concat());
        f.each("n", &parts[0], |f, n| {
            f.each("out_y", &parts[1], |f, y| {
                let down = self.taps(f, 0, &y, ["top", "first_row", "end_row"]);
                f.each("out_x", &parts[2], |f, x| {
                    let across = self.taps(f, 1, &x, ["left", "first_column", "end_column"]);
                    let pixel = ((&n * height + y) * width + x) * channels;
                    body(f, n, pixel, [down, across], &parts[3..]);
                });
            });
        });
    }

    pub fn taps(&self, f: &mut Builder, axis: usize, at: &Expr, [origin, first, end]: [&str; 3]) -> Taps {
        let Window { stride, dilation, padding } = self.window;
        let step = dilation[axis];
        let [before, after] = padding[axis];
        let origin = f.value(origin, at * stride[axis] - before);
        let first =
            if before == 0 { Expr::Int(0) } else { f.value(first, ((Expr::from(step - 1) - &origin) / step).max(0)) };
        let inside = (Expr::from(self.input[1 + axis] + step - 1) - &origin) / step;
        let end = if after == 0 { self.kernel[axis].into() } else { f.value(end, inside.min(self.kernel[axis])) };
        Taps { at: at.clone(), origin, first, end }
    }

    /// The position in the input of the first channel under a tap.
    pub fn position(&self, n: &Expr, [down, across]: &[Taps; 2], row: &Expr, column: &Expr) -> Expr {
        let [_, height, width, channels] = self.input;
        let dilation = self.window.dilation;
        ((n * height + &down.origin + row * dilation[0]) * width + &across.origin + column * dilation[1]) * channels
    }
}
