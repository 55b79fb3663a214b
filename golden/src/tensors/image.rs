//! Decodes PNG and JPEG files to upright pixels of 8 bits.

use std::io::Cursor;

use jpeg_decoder::PixelFormat;
use microrig_sim::support::FileKind;
use microrig_sim::support::grouped;

const MAX_PIXELS: usize = 64_000_000;
/// No PNG or JPEG file packs more pixels than this into a byte: deflate's best is 1,032 to 1, at a bit for a pixel.
const MAX_PIXELS_PER_BYTE: usize = 1032 * 8;

/// Rows of pixels, each grey or red, green and blue.
pub(super) struct Picture {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub samples: Vec<u8>,
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("the image is truncated or damaged ({}); save it again", cause.to_string().trim_end_matches('.'))
}

/// Refuses a size before any memory is taken for it.
fn check_size(width: usize, height: usize, file: &[u8]) -> Result<(), String> {
    match width.saturating_mul(height) {
        pixels if pixels > MAX_PIXELS => Err(format!(
            "at {width}x{height} it is past the limit of {} pixels; make it smaller",
            grouped(MAX_PIXELS as u64)
        )),
        pixels if pixels == 0 || pixels / MAX_PIXELS_PER_BYTE > file.len() => {
            Err(damaged(format_args!("it cannot hold {width}x{height} pixels")))
        }
        _ => Ok(()),
    }
}

pub(super) fn decode(file: &[u8], notes: &mut Vec<String>) -> Result<Picture, String> {
    let (picture, orientation) = if FileKind::of(file) == Some(FileKind::Png) { png(file, notes) } else { jpeg(file) }?;
    Ok(match orientation {
        Some(orientation @ 2..=8) => {
            notes.push("turned upright, as its EXIF tag asks".into());
            picture.upright(orientation)
        }
        _ => picture,
    })
}

fn png(file: &[u8], notes: &mut Vec<String>) -> Result<(Picture, Option<u16>), String> {
    let mut decoder = png::Decoder::new(Cursor::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(damaged)?.size();
    let width = width as usize;
    let height = height as usize;
    check_size(width, height, file)?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let mut samples = vec![0; reader.output_buffer_size().ok_or_else(|| damaged("it is too large"))?];
    let frame = reader.next_frame(&mut samples).map_err(damaged)?;
    if (frame.width, frame.height) != reader.info().size() {
        return Err(damaged("its first frame is not whole"));
    }
    if reader.info().bit_depth == png::BitDepth::Sixteen {
        notes.push("only the top 8 of its 16 bits are used".into());
    }
    let stored = frame.color_type.samples();
    let channels = if stored < 3 { 1 } else { 3 };
    if stored > channels {
        if samples.chunks_exact(stored).any(|pixel| pixel[channels] < u8::MAX) {
            notes.push("its transparency is ignored".into());
        }
        samples = samples.chunks_exact(stored).flat_map(|pixel| &pixel[..channels]).copied().collect();
    }
    Ok((Picture { width, height, channels, samples }, reader.info().exif_metadata.as_deref().and_then(orientation)))
}

fn jpeg(file: &[u8]) -> Result<(Picture, Option<u16>), String> {
    let unsupported = |what: &str| format!("a JPEG with {what} is not supported; save it as an ordinary JPEG or PNG");
    let refused = |error| match error {
        jpeg_decoder::Error::Unsupported(feature) => unsupported(&format!("the feature {feature:?}")),
        jpeg_decoder::Error::Io(_) => damaged("it ends early"),
        error => damaged(error),
    };
    let mut decoder = jpeg_decoder::Decoder::new(file);
    decoder.read_info().map_err(refused)?;
    let info = decoder.info().ok_or_else(|| damaged("it has no frame"))?;
    let width = info.width.into();
    let height = info.height.into();
    check_size(width, height, file)?;
    if info.coding_process == jpeg_decoder::CodingProcess::Lossless || info.pixel_format == PixelFormat::L16 {
        return Err(unsupported("lossless coding, or more than 8 bits"));
    }
    let mut samples = decoder.decode().map_err(refused)?;
    if info.pixel_format == PixelFormat::CMYK32 {
        let light = |ink: u8, black: u8| ((u32::from(255 - ink) * u32::from(255 - black) + 127) / 255) as u8;
        samples = samples.chunks_exact(4).flat_map(|inks| [0, 1, 2].map(|at| light(inks[at], inks[3]))).collect();
    }
    let channels = if info.pixel_format == PixelFormat::L8 { 1 } else { 3 };
    if samples.len() != width * height * channels {
        return Err(damaged("it lacks some pixels"));
    }
    Ok((Picture { width, height, channels, samples }, decoder.exif_data().and_then(orientation)))
}

/// The orientation tag in the first directory of EXIF data.
fn orientation(exif: &[u8]) -> Option<u16> {
    const TAG: usize = 0x112;
    let number = |at: usize, length: usize| {
        let bytes = exif.get(at..)?.get(..length)?.iter();
        let join = |value, byte: &u8| value << 8 | usize::from(*byte);
        Some(if exif.starts_with(b"MM") { bytes.fold(0, join) } else { bytes.rev().fold(0, join) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|index| directory + 2 + 12 * index);
    number(entries.find(|entry| number(*entry, 2) == Some(TAG))? + 8, 2).map(|value| value as u16)
}

impl Picture {
    pub fn pixel(&self, x: usize, y: usize) -> &[u8] {
        &self.samples[(y * self.width + x) * self.channels..][..self.channels]
    }

    fn upright(&self, orientation: u16) -> Self {
        let is_turned = orientation > 4;
        let (width, height) = if is_turned { (self.height, self.width) } else { (self.width, self.height) };
        let source = |position: usize| {
            let (x, y) =
                if is_turned { (position / width, position % width) } else { (position % width, position / width) };
            let x = if matches!(orientation, 2 | 3 | 7 | 8) { self.width - 1 - x } else { x };
            self.pixel(x, if matches!(orientation, 3 | 4 | 6 | 7) { self.height - 1 - y } else { y })
        };
        Self {
            width,
            height,
            channels: self.channels,
            samples: (0..width * height).flat_map(source).copied().collect(),
        }
    }

    /// Grey by ITU-R BT.601's weights, in 16-bit fixed point as Pillow has them.
    pub fn grey(&self) -> Self {
        let luma = |pixel: &[u8]| {
            let sum: u32 =
                pixel.iter().zip([19_595, 38_470, 7471]).map(|(sample, weight)| u32::from(*sample) * weight).sum();
            ((sum + 0x8000) >> 16) as u8
        };
        Self { channels: 1, samples: self.samples.chunks_exact(3).map(luma).collect(), ..*self }
    }
}
