//! Tuned lowerings of the layers that take most of a model's time. Any layer that they do not take gets plain loops.

mod add;
mod channel;
mod constant_channels;
mod depthwise;
mod estimate;
mod filters;
mod fours;
mod helium;
mod im2col;
mod packed;
mod patches;
mod product;
mod pruning;
mod results;
mod rounding_multiplies;
mod sliding;
mod staging;
mod strips;
mod table;
mod tiles;
mod tuning;

use microrig_runtime::DType;

use self::channel::Channel;
pub(crate) use self::filters::Filters;
pub(super) use self::fours::Fours;
pub(super) use self::helium::VectorPool;
use self::helium::{VectorDepthwise, VectorResults};
use self::product::Choice;
use self::pruning::Pruned;
use self::sliding::Direction;
use self::strips::Strips;
use self::tuning::Machine;
pub(crate) use self::tuning::{Allowance, Setting, Tuning};
use super::Lowering;
use super::nests::Geometry;
use super::nibbles::Nibbles;
use crate::graph::{Activation, Graph, Layout, Node, Op, Window};

const FEW_FILTERS: usize = 3;
const LONG_FILTER: usize = 256;

/// A convolution or a dense layer, all of `float32`, or of `int8` or `int16` with `int8` weights. A dense layer's rows
/// are images of one pixel.
#[derive(Clone, Copy)]
struct Weighted {
    geometry: Geometry,
    groups: usize,
    activation: Activation,
}

impl Weighted {
    fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let input = &graph[node.inputs[0]];
        let weights = &graph[*node.inputs.get(1)?];
        let output = &graph[node.output];
        let (geometry, groups, activation) = match node.op {
            Op::Conv { window, groups, activation } => {
                let kernel = [weights.shape()[1], weights.shape()[2]];
                (column_as_row(Geometry::new(input.shape(), output.shape(), kernel, window)), groups, activation)
            }
            Op::Dense { activation, .. } | Op::PackedDense { activation, .. } => {
                let units = *output.shape().last()?;
                let rows = output.tensor_type.elements() / units;
                let depth = input.tensor_type.elements() / rows;
                let window = Window::valid([1, 1], [1, 1]);
                (Geometry::new(&[rows, 1, 1, depth], &[rows, 1, 1, units], [1, 1], window), 1, activation)
            }
            _ => return None,
        };
        let is_alike = input.dtype() == output.dtype()
            && weights.dtype() == if output.dtype().is_float() { DType::Float32 } else { DType::Int8 };
        let is_usual = match output.dtype() {
            DType::Int8 | DType::Int16 => weights.zero_point() == 0,
            // Padding is multiplied as 0, and so takes no part only if the weights are finite.
            DType::Float32 => {
                geometry.window.padding == [[0; 2]; 2] || weights.value.as_ref()?.values().all(f64::is_finite)
            }
            _ => false,
        };
        (is_alike && is_usual && Nibbles::of(graph, node).is_none()).then_some(Self { geometry, groups, activation })
    }

    /// Whose kernels take it. They all work in 32 bits, which for `int16` must be certain to be enough.
    fn machine(&self, graph: &Graph, node: &Node, tuning: &Tuning) -> Option<Machine> {
        let dtype = graph[node.output].dtype();
        let is_depthwise = depthwise::suits(self) || tuning.is_first_release;
        let fills_lanes = self.suits_tiles() || is_depthwise && self.groups >= VectorDepthwise::MIN_CHANNELS;
        if tuning.has_vectors(dtype) && fills_lanes && VectorResults::suits(graph, node) {
            return Some(Machine::Helium(dtype));
        }
        let channels = || Channel::all(graph, node, &Filters::of(graph, node));
        let fits = || channels().iter().all(|channel| channel.magnitude().is_some());
        (dtype != DType::Int16 || !tuning.is_first_release && fits()).then_some(tuning.machine)
    }

    /// Tiles pad the filters to whole blocks, which would multiply the size of a few long ones.
    fn suits_tiles(&self) -> bool {
        let Geometry { input, output, kernel, .. } = self.geometry;
        self.groups == 1 && (output[3] > FEW_FILTERS || kernel[0] * kernel[1] * input[3] <= LONG_FILTER)
    }

    /// Whether each of several groups is large enough to repay the copies of its windows.
    fn suits_tiles_by_groups(&self) -> bool {
        let Geometry { input, output, .. } = self.geometry;
        self.groups > 1 && input[3].min(output[3]) / self.groups > FEW_FILTERS
    }
}

/// An image of one column as one of one row, in which the taps of a window lie end to end.
fn column_as_row(mut geometry: Geometry) -> Geometry {
    if [geometry.input[2], geometry.output[2], geometry.kernel[1]] == [1; 3] {
        let Geometry { input, output, kernel, window } = &mut geometry;
        for shape in [input, output] {
            shape.swap(1, 2);
        }
        for pair in [kernel, &mut window.stride, &mut window.dilation] {
            pair.reverse();
        }
        window.padding.reverse();
    }
    geometry
}

/// Whether this node's step can also make `next`, which adds another tensor to its result.
pub(crate) fn can_fuse(graph: &Graph, node: &Node, next: &Node) -> bool {
    graph[next.output].dtype() != DType::Int16
        && add::is_plain_sum(graph, next)
        && Weighted::of(graph, node).is_some_and(|layer| layer.suits_tiles())
}

/// The layout in which this board reads a dense layer's weights, if a tile reads all of them and nothing else.
pub(crate) fn dense_layout(graph: &Graph, node: &Node, tuning: &Tuning) -> Option<Layout> {
    let layer =
        Weighted::of(graph, node).filter(|layer| layer.suits_tiles() && tuning.gains(graph[node.output].dtype()))?;
    let machine = layer.machine(graph, node, tuning)?;
    let setting = tuning.setting(graph, node, Allowance::Usual);
    let Choice { pruned, tile, .. } = Choice::of(graph, node, &layer, machine, tuning, &setting)?;
    let Pruned { filters, is_folded: false, constants: None, picks: None, .. } = pruned else { return None };
    tile.plain_layout(filters.depth)
}

/// Lowers the step, if there is a tuned way to. `residual` must be one that [`can_fuse`] allows.
pub(super) fn lower<'a>(step: &mut Lowering<'a>, residual: Option<&'a Node>) -> bool {
    let Lowering { graph, node, tuning, setting, .. } = *step;
    let dtype = graph[node.output].dtype();
    if (dtype == DType::Int8 || tuning.has_vectors(dtype)) && add::is_plain_sum(graph, node) {
        add::lower(step);
        return true;
    }
    let Some(layer) = Weighted::of(graph, node).filter(|_| tuning.gains(dtype) || residual.is_some()) else {
        return false;
    };
    let Some(machine) = layer.machine(graph, node, tuning) else { return false };
    let has_later_paths = !machine.is_helium() && !tuning.is_first_release;
    if (layer.suits_tiles() || has_later_paths && layer.suits_tiles_by_groups())
        && let Some(choice) = Choice::of(graph, node, &layer, machine, tuning, setting)
    {
        product::lower(step, machine, layer, choice, residual);
    } else if has_later_paths
        && !dtype.is_float()
        && let Some(direction) = Direction::of(&layer, tuning.ram_cache > 0)
        && (direction.has_room_in(tuning.flash_bytes) || !depthwise::suits(&layer))
    {
        sliding::lower(step, machine, &layer, direction);
    } else if !depthwise::suits(&layer) {
        return false;
    } else if machine.is_helium() {
        let strips = Strips::new(step, layer.geometry);
        VectorDepthwise::lower(step, strips, layer.activation);
    } else {
        let strips = Strips::new(step, layer.geometry);
        depthwise::lower(step, machine, strips, layer.activation);
    }
    true
}
