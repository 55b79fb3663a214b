//! From a graph to C and a manifest: passes, lowering, the memory plan, and each stage's checker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use microrig_runtime::manifest::{self, Buffer, Manifest, Signature, State, Step, Storage};
use microrig_runtime::{Array, Module, TensorType, files};
use microrig_sim::Board;

use crate::c_names::identifier;
use crate::emit::reset::FirstValue;
use crate::graph::{Control, Graph, LayerDigests, Op, TensorId};
use crate::loops::{self, Function};
use crate::lower::{Lowered, Operand, Tuning, shared_memory};
use crate::plan::{Needs, Plan, Planner, Preferences, Problem, Violation, place_buffers};
use crate::{Error, Optimize, Options, Technique, emit, passes, steps};

/// A model as C, before the cross compiler.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sources {
    /// What the module's functions and buffers will be.
    pub manifest: Manifest,
    /// The text of each C file and header, by name.
    pub files: BTreeMap<String, String>,
    /// The symbol and value of each constant.
    pub constants: Vec<(String, Arc<Array>)>,
    /// What the planner was asked.
    pub problem: Problem,
    /// Its answer.
    pub plan: Plan,
    /// The tuned paths and fusions that its steps use.
    pub techniques: BTreeSet<Technique>,
    /// What its code saves first. A given plan decides that, if it suits only the other goal's code.
    #[doc(hidden)]
    pub optimize: Optimize,
    /// Whether it has the kernels of the first release.
    #[doc(hidden)]
    pub is_first_release: bool,
    /// Each step's function, and that function as it was before its all-reduces were lowered, if it had any.
    loops: Arc<[(Option<Function>, Option<Function>)]>,
}

impl Sources {
    /// Each step's loop IR, as text for people. One with an all-reduce comes twice: before that is lowered, and after.
    pub fn ir(&self) -> String {
        let mut parts = Vec::new();
        for (step, (function, unlowered)) in self.manifest.steps.iter().zip(self.loops.iter()) {
            let Some((name, function)) = step.function.as_ref().zip(function.as_ref()) else { continue };
            let before = unlowered.as_ref().map(|unlowered| {
                format!("# before all-reduce is lowered\n{}\n# after\n", emit::listing(name, unlowered))
            });
            parts.push(before.unwrap_or_default() + &emit::listing(name, function));
        }
        parts.join("\n")
    }

    /// The start of every symbol and file name.
    pub(crate) fn prefix(&self) -> String {
        identifier(&self.manifest.name)
    }

    /// Adds the constants as portable C to a module built from these sources, so that its C is complete when saved.
    #[doc(hidden)]
    pub fn complete(&self, module: Module) -> Module {
        let (name, text) = self.constants_file();
        module.with_file(&name, text.into_bytes())
    }

    /// The name and text of every file that another build needs, the constants among them.
    pub fn portable_files(&self) -> BTreeMap<String, String> {
        self.files.clone().into_iter().chain([self.constants_file()]).collect()
    }

    fn constants_file(&self) -> (String, String) {
        let prefix = self.prefix();
        (format!("{prefix}_constants.c"), emit::as_c(&prefix, &self.manifest.name, &self.constants))
    }
}

/// Generates a model's C for a board.
pub fn generate(graph: &Graph, board: &Board, options: &Options) -> Result<Sources, Error> {
    let refusal = match generate_with_kernels(graph, board, options, false) {
        Err(Error::Plan(violation)) if matches!(options.planner, Planner::Given(_)) => violation,
        result => return result,
    };
    // The plan may name the scratch of the other goal's code, or that of the first release's kernels and the tensors of
    // its recurrent layers.
    let mut refusals = vec![refusal];
    let optimize = if options.optimize == Optimize::Ram { Optimize::Speed } else { Optimize::Ram };
    let for_other_goal = generate_with_kernels(graph, board, &Options { optimize, ..options.clone() }, false);
    let graphs = [Some(graph.clone())].into_iter().chain(std::iter::once_with(|| graph.unrolled())).flatten();
    let as_first_released = graphs.map(|graph| generate_as_first_released(&graph, board, options));
    for attempt in std::iter::once(for_other_goal).chain(as_first_released) {
        match attempt {
            Ok(sources) => return Ok(sources),
            Err(Error::Plan(violation)) => refusals.push(violation),
            Err(_) => {}
        }
    }
    // The fault worth naming is the one with the code whose buffers the plan has.
    let is_for_other_code = |violation: &Violation| matches!(violation, Violation::UnknownBuffer { .. });
    let position = refusals.iter().position(|violation| !is_for_other_code(violation)).unwrap_or(0);
    Err(Error::Plan(refusals.swap_remove(position)))
}

/// The same with the kernels of the first release, and so with the buffers and constants that its modules have.
#[doc(hidden)]
pub fn generate_as_first_released(graph: &Graph, board: &Board, options: &Options) -> Result<Sources, Error> {
    generate_with_kernels(graph, board, options, true)
}

fn generate_with_kernels(
    graph: &Graph,
    board: &Board,
    options: &Options,
    is_first_release: bool,
) -> Result<Sources, Error> {
    board.require_cores(options.cores).map_err(microrig_runtime::Error::from)?;
    // To the passes and the planner, a state is one more input, and its next value one more output.
    let states = graph.states();
    let mut graph = passes::remove_unused(&graph.clone().with_states_exposed())?;
    let mut techniques = BTreeSet::new();
    let layer_digests = LayerDigests::all(&graph);
    if !options.no_fuse {
        graph = passes::fuse(&graph, &mut techniques)?;
    }
    let tuning = Tuning::new(&graph, board, options.cores as usize, is_first_release);
    let graph = passes::pack_dense(graph, &tuning)?;
    let prefix = identifier(graph.name());
    let mut manifest = Manifest::new(graph.name(), board, &format!("{prefix}_run"), Signature::Arena);
    manifest.cores = options.cores;
    manifest.layer_digests = layer_digests;
    let mut generator = Generator {
        graph: &graph,
        prefix: &prefix,
        manifest,
        buffer_of: BTreeMap::new(),
        tables: BTreeMap::new(),
        constants: Vec::new(),
        needs: Vec::new(),
        unlowered: Vec::new(),
    };
    let mut bodies = generator.lower_steps(&tuning, options, &mut techniques)?;
    let first_values: Vec<_> = states.iter().map(|state| generator.first_value(state)).collect();
    let Generator { mut manifest, constants, needs, unlowered, .. } = generator;
    if options.cores > 1 {
        loops::join_steps(bodies.iter_mut().flatten(), options.cores as usize);
        let layers = manifest.steps.iter().map(|step| &manifest.buffers[step.outputs[0]].name);
        bodies.iter().zip(layers).try_for_each(|(function, layer)| verify(function, layer))?;
    }
    manifest.keeps_inputs = options.keep_inputs;
    let preferences = Preferences { pools: &options.pools, planner: &options.planner };
    let (problem, plan) = place_buffers(&mut manifest, &needs, board, preferences).map_err(Error::of_placement)?;
    let stored = manifest.outputs.split_off(manifest.outputs.len() - states.len());
    let buffers = manifest.inputs.split_off(manifest.inputs.len() - states.len());
    manifest.states = buffers.into_iter().zip(stored).map(|(buffer, stored)| State::new(buffer, stored)).collect();
    manifest.reset = (!states.is_empty()).then(|| format!("{prefix}_reset"));
    manifest.rounding = Some(graph.rounding().to_string());
    let tuned_for = (!techniques.is_empty()).then_some(board);
    let files = [
        (format!("{prefix}.h"), emit::header(&prefix, &graph, &manifest)),
        (format!("{prefix}.c"), emit::entry(&prefix, &manifest) + &emit::reset::definition(&manifest, &first_values)),
        (format!("{prefix}_steps.h"), emit::steps_header(&prefix, &manifest, &bodies)),
        (emit::KERNELS_HEADER.0.into(), emit::KERNELS_HEADER.1.into()),
        (emit::FUNCTIONS_HEADER.0.into(), emit::FUNCTIONS_HEADER.1.into()),
    ];
    let mut headers = Vec::new();
    if tuned_for.is_some() {
        headers.extend(emit::TUNED_HEADERS.iter());
    }
    if tuned_for.is_some_and(|board| board.target().has_helium()) {
        headers.extend(emit::HELIUM_HEADERS.iter());
    }
    if options.cores > 1 {
        headers.push(&emit::CORES_HEADER);
    }
    let has_signal_steps = graph.nodes().iter().any(|node| matches!(node.op, Op::Signal(_)));
    if has_signal_steps {
        headers.push(&emit::SIGNAL_HEADER);
    }
    let files = files
        .into_iter()
        .chain(emit::steps(&prefix, &manifest, &bodies, tuned_for, has_signal_steps))
        .chain(headers.into_iter().map(|(name, text)| (name.to_string(), text.to_string())))
        .collect();
    let loops = bodies.into_iter().zip(unlowered).collect();
    let optimize = options.optimize;
    Ok(Sources { manifest, files, constants, problem, plan, techniques, optimize, is_first_release, loops })
}

fn control_of(op: &Op) -> Option<manifest::Control> {
    match op {
        Op::Control(Control::Assign) => Some(manifest::Control::Assign),
        Op::Control(Control::If) => Some(manifest::Control::If),
        Op::Control(Control::While) => Some(manifest::Control::While),
        Op::Control(Control::End) => Some(manifest::Control::End),
        _ => None,
    }
}

/// Runs after lowering, and again after each pass over the loops.
fn verify(function: &Option<Function>, layer: &str) -> Result<(), Error> {
    let verdict = function.iter().try_for_each(loops::verify);
    verdict.map_err(|violation| Error::Bug(format!("in layer `{layer}`, {violation}")))
}

struct Generator<'a> {
    graph: &'a Graph,
    prefix: &'a str,
    manifest: Manifest,
    buffer_of: BTreeMap<TensorId, usize>,
    /// The buffer of each table, by its type and hash.
    tables: BTreeMap<(String, String), usize>,
    constants: Vec<(String, Arc<Array>)>,
    /// What each step asks of the plan.
    needs: Vec<Needs>,
    /// The function of each step that had an all-reduce, as it was then.
    unlowered: Vec<Option<Function>>,
}

impl Generator<'_> {
    /// Fills in the manifest's buffers and steps, and gives each step's function.
    fn lower_steps(
        &mut self,
        tuning: &Tuning,
        options: &Options,
        used: &mut BTreeSet<Technique>,
    ) -> Result<Vec<Option<Function>>, Error> {
        let graph = self.graph;
        self.manifest.inputs = graph.inputs().iter().map(|id| self.buffer(*id)).collect();
        for (id, buffer) in graph.inputs().iter().zip(&self.manifest.inputs) {
            self.manifest.buffers[*buffer].requirement = graph.requirement(*id).cloned();
        }
        let mut bodies = Vec::new();
        for (index, steps::Step { nodes, lowered }) in steps::choose(graph, tuning, options).into_iter().enumerate() {
            let Lowered { operands, mut function, mut needs, techniques } = lowered;
            let node = nodes[nodes.len() - 1];
            let output = node.output;
            let layer = &graph[output].name;
            used.extend(techniques);
            verify(&function, layer)?;
            let unlowered = function.take_if(|function| function.has_all_reduce());
            if let Some((lowered, shared)) = unlowered.clone().map(loops::lower_all_reduce) {
                needs
                    .scratch
                    .extend(shared.iter().map(|&(name, dtype, size)| (name.into(), TensorType::new(dtype, &[size]))));
                function = Some(lowered);
                verify(&function, layer)?;
            }
            self.unlowered.push(unlowered);
            let mut step = Step::default();
            step.op = nodes.iter().map(|node| graph.op_name(node)).collect::<Vec<_>>().join("+");
            step.function =
                function.as_ref().map(|_| format!("{}_step{index}_{}", self.prefix, step.op.replace('+', "_")));
            for operand in operands {
                step.inputs.push(match operand {
                    Operand::Tensor(id) => self.buffer(id),
                    Operand::Table(purpose, table) => self.table(&format!("{layer} ({purpose})"), table),
                });
            }
            step.outputs.push(self.buffer(output));
            step.alignment = function.as_ref().map(|_| needs.alignment.max(1));
            for (purpose, tensor_type) in &needs.scratch {
                step.scratch.push(self.add(&format!("{layer} ({purpose})"), tensor_type.clone(), None));
            }
            step.control = control_of(&node.op);
            self.manifest.buffers[step.outputs[0]].alias_of = shared_memory(graph, node).map(|id| self.buffer(id));
            self.manifest.steps.push(step);
            self.needs.push(needs);
            bodies.push(function);
        }
        self.manifest.outputs = graph.outputs().iter().map(|id| self.buffer(*id)).collect();
        for id in graph.inputs().iter().chain(graph.outputs()).filter(|id| graph[**id].quantization.is_some()) {
            let buffer = self.buffer(*id);
            let scale = graph[*id].scale(0);
            let zero_point = graph[*id].zero_point();
            self.manifest.buffers[buffer].quantization =
                Some(microrig_runtime::manifest::Scaling { scale, zero_point });
        }
        self.manifest.work = Some(graph.allowed_work());
        Ok(bodies)
    }

    fn buffer(&mut self, id: TensorId) -> usize {
        let tensor = &self.graph[id];
        let index = self
            .buffer_of
            .get(&id)
            .copied()
            .unwrap_or_else(|| self.add(&tensor.name, tensor.tensor_type.clone(), tensor.value.clone()));
        *self.buffer_of.entry(id).or_insert(index)
    }

    /// A state that starts with one number throughout needs no constant.
    fn first_value(&mut self, state: &crate::graph::State) -> FirstValue {
        let first = state.initial.value(0);
        let is_simple = first.is_finite()
            && f64::from(first as f32) == first
            && (state.initial.dtype().is_float() || first.abs() < 2f64.powi(31));
        if is_simple && state.initial.values().all(|other| other.to_bits() == first.to_bits()) {
            return FirstValue::Filled(first as f32);
        }
        FirstValue::Constant(self.table("(a state's first value)", Array::clone(&state.initial)))
    }

    /// Equal tables are stored once, so that layers which share weights also share them once they are packed.
    fn table(&mut self, name: &str, table: Array) -> usize {
        let key = (table.tensor_type().to_string(), files::sha256(table.bytes()));
        let known = self.tables.get(&key).copied();
        let index = known.unwrap_or_else(|| self.add(name, table.tensor_type().clone(), Some(table.into())));
        *self.tables.entry(key).or_insert(index)
    }

    fn add(&mut self, name: &str, tensor_type: TensorType, value: Option<Arc<Array>>) -> usize {
        let storage = value.map_or(Storage::Arena(0), |value| {
            let symbol = format!("{}_constant{}", self.prefix, self.constants.len());
            self.constants.push((symbol.clone(), value));
            Storage::Constant(symbol)
        });
        self.manifest.buffers.push(Buffer::new(name, tensor_type, storage));
        self.manifest.buffers.len() - 1
    }
}
