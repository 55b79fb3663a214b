//! The numbers at which arithmetic is most likely to go wrong.

use super::Random;

/// Values that random machine code is tested on. Findings store the seed, so what it gives is released.
pub trait Awkward {
    /// An integer of this many bits. Most are small, or have lanes at which arithmetic overflows.
    fn integer(&mut self, bits: u32) -> u64;

    /// Zeros, subnormals, infinities and both kinds of NaN are common, as are ties and the limits of conversions.
    fn float(&mut self, exponent_bits: u32, fraction_bits: u32) -> u64;

    /// The bits of a `float`.
    fn single(&mut self) -> u64 {
        self.float(8, 23)
    }

    /// The bits of a `double`.
    fn double(&mut self) -> u64 {
        self.float(11, 52)
    }
}

impl Awkward for Random {
    fn integer(&mut self, bits: u32) -> u64 {
        let value = match self.below(6) {
            0 => self.below(70) as u64,
            1 => !(self.below(70) as u64),
            2 | 3 => {
                let lane = (8 << self.below(4)).min(bits);
                let (sign, ones) = (1 << (lane - 1), u64::MAX >> (64 - lane));
                (0..bits / lane).fold(0, |value, at| value | self.pick(&[0, 1, sign - 1, sign, ones]) << (at * lane))
            }
            _ => self.bits(),
        };
        value & u64::MAX >> (64 - bits)
    }

    fn float(&mut self, exponent_bits: u32, fraction_bits: u32) -> u64 {
        let (top, ones) = ((1 << exponent_bits) - 1, (1 << fraction_bits) - 1);
        let bias = top / 2;
        let exponent = match self.below(10) {
            0 => 0,
            1 => top,
            2 => self.pick(&[1, 2, bias / 2, top - 1]),
            3 => bias + self.pick(&[15, 16, 23, 30, 31, 32, 62, 63, 64]),
            4 => bias - self.pick(&[14, 15, 24, 25, 126, 127]),
            5 => self.bits() & top,
            _ => bias - 3 + self.below(8) as u64,
        };
        let (any, leading) = (self.bits() & ones, self.bits() & 7 << (fraction_bits - 3));
        let fraction = self.pick(&[0, 1, ones, leading, any, any]);
        ((self.bits() & 1) << exponent_bits | exponent) << fraction_bits | fraction
    }
}
