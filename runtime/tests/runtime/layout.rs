//! How a board's memory is divided into sections.

use microrig_runtime::{Arg, Error, Sanitize, Section, Session, SessionBuilder};
use microrig_sim::support::Random;
use microrig_sim::{Board, FaultKind};

use crate::support::{Rig, assert_refused, zeros};
use crate::toolchain::Build;

/// A part with flash away from address 0, so that all of it is free.
fn part() -> Board {
    Board::named("stm32l4r5zi").unwrap()
}

fn only(sizes: &[(Section, u64)]) -> SessionBuilder {
    let empty = Section::ALL.map(|section| (section, 0));
    empty
        .iter()
        .chain(sizes)
        .fold(Session::builder(&part()), |builder, (section, bytes)| builder.section(*section, *bytes))
}

fn shortfall(builder: SessionBuilder) -> (&'static str, u64, u64) {
    match builder.open().err() {
        Some(Error::DoesNotFit { memory, needed, available }) => (memory, needed, available),
        other => panic!("expected DoesNotFit, got {other:?}"),
    }
}

#[test]
fn every_board_has_room_in_every_section_by_default() {
    for board in Board::all() {
        let capacity = Session::open(&board).unwrap().capacity().unwrap();
        let least = (board.ram().bytes / 32).min(1024);
        assert!(Section::ALL.iter().all(|section| capacity[*section] >= least), "{}: {capacity:?}", board.name());
        assert!(capacity.ram() <= board.ram().bytes, "{}", board.name());
    }
}

#[test]
fn sizes_that_are_set_are_kept_and_the_rest_share_what_is_left() {
    let mut random = Random::new(1);
    for _ in 0..40 {
        let mut asked = Vec::new();
        for section in Section::ALL {
            let unit = if section == Section::Stack { 8 } else { 1 };
            asked.extend((random.below(2) == 0).then_some((section, random.below(3000) as u64 * unit)));
        }
        let builder =
            asked.iter().fold(Session::builder(&part()), |builder, (section, bytes)| builder.section(*section, *bytes));
        let capacity = builder.open().unwrap().capacity().unwrap();
        assert!(asked.iter().all(|(section, bytes)| capacity[*section] == *bytes), "{asked:?} gave {capacity:?}");
        assert!(capacity.ram() <= part().ram().bytes, "{asked:?} gave {capacity:?}");
    }
}

#[test]
fn ram_can_be_filled_to_its_last_byte_and_no_further() {
    let ram = part().ram().bytes;
    for sanitize in [Sanitize::Off, Sanitize::Full] {
        let session = only(&[(Section::Stack, 1024), (Section::Heap, ram - 1024)]).sanitize(sanitize).open().unwrap();
        let _all = zeros(&session, "all", &format!("uint8[{}]", ram - 1024));
        assert_refused(session.tensor("more", &"uint8[1]".parse().unwrap()), &["heap", "no room for 1 "]);
    }
    assert_eq!(shortfall(only(&[(Section::Stack, 1024), (Section::Heap, ram - 1023)])), ("RAM", ram + 1, ram));
}

#[test]
fn flash_holds_code_constants_and_the_initial_values_of_data() {
    let flash = part().flash().bytes;
    let with_data = |bytes| only(&[(Section::Text, 64), (Section::Rodata, flash - 128), (Section::Data, bytes)]);
    assert_eq!(with_data(64).open().unwrap().capacity().unwrap().flash(), flash);
    assert_eq!(shortfall(with_data(65)), ("flash", flash + 1, flash));
    assert_refused(with_data(1064).open(), &["flash", "1,000 too few"]);
}

#[test]
fn absurd_sizes_do_not_fit() {
    for section in Section::ALL {
        assert_eq!(shortfall(only(&[(Section::Text, 3), (Section::Bss, 3), (section, u64::MAX)])).1, u64::MAX);
    }
}

#[test]
fn a_fitted_session_holds_its_program_once() {
    let build = Build::gcc("nrf52840");
    let program = build.program(&["kernels.c"]);
    let rig = Rig::with(&build, &program, |builder| builder.fit(&program).unwrap());
    assert_eq!(rig.call("count", &[]).as_i32, 101);
    let used = rig.session.used().unwrap();
    assert!(matches!(rig.session.load(&program), Err(Error::OutOfMemory { section: Section::Text, .. })));
    assert_eq!(rig.session.used().unwrap(), used);
}

#[test]
fn the_reported_stack_is_enough_and_less_is_not() {
    for build in [Build::gcc("cortex-m4"), Build::gcc("rv32imc")] {
        let program = build.program(&["kernels.c"]);
        for (function, arguments) in [("descend", vec![Arg::I32(5)]), ("tenth", vec![Arg::I32(1); 10])] {
            let with_stack = |bytes| Rig::with(&build, &program, |builder| builder.section(Section::Stack, bytes));
            let peak = with_stack(4096).call(function, &arguments).peak[Section::Stack];
            assert_eq!(with_stack(peak).call(function, &arguments).peak[Section::Stack], peak);
            let less = peak - if build.is_arm() { 8 } else { 16 };
            assert_eq!(with_stack(less).fault(function, &arguments).kind, FaultKind::StackOverflow);
        }
    }
}
