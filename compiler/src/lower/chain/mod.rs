//! Chains: steps that are run a few rows at a time, so that the tensors between them are never whole, and so that the
//! last may write over an input. docs/memory.md describes them.

mod bands;
mod driver;
mod orders;

pub(crate) use self::bands::Link;
use self::orders::Orders;
use super::Lowered;
use crate::graph::{Graph, TensorId};

/// Some steps, and the order in which their rows are made.
pub(crate) struct Chain<'a> {
    graph: &'a Graph,
    links: Vec<&'a Link>,
    /// The input that its output may start at the same address as.
    overwritten: Option<TensorId>,
    orders: Orders,
}

impl<'a> Chain<'a> {
    /// The chain of these links, if their rows agree. Only they may read the results of all but the last.
    pub fn new(graph: &'a Graph, links: Vec<&'a Link>, overwritten: Option<TensorId>) -> Option<Self> {
        let (last, earlier) = links.split_last()?;
        let is_by_rows = |id: TensorId| links.iter().all(|link| !link.reads_whole(id));
        // A float that is never stored could not be checked, nor could the layers after it.
        let is_private = |link: &&Link| !graph[link.output].dtype().is_float() && is_by_rows(link.output);
        let is_sound = earlier.iter().all(is_private)
            && earlier.iter().all(|link| link.axis == last.axis)
            && overwritten.is_none_or(is_by_rows);
        is_sound.then(|| Self { graph, orders: Orders::new(graph, &links, overwritten), links, overwritten })
    }

    /// The bytes of its scratch.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch().iter().map(|(_, tensor_type)| tensor_type.bytes()).sum()
    }

    pub fn lower(&self) -> Lowered {
        driver::lower(self)
    }
}
