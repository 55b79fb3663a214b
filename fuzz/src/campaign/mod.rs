//! Campaigns. Batches run in worker processes in any order, and are counted in the order of their indices, so that
//! the report does not depend on how many run at once.

mod batches;
mod cases;
mod finding;
mod guided;
mod protocol;
mod serve;
mod worker;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use microrig_golden::report;
use microrig_golden::suite::{STOP_AT_FIRST, Shard, ShardRecord};
use microrig_runtime::files;

use self::batches::Batches;
pub use self::batches::Length;
use self::cases::Tally;
pub use self::cases::case_at;
pub use self::finding::replay;
use self::finding::{Saved, check_folder, crashed};
pub use self::guided::assert_passes;
use self::protocol::{Request, Setback};
pub use self::serve::{serve, serve_on, serve_target};
pub use self::worker::Launcher;
use self::worker::{HANG, Worker};
use crate::{Error, Failure, Subject};

/// What to run, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Campaign {
    /// The target and its settings.
    pub subject: Subject,
    /// When to end.
    pub length: Length,
    /// Where findings are saved. The folder is made with the first.
    pub findings: PathBuf,
    /// With its index, this decides each case.
    pub seed: u64,
    /// How many workers run at once.
    pub jobs: NonZeroUsize,
    /// The part to run, if not all.
    pub shard: Option<Shard>,
    /// Whether to end with the first case that fails.
    pub stop_at_first: bool,
    /// Set this, from a signal handler or another thread, to end early with what has been found.
    pub interrupt: Arc<AtomicBool>,
}

/// What a campaign tells its caller as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The part that is done, from 0 to 1, and the results so far.
    Progress(f64, &'a report::Campaign),
    /// The case at this index has failed in a new way. It is saved, and is being shrunk.
    Shrinking(u64),
    /// A finding is shrunk and saved.
    Found(&'a report::Finding),
    /// These cases crashed their worker together, and none does so alone. It is in the report, unless they were only
    /// slow.
    Unrepeatable(Range<u64>, &'a Failure),
}

/// What came of one batch.
#[derive(Default)]
struct Batch {
    tally: Tally,
    unrepeatable: Option<(Range<u64>, Failure)>,
}

impl Campaign {
    /// A whole campaign with seed 0, on every core.
    pub fn new(subject: Subject, length: Length, findings: impl Into<PathBuf>) -> Self {
        Self {
            subject,
            length,
            findings: findings.into(),
            seed: 0,
            jobs: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            shard: None,
            stop_at_first: false,
            interrupt: Arc::default(),
        }
    }

    /// What `merge` needs to know of this shard, if it is one.
    pub fn shard_record(&self) -> Option<ShardRecord> {
        let subject = serde_json::to_vec(&self.subject).expect("settings are plain data");
        // The names of these settings are part of the stored report.
        let length = match self.length {
            Length::Cases(cases) => {
                vec![("--cases", cases.to_string()), (STOP_AT_FIRST, self.stop_at_first.to_string())]
            }
            Length::Time(time) => vec![("--time", time.as_secs_f64().to_string())],
        };
        let settings = [
            ("command", format!("fuzz {}", self.subject.name())),
            ("code, boards and flags", files::sha256(&subject)[..16].into()),
            ("--seed", self.seed.to_string()),
        ];
        Some(ShardRecord::new(self.shard?, settings.into_iter().chain(length), 0))
    }

    /// Runs the campaign. Events come on the caller's thread.
    pub fn run(&self, launcher: &Launcher, mut tell: impl FnMut(Event)) -> Result<report::Campaign, Error> {
        let mut report = report::Campaign::default();
        let mut total = Tally::default();
        (report.target, report.seed) = (self.subject.name().into(), self.seed);
        report.shard = self.shard.map(|shard| (shard.number, shard.count));
        total.write_to(&mut report);

        check_folder(&self.findings)?;
        let limits = Worker::new(launcher, &self.subject, &|| false).ready()?;
        let batches = Batches::new(self.length, self.shard, limits.batch);
        let started = Instant::now();
        let next = AtomicU64::new(0);
        let ended = AtomicBool::new(false);
        let is_halted = || ended.load(Relaxed) || self.interrupt.load(Relaxed);
        let work = |results: mpsc::Sender<_>| {
            let mut worker = Worker::new(launcher, &self.subject, &is_halted);
            while !is_halted() && !batches.is_out_of_time(started.elapsed()) {
                let position = next.fetch_add(1, Relaxed);
                let Some(indices) = batches.batch(position) else { break };
                let batch = self.run_batch(&mut worker, indices);
                let is_refused = batch.is_err();
                if results.send((position, batch)).is_err() || is_refused {
                    break;
                }
            }
        };
        let mut count = |batch: Result<Batch, Setback>| -> Result<bool, Error> {
            let Batch { mut tally, unrepeatable } = batch?;
            if let Some((indices, failure)) = unrepeatable {
                if failure.signature != HANG {
                    ended.fetch_or(self.stop_at_first, Relaxed);
                    report.unrepeatable.entry(failure.signature.clone()).or_insert(indices.clone());
                }
                tell(Event::Unrepeatable(indices, &failure));
            }
            for (index, failure) in std::mem::take(&mut tally.failures) {
                ended.fetch_or(self.stop_at_first, Relaxed);
                match report.findings.iter_mut().find(|finding| finding.signature == failure.signature) {
                    Some(finding) => finding.cases += 1,
                    None => report.findings.push(self.keep(launcher, index, failure, &mut tell)?),
                }
            }
            total.add(tally);
            total.write_to(&mut report);
            tell(Event::Progress(batches.progress(report.cases, started.elapsed()), &report));
            Ok(!ended.load(Relaxed))
        };
        thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, self.jobs.get()) {
                scope.spawn(|| work(sender));
            }
            let last = in_order(results.into_iter()).map(&mut count).find(|is_running| !matches!(is_running, Ok(true)));
            ended.store(true, Relaxed);
            last.transpose()
        })?;
        report.interrupted = self.interrupt.load(Relaxed);
        Ok(report)
    }

    /// If the batch crashes its worker, each of its cases is run by itself. A halt leaves what was done so far.
    fn run_batch(&self, worker: &mut Worker, indices: Range<u64>) -> Result<Batch, Setback> {
        let request = |indices| Request::Run { seed: self.seed, indices, stop_at_first: self.stop_at_first };
        let mut unexplained = match worker.ask(&request(indices.clone())) {
            Ok(tally) => return Ok(Batch { tally, unrepeatable: None }),
            Err(Setback::Crashed(failure)) => Some(failure),
            Err(Setback::Halted) => return Ok(Batch::default()),
            Err(refusal) => return Err(refusal),
        };
        let mut tally = Tally::default();
        for index in indices.clone() {
            match worker.ask(&request(index..index + 1)) {
                Ok(one) => tally.add(one),
                Err(Setback::Crashed(failure)) => {
                    tally.count(index, crashed(failure));
                    unexplained = None;
                }
                Err(Setback::Halted) => return Ok(Batch { tally, unrepeatable: None }),
                Err(refusal) => return Err(refusal),
            }
            if self.stop_at_first && !tally.failures.is_empty() {
                return Ok(Batch { tally, unrepeatable: None });
            }
        }
        Ok(Batch { tally, unrepeatable: unexplained.map(|failure| (indices, failure)) })
    }

    /// Saves a new finding at once, and again when it is shrunk.
    fn keep(
        &self,
        launcher: &Launcher,
        index: u64,
        failure: Failure,
        tell: &mut impl FnMut(Event),
    ) -> Result<report::Finding, Error> {
        let is_interrupted = || self.interrupt.load(Relaxed);
        let mut steady = Worker::new(launcher, &self.subject, &|| false);
        let mut haltable = Worker::new(launcher, &self.subject, &is_interrupted);
        let mut saved = Saved::new(&mut steady, &self.subject, self.seed, index, failure);
        let original_size = saved.save(&mut steady, &self.findings)?.size;
        tell(Event::Shrinking(index));
        saved.shrink(&mut haltable);
        let mut finding = saved.save(&mut steady, &self.findings)?;
        finding.original_size = original_size;
        saved.attach(&mut haltable, &self.findings)?;
        tell(Event::Found(&finding));
        Ok(finding)
    }
}

/// Puts items that are numbered from 0, with no gaps, into that order.
fn in_order<T>(mut items: impl Iterator<Item = (u64, T)>) -> impl Iterator<Item = T> {
    let mut early = BTreeMap::new();
    (0..).map_while(move |wanted: u64| {
        while !early.contains_key(&wanted) {
            let (position, item) = items.next()?;
            early.insert(position, item);
        }
        early.remove(&wanted)
    })
}
