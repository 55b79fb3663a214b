//! Follows the stack pointer from one stack to another, and tells by an RTOS's own records which task each belongs to.

use super::Machine;
use super::stack::Task;
use crate::TaskLayout;
use crate::isa::{Instruction, Op, StackMove};

/// No RTOS saves more than this on a task's stack when it switches away.
const LARGEST_CONTEXT: u64 = 512;
const LARGEST_STACK: u64 = 1 << 24;
const LOOK_BACK_BYTES: u64 = 64;
const LONGEST_NAME: usize = 32;

impl Machine {
    /// Whether an instruction may put the stack pointer on another stack. Compilers also make room for an array by
    /// computing in another register and then copying that, which is no switch however far it goes. So a copy counts
    /// only if the code before it has loaded the value, or been given it, and has at most added to it.
    pub fn may_switch_stacks(&self, instruction: &Instruction) -> bool {
        if instruction.stack_move(self.target) != Some(StackMove::Replaced) {
            return false;
        }
        let mut sources = instruction.op.sets().map_or(0, |(_, sum)| sum.registers());
        let mut present_stack = 1 << self.target.stack_pointer();
        for earlier in self.straight_code_before(instruction.address).into_iter().rev() {
            present_stack &= !earlier.writes;
            if earlier.writes & sources == 0 {
                continue;
            }
            sources &= !earlier.writes;
            match (earlier.op.operand(), earlier.op.sets()) {
                (None, Some((_, sum))) if !sum.subtracts && sum.registers() & present_stack == 0 => {
                    sources |= sum.registers()
                }
                (None, _) if matches!(earlier.op, Op::Data { .. } | Op::Integer { .. }) => return false,
                _ => {}
            }
        }
        true
    }

    /// The last instructions before an address, back to a branch. Decoding falls into step within a few instructions.
    fn straight_code_before(&self, address: u64) -> Vec<Instruction> {
        let ending_there = |start: u64| {
            let (mut code, mut next) = (Vec::new(), start);
            while next < address {
                let instruction = self.decode(next, 0);
                next = instruction.end();
                code.push(instruction);
                if instruction.branch.is_some() {
                    code.clear();
                }
            }
            (next == address).then_some(code)
        };
        (address.saturating_sub(LOOK_BACK_BYTES)..address).step_by(2).find_map(ending_there).unwrap_or_default()
    }

    /// Notes a value that such an instruction has given the stack pointer.
    pub fn note_replaced_stack(&mut self, pointer: u64) {
        if !self.core.stack.holds(pointer) {
            self.core.stack.arrive(pointer, self.task_resuming_at(pointer));
        }
    }

    /// Notes and records the stack pointer, which the machine has set.
    pub(super) fn follow_stack_pointer(&mut self) {
        let pointer = self.general(self.target.stack_pointer());
        if self.core.stack.is_on_process_stack {
            self.core.stack.arrive(pointer, self.task_resuming_at(pointer));
        } else {
            self.note_replaced_stack(pointer);
        }
        self.core.stack.record_if_meaningful(self.target, pointer);
    }

    fn pointer_at(&self, address: u64) -> Option<u64> {
        self.memory.word(address).map(u64::from)
    }

    /// The layout of control blocks, and the address of the running task's.
    fn control_block(&self) -> Option<(TaskLayout, u64)> {
        let layout = self.booted.as_ref()?.settings.tasks?;
        Some((layout, self.pointer_at(layout.current).filter(|block| *block != 0)?))
    }

    fn task_name(&self, layout: TaskLayout, block: u64) -> Option<String> {
        let mut name = [0; LONGEST_NAME];
        let name = &mut name[..(layout.name_bytes as usize).min(LONGEST_NAME)];
        self.memory.read(block.checked_add(layout.name_offset)?, name).ok()?;
        Some(String::from_utf8_lossy(name.split(|byte| *byte == 0).next()?).into())
    }

    /// The running task, if the stack pointer is just above what was saved when it last ran.
    fn task_resuming_at(&self, pointer: u64) -> Option<Task> {
        let (layout, block) = self.control_block()?;
        let saved = self.pointer_at(block).filter(|saved| pointer.wrapping_sub(*saved) <= LARGEST_CONTEXT)?;
        // A kernel that uses the MPU may save registers in the control block instead.
        if (block..block + layout.name_offset).contains(&saved) {
            return None;
        }
        let base = self.pointer_at(block.checked_add(layout.stack_offset)?)?;
        // With faults delivered, the RTOS's own check for overflow is left to run.
        let floor = if pointer.wrapping_sub(base) < LARGEST_STACK && !self.delivers_faults() { base } else { 0 };
        Some(Task { block, base, name: self.task_name(layout, block)?, saved, floor })
    }

    /// The task that runs, or that the running handler has interrupted. There is none until one has run.
    pub fn running_task(&self) -> Option<String> {
        let (layout, block) = self.control_block()?;
        if self.core.stack.has_seen_task(block) { self.task_name(layout, block) } else { None }
    }
}
