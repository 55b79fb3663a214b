//! One call on several cores: they take turns, meet at barriers, and end when all have returned.
//!
//! Only one core runs at a time. The order and length of the turns depend on nothing but the session's seed and what
//! the cores have done, so that a call can be repeated exactly.

mod schedule;
mod stalls;

use microrig_sim::support::grouped;
use microrig_sim::{FaultKind, RaceWatch, Simulator, Stop};

use self::schedule::Schedule;
use crate::books::Books;
use crate::call::{Attempt, Call, Entered, Fill, Return, Settings, name_race};
use crate::elf::Import;
use crate::instruments::Instruments;
use crate::{CallError, Error, Fault, Section};

/// The instructions between reports of progress.
const REPORT_EVERY: u64 = 4_000_000;

/// The most instructions that the other cores run once one has faulted. They may be spinning for it.
const AFTER_A_FAULT: u64 = 10_000_000;

enum Status {
    Running,
    /// At a barrier's trap, until the others come.
    Waiting,
    /// Still at that trap, and free to go on.
    Released,
    /// At a `WFE` or `WFI`, which it tries again in each turn.
    Asleep,
    Returned(Return),
}

struct Core {
    entered: Entered,
    status: Status,
    /// Its instructions since the last barrier.
    done: u64,
}

/// A call in progress.
struct Team<'a, 'b> {
    attempt: &'a mut Attempt<'b>,
    cores: Vec<Core>,
    schedule: Schedule,
    /// What is left of the instruction limit, which all cores share.
    left: u64,
    unreported: u64,
    barriers: u64,
}

/// Makes a call once, on the session's cores. With a `fill`, all memory and registers that hold nothing yet hold that.
pub(crate) fn run(
    books: &mut Books,
    settings: &Settings,
    call: &Call,
    fill: Option<Fill>,
    watch: Option<RaceWatch>,
) -> Result<Return, CallError> {
    Attempt::make(books, settings, call, fill, |attempt| {
        if settings.cores == 1 { attempt.run_alone() } else { run_team(attempt, watch) }
    })
}

fn run_team(attempt: &mut Attempt, watch: Option<RaceWatch>) -> Result<Return, CallError> {
    if attempt.books.programs.get(attempt.call.program)?.image.global(Import::BARRIER).is_some() {
        let cause = format!("the code has its own `{}`, and on several cores microrig must supply it", Import::BARRIER);
        return Err(Error::Usage(format!("{cause}; give sources or objects that leave it undefined")).into());
    }
    let settings = attempt.settings;
    let schedule = Schedule::new(settings.schedule);
    let left = settings.max_instructions;
    let mut team = Team { attempt, cores: Vec::new(), schedule, left, unreported: 0, barriers: 0 };
    team.simulator()?.start_cores(settings.cores)?;
    if let Some(watch) = watch {
        team.simulator()?.watch_races(watch);
    }
    let outcome = team.run().map_err(|error| on_core(error, team.attempt.services.core));
    team.simulator()?.stop_cores();
    outcome
}

/// Puts a fault down to a core, unless it has one.
fn on_core(error: CallError, core: u32) -> CallError {
    error.map_fault(|fault| fault.core = fault.core.or(Some(core)))
}

impl Team<'_, '_> {
    fn simulator(&mut self) -> Result<&mut Simulator, Error> {
        self.attempt.books.device.simulator_for("several cores run")
    }

    fn switch_to(&mut self, core: usize) -> Result<(), Error> {
        self.attempt.services.core = core as u32;
        Ok(self.simulator()?.switch_core(core as u32)?)
    }

    fn run(&mut self) -> Result<Return, CallError> {
        for (core, stack) in self.attempt.books.stacks.clone().into_iter().enumerate() {
            self.switch_to(core)?;
            let entered = self.attempt.enter(stack)?;
            self.cores.push(Core { entered, status: Status::Running, done: 0 });
        }
        while !self.cores.iter().all(|core| matches!(core.status, Status::Returned(_))) {
            if self.cores.iter().all(|core| matches!(core.status, Status::Waiting)) {
                self.pass_barrier()?;
            }
            let mut has_moved = false;
            for core in self.schedule.round(self.cores.len()) {
                has_moved |= self.take_turn(core).map_err(|error| self.race_behind(core, error))?;
            }
            if !has_moved {
                return Err(self.deadlock()?.into());
            }
        }
        self.report_progress()?;
        self.finish()
    }

    fn pass_barrier(&mut self) -> Result<(), Error> {
        self.simulator()?.pass_barrier();
        self.attempt.services.workspace.worst_peak.pass_barrier();
        for core in &mut self.cores {
            core.status = Status::Released;
            core.done = 0;
        }
        self.barriers += 1;
        Ok(())
    }

    /// Checks the call once all have returned, and joins their results.
    fn finish(&mut self) -> Result<Return, CallError> {
        let result_of = |core: Core| if let Status::Returned(result) = core.status { Some(result) } else { None };
        let mut results: Vec<_> = self.cores.drain(..).filter_map(result_of).collect();
        let mut deepest = 0;
        for (core, result) in results.iter().enumerate() {
            let top = self.attempt.books.stacks[core].end;
            let depth = result.peak[Section::Stack];
            deepest = deepest.max(depth);
            self.switch_to(core)?;
            // On a board, the core's next call overwrites these frames, so no other core may still be using them.
            if let Some(race) = self.simulator()?.race_on_free(top - depth..top, "return, which frees its stack,") {
                return Err(name_race(self.attempt.books, race).into());
            }
        }
        self.attempt.check_leaks()?;
        let workspace = self.attempt.services.workspace.worst_peak.most_bytes;
        let section = self.attempt.books.memory.section(Section::Workspace).range();
        if workspace > section.end - section.start {
            let message = format!(
                "under another schedule the cores hold {} bytes of workspace at once, and it has room for {}",
                grouped(workspace),
                grouped(section.end - section.start)
            );
            return Err(Fault::new(FaultKind::DoesNotFit, message).into());
        }
        let count = results.len() as u64;
        let mut first = results.swap_remove(0);
        // The shares are equal, so each must hold the deepest.
        first.peak[Section::Stack] = deepest * count;
        first.peak[Section::Args] = first.peak[Section::Args].next_multiple_of(8) * count;
        first.peak[Section::Workspace] = self.attempt.allocated_peak()?.max(workspace);
        Ok(first)
    }

    /// A core may fault on a value that it has read too early, before the write that makes this a race. So under the
    /// sanitizer the others go on to their next barrier, and a race that they meet is given in the fault's place.
    fn race_behind(&mut self, core: usize, error: CallError) -> CallError {
        let is_suspect = |fault: &Fault| !matches!(fault.kind, FaultKind::DataRace | FaultKind::InstructionLimit);
        if !self.attempt.books.memory.is_guarded() || !matches!(&error, CallError::Fault(fault) if is_suspect(fault)) {
            return error;
        }
        self.cores[core].status = Status::Waiting;
        self.left = self.left.min(AFTER_A_FAULT);
        let is_free = |core: &Core| matches!(core.status, Status::Running | Status::Released);
        while self.left > 0 && self.cores.iter().any(is_free) {
            for other in 0..self.cores.len() {
                match self.take_turn(other) {
                    Ok(_) => {}
                    Err(CallError::Fault(fault)) if fault.kind != FaultKind::DataRace => {
                        self.cores[other].status = Status::Waiting
                    }
                    Err(race) => return race,
                }
            }
        }
        on_core(error, core as u32)
    }

    /// Gives a core its turn, and says whether that changed anything.
    fn take_turn(&mut self, core: usize) -> Result<bool, CallError> {
        if matches!(self.cores[core].status, Status::Waiting | Status::Returned(_)) {
            return Ok(false);
        }
        self.switch_to(core)?;
        if matches!(self.cores[core].status, Status::Released) {
            self.attempt.follow(Stop::Trap)?;
        }
        let left_before = self.left;
        let mut turn = self.schedule.turn(self.cores[core].done);
        let status = loop {
            let left = self.left;
            let is_last = turn >= left;
            let stop = self.resume(turn.min(left))?;
            turn -= left - self.left;
            match stop {
                // A turn ends between blocks, and has room for at least one.
                Stop::Limit if !is_last && self.left == left_before => turn = turn.saturating_mul(2),
                Stop::Limit if !is_last => break Status::Running,
                Stop::Limit => return Err(self.out_of_instructions(core)?.into()),
                Stop::Trap if self.attempt.import()? == Some(Import::Barrier) => break Status::Waiting,
                Stop::Fault(fault) if fault.kind == FaultKind::Deadlock => break Status::Asleep,
                Stop::Returned => break Status::Returned(self.attempt.leave(&self.cores[core].entered)?),
                stop => self.attempt.follow(stop)?,
            }
        };
        let done = left_before - self.left;
        let core = &mut self.cores[core];
        let slept_on = done == 0 && matches!((&core.status, &status), (Status::Asleep, Status::Asleep));
        core.status = status;
        core.done += done;
        Ok(!slept_on)
    }

    fn resume(&mut self, instructions: u64) -> Result<Stop, Error> {
        let Books { device, heap_meter, .. } = self.attempt.books;
        let before = device.instructions_run();
        let stop = heap_meter.resume(device.as_mut(), instructions)?;
        let done = device.instructions_run() - before;
        self.left -= done;
        self.unreported += done;
        if self.unreported >= REPORT_EVERY {
            self.report_progress()?;
        }
        Ok(stop)
    }

    fn report_progress(&mut self) -> Result<(), Error> {
        let done = std::mem::take(&mut self.unreported);
        let goes_on = self.attempt.settings.progress.as_ref().is_none_or(|progress| progress(done));
        if goes_on { Ok(()) } else { Err(Error::Cancelled) }
    }
}
