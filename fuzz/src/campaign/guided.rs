//! Runs a target on the bytes that a coverage-guided fuzzer gives.

use arbitrary::Unstructured;

use crate::Target;

/// How many of the bytes choose the configuration.
const CONFIGURATION_BYTES: usize = 16;

/// Makes one case from some bytes, and runs it in this process.
///
/// # Panics
///
/// If the case fails or cannot be run, since a crash is the only verdict that libFuzzer takes.
pub fn assert_passes(target: &impl Target, bytes: &[u8]) {
    let (configuration, own) = bytes.split_at(bytes.len().min(CONFIGURATION_BYTES));
    let Ok(case) = target.generate(&mut Unstructured::new(configuration), &mut Unstructured::new(own)) else { return };
    let outcomes = target.run(std::slice::from_ref(&case)).unwrap_or_else(|error| panic!("{error}"));
    if let Some(failure) = outcomes.into_iter().find_map(|outcome| outcome.failure) {
        let case = serde_json::to_string(&case).expect("a case is plain data");
        panic!("{}: {}\ncase: {case}", failure.signature, failure.message);
    }
}
