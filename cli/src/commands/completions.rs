//! `microrig completions`.

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;
use microrig::Board;

use crate::arguments::Arguments;
use crate::console;

/// The parser takes any word as a board, since it may be a file. A shell can still offer the built-in ones.
fn offer_boards(flag: Arg, names: &[&'static str]) -> Arg {
    if flag.get_id() == "board" { flag.value_parser(PossibleValuesParser::new(names)) } else { flag }
}

pub fn run(shell: Shell) {
    let names = Vec::from_iter(Board::all().iter().map(|board| &*board.name().to_string().leak()));
    let program = Arguments::described();
    // The scripts would offer hidden commands too.
    let shown = program.get_subcommands().filter(|command| !command.is_hide_set());
    let mut offered = Command::new("microrig")
        .version(env!("CARGO_PKG_VERSION"))
        .args(program.get_arguments())
        .subcommands(shown.map(|command| command.clone().mut_args(|flag| offer_boards(flag, &names))));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, "microrig", &mut script);
    console::write_stdout(&String::from_utf8_lossy(&script));
}
