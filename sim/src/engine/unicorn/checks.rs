//! The checks on blocks and instructions: the limit, the instruction set, alignment and the stack.

use super::analysis::{Aligned, Analysis};
use super::binding::{Hooks, Route};
use super::blocks::Key;
use super::cpu::Cpu;
use super::errata;
use super::hooks::{Reason, Running, StackUndo};
use crate::board::Extension;
use crate::engine::history::PROBED_INSTRUCTION;
use crate::engine::{Exit, HandOver};
use crate::fault::Cause;
use crate::isa::{Instruction, Op, Source, StackMove};
use crate::{Access, AccessKind, Arch, CpuFault, FaultKind, Fpu, Stop};

impl Hooks for Running<'_> {
    fn block(&mut self, cpu: &Cpu, address: u64, bytes: u32) {
        if self.tracker.halt.is_some() {
            return cpu.stop();
        }
        self.finish_block(address);
        // Unicorn has translated the block, so it must be known even if it does not run now.
        let it_state = if self.tracker.blocks.may_be_in_it_block { cpu.it_state() } else { 0 };
        let key = Key { address, end: address.saturating_add(bytes.into()), it_state };
        let index = self.tracker.blocks.lookup(key).unwrap_or_else(|| self.learn_block(cpu, key));
        if let Some(range) = self.tracker.changed_code.take() {
            return self.halt_between_blocks(cpu, Reason::Exit(Exit::CodeChanged(range)));
        }
        if self.machine.core.needs_attention {
            return self.halt_between_blocks(cpu, Reason::Exit(Exit::Attention));
        }
        if let Err(reason) = self.start_block(cpu, index, address) {
            self.halt_between_blocks(cpu, *reason);
        }
    }

    fn probe(&mut self, cpu: &Cpu, address: u64) {
        self.tracker.blocks.spend(self.tracker.probes.cost());
        if self.tracker.halt.is_none()
            && let Some(instruction) = self.tracker.blocks.find(address)
            && let Some(reason) = self.check_instruction(cpu, &instruction)
        {
            self.halt_at(cpu, address, reason);
        }
    }

    fn instruction(&mut self, cpu: &Cpu, address: u64) {
        if self.tracker.halt.is_none() {
            self.note_instruction(cpu, address);
        }
    }

    fn route(&mut self, cpu: &Cpu, page: u64, kind: AccessKind) -> Route {
        if self.tracker.halt.is_some() { Route::Refused } else { self.route_page(cpu, page, kind) }
    }

    fn allow(&mut self, cpu: &Cpu, access: Access) -> bool {
        self.tracker.halt.is_none() && self.check_access(cpu, access)
    }

    fn load(&mut self, cpu: &Cpu, address: u64, bytes: usize) -> u64 {
        if self.tracker.halt.is_some() { 0 } else { self.checked_load(cpu, address, bytes) }
    }

    fn store(&mut self, _: &Cpu, address: u64, bytes: usize, value: u64) {
        if self.tracker.halt.is_none() {
            self.checked_store(address, bytes, value);
        }
    }
}

#[cold]
fn exit<T>(exit: Exit) -> Result<T, Box<Reason>> {
    Err(Box::new(Reason::Exit(exit)))
}

fn divides_by_zero(cpu: &Cpu, instruction: &Instruction) -> bool {
    instruction.op.divisor().is_some_and(|(divisor, is_word)| {
        let value = match divisor {
            Source::Constant(constant) => constant as u64,
            Source::Register(number) => cpu.general(number),
        };
        if is_word { value as u32 == 0 } else { value == 0 }
    })
}

impl Running<'_> {
    #[cold]
    fn learn_block(&mut self, cpu: &Cpu, key: Key) -> usize {
        let analysis = Analysis::new(self.machine, key.address..key.end, key.it_state);
        if self.machine.note_translated(key.address..analysis.read_until) {
            cpu.flush_tlb();
        }
        let patience = self.tracker.threshold.patience(analysis.instructions.len());
        self.tracker.blocks.insert(key, analysis, patience)
    }

    /// Counts a block that is about to run, or gives what stands in its way.
    #[inline(always)]
    fn start_block(&mut self, cpu: &Cpu, index: usize, address: u64) -> Result<(), Box<Reason>> {
        let (run, done) = (&self.machine.run, self.machine.core.counts.instructions);
        if run.is_one_step && (done > run.began_at || run.has_moved) {
            return exit(Exit::Stop(Stop::Breakpoint));
        }
        if self.tracker.blocks.get(index).analysis.room_needed > self.machine.room() {
            return exit(Exit::Stop(Stop::Limit));
        }
        if self.tracker.stack_is_unread
            && let Some(fault) = self.read_stack(cpu, address, u64::MAX)
        {
            return exit(Exit::Stop(Stop::Fault(fault)));
        }
        if self.tracker.blocks.get(index).patience <= 0
            && self.tracker.offers_hot_blocks
            && !self.tracker.keeps_next_block
        {
            return exit(Exit::HandOver(HandOver::Hot));
        }

        let stack_pointer = self.ask_for_probes(cpu, index);
        let block = self.tracker.blocks.get(index);
        if block.probed_in != Some(self.tracker.probes.generation) {
            let missing: Vec<_> =
                block.analysis.probes.iter().copied().filter(|at| !self.tracker.probes.has(*at)).collect();
            if !missing.is_empty() {
                let cost = PROBED_INSTRUCTION * block.analysis.instructions.len() as i64;
                block.patience = block.patience.saturating_sub(cost);
                return Err(Box::new(Reason::NeedsProbes(missing)));
            }
            block.probed_in = Some(self.tracker.probes.generation);
        }

        let (analysis, core) = (self.tracker.blocks.start(index), &mut self.machine.core);
        core.counts += analysis.counts;
        self.tracker.stack_undo = stack_pointer.map(|pointer| StackUndo { pointer, extent: core.stack.extent() });
        if let Some(pointer) = stack_pointer {
            core.stack.record(pointer - analysis.stack_drop);
            core.stack.record(pointer + analysis.stack_rise);
        }
        self.tracker.stack_is_unread = analysis.first_computed_stack.is_some();
        self.tracker.stack_switch = analysis.first_stack_switch;
        self.tracker.may_hold_exclusive |= analysis.has_atomics;
        self.tracker.may_have_changed_floats |= analysis.may_change_floats;
        self.tracker.aligned &= analysis.keeps_aligned;
        self.tracker.keeps_next_block = false;
        self.tracker.is_block_stale = false;
        Ok(())
    }

    /// Has a block want a probe on each instruction that may stop it this time. Gives the stack pointer, if the block
    /// moves that by constants and all is well with those.
    #[inline(always)]
    fn ask_for_probes(&mut self, cpu: &Cpu, index: usize) -> Option<u64> {
        let is_misaligned = !self.read_alignment(cpu, index);
        let (machine, target) = (&*self.machine, self.machine.target);
        let block = self.tracker.blocks.get(index);
        let analysis = &block.analysis;
        let pointer = (!analysis.stack_steps.is_empty()).then(|| cpu.general(target.stack_pointer()));
        let stack_fits = pointer.is_none_or(|pointer| {
            let ends = [pointer.checked_sub(analysis.stack_drop), pointer.checked_add(analysis.stack_rise)];
            ends.iter()
                .all(|end| end.is_some_and(|end| end <= target.word_mask() && machine.core.stack.allows(target, end)))
        });
        let checks_floats = analysis.uses_fpu && target.arch() == Arch::Arm && !machine.arm_fpu_is_ready();
        let last_checked_float = analysis.first_certain_float.unwrap_or(u64::MAX);
        // Unicorn would fail an exclusive store without a look at its address.
        let checks_atomics = analysis.has_atomics && machine.core.exclusive.is_some();
        let is_forbidden = machine.core.mpu_view.is_some() && !machine.mpu_allows(block.range(), AccessKind::Fetch);
        let has_breakpoint =
            !machine.breakpoints.is_empty() && machine.breakpoints.range(block.range()).next().is_some();
        if is_misaligned
            || !stack_fits
            || checks_floats
            || checks_atomics
            || is_forbidden
            || machine.run.is_one_step
            || has_breakpoint
        {
            block.add_probes(|instruction| {
                (is_misaligned && instruction.op.operand().is_some_and(|operand| operand.unit > 1))
                    || (!stack_fits && instruction.stack_move(target).is_some())
                    || (checks_floats && instruction.uses_fpu() && instruction.address <= last_checked_float)
                    || (checks_atomics && matches!(instruction.op, Op::Atomic { .. }))
                    || !machine.mpu_allows(instruction.address..instruction.end(), AccessKind::Fetch)
                    || machine.run.is_one_step
                    || machine.breakpoints.contains(&instruction.address)
            });
        }
        if stack_fits { pointer } else { None }
    }

    /// Reads the registers that a block needs aligned, and says whether they all are.
    #[inline(always)]
    fn read_alignment(&mut self, cpu: &Cpu, index: usize) -> bool {
        let (needed, aligned) = (self.tracker.blocks.get(index).analysis.needs_aligned, &mut self.tracker.aligned);
        let mut unknown = needed & !*aligned;
        while unknown != 0 {
            let register = unknown.trailing_zeros() % 32;
            let zeros = cpu.general(register as u8).trailing_zeros();
            for power in 1..=3 {
                let bit: Aligned = 1 << (32 * (power - 1) + register);
                unknown &= !bit;
                *aligned |= if zeros >= power { bit } else { 0 };
            }
        }
        needed & !*aligned == 0
    }

    /// Records the stack pointer as it is now, or gives the fault at `pc` if it cannot be that. The running block's
    /// instructions before `done` have run.
    fn read_stack(&mut self, cpu: &Cpu, pc: u64, done: u64) -> Option<CpuFault> {
        self.follow_stack_switch(cpu, done);
        let (target, stack) = (self.machine.target, &mut self.machine.core.stack);
        let pointer = cpu.general(target.stack_pointer());
        self.tracker.stack_is_unread = false;
        let fault = stack.fault(target, pc, pointer);
        if fault.is_none() {
            stack.record(pointer);
        }
        fault
    }

    pub fn follow_stack_switch(&mut self, cpu: &Cpu, done: u64) {
        if self.tracker.stack_switch.take_if(|address| *address < done).is_some() {
            self.machine.note_replaced_stack(cpu.general(self.machine.target.stack_pointer()));
        }
    }

    /// Every check of one instruction that is about to run.
    fn check_instruction(&mut self, cpu: &Cpu, instruction: &Instruction) -> Option<Reason> {
        let pc = instruction.address;
        if self.tracker.is_block_stale
            && let Some(range) = self.tracker.changed_code.take()
        {
            return Some(Reason::Exit(Exit::CodeChanged(range)));
        }
        if (self.machine.run.is_one_step || self.machine.breakpoints.contains(&pc)) && !self.is_first_of_run(pc) {
            return Some(Reason::Exit(Exit::Stop(Stop::Breakpoint)));
        }
        if let Some(fault) = self.instruction_fault(cpu, instruction) {
            return Some(Reason::fault(fault));
        }
        if instruction.uses_fpu() && self.machine.target.arch() == Arch::Arm && !self.machine.arm_fpu_is_ready() {
            Some(Reason::Exit(Exit::PrepareFloats))
        } else if instruction.is_the_machines(self.machine.target)
            || self.machine.reaches_device(instruction, |number| cpu.general(number))
        {
            Some(Reason::Exit(Exit::Emulate(*instruction)))
        } else if self.tracker.blocks.running_analysis().errata.contains(&pc) {
            errata::correction(&instruction.op, cpu).map(|writes| Reason::Correct(*instruction, writes))
        } else {
            None
        }
    }

    pub fn instruction_fault(&mut self, cpu: &Cpu, instruction: &Instruction) -> Option<CpuFault> {
        let (pc, target) = (instruction.address, self.machine.target);
        let control = &self.machine.core.system.control;
        if !self.machine.may_run(instruction) || !self.machine.mpu_allows(pc..instruction.end(), AccessKind::Fetch) {
            return Some(self.machine.refusal(pc, Access::new(AccessKind::Fetch, pc, 2)));
        }
        if let Some(extension) = instruction.missing_extension(target) {
            let cause =
                if target.fpu == Fpu::None && extension.uses_fpu() { Cause::NoCoprocessor } else { Cause::Undefined };
            let mut message = format!("this instruction needs {}, which a {target} lacks", extension.name());
            if matches!(extension, Extension::Armv81m | Extension::Helium | Extension::LongShifts) {
                message += "; the board cortex-m55 has it";
            }
            return Some(CpuFault::illegal(cause, pc, message));
        }
        if instruction.uses_fpu() && target.arch() == Arch::Arm && !control.fpu_is_enabled(self.machine.is_privileged())
        {
            let message = "the FPU is off; start-up code must first enable CP10 and CP11 in CPACR";
            return Some(CpuFault::illegal(Cause::NoCoprocessor, pc, message));
        }
        if self.machine.traps_division_by_zero() && divides_by_zero(cpu, instruction) {
            let fault = |message| CpuFault::new(FaultKind::UndefinedBehavior, pc, message);
            return Some(if control.traps_division_by_zero() {
                fault("a division by zero, which the program has set CCR to trap").caused_by(Cause::DivisionByZero)
            } else {
                fault("a division by zero")
            });
        }
        if let Some(operand) = instruction.op.operand() {
            let address = operand.reaches(target, |register| cpu.general(register));
            let alignment = self.machine.required_alignment(&operand);
            if !address.is_multiple_of(alignment) {
                let kind = if operand.is_load { AccessKind::Read } else { AccessKind::Write };
                let access = Access::new(kind, address, operand.bytes());
                let why = format!("which this instruction needs to be a multiple of {alignment} on this core");
                return Some(
                    CpuFault::of_access(FaultKind::UnalignedAccess, pc, access, &why).caused_by(Cause::Unaligned),
                );
            }
        }
        self.stack_fault(cpu, instruction)
    }

    /// Checks the stack pointer before an instruction that moves it, and after, if a constant tells that.
    fn stack_fault(&mut self, cpu: &Cpu, instruction: &Instruction) -> Option<CpuFault> {
        let (pc, target) = (instruction.address, self.machine.target);
        let step = instruction.stack_move(target)?;
        let is_half_set = self.tracker.blocks.before(pc).is_some_and(|previous| previous.half_sets_stack(target));
        // Start-up code replaces a stack pointer that meant nothing.
        let is_meaningful =
            !is_half_set && (matches!(step, StackMove::By(_)) || self.machine.core.stack.extent().is_some());
        if is_meaningful {
            if let Some(fault) = self.read_stack(cpu, pc, pc) {
                return Some(fault);
            }
            if let StackMove::By(bytes @ ..0) = step {
                let after = cpu.general(target.stack_pointer()).saturating_add_signed(bytes);
                if let Some(fault) = self.machine.core.stack.fault(target, pc, after) {
                    return Some(fault);
                }
            }
        }
        self.tracker.stack_is_unread = true;
        if self.machine.may_switch_stacks(instruction) {
            self.tracker.stack_switch = Some(pc);
        }
        None
    }
}
