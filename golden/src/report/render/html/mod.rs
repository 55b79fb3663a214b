//! One page that needs nothing else: no script, no font and no network.

mod memory;
mod pattern;
mod run;
mod stages;

use std::collections::BTreeMap;

use microrig_runtime::grouped;

use super::markup::{Length, Markup, markup};
use super::{COSTS, costs, count, description, figure, findings, on_cores, sentence, tally, word, worst_first};
use crate::report::{Campaign, Report, Run, Verdict};

/// The runs that failed, or else all, are unfolded when the page opens if there are no more than this.
const FEW: usize = 3;

fn badge(verdict: Verdict) -> Markup {
    markup!("<span class=\"badge {}\">{}</span>", word(verdict).to_lowercase(), word(verdict))
}

fn evidence(text: &str) -> Markup {
    markup!("<pre class=\"evidence\">{}</pre>\n", Markup::lines(text))
}

fn panel(heading: &str, inside: Markup) -> Markup {
    markup!("<section><h2>{}</h2>\n{}</section>\n", heading, inside)
}

fn note(text: &str) -> Markup {
    markup!("<p class=\"note\">{}</p>\n", text)
}

fn tile(label: &str, value: &str, remark: &str) -> Markup {
    markup!("<div><dt>{}</dt><dd><b>{}</b><small>{}</small></dd></div>", label, value, remark)
}

/// A line for each run, which unfolds into all that is known of it.
fn list(report: &Report) -> Markup {
    let total = report.runs.len();
    let shares = [Verdict::Fail, Verdict::Error, Verdict::Pass].map(|verdict| (verdict, count(report, verdict)));
    let shares = Markup::from_iter(shares.into_iter().filter(|(_, runs)| *runs > 0).map(|(verdict, runs)| {
        markup!("<i class=\"{}\" style=\"width:{}\"></i>", word(verdict).to_lowercase(), Length(runs, total as u64))
    }));
    let cells = |cells: [String; 4]| Markup::from_iter(cells.map(|cell| markup!("<span class=\"n\">{}</span>", cell)));
    let troubled = total - count(report, Verdict::Pass) as usize;
    let line = |run: &Run| {
        let is_open = if troubled == 0 { total <= FEW } else { troubled <= FEW && run.verdict != Verdict::Pass };
        markup!(
            "<details{}><summary class=\"line\">{}<span class=\"name\">{}<small>{}</small></span><span>{}</span>{}\
             </summary>\n{}</details>\n",
            if is_open { " open" } else { "" },
            badge(run.verdict),
            run.name,
            run.failure(),
            run.board.clone() + &on_cores(run),
            cells(costs(run).map(figure)),
            run::body(run),
        )
    };
    markup!(
        "<div class=\"bar tally\">{}</div>\n<div class=\"card runs\">\
         <div class=\"line head\"><span></span><span>Run</span><span>Board</span>{}</div>\n{}</div>\n",
        shares,
        cells(COSTS.map(String::from)),
        Markup::from_iter(worst_first(report).into_iter().map(line)),
    )
}

fn coverage(campaign: &Campaign) -> Markup {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (key, cases) in &campaign.coverage {
        let (kind, name) = key.split_once(':').unwrap_or(("other", key));
        kinds.entry(kind).or_default().push(markup!(
            "<tr><td class=\"name\">{}<td class=\"n\">{}<td class=\"cost\"><i style=\"width:{}\"></i>\n",
            name,
            grouped(*cases),
            Length(*cases, campaign.cases)
        ));
    }
    Markup::from_iter(
        kinds.into_iter().map(|(kind, rows)| {
            panel(&format!("Cases by {kind}"), markup!("<table>{}</table>", Markup::from_iter(rows)))
        }),
    )
}

fn campaign(campaign: &Campaign) -> Markup {
    let tiles = [
        tile("Target", &campaign.target, &format!("seed {}", campaign.seed)),
        tile("Cases", &grouped(campaign.cases), ""),
        tile("Reached the oracle", &grouped(campaign.ran), &super::share(campaign.ran, campaign.cases)),
        tile("Findings", &findings(campaign).count().to_string(), ""),
    ];
    markup!(
        "<div class=\"card\"><div class=\"body\"><dl>{}</dl>\n{}<div class=\"flow\">{}</div>{}</div></div>\n",
        Markup::from_iter(tiles),
        Markup::from_iter(findings(campaign).map(|(signature, text)| panel(signature, evidence(&text)))),
        coverage(campaign),
        note(&format!("Digest {}", campaign.digest)),
    )
}

impl Report {
    /// The report as one self-contained page.
    pub fn to_html(&self) -> String {
        let (title, runs) = match &self.runs[..] {
            [] => (sentence(&tally(self)), Markup::default()),
            [run] if self.error.is_none() && self.shard.is_none() => {
                let failure = if run.verdict == Verdict::Pass { String::new() } else { format!(": {}", run.failure()) };
                let title = format!("{} on {}{}{failure}", run.name, run.board, on_cores(run));
                (title, markup!("<div class=\"card\">{}</div>\n", run::body(run)))
            }
            _ => (sentence(&tally(self)), list(self)),
        };
        let described = description(self).map(|text| markup!("<pre class=\"card\">{}</pre>\n", Markup::lines(&text)));
        let parts = [self.error.as_deref().map(evidence), Some(runs), self.campaign.as_ref().map(campaign), described];
        markup!(
            include_str!("page.html"),
            word(self.verdict),
            title,
            Markup::trusted(include_str!("page.css").into()),
            badge(self.verdict),
            Markup::from_iter(parts.into_iter().flatten()),
        )
        .finish()
    }
}
