//! Follows every path through a function, and through each that it calls.

use std::collections::{BTreeMap, BTreeSet};

use super::FixedCode;
use super::state::{State, Table, Value};
use crate::Arch;
use crate::isa::{Instruction, Loop, Op, System};

/// These keep the time and our own stack small, whatever the code.
const MAX_NESTED_CALLS: usize = 100;
const MAX_DEPTHS_AT_ONE_ADDRESS: usize = 8;
const MAX_FURTHER_IT_BLOCKS: usize = 2;
const MAX_STEPS_FOR_EACH_BYTE: usize = 200;

/// GCC's helpers for a Thumb-1 `switch`, whose table follows the call: the size of an entry, whether it is signed, and
/// the bytes that the helper pushes.
const SWITCH_HELPERS: [(&str, u8, bool, u64); 4] = [
    ("__gnu_thumb1_case_uqi", 1, false, 4),
    ("__gnu_thumb1_case_sqi", 1, true, 4),
    ("__gnu_thumb1_case_uhi", 2, false, 8),
    ("__gnu_thumb1_case_shi", 2, true, 8),
];

/// What a caller needs to know of a function.
#[derive(Clone, Copy, Default)]
struct Summary {
    bytes: u64,
    /// A bit for each register that it leaves as it was, unless it never returns.
    preserves: Option<u32>,
}

/// What the walks of one program share.
struct Program<'a> {
    code: &'a FixedCode<'a>,
    summaries: BTreeMap<u32, Result<Summary, String>>,
    callers: Vec<u32>,
    steps_left: usize,
}

/// An address where paths meet, and the depth of the stack there.
type Place = (u32, u32);

/// The walk of one function. A tail call is a jump like any other, so its callee is part of it.
struct Walk<'a, 'b> {
    program: &'b mut Program<'a>,
    code: &'a FixedCode<'a>,
    states: BTreeMap<Place, State>,
    pending: BTreeSet<Place>,
    summary: Summary,
}

pub(super) fn bound(code: &FixedCode, function: u32) -> Result<u64, String> {
    let bytes: usize = code.segments.iter().map(|(_, bytes)| bytes.len()).sum();
    let steps_left = bytes.saturating_mul(MAX_STEPS_FOR_EACH_BYTE);
    let mut program = Program { code, summaries: BTreeMap::new(), callers: Vec::new(), steps_left };
    Ok(program.summary(function)?.bytes)
}

impl Program<'_> {
    fn summary(&mut self, function: u32) -> Result<Summary, String> {
        if let Some(known) = self.summaries.get(&function) {
            return known.clone();
        } else if self.callers.contains(&function) {
            return Err(self.code.blame(function, "is recursive"));
        } else if self.callers.len() == MAX_NESTED_CALLS {
            return Err(self.code.blame(function, "is too many calls deep to follow"));
        }
        self.callers.push(function);
        let (code, states, pending) = (self.code, BTreeMap::new(), BTreeSet::new());
        let summary = Walk { program: self, code, states, pending, summary: Summary::default() }.run(function);
        self.callers.pop();
        self.summaries.insert(function, summary.clone());
        summary
    }
}

impl Walk<'_, '_> {
    fn run(mut self, function: u32) -> Result<Summary, String> {
        self.reach(function, &State::at_entry(self.code.target))?;
        // An early pass may take a path that no input does, such as past the end of a table. Only the last one counts.
        let mut passes = BTreeMap::new();
        while let Some(place) = self.pending.pop_first() {
            passes.insert(place, self.follow(place.0, self.states[&place].clone()));
        }
        passes.into_values().collect::<Result<(), _>>().map(|()| self.summary)
    }

    fn depth(&mut self, address: u32, state: &State) -> Result<u32, String> {
        let unknown = || self.code.blame(address, "moves the stack pointer by an amount that is not constant");
        let depth = state.depth().ok_or_else(unknown)?;
        self.summary.bytes = self.summary.bytes.max(depth.into());
        Ok(depth)
    }

    /// Notes that a path leads to an address, which is followed again if that tells anything new.
    fn reach(&mut self, address: u32, state: &State) -> Result<(), String> {
        let place = (address, self.depth(address, state)?);
        if let Some(known) = self.states.get_mut(&place) {
            self.pending.extend(known.join(state).then_some(place));
        } else if self.states.range((address, 0)..=(address, u32::MAX)).count() == MAX_DEPTHS_AT_ONE_ADDRESS {
            return Err(self.code.blame(address, "grows the stack in a loop"));
        } else {
            self.states.insert(place, state.clone());
            self.pending.insert(place);
        }
        Ok(())
    }

    fn fetch(&mut self, address: u32, it_state: u8) -> Result<Instruction, String> {
        let (code, steps_left) = (self.code, self.program.steps_left.checked_sub(1));
        self.program.steps_left = steps_left.ok_or_else(|| code.blame(address, "has too many paths to follow"))?;
        let bytes = code.bytes_from(address).unwrap_or_default();
        let instruction = Instruction::decode(code.target, address.into(), bytes, it_state);
        match instruction.op {
            _ if bytes.len() < instruction.bytes.into() => Err("the code jumps out of the program".into()),
            // A trap that is in no function stands for an import, such as `malloc`.
            Op::System(System::Trap) if code.function_at(address).is_some() => Ok(instruction),
            Op::System(System::Trap | System::SupervisorCall) => Err(code.blame(address, "calls the host")),
            _ => Ok(instruction),
        }
    }

    /// Follows straight code, up to where it ends or other paths join it.
    fn follow(&mut self, mut address: u32, mut state: State) -> Result<(), String> {
        if self.code.services.contains(&address) {
            state.clobber(if self.code.target.arch() == Arch::Arm { 1 } else { 1 << 10 });
            let caller = state.registers[usize::from(self.code.target.link_register())];
            return self.jump(address, address, (caller, None), &mut state).map(drop);
        }
        loop {
            let instruction = self.fetch(address, 0)?;
            let next = instruction.end() as u32;
            if let Op::IfThen(it_state) = instruction.op {
                return self.follow_conditional((next, it_state), state, None, MAX_FURTHER_IT_BLOCKS);
            } else if !self.step(&instruction, &mut state)? {
                return Ok(());
            }
            // Stopping after a loop lets it settle before all that follows is walked.
            let ends_loop = instruction.branches_conditionally() && instruction.notices_events();
            let depth = self.depth(address, &state)?;
            if ends_loop || self.states.contains_key(&(next, depth)) {
                return self.reach(next, &state);
            }
            address = next;
        }
    }

    /// Follows each way through an IT block, and through up to `more` that come straight after it, since a compiler
    /// spreads a long conditional run over several. `holds` is a condition that is known to hold.
    fn follow_conditional(
        &mut self,
        (address, it_state): (u32, u8),
        mut state: State,
        holds: Option<u8>,
        more: usize,
    ) -> Result<(), String> {
        let instruction = self.fetch(address, it_state)?;
        let next = instruction.end() as u32;
        if it_state == 0 {
            return match instruction.op {
                Op::IfThen(it_state) if more > 0 => self.follow_conditional((next, it_state), state, holds, more - 1),
                _ => self.reach(address, &state),
            };
        }
        let rest = (next, instruction.next_it_state());
        let own = it_state >> 4;
        let opposite = own ^ 1;
        if holds != Some(own) {
            self.follow_conditional(rest, state.clone(), Some(opposite), more)?;
        }
        if holds != Some(opposite) && self.step(&instruction, &mut state)? {
            self.depth(address, &state)?;
            let keeps_flags = !instruction.op.may_set_flags() && !matches!(instruction.op, Op::Jump { .. });
            self.follow_conditional(rest, state, keeps_flags.then_some(own), more)?;
        }
        Ok(())
    }

    /// Does one instruction, and says whether the next may follow it.
    fn step(&mut self, instruction: &Instruction, state: &mut State) -> Result<bool, String> {
        let (address, next) = (instruction.address as u32, instruction.end() as u32);
        let (target, link) = match instruction.op {
            Op::System(System::Undefined | System::Trap) => return Ok(false),
            Op::Branch { target, .. } => return self.reach(target as u32, state).map(|()| true),
            Op::Loop(kind) => {
                state.execute(instruction, self.code);
                if let Some(target) = kind.target() {
                    self.reach(target as u32, state)?;
                }
                return Ok(!matches!(kind, Loop::End { counts: false, .. }));
            }
            Op::Jump { target, link, .. } => (state.sum(target, self.code), link),
            Op::TableBranch { bytes, .. } if instruction.loads_literal(self.code.target) => {
                (Value::Entry(Table { start: next, unit: bytes, is_signed: false, shift: 1, plus: next }), None)
            }
            Op::TableBranch { .. } => (Value::Unknown, None),
            // It loads the program counter, as its last word.
            _ if instruction.branch.is_some() => (state.execute(instruction, self.code), None),
            _ => {
                state.execute(instruction, self.code);
                return Ok(true);
            }
        };
        self.jump(address, next, (target, link), state)
    }

    /// Goes to a target, perhaps leaving `next` in a register, and says whether that was a call which may return.
    fn jump(
        &mut self,
        address: u32,
        next: u32,
        (target, link): (Value, Option<u8>),
        state: &mut State,
    ) -> Result<bool, String> {
        let link_register = self.code.target.link_register();
        if let Some(link) = link {
            state.registers[usize::from(link)] = Value::Constant(next);
        }
        match (target, link) {
            // Each call goes on by itself, so that their return addresses are not mixed up.
            (Value::Constant(target), Some(_)) if self.code.services.contains(&(target & !1)) => {
                self.follow(target & !1, state.clone())?
            }
            (Value::Constant(target), _) => match self.code.functions.get(&(target & !1)) {
                Some((name, _)) if link == Some(link_register) => return self.call(name, target & !1, next, state),
                // A call to the middle of a function is a long jump in Thumb-1, or a subroutine that shares its frame.
                _ => self.reach(target & !1, state)?,
            },
            (Value::Initial(register, 0), None) if register == link_register && state.depth() == Some(0) => {
                self.summary.preserves = Some(self.summary.preserves.unwrap_or(u32::MAX) & state.unchanged());
            }
            (Value::Entry(table), None) => self.switch(address, table, state)?,
            _ => return Err(self.code.blame(address, "calls or jumps through a pointer")),
        }
        Ok(false)
    }

    /// Makes a call, and says whether it may return to `next`.
    fn call(&mut self, name: &str, function: u32, next: u32, state: &mut State) -> Result<bool, String> {
        let depth = u64::from(self.depth(next, state)?);
        if let Some(&(_, unit, is_signed, pushed)) = SWITCH_HELPERS.iter().find(|helper| helper.0 == name) {
            self.summary.bytes = self.summary.bytes.max(depth + pushed);
            state.clobber(1 << self.code.target.link_register());
            return self
                .switch(next, Table { start: next, unit, is_signed, shift: 1, plus: next }, state)
                .map(|()| false);
        }
        let callee = self.program.summary(function)?;
        self.summary.bytes = self.summary.bytes.max(depth + callee.bytes);
        state.clobber(!callee.preserves.unwrap_or(0));
        state.forget_variables();
        Ok(callee.preserves.is_some())
    }

    /// Follows each case of a `switch`. Its table ends where one of the cases begins, or at the first entry that leads
    /// out of the function. To read too many entries only adds paths.
    fn switch(&mut self, address: u32, table: Table, state: &State) -> Result<(), String> {
        let code = self.code;
        let (function, mut cases) = (code.function_at(address).map_or(0..0, |(_, range)| range), BTreeSet::new());
        let (mut at, unused_bits) = (table.start, 32 - 8 * u32::from(table.unit.min(4)));
        while let Some(entry) = code.read(at, table.unit).filter(|_| !cases.contains(&at)) {
            let entry = if table.is_signed { ((entry << unused_bits) as i32 >> unused_bits) as u32 } else { entry };
            let case = (entry << table.shift).wrapping_add(table.plus) & !1;
            // Padding after a table may lead back into it.
            if !function.contains(&case) || (table.start..=at).contains(&case) {
                break;
            }
            cases.insert(case);
            at += u32::from(table.unit);
        }
        // A table of functions may begin with the one that jumps, and go on to others.
        if cases.is_empty() || cases.contains(&function.start) {
            return Err(code.blame(address, "calls or jumps through a pointer"));
        }
        cases.into_iter().try_for_each(|case| self.reach(case, state))
    }
}
