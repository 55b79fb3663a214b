//! A chain's function: a loop over a table of its orders, which calls its links' kernels.

use std::ops::Range;

use microrig_runtime::{Array, DType, TensorType};

use super::Chain;
use super::bands::Given;
use super::orders::{Order, row_elements};
use crate::Technique;
use crate::graph::TensorId;
use crate::loops::{Argument, Buffer, Builder, Expr};
use crate::lower::{Lowered, Operand};
use crate::plan::Needs;

fn ledge_name(link: usize) -> String {
    format!("ledge{link}")
}

/// Links may share the name of some scratch, but not its type.
fn shared_name(name: &str, dtype: DType) -> String {
    format!("{name}_{dtype}")
}

impl Chain<'_> {
    /// Its ledges, and then its kernels' scratch. No kernel keeps anything there, so they share it.
    pub(super) fn scratch(&self) -> Vec<(String, TensorType)> {
        let mut all = Vec::new();
        for (index, (link, rows)) in self.links.iter().zip(&self.orders.ledges).enumerate() {
            let elements = rows * row_elements(self.graph, link.output, link.axis);
            if elements > 0 {
                all.push((ledge_name(index), TensorType::new(self.graph[link.output].dtype(), &[elements])));
            }
        }
        let kernels = self.links.iter().flat_map(|link| &link.kernels);
        for (name, wanted) in kernels.flat_map(|kernel| &kernel.lowered.needs.scratch) {
            let name = shared_name(name, wanted.dtype);
            match all.iter_mut().find(|(known, _)| *known == name) {
                Some((_, shared)) if shared.elements() >= wanted.elements() => {}
                Some((_, shared)) => *shared = wanted.clone(),
                None => all.push((name, wanted.clone())),
            }
        }
        all
    }
}

/// The orders that one branch of the loop carries out.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Make { link: usize, kernel: usize },
    Shift { link: usize },
    Release,
}

/// Where a row of the table has each number of an order that copies rows, and of one that makes them.
const COPY_FROM: usize = 0;
const COPY_COUNT: usize = 1;
const COPY_TO: usize = 2;
const MAKE_TO: usize = 0;
const MAKE_FROM: usize = 1;

/// The kinds of order, and a table with a row for each order: the index of its kind, and then its numbers.
fn tabulate(orders: &[Order]) -> (Vec<Kind>, Array) {
    let mut kinds = Vec::new();
    let mut rows = Vec::new();
    for order in orders {
        let (kind, numbers) = match *order {
            Order::Make { link, kernel, ref from, to } => (Kind::Make { link, kernel }, [&[to], &from[..]].concat()),
            Order::Shift { link, from, count } => (Kind::Shift { link }, vec![from, count]),
            Order::Release { from, to, count } => (Kind::Release, vec![from, count, to]),
        };
        let index = kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
            kinds.push(kind);
            kinds.len() - 1
        });
        rows.push([vec![index], numbers].concat());
    }
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let padded = |row: &Vec<usize>| Vec::from_iter((0..width).map(|at| row.get(at).map_or(0, |number| *number as u32)));
    let values: Vec<_> = rows.iter().flat_map(padded).collect();
    let dtype = match values.iter().max().copied().unwrap_or(0) {
        ..=0xff => DType::Uint8,
        0x100..=0x7fff => DType::Int16,
        _ => DType::Int32,
    };
    (kinds, Array::from_values(dtype, &[rows.len(), width], values).expect("the shape is the values' own"))
}

struct Driver<'a> {
    chain: &'a Chain<'a>,
    operands: Vec<(Operand, Buffer)>,
    output: Buffer,
    scratch: Vec<(String, Buffer)>,
}

pub(super) fn lower(chain: &Chain) -> Lowered {
    let Chain { graph, links, overwritten, orders } = chain;
    let kernels = || links.iter().flat_map(|link| &link.kernels).map(|kernel| &kernel.lowered);
    let cores = kernels().filter_map(|kernel| Some(kernel.function.as_ref()?.cores)).max().unwrap_or(1);
    let mut f = Builder::new(cores);
    let (kinds, table) = tabulate(&orders.list);
    let width = table.shape()[1];
    let table = Operand::Table("orders", table);

    let is_outside = |id: &TensorId| links.iter().all(|link| link.output != *id);
    let inputs: Vec<_> = links.iter().flat_map(|link| link.sources()).filter(is_outside).map(Operand::Tensor).collect();
    let given = links.iter().flat_map(|link| &link.kernels).flat_map(|kernel| &kernel.operands);
    let whole = given.filter_map(|given| if let Given::Whole(operand) = given { Some(operand) } else { None });
    let mut operands: Vec<(Operand, Buffer)> = Vec::new();
    for operand in inputs.iter().chain([&table]).chain(whole) {
        if operands.iter().all(|(known, _)| known != operand) {
            let (name, tensor_type) = match operand {
                Operand::Tensor(id) if graph[*id].value.is_some() => ("constant", &graph[*id].tensor_type),
                Operand::Tensor(id) => ("input", &graph[*id].tensor_type),
                Operand::Table(name, value) => (*name, value.tensor_type()),
            };
            operands.push((operand.clone(), f.parameter(name, tensor_type.dtype, tensor_type.elements(), false)));
        }
    }
    let result = &graph[links[links.len() - 1].output].tensor_type;
    let output = f.parameter("output", result.dtype, result.elements(), true);
    let needed = chain.scratch();
    let scratch = needed.iter().map(|(name, own)| (name.clone(), f.parameter(name, own.dtype, own.elements(), true)));
    let driver = Driver { chain, operands, output, scratch: scratch.collect() };

    f.repeat("turn", orders.list.len(), |f, turn| {
        let order = f.view("order", driver.operand(&table), turn * width);
        let index = f.value("kind", order.at(0));
        branch(f, &index, 0..kinds.len(), &|f, own| driver.carry_out(f, kinds[own], |position| order.at(1 + position)));
        f.barrier();
    });

    let operands: Vec<_> = driver.operands.into_iter().map(|(operand, _)| operand).collect();
    let is_overwritten = |operand: &Operand| matches!(operand, Operand::Tensor(id) if Some(*id) == *overwritten);
    let needs = Needs {
        scratch: needed,
        // A kernel asks for alignment only if its rows keep it.
        alignment: kernels().map(|kernel| kernel.needs.alignment).max().unwrap_or(0),
        overwritable: operands.iter().position(is_overwritten).into_iter().collect(),
    };
    let mut techniques: Vec<_> = kernels().flat_map(|kernel| kernel.techniques.iter().copied()).collect();
    techniques.extend((links.len() > 1).then_some(Technique::ChainedRows));
    techniques.extend(kinds.contains(&Kind::Release).then_some(Technique::DelayedRows));
    Lowered { operands, function: Some(f.finish()), needs, techniques }
}

/// Runs the case that an index names. It halves the range, since tests for equality may be compiled to a jump through
/// a table, which would leave the stack with no bound.
fn branch(f: &mut Builder, index: &Expr, cases: Range<usize>, case: &impl Fn(&mut Builder, usize)) {
    if cases.len() == 1 {
        return case(f, cases.start);
    }
    let middle = cases.start + cases.len() / 2;
    let lower = |f: &mut Builder| branch(f, index, cases.start..middle, case);
    f.either(index.clone().below(middle), lower, |f| branch(f, index, middle..cases.end, case));
}

impl Driver<'_> {
    fn operand(&self, wanted: &Operand) -> Buffer {
        self.operands.iter().find(|(operand, _)| operand == wanted).expect("every operand is a parameter").1
    }

    fn scratch(&self, wanted: &str) -> Option<Buffer> {
        self.scratch.iter().find(|(name, _)| name == wanted).map(|(_, buffer)| *buffer)
    }

    /// Where the chain keeps the rows of a tensor, and the elements in each.
    fn rows_of(&self, id: TensorId) -> (Buffer, usize) {
        let Chain { graph, links, .. } = self.chain;
        let buffer = match links.iter().position(|link| link.output == id) {
            Some(link) => self.scratch(&ledge_name(link)).unwrap_or(self.output),
            None => self.operand(&Operand::Tensor(id)),
        };
        (buffer, row_elements(graph, id, links[0].axis))
    }

    fn carry_out(&self, f: &mut Builder, kind: Kind, number: impl Fn(usize) -> Expr) {
        let links = &self.chain.links;
        let (link, is_released) = match kind {
            Kind::Make { link, kernel } => return self.make(f, link, kernel, number),
            Kind::Shift { link } => (link, false),
            Kind::Release => (links.len() - 1, true),
        };
        let (ledge, row) = self.rows_of(links[link].output);
        let to = if is_released { (self.output, number(COPY_TO) * row) } else { (ledge, 0.into()) };
        f.on_one_core(|f| f.copy(to, (ledge, number(COPY_FROM) * row), number(COPY_COUNT) * row));
    }

    fn make(&self, f: &mut Builder, link: usize, kernel: usize, number: impl Fn(usize) -> Expr) {
        let link = self.chain.links[link];
        let kernel = &link.kernels[kernel];
        let function = kernel.lowered.function.clone().expect("no layer of a link is a view");
        let sources: Vec<_> = link.sources().collect();
        let at_row = |id, position| {
            let (buffer, row) = self.rows_of(id);
            (buffer, number(position) * row)
        };
        let read = kernel.operands.iter().map(|given| match given {
            Given::Rows(source) => at_row(sources[*source], MAKE_FROM + source),
            Given::Whole(operand) => (self.operand(operand), 0.into()),
        });
        let scratch = kernel.lowered.needs.scratch.iter().map(|(name, own)| {
            (self.scratch(&shared_name(name, own.dtype)).expect("all scratch is a parameter"), 0.into())
        });
        let places = read.chain([at_row(link.output, MAKE_TO)]).chain(scratch);
        let argument = |((buffer, first), (own, count)): ((Buffer, Expr), &(Buffer, usize))| Argument::Span {
            buffer,
            first,
            count: (*count).into(),
            is_written: function.buffers[own.0].is_writable,
        };
        let arguments = places.zip(&function.parameters).map(argument).collect();
        if function.cores == 1 {
            f.on_one_core(|f| f.call_helper(function, arguments));
        } else {
            f.call_helper(function, arguments);
        }
    }
}
