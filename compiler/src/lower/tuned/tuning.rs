//! What decides the best loops for a layer: the core, and the memory that the rest of the model needs anyway.

use microrig_runtime::DType;
use microrig_sim::{Arch, Board, Core, Fpu};

use super::constant_channels::{ConstantChannels, Constants};
use crate::graph::{Graph, Node, Op};

/// Scratch that only makes a layer faster may add this part to the memory of the model's largest layer.
const SCRATCH_SHARE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Machine {
    /// Arm with `SMLAD`, which may load four `int8` from any address.
    Dsp,
    /// Any other Arm with Thumb-2.
    Thumb2,
    Armv6m,
    RiscV,
    /// Helium's vectors, for a layer whose input and output have this type.
    Helium(DType),
}

impl Machine {
    pub fn is_helium(self) -> bool {
        matches!(self, Self::Helium(_))
    }
}

pub(crate) struct Tuning {
    /// For the layers that Helium's kernels do not take.
    pub(super) machine: Machine,
    /// Whether the core starts two instructions at once.
    pub(super) issues_pairs: bool,
    has_fpu: bool,
    has_helium: bool,
    largest_layer: usize,
    pub cores: usize,
    /// Whether cores may add up a row of floats in parts. That rounds differently, which must change no integer.
    pub may_reorder_floats: bool,
    /// Whether to keep to the kernels of the first release, whose scratch its plans name.
    pub is_first_release: bool,
    pub(super) flash_bytes: u64,
    /// The cycles that 100 bytes of flash wait.
    pub(super) flash_wait: usize,
    /// The bytes of the caches that loads from flash and from RAM go through.
    pub(super) flash_cache: usize,
    pub(super) ram_cache: usize,
    constants: ConstantChannels,
}

/// How much RAM a layer may spend on being faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allowance {
    /// Only a little.
    Lean,
    /// What [`Tuning::room`] allows.
    Usual,
    /// That, and a copy of its weights.
    Generous,
}

/// What a layer is told of the model around it.
#[derive(Clone)]
pub(crate) struct Setting {
    /// The bytes that each core may spend on patches or on a band.
    pub(super) room: usize,
    pub allowance: Allowance,
    /// The channels of its input that are constant, in the padding too.
    pub(super) constants: Constants,
    /// Whether it makes only some rows of a layer at each call.
    pub is_band: bool,
}

impl Setting {
    pub fn for_bands(self) -> Self {
        Self { is_band: true, ..self }
    }
}

/// The bytes of a node's first operand and its result.
fn footprint(graph: &Graph, node: &Node) -> usize {
    graph[node.inputs[0]].tensor_type.bytes() + graph[node.output].tensor_type.bytes()
}

impl Tuning {
    pub fn new(graph: &Graph, board: &Board, cores: usize, is_first_release: bool) -> Self {
        let machine = match board.target() {
            target if target.arch() == Arch::RiscV => Machine::RiscV,
            target if target.is_armv6m() => Machine::Armv6m,
            target if target.core == Core::CortexM3 || !board.allows_unaligned_access() => Machine::Thumb2,
            _ => Machine::Dsp,
        };
        // Other layers may work in place.
        let weighted = graph.nodes().iter().filter(|node| node.op.has_weights());
        let largest_layer = weighted.map(|node| footprint(graph, node)).max().unwrap_or(0);
        let may_reorder_floats = !graph.makes_integers_from_floats();
        let [flash_cache, ram_cache] = board.load_cache_bytes().map(|bytes| bytes as usize);
        Self {
            machine,
            issues_pairs: matches!(board.target().core, Core::CortexM7 | Core::CortexM85),
            has_fpu: board.target().fpu != Fpu::None,
            has_helium: board.target().has_helium(),
            largest_layer,
            cores,
            may_reorder_floats,
            is_first_release,
            flash_bytes: board.flash().bytes,
            flash_wait: if is_first_release { 0 } else { board.flash_wait_for_100_bytes() as usize },
            flash_cache,
            ram_cache,
            constants: if is_first_release { ConstantChannels::default() } else { ConstantChannels::of(graph) },
        }
    }

    pub fn setting(&self, graph: &Graph, node: &Node, allowance: Allowance) -> Setting {
        let room = match node.op {
            // A dense layer's weights are packed before any allowance is chosen, so its tile cannot depend on that.
            Op::Conv { .. } if allowance == Allowance::Lean => 0,
            _ if node.op.has_weights() => self.room(graph, node),
            _ => 0,
        };
        Setting { room, allowance, constants: self.constants.of_input(graph, node), is_band: false }
    }

    /// Whether a copy of weights in RAM could be faster to read.
    pub fn has_slow_flash(&self) -> bool {
        self.flash_wait > 0
    }

    /// Roughly the cycles of one operation on an element, with its load and its loop.
    pub fn operation_cost(&self, dtype: DType) -> u64 {
        if self.gains(dtype) { 6 } else { 60 }
    }

    /// Beside floats in software, loads and loops cost nothing, and the plain loops make the fewest products.
    pub(super) fn gains(&self, dtype: DType) -> bool {
        !dtype.is_float() || self.has_fpu
    }

    /// Whether Helium's kernels may take this type. Their floats are fused and flushed, which must change no integer.
    pub(super) fn has_vectors(&self, dtype: DType) -> bool {
        self.has_helium
            && (matches!(dtype, DType::Int8 | DType::Int16) || dtype == DType::Float32 && self.may_reorder_floats)
    }

    /// The bytes that each core may spend on making a layer with weights faster.
    fn room(&self, graph: &Graph, node: &Node) -> usize {
        (self.largest_layer + self.largest_layer / SCRATCH_SHARE - footprint(graph, node)) / self.cores
    }
}
