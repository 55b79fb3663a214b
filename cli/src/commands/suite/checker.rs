//! Makes each of a suite's checks a `microrig check` of its own, so that not even a crash stops the others, and so that
//! the command which failed can be run again by hand.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Mutex;

use microrig::{Report, Tolerance, Verdict};
use microrig_fuzz::Launcher;
use microrig_golden::suite::{Checked, Checker, Job, JobIdentity, Request};

use crate::arguments::{Check, CheckFlags};
use crate::failure::{self, Failure};
use crate::shell::{self, word};

/// How much of what a crashed check printed last is kept.
const LAST_LINES: usize = 5;

pub struct InProcesses {
    launcher: Launcher,
    /// Those of the suite's command line.
    flags: CheckFlags,
    /// The fingerprint of each toolchain so far.
    toolchains: Mutex<BTreeMap<ToolchainKey, String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ToolchainKey {
    target: String,
    cc: Option<String>,
    cflags: Vec<String>,
}

impl InProcesses {
    pub fn new(flags: CheckFlags) -> Result<Self, Failure> {
        let launcher = Launcher::this_program(&["check", "--json", "-"])?;
        Ok(Self { launcher, flags, toolchains: Mutex::default() })
    }

    /// The case's tolerance, then the flags of the settings, of the case and of the command line. The last one wins.
    pub fn flags_of(&self, job: &Job) -> Result<(CheckFlags, Check), Failure> {
        let refuse = |problem: &str| Failure::Input(format!("the flags for `{}`: {problem}", job.case.name));
        let mut words = Vec::new();
        if let Some(Tolerance { relative, absolute }) = job.case.contents.as_ref().ok().and_then(|own| own.tolerance) {
            words.extend([format!("--rtol={relative}"), format!("--atol={absolute}")]);
        }
        for text in &job.case.flags {
            words.extend(shlex::split(text).ok_or_else(|| refuse("a quote is not closed"))?);
        }
        words.extend(self.flags.words());
        let (flags, check) = CheckFlags::settle(&words).map_err(|problem| refuse(&problem))?;
        check.compiler.toolchain_options()?;
        if let Some(data) = job.data()
            && (!check.inputs.input.is_empty() || !check.expect.is_empty())
        {
            let data = data.display();
            return Err(refuse(&format!("its inputs and answers are those in {data}; leave out --input and --expect")));
        }
        Ok((flags, check))
    }

    /// The arguments of `check` for a job whose case is sound.
    fn words(&self, job: &Job, data_set: Option<&Path>) -> Option<Vec<String>> {
        let model = &job.case.contents.as_ref().ok()?.model;
        let mut words = vec![word(model), "--board".into(), word(Path::new(&job.board_source))];
        if let Some(folder) = data_set {
            words.extend(["--data-set".into(), word(folder)]);
        }
        words.extend(self.flags_of(job).ok()?.0.words());
        Some(words)
    }

    /// The command that makes a check again, for a shell.
    pub fn command(&self, request: Request) -> Option<String> {
        Some(format!("microrig check {}", shell::line(self.words(request.job, request.data_set)?)))
    }

    fn launch(&self, job: &Job, data_set: Option<&Path>, flag: Option<&str>) -> std::io::Result<Output> {
        let words = self.words(job, data_set).unwrap_or_default();
        self.launcher.command().args(words).args(flag).stdin(Stdio::null()).output()
    }

    /// A hash of what a job's checks read beside its data sets. A check that crashes has none.
    fn files_of(&self, job: &Job) -> Option<String> {
        // The first data set may give the model its shapes.
        let data_set = job.case.contents.as_ref().ok()?.data_sets.first();
        let done = self.launch(job, data_set.map(AsRef::as_ref), Some("--fingerprint")).ok()?;
        let report: Report = serde_json::from_slice(&done.stdout).ok()?;
        Some(report.description?["fingerprint"].as_str()?.into())
    }
}

impl Checker for InProcesses {
    fn check(&self, request: Request) -> Checked {
        let Request { job, data_set, records } = request;
        let done = match self.launch(job, data_set, records.then_some("--record")) {
            Ok(done) => done,
            Err(error) => return Checked::lacking(job, format!("cannot start a check ({error}); try fewer --jobs")),
        };
        let mut report = serde_json::from_slice::<Report>(&done.stdout).unwrap_or_default();
        let mut checked = match (done.status.code(), report.error, report.runs.pop()) {
            (Some(code), Some(error), _) if code == i32::from(failure::MACHINE) => Checked::lacking(job, error),
            (_, Some(error), _) => {
                let mut checked = Checked::broken(job, error);
                checked.run.verdict = report.verdict.max(Verdict::Fail);
                checked
            }
            (Some(0..=2), None, Some(run)) => Checked::of(run),
            _ => Checked::broken(job, crash(&done)),
        };
        checked.run.notes.extend(report.notes);
        checked
    }

    fn identify(&self, job: &Job) -> JobIdentity {
        let Ok((flags, Check { compiler, .. })) = self.flags_of(job) else { return JobIdentity::default() };
        let files = self.files_of(job).unwrap_or_default();
        let key = ToolchainKey {
            target: job.board.target().to_string(),
            cc: compiler.cc.clone(),
            cflags: compiler.cflags.clone(),
        };
        let mut toolchains = self.toolchains.lock().expect("no fingerprint panics");
        let toolchain = toolchains.entry(key).or_insert_with(|| compiler.fingerprint(&job.board).unwrap_or_default());
        JobIdentity { options: flags.without("engine").words().join(" "), toolchain: toolchain.clone(), files }
    }
}

fn crash(done: &Output) -> String {
    let printed = String::from_utf8_lossy(&done.stderr);
    let lines: Vec<_> = printed.lines().collect();
    let last: String =
        lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(|line| format!("\n  {line}")).collect();
    let remedy = "unless the machine ran out of memory, this is a bug in microrig";
    format!("the check ended with no report ({}); {remedy}{last}", done.status)
}
