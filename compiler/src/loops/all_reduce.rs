//! All-reduce, which combines a value from each core of a group and gives each the result, and the pass that lowers it.
//!
//! Each core stores its value in a slot of its own, and after a barrier folds all of its group's slots in order. A tree
//! would need a barrier for each level, and one barrier costs more than to read every slot does.

use microrig_runtime::DType;

use super::{Buffer, Builder, Expr, Function, Stmt, Type, Var};

/// One member of the tuple that is reduced.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    /// Gets the result.
    pub var: Var,
    /// This core's value, which is evaluated only where the predicate holds.
    pub value: Expr,
    /// Takes its place elsewhere.
    pub identity: Expr,
}

/// Every core must reach it equally often.
#[derive(Clone, Debug)]
pub(crate) struct AllReduce {
    /// Each so many cores with consecutive numbers are a group. The last group may be smaller.
    pub group: usize,
    pub predicate: Expr,
    pub terms: Vec<Term>,
    /// In `combined`, these stand for the next core's tuple, and the terms' own variables for those of all before it.
    pub others: Vec<Var>,
    pub combined: Vec<Expr>,
}

/// The purpose, type and elements of a buffer that the pass has allocated.
pub(crate) type Allocation = (&'static str, DType, usize);

impl Builder {
    /// `combine` joins the tuple of some cores with that of the next. It must be associative.
    pub fn all_reduce(
        &mut self,
        group: usize,
        predicate: Expr,
        terms: Vec<Term>,
        combine: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>,
    ) {
        let mut others = Vec::new();
        self.nested(|f| {
            let own: Vec<_> = terms.iter().map(|term| f.function.vars[term.var.0].clone()).collect();
            others.extend(own.iter().map(|own| f.new_var(&format!("other_{}", own.name), own.value_type, false)));
        });
        let so_far: Vec<_> = terms.iter().map(|term| term.var.into()).collect();
        let combined = combine(&so_far, &others.iter().copied().map(Expr::Var).collect::<Vec<_>>());
        self.function.divided_axes = self.function.divided_axes.max(usize::from(group > 1));
        self.function.body.push(Stmt::AllReduce(AllReduce { group, predicate, terms, others, combined }));
    }
}

impl Function {
    pub fn has_all_reduce(&self) -> bool {
        fn is_in(body: &[Stmt]) -> bool {
            body.iter().any(|statement| match statement {
                Stmt::For { body, .. } => is_in(body),
                Stmt::If { bodies, .. } => bodies.iter().any(|body| is_in(body)),
                other => matches!(other, Stmt::AllReduce(_)),
            })
        }
        is_in(&self.body)
    }
}

/// Replaces each all-reduce by stores, barriers and loads. Gives the scratch that it has added, as the last parameters.
pub(crate) fn lower_all_reduce(mut function: Function) -> (Function, Vec<Allocation>) {
    let body = std::mem::take(&mut function.body);
    let mut f = Builder::resume(function);
    let mut pass = Pass::default();
    pass.body(&mut f, body, false);
    f.function.parameters.extend(pass.storage.iter().map(|(buffer, (.., elements))| (*buffer, *elements)));
    (f.finish(), pass.storage.into_iter().map(|(_, allocation)| allocation).collect())
}

#[derive(Default)]
struct Pass {
    /// One buffer for each type, in which every all-reduce has slots of its own.
    storage: Vec<(Buffer, Allocation)>,
}

impl Pass {
    fn body(&mut self, f: &mut Builder, body: Vec<Stmt>, is_in_loop: bool) {
        let waits =
            |statement: &&Stmt| matches!(statement, Stmt::Barrier | Stmt::AllReduce(AllReduce { group: 2.., .. }));
        // A slow core may still be reading the last round's slots, unless another barrier comes in each round.
        let must_wait = is_in_loop && body.iter().filter(waits).count() == 1;
        for mut statement in body {
            match &mut statement {
                Stmt::For { body, .. } => *body = f.nested(|f| self.body(f, std::mem::take(body), true)),
                Stmt::If { bodies, .. } => {
                    for body in bodies {
                        *body = f.nested(|f| self.body(f, std::mem::take(body), is_in_loop));
                    }
                }
                _ => {}
            }
            match statement {
                Stmt::AllReduce(reduce) if reduce.group == 1 => store_plainly(f, reduce),
                Stmt::AllReduce(reduce) => self.exchange(f, reduce, must_wait),
                other => f.function.body.push(other),
            }
        }
    }

    /// Allocates a slot for each core, and declares them.
    fn slots(&mut self, f: &mut Builder, var: Var) -> Buffer {
        let info = f.function.vars[var.0].clone();
        let cores = f.cores();
        let (purpose, dtype) = match info.value_type {
            Type::Int => ("shared_int32", DType::Int32),
            Type::Wide => ("shared_int64", DType::Int64),
            Type::Float => ("shared_float", DType::Float32),
        };
        let known = self.storage.iter().position(|(_, (_, own, _))| *own == dtype);
        let index = known.unwrap_or_else(|| {
            self.storage.push((f.new_storage(purpose, dtype), (purpose, dtype, 0)));
            self.storage.len() - 1
        });
        let (storage, (.., elements)) = &mut self.storage[index];
        *elements += cores;
        f.declare(&format!("each_{}", info.name), *storage, (*elements - cores).into(), cores)
    }

    fn exchange(&mut self, f: &mut Builder, reduce: AllReduce, must_wait: bool) {
        let AllReduce { group, predicate, terms, others, combined } = reduce;
        let cores = f.cores();
        let slots: Vec<_> = terms.iter().map(|term| self.slots(f, term.var)).collect();
        let store = |f: &mut Builder, value: fn(&Term) -> &Expr| {
            for (term, slots) in terms.iter().zip(&slots) {
                f.store(*slots, Expr::Core, value(term).clone());
            }
        };
        if must_wait {
            f.barrier();
        }
        f.either(predicate, |f| store(f, |term| &term.value), |f| store(f, |term| &term.identity));
        f.barrier();

        let leader = f.value("leader", if group >= cores { 0.into() } else { Expr::Core / group * group });
        let end = if cores.is_multiple_of(group) { &leader + group } else { (&leader + group).min(cores) };
        for (term, slots) in terms.iter().zip(&slots) {
            f.update(term.var, |_| slots.at(&leader));
        }
        f.range("member", leader + 1, end, |f, member| {
            let loads = others.iter().zip(&slots).map(|(var, slots)| Stmt::Let { var: *var, value: slots.at(&member) });
            f.function.body.extend(loads);
            assign_simultaneously(f, terms.iter().map(|term| term.var).zip(combined).collect());
        });
    }
}

/// A group of one core has nothing to combine.
fn store_plainly(f: &mut Builder, AllReduce { predicate, terms, .. }: AllReduce) {
    let store = |f: &mut Builder, value: fn(&Term) -> &Expr| {
        let changed = terms.iter().filter(|term| *value(term) != Expr::Var(term.var));
        assign_simultaneously(f, changed.map(|term| (term.var, value(term).clone())).collect())
    };
    f.either(predicate, |f| store(f, |term| &term.value), |f| store(f, |term| &term.identity));
}

/// Each value may read the other variables, so all are worked out before any is assigned.
fn assign_simultaneously(f: &mut Builder, mut values: Vec<(Var, Expr)>) {
    for (var, value) in values.iter_mut().skip(1) {
        *value = f.value(&format!("next_{}", f.function.vars[var.0].name), value.clone());
    }
    for (var, value) in values {
        f.update(var, |_| value);
    }
}

#[cfg(test)]
mod tests;
