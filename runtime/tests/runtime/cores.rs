//! Calls on several cores: results, counts, schedules, and the faults of one core.

use std::collections::BTreeSet;

use microrig_runtime::{Abi, Arg, Array, DType, Sanitize, Section, Session, SessionBuilder};
use microrig_sim::support::Random;
use microrig_sim::{Board, FaultKind};

use crate::support::*;
use crate::toolchain::Build;

pub const SOURCE: &str = "cores.c";
pub const TEAMS: [(&str, u32); 3] = [("rp2040", 2), ("rv32-cluster", 3), ("rv32-cluster", 8)];

pub fn team_on(build: &Build, cores: u32, change: impl FnOnce(SessionBuilder) -> SessionBuilder) -> Rig {
    Rig::with(build, &build.program(&[SOURCE]), |builder| change(builder.cores(cores).section(Section::Stack, 8192)))
}

pub fn team(board: &str, cores: u32, schedule: u64) -> Rig {
    team_on(&Build::gcc(board), cores, |builder| builder.schedule(schedule))
}

/// Every core works, and sees its own number.
#[track_caller]
pub fn assert_works(rig: &Rig, cores: u32) {
    let input: Vec<u8> = (3..40).collect();
    let (x, y) = (bytes(&rig.session, "x", &input), zeros(&rig.session, "y", "uint8[37]"));
    assert_eq!(rig.call("interleaved", &[Arg::in_out(&x), Arg::output(&y), Arg::I32(37)]).as_i32, 100 * cores as i32);
    assert_eq!(values(&y), Vec::from_iter((6..43).map(f64::from)));
}

/// Three rows of negative numbers, and their maxima on every core.
pub fn row_maxima(rig: &Rig, cores: u32, skipped: i32) -> (Vec<Arg>, Vec<f64>) {
    let (mut random, cores) = (Random::new(cores.into()), cores as usize);
    let input: Vec<_> = (0..3 * cores).map(|_| -1 - random.below(1000) as i32).collect();
    let maxima = input.chunks(cores).flat_map(|row| vec![f64::from(*row.iter().max().unwrap()); cores]).collect();
    let x = rig.session.tensor_from("x", &Array::from_values(DType::Int32, &[3 * cores], input).unwrap()).unwrap();
    let y = rig.session.tensor("y", x.tensor_type()).unwrap();
    (vec![Arg::In(x), Arg::Out(y), Arg::I32(3), Arg::I32(skipped)], maxima)
}

#[test]
fn a_reduction_in_a_loop_gives_every_core_the_maximum_of_negatives_on_1_to_8_cores() {
    for (board, cores) in (1..=8).map(|cores| ("rv32-cluster", cores)).chain([("rp2040", 1), ("rp2040", 2)]) {
        for sanitize in [Sanitize::Off, Sanitize::Full] {
            let rig = team_on(&Build::gcc(board), cores, |builder| builder.sanitize(sanitize));
            let (arguments, maxima) = row_maxima(&rig, cores, 0);
            rig.call("row_maxima", &arguments);
            let Arg::Out(y) = &arguments[1] else { panic!() };
            assert_eq!(values(y), maxima, "{board}, {cores} cores");
            assert_works(&rig, cores);
        }
    }
}

#[test]
fn a_packed_call_gives_the_first_cores_result_and_any_cores_error() {
    for (board, cores) in TEAMS {
        let rig = team(board, cores, 0);
        let y = zeros(&rig.session, "y", &format!("uint8[{cores}]"));
        let call = |culprit| rig.attempt(Abi::Packed, "packed", &[Arg::output(&y), Arg::I32(culprit)]);
        let fault = fault_of(call(1));
        assert_eq!((fault.core, &*fault.message), (Some(1), "`packed` returned -1: bad luck"));
        assert_eq!(call(-1).unwrap().as_i32, 50);
        assert_eq!(values(&y), Vec::from_iter((10..10 + cores).map(f64::from)));
    }
}

#[test]
fn a_seed_fixes_the_run_and_other_seeds_give_others() {
    for (board, cores) in TEAMS {
        let total = |seed| {
            let rig = team_on(&Build::gcc(board), cores, |builder| builder.sanitize(Sanitize::Off).schedule(seed));
            let [first, second] = [(); 2].map(|()| {
                let counter = zeros(&rig.session, "counter", "int32[1]");
                rig.call("increment", &[Arg::in_out(&counter), Arg::I32(200)]);
                values(&counter)[0] as u32
            });
            assert_eq!(first, second);
            first
        };
        let totals: BTreeSet<_> = (0..8).map(total).collect();
        assert!(totals.len() >= 4 && totals.first() < Some(&(200 * cores)), "{board}: {totals:?}");
        assert!(totals.contains(&total(5)));
    }
}

#[test]
fn instructions_add_up_and_cycles_follow_the_slowest_core_of_each_phase() {
    for (board, cores) in TEAMS {
        let counts = |cores, seed, name, arguments: &[i32]| {
            let arguments: Vec<_> = arguments.iter().copied().map(Arg::I32).collect();
            team(board, cores, seed).call(name, &arguments).counts.unwrap()
        };
        let (alone, shared) = (counts(1, 0, "relay", &[5000, 0]), counts(cores, 0, "relay", &[5000, 1]));
        assert!(alone.cycles > 30_000 && shared.cycles.abs_diff(alone.cycles) < 120, "{alone:?} {shared:?}");
        assert_eq!(shared, counts(cores, 1, "relay", &[5000, 1]));

        let (alone, shared) = (counts(1, 0, "meet", &[10]), counts(cores, 0, "meet", &[10]));
        assert_eq!(shared.instructions, alone.instructions * u64::from(cores));
        assert_eq!(shared.cycles, alone.cycles + 10 * (24 + 8 * u64::from(cores)));
    }
}

#[test]
fn a_fault_names_its_core_and_the_session_goes_on() {
    for (board, cores) in TEAMS {
        let (rig, last) = (team(board, cores, 0), cores - 1);
        let fault = rig.fault("overrun", &[Arg::in_out(&zeros(&rig.session, "y", "int8[8]")), Arg::I32(last as i32)]);
        assert_eq!((fault.kind, fault.core), (FaultKind::OutOfBoundsWrite, Some(last)));
        assert_eq!(fault.source, line(SOURCE, "overrun"));
        assert_says(&fault, &[&format!("= core: {last}")]);
        assert_works(&rig, cores);
    }
}

#[test]
fn no_core_can_grow_into_anothers_stack() {
    for ((board, cores), sanitize) in TEAMS.into_iter().zip([Sanitize::Off, Sanitize::Off, Sanitize::Full]) {
        let (rig, share) = (team_on(&Build::gcc(board), cores, |builder| builder.sanitize(sanitize)), 8192 / cores);
        let needed = rig.call("deep", &[Arg::I32(1), Arg::I32(share as i32 - 128)]).peak[Section::Stack];
        assert!((u64::from(cores * (share - 128))..=8192).contains(&needed), "{needed}");
        let fault = rig.fault("deep", &[Arg::I32(1), Arg::I32(share as i32)]);
        assert_eq!((fault.kind, fault.core), (FaultKind::StackOverflow, Some(1)), "{fault}");
    }
}

#[test]
fn the_workspace_must_hold_every_cores_blocks_though_this_schedule_kept_them_apart() {
    for ((board, cores), sanitize) in TEAMS.into_iter().zip([Sanitize::Full, Sanitize::Off, Sanitize::Full]) {
        let needed = 64 + 1000 * u64::from(cores);
        let rig = team_on(&Build::gcc(board), cores, |builder| {
            builder.sanitize(sanitize).section(Section::Workspace, needed)
        });
        assert_eq!(rig.call("brief_blocks", &[Arg::I32(1000), Arg::I32(3)]).peak[Section::Workspace], needed);
        assert_eq!(rig.fault("brief_blocks", &[Arg::I32(1001), Arg::I32(3)]).kind, FaultKind::DoesNotFit);
    }
}

#[test]
fn a_deadlock_says_who_waits_where_and_who_has_returned() {
    let rig = team_on(&Build::gcc("rv32-cluster").with("-O0"), 4, |builder| builder);
    let fault = rig.fault("some_leave", &[Arg::I32(1)]);
    assert_eq!((fault.kind, fault.core, &fault.source), (FaultKind::Deadlock, Some(0), &line(SOURCE, "wait")));
    assert_says(
        &fault.message,
        &["cores 0 and 3 are waiting at barrier 2", "core 2 is waiting", "core 1 has returned"],
    );
    assert_eq!((fault.related[0].core, &fault.related[0].source), (Some(2), &line(SOURCE, "other wait")));
    // Cores may meet at different calls of the barrier.
    rig.call("some_leave", &[Arg::I32(-1)]);

    for (board, cores) in TEAMS {
        let rig = team_on(&Build::gcc(board), cores, |builder| builder.sanitize(Sanitize::Off));
        assert_says(&rig.fault("some_leave", &[Arg::I32(0)]), &["deadlock", "core 0 has returned"]);
        let fault = rig.fault("sleep", &[]);
        assert_eq!((fault.kind, fault.source), (FaultKind::Deadlock, line(SOURCE, "sleep")));
        assert_works(&rig, cores);
    }
}

#[test]
fn a_core_that_spins_meets_the_limit_and_the_others_are_placed() {
    for (board, cores) in TEAMS {
        let fault = team(board, cores, 0).fault("spin", &[]);
        assert_eq!((fault.kind, fault.core), (FaultKind::InstructionLimit, Some(1)));
        assert_eq!(fault.source, line(SOURCE, "spin"));
        assert_eq!(fault.related[0].source, line(SOURCE, "wait for the spinner"));
        assert!((1_999_900..=2_000_000).contains(&fault.counts.unwrap().instructions));
    }
}

#[test]
fn mhartid_is_the_cores_number() {
    let rig = team("rv32-cluster", 3, 0);
    let y = zeros(&rig.session, "y", "uint8[3]");
    rig.call("harts", &[Arg::output(&y)]);
    assert_eq!(values(&y), [0.0, 1.0, 2.0]);
}

#[test]
fn an_event_wakes_another_core() {
    for seed in 0..4 {
        assert_eq!(team("rp2040", 2, seed).call("wake", &[Arg::I32(1)]).as_i32, 1);
        assert_says(
            &team("rp2040", 2, seed).fault("wake", &[Arg::I32(0)]),
            &["core 0 is asleep", "core 1 has returned"],
        );
    }
}

#[test]
fn code_with_a_barrier_of_its_own_is_refused() {
    let build = Build::gcc("rp2040");
    let mut linker = build.linker();
    linker.add("own.o", build.snippet("void microrig_barrier(void) {} void f(void) {}")).unwrap();
    let rig = Rig::with(&build, &build.finish(linker), |builder| builder.cores(2));
    assert_refused(rig.attempt(Abi::C, "f", &[]), &["its own `microrig_barrier`"]);
}

#[test]
fn more_cores_than_the_board_has_or_none_are_refused() {
    for (board, cores, words) in [("rp2040", 3, "1 to 2"), ("cortex-m4", 2, "has 1"), ("rv32-cluster", 0, "1 to 8")] {
        assert_refused(Session::builder(&Board::named(board).unwrap()).cores(cores).open(), &[board, words]);
    }
}
