//! A program as plain data, with what the host does while it runs.

use serde::{Deserialize, Serialize};

use crate::support::shrink::{shorter_lists, simpler_items, smaller_numbers};

/// The RAM that a program uses, from its start: variables, then the process stack, then the main stack.
pub const VARIABLE_BYTES: u32 = 0x40;
pub const PROCESS_STACK_TOP: u32 = 0x400;
pub const MAIN_STACK_TOP: u32 = 0x1000;

/// How a device is made and booted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub board: String,
    /// How often code runs on Unicorn before it is translated.
    pub hot_after: u8,
    pub delivers_faults: bool,
    /// Whether the first variable is taken to point at a task's control block.
    pub has_tasks: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// It starts at reset, and repeats from its last [`Step::Loop`].
    pub thread: Vec<Step>,
    /// Every exception runs this, and returns.
    pub handler: Vec<Step>,
    pub actions: Vec<Action>,
    /// The seed of where runs are cut into slices.
    pub slices: u64,
}

/// A few instructions. Whatever they read goes into a running sum.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Store {
        address: u32,
        value: u32,
        bytes: u8,
    },
    Load {
        address: u32,
        bytes: u8,
    },
    Copy {
        from: u32,
        to: u32,
    },
    /// Reads a word until it has one of these bits.
    Poll {
        address: u32,
        mask: u32,
    },
    /// `MSR`, or `CSRW`.
    WriteSpecial {
        number: u16,
        value: u32,
    },
    ReadSpecial {
        number: u16,
    },
    Mask(bool),
    Sleep,
    AwaitEvent,
    SendEvent,
    /// `SVC`, or `ECALL`.
    Call,
    Undefined,
    Trap,
    Float,
    Spin {
        turns: u8,
    },
    /// Loads the stack pointer, as an RTOS does.
    SwitchStack {
        from: u32,
    },
    /// Moves the address that the handler returns to past one instruction.
    PassInstruction,
    /// Returns from an exception, with this `EXC_RETURN` on Arm, whether or not there is one.
    Return {
        value: u32,
    },
    Loop,
}

/// What the host does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Run {
        instructions: u16,
    },
    Send {
        bytes: u8,
    },
    Alarm {
        after_cycles: u32,
    },
    WhenIdle(Idle),
    /// Asks for attention at each store to this variable.
    Doorbell {
        variable: u8,
    },
    /// All that follows is done twice, from this moment. Without one, everything is.
    Snapshot,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Idle {
    Fault,
    AwaitAlarm,
    CallHost,
}

impl Program {
    pub fn simplifications(&self) -> impl Iterator<Item = Self> {
        let shorter_run = |action: &Action| match *action {
            Action::Run { instructions } => smaller_numbers(instructions.into(), 1)
                .map(|instructions| Action::Run { instructions: instructions as u16 })
                .collect(),
            _ => Vec::new(),
        };
        let threads = shorter_lists(&self.thread).map(|thread| Self { thread, ..self.clone() });
        let handlers = shorter_lists(&self.handler).map(|handler| Self { handler, ..self.clone() });
        let actions = shorter_lists(&self.actions).chain(simpler_items(&self.actions, shorter_run));
        threads.chain(handlers).chain(actions.map(|actions| Self { actions, ..self.clone() }))
    }
}

pub fn store(address: u32, value: u32) -> Step {
    Step::Store { address, value, bytes: 4 }
}

pub fn load(address: u32) -> Step {
    Step::Load { address, bytes: 4 }
}
