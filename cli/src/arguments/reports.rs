//! The flags that every command takes: the report in each of its forms, and leave to replace files.

use std::path::{Path, PathBuf};

use clap::Args;
use microrig::Report;

use crate::files::STDOUT;

const HEADING: &str = "Report (`-` is standard output)";

#[derive(Args)]
pub struct Reports {
    /// Write the report as JSON
    #[arg(long, global = true, value_name = "FILE|-", help_heading = HEADING)]
    json: Option<PathBuf>,
    /// Write it as JUnit's XML, for a CI server
    #[arg(long, global = true, value_name = "FILE|-", help_heading = HEADING)]
    junit: Option<PathBuf>,
    /// Write a summary of it in Markdown, for a pull request
    #[arg(long, global = true, value_name = "FILE|-", help_heading = HEADING)]
    markdown: Option<PathBuf>,
    /// Write it as one self-contained page, with pictures
    #[arg(long, global = true, value_name = "FILE|-", help_heading = HEADING)]
    html: Option<PathBuf>,
    /// Replace files that microrig did not make, or that were edited since; never one that the command reads
    #[arg(long, global = true, help_heading = "Output")]
    pub force: bool,
}

type Render = fn(&Report) -> String;

impl Reports {
    /// The flag, place and form of each report that is asked for.
    pub fn wanted(&self) -> impl Iterator<Item = (&'static str, &Path, Render)> {
        let forms: [(_, _, Render); _] = [
            ("--json", &self.json, Report::to_json),
            ("--junit", &self.junit, Report::to_junit),
            ("--markdown", &self.markdown, Report::to_markdown),
            ("--html", &self.html, Report::to_html),
        ];
        forms.into_iter().filter_map(|(flag, path, form)| Some((flag, path.as_deref()?, form)))
    }

    pub fn take_stdout(&self) -> bool {
        self.wanted().any(|(_, path, _)| path == Path::new(STDOUT))
    }
}
