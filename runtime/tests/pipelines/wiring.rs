//! Every wiring mistake is refused as it is made, and changes nothing.

use microrig_runtime::manifest::Scaling;
use microrig_runtime::pipeline::Pipeline;
use microrig_sim::Board;

use crate::stages::{board, module, module_on, number, wired, y};
use crate::support::assert_refused;

#[track_caller]
fn assert_wire_refused(pipeline: &mut Pipeline, from: &str, to: &str, cause: &str) {
    let before = pipeline.wires();
    assert_refused(pipeline.connect(from, to), &[&format!("cannot wire `{from}` to `{to}`"), cause]);
    assert_eq!(pipeline.wires(), before);
}

#[test]
fn each_wrong_wire_is_refused_by_both_its_ends_and_the_pipeline_still_runs() {
    let wires = [("increment.output.y", "twice.input.x"), ("twice.output.y", "subtract.input.a")];
    let mut pipeline = wired(&["increment", "twice", "subtract"], &wires);
    pipeline.add_parameters("tuning", &["bias"]).unwrap();
    for (from, to, cause) in [
        ("input.z", "increment.input.x", "no input `z`; it has `x`"),
        ("input.x", "subtract.input.c", "stage `subtract` has no input `c`; it has `a`, `b`"),
        ("input.x", "thrice.input.x", "no stage `thrice`"),
        ("subtract.output.y", "output.z", "no output `z`"),
        ("subtract.output[1]", "output.y", "has no output 1; it has 1"),
        ("subtract.output[-1]", "output.y", "names no end"),
        ("x", "increment", "names no end"),
        ("parameter.timing.bias", "subtract.input.b", "no parameter group `timing`; it has `tuning`"),
        ("parameter.tuning.gain", "subtract.input.b", "no parameter `gain`"),
        ("subtract.output.y", "increment.input.x", "the cycle increment -> twice -> subtract -> increment"),
        ("subtract.output.y", "subtract.input.b", "the cycle subtract -> subtract"),
        ("twice.input.x", "subtract.input.b", "`twice.input.x` only receives"),
        ("input.x", "input.x", "`input.x` only gives"),
        ("twice.output.y", "input.x", "`input.x` only gives"),
        ("twice.output.y", "parameter.tuning.bias", "only gives"),
        ("input.x", "twice.output.y", "`twice.output.y` only gives"),
        ("output.y", "subtract.input.b", "`output.y` only receives"),
        ("input.x", "output.y", "no stage"),
        ("input.x", "twice.input[0]", "`increment.output.y` already feeds it"),
        ("increment.output.y", "twice.input.x", "already feeds it"),
    ] {
        assert_wire_refused(&mut pipeline, from, to, cause);
    }
    pipeline.connect("input.x", "increment.input.x").unwrap().connect("subtract.output[0]", "output.y").unwrap();
    assert_wire_refused(&mut pipeline, "twice.output.y", "output.y", "`subtract.output.y` already feeds it");
    let mut stream = pipeline.connect("parameter.tuning.bias", "subtract.input.b").unwrap().start().unwrap();
    stream.set_parameters("tuning", &[("bias", &number(1))]).unwrap();
    stream.push(&[("x", &number(4))]).unwrap();
    assert_eq!(y(&stream.read().unwrap().unwrap()), 9);
}

#[test]
fn the_ends_of_a_wire_agree_in_type_shape_and_scale() {
    let like = |tensor_type: &str, scaling: Option<(f32, i32)>| {
        module_on("cortex-m4", "twice", |manifest| {
            for buffer in &mut manifest.buffers {
                buffer.tensor_type = tensor_type.parse().unwrap();
                buffer.quantization = scaling.map(|(scale, zero_point)| Scaling { scale, zero_point });
            }
        })
    };
    for (other, cause) in [
        (like("uint8[4]", None), "uint8[4]"),
        (like("int8[2,2]", None), "int8[2,2]"),
        (like("int8[4]", Some((0.25, 3))), "scale 0.25 and zero point 3"),
        (like("int8[4]", Some((0.5, 4))), "scale 0.5 and zero point 4"),
    ] {
        let mut pipeline = wired(&[], &[]);
        pipeline.add_stage("unscaled", &like("int8[4]", None), &board()).unwrap();
        pipeline.add_stage("first", &like("int8[4]", Some((0.5, 3))), &board()).unwrap();
        pipeline.add_stage("other", &other, &board()).unwrap();
        pipeline.connect("input.x", "unscaled.input.x").unwrap().connect("input.x", "first.input.x").unwrap();
        assert_wire_refused(&mut pipeline, "first.output.y", "other.input.x", cause);
        assert_wire_refused(&mut pipeline, "input.x", "other.input.x", cause);
    }
}

#[test]
fn a_pipeline_with_loose_ends_neither_starts_nor_saves() {
    let mut pipeline = wired(&["subtract"], &[("input.x", "subtract.input.a")]);
    pipeline.add_input("spare").unwrap().add_parameters("tuning", &["bias"]).unwrap();
    let loose = [
        "nothing feeds `subtract.input.b`",
        "nothing feeds `output.y`",
        "`input.spare` feeds nothing",
        "`parameter.tuning.bias` feeds nothing",
        "stage `subtract` feeds nothing",
    ];
    let folder = tempfile::tempdir().unwrap();
    assert_refused(pipeline.start(), &loose);
    assert_refused(pipeline.save(folder.path().join("saved")), &loose);
    assert!(!folder.path().join("saved").exists());
    assert_refused(Pipeline::new("empty").start(), &["it has no output"]);
}

#[test]
fn a_name_that_is_taken_or_could_be_misread_is_refused() {
    let (mut pipeline, twice) = (wired(&["twice"], &[]), module("twice"));
    for name in ["", "a.b", "../up", "input", "parameter", &"n".repeat(65)] {
        assert_refused(pipeline.add_stage(name, &twice, &board()), &["cannot name a stage"]);
        assert_refused(pipeline.add_parameters(name, &["p"]), &["cannot name a parameter group"]);
    }
    assert_refused(pipeline.add_stage("TWICE", &twice, &board()), &["declared twice"]);
    assert_refused(pipeline.add_input("x"), &["input `x` is declared twice"]);
    assert_refused(pipeline.add_output("y"), &["output `y` is declared twice"]);
    assert_refused(pipeline.add_parameters("group", &["p", "p"]), &["parameter `p` is declared twice"]);
    assert_refused(pipeline.add_parameters("group", &[]), &["is empty"]);
    assert_refused(pipeline.set_capacity(0), &["give 1 to"]);
    let foreign = Board::named("rv32imc").unwrap();
    assert_refused(pipeline.add_stage("other", &twice, &foreign), &["stage `other`", "rv32imc"]);
    assert_refused(pipeline.set_board(&foreign), &["stage `twice`", "rv32imc"]);
    pipeline.connect("input.x", "twice.input.x").unwrap().connect("twice.output.y", "output.y").unwrap();
    assert_eq!((pipeline.wiring().unwrap().order, &pipeline.stages()[0].board), (vec![0], &board()));

    for index in 1..Pipeline::MAX_STAGES {
        pipeline.add_stage(&index.to_string(), &twice, &board()).unwrap();
    }
    assert_refused(pipeline.add_stage("more", &twice, &board()), &["at most 64 stages"]);
}
