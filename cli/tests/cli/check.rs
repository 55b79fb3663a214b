//! `check`, `run`, `boards` and `inspect` on models.

use microrig::DType;

use crate::support::{Desk, finish};

#[test]
fn check_prints_the_layers_the_costs_and_a_verdict() {
    let done = Desk::new().microrig("check example:digits --board nrf52840").exits(0);
    let words = [
        "conv2/output",
        "est. cycles",
        "an estimate",
        "ms at 64 MHz",
        "flash",
        "fits in 256 KiB with",
        "stack",
        "largest at 4",
        "PASS",
    ];
    let done = words.iter().fold(done, |done, words| done.says(words));
    assert!(!done.stdout.contains('\x1b') && done.stderr.is_empty(), "{done:?}");
}

#[test]
fn two_runs_give_the_same_report_to_the_byte_from_any_folder_and_cache() {
    let reports = [Desk::new(), Desk::new()].map(|desk| {
        let desk = desk.with("residual-int8", "net");
        let mut command =
            desk.command("check net.tflite --board cortex-m4 --board rv32imc --seed 3 --json report.json");
        finish(command.env("MICRORIG_CACHE", desk.path("cache"))).exits(0);
        desk.text("report.json")
    });
    assert_eq!(reports[0], reports[1]);
    let report: serde_json::Value = serde_json::from_str(&reports[0]).unwrap();
    assert_eq!(
        (&report["format"], &report["verdict"], &report["runs"][1]["board"]),
        (&1.into(), &"pass".into(), &"rv32imc".into())
    );
    assert_eq!(report["runs"][0]["memory"]["sections"].as_object().unwrap().len(), 8);
}

#[test]
fn run_and_check_write_the_same_outputs_and_count_the_same() {
    let desk = Desk::new().with("residual-int8", "net");
    let runs = ["run", "check"].map(|command| {
        let run = desk
            .microrig(&format!("{command} net.tflite --input net/input_0.npy --output-dir new/{command} --json -"))
            .exits(0)
            .run();
        assert_eq!(desk.tensor(&format!("new/{command}/output_0.npy")), desk.tensor("net/output_0.npy"));
        [run["instructions"].clone(), run["cycles"].clone(), run["memory"].clone()]
    });
    assert_eq!(runs[0], runs[1]);
}

#[test]
fn a_wrong_expected_value_is_named_with_both_values() {
    let desk = Desk::new();
    let answer = |fourth| [-128, -128, -128, -128, fourth, -128, -128, -128, -128, -128];
    desk.save("right.npy", DType::Int8, &[1, 10], answer(127));
    desk.save("wrong.npy", DType::Int8, &[1, 10], answer(126));
    desk.microrig("check example:digits --expect probabilities=right.npy").exits(0);
    let done = desk
        .microrig("check example:digits --expect wrong.npy --json -")
        .exits(1)
        .says("element [0, 4] is 127 on the device")
        .says("126");
    let mismatch = &done.run()["mismatch"];
    assert_eq!(
        format!("{} {} {} {}", mismatch["tensor"], mismatch["index"], mismatch["expected"], mismatch["actual"]),
        "\"probabilities\" [0,4] 126 127"
    );
    desk.microrig("check example:digits --expect wrong.npy --atol 1").exits(0);
}

#[test]
fn the_seed_chooses_the_inputs() {
    let desk = Desk::new().with("residual-int8", "net");
    let counts = [0, 0, 1].map(|seed| desk.microrig(&format!("run net.tflite --seed {seed} --board cortex-m0 --json -")).exits(0).run()["instructions"].clone());
    assert!(counts[0] == counts[1] && counts[1] != counts[2], "{counts:?}");
}

#[test]
fn the_instruction_limit_is_exact() {
    let desk = Desk::new();
    let needed = desk.microrig("run example:digits --json -").run()["instructions"].as_u64().unwrap();
    for command in ["run", "check"] {
        desk.microrig(&format!("{command} example:digits --max-instructions {needed}")).exits(0);
        let done =
            desk.microrig(&format!("{command} example:digits --max-instructions {} --json -", needed - 1)).exits(1);
        assert_eq!(done.run()["fault"]["kind"], "instruction-limit");
    }
}

#[test]
fn a_model_too_big_for_the_board_gives_the_bytes_needed_and_available() {
    let done = Desk::new().microrig("check example:resnet18 --board nrf52840 --json -").exits(1);
    let done = done.says("bytes of flash, and the board has 1,048,576").says("bytes of RAM, and the board has 262,144");
    assert_eq!((&done.report()["verdict"], &done.run()["fault"]["kind"]), (&"fail".into(), &"does-not-fit".into()));
}

#[test]
fn one_failing_board_fails_the_check_and_the_others_still_run() {
    let desk = Desk::new();
    let ram = "{ name = 'ram', kind = 'ram', start = 0x2000_0000, bytes = 700 }";
    desk.write("tiny.toml", format!("extends = 'nrf52840'\nname = 'tiny'\nmemory = [{ram}]"));
    let report = desk.microrig("check example:digits --board tiny.toml --board rv32imc --json -").exits(1).report();
    assert_eq!([&report["runs"][0]["verdict"], &report["runs"][1]["verdict"]], ["fail", "pass"]);
}

#[test]
fn a_profile_is_printed_and_traced() {
    let desk = Desk::new();
    desk.microrig("run example:digits --profile trace.json").exits(0).says("digits_steps.c:").says("(all others)");
    assert!(desk.text("trace.json").contains("\"name\":\"conv2/output\""));
}

#[test]
fn boards_and_inspect_describe_in_words_and_in_json() {
    let desk = Desk::new().with("residual-int8", "net");
    let boards = desk.microrig("boards --json -").exits(0).says("stm32f746zg").says("320 KiB").report();
    assert_eq!(boards["description"]["boards"].as_array().unwrap().len(), microrig::Board::all().len());
    let model =
        desk.microrig("inspect net.tflite --json -").exits(0).says("AVERAGE_POOL_2D").says("all supported").report();
    assert_eq!(model["description"]["model"]["operators"][3]["name"], "ADD");
    desk.microrig("inspect example:resnet18").exits(0).says("int8[1,224,224,3]");
}

#[test]
fn a_pass_shows_its_tolerance_and_its_line_says_what_it_left_untested() {
    let desk = Desk::empty().with("gelu-float32", "net");
    desk.microrig("run net.tflite --output-dir ran").exits(0);
    let check = |flags: &str| desk.microrig(&format!("check net.tflite --expect ran/output_0.npy {flags}")).exits(0);
    check("").says("equals the expected values; rounding allows").says("the outputs are as expected\n");
    check("--atol 100").says("the given tolerance allows 100").says("as expected, but the tolerance of output");
}
