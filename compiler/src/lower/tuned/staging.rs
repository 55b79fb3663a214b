//! Staging: constants that a step reads over and over are copied from slow flash to RAM when it starts.

use microrig_runtime::Array;

use super::Allowance;
use crate::Technique;
use crate::loops::Buffer;
use crate::lower::Lowering;

/// A copy costs about two reads, so with fewer it gains too little.
const MIN_READS: usize = 6;
/// A smaller constant is not worth a call.
const MIN_BYTES: usize = 32;

impl Lowering<'_> {
    /// Adds a constant that is read through so many times, and gives the buffer to read it from.
    pub(super) fn reread(&mut self, name: &'static str, value: Array, reads: usize) -> Buffer {
        let tensor_type = value.tensor_type().clone();
        let [elements, bytes] = [tensor_type.elements(), tensor_type.bytes()];
        let stored = self.constant(name, value);
        // A cache must hold the step's other constants too.
        let gains = reads >= MIN_READS && bytes >= MIN_BYTES.max(self.tuning.flash_cache / 2);
        if !gains || self.setting.allowance != Allowance::Generous {
            return stored;
        }
        self.uses(Technique::StagedWeights);
        let staged = self.scratch(&format!("staged_{name}"), tensor_type.dtype, elements);
        self.f.copy((staged, 0.into()), (stored, 0.into()), elements);
        staged
    }
}
