//! Tensors that the model has in float16. They are held as float32, which is right for as long as they are only moved.
//! Arithmetic on constants is rounded to float16 here, and arithmetic as the model runs is refused.

use half::f16;
use microrig_runtime::DType;

use super::Layer;
use super::operand::Operand;
use super::schema::data_type;
use crate::import::Read;

const ONLY_MOVE: &str = "\
    Concat DepthToSpace Dropout Expand Flatten Gather Identity Pad Reshape Slice SpaceToDepth Split Squeeze Tile \
    Transpose Unsqueeze Where";

impl Layer<'_, '_> {
    pub(super) fn is_float16(&self, position: usize) -> bool {
        self.importer.float16.contains(self.node.input(position))
    }

    fn gives_float16(&self) -> bool {
        match self.node.op.as_str() {
            "Cast" => false,
            "DequantizeLinear" => match self.node.integer("output_dtype", data_type::UNDEFINED) {
                data_type::UNDEFINED => self.is_float16(1),
                stated => stated == data_type::FLOAT16,
            },
            "Where" => self.is_float16(1),
            _ => self.is_float16(0),
        }
    }

    /// A node's results, rounded to float16 if that is their type in the model.
    pub(super) fn rounded_to_their_type(&mut self, mut results: Vec<Operand>) -> Read<Vec<Operand>> {
        if !self.gives_float16() {
            return Ok(results);
        }
        let only_moves = ONLY_MOVE.split(' ').any(|op| op == self.node.op);
        for (result, name) in results.iter_mut().zip(&self.node.outputs).filter(|(result, _)| result.dtype.is_float()) {
            self.importer.float16.insert(name);
            if only_moves {
                continue;
            }
            let floats = result.floats(self.sketch())?;
            if !floats.is_known() {
                return Err("it computes in float16, which is not supported; export the model in float32".into());
            }
            let rounded = self.sketch().combine(&[&floats], DType::Float32, |x| f16::from_f64(x[0]).into())?;
            *result = Operand::real(rounded, result.axes.clone());
        }
        Ok(results)
    }
}
