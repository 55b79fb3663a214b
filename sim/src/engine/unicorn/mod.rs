//! The base engine: Unicorn, with exact counts, permissions to the byte, and the refusals of real silicon.
//!
//! One hook runs at the start of each block, a straight run of instructions. It adds counts that were worked out when
//! the block was first seen, and makes the checks that could be traced back to that point. What could not gets a
//! probe: a hook on one instruction. A halt in mid-block takes back whatever did not run.
//! docs/simulator.md lists Unicorn's traps.

mod analysis;
mod binding;
mod blocks;
mod callbacks;
mod checks;
mod cpu;
#[cfg(test)]
mod decoder_tests;
mod errata;
mod following;
mod hooks;
mod probes;
mod routing;
mod tlb;

use std::ops::Range;

use self::binding::Binding;
pub(crate) use self::callbacks::WINDOW_BYTES;
use self::cpu::Context;
use self::hooks::{Halt, Reason, Running, Tracker};
use super::history::{History, Threshold};
use super::{Engine, Exit};
use crate::fault::Cause;
use crate::isa::{FIRST_SPECIAL_TARGET, Instruction, Op, System};
use crate::machine::{Machine, Profile, Registers};
use crate::{Access, AccessKind, Arch, CpuFault, DeviceError, Register, Stop};

/// All of a core's registers, with Unicorn's record of an exclusive access.
pub(crate) struct SavedCore {
    context: Context,
    /// What `context` holds of `registers`. The host may have changed those since.
    held: Registers,
    registers: Registers,
    stack_is_unread: bool,
}

pub(crate) struct Unicorn {
    binding: Binding,
    tracker: Tracker,
    /// What Unicorn's registers hold between runs, so that only those that differ need be copied in.
    held: Registers,
    /// The machine's epoch that the TLB is right for.
    access_epoch: u64,
    hooks_every_instruction: bool,
    /// The instructions that have run here.
    instructions: u64,
    /// A core out of reset, and what it holds.
    blank: (Context, Registers),
}

impl Unicorn {
    /// Opens an engine on the machine's memory, and gives the machine the registers of a core out of reset.
    pub(super) fn open(machine: &mut Machine, window: u64, threshold: Threshold) -> Result<Self, DeviceError> {
        let binding = Binding::open(machine.target, &machine.memory, window)?;
        binding.cpu().jump(0, 0);
        let blank = (binding.cpu().save(), Registers::default());
        let mut unicorn = Self {
            binding,
            tracker: Tracker::new(threshold),
            held: Registers::default(),
            access_epoch: 0,
            hooks_every_instruction: false,
            instructions: 0,
            blank,
        };
        unicorn.copy_out(machine);
        unicorn.blank.1.clone_from(&unicorn.held);
        Ok(unicorn)
    }

    fn copy_in(&mut self, machine: &Machine) {
        self.binding.cpu().write_changes(&self.held, &machine.registers);
        self.held.clone_from(&machine.registers);
    }

    fn copy_out(&mut self, machine: &mut Machine) {
        let cpu = self.binding.cpu();
        cpu.read_integers(&mut self.held);
        if std::mem::take(&mut self.tracker.may_have_changed_floats) {
            cpu.read_floats(&mut self.held);
        }
        machine.registers.clone_from(&self.held);
    }

    /// Passes the machine's registers through the core, which keeps only those bits of a status that it has.
    pub fn normalize(&mut self, machine: &mut Machine) {
        self.copy_in(machine);
        self.tracker.may_have_changed_floats = true;
        self.copy_out(machine);
    }

    pub fn save(&self, machine: &Machine) -> SavedCore {
        let cpu = self.binding.cpu();
        let (context, held, registers) = (cpu.save(), self.held.clone(), machine.registers.clone());
        SavedCore { context, held, registers, stack_is_unread: self.tracker.stack_is_unread }
    }

    /// `saved` must come from this engine: on Arm it holds pointers into it.
    pub fn restore(&mut self, machine: &mut Machine, saved: &SavedCore) {
        self.binding.cpu().restore(&saved.context);
        self.held.clone_from(&saved.held);
        machine.registers.clone_from(&saved.registers);
        self.tracker.stack_is_unread = saved.stack_is_unread;
        self.tracker.may_hold_exclusive = true;
    }

    /// Ends any exclusive access. Unicorn has no call for that, so it gets a blank core, and then the registers again.
    pub(super) fn clear_exclusive(&mut self) {
        if std::mem::take(&mut self.tracker.may_hold_exclusive) {
            self.binding.cpu().restore(&self.blank.0);
            self.held.clone_from(&self.blank.1);
        }
    }

    /// Whether the stack pointer has a value that it has yet to check.
    pub(super) fn owes_stack_check(&self) -> bool {
        self.tracker.stack_is_unread
    }

    pub(super) fn history(&self) -> &dyn History {
        &self.tracker.blocks
    }

    /// Sets whether a run ends with a hand-over when it comes to a hot block.
    pub(super) fn offer_hot_blocks(&mut self, offers: bool) {
        self.tracker.offers_hot_blocks = offers;
        self.tracker.keeps_next_block = false;
    }

    /// Has the next block run here, however hot it is.
    pub(super) fn keep_next_block(&mut self) {
        self.tracker.keeps_next_block = true;
    }

    /// Makes the block at an address hot once it has cost this much more.
    pub(super) fn offer_after(&mut self, address: u64, cost: i64) {
        self.tracker.blocks.set_patience(address, |_| cost);
    }

    /// Has the block at an address start again to earn its translation.
    pub(super) fn offer_when_hot(&mut self, address: u64) {
        let threshold = self.tracker.threshold;
        self.tracker.blocks.set_patience(address, |instructions| threshold.patience(instructions));
    }

    /// Runs until a hook or the core stops it, and leaves Unicorn's registers as they were at that point.
    fn run_to_halt(&mut self, machine: &mut Machine) -> Result<Reason, DeviceError> {
        if self.access_epoch != machine.access_epoch {
            self.binding.cpu().flush_tlb();
        }
        self.tracker.begin_run();
        self.binding.run(&mut Running { tracker: &mut self.tracker, machine });
        self.access_epoch = machine.access_epoch;
        let Some(Halt { reason, rewind }) = self.tracker.halt.take() else { return self.explain_exception(machine) };
        if let Some((context, instruction)) = rewind {
            self.binding.cpu().restore(&context);
            self.binding.cpu().jump(instruction.address, instruction.it_state);
        }
        Ok(reason)
    }

    /// Explains a stop that no hook asked for: the core raised an exception, or went to sleep.
    fn explain_exception(&mut self, machine: &mut Machine) -> Result<Reason, DeviceError> {
        let (cpu, target) = (self.binding.cpu(), machine.target);
        // Unicorn leaves some illegal 2-byte RISC-V instructions out of their block, then reports their address + 4.
        let pc = cpu.pc().wrapping_sub(4);
        if target.arch() == Arch::RiscV && self.tracker.blocks.running_end() == Some(pc) {
            Running { tracker: &mut self.tracker, machine }.finish_block(pc);
            cpu.jump(pc, 0);
            // No write to that instruction would drop such a block.
            self.binding.forget_all_code();
            let illegal = Instruction { op: Op::System(System::Undefined), needs: None, ..machine.decode(pc, 0) };
            return Ok(Reason::Exit(Exit::Emulate(illegal)));
        }
        let instructions = self.tracker.blocks.running();
        let (Some(&first), Some(&last)) = (instructions.first(), instructions.last()) else {
            let cause = format!("it stopped at {:#x} for no reason", cpu.pc());
            return Err(DeviceError::Engine { action: "run", cause });
        };
        let mut running = Running { tracker: &mut self.tracker, machine };
        // A core with TrustZone takes a jump to one of the highest addresses for its own business.
        if target.arch() == Arch::Arm && cpu.pc() >= FIRST_SPECIAL_TARGET && last.branch.is_some() {
            return Ok(running.refuse_jump(cpu.pc(), Access::new(AccessKind::Fetch, cpu.pc(), 2)));
        }
        if target.arch() == Arch::Arm && !cpu.is_thumb() {
            running.take_back_from(first.address);
            let message = "a jump to an even address left Thumb state; a function pointer must have bit 0 set";
            return Ok(Reason::fault(CpuFault::illegal(Cause::InvalidState, first.address, message)));
        }
        // Only Armv6-M's alignment faults come in mid-block. After any other, Unicorn's program counter may be off.
        let in_mid_block = if target.is_armv6m() { running.tracker.blocks.find(cpu.pc()) } else { None };
        let instruction = in_mid_block.unwrap_or(last);
        let fault = running.instruction_fault(cpu, &instruction);
        running.take_back_from(instruction.address);
        cpu.jump(instruction.address, instruction.it_state);
        Ok(fault.map_or(Reason::Exit(Exit::Emulate(instruction)), Reason::fault))
    }
}

/// Both ends of a run record the stack pointer: the host may have set it, and a halt may come before it is read.
fn record_stack_pointer(machine: &mut Machine) {
    let pointer = machine.registers.general[usize::from(machine.target.stack_pointer())];
    machine.core.stack.record_if_meaningful(machine.target, pointer);
}

impl Engine for Unicorn {
    fn run(&mut self, machine: &mut Machine) -> Result<Exit, DeviceError> {
        if !self.hooks_every_instruction && (machine.follows_instructions() || machine.comparisons.is_on) {
            self.binding.hook_every_instruction()?;
            self.hooks_every_instruction = true;
            self.forget_code(&(0..u64::MAX), &mut machine.profile);
        }
        record_stack_pointer(machine);
        self.copy_in(machine);
        let exit = loop {
            let before = machine.core.counts.instructions;
            let halt = self.run_to_halt(machine);
            self.instructions += machine.core.counts.instructions.saturating_sub(before);
            match halt {
                Ok(Reason::Exit(exit)) => break Ok(exit),
                Ok(Reason::NeedsProbes(addresses)) => {
                    if let Err(error) = self.tracker.probes.add(&mut self.binding, &addresses, self.instructions) {
                        break Err(error);
                    }
                }
                Ok(Reason::Correct(instruction, writes)) => {
                    self.copy_out(machine);
                    for (register, value) in writes {
                        if register == Register::FloatStatus {
                            // It comes from Unicorn, which lacks Helium's bits.
                            machine.registers.float_status = value;
                        } else {
                            machine.registers.write(machine.target, register, value);
                        }
                    }
                    machine.retire(&instruction);
                    self.copy_in(machine);
                }
                Err(error) => break Err(error),
            }
        };
        self.copy_out(machine);
        if let Some(range) = self.tracker.changed_code.take() {
            machine.translated.suspect(range);
        }
        if self.tracker.stack_switch.take().is_some() {
            machine.note_replaced_stack(machine.general(machine.target.stack_pointer()));
        }
        // Such a jump leaves the same state whichever engine made it.
        if machine.target.arch() == Arch::Arm && machine.registers.pc >= FIRST_SPECIAL_TARGET {
            machine.registers.set_thumb(true);
        }
        record_stack_pointer(machine);
        exit
    }

    fn forget_code(&mut self, range: &Range<u64>, profile: &mut Profile) {
        for block in self.tracker.blocks.remove(range, profile) {
            self.binding.forget_code(block);
        }
    }

    fn hand_in_profile(&mut self, profile: &mut Profile) {
        self.tracker.blocks.hand_in_profile(profile);
    }
}

impl Reason {
    fn fault(fault: CpuFault) -> Self {
        Self::Exit(Exit::Stop(Stop::Fault(fault)))
    }
}
