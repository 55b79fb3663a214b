//! What a simulator offers to the host of a whole program: its start, its console, and what it is in the middle of.

use std::ops::Range;

use super::Simulator;
use crate::fault::Cause;
use crate::system::Bus;
use crate::{Boot, ConsoleState, CpuFault, DeviceError, Interrupted, RegionKind, TaskStack, WhenIdle};

#[doc(hidden)]
impl Simulator {
    /// Starts a whole program, once its memory, registers and stack are set. The board's peripherals and second
    /// addresses answer from now on, the program may switch stacks, and a reset returns to the present registers.
    pub fn boot(&mut self, settings: &Boot) -> Result<(), DeviceError> {
        if self.main.cores.are_started() {
            return Err(DeviceError::OneCoreOnly("running a whole program"));
        }
        self.each(|instance| instance.machine.boot(settings));
        Ok(())
    }

    fn with_bus<T: Default>(&mut self, action: impl Fn(&mut Bus) -> T) -> T {
        self.each(|instance| instance.machine.booted.as_mut().map(|booted| action(&mut booted.bus)).unwrap_or_default())
    }

    /// What UARTs and ITM have sent since the last call of this.
    pub fn take_console_output(&mut self) -> Vec<u8> {
        self.with_bus(Bus::take_output)
    }

    /// Queues bytes for the console's UART.
    pub fn send_to_console(&mut self, bytes: &[u8]) {
        let now = self.counts().cycles;
        self.with_bus(|bus| bus.send(bytes, now));
        self.each(|instance| instance.machine.attend_soon());
    }

    /// The state of the console's input.
    pub fn console_state(&self) -> ConsoleState {
        let bus = self.main.machine.booted.as_ref().map(|booted| &booted.bus);
        bus.map(|bus| ConsoleState { is_receiving: bus.is_receiving(), unread: bus.unread() }).unwrap_or_default()
    }

    /// The code that the program has given to a peripheral which ends the run.
    pub fn take_exit_code(&mut self) -> Option<i32> {
        self.with_bus(Bus::take_exit_code)
    }

    /// Asks for one [`Stop::Attention`](crate::Stop::Attention) once the cycle count has reached this.
    pub fn set_alarm(&mut self, cycles: Option<u64>) {
        self.each(|instance| {
            let machine = &mut instance.machine;
            machine.host.alarm = cycles;
            machine.core.deadline = machine.core.deadline.min(cycles.unwrap_or(u64::MAX));
        });
    }

    /// Sets what the device does when nothing of its own can end a sleep or a poll.
    pub fn set_when_idle(&mut self, policy: WhenIdle) {
        self.each(|instance| instance.machine.host.when_idle = policy);
    }

    /// Whether it has stopped for that reason since the last call of this.
    pub fn take_is_idle(&mut self) -> bool {
        self.each(|instance| std::mem::take(&mut instance.machine.host.is_idle))
    }

    /// Asks for [`Stop::Attention`](crate::Stop::Attention) soon after each store to these bytes.
    pub fn set_doorbell(&mut self, range: Option<Range<u64>>) {
        self.each(|instance| {
            instance.machine.host.doorbell.clone_from(&range);
            instance.machine.revoke_accesses();
        });
    }

    /// The lowest address in RAM, or else in writable flash, that holds these bytes. They are not all 0.
    pub fn find_in_ram(&self, needle: &[u8]) -> Option<u64> {
        let machine = &self.main.machine;
        let writable = machine.board.storage().filter(|region| region.kind == RegionKind::Ram || region.writable);
        let found = writable.filter_map(|region| Some((region.writable, machine.memory.find(region.range(), needle)?)));
        found.min().map(|(_, address)| address)
    }

    /// The part of the cycle count that was spent asleep.
    pub fn sleep_cycles(&self) -> u64 {
        self.main.machine.core.sleep_cycles
    }

    /// The code that waits for handlers to return, the innermost first.
    pub fn interrupted(&self) -> Vec<Interrupted> {
        self.main.machine.core.progress.interrupted()
    }

    /// The name of the task that runs, or that has been interrupted.
    pub fn running_task(&self) -> Option<String> {
        self.main.machine.running_task()
    }

    /// The peak stack of the tasks of each name, in the order in which they first ran.
    pub fn task_stacks(&self) -> Vec<TaskStack> {
        self.main.machine.core.stack.task_stacks()
    }

    /// Delivers the trap at the program counter as a fault, and says whether a handler has been entered.
    pub fn deliver_trap(&mut self) -> bool {
        self.each(|instance| {
            let fault =
                CpuFault::illegal(Cause::Breakpoint, instance.machine.registers.pc, "a breakpoint instruction ran");
            instance.machine.handle_fault(fault).is_none()
        })
    }

    /// The last fault that went to a handler.
    pub fn last_delivered_fault(&self) -> Option<CpuFault> {
        self.main.machine.core.progress.last_delivered_fault.clone()
    }

    /// The register that the program has long been reading, with its value, in words.
    pub fn polled_register(&self) -> Option<String> {
        self.main.machine.polled_register()
    }
}
