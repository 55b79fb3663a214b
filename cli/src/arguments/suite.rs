//! The arguments of `microrig suite`. It borrows some of `check`'s, and hands them on to `check` and `exec`.

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use microrig_golden::suite::{Settings, Shard};

use super::values::jobs;
use super::{Check, Conversion, Eval, Exec, LimitFlags};
use crate::idle_flags::{GivenFlags, flag_with_value};

/// The flags of `check` that make sense for many models at once.
const BORROWED: &[&str] = &[
    "rtol",
    "atol",
    "no-sanitize",
    "rounding",
    "max-instructions",
    "cc",
    "cflags",
    "no-fuse",
    "optimize",
    "keep-inputs",
    "pool",
    "cores",
    "schedule",
    "stages",
    "engine",
    "option",
];
/// Those that settings may not give: the suite sets them itself, or every run would write to one place.
const REFUSED: &[&str] = &[
    "board",
    "budget",
    "baseline",
    "data-set",
    "record",
    "fingerprint",
    "output-dir",
    "dump-layers",
    "emit-plan",
    "profile",
    "lcov",
    "gdb",
];
/// The same for a test set.
const REFUSED_FOR_TEST_SET: &[&str] =
    &["board", "budget", "baseline", "jobs", "output-dir", "emit-plan", "profile", "lcov", "gdb"];
/// The same for firmware.
const REFUSED_FOR_FIRMWARE: &[&str] =
    &["board", "budget", "baseline", "profile", "lcov", "gdb", "pass-exit-code", "console-in-report"];
/// The flags of `exec` that a `[[firmware]]` has keys for.
const KEYS_OF_FIRMWARE: &[&str] = &["script", "until", "time-limit"];

#[derive(Args)]
pub struct Suite {
    /// Folders with cases below them [default: the cases, models and firmware of microrig.toml]
    #[arg(value_name = "DIR")]
    pub folders: Vec<PathBuf>,
    /// The settings: models, firmware, boards and budgets [default: microrig.toml, if it is here]
    #[arg(long, value_name = "FILE.toml")]
    pub config: Option<PathBuf>,
    /// A board's name or file; repeat it for several [default: those of the settings, or cortex-m4]
    #[arg(long, value_name = "NAME|FILE.toml")]
    pub board: Vec<String>,
    /// How many checks to run at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = jobs)]
    pub jobs: Option<NonZeroUsize>,
    /// Run only part I of N, counting from 1; `merge` joins the reports
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Record the outputs as the answers of each case that passes, unless it has answers from elsewhere
    #[arg(long, conflicts_with = "shard")]
    pub update: bool,
    #[command(flatten)]
    pub limits: LimitFlags,
    /// Ignore the baseline of the settings, as when recording it again
    #[arg(long, conflicts_with = "baseline", help_heading = super::limits::HEADING)]
    pub no_baseline: bool,
    #[command(flatten)]
    pub check: CaseFlags,
}

impl Suite {
    pub fn settings_file(&self) -> Option<PathBuf> {
        self.config.clone().or_else(usual_settings_file)
    }

    /// Whether it runs all that its settings list.
    pub fn is_whole(&self) -> bool {
        self.folders.is_empty() && self.board.is_empty() && self.shard.is_none()
    }
}

/// `microrig.toml`, if it is in the current folder.
pub(super) fn usual_settings_file() -> Option<PathBuf> {
    Some(PathBuf::from(Settings::FILE)).filter(|path| path.symlink_metadata().is_ok())
}

/// Flags for a case's `check` or `exec`: each one's name, and its value if it takes one.
#[derive(Clone)]
pub struct CaseFlags(pub Vec<(String, Option<String>)>);

fn check() -> Command {
    for_settings(Check::augment_args(Command::new("check")))
}

fn exec() -> Command {
    for_settings(Exec::augment_args(Command::new("exec")))
}

fn eval() -> Command {
    for_settings(Eval::augment_args(Command::new("eval")))
}

fn for_settings(command: Command) -> Command {
    command.no_binary_name(true).disable_help_flag(true).args_override_self(true)
}

/// What is wrong with some flags, in one line and with no usage.
fn briefly(command: &Command, error: clap::Error) -> String {
    let help = format!("`microrig {} --help`", command.get_name());
    let [flag, value, rival] = [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::PriorArg]
        .map(|kind| error.get(kind).map(ToString::to_string).unwrap_or_default());
    match (error.kind(), error.source()) {
        (ErrorKind::UnknownArgument, _) => format!("unexpected argument '{flag}'; {help} lists them"),
        (ErrorKind::ArgumentConflict, _) => format!("'{flag}' cannot be used with '{rival}'; leave one out"),
        (ErrorKind::MissingRequiredArgument, _) => format!("they need '{flag}' too"),
        (_, Some(cause)) => format!("invalid value '{value}' for '{flag}': {cause}"),
        (_, None) => format!("invalid value '{value}' for '{flag}'; {help} says what it takes"),
    }
}

impl CaseFlags {
    /// Those of a command's flags that were given, in the order of its help.
    fn of(command: &Command, given: &GivenFlags) -> Self {
        let mut flags = Vec::new();
        for name in command.get_arguments().filter_map(Arg::get_long).filter(|name| given.has(name)) {
            match given.values(name) {
                [] => flags.push((name.into(), None)),
                values => flags.extend(values.iter().map(|value| (name.into(), Some(value.clone())))),
            }
        }
        Self(flags)
    }

    /// Parses words as a command would, except that a later value replaces an earlier one. It gives them so settled.
    fn settle<T: FromArgMatches>(command: &Command, refused: &[&str], words: &[String]) -> Result<(Self, T), String> {
        let line = ["FILE"].into_iter().chain(words.iter().map(String::as_str));
        let matches = command.clone().try_get_matches_from(line).map_err(|error| briefly(command, error))?;
        let given = GivenFlags::of(command, &matches);
        if let Some(flag) = refused.iter().find(|flag| given.has(flag)) {
            return Err(format!("--{flag} cannot be among them; leave it out"));
        }
        Ok((Self::of(command, &given), T::from_arg_matches(&matches).map_err(|error| briefly(command, error))?))
    }

    pub fn settle_for_check(words: &[String]) -> Result<(Self, Check), String> {
        Self::settle(&check(), REFUSED, words)
    }

    pub fn settle_for_eval(words: &[String]) -> Result<(Self, Eval), String> {
        Self::settle(&eval(), REFUSED_FOR_TEST_SET, words)
    }

    /// Of a case's flags for `check`, those that shape or run its code. Those for its input files are left out.
    pub fn for_test_set(&self) -> Result<Self, String> {
        if let Some((name, _)) = self.0.iter().find(|(name, _)| matches!(name.as_str(), "object" | "firmware")) {
            return Err(format!("a test set runs on a module, not on the code of --{name}; leave one out"));
        }
        let has = |command: &Command, name: &str| command.get_arguments().any(|flag| flag.get_long() == Some(name));
        let (eval, conversion) = (eval(), Conversion::augment_args(Command::new("conversion")));
        // A saved module was read and compiled already.
        let is_saved = self.0.iter().any(|(name, _)| name == "module");
        let is_shared = |name: &str| {
            let is_for_model = matches!(name, "shape" | "signature" | "rounding" | "cut");
            has(&eval, name) && !has(&conversion, name) && name != "input" && !(is_saved && is_for_model)
        };
        Ok(Self(self.0.iter().filter(|(name, _)| is_shared(name)).cloned().collect()))
    }

    /// The program's own arguments are only in the [`Exec`].
    pub fn settle_for_exec(words: &[String]) -> Result<(Self, Exec), String> {
        let (flags, arguments) = Self::settle(&exec(), REFUSED_FOR_FIRMWARE, words)?;
        match flags.0.iter().find(|(name, _)| KEYS_OF_FIRMWARE.contains(&name.as_str())) {
            Some((name, _)) => Err(format!("--{name} cannot be among them; use the key `{}`", name.replace('-', "_"))),
            None => Ok((flags, arguments)),
        }
    }

    /// Those that `exec` has too.
    pub fn for_firmware(&self) -> Self {
        let exec = exec();
        let is_shared = |name: &str| exec.get_arguments().any(|flag| flag.get_long() == Some(name));
        Self(self.0.iter().filter(|(name, _)| is_shared(name)).cloned().collect())
    }

    pub fn without(mut self, flag: &str) -> Self {
        self.0.retain(|(name, _)| name != flag);
        self
    }

    pub fn words(&self) -> Vec<String> {
        let words = self.0.iter().flat_map(|(name, value)| match value {
            Some(value) => flag_with_value(name, value),
            None => vec![format!("--{name}")],
        });
        words.collect()
    }
}

/// A flag of `check`'s made anew, without its ties to flags that are not borrowed. `check` itself enforces those.
fn borrowed(flag: &Arg) -> Option<Arg> {
    let name = BORROWED.iter().find(|name| flag.get_long() == Some(name))?;
    let own = Arg::new(flag.get_id()).long(name).action(flag.get_action().clone());
    let own = own.help(flag.get_help()?.clone()).help_heading("Each check");
    if !flag.get_action().takes_values() {
        return Some(own);
    }
    let own = own.value_parser(flag.get_value_parser().clone()).value_names(flag.get_value_names()?.to_vec());
    Some(own.value_delimiter(flag.get_value_delimiter()).allow_hyphen_values(flag.is_allow_hyphen_values_set()))
}

impl Args for CaseFlags {
    fn augment_args(command: Command) -> Command {
        command.args(check().get_arguments().filter_map(borrowed))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for CaseFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = GivenFlags::of(&Self::augment_args(Command::new("suite")), matches);
        Ok(Self::of(&check(), &given))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command};

    use super::{
        BORROWED, CaseFlags, KEYS_OF_FIRMWARE, REFUSED, REFUSED_FOR_FIRMWARE, REFUSED_FOR_TEST_SET, check, eval, exec,
    };

    #[test]
    fn every_listed_flag_is_one_of_its_commands() {
        let has = |command: &Command, name: &str| command.get_arguments().any(|flag| flag.get_long() == Some(name));
        let suite = CaseFlags::augment_args(Command::new("suite"));
        for name in BORROWED {
            assert!(has(&suite, name), "{name}");
        }
        for name in REFUSED {
            assert!(has(&check(), name), "{name}");
        }
        for name in REFUSED_FOR_TEST_SET {
            assert!(has(&eval(), name), "{name}");
        }
        for name in REFUSED_FOR_FIRMWARE.iter().chain(KEYS_OF_FIRMWARE) {
            assert!(has(&exec(), name), "{name}");
        }
    }
}
