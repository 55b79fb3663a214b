//! Writes a command's report in each form that was asked for, and keeps a baseline from being lost to one.

use std::path::Path;

use microrig::{Report, Verdict};
use microrig_golden::suite::Baseline;
use microrig_runtime::{Replace, files};
use microrig_sim::support::counted;
use microrig_sim::support::text::one_line;

use crate::arguments::Reports;
use crate::console;
use crate::context::Context;
use crate::failure::Failure;
use crate::files::{KnownBaseline, STDOUT};

/// One that cannot be written is named, and does not stop the others. `printed` is what ended the command.
pub fn write(reports: &Reports, report: &Report, printed: Option<&Failure>, context: &Context) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for (flag, _, render) in reports.wanted() {
        if let Err(failure) = write_one(flag, render, report, context) {
            if printed != Some(&failure) {
                context.console.error(&failure);
            }
            outcome = outcome.and(Err(failure));
        }
    }
    outcome
}

fn write_one(flag: &str, render: fn(&Report) -> String, report: &Report, context: &Context) -> Result<(), Failure> {
    let Some(path) = context.files.place(flag)? else { return Ok(()) };
    if path == Path::new(STDOUT) {
        console::write_stdout(&render(report));
        return Ok(());
    }
    let mut baselines = context.files.baselines_at(path);
    let Some(reason) = baselines.find_map(|baseline| reason_to_keep(baseline, report, context.files.replace)) else {
        return Ok(files::write(path, render(report).as_bytes())?);
    };
    let message = format!("{} was left as it was, since it is the baseline, and {reason}", path.display());
    // A command that passes must have done all that it was asked.
    if report.verdict == Verdict::Pass {
        return Err(Failure::Input(message));
    }
    context.console.note(message);
    Ok(())
}

/// Why a report may not take a baseline's place.
fn reason_to_keep(known: &KnownBaseline, report: &Report, replace: Replace) -> Option<String> {
    let baseline = Baseline::load_named(&known.path, known.name.as_deref()).ok()?;
    if report.verdict == Verdict::Error {
        return Some("not everything could be tested".into());
    }
    if replace == Replace::Anything {
        return None;
    }
    if known.is_held && report.verdict != Verdict::Pass {
        return Some("a second try would then pass".into());
    }
    let mut lost = baseline.costs_missing_from(report);
    if known.is_covered && !known.is_held {
        lost.retain(|(name, board)| report.runs.iter().any(|run| run.name == *name && run.board == *board));
    }
    let (name, board) = lost.first()?;
    let count = counted(lost.len() as u64, "run");
    let first = one_line(&format!("`{name}` on {board}"));
    Some(format!("this report lacks the costs of {count}, such as {first}; record it whole, or add --force"))
}
