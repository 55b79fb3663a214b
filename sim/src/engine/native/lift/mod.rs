//! Turns a plan into one Cranelift function.
//!
//! A region takes the frame, the number of the segment to start at, the room under the limit and the cycle count. It
//! either passes these on to another region by a tail call, or returns its cause for [`Leaving`].

mod ir;
mod segment;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, BlockArg, Function, InstBuilder, JumpTableData, Signature};
use cranelift_codegen::isa::CallConv;

use self::ir::{Builder, Value};
use self::segment::Lifter;
use super::following::FollowedStep;
use super::frame::{self, Frame, Slot};
use super::plan::{Plan, Position};
use super::site::Site;
use super::vectors::VectorStep;
use crate::machine::{Machine, Price};

/// Why host code returned. Segments and sites are numbered across all regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leaving {
    /// It has no link to the next instruction, whose address is the frame's operand.
    Unlinked {
        it_state: u8,
    },
    /// The site's range does not hold the frame's operand.
    Miss {
        site: usize,
    },
    /// Unicorn must run this segment, for these values.
    Doubt {
        segment: usize,
    },
    /// The same, but only because of a shortcut in the translation.
    FailedShortcut {
        segment: usize,
    },
    NearLimit {
        segment: usize,
    },
    /// The region has been entered so often that it should be merged with its neighbours.
    Busy {
        segment: usize,
    },
    /// A branch to the frame's operand has noticed that the deadline is past.
    Due,
}

impl Leaving {
    const KIND_BITS: i64 = 3;

    fn encode(self) -> i64 {
        let (kind, number) = match self {
            Self::Unlinked { it_state } => (0, it_state.into()),
            Self::Miss { site } => (1, site),
            Self::Doubt { segment } => (2, segment),
            Self::FailedShortcut { segment } => (3, segment),
            Self::NearLimit { segment } => (4, segment),
            Self::Busy { segment } => (5, segment),
            Self::Due => (6, 0),
        };
        (number as i64) << Self::KIND_BITS | kind
    }

    pub fn decode(code: u64) -> Self {
        let number = (code >> Self::KIND_BITS) as usize;
        match code & ((1 << Self::KIND_BITS) - 1) {
            0 => Self::Unlinked { it_state: number as u8 },
            1 => Self::Miss { site: number },
            2 => Self::Doubt { segment: number },
            3 => Self::FailedShortcut { segment: number },
            4 => Self::NearLimit { segment: number },
            5 => Self::Busy { segment: number },
            _ => Self::Due,
        }
    }
}

/// What the profile and the dispatcher need to know of a segment.
pub(super) struct Segment {
    pub start: Position,
    pub steps: Vec<Step>,
    pub followed: Vec<FollowedStep>,
    /// Counts the runs that reached its end.
    pub runs: Slot,
    pub branch: Option<BranchCounter>,
    /// Whether it runs only while Arm's Q flag is set.
    pub needs_saturation: bool,
}

pub(super) struct Step {
    pub address: u64,
    pub price: Price,
}

/// Counts the runs in which a segment's conditional branch did not go the expected way.
#[derive(Clone, Copy)]
pub(super) struct BranchCounter {
    pub surprises: Slot,
    pub expects_taken: bool,
}

/// What a translation depends on, beside its plan.
pub(super) struct Setting<'a> {
    pub machine: &'a Machine,
    /// How host code calls Rust.
    pub call_conv: CallConv,
    /// Whether branches look at the deadline. Code that has no timers is spared that.
    pub has_deadlines: bool,
    /// The instructions that may take no shortcuts.
    pub cautious: &'a BTreeSet<u64>,
    /// Whether Arm's Q flag is set, and likely to stay so.
    pub is_saturated: bool,
    /// How often the region is entered before it is [busy](Leaving::Busy), if it ever is.
    pub entries_until_busy: Option<u32>,
    pub first_segment: usize,
    pub first_site: usize,
    pub first_vector: usize,
}

pub(super) struct Lifted {
    pub function: Function,
    pub segments: Vec<Segment>,
    pub sites: Vec<Site>,
    pub vectors: Vec<VectorStep>,
    /// Read-only bytes whose values became constants.
    pub literals: Vec<Range<u64>>,
}

/// The room under the limit and the cycle count, which every block of a region takes.
type Counters<'a> = [Value<'a>; 2];

/// What the segments of a region share while they are lifted.
struct Region<'a> {
    builder: &'a Builder,
    setting: &'a Setting<'a>,
    plan: &'a Plan,
    frame: &'a mut Frame,
    /// The host's block for each of the plan's.
    heads: BTreeMap<Position, Block>,
    /// Takes the counters, a cause and an operand, and returns.
    exit: Block,
    /// Takes the counters and a guest address, and goes on there through the table of links.
    chain: Block,
    segments: Vec<Segment>,
    segment_heads: Vec<Block>,
    sites: Vec<Site>,
    vectors: Vec<VectorStep>,
    literals: Vec<Range<u64>>,
}

fn region_signature() -> Signature {
    let params = vec![AbiParam::new(I64); 4];
    Signature { params, returns: vec![AbiParam::new(I64)], call_conv: CallConv::Tail }
}

/// A function of the host's own convention, which takes the frame, a region and a segment's number there.
pub(super) fn trampoline(call_conv: CallConv) -> Function {
    let builder = Builder::new(Signature { params: vec![AbiParam::new(I64); 3], call_conv, ..region_signature() });
    let [frame, code, segment] = builder.parameters();
    let arguments =
        [frame, segment, builder.get(I64, frame::ROOM), builder.get(I64, frame::CYCLES)].map(|value| value.raw);
    builder.with(|cursor| {
        let signature = cursor.func.import_signature(region_signature());
        let call = cursor.ins().call_indirect(signature, code.raw, &arguments);
        let cause = cursor.func.dfg.first_result(call);
        cursor.ins().return_(&[cause]);
    });
    builder.finish()
}

pub(super) fn region(plan: &Plan, setting: &Setting, frame: &mut Frame) -> Lifted {
    let builder = Builder::new(region_signature());
    let [_, segment, room, cycles] = builder.parameters();
    let dispatch = builder.new_block(&[]);
    builder.jump((dispatch, &[]));
    let mut region = Region {
        builder: &builder,
        setting,
        plan,
        frame,
        heads: plan.blocks.keys().map(|start| (*start, builder.new_block(&[I64; 2]))).collect(),
        exit: builder.cold_block(&[I64; 4]),
        chain: builder.new_block(&[I64; 3]),
        segments: Vec::new(),
        segment_heads: Vec::new(),
        sites: Vec::new(),
        vectors: Vec::new(),
        literals: Vec::new(),
    };
    for (start, block) in &plan.blocks {
        let (mut head, mut steps) = (region.heads[start], &block.steps[..]);
        while let Some((next, rest)) = Lifter::lift_segment(&mut region, head, block, steps) {
            (head, steps) = (next, rest);
        }
    }
    builder.switch_to(dispatch);
    region.fill_dispatch(segment, [room, cycles]);
    region.fill_chain();
    region.fill_exit();
    let Region { segments, sites, vectors, literals, .. } = region;
    Lifted { function: builder.finish(), segments, sites, vectors, literals }
}

impl<'a> Region<'a> {
    /// A block that leaves host code.
    fn leaving(&self, [room, cycles]: Counters<'a>, cause: Leaving, operand: Option<Value<'a>>) -> Block {
        let (builder, block) = (self.builder, self.builder.cold_block(&[]));
        builder.in_block(block, || {
            let cause = builder.constant(I64, cause.encode());
            builder.jump((self.exit, &[room, cycles, cause, operand.map_or(cause, |operand| operand.unsigned(I64))]));
        });
        block
    }

    fn is_near_limit(&self, room: Value<'a>) -> Value<'a> {
        room.compare(IntCC::SignedLessThan, self.plan.margin as i64)
    }

    /// The block that goes on at a position, given the counters.
    fn block_for(&self, position: Position) -> Block {
        if let Some(&head) = self.heads.get(&position) {
            return head;
        }
        let (builder, block) = (self.builder, self.builder.new_block(&[I64; 2]));
        builder.in_block(block, || {
            let [room, cycles] = builder.parameters();
            let address = builder.constant(I64, position.address as i64);
            if position.it_state == 0 {
                builder.jump((self.chain, &[room, cycles, address]));
            } else {
                let cause = builder.constant(I64, Leaving::Unlinked { it_state: position.it_state }.encode());
                builder.jump((self.exit, &[room, cycles, cause, address]));
            }
        });
        block
    }

    fn fill_dispatch(&mut self, segment: Value<'a>, [room, cycles]: Counters<'a>) {
        let (builder, exit, first) = (self.builder, self.exit, self.setting.first_segment);
        let leave_if = |condition: Value<'a>, cause_at_first: Leaving| {
            let leaving = builder.cold_block(&[]);
            builder.in_block(leaving, || {
                let cause = (segment << Leaving::KIND_BITS) + cause_at_first.encode();
                builder.jump((exit, &[room, cycles, cause, cause]));
            });
            builder.jump_if(condition, (leaving, &[]));
        };
        leave_if(self.is_near_limit(room), Leaving::NearLimit { segment: first });
        if let Some(patience) = self.setting.entries_until_busy {
            let slot = self.frame.allocate(1);
            let entries = builder.get(I64, slot) + 1;
            builder.set(slot, entries);
            leave_if(entries.compare(IntCC::Equal, i64::from(patience)), Leaving::Busy { segment: first });
        }
        let (index, arguments) = (segment.unsigned(I32), [room, cycles].map(|value| BlockArg::Value(value.raw)));
        builder.with(|cursor| {
            let mut calls: Vec<_> =
                self.segment_heads.iter().map(|head| cursor.func.dfg.block_call(*head, &arguments)).collect();
            let last = calls.pop().expect("a region has a segment");
            let table = cursor.func.create_jump_table(JumpTableData::new(last, &calls));
            cursor.ins().br_table(index.raw, table);
        });
    }

    fn fill_chain(&self) {
        let builder = self.builder;
        builder.switch_to(self.chain);
        let [room, cycles, address] = builder.parameters();
        // A link is 32 bytes, and addresses are even.
        let link = builder.frame() + ((address << 4) & (32 * (frame::LINK_COUNT as i64 - 1)));
        let field = |index| link.load(I64, frame::LINKS.plus(index).0);
        let unlinked = self.leaving([room, cycles], Leaving::Unlinked { it_state: 0 }, Some(address));
        builder.jump_if(field(0).compare(IntCC::NotEqual, address | 1), (unlinked, &[]));
        let (code, arguments) = (field(1), [builder.frame(), field(2), room, cycles].map(|value| value.raw));
        builder.with(|cursor| {
            let signature = cursor.func.import_signature(region_signature());
            cursor.ins().return_call_indirect(signature, code.raw, &arguments);
        });
    }

    fn fill_exit(&self) {
        let builder = self.builder;
        builder.switch_to(self.exit);
        let [room, cycles, cause, operand] = builder.parameters();
        builder.set(frame::ROOM, room);
        builder.set(frame::CYCLES, cycles);
        builder.set(frame::OPERAND, operand);
        builder.with(|cursor| cursor.ins().return_(&[cause.raw]));
    }
}
