//! The `firmware` target: short programs that drive the bus and the core's own registers, and mutated images, scripts,
//! board files and SVD files.

mod assemble;
mod files;
mod generator;
mod oracle;
mod parts;
mod program;

use std::time::Duration;

use arbitrary::Unstructured;
use serde::{Deserialize, Serialize};

use self::files::File;
use self::oracle::Rig;
use self::program::{Program, Setup};
use crate::support::dice::Dice;
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes exceptions, the bus, and the readers of all that a whole program's run is given.
#[derive(Clone, Copy, Debug, Default)]
pub struct FirmwareTarget;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    setup: Setup,
    program: Program,
    /// With a file, it is the file that is tested, and the program serves to use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file: Option<File>,
}

/// Runs cases that have one setup. Those with no file share a device.
fn run_together(cases: &[Case]) -> Result<Vec<Outcome>, Error> {
    let (setup, mut rig) = (&cases[0].setup, None);
    let board = parts::board(&setup.board)?;
    let judge = |Case { program, file, .. }: &Case| {
        if let Some(file) = file {
            return file.judge(board, setup, program);
        }
        let rig = match &mut rig {
            Some(rig) => rig,
            None => rig.insert(Rig::in_lockstep(board, setup).map_err(microrig_runtime::Error::from)?),
        };
        Ok(Trace::of(|trace| {
            trace.cover("board", &setup.board);
            rig.check(program, trace)
        }))
    };
    cases.iter().map(judge).collect()
}

impl Target for FirmwareTarget {
    type Case = Case;

    const BATCH: usize = 50;
    const BYTES: usize = 256;
    const PATIENCE: Duration = Duration::from_secs(20);

    fn generate(&self, configuration: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Case> {
        let mut shared = Dice(configuration);
        if shared.one_in(3) {
            let (setup, program, file) = files::generate(own)?;
            return Ok(Case { setup, program, file: Some(file) });
        }
        let kit = shared.pick(parts::KITS);
        let setup = generator::setup(&kit, &mut shared);
        Ok(Case { setup, program: generator::program(&kit, &mut Dice(own)), file: None })
    }

    fn run(&self, cases: &[Case]) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        for cases in cases.chunk_by(|a, b| a.setup == b.setup) {
            outcomes.extend(run_together(cases)?);
        }
        Ok(outcomes)
    }

    fn simplifications(&self, case: &Case) -> Vec<Case> {
        let files = case.file.iter().flat_map(File::simplifications);
        let files = files.map(|file| Case { file: Some(file), ..case.clone() });
        if case.file.as_ref().is_some_and(File::needs_whole_program) {
            return files.collect();
        }
        files.chain(case.program.simplifications().map(|program| Case { program, ..case.clone() })).collect()
    }

    fn size(&self, case: &Case) -> (usize, &'static str) {
        match &case.file {
            Some(file) => (file.edits(), "edit"),
            None => (case.program.thread.len() + case.program.handler.len(), "step"),
        }
    }

    fn attachments(&self, case: &Case) -> Vec<(String, Vec<u8>)> {
        case.file.iter().map(|file| (file.name().into(), file.bytes())).collect()
    }
}
