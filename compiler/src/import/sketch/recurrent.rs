//! Recurrent layers, unrolled over time into dense and elementwise layers, so that each gate is checked.

use microrig_runtime::DType;

use super::{FLOAT, Sketch, Span, Value};
use crate::graph::{Activation, BinaryKind, Element, Function, Op};
use crate::import::Read;

/// The weights of all of a cell's gates, one after another, and their bias.
#[derive(Clone)]
pub(in crate::import) struct Weights {
    pub matrix: Value,
    pub bias: Option<Value>,
}

pub(in crate::import) enum Cell {
    /// The gates are input, output, forget and candidate. The memory is held within the bounds.
    Lstm { memory: Value, bounds: Activation },
    /// The gates are update, reset and candidate. The reset applies after the recurrent weights, or before.
    Gru { resets_after: bool },
}

impl Sketch {
    fn dense(&mut self, input: &Value, weights: &Weights, element: Element) -> Read<Value> {
        let operands: Vec<_> = [input, &weights.matrix].into_iter().chain(&weights.bias).collect();
        self.apply(Op::Dense { keep_dims: true, activation: Activation::NONE }, &operands, element)
    }

    /// Runs a cell over these steps of one axis of a sequence. It gives the hidden state after each.
    pub fn recur(
        &mut self,
        (sequence, time_axis): (&Value, usize),
        steps: impl Iterator<Item = usize>,
        weights: &[Weights; 2],
        cell: &mut Cell,
        first: &Value,
    ) -> Read<Vec<Value>> {
        let &[_, units] = first.shape() else { return Err("its hidden state must have 2 axes".into()) };
        // Before the reset, a GRU's candidate has recurrent weights of its own.
        let mut recurrent = vec![weights[1].clone()];
        if matches!(cell, Cell::Gru { resets_after: false }) {
            let mut part = |span| {
                let bias = weights[1].bias.as_ref().map(|bias| self.part(bias, 0, span)).transpose()?;
                Ok(Weights { matrix: self.part(&weights[1].matrix, 0, span)?, bias })
            };
            recurrent = [Span::run(0, 2 * units), Span::run(2 * units, units)]
                .into_iter()
                .map(&mut part)
                .collect::<Read<_>>()?;
        }
        let mut states: Vec<Value> = Vec::new();
        for step in steps {
            let input = self.element_of(sequence, time_axis, step)?;
            let hidden = states.last().unwrap_or(first);
            states.push(match cell {
                Cell::Lstm { memory, bounds } => self.lstm(&input, hidden, memory, weights, *bounds)?,
                Cell::Gru { .. } => self.gru(&input, hidden, &weights[0], &recurrent)?,
            });
        }
        Ok(states)
    }

    /// In integers this is TFLite Micro's arithmetic: sums have 12 fractional bits, and gates 15.
    fn lstm(
        &mut self,
        input: &Value,
        hidden: &Value,
        memory: &mut Value,
        weights: &[Weights; 2],
        bounds: Activation,
    ) -> Read<Value> {
        let [sum, gate] = [4096.0, 32768.0].map(|steps| {
            if hidden.dtype().is_float() { FLOAT } else { Element::quantized(DType::Int16, 1.0 / steps, 0) }
        });
        let product = Op::Binary { kind: BinaryKind::Mul, activation: Activation::NONE };
        let fed = self.dense(input, &weights[0], sum.clone())?;
        let kept = self.dense(hidden, &weights[1], sum)?;
        let sums = self.binary(BinaryKind::Add, &fed, &kept)?;
        let sums = self.split(&sums, 1, &[hidden.shape()[1]; 4])?;
        let mut gates = Vec::new();
        for (sum, function) in
            sums.iter().zip([Function::Logistic, Function::Logistic, Function::Logistic, Function::Tanh])
        {
            gates.push(self.apply(Op::Map(function), &[sum], gate.clone())?);
        }
        let old = self.apply(product.clone(), &[&gates[2], memory], memory.element())?;
        let new = self.apply(product.clone(), &[&gates[0], &gates[3]], memory.element())?;
        *memory =
            self.apply(Op::Binary { kind: BinaryKind::Add, activation: bounds }, &[&old, &new], memory.element())?;
        let shown = self.apply(Op::Map(Function::Tanh), &[memory], gate)?;
        self.apply(product, &[&shown, &gates[1]], hidden.element())
    }

    fn gru(&mut self, input: &Value, hidden: &Value, weights: &Weights, recurrent: &[Weights]) -> Read<Value> {
        let units = hidden.shape()[1];
        let fed = self.dense(input, weights, FLOAT)?;
        let kept = self.dense(hidden, &recurrent[0], FLOAT)?;
        let fed = self.split(&fed, 1, &[2 * units, units])?;
        let kept_by_gates = self.part(&kept, 1, Span::run(0, 2 * units))?;
        let sums = self.binary(BinaryKind::Add, &fed[0], &kept_by_gates)?;
        let gates = self.map(Function::Logistic, &sums)?;
        let gates = self.split(&gates, 1, &[units; 2])?;
        let recalled = match recurrent.get(1) {
            Some(weights) => {
                self.binary(BinaryKind::Mul, &gates[1], hidden).and_then(|reset| self.dense(&reset, weights, FLOAT))
            }
            None => self
                .part(&kept, 1, Span::run(2 * units, units))
                .and_then(|kept| self.binary(BinaryKind::Mul, &gates[1], &kept)),
        }?;
        let sum = self.binary(BinaryKind::Add, &fed[1], &recalled)?;
        let candidate = self.map(Function::Tanh, &sum)?;
        let gap = self.binary(BinaryKind::Sub, hidden, &candidate)?;
        let remembered = self.binary(BinaryKind::Mul, &gates[0], &gap)?;
        self.binary(BinaryKind::Add, &candidate, &remembered)
    }
}
