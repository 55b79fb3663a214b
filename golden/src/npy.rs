//! NumPy's `.npy` files.

use std::path::Path;

use half::f16;
use microrig_runtime::{Array, DType, Error, TensorType, files};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_RANK: usize = 32;

/// NumPy's code for a type, without the byte order.
fn code(dtype: DType) -> String {
    let kind = match dtype {
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_unsigned() => 'u',
        _ => 'i',
    };
    format!("{kind}{}", dtype.bytes())
}

/// Reads a file, in either byte order and either element order.
pub fn read(path: impl AsRef<Path>) -> Result<Array, Error> {
    parse(&files::read(&path)?).map_err(|problem| Error::file(path, problem))
}

/// Writes a file, little-endian and in C order.
pub fn write(path: impl AsRef<Path>, array: &Array) -> Result<(), Error> {
    files::write(path, &encode(array))
}

/// The bytes that [`write()`] puts in a file.
pub fn encode(array: &Array) -> Vec<u8> {
    let sizes: Vec<_> = array.shape().iter().map(usize::to_string).collect();
    let order = if array.dtype().bytes() == 1 { '|' } else { '<' };
    let comma = if sizes.len() == 1 { "," } else { "" };
    let header = format!(
        "{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({}{comma}), }}",
        code(array.dtype()),
        sizes.join(", ")
    );
    // The data starts at a multiple of 64, after ten bytes of preamble and a newline.
    let header = format!("{header:width$}\n", width = (header.len() + 11).next_multiple_of(64) - 11);
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), array.bytes()].concat()
}

/// Reads a file's bytes. The error is the cause and the remedy.
pub fn parse(file: &[u8]) -> Result<Array, String> {
    parse_with(file, &[]).map(|(array, _)| array)
}

/// The same for a value that will be converted anyway, so `float16` may become `float32`, and `uint64` `int64`.
pub(crate) fn parse_widened(file: &[u8]) -> Result<Array, String> {
    match parse_with(file, &[("f2", DType::Uint16), ("u8", DType::Int64)])? {
        (bits, Some("f2")) => {
            let values = bits.values().map(|bits| f16::from_bits(bits as u16).to_f32());
            Array::from_values(DType::Float32, bits.shape(), values).map_err(|error| error.to_string())
        }
        (array, Some(_)) if array.values().any(|value| value < 0.0) => Err("it has a number past int64's range".into()),
        (array, _) => Ok(array),
    }
}

/// Each stand-in is a code that we have no type for, and a type of its size. This tells which one it used.
fn parse_with<'a>(file: &[u8], stand_ins: &[(&'a str, DType)]) -> Result<(Array, Option<&'a str>), String> {
    let damaged = || "the .npy header is truncated or damaged; save the tensor again".to_string();
    let (length, rest) = match file.strip_prefix(MAGIC) {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        Some(_) => return Err(damaged()),
        None if file.is_empty() => return Err("the file is empty; save the tensor again with numpy.save".into()),
        None => return Err("this is not a .npy file; save the tensor with numpy.save".into()),
    };
    let (header, data) = rest.split_at_checked(length).ok_or_else(damaged)?;
    let header = String::from_utf8_lossy(header).replace('"', "'").replace(char::is_whitespace, "");
    let value = |key: &str| header.split_once(&format!("'{key}':")).map(|(_, value)| value).ok_or_else(damaged);
    let description = value("descr")?.strip_prefix('\'').and_then(|rest| rest.split('\'').next()).unwrap_or("a record");
    let stated = description.trim_start_matches(['<', '>', '|', '=']);
    let (stand_in, dtype) = stand_ins.iter().copied().find(|(code, _)| *code == stated).unzip();
    let dtype = dtype.or_else(|| DType::ALL.iter().copied().find(|dtype| stated == code(*dtype))).ok_or_else(|| {
        format!("its type `{description}` is not supported; convert it with astype to the model's type")
    })?;
    let sizes = value("shape")?.strip_prefix('(').and_then(|rest| rest.split_once(')')).ok_or_else(damaged)?.0;
    let shape: Option<Vec<usize>> =
        sizes.split_terminator(',').map(|size| size.trim_end_matches('L').parse().ok()).collect();
    let tensor_type = TensorType { dtype, shape: shape.filter(|shape| shape.len() <= MAX_RANK).ok_or_else(damaged)? };
    if tensor_type.bytes() != data.len() {
        return Err(format!(
            "it is truncated or damaged: {tensor_type} takes {} bytes, and it has {}; save the tensor again",
            tensor_type.bytes(),
            data.len()
        ));
    }
    let mut bytes = match value("fortran_order")? {
        order if order.starts_with("False") => data.to_vec(),
        order if order.starts_with("True") => from_fortran_order(&tensor_type, data),
        _ => return Err(damaged()),
    };
    if description.starts_with('>') {
        for element in bytes.chunks_exact_mut(dtype.bytes()) {
            element.reverse();
        }
    }
    let array = Array::from_bytes(tensor_type, bytes).map_err(|error| error.to_string())?;
    Ok((with_true_as_one(array), stand_in))
}

/// NumPy takes any byte but 0 as true, and Pillow stores 255.
pub(crate) fn with_true_as_one(array: Array) -> Array {
    if array.dtype() != DType::Bool {
        return array;
    }
    Array::from_values(DType::Bool, array.shape(), array.values()).expect("the shape is unchanged")
}

fn from_fortran_order(tensor_type: &TensorType, data: &[u8]) -> Vec<u8> {
    let size = tensor_type.dtype.bytes();
    let stored_at = |position| {
        tensor_type
            .index_of(position)
            .iter()
            .zip(&tensor_type.shape)
            .rev()
            .fold(0, |at, (index, extent)| at * extent + index)
    };
    (0..tensor_type.elements()).flat_map(|position| &data[stored_at(position) * size..][..size]).copied().collect()
}
