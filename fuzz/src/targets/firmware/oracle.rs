//! Runs a program twice from one snapshot, whole and then in slices. Both runs must look the same to the host, and in
//! lockstep the engines must agree at every stop.

use microrig_sim::support::Random;
use microrig_sim::{Arch, Board, Boot, Device, DeviceError, Register, Simulator, Snapshot, Stop, TaskLayout, WhenIdle};

use super::assemble;
use super::program::{Action, Idle, MAIN_STACK_TOP, Program, Setup};
use crate::Failure;
use crate::support::trace::Trace;

/// A run goes on after a stop at most this often, since a sleeping device can ask for attention for ever.
const MOST_STOPS: usize = 16;

/// All that the host saw, in order.
type Log = Vec<String>;

/// A device that has booted, and has no program yet.
pub struct Rig {
    device: Simulator,
    booted: Snapshot,
}

impl Rig {
    pub fn in_lockstep(board: &Board, setup: &Setup) -> Result<Self, DeviceError> {
        Self::boot(Simulator::in_lockstep_after(board, setup.hot_after.into())?, setup)
    }

    pub fn boot(mut device: Simulator, setup: &Setup) -> Result<Self, DeviceError> {
        let board = device.board().clone();
        let (flash, ram) = (board.flash().start, board.ram().start);
        device.write(flash, &assemble::image(&board, &Program::default()))?;
        device.set_register(Register::General(board.target().stack_pointer()), ram + u64::from(MAIN_STACK_TOP))?;
        device.set_register(Register::Pc, assemble::entry(&board))?;
        device.watch_stack(ram + 0x800..ram + u64::from(MAIN_STACK_TOP));
        let tasks = TaskLayout { current: ram, stack_offset: 4, name_offset: 8, name_bytes: 8 };
        let tasks = setup.has_tasks.then_some(tasks);
        device.boot(&Boot { vector_table: flash, delivers_faults: setup.delivers_faults, tasks })?;
        Ok(Self { booted: device.snapshot()?, device })
    }

    pub fn check(&mut self, program: &Program, trace: &mut Trace) -> Result<(), Failure> {
        match self.compare_runs(program, trace) {
            Ok(failure) => failure.map_or(Ok(()), Err),
            Err(error @ DeviceError::EnginesDiffer { .. }) => {
                Err(Failure::new("the engines differ", error.to_string()))
            }
            Err(error) => Err(Failure::new("the simulator cannot go on", error.to_string())),
        }
    }

    fn compare_runs(&mut self, program: &Program, trace: &mut Trace) -> Result<Option<Failure>, DeviceError> {
        let board = self.device.board().clone();
        self.device.start_afresh(&self.booted)?;
        self.device.write(board.flash().start, &assemble::image(&board, program))?;
        let split = program.actions.iter().rposition(|action| matches!(action, Action::Snapshot));
        let (once, twice) = program.actions.split_at(split.unwrap_or(0));
        self.play(once, None, trace)?;
        let snapshot = self.device.snapshot()?;

        let whole = self.play(twice, None, trace)?;
        trace.bytes(whole.concat());
        let mut again = |slices| -> Result<_, DeviceError> {
            self.device.restore(&snapshot)?;
            let log = self.play(twice, slices, &mut Trace::default())?;
            let difference = whole.iter().zip(&log).find(|(first, second)| first != second);
            Ok(difference.map(|(first, second)| format!("the first run had {first}, and the second {second}")))
        };
        let Some(difference) = again(Some(Random::new(program.slices)))? else { return Ok(None) };
        Ok(Some(match again(None)? {
            Some(difference) => Failure::new("a run differs after a snapshot is restored", difference),
            None => Failure::new("a run differs when it is cut into slices", difference),
        }))
    }

    fn play(&mut self, actions: &[Action], mut slices: Option<Random>, trace: &mut Trace) -> Result<Log, DeviceError> {
        let mut log = Log::new();
        for action in actions {
            let device = &mut self.device;
            match *action {
                Action::Run { instructions } => self.run(instructions.into(), &mut slices, &mut log, trace)?,
                Action::Send { bytes } => device.send_to_console(&Vec::from_iter(1..=bytes)),
                Action::Alarm { after_cycles } => {
                    device.set_alarm(Some(device.counts().cycles.saturating_add(after_cycles.into())));
                }
                Action::WhenIdle(Idle::Fault) => device.set_when_idle(WhenIdle::Fault),
                Action::WhenIdle(Idle::AwaitAlarm) => device.set_when_idle(WhenIdle::AwaitAlarm),
                Action::WhenIdle(Idle::CallHost) => device.set_when_idle(WhenIdle::CallHost),
                Action::Doorbell { variable } => {
                    let start = device.board().ram().start + 4 * u64::from(variable);
                    device.set_doorbell(Some(start..start + 4));
                }
                Action::Snapshot => {}
            }
        }
        self.describe(&mut log, trace)?;
        Ok(log)
    }

    fn run(
        &mut self,
        instructions: u64,
        slices: &mut Option<Random>,
        log: &mut Log,
        trace: &mut Trace,
    ) -> Result<(), DeviceError> {
        let end = self.device.counts().instructions + instructions;
        for _ in 0..MOST_STOPS {
            let stop = self.resume_until(end, slices)?;
            let device = &mut self.device;
            let (output, is_idle, code) =
                (device.take_console_output(), device.take_is_idle(), device.take_exit_code());
            let (counts, pc) = (device.counts(), device.register(Register::Pc)?);
            log.push(format!("{stop:?} at {pc:#x} after {counts:?}, {output:?}, idle: {is_idle}, exit: {code:?}"));
            for (has_happened, event) in
                [(!output.is_empty(), "output"), (is_idle, "idleness"), (code.is_some(), "exit")]
            {
                if has_happened {
                    trace.cover("event", event);
                }
            }
            match stop {
                Stop::Attention => {}
                Stop::Trap if device.deliver_trap() => trace.cover("event", "a delivered trap"),
                Stop::Trap => device.skip_trap()?,
                Stop::Fault(fault) => {
                    trace.cover("fault", &fault.kind.to_string());
                    break;
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// Runs to the next stop, or until the count of instructions would pass `end`.
    fn resume_until(&mut self, end: u64, slices: &mut Option<Random>) -> Result<Stop, DeviceError> {
        let mut pause = self.device.counts().instructions;
        loop {
            let slice = slices.as_mut().map_or(end, |random| {
                let longest = random.pick(&[4, 40, 400]);
                1 + random.below(longest) as u64
            });
            pause = end.min(pause + slice);
            let stop = self.device.resume(pause.saturating_sub(self.device.counts().instructions))?;
            if stop != Stop::Limit || pause == end {
                return Ok(stop);
            }
        }
    }

    /// Logs the state that a run has left.
    fn describe(&mut self, log: &mut Log, trace: &mut Trace) -> Result<(), DeviceError> {
        let device = &mut self.device;
        let is_arm = device.board().target().arch() == Arch::Arm;
        let (general, handled) = if is_arm { (0..15, 5) } else { (1..32, 8) };
        let own = if is_arm {
            [8, 9, 16, 20].map(Register::Special)
        } else {
            [0x304, 0x341, 0x342, 0x343].map(Register::Csr)
        };
        let registers = general.map(Register::General).chain([Register::Pc, Register::Status]).chain(own);
        let values = registers.map(|register| device.register(register)).collect::<Result<Vec<_>, _>>()?;
        log.push(format!("the registers {values:x?}"));

        let mut ram = [0; MAIN_STACK_TOP as usize];
        device.read(device.board().ram().start, &mut ram)?;
        let words = ram.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let written: Vec<_> = (0..).step_by(4).zip(words).filter(|(_, word)| *word != 0).collect();
        log.push(format!("these offsets and words in RAM: {written:x?}"));

        let (interrupted, delivered) = (device.interrupted(), device.last_delivered_fault());
        let (tasks, asleep) = (device.task_stacks(), device.sleep_cycles());
        log.extend([
            format!("{asleep} cycles asleep"),
            format!("a stack of {} bytes", device.peak_stack_bytes()),
            format!("{:?}", device.console_state()),
            format!("the handlers {interrupted:x?}"),
            format!("the delivered fault {delivered:?}"),
            format!("the task {:?} of {tasks:?}", device.running_task()),
            format!("the polled register {:?}", device.polled_register()),
        ]);
        let events = [
            (device.register(Register::General(handled))? > 0, "a return from a handler"),
            (interrupted.len() > 1, "nested handlers"),
            (delivered.is_some(), "a delivered fault"),
            (asleep > 0, "sleep"),
            (!tasks.is_empty(), "a task"),
        ];
        for (_, event) in events.into_iter().filter(|(has_happened, _)| *has_happened) {
            trace.cover("event", event);
        }
        Ok(())
    }
}
