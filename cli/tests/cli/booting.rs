//! `exec` on firmware with interrupts and a UART, which never exits by itself.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::devices::Running;
use crate::support::{Desk, Done, finish};

const EXEC: &str = "exec beats.elf --board mps2-an385";

/// A folder with `beats.elf`, `beats.hex` and `beats.bin`.
pub fn desk_with_firmware() -> Desk {
    let desk = Desk::new();
    desk.shell("sh -e beats.sh");
    desk
}

/// An SVD file with the one register that the firmware's command `r` prints.
pub fn svd(reset_value: u32) -> String {
    format!(
        "<device><name>PART</name><peripherals><peripheral><name>SENSOR</name><baseAddress>0x4f000000</baseAddress>\
         <registers><register><name>ID</name><addressOffset>4</addressOffset><size>32</size>\
         <resetValue>{reset_value}</resetValue></register></registers></peripheral></peripherals></device>"
    )
}

/// Runs the firmware with some keys as its standard input.
fn typing(desk: &Desk, keys: &str, flags: &str) -> Done {
    desk.write("keys", keys);
    finish(desk.command(&format!("{EXEC} {flags}")).stdin(std::fs::File::open(desk.path("keys")).unwrap()))
}

#[test]
fn every_form_of_an_image_runs_alike_until_its_console_shows_a_text() {
    let desk = desk_with_firmware();
    let images = ["beats.elf", "beats.hex", "beats.bin", "beats.bin --load-address 0x0", "beats.bin --load-address 0"];
    let runs = images.map(|image| {
        let done = desk.microrig(&format!("exec {image} --board mps2-an385 --until 'beat 12' --json run.json"));
        let done = done.exits(0).says("PASS  beats on mps2-an385: the console showed `beat 12`").says("  asleep  ");
        assert_eq!(done.stdout.trim_end(), Vec::from_iter((1..=12).map(|beat| format!("beat {beat}"))).join("\n"));
        serde_json::from_str::<serde_json::Value>(&desk.text("run.json")).unwrap()["runs"][0].clone()
    });
    assert!(runs.iter().all(|run| run["instructions"] == runs[0]["instructions"] && run["returned"].is_null()));
    assert!((12.0..12.5).contains(&runs[0]["milliseconds"].as_f64().unwrap()), "{}", runs[0]);
    desk.microrig("exec beats.bin --board mps2-an385 --load-address 0x70000000").exits(2).says("0x70000000");
    let done = desk.microrig("exec beats.hex --board mps2-an385 --until '1\n' --budget ram=4KiB").exits(1);
    assert!(!done.says("all the board's RAM counts").stderr.contains("  RAM  "));
}

#[test]
fn the_summary_has_each_tasks_stack_and_the_time_asleep() {
    let done = desk_with_firmware().microrig(&format!("{EXEC} --until 'beat 2' --json -")).exits(0);
    let run = done.run();
    let [stack, asleep] = [&run["tasks"][0]["stack_peak_bytes"], &run["sleep_cycles"]].map(|n| n.as_u64().unwrap());
    assert!((56..128).contains(&stack) && (45_000..50_000).contains(&asleep), "{run}");
    done.says(&format!("  task stack    {stack} bytes at the peak of `server`\n")).says(&format!(
        "  asleep        {},{:03} of those cycles, 1.9",
        asleep / 1000,
        asleep % 1000
    ));
}

#[test]
fn a_time_limit_fails_a_run_that_has_not_ended_by_then() {
    let desk = desk_with_firmware();
    let done = desk.microrig(&format!("{EXEC} --until 'beat 12' --time-limit 5.5ms --json -")).exits(1);
    assert!(done.stderr.contains("beat 5\n") && !done.stderr.contains("beat 6"), "{done:?}");
    assert_eq!(done.run()["fault"]["kind"], "time-limit");
    desk.microrig(&format!("{EXEC} --until 'beat 12' --time-limit 13ms")).exits(0);
}

#[test]
fn a_script_talks_to_the_console_and_says_what_it_was_left_waiting_for() {
    let desk = desk_with_firmware();
    desk.write("talk", "# Doubling\nexpect > \nsend d21\\n\nexpect 42\n");
    desk.microrig(&format!("{EXEC} --script talk")).exits(0).says("> 42").says("mps2-an385: the script is done");
    desk.write("talk", "expect > \nsend d21\\n\nexpect 43\n");
    desk.microrig(&format!("{EXEC} --script talk --time-limit 50ms")).exits(1).says("`43`").says("time-limit");
    desk.write("talk", "expect > \nshout d21\n");
    assert_eq!(desk.microrig(&format!("{EXEC} --script talk")).exits(2).says("talk").says("line 2").stdout, "");
}

#[test]
fn standard_input_reaches_the_uart_and_an_open_pipe_holds_nothing_up() {
    let desk = desk_with_firmware();
    let mut command = desk.command(&format!("{EXEC} --pass-exit-code"));
    let mut running =
        Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let (mut keys, console) = (running.0.stdin.take().unwrap(), running.0.stdout.take().unwrap());
    let mut console = std::io::BufReader::new(console).bytes();
    // Each prompt must be shown before anything more is typed.
    for (awaited, answer) in [("beat 20\n> ", "d4\nd50\n"), ("8\n> 100\n> ", "x7\n")] {
        let mut shown = Vec::new();
        while !shown.ends_with(awaited.as_bytes()) {
            shown.push(console.next().expect("the console ended").unwrap());
        }
        keys.write_all(answer.as_bytes()).unwrap();
    }
    assert_eq!(running.0.wait().unwrap().code(), Some(7));
}

#[test]
fn the_summary_starts_a_line_of_its_own_and_leaves_the_console_as_it_was() {
    let desk = desk_with_firmware();
    let unfinished = typing(&desk, "x0\n", "").exits(0);
    assert!(unfinished.stdout.ends_with("beat 20\n> ") && unfinished.stderr.starts_with("\n  instr"), "{unfinished:?}");
    let finished = desk.microrig(&format!("{EXEC} --time-limit 2500us")).exits(1);
    assert!(finished.stdout.ends_with("beat 2\n") && finished.stderr.starts_with("  instr"), "{finished:?}");
    let joined = finish(&mut desk.shell_with_microrig(&format!("microrig {EXEC} <keys 2>&1")));
    joined.says("beat 20\n> \n  instructions");
    typing(&desk, "x0\n", "--json -").says("beat 20\n> \n  instructions");
}

#[test]
fn a_programs_own_exit_code_is_passed_on_but_no_failure_becomes_0() {
    let desk = desk_with_firmware();
    desk.write("waits", "expect > \nsend x0\\n\nexpect never\n");
    for (keys, flags, code) in [
        ("x0\n", "", 0),
        ("x77\n", "", 77),
        ("x258\n", "", 2),
        ("x256\n", "", 1),
        ("x4294967295\n", "", 255),
        ("x0\n", "--budget instructions=10", 1),
        ("x0\n", "--until never", 1),
        ("", "--script waits", 1),
        ("", "--until 'beat 1'", 0),
        ("f", "", 1),
        ("f", "--fault-handlers", 9),
        ("x77\n", "--json /dev/full", 2),
    ] {
        let done = typing(&desk, keys, &format!("--pass-exit-code {flags}"));
        assert_eq!(done.code, code, "{keys} {flags}: {done:?}");
    }
    typing(&desk, "x77\n", "").exits(1).says("it exited with code 77");
}

#[test]
fn seeded_ram_shows_a_variable_that_nothing_wrote() {
    let desk = desk_with_firmware();
    let [zeros, first, again, second] =
        ["", "--ram-seed 1", "--ram-seed 1", "--ram-seed 2"].map(|flag| typing(&desk, "mx0\n", flag).exits(0).stdout);
    assert!(zeros.ends_with("> 0\n> "), "{zeros}");
    assert!(first == again && first != zeros && first != second, "{first} {second}");
}

#[test]
fn an_svd_file_gives_a_register_its_reset_value() {
    let desk = desk_with_firmware();
    desk.write("part.svd", svd(1234));
    typing(&desk, "rx0\n", "").exits(1).says("0x4f000004");
    typing(&desk, "rx0\n", "--svd part.svd").exits(0).says("> 1234\n");
}

#[test]
fn no_report_replaces_a_script_or_an_svd_file() {
    let desk = desk_with_firmware();
    desk.write("talk", "expect beat 1\n");
    desk.write("parts/part.svd", svd(1));
    desk.write("parts/own.toml", "format = 1\nextends = 'mps2-an385'\nname = 'own'\nsvd = 'part.svd'\n");
    let before = desk.contents();
    for flags in [
        "--script talk --json talk",
        "--svd parts/part.svd --junit parts/part.svd",
        "--board parts/own.toml --html parts/part.svd",
    ] {
        desk.microrig(&format!("exec beats.elf --force {flags}")).exits(2).says("which this command reads");
    }
    assert_eq!(desk.contents(), before);
    desk.microrig("exec beats.elf --board parts/own.toml --svd talk").exits(2).says("names an SVD file already");
}

#[test]
fn bad_flags_are_refused_before_anything_runs() {
    let desk = desk_with_firmware();
    desk.write("torn.svd", &svd(1)[..100]);
    for (words, message) in [
        ("beats.elf --load-address 0", "only for a .bin"),
        ("beats.hex --load-address 0", "only for a .bin"),
        ("beats.bin --load-address 8000000h", "hexadecimal after 0x"),
        ("beats.elf --until ''", "empty text"),
        ("beats.elf --time-limit 2", "such as 2s"),
        ("beats.elf --time-limit 0s", "above 0"),
        ("beats.elf --ram-seed x", "--ram-seed"),
        ("beats.elf --option DBANK", "NAME=VALUE"),
        ("beats.elf --option DBANK=0", "--option DBANK=0: "),
        ("beats.elf --script absent", "absent: there is no such file"),
        ("beats.elf --svd absent", "absent: there is no such file"),
        ("beats.elf --svd torn.svd", "torn.svd"),
    ] {
        assert_eq!(desk.microrig(&format!("exec {words} --board mps2-an385")).exits(2).says(message).stdout, "");
    }
}

#[test]
fn an_image_that_is_given_as_a_model_is_sent_to_exec() {
    let desk = desk_with_firmware();
    for command in ["check", "inspect", "run"] {
        for image in ["beats.hex", "beats.bin"] {
            desk.microrig(&format!("{command} {image}")).exits(2).says("if it is firmware, run it with `exec`");
        }
    }
}
