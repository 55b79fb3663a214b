//! Comparisons, logic and choices, all as two of the graph's operators.

use microrig_runtime::DType;

use super::{FLOAT, Sketch, Value};
use crate::graph::{Element, Op, Relation};
use crate::import::Read;

const BOOL: Element = Element::plain(DType::Bool);

impl Sketch {
    fn compare(&mut self, relation: Relation, a: &Value, b: &Value) -> Read<Value> {
        let mut plain =
            |value: &Value| if value.quantization.is_some() { self.convert(value, FLOAT) } else { Ok(value.clone()) };
        let a = plain(a)?;
        let b = plain(b)?;
        self.apply(Op::Compare(relation), &[&a, &b], BOOL)
    }

    fn select(&mut self, flags: &Value, a: &Value, b: &Value) -> Read<Value> {
        let element = if a.element() == b.element() { a.element() } else { FLOAT };
        let a = self.convert(a, element.clone())?;
        let b = self.convert(b, element.clone())?;
        self.apply(Op::Select, &[flags, &a, &b], element)
    }

    /// One of these operators, by its name in ONNX. Quantized operands are taken as the real numbers that they stand for.
    pub fn logic(&mut self, name: &str, operands: &[Value]) -> Read<Value> {
        let [no, yes] = [self.filled(DType::Bool, &[], 0.0)?, self.filled(DType::Bool, &[], 1.0)?];
        match (name, operands) {
            ("Less", [a, b]) | ("Greater", [b, a]) => self.compare(Relation::Less, a, b),
            ("LessOrEqual", [a, b]) | ("GreaterOrEqual", [b, a]) => self.compare(Relation::LessOrEqual, a, b),
            ("Equal", [a, b]) => self.compare(Relation::Equal, a, b),
            ("NotEqual", _) => self.logic("Equal", operands).and_then(|equal| self.select(&equal, &no, &yes)),
            ("Not", [a]) => self.select(a, &no, &yes),
            ("And", [a, b]) => self.select(a, b, &no),
            ("Or", [a, b]) => self.select(a, &yes, b),
            ("Where", [flags, a, b]) => self.select(flags, a, b),
            _ => Err(format!("it cannot take {} operands", operands.len())),
        }
    }
}
