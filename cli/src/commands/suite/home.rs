//! A suite works in the folder of its settings, so that their paths, and its cases' names, are the same from anywhere.

use std::env;
use std::path::{Path, PathBuf};

use microrig::Error;
use microrig_golden::suite::Settings;

use crate::arguments::Suite;
use crate::console::Console;
use crate::failure::Failure;
use crate::{input, shell};

/// While it lasts, the current folder is that of the settings.
pub struct Home {
    /// Nothing, if the program started there.
    moved: Option<Move>,
}

struct Move {
    /// The folder that the program started in.
    start: PathBuf,
    /// That of the settings, from there.
    folder: PathBuf,
}

fn change_to(folder: &Path) -> Result<(), Error> {
    env::set_current_dir(folder).map_err(|error| unusable(folder, error))
}

fn unusable(folder: &Path, error: std::io::Error) -> Error {
    Error::file(folder, format_args!("cannot work in this folder: {error}"))
}

/// Keeps the paths of the command line leading where they do from `start`.
fn anchor(arguments: &mut Suite, start: &Path) {
    for path in arguments.folders.iter_mut().chain(&mut arguments.limits.baseline) {
        *path = start.join(&*path);
    }
    let boards = arguments.board.iter_mut().filter(|word| input::is_board_file(word));
    let compilers = arguments.check.0.iter_mut().filter(|(flag, _)| flag == "cc").filter_map(|(_, word)| word.as_mut());
    for word in boards.chain(compilers.filter(|program| program.contains('/'))) {
        *word = start.join(&*word).display().to_string();
    }
}

impl Home {
    /// Reads the settings, if there are any.
    pub fn enter(arguments: &mut Suite, console: &Console) -> Result<(Self, Settings), Failure> {
        let Some(path) = arguments.settings_file() else {
            return Ok((Self { moved: None }, Settings::default()));
        };
        let settings = Settings::load(&path)?;
        if arguments.config.is_none() && !arguments.folders.is_empty() {
            console.note(format_args!("the settings in {} apply", path.display()));
        }
        let Some(folder) = path.parent().filter(|folder| !matches!(folder.to_str(), Some("" | "."))) else {
            return Ok((Self { moved: None }, settings));
        };
        let start = env::current_dir().map_err(|error| unusable(folder, error))?;
        anchor(arguments, &start);
        change_to(folder)?;
        Ok((Self { moved: Some(Move { start, folder: folder.into() }) }, settings))
    }

    /// Does some work in the folder that the program started in.
    pub fn at_start(&self, work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
        let Some(Move { start, folder }) = &self.moved else { return work() };
        change_to(start)?;
        work()?;
        Ok(change_to(folder)?)
    }

    /// A command of this folder, for a shell in the one that the program started in.
    pub fn prefixed(&self, command: &str) -> String {
        let Some(Move { folder, .. }) = &self.moved else { return command.into() };
        format!("(cd {} && {command})", shell::quoted(folder))
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if let Some(Move { start, .. }) = &self.moved {
            // It can fail only if that folder has gone, and then so has the place of every report.
            let _ = change_to(start);
        }
    }
}
