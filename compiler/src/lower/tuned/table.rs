//! Integers that vary by channel, in one table so that one pointer reaches them all. Those that do not vary are left
//! out of it, and become constants in the code.

use microrig_runtime::{Array, DType};

use crate::loops::{Buffer, Builder, Expr};
use crate::lower::Lowering;

/// Names a column of a table.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Same(i32),
    Stored(usize),
}

#[derive(Default)]
pub(super) struct Columns(Vec<Vec<i32>>);

impl Columns {
    /// Adds a column with a value for each channel.
    pub fn add(&mut self, values: impl Iterator<Item = i32>) -> Column {
        let values: Vec<_> = values.collect();
        if values.iter().all(|value| *value == values[0]) {
            return Column::Same(values[0]);
        }
        self.0.push(values);
        Column::Stored(self.0.len() - 1)
    }

    /// Adds the table, which is read so many times.
    pub fn finish(self, step: &mut Lowering, reads: usize) -> Table {
        let rows = 0..self.0.first().map_or(0, Vec::len);
        let values: Vec<_> = rows.flat_map(|row| self.0.iter().map(move |column| column[row])).collect();
        let table = Array::from_values(DType::Int32, &[values.len()], values.iter().copied());
        let table = table.expect("the shape is the values' own");
        Table { buffer: (!values.is_empty()).then(|| step.reread("channels", table, reads)), width: self.0.len() }
    }
}

pub(super) struct Table {
    buffer: Option<Buffer>,
    width: usize,
}

impl Table {
    pub fn row(&self, f: &mut Builder, channel: &Expr) -> Row {
        Row(self.buffer.map(|buffer| f.view("own", buffer, channel * self.width)))
    }
}

/// One channel's part of a table.
#[derive(Clone, Copy)]
pub(super) struct Row(Option<Buffer>);

impl Row {
    pub fn get(self, column: Column) -> Expr {
        match column {
            Column::Same(value) => value.into(),
            Column::Stored(position) => self.0.expect("a table with a stored column has a buffer").at(position),
        }
    }
}
