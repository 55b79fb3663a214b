//! SiFive's test finisher, with which a program ends its own run.

use crate::system::bus::model::{Model, Store};

/// The low half of what is written. After `FAIL`, the high half is the exit code.
const FAIL: u32 = 0x3333;
const PASS: u32 = 0x5555;
const RESET: u32 = 0x7777;

#[derive(Clone, Default)]
pub(super) struct SifiveTest {
    exit_code: Option<i32>,
}

impl Model for SifiveTest {
    fn read(&mut self, offset: u32, _: u32) -> Option<u32> {
        (offset == 0).then_some(0)
    }

    fn write(&mut self, offset: u32, store: Store) -> Option<()> {
        match (offset, store.value & 0xffff) {
            (0, PASS) => self.exit_code = Some(0),
            (0, FAIL) => self.exit_code = Some((store.value >> 16).cast_signed()),
            // A reset is not modelled, and to ignore it would leave the program waiting for one.
            (0, RESET) | (1.., _) => return None,
            (0, _) => {}
        }
        Some(())
    }

    fn take_exit_code(&mut self) -> Option<i32> {
        self.exit_code.take()
    }
}
