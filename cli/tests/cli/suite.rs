//! `suite` on folders of cases.

use microrig::{Array, DType, npy};
use serde_json::Value;

use crate::support::{Desk, finish, here};

/// A folder with these golden vectors as cases below `cases`.
pub fn desk_with(cases: &[(&str, &str)]) -> Desk {
    let desk = Desk::empty();
    for (vector, name) in cases {
        std::fs::create_dir_all(desk.path(&format!("cases/{name}"))).unwrap();
        desk.copy(&here("../golden/vectors").join(vector), &format!("cases/{name}"));
    }
    desk
}

/// Changes one element of a stored tensor by 1.
pub fn spoil(desk: &Desk, name: &str) {
    let right = desk.tensor(name);
    let values = (0..).zip(right.values()).map(|(at, value)| if at == 1 { value - value.signum() } else { value });
    let wrong = Array::from_values(right.dtype(), right.shape(), values).unwrap();
    assert_ne!(wrong, right);
    npy::write(desk.path(name), &wrong).unwrap();
}

/// Such as "cases/add cortex-m4 pass".
pub fn verdicts(report: &Value) -> Vec<String> {
    let words = |run: &Value| ["name", "board", "verdict"].map(|key| run[key].as_str().unwrap()).join(" ");
    report["runs"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn the_report_is_the_same_for_any_jobs_and_any_spelling_of_the_folder_and_has_checks_figures() {
    let desk = desk_with(&[("add-int8", "add"), ("onnx-moves-float32", "deep/moves")]);
    let absolute = format!("{} cases/deep --jobs 1", desk.path("cases").display());
    let [one, four, whole] = ["cases --jobs 1", "./cases/ --jobs 4", &absolute]
        .map(|words| desk.microrig(&format!("suite {words} --board cortex-m4 --board rv32imc --json -")).exits(0));
    assert_eq!((&one.stdout, &one.stdout), (&four.stdout, &whole.stdout));
    let names = ["add cortex-m4", "add rv32imc", "deep/moves cortex-m4", "deep/moves rv32imc"];
    assert_eq!(verdicts(&one.report()), names.map(|name| format!("cases/{name} pass")));

    let mut alone = desk.microrig("check cases/add/model.tflite --data-set cases/add/test_data_set_0 --json -").run();
    alone["name"] = "cases/add".into();
    assert_eq!(one.says("4 runs of 2 cases on 2 boards: 4 passed").run(), alone);
}

#[test]
fn a_changed_answer_fails_and_names_its_case_and_a_command_that_fails_too() {
    let desk = desk_with(&[("add-int8", "it's changed"), ("add-int8", "sound")]);
    desk.copy(&desk.path("cases/sound/test_data_set_0"), "cases/it's changed/test_data_set_1");
    spoil(&desk, "cases/it's changed/test_data_set_1/output_1.npy");
    let done = desk.microrig("suite cases --json -").exits(1).says("FAIL  cases/it's changed on cortex-m4: mismatch");
    assert_eq!(verdicts(&done.report()), ["cases/it's changed cortex-m4 fail", "cases/sound cortex-m4 pass"]);
    assert_eq!(done.run()["data_set"], "test_data_set_1");
    let again = done.stderr.lines().find_map(|line| line.strip_prefix("to run it again: ")).unwrap();
    finish(&mut desk.shell_with_microrig(again)).exits(1).says("1 of");

    desk.write("cases/it's changed/case.toml", "atol = 1");
    desk.microrig("suite cases").exits(0);
    desk.microrig("suite cases --atol 0").exits(1);
}

#[test]
fn every_kind_of_broken_case_is_an_error_with_a_remedy_and_stops_no_other() {
    let harms = [
        ("rm test_data_set_0/output_1.npy", "it has no output_1 for the model's output"),
        ("rm test_data_set_0/output_0.npy", "it has output_1.npy, but no output_0"),
        ("rm test_data_set_0/output_*", "record the answers with --update"),
        ("rm test_data_set_0/input_*", "it has no input_0"),
        ("cp test_data_set_0/output_1.npy test_data_set_0/output_2.npy", "output_2.npy: the model has only 2 outputs"),
        ("cp test_data_set_0/input_1.npy test_data_set_0/input_2.npy", "the model has only"),
        ("cp test_data_set_0/output_1.npy test_data_set_0/output_1.pb", "is that output too"),
        ("cp test_data_set_0/output_1.npy test_data_set_0/answer.npy", "answer.npy: this would go unused"),
        ("cp -r test_data_set_0 test_data_set1", "test_data_set1: its inputs and answers would go unused"),
        ("cp test_data_set_0/* .", "its inputs and answers would go unused"),
        ("truncate -s 140 test_data_set_0/output_0.npy", "truncated"),
        ("rm -r test_data_set_0", "there is no such data set"),
        ("rm model.tflite", "has no model"),
        ("rm model.tflite; mkfifo model.tflite", "not an ordinary file"),
        ("cp model.tflite model.onnx", "keep one model"),
        ("truncate -s 100 model.tflite", "model.tflite"),
        ("echo 'atol = ' > case.toml", "case.toml: TOML parse error"),
        ("echo 'atoll = 1' > case.toml", "unknown field `atoll`"),
        ("echo 'atol = inf' > case.toml", "0 or more"),
        ("rm case.toml; mkfifo case.toml", "at most 1 MiB of text"),
        ("here=$PWD; cd ..; rm -r $here; ln -s nowhere $here", "no such folder"),
    ];
    let names = Vec::from_iter((0..=harms.len()).map(|index| index.to_string()));
    let desk = desk_with(&Vec::from_iter(names.iter().map(|name| ("add-int8", name.as_str()))));
    for (index, (harm, _)) in harms.iter().enumerate() {
        desk.shell(&format!("cd cases/{index}; {harm}"));
    }
    desk.shell("ln -s . cases/loop; touch cases/loose.tflite cases/21/model_v2.tflite");
    let done = desk.microrig("suite cases --json -").exits(2).says("1 passed, 21 could not be tested");
    let report = done.says("being no case's model: 2 model files").report();
    for (run, (harm, words)) in report["runs"].as_array().unwrap().iter().zip(harms) {
        assert!(run["verdict"] == "error" && run["error"].as_str().unwrap().contains(words), "{harm}: {run}");
    }
    assert_eq!(verdicts(&report).last().unwrap(), "cases/21 cortex-m4 pass");
}

#[test]
fn a_check_that_is_killed_stops_no_other_and_a_missing_compiler_is_the_machines_lack() {
    let desk = desk_with(&[("add-int8", "add")]);
    desk.shell("printf '#!/bin/sh\\nkill -KILL $PPID\\n' > fatal && chmod +x fatal");
    desk.write(
        "microrig.toml",
        "format = 1\n[[model]]\npath = 'example:digits'\nflags = '--cc ./fatal'\n[[model]]\npath = 'cases/add'",
    );
    let report = desk.microrig("suite --jobs 1 --json -").exits(2).says("ended with no report (signal: 9").report();
    assert_eq!(verdicts(&report), ["example:digits cortex-m4 error", "cases/add cortex-m4 pass"]);
    let report = desk.microrig("suite --cc absent-gcc --shard 1/1 --json -").exits(3).says("not installed").report();
    assert!(report.get("shard").is_none());
}

#[test]
fn nothing_to_check_is_no_pass() {
    let desk = desk_with(&[("add-int8", "add")]);
    desk.shell("mkdir -p empty/below; touch empty/kws.tflite");
    for (line, words) in [
        ("suite", "there are no cases; name a folder"),
        ("suite cases empty", "empty: there are no cases below this folder"),
        ("suite empty", "or list empty/kws.tflite as a [[model]] in microrig.toml"),
        ("suite absent", "absent: there is no such folder"),
        ("suite cases/add/model.tflite", "use `microrig check`"),
        ("suite cases --board z80", "no board named `z80`"),
        ("suite cases --board rv32imc --board rv32imc", "would run twice"),
        ("suite cases --config absent.toml", "absent.toml: there is no such file"),
        ("suite cases --update --shard 1/2", "cannot be used with"),
    ] {
        desk.microrig(line).exits(2).says(words);
    }
}

/// A `TensorProto` of float32 with no name.
fn proto(array: &Array) -> Vec<u8> {
    let number = |mut rest: usize| {
        let mut bytes = Vec::new();
        while rest > 0x7f {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        [bytes, vec![rest as u8]].concat()
    };
    let sizes = array.shape().iter().flat_map(|size| [vec![0x08], number(*size)].concat());
    sizes.chain([0x10, 1, 0x4a]).chain(number(array.bytes().len())).chain(array.bytes().iter().copied()).collect()
}

#[test]
fn onnxs_layout_needs_no_case_toml_and_may_state_its_tolerance_as_onnx_does() {
    let desk = desk_with(&[("onnx-windows-float32", "zoo")]);
    spoil(&desk, "cases/zoo/test_data_set_0/output_0.npy");
    desk.copy(&here("../golden/vectors/onnx-windows-float32/test_data_set_0"), "cases/zoo/test_data_set_1");
    for file in desk.shell("ls cases/zoo/*/*.npy").stdout.lines() {
        desk.write(&file.replace(".npy", ".pb"), proto(&desk.tensor(file)));
    }
    desk.shell("cd cases/zoo; rm case.toml */*.npy; mv model.onnx windows.onnx");
    desk.microrig("suite cases --update").exits(1).says("keeps answers that it did not record");
    desk.write("cases/zoo/data.json", r#"{"atol": 1.5, "rtol": 0, "model_name": "windows"}"#);
    desk.microrig("suite cases").exits(0);
    desk.shell("cd cases/zoo; rm -r data.json test_data_set_0");
    desk.microrig("suite cases").exits(0);
}

#[test]
fn a_suite_on_several_cores_has_the_figures_that_check_gives() {
    let desk = desk_with(&[("conv-pointwise-int8", "conv")]);
    let cycles =
        |line: &str| desk.microrig(&format!("{line} --board rv32-cluster --json -")).exits(0).run()["cycles"].as_u64();
    let check = "check cases/conv/model.tflite --data-set cases/conv/test_data_set_0";
    let spread = cycles("suite cases --cores 4 --schedule 3");
    assert_eq!(spread, cycles(&format!("{check} --cores 4 --schedule 3")));
    assert_ne!(spread, cycles("suite cases"));
}

#[test]
fn checks_flags_reach_every_case_and_the_costliest_data_set_is_held_to_the_budget() {
    let desk = desk_with(&[("relu-float32", "relu")]);
    let run = desk.microrig("suite cases --cflags -O1 --cflags '-DA -DB' --no-sanitize --json -").exits(0).run();
    assert!(run["toolchain"].as_str().unwrap().contains("-O1 -DA -DB") && run["sanitized"] == false, "{run}");

    // Floats in software take a number of instructions that depends on their values.
    desk.shell("cd cases/relu; cp -r test_data_set_0 test_data_set_1; cp -r test_data_set_0 test_data_set_2");
    let input = desk.tensor("cases/relu/test_data_set_0/input_0.npy");
    desk.save("cases/relu/test_data_set_1/input_0.npy", input.dtype(), input.shape(), input.values().map(|_| 0));
    desk.shell("rm cases/relu/*/output_*");
    let most = desk.microrig("suite cases --board rv32imc --update --json -").exits(0).run()["instructions"].as_u64();
    let counts = [0, 1].map(|name| {
        let line = format!("check cases/relu/model.tflite --board rv32imc --data-set cases/relu/test_data_set_{name}");
        desk.microrig(&format!("{line} --json -")).exits(0).run()["instructions"].as_u64()
    });
    assert!(counts[0] < counts[1] && most == counts[1], "{counts:?} {most:?}");
    let line = format!("suite cases --board rv32imc --budget instructions={}", most.unwrap() - 1);
    desk.microrig(&line).exits(1).says("over budget");
}

#[test]
fn a_golden_vector_with_state_is_a_case() {
    desk_with(&[("svdf-int8", "svdf")]).microrig("suite cases").exits(0);
}

#[test]
fn update_records_no_answers_that_are_all_nan() {
    // An ONNX model of one node, y = Log(x), where both are float32[1].
    const LOG: &[u8] = b"\x08\x08\x42\x02\x10\x0d\x3a\x2f\x0a\x0b\x0a\x01x\x12\x01y\x22\x03Log\
        \x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01\
        \x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01";
    let desk = Desk::empty();
    desk.write("cases/log/model.onnx", LOG);
    desk.save("cases/log/test_data_set_0/input_0.npy", DType::Float32, &[1], [-1]);
    let before = desk.contents();
    desk.microrig("suite cases --update").exits(2).says("nothing was compared");
    assert_eq!(desk.contents(), before);

    desk.save("cases/log/test_data_set_0/input_0.npy", DType::Float32, &[1], [1]);
    desk.microrig("suite cases").exits(2).says("record the answers with --update");
    desk.microrig("suite cases --update").exits(0);
    assert_eq!(desk.tensor("cases/log/test_data_set_0/output_0.npy").value(0), 0.0);
}

#[test]
fn a_data_set_below_a_models_own_is_refused_unless_it_is_another_models() {
    let desk = Desk::empty().with("relu-float32", "net");
    desk.shell("mkdir -p data/more/yet; cp -r net data/test_data_set_0; cp -r net data/more/yet/test_data_set_0");
    let entry = |name: &str, data: &str| format!("[[model]]\nname = '{name}'\npath = 'net.tflite'\ndata = '{data}'\n");
    let settings = format!("format = 1\n{}", entry("one", "data"));
    desk.write("microrig.toml", &settings);
    desk.microrig("suite").exits(2).says("data/more/yet/test_data_set_0: this data set would go unused");
    desk.write("microrig.toml", settings + &entry("two", "data/more/yet"));
    desk.microrig("suite").exits(0).says("2 passed");
}

#[test]
fn the_command_to_run_a_dangling_data_set_again_names_it() {
    let desk = desk_with(&[("relu-float32", "relu")]);
    desk.shell("ln -s gone cases/relu/test_data_set_1");
    desk.microrig("suite cases").exits(2).says("--data-set cases/relu/test_data_set_1");
}
