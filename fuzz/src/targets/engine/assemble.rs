//! Turns a program's pieces into machine code that ends with a jump to its start.

use microrig_sim::{Arch, Target};

use super::Piece;

pub struct Code {
    pub bytes: Vec<u8>,
    /// Where each piece starts, and then the last jump.
    starts: Vec<usize>,
}

impl Code {
    pub fn new(target: Target, pieces: &[Piece]) -> Self {
        let encode = if target.arch() == Arch::Arm { thumb } else { risc_v };
        let jump = Piece::Branch { condition: ALWAYS, to: 0 };
        let all = || pieces.iter().copied().chain([jump]);
        let (mut code, mut offset) = (Self { bytes: Vec::new(), starts: Vec::new() }, 0);
        for piece in all() {
            code.starts.push(offset);
            offset += instruction_bytes(target, encode(piece, 0)).len();
        }
        for piece in all() {
            let distance = match piece {
                Piece::Branch { to, .. } | Piece::Call { to } => code.offset_of(to) as i32 - code.bytes.len() as i32,
                Piece::Instruction(_) => 0,
            };
            code.bytes.extend(instruction_bytes(target, encode(piece, distance as u32)));
        }
        code
    }

    /// A number past the last piece means the last jump.
    pub fn offset_of(&self, piece: u8) -> usize {
        self.starts[usize::from(piece).min(self.starts.len() - 1)]
    }

    /// The start of the first piece after an offset. After the last comes the first.
    pub fn next_after(&self, offset: u64) -> usize {
        self.starts.iter().copied().find(|start| *start as u64 > offset).unwrap_or(0)
    }
}

/// The two or four bytes of an instruction, whose first half is the word's low one.
pub fn instruction_bytes(target: Target, word: u32) -> Vec<u8> {
    let is_long = if target.arch() == Arch::Arm { word as u16 >= 0xe800 } else { word & 3 == 3 };
    word.to_le_bytes()[..if is_long { 4 } else { 2 }].to_vec()
}

/// The low four bits of a branch's condition are an Arm condition code. On RISC-V they choose the comparison, and the
/// others its registers.
const ALWAYS: u16 = 14;

fn thumb(piece: Piece, distance: u32) -> u32 {
    let halves = distance.wrapping_sub(4) >> 1;
    match piece {
        Piece::Instruction(word) => word,
        Piece::Branch { condition, .. } if condition & 15 >= ALWAYS => 0xe000 | halves & 0x7ff,
        Piece::Branch { condition, .. } => 0xd000 | u32::from(condition & 15) << 8 | halves & 0xff,
        Piece::Call { .. } => (0xf800 | halves & 0x7ff) << 16 | 0xf000 | halves >> 11 & 0x7ff,
    }
}

fn risc_v(piece: Piece, distance: u32) -> u32 {
    let bits = |high: u32, low: u32, to: u32| (distance >> low & ((2 << (high - low)) - 1)) << to;
    let jump = bits(20, 20, 31) | bits(10, 1, 21) | bits(11, 11, 20) | bits(19, 12, 12) | 0x6f;
    match piece {
        Piece::Instruction(word) => word,
        Piece::Branch { condition, .. } if condition & 15 >= ALWAYS => jump,
        Piece::Branch { condition, .. } => {
            let comparison = [0, 1, 4, 5, 6, 7][usize::from(condition & 15) % 6];
            let [first, second] = [4, 7].map(|shift| 8 + u32::from(condition >> shift & 7));
            let reach = bits(12, 12, 31) | bits(10, 5, 25) | bits(4, 1, 8) | bits(11, 11, 7);
            reach | second << 20 | first << 15 | comparison << 12 | 0x63
        }
        Piece::Call { .. } => jump | 1 << 7,
    }
}
