//! Pictures of where a tensor's wrong elements lie.

use crate::report::render::markup::{Markup, markup};
use crate::report::{Mismatch, Pattern, Plane};

/// The most pixels of a plane's longer side, of a single row, and of a cell.
const SIDE: usize = 256;
const ROW: usize = 448;
const CELL: usize = 24;

/// A rectangle for each stretch of cells that are alike.
fn stretches(top: usize, row: &str) -> Markup {
    let mut left = 0;
    Markup::from_iter(row.as_bytes().chunk_by(|a, b| a == b).filter_map(|stretch| {
        left += stretch.len();
        let opacity = 28 + 8 * char::from(stretch[0]).to_digit(10).filter(|digit| *digit > 0)?;
        let (start, width) = (left - stretch.len(), stretch.len());
        Some(markup!("<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"1\" opacity=\"{}%\"/>", start, top, width, opacity))
    }))
}

fn plane(pattern: &Pattern, plane: &Plane) -> Option<Markup> {
    let (rows, columns) = (plane.rows.len(), plane.rows.first()?.len());
    let cell = if rows == 1 { ROW / columns.max(1) } else { SIDE / rows.max(columns) }.clamp(1, CELL);
    let last = |axis: usize| pattern.shape.get(axis).map(|length| length.saturating_sub(1));
    let down = match plane.row_axis {
        Some(axis) => markup!("<span>0</span><span>axis {}</span><span>{}</span>", axis, last(axis)?),
        None => Markup::default(),
    };
    let lines = (1..rows).map(|row| format!("M0 {row}h{columns}"));
    let lines = lines.chain((1..columns).map(|column| format!("M{column} 0v{rows}")));
    Some(markup!(
        "<figure class=\"chart\"><div class=\"down\">{}</div><svg role=\"img\" aria-label=\"The wrong elements\" \
         viewBox=\"0 0 {} {}\" width=\"{}\" height=\"{}\" preserveAspectRatio=\"none\">{}<path d=\"{}\"/></svg>\
         <div class=\"across\"><span>0</span><span>axis {}</span><span>{}</span></div></figure>\n",
        down,
        columns,
        rows,
        // A thin plane still has room for its labels.
        (columns * cell).max(3 * CELL),
        (rows * cell).max(if rows == 1 { CELL } else { 2 * CELL }),
        Markup::from_iter(plane.rows.iter().enumerate().map(|(top, row)| stretches(top, row))),
        String::from_iter(lines.filter(|_| cell >= 6)),
        plane.column_axis,
        last(plane.column_axis)?,
    ))
}

pub(super) fn panel(mismatch: &Mismatch) -> Option<Markup> {
    let pattern = mismatch.pattern.as_ref().filter(|pattern| !pattern.planes.is_empty())?;
    let slice = pattern.slice().map(|slice| markup!(" Only <code class=\"n\">{}</code> has wrong elements.", slice));
    let inside = markup!(
        "<p><code>{}</code> has shape {}.{}</p>\n\
         <div class=\"planes\">{}</div>{}",
        mismatch.tensor,
        format!("{:?}", pattern.shape),
        slice.unwrap_or_default(),
        Markup::from_iter(pattern.planes.iter().filter_map(|own| plane(pattern, own))),
        super::note("The stronger a cell's red, the more of the elements behind it are wrong."),
    );
    Some(super::panel("Where the mismatch lies", inside))
}
