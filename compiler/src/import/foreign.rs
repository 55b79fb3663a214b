//! Says what a file that cannot be imported is instead, and how to get a model from it.

use std::path::Path;

use microrig_runtime::files::SAVED_MODEL_REMEDY;
use microrig_sim::support::FileKind;

use super::Refusal;
use crate::Choice;

const WANTED: &str = "a TFLite or ONNX model";
const FROM_KERAS: &str = "convert it in Python: `open(\"model.tflite\", \"wb\").write(\
    tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(PATH)).convert())`";
const FROM_PYTORCH: &str = "load it into its network, and convert it in Python: `torch.onnx.export(network.eval(), (sample,), \"model.onnx\")`";

/// The cause and the remedy for a file that is no model of ours.
pub(super) fn explain_foreign_file(path: &Path, bytes: &[u8]) -> Refusal {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let named = (path.file_name() == Some("saved_model.pb".as_ref())).then_some(FileKind::SavedModel);
    let Some(kind) = FileKind::of(bytes).or(named) else {
        let problem = match extension.as_str() {
            _ if bytes.iter().all(|byte| *byte == 0) => "the file holds only zeros; copy or download it again",
            "tflite" | "onnx" if bytes.len() < 8 => "the model is truncated; export or download it again",
            "c" | "cc" | "cpp" | "cxx" | "h" | "hh" | "hpp" | "inc" | "ino" => {
                "no array in this source holds a model; write one with `xxd -i model.tflite`, or run code with `call`"
            }
            "pb" if bytes.starts_with(b"\n") => {
                "this is a frozen TensorFlow graph, not a TFLite or ONNX model; convert it with \
                 `tf.compat.v1.lite.TFLiteConverter.from_frozen_graph`"
            }
            _ => "this is not a TFLite or ONNX model; give a .tflite or .onnx file, or one as a C array",
        };
        return problem.to_string().into();
    };
    let remedy = match kind {
        FileKind::Hdf5 | FileKind::Keras => FROM_KERAS,
        FileKind::SavedModel => SAVED_MODEL_REMEDY,
        FileKind::PyTorch | FileKind::Safetensors => FROM_PYTORCH,
        FileKind::Pickle => "load it in Python, and convert it to ONNX (scikit-learn's models with skl2onnx)",
        FileKind::Code => "run it with `call` or `exec`",
        FileKind::Npy | FileKind::Npz | FileKind::Png | FileKind::Jpeg => {
            return Refusal::mended_by(Choice::Inputs, kind.refusal(WANTED, "give it to a model"));
        }
        _ => "give a .tflite or .onnx file",
    };
    kind.refusal(WANTED, remedy).into()
}
