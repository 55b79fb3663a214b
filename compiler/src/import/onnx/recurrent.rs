//! LSTM and GRU. ONNX gives their first states as operands, so nothing persists between runs.

use microrig_runtime::DType;

use super::Layer;
use super::operand::Operand;
use crate::graph::{Activation, BinaryKind};
use crate::import::Read;
use crate::import::sketch::{RecurrentCell, Value, Weights};

impl Layer<'_, '_> {
    fn check_is_plain(&mut self, is_lstm: bool, steps: usize) -> Read<()> {
        self.node.refuse(&["input_forget"])?;
        let usual: &[&str] = if is_lstm { &["Sigmoid", "Tanh", "Tanh"] } else { &["Sigmoid", "Tanh"] };
        let has_usual_gates = self
            .node
            .texts("activations")
            .iter()
            .zip(usual.iter().cycle())
            .all(|(own, usual)| own.eq_ignore_ascii_case(usual));
        let is_all = |value: Option<Value>, wanted: f64| {
            value.is_none_or(|value| value.known().is_ok_and(|array| array.values().all(|own| own == wanted)))
        };
        if has_usual_gates && is_all(self.optional(4)?, steps as f64) && is_all(self.optional(7)?, 0.0) {
            return Ok(());
        }
        Err("only the usual activations are supported, with no peepholes and on sequences of full length".into())
    }

    /// One direction's weights for the input and for the hidden state.
    fn direction_weights(&mut self, direction: usize, joins_biases: bool) -> Read<[Weights; 2]> {
        let [fed, kept] = [self.value(1)?, self.value(2)?];
        let biases = self.optional(3)?;
        let sketch = self.sketch();
        let mut halves = [None, None];
        if let Some(biases) = biases {
            let both = sketch.element_of(&biases, 0, direction)?;
            let own = sketch.split(&both, 0, &[both.elements() / 2; 2])?;
            halves = if joins_biases {
                [Some(sketch.binary(BinaryKind::Add, &own[0], &own[1])?), None]
            } else {
                [Some(own[0].clone()), Some(own[1].clone())]
            };
        }
        let [first, second] = halves;
        Ok([
            Weights { matrix: sketch.element_of(&fed, 0, direction)?, bias: first },
            Weights { matrix: sketch.element_of(&kept, 0, direction)?, bias: second },
        ])
    }

    /// Every hidden state, the last one, and for an LSTM the last memory.
    pub(super) fn recurrent(&mut self) -> Read<Vec<Operand>> {
        let input = self.number(0)?;
        let is_lstm = self.node.op == "LSTM";
        let is_batch_first = self.node.flag("layout");
        let time_axis = usize::from(is_batch_first);
        let shape = input.shape();
        let (&[_, _, _], &[_, _, units]) = (&shape[..], &self.required(2)?.shape()[..]) else {
            return Err("its sequence and its weights must have 3 axes".into());
        };
        let steps = shape[time_axis];
        let batch = shape[1 - time_axis];
        self.node.check_agrees("hidden_size", &[units])?;
        self.check_is_plain(is_lstm, steps)?;
        let backwards: &[bool] = match self.node.text("direction", "forward") {
            "forward" => &[false],
            "reverse" => &[true],
            "bidirectional" => &[false, true],
            other => return Err(format!("there is no direction `{other}`")),
        };
        // Time and the batch may stay in either order.
        let axes: Vec<_> = input.axes.iter().copied().filter(|axis| *axis < 2).chain([2]).collect();
        let sequence = Operand::real(input.floats(self.sketch())?, input.axes).reordered(self.sketch(), &axes)?;
        let mut all = Vec::new();
        let mut finals = [Vec::new(), Vec::new()];
        for (direction, is_backwards) in backwards.iter().enumerate() {
            let mut first = |position: usize| match self.optional(position)? {
                Some(given) => self.sketch().element_of(&given, time_axis, direction),
                None => self.sketch().filled(DType::Float32, &[batch, units], 0.0),
            };
            let hidden = first(5)?;
            let memory = first(6)?;
            let mut cell = if is_lstm {
                RecurrentCell::Lstm { memory, bounds: Activation::NONE }
            } else {
                RecurrentCell::Gru { resets_after: self.node.flag("linear_before_reset") }
            };
            let weights = self.direction_weights(direction, is_lstm)?;
            let order = (0..steps).map(|step| if *is_backwards { steps - 1 - step } else { step });
            let mut states = self.sketch().recur(
                (&sequence.stored, sequence.place(time_axis)),
                order,
                &weights,
                &mut cell,
                &hidden,
            )?;
            finals[0].extend(states.last().cloned());
            if let RecurrentCell::Lstm { memory, .. } = cell {
                finals[1].push(memory);
            }
            if *is_backwards {
                states.reverse();
            }
            all.push(
                self.sketch()
                    .concat(&states, 0)
                    .and_then(|joined| self.sketch().reshape(&joined, &[steps, batch, units]))?,
            );
        }
        // They are stored by direction, then time, then batch.
        let orders = if is_batch_first { [vec![2, 1, 0, 3], vec![1, 0, 2]] } else { [vec![1, 0, 2, 3], vec![0, 1, 2]] };
        let parts = [(&all, &orders[0]), (&finals[0], &orders[1]), (&finals[1], &orders[1])];
        let results = parts.into_iter().filter(|(parts, _)| !parts.is_empty());
        results.map(|(parts, axes)| Ok(Operand::real(self.sketch().stack(parts, 0)?, axes.clone()))).collect()
    }
}
