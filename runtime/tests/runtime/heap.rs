//! The host's allocator, and a linked program's own heap.

use microrig_runtime::{Arg, Sanitize, Section};
use microrig_sim::FaultKind;

use crate::support::*;
use crate::toolchain::Build;

#[test]
fn a_linked_program_has_room_to_allocate_past_its_variables() {
    // The first is apart from the session's sections, and the others are where those would begin.
    let in_ram = "-Wl,-Tdata=0x20000000";
    for (board, place) in [("cortex-m4", ""), ("cortex-m4", in_ram), ("nrf52840", in_ram)] {
        let build = Build::gcc(board);
        let mut linker = build.linker();
        linker
            .add("heap.elf", build.output(&format!("heap.c -nostartfiles -Wl,-e,0 --specs=rdimon.specs {place}")))
            .unwrap();
        let program = linker.finish().unwrap();
        for level in [Sanitize::Off, Sanitize::Full] {
            let rig = Rig::with(&build, &program, |builder| {
                builder.fit(&program).unwrap().section(Section::Heap, 8).sanitize(level)
            });
            let out = zeros(&rig.session, "out", "uint8[1]");
            for sum in [1.0, 3.0, 6.0] {
                assert_eq!(rig.call("grow", &[Arg::output(&out), Arg::I32(40_000)]).as_i32, 0, "{board} {place}");
                assert_eq!(values(&out), [sum], "{board} {place}");
            }
        }
    }
}

#[test]
fn every_way_to_allocate_gives_a_guarded_block_that_free_takes() {
    for board in VARIED_BOARDS {
        let build = Build::gcc(board).with("-w");
        let program = build.program(&["allocators.c"]);
        let rig = Rig::with(&build, &program, |builder| builder);
        let plain = Rig::with(&build, &program, |builder| builder.sanitize(Sanitize::Off));
        for way in 0..7 {
            for rig in [&rig, &plain] {
                assert_eq!(rig.call("use", &[Arg::I32(way), Arg::I32(31)]).as_i32, 5 + 32, "{board} {way}");
            }
            assert_eq!(rig.fault("use", &[Arg::I32(way), Arg::I32(32)]).kind, FaultKind::OutOfBoundsWrite);
        }
        assert_eq!(rig.fault("stale", &[Arg::I32(0)]).kind, FaultKind::UseAfterFree);
        assert_says(&rig.fault("stale", &[Arg::I32(1)]), &["double-free", "reallocated after it was freed"]);
        rig.call("copy_of", &[Arg::input(&bytes(&rig.session, "text", b"ab\0"))]);
        let fault = rig.fault("copy_of", &[Arg::input(&bytes(&rig.session, "text", b"abc"))]);
        assert_eq!((fault.kind, fault.buffer.as_deref()), (FaultKind::OutOfBoundsRead, Some("text")));
    }
}
