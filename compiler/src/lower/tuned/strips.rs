//! The rows that a depthwise convolution reads, in which every tap is at a constant offset. A padded image is read
//! through a band: a copy of the rows under one row of windows, or under a strip of it, which has the padding in place.

use super::im2col::Im2col;
use crate::Technique;
use crate::graph::{Tensor, Window};
use crate::loops::{Axis, Buffer, Builder, Expr, Part};
use crate::lower::Lowering;
use crate::lower::nests::Geometry;

/// There is always room for a band of this many bytes, and for that of one pixel.
const SMALL_BAND: usize = 256;

/// The pixels of a strip, and the geometry whose windows are the strips' bands.
fn bands(geometry: &Geometry, element_bytes: usize, room: usize) -> (usize, Geometry) {
    let Geometry { input: [_, _, width, channels], output, kernel, window } = *geometry;
    let Window { stride, dilation, padding } = window;
    let reach = (kernel[1] - 1) * dilation[1] + 1;
    let cell = channels * element_bytes;
    let columns = room.max(SMALL_BAND) / (kernel[0] * cell);
    let strips = output[2].div_ceil(columns.saturating_sub(reach) / stride[1] + 1);
    let pixels = output[2].div_ceil(strips);
    let span = (pixels - 1) * stride[1] + reach;
    let after = ((strips * pixels - 1) * stride[1] + reach).saturating_sub(padding[1][0] + width);
    let window = Window {
        stride: [stride[0], pixels * stride[1]],
        dilation: [dilation[0], 1],
        padding: [padding[0], [padding[1][0], after]],
    };
    (pixels, Geometry::new(&geometry.input, &[output[0], output[1], strips, channels], [kernel[0], span], window))
}

pub(super) struct Strips<'a> {
    geometry: Geometry,
    bands: Option<Geometry>,
    source: &'a Tensor,
    input: Buffer,
    /// The most pixels in a strip.
    pub pixels: usize,
    /// The distance from a window's first tap to each, and to the next window.
    pub taps: Vec<usize>,
    pub stride: usize,
}

/// Some neighbouring pixels of one row of the output.
pub(super) struct Strip {
    /// It starts at the first pixel's first tap.
    pub rows: Buffer,
    pub pixels: Expr,
    pub out: Buffer,
}

impl<'a> Strips<'a> {
    /// Adds the step's input.
    pub fn new(step: &mut Lowering<'a>, geometry: Geometry) -> Self {
        let (source, input) = step.input(0, "input");
        let Geometry { output: [_, _, width, channels], kernel, window: Window { stride, dilation, .. }, .. } =
            geometry;
        let room = step.setting.room;
        let (pixels, bands) = geometry.is_padded().then(|| bands(&geometry, source.dtype().bytes(), room)).unzip();
        let pixels = pixels.unwrap_or(width);
        if bands.is_some() {
            step.uses(Technique::DepthwiseBand);
        }
        if pixels < width {
            step.uses(Technique::DepthwiseStrips);
        }
        if channels.is_multiple_of(4) {
            step.needs.alignment = 4;
        }
        let row = bands.as_ref().map_or(dilation[0] * geometry.input[2], |bands| bands.kernel[1]);
        let tap = |tap: usize| (tap / kernel[1] * row + tap % kernel[1] * dilation[1]) * channels;
        let taps = (0..kernel[0] * kernel[1]).map(tap).collect();
        let stride = if pixels == 1 { 0 } else { stride[1] * channels };
        Self { geometry, bands, source, input, pixels, taps, stride }
    }

    /// Adds the band and the step's output, and gives the body each of this core's strips, with its part of `units`.
    pub fn walk(self, step: &mut Lowering, units: Axis, body: impl FnOnce(&mut Builder, &Part, Strip)) {
        let Self { geometry, bands, source, input, pixels, .. } = self;
        let dtype = source.dtype();
        let [batch, height, width, channels] = geometry.output;
        let im2col = bands.as_ref().map(|geometry| Im2col::new(geometry, source, input));
        let band_cost = im2col.as_ref().map_or(0, |im2col| im2col.elements() * dtype.bytes() / 2 + 60);
        let band = im2col.map(|im2col| (step.scratch("band", dtype, im2col.elements()), im2col));
        let [images, lines, strips, own] = step.f.divide_each([
            ("n", Axis::new(batch, 4)),
            ("y", Axis::new(height, 4)),
            ("strip", Axis::new(width.div_ceil(pixels), band_cost as u64)),
            ("unit", units),
        ]);
        if own.ways > 1 {
            step.uses(Technique::SpreadChannels);
        }
        let output = step.output().1;
        let f = &mut step.f;
        if let Some((band, im2col)) = &band {
            im2col.clear(f, *band, 0.into(), im2col.elements());
        }
        f.each("n", &images, |f, n| {
            f.each("out_y", &lines, |f, y| {
                f.each("strip", &strips, |f, strip| {
                    let first = &strip * pixels;
                    let out = f.view("out", output, ((&n * height + &y) * width + &first) * channels);
                    let count = if width.is_multiple_of(pixels) { pixels.into() } else { Expr::from(width) - first };
                    let count = f.value("pixels", count.min(pixels));
                    let rows = match &band {
                        Some((band, im2col)) => {
                            im2col.window(f, [n, y, strip], *band, 0.into());
                            *band
                        }
                        None => f.view(
                            "rows",
                            input,
                            (n * geometry.input[1] + y * geometry.window.stride[0]) * geometry.input[2] * channels,
                        ),
                    };
                    body(f, &own, Strip { rows, pixels: count, out });
                });
            });
        });
    }
}
