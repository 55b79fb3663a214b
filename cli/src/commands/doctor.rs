//! `microrig doctor`: tries each thing that the other commands rely on.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::{Command, Stdio};

use microrig::{Abi, Arg, Board, CallArgument, Outcome, Report, Toolchain, ToolchainOptions, Verdict};
use microrig_fuzz::{Campaign, Length, Subject};
use microrig_runtime::files;
use microrig_sim::Arch;
use microrig_sim::support::{counted, format_size};
use serde_json::json;

use super::launcher;
use crate::arguments::{Doctor, EngineFlag, toolchain_options};
use crate::console::Console;
use crate::failure::Failure;
use crate::input;
use crate::rig::temporary_folder;

/// Each core needs the compiler's helper library for one of these operations at least.
const PROBE: &str = "int probe(long long a, long long b, double x) { return (int)(a / b) + (int)(x * x); }\n";
const LIBRARY_PROBE: &str = "#include <stdio.h>\n\
    int probe(long long a, long long b, double x) { (void)x; return (int)(a / b) + 9 * (EOF < 0); }\n";
const PROBE_ARGUMENTS: [Arg; 3] = [Arg::I64(33 << 33), Arg::I64(1 << 33), Arg::F64(3.0)];
const PROBE_ANSWER: i32 = 42;

/// What each trial is made with.
#[derive(Clone, Copy)]
struct Trial<'a> {
    options: &'a ToolchainOptions,
    engine: EngineFlag,
    folder: &'a Path,
}

/// What a trial showed, or what is wrong and how to mend it.
type Finding = Result<String, String>;

pub fn run(arguments: &Doctor, console: &Console, report: &mut Report) -> Result<(), Failure> {
    let mut boards: Vec<_> = arguments.board.iter().map(|name| input::board(name)).collect::<Result<_, _>>()?;
    if boards.is_empty() {
        boards = Board::all();
    }
    let mut options = toolchain_options(arguments.cc.as_deref(), &arguments.cflags)?;
    // An object from the cache would prove nothing of the compiler.
    let cache = options.cache.take();
    let folder = temporary_folder()?;
    let trial = Trial { options: &options, engine: arguments.engine, folder: folder.path() };

    let mut checks = Vec::new();
    let mut problems = Vec::new();
    let mut tell = |name: &str, is_needed: bool, finding: Finding| {
        let (status, detail) = match &finding {
            Ok(detail) => ("ok", detail),
            Err(problem) if is_needed => {
                problems.push(format!("{name}: {problem}"));
                ("missing", problem)
            }
            Err(problem) => ("warning", problem),
        };
        console.line(format_args!("  {status:<8} {name:<17} {}", detail.replace('\n', &format!("\n{:29}", ""))));
        checks.push(json!({ "check": name, "status": status, "detail": detail }));
    };
    for (arch, name) in [(Arch::Arm, "Arm"), (Arch::RiscV, "RISC-V")] {
        let boards: Vec<_> = boards.iter().filter(|board| board.target().arch() == arch).collect();
        if boards.is_empty() {
            continue;
        }
        let finding = compiler(&boards, trial);
        let works = finding.is_ok();
        tell(&format!("{name} compiler"), true, finding);
        if works && arch == Arch::Arm {
            tell("Arm C library", false, c_library(boards[0], trial));
        }
    }
    tell("fuzz workers", true, workers(trial).map_err(|failure| failure.to_string()));
    tell("cache", false, usable_cache(cache.as_deref(), options.cache_bytes));
    tell("debugger", false, debugger());
    tell("overflow checks", false, overflow_checks());
    report.description = Some(json!({ "checks": checks }));
    console.line("");
    if !problems.is_empty() {
        return Err(Failure::Machine(problems.join("\n")));
    }
    console.verdict(Verdict::Pass, format_args!("this machine can test {}", counted(boards.len() as u64, "board")));
    Ok(())
}

fn passed(outcome: Result<Outcome, Failure>) -> Result<Outcome, String> {
    let outcome = outcome.map_err(|failure| failure.to_string())?;
    let fault = outcome.run.fault.as_ref().map(ToString::to_string);
    match fault.or(outcome.run.mismatch.as_ref().map(ToString::to_string)) {
        Some(evidence) => Err(format!("{evidence}\nits code is wrong on {}; try another --cc", outcome.run.board)),
        None => Ok(outcome),
    }
}

fn call_probe(board: &Board, trial: Trial, source: &str) -> Result<(), String> {
    let Trial { options, engine, folder } = trial;
    let wrong_answer = format!("its code gives a wrong answer on {}; try another --cc", board.name());
    let attempt = || {
        let path = folder.join("probe.c");
        files::write(&path, source.as_bytes())?;
        let program = Toolchain::new(board.target(), options.clone()).link(&[path], &[], "probe")?;
        match engine.bench(board).call(&program, "probe", Abi::C, &PROBE_ARGUMENTS.map(CallArgument::Scalar)) {
            // The arguments are ours and are right, so it is the compiler that has the types wrong.
            Err(microrig::Error::WrongArguments { .. }) => Err(Failure::Machine(wrong_answer.clone())),
            outcome => Ok(outcome?),
        }
    };
    // A report holds no temporary paths.
    let outcome = passed(attempt()).map_err(|problem| problem.replace(&format!("{}/", folder.display()), ""))?;
    match outcome.run.returned {
        Some(PROBE_ANSWER) => Ok(()),
        _ => Err(wrong_answer),
    }
}

/// Runs a function on each kind of core, and checks a model on the first.
fn compiler(boards: &[&Board], trial: Trial) -> Finding {
    let mut targets = Vec::new();
    for board in boards {
        if !targets.contains(&board.target()) {
            call_probe(board, trial, PROBE)?;
            targets.push(board.target());
        }
    }
    // The user's own board may be too small for the example.
    let board = boards[0].enlarged();
    let toolchain = Toolchain::new(board.target(), trial.options.clone());
    let attempt = || {
        let (graph, sample) = microrig::examples::load("digits")?;
        let module = toolchain.build(&microrig::generate(&graph, &board, &Default::default())?)?;
        Ok(trial.engine.bench(&board).check(&graph, &module, &sample.unwrap_or_default(), &[])?)
    };
    passed(attempt())?;
    let version = toolchain.version().map_err(|error| error.to_string())?;
    Ok(format!("{version}\nits code ran rightly on {} of core", counted(targets.len() as u64, "kind")))
}

fn c_library(board: &Board, trial: Trial) -> Finding {
    let remedy = "only your own C may need it (on Debian or Ubuntu: apt-get install libnewlib-arm-none-eabi)";
    let called = call_probe(board, trial, LIBRARY_PROBE);
    called.map(|()| "your own C can use it".into()).map_err(|_| format!("there is none; {remedy}"))
}

fn workers(trial: Trial) -> Result<String, Failure> {
    let mut campaign = Campaign::new(Subject::Allocator, Length::Cases(4), trial.folder);
    campaign.jobs = NonZeroUsize::MIN;
    let result = campaign.run(&launcher(trial.engine)?, |_| {})?;
    match result.findings.first() {
        None => Ok(format!("one started, and ran {}", counted(result.cases, "case"))),
        Some(finding) => Err(Failure::Machine(format!("{}; install microrig again", finding.message))),
    }
}

fn usable_cache(folder: Option<&Path>, max_bytes: u64) -> Finding {
    let remedy = "every run will compile anew; set MICRORIG_CACHE to a folder that you can write";
    let folder = folder.ok_or(format!("there is no home folder, so {remedy}"))?;
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .and_then(|mut file| std::io::Write::write_all(&mut file, PROBE.as_bytes()));
    written.map_err(|error| format!("{} cannot be written ({error}), so {remedy}", folder.display()))?;
    Ok(format!("{}, kept within {}", folder.display(), format_size(max_bytes)))
}

fn debugger() -> Finding {
    let answer = Command::new("gdb-multiarch").arg("--version").stdin(Stdio::null()).output().ok();
    let version = answer.and_then(|answer| Some(String::from_utf8_lossy(&answer.stdout).lines().next()?.to_string()));
    version.ok_or("there is none; only --gdb needs it (on Debian or Ubuntu: apt-get install gdb-multiarch)".into())
}

/// They are a setting of the build, which a crate cannot insist on.
fn overflow_checks() -> Finding {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let wraps = std::panic::catch_unwind(|| std::hint::black_box(u8::MAX) + 1).is_ok();
    std::panic::set_hook(hook);
    let remedy = "install it again from git, or with `--config profile.release.overflow-checks=true`";
    if wraps {
        return Err(format!("this build has none, so a bug of microrig's own could go unseen; {remedy}"));
    }
    Ok("on".into())
}
