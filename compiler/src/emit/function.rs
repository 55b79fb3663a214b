//! Prints a function of the loop IR as C.

use microrig_runtime::DType;

use super::{c_type, integer};
use crate::loops::{Argument, Buffer, Callee, Expr, Function, Operator, Stmt, Type};

/// How tightly an expression binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Comparison,
    Sum,
    Product,
    Primary,
}

fn pointer(function: &Function, buffer: Buffer) -> String {
    let info = &function.buffers[buffer.0];
    format!("{}{} *{}", if info.is_writable { "" } else { "const " }, c_type(info.dtype), info.name)
}

pub(super) fn prototype(name: &str, function: &Function) -> String {
    let parameters: Vec<_> = function.parameters.iter().map(|(buffer, _)| pointer(function, *buffer)).collect();
    format!("void {name}({})", parameters.join(", "))
}

pub(super) fn helper_name(caller: &str, index: usize) -> String {
    format!("{caller}_helper{index}")
}

/// A function, after its helpers.
pub(crate) fn definition(name: &str, function: &Function) -> String {
    // Inlined, the helpers would compete for registers with their caller's many parameters.
    let helper = |(index, helper)| format!("MR_SHARED {}\n", definition(&helper_name(name, index), helper));
    let helpers: String = function.helpers.iter().enumerate().map(helper).collect();
    let mut printer = Printer { name, function, text: format!("{helpers}{} {{\n", prototype(name, function)) };
    for parameter in &function.unused_parameters {
        printer.line(1, &format!("(void){};", function.buffers[parameter.0].name));
    }
    if function.uses_core {
        printer.line(1, "const int32_t core = (int32_t)microrig_core_id();");
    }
    printer.body(&function.body, 1);
    printer.text + "}\n"
}

pub(super) struct Printer<'a> {
    pub name: &'a str,
    pub function: &'a Function,
    pub text: String,
}

impl Printer<'_> {
    pub fn line(&mut self, depth: usize, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(depth));
    }

    fn body(&mut self, body: &[Stmt], depth: usize) {
        let function = self.function;
        for statement in body {
            let line = match statement {
                Stmt::For { var, start, end, body, .. } => {
                    let name = &function.vars[var.0].name;
                    self.line(
                        depth,
                        &format!(
                            "for (int32_t {name} = {}; {name} < {}; {name}++) {{",
                            self.expr(start),
                            self.operand(end, Binding::Sum)
                        ),
                    );
                    self.body(body, depth + 1);
                    "}".into()
                }
                Stmt::If { condition, bodies: [body, otherwise] } => {
                    self.line(depth, &format!("if ({}) {{", self.expr(condition)));
                    self.body(body, depth + 1);
                    if !otherwise.is_empty() {
                        self.line(depth, "} else {");
                        self.body(otherwise, depth + 1);
                    }
                    "}".into()
                }
                Stmt::Call { callee, arguments } => self.call(*callee, arguments) + ";",
                Stmt::Barrier => "microrig_barrier();".into(),
                Stmt::AllReduce(_) => unreachable!("a pass has lowered every all-reduce"),
                Stmt::Let { var, value } => {
                    let info = &function.vars[var.0];
                    let value_type = match info.value_type {
                        Type::Int => "int32_t",
                        Type::Wide => "int64_t",
                        Type::Float => "float",
                    };
                    format!(
                        "{}{value_type} {} = {};",
                        if info.is_mutable { "" } else { "const " },
                        info.name,
                        self.expr(value)
                    )
                }
                Stmt::Assign { var, value: Expr::Binary(Operator::Add, left, right) } if **left == Expr::Var(*var) => {
                    format!("{} += {};", function.vars[var.0].name, self.expr(right))
                }
                Stmt::Assign { var, value } => format!("{} = {};", function.vars[var.0].name, self.expr(value)),
                Stmt::Declare { view, of, offset, .. } => {
                    format!("{} = &{};", pointer(function, *view), self.place(*of, offset))
                }
                Stmt::Store { buffer, index, value } => {
                    let dtype = function.buffers[buffer.0].dtype;
                    let place = self.place(*buffer, index);
                    match value {
                        _ if dtype == DType::Uint32 => {
                            format!("{place} = (uint32_t){};", self.operand(value, Binding::Primary))
                        }
                        Expr::Load(source, _) if function.buffers[source.0].dtype == dtype => {
                            format!("{place} = {};", self.expr(value))
                        }
                        _ if dtype.bytes() >= 4 => format!("{place} = {};", self.expr(value)),
                        _ => format!("{place} = ({}){};", c_type(dtype), self.operand(value, Binding::Primary)),
                    }
                }
            };
            self.line(depth, &line);
        }
    }

    pub fn call(&self, callee: Callee, arguments: &[Argument]) -> String {
        let arguments = Vec::from_iter(arguments.iter().map(|argument| self.argument(argument))).join(", ");
        match callee {
            Callee::MicroKernel(name) => format!("{name}({arguments})"),
            Callee::Helper(index) => format!("{}({arguments})", helper_name(self.name, index)),
        }
    }

    fn argument(&self, argument: &Argument) -> String {
        match argument {
            Argument::Int(value) => self.expr(value),
            Argument::Span { buffer, first: Expr::Int(0), .. } => self.function.buffers[buffer.0].name.clone(),
            Argument::Span { buffer, first, .. } => format!("&{}", self.place(*buffer, first)),
        }
    }

    fn place(&self, buffer: Buffer, index: &Expr) -> String {
        format!("{}[{}]", self.function.buffers[buffer.0].name, self.expr(index))
    }

    pub fn expr(&self, expr: &Expr) -> String {
        self.operand(expr, Binding::Comparison)
    }

    /// An expression, in brackets unless it binds at least this tightly.
    fn operand(&self, expr: &Expr, at_least: Binding) -> String {
        let infix = |left, symbol: &str, right, binding, tighter| {
            (format!("{} {symbol} {}", self.operand(left, binding), self.operand(right, tighter)), binding)
        };
        let primary = |text: String| (text, Binding::Primary);
        let (text, binding) = match expr {
            Expr::Int(value) => primary(integer(*value)),
            Expr::Float(value) if value.is_finite() => primary(format!("{value:?}f")),
            Expr::Float(value) => primary(format!("mr_float_from_bits({:#x}u)", value.to_bits())),
            Expr::Core => primary("core".into()),
            Expr::Var(var) => primary(self.function.vars[var.0].name.clone()),
            // The IR holds the bits of a `uint32` as an `int32`.
            Expr::Load(buffer, index) if self.function.buffers[buffer.0].dtype == DType::Uint32 => {
                primary(format!("(int32_t){}", self.place(*buffer, index)))
            }
            Expr::Load(buffer, index) => primary(self.place(*buffer, index)),
            Expr::LoadFour(buffer, index) => primary(format!("mr_four({})", self.argument(&buffer.read(&**index, 4)))),
            Expr::ToFloat(value) => primary(format!("(float){}", self.operand(value, Binding::Primary))),
            Expr::Call(kernel, arguments) => primary(format!(
                "{}({})",
                kernel.name,
                arguments.iter().map(|argument| self.expr(argument)).collect::<Vec<_>>().join(", ")
            )),
            Expr::Binary(Operator::Add, left, right) => infix(left, "+", right, Binding::Sum, Binding::Product),
            Expr::Binary(Operator::Sub, left, right) => infix(left, "-", right, Binding::Sum, Binding::Product),
            Expr::Binary(Operator::Mul, left, right) => infix(left, "*", right, Binding::Product, Binding::Primary),
            Expr::Binary(Operator::Div, left, right) => infix(left, "/", right, Binding::Product, Binding::Primary),
            Expr::Binary(Operator::Rem, left, right) => infix(left, "%", right, Binding::Product, Binding::Primary),
            Expr::Binary(relation @ (Operator::Less | Operator::Equal), left, right) => {
                let symbol = if *relation == Operator::Less { "<" } else { "==" };
                (infix(left, symbol, right, Binding::Sum, Binding::Sum).0, Binding::Comparison)
            }
            Expr::Binary(extreme, left, right) => {
                let family = if self.function.type_of(left) == Type::Float { "f" } else { "" };
                let name = if *extreme == Operator::Min { "min" } else { "max" };
                primary(format!("mr_{family}{name}({}, {})", self.expr(left), self.expr(right)))
            }
        };
        if binding >= at_least { text } else { format!("({text})") }
    }
}
