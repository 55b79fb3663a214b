//! The 16-bit encodings of the C extension.

use super::{Position, branch, float_transfer, integer, jump, load_constant, offset, source, transfer};
use crate::isa::{Comparison, Decoded, Integer, Op, Shift, Source, Sum, System, field, flag, sign_extend, small};

const RA: u8 = 1;
const SP: u8 = 2;

pub(super) fn decode(code: u32, position: Position) -> Decoded {
    let bits = |high, low, to: u32| field(code, high, low) << to;
    let (rd, rs2) = (small(code, 11, 7), small(code, 6, 2));
    let (short_rs1, short_rd) = (8 + small(code, 9, 7), 8 + small(code, 4, 2));
    let unsigned = bits(12, 12, 5) | bits(6, 2, 0);
    let immediate = sign_extend(unsigned, 6);
    let in_place =
        |operation, register, second, is_word| integer(operation, register, source(register), second, is_word);
    let shift = |shift, register| {
        let fits = position.is_64 || unsigned < 32;
        in_place(Integer::Shift(shift), register, Source::Constant(unsigned.into()), false).filter(|_| fits)
    };
    let jump_relative = |link| {
        let high = bits(12, 12, 11) | bits(11, 11, 4) | bits(10, 9, 8) | bits(8, 8, 10);
        let distance = sign_extend(high | bits(7, 7, 6) | bits(6, 6, 7) | bits(5, 3, 1) | bits(2, 2, 5), 12);
        jump(Sum::constant(position.relative(distance) as i64), link)
    };
    match (code & 3, field(code, 15, 13)) {
        (0 | 2, funct3) if funct3 & 3 != 0 => load_or_store(code, position.is_64),
        (0, 0) => match bits(12, 11, 4) | bits(10, 7, 6) | bits(6, 6, 2) | bits(5, 5, 3) {
            0 => None,
            distance => integer(Integer::Add, short_rd, source(SP), Source::Constant(distance.into()), false),
        },
        (1, 0) => in_place(Integer::Add, rd, Source::Constant(immediate), false),
        (1, 1) if !position.is_64 => jump_relative(RA),
        (1, 1) if rd != 0 => in_place(Integer::Add, rd, Source::Constant(immediate), true),
        (1, 2) => load_constant(rd, immediate),
        (1, 3) if immediate == 0 => None,
        (1, 3) if rd == SP => {
            let step = bits(12, 12, 9) | bits(6, 6, 4) | bits(5, 5, 6) | bits(4, 3, 7) | bits(2, 2, 5);
            in_place(Integer::Add, SP, Source::Constant(sign_extend(step, 10)), false)
        }
        (1, 3) => load_constant(rd, immediate << 12),
        (1, 4) => match (field(code, 11, 10), flag(code, 12), field(code, 6, 5) as usize) {
            (0, ..) => shift(Shift::Right, short_rs1),
            (1, ..) => shift(Shift::Arithmetic, short_rs1),
            (2, ..) => in_place(Integer::And, short_rs1, Source::Constant(immediate), false),
            (_, false, form) => {
                let operation = [Integer::Subtract, Integer::Xor, Integer::Or, Integer::And][form];
                in_place(operation, short_rs1, source(short_rd), false)
            }
            (_, true, form @ (0 | 1)) if position.is_64 => {
                in_place([Integer::Subtract, Integer::Add][form], short_rs1, source(short_rd), true)
            }
            _ => None,
        },
        (1, 5) => jump_relative(0),
        (1, funct3 @ (6 | 7)) => {
            let distance = bits(12, 12, 8) | bits(11, 10, 3) | bits(6, 5, 6) | bits(4, 3, 1) | bits(2, 2, 5);
            let comparison = if funct3 == 6 { Comparison::Equal } else { Comparison::NotEqual };
            branch(comparison, short_rs1, 0, position.relative(sign_extend(distance, 9)))
        }
        (2, 0) => shift(Shift::Left, rd),
        (2, 4) => match (flag(code, 12), rd, rs2) {
            (false, 0, 0) => None,
            (true, 0, 0) => Some((Op::System(System::Trap), None)),
            (false, _, 0) => jump(offset(rd, 0), 0),
            (true, _, 0) => jump(offset(rd, 0), RA),
            (false, ..) => integer(Integer::Add, rd, source(rs2), Source::Constant(0), false),
            (true, ..) => in_place(Integer::Add, rd, source(rs2), false),
        },
        _ => None,
    }
}

fn load_or_store(code: u32, is_64: bool) -> Decoded {
    let bits = |high, low, to: u32| field(code, high, low) << to;
    let (is_load, is_on_stack) = (!flag(code, 15), code & 3 == 2);
    let (bytes, is_float) = match field(code, 14, 13) {
        1 => (8, true),
        2 => (4, false),
        _ => (if is_64 { 8 } else { 4 }, !is_64),
    };
    let distance = match (is_on_stack, is_load, bytes) {
        (false, _, 4) => bits(12, 10, 3) | bits(6, 6, 2) | bits(5, 5, 6),
        (false, ..) => bits(12, 10, 3) | bits(6, 5, 6),
        (_, true, 4) => bits(12, 12, 5) | bits(6, 4, 2) | bits(3, 2, 6),
        (_, true, _) => bits(12, 12, 5) | bits(6, 5, 3) | bits(4, 2, 6),
        (_, false, 4) => bits(12, 9, 2) | bits(8, 7, 6),
        _ => bits(12, 10, 3) | bits(9, 7, 6),
    };
    let (base, register) = match (is_on_stack, is_load) {
        (false, _) => (8 + small(code, 9, 7), 8 + small(code, 4, 2)),
        (_, true) => (SP, small(code, 11, 7)),
        _ => (SP, small(code, 6, 2)),
    };
    let address = offset(base, distance.into());
    if is_float {
        float_transfer(is_load, address, register, bytes)
    } else if is_load && register == 0 {
        None
    } else {
        transfer(is_load, address, register, bytes, true)
    }
}
