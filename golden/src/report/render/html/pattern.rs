//! Pictures of where a tensor's wrong elements lie.

use askama::Template;

use super::Panel;
use crate::report::{Mismatch, Pattern, Plane};

/// The most pixels of a plane's longer side, of a single row, and of a cell.
const SIDE: usize = 256;
const ROW: usize = 448;
const CELL: usize = 24;
/// Cells of fewer pixels than this have no lines between them.
const RULED_CELL: usize = 6;

struct Axis {
    number: usize,
    /// Its highest index.
    last: usize,
}

/// Neighbouring cells of one row that are equally wrong.
struct Stretch {
    left: usize,
    top: usize,
    width: usize,
    /// In percent.
    opacity: u32,
}

struct Picture {
    down: Option<Axis>,
    across: Axis,
    /// Its size in cells.
    rows: usize,
    columns: usize,
    /// Its size in pixels.
    width: usize,
    height: usize,
    stretches: Vec<Stretch>,
    /// The lines between its cells, as an SVG path.
    grid: String,
}

#[derive(Template)]
#[template(path = "pattern.html")]
struct Pictures<'a> {
    tensor: &'a str,
    shape: &'a [usize],
    slice: Option<String>,
    planes: Vec<Picture>,
}

pub(super) fn panel(mismatch: &Mismatch) -> Option<Panel<'_>> {
    let pattern = mismatch.pattern.as_ref().filter(|pattern| !pattern.planes.is_empty())?;
    let planes = pattern.planes.iter().filter_map(|plane| picture(pattern, plane)).collect();
    let pictures = Pictures { tensor: &mismatch.tensor, shape: &pattern.shape, slice: pattern.slice(), planes };
    Some(Panel::new("Where the mismatch lies", pictures))
}

fn picture(pattern: &Pattern, plane: &Plane) -> Option<Picture> {
    let rows = plane.rows.len();
    let columns = plane.rows.first()?.len();
    let cell = if rows == 1 { ROW / columns.max(1) } else { SIDE / rows.max(columns) }.clamp(1, CELL);
    let axis = |number: usize| Some(Axis { number, last: pattern.shape.get(number)?.saturating_sub(1) });
    let mut grid = String::new();
    if cell >= RULED_CELL {
        grid.extend((1..rows).map(|row| format!("M0 {row}h{columns}")));
        grid.extend((1..columns).map(|column| format!("M{column} 0v{rows}")));
    }
    Some(Picture {
        down: plane.row_axis.and_then(axis),
        across: axis(plane.column_axis)?,
        rows,
        columns,
        // A thin plane still has room for its labels.
        width: (columns * cell).max(3 * CELL),
        height: (rows * cell).max(if rows == 1 { CELL } else { 2 * CELL }),
        stretches: stretches(plane),
        grid,
    })
}

fn stretches(plane: &Plane) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    for (top, row) in plane.rows.iter().enumerate() {
        let mut left = 0;
        for alike in row.as_bytes().chunk_by(|a, b| a == b) {
            if let Some(share @ 1..) = char::from(alike[0]).to_digit(10) {
                stretches.push(Stretch { left, top, width: alike.len(), opacity: 28 + 8 * share });
            }
            left += alike.len();
        }
    }
    stretches
}
