//! A plan as JSON, for people and other programs to edit. docs/memory.md describes it.

use std::collections::BTreeMap;
use std::path::Path;

use microrig_runtime::{Error, files};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Block, Plan, Problem};

const FORMAT: u64 = 1;

#[derive(Deserialize)]
struct Version {
    format: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(dead_code, reason = "some fields are only allowed")]
struct Stored {
    format: u64,
    pools: BTreeMap<String, u64>,
    blocks: Vec<Block>,
    lower_bound_bytes: Option<IgnoredAny>,
    requests: Option<IgnoredAny>,
    sha256: Option<IgnoredAny>,
}

#[derive(Serialize)]
struct StoredRequest<'a> {
    buffer: &'a str,
    bytes: u64,
    alignment: u64,
    steps: [usize; 2],
    may_overwrite: Vec<&'a str>,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a plan is plain data")
}

/// A list with a line for each item, which is easier to edit and to compare than a line for each number.
fn lines(items: impl Iterator<Item = impl Serialize>) -> String {
    format!("[{}\n  ]", items.map(|item| format!("\n    {}", json(&item))).collect::<Vec<_>>().join(","))
}

fn seal(hash: &str) -> String {
    format!("\n  \"sha256\": \"{hash}\",\n")
}

impl Plan {
    /// The plan as JSON. The problem's requests are written beside it, for whoever edits it.
    pub fn to_json(&self, problem: &Problem) -> String {
        let requests = problem.requests.iter().enumerate().map(|(index, request)| StoredRequest {
            buffer: &request.name,
            bytes: request.bytes,
            alignment: request.alignment,
            steps: [*request.live.start(), *request.live.end()],
            may_overwrite: problem.overwritable(index).map(|other| problem.requests[other].name.as_str()).collect(),
        });
        format!(
            "{{\n  \"format\": {FORMAT},\n  \"pools\": {},\n  \"blocks\": {},\n  \"lower_bound_bytes\": {},\n  \
             \"requests\": {}\n}}\n",
            json(&self.pools),
            lines(self.blocks.iter()),
            problem.lower_bound(),
            lines(requests)
        )
    }

    /// The same with a first key that holds the hash of the rest, so that an edit shows.
    #[doc(hidden)]
    pub fn to_sealed_json(&self, problem: &Problem) -> String {
        let text = self.to_json(problem);
        text.replacen('\n', &seal(&files::sha256(text.as_bytes())), 1)
    }

    /// Whether a plan's text has such a hash, and no longer agrees with it.
    #[doc(hidden)]
    pub fn is_edited(text: &str) -> bool {
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let Some(hash) = json["sha256"].as_str() else { return false };
        files::sha256(text.replace("\r\n", "\n").replacen(&seal(hash), "\n", 1).as_bytes()) != hash
    }

    /// Reads a plan's JSON. `origin` names it in errors. Whether the plan suits a model is for [`check`](super::check).
    pub fn from_json(text: &str, origin: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}');
        let damaged = |error: serde_json::Error| {
            Error::file(
                origin,
                format_args!("this is not a memory plan ({error}); start from a plan that microrig wrote"),
            )
        };
        // The version comes first: a newer file's unknown keys are not the user's mistake.
        let Version { format } = serde_json::from_str(text).map_err(damaged)?;
        if format != FORMAT {
            let problem = format!("the plan has format {format}, and this microrig reads {FORMAT}; upgrade microrig");
            return Err(Error::file(origin, problem));
        }
        let Stored { pools, blocks, .. } = serde_json::from_str(text).map_err(damaged)?;
        Ok(Self { pools, blocks })
    }

    /// Reads a plan's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = String::from_utf8(files::read(path)?)
            .map_err(|_| Error::file(path, "this is not UTF-8 text; a memory plan is JSON, saved as UTF-8"))?;
        Self::from_json(&text, &path.display().to_string())
    }
}
