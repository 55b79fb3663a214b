//! A fuzzing campaign on the page: its findings, and how many cases exercised each feature.

use std::collections::BTreeMap;

use askama::Template;
use microrig_sim::support::grouped;

use super::{Length, Tile};
use crate::report::Campaign;
use crate::report::render::{findings, share};

struct Feature<'a> {
    name: &'a str,
    cases: String,
    width: Length,
}

#[derive(Template)]
#[template(path = "campaign.html")]
pub(super) struct CampaignCard<'a> {
    tiles: [Tile; 4],
    /// Each one's signature and evidence.
    findings: Vec<(&'a str, String)>,
    /// The features of each kind.
    coverage: BTreeMap<&'a str, Vec<Feature<'a>>>,
    digest: &'a str,
}

impl<'a> CampaignCard<'a> {
    pub fn new(campaign: &'a Campaign) -> Self {
        let findings = Vec::from_iter(findings(campaign));
        let tiles = [
            Tile::new("Target", &campaign.target, format!("seed {}", campaign.seed)),
            Tile::new("Cases", grouped(campaign.cases), ""),
            Tile::new("Reached the oracle", grouped(campaign.ran), share(campaign.ran, campaign.cases)),
            Tile::new("Findings", findings.len(), ""),
        ];
        let mut coverage = BTreeMap::<_, Vec<_>>::new();
        for (key, &cases) in &campaign.coverage {
            let (kind, name) = key.split_once(':').unwrap_or(("other", key));
            let feature = Feature { name, cases: grouped(cases), width: Length(cases, campaign.cases) };
            coverage.entry(kind).or_default().push(feature);
        }
        Self { tiles, findings, coverage, digest: &campaign.digest }
    }
}
