//! All that decides a suite's results, which its shards must agree on.

use std::collections::BTreeSet;

use microrig_runtime::files;
use microrig_sim::support::text::shortened;
use serde::Serialize;

use crate::suite::checker::JobIdentity;
use crate::suite::limits::Baseline;
use crate::suite::plan::Plan;

fn hash(value: &impl Serialize) -> String {
    files::sha256(&serde_json::to_vec(value).expect("it is plain data"))[..16].into()
}

/// One setting from each job's words and details. The words are for people, and a hash covers both.
fn of_each<Details: PartialEq + Serialize>(parts: impl Iterator<Item = (String, Details)>) -> String {
    let mut parts: Vec<_> = parts.collect();
    // What all the runs share then stays the same when only the list of cases differs.
    if parts.iter().all(|part| *part == parts[0]) {
        parts.truncate(1);
    }
    let distinct = BTreeSet::from_iter(parts.iter().map(|(words, _)| if words.is_empty() { "none" } else { words }));
    format!("{} #{}", shortened(&Vec::from_iter(distinct).join("; "), 100), hash(&parts))
}

/// `identities` has one for each job.
pub(in crate::suite) fn settings(
    plan: &Plan,
    identities: &[JobIdentity],
    baseline: Option<&Baseline>,
) -> [(&'static str, String); 8] {
    let cases = plan.cases().map(|case| (&case.name, case.fingerprint()));
    let cases: Vec<_> = cases.collect();
    let toolchains =
        BTreeSet::from_iter(identities.iter().map(|own| own.toolchain.as_str()).filter(|own| !own.is_empty()));
    [
        ("command", "suite".into()),
        ("cases", format!("{} #{}", cases.len(), hash(&cases))),
        ("boards", of_each(plan.jobs.iter().map(|job| (job.board.name().into(), &job.board)))),
        ("flags", of_each(identities.iter().map(|own| (own.options.clone(), ())))),
        ("files that its checks read", format!("#{}", hash(&Vec::from_iter(identities.iter().map(|own| &own.files))))),
        ("budgets", of_each(plan.jobs.iter().map(|job| (job.budgets.to_string(), ())))),
        ("baseline", baseline.map_or("none".into(), |baseline| hash(&baseline.fingerprint()))),
        ("toolchain", Vec::from_iter(toolchains).join("; ")),
    ]
}
