//! One connection from gdb: it feeds gdbstub's state machine, and outlives any one run of the simulator.

use std::fmt::Display;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::TcpStream;

use gdbstub::common::Signal;
use gdbstub::conn::Connection;
use gdbstub::stub::state_machine::GdbStubStateMachine as Machine;
use gdbstub::stub::{DisconnectReason, GdbStub, SingleThreadStopReason};

use super::debuggee::Debuggee;
use crate::gdb::packet::frame;

pub(super) type Reason = SingleThreadStopReason<u64>;

/// Why a session is over.
pub(super) enum End {
    Detached,
    /// With the cause, for [`DeviceError::DebuggerLeft`](crate::DeviceError::DebuggerLeft).
    Aborted(String),
}

pub(super) fn lost(cause: impl Display) -> End {
    End::Aborted(format!("the connection to gdb was lost ({cause})"))
}

/// gdbstub writes a byte at a time.
struct Output(BufWriter<TcpStream>);

impl Output {
    /// Sends a packet that gdbstub has no way to.
    fn send(&mut self, body: &str) -> io::Result<()> {
        self.0.write_all(&frame(body)).and_then(|()| self.0.flush())
    }
}

impl Connection for Output {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.0.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) struct Session {
    machine: Machine<'static, Debuggee, Output>,
    input: BufReader<TcpStream>,
}

impl Session {
    pub fn begin(stream: TcpStream, debuggee: &mut Debuggee) -> Result<Self, End> {
        stream.set_nodelay(true).map_err(lost)?;
        let output = Output(BufWriter::new(stream.try_clone().map_err(lost)?));
        let machine = GdbStub::new(output).run_state_machine(debuggee).map_err(lost)?;
        Ok(Self { machine, input: BufReader::new(stream) })
    }

    /// Answers gdb until it wants the core to run. While it does, this only looks for Ctrl-C, and does not wait.
    pub fn serve(self, debuggee: &mut Debuggee) -> Result<Self, End> {
        let Self { mut machine, mut input } = self;
        loop {
            let next = match machine {
                Machine::Idle(mut idle) => {
                    idle.borrow_conn().flush().map_err(lost)?;
                    idle.incoming_data(debuggee, read_byte(&mut input)?)
                }
                Machine::Running(mut running) => {
                    running.borrow_conn().flush().map_err(lost)?;
                    if !has_input(&input).map_err(lost)? {
                        return Ok(Self { machine: running.into(), input });
                    }
                    running.incoming_data(debuggee, read_byte(&mut input)?)
                }
                Machine::CtrlCInterrupt(interrupt) => {
                    interrupt.interrupt_handled(debuggee, Some(signal(Signal::SIGINT)))
                }
                Machine::Disconnected(mut over) if over.get_reason() == DisconnectReason::Kill => {
                    // gdb waits for this, though it may also be gone.
                    let _ = over.borrow_conn().send("OK");
                    return Err(End::Aborted("gdb killed the program".into()));
                }
                Machine::Disconnected(_) => return Err(End::Detached),
            };
            machine = next.map_err(lost)?;
        }
    }

    /// Tells gdb that the core has stopped, after showing a line on its console if there is one.
    pub fn report(mut self, debuggee: &mut Debuggee, reason: Reason, line: Option<&str>) -> Result<Self, End> {
        if let Machine::Running(mut running) = self.machine {
            if let Some(line) = line {
                running.borrow_conn().send(&format!("O{}", hex::encode(format!("{line}\n")))).map_err(lost)?;
            }
            self.machine = running.report_stop(debuggee, reason).map_err(lost)?;
        }
        Ok(self)
    }
}

pub(super) fn signal(signal: Signal) -> Reason {
    Reason::SignalWithThread { tid: (), signal }
}

fn read_byte(input: &mut BufReader<TcpStream>) -> Result<u8, End> {
    let mut byte = [0];
    match input.read_exact(&mut byte) {
        Ok(()) => Ok(byte[0]),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(lost("gdb closed it")),
        Err(error) => Err(lost(error)),
    }
}

/// Whether a read would not wait.
fn has_input(input: &BufReader<TcpStream>) -> io::Result<bool> {
    if !input.buffer().is_empty() {
        return Ok(true);
    }
    let stream = input.get_ref();
    stream.set_nonblocking(true)?;
    let would_wait = stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    stream.set_nonblocking(false)?;
    Ok(!would_wait)
}
