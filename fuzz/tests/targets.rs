//! A short seeded run of each target: it finds nothing, and reaches what it is meant to.

use std::collections::BTreeSet;

use microrig_fuzz::{
    AllocatorTarget, EngineTarget, FirmwareTarget, ImportTarget, LoaderTarget, PipelineTarget, PlannerTarget,
    ScheduleTarget, SessionTarget, Target, assert_passes, case_at,
};

fn assert_clean<T: Target>(target: &T, count: u64, reached: &[&str]) {
    let cases: Vec<_> = (0..count).map(|index| case_at(target, 0, index).unwrap()).collect();
    let outcomes = target.run(&cases).unwrap();
    assert_eq!(outcomes.iter().enumerate().find(|(_, outcome)| outcome.failure.is_some()), None);
    let coverage: BTreeSet<_> = outcomes.iter().flat_map(|outcome| &outcome.coverage).map(String::as_str).collect();
    assert_eq!(Vec::from_iter(reached.iter().filter(|key| !coverage.contains(**key))), [&""; 0], "{coverage:?}");

    // A saved case gives by itself what it gave among the others.
    for (case, outcome) in cases.iter().zip(&outcomes).take(40) {
        let saved = serde_json::from_value(serde_json::to_value(case).unwrap()).unwrap();
        assert_eq!(&target.run(&[saved]).unwrap()[0], outcome);
        assert!(target.simplifications(case).iter().all(|simpler| target.size(simpler) <= target.size(case)));
    }
    // libFuzzer starts from bytes that run dry at once.
    for bytes in [&[][..], &[0; 64], &[0xff; 64]] {
        assert_passes(target, bytes);
    }
}

#[test]
fn the_allocator_matches_its_model() {
    let reached = ["allocation:exact fit", "allocation:empty", "allocation:refused", "free:double", "free:foreign"];
    assert_clean(&AllocatorTarget, 5000, &reached);
}

#[test]
fn sessions_match_their_model() {
    let reached = [
        "result:closed",
        "result:unloaded",
        "result:foreign object",
        "result:no room in heap",
        "result:no room in bss",
        "result:no room in args",
        "result:use-after-free",
        "result:instruction-limit",
        "batch:several calls",
        "board:cortex-m0",
        "board:rv64imafdc",
    ];
    assert_clean(&SessionTarget::default(), 400, &reached);
}

#[test]
fn cores_match_their_model_under_any_schedule() {
    let reached = [
        "result:success",
        "result:deadlock",
        "race in:tensor",
        "race in:variable",
        "race in:workspace",
        "race in:stack",
        "cores:1",
        "cores:8",
        "board:rp2040",
        "board:cortex-m33-x4",
    ];
    assert_clean(&ScheduleTarget, 400, &reached);
}

#[test]
fn the_native_tier_matches_unicorn() {
    let reached = [
        "native code:cortex-m0",
        "native code:cortex-m7",
        "native code:rv64imafdc",
        "native code:stm32l4r5zi",
        "stop:limit",
        "stop:breakpoint",
        "stop:watchpoint",
        "stop:unmapped-access",
        "stop:unaligned-access",
        "stop:read-only-write",
        "stop:stack-overflow",
        "stop:illegal-instruction",
    ];
    assert_clean(&EngineTarget, 4000, &reached);
}

#[test]
fn firmware_runs_the_same_however_it_is_run_and_its_readers_survive_damage() {
    let reached = [
        "board:stm32g0b1re",
        "board:rv32-virt",
        "board:stm32u575zi",
        "event:a return from a handler",
        "event:nested handlers",
        "event:a delivered fault",
        "event:sleep",
        "event:a task",
        "event:output",
        "event:idleness",
        "fault:deadlock",
        "hex:read",
        "hex:read though edited",
        "hex:refused",
        "bin:read though edited",
        "bin:refused",
        "script:passes",
        "script:fails",
        "script:refused",
        "board file:runs though edited",
        "board file:refused",
        "SVD file:runs though edited",
        "SVD file:refused",
    ];
    assert_clean(&FirmwareTarget, 1500, &reached);
}

#[test]
fn the_loader_matches_its_model_and_survives_damage() {
    let reached = [
        "generated objects:run",
        "generated objects:a duplicate symbol",
        "generated objects:an undefined symbol",
        "generated objects:a branch out of range",
        "binding:common",
        "binding:absent",
        "code file:runs",
        "code file:does not link",
        "firmware:runs",
        "module:is refused",
        "module:runs",
        "pipeline file:is refused",
        "pipeline file:runs",
    ];
    assert_clean(&LoaderTarget, 800, &reached);
}

#[test]
fn the_readers_survive_damage() {
    let reached = [
        "model:refused",
        "model:compiled and evaluated",
        "tensor file:read",
        "tensor file:refused",
        "board file:opened",
        "board file:refused",
        "C array:refused",
        "npz:read",
        "npz:refused",
        "pb:read",
        "bin:read",
        "csv:read",
        "csv:refused",
        "png:read though edited",
        "jpg:read though edited",
        "jpg:refused",
        "labels:read",
    ];
    assert_clean(&ImportTarget, 3000, &reached);
}

#[test]
fn plans_are_sound_and_the_checker_refuses_each_flaw() {
    let reached = ["an overlap", "a misaligned buffer", "a buffer past its pool", "a short block", "no flaw"]
        .map(|flaw| format!("changed plan:{flaw}"));
    let reached: Vec<_> = reached.iter().map(String::as_str).chain(["buffer:in place", "pools in use:3"]).collect();
    assert_clean(&PlannerTarget, 1000, &reached);
}

#[test]
fn pipelines_match_their_model() {
    let reached = [
        "wire:a cycle",
        "wire:a second producer",
        "wire:another kind of tensor",
        "wire:the wrong direction",
        "pipeline:saved and moved",
        "answer:a push gives a full pipeline",
        "answer:a writer gives a full pipeline",
        "answer:a reader gives a failure",
        "answer:polling gives an item",
        "answer:draining gives a failure",
        "drop:with items unread",
        "drop:after a failure",
    ];
    assert_clean(&PipelineTarget, 200, &reached);
}
