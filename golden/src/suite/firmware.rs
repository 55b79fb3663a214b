//! Firmware as a case: what ends its run, and how it is run with nobody at its console.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use microrig_runtime::{Error, Host, Script, parse_duration};
use microrig_sim::support::text::one_line;
use serde::Deserialize;

use crate::Bench;
use crate::report::{Run, Verdict};

const KEPT_BYTES: usize = 2048;
const SHOWN_LINES: usize = 10;

/// What ends a firmware case's run, if the program does not exit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ending {
    /// The script that talks to its console.
    pub script: Option<PathBuf>,
    /// What its console must show.
    pub until: Option<Awaited>,
    /// How much simulated time it may take.
    pub time_limit: Option<TimeLimit>,
}

/// A text for a console to show. It is not empty, and can be a word of a command.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Awaited(pub String);

impl TryFrom<String> for Awaited {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text {
            _ if text.is_empty() => Err("every console shows an empty text; give some that the program prints"),
            _ if text.contains('\0') => Err("this text cannot hold a NUL; await it with `expect` in a script"),
            _ => Ok(Self(text)),
        }
    }
}

/// A length of simulated time above 0.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeLimit {
    /// As it was written.
    pub text: String,
    time: Duration,
}

impl TryFrom<String> for TimeLimit {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = parse_duration(&text).filter(|time| !time.is_zero());
        Ok(Self { time: time.ok_or("give a time above 0 with its unit, such as \"2s\" or \"10ms\"")?, text })
    }
}

impl Ending {
    /// All but the script's contents, for a fingerprint.
    pub(super) fn description(&self) -> String {
        format!("{:?} {:?}", self.until.as_ref().map(|until| &until.0), self.time_limit.as_ref().map(|own| own.time))
    }

    /// Runs an image in this process.
    pub(super) fn run(&self, image: &Path, bench: &Bench) -> Result<Run, Error> {
        let tail = ConsoleTail::default();
        let (mut input, mut output, mut errors) = (io::empty(), &tail, &tail);
        let mut host = Host::new(&mut input, &mut output, &mut errors);
        host.script = self.script.as_ref().map(Script::load).transpose()?;
        host.until = self.until.as_ref().map(|until| until.0.clone().into_bytes());
        host.time_limit = self.time_limit.as_ref().map(|limit| limit.time);
        let mut run = bench.exec(image, host)?.run;
        tail.note_in(&mut run);
        Ok(run)
    }
}

/// The end of a console, in bounded memory however much is printed. A reference to it can be written to.
#[derive(Debug, Default)]
pub struct ConsoleTail(RefCell<Vec<u8>>);

impl ConsoleTail {
    /// Adds its last lines to the notes of a run that failed, as they often say why, unless its fault has them.
    pub fn note_in(&self, run: &mut Run) {
        let bytes = self.0.borrow();
        let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        let lines: Vec<_> = text.trim_end().lines().collect();
        let are_quoted = run.fault.as_ref().is_some_and(|fault| !fault.console.is_empty());
        if run.verdict != Verdict::Pass && !are_quoted && !lines.is_empty() {
            let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter();
            let quoted: String = last.map(|line| format!("\n   |  {}", one_line(line))).collect();
            run.notes.push(format!("its console ended with:{quoted}"));
        }
    }
}

impl Write for &ConsoleTail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut kept = self.0.borrow_mut();
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        if kept.len() > 2 * KEPT_BYTES {
            let excess = kept.len() - KEPT_BYTES;
            kept.drain(..excess);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::{ConsoleTail, KEPT_BYTES};
    use crate::report::{Run, Verdict};

    #[test]
    fn a_tail_stays_small_and_gives_a_failed_run_the_last_lines() {
        let tail = ConsoleTail::default();
        (&tail).write_all(&[b'x'; 1 << 20]).unwrap();
        for number in 0..10_000 {
            write!(&tail, "line {number}\r\n").unwrap();
            assert!(tail.0.borrow().len() <= 2 * KEPT_BYTES);
        }
        let mut run = Run::default();
        tail.note_in(&mut run);
        assert!(run.notes.is_empty());
        run.verdict = Verdict::Fail;
        tail.note_in(&mut run);
        let lines: String = (9990..10_000).map(|number| format!("\n   |  line {number}")).collect();
        assert_eq!(run.notes, [format!("its console ended with:{lines}")]);
    }
}
