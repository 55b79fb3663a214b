//! The loop IR's verifier: scopes, types, write permission, the bounds that constants decide, and that every core
//! reaches each barrier.
//!
//! An index that is linear in loops of fixed length is checked exactly. Others are left to the sanitizer.

use std::collections::BTreeMap;

use super::violation::Violation;
use super::{AllReduce, Argument, Buffer, Callee, Expr, Function, Operator, Stmt, Type, Var, barriers};

/// The core's number is taken as the counter of a loop around the whole function.
const CORE: Var = Var(usize::MAX);

/// A constant plus multiples of the counters of loops of fixed length.
#[derive(Clone, Default)]
struct Linear {
    constant: i64,
    counters: BTreeMap<Var, i64>,
}

impl Linear {
    fn plus(mut self, other: &Self, factor: i64) -> Option<Self> {
        self.constant = self.constant.checked_add(other.constant.checked_mul(factor)?)?;
        for (var, multiple) in &other.counters {
            let sum = self.counters.entry(*var).or_default();
            *sum = sum.checked_add(multiple.checked_mul(factor)?)?;
        }
        Some(self)
    }
}

/// A parameter or a view of a declared size, its elements, and a position in it.
type Place = (Buffer, usize, Option<Linear>);

/// What is in scope.
#[derive(Clone)]
struct Scope {
    /// Each variable, with its value if that is linear.
    vars: BTreeMap<Var, Option<Linear>>,
    /// The first and last value of each counter.
    counters: BTreeMap<Var, (i64, i64)>,
    /// Where each buffer starts.
    buffers: BTreeMap<Buffer, Place>,
}

pub(crate) fn verify(function: &Function) -> Result<(), Violation> {
    let buffers =
        function.parameters.iter().map(|&(buffer, elements)| (buffer, (buffer, elements, Some(Linear::default()))));
    let scope = Scope {
        vars: [(CORE, Some(Linear { constant: 0, counters: [(CORE, 1)].into() }))].into(),
        counters: [(CORE, (0, function.cores as i64 - 1))].into(),
        buffers: buffers.collect(),
    };
    Verifier(function).body(&function.body, scope)?;
    function.helpers.iter().try_for_each(verify)?;
    barriers::check(function)
}

struct Verifier<'a>(&'a Function);

impl Verifier<'_> {
    fn body(&self, body: &[Stmt], mut scope: Scope) -> Result<(), Violation> {
        for statement in body {
            match statement {
                Stmt::For { var, start, end, whole, body } => {
                    let [start, end] = [start, end].map(|bound| self.typed(bound, Type::Int, "a loop's bound", &scope));
                    let fixed = |bound: Option<Linear>| {
                        bound.filter(|bound| bound.counters.is_empty()).map(|bound| bound.constant)
                    };
                    let whole = whole.as_ref().map(|whole| (whole.start as i64, whole.end as i64));
                    let bounds = fixed(start?).zip(fixed(end?)).or(whole).filter(|(start, end)| start < end);
                    let mut inner = scope.clone();
                    inner.vars.insert(*var, bounds.map(|_| Linear { constant: 0, counters: [(*var, 1)].into() }));
                    inner.counters.extend(bounds.map(|(start, end)| (*var, (start, end - 1))));
                    self.body(body, inner)?;
                }
                Stmt::If { condition, bodies } => {
                    self.typed(condition, Type::Int, "a condition", &scope)?;
                    // The condition may be what keeps an index in bounds, so no variable's range is known here.
                    let mut inner = scope.clone();
                    for value in inner.vars.values_mut() {
                        *value = None;
                    }
                    bodies.iter().try_for_each(|body| self.body(body, inner.clone()))?;
                }
                Stmt::Call { callee, arguments } => {
                    let name = if let Callee::MicroKernel(name) = callee { name } else { "a helper" };
                    arguments.iter().try_for_each(|argument| self.argument(name, argument, &scope))?;
                }
                Stmt::Let { var, value } => {
                    let info = &self.0.vars[var.0];
                    let value = self.typed(value, info.value_type, &info.name, &scope)?;
                    scope.vars.insert(*var, if info.is_mutable { None } else { value });
                }
                Stmt::Assign { var, value } => self.assignment(*var, value, &scope)?,
                Stmt::Barrier => {}
                Stmt::AllReduce(reduce) => self.all_reduce(reduce, scope.clone())?,
                Stmt::Declare { view, of, offset, elements } => {
                    if self.0.buffers[view.0].is_writable && !self.0.buffers[of.0].is_writable {
                        return Err(Violation::ReadOnly(self.0.buffers[of.0].name.clone()));
                    }
                    let element = match *elements {
                        Some(elements) => {
                            self.locate(*of, offset, &scope)?;
                            self.locate(*of, &(offset + elements - 1), &scope)?;
                            (*view, elements, Some(Linear::default()))
                        }
                        None => self.element(*of, offset, &scope)?,
                    };
                    scope.buffers.insert(*view, element);
                }
                Stmt::Store { buffer, index, value } => {
                    let info = &self.0.buffers[buffer.0];
                    self.element(*buffer, index, &scope)?;
                    self.typed(value, Type::of(info.dtype), &info.name, &scope)?;
                    if !info.is_writable {
                        return Err(Violation::ReadOnly(info.name.clone()));
                    }
                }
            }
        }
        Ok(())
    }

    fn assignment(&self, var: Var, value: &Expr, scope: &Scope) -> Result<(), Violation> {
        let info = &self.0.vars[var.0];
        self.expr(&Expr::Var(var), scope)?;
        self.typed(value, info.value_type, &info.name, scope)?;
        if info.is_mutable { Ok(()) } else { Err(Violation::ReadOnly(info.name.clone())) }
    }

    fn all_reduce(&self, reduce: &AllReduce, mut scope: Scope) -> Result<(), Violation> {
        let AllReduce { group, predicate, terms, others, combined } = reduce;
        let cores = self.0.cores;
        if !(1..=cores).contains(group) || terms.len() != combined.len() {
            let group = *group;
            let terms = terms.len();
            let combined = combined.len();
            return Err(Violation::MalformedAllReduce { group, cores, terms, combined });
        }
        self.typed(predicate, Type::Int, "a predicate", &scope)?;
        // As with a condition, the predicate may be what keeps an index in bounds.
        for value in scope.vars.values_mut() {
            *value = None;
        }
        for term in terms {
            [&term.value, &term.identity].into_iter().try_for_each(|value| self.assignment(term.var, value, &scope))?;
        }
        scope.vars.extend(others.iter().map(|other| (*other, None)));
        terms.iter().zip(combined).try_for_each(|(term, value)| self.assignment(term.var, value, &scope))
    }

    fn argument(&self, callee: &str, argument: &Argument, scope: &Scope) -> Result<(), Violation> {
        match argument {
            Argument::Int(value) => self.typed(value, Type::Int, callee, scope).map(drop),
            Argument::Span { buffer, is_written: true, .. } if !self.0.buffers[buffer.0].is_writable => {
                Err(Violation::ReadOnly(self.0.buffers[buffer.0].name.clone()))
            }
            Argument::Span { buffer, first, count, .. } => {
                self.element(*buffer, first, scope)?;
                // Only the code that is printed keeps its variables, and a count is not printed.
                let Expr::Int(count) = count else { return Ok(()) };
                self.element(*buffer, &(first + (count - 1)), scope).map(drop)
            }
        }
    }

    /// Checks a use of an element.
    fn element(&self, buffer: Buffer, index: &Expr, scope: &Scope) -> Result<Place, Violation> {
        match &self.0.buffers[buffer.0] {
            info if info.is_storage => Err(Violation::OutOfScope(info.name.clone())),
            _ => self.locate(buffer, index, scope),
        }
    }

    /// Checks an index, and gives the place that it leads to.
    fn locate(&self, buffer: Buffer, index: &Expr, scope: &Scope) -> Result<Place, Violation> {
        let name = |buffer: Buffer| self.0.buffers[buffer.0].name.clone();
        let (root, elements, offset) =
            scope.buffers.get(&buffer).cloned().ok_or_else(|| Violation::OutOfScope(name(buffer)))?;
        let position = self
            .typed(index, Type::Int, "an index", scope)?
            .zip(offset)
            .and_then(|(index, offset)| index.plus(&offset, 1));
        for (position, pick) in
            position.iter().flat_map(|position| [(position, i64::min as fn(i64, i64) -> i64), (position, i64::max)])
        {
            let index = position.counters.iter().fold(position.constant, |sum, (var, multiple)| {
                let (first, last) = scope.counters[var];
                sum.saturating_add(pick(first.saturating_mul(*multiple), last.saturating_mul(*multiple)))
            });
            if !(0..elements as i64).contains(&index) {
                return Err(Violation::OutOfBounds { buffer: name(root), index, elements });
            }
        }
        Ok((root, elements, position))
    }

    fn typed(&self, expr: &Expr, expected: Type, place: &str, scope: &Scope) -> Result<Option<Linear>, Violation> {
        match self.0.type_of(expr) {
            actual if actual == expected => self.expr(expr, scope),
            actual => Err(Violation::WrongType { place: place.into(), expected, actual }),
        }
    }

    /// Checks an expression, and gives its value if that is linear.
    fn expr(&self, expr: &Expr, scope: &Scope) -> Result<Option<Linear>, Violation> {
        match expr {
            Expr::Int(value) => Ok(Some(Linear { constant: (*value).into(), ..Linear::default() })),
            Expr::Float(_) => Ok(None),
            Expr::Core => Ok(scope.vars[&CORE].clone()),
            Expr::Var(var) => {
                scope.vars.get(var).cloned().ok_or_else(|| Violation::OutOfScope(self.0.vars[var.0].name.clone()))
            }
            Expr::Load(buffer, index) => self.element(*buffer, index, scope).map(|_| None),
            Expr::LoadFour(buffer, index) => self.argument("mr_four", &buffer.read(&**index, 4), scope).map(|()| None),
            Expr::ToFloat(value) => self.typed(value, Type::Int, "a conversion's operand", scope).map(|_| None),
            Expr::Call(kernel, arguments) => {
                if arguments.len() != kernel.parameters.len() {
                    return Err(Violation::WrongArgumentCount { kernel: kernel.name, given: arguments.len() });
                }
                let mut pairs = arguments.iter().zip(kernel.parameters);
                pairs
                    .try_for_each(|(argument, expected)| self.typed(argument, *expected, kernel.name, scope).map(drop))
                    .map(|()| None)
            }
            Expr::Binary(Operator::Rem | Operator::Less | Operator::Equal, left, right) => [left, right]
                .into_iter()
                .try_fold(None, |_, side| self.typed(side, Type::Int, "an operand", scope).map(|_| None)),
            Expr::Binary(operator, left, right) => {
                let operands =
                    self.expr(left, scope)?.zip(self.typed(right, self.0.type_of(left), "an operand", scope)?);
                Ok(operands.and_then(|(left, right)| match operator {
                    Operator::Add => left.plus(&right, 1),
                    Operator::Sub => left.plus(&right, -1),
                    Operator::Mul if right.counters.is_empty() => Linear::default().plus(&left, right.constant),
                    Operator::Mul if left.counters.is_empty() => Linear::default().plus(&right, left.constant),
                    _ => None,
                }))
            }
        }
    }
}

#[cfg(test)]
mod tests;
