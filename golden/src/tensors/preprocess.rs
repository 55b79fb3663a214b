//! Makes a picture into a model's tensor: its colours, its size, its layout and its range.

use microrig_runtime::{Array, DType};

use super::fit::{self, Numbers, short};
use super::image::Picture;
use super::resize::{Filter, resize};
use super::{Options, Role, Slot};
use crate::setting_names::SettingNames;

/// How an image becomes an input. Each value is `(pixel - mean) / std`, with the pixel taken in the range `pixels`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Preprocessing {
    /// Keep the image's proportions, and take this much of its shorter side from its centre, as timm's `crop_pct`
    /// does. By default the whole image is stretched.
    pub crop: Option<f64>,
    /// The filter, which is bilinear by default.
    pub filter: Option<Filter>,
    /// The values of black and white, by default 0 and 1. With no `mean` or `std` either, an 8-bit tensor gets its
    /// whole range.
    pub pixels: Option<[f64; 2]>,
    /// None, one, or one for each channel in the tensor's order.
    pub mean: Vec<f64>,
    /// The same.
    pub std: Vec<f64>,
    /// Whether blue comes first.
    pub is_bgr: bool,
}

impl Preprocessing {
    /// timm's defaults for ImageNet.
    pub fn imagenet() -> Self {
        let mean = vec![0.485, 0.456, 0.406];
        let std = vec![0.229, 0.224, 0.225];
        Self { crop: Some(0.875), filter: Some(Filter::Bicubic), mean, std, ..Self::default() }
    }
}

/// Where a tensor keeps its pixels.
struct Layout {
    /// Across, then down.
    size: [usize; 2],
    channels: usize,
    is_planar: bool,
}

impl Layout {
    fn of(slot: &Slot, picture: &Picture) -> Result<Self, String> {
        let mut shape = &slot.tensor_type.shape[..];
        while shape.len() > 3 && shape[0] == 1 {
            shape = &shape[1..];
        }
        let layout = |width, height, channels, is_planar| Ok(Self { size: [width, height], channels, is_planar });
        let pixels = picture.width * picture.height;
        let elements = slot.tensor_type.elements();
        let refusal = |why: &str| Err(format!("it is an image, but {}, {why}", slot.described()));
        match *shape {
            _ if elements == 0 => refusal("which is empty"),
            [3, _, 3] => refusal("whose channels may come first or last; save it as .npy"),
            [height @ (2..), width, channels @ (1 | 3)] => layout(width, height, channels, false),
            [channels @ (1 | 3), height @ (2..), width @ (2..)] => layout(width, height, channels, true),
            [height @ (2..), width @ (2..)] => layout(width, height, 1, false),
            _ if fit::squeezed(shape).len() > 1 => {
                refusal("which is not one image of 1 or 3 channels; save it as .npy")
            }
            _ if elements == pixels || elements == pixels * 3 => {
                layout(picture.width, picture.height, elements / pixels, false)
            }
            _ => refusal("which has no height and width to resize it to; give an image with just that many values"),
        }
    }

    fn name(&self, is_bgr: bool) -> String {
        let colours = if is_bgr { "BGR" } else { "RGB" };
        let order = if self.is_planar { "first" } else { "last" };
        if self.channels == 1 { "grey".into() } else { format!("{colours}, channels {order}") }
    }
}

pub(super) fn tensor(
    picture: Picture,
    slot: &Slot,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Array, String> {
    let unchanged = Preprocessing::default();
    let steps = if slot.role == Role::Input { &options.image } else { &unchanged };
    let layout = Layout::of(slot, &picture)?;
    let from = [picture.width, picture.height];
    let channels = layout.channels;
    if slot.role == Role::Output && from != layout.size {
        return Err(format!("it is {}x{}, but {}; an answer is never resized", from[0], from[1], slot.described()));
    }
    notes.push(format!("a {}x{} {} image", from[0], from[1], if picture.channels == 1 { "grey" } else { "colour" }));
    let picture = sized(
        if picture.channels > channels { picture.grey() } else { picture },
        layout.size,
        steps,
        &options.names,
        notes,
    )?;
    notes.push(format!("given as {}", layout.name(steps.is_bgr)));

    let pixels = layout.size[0] * layout.size[1];
    let samples = (0..pixels * channels).map(|position| {
        let (pixel, channel) = if layout.is_planar {
            (position % pixels, position / pixels)
        } else {
            (position / channels, position % channels)
        };
        let stored = if steps.is_bgr { channels - 1 - channel } else { channel };
        (channel, f64::from(picture.samples[pixel * picture.channels + stored % picture.channels]))
    });
    let dtype = slot.tensor_type.dtype;
    let shape = &slot.tensor_type.shape;
    let is_stated = steps.pixels.is_some() || !steps.mean.is_empty() || !steps.std.is_empty();
    if !is_stated && (matches!(dtype, DType::Int8 | DType::Uint8) || !dtype.is_float() && slot.quantization.is_none()) {
        let (black, white) = if dtype == DType::Int8 { (-128.0, 127.0) } else { (0.0, 255.0) };
        let real = slot.quantization.map_or(String::new(), |_| format!(", which stand for {}", fit::real_range(slot)));
        notes.push(format!("black to white is {black} to {white}{real}"));
        let values = samples.map(|(_, sample)| sample + black);
        return Array::from_values(dtype, shape, values).map_err(|error| error.to_string());
    }
    let normalised = normaliser(steps, channels, &options.names, notes)?;
    let values = samples.map(|(channel, sample)| normalised(channel, sample));
    let real = Array::from_values(DType::Float32, shape, values).map_err(|error| error.to_string())?;
    match slot.quantization {
        Some(scaling) => fit::quantize(&real, scaling, slot, options, notes),
        None => fit::to_type(real, Numbers::Text, slot, options, notes),
    }
}

/// The sizes are rounded as torchvision's `Resize` and `CenterCrop` round them.
fn sized(
    picture: Picture,
    size: [usize; 2],
    steps: &Preprocessing,
    names: &SettingNames,
    notes: &mut Vec<String>,
) -> Result<Picture, String> {
    let from = [picture.width, picture.height];
    let filter = steps.filter.unwrap_or_default();
    let whole = match steps.crop {
        None => size,
        Some(crop) if (0.01..=1.0).contains(&crop) => {
            let least = size.map(|side| (side as f64 / crop) as usize);
            if least[0] * from[1] >= least[1] * from[0] {
                [least[0], least[0] * from[1] / from[0]]
            } else {
                [least[1] * from[0] / from[1], least[1]]
            }
        }
        Some(crop) => return Err(format!("{} {crop} is not a fraction from 0.01 to 1, such as 0.875", names.crop)),
    };
    if whole != from {
        let verb = if steps.crop.is_some() || size[0] * from[1] == size[1] * from[0] { "resized" } else { "stretched" };
        notes.push(format!("{verb} to {}x{} ({})", whole[0], whole[1], filter.name()));
    }
    if whole != size {
        notes.push(format!("cropped to the central {}x{}", size[0], size[1]));
    }
    let window = [0, 1].map(|axis| {
        let start = ((whole[axis] - size[axis]) as f64 / 2.0).round_ties_even() as usize;
        start..start + size[axis]
    });
    Ok(resize(&picture, whole, window, filter))
}

/// The function from a channel and a sample to a real value.
fn normaliser(
    steps: &Preprocessing,
    channels: usize,
    names: &SettingNames,
    notes: &mut Vec<String>,
) -> Result<impl Fn(usize, f64) -> f64 + use<>, String> {
    let [black, white] = steps.pixels.unwrap_or([0.0, 1.0]);
    let mut note = format!("black to white is {} to {}", short(black), short(white));
    let mut each = |setting: &str, verb: &str, values: &[f64], neutral: f64| {
        if values.len() > 1 && values.len() != channels {
            let remedy = if channels == 1 { "the input is grey, so give one" } else { "give one or three" };
            return Err(format!("{setting} has {} values; {remedy}", values.len()));
        } else if values.is_empty() {
            return Ok(vec![neutral]);
        }
        note += &format!(", {verb} {}", values.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
        Ok(values.to_vec())
    };
    let mean = each(names.mean, "less the mean", &steps.mean, 0.0)?;
    let std = each(names.std, "over the std", &steps.std, 1.0)?;
    let SettingNames { pixels: pixels_name, mean: mean_name, std: std_name, .. } = names;
    if std.iter().any(|std| *std <= 0.0) || !mean.iter().chain(&std).chain([&black, &white]).all(|x| x.is_finite()) {
        return Err(format!("{pixels_name}, {mean_name} and {std_name} must be finite, and {std_name} above 0"));
    } else if steps.pixels.is_none() && mean.iter().chain(&std).any(|value| *value > 2.0) {
        return Err(format!(
            "{mean_name} and {std_name} are for pixels from 0 to 1, and these are larger; add `{pixels_name} 0..255`"
        ));
    }
    notes.push(note);
    Ok(move |channel: usize, sample: f64| {
        (black + (white - black) * sample / 255.0 - mean[channel % mean.len()]) / std[channel % std.len()]
    })
}
