//! Whether a module fits its board, and whether a fault only means that it does not.

use microrig_runtime::manifest::Pool;
use microrig_runtime::{Array, CallError, Error, Executor, Fault, Module, Section, SectionBytes, SessionBuilder};
use microrig_sim::{Board, DeviceError, FaultKind};

use super::Bench;
use crate::report::Run;

/// A model is not run only to learn its counts, or a stack that has no bound, if it is more work than this.
pub(super) const MAX_WORK_TO_MEASURE: u64 = 200_000_000;

/// A fault, with what is known of whether more memory would cure it.
pub(crate) struct Diagnosis {
    pub fault: Box<Fault>,
    pub may_lack_room: bool,
    /// What the module used on a board with room to spare, if it was tried there and returned.
    pub roomy_peak: Option<SectionBytes>,
}

/// The memory that a module is known to need before it runs.
pub(super) fn known_sizes(module: &Module) -> SectionBytes {
    let mut sizes = module.sizes();
    sizes[Section::Stack] = module.stack_bound().unwrap_or(0);
    sizes
}

impl Bench {
    /// Loads a module on a new device, unless it is known not to fit.
    pub(crate) fn executor(&self, module: &Module, builder: SessionBuilder) -> Result<Executor, Error> {
        let needs = [
            // The session does not store the initial values of variables, but firmware must.
            ("flash", module.sizes().flash(), self.board.flash().bytes),
            // This input may need less stack than another.
            ("RAM", known_sizes(module).ram(), self.board.ram().bytes),
        ];
        for (memory, needed, available) in needs {
            if needed > available {
                return Err(Error::DoesNotFit { memory, needed, available });
            }
        }
        Executor::new(&self.open(builder.fit_module(module)?)?, module)
    }

    /// If a fault may come of too little memory, and the need is not known, this runs the module again on a larger
    /// board to measure it.
    pub(crate) fn diagnose(&self, module: &Module, inputs: &[Array], fault: Box<Fault>) -> Result<Diagnosis, Error> {
        let manifest = module.manifest();
        let spare_ram = self.board.ram().bytes.saturating_sub(known_sizes(module).ram());
        let may_lack_room = match fault.kind {
            FaultKind::DoesNotFit => true,
            // A session that is short of RAM gives the stack less than the board allows.
            FaultKind::StackOverflow => spare_ram / 4 < self.board.stack_bytes(),
            // Code that allocates as it runs fails in its own way when the workspace is full.
            _ => manifest.steps.is_empty() && !self.board.is_generic(),
        };
        let is_worth_a_run =
            may_lack_room && module.stack_bound().is_err() && manifest.work.unwrap_or(0) <= MAX_WORK_TO_MEASURE;
        let roomy_peak = if is_worth_a_run { self.peak_on_roomy_board(module, inputs)? } else { None };
        Ok(Diagnosis { fault, may_lack_room, roomy_peak })
    }

    fn peak_on_roomy_board(&self, module: &Module, inputs: &[Array]) -> Result<Option<SectionBytes>, Error> {
        let roomy = self.for_measuring(self.board.enlarged());
        let module = without_regions(module)?;
        let executor = roomy.executor(&module, roomy.builder()).map_err(CallError::from);
        match executor.and_then(|mut executor| roomy.infer(&mut executor, inputs)) {
            Ok(inference) => Ok(Some(inference.result.peak)),
            Err(CallError::Error(error @ Error::Device(DeviceError::EnginesDiffer { .. }))) => Err(error),
            // The first fault stands.
            Err(_) => Ok(None),
        }
    }

    /// The `does-not-fit` fault of a run that needs more memory than the board has, with the whole need.
    pub(super) fn lack_of_room(&self, module: &Module, run: &Run) -> Option<Fault> {
        let memory = &run.memory;
        let shortfalls = memory.shortfalls();
        if shortfalls.is_empty() {
            return None;
        }
        let mut message = format!("`{}` needs {}", run.name, shortfalls.join(", and "));
        if !memory.stack_is_bound && memory.stack_bytes == 0 {
            message += "; its stack is not counted";
        }
        if memory.sections.ram() > memory.board_ram_bytes
            && !module.manifest().steps.is_empty()
            && let Some(region) = unused_region(module, &self.board)
        {
            message +=
                &format!("; the board also has RAM region `{region}`, which a model can use with {}", self.names.pools);
        }
        Some(Fault::new(FaultKind::DoesNotFit, message))
    }
}

/// The same code with every pool beside the arena, to run on a board of one roomy region.
fn without_regions(module: &Module) -> Result<Module, Error> {
    let mut manifest = module.manifest().clone();
    for pool in &mut manifest.pools {
        pool.region = None;
    }
    Module::new(manifest, module.program().clone(), Default::default())
}

/// A RAM region that the board has, and the module leaves unused.
fn unused_region<'a>(module: &Module, board: &'a Board) -> Option<&'a str> {
    let is_used = |name: &str| module.manifest().pools.iter().any(|pool| pool.region.as_deref() == Some(name));
    Pool::regions(board).map(|(name, _)| name).find(|name| !is_used(name))
}
