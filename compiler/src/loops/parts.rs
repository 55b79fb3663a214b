//! Divides nested loops among the cores, so that each iteration of the innermost is run by exactly one.

use std::ops::Range;

use super::{Builder, Expr};

/// One of some nested loops, whose iterations may run in any order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub size: usize,
    /// Roughly the cycles of one iteration, but for those of the next axis's loop.
    pub cost: u64,
    /// The last so many iterations stay on one core.
    pub tied: usize,
}

impl Axis {
    pub fn new(size: usize, cost: u64) -> Self {
        Self { size, cost, tied: 1 }
    }

    /// The most iterations that a core gets.
    pub fn chunk(self, ways: usize) -> usize {
        self.size.div_ceil(ways).max(self.tied).min(self.size)
    }
}

/// The iterations of a loop that one core runs: from `first` up to `end`, and none if that is not above `first`.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub first: Expr,
    pub end: Expr,
    /// What the cores' parts make together.
    pub(super) whole: Range<usize>,
    /// How many different parts there are.
    pub ways: usize,
}

impl Part {
    pub fn whole(size: usize) -> Self {
        Self { first: 0.into(), end: size.into(), whole: 0..size, ways: 1 }
    }

    /// The part with this index, which may be past the last if `may_be_idle`. Only the first can be short.
    pub fn new(f: &mut Builder, name: &str, axis: Axis, ways: usize, index: Expr, may_be_idle: bool) -> Self {
        let chunk = axis.chunk(ways);
        let slack = chunk * ways - axis.size;
        let edge = |index: Expr| (if may_be_idle { index.min(ways) } else { index }) * chunk - slack;
        let first = if slack > 0 { edge(index.clone()).max(0) } else { edge(index.clone()) };
        let first = f.value(&format!("first_{name}"), first);
        let end = f.value(&format!("end_{name}"), edge(index + 1));
        Self { first, end, whole: 0..axis.size, ways }
    }

    /// The iterations that are also in a range.
    pub fn within(&self, range: Range<usize>) -> Self {
        let mut first = self.first.clone();
        let mut end = self.end.clone();
        if range.start > self.whole.start {
            first = first.max(range.start);
        }
        if range.end < self.whole.end {
            end = end.min(range.end);
        }
        Self { first, end, whole: range.start.max(self.whole.start)..range.end.min(self.whole.end), ways: self.ways }
    }

    pub fn shifted(&self, by: usize) -> Self {
        let whole = self.whole.start + by..self.whole.end + by;
        Self { first: &self.first + by, end: &self.end + by, whole, ways: self.ways }
    }

    /// The same where a flag is 1, and empty where it is 0.
    pub fn only_if(self, flag: &Expr) -> Self {
        Self { end: self.end * flag, ..self }
    }
}

/// The cycles of the slowest core, and the parts of each axis that make them fewest. No part is empty, since fewer
/// parts would then be as fast, and a tie goes to fewer.
fn fastest(cores: usize, axes: &[Axis]) -> (u64, Vec<usize>) {
    let Some((axis, inner)) = axes.split_first() else { return (0, Vec::new()) };
    let with = |ways: usize| {
        let (cost, others) = fastest(cores / ways, inner);
        ((axis.chunk(ways) as u64).saturating_mul(cost.saturating_add(axis.cost)), [vec![ways], others].concat())
    };
    (1..=cores.min(axis.size).max(1)).map(with).min_by_key(|(cost, _)| *cost).expect("one part is always a choice")
}

impl Builder {
    /// This core's part of each of some nested loops, the outermost first. A core that is not needed has an empty part
    /// of the outermost, so all that is written must be written inside that one.
    pub fn divide(&mut self, axes: &[(&str, Axis)]) -> Vec<Part> {
        let cores = self.cores();
        let (_, ways) = fastest(cores, &axes.iter().map(|(_, axis)| *axis).collect::<Vec<_>>());
        let busy: usize = ways.iter().product();
        self.function.divided_axes = self.function.divided_axes.max(ways.iter().filter(|ways| **ways > 1).count());
        let mut stride = busy;
        let part = |(depth, (&(name, axis), &ways)): (usize, (&(&str, Axis), &usize))| {
            let may_be_idle = depth == 0 && busy < cores;
            stride /= ways;
            if ways == 1 && !may_be_idle {
                return Part::whole(axis.size);
            }
            let index =
                if stride * ways == cores || may_be_idle { Expr::Core / stride } else { Expr::Core / stride % ways };
            Part::new(self, name, axis, ways, index, may_be_idle)
        };
        axes.iter().zip(&ways).enumerate().map(part).collect()
    }

    pub fn divide_each<const N: usize>(&mut self, axes: [(&str, Axis); N]) -> [Part; N] {
        self.divide(&axes).try_into().expect("there is a part for each axis")
    }

    /// A loop over this core's part.
    pub fn each(&mut self, name: &str, part: &Part, body: impl FnOnce(&mut Self, Expr)) {
        let is_fixed = matches!((&part.first, &part.end), (Expr::Int(_), Expr::Int(_)));
        if !part.whole.is_empty() {
            self.counted(name, part.first.clone(), part.end.clone(), (!is_fixed).then(|| part.whole.clone()), body);
        }
    }

    /// One loop, divided among the cores.
    pub fn spread(&mut self, name: &str, count: usize, body: impl FnOnce(&mut Self, Expr)) {
        let [part] = self.divide_each([(name, Axis::new(count, 1))]);
        self.each(name, &part, body);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outer_loop_is_divided_unless_an_inner_one_or_both_share_the_work_better() {
        let ways = |sizes: [usize; 2]| fastest(8, &sizes.map(|size| Axis::new(size, 1))).1;
        assert_eq!(ways([64, 64]), [8, 1]);
        assert_eq!(ways([3, 256]), [1, 8]);
        assert_eq!(ways([2, 12]), [2, 4]);
        assert_eq!(ways([1, 9]), [1, 5]);
    }
}
