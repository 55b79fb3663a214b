//! Single cases in which Unicorn alone differs from QEMU. docs/simulator.md states those that remain.

use crate::firmware::{Firmware, Way};
use crate::machines::{M4, Machine, RV64IMAFDC};
use crate::program::Program;
use crate::unequal;

/// What differs after this code, from a state of zeros.
fn differences(machine: &'static Machine, code: &'static str) -> Vec<String> {
    let firmware = Firmware::build(machine, |language| {
        vec![Program { state: vec![0; language.record_bytes()], pieces: vec![(code, code.into())] }]
    });
    unequal(&firmware.language, &firmware.run(&mut firmware.boot(Way::EverythingHot), 0), &firmware.run_on_qemu()[0])
}

#[test]
fn smlad_leaves_q_when_only_its_products_overflow() {
    let code = "movw r0, #0x8000; movt r0, #0x8000; mov r1, #-1; smlad r2, r0, r0, r1";
    assert_eq!(differences(&M4, code), [""; 0]);
}

#[test]
fn vcvt_from_fixed_point_ignores_the_rounding_mode() {
    let code = "mov r0, #3 << 22; vmsr fpscr, r0; mvn r0, #0; vmov s0, r0; vcvt.f32.u32 s0, s0, #1";
    assert_eq!(differences(&M4, code), [""; 0]);
}

#[test]
fn isb_does_not_end_an_it_block() {
    assert_eq!(differences(&M4, "cmp r0, r0; ite eq; isbeq; addne r1, #1"), [""; 0]);
}

#[test]
fn zero_times_infinity_is_invalid_even_beside_a_quiet_nan() {
    let code = "li x5, 0x7ff << 52; fmv.d.x f1, x5; li x5, 0xfff << 51; fmv.d.x f3, x5; fmadd.d f5, f1, f7, f3";
    assert_eq!(differences(&RV64IMAFDC, code), [""; 0]);
}

#[test]
fn rv64_neither_boxes_a_single_result_nor_checks_the_box_of_an_operand() {
    assert_eq!(
        differences(&RV64IMAFDC, "fadd.s f0, f2, f2; fmv.x.d x5, f0"),
        ["x5: ours 0x0, QEMU's 0xffffffff00000000"]
    );
    // f1 holds a double, which a single-precision instruction should take for a NaN.
    assert_eq!(differences(&RV64IMAFDC, "fadd.s f0, f1, f1"), ["f0: ours 0x0, QEMU's 0x7fc00000"]);
}
