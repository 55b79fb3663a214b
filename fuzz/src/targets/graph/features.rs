//! What the graphs of one batch may hold. With some things left out, the others meet far more often.

use super::operators::{GENERATORS, Generator};
use crate::support::dice::Dice;

#[derive(Clone, Copy)]
pub(super) enum Feature {
    Int8,
    Float32,
    Padding,
    Strides,
    Dilation,
    Groups,
    Batches,
    PerChannelWeights,
    Biases,
    Activations,
    Broadcasting,
    ConstantOperands,
    RepeatedOperands,
    SkipEdges,
    MoreOutputs,
    DeadLayers,
    LongRows,
    AwkwardNames,
    AwkwardScales,
    ExtremeZeroPoints,
    NonFiniteFloats,
    Uint8,
    Int16,
    OtherRoundings,
    OffsetWeights,
    MixedTypes,
    PrunedWeights,
}

pub(super) struct Features {
    /// A bit for each feature that is off.
    off: u64,
    pub generators: Vec<Generator>,
}

impl Features {
    /// Turns off each feature and each operator with a chance of one in four.
    pub fn choose(dice: &mut Dice) -> Self {
        let mut stream = dice.stream();
        let off = stream.bits() & stream.bits();
        let generators: Vec<_> = GENERATORS.iter().copied().filter(|_| stream.below(4) > 0).collect();
        Self { off, generators: if generators.is_empty() { GENERATORS.into() } else { generators } }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.off >> feature as u32 & 1 == 0
    }
}
