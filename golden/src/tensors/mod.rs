//! Reads a model's inputs and expected outputs from the files that people have. docs/inputs.md is the manual.
//!
//! Each reader gives a value of exactly the tensor's type and shape, with a note of anything that it had to do to get
//! there, or else the cause and the remedy.

mod assign;
mod csv;
mod fit;
mod formats;
mod image;
mod labels;
mod npz;
mod preprocess;
mod resize;

use microrig_compiler::graph::{Graph, TensorId};
use microrig_runtime::manifest::{Buffer, Scaling};
use microrig_runtime::pipeline::{Pipeline, Wiring};
use microrig_runtime::{Array, Error, Module, TensorType};

pub use self::assign::{assign, read};
pub use self::formats::{parse, read_as_stored};
pub use self::labels::{Class, parse_labels, read_labels, top_classes};
pub use self::preprocess::Preprocessing;
pub use self::resize::Filter;
use crate::setting_names::SettingNames;

/// Which end of a model a tensor is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Files give its values.
    Input,
    /// Files give its expected values.
    Output,
}

impl Role {
    fn name(self) -> &'static str {
        if self == Self::Input { "input" } else { "output" }
    }

    /// The setting that gives its files.
    fn setting(self, names: &SettingNames) -> &'static str {
        if self == Self::Input { names.inputs } else { names.expected }
    }
}

/// A model's input or output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slot {
    /// Which it is.
    pub role: Role,
    /// Its name.
    pub name: String,
    /// Its element type and shape.
    pub tensor_type: TensorType,
    /// What its integers stand for, if it is quantized.
    pub quantization: Option<Scaling>,
    /// The names of its classes, if [`read_labels`] has found any.
    pub labels: Vec<String>,
}

impl Slot {
    /// A tensor that is not quantized.
    pub fn new(role: Role, name: &str, tensor_type: TensorType) -> Self {
        Self { role, name: name.into(), tensor_type, quantization: None, labels: Vec::new() }
    }

    /// A graph's inputs, and its outputs.
    pub fn of_graph(graph: &Graph) -> [Vec<Self>; 2] {
        [(Role::Input, graph.inputs()), (Role::Output, graph.outputs())].map(|(role, ids)| {
            let slot = |id: &TensorId| Self {
                quantization: (graph[*id].quantization.is_some())
                    .then(|| Scaling { scale: graph[*id].scale(0), zero_point: graph[*id].zero_point() }),
                ..Self::new(role, &graph[*id].name, graph[*id].tensor_type.clone())
            };
            ids.iter().map(slot).collect()
        })
    }

    /// A module's inputs, and its outputs.
    pub fn of_module(module: &Module) -> [Vec<Self>; 2] {
        let manifest = module.manifest();
        [(Role::Input, &manifest.inputs), (Role::Output, &manifest.outputs)].map(|(role, indices)| {
            indices.iter().map(|index| Self::of_buffer(role, &manifest.buffers[*index])).collect()
        })
    }

    /// A pipeline's inputs and then its parameters, as `GROUP.NAME`; and its outputs. It must be complete.
    pub fn of_pipeline(pipeline: &Pipeline) -> Result<[Vec<Self>; 2], Error> {
        let Wiring { given, outputs, .. } = pipeline.wiring()?;
        let outputs = outputs.iter().map(|(buffer, _)| Self::of_buffer(Role::Output, buffer));
        Ok([given.iter().map(|buffer| Self::of_buffer(Role::Input, buffer)).collect(), outputs.collect()])
    }

    fn of_buffer(role: Role, buffer: &Buffer) -> Self {
        Self { quantization: buffer.quantization, ..Self::new(role, &buffer.name, buffer.tensor_type.clone()) }
    }

    /// The real number that a stored one stands for.
    fn real(&self, stored: f64) -> f64 {
        self.quantization
            .map_or(stored, |Scaling { scale, zero_point }| f64::from(scale) * (stored - f64::from(zero_point)))
    }

    /// Such as "input `x` is int8[1,4]".
    fn described(&self) -> String {
        format!("{} `{}` is {}", self.role.name(), self.name, self.tensor_type)
    }
}

/// What whole numbers mean, when a file of another type has them for a quantized tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// Real numbers, to be quantized.
    Real,
    /// The tensor's own integers.
    Stored,
}

/// What a file cannot say for itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// What whole numbers mean. By default their type or their range decides.
    pub values: Option<Values>,
    /// How an image becomes an input.
    pub image: Preprocessing,
    /// How messages name the settings that they advise.
    pub names: SettingNames,
}

/// The values that some files hold.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Given {
    /// One for each slot, unless no file was given for it.
    pub values: Vec<Option<Array>>,
    /// What was done to them, for the user to see.
    pub notes: Vec<String>,
}
