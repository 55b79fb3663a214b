//! Reads model files into graphs.

mod c_array;
mod foreign;
mod half;
mod onnx;
mod options;
mod sketch;
mod tflite;

use std::collections::BTreeMap;
use std::path::Path;

use microrig_runtime::{counted, files};
use microrig_sim::{FileKind, decode_text};
use serde::Serialize;

pub use self::half::widen as widen_halves;
pub use self::onnx::onnx_tensor;
pub use self::options::Options;
use crate::Error;
use crate::graph::{Graph, Node, Tensor, TensorId};

/// What was read from a file, or what is wrong with the file.
type Read<T> = Result<T, String>;

/// The most operands or results of one operator, and the most inputs or outputs of a model.
const MAX_LIST: usize = 1024;

/// The names of the operators that can be imported, from TFLite and from ONNX.
pub fn supported_operators() -> [Vec<&'static str>; 2] {
    [tflite::SUPPORTED, onnx::SUPPORTED].map(|names| names.split(' ').collect())
}

/// Fails with a list of all of these operators, if there are any.
fn refuse_unsupported(names: impl Iterator<Item = String>) -> Read<()> {
    let mut counts = BTreeMap::<String, u64>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let list: String =
        counts.iter().map(|(name, count)| format!("\n  {name} ({})", counted(*count, "layer"))).collect();
    let hints = [
        (&["WHILE", "FlexTensorListReserve"][..], "Give Keras's LSTM and GRU layers `unroll=True`."),
        (&["DynamicQuantizeLinear"], "Quantize the model with `quantize_static`."),
    ];
    let is_met = |names: &[&str]| names.iter().any(|name| list.contains(name));
    let hints: String = hints.iter().filter(|(names, _)| is_met(names)).map(|(_, hint)| format!("\n{hint}")).collect();
    match list.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "the model uses unsupported operators:{list}{hints}\nReplace them, or cut the model before them; docs/operators.md lists \
             the supported ones"
        )),
    }
}

/// A tensor as the model file states it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StatedTensor {
    /// Its name.
    pub name: String,
    /// Its type and shape, such as `int8[?,10]`, or nothing if the file does not say.
    pub tensor_type: String,
    /// The size of each axis, unless the model leaves it open.
    #[serde(skip)]
    pub shape: Vec<Option<usize>>,
    /// Its first scale and zero point, if it is quantized.
    pub quantization: Option<(f32, i64)>,
}

impl StatedTensor {
    fn new(name: &str, type_name: &str, shape: &[Option<usize>], quantization: Option<(f32, i64)>) -> Self {
        Self {
            name: name.into(),
            tensor_type: format!("{type_name}{}", options::open_shape(shape)),
            shape: shape.into(),
            quantization,
        }
    }

    fn untyped(name: &str) -> Self {
        Self { name: name.into(), tensor_type: String::new(), shape: Vec::new(), quantization: None }
    }
}

/// An operator as the model file states it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StatedOperator {
    /// Its name in the file's format, with the types that make it unsupported if it is those that do.
    pub name: String,
    /// Whether microrig can compile it.
    pub supported: bool,
    /// Its results.
    pub outputs: Vec<StatedTensor>,
}

/// What a model file holds, whether or not it can be compiled.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelSummary {
    /// Its inputs.
    pub inputs: Vec<StatedTensor>,
    /// Its outputs.
    pub outputs: Vec<StatedTensor>,
    /// Its operators, in order.
    pub operators: Vec<StatedOperator>,
    /// The names of a TFLite model's signatures, if it has several. The rest describes the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<String>,
}

impl ModelSummary {
    /// Describes a graph that has no file.
    pub fn of(graph: &Graph) -> Self {
        let stated = |ids: &[TensorId]| -> Vec<StatedTensor> {
            let describe = |tensor: &Tensor| StatedTensor {
                name: tensor.name.clone(),
                tensor_type: tensor.tensor_type.to_string(),
                shape: tensor.shape().iter().copied().map(Some).collect(),
                quantization: tensor.quantization.as_ref().map(|_| (tensor.scale(0), tensor.zero_point().into())),
            };
            ids.iter().map(|id| describe(&graph[*id])).collect()
        };
        let operator = |node: &Node| StatedOperator {
            name: graph.op_name(node).into(),
            supported: true,
            outputs: stated(&[node.output]),
        };
        Self {
            inputs: stated(graph.inputs()),
            outputs: stated(graph.outputs()),
            operators: graph.nodes().iter().map(operator).collect(),
            signatures: Vec::new(),
        }
    }
}

/// Reads a model file, or C source that holds one as an array. The graph is named after the file. `FILE:NAME`
/// chooses among several arrays.
pub fn load(path: impl AsRef<Path>) -> Result<Graph, Error> {
    load_with(path, &Options::default())
}

/// The same, with shapes and a rounding of one's own.
pub fn load_with(path: impl AsRef<Path>, options: &Options) -> Result<Graph, Error> {
    parse_with(files::split_part(path.as_ref()).0, &read(&path)?, options)
}

/// The bytes that [`load`] parses: the file's, or those of the array in it.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
    let (path, array) = files::split_part(path.as_ref());
    let bytes = files::read(path)?;
    match (array_in(path, &bytes, array)?, array) {
        (None, Some(name)) => {
            Err(in_path(path, format!("this is not C source with an array `{name}`; leave that out")))
        }
        (found, _) => Ok(found.unwrap_or(bytes)),
    }
}

/// Reads a model from its bytes. `path` gives the graph its name, names the file in errors, and is where any files of
/// weights lie beside.
pub fn parse(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Graph, Error> {
    parse_with(path.as_ref(), bytes, &Options::default())
}

/// The same, with shapes and a rounding of one's own.
pub fn parse_with(path: &Path, bytes: &[u8], options: &Options) -> Result<Graph, Error> {
    let (name, folder) = (path.file_stem().unwrap_or_default().to_string_lossy(), path.parent().unwrap_or(path));
    let graph = in_file(path, bytes, |model| match model {
        Model::Tflite(model) => tflite::import(&name, &model.signature(options.signature.as_deref())?, options),
        Model::Onnx(_) if options.signature.is_some() => {
            Err("only TFLite models have signatures; leave out --signature".into())
        }
        Model::Onnx(model) => onnx::import(&name, &model, folder, options),
    });
    let graph = graph.map_err(|error| {
        let problem =
            summarize(path, bytes).ok().and_then(|summary| foreign::accelerator(&summary, &error.to_string()));
        problem.map_or(error, |problem| in_path(path, problem))
    })?;
    Ok(options.rounding.into_iter().fold(graph, Graph::with_rounding))
}

/// Describes a model from its bytes.
pub fn summarize(path: impl AsRef<Path>, bytes: &[u8]) -> Result<ModelSummary, Error> {
    in_file(path.as_ref(), bytes, |model| match model {
        Model::Tflite(model) => tflite::summarize(&model),
        Model::Onnx(model) => onnx::summarize(&model),
    })
}

enum Model<'a> {
    Tflite(tflite::Model<'a>),
    Onnx(onnx::Model<'a>),
}

/// Whether some bytes start as a model of a format that we read does.
fn is_model(bytes: &[u8]) -> bool {
    tflite::is_model(bytes) || onnx::is_model(bytes)
}

fn in_file<T>(path: &Path, bytes: &[u8], read: impl FnOnce(Model) -> Read<T>) -> Result<T, Error> {
    let array = array_in(path, bytes, None)?;
    let model = match array.as_deref().unwrap_or(bytes) {
        bytes if tflite::is_model(bytes) => tflite::Model::read(bytes).map(Model::Tflite),
        bytes if onnx::is_model(bytes) => onnx::Model::read(bytes).map(Model::Onnx),
        bytes => Err(foreign::explain_foreign_file(path, bytes)),
    };
    model.and_then(read).map_err(|problem| in_path(path, problem))
}

/// The model in a file, if that is C source.
fn array_in(path: &Path, bytes: &[u8], name: Option<&str>) -> Result<Option<Vec<u8>>, Error> {
    let text = (!is_model(bytes) && FileKind::of(bytes).is_none()).then(|| decode_text(bytes)).flatten();
    text.map_or(Ok(None), |text| c_array::model_in(&text, name)).map_err(|problem| in_path(path, problem))
}

fn in_path(path: &Path, problem: String) -> Error {
    microrig_runtime::Error::file(path, problem).into()
}
