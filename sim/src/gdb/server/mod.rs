//! A simulator that gdb drives. Each of its stops goes to gdb or to the host, and a fault goes to both.

mod debuggee;
mod registers;
mod session;

use std::net::{Ipv4Addr, TcpListener};

use gdbstub::common::Signal;

use self::debuggee::{Debuggee, Motion};
use self::session::{End, Reason, Session, lost, signal};
use crate::{Board, CpuFault, Device, DeviceError, FaultKind, Register, Simulator, Stop};

/// The instructions between two looks for Ctrl-C. It is far more than any one block holds.
const SLICE: u64 = 1 << 20;

/// A port on 127.0.0.1 for one gdb to connect to.
#[derive(Debug)]
pub struct GdbListener {
    socket: TcpListener,
    port: u16,
}

impl GdbListener {
    /// Opens this port, or any free one for 0.
    pub fn bind(port: u16) -> Result<Self, DeviceError> {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .and_then(|socket| Ok(Self { port: socket.local_addr()?.port(), socket }));
        bound.map_err(|error| DeviceError::Listen { port, cause: error.to_string() })
    }

    /// The port to give to gdb's `target remote`.
    pub fn port(&self) -> u16 {
        self.port
    }
}

enum State {
    Waiting(GdbListener),
    Attached(Box<Session>),
    Over(End),
}

/// A simulator under gdb's control. One gdb session spans all of the host's runs.
///
/// The first [`Device::resume`] waits for gdb, which finds the core at its first instruction. Traps, returns and
/// limits go to the host unseen by gdb. A fault stops in gdb first. Dropping this tells gdb that the program exited.
///
/// ```no_run
/// use microrig_sim::{Board, Debugged, Device, GdbListener, Simulator};
///
/// let listener = GdbListener::bind(0)?;
/// println!("gdb-multiarch -ex 'target remote 127.0.0.1:{}'", listener.port());
/// let mut device = Debugged::new(Simulator::new(&Board::named("cortex-m4")?)?, listener);
/// let stop = device.resume(1_000_000)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Debugged {
    debuggee: Debuggee,
    state: State,
    /// Whether the last run ended in a fault.
    has_faulted: bool,
}

fn signal_for(kind: FaultKind) -> Signal {
    match kind {
        FaultKind::IllegalInstruction => Signal::SIGILL,
        FaultKind::UnalignedAccess => Signal::SIGBUS,
        FaultKind::Deadlock => Signal::SIGABRT,
        _ => Signal::SIGSEGV,
    }
}

impl Debugged {
    /// Wraps a simulator. This does not wait for gdb.
    pub fn new(simulator: Simulator, listener: GdbListener) -> Self {
        Self { debuggee: Debuggee::new(simulator), state: State::Waiting(listener), has_faulted: false }
    }

    /// Does something with gdb, unless it has left. The first time, waits for it.
    fn with_gdb(&mut self, job: impl FnOnce(Session, &mut Debuggee) -> Result<Session, End>) {
        let debuggee = &mut self.debuggee;
        let session = match std::mem::replace(&mut self.state, State::Over(End::Detached)) {
            State::Waiting(listener) => {
                listener.socket.accept().map_err(lost).and_then(|(stream, _)| Session::begin(stream, debuggee))
            }
            State::Attached(session) => Ok(*session),
            State::Over(end) => Err(end),
        };
        self.state = match session.and_then(|session| job(session, debuggee)) {
            Ok(session) => State::Attached(Box::new(session)),
            Err(end) => {
                debuggee.release();
                State::Over(end)
            }
        };
    }

    fn report(&mut self, reason: Reason) {
        self.with_gdb(|session, debuggee| session.report(debuggee, reason, None));
    }

    /// Holds the core at a fault until gdb lets go of it, in whatever way.
    fn show(&mut self, fault: &CpuFault) {
        let (reason, line) = (signal(signal_for(fault.kind)), format!("{}: {}", fault.kind, fault.message));
        self.with_gdb(|session, debuggee| session.report(debuggee, reason, Some(&line))?.serve(debuggee));
    }

    /// Does a part of what gdb asked for, within `left` instructions.
    fn advance(&mut self, left: u64) -> Result<Stop, DeviceError> {
        let debuggee = &mut self.debuggee;
        if debuggee.motion == Motion::StepInHost {
            return Ok(Stop::Breakpoint);
        }
        if debuggee.return_to_trap()? {
            return debuggee.simulator.resume(0);
        }
        match debuggee.immediate_stop()? {
            Some(stop) => Ok(stop),
            None if debuggee.motion == Motion::Step && left > 0 => debuggee.simulator.step(),
            None => debuggee.simulator.resume(left.min(SLICE)),
        }
    }

    fn run(&mut self, instructions: u64) -> Result<Stop, DeviceError> {
        let start = self.debuggee.simulator.counts().instructions;
        loop {
            self.with_gdb(Session::serve);
            let left = instructions.saturating_sub(self.debuggee.simulator.counts().instructions - start);
            let stop = match &self.state {
                State::Over(End::Aborted(cause)) => return Err(DeviceError::DebuggerLeft { cause: cause.clone() }),
                State::Over(End::Detached) => return self.debuggee.simulator.resume(left),
                _ => self.advance(left)?,
            };
            match &stop {
                Stop::Limit if left > SLICE => {}
                Stop::Limit => return Ok(stop),
                // A step that has only begun a sleep goes on when the host resumes.
                Stop::Attention if self.debuggee.simulator.counts().instructions == start => return Ok(stop),
                Stop::Breakpoint if self.debuggee.is_at_hosts_breakpoint()? => return Ok(stop),
                Stop::Breakpoint => {
                    self.debuggee.hold_trap()?;
                    self.report(signal(Signal::SIGTRAP));
                }
                Stop::Watchpoint(access) => self.report(match self.debuggee.watched(*access) {
                    Some((addr, kind)) => Reason::Watch { tid: (), kind, addr },
                    None => signal(Signal::SIGTRAP),
                }),
                Stop::Fault(fault) => {
                    self.show(fault);
                    return Ok(self.hand_over(stop));
                }
                Stop::Trap | Stop::Returned | Stop::Attention => return Ok(self.hand_over(stop)),
            }
        }
    }

    fn hand_over(&mut self, stop: Stop) -> Stop {
        if self.debuggee.motion == Motion::Step {
            self.debuggee.motion = Motion::StepInHost;
        }
        stop
    }
}

impl Drop for Debugged {
    fn drop(&mut self) {
        if matches!(self.state, State::Attached(_)) {
            self.report(Reason::Exited(self.has_faulted.into()));
        }
    }
}

impl Device for Debugged {
    fn board(&self) -> &Board {
        self.debuggee.simulator.board()
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), DeviceError> {
        self.debuggee.simulator.read(address, into)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.debuggee.simulator.write(address, bytes)
    }

    fn register(&mut self, register: Register) -> Result<u64, DeviceError> {
        self.debuggee.simulator.register(register)
    }

    fn set_register(&mut self, register: Register, value: u64) -> Result<(), DeviceError> {
        self.debuggee.simulator.set_register(register, value)
    }

    fn prepare_call(&mut self) -> Result<(), DeviceError> {
        self.debuggee.simulator.prepare_call()
    }

    fn return_address(&self) -> u64 {
        self.debuggee.simulator.return_address()
    }

    fn resume(&mut self, instructions: u64) -> Result<Stop, DeviceError> {
        let stop = self.run(instructions)?;
        self.has_faulted = matches!(stop, Stop::Fault(_));
        Ok(stop)
    }

    fn simulator(&mut self) -> Option<&mut Simulator> {
        Some(&mut self.debuggee.simulator)
    }
}
