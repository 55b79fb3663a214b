//! The two engines as one: cold code runs on Unicorn, and hot code on the native tier.

use std::collections::HashMap;
use std::ops::Range;

use super::history::{HAND_OVER, Threshold, block_cost};
use super::native::{Native, Reach, may_enter};
use super::unicorn::Unicorn;
use super::{Engine, Exit, HandOver};
use crate::isa::{Instruction, Op};
use crate::machine::{Machine, PathWatch};
use crate::{AccessKind, DeviceError, Stop};

/// A run with less room than this stays on Unicorn, since the hand-over would cost more than it saves.
const LEAST_ROOM: u64 = 400;
/// The wait before a disappointing entry is tried again doubles at most this many times.
const MOST_DOUBLINGS: u32 = 10;

/// A load or store that has reached a device is translated after all, once it has reached memory this often.
const PATIENCE_WITH_DEVICES: u32 = 1000;

/// The settings of the machine that are built into translations.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Terms {
    traps_unaligned_access: bool,
    traps_division_by_zero: bool,
    reports_path: bool,
}

pub(crate) struct Tiered {
    pub unicorn: Unicorn,
    native: Native,
    threshold: Threshold,
    /// How often host code has left for each address that it has no code for.
    exits: HashMap<u64, u32>,
    /// How many times in a row host code that was entered at an address came back before it had paid for that.
    disappointments: HashMap<u64, u32>,
    /// How often each instruction that was expected to reach a device has not.
    device_misses: HashMap<u64, u32>,
    terms: Terms,
    /// The instructions that have run as host code.
    pub native_instructions: u64,
}

impl Tiered {
    /// `window` starts [`WINDOW_BYTES`](super::WINDOW_BYTES) of addresses that the machine has no memory at.
    pub fn new(machine: &mut Machine, window: u64, threshold: Threshold) -> Result<Self, DeviceError> {
        Ok(Self {
            unicorn: Unicorn::open(machine, window, threshold)?,
            native: Native::default(),
            threshold,
            exits: HashMap::new(),
            disappointments: HashMap::new(),
            device_misses: HashMap::new(),
            terms: Terms::default(),
            native_instructions: 0,
        })
    }

    /// Runs the machine to its next stop.
    pub fn run(&mut self, machine: &mut Machine) -> Result<Stop, DeviceError> {
        let is_short = self.threshold == Threshold::Payback && machine.room() < LEAST_ROOM;
        let needs_hooks = machine.run.is_one_step || machine.comparisons.is_on;
        let may_run_natively = self.threshold != Threshold::Never && !is_short && !needs_hooks;
        self.unicorn.offer_hot_blocks(may_run_natively);
        loop {
            if let Some(stop) = self.settle(machine) {
                return Ok(stop);
            }
            let stop = match self.unicorn.run(machine)? {
                Exit::Stop(Stop::Fault(fault)) => machine.handle_fault(fault),
                Exit::Stop(stop) => Some(stop),
                Exit::Emulate(instruction) => {
                    self.note_device_instruction(machine, &instruction);
                    machine.emulate(&instruction)
                }
                Exit::PrepareFloats => machine.prepare_floats().err().and_then(|fault| machine.handle_fault(fault)),
                Exit::Attention => None,
                Exit::CodeChanged(range) => {
                    self.forget_code(machine, &range);
                    None
                }
                Exit::HandOver(_) => self.run_natively(machine)?,
            };
            if let Some(stop) = stop {
                self.catch_up(machine);
                return Ok(stop);
            }
        }
    }

    /// Does all that must come before more code runs, unless that ends in a stop.
    fn settle(&mut self, machine: &mut Machine) -> Option<Stop> {
        let stop = if machine.core.needs_attention { machine.attend() } else { None };
        self.catch_up(machine);
        stop
    }

    /// Brings the engines up to date with what the machine and the host have done.
    fn catch_up(&mut self, machine: &mut Machine) {
        if std::mem::take(&mut machine.has_lost_exclusive) {
            self.unicorn.clear_exclusive();
        }
        for range in machine.take_changed_code() {
            self.forget_code(machine, &range);
        }
        let terms = Terms {
            traps_unaligned_access: machine.core.system.control.traps_unaligned_access(),
            traps_division_by_zero: machine.traps_division_by_zero(),
            reports_path: machine.path_watch != PathWatch::Never,
        };
        if std::mem::replace(&mut self.terms, terms) != terms {
            self.forget_code(machine, &(0..u64::MAX));
        }
        if machine.core.deadline != u64::MAX && self.native.heed_deadlines() {
            self.forget_native_code(machine, &(0..u64::MAX));
        }
    }

    /// Has host code stop just short of a load or store that has reached a device, and leave it to the machine.
    fn note_device_instruction(&mut self, machine: &mut Machine, instruction: &Instruction) {
        let address = instruction.address;
        let is_mixed = self.device_misses.get(&address).is_some_and(|misses| *misses >= PATIENCE_WITH_DEVICES);
        let is_device = machine.reaches_device(instruction, |number| machine.general(number));
        if is_device && !is_mixed && machine.device_instructions.insert(address) {
            self.forget_native_code(machine, &(address..address + 1));
        }
    }

    /// The next instruction, if it is the machine's to run and none of Unicorn's checks could stop it.
    fn machines_instruction(&mut self, machine: &mut Machine) -> Option<Instruction> {
        let instruction = machine.next_instruction();
        let (pc, target) = (instruction.address, machine.target);
        let is_system = matches!(instruction.op, Op::System(_)) && instruction.is_the_machines(target);
        if !is_system && !machine.reaches_device(&instruction, |number| machine.general(number)) {
            if machine.device_instructions.contains(&pc) && instruction.it_state == 0 {
                let misses = self.device_misses.entry(pc).or_default();
                *misses += 1;
                if *misses >= PATIENCE_WITH_DEVICES {
                    machine.device_instructions.remove(&pc);
                }
            }
            return None;
        }
        let is_aligned = |address: u64, unit: u8| address.is_multiple_of(unit.into());
        let is_plain = may_enter(machine)
            && machine.room() > target.page_bytes()
            && instruction
                .op
                .operand()
                .is_none_or(|own| is_aligned(own.reaches(target, |number| machine.general(number)), own.unit))
            && !instruction.uses_fpu()
            && instruction.missing_extension(target).is_none()
            && machine.may_run(&instruction)
            && machine.mpu_allows(pc..instruction.end(), AccessKind::Fetch)
            && machine.core.stack.allows(target, machine.general(target.stack_pointer()))
            && !machine.breakpoints.contains(&pc)
            && !self.unicorn.owes_stack_check();
        is_plain.then_some(instruction)
    }

    /// Runs host code, and between its pieces the machine's own instructions and events, until Unicorn is needed. So an
    /// interrupt in hot code costs no hand-over. Gives the reason why host code last left, and any stop.
    fn run_without_unicorn(&mut self, machine: &mut Machine) -> Result<(HandOver, Option<Stop>), DeviceError> {
        let mut cause = HandOver::Hot;
        loop {
            if self.native.has_code(machine) {
                let before = machine.core.counts.instructions;
                let Exit::HandOver(exit) = self.native.run(machine)? else { return Ok((cause, None)) };
                self.native_instructions += machine.core.counts.instructions - before;
                cause = exit;
                machine.core.needs_attention |=
                    cause == HandOver::Due || machine.returns_from_exception_at(machine.registers.pc);
                let goes_on = match cause {
                    _ if machine.core.needs_attention => true,
                    HandOver::Untranslated | HandOver::Due => true,
                    HandOver::TooOptimistic => {
                        self.native.drop_shortcuts(machine);
                        self.translate(machine, Reach::NewCode)
                    }
                    HandOver::Busy => self.translate(machine, Reach::AllCode),
                    HandOver::Hot | HandOver::Doubtful | HandOver::FailedShortcut | HandOver::NearLimit => false,
                };
                if !goes_on {
                    return Ok((cause, None));
                }
            } else if let Some(instruction) = self.machines_instruction(machine) {
                if let Some(stop) = machine.emulate(&instruction) {
                    return Ok((cause, Some(stop)));
                }
            } else {
                let is_wanted = cause == HandOver::Hot || self.has_left_often(machine.registers.pc);
                if !is_wanted || !self.translate(machine, Reach::NewCode) {
                    return Ok((
                        if cause == HandOver::Hot { HandOver::Doubtful } else { HandOver::Untranslated },
                        None,
                    ));
                }
            }
            if machine.core.needs_attention {
                cause = HandOver::Untranslated;
                if let Some(stop) = self.settle(machine) {
                    return Ok((cause, Some(stop)));
                }
            }
        }
    }

    /// Leaves Unicorn for as long as that can be, and sets when it should next offer the block that this began at.
    fn run_natively(&mut self, machine: &mut Machine) -> Result<Option<Stop>, DeviceError> {
        let (entry, before) = (machine.registers.pc, machine.core.counts.instructions);
        let (cause, stop) = self.run_without_unicorn(machine)?;
        if stop.is_some() {
            return Ok(stop);
        }
        let done = machine.core.counts.instructions - before;
        self.unicorn.keep_next_block();
        if cause == HandOver::NearLimit {
            self.unicorn.offer_hot_blocks(false);
            return Ok(None);
        }
        // A shortcut that keeps failing is dropped, and code that is only cold is translated.
        let will_mend =
            cause == HandOver::FailedShortcut || cause == HandOver::Untranslated && self.native.can_translate(machine);
        let has_paid = block_cost(done.min(1 << 20) as usize) >= HAND_OVER;
        if has_paid || will_mend || self.threshold != Threshold::Payback {
            if self.disappointments.remove(&entry).is_some() {
                self.unicorn.offer_after(entry, 0);
            }
        } else {
            let times = self.disappointments.entry(entry).or_default();
            *times = (*times + 1).min(MOST_DOUBLINGS);
            self.unicorn.offer_after(entry, HAND_OVER << *times);
        }
        Ok(None)
    }

    fn has_left_often(&mut self, address: u64) -> bool {
        let times = self.exits.entry(address).or_default();
        *times += 1;
        let is_often = *times > self.threshold.hand_overs();
        if is_often {
            *times = 0;
        }
        is_often
    }

    /// Translates the code at the program counter and its warm neighbours, and says whether it could.
    fn translate(&mut self, machine: &mut Machine, reach: Reach) -> bool {
        let entries = self.native.translate(machine, self.unicorn.history(), self.threshold, reach);
        for &entry in &entries {
            self.unicorn.offer_after(entry, 0);
        }
        !entries.is_empty()
    }

    /// Drops every translation that depends on these bytes.
    fn forget_code(&mut self, machine: &mut Machine, range: &Range<u64>) {
        if !machine.translated.overlaps(range) {
            return;
        }
        for range in &machine.memory.mirrors(range) {
            self.unicorn.forget_code(range, &mut machine.profile);
            self.forget_native_code(machine, range);
            machine.translated.remove(range);
            machine.device_instructions.retain(|address| !range.contains(address));
            self.exits.retain(|address, _| !range.contains(address));
            self.disappointments.retain(|address, _| !range.contains(address));
        }
    }

    /// The same for the native tier alone. What it loses must prove hot again.
    pub fn forget_native_code(&mut self, machine: &mut Machine, range: &Range<u64>) {
        for entry in self.native.entries_depending_on(range) {
            self.unicorn.offer_when_hot(entry);
        }
        self.native.forget_code(range, &mut machine.profile);
    }

    /// Brings the machine's profile up to date.
    pub fn gather_profile(&mut self, machine: &mut Machine) {
        let engines: [&mut dyn Engine; 2] = [&mut self.unicorn, &mut self.native];
        for engine in engines {
            engine.hand_in_profile(&mut machine.profile);
        }
    }
}
