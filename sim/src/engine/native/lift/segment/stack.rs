//! The checks on the stack pointer, and the record of its lowest value.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use super::Lifter;
use crate::Arch;
use crate::engine::native::frame;
use crate::engine::native::lift::ir::Value;
use crate::engine::native::lift::words::{Cell, Word};

/// A move of the stack pointer by more than this is checked as a computed one, so that no sum can wrap.
const LONGEST_STACK_STEP: i64 = 1 << 24;

/// How the segment has moved the stack pointer.
#[derive(Default)]
pub(super) struct StackMoves<'a> {
    /// The least and the greatest constant distance from where it began. These are checked before all else.
    steps: Option<(i64, i64)>,
    /// Its other values, each checked as it was set.
    computed: Vec<Value<'a>>,
}

impl<'a> Lifter<'_, 'a> {
    /// How far a value of the stack pointer is from the first, if that is a constant which keeps it aligned.
    pub(super) fn stack_step(&self, pointer: Word) -> Option<i64> {
        let distance = self.words.distance_from_initial(pointer, Cell::General(self.target.stack_pointer()))?;
        let is_aligned = self.target.arch() != Arch::Arm || distance % 4 == 0;
        (is_aligned && distance.unsigned_abs() <= LONGEST_STACK_STEP as u64).then_some(distance)
    }

    fn is_outside_stack(&self, pointer: Value<'a>) -> Value<'a> {
        let height = pointer - self.builder.get(I64, frame::STACK_BOTTOM);
        height.compare(IntCC::UnsignedGreaterThanOrEqual, self.builder.get(I64, frame::STACK_VALUES))
    }

    pub(super) fn check_stack_pointer(&mut self) {
        let pointer = self.register(self.target.stack_pointer());
        if let Some(distance) = self.stack_step(pointer) {
            let (least, greatest) = self.stack.steps.unwrap_or((distance, distance));
            self.stack.steps = Some((least.min(distance), greatest.max(distance)));
            return;
        }
        // Whether or not the condition holds: the old value is then checked and recorded, which must do no harm.
        let (predicate, pointer) = (self.predicate.take(), self.words.integer(pointer).unsigned(I64));
        self.leave_if(self.is_outside_stack(pointer));
        if self.target.arch() == Arch::Arm {
            self.leave_if((pointer & 3).compare(IntCC::NotEqual, 0));
        }
        self.predicate = predicate;
        self.stack.computed.push(pointer);
    }

    fn first_stack_pointer(&self) -> Value<'a> {
        self.builder.get(self.words.ty, frame::GENERAL.plus(self.target.stack_pointer().into())).unsigned(I64)
    }

    pub(super) fn check_stack_steps(&mut self) {
        if let Some((least, greatest)) = self.stack.steps {
            // Either the stack pointer starts in range, or the range is empty. So only the ends need a check.
            let first = self.first_stack_pointer();
            if least < 0 {
                self.leave_at_start_if(self.is_outside_stack(first + least));
            }
            if greatest > 0 || least >= 0 {
                self.leave_at_start_if(self.is_outside_stack(first + greatest));
            }
        }
    }

    pub(super) fn record_stack(&mut self) {
        let lowest_step = self.stack.steps.map(|(least, _)| least).filter(|least| *least < 0);
        let pointers = lowest_step.map(|least| self.first_stack_pointer() + least).into_iter();
        if let Some(lowest) = pointers.chain(self.stack.computed.iter().copied()).reduce(Value::umin) {
            self.builder.set(frame::STACK_LOWEST, lowest.umin(self.builder.get(I64, frame::STACK_LOWEST)));
        }
    }
}
