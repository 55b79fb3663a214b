//! What a command costs, with all that it starts.

use std::path::Path;
use std::process::Command;

use crate::support::{Done, finish};

/// Passes a command's output to standard error, and prints its CPU seconds and the peak KiB of its largest process.
const MEASURE: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)";

/// The CPU seconds and peak MiB of a command that must succeed, in a folder, with the object cache in `cache` there.
/// The command's own output is all in `stderr`.
pub fn measure(folder: &Path, line: &str) -> ([f64; 2], Done) {
    let line = line.replacen("microrig ", concat!("'", env!("CARGO_BIN_EXE_microrig"), "' "), 1);
    let mut command = Command::new("python3");
    command.args(["-c", MEASURE]).args(shlex::split(&line).unwrap());
    let done = finish(command.current_dir(folder).env("MICRORIG_CACHE", folder.join("cache"))).exits(0);
    let figures: Vec<f64> = done.stdout.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
    ([figures[0], figures[1] / 1024.0], done)
}
