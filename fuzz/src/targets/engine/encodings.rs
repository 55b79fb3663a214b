//! The instructions that programs are made of, as bit patterns.
//!
//! A pattern has one or more instructions with `;` between them. Each is 16 or 32 bits, highest first, and a run of one
//! letter within a group is a field:
//!
//! | Letter | Becomes |
//! |---|---|
//! | `x` | Any bits |
//! | `s` | A number that is usually small |
//! | `r`, `d` | A register to read, and one to write |
//! | `p`, `i` | A register that holds a pointer, and one that holds an index |
//! | `f` | A float register |
//! | `A`, `B` | A register to write, which is the same throughout the pattern |
//!
//! A pattern may give an encoding that is undefined, or that the core lacks. The engines must agree on those too.

use microrig_sim::{Arch, Core, Fpu, Target};

/// Instructions of one kind. A program draws on a few families, so that each instruction often meets its like.
pub struct Family {
    pub name: &'static str,
    pub is_in: fn(Target) -> bool,
    pub patterns: &'static [&'static str],
}

pub fn families(target: Target) -> Vec<&'static Family> {
    let all = if target.arch() == Arch::Arm { THUMB } else { RISC_V };
    all.iter().filter(|family| (family.is_in)(target)).collect()
}

fn has_thumb2(target: Target) -> bool {
    !target.is_armv6m()
}

fn has_dsp(target: Target) -> bool {
    has_thumb2(target) && target.core != Core::CortexM3
}

fn has_fpu(target: Target) -> bool {
    target.fpu != Fpu::None
}

fn has_doubles(target: Target) -> bool {
    target.fpu == Fpu::Double
}

fn has_64_bits(target: Target) -> bool {
    target.word_bytes() == 8
}

const THUMB: &[Family] = &[
    Family {
        name: "short arithmetic",
        is_in: |_| true,
        patterns: &[
            "000 xx xxxxx rrr ddd",
            "00011 xx rrr rrr ddd",
            "001 xx ddd ssssssss",
            "010000 xxxx rrr ddd",
            "010000 xxxx rrr ddd",
            "010001 0x 0 rrrr ddd",
            "010001 10 x rrrr 0xx",
            "1011 x010 xx rrr ddd",
            "1010 x ddd ssssssss",
        ],
    },
    Family {
        name: "short transfers",
        is_in: |_| true,
        patterns: &[
            "0101 xxx iii ppp ddd",
            "011 xx sssss ppp ddd",
            "1000 x sssss ppp ddd",
            "1100 x ppp xxxx 0000",
            "01001 ddd ssssssss",
            "0011 x ppp 000 sss 00",
            "0011 x iii 00000 sss",
            "011 xx sssss 000 ddd; 011 xx sssss 000 ddd; 011 xx sssss 000 ddd",
        ],
    },
    Family {
        name: "the stack",
        is_in: |_| true,
        patterns: &[
            "1011 x10 0 xxxx 0000",
            "1011 010 x xxxx 0000; 1011 110 0 xxxx 0000",
            "1011 010 1 0001 0000; 1011 110 1 0001 0000",
            "1011 0000 x sssssss",
            "1001 x ddd ssssssss",
            "010001 10 0 1101 AAA; 0011 x AAA 000 sssss; 010001 10 1 0 AAA 101",
            "010001 00 1 iiii 101",
        ],
    },
    Family {
        name: "system",
        is_in: |_| true,
        patterns: &[
            "1111 0011 1110 1111 1000 dddd 0000 0000",
            "1111 0011 1000 rrrr 1000 xx00 0000 0000",
            "1111 0011 1011 1111 1000 1111 01xx 1111",
            "1011 1111 0xxx 0000",
            "010001 11 x 1110 000",
            "010001 11 x rrrr 000",
            "1010 0 AAA 00000 sss; 010001 10 1 0 AAA 111",
            "xxxx xxxx xxxx xxxx",
            "111x 1xxx xxxx xxxx xxxx xxxx xxxx xxxx",
        ],
    },
    Family {
        name: "arithmetic",
        is_in: has_thumb2,
        patterns: &[
            "11110 x 0 0 0xx x rrrr 0 xxx dddd xxxxxxxx",
            "11110 x 0 xxxx x rrrr 0 xxx dddd xxxxxxxx",
            "11110 x 0 1 x0x 1 rrrr 0 xxx 1111 xxxxxxxx",
            "11101 01 0 0xx x rrrr 0 xxx dddd xx xx rrrr",
            "11101 01 1 01x x rrrr 0 xxx dddd xx xx rrrr",
            "11101 01 xxxx x rrrr 0 sss dddd ss xx rrrr",
            "11101 01 001x x 1111 0 sss dddd ss xx rrrr",
            "11111 010 0 xx x rrrr 1111 dddd 0000 rrrr",
            "11110 x 10 x100 xxxx 0 xxx dddd xxxxxxxx",
            "11110 x 10 x0x0 rrrr 0 xxx dddd xxxxxxxx",
            "11110 0 11 xxx0 rrrr 0 sss dddd xx 0 xxxxx",
            "11111 010 10x1 AAAA 1111 dddd 10xx AAAA",
        ],
    },
    Family {
        name: "multiplies",
        is_in: has_thumb2,
        patterns: &[
            "11111 0110 000 rrrr rrrr dddd 000x rrrr",
            "11111 0111 xx0 rrrr dddd dddd 0000 rrrr",
            "11111 0111 xx0 rrrr AAAA BBBB 0000 rrrr; 11111 0111 1x0 rrrr AAAA BBBB 0000 rrrr",
            "11111 0111 0x1 rrrr 1111 dddd 1111 rrrr",
        ],
    },
    Family {
        name: "transfers",
        is_in: has_thumb2,
        patterns: &[
            "11111 00 0 1 xx x pppp dddd 000000 ssssss",
            "11111 00 x 1 0x 1 pppp dddd 000000 ssssss",
            "11111 00 0 0 xx x pppp dddd 1 xxx 000 sssss",
            "11111 00 0 0 xx x pppp dddd 000000 xx iiii",
            "11111 00 x x xx 1 1111 dddd 000000 ssssss",
            "11101 00 xx 1 xx pppp dddd dddd 0000 ssss",
            "11101 00 xx 0 xx pppp 0000 00xx xxxx 0000",
            "11101 000 010 x pppp dddd dddd 0000 ssss",
            "11101 000 1101 1111 1111 0000 000x iiii; 0000 00ss 0000 00ss",
        ],
    },
    Family {
        name: "IT blocks",
        is_in: has_thumb2,
        patterns: &[
            "1011 1111 xxxx xxxx",
            "010000 1010 rrr rrr; 1011 1111 xxxx xx10",
            // A count's lowest bits make the condition change from pass to pass.
            "00110 AAA 00000001; 00000 1111x AAA BBB; 1011 1111 00xx xx10",
            "00110 AAA 00000001; 00000 11111 AAA BBB; 1011 1111 000x 1000; 011 xx sssss ppp ddd",
        ],
    },
    Family {
        name: "DSP",
        is_in: has_dsp,
        patterns: &[
            "11111 0110 xxx rrrr rrrr dddd 000x rrrr",
            "11111 0110 xxx rrrr 1111 dddd 00xx rrrr",
            "11111 0111 10x rrrr dddd dddd 1xxx rrrr",
            "11111 0111 110 rrrr dddd dddd 0110 rrrr",
            "11111 010 1 xxx rrrr 1111 dddd 0xxx rrrr",
            "11111 010 10x0 rrrr 1111 dddd 10xx rrrr",
            "11111 010 0 xxx rrrr 1111 dddd 10xx rrrr",
            "11101 01 0110 0 rrrr 0 xxx dddd xx x0 rrrr",
            "11110 0 11 x010 rrrr 0000 dddd 0000 xxxx",
        ],
    },
    Family {
        name: "dot products",
        is_in: has_dsp,
        patterns: &[
            "11111 010 001x 1111 1111 AAAA 10xx rrrr; 11111 0110 010 AAAA BBBB BBBB 0000 rrrr",
            "11111 010 001x rrrr 1111 AAAA 10xx rrrr; 11111 0110 010 rrrr rrrr dddd 0000 AAAA",
            "11111 00 0 0 10 1 pppp AAAA 1011 0000 0100; 11111 010 0010 1111 1111 AAAA 100x AAAA; \
             11111 0110 010 AAAA BBBB BBBB 0000 rrrr; 11111 0110 010 rrrr BBBB BBBB 0000 AAAA",
            "11111 010 001x 1111 1111 AAAA 100x rrrr; 11111 010 001x 1111 1111 BBBB 100x rrrr; \
             11101 01 0110 0 AAAA 0 100 BBBB 00 x0 BBBB; 11111 0110 010 BBBB rrrr dddd 0000 rrrr",
        ],
    },
    Family {
        name: "float arithmetic",
        is_in: has_fpu,
        patterns: &[
            "1110 1110 0 x xx ffff ffff 1010 x x x 0 ffff",
            "1110 1110 1 0 xx ffff ffff 1010 0 x 0 0 ffff",
            "1110 1110 1 x 11 xxxx ffff 1010 x 1 x 0 ffff",
            "1110 1110 1 x 11 xxxx ffff 1010 0000 xxxx",
            "1110 1110 1 0 11 0100 ffff 1010 x 1 x 0 ffff; 1110 1110 1111 0001 1111 1010 0001 0000",
            "1111 1110 x 0 xx ffff ffff 1010 0 x x 0 ffff",
            "1111 1110 1 0 11 1xxx ffff 1010 x 1 x 0 ffff",
        ],
    },
    Family {
        name: "float moves",
        is_in: has_fpu,
        patterns: &[
            "1110 110 1 x x 0 x pppp ffff 101x 0000 ssss",
            "1110 110 x x 0 x x pppp ffff 101x 0000 0sss",
            "1110 110 1 x 0 0 1 1111 ffff 101x 0000 ssss",
            "1110 1110 00x x ffff dddd 101x x001 0000",
            "1110 1100 010 x dddd dddd 101x 00x1 ffff",
            "1110 1110 111 x 0001 dddd 1010 0001 0000",
        ],
    },
    Family {
        name: "double arithmetic",
        is_in: has_doubles,
        patterns: &[
            "1110 1110 x 0 xx ffff ffff 1011 0 x 0 0 ffff",
            "1110 1110 1 0 11 xxxx ffff 1011 x 1 0 0 ffff",
            "1110 1110 1 0 11 0111 ffff 101x 1 1 0 0 ffff",
            "1110 1110 1 0 11 0100 ffff 1011 x 1 0 0 ffff; 1110 1110 1111 0001 1111 1010 0001 0000",
            "1111 1110 x 0 xx ffff ffff 1011 0 x 0 0 ffff",
            "1111 1110 1 0 11 1xxx ffff 1011 x 1 0 0 ffff",
        ],
    },
];

const RISC_V: &[Family] = &[
    Family {
        name: "arithmetic",
        is_in: |_| true,
        patterns: &[
            "0000000 rrrrr rrrrr xxx ddddd 0110011",
            "0100000 rrrrr rrrrr x0x ddddd 0110011",
            "xxxxxxxxxxxx rrrrr xxx ddddd 0010011",
            "0x00000 xxxxx rrrrr x01 ddddd 0010011",
            "xxxxxxxxxxxxxxxxxxxx ddddd 0x10111",
        ],
    },
    Family { name: "multiplies", is_in: |_| true, patterns: &["0000001 rrrrr rrrrr xxx ddddd 0110011"] },
    Family {
        name: "64-bit arithmetic",
        is_in: has_64_bits,
        patterns: &[
            "0x00000 rrrrr rrrrr x0x ddddd 0111011",
            "0000001 rrrrr rrrrr xxx ddddd 0111011",
            "xxxxxxxxxxxx rrrrr 000 ddddd 0011011",
            "0x00000 xxxxx rrrrr x01 ddddd 0011011",
            "0x0000 xxxxxx rrrrr x01 ddddd 0010011",
        ],
    },
    Family {
        name: "short arithmetic",
        is_in: |_| true,
        patterns: &["0xx x ddddd xxxxx 01", "100 x xx ddd xx rrr 01", "000 0 ddddd xxxxx 10", "100 x ddddd rrrrr 10"],
    },
    Family {
        name: "transfers",
        is_in: |_| true,
        patterns: &[
            "000000 ssssss ppppp xxx ddddd 0000011",
            "0000000 rrrrr ppppp 0xx sssss 0100011",
            "1111111 xxx00 ppppp xxx ddddd 0000011",
            "x1x sss ppp ss ddd 00",
            "x10 0ss 000 s0 ddd 00; x10 0ss 000 s0 ddd 00; x10 0ss 000 s0 ddd 00",
            "000 0 ppppp sss00 01",
            "0000000 iiiii ppppp 000 AAAAA 0110011; 0000000 sssss AAAAA xxx ddddd 0000011",
        ],
    },
    Family {
        name: "the stack",
        is_in: |_| true,
        patterns: &[
            "0000000 sssss 00010 000 00010 0010011",
            "111111 xxxx00 00010 000 00010 0010011",
            "01x 0 ddddd sss00 10",
            "11x ssss00 rrrrr 10",
            "0x00000 iiiii 00010 000 00010 0110011",
        ],
    },
    Family {
        name: "system",
        is_in: |_| true,
        patterns: &[
            "0000000000 xx rrrrr xxx ddddd 1110011",
            "1x0x x000 00x0 00000 010 ddddd 1110011",
            "0000 1111 1111 00000 00x 00000 0001111",
            "000xx 00 rrrrr ppppp 010 ddddd 0101111",
            "100 x 00001 00000 10",
            "00000000000000000000 AAAAA 0010111; 0000000 ssss0 AAAAA 000 0000x 1100111",
            "0000000 sssss rrrrr 000 ddddd 1100111",
            "xxxx xxxx xxxx xx0x",
            "xxxx xxxx xxxx xxxx xxxx xxxx xxxx xx11",
        ],
    },
    Family {
        name: "float arithmetic",
        is_in: has_fpu,
        patterns: &[
            "000xx 00 fffff fffff 111 fffff 1010011",
            "fffff 00 fffff fffff 111 fffff 100xx11",
            "00xxx 00 fffff fffff xxx fffff 1010011",
            "0010x 00 fffff fffff 0xx fffff 1010011",
            "01011 00 00000 fffff xxx fffff 1010011",
            "10100 00 fffff fffff 0xx ddddd 1010011",
            "11000 00 000xx fffff xxx ddddd 1010011",
            "11010 00 000xx rrrrr 111 fffff 1010011",
        ],
    },
    Family {
        name: "float moves",
        is_in: has_fpu,
        patterns: &[
            "0000000 sss00 ppppp 01x fffff 0000111",
            "0000000 fffff ppppp 01x sss00 0100111",
            "11100 0x 00000 fffff 00x ddddd 1010011",
            "11110 0x 00000 rrrrr 000 fffff 1010011",
        ],
    },
    Family {
        name: "double arithmetic",
        is_in: has_doubles,
        patterns: &[
            "000xx 01 fffff fffff 111 fffff 1010011",
            "fffff 01 fffff fffff 111 fffff 100xx11",
            "0010x 01 fffff fffff 0xx fffff 1010011",
            "01011 01 00000 fffff 111 fffff 1010011",
            "01000 0x 0000x fffff 111 fffff 1010011",
            "10100 01 fffff fffff 0xx ddddd 1010011",
            "11000 01 000xx fffff xxx ddddd 1010011",
            "11010 01 000xx rrrrr 111 fffff 1010011",
        ],
    },
];
