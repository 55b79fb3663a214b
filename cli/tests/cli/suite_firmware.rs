//! `[[firmware]]` in `microrig.toml`.

use crate::booting::{desk_with_firmware, svd};
use crate::shards::merged;
use crate::suite::verdicts;
use crate::support::{Desk, finish, here};

const HEAD: &str = "format = 1\nboards = ['mps2-an385']\n";

/// A folder with the stored settings, and all that they name.
fn desk() -> Desk {
    let desk = desk_with_firmware();
    desk.copy(&here("tests/cli/firmware-format-1.toml"), "microrig.toml");
    desk.write("scripts/sensor.txt", "expect > \nsend r\nexpect 12\n");
    desk.write("part.svd", svd(1234));
    desk
}

#[test]
fn firmware_has_budgets_a_baseline_and_reports_as_a_model_does() {
    let desk = desk();
    desk.microrig("suite --update --no-baseline --json costs.json").exits(0).says("0 data sets changed");
    let done = desk.microrig("suite --json - --junit junit.xml --engine lockstep").exits(0);
    let all = [
        "example:digits mps2-an385 pass",
        "beats.hex mps2-an385 pass",
        "sensor mps2-an385 pass",
        "sensor mps2-an386 pass",
    ];
    assert_eq!(verdicts(&done.report()), all);
    assert_eq!(done.stdout, desk.text("costs.json"));
    assert!(!done.stderr.contains("beat 1") && desk.text("junit.xml").contains("sensor"), "{done:?}");

    let done = desk.microrig("suite scripts --board mps2-an386 --cc clang --json -").exits(0);
    assert_eq!(verdicts(&done.says("--cc does nothing, as every case is firmware").report()), all[3..]);
    desk.microrig("suite scripts --board rv32imc").exits(2).says("no case is for rv32imc");
    desk.microrig("suite --board mps2-an500 --no-baseline").exits(0).says("firmware for other boards: `sensor`");
    desk.microrig("suite scripts --budget flash=100").exits(1).says("over budget");
    desk.microrig("suite scripts --max-instructions 100").exits(1).says("instruction-limit");
    for file in ["beats.elf", "scripts/sensor.txt", "part.svd"] {
        desk.microrig(&format!("suite --force --junit {file}")).exits(2).says("which this command reads");
    }
    desk.write("scripts/sensor.txt", "expect > \nsend d1\\nr\nexpect 12\n");
    desk.microrig("suite scripts").exits(1).says("grew: ").says("to accept the new costs");
}

#[test]
fn a_failure_shows_the_consoles_end_and_a_command_that_fails_alike() {
    let desk = desk_with_firmware();
    desk.write("it's a script", "expect > \nsend x3\\n\nwait 1s\n");
    let cases = "[[firmware]]\npath = 'beats.elf'\nscript = \"it's a script\"\nflags = '--ram-seed 1 -- -v'\n\
                 [[firmware]]\npath = 'beats.bin'\nuntil = \"-- $beat\\t'1'\\r\"\ntime_limit = '3ms'\n";
    desk.write("microrig.toml", format!("{HEAD}{cases}"));
    desk.shell("mkdir elsewhere");
    let from_elsewhere = |line: &str| finish(&mut desk.shell_with_microrig(&format!("cd elsewhere; {line}")));
    let suite = from_elsewhere("microrig suite --config ../microrig.toml --json -").exits(1).says("beat 20\n");
    let commands: Vec<_> = suite.stderr.lines().filter_map(|line| line.strip_prefix("to run it again: ")).collect();
    assert_eq!(commands.len(), 2, "{suite:?}");
    for (command, run) in commands.iter().zip(suite.report()["runs"].as_array().unwrap()) {
        let again = from_elsewhere(&command.replace(" exec ", " exec --json - ")).exits(1).run();
        assert_eq!([&again["instructions"], &again["fault"]], [&run["instructions"], &run["fault"]], "{command}");
    }
}

#[test]
fn shards_merge_unless_an_image_a_script_an_svd_file_or_an_ending_differs() {
    let desk = desk();
    merged(&desk, "suite --no-baseline", 2, 0);
    for change in [
        "echo 'expect 34' >> scripts/sensor.txt",
        "sed -i s/1234/1235/ part.svd",
        "printf 1 >> beats.elf",
        "sed -i 's/beat 12/beat 13/' microrig.toml",
        "sed -i s/100ms/90ms/ microrig.toml",
        "sed -i 's/ram-seed 7/ram-seed 8/' microrig.toml",
    ] {
        desk.microrig("suite . --no-baseline --board mps2-an385 --shard 1/2 --json 1.json");
        desk.shell(change);
        desk.microrig("suite . --no-baseline --board mps2-an385 --shard 2/2 --json 2.json");
        desk.microrig("merge 1.json 2.json").exits(2).says("is foreign");
    }
}

#[test]
fn bad_entries_say_what_to_write_instead() {
    let desk = desk_with_firmware();
    let firmware = "[[firmware]]\npath = 'beats.elf'\n";
    for (text, words) in [
        (format!("{firmware}until = ''"), "empty text"),
        (format!("{firmware}time_limit = '2'"), "line 5"),
        (format!("{firmware}data = 'here'"), "unknown field `data`"),
        (format!("{firmware}script = 'absent'"), "absent: there is no such file"),
        (format!("{firmware}script = '.'"), "not an ordinary file"),
        (format!("{firmware}flags = '--no-fuse'"), "`microrig exec --help` lists them"),
        (format!("{firmware}flags = '--time-limit 1s'"), "use the key `time_limit`"),
        (format!("{firmware}flags = '--pass-exit-code'"), "cannot be among them"),
        (format!("{firmware}flags = '--load-address 0'"), "only for a .bin"),
        (format!("{firmware}{firmware}"), "would run twice"),
        ("[[model]]\npath = 'beats.elf'".into(), "list it under [[firmware]]"),
        ("[[model]]\npath = 'beats.hex'".into(), "list it under [[firmware]]"),
        ("[[model]]\npath = 'beats.bin'".into(), "list it under [[firmware]]"),
    ] {
        desk.write("microrig.toml", format!("{HEAD}{text}"));
        desk.microrig("suite").exits(2).says(words);
    }
    desk.copy(&here("../golden/models/digits.tflite"), "digits.bin");
    desk.write("microrig.toml", "format = 1\n[[model]]\npath = 'digits.bin'");
    desk.microrig("suite").exits(0);
}

#[test]
fn the_library_runs_firmware_in_process_to_the_same_report() {
    let desk = desk_with_firmware();
    desk.write("passes", "expect > \nsend d8\\n\nexpect 16\n");
    desk.write("fails", "expect > \nsend f\nexpect 16\n");
    // The library works in the current folder, which the tests share, so these paths are absolute.
    let entry = |script: &str| {
        let (image, path) = (desk.path("beats.elf"), desk.path(script));
        format!("[[firmware]]\nname = '{script}'\npath = {image:?}\nscript = {path:?}\ntime_limit = '1s'\n")
    };
    desk.write("microrig.toml", format!("{HEAD}{}{}", entry("passes"), entry("fails")));
    let mut suite = microrig::Suite::of_folders(&[desk.path("")]);
    suite.settings = microrig_golden::suite::Settings::load(&desk.path("microrig.toml")).unwrap();
    let done = desk.microrig("suite --json -").exits(1);
    assert_eq!(verdicts(&done.report()), ["passes mps2-an385 pass", "fails mps2-an385 fail"]);
    assert_eq!(suite.run().unwrap().to_json(), done.stdout);
}
