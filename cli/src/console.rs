//! Text for people: where it goes, and whether it has colour.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use clap::builder::styling::{AnsiColor, Style};
use microrig::Verdict;
use microrig_sim::support::text::{one_line, printable};

use crate::failure::Failure;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();

pub struct Console {
    uses_stderr: bool,
}

/// Why standard output first could not be written. The work goes on, since the reports may be what matters.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Writes to standard output, byte for byte.
pub fn write_stdout(text: &str) {
    note_stdout(io::stdout().write_all(text.as_bytes()));
}

/// A reader that has gone away is not our failure.
fn note_stdout(written: io::Result<()>) {
    if let Err(error) = written.and_then(|()| io::stdout().flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = STDOUT_ERROR.set(error);
    }
}

/// Fails if anything that was meant for standard output was lost.
pub fn stdout_outcome() -> Result<(), Failure> {
    STDOUT_ERROR.get().map_or(Ok(()), |error| Err(Failure::Input(format!("cannot write to standard output: {error}"))))
}

/// Prints the help, the version or a mistake in the arguments, and gives the exit code.
pub fn answer(answer: &clap::Error) -> u8 {
    let printed = answer.print();
    if answer.use_stderr() {
        return 2;
    }
    note_stdout(printed);
    let Err(failure) = stdout_outcome() else { return 0 };
    Console::new(true).error(&failure);
    failure.exit_code()
}

impl Console {
    pub fn new(uses_stderr: bool) -> Self {
        Self { uses_stderr }
    }

    /// `anstream` takes the colours out again, unless the stream and the user's variables allow them.
    fn write(&self, text: &str) {
        let line = format!("{text}\n");
        if self.uses_stderr {
            // There is nowhere left to report a failure to write.
            let _ = anstream::stderr().write_all(line.as_bytes());
        } else {
            note_stdout(anstream::stdout().write_all(line.as_bytes()));
        }
    }

    pub fn line(&self, text: impl Display) {
        self.write(&printable(&text.to_string()));
    }

    pub fn verdict(&self, verdict: Verdict, text: impl Display) {
        let (style, word) = match verdict {
            Verdict::Pass => (GOOD, "PASS"),
            Verdict::Fail => (BAD, "FAIL"),
            Verdict::Error => (BAD, "ERROR"),
        };
        self.write(&format!("{style}{word}{style:#}  {}", one_line(&text.to_string())));
    }

    /// A note that is for the terminal alone.
    pub fn note(&self, text: impl Display) {
        Self::new(true).line(format_args!("note: {text}"));
    }

    pub fn error(&self, text: impl Display) {
        Self::new(true).write(&format!("{BAD}error:{BAD:#} {}", printable(&text.to_string())));
    }
}
