//! Finds what a function never uses. A window that lies wholly in the padding leaves loops with nothing to do, and C
//! compilers warn of what was made ready for them.

use std::collections::BTreeSet;

use super::{AllReduce, Argument, Buffer, Expr, Function, Stmt, Var};

#[derive(Default)]
struct Uses {
    vars: BTreeSet<Var>,
    buffers: BTreeSet<Buffer>,
    core: bool,
}

impl Uses {
    fn note(&mut self, expr: &Expr) {
        match expr {
            Expr::Int(_) | Expr::Float(_) => {}
            Expr::Core => self.core = true,
            Expr::Var(var) => self.vars.extend([*var]),
            Expr::Load(buffer, index) | Expr::LoadFour(buffer, index) => self.note_element(*buffer, index),
            Expr::Binary(_, left, right) => {
                self.note(left);
                self.note(right);
            }
            Expr::ToFloat(value) => self.note(value),
            Expr::Call(_, arguments) => {
                for argument in arguments {
                    self.note(argument);
                }
            }
        }
    }

    fn note_element(&mut self, buffer: Buffer, index: &Expr) {
        self.buffers.insert(buffer);
        self.note(index);
    }

    /// Goes from the last statement to the first, and keeps those that have an effect or a later use.
    fn sweep(&mut self, body: &mut Vec<Stmt>) {
        body.reverse();
        body.retain_mut(|statement| self.keeps(statement));
        body.reverse();
    }

    fn keeps(&mut self, statement: &mut Stmt) -> bool {
        match statement {
            Stmt::For { start, end, body, .. } => {
                self.sweep(body);
                if body.is_empty() {
                    return false;
                }
                self.note(start);
                self.note(end);
            }
            Stmt::If { condition, bodies } => {
                for body in bodies.iter_mut() {
                    self.sweep(body);
                }
                if bodies.iter().all(Vec::is_empty) {
                    return false;
                }
                self.note(condition);
            }
            Stmt::Call { arguments, .. } => {
                for argument in arguments.iter() {
                    match argument {
                        Argument::Int(value) => self.note(value),
                        Argument::Span { buffer, first, .. } => self.note_element(*buffer, first),
                    }
                }
            }
            Stmt::Barrier => {}
            Stmt::AllReduce(AllReduce { predicate, terms, combined, .. }) => {
                self.vars.extend(terms.iter().map(|term| term.var));
                let given = terms.iter().flat_map(|term| [&term.value, &term.identity]);
                for value in given.chain(&*combined).chain([&*predicate]) {
                    self.note(value);
                }
            }
            Stmt::Let { var, .. } if !self.vars.contains(var) => return false,
            Stmt::Declare { view, .. } if !self.buffers.contains(view) => return false,
            Stmt::Let { var, value } | Stmt::Assign { var, value } => {
                self.vars.insert(*var);
                self.note(value);
            }
            Stmt::Declare { of, offset, .. } => self.note_element(*of, offset),
            Stmt::Store { buffer, index, value } => {
                self.note_element(*buffer, index);
                self.note(value);
            }
        }
        true
    }
}

impl Function {
    /// Removes empty loops and the variables and views that nothing uses, and notes the parameters that nothing does.
    pub(super) fn remove_unused(&mut self) {
        let mut uses = Uses::default();
        uses.sweep(&mut self.body);
        self.uses_core = uses.core;
        let parameters = self.parameters.iter().map(|(buffer, _)| *buffer);
        self.unused_parameters = parameters.filter(|buffer| !uses.buffers.contains(buffer)).collect();
    }
}
