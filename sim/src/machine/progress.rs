//! What a program is in the middle of, and the signs that it will never get on: an interrupt storm, or endless polling.
//!
//! Both cost the host far more than ordinary instructions do, so the instruction limit alone would take hours to end them.

use std::fmt;

use crate::support::grouped;
use crate::system::nvic;
use crate::{Counts, CpuFault, FaultKind, Interrupted};

/// This many handlers in a row, with no other code and no sleep between, are a storm.
const STORM: u32 = 1_000_000;
/// RISC-V's handlers need not return, so only the innermost are remembered.
const MOST_NESTED: usize = 16;
/// A loop may read this many other registers between two reads of the one that it polls.
const OTHER_READS: u32 = 8;

/// What a handler is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handler {
    /// One of Arm's, by its number.
    Exception(u8),
    /// RISC-V's, by their causes.
    Interrupt(u8),
    Trap(u8),
}

impl fmt::Display for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exception(number) => f.write_str(&nvic::name(number)),
            Self::Interrupt(3) => f.write_str("the software interrupt"),
            Self::Interrupt(7) => f.write_str("the timer interrupt"),
            Self::Interrupt(_) => f.write_str("the external interrupt"),
            Self::Trap(8 | 11) => f.write_str("a system call"),
            Self::Trap(cause) => write!(f, "a trap of cause {cause}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Waiting {
    handler: Handler,
    pc: u64,
    general: [u64; 32],
}

/// One instruction's reads of one register, which have all given the same value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Poll {
    pub pc: u64,
    pub address: u64,
    pub value: u64,
    pub reads: u64,
    /// A digest of the registers and memory at an earlier read.
    pub state: Option<u64>,
    other_reads: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    /// The outermost first.
    waiting: Vec<Waiting>,
    /// The handlers that have run in a row.
    streak: u32,
    /// The instruction count at the last return from a handler, if none has been entered since.
    returned_at: Option<u64>,
    /// Of the code outside handlers, and of the latest handler.
    polls: [Poll; 2],
    pub last_delivered_fault: Option<CpuFault>,
}

impl Progress {
    /// The innermost first.
    pub fn interrupted(&self) -> Vec<Interrupted> {
        let named = |Waiting { handler, pc, general }: &Waiting| Interrupted {
            exception: handler.to_string(),
            pc: *pc,
            general: *general,
        };
        self.waiting.iter().rev().map(named).collect()
    }

    pub fn note_entry(&mut self, handler: Handler, pc: u64, general: [u64; 32], now: Counts) -> Result<(), CpuFault> {
        if self.returned_at.take().is_some_and(|instructions| instructions != now.instructions) {
            self.streak = 0;
        }
        self.note_chain(handler, pc)?;
        if self.waiting.len() == MOST_NESTED {
            self.waiting.remove(0);
        }
        self.waiting.push(Waiting { handler, pc, general });
        Ok(())
    }

    /// Notes a handler that follows straight on another.
    pub fn note_chain(&mut self, handler: Handler, pc: u64) -> Result<(), CpuFault> {
        self.polls[1] = Poll::default();
        self.streak += 1;
        if self.streak < STORM {
            return Ok(());
        }
        self.streak = 0;
        let message = format!(
            "an interrupt storm: {} handlers have run with no other code between, and that of {handler} is due again; \
             a handler must clear its cause, and end before the next comes",
            grouped(STORM.into())
        );
        let interrupted = self.waiting.last().map_or(pc, |waiting| waiting.pc);
        Err(CpuFault::new(FaultKind::InstructionLimit, interrupted, message))
    }

    pub fn name_handler(&mut self, handler: Handler) {
        if let Some(innermost) = self.waiting.last_mut() {
            innermost.handler = handler;
        }
    }

    pub fn note_return(&mut self, now: Counts) {
        self.waiting.pop();
        self.returned_at = Some(now.instructions);
    }

    pub fn note_sleep(&mut self) {
        self.streak = 0;
        self.forget_polls();
    }

    /// That of the code which runs now.
    pub fn poll(&mut self) -> &mut Poll {
        &mut self.polls[usize::from(!self.waiting.is_empty())]
    }

    /// The one that has gone on longest.
    pub fn longest_poll(&self) -> &Poll {
        &self.polls[usize::from(!self.waiting.is_empty() && self.polls[1].reads > self.polls[0].reads)]
    }

    /// Notes that the running code has done something that a polling loop would not.
    pub fn forget_polls(&mut self) {
        *self.poll() = Poll::default();
    }

    /// Notes a read of a peripheral's register, and says how often in a row it has been the same.
    pub fn note_read(&mut self, pc: u64, address: u64, value: u64) -> u64 {
        let poll = self.poll();
        let is_same_read = poll.pc == pc && poll.address == address;
        if is_same_read && poll.value == value {
            poll.other_reads = 0;
            poll.reads += 1;
            return poll.reads;
        }
        poll.other_reads += 1;
        if is_same_read || poll.reads == 0 || poll.other_reads > OTHER_READS {
            *poll = Poll { pc, address, value, reads: 1, ..Poll::default() };
        }
        0
    }
}
