//! Plays a chain through when it is compiled: which band is made when, and where the rows between links then lie.
//!
//! A band is made only when a later one needs it. A link's rows wait in a ledge, a small buffer, until their last
//! reader has had them.

use super::bands::Link;
use crate::graph::{Graph, TensorId};

/// One thing that a chain does. Its numbers count rows from the start of a ledge, or of a tensor that has none.
pub(super) enum Order {
    /// Runs a kernel, from a row of each source to a row of its result.
    Make { link: usize, kernel: usize, from: Vec<usize>, to: usize },
    /// Moves so many rows to the start of their ledge, to make room after them.
    Shift { link: usize, from: usize, count: usize },
    /// Copies so many rows from the last link's ledge to the output.
    Release { from: usize, to: usize, count: usize },
}

pub(super) struct Orders {
    pub list: Vec<Order>,
    /// The rows in each link's ledge. The last link has one only if its rows must wait for an input's to be read.
    pub ledges: Vec<usize>,
}

impl Orders {
    pub fn new(graph: &Graph, links: &[&Link], overwritten: Option<TensorId>) -> Self {
        let play = |ledges: Vec<usize>, is_delayed: bool| {
            let progress = vec![Progress::default(); links.len()];
            let orders = Self { list: Vec::new(), ledges };
            Player { graph, links, overwritten, is_delayed, progress, released: 0, orders }.play()
        };
        let empty = vec![0; links.len()];
        let (sized, is_delayed) = match play(empty.clone(), false) {
            Some(orders) => (orders, false),
            None => (play(empty, true).expect("rows that wait overwrite nothing"), true),
        };
        // With ledges of their full size from the start, fewer rows are shifted.
        play(sized.ledges, is_delayed).expect("the bands are made in the same order")
    }
}

/// The elements in a row of a tensor.
pub(super) fn row_elements(graph: &Graph, id: TensorId, axis: usize) -> usize {
    graph[id].shape()[axis + 1..].iter().product()
}

#[derive(Clone, Copy, Default)]
struct Progress {
    bands: usize,
    rows: usize,
    /// The row that is at the start of the link's ledge.
    base: usize,
}

struct Player<'a> {
    graph: &'a Graph,
    links: &'a [&'a Link],
    overwritten: Option<TensorId>,
    is_delayed: bool,
    progress: Vec<Progress>,
    /// The rows of the output that have left the last ledge.
    released: usize,
    orders: Orders,
}

impl Player<'_> {
    /// There are no orders if a row of the output would go over input that is still to be read.
    fn play(mut self) -> Option<Orders> {
        let last = self.links.len() - 1;
        for band in &self.links[last].bands {
            self.supply(last);
            if !self.is_delayed && band.rows.end > self.writable_rows() {
                return None;
            }
            self.make(last);
            if self.is_delayed {
                // Bands that no later one has asked for by the end are never made, and so read nothing.
                let is_done = self.progress[last].bands == self.links[last].bands.len();
                self.release(if is_done { band.rows.end } else { band.rows.end.min(self.writable_rows()) });
            }
        }
        Some(self.orders)
    }

    fn maker(&self, id: TensorId) -> Option<usize> {
        self.links.iter().position(|link| link.output == id)
    }

    /// The first row of a tensor that any band will still read.
    fn first_needed(&self, id: TensorId) -> Option<usize> {
        let next = self.links.iter().zip(&self.progress).filter_map(|(link, done)| link.bands.get(done.bands));
        next.flat_map(|band| &band.reads).filter(|(source, _)| *source == id).map(|(_, rows)| rows.start).min()
    }

    /// The rows of the output that lie over no input that is still to be read.
    fn writable_rows(&self) -> usize {
        let last = self.links[self.links.len() - 1];
        let row_bytes = |id| row_elements(self.graph, id, last.axis) * self.graph[id].dtype().bytes();
        let free = self.overwritten.and_then(|input| Some(self.first_needed(input)? * row_bytes(input)));
        free.map_or(usize::MAX, |bytes| bytes / row_bytes(last.output))
    }

    /// Makes all that a link's next band reads.
    fn supply(&mut self, link: usize) {
        for (source, rows) in &self.links[link].bands[self.progress[link].bands].reads {
            let Some(maker) = self.maker(*source) else { continue };
            while self.progress[maker].rows < rows.end {
                self.supply(maker);
                self.make(maker);
            }
        }
    }

    /// Makes a link's next band.
    fn make(&mut self, link: usize) {
        let band = &self.links[link].bands[self.progress[link].bands];
        if link + 1 < self.links.len() {
            let needed = self.first_needed(self.links[link].output);
            self.make_room(link, needed.unwrap_or(usize::MAX).min(band.rows.start), band.rows.end);
        } else if self.is_delayed {
            self.make_room(link, self.released, band.rows.end);
        }
        let base = |id| self.maker(id).map_or(0, |maker| self.progress[maker].base);
        let from = band.reads.iter().map(|(source, rows)| rows.start - base(*source)).collect();
        let own = &mut self.progress[link];
        self.orders.list.push(Order::Make { link, kernel: band.kernel, from, to: band.rows.start - own.base });
        own.bands += 1;
        own.rows = band.rows.end;
    }

    /// Fits these rows in a link's ledge.
    fn make_room(&mut self, link: usize, first: usize, end: usize) {
        let ledge = &mut self.orders.ledges[link];
        *ledge = (end - first).max(*ledge);
        let Progress { rows, base, .. } = &mut self.progress[link];
        if end - *base > *ledge {
            if first < *rows {
                self.orders.list.push(Order::Shift { link, from: first - *base, count: *rows - first });
            }
            *base = first;
        }
    }

    fn release(&mut self, end: usize) {
        let to = self.released;
        if to < end {
            let base = self.progress[self.links.len() - 1].base;
            self.orders.list.push(Order::Release { from: to - base, to, count: end - to });
            self.released = end;
        }
    }
}
