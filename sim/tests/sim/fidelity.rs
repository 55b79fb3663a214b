//! Where Unicorn alone would differ from silicon.

use microrig_sim::{Board, Device, FaultKind, Register, Stop};

use crate::bench::{Bench, RAM};

const ARM: [&str; 5] = ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33"];
const RISC_V: [&str; 3] = ["rv32imc", "rv32imafc", "rv64imafdc"];

/// Runs `nop`, the code and a trap on each board, and expects a fault of this kind at the code where `runs` has a 0.
#[track_caller]
fn expect(boards: &[&str], code: &str, runs: &str, kind: FaultKind) {
    for (board, runs) in boards.iter().zip(runs.chars()) {
        let is_arm = board.starts_with("cortex") || board.starts_with("stm");
        let mut bench = Bench::new(board, &format!("nop; {code}; 9: {}", if is_arm { "bkpt" } else { "ebreak" }));
        let ram = bench.device.board().ram().start;
        bench.set(if is_arm { 0 } else { 10 }, ram).set(if is_arm { 1 } else { 11 }, ram + 1);
        match (bench.run(), runs) {
            (Stop::Trap, '1') => {}
            (Stop::Fault(fault), '0') => {
                assert_eq!(
                    (fault.kind, fault.pc, bench.instructions()),
                    (kind, bench.start + 2, 1),
                    "`{code}` on {board}"
                )
            }
            (stop, _) => panic!("`{code}` on {board}: {stop:?}"),
        }
    }
}

#[test]
fn each_arm_core_runs_exactly_its_own_instructions() {
    let cases = [
        ("muls r2, r3", "11111"),
        ("dmb", "11111"),
        ("mrs r2, primask", "11111"),
        ("yield", "11111"),
        ("cbz r2, 9f; nop", "01111"),
        ("it eq; moveq r2, r3", "01111"),
        ("sdiv r2, r2, r3", "01111"),
        ("movw r2, #1", "01111"),
        ("ssat r2, #8, r3", "01111"),
        ("clz r2, r3", "01111"),
        ("sxtb.w r8, r3", "01111"),
        ("smlal r2, r3, r4, r5", "01111"),
        ("smlad r2, r3, r4, r5", "00111"),
        ("smulbb r2, r3, r4", "00111"),
        ("smlald r2, r3, r4, r5", "00111"),
        ("umaal r2, r3, r4, r5", "00111"),
        ("sxtb16 r2, r3", "00111"),
        ("sxtab r2, r3, r4", "00111"),
        ("pkhbt r2, r3, r4", "00111"),
        ("qadd r2, r3, r4", "00111"),
        ("sadd16 r2, r3, r4", "00111"),
        ("ssat16 r2, #8, r3", "00111"),
        ("sel r2, r3, r4", "00111"),
        ("vadd.f32 s0, s1, s2", "00111"),
        ("vfma.f32 s0, s1, s2", "00111"),
        ("vldr d0, [r0]", "00111"),
        ("vmov r2, r3, d0", "00111"),
        ("vmaxnm.f32 s0, s1, s2", "00011"),
        ("vrintz.f32 s0, s1", "00011"),
        ("vadd.f64 d0, d1, d2", "00010"),
        ("vcvt.f64.f32 d0, s3", "00010"),
        ("lda r2, [r0]", "00001"),
        // Neon's VST4 and VADD, MRC from coprocessor 15, SETEND, and ADD.W to the program counter.
        (".inst.w 0xf900000f", "00000"),
        (".inst.w 0xef000800", "00000"),
        (".inst.w 0xee102f10", "00000"),
        (".inst.n 0xb658", "00000"),
        (".inst.w 0xf1000f01", "00000"),
        ("udf #0", "00000"),
        ("svc #0", "00000"),
    ];
    for (code, runs) in cases {
        expect(&ARM, code, runs, FaultKind::IllegalInstruction);
    }
    expect(&["stm32f746zg"], "vadd.f64 d0, d1, d2", "0", FaultKind::IllegalInstruction);
}

#[test]
fn each_risc_v_core_runs_exactly_its_own_instructions() {
    let cases = [
        ("mul a2, a3, a4", "111"),
        ("fence", "111"),
        ("csrw mtvec, a0", "111"),
        ("amoadd.w a2, a3, (a0)", "011"),
        ("lr.w a2, (a0)", "011"),
        ("fadd.s fa0, fa1, fa2", "011"),
        ("flw fa0, 0(a0)", "011"),
        ("frcsr a2", "011"),
        ("fadd.d fa0, fa1, fa2", "001"),
        ("fld fa0, 0(a0)", "001"),
        ("fcvt.s.d fa0, fa1", "001"),
        ("unimp", "000"),
        (".half 0", "000"),
        // C.SLLI by 32, and a reserved encoding.
        (".half 0x1602", "001"),
        (".half 0x9c54", "000"),
        ("ecall", "000"),
    ];
    for (code, runs) in cases {
        expect(&RISC_V, code, runs, FaultKind::IllegalInstruction);
    }
}

#[test]
fn a_missing_instruction_is_refused_only_when_it_runs() {
    Bench::new("cortex-m3", "b 1f; smlad r2, r3, r4, r5; 1: bkpt").finish();
    let fault = Bench::new("cortex-m3", "ldr r1, [r0]; smlad r2, r3, r4, r5; bkpt").fault();
    assert_eq!(fault.kind, FaultKind::UnmappedAccess);
}

#[test]
fn each_core_refuses_the_unaligned_accesses_that_silicon_does() {
    let arm = [
        ("ldrb r2, [r1]", "11111"),
        ("ldr r2, [r1]", "01111"),
        ("strh r2, [r1]", "01111"),
        ("ldr r2, [r0, r2]", "11111"),
        ("ldm r1!, {r2, r3}", "00000"),
        ("stm r1!, {r2, r3}", "00000"),
    ];
    for (code, runs) in &arm {
        expect(&ARM, code, runs, FaultKind::UnalignedAccess);
    }
    for code in ["ldrd r2, r3, [r1]", "strd r2, r3, [r1, #8]!", "ldrex r2, [r1]", "stmdb r1, {r2, r3}"] {
        expect(&ARM[1..], code, "0000", FaultKind::UnalignedAccess);
    }
    for code in ["vldr s0, [r1]", "vstr s0, [r1, #4]", "vldmia r1!, {s0-s3}"] {
        expect(&ARM[2..], code, "000", FaultKind::UnalignedAccess);
    }
    for (code, runs) in
        [("lb a2, 0(a1)", "1111"), ("lw a2, 0(a1)", "0001"), ("sh a2, 1(a0)", "0001"), ("lw a2, 3(a1)", "1111")]
    {
        expect(&[&RISC_V[..], &["esp32c3"]].concat(), code, runs, FaultKind::UnalignedAccess);
    }
}

#[test]
fn misalignment_is_found_however_the_pointer_was_made() {
    let cases = [
        // Only on a later pass of a loop.
        "movs r3, #3; 1: ldrd r4, r5, [r0]; add r0, r0, r2; adds r2, #1; subs r3, #1; bne 1b",
        // Loaded from memory in the same block.
        "adds r1, r0, #2; str r1, [r0]; ldr r2, [r0]; vldr s0, [r2]",
        // In an IT block.
        "adds r1, r0, #2; cmp r0, r0; itt eq; ldrdeq r4, r5, [r1]; streq r1, [r0, #64]",
        // Through an aligned block, then one that spoils the register.
        "movs r3, #2; 1: ldrd r4, r5, [r0]; b 2f; 2: adds r0, #2; subs r3, #1; bne 1b",
    ];
    for source in cases {
        let mut bench = Bench::new("cortex-m4", &format!("{source}; bkpt"));
        assert_eq!(bench.set(0, RAM).fault().kind, FaultKind::UnalignedAccess, "{source}");
        assert_eq!(bench.word(RAM + 64), 0);
    }
    // Two odd numbers make an aligned one, and a failed condition makes no access.
    let source = "adds r0, #1; movs r1, #3; b 1f; 1: add r2, r0, r1; ldrd r4, r5, [r2]; cmp r0, r0; it ne; ldrdne r4, r5, [r0]; bkpt";
    Bench::new("cortex-m4", source).set(0, RAM).finish();
}

#[test]
fn a_board_that_traps_unaligned_access_traps_it_for_literals_too() {
    let text = include_str!("../../boards/cortex-m4.toml").replace("generic = true", "unaligned_access = false");
    let board = Board::from_toml(&text, "strict").unwrap();
    Bench::on(&board, "nop; ldr.w r0, [pc, #4]; bkpt").finish();
    assert_eq!(Bench::on(&board, "nop; ldr.w r0, [pc, #6]; bkpt").fault().kind, FaultKind::UnalignedAccess);
}

#[test]
fn risc_v_min_and_max_pass_over_a_signalling_nan() {
    let source = "li a0, 0x7f800001; fmv.w.x f0, a0; li a0, 0x40000000; fmv.w.x f1, a0; \
                  fmin.s f2, f0, f1; fmax.s f3, f0, f0; fadd.s f4, f1, f1; ebreak";
    let mut bench = Bench::new("rv32imafc", source);
    bench.finish();
    let registers = [Register::Float(2), Register::Float(3), Register::Float(4), Register::FloatStatus];
    let boxed = |bits: u64| u64::MAX << 32 | bits;
    assert_eq!(
        registers.map(|register| bench.device.register(register).unwrap()),
        [boxed(0x4000_0000), boxed(0x7fc0_0000), boxed(0x4080_0000), 0x10]
    );
}

#[test]
fn the_fpu_is_off_until_start_up_code_turns_it_on() {
    let cases = [
        ("cortex-m4", "ldr r0, =0xe000ed88; mov r1, #0xf00000; str r1, [r0]; ", "vadd.f32 s0, s0, s0; bkpt", "CPACR"),
        ("rv32imafc", "li a0, 0x2000; csrs mstatus, a0; ", "fadd.s fa0, fa0, fa0; ebreak", "mstatus.FS"),
    ];
    for (board, enable, work, remedy) in cases {
        let from_reset = |source: &str| {
            let mut bench = Bench::new(board, source);
            bench.device.reset();
            bench.device.set_register(Register::Pc, bench.start).unwrap();
            bench
        };
        assert!(from_reset(work).fault().message.contains(remedy), "{board}");
        from_reset(&format!("{enable}{work}")).finish();
    }
}

#[test]
fn risc_v_code_starts_in_machine_mode() {
    let source = ".option norvc; auipc a0, 0; addi a0, a0, 16; csrw mepc, a0; mret; ebreak";
    assert_eq!(Bench::new("rv32imc", source).finish().instructions(), 4);
}

#[test]
fn a_jump_that_leaves_thumb_state_is_explained() {
    let fault = Bench::new("cortex-m4", "adr r0, 1f; bx r0; .align 2; 1: nop; bkpt").fault();
    assert!(fault.message.contains("bit 0"), "{fault:?}");
}

#[test]
fn sleeping_is_a_fault_and_not_a_return() {
    for (board, source) in
        [("cortex-m4", "wfi; bkpt"), ("cortex-m0", "wfi; bkpt"), ("cortex-m4", "wfe; bkpt"), ("rv32imc", "wfi; ebreak")]
    {
        let mut bench = Bench::new(board, source);
        let fault = bench.fault();
        assert_eq!((fault.kind, fault.pc), (FaultKind::Deadlock, bench.start), "{board}: {source}");
    }
    assert_eq!(Bench::new("cortex-m4", "sev; wfe; bkpt").finish().instructions(), 2);
}

#[test]
fn a_peripheral_that_is_not_modelled_says_so() {
    for (board, source) in [
        ("stm32l4r5zi", "ldr r0, =0x40021000; ldr r0, [r0]; bkpt"),
        ("cortex-m4", "ldr r0, =0xe0002000; str r0, [r0]; bkpt"),
        ("cortex-m0", "ldr r0, =0xe0001004; ldr r0, [r0]; bkpt"),
        ("esp32c3", "li a0, 0x60000000; sw a0, 0(a0); ebreak"),
    ] {
        assert!(Bench::new(board, source).fault().message.contains("does not model"), "{board}");
    }
    let source = "ldr r0, =0xe000e010; movs r1, #7; str r1, [r0, #4]; str r1, [r0]; b .";
    let fault = Bench::new("cortex-m4", source).fault();
    assert!(fault.message.contains("SysTick has no handler"), "{fault:?}");
}

#[test]
fn the_dwt_counts_estimated_cycles_once_it_is_enabled() {
    let measure = "ldr r0, =0xe0001000; movs r1, #1; str r1, [r0]; ldr r4, [r0, #4]; \
                   movs r1, #10; 1: subs r1, #1; bne 1b; ldr r5, [r0, #4]; subs r5, r4; bkpt";
    assert_eq!(Bench::new("cortex-m4", measure).finish().get(5), 0);
    let source = format!("ldr r0, =0xe000edfc; mov r1, #1 << 24; str r1, [r0]; {measure}");
    // The first load, the move, nine passes that branch and one that does not.
    assert_eq!(Bench::new("cortex-m4", &source).finish().get(5), 2 + 1 + 9 * 3 + 2);
}

#[test]
fn systick_counts_down_reloads_and_sets_its_flag() {
    let source = "ldr r0, =0xe000e010; movs r1, #99; str r1, [r0, #4]; str r1, [r0, #8]; movs r1, #5; str r1, [r0]; \
                  ldr r4, [r0, #8]; ldr r5, [r0, #8]; 1: adds r6, #1; ldr r1, [r0]; lsrs r1, #17; bcc 1b; ldr r7, [r0, #8]; bkpt";
    let mut bench = Bench::new("cortex-m0", source);
    bench.finish();
    // Each load and store takes 2 cycles, and each pass 7. The 15th pass reads the flag at cycle 105.
    assert_eq!([4, 5, 6, 7].map(|register| bench.get(register)), [98, 96, 15, 91]);
}

#[test]
fn risc_v_counters_follow_the_program_and_not_the_host() {
    let source = "rdinstret s0; csrr s1, mcycle; li a1, 10; 1: addi a1, a1, -1; bnez a1, 1b; csrr s2, minstret; rdcycle s3; \
                  li a1, 1000; csrw minstret, a1; nop; rdinstret s4; ebreak";
    for board in RISC_V {
        let mut bench = Bench::new(board, source);
        bench.finish();
        assert_eq!([8, 9, 18, 19, 20].map(|register| bench.get(register)), [0, 1, 23, 24 + 9 * 2, 1001], "{board}");
        assert_eq!(bench.instructions(), 29);
    }
    assert_eq!(Bench::new("rv32imc", "csrw cycle, a0; ebreak").fault().kind, FaultKind::IllegalInstruction);
}
