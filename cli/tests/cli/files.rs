//! No command replaces a file that it reads, or one that microrig did not make.

use microrig::DType;

use crate::suite::{desk_with, spoil};
use crate::support::{Desk, finish};

const CALL: &str = "call copy.c --function copy --arg in:x.npy --arg out:int8[1]";

fn desk() -> Desk {
    let desk = Desk::empty().with("add-int8", "net");
    desk.write("copy.c", "#include \"step.h\"\nvoid copy(const char *x, char *y) { *y = *x + STEP; }");
    desk.write("step.h", "#define STEP 1");
    desk.save("x.npy", DType::Int8, &[1], [5]);
    desk
}

/// The command is refused, and changes no file.
#[track_caller]
fn assert_harmless(desk: &Desk, line: &str, words: &str) {
    let before = desk.contents();
    desk.microrig(line).exits(2).says(words);
    assert_eq!(desk.contents(), before, "{line}");
}

#[test]
fn no_output_replaces_a_file_that_is_read_under_any_of_its_names_even_by_force() {
    let desk = desk();
    desk.microrig("build net.tflite -o module --emit-plan plan.json").exits(0);
    desk.microrig("check net.tflite --json costs.json --output-dir out").exits(0);
    desk.shell("ln net.tflite hard; ln -s net.tflite soft; ln -s out linked; cp step.h module.h");
    for line in [
        "check net.tflite --json net.tflite",
        "check net.tflite --junit hard",
        "run net.tflite --profile soft",
        "build net.tflite --emit-ir --emit-plan net/../net.tflite",
        "check net.tflite --plan plan.json --emit-plan plan.json",
        "check net.tflite --baseline costs.json:net --html costs.json",
        "check net.tflite --data-set net --output-dir net",
        "check net.tflite --expect out/output_0.npy --output-dir linked",
        "call copy.c --function copy --arg in:out/output_1.npy --arg out:int8[1] --output-dir out",
        "run module --json module/manifest.json",
        "inspect costs.json --json costs.json",
        "merge costs.json --json costs.json",
        &format!("{CALL} --markdown step.h"),
        "build net.tflite -o .",
    ] {
        assert_harmless(&desk, &format!("{line} --force"), "this would replace");
    }
}

#[test]
fn a_suite_replaces_none_of_its_cases_or_settings() {
    let desk = desk_with(&[("add-int8", "add")]);
    desk.write("cases/own.toml", "format = 1\ncases = ['add']");
    for file in ["own.toml", "add/model.tflite", "add/case.toml", "add/test_data_set_0/output_0.npy"] {
        assert_harmless(&desk, &format!("suite --config cases/own.toml --force --json cases/{file}"), "would replace");
    }
}

#[test]
fn two_outputs_cannot_share_a_place() {
    let desk = desk();
    desk.shell("ln -s later.json dangling");
    for flags in [
        "--profile later.json --json dangling",
        "--emit-plan new/../later.json --profile later.json",
        "--output-dir out --profile out/output_0.npy",
        "--output-dir out --profile out",
    ] {
        desk.microrig(&format!("run net.tflite {flags}")).exits(2).says("goes there too");
    }
    assert_harmless(&desk, "build net.tflite -o module --emit-plan module/plan.json", "-o goes there too");
}

#[test]
fn a_single_file_replaces_only_an_empty_one_or_its_own_kind_unless_it_is_forced() {
    let desk = desk();
    for flag in ["--json", "--junit", "--markdown", "--html", "--profile", "--emit-plan"] {
        let line = format!("run net.tflite {flag} place");
        desk.write("place", "{\"format\": 1, \"mine\": true}");
        assert_harmless(&desk, &line, "or add --force");
        desk.microrig(&format!("{line} --force")).exits(0);
        desk.microrig(&line).exits(0);
        desk.write("place", "");
        desk.microrig(&line).exits(0);
    }
    desk.write("place", desk.text("place").replacen("\"offset\":0", "\"offset\":64", 1));
    assert_harmless(&desk, "run net.tflite --emit-plan place", "this plan has been edited");
    assert_harmless(&desk, "call --json copy.c --function copy step.h", "not a report of microrig's");
    assert_harmless(&desk, "boards --json copy.c/below/report.json", "copy.c is a file and not a folder");
}

#[test]
fn a_report_is_appended_to_a_log_that_standard_output_goes_to() {
    let desk = desk();
    finish(&mut desk.shell_with_microrig("{ echo mine; microrig boards --markdown /dev/stdout; } >> log")).exits(0);
    assert!(desk.text("log").starts_with("mine\n") && desk.text("log").contains("### microrig: PASS"));
}

#[test]
fn a_refused_output_still_leaves_no_earlier_pass_in_the_report() {
    let desk = desk();
    desk.microrig("check net.tflite --data-set net --json report.json").exits(0);
    desk.microrig("check net.tflite --data-set net --json report.json --output-dir net").exits(2);
    assert!(desk.text("report.json").contains("\"verdict\": \"error\""));
}

#[test]
fn outputs_replace_and_remove_only_earlier_outputs() {
    let desk = desk();
    assert_harmless(&desk, "run net.tflite --seed 3 --output-dir net", "no record of writing this");
    desk.microrig("run net.tflite --max-instructions 5 --output-dir net").exits(1).says("it stays");
    assert!(desk.path("net/output_0.npy").exists());

    desk.microrig("run net.tflite --output-dir out").exits(0);
    desk.save("out/output_7.npy", DType::Int8, &[1], [7]);
    desk.microrig(&format!("{CALL} --output-dir out")).exits(0).says("out/output_7.npy is not of this run");
    assert_eq!(
        desk.shell("ls out; cd out; sha256sum --quiet -c .outputs.sha256").stdout,
        "output_0.npy\noutput_7.npy\n"
    );

    desk.save("out/output_0.npy", DType::Int8, &[1], [9]);
    assert_harmless(&desk, &format!("{CALL} --output-dir out"), "or add --force");
    desk.microrig(&format!("{CALL} --output-dir out --force")).exits(0);
    assert_eq!(desk.tensor("out/output_0.npy").value(0), 6.0);

    // As the first release left it.
    desk.shell("rm out/.outputs.sha256");
    desk.microrig(&format!("{CALL} --output-dir out")).exits(0);
}

#[test]
fn a_build_replaces_nothing_that_was_written_or_edited_by_hand_unless_it_is_forced() {
    let desk = desk();
    let board = include_str!("../../../sim/boards/nrf52840.toml");
    desk.write("own.toml", board.replace("\"nrf52840\"", "\"own\""));
    let (module, pipeline) = ("build net.tflite -o out", "build example:digits --board own.toml --stages 2 -o out");
    for (line, edit, words) in [
        (module, "echo >> net_steps.c", "`net_steps.c` has been edited"),
        (module, "rm *; echo mine > net.c", "`net.c` that microrig did not save"),
        (module, "echo '{}' > manifest.json", "`manifest.json` that microrig did not save"),
        (pipeline, "echo >> stage2/digits_stage2.h", "digits_stage2.h` has been edited"),
        (pipeline, "sed -i 's/^inputs/capacity = 9\\ninputs/' pipeline.toml", "`pipeline.toml` has been edited"),
        (pipeline, "echo '# mine' >> stage1.board.toml", "has been edited"),
    ] {
        desk.shell("rm -rf out");
        desk.microrig(line).exits(0);
        let built = desk.contents();
        desk.shell(&format!("cd out; {edit}"));
        assert_harmless(&desk, line, words);
        desk.microrig(&format!("{line} --force")).exits(0);
        assert_eq!(desk.contents(), built);
    }

    // As the first release left it.
    desk.shell("sed -i 1d out/pipeline.toml");
    desk.microrig(pipeline).exits(0);

    desk.write("outside.toml", desk.text("out/pipeline.toml").replace("\"stage1.board", "\"out/stage1.board"));
    desk.shell("sed -i 's,\"stage2.board,\"out/stage2.board,; s,module = \",&out/,' outside.toml");
    assert_harmless(&desk, "build outside.toml -o out --force", "which this command reads");
    desk.shell("cp own.toml out; sed -i s/stage1.board.toml/own.toml/ out/pipeline.toml");
    assert_harmless(&desk, &format!("{pipeline} --force"), "which is no part of a pipeline");
}

#[test]
fn a_baseline_is_lost_neither_to_an_error_nor_to_a_part_of_its_suite() {
    let desk = Desk::empty();
    let settings = |boards: &str| {
        let text =
            format!("format = 1\nbaseline = 'costs.json'\nboards = [{boards}]\n[[model]]\npath = 'example:digits'");
        desk.write("microrig.toml", text);
    };
    let record = "suite --no-baseline --json costs.json";
    settings("'cortex-m4', 'rv32imc'");
    desk.microrig(record).exits(0);
    let costs = desk.text("costs.json");
    for (line, code) in [
        (format!("{record} --board z80 --force"), 2),
        (format!("{record} --cc absent-gcc"), 3),
        (format!("{record} --max-instructions 9"), 1),
        (format!("{record} --board rv32imc"), 2),
        ("suite --json costs.json --shard 3/3".into(), 2),
        ("check example:digits --json costs.json".into(), 2),
        ("merge absent.json --json costs.json".into(), 2),
    ] {
        desk.microrig(&line).exits(code).says("costs.json was left as it was");
        assert_eq!(desk.text("costs.json"), costs, "{line}");
    }
    settings("'cortex-m4");
    desk.microrig(record).exits(2).says("costs.json was left as it was");
    settings("'cortex-m4'");
    desk.microrig(record).exits(0);
    assert!(!desk.text("costs.json").contains("rv32imc"));
}

#[test]
fn update_replaces_only_the_answers_that_it_recorded() {
    let desk = desk_with(&[("add-int8", "add")]);
    desk.shell("cp -r cases/add/test_data_set_0 own; rm cases/add/test_data_set_0/output_*");
    spoil(&desk, "own/output_0.npy");
    desk.microrig("suite cases --update").exits(0);
    desk.shell("cp -r cases/add recorded");
    for (change, code) in [
        ("cp -r own cases/add/test_data_set_1", 1),
        ("rm -r cases/add/test_data_set_0; cp -r own cases/add/test_data_set_0", 1),
        ("cp own/output_0.npy cases/add/test_data_set_0/output_0.old.npy", 2),
    ] {
        desk.shell(&format!("rm -r cases/add; cp -r recorded cases/add; {change}"));
        let before = desk.contents();
        desk.microrig("suite cases --update").exits(code).says("keeps answers that it did not record");
        assert_eq!(desk.contents(), before, "{change}");
    }

    // A new input needs new answers, whether the old ones have a receipt or are of the first release.
    for forget in ["true", "rm cases/add/.recorded.sha256"] {
        desk.shell(&format!("rm -r cases/add; cp -r recorded cases/add; {forget}"));
        desk.shell("cp own/input_1.npy cases/add/test_data_set_0/input_0.npy");
        desk.microrig("suite cases --update").exits(0).says("the answers of 1 data set changed");
        desk.shell("cd cases/add; sha256sum -c .recorded.sha256");
    }
}

#[test]
fn a_finding_that_is_found_again_keeps_what_was_added_to_its_folder() {
    let desk = Desk::empty();
    desk.write("own.c", "void own(const char *x, char *y) { *y = x[4]; }");
    let line = "fuzz own.c --function own --arg in:int8[4] --arg out:int8[1] --cases 1";
    desk.microrig(line).exits(1);
    desk.shell("cd findings/*/; echo mine > notes.txt; for file in *.npy; do echo >> $file; done");
    let before = desk.shell("cksum findings/*/*").stdout;
    desk.microrig(line).exits(1);
    assert_eq!(desk.shell("cksum findings/*/*").stdout, before);
}

#[test]
fn a_path_through_a_missing_folder_is_judged_by_where_it_would_lead() {
    let desk = desk();
    desk.shell("ln -s new/../step.h link");
    for flag in ["--json", "--html", "--emit-plan", "--profile"] {
        assert_harmless(&desk, &format!("check net.tflite {flag} new/../net.tflite"), "which this command reads");
        assert_harmless(&desk, &format!("check net.tflite {flag} new/../step.h"), "a file is there");
    }
    assert_harmless(&desk, "check net.tflite --json link", "a file is there");
    assert_harmless(&desk, "check net.tflite --data-set net --output-dir new/../net", "which this command reads");
    desk.microrig("build net.tflite -o module").exits(0);
    desk.microrig("build net.tflite -o new/../module").exits(0);
}

#[test]
fn a_report_may_go_beside_a_modules_files_every_time_and_never_over_them() {
    let desk = desk();
    for _ in 0..2 {
        desk.microrig("build net.tflite -o module --json module/report.json").exits(0);
        assert!(desk.text("module/report.json").contains("\"pass\""));
    }
    for name in ["manifest.json", "net.c"] {
        assert_harmless(&desk, &format!("build net.tflite -o module --json module/{name} --force"), "-o goes there");
    }
}

#[test]
fn a_build_into_the_working_folder_says_how_to_enter_the_new_one() {
    let desk = desk();
    let script = "mkdir module; cd module; microrig build ../net.tflite -o .; cd \"$PWD\"; test -f manifest.json";
    finish(&mut desk.shell_with_microrig(script)).exits(0).says("run `cd \"$PWD\"`");
}
