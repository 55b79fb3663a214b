//! A layer's weights as a matrix with a row for each filter, from which rows and columns can be dropped.

use microrig_runtime::DType;

use crate::graph::{Graph, Layout, Node, Op};

pub(crate) struct Filters {
    pub dtype: DType,
    /// The elements of each filter.
    pub depth: usize,
    bytes: Vec<u8>,
}

impl Filters {
    pub fn of(graph: &Graph, node: &Node) -> Self {
        let weights = &graph[node.inputs[1]];
        let bytes = weights.value.as_ref().expect("the graph checks that weights are constants").bytes();
        let dtype = weights.dtype();
        let size = weights.dtype().bytes();
        let Op::PackedDense { units, layout, .. } = node.op else {
            return Self { dtype, depth: weights.shape()[1..].iter().product(), bytes: bytes.into() };
        };
        let depth = weights.shape()[1] * layout.run;
        let weight = |at: usize| &bytes[layout.position(at / depth, at % depth, depth) * size..][..size];
        Self { dtype, depth, bytes: (0..units * depth).flat_map(weight).copied().collect() }
    }

    /// The bytes of each filter.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.depth * self.dtype.bytes())
    }

    pub fn rows_mut(&mut self) -> std::slice::ChunksExactMut<'_, u8> {
        self.bytes.chunks_exact_mut(self.depth * self.dtype.bytes())
    }

    /// Drops each filter that is not wanted.
    pub fn keep_rows(&mut self, is_wanted: impl Fn(usize) -> bool) {
        let rows: Vec<_> = self.rows().enumerate().filter(|(index, _)| is_wanted(*index)).map(|(_, row)| row).collect();
        self.bytes = rows.concat();
    }

    /// The positions at which some `int8` filter is not 0.
    pub fn live_columns(&self) -> Vec<usize> {
        (0..self.depth).filter(|column| self.rows().any(|row| row[*column] != 0)).collect()
    }

    /// Keeps these elements of each `int8` filter.
    pub fn keep_columns(&mut self, columns: &[usize]) {
        self.bytes = self.rows().flat_map(|row| columns.iter().map(|column| row[*column])).collect();
        self.depth = columns.len();
    }

    /// The bytes in a layout, padded with zeros to whole blocks and to this depth. Each element of a filter goes to the
    /// place that `order` gives for it.
    pub fn packed(&self, layout: Layout, depth: usize, order: impl Fn(usize) -> usize) -> Vec<u8> {
        let size = self.dtype.bytes();
        let places: Vec<_> = (0..self.depth).map(|column| layout.position(0, order(column), depth) * size).collect();
        let mut packed = vec![0; self.rows().len().next_multiple_of(layout.block) * depth * size];
        for (index, row) in self.rows().enumerate() {
            let start = layout.position(index, 0, depth) * size;
            for (element, place) in row.chunks_exact(size).zip(&places) {
                packed[start + place..][..size].copy_from_slice(element);
            }
        }
        packed
    }
}
