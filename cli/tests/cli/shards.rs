//! `--shard` and `merge`.

use serde_json::Value;

use crate::suite::{desk_with, spoil};
use crate::support::{Desk, finish};

/// Runs a command whole and in shards, and proves that those merge, in any order, to the same reports and exit code.
pub fn merged(desk: &Desk, line: &str, count: u64, code: i32) -> Value {
    let forms = |name: &str| format!("--json {name}.json --junit {name}.xml --html {name}.html");
    let is_campaign = line.starts_with("fuzz");
    desk.microrig(&format!("{line} {}", forms("whole"))).exits(code);
    for number in 1..=count {
        let findings = if is_campaign { format!("--findings {number}/findings") } else { String::new() };
        desk.microrig(&format!("{line} --shard {number}/{count} --json {number}/report.json {findings}"));
    }
    let files: String = (1..=count).rev().map(|number| format!(" {number}/report.json")).collect();
    let done = desk.microrig(&format!("merge {files} {}", forms("merged"))).exits(code);
    for form in ["json", "xml", "html"] {
        assert_eq!(desk.text(&format!("merged.{form}")), desk.text(&format!("whole.{form}")), "{line}");
    }
    for path in done.stdout.lines().filter_map(|line| line.strip_prefix("   = microrig replay ")) {
        assert_eq!(desk.text(path), desk.text(path.split_once('/').unwrap().1));
    }
    serde_json::from_str(&desk.text("merged.json")).unwrap()
}

#[test]
fn three_shards_of_a_suite_merge_to_the_report_of_one_run() {
    let desk =
        desk_with(&[("add-int8", "add"), ("add-int8", "broken"), ("relu-float32", "changed"), ("pad-int8", "pad")]);
    let line = "suite cases --board cortex-m4 --board rv32imc";
    merged(&desk, "suite cases/add", 3, 0);
    spoil(&desk, "cases/changed/test_data_set_0/output_0.npy");
    assert_eq!(merged(&desk, line, 3, 1)["runs"].as_array().unwrap().len(), 8);
    desk.shell("rm cases/broken/test_data_set_0/output_1.npy");
    merged(&desk, &format!("{line} --budget flash=500"), 3, 2);
}

#[test]
fn three_shards_of_a_campaign_merge_to_the_report_of_one_run_with_its_findings() {
    let desk = Desk::empty();
    assert_eq!(merged(&desk, "fuzz planner --cases 100 --seed 3", 3, 0)["campaign"]["ran"], 100);
    merged(&desk, "fuzz allocator --cases 2", 3, 0);

    let body = "if (n % 16 == 5) y[1] = 0;\nif (n % 16 == 11) *y = x[4];\nelse *y = 1;";
    desk.write("own.c", format!("void own(const signed char *x, signed char *y, int n) {{\n{body}\n}}"));
    let line = "fuzz own.c --function own --arg in:int8[4] --arg out:int8[1] --arg i32:0..200 --cases 150";
    let findings = merged(&desk, line, 3, 1)["campaign"]["findings"].clone();
    let first: Value = serde_json::from_str(&desk.text("1/report.json")).unwrap();
    assert_eq!(findings.as_array().unwrap().len(), 2);
    assert!(findings[0]["cases"].as_u64() > first["campaign"]["findings"][0]["cases"].as_u64(), "{findings}");
    assert!(merged(&desk, &format!("{line} --stop-at-first"), 3, 1)["campaign"]["cases"].as_u64() < Some(50));
}

#[test]
fn missing_repeated_and_foreign_shards_are_named() {
    let desk = desk_with(&[("add-int8", "a"), ("add-int8", "b"), ("add-int8", "c")]);
    for (name, line) in [
        ("1", "suite cases --shard 1/3"),
        ("2", "suite cases --shard 2/3"),
        ("3", "suite cases --shard 3/3"),
        ("whole", "suite cases/a"),
        ("half", "suite cases --shard 2/2"),
        ("board", "suite cases --shard 3/3 --board rv32imc"),
        ("flags", "suite cases --shard 3/3 --no-sanitize"),
        ("budget", "suite cases --shard 3/3 --budget ram=1MiB"),
        ("failed", "suite absent --shard 3/3"),
        ("fuzz-1", "fuzz allocator --cases 9 --shard 1/2"),
        ("fuzz-2", "fuzz allocator --cases 9 --shard 2/2"),
        ("seed", "fuzz allocator --cases 9 --shard 2/2 --seed 1"),
        ("longer", "fuzz allocator --cases 10 --shard 2/2"),
        ("many", "fuzz allocator --cases 9 --shard 1/18446744073709551615"),
    ] {
        desk.microrig(&format!("{line} --json {name}"));
    }
    spoil(&desk, "cases/a/test_data_set_0/output_0.npy");
    desk.microrig("suite cases --shard 3/3 --json later").exits(0);
    desk.write("cut", &desk.read("3")[..300]);
    desk.write("stopped", desk.text("fuzz-2").replace("\"interrupted\": false", "\"interrupted\": true"));
    let mut emptied: Value = serde_json::from_str(&desk.text("3")).unwrap();
    emptied["runs"] = Value::Array(Vec::new());
    desk.write("emptied", emptied.to_string());
    emptied["shard"]["positions"] = Value::Array(Vec::new());
    desk.write("hollow", emptied.to_string());

    for (files, words) in [
        ("1 3", "shard 2/3 is missing"),
        ("1 2 3 2", "shard 2/3 is repeated: 2 and 2"),
        ("1 2 3 whole", "whole is foreign: it was not made with --shard"),
        ("half 1 2 3", "half is foreign: unlike 1, it has 2 shards, not 3"),
        ("1 2 board", "board is foreign: unlike 1, it has boards"),
        ("1 2 flags", "flags is foreign: unlike 1, it has flags `--rtol 0 --atol 0 --no-sanitize #"),
        ("1 2 budget", "budget is foreign: unlike 1, it has budgets"),
        ("1 2 later", "later is foreign: unlike 1, it has cases"),
        ("1 2 later", "shard 3/3 is missing"),
        ("1 2 3 fuzz-1", "command `fuzz allocator`, not `suite`"),
        ("1 2 failed", "failed is of a command that could not finish"),
        ("1 2 cut", "cut: this is not a whole report"),
        ("1 2 emptied", "emptied is damaged"),
        ("1 2 hollow", "do not hold each run once"),
        ("fuzz-1 seed", "--seed `1`, not `0`"),
        ("fuzz-1 longer", "--cases `10`, not `9`"),
        ("fuzz-1 stopped", "stopped was interrupted"),
        ("many", "shards 2/18446744073709551615 to"),
    ] {
        assert_eq!(desk.microrig(&format!("merge {files} --json -")).exits(2).says(words).report()["verdict"], "error");
    }
}

#[test]
fn a_shard_that_checked_another_build_of_a_module_is_foreign() {
    let desk = Desk::empty();
    desk.write("microrig.toml", "format = 1\n[[model]]\npath = 'example:digits'\nflags = '--module saved'");
    for number in [1, 2] {
        desk.microrig(&format!("build example:digits -o saved --cflags -O{number}")).exits(0);
        desk.microrig(&format!("suite --shard {number}/2 --json {number}")).exits(0);
    }
    desk.microrig("merge 1 2").exits(2).says("2 is foreign: unlike 1, it has files that its checks read");
}

/// The one run is in the first shard, so the second must know of files that it has no use for itself.
#[test]
fn shards_must_agree_on_every_file_that_any_check_reads_but_not_on_where_it_lies() {
    let desk = Desk::empty().with("relu-float32", "net");
    desk.microrig("build example:digits --stages 2 -o saved").exits(0);
    desk.write("own.c", "#include <own.h>\nvoid own(const float *x, float *y) { *y = *x; }");
    desk.shell("mkdir headers; touch headers/own.h forced.h; sed -i /^sha256/d saved/pipeline.toml");
    desk.shell("printf '#!/bin/sh\\nexec arm-none-eabi-gcc \"$@\"\\n' > wrapper; chmod +x wrapper");
    desk.write("x.csv", "0.5\n".repeat(64));
    for (model, flags, change) in [
        ("net.tflite", "--object own.c --function own -I headers", "echo >> headers/own.h"),
        ("example:digits", "--input image=x.csv", "sed -i 1s/5/6/ x.csv"),
        ("example:digits", "--cflags \"-include forced.h\"", "echo >> forced.h"),
        ("example:digits", "--cc ./wrapper", "echo >> wrapper"),
        ("example:digits", "--module saved", "rm -r saved/stage2; microrig build example:digits -o saved/stage2"),
    ] {
        desk.write("microrig.toml", format!("format = 1\n[[model]]\npath = '{model}'\nflags = '{flags}'"));
        desk.microrig("suite --shard 1/2 --json 1.json");
        let elsewhere = Desk::empty();
        elsewhere.copy(&desk.path("."), ".");
        elsewhere.microrig("suite --shard 2/2 --json 2.json").exits(0);
        assert!(elsewhere.microrig("merge 1.json 2.json").code < 2, "{flags}");
        finish(&mut elsewhere.shell_with_microrig(change)).exits(0);
        elsewhere.microrig("suite --shard 2/2 --json 2.json").exits(0);
        elsewhere.microrig("merge 1.json 2.json").exits(2).says("2.json is foreign");
    }
}

#[test]
fn shards_must_agree_on_the_flags_that_a_wrapper_takes_from_the_environment() {
    let desk = Desk::empty();
    desk.write("wrapper", "#!/bin/sh\nexec arm-none-eabi-gcc \"$@\" $EXTRA\n");
    desk.shell("chmod +x wrapper");
    desk.write("microrig.toml", "format = 1\n[[model]]\npath = 'example:digits'\nflags = '--cc ./wrapper'");
    desk.microrig("suite --shard 1/2 --json 1.json").exits(0);
    for (extra, code) in [("", 0), ("-O0", 2)] {
        finish(desk.command("suite --shard 2/2 --json 2.json").env("EXTRA", extra)).exits(0);
        desk.microrig("merge 1.json 2.json").exits(code);
    }
}
