//! The bytes of tensors that are live at each step, before any is lowered. They guide the choice of steps; the memory
//! plan has its own account, which is the one that is checked.

use std::ops::RangeInclusive;

use crate::graph::{Control, Graph, Op, TensorId};
use crate::lower::{Layers, shared_memory};

/// The memory of a tensor and its views.
#[derive(Clone, Copy)]
struct Span {
    bytes: usize,
    /// The first step that it is live before, and the last.
    first: usize,
    last: usize,
}

pub(super) struct Lifetimes {
    spans: Vec<Span>,
    /// For each tensor, the index of its span, unless it is a constant or never stored.
    span_of: Vec<Option<usize>>,
    /// For each step, the bytes that are live before it, and those that its output adds.
    before: Vec<usize>,
    added: Vec<usize>,
    /// For each step, the last that has its output as an operand. The model's caller comes after all of them.
    last_reader: Vec<usize>,
}

impl Lifetimes {
    pub fn of(graph: &Graph, steps: &[Layers], keeps_inputs: bool) -> Self {
        let mut spans = Vec::new();
        let mut span_of = vec![None; graph.tensors().len()];
        let mut last_read = vec![0; graph.tensors().len()];
        let mut added = vec![0; steps.len()];
        for id in graph.inputs() {
            span_of[id.index()] = Some(spans.len());
            let last = if keeps_inputs { steps.len() } else { 0 };
            spans.push(Span { bytes: graph[*id].tensor_type.bytes(), first: 0, last });
        }
        let mut open = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            for id in step.nodes().flat_map(|node| &node.inputs) {
                last_read[id.index()] = index;
                if let Some(span) = span_of[id.index()] {
                    spans[span].last = spans[span].last.max(index);
                }
            }
            span_of[step.output().index()] = match shared_memory(graph, step.node) {
                Some(shared) => span_of[shared.index()],
                None => {
                    added[index] = graph[step.output()].tensor_type.bytes();
                    spans.push(Span { bytes: added[index], first: index + 1, last: index });
                    Some(spans.len() - 1)
                }
            };
            match step.node.op {
                Op::Control(Control::If) => open.push(None),
                Op::Control(Control::While) => open.push(Some((index, spans.len()))),
                // What a loop reads from before it is needed again in its next pass.
                Op::Control(Control::End) => {
                    let Some(Some((start, older))) = open.pop() else { continue };
                    for span in spans[..older].iter_mut().filter(|span| span.last >= start) {
                        span.last = span.last.max(index);
                    }
                }
                _ => {}
            }
        }
        for id in graph.outputs() {
            last_read[id.index()] = steps.len();
            if let Some(span) = span_of[id.index()] {
                spans[span].last = steps.len();
            }
        }
        let last_reader = steps.iter().map(|step| last_read[step.output().index()]).collect();
        Self { before: totals(&spans, steps.len()), spans, span_of, added, last_reader }
    }

    /// The bytes of tensors that these steps hold if they are run as one, which stores only the last's output.
    pub fn held(&self, steps: RangeInclusive<usize>, is_in_place: bool) -> usize {
        self.before[*steps.start()] + if is_in_place { 0 } else { self.added[*steps.end()] }
    }

    /// Whether a step's output has room in a tensor that nothing reads afterwards, and whose memory none of the
    /// step's other operands has.
    pub fn can_overwrite<'a>(&self, step: usize, id: TensorId, mut others: impl Iterator<Item = &'a TensorId>) -> bool {
        let Some(own) = self.span_of[id.index()] else { return false };
        let Span { bytes, last, .. } = self.spans[own];
        last <= step && bytes >= self.added[step] && others.all(|other| self.span_of[other.index()] != Some(own))
    }

    /// Whether only these steps read the outputs of all but the last of them.
    pub fn are_private(&self, steps: RangeInclusive<usize>) -> bool {
        self.last_reader[*steps.start()..*steps.end()].iter().all(|reader| reader <= steps.end())
    }
}

/// The bytes that are live before each step.
fn totals(spans: &[Span], steps: usize) -> Vec<usize> {
    let mut changes = vec![0; steps + 2];
    for span in spans {
        changes[span.first] += span.bytes as isize;
        changes[span.last + 1] -= span.bytes as isize;
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live as usize)
    });
    running.collect()
}
