//! Makes sound models, tensor files and board files, and edits them.

use std::fmt::Write;
use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};
use microrig_runtime::{Array, DType, TensorType};
use microrig_sim::Board;

use super::{Format, Input, data};
use crate::support::mutant::Mutant;
use crate::support::seeds;

const TENSOR_WORDS: &[&str] = &["True", "False", "i1", "f2", "f8", "u8", "b1", "O", "shape", "descr", "", "0,", "1,1"];
const SOURCE_WORDS: &[&str] = &["{", "}", "[", "]", "(", "=", "\"", "'", "\\", "/*", "#define", "extern", "é", "-", ""];
const BOARD_WORDS: &[&str] = &[
    "flash",
    "ram",
    "peripheral",
    "cortex-m0",
    "cortex-m7",
    "rv32imc",
    "rv64imafdc",
    "none",
    "single",
    "double",
    "true",
    "false",
    "cores",
    "start",
    "bytes",
    "stack_bytes",
    "wait_states",
    "",
];

static BOARD_FILES: LazyLock<Vec<String>> =
    LazyLock::new(|| Board::of_first_release().iter().map(board_file).collect());

pub fn input(u: &mut Unstructured) -> Result<Input> {
    let (format, file) = match u.int_in_range(0..=13_u8)? {
        8..=11 => return data::input(u),
        12 => return data::labels(u),
        13 => (Format::CArray, c_array(u.choose(seeds::MODELS)?.1, u)?),
        0 => (Format::Board, Mutant::of_text(u.choose(&BOARD_FILES)?.as_bytes(), BOARD_WORDS, u)?),
        1 => {
            let shape = (0..u.int_in_range(0..=4)?).map(|_| u.int_in_range(0..=3)).collect::<Result<Vec<_>>>()?;
            let tensor_type = TensorType::new(*u.choose(DType::ALL)?, &shape);
            let file = tensor_file(&tensor_type, u)?;
            let file = match u.int_in_range(0..=3_u8)? {
                0 => Mutant::unchanged(&file),
                1 => Mutant::of_binary(&file, &[0..12, 0..file.len()], u)?,
                _ => Mutant::of_text(&file, TENSOR_WORDS, u)?,
            };
            (Format::Tensor(tensor_type), file)
        }
        _ => {
            let (_, file) = u.choose(seeds::MODELS)?;
            (Format::Model, Mutant::of_binary(file, std::slice::from_ref(&(0..file.len())), u)?)
        }
    };
    Ok(Input { format, file })
}

fn c_array(model: &[u8], u: &mut Unstructured) -> Result<Mutant> {
    let style = u.int_in_range(0..=3_u8)?;
    let element = |byte: &u8| match style {
        0 => format!("{byte:#04x}, "),
        1 => format!("{}, ", *byte as i8),
        2 => format!("'\\x{byte:x}', "),
        _ => format!("\"\\{byte:03o}\" "),
    };
    let lines: Vec<String> = model.chunks(12).map(|line| line.iter().map(element).collect()).collect();
    let (open, close) = if style == 3 { ("", "") } else { ("{", "}") };
    let head = format!("#include \"m.h\"\n/* a */ int t[2] = {{1, 2}};\nalignas(8) const char m[] = {open} // b\n");
    let tail = format!("\n{close};\nconst int m_len = {};\n", model.len());
    let file = [&*head, &lines.join("\n"), &tail].concat().into_bytes();
    if u.arbitrary()? {
        Mutant::of_text(&file, SOURCE_WORDS, u)
    } else {
        Mutant::of_binary(&file, &[0..head.len(), file.len() - tail.len()..file.len()], u)
    }
}

/// A `.npy` file in any version, byte order and element order.
fn tensor_file(tensor_type: &TensorType, u: &mut Unstructured) -> Result<Vec<u8>> {
    let TensorType { dtype, shape } = tensor_type;
    let version = u.int_in_range(1..=3)?;
    let (is_big_endian, is_fortran): (bool, bool) = u.arbitrary()?;
    let mut positions: Vec<_> = (0..tensor_type.elements()).collect();
    if is_fortran {
        positions.sort_by_cached_key(|position| tensor_type.index_of(*position).into_iter().rev().collect::<Vec<_>>());
    }
    let values = Array::from_values(*dtype, shape, positions.into_iter().map(|position| position as f64));
    let mut data = values.expect("there is a value for each element").bytes().to_vec();
    if is_big_endian {
        for element in data.chunks_exact_mut(dtype.bytes()) {
            element.reverse();
        }
    }
    let header = format!(
        "{{'descr': '{}{}{}', 'fortran_order': {}, 'shape': ({}), 'padding': 0}}{:16}\n",
        if is_big_endian { '>' } else { '<' },
        &dtype.to_string()[..1],
        dtype.bytes(),
        if is_fortran { "True" } else { "False" },
        shape.iter().map(|size| format!("{size}, ")).collect::<Vec<_>>().concat(),
        ""
    );
    let length = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    Ok([b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), &data].concat())
}

fn board_file(board: &Board) -> String {
    let name = board.name();
    let target = board.target();
    let mut text =
        format!("format = 1\nname = {name:?}\ncore = {:?}\nfpu = {:?}\n", target.core.name(), target.fpu.name());
    let _ = writeln!(text, "generic = {}\ncores = {}", board.is_generic(), board.cores());
    let _ = writeln!(text, "clock_hz = {}\nstack_bytes = {}", board.clock_hz(), board.stack_bytes());
    // Seeds depend on this text, so it leaves out the regions that boards have gained since the first release.
    for region in board.memory().iter().filter(|region| !matches!(&*region.name, "blockram" | "backup")) {
        text += "[[memory]]\n";
        let fields = serde_json::to_value(region).expect("a region is plain data");
        for (key, value) in fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let _ = writeln!(text, "{key} = {value}");
        }
    }
    text
}
