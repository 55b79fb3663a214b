//! Prints a function of the loop IR for people. docs/spreading.md explains the notation.

use super::function::{Printer, helper_name};
use crate::loops::{AllReduce, Buffer, Expr, Function, Stmt, Var};

/// A step's function, and then its helpers.
pub(crate) fn listing(name: &str, function: &Function) -> String {
    let helper = |(index, helper)| format!("\n{}", list_function("helper", &helper_name(name, index), helper));
    list_function("step", name, function) + &function.helpers.iter().enumerate().map(helper).collect::<String>()
}

fn list_function(kind: &str, name: &str, function: &Function) -> String {
    let parameter = |&(buffer, elements): &(Buffer, usize)| {
        let info = &function.buffers[buffer.0];
        let role = match (info.is_storage, info.is_writable) {
            (true, _) => "allocate",
            (_, true) => "out",
            _ => "in",
        };
        format!("    {role} {}: {}[{elements}]\n", info.name, info.dtype)
    };
    let parameters: String = function.parameters.iter().map(parameter).collect();
    let cores = microrig_sim::support::counted(function.cores as u64, "core");
    let mut printer = Printer { name, function, text: format!("{kind} {name} on {cores}:\n{parameters}") };
    printer.list(&function.body, 1);
    printer.text
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    match &items.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        items => format!("({})", items.join(", ")),
    }
}

impl Printer<'_> {
    fn name(&self, var: Var) -> String {
        self.function.vars[var.0].name.clone()
    }

    fn list(&mut self, body: &[Stmt], depth: usize) {
        for statement in body {
            self.line(depth, &self.heading(statement));
            match statement {
                Stmt::For { body, .. } => self.list(body, depth + 1),
                Stmt::If { bodies: [body, otherwise], .. } => {
                    self.list(body, depth + 1);
                    if !otherwise.is_empty() {
                        self.line(depth, "else:");
                        self.list(otherwise, depth + 1);
                    }
                }
                Stmt::AllReduce(reduce) => self.list_reducer(reduce, depth + 1),
                _ => {}
            }
        }
    }

    fn heading(&self, statement: &Stmt) -> String {
        let function = self.function;
        match statement {
            Stmt::For { var, start, end, whole, .. } => {
                let whole = whole.as_ref().map_or(String::new(), |whole| format!(" of {whole:?}"));
                format!("for {} in {}..{}{whole}:", self.name(*var), self.expr(start), self.expr(end))
            }
            Stmt::If { condition, .. } => format!("if {}:", self.expr(condition)),
            Stmt::Call { callee, arguments } => self.call(*callee, arguments),
            Stmt::Let { var, value } => {
                let word = if function.vars[var.0].is_mutable { "var" } else { "let" };
                format!("{word} {} = {}", self.name(*var), self.expr(value))
            }
            Stmt::Assign { var, value } => format!("{} = {}", self.name(*var), self.expr(value)),
            Stmt::Declare { view, of, offset, elements } => {
                let info = &function.buffers[view.0];
                let size = elements.map_or(String::new(), |elements| elements.to_string());
                format!("declare {}: {}[{size}] at {}", info.name, info.dtype, self.expr(&of.at(offset)))
            }
            Stmt::Store { buffer, index, value } => format!("{} = {}", self.expr(&buffer.at(index)), self.expr(value)),
            Stmt::Barrier => "barrier".into(),
            Stmt::AllReduce(AllReduce { group, predicate, terms, .. }) => format!(
                "{} = all_reduce {} in groups of {group}{}:",
                tuple(terms.iter().map(|term| self.name(term.var))),
                tuple(terms.iter().map(|term| self.expr(&term.value))),
                if *predicate == Expr::Int(1) { String::new() } else { format!(" where {}", self.expr(predicate)) }
            ),
        }
    }

    fn list_reducer(&mut self, AllReduce { terms, combined, .. }: &AllReduce, depth: usize) {
        self.line(depth, &format!("identity {}", tuple(terms.iter().map(|term| self.expr(&term.identity)))));
        self.line(depth, &format!("combine {}", tuple(combined.iter().map(|value| self.expr(value)))));
    }
}
