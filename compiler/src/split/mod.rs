//! Splits one model into the stages of a pipeline.

mod balance;
mod layers;

use std::collections::{BTreeMap, BTreeSet};

use microrig_runtime::Module;
use microrig_runtime::pipeline::Pipeline;
use microrig_sim::Board;

use self::layers::Layers;
use crate::graph::{Graph, GraphBuilder, Node, Op, TensorId};
use crate::{Error, passes};

/// A model as several smaller ones, which keep its tensors' names.
#[derive(Clone, Debug)]
pub struct Split {
    model: Graph,
    stages: Vec<Graph>,
}

/// Cuts a model's layers, in their order, into `stages` runs, so that the slowest is as quick as can be.
///
/// `cycles` has each step's measured cost, by its output's name. Without it, a step costs its multiplications and
/// copies. Layers that fuse stay together, as do all that lie between a state's first use and its next value, and
/// each loop or branch with its variables, so there may be
/// fewer stages than were asked for.
pub fn split(model: &Graph, stages: usize, cycles: Option<&BTreeMap<String, u64>>) -> Result<Split, Error> {
    if !(1..=Pipeline::MAX_STAGES).contains(&stages) {
        let problem = format!("a pipeline has 1 to {} stages, not {stages}", Pipeline::MAX_STAGES);
        return Err(microrig_runtime::Error::Usage(problem).into());
    }
    let layers = Layers::of(model);
    let (ends, costs): (Vec<_>, Vec<_>) = match cycles {
        Some(cycles) => layers.units(cycles),
        None => layers.units(&work_of_steps(model)?),
    }
    .into_iter()
    .unzip();
    let cuts: Vec<_> = balance::cuts(&costs, stages).into_iter().map(|unit| ends[unit - 1]).collect();
    let mut members = vec![Vec::new(); cuts.len() + 1];
    for (node, place) in layers.placed() {
        members[cuts.partition_point(|cut| *cut <= place)].push(node);
    }

    let mut last_reader = vec![None; model.tensors().len()];
    for (stage, nodes) in members.iter().enumerate() {
        for id in nodes.iter().flat_map(|node| &node.inputs) {
            last_reader[id.index()] = Some(stage);
        }
    }
    for id in model.outputs().iter() {
        last_reader[id.index()] = Some(usize::MAX);
    }
    let stages = members.iter().enumerate().map(|(stage, nodes)| extract(model, stage, nodes, &last_reader));
    Ok(Split { model: model.clone(), stages: stages.collect::<Result<_, _>>()? })
}

fn work_of_steps(model: &Graph) -> Result<BTreeMap<String, u64>, Error> {
    let graph = passes::fuse(&passes::remove_unused(&model.clone().with_states_exposed())?, &mut BTreeSet::new())?;
    let steps = passes::steps(&graph, true).into_iter().filter(|step| !matches!(step.node.op, Op::Reshape { .. }));
    Ok(steps.map(|step| (graph[step.output()].name.clone(), graph.work(step.node) * step.node.passes)).collect())
}

/// One stage's layers as a model. `last_reader` has the last stage that needs each tensor.
fn extract(model: &Graph, stage: usize, nodes: &[&Node], last_reader: &[Option<usize>]) -> Result<Graph, Error> {
    let made: BTreeSet<_> = nodes.iter().map(|node| node.output).collect();
    // Every wire passes a stage, so the first takes the inputs that no layer reads, and hands on those that are outputs.
    let idle =
        model.inputs().iter().filter(|id| stage == 0 && last_reader[id.index()].is_none_or(|last| last == usize::MAX));
    let taken: BTreeSet<_> = nodes.iter().flat_map(|node| &node.inputs).chain(idle.clone()).copied().collect();

    let mut builder = GraphBuilder::new(&format!("{}_{}", model.name(), name(stage)));
    let mut copies = BTreeMap::new();
    for &id in taken.difference(&made) {
        let tensor = &model[id];
        let quantization = model[id].quantization.clone();
        let copy = match &tensor.value {
            Some(value) => builder.constant(&tensor.name, value.clone(), quantization)?,
            None => builder.input(&tensor.name, tensor.tensor_type.clone(), quantization)?,
        };
        copies.insert(id, copy);
    }
    for node in nodes {
        let output = &model[node.output];
        let inputs = Vec::from_iter(node.inputs.iter().map(|id| copies[id]));
        match model.states().iter().find(|state| node.op == Op::Store && state.stored == node.output) {
            Some(state) => builder.state_from(inputs[1], state.initial.clone(), inputs[0])?,
            None => drop(
                copies.insert(node.output, builder.node(&output.name, node.op.clone(), &inputs, output.element())?),
            ),
        }
    }
    let outputs = idle.chain(&made).filter(|id| last_reader[id.index()] > Some(stage));
    let mut graph = builder.finish(&Vec::from_iter(outputs.map(|id| copies[id])))?.with_rounding(model.rounding());
    graph.feeds_integers = model.makes_integers_from_floats();
    graph.requirements = model.requirements.clone();
    Ok(graph)
}

fn name(stage: usize) -> String {
    format!("stage{}", stage + 1)
}

impl Split {
    /// The stages, each after those that feed it.
    pub fn stages(&self) -> &[Graph] {
        &self.stages
    }

    /// Compiles each stage and wires them together, each on a board of this kind. The pipeline has the model's name,
    /// inputs and outputs, and its stages are `stage1` and so on.
    pub fn build<E: From<microrig_runtime::Error>>(
        &self,
        board: &Board,
        mut compile: impl FnMut(&Graph) -> Result<Module, E>,
    ) -> Result<Pipeline, E> {
        let model = &self.model;
        let mut pipeline = Pipeline::new(self.model.name());
        let names = |graph: &Graph, ids: &[TensorId]| Vec::from_iter(ids.iter().map(|id| graph[*id].name.clone()));
        let mut sources = BTreeMap::new();
        for input in names(model, model.inputs()) {
            pipeline.add_input(&input)?;
            sources.insert(input.clone(), format!("input.{input}"));
        }
        let mut results = BTreeMap::new();
        for (stage, graph) in self.stages.iter().enumerate().map(|(stage, graph)| (name(stage), graph)) {
            pipeline.add_stage(&stage, &compile(graph)?, board)?;
            for (index, tensor) in names(graph, graph.inputs()).iter().enumerate() {
                pipeline.connect(&sources[tensor], &format!("{stage}.input[{index}]"))?;
            }
            for (index, tensor) in names(graph, graph.outputs()).into_iter().enumerate() {
                sources.entry(tensor.clone()).or_insert(format!("{stage}.output[{index}]"));
                results.insert(tensor, format!("{stage}.output[{index}]"));
            }
        }
        let mut taken = BTreeSet::new();
        for (index, tensor) in names(model, model.outputs()).iter().enumerate() {
            // A model may list one tensor twice.
            let mut output = tensor.clone();
            while !taken.insert(output.clone()) {
                output += &format!("#{index}");
            }
            pipeline.add_output(&output)?.connect(&results[tensor], &format!("output.{output}"))?;
        }
        Ok(pipeline)
    }
}
