//! Whether a module was built from the model's own weights. No one input shows them all: a ReLU, a maximum or a
//! rounding hides many a wrong one.

use microrig_compiler::graph::LayerDigests;
use microrig_compiler::{Options, generate_as_first_released};
use microrig_runtime::manifest::{Buffer, Manifest, Storage};
use microrig_runtime::{Error, Module};

use super::model::IndexedGraph;
use crate::bench::Bench;

impl Bench {
    /// Fails if any layer of a module with steps has other weights than the model's. If that cannot be known, it gives
    /// a caveat that says so.
    pub(super) fn require_same_weights(&self, model: &IndexedGraph, module: &Module) -> Result<Option<String>, Error> {
        let manifest = module.manifest();
        if manifest.steps.is_empty() {
            return Ok(None);
        }
        if manifest.layer_digests.is_empty() {
            return self.require_same_constants(model, module);
        }
        let mut digests = LayerDigests::new(model.graph);
        for node in manifest.steps.iter().flat_map(|step| model.layers_of(manifest, step)) {
            let name = &model.graph[node.output].name;
            if manifest.layer_digests.get(name) != Some(&digests.of(node)) {
                return Err(other_weights(model, name));
            }
        }
        Ok(None)
    }

    /// The first release stored no digests. The model is compiled again, and if that gives the module's own buffers,
    /// their constants are compared.
    fn require_same_constants(&self, model: &IndexedGraph, module: &Module) -> Result<Option<String>, Error> {
        let manifest = module.manifest();
        let mut compiled = [false, true].into_iter().filter_map(|no_fuse| {
            let mut options = Options::default();
            options.no_fuse = no_fuse;
            options.cores = manifest.cores;
            generate_as_first_released(model.graph, &self.board, &options).ok()
        });
        let Some(sources) = compiled.find(|sources| has_same_buffers(&sources.manifest, manifest)) else {
            let caveat = "the module does not record its weights, so only those that these inputs show were compared; \
                          build it again";
            return Ok(Some(caveat.into()));
        };
        let bench = self.for_measuring(self.board.clone());
        let executor = bench.executor(module, bench.builder())?;
        let constants = manifest.buffers.iter().enumerate().filter(|(_, buffer)| is_constant(buffer));
        for ((index, _), (_, value)) in constants.zip(&sources.constants) {
            if executor.buffer(index)? != **value
                && let Some(step) = manifest.steps.iter().find(|step| step.inputs.contains(&index))
            {
                return Err(other_weights(model, &manifest.buffers[step.outputs[0]].name));
            }
        }
        Ok(None)
    }
}

fn other_weights(model: &IndexedGraph, layer: &str) -> Error {
    let difference =
        format!("layer `{layer}` has other weights, scales or parameters, though these inputs do not show it");
    model.foreign(difference).into()
}

fn is_constant(buffer: &Buffer) -> bool {
    matches!(buffer.storage, Storage::Constant(_))
}

fn has_same_buffers(one: &Manifest, other: &Manifest) -> bool {
    let is_alike = |(one, other): (&Buffer, &Buffer)| {
        one.name == other.name && one.tensor_type == other.tensor_type && is_constant(one) == is_constant(other)
    };
    one.buffers.len() == other.buffers.len() && one.buffers.iter().zip(&other.buffers).all(is_alike)
}
