//! Exact instruction counts, the limit, and the stack's depth.

use microrig_sim::support::Random;
use microrig_sim::{Board, Counts, Device, FaultKind, Register, Stop};

use crate::bench::{Bench, RAM, assemble};

const ARM_LOOP: &str = "movs r0, #0; movs r1, #100; 1: adds r0, #3; subs r1, #1; bne 1b; bx lr";

#[test]
fn a_loop_counts_each_pass_on_every_arm_core() {
    for board in ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33", "rp2040"] {
        let mut bench = Bench::new(board, ARM_LOOP);
        assert_eq!(bench.run(), Stop::Returned, "{board}");
        assert_eq!((bench.get(0), bench.instructions()), (300, 2 + 3 * 100 + 1), "{board}");
    }
}

#[test]
fn nested_loops_count_each_pass_on_every_risc_v_core() {
    for board in ["rv32imc", "rv32imafc", "rv64imafdc"] {
        let source = "li a0, 0; li a1, 7; 1: li a2, 5; 2: addi a0, a0, 1; addi a2, a2, -1; bnez a2, 2b; \
                      addi a1, a1, -1; bnez a1, 1b; ret";
        let mut bench = Bench::new(board, source);
        assert_eq!(bench.run(), Stop::Returned, "{board}");
        assert_eq!((bench.get(10), bench.instructions()), (35, 2 + 7 * (1 + 5 * 3 + 2) + 1), "{board}");
    }
}

#[test]
fn it_and_condition_failed_instructions_count() {
    let source =
        "movs r1, #10; 1: cmp r1, #4; itte gt; addgt r0, #1; addgt r0, #1; addle r0, #100; subs r1, #1; bne 1b; bkpt";
    let mut bench = Bench::new("cortex-m4", source);
    assert_eq!((bench.finish().get(0), bench.instructions()), (6 * 2 + 4 * 100, 1 + 10 * 7));
}

#[test]
fn a_fault_in_mid_block_counts_only_what_ran_before_it() {
    let arm = "movs r0, #0; movs r1, #1; adds r1, #1; ldr r2, [r0]; adds r1, #1; adds r1, #1; bkpt";
    let riscv = "li a0, 0; li a1, 1; addi a1, a1, 1; lw a2, 0(a0); addi a1, a1, 1; addi a1, a1, 1; ebreak";
    for (board, source, register) in [("cortex-m4", arm, 1), ("cortex-m0", arm, 1), ("rv32imc", riscv, 11)] {
        let mut bench = Bench::new(board, source);
        let fault = bench.fault();
        assert_eq!((fault.kind, fault.pc), (FaultKind::UnmappedAccess, bench.start + 6), "{board}");
        assert_eq!((bench.instructions(), bench.get(register)), (3, 2), "{board}");
    }
}

#[test]
fn a_faulting_store_in_an_it_block_stops_there_and_leaves_no_it_state() {
    let source = "cmp r0, r0; itttt eq; addeq r1, #1; streq r1, [r0, #8]; addeq r1, #1; streq r1, [r2]; bkpt";
    let mut bench = Bench::new("cortex-m4", source);
    let fault = bench.set(2, RAM).fault();
    assert_eq!((fault.pc, fault.access.unwrap().address), (bench.start + 6, 8));
    assert_eq!((bench.instructions(), bench.get(1), bench.word(RAM)), (3, 1, 0));

    bench.device.write(bench.start, &assemble(bench.device.board(), "adds r0, #1; adds r0, #2; bkpt")).unwrap();
    bench.rewind();
    assert_eq!(bench.finish().get(0), 3);
}

#[test]
fn a_program_passes_with_a_limit_of_its_own_length_and_not_with_less() {
    assert_eq!(Bench::new("cortex-m4", ARM_LOOP).device.resume(303).unwrap(), Stop::Returned);
    let mut bench = Bench::new("cortex-m4", ARM_LOOP);
    assert_eq!((bench.device.resume(302).unwrap(), bench.instructions()), (Stop::Limit, 302));
}

#[test]
fn an_endless_loop_meets_the_limit() {
    for (board, source) in [("cortex-m4", "1: b 1b"), ("rv32imc", "1: j 1b")] {
        let mut bench = Bench::new(board, source);
        assert_eq!((bench.device.resume(1000).unwrap(), bench.instructions()), (Stop::Limit, 1000));
    }
}

#[test]
fn pausing_changes_no_count_even_where_a_page_splits_an_it_block() {
    let source = "movs r1, #50; b 1f; .org 1018; 1: cmp r1, #25; ittee gt; addgt r0, #1; addgt r0, #1; \
                  addle r0, #10; addle r0, #10; subs r1, #1; bne 1b; bkpt";
    let mut whole = Bench::new("cortex-m4", source);
    assert_eq!((whole.finish().get(0), whole.instructions()), (25 * 2 + 25 * 20, 2 + 50 * 8));
    let mut paused = Bench::new("cortex-m4", source);
    while paused.device.resume(7).unwrap() == Stop::Limit {}
    assert_eq!((paused.get(0), paused.device.counts()), (whole.get(0), whole.device.counts()));
}

#[test]
fn the_profile_adds_up_to_the_counts_even_after_a_fault() {
    let mut bench = Bench::new("cortex-m4", "movs r1, #9; 1: subs r1, #1; bne 1b; nop; ldr r0, [r1]; nop; bkpt");
    bench.fault();
    let profile = bench.device.take_profile();
    let runs: Vec<_> =
        profile.iter().map(|sample| (sample.address - bench.start, sample.counts.instructions)).collect();
    assert_eq!(runs, [(0, 1), (2, 9), (4, 9), (6, 1)]);
    assert_eq!(profile.iter().fold(Counts::default(), |sum, sample| sum + sample.counts), bench.device.counts());
    assert!(bench.device.take_profile().is_empty());
}

#[test]
fn the_peak_stack_includes_frames_that_are_never_touched() {
    let cases = [
        (
            "cortex-m4",
            "push {r4, lr}; sub sp, #64; bl 1f; add sp, #64; pop {r4, pc}; 1: vpush {d8}; vpop {d8}; bx lr",
            80,
        ),
        ("cortex-m0", "ldr r0, =-3000; add sp, r0; push {r1}; pop {r1}; negs r0, r0; add sp, r0; bx lr", 3004),
        ("rv32imc", "addi sp, sp, -32; li t0, -8192; add sp, sp, t0; sub sp, sp, t0; addi sp, sp, 32; ret", 8224),
    ];
    for (board, source, bytes) in cases {
        assert_eq!(Bench::new(board, source).finish().device.peak_stack_bytes(), bytes, "{board}");
    }
}

#[test]
fn the_stack_may_be_filled_exactly_but_not_passed_or_jumped() {
    Bench::new("cortex-m4", "sub sp, #0x4000; str r0, [sp]; add sp, #0x4000; bx lr").finish();
    let mut bench = Bench::new("cortex-m4", "sub sp, #0x4000; nop; push {r0}; bkpt");
    let fault = bench.fault();
    assert_eq!((fault.kind, fault.pc), (FaultKind::StackOverflow, bench.start + 6));
    // These frames land in memory that can be written, and are gone again before the block ends.
    let jumps = [
        ("cortex-m4", "movw r0, #0x7000; sub sp, sp, r0; str r0, [sp]; add sp, r0; bx lr"),
        ("rv32imc", "li t0, 0x7000; sub sp, sp, t0; sw t0, 0(sp); add sp, sp, t0; ret"),
    ];
    for (board, source) in jumps {
        assert_eq!(Bench::new(board, source).fault().kind, FaultKind::StackOverflow, "{board}");
    }
}

#[test]
fn devices_on_different_threads_agree() {
    let run = || Bench::new("cortex-m4", ARM_LOOP).finish().device.counts();
    let threads: Vec<_> = (0..4).map(|_| std::thread::spawn(run)).collect();
    for thread in threads {
        assert_eq!(thread.join().unwrap(), run());
    }
}

#[test]
fn random_bytes_as_code_never_crash_or_hang_the_host() {
    let mut random = Random::new(7);
    for board in Board::all() {
        let mut bench = Bench::on(&board, "nop");
        let mut instructions = 0;
        for _ in 0..2000 {
            let code: Vec<u8> = (0..64).map(|_| random.bits() as u8).collect();
            bench.device.write(bench.start, &code).unwrap();
            bench.rewind();
            for register in 3..13 {
                bench.set(register, board.ram().start + random.bits() % 0x4000);
            }
            let stop =
                bench.device.resume(2000).unwrap_or_else(|error| panic!("{}: {code:02x?}: {error}", board.name()));
            if let Stop::Fault(fault) = stop {
                assert_eq!(bench.device.register(Register::Pc).unwrap(), fault.pc, "{}: {code:02x?}", board.name());
            }
            instructions += bench.device.take_profile().iter().map(|sample| sample.counts.instructions).sum::<u64>();
            assert_eq!(instructions, bench.instructions(), "{}: {code:02x?}", board.name());
        }
        assert!(instructions > 1000, "{}: only {instructions} instructions ran", board.name());
    }
}

#[test]
fn a_long_loop_is_counted_exactly_up_to_a_limit_or_a_fault_in_any_pass() {
    let source = "1: adds r1, #1; ldr r2, [r0], #4; cmp r1, #0; bne 1b";
    for limit in [16_380, 16_384, 16_392, 40_000] {
        let mut bench = Bench::new("cortex-m4", source);
        assert_eq!(bench.set(0, RAM).device.resume(limit + 3).unwrap(), Stop::Limit);
        assert_eq!(
            (bench.instructions(), bench.get(1), bench.device.counts().cycles),
            (limit, limit / 4, limit / 4 * 6)
        );
    }
    let mut bench = Bench::new("cortex-m4", source);
    let end = bench.device.board().ram().range().end;
    bench.set(0, end - 40_000).fault();
    assert_eq!((bench.instructions(), bench.device.take_profile()[0].counts.instructions), (40_001, 10_001));
}
