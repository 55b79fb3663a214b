//! What the graphs of one batch may hold. With some things left out, the others meet far more often.

use microrig_sim::support::Random;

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
}

impl Features {
    /// Turns off each feature with a chance of one in four.
    pub fn choose(stream: &mut Random) -> Self {
        Self { off: stream.bits() & stream.bits() }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.off >> feature as u32 & 1 == 0
    }
}
