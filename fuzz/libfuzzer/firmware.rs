//! The `firmware` target, guided by coverage.

#![no_main]

use microrig_fuzz::{FirmwareTarget, assert_passes};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| assert_passes(&FirmwareTarget, bytes));
