//! What passes between a simulator that runs a whole program and the host that watches over it.

/// How a program starts.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    /// Where Arm's vector table is after a reset.
    pub vector_table: u64,
    /// Whether a fault enters the program's handler, as on silicon, instead of stopping the device.
    pub delivers_faults: bool,
    /// How to tell its tasks apart, if it has any.
    pub tasks: Option<TaskLayout>,
}

/// Where an RTOS keeps what is known of its tasks. A control block starts with its task's saved stack pointer.
#[derive(Clone, Copy, Debug)]
pub struct TaskLayout {
    /// The address of the pointer to the running task's control block.
    pub current: u64,
    /// Where a control block has the lowest address of its stack.
    pub stack_offset: u64,
    /// Where it has its name.
    pub name_offset: u64,
    /// The room for that.
    pub name_bytes: u64,
}

/// The most stack that a task has used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskStack {
    /// The task's name.
    pub name: String,
    /// With the registers that a switch saves there.
    pub peak_bytes: u64,
}

/// Code that waits for a handler to return.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interrupted {
    /// What the handler is for.
    pub exception: String,
    /// The instruction that was to run next, or that faulted.
    pub pc: u64,
    /// The general registers at that moment.
    pub general: [u64; 32],
}

/// The state of the console's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConsoleState {
    /// Whether some UART's receiver is on.
    pub is_receiving: bool,
    /// The bytes that were sent, and that the program has not taken.
    pub unread: usize,
}

/// What a device does when it sleeps or polls a register, and nothing of its own can end that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenIdle {
    /// It stops with a deadlock.
    #[default]
    Fault,
    /// Time passes until the host's alarm.
    AwaitAlarm,
    /// It stops for the host's attention.
    CallHost,
}
