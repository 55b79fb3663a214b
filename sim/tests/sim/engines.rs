//! Which engine runs what, and that no result depends on where either ends its blocks.

use microrig_sim::{Board, Device, Engine, FaultKind, Permission, Register, Simulator, Stop};

use crate::bench::{Bench, RAM, assemble};

fn on_engine(board: &str, engine: Engine, source: &str) -> Bench {
    Bench::with(Simulator::with_engine(&Board::named(board).unwrap(), engine).unwrap(), source)
}

fn native_share(bench: &Bench) -> f64 {
    bench.device.native_instructions() as f64 / bench.instructions() as f64
}

#[test]
fn hot_code_runs_as_host_code_and_cold_code_does_not() {
    let thumb = "1: bl 2f; subs r0, #1; bne 1b; bkpt; 2: push {r4, lr}; adds r1, r0; pop {r4, pc}";
    let risc_v = "1: jal 2f; addi a0, a0, -1; bnez a0, 1b; ebreak; 2: add a1, a1, a0; ret";
    for (board, source, counter) in [("cortex-m0", thumb, 0), ("stm32l4r5zi", thumb, 0), ("rv64imafdc", risc_v, 10)] {
        let run = |engine, passes| {
            let mut bench = on_engine(board, engine, source);
            bench.set(counter, passes).finish();
            let results = (bench.get(counter + 1), bench.device.counts(), bench.device.peak_stack_bytes());
            (native_share(&bench), (results, bench.device.take_profile()))
        };
        let [(hot, ours), (none, theirs)] = [Engine::Auto, Engine::Unicorn].map(|engine| run(engine, 1_000_000));
        assert_eq!(ours, theirs, "{board}");
        assert!(hot > 0.9 && none == 0.0, "{board}: {hot} and {none}");
        assert_eq!(run(Engine::Auto, 100).0, 0.0, "{board}");
    }
}

#[test]
fn host_code_sets_q_on_the_one_pass_that_overflows_even_if_it_was_made_while_q_was_set() {
    let source =
        "msr APSR_nzcvq, r6; mov r4, #0xf0000; bl 1f; msr APSR_nzcvq, r7; mov r4, r0; bl 1f; mrs r5, APSR; bkpt;
        1: movs r2, #0; 2: smlad r2, r1, r1, r2; subs r4, #1; bne 2b; bx lr";
    const Q: u64 = 1 << 27;
    for at_first in [0, Q] {
        for (passes, at_last) in [((1 << 24) - 1, 0), (1 << 24, Q)] {
            let mut bench = on_engine("cortex-m4", Engine::Auto, source);
            bench.set(0, passes).set(1, 0x0008_0008).set(6, at_first).set(7, 0).finish();
            assert_eq!((bench.get(2), bench.get(5) & Q), (passes << 7, at_last), "{at_first} {passes}");
            assert!(native_share(&bench) > 0.9, "{}", native_share(&bench));
        }
    }
}

#[test]
fn a_jump_to_a_constant_in_a_register_does_not_escape_the_limit() {
    // The first calls its own next instruction. The second uses up what is remembered of a jump's targets.
    let calls_next = "1: auipc t1, 0; jalr 8(t1); .rept 30; addi a0, a0, 1; .endr; j 1b";
    let spins = "la t1, 3f; j 2f; 1: la t1, 1b; 2: jr t1; 3: nop; .rept 9; la t1, 4f; j 2b; 4: nop; .endr; j 1b";
    for source in [calls_next, spins] {
        for limit in 1_000_000..1_000_004 {
            let [ours, theirs] = [Engine::Auto, Engine::Unicorn].map(|engine| {
                let mut bench = on_engine("rv32imc", engine, source);
                (bench.device.resume(limit + 20).unwrap(), bench.device.counts())
            });
            assert_eq!((&ours, &ours.0), (&theirs, &Stop::Limit), "{source}");
        }
    }
}

#[test]
fn host_code_outlives_the_same_program_loaded_again_but_no_other() {
    let mut bench = on_engine("cortex-m4", Engine::Auto, "nop");
    let (blank, start, board) = (bench.device.snapshot().unwrap(), bench.start, bench.device.board().clone());
    let mut run = |step: u32, passes, permission| {
        let code = assemble(&board, &format!("1: ldr r2, ={step}; adds r1, r2; subs r0, #1; bne 1b; bkpt"));
        bench.device.start_afresh(&blank).unwrap();
        bench.device.write(start, &code).unwrap();
        bench.device.protect(start + 2..start + 4, permission).unwrap();
        let before = bench.device.native_instructions();
        let stop = bench.set(0, passes).run();
        (stop == Stop::Trap, bench.get(1), bench.device.native_instructions() > before)
    };
    assert_eq!(run(0x123457, 1 << 20, Permission::ReadExecute), (true, 0x4570_0000, true));
    assert_eq!(run(0x123457, 2, Permission::ReadExecute), (true, 0x2468ae, true));
    assert!(run(0x123459, 1 << 20, Permission::ReadExecute).1 == 0x4590_0000, "only the literal differs");
    assert!(!run(0x123459, 2, Permission::Read).0, "only a permission differs");
}

#[test]
fn a_small_table_in_a_partly_used_page_is_read_by_host_code_and_still_bounded() {
    let source = "1: and r2, r1, #15; add r2, r2, r1, lsr #20; ldrb r3, [r0, r2]; adds r1, #1; b 1b";
    let mut bench = on_engine("cortex-m4", Engine::Auto, source);
    let table = bench.device.spare().start + 100;
    bench.device.protect(table..table + 16, Permission::Read).unwrap();
    let fault = bench.set(0, table).fault();
    assert_eq!((fault.access.unwrap().address, bench.get(1)), (table + 16, (1 << 20) + 15));
    assert!(native_share(&bench) > 0.9);
}

#[test]
fn cycles_are_the_same_across_a_page_and_one_step_at_a_time() {
    let code = "ldr r1, [r0]; ldr r2, [r0]; adds r0, #4; ldr r3, [r0]; vadd.f32 s0, s1, s2; vmul.f32 s3, s0, s0; bkpt";
    let cycles = |padding: u64, is_stepped: bool| {
        let mut bench = Bench::new("cortex-m4", &format!(".fill {padding}; {code}"));
        bench.device.set_register(Register::Pc, bench.start + padding).unwrap();
        bench.set(0, RAM);
        while is_stepped && bench.device.step().unwrap() == Stop::Breakpoint {}
        bench.finish().device.counts().cycles
    };
    // The second load pairs with the first. The third waits for its address, and the product for the sum.
    let expected = 2 + 1 + 1 + 3 + 1 + 2;
    assert_eq!(cycles(0, true), expected);
    for padding in (1008..=1024).step_by(2) {
        assert_eq!(cycles(padding, false), expected, "{padding}");
    }
}

#[test]
fn a_doubleword_may_start_a_buffer_at_any_word() {
    for engine in [Engine::Unicorn, Engine::Lockstep] {
        for offset in [4, 1020] {
            let mut bench = on_engine("cortex-m4", engine, "vldr d0, [r0]; vmov r1, r2, d0; bkpt");
            let start = bench.device.spare().start + offset;
            bench.device.write(start, &[1, 0, 0, 0, 2, 0, 0, 0]).unwrap();
            bench.device.protect(start..start + 8, Permission::Read).unwrap();
            bench.set(0, start).finish();
            assert_eq!((bench.get(1), bench.get(2)), (1, 2));
        }
    }
}

#[test]
fn the_sticky_float_flags_of_risc_v_go_back_with_a_snapshot_and_a_reset() {
    let mut bench = Bench::new("rv32imafc", "frflags a0; fsflagsi 5; ebreak");
    let snapshot = bench.device.snapshot().unwrap();
    bench.finish().device.restore(&snapshot).unwrap();
    assert_eq!(bench.finish().get(10), 0);
    bench.rewind();
    assert_eq!(bench.finish().get(10), 0);
}

#[test]
fn the_first_float_instruction_to_run_makes_the_context_even_after_one_is_skipped() {
    const HAS_CONTEXT: u64 = 1 << 2;
    let source = "cmp r0, #1; it eq; vmoveq s0, r0; vmov s1, r0; mrs r1, control; bkpt";
    assert_eq!(on_engine("cortex-m4", Engine::Unicorn, source).finish().get(1), HAS_CONTEXT);
}

#[test]
fn a_stack_limit_register_is_a_floor_and_a_tasks_stack_is_no_overflow() {
    let source = "mov r0, sp; subs r0, #16; msr msplim, r0; mrs r1, msplim; 1: push {r2}; adds r3, #1; b 1b";
    let mut bench = Bench::new("cortex-m33", source);
    assert_eq!((bench.fault().kind, bench.get(3), bench.get(1)), (FaultKind::StackOverflow, 4, RAM + 0x8000 - 16));

    let source = "msr psp, r0; movs r1, #2; msr control, r1; isb; push {r1}; pop {r2}; bkpt";
    let mut bench = Bench::new("cortex-m4", source);
    assert_eq!(bench.set(0, RAM + 0x100).finish().get(2), 2);
    assert_eq!(bench.device.peak_stack_bytes(), 0);
}

#[test]
fn a_store_into_the_straight_code_ahead_takes_effect_at_once() {
    // The store turns the `udf` into `movs r4, #7`. Host code stops short of the `udf`, and Unicorn's block does not.
    let source = "adr r0, 1f; ldr r1, =0x2407; strh r1, [r0]; nop; nop; nop; .balign 4; 1: udf #0; bkpt";
    assert_eq!(Bench::new("mps2-an386", source).finish().get(4), 7);
}
