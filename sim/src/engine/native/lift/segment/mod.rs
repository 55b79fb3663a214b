//! Lifts one segment: straight code that runs whole or not at all.
//!
//! Until its first store, a segment has changed nothing, and may leave for any doubt. So it ends before an instruction
//! that could raise one after a store. An instruction in an IT block is always computed, and its condition selects
//! between the new results and the old.

mod armv81m;
mod bits;
mod commit;
mod data;
mod dsp;
mod flags;
mod float;
mod following;
mod helium;
mod memory;
mod riscv;
mod stack;

use cranelift_codegen::ir::Block;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};

use self::flags::Flags;
use self::float::FloatChecks;
use self::helium::VectorUnit;
use self::memory::Guard;
use self::stack::StackMoves;
use super::{Counters, Leaving, Region, Segment, Step};
use crate::engine::native::following::FollowedStep;
use crate::engine::native::frame::{self, FloatUse};
use crate::engine::native::lift::ir::{Builder, Value};
use crate::engine::native::lift::words::{Cell, Word, Words};
use crate::engine::native::plan::{self, Position};
use crate::isa::{Comparison, Condition, FIRST_SPECIAL_TARGET, Instruction, Loop, Op, Product, Source, StackMove, Sum};
use crate::machine::{Branching, Price};
use crate::{Arch, Target};

type Steps<'p> = &'p [(Instruction, Price)];

/// Where a branch goes.
#[derive(Clone, Copy)]
enum Destination<'a> {
    Fixed(u64),
    Computed(Value<'a>),
}

pub(super) struct Lifter<'r, 'a> {
    region: &'r mut Region<'a>,
    builder: &'a Builder,
    target: Target,
    /// The segment's number, across all regions.
    number: usize,
    /// As they were when it began.
    counters: Counters<'a>,
    words: Words<'a>,
    flags: Flags<'a>,
    /// The condition of the instruction that is being lifted, if it is in an IT block.
    predicate: Option<Value<'a>>,
    /// That instruction may take no shortcuts.
    is_cautious: bool,
    has_stored: bool,
    guards: Vec<Guard<'a>>,
    followed: Vec<FollowedStep>,
    /// How many addresses it has left in the frame for those.
    accesses: usize,
    float_checks: FloatChecks<'a>,
    unit: VectorUnit<'a>,
    /// In its first lane, the bitwise or of the sizes of the accumulators that a shortcut takes to be small.
    accumulator_sizes: Option<Value<'a>>,
    /// Whether it takes Q to be set when it begins.
    needs_saturation: bool,
    steps: Vec<Step>,
    stack: StackMoves<'a>,
    /// The condition and the destination of the branch that ends the segment.
    branch: Option<(Option<Value<'a>>, Destination<'a>)>,
    doubt_exit: Option<Block>,
}

impl<'r, 'a> Lifter<'r, 'a> {
    /// Fills `head` with a segment for the first of these steps of a block. Gives the head for the rest, and those.
    pub fn lift_segment<'p>(
        region: &'r mut Region<'a>,
        head: Block,
        block: &plan::Block,
        steps: Steps<'p>,
    ) -> Option<(Block, Steps<'p>)> {
        let (builder, target) = (region.builder, region.setting.machine.target);
        builder.switch_to(head);
        let mut lifter = Self {
            builder,
            target,
            number: region.setting.first_segment + region.segments.len(),
            counters: builder.parameters(),
            words: Words::new(builder, if target.word_bytes() == 8 { I64 } else { I32 }),
            flags: Flags::default(),
            predicate: None,
            is_cautious: false,
            has_stored: false,
            guards: Vec::new(),
            followed: Vec::new(),
            accesses: 0,
            float_checks: FloatChecks::default(),
            unit: VectorUnit::default(),
            accumulator_sizes: None,
            needs_saturation: false,
            steps: Vec::new(),
            stack: StackMoves::default(),
            branch: None,
            doubt_exit: None,
            region,
        };
        let body = builder.new_block(&[]);
        builder.switch_to(body);
        for (instruction, price) in steps {
            lifter.is_cautious = lifter.region.setting.cautious.contains(&instruction.address);
            if lifter.must_end_before(instruction) {
                break;
            }
            lifter.lift_instruction(instruction, price);
        }
        let (done, rest) = steps.split_at(lifter.steps.len());
        let (last, _) = done.last().expect("the first instruction comes before any store");
        let next = if rest.is_empty() { None } else { Some(builder.new_block(&[I64; 2])) };
        let (runs, branch) = lifter.commit(last, next, &block.guesses);

        builder.switch_to(head);
        lifter.check_at_start(block.is_loop_head && steps.len() == block.steps.len());
        builder.jump((body, &[]));
        let Self { region, steps, followed, needs_saturation, .. } = lifter;
        region.segments.push(Segment {
            start: Position::of(&done[0].0),
            steps,
            followed,
            runs,
            branch,
            needs_saturation,
        });
        region.segment_heads.push(head);
        next.map(|next| (next, rest))
    }

    fn must_end_before(&mut self, instruction: &Instruction) -> bool {
        self.needs_floats_elsewhere(instruction)
            || self.has_stored && self.may_leave(instruction)
            || self.accesses == frame::MOST_ACCESSES
    }

    /// Whether lifting an instruction now would emit a check.
    fn may_leave(&mut self, instruction: &Instruction) -> bool {
        let (sp, is_conditional) = (self.target.stack_pointer(), instruction.it_state != 0);
        let checks_stack = match instruction.stack_move(self.target) {
            None => false,
            Some(StackMove::By(bytes)) if !is_conditional => {
                let after = self.register(sp).plus(bytes);
                self.stack_step(after).is_none()
            }
            Some(_) => true,
        };
        let checks_target = match instruction.op {
            Op::Jump { interworks, .. } => interworks || is_conditional,
            _ => instruction.branch.is_some() && instruction.op.operand().is_some(),
        };
        let checks_value = match instruction.op {
            Op::Float(_, float) => float::use_of(&float) > FloatUse::Moves,
            Op::Multiply { product: product @ Product::Dual { .. }, .. } => {
                !(self.multiplies_on_vectors(product) && self.region.setting.is_saturated)
            }
            Op::Vector(vector) => self.vector_may_leave(instruction, &vector),
            Op::Loop(kind) => matches!(kind, Loop::End { has_tail: false, .. }),
            op => op.divisor().is_some() && self.region.setting.machine.traps_division_by_zero(),
        };
        checks_stack || checks_target || checks_value || self.needs_new_guard(instruction)
    }

    fn lift_instruction(&mut self, instruction: &Instruction, price: &Price) {
        self.predicate = None;
        if instruction.it_state != 0 {
            self.predicate = self.condition_code(instruction.it_state >> 4);
        }
        self.follow(instruction);
        self.steps.push(Step { address: instruction.address, price: *price });
        if let Some((divisor, is_word)) = instruction.op.divisor()
            && self.region.setting.machine.traps_division_by_zero()
        {
            let divisor = self.source(divisor);
            let divisor = self.words.integer(divisor).unsigned(if is_word { I32 } else { self.words.ty });
            self.leave_if(divisor.compare(IntCC::Equal, 0));
        }
        match instruction.op {
            Op::Nop | Op::IfThen(_) | Op::System(_) => {}
            Op::Data { operation, destination, first, second, sets_flags } => {
                self.data(operation, destination, first, second, sets_flags);
            }
            Op::Integer { operation, destination, first, second, is_word } => {
                self.integer(operation, destination, [first, second], is_word);
            }
            Op::Unary { operation, destination, source } => self.unary(operation, destination, source),
            Op::Binary { operation, destination, first, second } => {
                self.binary(operation, destination, [first, second])
            }
            Op::Extend { part, is_signed, destination, source, rotation, addend } => {
                self.extend(part, is_signed, destination, (source, rotation), addend);
            }
            Op::Multiply { product, destination, first, second, addend } => {
                self.multiply(product, destination, [first, second], addend);
            }
            Op::LongMultiply { product, low, high, first, second } => {
                self.long_multiply(product, [low, high], [first, second])
            }
            Op::Transfer(transfer) => {
                if let Some(target) = self.transfer(instruction, &transfer) {
                    self.jump(instruction, price, target, true);
                }
            }
            Op::Branch { condition, target } => {
                self.branch = Some((self.condition(condition), Destination::Fixed(target)))
            }
            Op::Jump { target, link, interworks } => {
                let target = self.sum(target);
                self.jump(instruction, price, target, interworks);
                if let Some(link) = link {
                    let next = instruction.end() | u64::from(self.target.arch() == Arch::Arm);
                    self.set_register(link, Word::constant(self.words.ty, next as i64));
                }
            }
            Op::TableBranch { .. } => {
                let entry = self.table_entry(instruction);
                let target = self.words.add(Word::constant(I32, instruction.end() as i64), entry, 1);
                self.jump(instruction, price, target, false);
            }
            Op::Float(precision, float) => self.float(precision, float),
            Op::Vector(vector) => self.vector(instruction, &vector),
            Op::Loop(kind) => self.low_overhead_loop(instruction, kind),
            Op::Select { condition, destination, sources, inverts, increments } => {
                self.select(condition, destination, sources, inverts, increments);
            }
            Op::Atomic { .. } => unreachable!("a plan holds no atomic instruction"),
        }
    }

    fn register(&mut self, number: u8) -> Word {
        if number == 0 && self.target.arch() == Arch::RiscV {
            return Word::constant(self.words.ty, 0);
        }
        self.words.get(Cell::General(number))
    }

    fn value_of(&mut self, register: u8) -> Value<'a> {
        let word = self.register(register);
        self.words.integer(word)
    }

    fn source(&mut self, source: Source) -> Word {
        match source {
            Source::Constant(constant) => Word::constant(self.words.ty, constant),
            Source::Register(number) => self.register(number),
        }
    }

    fn sum(&mut self, sum: Sum) -> Word {
        let mut total = Word::constant(self.words.ty, sum.constant);
        for (register, shift) in sum.terms() {
            let term = self.register(register);
            total = self.words.add(total, term, shift);
        }
        total
    }

    /// Gives a cell a new value, if the instruction's condition holds.
    fn set(&mut self, cell: Cell, word: Word) {
        let word = match self.predicate {
            None => word,
            Some(predicate) => {
                let (old, new) = (self.words.get(cell), self.words.any_form(word));
                let old = if new.ty().is_float() { self.words.float(old) } else { self.words.integer(old) };
                self.words.computed(predicate.select(new, old))
            }
        };
        self.words.set(cell, word);
    }

    fn set_register(&mut self, number: u8, word: Word) {
        if number == 0 && self.target.arch() == Arch::RiscV {
            return;
        }
        self.set(Cell::General(number), word);
        if number == self.target.stack_pointer() {
            self.check_stack_pointer();
        }
    }

    fn set_register_to(&mut self, number: u8, value: Value<'a>) {
        let word = self.words.computed(value);
        self.set_register(number, word);
    }

    fn condition(&mut self, condition: Condition) -> Option<Value<'a>> {
        let (comparison, first, second) = match condition {
            Condition::Flags(code) => return self.condition_code(code),
            Condition::Compare(comparison, first, second) => (comparison, self.source(first), self.source(second)),
        };
        let comparison = match comparison {
            Comparison::Equal => IntCC::Equal,
            Comparison::NotEqual => IntCC::NotEqual,
            Comparison::Less { is_signed: true } => IntCC::SignedLessThan,
            Comparison::Less { is_signed: false } => IntCC::UnsignedLessThan,
            Comparison::GreaterOrEqual { is_signed: true } => IntCC::SignedGreaterThanOrEqual,
            Comparison::GreaterOrEqual { is_signed: false } => IntCC::UnsignedGreaterThanOrEqual,
        };
        Some(self.words.integer(first).compare(comparison, self.words.integer(second)))
    }

    fn jump(&mut self, instruction: &Instruction, price: &Price, target: Word, interworks: bool) {
        // A register may be known to hold a constant. But the plan has made no check of the limit for that way on.
        let destination = match plan::direct_target(instruction) {
            Some(address) => Destination::Fixed(address),
            None => {
                let target = self.words.integer(target);
                if interworks {
                    let mut leaves_thumb = (target & 1).compare(IntCC::Equal, 0);
                    // Outside the secure state, a handler returns by an even address.
                    if self.region.setting.machine.board.is_non_secure() {
                        leaves_thumb = leaves_thumb
                            & target.unsigned(I64).compare(IntCC::UnsignedLessThan, FIRST_SPECIAL_TARGET as i64);
                    }
                    self.leave_if(leaves_thumb);
                }
                let address = target & !1;
                if price.branching == Branching::Conditional {
                    // A branch to the very next instruction does not count as taken.
                    self.leave_if(address.compare(IntCC::Equal, instruction.end() as i64));
                }
                Destination::Computed(address.unsigned(I64))
            }
        };
        self.branch = Some((self.predicate, destination));
    }

    /// Leaves the whole segment to Unicorn, if this instruction runs and `doubt` holds.
    fn leave_if(&mut self, doubt: Value<'a>) {
        assert!(!self.has_stored, "a segment cannot be undone after a store");
        self.leave_at_start_if(self.predicate.map_or(doubt, |predicate| predicate & doubt));
    }

    fn leave_at_start_if(&mut self, doubt: Value<'a>) {
        let (region, counters, cause) = (&self.region, self.counters, Leaving::Doubt { segment: self.number });
        let exit = *self.doubt_exit.get_or_insert_with(|| region.leaving(counters, cause, None));
        self.builder.jump_if(doubt, (exit, &[]));
    }

    /// The same where only a shortcut is in doubt.
    fn fail_shortcut_if(&mut self, failure: Value<'a>) {
        let exit = self.region.leaving(self.counters, Leaving::FailedShortcut { segment: self.number }, None);
        self.builder.jump_if(failure, (exit, &[]));
    }

    /// Makes the checks that were gathered to be made together. Nothing can be stored or committed before this.
    fn settle_checks(&mut self) {
        let predicate = self.predicate.take();
        if let Some(sizes) = self.accumulator_sizes.take() {
            assert!(!self.has_stored, "a segment cannot be undone after a store");
            let is_large = sizes.first_lane().compare(IntCC::UnsignedGreaterThanOrEqual, dsp::SMALL_ACCUMULATOR);
            self.fail_shortcut_if(is_large);
        }
        self.settle_float_checks();
        self.settle_lane_checks();
        self.predicate = predicate;
    }

    /// The checks that depend only on the state at the segment's start.
    fn check_at_start(&mut self, is_loop_head: bool) {
        if is_loop_head {
            let exit = self.region.leaving(self.counters, Leaving::NearLimit { segment: self.number }, None);
            self.builder.jump_if(self.region.is_near_limit(self.counters[0]), (exit, &[]));
        }
        self.check_stack_steps();
        if self.needs_saturation {
            self.fail_shortcut_if(self.builder.get(I32, frame::SATURATED).compare(IntCC::Equal, 0));
        }
        if self.float_checks.needs > FloatUse::None {
            let allowed = self.builder.get(I32, frame::FLOAT_USE);
            self.leave_at_start_if(allowed.compare(IntCC::UnsignedLessThan, self.float_checks.needs as i64));
        }
        self.check_vector_unit();
    }
}
