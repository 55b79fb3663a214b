//! Sums and maxima of four neighbouring channels of `int8` at once, for pools and reductions.

use microrig_runtime::DType;

use super::Machine;
use super::packed::{ADD_EVEN, ADD_ODD, BYTE, HALF, LARGER_FOUR};
use crate::Technique;
use crate::loops::{Builder, Expr, Var};
use crate::lower::Lowering;

/// The most `int8` whose sum is sure to fit in an `int16`.
const MAX_TERMS: usize = 256;

#[derive(Clone, Copy)]
pub(in crate::lower) enum Fours {
    /// Of the even channels, and of the odd.
    Sums([Var; 2]),
    Largest(Var),
}

impl Fours {
    /// Whether the step can take so many channels in fours. `terms` is the most that a sum has, or 0 for a maximum.
    pub fn suit(step: &Lowering, channels: usize, terms: usize) -> bool {
        step.tuning.machine == Machine::Dsp
            && !step.tuning.is_first_release
            && step.graph[step.node.inputs[0]].dtype() == DType::Int8
            && channels.is_multiple_of(4)
            && terms <= MAX_TERMS
    }

    /// Readies a step that does so.
    pub fn prepare(step: &mut Lowering) {
        step.uses(Technique::PooledByFours);
        step.needs.alignment = 4;
    }

    pub fn new(f: &mut Builder, adds: bool) -> Self {
        if adds {
            Self::Sums(["even", "odd"].map(|name| f.variable(name, 0.into())))
        } else {
            Self::Largest(f.variable("largest", i32::from_le_bytes([i8::MIN as u8; 4]).into()))
        }
    }

    pub fn join(self, f: &mut Builder, four: Expr) {
        match self {
            Self::Sums([even, odd]) => {
                let four = f.value("four", four);
                f.update(even, |even| ADD_EVEN.call([even, four.clone()]));
                f.update(odd, |odd| ADD_ODD.call([odd, four]));
            }
            Self::Largest(largest) => f.update(largest, |largest| LARGER_FOUR.call([largest, four])),
        }
    }

    /// Each channel's result.
    pub fn lanes(self) -> [Expr; 4] {
        std::array::from_fn(|lane| match self {
            Self::Sums(sums) => HALF.call([sums[lane % 2].into(), (lane / 2).into()]),
            Self::Largest(largest) => BYTE.call([largest.into(), lane.into()]),
        })
    }
}
