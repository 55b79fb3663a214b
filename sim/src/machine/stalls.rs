//! Ends a loop that waits for what will never come: one that polls a register, or whose `WFI` always ends at once.
//!
//! That is certain if no event is on its way, and the registers and memory are as they were on an earlier pass.

use super::Machine;
use crate::support::{Random, grouped};
use crate::{Access, CpuFault, FaultKind, WhenIdle};

/// A loop is looked into after this many passes, and again each time that their number doubles.
const SUSPICIOUS_PASSES: u64 = 1 << 10;
/// After this many it is given up on, even if interrupts keep the program's state changing.
const HOPELESS_PASSES: u64 = 1 << 24;
/// Stands for the register of a loop that reads none.
const NO_REGISTER: u64 = u64::MAX;

impl Machine {
    /// Notes a read of a device's register.
    pub(super) fn watch_poll(&mut self, pc: u64, access: Access, value: u64) -> Result<(), CpuFault> {
        let address = access.address;
        let Some(booted) = &self.booted else { return Ok(()) };
        let is_core_timer = self.is_core_register(address) && self.core.system.may_change_by_itself(address as u32);
        if is_core_timer || booted.bus.may_change_by_itself(address) {
            self.core.progress.forget_polls();
            return Ok(());
        }
        let Some(duration) = self.stall(pc, address, value) else { return Ok(()) };
        let remedy = if self.booted.as_ref().is_some_and(|booted| booted.bus.is_uart(address)) {
            "if it waits for input, send it some"
        } else {
            "if the part would change it, give it a rule in a board file"
        };
        let message = format!("the program polls {}, {duration}; {remedy}", self.polled_register().unwrap_or_default());
        Err(CpuFault { access: Some(access), ..CpuFault::new(FaultKind::Deadlock, pc, message) })
    }

    /// Notes a sleep that an interrupt ends, although it is masked.
    pub(super) fn watch_masked_wake(&mut self) -> Result<(), CpuFault> {
        let pc = self.registers.pc;
        let Some(duration) = self.stall(pc, NO_REGISTER, 0) else { return Ok(()) };
        let message = format!("the program has halted: it loops around a sleep with interrupts masked, {duration}");
        Err(CpuFault::new(FaultKind::Deadlock, pc, message))
    }

    /// Notes a pass of such a loop. If the program is to be stopped, gives how long the loop lasts, in words.
    fn stall(&mut self, pc: u64, address: u64, value: u64) -> Option<String> {
        let passes = self.core.progress.note_read(pc, address, value);
        if passes < SUSPICIOUS_PASSES || !passes.is_power_of_two() || self.host.when_idle == WhenIdle::AwaitAlarm {
            return None;
        }
        let state = self.next_event().is_none().then(|| self.digest());
        let is_certain = state.is_some() && std::mem::replace(&mut self.core.progress.poll().state, state) == state;
        let is_hopeless = passes >= HOPELESS_PASSES && self.host.alarm.is_none();
        if !is_certain && !is_hopeless {
            return None;
        }
        if self.host.when_idle == WhenIdle::CallHost {
            self.core.progress.forget_polls();
            self.host.is_idle = true;
            self.host.is_called = true;
            return None;
        }
        Some(if is_certain { "for ever".into() } else { format!("{} times", grouped(passes)) })
    }

    fn digest(&self) -> u64 {
        let registers = &self.registers;
        let floats = registers.floats.iter().copied().map(u64::from);
        let words = registers.general.into_iter().chain(floats).chain([registers.status, self.memory.digest()]);
        Random::keyed(&words.collect::<Vec<_>>()).bits()
    }

    /// The register that the program has long been reading, with its value.
    pub fn polled_register(&self) -> Option<String> {
        let poll = self.core.progress.longest_poll();
        if poll.reads < SUSPICIOUS_PASSES || poll.address == NO_REGISTER {
            return None;
        }
        let name = self.board.register_name(poll.address).map_or("the register".into(), |name| format!("`{name}`"));
        Some(format!("{name} at {:#x}, which reads {:#x}", poll.address, poll.value))
    }
}
