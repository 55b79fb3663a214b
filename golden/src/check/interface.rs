//! Refuses a module whose inputs, outputs or states are not its model's, before anything runs.

use microrig_compiler::graph::{Graph, TensorId};
use microrig_runtime::manifest::Manifest;
use microrig_runtime::{Array, TensorType};

use crate::error::Error;
use crate::tensors::Slot;

/// Fails unless the module, the inputs and the expected values all have the graph's types, and the module its scales.
pub(super) fn require_same_ends(
    graph: &Graph,
    manifest: &Manifest,
    inputs: &[Array],
    expected: &[Option<Array>],
) -> Result<(), Error> {
    let require = |end, model_types: &[TensorType], whose, other_types: Vec<TensorType>| {
        if model_types == other_types {
            return Ok(());
        }
        Err(Error::WrongTypes { model: graph.name().into(), end, model_types: model_types.into(), whose, other_types })
    };
    let in_graph = |ids: &[TensorId]| Vec::from_iter(ids.iter().map(|id| graph[*id].tensor_type.clone()));
    let in_module = |buffers: &[usize]| buffers.iter().map(|at| manifest.buffers[*at].tensor_type.clone()).collect();
    let input_types = in_graph(graph.inputs());
    let output_types = in_graph(graph.outputs());

    require("inputs", &input_types, "the module's", in_module(&manifest.inputs))?;
    require("outputs", &output_types, "the module's", in_module(&manifest.outputs))?;
    require("inputs", &input_types, "those given", inputs.iter().map(|value| value.tensor_type().clone()).collect())?;
    // An output with no expected value counts as having its own type.
    let expected_types = expected.iter().enumerate().filter_map(|(index, value)| match value {
        Some(value) => Some(value.tensor_type().clone()),
        None => output_types.get(index).cloned(),
    });
    let first_outputs = &output_types[..expected.len().min(output_types.len())];
    require("outputs", first_outputs, "those expected", expected_types.collect())?;
    require_same_scales(graph, manifest)
}

/// Fails if the module's integers stand for other numbers than the model's. A manifest need not say.
fn require_same_scales(graph: &Graph, manifest: &Manifest) -> Result<(), Error> {
    let slots = Slot::of_graph(graph).into_iter().flatten();
    for (slot, buffer) in slots.zip(manifest.inputs.iter().chain(&manifest.outputs)) {
        let in_module = manifest.buffers[*buffer].quantization;
        if in_module.is_some() && in_module != slot.quantization {
            let model = graph.name().into();
            return Err(Error::WrongScale { model, tensor: slot.name, in_model: slot.quantization, in_module });
        }
    }
    Ok(())
}

/// Fails unless a module with steps keeps just the model's states. Other compilers' code keeps its own out of sight.
pub(super) fn require_same_states(graph: &Graph, manifest: &Manifest) -> Result<(), Error> {
    let in_module =
        manifest.states.iter().flat_map(|state| [state.buffer, state.stored]).map(|at| &manifest.buffers[at]);
    let in_module = in_module.map(|buffer| (&buffer.name, &buffer.tensor_type));
    let in_model = graph.states().iter().flat_map(|state| [state.tensor, state.stored]).map(|id| &graph[id]);
    if manifest.steps.is_empty() || in_module.eq(in_model.map(|tensor| (&tensor.name, &tensor.tensor_type))) {
        return Ok(());
    }
    Err(Error::ForeignModule { model: graph.name().into(), difference: "it has other states".into() })
}
