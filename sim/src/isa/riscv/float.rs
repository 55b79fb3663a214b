//! The arithmetic of the F and D extensions.

use crate::board::Extension;
use crate::isa::{
    Arithmetic, Decoded, Fixed, Float, Function, MultiplyAdd, Op, Place, Precision, Rounding, Sign, field, flag, small,
};

pub(super) fn decode(code: u32, is_64: bool) -> Decoded {
    let precision = *[Precision::Single, Precision::Double].get(field(code, 26, 25) as usize)?;
    let (rd, rs1, rs2, funct3) = (small(code, 11, 7), small(code, 19, 15), small(code, 24, 20), small(code, 14, 12));
    let (destination, first, second) = (2 * rd, 2 * rs1, 2 * rs2);
    let rounding = match funct3 {
        0 => Some(Rounding::NearestEven),
        1 => Some(Rounding::Zero),
        2 => Some(Rounding::Down),
        3 => Some(Rounding::Up),
        4 => Some(Rounding::NearestAway),
        7 => Some(Rounding::Current),
        _ => None,
    };
    let arithmetic = |operation, rounding| Float::Arithmetic { operation, destination, first, second, rounding };
    let format = Fixed { bits: if rs2 < 2 { 32 } else { 64 }, fraction_bits: 0, is_signed: rs2 & 1 == 0 };
    let has_format = rs2 < 2 || rs2 < 4 && is_64;
    let may_move = rs2 == 0 && funct3 == 0 && (precision == Precision::Single || is_64);
    let needs = if precision == Precision::Double { Extension::Double } else { Extension::Float };
    let float = match field(code, 31, 27) as u8 {
        addend if field(code, 6, 2) != 0b10100 => {
            let form = MultiplyAdd { is_fused: true, negates_product: flag(code, 3), negates_addend: flag(code, 2) };
            Float::MultiplyAdd { form, destination, factors: [first, second], addend: 2 * addend, rounding: rounding? }
        }
        0b00000 => arithmetic(Arithmetic::Add, rounding?),
        0b00001 => arithmetic(Arithmetic::Subtract, rounding?),
        0b00010 => arithmetic(Arithmetic::Multiply, rounding?),
        0b00011 => arithmetic(Arithmetic::Divide, rounding?),
        0b00100 => {
            let sign = *[Sign::Same, Sign::Opposite, Sign::Product].get(usize::from(funct3))?;
            Float::Sign { sign, destination, first, second }
        }
        0b00101 => {
            arithmetic(*[Arithmetic::Minimum, Arithmetic::Maximum].get(usize::from(funct3))?, Rounding::NearestEven)
        }
        0b01011 if rs2 == 0 => {
            Float::Function { function: Function::SquareRoot, destination, source: first, rounding: rounding? }
        }
        // The encoding's precision is the result's, and the second source names the operand's.
        0b01000 if rs2 == u8::from(precision == Precision::Single) => {
            let float = Float::Function {
                function: Function::ChangePrecision,
                destination,
                source: first,
                rounding: rounding?,
            };
            let from = if rs2 == 1 { Precision::Double } else { Precision::Single };
            return Some((Op::Float(from, float), Some(Extension::Double)));
        }
        0b10100 if funct3 < 3 => {
            Float::Test { or_less: funct3 < 2, or_equal: funct3 != 1, destination: rd, first, second }
        }
        0b11000 if has_format => {
            Float::ToFixed { format, destination: Place::General(rd), source: first, rounding: rounding? }
        }
        0b11010 if has_format => {
            Float::FromFixed { format, destination, source: Place::General(rs1), rounding: rounding? }
        }
        0b11100 if rs2 == 0 && funct3 == 1 => Float::Inspect { destination: Some(rd) },
        0b11100 if may_move => Float::Move { to_general: true, general: (rd, None), word: first, is_lane: false },
        0b11110 if may_move => {
            Float::Move { to_general: false, general: (rs1, None), word: destination, is_lane: false }
        }
        _ => return None,
    };
    Some((Op::Float(precision, float), Some(needs)))
}
