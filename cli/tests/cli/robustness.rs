//! A shared, damaged or unwritable cache, a kill, a full disk and a closed pipe.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use microrig::Module;
use signal_hook::consts::SIGXFSZ;

use crate::support::{Desk, finish};
use crate::tflite::{FLOAT32, Model};

const NEG: i32 = 59;
const RUN: &str = "run net.tflite --json -";

/// With a model that compiles in no time.
fn desk() -> Desk {
    let (desk, mut model) = (Desk::new(), Model::default());
    let [x, y] = ["x", "y"].map(|name| model.tensor(name, FLOAT32, &[2000]));
    model.operator(NEG, &[x], y, &[]);
    desk.write("net.tflite", model.finish(&[x], &[y]));
    desk
}

fn with_own_cache(desk: &Desk, line: &str) -> Command {
    let mut command = desk.command(line);
    command.env("MICRORIG_CACHE", desk.path("cache"));
    command
}

/// Every file below a folder, with its hash.
fn contents(desk: &Desk, folder: &str) -> String {
    desk.shell(&format!("find {folder} -type f -exec cksum {{}} + | sort")).stdout
}

/// The same command where no file can grow past 1 KiB, which is how a full disk looks to a program.
fn short_of_room(command: &Command) -> Command {
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -c 0; ulimit -f 2; exec \"$@\"", "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    limited.envs(command.get_envs().map(|(name, value)| (name, value.unwrap())));
    limited.current_dir(command.get_current_dir().unwrap());
    limited
}

#[test]
fn runs_that_start_together_on_an_empty_cache_agree_and_leave_it_as_one_run_does() {
    let desk = desk();
    let (alone, cache) = (finish(&mut with_own_cache(&desk, RUN)).exits(0).stdout, contents(&desk, "cache"));
    assert!(!cache.is_empty());
    fs::remove_dir_all(desk.path("cache")).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(finish(&mut with_own_cache(&desk, RUN)).exits(0).stdout, alone));
        }
    });
    assert_eq!(contents(&desk, "cache"), cache);
}

#[test]
fn a_damaged_cache_entry_is_made_again() {
    let desk = desk();
    let (report, cache) = (finish(&mut with_own_cache(&desk, RUN)).exits(0).stdout, contents(&desk, "cache"));
    for damage in [": >$f", "truncate -s 64 $f", "truncate -s -1 $f", "echo >>$f"] {
        desk.shell(&format!("for f in cache/*; do {damage}; done"));
        assert_eq!(finish(&mut with_own_cache(&desk, RUN)).exits(0).stdout, report, "{damage}");
        assert_eq!(contents(&desk, "cache"), cache, "{damage}");
    }
}

#[test]
fn a_cache_that_cannot_be_written_or_is_nowhere_changes_nothing() {
    let desk = desk();
    let report = finish(&mut with_own_cache(&desk, RUN)).exits(0).stdout;
    // Permissions would not stop root.
    desk.write("precious", "mine");
    let entries =
        ["ln -s ../precious", "mkfifo", "mkdir"].map(|make| format!("for f in cache/*; do rm $f; {make} $f; done"));
    for obstacle in entries.iter().map(String::as_str).chain(["rm -r cache; touch cache"]) {
        desk.shell(obstacle);
        assert_eq!(finish(&mut with_own_cache(&desk, RUN)).exits(0).stdout, report);
    }
    assert_eq!(desk.text("precious"), "mine");
    finish(&mut with_own_cache(&desk, "doctor --board rv32imc")).exits(0).says("set MICRORIG_CACHE");
    let mut homeless = desk.command(RUN);
    homeless.env_remove("MICRORIG_CACHE").env_remove("XDG_CACHE_HOME").env_remove("HOME");
    assert_eq!(finish(&mut homeless).exits(0).stdout, report);
}

#[test]
fn a_full_disk_is_an_error_that_leaves_every_earlier_file_whole() {
    let desk = desk();
    let lines = [
        ("build net.tflite -o out/module", "out/module"),
        ("run net.tflite --output-dir out", "output_0.npy"),
        ("run net.tflite --html out/r.html", "out/r.html"),
        ("run net.tflite --json out/r.json", "out/r.json"),
    ];
    for (line, _) in lines {
        desk.microrig(line).exits(0);
    }
    let before = (contents(&desk, "out"), desk.shell("ls -A out").stdout);
    for (line, file) in lines.into_iter().chain([("run net.tflite --html out/new.html", "out/new.html")]) {
        finish(&mut short_of_room(&desk.command(line))).exits(2).says(file).says("cannot write");
        assert_eq!((contents(&desk, "out"), desk.shell("ls -A out").stdout), before, "{line}");
    }
    finish(&mut short_of_room(&with_own_cache(&desk, RUN))).exits(2).says("cannot write");
}

#[test]
fn a_report_or_standard_output_that_is_lost_is_an_error_and_the_other_reports_are_written() {
    let desk = desk();
    desk.microrig("run net.tflite --json /dev/full --junit r.xml").exits(2).says("No space left");
    assert!(desk.text("r.xml").contains("<testcase"));
    for line in ["boards", "boards --html -", "completions bash", "--help", "--version"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        finish(desk.command(line).stdout(full)).exits(2).says("cannot write to standard output");
    }
}

#[test]
fn closed_pipes_change_neither_the_exit_code_nor_the_reports() {
    let desk = desk();
    for (line, code) in [
        ("check net.tflite --junit r.xml", 0),
        ("check net.tflite --max-instructions 5 --html -", 1),
        ("check missing.tflite", 2),
        ("check --no-such-flag", 2),
        ("fuzz allocator --cases 10", 0),
        ("inspect net.tflite", 0),
        ("completions zsh", 0),
        ("--help", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        finish(desk.command(line).stdout(writer.try_clone().unwrap()).stderr(writer)).exits(code);
    }
    assert!(desk.text("r.xml").ends_with("</testsuites>\n"));
}

#[test]
fn a_report_behind_a_link_replaces_the_file_and_keeps_the_link() {
    let desk = desk();
    desk.write("real.md", "### microrig: FAIL");
    symlink("real.md", desk.path("link.md")).unwrap();
    desk.microrig("boards --markdown link.md").exits(0);
    assert!(desk.path("link.md").is_symlink() && desk.text("real.md").contains("PASS"));
}

/// The program catches the signal of a file-size limit, but this test's own executable does not. So a copy of it that
/// writes through the library is killed in the very middle of a file.
#[test]
fn a_kill_in_the_middle_of_a_write_leaves_no_part_of_a_file() {
    match std::env::var("WRITE_UNTIL_KILLED").as_deref() {
        Ok("file") => return microrig_runtime::files::write("out/module/net.h", &[b'x'; 5000]).unwrap(),
        Ok(_) => return Module::load("out/module").unwrap().save("out/module").unwrap(),
        Err(_) => {}
    }
    let desk = desk();
    desk.microrig("build net.tflite -o out/module").exits(0);
    let before = contents(&desk, "out/module");
    for what in ["file", "module"] {
        let mut copy = Command::new(std::env::current_exe().unwrap());
        copy.arg("a_kill_in_the_middle_of_a_write").env("WRITE_UNTIL_KILLED", what).current_dir(desk.path("."));
        assert_eq!(short_of_room(&copy).stdout(Stdio::null()).status().unwrap().signal(), Some(SIGXFSZ));
        assert_eq!(contents(&desk, "out/module"), before);
        assert_eq!(desk.shell("find out -type f -size 1024c").stdout, "");
    }
    desk.microrig("run out/module").exits(0);
}
