//! Where a tensor's wrong elements lie. The pattern often names the bug: an edge is padding, a stripe is one channel.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

const MAX_AXES: usize = 4;
const MAX_CELLS_A_SIDE: usize = 64;

/// Where the wrong elements of a [`Mismatch`](super::Mismatch) lie, in a size that does not grow with the tensor's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pattern {
    /// The tensor's shape.
    pub shape: Vec<usize>,
    /// For each axis, the lowest and the highest index of a wrong element.
    pub bounds: Vec<(usize, usize)>,
    /// A view for each two neighbours among the four longest axes.
    pub planes: Vec<Plane>,
}

/// A tensor seen along two of its axes, with the others folded into each cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plane {
    /// The axis that runs down. A tensor with one long axis has a single row, and none.
    pub row_axis: Option<usize>,
    /// The axis that runs across.
    pub column_axis: usize,
    /// At most 64 rows of 64 digits: `0` if all of a cell is right, `9` if all is wrong, and others by share.
    pub rows: Vec<String>,
}

/// One side of a plane.
#[derive(Clone, Copy)]
struct Side {
    length: usize,
    stride: usize,
}

impl Side {
    fn of(shape: &[usize], axis: Option<usize>) -> Self {
        let (length, stride) = axis.map_or((1, 1), |axis| (shape[axis], shape[axis + 1..].iter().product()));
        Self { length, stride }
    }

    fn cells(self) -> usize {
        self.length.min(MAX_CELLS_A_SIDE)
    }

    fn index(self, position: usize) -> usize {
        position / self.stride % self.length
    }

    fn cell(self, position: usize) -> usize {
        self.index(position) * self.cells() / self.length
    }

    /// How many indices a cell has.
    fn width(self, cell: usize) -> usize {
        ((cell + 1) * self.length).div_ceil(self.cells()) - (cell * self.length).div_ceil(self.cells())
    }
}

impl Pattern {
    /// `wrong` has positions in C order.
    pub(crate) fn new(shape: &[usize], wrong: &[usize]) -> Self {
        let bounds = (0..shape.len()).map(|axis| {
            let side = Side::of(shape, Some(axis));
            let indices = wrong.iter().map(|position| side.index(*position));
            indices.fold((usize::MAX, 0), |(lowest, highest), index| (lowest.min(index), highest.max(index)))
        });
        let mut axes: Vec<_> = (0..shape.len()).filter(|axis| shape[*axis] > 1).collect();
        axes.sort_by_key(|axis| Reverse(shape[*axis]));
        axes.truncate(MAX_AXES);
        axes.sort();
        let planes = match axes[..] {
            [only] => vec![Plane::new(shape, None, only, wrong)],
            _ => axes.windows(2).map(|pair| Plane::new(shape, Some(pair[0]), pair[1], wrong)).collect(),
        };
        Self { shape: shape.into(), bounds: bounds.collect(), planes }
    }

    /// The smallest slice that holds every wrong element, as NumPy writes it, unless that is the whole tensor.
    pub(super) fn slice(&self) -> Option<String> {
        let part = |(&(lowest, highest), &length): (&(usize, usize), &usize)| match highest.saturating_add(1) {
            _ if lowest == highest => lowest.to_string(),
            end if lowest == 0 && end == length => ":".into(),
            end => format!("{lowest}:{end}"),
        };
        let axes = || self.bounds.iter().zip(&self.shape);
        let is_whole = axes().all(|(&bounds, length)| bounds == (0, length.saturating_sub(1)));
        (!is_whole).then(|| format!("[{}]", Vec::from_iter(axes().map(part)).join(", ")))
    }
}

impl Plane {
    fn new(shape: &[usize], row_axis: Option<usize>, column_axis: usize, wrong: &[usize]) -> Self {
        let down = Side::of(shape, row_axis);
        let across = Side::of(shape, Some(column_axis));
        let mut counts = vec![vec![0; across.cells()]; down.cells()];
        for &position in wrong {
            counts[down.cell(position)][across.cell(position)] += 1;
        }
        let depth = shape.iter().product::<usize>() / down.length / across.length;
        let digit =
            |row: usize, column: usize| match (counts[row][column], depth * down.width(row) * across.width(column)) {
                (0, _) => '0',
                (wrong, all) => char::from(b'1' + (wrong * 8 / all) as u8),
            };
        let rows = (0..down.cells()).map(|row| (0..across.cells()).map(|column| digit(row, column)).collect());
        Self { row_axis, column_axis, rows: rows.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_wrong_last_column_is_an_edge_in_one_plane_and_a_row_in_the_next() {
        let wrong: Vec<_> = (0..24).filter(|position| position / 2 % 4 == 3 && *position != 23).collect();
        let pattern = Pattern::new(&[1, 3, 4, 2], &wrong);
        assert_eq!(pattern.slice().unwrap(), "[0, :, 3, :]");
        assert_eq!(pattern.planes[0].rows, ["0009", "0009", "0005"]);
        assert_eq!(pattern.planes[1].rows, ["00", "00", "00", "96"]);
    }

    #[test]
    fn one_wrong_element_of_a_large_tensor_shows_and_all_wrong_is_told_from_nearly_all() {
        let shape = [7, 2, 101, 67, 3, 5];
        let last = shape.iter().product::<usize>() - 1;
        let digits = |wrong: &[usize]| {
            let planes = Pattern::new(&shape, wrong).planes;
            Vec::from_iter(planes.iter().map(|plane| plane.rows.concat()))
        };
        assert_eq!(Vec::from_iter(digits(&[last]).iter().map(String::len)), [7 * 64, 64 * 64, 64 * 5]);
        assert!(digits(&[last]).iter().all(|plane| plane.trim_start_matches('0') == "1"));
        assert!(digits(&Vec::from_iter(0..last)).iter().all(|plane| plane.trim_start_matches('9') == "8"));
    }

    #[test]
    fn a_list_is_one_row_and_a_scalar_has_no_plane() {
        let list = Pattern::new(&[1, 5], &[1, 2]);
        assert_eq!((list.slice().unwrap(), &list.planes[0].rows), ("[0, 1:3]".into(), &vec!["09900".to_string()]));
        assert_eq!(Pattern::new(&[1, 5], &[0, 4]).slice(), None);
        assert!(Pattern::new(&[], &[0]).planes.is_empty());
    }
}
