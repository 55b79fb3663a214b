//! The engine's traps that no guest program can show.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;
use crate::{Access, AccessKind, Board};

/// Panics in the hook of this name.
struct Panicking {
    hook: &'static str,
}

impl Panicking {
    fn enter(&self, hook: &'static str) {
        if hook == self.hook {
            resume_unwind(Box::new(hook));
        }
    }
}

impl Hooks for Panicking {
    fn block(&mut self, _: &Cpu, _: u64, _: u32) {
        self.enter("block");
    }

    fn probe(&mut self, _: &Cpu, _: u64) {
        self.enter("probe");
    }

    fn route(&mut self, _: &Cpu, _: u64, kind: AccessKind) -> Route {
        self.enter("route");
        match kind {
            AccessKind::Fetch => Route::Direct { read: false, write: false, execute: true },
            _ => Route::Checked,
        }
    }

    fn allow(&mut self, _: &Cpu, _: Access) -> bool {
        self.enter("allow");
        true
    }

    fn load(&mut self, _: &Cpu, _: u64, _: usize) -> u64 {
        self.enter("load");
        0
    }

    fn store(&mut self, _: &Cpu, _: u64, _: usize, _: u64) {
        self.enter("store");
    }
}

fn open() -> Binding {
    let mut memory = Memory::new(std::iter::once(0x1000..0x2000), &[]).unwrap();
    // ldr r1, [r0]; str r1, [r0]; bkpt
    memory.write(0x1000, &[0x01, 0x68, 0x01, 0x60, 0x00, 0xbe]).unwrap();
    let mut engine = Binding::open(Board::named("cortex-m4").unwrap().target(), &memory, 0x10_0000).unwrap();
    engine.add_probe(0x1000).unwrap();
    engine.cpu().jump(0x1000, 0);
    engine
}

#[test]
fn a_panic_in_any_hook_reaches_the_caller_and_does_not_abort() {
    for hook in ["block", "probe", "route", "allow", "load", "store"] {
        let mut engine = open();
        let panic = catch_unwind(AssertUnwindSafe(|| engine.run(&mut Panicking { hook }))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&hook));
    }
}

#[test]
fn an_engine_does_not_reserve_a_gibibyte_for_translations() {
    let (engine, mut bytes) = (open(), 0u32);
    let reading = ControlType(ControlType::TCG_BUFFER_SIZE.0 | 1 << 26 | 2 << 30);
    // SAFETY: the handle is live, and this control writes 32 bits through its argument.
    let code = unsafe { uc::uc_ctl(engine.cpu().handle, reading, &raw mut bytes) };
    assert_eq!(code, uc_error::OK);
    assert!((1 << 20..=TRANSLATION_BUFFER_BYTES).contains(&bytes), "{bytes}");
}
