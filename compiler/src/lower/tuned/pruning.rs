//! Leaves out of a layer's products the filters whose results are constant, and the inputs that no filter weighs.

use microrig_runtime::DType;

use super::channel::Channel;
use super::constant_channels::Folded;
use super::{Filters, Machine};
use crate::graph::{Activation, Tensor};

/// To pick an element out of a window costs about as much as this many products.
const PICK_COST: usize = 8;
const HELIUM_PICK_COST: usize = 32;

/// What is left of a layer. Floats are left whole, since 0 times infinity is not 0.
pub(super) struct Pruned {
    pub filters: Filters,
    pub computed: Vec<Channel>,
    /// Whether constant inputs were folded into the bias.
    pub is_folded: bool,
    /// A pixel with the results of the filters that were dropped, if any were.
    pub constants: Option<Vec<i32>>,
    /// The positions in a window of the elements that are left, unless all are.
    pub picks: Option<Vec<i32>>,
}

impl Pruned {
    /// With all of its filters and their elements.
    pub fn whole(Folded { filters, channels, is_changed }: Folded) -> Self {
        Self { filters, computed: channels, is_folded: is_changed, constants: None, picks: None }
    }

    pub fn without_dead_filters(mut self, activation: Activation, output: &Tensor) -> Self {
        if output.dtype() == DType::Int8 {
            self.constants = drop_dead_filters(&mut self.filters, &mut self.computed, activation, output);
        }
        self
    }

    pub fn without_dead_columns(mut self, machine: Machine) -> Self {
        let pick_cost = if machine.is_helium() { HELIUM_PICK_COST } else { PICK_COST };
        self.picks = drop_dead_columns(&mut self.filters, pick_cost);
        self
    }
}

/// Drops the filters whose results are constant, and gives a pixel with those results if there were any.
fn drop_dead_filters(
    filters: &mut Filters,
    channels: &mut Vec<Channel>,
    activation: Activation,
    output: &Tensor,
) -> Option<Vec<i32>> {
    let mut constants: Vec<_> = channels.iter().map(|channel| channel.constant(activation, output)).collect();
    if constants.iter().all(Option::is_some) {
        // A tile needs something to do.
        constants.first_mut()?.take();
    }
    constants.iter().any(Option::is_some).then(|| {
        filters.keep_rows(|index| constants[index].is_none());
        channels.retain(|channel| constants[channel.index].is_none());
        constants.iter().map(|constant| constant.unwrap_or(0)).collect()
    })
}

/// Drops the elements that are 0 in every filter if that saves time, and gives the positions of the rest.
fn drop_dead_columns(filters: &mut Filters, pick_cost: usize) -> Option<Vec<i32>> {
    let live = if filters.dtype == DType::Int8 { filters.live_columns() } else { return None };
    let saving = (filters.depth - live.len()) * filters.rows().len();
    (!live.is_empty() && saving >= live.len() * pick_cost).then(|| {
        filters.keep_columns(&live);
        live.iter().map(|position| *position as i32).collect()
    })
}
