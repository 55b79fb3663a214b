//! Finds the linker's flags among those of --cflags. microrig links code by itself, so no linker sees them.

use crate::context::Context;
use crate::failure::Failure;

/// The linker's own options that would bind a symbol to other code.
const REBINDING: [&str; 3] = ["wrap", "defsym", "just-symbols"];
/// The libraries that are searched without being asked for.
const SUPPLIED: [&str; 3] = ["c", "m", "gcc"];

/// Whether an option of the linker's could change which code runs.
fn changes_code(option: &str) -> bool {
    let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
    match option.strip_prefix("-l").or(option.strip_prefix("--library=")) {
        Some(library) => !SUPPLIED.contains(&library),
        None => option.starts_with('-') && REBINDING.contains(&name),
    }
}

/// Refuses a flag whose loss would test other code than was asked for, and notes the rest.
pub fn review(context: &Context) -> Result<(), Failure> {
    // A quote that is not closed is refused where the flags are used.
    let mut words = context.given.values("cflags").iter().filter_map(|flags| shlex::split(flags)).flatten();
    while let Some(word) = words.next() {
        let options = match word.as_str() {
            "-Xlinker" => words.next().unwrap_or_default(),
            "-l" | "-L" | "-T" => word + &words.next().unwrap_or_default(),
            _ if ["-l", "-L", "-T"].iter().any(|start| word.starts_with(start)) => word,
            _ => match word.strip_prefix("-Wl,") {
                Some(options) => options.into(),
                None => continue,
            },
        };
        if options.split(',').any(changes_code) {
            return Err(Failure::Input(format!(
                "--cflags: `{options}` is for the linker, and microrig links by itself, so other code would run than \
                 you asked for; link the program yourself and give its .elf, or give a library's .a among the files"
            )));
        }
        context.note(format_args!(
            "--cflags: `{options}` is for the linker, and does nothing, as microrig links by itself"
        ));
    }
    Ok(())
}
