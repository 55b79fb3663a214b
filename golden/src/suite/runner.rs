//! Runs a whole suite, or one shard of it, into a report.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread;

use microrig_runtime::{Error, Replace};
use microrig_sim::support::counted;

use super::checker::{Checker, InThisProcess};
use super::find::find;
use super::job::{Finished, JobRunner};
use super::limits::{Baseline, Budgets};
use super::plan::{Job, Plan};
use super::settings::Settings;
use super::shards;
use crate::SettingNames;
use crate::error::quoted;
use crate::report::{Report, Shard, ShardRecord};

/// Cases to check on some boards, as `microrig suite` does.
///
/// ```no_run
/// # use microrig_golden::{report::Verdict, suite::Suite};
/// let mut suite = Suite::of_folders(&["tests/models"]);
/// suite.boards = vec!["nrf52840".into(), "esp32c3".into()];
/// let report = suite.run()?;
/// assert_eq!(report.verdict, Verdict::Pass, "{}", report.to_markdown());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suite {
    /// Folders with cases below them. With none, the cases are those of the settings.
    pub folders: Vec<PathBuf>,
    /// Boards' names or files, in place of those of the settings. The default is `cortex-m4`.
    pub boards: Vec<String>,
    /// How many checks to make at once. It changes nothing in the report.
    pub jobs: NonZeroUsize,
    #[doc(hidden)]
    pub settings: Settings,
    /// In place of the settings' budgets for the same costs.
    #[doc(hidden)]
    pub budgets: Budgets,
    #[doc(hidden)]
    pub baseline: Option<Baseline>,
    #[doc(hidden)]
    pub shard: Option<Shard>,
    /// Whether to record answers, and which earlier ones those may replace.
    #[doc(hidden)]
    pub update: Option<Replace>,
    #[doc(hidden)]
    pub names: SettingNames,
}

impl Suite {
    /// The cases below some folders.
    pub fn of_folders(folders: &[impl AsRef<Path>]) -> Self {
        Self {
            folders: folders.iter().map(|folder| folder.as_ref().into()).collect(),
            boards: Vec::new(),
            jobs: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            settings: Settings::default(),
            budgets: Budgets::default(),
            baseline: None,
            shard: None,
            update: None,
            names: SettingNames::default(),
        }
    }

    /// The cases, boards, budgets and baseline of `microrig.toml` in the current folder.
    pub fn of_settings() -> Result<Self, Error> {
        let settings = Settings::load(Path::new(Settings::FILE))?;
        let baseline = settings.baseline.as_ref().map(Baseline::load).transpose()?;
        Ok(Self { settings, baseline, ..Self::of_folders(&[] as &[&Path]) })
    }

    /// Checks every model, and boots all firmware, in this process, with the default compiler. A case that is broken, or whose settings have
    /// `flags`, is a run with an error, and stops no other.
    pub fn run(&self) -> Result<Report, Error> {
        Ok(self.run_with(&self.plan()?, &InThisProcess, |_| {}))
    }

    /// Finds the cases, and pairs them with their boards.
    #[doc(hidden)]
    pub fn plan(&self) -> Result<Plan, Error> {
        Plan::new(find(&self.settings, &self.folders)?, &self.boards, &self.budgets)
    }

    /// Runs a plan, and tells of each job in the report's order as soon as that allows.
    #[doc(hidden)]
    pub fn run_with(&self, plan: &Plan, checker: &dyn Checker, mut tell: impl FnMut(Finished)) -> Report {
        let record = self.shard.map(|shard| self.shard_record(shard, plan, checker));
        let mut report = Report { notes: self.notes(plan), shard: record, ..Report::default() };

        let shard = self.shard.unwrap_or(Shard::WHOLE);
        let own: Vec<_> = (0..).zip(&plan.jobs).filter(|(at, _)| shard.holds(*at)).map(|(_, job)| job).collect();
        let is_one_recording =
            |one: &&Job, other: &&Job| self.update.is_some() && one.data().is_some() && one.data() == other.data();
        let runner = JobRunner { checker, baseline: self.baseline.as_ref(), names: &self.names };
        let work = |jobs: &[_]| match self.update {
            Some(replace) => runner.update(jobs, replace),
            None => vec![runner.check(jobs[0])],
        };
        in_order(own.chunk_by(is_one_recording).collect(), self.jobs, work, |all| {
            for finished in all {
                if finished.checked.lacks_tool {
                    // Another machine may have what this one lacks, so this report must not pass for the shard's.
                    report.shard = None;
                }
                report.push(finished.checked.run.clone());
                tell(finished);
            }
        });
        report
    }

    /// Every shard identifies every job, so that no two can come from different states of any file.
    fn shard_record(&self, shard: Shard, plan: &Plan, checker: &dyn Checker) -> ShardRecord {
        let mut identities = Vec::new();
        in_order(plan.jobs.iter().collect(), self.jobs, |job| checker.identify(job), |own| identities.push(own));
        let settings = shards::settings(plan, &identities, self.baseline.as_ref());
        ShardRecord::new(shard, settings, plan.jobs.len() as u64)
    }

    /// What is not checked. A case that has gone, as with a submodule that was not checked out, must be noticed.
    fn notes(&self, plan: &Plan) -> Vec<String> {
        let mut notes = Vec::new();
        if let [first, ..] = &plan.loose_models[..] {
            let count = counted(plan.loose_models.len() as u64, "model file");
            notes.push(format!("not checked, being no case's model: {count}, such as {}", first.display()));
        }
        if !plan.for_other_boards.is_empty() {
            notes.push(format!("not checked, being firmware for other boards: {}", quoted(&plan.for_other_boards)));
        }
        let planned = plan.runs();
        let mut absent = BTreeMap::<_, Vec<_>>::new();
        for (name, board) in self.baseline.iter().flat_map(Baseline::runs).filter(|run| !planned.contains(run)) {
            absent.entry(name).or_default().push(board);
        }
        for (name, boards) in absent {
            notes.push(format!("not checked, though in the baseline: `{name}` on {}", boards.join(", ")));
        }
        notes
    }
}

/// Works on several units at once, and tells of the results in the units' order as soon as that allows.
fn in_order<Unit: Send, Done: Send>(
    units: Vec<Unit>,
    threads: NonZeroUsize,
    work: impl Fn(Unit) -> Done + Sync,
    mut tell: impl FnMut(Done),
) {
    let (senders, results): (Vec<_>, Vec<_>) = units.iter().map(|_| mpsc::channel()).unzip();
    let queue = Mutex::new(units.into_iter().zip(senders));
    let next = || queue.lock().ok()?.next();
    let serve = || {
        while let Some((unit, sender)) = next() {
            sender.send(work(unit)).expect("the results outlive the threads");
        }
    };
    thread::scope(|scope| {
        let wanted = 0..threads.get().min(results.len());
        // A machine that is short of memory may refuse some threads, or all.
        if wanted.map_while(|_| thread::Builder::new().spawn_scoped(scope, serve).ok()).count() == 0 {
            serve();
        }
        for done in results.iter().flatten() {
            tell(done);
        }
    });
}
