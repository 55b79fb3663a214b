//! Flags that do nothing, notes in reports, commands that are printed to be run, and `--engine`.

use crate::suite::desk_with;
use crate::support::{Desk, Done, finish, here};

const CALL: &str = "call f.c --function f";

fn desk() -> Desk {
    let desk = Desk::empty().with("add-int8", "net").with("relu-float32", "float");
    desk.write("f.c", "int f(void) { return 0; }\nvoid g(const char *x, char *y) { *y = *x; }");
    desk.write("main.c", "int main(int count, char **words) { return count - 1; }");
    desk
}

/// The command that is printed after some words, up to a backtick or the end of its line.
fn hint(done: &Done, before: &str) -> String {
    let printed = format!("{}{}", done.stdout, done.stderr);
    let (_, rest) = printed.split_once(before).unwrap_or_else(|| panic!("{done:?}"));
    rest.split(['`', '\n']).next().unwrap().into()
}

#[test]
fn a_flag_that_does_nothing_has_a_note_on_the_terminal_and_in_the_report() {
    let desk = desk();
    desk.microrig("build net.tflite -o module").exits(0);
    desk.shell("arm-none-eabi-gcc -mcpu=cortex-m0 -c f.c");
    let function = "fuzz f.c --function g --arg in:int8[1] --arg out:int8[1] --cases 1";
    for (line, flag, value) in [
        ("check net.tflite --data-set net", "--seed", "5"),
        ("check net.tflite", "--atol", "5"),
        ("check net.tflite --module module", "--rtol", "1"),
        ("check net.tflite", "-I", "."),
        ("check net.tflite", "--values", "real"),
        ("check float.tflite --data-set float", "--values", "real"),
        ("run float.tflite", "--rounding", "single"),
        ("run net.tflite --cores 1", "--schedule", "2"),
        ("build net.tflite --emit-ir", "--cc", "clang"),
        (CALL, "--no-fuse", ""),
        (CALL, "--timeout", "1"),
        (CALL, "--output-dir", "out"),
        ("call f.o --function f --board cortex-m0", "--cflags", "-O0"),
        ("fuzz module --cases 1", "--cc", "absent"),
        ("fuzz module --cases 1", "--atol", "1"),
        (function, "--shape", "1"),
        (function, "--imagenet", ""),
        ("fuzz planner --cases 1", "--no-sanitize", ""),
    ] {
        let done = desk.microrig(&format!("{line} {flag} {value} --json -")).exits(0);
        assert!(done.stderr.lines().any(|own| own.starts_with("note: ") && own.contains(flag)), "{line} {flag}");
        assert!(format!("{}{}", done.report()["notes"], done.run()["notes"]).contains(flag), "{line} {flag}");
    }
}

#[test]
fn a_flag_that_does_something_has_no_note() {
    let desk = desk();
    for line in [
        "check net.tflite --data-set net --atol 1 --values stored --no-fuse --rounding double",
        "check example:digits --board rp2040 --cores 2 --schedule 1",
        "call f.c --function f -I . --cflags -O0 --max-instructions 99 --no-sanitize --engine unicorn",
        "fuzz f.c --function g --against g --arg in:int8[1] --arg out:int8[1] --atol 1 --cases 1",
    ] {
        assert_eq!(desk.microrig(line).exits(0).stderr, "", "{line}");
    }
}

#[test]
fn a_check_and_a_suite_report_the_same_notes_and_nothing_that_only_looks_like_one() {
    let desk = Desk::empty();
    desk.write("x.csv", "0.5\n".repeat(64));
    desk.write("microrig.toml", "format = 1\n[[model]]\npath = 'example:digits'\nflags = '--input x.csv'");
    let notes = desk.microrig("check example:digits --input x.csv --json -").exits(0).run()["notes"].clone();
    assert!(notes[0].as_str().unwrap().starts_with("x.csv: quantized"), "{notes}");
    assert_eq!(desk.microrig("suite --json -").exits(0).run()["notes"], notes);
    desk.shell(
        "printf '#!/bin/sh\\n[ $1 = --version ] && echo 1 && exit\\nprintf \"bad\\\\nnote: no\\\\n\" >&2; exit 1' > cc",
    );
    desk.shell("chmod +x cc");
    assert_eq!(desk.microrig("suite --cc ./cc --json -").exits(2).says("note: no").run()["notes"], notes);
}

#[test]
fn every_form_of_the_report_names_each_case_that_has_gone_even_after_a_merge() {
    let desk = desk_with(&[("add-int8", "stays"), ("add-int8", "wakeword"), ("add-int8", "gesture")]);
    desk.microrig("suite cases --json costs.json").exits(0);
    desk.shell("rm -r cases/wakeword cases/gesture");
    for number in [1, 2] {
        desk.microrig(&format!("suite cases --baseline costs.json --shard {number}/2 --json {number}")).exits(0);
    }
    desk.microrig("merge 1 2 --json json --junit junit --markdown markdown --html html").exits(0).says("wakeword");
    for form in ["json", "junit", "markdown", "html"] {
        assert!(["wakeword", "gesture"].iter().all(|name| desk.text(form).contains(name)), "{form}");
    }
}

#[test]
fn after_the_printed_command_for_new_costs_the_same_suite_passes_and_the_baseline_is_whole() {
    let desk = Desk::empty();
    let settings = "format = 1\nbaseline = 'my costs.json'\nboards = ['cortex-m4', 'rv32imc']";
    desk.write("c i/own.toml", format!("{settings}\n[[model]]\npath = 'example:digits'"));
    let suite = "suite --config 'c i/own.toml'";
    finish(&mut desk.shell_with_microrig(&hint(&desk.microrig(suite).exits(2), "record it with `"))).exits(0);
    let line = format!("{suite} --board rv32imc --cflags '-O1 -DA' --no-fuse");
    finish(&mut desk.shell_with_microrig(&hint(&desk.microrig(&line).exits(1), "new costs, run `"))).exits(0);
    desk.microrig(&line).exits(0);
    assert!(desk.text("c i/my costs.json").contains("cortex-m4"));
    desk.microrig(&format!("{suite} --board nrf52840")).exits(2).says("list these cases and boards in the settings");
}

#[test]
fn the_printed_replay_command_runs_in_a_shell() {
    let desk = Desk::empty();
    desk.write("own.c", "void own(const char *x, char *y) { *y = x[4]; }");
    let line = "fuzz own.c --function own --arg in:int8[4] --arg out:int8[1] --cases 1 \"--findings=-it's $HOME\"";
    let done = desk.microrig(line).exits(1);
    let replay = format!("microrig replay {}", hint(&done, "= microrig replay "));
    finish(&mut desk.shell_with_microrig(&replay)).exits(1).says("out-of-bounds");
}

#[test]
fn help_after_a_program_is_no_pass() {
    let desk = desk();
    desk.shell("arm-none-eabi-gcc -mcpu=cortex-m0 --specs=rdimon.specs main.c -o main.elf");
    for flags in ["-h", "--help", "word --board cortex-m0 -h"] {
        desk.microrig(&format!("exec main.elf {flags}")).exits(2).says("put -- before it");
    }
    desk.microrig("exec main.elf -- -h").exits(1);
    desk.microrig("exec -h main.elf").exits(0).says("Examples:");
    desk.microrig("check net.tflite -h").exits(0).says("Examples:");
}

#[test]
fn a_model_and_its_input_can_come_through_pipes() {
    let desk = desk();
    let direct = desk.microrig("run float.tflite --input float/input_0.npy --json -").exits(0).run();
    let piped =
        "cat float.tflite | { cat float/input_0.npy | microrig run /dev/fd/3 --input /dev/stdin --json -; } 3<&0";
    assert_eq!(finish(&mut desk.shell_with_microrig(piped)).exits(0).run()["instructions"], direct["instructions"]);
}

#[test]
fn a_case_whose_path_is_not_text_is_refused_for_that_and_stops_no_other() {
    let desk = desk_with(&[("add-int8", "plain")]);
    desk.shell("cd cases; odd=$(printf 'caf\\351'); touch plain/$odd.txt; cp -r plain $odd");
    desk.microrig("suite cases").exits(2).says("is not UTF-8").says("1 passed, 1 could not be tested");
}

#[test]
fn every_command_that_runs_code_gives_the_same_report_under_each_engine() {
    let desk = desk();
    desk.shell("arm-none-eabi-gcc -mcpu=cortex-m0 --specs=rdimon.specs main.c -o main.elf");
    desk.write("microrig.toml", "format = 1\n[[model]]\npath = 'net.tflite'");
    desk.copy(&here("../fuzz/tests/findings/graph.json"), "finding.json");
    for line in [
        "check example:digits --stages 2",
        "run net.tflite",
        "build net.tflite -o module",
        CALL,
        "exec main.elf",
        "suite --shard 1/1",
        "fuzz session --cases 5 --shard 1/2",
        "fuzz net.tflite --cases 3",
        "replay finding.json",
    ] {
        let report = desk.microrig(&format!("{line} --json -")).exits(0).stdout;
        for engine in ["unicorn", "lockstep"] {
            assert_eq!(desk.microrig(&format!("{line} --engine {engine} --json -")).exits(0).stdout, report, "{line}");
        }
    }
}

#[test]
fn a_suite_hands_its_engine_to_each_check() {
    let done =
        desk_with(&[("add-int8", "add")]).microrig("suite cases --engine lockstep --max-instructions 9").exits(1);
    assert!(hint(&done, "to run it again: ").contains("--engine lockstep"), "{done:?}");
}

#[test]
fn too_little_address_space_is_the_machines_lack_and_no_finding() {
    let desk = desk();
    desk.write("microrig.toml", "format = 1\n[[model]]\npath = 'net.tflite'");
    desk.microrig("check example:digits --stages 3").exits(0);
    for line in
        ["check example:digits --stages 3", "suite", "fuzz pipeline --cases 3 --jobs 1", "fuzz session --cases 3"]
    {
        let done = finish(&mut desk.shell_with_microrig(&format!("ulimit -v 900000; microrig {line}")));
        assert!(done.code == 0 || done.code == 3 && done.stderr.contains("ulimit -v"), "{line}: {done:?}");
    }
    assert!(!desk.path("findings").exists());
}
