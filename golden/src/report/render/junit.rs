//! JUnit's XML: a suite for each board, with a test for each run.

use std::collections::BTreeMap;

use super::markup::{Markup, markup};
use super::{COSTS, costs, figure, findings, tally, timing};
use crate::report::{Report, Run, Verdict};

#[derive(Default)]
struct Test {
    suite: String,
    name: String,
    verdict: Verdict,
    kind: String,
    message: String,
    evidence: String,
    output: String,
}

impl Test {
    fn of(run: &Run) -> Self {
        let costs = COSTS.iter().zip(costs(run)).filter(|(_, cost)| cost.is_some());
        let costs = costs.map(|(name, cost)| format!("{name}: {}\n", figure(cost)));
        let timing = run.pipeline.as_ref().and_then(timing).map(|words| words + "\n");
        let warnings = run.warnings.iter().map(|warning| format!("{warning}\n"));
        Self {
            suite: run.board.clone(),
            name: run.name.clone(),
            verdict: run.verdict,
            kind: run.failure_kind(),
            message: run.failure(),
            evidence: run.evidence().join("\n\n"),
            output: costs
                .chain(run.cores.map(|cores| format!("It ran on {cores} cores.\n")))
                .chain(timing)
                .chain(warnings)
                .chain(run.notes.iter().map(|note| format!("note: {note}\n")))
                .collect(),
        }
    }

    fn new(suite: &str, name: &str, verdict: Verdict, kind: &str, evidence: &str) -> Self {
        let (suite, name, kind) = (suite.into(), name.into(), kind.into());
        let message = evidence.lines().next().unwrap_or_default().into();
        Self { suite, name, verdict, kind, message, evidence: evidence.into(), output: String::new() }
    }

    fn element(&self) -> Markup {
        let tag = if self.verdict == Verdict::Fail { "failure" } else { "error" };
        let problem = (self.verdict != Verdict::Pass).then(|| {
            let evidence = Markup::lines(&self.evidence);
            markup!("      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n", tag, self.kind, self.message, evidence)
        });
        let output = (!self.output.is_empty())
            .then(|| markup!("      <system-out>{}</system-out>\n", Markup::lines(&self.output)));
        let inside = Markup::from_iter(problem.into_iter().chain(output));
        markup!(
            "    <testcase classname=\"{}\" name=\"{}\" time=\"0\">\n{}    </testcase>\n",
            self.suite,
            self.name,
            inside
        )
    }
}

fn tests(report: &Report) -> Vec<Test> {
    let mut tests = Vec::from_iter(report.runs.iter().map(Test::of));
    if let Some(campaign) = &report.campaign {
        let suite = format!("fuzz {}", campaign.target);
        let found = findings(campaign).map(|(name, text)| Test::new(&suite, name, Verdict::Fail, "finding", &text));
        let found = Vec::from_iter(found);
        if found.is_empty() && report.error.is_none() {
            let (name, output) = (format!("seed {}", campaign.seed), tally(report));
            tests.push(Test { suite, name, output, ..Test::default() });
        }
        tests.extend(found);
    }
    // A CI server judges by the tests alone, and many refuse a file that has none.
    let worst = tests.iter().map(|test| test.verdict).max();
    if report.error.is_some() || worst < Some(report.verdict) {
        let verdict = if report.error.is_some() { Verdict::Error } else { report.verdict };
        let evidence = report.error.clone().unwrap_or_else(|| tally(report));
        let output = tally(report);
        tests.push(Test { output, ..Test::new("microrig", "command", verdict, "error", &evidence) });
    }
    tests
}

/// Readers want a time, and a report has none.
fn totals(tests: &[&Test]) -> Markup {
    let count = |verdict| tests.iter().filter(|test| test.verdict == verdict).count();
    let (failures, errors) = (count(Verdict::Fail), count(Verdict::Error));
    markup!("tests=\"{}\" failures=\"{}\" errors=\"{}\" time=\"0\"", tests.len(), failures, errors)
}

impl Report {
    /// The report as JUnit's XML. Some test in it fails or has an error unless the verdict is a pass.
    pub fn to_junit(&self) -> String {
        let tests = tests(self);
        let mut suites = BTreeMap::<&str, Vec<&Test>>::new();
        tests.iter().for_each(|test| suites.entry(&test.suite).or_default().push(test));
        let suites = Markup::from_iter(suites.into_iter().map(|(name, tests)| {
            let elements = Markup::from_iter(tests.iter().map(|test| test.element()));
            markup!("  <testsuite name=\"{}\" {} skipped=\"0\">\n{}  </testsuite>\n", name, totals(&tests), elements)
        }));
        markup!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"microrig\" {}>\n{}</testsuites>\n",
            totals(&Vec::from_iter(&tests)),
            suites
        )
        .finish()
    }
}
