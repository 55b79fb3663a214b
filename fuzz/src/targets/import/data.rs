//! Files for a model's inputs, and label files. A sound one must give its values; any other, the right type or an error.

use arbitrary::{Result, Unstructured};
use microrig_golden::tensors::{self, Filter, Options, Role, Slot};
use microrig_runtime::manifest::Scaling;
use microrig_runtime::{Array, DType, TensorType};
use serde::{Deserialize, Serialize};

use super::{Format, Input, Refusal};
use crate::Failure;
use crate::support::mutant::Mutant;
use crate::support::seeds;
use crate::support::trace::{Trace, require};

const NAMES: [&str; 7] =
    ["mutant.npy", "mutant.npz", "mutant.pb", "mutant.bin", "mutant.csv", "mutant.png", "mutant.jpg"];
const WORDS: &[&str] =
    &["", ",", ";", "\"", "\n", "[", "}", "nan", "1,5", "1.234", "-", "é", "index", "name", "#", "0"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Data {
    extension: String,
    tensor_type: TensorType,
    quantization: Option<Scaling>,
    /// Before its edits, the file holds these. An image's are not known.
    values: Option<Vec<f64>>,
    /// For an image: the crop, and whether the filter is bicubic.
    resizing: (Option<f64>, bool),
}

pub fn input(u: &mut Unstructured) -> Result<Input> {
    let dtype = *u.choose(&[DType::Float32, DType::Int8, DType::Uint8, DType::Int16, DType::Int64])?;
    let mut data = Data {
        extension: String::new(),
        tensor_type: TensorType::new(dtype, u.choose(&[&[1, 2, 3][..], &[2, 3], &[6]])?),
        quantization: None,
        values: Some((0..6).map(f64::from).collect()),
        resizing: (None, false),
    };
    let binary =
        |file: &[u8], u: &mut Unstructured| Mutant::of_binary(file, &[0..file.len().min(200), 0..file.len()], u);
    let (name, file) = match u.int_in_range(0..=9_u8)? {
        0 | 1 => {
            let (name, file) = u.choose(seeds::TENSORS)?;
            (*name, binary(file, u)?)
        }
        2 => {
            let values = Array::from_values(dtype, &[6], 0..6).expect("there is a value for each element");
            ("x.bin", binary(values.bytes(), u)?)
        }
        3..=5 => ("x.csv", Mutant::of_text(&table(&mut data, u)?, WORDS, u)?),
        _ => {
            let height = u.int_in_range(4..=20)?;
            let width = u.int_in_range(4..=20)?;
            let channels = *u.choose(&[1, 3])?;
            data.tensor_type.shape = u.choose(&[[1, height, width, channels], [1, channels, height, width]])?.to_vec();
            data.quantization = (dtype == DType::Int16).then_some(Scaling { scale: 0.01, zero_point: 0 });
            (data.values, data.resizing) =
                (None, (*u.choose(&[None, Some(1.0), Some(0.875), Some(0.1)])?, u.arbitrary()?));
            let (name, file) = u.choose(seeds::IMAGES)?;
            (*name, binary(file, u)?)
        }
    };
    data.extension = name.rsplit('.').next().unwrap_or_default().into();
    Ok(Input { format: Format::Data(data), file })
}

/// Quarters, in any of the ways that a table is saved.
fn table(data: &mut Data, u: &mut Unstructured) -> Result<Vec<u8>> {
    let height = u.int_in_range(1..=4)?;
    let width = u.int_in_range(1..=4)?;
    let steps = (0..height * width).map(|_| u.int_in_range(-60..=60_i8).map(|step| f64::from(2 * step + 1)));
    let steps = steps.collect::<Result<Vec<_>>>()?;
    data.quantization = u.arbitrary::<bool>()?.then_some(Scaling { scale: 0.25, zero_point: 0 });
    let (dtype, unit) = if data.quantization.is_some() { (DType::Int8, 1.0) } else { (DType::Float32, 0.25) };
    data.tensor_type = TensorType::new(dtype, &[1, height, width]);
    data.values = Some(steps.iter().map(|step| step * unit).collect());

    let (separator, point) = *u.choose(&[(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")])?;
    let (has_title, has_header, has_index): (bool, bool, bool) = u.arbitrary()?;
    let mut lines = Vec::from_iter(has_title.then(|| "Samples\n".to_string()));
    let line = |index: String, cells: Vec<String>| {
        [Vec::from_iter(has_index.then_some(index)), cells].concat().join(separator)
    };
    if has_header {
        lines.push(line("index".into(), (0..width).map(|column| format!("x{column}")).collect()));
    }
    for (index, row) in steps.chunks(width).enumerate() {
        lines.push(line(
            index.to_string(),
            row.iter().map(|step| (step / 4.0).to_string().replace('.', point)).collect(),
        ));
    }
    encoded(&lines, u)
}

fn encoded(lines: &[String], u: &mut Unstructured) -> Result<Vec<u8>> {
    let text = lines.join(u.choose(&["\n", "\r\n", "\r", "\n\n"])?);
    Ok(match u.int_in_range(0..=5_u8)? {
        0 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => format!("\u{feff}{text}").into(),
        _ => text.into(),
    })
}

/// Works a PNG file's checksums out again, so that its edits reach the decoder.
fn resealed(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let mut start = 8;
    while let Some(length) = file.get(start..).and_then(|rest| rest.first_chunk()) {
        let end = start + 8 + u32::from_be_bytes(*length) as usize;
        if end + 4 > file.len() {
            break;
        }
        let chunk = &file[start + 4..end];
        let mut checksum = flate2::Crc::new();
        checksum.update(chunk);
        file[end..end + 4].copy_from_slice(&checksum.sum().to_be_bytes());
        start = end + 4;
    }
    file
}

impl Data {
    pub fn file_name(&self) -> &'static str {
        NAMES.into_iter().find(|name| name.ends_with(&self.extension)).unwrap_or(NAMES[0])
    }

    pub fn kind(&self) -> &'static str {
        self.file_name().trim_start_matches("mutant.")
    }

    /// The bytes that the reader is given.
    pub fn bytes(&self, file: &[u8]) -> Vec<u8> {
        if self.kind() == "png" { resealed(file) } else { file.to_vec() }
    }

    pub fn check(&self, file: &[u8], is_sound: bool, trace: &mut Trace) -> Result<Refusal, Failure> {
        let mut slot = Slot::new(Role::Input, "x", self.tensor_type.clone());
        let mut options = Options::default();
        slot.quantization = self.quantization;
        (options.image.crop, options.image.filter) = (self.resizing.0, self.resizing.1.then_some(Filter::Bicubic));
        let value = match tensors::parse(self.file_name(), &self.bytes(file), &slot, &options) {
            Ok((value, _)) => value,
            Err(error) => return Ok(Some(error.to_string())),
        };
        require!(*value.tensor_type() == self.tensor_type, "an input has the wrong type", "{value:?}");
        // An archive's checksum covers its values, so no edit may change them unseen.
        if let Some(expected) = &self.values
            && (is_sound || self.kind() == "npz")
        {
            let signature = format!("a {} file is misread", self.kind());
            require!(value.values().eq(expected.iter().copied()), signature, "{expected:?} is read as {value:?}");
        }
        trace.cover(self.kind(), if is_sound { "read" } else { "read though edited" });
        trace.bytes(value.bytes());
        Ok(None)
    }
}

fn label(index: usize) -> String {
    format!("class {index}")
}

pub fn labels(u: &mut Unstructured) -> Result<Input> {
    let count = u.int_in_range(2..=5)?;
    let style = u.int_in_range(0..=3_usize)?;
    let line = |index| match style {
        0 => label(index),
        1 => format!("{index} {}", label(index)),
        2 => format!("{};{index}", label(index)),
        _ => format!("\"{index}\": [\"n\", \"{}\"]{}", label(index), if index + 1 < count { "," } else { "}" }),
    };
    let lines: Vec<_> = [["", "", "name;id", "{"][style].into()].into_iter().chain((0..count).map(line)).collect();
    Ok(Input { format: Format::Labels(count), file: Mutant::of_text(&encoded(&lines, u)?, WORDS, u)? })
}

pub fn check_labels(
    name: &str,
    file: &[u8],
    count: usize,
    is_sound: bool,
    trace: &mut Trace,
) -> Result<Refusal, Failure> {
    let mut slots = [Slot::new(Role::Output, "y", TensorType::new(DType::Int8, &[1, count]))];
    if let Err(error) = tensors::parse_labels(name, file, &mut slots) {
        return Ok(Some(error.to_string()));
    }
    let labels = &slots[0].labels;
    let is_right = labels.len() == count && (!is_sound || labels.iter().cloned().eq((0..count).map(label)));
    require!(is_right, "labels are misread", "{count} are read as {labels:?}");
    trace.cover("labels", "read");
    trace.bytes(labels.join("\n"));
    Ok(None)
}
