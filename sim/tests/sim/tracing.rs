//! Alignment and the stack are traced through whole blocks. Stepping checks each instruction alone, and must agree.

use microrig_sim::support::Random;
use microrig_sim::{Device, FaultKind, Register, Stop};

use crate::bench::{Bench, RAM};

const PROGRAMS: u64 = 1000;
const PROGRAM_BYTES: u64 = 256;

/// `A` and `B` are pointers, `I` is an index and `N` a small number. r7 and s0 hold the first stack pointer.
const ARM: &[&str] = &[
    "adds A, #N",
    "sub A, B, #N",
    "mov A, B",
    "add A, B, I, lsl #1",
    "sub A, B, I, lsl #2",
    "add A, I",
    "movs I, #N",
    "and I, A, #N",
    "lsls I, #1; uxtb I, I",
    "bic A, B, #N",
    "add A, sp, #N",
    "cmp r2, r3; it lo; movlo A, B",
    "cmp r2, r3; it hs; addhs A, #N",
    "ldrb r4, [A], #N",
    "str A, [r7, #64]; ldr B, [r7, #64]",
    "ldrd r4, r5, [A]",
    "ldm A!, {r4, r5}",
    "vldr s0, [A, #4]",
    "cmp r2, r3; it lo; ldrdlo r4, r5, [A]",
    "sub sp, #8 * N",
    "add sp, #4 * N",
    "push {r4, r5}",
    "sub sp, sp, I, lsl #2",
    "sub r4, sp, #16 * N; mov sp, r4",
    "mov sp, r7",
    "cmp r2, r3; it lo; sublo sp, #8 * N",
    "cmp r2, r3; it hs; addhs sp, #8 * N",
    "b 1f; 1:",
];

const RISC_V: &[&str] = &[
    "addi A, B, N",
    "mv A, B",
    "add A, B, I",
    "sub A, B, I",
    "li I, N",
    "andi I, A, N",
    "slli I, I, 1; andi I, I, 255",
    "andi A, B, -4",
    "addi A, sp, N",
    "sw A, 64(s0); lw B, 64(s0)",
    "lh a4, N(A)",
    "lw a4, 4(A)",
    "addi sp, sp, -8 * N",
    "addi sp, sp, 4 * N",
    "slli a4, I, 2; sub sp, sp, a4",
    "addi a4, sp, -16 * N; mv sp, a4",
    "andi sp, sp, -64",
    "mv sp, s0",
    "j 1f; 1:",
];

/// Each program runs its body twice, so that the second pass relies on what the first kept aligned.
fn programs(menu: &[&str], registers: [&str; 4], ending: &str) -> String {
    let mut random = Random::new(3);
    let mut source = String::new();
    for _ in 0..PROGRAMS {
        source += &format!(".balign {PROGRAM_BYTES}; 2: ");
        for _ in 0..10 {
            let line = menu[random.below(menu.len())]
                .replace('A', registers[random.below(2)])
                .replace('B', registers[random.below(2)]);
            source += &line
                .replace('I', registers[2 + random.below(2)])
                .replace('N', ["1", "2", "4", "8", "12"][random.below(5)]);
            source += "; ";
        }
        source += &format!("{ending}; ");
    }
    source
}

fn running_agrees_with_stepping(board: &str, source: &str, [first, frame, counter]: [u8; 3]) {
    let mut runner = Bench::new(board, source);
    let mut image = vec![0; (PROGRAMS * PROGRAM_BYTES) as usize];
    runner.device.read(runner.start, &mut image).unwrap();
    let mut stepper = Bench::new(board, "nop");
    let (sp, ram) = (runner.device.board().target().stack_pointer(), runner.device.board().ram().start);
    let (flash, top, mut returns) = (runner.start, ram + 0x8000, 0);
    for (index, code) in (0..).zip(image.chunks(PROGRAM_BYTES as usize)) {
        // Probes stay where they were put, and would do the tracing's work for the next program at that address.
        runner.start = flash + index * PROGRAM_BYTES;
        stepper.device.write(flash, code).unwrap();
        for bench in [&mut runner, &mut stepper] {
            bench.rewind();
            bench.set(first, ram + 0x2000).set(first + 1, ram + 0x3000).set(first + 2, 4).set(first + 3, 8);
            bench.set(frame, top).set(counter, 2);
        }
        let (mut lowest, mut highest) = (top, top);
        let stepped = loop {
            let stop = stepper.device.step().unwrap();
            (lowest, highest) = (lowest.min(stepper.get(sp)), highest.max(stepper.get(sp)));
            if stop != Stop::Breakpoint {
                break stop;
            }
        };
        match (runner.run(), stepped) {
            (Stop::Returned, Stop::Returned) => {
                // Only a fall of the stack pointer is sure to be seen, so a peak above the first one is not compared.
                if highest == top {
                    assert_eq!(runner.device.peak_stack_bytes(), top - lowest, "program {index} on {board}");
                }
                returns += 1;
            }
            (Stop::Fault(ran), Stop::Fault(stepped)) => {
                assert_eq!((ran.kind, ran.access), (FaultKind::UnalignedAccess, stepped.access), "program {index}");
                assert_eq!(ran.pc - runner.start, stepped.pc - flash, "program {index} on {board}");
            }
            stops => panic!("program {index} on {board}: {stops:?}"),
        }
    }
    assert!((PROGRAMS / 10..PROGRAMS * 9 / 10).contains(&returns), "{returns} programs returned");
}

#[test]
fn random_pointer_arithmetic_on_arm() {
    let source = programs(ARM, ["r0", "r1", "r2", "r3"], "subs r6, #1; bne 2b; mov sp, r7; bx lr");
    running_agrees_with_stepping("cortex-m4", &source, [0, 7, 6]);
}

#[test]
fn random_pointer_arithmetic_on_risc_v() {
    let source = programs(RISC_V, ["a0", "a1", "a2", "a3"], "addi s1, s1, -1; bnez s1, 2b; mv sp, s0; ret");
    running_agrees_with_stepping("rv32imc", &source, [10, 8, 9]);
}

#[test]
fn a_frame_made_by_replacing_the_stack_pointer_is_measured_and_bounded() {
    let frame = |bytes| format!("mov r7, sp; sub r0, sp, #{bytes}; mov sp, r0; push {{r0}}; mov sp, r7; bx lr");
    assert_eq!(Bench::new("cortex-m4", &frame(256)).finish().device.peak_stack_bytes(), 260);
    assert_eq!(Bench::new("cortex-m4", &frame(0x7000)).fault().kind, FaultKind::StackOverflow);
}

#[test]
fn start_up_code_that_sets_the_stack_pointer_has_used_no_stack() {
    let source = "add sp, sp, a0; ebreak; .org 16; j 1f; 1: li sp, 0x40007ff0; addi sp, sp, -16; j 1f; 1: ebreak";
    let mut bench = Bench::new("rv32imc", source);
    // The run before the reset ends with a computed stack pointer that has not been read.
    bench.finish().device.reset();
    bench.device.set_register(Register::Pc, bench.start + 16).unwrap();
    assert_eq!(bench.finish().device.peak_stack_bytes(), 16);
}

#[test]
fn an_arm_stack_pointer_that_is_not_a_multiple_of_4_is_a_fault() {
    for source in ["sub sp, #2; strh r0, [sp]; add sp, #2; bx lr", "adds r0, #2; mov sp, r0; bx lr"] {
        let fault = Bench::new("cortex-m4", source).set(0, RAM + 0x7000).fault();
        assert_eq!(fault.kind, FaultKind::UnalignedAccess, "{source}");
    }
}
