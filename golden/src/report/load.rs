//! Reads a stored report.

use std::path::Path;

use microrig_runtime::{Error, files};
use microrig_sim::support::{FileKind, decode_text};
use serde::Deserialize;

use super::{FORMAT, Report};

const REMEDY: &str = "name a JSON report that microrig wrote";

#[derive(Deserialize)]
struct Header {
    format: u32,
}

impl Report {
    /// Reads what [`Report::to_json`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let bytes = files::read(&path)?;
        let refuse = |problem: String| Error::file(&path, problem);
        if let Some(kind) = FileKind::of(&bytes) {
            return Err(refuse(kind.refusal("a report", REMEDY)));
        }
        let text = decode_text(&bytes).unwrap_or_default();
        let damaged = |error| refuse(format!("this is not a whole report ({error}); {REMEDY}"));
        match serde_json::from_str::<Header>(&text).map_err(damaged)?.format {
            FORMAT => serde_json::from_str(&text).map_err(damaged),
            format => Err(refuse(format!(
                "this report has format {format}, and this microrig reads format {FORMAT}; upgrade microrig"
            ))),
        }
    }
}
