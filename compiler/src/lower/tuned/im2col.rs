//! im2col: copies the cells under a window to a buffer, with padding filled in, so that inner loops never meet a border.

use crate::graph::Tensor;
use crate::loops::{Argument, Buffer, Builder, Expr};
use crate::lower::nests::Geometry;

/// To copy this many bytes in line takes less than to call a function.
const SHORT_RUN: usize = 16;

/// Whether these channels of a window's row lie end to end in the image, and the row always has some there.
fn has_runs(Geometry { input, kernel, window, .. }: &Geometry, channels: usize) -> bool {
    let always_meets_image = window.padding[1].iter().all(|padding| *padding < kernel[1]);
    window.dilation[1] == 1 && always_meets_image && channels == input[3]
}

/// Whether to widen a window of `int8` run by run is possible, and faster than to copy it first.
pub(super) fn can_widen(geometry: &Geometry, groups: usize) -> bool {
    let channels = geometry.input[3] / groups;
    channels.is_multiple_of(4) && !(has_runs(geometry, channels) && geometry.kernel[1] * channels <= SHORT_RUN)
}

#[derive(Clone, Copy)]
pub(super) struct Im2col<'a> {
    pub geometry: &'a Geometry,
    pub source: &'a Tensor,
    pub input: Buffer,
    /// The channels that it copies of each cell, from the input's first element on.
    pub channels: usize,
    /// Whether it writes one of three widened patches, and not the elements as they are.
    pub is_widened: bool,
}

impl<'a> Im2col<'a> {
    pub fn new(geometry: &'a Geometry, source: &'a Tensor, input: Buffer) -> Self {
        Self { geometry, source, input, channels: geometry.input[3], is_widened: false }
    }

    /// The elements under a window.
    pub fn elements(&self) -> usize {
        self.geometry.kernel[0] * self.geometry.kernel[1] * self.channels
    }

    /// So many elements of a patch, from one on.
    fn span(&self, to: Buffer, start: &Expr, element: Expr, count: &Expr) -> Argument {
        if self.is_widened {
            to.written(start + element / 2 * 3, count / 2 * 3 - 2)
        } else {
            to.written(start + element, count)
        }
    }

    /// Whether the windows lie end to end in the input, each in one piece, and so need no copy.
    pub fn is_needless(&self) -> bool {
        let Geometry { input, kernel, window, .. } = self.geometry;
        let is_pointwise = *kernel == [1, 1] && window.stride == [1, 1];
        !self.geometry.is_padded() && self.channels == input[3] && (is_pointwise || input[1..3] == *kernel)
    }

    /// Sets some elements to the real number 0. A buffer must get this once before it gets any window.
    pub fn clear(&self, f: &mut Builder, to: Buffer, first: Expr, count: usize) {
        let bytes = count * self.source.dtype().bytes();
        let [byte, bytes] = [self.source.zero_point().into(), bytes.into()].map(Argument::Int);
        let function = if self.is_widened { "mr_fill_run" } else { "mr_fill" };
        f.call(function, [self.span(to, &first, 0.into(), &count.into()), byte, bytes]);
    }

    /// Copies the window of the output's pixel with this number, counting through all images.
    pub fn pixel(&self, f: &mut Builder, pixel: Expr, to: Buffer, first: Expr) {
        let [batch, height, width, _] = self.geometry.output;
        let mut rest = pixel;
        let place = [("n", batch, height * width), ("out_y", height, width), ("out_x", width, 1)].map(|axis| {
            let (name, size, stride) = axis;
            let index = if size == 1 { Expr::Int(0) } else { f.value(name, &rest / stride) };
            rest = &rest - &index * stride;
            index
        });
        self.window(f, place, to, first);
    }

    /// Copies the window of the output's pixel in this image, row and column.
    pub fn window(&self, f: &mut Builder, [n, y, x]: [Expr; 3], to: Buffer, first: Expr) {
        let geometry = self.geometry;
        let kernel = geometry.kernel;
        let depth = self.channels;
        let taps = [
            geometry.taps(f, 0, &y, ["top", "first_row", "end_row"]),
            geometry.taps(f, 1, &x, ["left", "first_column", "end_column"]),
        ];
        let [down, across] = &taps;
        let copy = |f: &mut Builder, function, row: &Expr, column: &Expr, cells: Expr| {
            let from = geometry.position(&n, &taps, row, column);
            let count = cells * depth;
            let to = self.span(to, &first, (row * kernel[1] + column) * depth, &count);
            let bytes = Argument::Int(&count * self.source.dtype().bytes());
            f.call(function, [to, self.input.read(from, count), bytes]);
        };
        let has_runs = has_runs(geometry, depth);
        let function = if self.is_widened { "mr_widen_run" } else { "mr_copy" };
        let copy_inside = |f: &mut Builder| {
            f.range("row", down.first.clone(), down.end.clone(), |f, row| {
                if has_runs {
                    copy(f, function, &row, &across.first, &across.end - &across.first)
                } else {
                    f.range("column", across.first.clone(), across.end.clone(), |f, column| {
                        copy(f, function, &row, &column, 1.into())
                    })
                }
            })
        };
        let padded_taps = |axis: usize| Expr::from(kernel[axis]) - &taps[axis].end + &taps[axis].first;
        let clear = |f: &mut Builder| self.clear(f, to, first.clone(), self.elements());
        if has_runs && kernel[1] * depth * self.source.dtype().bytes() <= SHORT_RUN {
            let padded = f.value("padded", padded_taps(0) + padded_taps(1));
            let at_border = |f: &mut Builder| {
                clear(f);
                copy_inside(f);
            };
            return f.either(padded, at_border, |f| {
                f.repeat("row", kernel[0], |f, row| copy(f, "mr_copy_short", &row, &0.into(), kernel[1].into()))
            });
        }
        // Along an axis with one output the padding never moves, so it stays as it was first cleared.
        let moving = (0..2).filter(|axis| geometry.output[1 + axis] > 1);
        let padded = f.value("padded", moving.fold(Expr::Int(0), |sum, axis| sum + padded_taps(axis)));
        f.when(padded, clear);
        copy_inside(f);
    }
}
