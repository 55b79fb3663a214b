//! Resizes pictures as Pillow does, and so as torchvision and timm do: the filter widens when a picture shrinks, rows
//! come before columns, and each pass rounds to 8 bits.

use std::ops::Range;

use super::image::Picture;

/// The fraction bits of a weight.
const BITS: u32 = 22;

/// How pixels are blended when a picture is resized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest pixel, with no blending.
    Nearest,
    /// A triangle.
    #[default]
    Bilinear,
    /// Keys's cubic, with a = -0.5.
    Bicubic,
}

impl Filter {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Nearest => "nearest",
            Self::Bilinear => "bilinear",
            Self::Bicubic => "bicubic",
        }
    }

    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (Self::Bicubic, x) if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x) if x < 2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
            (_, x) => (1.0 - x).max(0.0),
        }
    }
}

/// The pixels along one axis that make a new one.
struct Taps {
    first: usize,
    weights: Vec<i64>,
}

impl Taps {
    fn new(filter: Filter, from: usize, to: usize, index: usize) -> Self {
        let ratio = from as f64 / to as f64;
        let centre = (index as f64 + 0.5) * ratio;
        let width = ratio.max(1.0);
        let reach = match filter {
            Filter::Nearest => return Self { first: (centre as usize).min(from - 1), weights: vec![1 << BITS] },
            Filter::Bilinear => width,
            Filter::Bicubic => 2.0 * width,
        };
        let pixels = (centre - reach + 0.5) as usize..((centre + reach + 0.5) as usize).min(from);
        let weights = pixels.clone().map(|pixel| filter.weight((pixel as f64 - centre + 0.5) / width));
        let total: f64 = weights.clone().sum();
        let fixed = weights.map(|weight| (weight / total * f64::from(1 << BITS)).round() as i64);
        Self { first: pixels.start, weights: fixed.collect() }
    }

    fn blend(&self, sample: impl Fn(usize) -> u8) -> u8 {
        let sum: i64 = self.weights.iter().zip(self.first..).map(|(weight, at)| weight * i64::from(sample(at))).sum();
        ((sum + (1 << (BITS - 1))) >> BITS).clamp(0, 255) as u8
    }
}

/// The `window` of a picture that is resized to `size`, each as across and then down. Only that much is worked out.
pub(super) fn resize(picture: &Picture, size: [usize; 2], window: [Range<usize>; 2], filter: Filter) -> Picture {
    let taps = |axis: usize, from| -> Vec<_> {
        window[axis].clone().map(|index| Taps::new(filter, from, size[axis], index)).collect()
    };
    let across = taps(0, picture.width);
    let down = taps(1, picture.height);
    let channels = picture.channels;
    let mut resized = Picture { width: across.len(), height: down.len(), channels, samples: Vec::new() };
    resized.samples.resize(across.len() * down.len() * channels, 0);
    let top = down.first().map_or(0, |taps| taps.first);
    let bottom = down.last().map_or(0, |taps| taps.first + taps.weights.len());
    // A column at a time, so that a tall, thin picture needs no wide copy.
    for (x, taps) in across.iter().enumerate() {
        for channel in 0..channels {
            let column: Vec<_> = (top..bottom).map(|y| taps.blend(|x| picture.pixel(x, y)[channel])).collect();
            for (y, taps) in down.iter().enumerate() {
                resized.samples[(y * across.len() + x) * channels + channel] = taps.blend(|y| column[y - top]);
            }
        }
    }
    resized
}
