//! `microrig.toml`, and `suite --update`.

use crate::suite::{desk_with, spoil, verdicts};
use crate::support::{Desk, finish, here};

#[test]
fn stored_settings_of_format_1_work_alike_from_any_folder() {
    let desk = desk_with(&[("add-int8", "add"), ("max-pool-int8", "pool")]);
    desk.copy(&here("tests/cli/microrig-format-1.toml"), "microrig.toml");
    let board = std::fs::read_to_string(here("../sim/boards/nrf52840.toml")).unwrap();
    desk.write("boards/own.toml", board.replace("\"nrf52840\"", "\"own\""));
    desk.microrig("suite").exits(2).says("record it with `microrig suite --no-baseline --json costs.json`");
    desk.microrig("suite --update --no-baseline --json costs.json").exits(0).says("recorded digits/test_data_set_0");

    let done = desk.microrig("suite --json -").exits(0);
    assert_eq!(verdicts(&done.report()), ["cases/add cortex-m4 pass", "digits own pass", "cases/pool rv32imc pass"]);
    assert!(done.run()["toolchain"].as_str().unwrap().contains("-O1 -DSAMPLE"));
    let elsewhere = |line: &str| finish(desk.command(line).current_dir(desk.path("cases")));
    elsewhere("suite --config ../microrig.toml --json here.json").exits(0);
    assert_eq!(desk.text("cases/here.json"), done.stdout);
    let part = elsewhere("suite pool --config ../microrig.toml --json -").exits(0);
    assert_eq!(verdicts(&part.report()), ["cases/pool rv32imc pass"]);

    desk.microrig("suite cases/add --cflags -O0").exits(1).says("grew: ").says("another toolchain");
    desk.microrig("suite cases/add --board rv32imc").exits(2).says("the baseline has no run of `cases/add` on rv32imc");
}

#[test]
fn a_models_budget_replaces_the_common_one_and_the_command_lines_replaces_both() {
    let desk = desk_with(&[("add-int8", "add")]);
    let model =
        |board, ram| format!("[[model]]\npath = 'example:digits'\nboards = ['{board}']\nbudget = {{ ram = {ram} }}\n");
    let models = model("cortex-m4", 100_000) + &model("rv32imc", 10);
    desk.write("microrig.toml", format!("format = 1\ncases = ['cases']\nbudget = {{ ram = 20 }}\n{models}"));
    let report = desk.microrig("suite --json -").exits(1).says("the budget is 20").says("the budget is 10").report();
    let all = ["cases/add cortex-m4 fail", "example:digits cortex-m4 pass", "example:digits rv32imc fail"];
    assert_eq!(verdicts(&report), all);
    let report = desk.microrig("suite --board cortex-m4 --json -").exits(1).report();
    assert_eq!(verdicts(&report), all[..2]);
    desk.microrig("suite --budget ram=1MiB").exits(0);
}

#[test]
fn a_models_data_folder_hides_no_case_below_it() {
    let desk = desk_with(&[("add-int8", "add")]);
    desk.write("microrig.toml", "format = 1\ncases = ['cases']\n[[model]]\npath = 'example:digits'\ndata = 'cases'");
    for line in ["suite --update --json -", "suite --json -"] {
        let report = desk.microrig(line).exits(0).report();
        assert_eq!(verdicts(&report), ["cases/add cortex-m4 pass", "example:digits cortex-m4 pass"]);
    }
}

#[test]
fn bad_settings_are_refused_before_anything_runs() {
    let (desk, model) = (Desk::empty(), "[[model]]\npath = 'example:digits'\n");
    for (text, words) in [
        (model.to_string(), "start it with `format = 1`"),
        ("format = 2\nnew = 1".into(), "it has format 2"),
        ("format = 1".into(), "there are no cases"),
        ("format = 1\nboard = ['rv32imc']".into(), "unknown field `board`"),
        ("format = 1\ncases = ['absent']".into(), "absent: there is no such folder"),
        (format!("format = 1\n{model}budgets = {{}}"), "unknown field `budgets`"),
        (format!("format = 1\n{model}budget = {{ time = 1 }}"), "unknown variant `time`"),
        (format!("format = 1\n{model}budget = {{ ram = -1 }}"), "write the budget for ram in bytes"),
        (format!("format = 1\n{model}flags = '--no-fuze'"), "unexpected argument '--no-fuze'"),
        (format!("format = 1\n{model}flags = '--budget ram=1'"), "--budget cannot be among them"),
        (format!("format = 1\n{model}data = 'd'\nflags = '--input x.npy'"), "leave out --input"),
        (format!("format = 1\n{model}data = 'd'\nflags = '--expect y.npy'"), "leave out --input and --expect"),
        (format!("format = 1\n{model}{model}"), "would run twice"),
    ] {
        desk.write("microrig.toml", text);
        assert_eq!(desk.microrig("suite").exits(2).says(words).stdout, "");
    }
}

#[test]
fn update_records_what_tflite_micro_answers_and_then_keeps_to_its_own_answers() {
    let desk = desk_with(&[("add-int8", "add")]);
    let answers = || [0, 1].map(|index| desk.tensor(&format!("cases/add/test_data_set_0/output_{index}.npy")));
    let (right, facts) = (answers(), desk.text("cases/add/case.toml"));
    desk.shell(
        "cd cases/add/test_data_set_0; rm output_*; echo kept > README; mv input_1.npy ..; ln -s ../input_1.npy .",
    );
    desk.write("cases/add/test_data_set_0/.notes/why", "kept");
    let update = "suite cases --board cortex-m4 --board rv32imc --update";
    desk.microrig(update).exits(0).says("recorded cases/add/test_data_set_0");
    assert_eq!((answers(), desk.text("cases/add/case.toml")), (right, facts.replace("tflite-micro", "microrig")));
    desk.shell("cd cases/add/test_data_set_0; test -L input_1.npy && test -f README && test -f .notes/why");

    let recorded = desk.contents();
    desk.microrig(update).exits(0).says("the answers of 0 data sets changed");
    spoil(&desk, "cases/add/test_data_set_0/output_0.npy");
    desk.shell("cd cases/add/test_data_set_0; cp output_1.npy output_2.npy");
    let edited = desk.contents();
    desk.microrig(update).exits(2).says("or that were edited since").says("--force");
    assert_eq!(desk.contents(), edited);
    desk.microrig(&format!("{update} --force")).exits(0).says("the answers of 1 data set changed");
    assert_eq!(desk.contents(), recorded);
}

#[test]
fn update_changes_nothing_unless_the_case_passes_on_every_board_and_never_anothers_answers() {
    let desk = desk_with(&[("add-int8", "outside"), ("add-int8", "own")]);
    desk.write("cases/own/case.toml", "oracle = 'microrig'");
    for name in ["outside", "own"] {
        spoil(&desk, &format!("cases/{name}/test_data_set_0/output_0.npy"));
    }
    let model = |board, flags| format!("[[model]]\npath = 'cases/own'\nboards = ['{board}']\nflags = '{flags}'\n");
    for flags in [["", "--max-instructions 9"], ["--max-instructions 9", ""]] {
        let new = "[[model]]\npath = 'absent.tflite'\ndata = 'new/data'";
        let models = model("cortex-m4", flags[0]) + &model("rv32imc", flags[1]) + new;
        desk.write("microrig.toml", format!("format = 1\ncases = ['cases']\n{models}"));
        let before = desk.contents();
        desk.microrig("suite --update")
            .exits(2)
            .says("1 passed, 2 failed, 1 could not")
            .says("delete them to record new ones");
        assert_eq!(desk.contents(), before);
    }
}

#[test]
fn update_keeps_answers_that_name_no_oracle() {
    let desk = desk_with(&[("add-int8", "add")]);
    desk.shell("rm cases/add/case.toml");
    spoil(&desk, "cases/add/test_data_set_0/output_0.npy");
    let before = desk.contents();
    desk.microrig("suite cases --update").exits(1).says("delete them to record new ones");
    assert_eq!(desk.contents(), before);
}

#[test]
fn a_suite_keeps_its_baseline_says_how_to_record_it_again_and_notes_a_run_that_has_gone() {
    let desk = Desk::empty();
    let list = |names: &[&str]| {
        let models =
            names.iter().map(|name| format!("[[model]]\npath = 'example:digits'\nname = '{name}'\ndata = '{name}'\n"));
        desk.write("ci/own.toml", format!("format = 1\nbaseline = 'costs.json'\n{}", String::from_iter(models)));
    };
    let suite = |flags: &str| desk.microrig(&format!("suite --config ci/own.toml {flags}"));
    let record = "--update --no-baseline --json ci/costs.json";
    for names in [&["old"][..], &["old", "new"]] {
        list(names);
        suite("--update").exits(2).says(&format!("`microrig suite --config ci/own.toml {record}`"));
        suite(record).exits(0);
    }

    list(&["new"]);
    let costs = desk.text("ci/costs.json");
    suite("--cflags -O0 --json ci/costs.json")
        .exits(1)
        .says("run `microrig suite --config ci/own.toml '--cflags=-O0' --no-baseline --json ci/costs.json`")
        .says("though in the baseline: `old` on cortex-m4");
    assert_eq!(desk.text("ci/costs.json"), costs);
}
