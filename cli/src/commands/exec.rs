//! `microrig exec`.

use std::io::{self, Write};

use microrig::{Error, Host, Report};

use crate::arguments::Exec;
use crate::context::Context;
use crate::failure::Failure;
use crate::rig::Rig;
use crate::{input, print};

pub fn run(arguments: &Exec, is_stdout_taken: bool, context: &Context, report: &mut Report) -> Result<(), Failure> {
    let board = input::board(&arguments.board)?;
    if let Some(folder) = arguments.host_dir.as_ref().filter(|folder| !folder.is_dir()) {
        return Err(Error::file(folder, "there is no such folder; make it, or name another with --host-dir").into());
    }
    let mut input = io::stdin();
    let mut errors = io::stderr();
    let mut output: Box<dyn Write> = if is_stdout_taken { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    let mut host = Host::new(&mut input, &mut output, &mut errors);
    host.arguments = arguments.arguments.clone();
    host.folder = arguments.host_dir.clone();
    let judge = arguments.limits.judge()?;
    let rig = Rig::simulated(&board, &arguments.simulator, context)?;
    rig.invite_debugger(None, Some(&arguments.firmware))?;
    let outcome = judge(rig.run(|bench| bench.exec(&arguments.firmware, host))?);
    print::outcome(&context.console, &outcome, &board, &[], "it exited with code 0");
    report.push(outcome.run);
    Ok(())
}
