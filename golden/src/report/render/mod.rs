//! The report as JUnit, Markdown and HTML. Each is a function of the [`Report`] alone, and a report may have been
//! read from a file, so nothing here trusts its figures to agree. This file has the words that the forms share.

mod html;
mod junit;
mod markdown;

use std::cmp::Reverse;

use askama::Template;
use microrig_sim::support::text::{one_line, printable};
use microrig_sim::support::{counted, grouped};

use super::{Campaign, Finding, Layer, Pipeline, Report, Run, Verdict};

/// A whole document. A template escapes markup, but not the control characters that XML forbids.
fn render(template: &impl Template) -> String {
    printable(&template.render().expect("a template shows only plain data")) + "\n"
}

/// The headings of [`costs`].
const COSTS: [&str; 4] = ["Instructions", "Est. cycles", "Flash", "RAM"];

fn costs(run: &Run) -> [Option<u64>; 4] {
    let measured = |bytes| (run.memory.flash_bytes > 0).then_some(bytes);
    [run.instructions, run.cycles, measured(run.memory.flash_bytes), measured(run.memory.ram_bytes)]
}

/// What follows the board's name for a run on several cores.
fn on_cores(run: &Run) -> String {
    run.cores.map_or(String::new(), |cores| format!(", {cores} cores"))
}

fn figure(count: Option<u64>) -> String {
    count.map_or("-".into(), grouped)
}

fn percent(part: u64, whole: u64) -> f64 {
    part as f64 * 100.0 / whole.max(1) as f64
}

/// Only nothing reads as 0%, and only all as 100%.
fn share(part: u64, whole: u64) -> String {
    match percent(part, whole) {
        share if part > 0 && share < 0.1 => "under 0.1%".into(),
        share if part < whole => format!("{:.1}%", share.min(99.9)),
        share => format!("{share:.1}%"),
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "PASS",
        Verdict::Fail => "FAIL",
        Verdict::Error => "ERROR",
    }
}

fn count(report: &Report, verdict: Verdict) -> u64 {
    report.runs.iter().filter(|run| run.verdict == verdict).count() as u64
}

/// What was done and how it went, in our own words only.
fn tally(report: &Report) -> String {
    let mut parts = Vec::from_iter(report.error.as_ref().map(|_| "the command could not finish".to_string()));
    if !report.runs.is_empty() {
        parts.push(format!("{}: {}", counted(report.runs.len() as u64, "run"), report.totals()));
    }
    if let Some(campaign) = &report.campaign {
        let findings = counted((campaign.findings.len() + campaign.unrepeatable.len()) as u64, "finding");
        let cases = counted(campaign.cases, "case");
        let ran = grouped(campaign.ran);
        parts.push(format!("{cases}, of which {ran} reached the oracle, with {findings}"));
        if campaign.interrupted {
            parts.push("it was interrupted".into());
        }
    }
    if parts.is_empty() {
        parts.push("no runs".into());
    }
    let shard = report.shard.as_ref().map(|shard| (shard.number, shard.count));
    let shard = shard.or(report.campaign.as_ref().and_then(|campaign| campaign.shard));
    parts.extend(shard.map(|(number, count)| format!("shard {number} of {count}")));
    parts.join("; ")
}

fn worst_first(report: &Report) -> Vec<&Run> {
    let mut runs = Vec::from_iter(&report.runs);
    runs.sort_by_key(|run| (run.verdict == Verdict::Pass, run.verdict));
    runs
}

/// The layers with their numbers, in order. Of too many, the costliest and any that failed.
fn chief_layers(run: &Run, most: usize) -> Vec<(usize, &Layer)> {
    let mut layers = Vec::from_iter(run.layers.iter().enumerate());
    layers.sort_by_key(|(_, layer)| Reverse((layer.verdict, layer.cycles)));
    layers.truncate(most);
    layers.sort_by_key(|(number, _)| *number);
    layers
}

fn cycles_of_layers(run: &Run) -> u64 {
    run.layers.iter().filter_map(|layer| layer.cycles).fold(0, u64::saturating_add)
}

/// Each way in which a campaign failed: its signature, and the evidence.
fn findings(campaign: &Campaign) -> impl Iterator<Item = (&str, String)> {
    let found = campaign.findings.iter().map(|finding| {
        let Finding { message, index, cases, original_size, size, unit, file, .. } = finding;
        let cases = counted(*cases, "case");
        let sizes = format!("{} to {}", grouped(*original_size), counted(*size, unit));
        let text = format!("{message}\n   = {cases}; the first is case {index}, shrunk from {sizes}");
        (&*finding.signature, format!("{text}\n   = `microrig replay` runs it again from {file}"))
    });
    found.chain(campaign.unrepeatable.iter().map(|(signature, cases)| {
        let first = cases.start;
        let last = cases.end.saturating_sub(1);
        (&**signature, format!("cases {first} to {last} pass one by one, but fail together"))
    }))
}

fn description(report: &Report) -> Option<String> {
    report.description.as_ref().map(|value| format!("{value:#}"))
}

/// Our own words, with a capital.
fn sentence(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn milliseconds(time: Option<f64>) -> String {
    time.map_or("-".into(), |time| format!("{time:.3} ms"))
}

fn timing(pipeline: &Pipeline) -> Option<String> {
    let latency = milliseconds(pipeline.latency_milliseconds);
    let rate = pipeline.items_per_second?;
    let slowest = one_line(pipeline.bottleneck.as_ref()?);
    Some(format!("One item takes {latency}. The slowest stage, {slowest}, allows {rate:.1} items a second."))
}

impl Report {
    /// How many runs had each verdict, in words.
    #[doc(hidden)]
    pub fn totals(&self) -> String {
        let kinds = [(Verdict::Pass, "passed"), (Verdict::Fail, "failed"), (Verdict::Error, "could not be tested")];
        let found = kinds.into_iter().filter(|(verdict, _)| count(self, *verdict) > 0);
        let mut parts =
            Vec::from_iter(found.map(|(verdict, words)| format!("{} {words}", grouped(count(self, verdict)))));
        if let doubtful @ 1.. = self.runs.iter().filter_map(Run::reservation).count() {
            parts[0] += &format!(" ({} with a caveat)", grouped(doubtful as u64));
        }
        parts.join(", ")
    }
}
