//! Talking to firmware: scripts, the awaited text, standard input, RTT and time limits.

use std::sync::Mutex;
use std::time::Duration;

use microrig_runtime::{Script, parse_duration};
use microrig_sim::FaultKind;

use crate::chip::*;
use crate::support::{assert_refused, assert_says};

const TICKING: &str = "shell.c -DTICKS";

fn shells() -> [Chip; 3] {
    [Chip::new(ARM, "shell.c"), Chip::new(ARM, TICKING), Chip::new(RISCV, "shell.c")]
}

#[test]
fn times_are_read_exactly() {
    for (text, nanoseconds) in
        [("2s", 2_000_000_000), ("1.5s", 1_500_000_000), ("10 ms", 10_000_000), (".25us", 250), ("0s", 0)]
    {
        assert_eq!(parse_duration(text), Some(Duration::from_nanos(nanoseconds)), "{text}");
    }
    for text in ["", "2", "s", ".s", "-1s", "+1s", "1,5s", "1e3s", "1.2.3s", "2m", "0.0001us", "99999999999999999999s"]
    {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}

#[test]
fn a_bad_script_is_refused_with_its_line() {
    for (line, words) in [
        ("await x", "`await` is not a command"),
        ("expect", "has no text"),
        ("wait 10", "`10` is not a time"),
        (r"send a\q", r"`\q` is not an escape"),
        (r"send \x4", r"`\x4` is not an escape"),
        (r"send \xé1", r"`\xé1` is not an escape"),
        (r"expect \", "is not an escape"),
    ] {
        assert_refused(Script::parse(&format!("# first\n\n{line}\n"), "talk.txt"), &["talk.txt: line 3", words]);
    }
    assert_refused(Script::parse("# only this\n", "talk.txt"), &["talk.txt", "does nothing"]);
    let chip = Chip::new("cortex-m4", "hello.c");
    assert_refused(Script::load(chip.elf()), &["app.elf", "not text"]);
    let firmware = chip.load(&chip.elf()).unwrap();
    let script = Script::parse("expect hello\nsend x", "talk.txt").ok();
    assert_refused(boot(&firmware, b"", |host| host.script = script), &["talk.txt: line 2", "cortex-m4 has no UART"]);
    assert_refused(boot(&firmware, b"", |host| host.until = Some(Vec::new())), &["is empty"]);
}

#[test]
fn a_script_talks_to_the_uart_and_hears_every_console() {
    for chip in shells() {
        let text =
            "\u{feff}# Saved on Windows.\r\n  expect ready> \r\nsend \\\\\\xfe\\r\r\n\r\nsend h\r\nexpect host\\n68";
        let script = Script::load(chip.write("talk.txt", text)).ok();
        // A script leaves standard input alone.
        let ran = boot(&chip.load(&chip.elf()).unwrap(), b"f", |host| host.script = script).unwrap();
        assert_eq!(ran.passed(), (None, "ready> 5c\nready> fe\nready> 0d\nready> from the host\n68"), "{}", chip.build);
    }
}

#[test]
fn a_wait_passes_simulated_time_and_loses_nothing_that_is_printed_meanwhile() {
    for chip in shells() {
        let ran = chip.play("send a\nwait 30ms\nexpect 61\nsend b\nexpect 62");
        assert_eq!((ran.passed(), ran.milliseconds(&chip) / 5), ((None, "ready> 61\nready> 62"), 6), "{}", chip.build);
    }
}

#[test]
fn each_text_is_sought_after_the_one_before_and_the_awaited_text_comes_last() {
    let chip = Chip::new(ARM, "shell.c");
    let ran = chip.run(|host| {
        host.script = Script::parse("send aab\nexpect 61\nexpect 61", "talk.txt").ok();
        host.until = Some(b"ready".into());
    });
    assert_eq!(ran.passed(), (None, "ready> 61\nready> 61\nready"));
    assert_says(chip.play("send a\nexpect 61\nexpect 1").fault(), &["line 3 of talk.txt still waits for `1`"]);
    assert_says(chip.play("expect ready  ").fault(), &[r"`ready\x20\x20`"]);
}

#[test]
fn at_most_the_rest_of_the_line_follows_the_last_text() {
    let ran = Chip::new(ARM, "hello.c").run(|host| host.until = Some(b"hel".into()));
    assert_eq!((ran.passed(), ran.exit.status.as_ref().ok()), ((None, "hello\n"), Some(&0)));
    assert_eq!(Chip::new(ARM, "shell.c").play("expect ready\nsend ab\nwait 5ms").passed(), (None, "ready> 61\n"));
}

#[test]
fn a_crash_or_an_exit_over_the_last_bytes_sent_is_seen() {
    for chip in shells() {
        for script in ["send c", "expect ready\nsend ac", "send abdc\nwait 1us"] {
            assert_eq!(chip.play(script).fault().kind, FaultKind::UnmappedAccess, "{script} {}", chip.build);
        }
        assert_eq!(chip.play("send f").passed().0, Some(3), "{}", chip.build);
    }
}

#[test]
fn quotes_and_escapes_that_are_taken_as_text_are_pointed_out() {
    let chip = Chip::new(ARM, "shell.c");
    assert_says(chip.play("expect \"ready\"").fault(), &["`\"ready\"` (quotes included)"]);
    assert_says(chip.run(|host| host.until = Some(br"ready\n".into())).fault(), &["(only a script has escapes)"]);
}

#[test]
fn a_last_send_is_done_when_the_program_has_taken_it() {
    let chip = Chip::new(ARM, "shell.c");
    assert_eq!(chip.play("send abd").passed(), (None, "ready> 61\nready> 62\nready> 64\nready> "));
    assert_says(chip.play("send fab").fault(), &["exited with code 3", "line 1 of talk.txt", "has not taken all"]);
    assert_eq!(chip.play("send f\nwait 1s").passed().0, Some(3));
    assert_says(Chip::new(ARM, "hello.c").play("send a\nexpect b").fault(), &["`b`", "receiver is off"]);
}

#[test]
fn a_script_that_is_left_waiting_fails_and_says_for_what() {
    let chip = Chip::new(ARM, "shell.c");
    for (letter, kind, returned) in [
        ('q', FaultKind::Deadlock, Some(0)),
        ('f', FaultKind::Deadlock, Some(3)),
        ('c', FaultKind::UnmappedAccess, None),
        ('s', FaultKind::InstructionLimit, None),
        ('z', FaultKind::Deadlock, None),
    ] {
        let ran = chip.play(&format!("send 0123456789{letter}\n\nexpect never\\r"));
        let fault = ran.fault();
        assert_eq!((fault.kind, ran.exit.returned), (kind, returned), "{fault}");
        assert_says(fault, &["; line 3 of talk.txt still waits for `never\\r`", "last lines:\n", "|  ready> 39\n"]);
        assert_eq!((fault.console.len(), fault.console.last().map(|line| &line[..5])), (8, Some("ready")));
    }
    let ran = Chip::new(ARM, "hello.c").run(|host| host.until = Some(b"absent".into()));
    assert_says(ran.fault(), &["exited with code 7; the run still waits for `absent`", "|  hello\n   |  and more"]);
}

#[test]
fn standard_input_reaches_the_uart_whether_the_program_polls_or_sleeps() {
    for chip in shells() {
        let ran = boot(&chip.load(&chip.elf()).unwrap(), b"a\nq", |_| ()).unwrap();
        assert_eq!(ran.passed(), (Some(0), "ready> 61\nready> 0a\nready> bye\n"), "{}", chip.build);
    }
    let chip = Chip::new(ARM, "shell.c");
    let ran = boot(&chip.load(&chip.elf()).unwrap(), b"a", |_| ()).unwrap();
    assert_eq!((ran.fault().kind, &*ran.console), (FaultKind::Deadlock, "ready> 61\nready> "));
}

#[test]
fn input_is_awaited_in_real_time_only_by_a_run_with_no_end_of_its_own() {
    static LOOKS: Mutex<Vec<Duration>> = Mutex::new(Vec::new());
    fn is_ready_at_the_third_look(patience: Duration) -> bool {
        let mut looks = LOOKS.lock().unwrap();
        looks.push(patience);
        looks.len() == 3
    }
    for (source, limit, until, looks) in [
        (TICKING, None, None, vec![Duration::from_millis(10); 3]),
        (TICKING, milliseconds(100), None, vec![Duration::ZERO; 3]),
        (TICKING, None, Some(b"bye".to_vec()), vec![Duration::ZERO; 3]),
        // Its receiver is off.
        ("hello.c -DBODY=start_ticks(25000);for(int(n)=0;n<30;n++)ASM(\"wfi\")", None, None, vec![]),
    ] {
        let chip = Chip::new(ARM, source);
        let ran = boot(&chip.load(&chip.elf()).unwrap(), b"q", |host| {
            host.input_is_ready = Some(&is_ready_at_the_third_look);
            (host.time_limit, host.until) = (limit, until);
        });
        let ran = ran.unwrap();
        ran.passed();
        assert_eq!((std::mem::take(&mut *LOOKS.lock().unwrap()), ran.milliseconds(&chip) / 5), (looks, 6));
    }
}

#[test]
fn a_time_limit_stops_a_program_that_works_and_one_that_sleeps() {
    for (source, sleeps) in [("hello.c -DBODY=for(;;)answer++", false), (TICKING, true)] {
        let chip = Chip::new(ARM, source);
        let ran = chip.run(|host| host.time_limit = milliseconds(25));
        assert_eq!((ran.fault().kind, ran.milliseconds(&chip)), (FaultKind::TimeLimit, 25));
        assert_says(ran.fault(), &["25ms of simulated time", "in main"]);
        assert_eq!(ran.exit.sleep_cycles > ran.exit.counts.cycles / 2, sleeps);
    }
}

#[test]
fn a_program_that_sleeps_for_an_hour_is_stopped_unless_it_has_a_time_limit() {
    let chip = Chip::new(ARM, "hello.c -DBODY=start_ticks(1<<24);for(;;){ASM(\"wfi\");say(\"\");}");
    let ran = chip.run(|_| ());
    assert_eq!((ran.fault().kind, ran.milliseconds(&chip) / 1000), (FaultKind::TimeLimit, 3600));
    assert_says(ran.fault(), &["slept for an hour", "set a time limit"]);
    assert_eq!(chip.run(|host| host.time_limit = milliseconds(4_000_000)).milliseconds(&chip) / 1000, 4000);
    assert_eq!(chip.play("wait 4000s").passed(), (None, ""));
}

#[test]
fn a_program_that_prints_without_end_is_stopped() {
    let ran = Chip::new(ARM, "hello.c -DBODY=for(;;)*(volatile*)0xe0000000=0x0a616161;").run(|_| ());
    assert_says(ran.fault(), &["printed 4 MiB", "set a time limit"]);
}

#[test]
fn a_limit_names_the_register_that_the_program_is_stuck_on() {
    let chip = Chip::new(ARM, "shell.c");
    let ran = chip.run(|host| (host.script, host.time_limit) = (Script::parse("wait 1s", "").ok(), milliseconds(50)));
    assert_eq!(ran.fault().kind, FaultKind::TimeLimit);
    assert_says(ran.fault(), &["keeps polling", "0x40004004"]);
}

#[test]
fn rtt_is_found_by_its_symbol_or_by_a_search_whatever_ram_held_before() {
    const TEXT: &str = "longer-than-the-ring-by-some-way";
    for board in [ARM, "rv64imafdc"] {
        let chip = Chip::new(board, &format!("rtt.c -DTEXT=\"{TEXT}\""));
        for path in [chip.elf(), chip.copy("app.bin", "-O binary"), chip.copy("stripped.elf", "-S")] {
            let ran = chip.run_file(&path, |host| host.ram_seed = (board == ARM).then_some(5));
            assert_eq!(ran.passed(), (Some(0), TEXT), "{path:?} on {board}");
        }
    }
}

#[test]
fn rtt_text_that_no_search_has_met_is_read_at_every_kind_of_end() {
    for end in ["leave(0)", "WORD(0x70000000)=0", "ASM(\"wfi\")"] {
        let chip = Chip::new(ARM, &format!("rtt.c -DTEXT=\"short\" -DEND={end}"));
        let path = chip.copy("app.bin", "-O binary");
        assert_eq!(chip.run_file(&path, |_| ()).console, "short", "{end}");
        assert_eq!(chip.run_file(&path, |host| host.until = Some(b"short".into())).passed(), (None, "short"), "{end}");
    }
}

#[test]
fn a_damaged_rtt_block_is_left_alone() {
    for damage in ["size=0", "size=-1", "read=16", "ring=(char*)0x70000000", "up_count=0"] {
        let chip = Chip::new(
            ARM,
            &format!("rtt.c -DTEXT=\"fine\" -DEND=say(\"\");_SEGGER_RTT.{damage};_SEGGER_RTT.written=9"),
        );
        assert_eq!(chip.run(|_| ()).passed(), (Some(0), "fine"), "{damage}");
    }
}
