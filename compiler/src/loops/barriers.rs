//! Keeps the cores in step: the check that all of them reach every barrier, and the barriers between steps.

use std::collections::BTreeSet;

use super::violation::Violation;
use super::{Expr, Function, Stmt, Var};

/// Whether an expression is certain to have the same value on every core.
fn is_common(expr: &Expr, common: &BTreeSet<Var>) -> bool {
    match expr {
        Expr::Int(_) | Expr::Float(_) => true,
        Expr::Core | Expr::Load(..) | Expr::LoadFour(..) => false,
        Expr::Var(var) => common.contains(var),
        Expr::Binary(_, left, right) => is_common(left, common) && is_common(right, common),
        Expr::ToFloat(value) => is_common(value, common),
        Expr::Call(_, arguments) => arguments.iter().all(|argument| is_common(argument, common)),
    }
}

/// Refuses a barrier or an all-reduce in a loop or a branch that cores may take differently.
pub(super) fn check(function: &Function) -> Result<(), Violation> {
    check_body(function, &function.body, &mut BTreeSet::new(), true)
}

fn check_body(function: &Function, body: &[Stmt], common: &mut BTreeSet<Var>, by_all: bool) -> Result<(), Violation> {
    body.iter().try_for_each(|statement| match statement {
        Stmt::For { var, start, end, body, .. } => {
            let is_alike = is_common(start, common) && is_common(end, common);
            if is_alike {
                common.insert(*var);
            }
            check_body(function, body, common, by_all && is_alike)
        }
        Stmt::If { condition, bodies } => {
            let by_all = by_all && is_common(condition, common);
            bodies.iter().try_for_each(|body| check_body(function, body, common, by_all))
        }
        Stmt::Let { var, value } if !function.vars[var.0].is_mutable && is_common(value, common) => {
            common.insert(*var);
            Ok(())
        }
        Stmt::Barrier if !by_all => Err(Violation::NotByAllCores("a barrier")),
        Stmt::AllReduce(reduce) if !by_all && reduce.group > 1 => Err(Violation::NotByAllCores("an all-reduce")),
        _ => Ok(()),
    })
}

/// Makes a model's steps fit to be called in turn by every core. A step that was written for one core is left to core
/// 0. Each ends in a barrier, unless both it and the next are such steps.
pub(crate) fn join_steps<'a>(steps: impl DoubleEndedIterator<Item = &'a mut Function>, cores: usize) {
    let mut next_is_alone = false;
    for step in steps.rev() {
        let is_alone = step.cores == 1;
        if is_alone {
            let bodies = [std::mem::take(&mut step.body), Vec::new()];
            step.body.push(Stmt::If { condition: Expr::Core.equals(0), bodies });
        }
        if !(is_alone && next_is_alone) {
            step.body.push(Stmt::Barrier);
        }
        (step.cores, next_is_alone) = (cores, is_alone);
        step.remove_unused();
    }
}
