//! The loop IR: what one step does, as loops, loads, stores and calls of micro-kernels.
//!
//! Values are `int32`, `int64` or `float32`. A load widens a narrow element, and a store narrows it. Every core
//! runs the whole function, with variables of its own, on the same buffers.

mod all_reduce;
mod barriers;
mod builder;
mod expr;
mod parts;
mod unused;
mod verify;
mod violation;

use std::ops::Range;

use microrig_runtime::DType;

pub(crate) use self::all_reduce::{AllReduce, Term, lower_all_reduce};
pub(crate) use self::barriers::join_steps;
pub(crate) use self::builder::Builder;
pub(crate) use self::expr::{Expr, Kernel, Operator};
pub(crate) use self::parts::{Axis, Part};
pub(crate) use self::verify::verify;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Int,
    /// 64 bits. Only sums and micro-kernels take these.
    Wide,
    Float,
}

impl Type {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Int64 => Self::Wide,
            _ if dtype.is_float() => Self::Float,
            _ => Self::Int,
        }
    }
}

/// Names a variable of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Var(pub usize);

/// Names a buffer of one function: a parameter, or a view declared in its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Buffer(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct VarInfo {
    pub name: String,
    pub value_type: Type,
    pub is_mutable: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct BufferInfo {
    pub name: String,
    pub dtype: DType,
    pub is_writable: bool,
    /// Whether it is only memory, which may be used through nothing but views of a declared size.
    pub is_storage: bool,
}

/// A variable or view is in scope from its statement to the end of the enclosing body.
#[derive(Clone, Debug)]
pub(crate) enum Stmt {
    /// Runs the body with `var` from `start` up to, but not including, `end`.
    For {
        var: Var,
        start: Expr,
        end: Expr,
        /// If this is one core's part of a loop, what all the parts make together.
        whole: Option<Range<usize>>,
        body: Vec<Stmt>,
    },
    Let {
        var: Var,
        value: Expr,
    },
    Assign {
        var: Var,
        value: Expr,
    },
    /// Declares a view of a buffer, from an element on: to its end, or of so many elements.
    Declare {
        view: Buffer,
        of: Buffer,
        offset: Expr,
        elements: Option<usize>,
    },
    Store {
        buffer: Buffer,
        index: Expr,
        value: Expr,
    },
    /// Runs the first body if an integer is not 0, and the second if it is.
    If {
        condition: Expr,
        bodies: [Vec<Stmt>; 2],
    },
    /// Calls a function that works on memory.
    Call {
        callee: Callee,
        arguments: Vec<Argument>,
    },
    /// Waits for every core. What any wrote before it, all see after it.
    Barrier,
    AllReduce(AllReduce),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    MicroKernel(&'static str),
    /// The one with this index among the caller's helpers.
    Helper(usize),
}

/// What a function that works on memory is given.
#[derive(Clone, Debug)]
pub(crate) enum Argument {
    Int(Expr),
    /// A pointer to the first of the elements that it reads or writes, of which there is at least one.
    Span {
        buffer: Buffer,
        first: Expr,
        count: Expr,
        is_written: bool,
    },
}

impl Buffer {
    pub fn read(self, first: impl Into<Expr>, count: impl Into<Expr>) -> Argument {
        Argument::Span { buffer: self, first: first.into(), count: count.into(), is_written: false }
    }

    pub fn written(self, first: impl Into<Expr>, count: impl Into<Expr>) -> Argument {
        Argument::Span { buffer: self, first: first.into(), count: count.into(), is_written: true }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    /// Each parameter, with its number of elements.
    pub parameters: Vec<(Buffer, usize)>,
    /// Those that the body has no need of.
    pub unused_parameters: Vec<Buffer>,
    pub buffers: Vec<BufferInfo>,
    pub vars: Vec<VarInfo>,
    pub body: Vec<Stmt>,
    /// The functions that only this one calls.
    pub helpers: Vec<Function>,
    /// The cores that run it, and whether it asks which one it is on.
    pub cores: usize,
    pub uses_core: bool,
    /// The most loops of one nest that are divided among them.
    pub divided_axes: usize,
}

impl Function {
    pub fn type_of(&self, expr: &Expr) -> Type {
        match expr {
            Expr::Int(_) | Expr::Core | Expr::LoadFour(..) => Type::Int,
            Expr::Float(_) | Expr::ToFloat(_) => Type::Float,
            Expr::Var(var) => self.vars[var.0].value_type,
            Expr::Load(buffer, _) => Type::of(self.buffers[buffer.0].dtype),
            Expr::Binary(_, left, _) => self.type_of(left),
            Expr::Call(kernel, _) => kernel.result,
        }
    }
}
