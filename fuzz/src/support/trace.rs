//! What an oracle notes as it goes: a hash of the results, and the things that were exercised.

use crate::{Failure, Outcome};

/// Ends an oracle with a failure, from a signature and a formatted message, unless something holds.
macro_rules! require {
    ($holds:expr, $signature:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::Failure::new($signature, format!($($message)+)));
        }
    };
}
pub(crate) use require;

impl Failure {
    pub(crate) fn in_step(self, number: usize) -> Self {
        Self { message: format!("step {number}: {}", self.message), ..self }
    }
}

#[derive(Default)]
pub(crate) struct Trace {
    hash: u64,
    coverage: Vec<(&'static str, String)>,
}

impl Trace {
    /// Runs an oracle.
    pub fn of(oracle: impl FnOnce(&mut Self) -> Result<(), Failure>) -> Outcome {
        let mut trace = Self::default();
        let failure = oracle(&mut trace).err();
        let coverage = trace.coverage.iter().map(|(kind, name)| [*kind, ":", name].concat()).collect();
        Outcome::judged(format!("{:x}", trace.hash), coverage, failure)
    }

    pub fn number(&mut self, number: u64) {
        self.hash = (self.hash.rotate_left(23) ^ number).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        for byte in bytes.as_ref().iter() {
            self.number(u64::from(*byte));
        }
    }

    pub fn cover(&mut self, kind: &'static str, name: &str) {
        if !self.coverage.iter().any(|known| known.0 == kind && known.1 == name) {
            self.coverage.push((kind, name.into()));
        }
    }
}
