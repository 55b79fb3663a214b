//! The `graph` target: random valid graphs, compiled, run under the sanitizer and compared with the reference by layer.

mod configuration;
mod draft;
mod features;
mod generators;
mod oracle;
#[cfg(test)]
mod regressions;
mod simplify;
#[cfg(test)]
mod tests;

use arbitrary::Unstructured;
use microrig_golden::npy;
use microrig_sim::Board;
use serde::{Deserialize, Serialize};

use self::configuration::{Configuration, foreign_command};
use self::features::Features;
use crate::support::dice::Dice;
use crate::support::model::GraphData;
use crate::{Error, Outcome, Target};

const PARTS: [&str; 2] = ["stm32l4r5zi", "stm32f746zg"];

/// What a campaign of graphs holds fixed. Whatever is left empty varies from batch to batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphSettings {
    /// The boards to choose among. By default, the generic ones, at times with several cores, and two real parts.
    pub boards: Vec<Board>,
    /// The compiler, where `gcc` is the GNU one for each board. By default, that and clang.
    pub compiler: Option<String>,
    /// Its flags. By default, an optimisation level and a few common options.
    pub flags: Vec<String>,
    /// Whether to use the sanitizer. It is used by default.
    pub sanitize: bool,
}

impl Default for GraphSettings {
    fn default() -> Self {
        Self { boards: Vec::new(), compiler: None, flags: Vec::new(), sanitize: true }
    }
}

impl GraphSettings {
    /// The compiler and flags that a saved case would run, or with no case these settings, if any is not our choice.
    pub(crate) fn foreign_command(&self, case: &serde_json::Value) -> Option<String> {
        match GraphCase::deserialize(case) {
            Ok(GraphCase { configuration: own, .. }) => foreign_command(Some(&own.compiler), &own.flags),
            Err(_) => foreign_command(self.compiler.as_deref(), &self.flags),
        }
    }
}

/// A graph, its inputs, and the board, compiler and flags to try it with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphCase {
    configuration: Configuration,
    model: GraphData,
}

/// Tests the compiler, its kernels and the cross compiler on random graphs.
#[derive(Clone, Debug)]
pub struct GraphTarget {
    settings: GraphSettings,
    /// Real parts that at times stand in for the board with their core. They have wait states and caches to tune for.
    parts: Vec<Board>,
}

impl GraphTarget {
    /// The target with these settings.
    pub fn new(mut settings: GraphSettings) -> Self {
        let mut parts = Vec::new();
        if settings.boards.is_empty() {
            parts.extend(PARTS.map(|name| Board::named(name).expect("these are built in")));
            let generic =
                || Board::of_first_release().into_iter().filter(|board| board.is_generic() && board.cores() == 1);
            // One batch in three gets a cluster of the same core.
            let clusters = generic().map(|board| board.with_cores(8).expect("a board may have that many"));
            settings.boards = generic().chain(generic()).chain(clusters).collect();
        }
        Self { settings, parts }
    }
}

impl Target for GraphTarget {
    type Case = GraphCase;

    const BATCH: usize = 16;
    const BYTES: usize = 4096;

    fn generate(&self, configuration: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<GraphCase> {
        let mut dice = Dice(configuration);
        let configuration = Configuration::choose(&mut dice, &self.settings, &self.parts);
        let mut stream = dice.stream();
        let features = Features::choose(&mut stream);
        let generators = generators::choose(&mut stream);
        Ok(GraphCase {
            configuration,
            model: draft::generate(
                Dice(own),
                &features,
                [&generators, generators::NEWER_GENERATORS, generators::STACKS],
            ),
        })
    }

    fn run(&self, cases: &[GraphCase]) -> Result<Vec<Outcome>, Error> {
        let alike = cases.chunk_by(|a, b| a.configuration == b.configuration);
        Ok(alike.map(oracle::run).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn simplifications(&self, case: &GraphCase) -> Vec<GraphCase> {
        let with_model = |model| GraphCase { model, configuration: case.configuration.clone() };
        let with_configuration = |configuration| GraphCase { configuration, model: case.model.clone() };
        let models = simplify::simplifications(&case.model).into_iter().map(with_model);
        models.chain(case.configuration.simplifications().into_iter().map(with_configuration)).collect()
    }

    fn size(&self, case: &GraphCase) -> (usize, &'static str) {
        (case.model.layers().count(), "operator")
    }

    fn attachments(&self, case: &GraphCase) -> Vec<(String, Vec<u8>)> {
        let Ok((graph, inputs)) = case.model.build(oracle::NAME) else { return Vec::new() };
        let inputs = inputs.iter().enumerate().map(|(index, input)| (format!("input_{index}.npy"), npy::encode(input)));
        // A graph that our compiler refuses, or panics on, has no C.
        let sources = std::panic::catch_unwind(|| case.configuration.generate(&graph).ok());
        let texts = sources.ok().flatten().into_iter().flat_map(|sources| sources.portable_files());
        texts.map(|(name, text)| (name, text.into_bytes())).chain(inputs).collect()
    }
}
