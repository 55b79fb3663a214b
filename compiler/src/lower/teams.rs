//! Reductions with too few rows to keep every core busy. A team of cores takes each row, and ends with an all-reduce.

use super::Lowering;
use super::kernels::zero;
use crate::Technique;
use crate::loops::{Axis, Builder, Expr, Part, Term, Var};

/// Roughly the cycles for which a barrier holds up the last core to reach it.
pub(super) fn barrier_cost(cores: usize) -> u64 {
    30 + 8 * cores as u64
}

/// Rows that are each reduced along their length.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub count: usize,
    pub length: usize,
    /// Roughly the cycles that each element takes.
    pub element_cost: u64,
    /// The all-reduces that a row needs.
    pub passes: u64,
    /// Roughly the cycles to combine one more core's tuple in each of those.
    pub fold_cost: u64,
    /// Whether floats are added, so that the result depends on their order.
    pub adds_floats: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Teams {
    rows: Rows,
    /// The cores in a team.
    size: usize,
    count: usize,
}

impl Teams {
    fn rounds(self) -> usize {
        self.rows.count.div_ceil(self.count)
    }

    fn cost(self, cores: usize) -> u64 {
        let Rows { length, element_cost, passes, fold_cost, .. } = self.rows;
        let barriers = if self.rounds() > 1 { passes.max(2) } else { passes };
        let exchange = barriers * barrier_cost(cores) + passes * fold_cost * (self.size as u64 + 1);
        let own = (length.div_ceil(self.size) as u64).saturating_mul(element_cost);
        own.saturating_add(if self.size > 1 { exchange } else { 0 }).saturating_mul(self.rounds() as u64)
    }

    /// Gives the body each row of this core's team in turn. A core with no row left gets the last, and no part of it,
    /// since it must still meet the others' barriers.
    pub fn each_row(self, f: &mut Builder, body: impl FnOnce(&mut Builder, Expr, &Member)) {
        let Rows { count: rows, length, .. } = self.rows;
        let size = self.size;
        let cores = f.cores();
        let team = f.value("team", if size == cores { 0.into() } else { Expr::Core / size });
        let rank = f.value("rank", if size == cores { Expr::Core } else { Expr::Core % size });
        let part = Part::new(f, "own", Axis::new(length, 1), size, rank.clone(), false);
        f.repeat("round", self.rounds(), |f, round| {
            let row = team * self.rounds() + round;
            let (is_active, row) = if self.count * size == cores && rows.is_multiple_of(self.count) {
                (Expr::Int(1), row)
            } else {
                (f.value("is_active", row.clone().below(rows)), row.min(rows - 1))
            };
            let row = f.value("row", if rows == 1 { 0.into() } else { row });
            body(f, row, &Member { part: part.only_if(&is_active), length, size, rank, is_active })
        });
    }
}

impl Lowering<'_> {
    /// The teams that reduce these rows fastest, unless it is nearly as fast to give each core whole rows.
    pub(super) fn teams(&mut self, technique: Technique, rows: Rows) -> Option<Teams> {
        let cores = self.f.cores();
        let of_size = |size: usize| Teams { rows, size, count: (cores / size).min(rows.count) };
        if self.setting.is_band || rows.adds_floats && !self.tuning.may_reorder_floats {
            return None;
        }
        let sizes = 2..=cores.min(rows.length);
        let teams = sizes.map(of_size).min_by_key(|teams| teams.cost(cores))?;
        if teams.cost(cores) >= of_size(1).cost(cores) / 10 * 9 {
            return None;
        }
        self.uses(technique);
        if teams.count > 1 {
            self.uses(Technique::SeveralTeams);
        }
        if teams.rounds() > 1 {
            self.uses(Technique::TeamRounds);
        }
        Some(teams)
    }
}

/// One core of the team that has a row.
pub(super) struct Member {
    /// Its elements of the row.
    pub part: Part,
    pub length: usize,
    size: usize,
    rank: Expr,
    /// 0 if its team has no row in this round, and otherwise 1.
    pub is_active: Expr,
}

impl Member {
    /// A core that has a row to itself.
    pub fn alone(length: usize) -> Self {
        Self { part: Part::whole(length), length, size: 1, rank: 0.into(), is_active: 1.into() }
    }

    pub fn is_alone(&self) -> bool {
        self.size == 1
    }

    /// Gives each variable the result for the whole row.
    pub fn all_reduce(&self, f: &mut Builder, terms: Vec<Term>, combine: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) {
        f.all_reduce(self.size, self.is_active.clone(), terms, combine);
    }

    /// The same for one variable, which holds the result for this core's part.
    pub fn join(&self, f: &mut Builder, var: Var, identity: Expr, combine: impl FnOnce(Expr, Expr) -> Expr) {
        let term = Term { var, value: var.into(), identity };
        self.all_reduce(f, vec![term], |so_far, other| vec![combine(so_far[0].clone(), other[0].clone())]);
    }

    pub fn add_up(&self, f: &mut Builder, sum: Var) {
        self.add_up_each(f, [(sum, sum.into())]);
    }

    /// Gives each variable the total of a value over the team.
    pub fn add_up_each(&self, f: &mut Builder, sums: impl IntoIterator<Item = (Var, Expr)>) {
        let terms =
            sums.into_iter().map(|(var, value)| Term { var, identity: zero(f.type_of(&value)), value }).collect();
        self.all_reduce(f, terms, |so_far, other| so_far.iter().zip(other).map(|(a, b)| a + b).collect());
    }

    /// Adds up sums that are not negative and stop at a limit, with no overflow on the way.
    pub fn add_up_to(&self, f: &mut Builder, sum: Var, limit: i32) {
        self.join(f, sum, 0.into(), |a, b| &a + b.min(Expr::from(limit) - &a));
    }

    /// Runs the body on one core of a team that has a row.
    pub fn once(&self, f: &mut Builder, body: impl FnOnce(&mut Builder)) {
        f.when(self.is_active.clone(), |f| f.when(self.rank.clone().equals(0), body));
    }
}
