//! Writes a function of the loop IR, statement by statement.

use std::ops::Range;

use microrig_runtime::DType;

use super::{Argument, Buffer, BufferInfo, Callee, Expr, Function, Stmt, Type, Var, VarInfo};

pub(crate) struct Builder {
    pub(super) function: Function,
    /// The names in scope, so that no name hides another in the C.
    names: Vec<String>,
}

impl Builder {
    /// Starts a function that so many cores will run.
    pub fn new(cores: usize) -> Self {
        Self::resume(Function { cores, ..Function::default() })
    }

    /// Goes on with a function. No new name is one that it has anywhere.
    pub(super) fn resume(function: Function) -> Self {
        let vars = function.vars.iter().map(|var| &var.name);
        let names = vars.chain(function.buffers.iter().map(|buffer| &buffer.name)).cloned();
        Self { names: names.chain(["core".into()]).collect(), function }
    }

    pub fn cores(&self) -> usize {
        self.function.cores
    }

    pub fn type_of(&self, expr: &Expr) -> Type {
        self.function.type_of(expr)
    }

    pub fn finish(mut self) -> Function {
        self.function.remove_unused();
        self.function
    }

    fn unique(&mut self, wanted: &str) -> String {
        let mut candidates =
            (1..).map(|count| if count == 1 { wanted.to_string() } else { format!("{wanted}_{count}") });
        let name = candidates.find(|name| !self.names.contains(name)).unwrap_or_default();
        self.names.push(name.clone());
        name
    }

    pub(super) fn new_var(&mut self, name: &str, value_type: Type, is_mutable: bool) -> Var {
        let name = self.unique(name);
        self.function.vars.push(VarInfo { name, value_type, is_mutable });
        Var(self.function.vars.len() - 1)
    }

    fn new_buffer(&mut self, name: &str, dtype: DType, is_writable: bool) -> Buffer {
        let name = self.unique(name);
        self.function.buffers.push(BufferInfo { name, dtype, is_writable, is_storage: false });
        Buffer(self.function.buffers.len() - 1)
    }

    /// Memory that is not yet a parameter.
    pub(super) fn new_storage(&mut self, name: &str, dtype: DType) -> Buffer {
        let buffer = self.new_buffer(name, dtype, true);
        self.function.buffers[buffer.0].is_storage = true;
        buffer
    }

    /// Adds a parameter. Those that are read come before those that are written, each in the order added.
    pub fn parameter(&mut self, name: &str, dtype: DType, elements: usize, is_writable: bool) -> Buffer {
        let buffer = self.new_buffer(name, dtype, is_writable);
        let Function { parameters, buffers, .. } = &mut self.function;
        parameters.push((buffer, elements));
        parameters.sort_by_key(|(buffer, _)| buffers[buffer.0].is_writable);
        buffer
    }

    /// Adds a written parameter with a part for each core. Gives it, its elements, and a view of this core's part.
    pub fn per_core(&mut self, name: &str, dtype: DType, elements: usize) -> (Buffer, usize, Buffer) {
        if self.cores() == 1 {
            let buffer = self.parameter(name, dtype, elements, true);
            return (buffer, elements, buffer);
        }
        // Each part is as well aligned for words as the first is.
        let stride = (elements * dtype.bytes()).next_multiple_of(4) / dtype.bytes();
        let storage = self.new_storage(&format!("all_{name}"), dtype);
        let total = stride * self.cores();
        self.function.parameters.push((storage, total));
        (storage, total, self.declare(name, storage, Expr::Core * stride, elements))
    }

    /// A view of so many elements of a buffer.
    pub(super) fn declare(&mut self, name: &str, of: Buffer, offset: Expr, elements: usize) -> Buffer {
        self.new_view(name, of, offset, Some(elements))
    }

    /// A view of a buffer from an element on.
    pub fn view(&mut self, name: &str, of: Buffer, offset: Expr) -> Buffer {
        if offset == Expr::Int(0) { of } else { self.new_view(name, of, offset, None) }
    }

    fn new_view(&mut self, name: &str, of: Buffer, offset: Expr, elements: Option<usize>) -> Buffer {
        let BufferInfo { dtype, is_writable, .. } = self.function.buffers[of.0];
        let view = self.new_buffer(name, dtype, is_writable);
        self.function.body.push(Stmt::Declare { view, of, offset, elements });
        view
    }

    /// Gives a value a name, unless it is a constant.
    pub fn value(&mut self, name: &str, value: Expr) -> Expr {
        if matches!(value, Expr::Int(_) | Expr::Float(_)) {
            return value;
        }
        let var = self.new_var(name, self.function.type_of(&value), false);
        self.function.body.push(Stmt::Let { var, value });
        var.into()
    }

    /// A variable that can be assigned.
    pub fn variable(&mut self, name: &str, value: Expr) -> Var {
        let var = self.new_var(name, self.function.type_of(&value), true);
        self.function.body.push(Stmt::Let { var, value });
        var
    }

    /// Replaces a variable's value by a function of it.
    pub fn update(&mut self, var: Var, change: impl FnOnce(Expr) -> Expr) {
        self.function.body.push(Stmt::Assign { var, value: change(var.into()) });
    }

    pub fn store(&mut self, buffer: Buffer, index: Expr, value: Expr) {
        self.function.body.push(Stmt::Store { buffer, index, value });
    }

    pub fn call(&mut self, name: &'static str, arguments: impl Into<Vec<Argument>>) {
        self.function.body.push(Stmt::Call { callee: Callee::MicroKernel(name), arguments: arguments.into() });
    }

    /// Calls another function. If that one is for several cores, all of them must call it.
    pub fn call_helper(&mut self, helper: Function, arguments: Vec<Argument>) {
        self.function.body.push(Stmt::Call { callee: Callee::Helper(self.function.helpers.len()), arguments });
        self.function.helpers.push(helper);
    }

    pub fn on_one_core(&mut self, body: impl FnOnce(&mut Self)) {
        self.when(if self.cores() > 1 { Expr::Core.equals(0) } else { 1.into() }, body);
    }

    /// Copies so many elements, from the first on. So the two places may overlap if the destination is the lower.
    pub fn copy(&mut self, (to, at): (Buffer, Expr), (from, first): (Buffer, Expr), count: impl Into<Expr>) {
        let count = count.into();
        let bytes = Argument::Int(&count * self.function.buffers[to.0].dtype.bytes());
        self.call("mr_copy", [to.written(at, &count), from.read(first, count), bytes]);
    }

    /// One core has none to wait for.
    pub fn barrier(&mut self) {
        if self.cores() > 1 {
            self.function.body.push(Stmt::Barrier);
        }
    }

    /// Runs the body if an integer is not 0.
    pub fn when(&mut self, condition: Expr, body: impl FnOnce(&mut Self)) {
        self.either(condition, body, |_| {});
    }

    pub fn either(&mut self, condition: Expr, body: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        match condition {
            Expr::Int(0) => otherwise(self),
            Expr::Int(_) => body(self),
            _ => {
                let bodies = [self.nested(body), self.nested(otherwise)];
                self.function.body.push(Stmt::If { condition, bodies });
            }
        }
    }

    pub(super) fn nested(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.function.body);
        let visible = self.names.len();
        body(self);
        self.names.truncate(visible);
        std::mem::replace(&mut self.function.body, outer)
    }

    /// A loop from `start` up to `end`. One that runs exactly once is just its body.
    pub fn range(&mut self, name: &str, start: Expr, end: Expr, body: impl FnOnce(&mut Self, Expr)) {
        self.counted(name, start, end, None, body);
    }

    pub(super) fn counted(
        &mut self,
        name: &str,
        start: Expr,
        end: Expr,
        whole: Option<Range<usize>>,
        body: impl FnOnce(&mut Self, Expr),
    ) {
        match (&start, &end) {
            (Expr::Int(first), Expr::Int(last)) if first >= last => return,
            (Expr::Int(first), Expr::Int(last)) if first + 1 == *last => return body(self, start),
            _ => {}
        }
        let var = self.new_var(name, Type::Int, false);
        let body = self.nested(|f| body(f, var.into()));
        self.names.pop();
        self.function.body.push(Stmt::For { var, start, end, whole, body });
    }

    pub fn repeat(&mut self, name: &str, count: impl Into<Expr>, body: impl FnOnce(&mut Self, Expr)) {
        self.range(name, Expr::Int(0), count.into(), body);
    }
}
