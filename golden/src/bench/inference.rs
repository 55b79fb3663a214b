//! One whole inference through a module's entry function: what it costs, and whether it fits the board.

use microrig_runtime::{
    Array, CallError, Error, Executor, Fault, Module, Return, Section, SectionBytes, SessionBuilder, grouped,
};
use microrig_sim::FaultKind;

use super::{Bench, Outcome, steps};
use crate::Profile;
use crate::pools::{unused_regions, without_regions};
use crate::report::{Pool, Run, Timeline};

/// A model is not run only to learn its counts, or a stack that has no bound, if it is more work than this.
pub(super) const MAX_WORK_TO_MEASURE: u64 = 200_000_000;

pub(super) type Inference = Result<(Return, Vec<Array>), CallError>;

/// The memory that a module is known to need before it runs.
fn known_sizes(module: &Module) -> SectionBytes {
    let mut sizes = module.sizes();
    sizes[Section::Stack] = module.stack_bound().unwrap_or(0);
    sizes
}

pub(super) fn set_inputs(executor: &mut Executor, inputs: &[Array]) -> Result<(), Error> {
    inputs.iter().enumerate().try_for_each(|(index, value)| executor.set_input(index, value))
}

/// One run from a fresh state.
pub(super) fn infer(executor: &mut Executor, inputs: &[Array]) -> Inference {
    executor.reset()?;
    set_inputs(executor, inputs)?;
    let (result, manifest) = (executor.run()?, executor.manifest());
    for (&buffer, value) in manifest.inputs.iter().zip(inputs).filter(|_| manifest.keeps_inputs) {
        if executor.buffer(buffer)?.bytes() != value.bytes() {
            let name = &manifest.buffers[buffer].name;
            let message = format!("the run changed input `{name}`, which the module is built to keep");
            let mut fault = Fault::new(FaultKind::ReadOnlyWrite, message);
            (fault.buffer, fault.counts) = (Some(name.clone()), result.counts);
            return Err(fault.into());
        }
    }
    Ok((result, executor.outputs()?))
}

impl Bench {
    /// Runs a module once, with no reference and no sanitizer.
    pub fn run(&self, module: &Module, inputs: &[Array]) -> Result<Outcome, Error> {
        let bench = Self { sanitize: false, ..self.clone() };
        let mut outcome = bench.outcome_before_running(module)?;
        let attempt = |outcome: &mut Outcome| {
            let mut executor = bench.executor(module, bench.builder())?;
            let inference = infer(&mut executor, inputs)?;
            if bench.profile && !module.manifest().steps.is_empty() {
                executor.reset()?;
                steps::walk(&bench, &mut executor, None, inputs, outcome)?;
            } else {
                bench.profile_last_call(executor.session(), outcome)?;
            }
            Ok(inference)
        };
        let inference = attempt(&mut outcome);
        bench.record(module, inputs, inference, &mut outcome)?;
        Ok(outcome)
    }

    /// Says what memory a module needs, and whether it fits. A model that is quick to run is run once on seeded
    /// inputs, for its counts.
    pub fn measure(&self, module: &Module) -> Result<Outcome, Error> {
        let manifest = module.manifest();
        let mut outcome = self.outcome_before_running(module)?;
        if manifest.work.unwrap_or(0) > MAX_WORK_TO_MEASURE && outcome.run.memory.shortfalls().is_empty() {
            self.judge_stack(module, &mut outcome.run);
            return Ok(outcome);
        }
        let types: Vec<_> =
            manifest.inputs.iter().map(|buffer| manifest.buffers[*buffer].tensor_type.clone()).collect();
        outcome.run = self.run(module, &crate::seeded_inputs(&types, 0))?.run;
        Ok(outcome)
    }

    /// An outcome with the figures that need no run.
    pub(super) fn outcome_before_running(&self, module: &Module) -> Result<Outcome, Error> {
        module.check_board(&self.board)?;
        if self.cores != 1 {
            module.check_cores(self.cores)?;
        }
        let manifest = module.manifest();
        let mut run = Run::new(&manifest.name, &self.board);
        run.cores = Some(manifest.cores).filter(|cores| *cores > 1);
        run.toolchain = Some(manifest.toolchain.clone()).filter(|toolchain| !toolchain.is_empty());
        run.memory.pools = manifest.pools.iter().map(|pool| Pool::on(&self.board, pool)).collect();
        run.memory.set_sections(known_sizes(module));
        run.memory.stack_is_bound = module.stack_bound().is_ok();
        run.memory.no_stack_bound_because = module.stack_bound().err().map(String::from);
        (run.memory.arena_bytes, run.memory.arena_lower_bound_bytes) =
            (manifest.arena_bytes, manifest.arena_lower_bound_bytes);
        run.memory.timeline = Timeline::of(manifest);
        Ok(Outcome::new(run))
    }

    pub(super) fn executor(&self, module: &Module, builder: SessionBuilder) -> Result<Executor, Error> {
        let (needed, available) = (module.sizes().flash(), self.board.flash().bytes);
        // The session does not store the initial values of variables, but firmware must.
        if needed > available {
            return Err(Error::DoesNotFit { memory: "flash", needed, available });
        }
        // This input may need less stack than another.
        let (needed, available) = (known_sizes(module).ram(), self.board.ram().bytes);
        if needed > available {
            return Err(Error::DoesNotFit { memory: "RAM", needed, available });
        }
        Executor::new(&self.open(builder.fit_module(module)?)?, module)
    }

    /// Fails a run that took more stack than its bound, or whose bound is more than the board allows a call.
    fn judge_stack(&self, module: &Module, run: &mut Run) {
        let Ok(bound) = module.stack_bound() else { return };
        let (peak, room) = (run.memory.stack_peak_bytes, self.board.stack_bytes());
        let message = if peak > bound {
            format!(
                "the stack grew to {} bytes, past the {} worked out from the code; either the code overwrote a saved \
                 register, or this is a bug in microrig",
                grouped(peak),
                grouped(bound)
            )
        } else if bound > room {
            format!(
                "the stack can grow to {} bytes, and has room for {}; raise the board's `stack_bytes`",
                grouped(bound),
                grouped(room)
            )
        } else {
            return;
        };
        run.fail_with_fault(Box::new(Fault::new(FaultKind::StackOverflow, message)));
    }

    pub(super) fn profile_last_call(
        &self,
        session: &microrig_runtime::Session,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        if self.profile {
            outcome.profile.get_or_insert_with(Profile::default).add_layer(&outcome.run.name, session.take_profile()?);
        }
        Ok(())
    }

    /// Enters an inference's costs and outputs, or its fault, in an outcome.
    pub(super) fn record(
        &self,
        module: &Module,
        inputs: &[Array],
        inference: Inference,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        match inference {
            Ok((result, outputs)) => {
                outcome.run.set_counts(result.counts, &self.board);
                outcome.run.memory.add_peak(result.peak);
                self.judge_stack(module, &mut outcome.run);
                outcome.outputs = outputs;
                if let Some((profile, counts)) =
                    outcome.profile.as_mut().zip(result.counts).filter(|_| !module.manifest().steps.is_empty())
                {
                    profile.add_entry(&module.manifest().entry, counts);
                }
                Ok(())
            }
            Err(error) => {
                let fault = error.into_fault()?;
                outcome.run.set_counts(fault.counts, &self.board);
                self.record_fault(module, inputs, fault, outcome)
            }
        }
    }

    /// Enters a fault. One that may only mean too little memory becomes `does-not-fit`, with the whole need.
    pub(super) fn record_fault(
        &self,
        module: &Module,
        inputs: &[Array],
        mut fault: Box<Fault>,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let memory = &mut outcome.run.memory;
        let stack_was_cut = self.board.ram().bytes.saturating_sub(memory.sections.ram()) / 4 < self.board.stack_bytes();
        let may_lack_room = match fault.kind {
            FaultKind::DoesNotFit => true,
            FaultKind::StackOverflow => stack_was_cut,
            // Code that allocates as it runs fails in its own way when the workspace is full.
            _ => module.manifest().steps.is_empty() && !self.board.is_generic(),
        };
        if may_lack_room {
            let roomy = Self {
                board: self.board.enlarged(),
                sanitize: false,
                connect: None,
                symbol_file: None,
                ..self.clone()
            };
            if !memory.stack_is_bound
                && module.manifest().work.unwrap_or(0) <= MAX_WORK_TO_MEASURE
                && let Ok((result, _)) = roomy
                    .executor(&without_regions(module)?, roomy.builder())
                    .map_err(CallError::from)
                    .and_then(|mut executor| infer(&mut executor, inputs))
            {
                memory.add_peak(result.peak);
            }
            let shortfalls = memory.shortfalls();
            if !shortfalls.is_empty() {
                let is_counted = memory.stack_is_bound || memory.stack_bytes > 0;
                let unmeasured = if is_counted { "" } else { "; its stack is not counted" };
                let lacks_ram = memory.sections.ram() > memory.board_ram_bytes;
                let hint = if lacks_ram { unused_regions(module, &self.board) } else { String::new() };
                let message = format!("`{}` needs {}{unmeasured}{hint}", outcome.run.name, shortfalls.join(", and "));
                *fault = Fault::new(FaultKind::DoesNotFit, message);
                outcome.run.set_counts(None, &self.board);
                outcome.run.layers.clear();
            }
        }
        outcome.profile = None;
        outcome.run.fail_with_fault(fault);
        Ok(())
    }
}
