//! How a model file is read: the shapes of its open axes, and its rounding.

use std::path::Path;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use microrig::{Array, Graph, Rounding, examples};
use microrig_compiler::graph::Node;
use microrig_compiler::import::{self, ModelSummary, StatedTensor};
use microrig_golden::tensors::{Slot, assign, read_as_stored};
use microrig_runtime::files::split_part;

use crate::context::Context;
use crate::failure::Failure;
use crate::idle_flags::ModelKind;
use crate::input::{self, Code, Input};

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct Reading {
    /// An input's shape, such as 1,3,224,224, where the model leaves sizes open [default: the input file's, or a batch of 1]
    #[arg(long, value_name = "[NAME=]SIZES")]
    pub shape: Vec<String>,
    /// How integer layers round [default: double for TFLite, float for ONNX]
    #[arg(long, value_parser = PossibleValuesParser::new(["double", "single", "float"]).try_map(|name| name.parse::<Rounding>()))]
    pub rounding: Option<Rounding>,
    /// Which signature of a TFLite model that has several [default: its first graph]
    #[arg(long, value_name = "NAME")]
    pub signature: Option<String>,
}

fn sizes(text: &str) -> Result<Vec<usize>, Failure> {
    let sizes = text
        .trim_matches(['[', ']', '(', ')'])
        .split([',', 'x'])
        .map(|size| size.trim().parse().ok().filter(|size| *size > 0));
    sizes
        .collect::<Option<_>>()
        .ok_or_else(|| Failure::Input(format!("--shape {text}: give sizes above 0, such as 1,3,224,224")))
}

/// The shape of an input's file, if it fills the sizes that the model leaves open.
fn shape_of_file(input: &StatedTensor, file: &str) -> Option<Vec<usize>> {
    // A pipe can be read only once, and that must be for its values.
    if !input.shape.contains(&None) || !split_part(Path::new(file)).0.is_file() {
        return None;
    }
    let shape = read_as_stored(file).ok()?.shape().to_vec();
    let agrees = |(size, fixed): (&usize, &Option<usize>)| fixed.is_none_or(|fixed| fixed == *size);
    (shape.len() == input.shape.len() && shape.iter().zip(&input.shape).all(agrees)).then_some(shape)
}

pub struct LoadedModel {
    pub graph: Graph,
    /// The inputs that an example comes with.
    pub sample: Option<Vec<Array>>,
}

impl Reading {
    /// Reads the model that some code stands for. `files` are the words of `--input`.
    pub fn load(&self, path: &Path, code: &Code, files: &[String], context: &Context) -> Result<LoadedModel, Failure> {
        // A saved module is held to the rounding that it was built with, unless the flag gives one.
        let rounding = self.rounding.or_else(|| code.saved_module()?.manifest().rounding.as_ref()?.parse().ok());
        let model = if let Input::Example(name) = Input::at(path) {
            context.review_flags(|known| known.model = Some(ModelKind::Example))?;
            let (graph, sample) = examples::load(name)?;
            LoadedModel { graph: rounding.into_iter().fold(graph, Graph::with_rounding), sample }
        } else {
            let bytes = import::read(path)?;
            let mut options = import::Options::default();
            options.rounding = rounding;
            options.signature = self.signature.clone();
            // What is wrong with the model or with an input file is best said by the code that reads it in earnest.
            if let Ok(summary) = import::summarize(path, &bytes) {
                self.note_signatures(&summary, context);
                options.shapes.extend(self.shapes(&summary, files)?);
            }
            let graph = import::parse_with(split_part(path).0, &bytes, &options);
            LoadedModel { graph: graph.map_err(|error| input::not_a_model(path, error))?, sample: None }
        };
        let is_quantized = Slot::of_graph(&model.graph).iter().flatten().any(|slot| slot.quantization.is_some());
        let is_quantized_layer =
            |node: &Node| node.inputs.iter().chain([&node.output]).any(|id| model.graph[*id].quantization.is_some());
        let has_quantized_layers = model.graph.nodes().iter().any(is_quantized_layer);
        context.review_flags(|known| {
            known.is_quantized = Some(is_quantized);
            known.has_quantized_layers = Some(has_quantized_layers);
        })?;
        Ok(model)
    }

    fn note_signatures(&self, summary: &ModelSummary, context: &Context) {
        if let ([first, ..], None) = (&summary.signatures[..], &self.signature) {
            let all = summary.signatures.join("`, `");
            context.note(format_args!("of the signatures `{all}`, this is `{first}`; --signature chooses another"));
        }
    }

    /// The shape that --shape, or else its file, gives each input.
    fn shapes(&self, summary: &ModelSummary, files: &[String]) -> Result<Vec<(String, Vec<usize>)>, Failure> {
        let names: Vec<_> = summary.inputs.iter().map(|input| input.name.as_str()).collect();
        let given = assign("--shape", &self.shape, &names)?;
        let files = assign("--input", files, &names).unwrap_or_default();
        let mut shapes = Vec::new();
        for (index, input) in summary.inputs.iter().enumerate() {
            let shape = match given[index] {
                Some(text) => Some(sizes(text)?),
                None => files.get(index).copied().flatten().and_then(|file| shape_of_file(input, file)),
            };
            shapes.extend(shape.map(|shape| (input.name.clone(), shape)));
        }
        Ok(shapes)
    }
}
