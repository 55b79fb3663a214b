//! A stage's failure reaches the caller, after all that came before it; and a stream can be dropped at any moment.

use std::sync::Arc;

use microrig_runtime::pipeline::{StageFailure, StreamError};
use microrig_runtime::{CallError, Section};
use microrig_sim::FaultKind;

use crate::stages::{FAULTS, SPINS, number, three_stages, wired, y};
use crate::support::{assert_refused, assert_says};

#[track_caller]
fn failure<T: std::fmt::Debug>(outcome: Result<T, StreamError>) -> Arc<StageFailure> {
    let Err(StreamError::Stage(failure)) = outcome else { panic!("expected a stage's failure, got {outcome:?}") };
    failure
}

#[test]
fn a_fault_names_its_stage_and_item_and_comes_after_every_earlier_output() {
    let mut stream = three_stages().start().unwrap();
    // The first stage fails too, and perhaps sooner, but on a later item.
    for x in [1, 2, 3, FAULTS - 1, FAULTS, 6] {
        stream.push(&[("x", &number(x))]).unwrap();
    }
    let mut results: Vec<_> = stream.drain().collect();
    let found = failure(results.pop().unwrap());
    assert_eq!(Vec::from_iter(results.iter().map(|item| y(item.as_ref().unwrap()))), [3, 4, 5]);
    assert_says(&found, &["stage `twice` failed on item 3", "unmapped-access", "stages.c:4"]);
    for again in [failure(stream.read()), failure(stream.try_read()), failure(stream.push(&[("x", &number(1))]))] {
        assert!(Arc::ptr_eq(&again, &found));
    }
}

#[test]
fn of_two_stages_that_fail_on_one_item_the_first_is_named_though_it_is_slower() {
    let wires = [
        ("input.x", "dawdle.input.x"),
        ("input.x", "twice.input.x"),
        ("dawdle.output.y", "subtract.input.a"),
        ("twice.output.y", "subtract.input.b"),
        ("subtract.output.y", "output.y"),
    ];
    let mut stream = wired(&["dawdle", "twice", "subtract"], &wires).start().unwrap();
    for x in [7, FAULTS] {
        stream.push(&[("x", &number(x))]).unwrap();
    }
    assert_eq!(y(&stream.read().unwrap().unwrap()), -7);
    let found = failure(stream.read());
    assert_eq!((&*found.stage, found.item), ("dawdle", Some(1)));
}

#[test]
fn an_endless_stage_meets_its_limit_and_frees_a_waiting_writer() {
    let mut stream = three_stages().start_with(|_, builder| builder.max_instructions(50_000).open()).unwrap();
    let (written, read) = stream.write_and_read(
        |writer| (0..).try_for_each(|x| writer.push(&[("x", &number(if x == 20 { SPINS } else { x }))]).map(drop)),
        |reader| (0..).try_for_each(|x| reader.read().map(|item| assert_eq!(y(&item.unwrap()), x + 2))),
    );
    for found in [failure(written), failure(read)] {
        assert_eq!((&*found.stage, found.item), ("increment", Some(20)));
        assert!(matches!(&found.cause, CallError::Fault(fault) if fault.kind == FaultKind::InstructionLimit));
    }
}

#[test]
fn a_stage_that_cannot_start_is_named() {
    let cramped = three_stages().start_with(|stage, builder| match &*stage.name {
        "twice" => builder.section(Section::Heap, 4).open(),
        _ => builder.open(),
    });
    assert_refused(cramped, &["stage `twice` cannot start", "no room"]);
    let broken = three_stages().start_with(|_, _| panic!("no probe"));
    assert_refused(broken, &["stage `subtract` cannot start", "panicked: no probe"]);
}

#[test]
fn a_stage_that_panics_is_a_failure_and_not_a_hang() {
    let pipeline = wired(&["twice"], &[("input.x", "twice.input.x"), ("twice.output.y", "output.y")]);
    let mut stream =
        pipeline.start_with(|_, builder| builder.progress(Arc::new(|_| panic!("unplugged"))).open()).unwrap();
    stream.push(&[("x", &number(1))]).unwrap();
    assert_refused(stream.read(), &["stage `twice` failed on item 0", "unplugged"]);
}

#[test]
fn dropping_a_stream_ends_its_threads_whatever_they_are_doing() {
    let moments: [&[i32]; 5] = [&[], &[1; 8], &[1, FAULTS, 1], &[1, SPINS], &[1, SPINS - 1, SPINS]];
    for (items, reads) in moments.into_iter().flat_map(|items| [(items, 0), (items, 1)]) {
        // Each thread holds this until it ends. With no limit, only the drop can end an endless call.
        let token = Arc::new(());
        let held = token.clone();
        let open = move |_: &_, builder: microrig_runtime::SessionBuilder| {
            let _held = &held;
            builder.max_instructions(u64::MAX).open()
        };
        let mut stream = three_stages().start_with(open).unwrap();
        for x in items.iter() {
            stream.push(&[("x", &number(*x))]).unwrap();
        }
        for _ in 0..reads {
            stream.read().unwrap();
        }
        assert!(Arc::strong_count(&token) > 1);
        drop(stream);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
