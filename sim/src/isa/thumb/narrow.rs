//! The 16-bit encodings.

use super::{LR, SHIFTS, SP, based, constant, hint, relative, require, shifted, transfer_list};
use crate::board::Extension;
use crate::isa::{
    Comparison, Condition, Data, Decoded, Moved, Op, PC, Part, Product, Shifted, Source, Sum, System, Transfer, Unary,
    field, flag, sign_extend, small,
};

fn plain(register: u8) -> Shifted {
    shifted(register, 0, 0)
}

fn data(operation: Data, destination: u8, first: u8, second: Shifted, sets_flags: bool) -> Op {
    Op::Data { operation, destination: Some(destination), first: Source::Register(first), second, sets_flags }
}

fn mov(destination: u8, second: Shifted, sets_flags: bool) -> Op {
    Op::Data { operation: Data::Move, destination: Some(destination), first: Source::Constant(0), second, sets_flags }
}

fn compare(operation: Data, first: u8, second: Shifted) -> Op {
    Op::Data { operation, destination: None, first: Source::Register(first), second, sets_flags: true }
}

fn transfer(is_load: bool, address: Sum, register: u8, bytes: u8, is_signed: bool) -> Op {
    Op::Transfer(Transfer { is_load, address, moved: Moved::One { register, bytes, is_signed }, write_back: None })
}

pub(super) fn decode(code: u32, pc: u32, it_state: u8) -> Decoded {
    let (low, middle, high, upper) = (small(code, 2, 0), small(code, 5, 3), small(code, 8, 6), small(code, 10, 8));
    let (imm5, imm8, is_load) = (small(code, 10, 6), field(code, 7, 0), flag(code, 11));
    let sets_flags = it_state == 0;
    let scaled = |bytes: u8| transfer(is_load, Sum::offset(middle, (imm5 * bytes).into()), low, bytes, false);
    let op = match code >> 11 {
        kind @ 0b00000..=0b00010 => mov(low, shifted(middle, kind, imm5), sets_flags),
        0b00011 => {
            let operation = if flag(code, 9) { Data::Subtract } else { Data::Add };
            data(operation, low, middle, if flag(code, 10) { constant(high.into()) } else { plain(high) }, sets_flags)
        }
        0b00100 => mov(upper, constant(imm8), sets_flags),
        0b00101 => compare(Data::Subtract, upper, constant(imm8)),
        0b00110 => data(Data::Add, upper, upper, constant(imm8), sets_flags),
        0b00111 => data(Data::Subtract, upper, upper, constant(imm8), sets_flags),
        0b01000 if flag(code, 10) => any_registers(code, pc)?,
        0b01000 => two_registers(field(code, 9, 6), low, middle, sets_flags),
        0b01001 => transfer(true, based(PC, pc, (imm8 * 4).into()), upper, 4, false),
        0b01010 | 0b01011 => {
            let form = field(code, 11, 9) as usize;
            let bytes = [4, 2, 1, 1, 4, 2, 1, 2][form];
            transfer(form >= 3, Sum::offset(middle, 0).indexed(high, 0), low, bytes, form & 3 == 3)
        }
        0b01100 | 0b01101 => scaled(4),
        0b01110 | 0b01111 => scaled(1),
        0b10000 | 0b10001 => scaled(2),
        0b10010 | 0b10011 => transfer(is_load, Sum::offset(SP, (imm8 * 4).into()), upper, 4, false),
        0b10100 => mov(upper, constant((pc & !3).wrapping_add(imm8 * 4)), false),
        0b10101 => data(Data::Add, upper, SP, constant(imm8 * 4), false),
        0b10110 | 0b10111 => return miscellaneous(code, pc),
        0b11000 | 0b11001 => transfer_list(upper, imm8, is_load, true, true)?,
        0b11010 | 0b11011 => match small(code, 11, 8) {
            0b1110 => return None,
            0b1111 => Op::System(System::SupervisorCall),
            _ if it_state != 0 => return None,
            condition => {
                Op::Branch { condition: Condition::Flags(condition), target: relative(pc, sign_extend(code << 1, 9)) }
            }
        },
        _ => {
            let target = Sum::constant(relative(pc, sign_extend(code << 1, 12)) as i64);
            Op::Jump { target, link: None, interworks: false }
        }
    };
    Some((op, None))
}

fn two_registers(form: u32, destination: u8, source: u8, sets_flags: bool) -> Op {
    let in_place = |operation| data(operation, destination, destination, plain(source), sets_flags);
    let shift = |kind: usize| mov(destination, Shifted::ByRegister(destination, SHIFTS[kind], source), sets_flags);
    match form {
        0b0000 => in_place(Data::And),
        0b0001 => in_place(Data::Xor),
        0b0010 => shift(0),
        0b0011 => shift(1),
        0b0100 => shift(2),
        0b0101 => in_place(Data::AddWithCarry),
        0b0110 => in_place(Data::SubtractWithCarry),
        0b0111 => shift(3),
        0b1000 => compare(Data::And, destination, plain(source)),
        0b1001 => data(Data::ReverseSubtract, destination, source, constant(0), sets_flags),
        0b1010 => compare(Data::Subtract, destination, plain(source)),
        0b1011 => compare(Data::Add, destination, plain(source)),
        0b1100 => in_place(Data::Or),
        0b1101 => {
            let product = Product::Low { subtracts: false, sets_flags };
            Op::Multiply { product, destination, first: source, second: destination, addend: None }
        }
        0b1110 => in_place(Data::AndNot),
        _ => in_place(Data::MoveNot),
    }
}

/// `ADD`, `CMP` and `MOV` on any register, and `BX` and `BLX`.
fn any_registers(code: u32, pc: u32) -> Option<Op> {
    let (destination, source) = (small(code, 7, 7) << 3 | small(code, 2, 0), small(code, 6, 3));
    let (second, target) =
        if source == PC { (constant(pc), Sum::constant(pc.into())) } else { (plain(source), Sum::offset(source, 0)) };
    Some(match field(code, 9, 8) {
        0b01 => {
            require(destination != PC && source != PC)?;
            compare(Data::Subtract, destination, second)
        }
        0b11 => {
            // BXNS and BLXNS have low bits set. The security states are not modelled.
            require(field(code, 2, 0) == 0)?;
            Op::Jump { target, link: flag(code, 7).then_some(LR), interworks: true }
        }
        0b00 if destination == PC => Op::Jump { target: target.plus(pc.into()), link: None, interworks: false },
        _ if destination == PC => Op::Jump { target, link: None, interworks: false },
        0b00 => data(Data::Add, destination, destination, second, false),
        _ => mov(destination, second, false),
    })
}

fn miscellaneous(code: u32, pc: u32) -> Decoded {
    let (low, middle, list) = (small(code, 2, 0), small(code, 5, 3), field(code, 7, 0));
    let op = match field(code, 11, 8) {
        0b0000 => {
            let operation = if flag(code, 7) { Data::Subtract } else { Data::Add };
            data(operation, SP, SP, constant(field(code, 6, 0) * 4), false)
        }
        0b0001 | 0b0011 | 0b1001 | 0b1011 => {
            let comparison = if flag(code, 11) { Comparison::NotEqual } else { Comparison::Equal };
            let condition = Condition::Compare(comparison, Source::Register(low), Source::Constant(0));
            let target = relative(pc, (field(code, 9, 9) << 6 | field(code, 7, 3) << 1).into());
            return Some((Op::Branch { condition, target }, Some(Extension::Thumb2)));
        }
        0b0010 => {
            let part = if flag(code, 6) { Part::Byte } else { Part::Half };
            Op::Extend { part, is_signed: !flag(code, 7), destination: low, source: middle, rotation: 0, addend: None }
        }
        0b1010 => {
            let operation = match field(code, 7, 6) {
                0 => Unary::ReverseBytes,
                1 => Unary::ReverseBytesOfHalves,
                3 => Unary::ReverseSignedHalf,
                _ => return None,
            };
            Op::Unary { operation, destination: low, source: middle }
        }
        0b0100 | 0b0101 => transfer_list(SP, list | field(code, 8, 8) << LR, false, false, true)?,
        0b1100 | 0b1101 => transfer_list(SP, list | field(code, 8, 8) << PC, true, true, true)?,
        // Of this group, M-profile cores have only CPS.
        0b0110 if field(code, 7, 5) == 0b011 => Op::System(System::ChangeMasks {
            disables: flag(code, 4),
            primask: flag(code, 1),
            faultmask: flag(code, 0),
        }),
        0b1110 => Op::System(System::Trap),
        0b1111 if field(code, 3, 0) != 0 => return Some((Op::IfThen(list as u8), Some(Extension::Thumb2))),
        0b1111 => hint(field(code, 7, 4)),
        _ => return None,
    };
    Some((op, None))
}
