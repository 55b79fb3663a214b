//! The two engines as one: cold code runs on Unicorn, and hot code on the native tier.

use std::collections::HashMap;
use std::ops::Range;

use super::history::{HAND_OVER, Threshold, block_cost};
use super::native::{Native, Reach};
use super::unicorn::Unicorn;
use super::{Engine, Exit, HandOver};
use crate::machine::Machine;
use crate::{DeviceError, Stop};

/// A run with less room than this stays on Unicorn, since the hand-over would cost more than it saves.
const LEAST_ROOM: u64 = 400;
/// The wait before a disappointing entry is tried again doubles at most this many times.
const MOST_DOUBLINGS: u32 = 10;

pub(crate) struct Tiered {
    pub unicorn: Unicorn,
    native: Native,
    threshold: Threshold,
    /// How often host code has left for each address that it has no code for.
    exits: HashMap<u64, u32>,
    /// How many times in a row host code that was entered at an address came back before it had paid for that.
    disappointments: HashMap<u64, u32>,
    /// The instructions that have run as host code.
    pub native_instructions: u64,
}

impl Tiered {
    /// `window` starts [`WINDOW_BYTES`](super::WINDOW_BYTES) of addresses that the machine has no memory at.
    pub fn new(machine: &mut Machine, window: u64, threshold: Threshold) -> Result<Self, DeviceError> {
        Ok(Self {
            unicorn: Unicorn::open(machine, window, threshold)?,
            native: Native::new(machine),
            threshold,
            exits: HashMap::new(),
            disappointments: HashMap::new(),
            native_instructions: 0,
        })
    }

    /// Runs the machine to its next stop.
    pub fn run(&mut self, machine: &mut Machine) -> Result<Stop, DeviceError> {
        for range in machine.take_changed_code() {
            self.forget_code(machine, &range);
        }
        let is_short = self.threshold == Threshold::Payback && machine.room() < LEAST_ROOM;
        self.unicorn.offer_hot_blocks(self.threshold != Threshold::Never && !is_short && !machine.run.is_one_step);
        loop {
            match self.unicorn.run(machine)? {
                Exit::Stop(stop) => return Ok(stop),
                Exit::Emulate(instruction) => {
                    if let Some(stop) = machine.emulate(&instruction) {
                        return Ok(stop);
                    }
                }
                Exit::CodeChanged(range) => self.forget_code(machine, &range),
                Exit::HandOver(_) => self.run_natively(machine)?,
            }
        }
    }

    /// Runs host code for as long as there is any, and sets when Unicorn should next offer the block that it began at.
    fn run_natively(&mut self, machine: &mut Machine) -> Result<(), DeviceError> {
        let (entry, before) = (machine.registers.pc, machine.core.counts.instructions);
        let mut cause = HandOver::Doubtful;
        let mut has_code = self.native.has_code(machine) || self.translate(machine, Reach::NewCode);
        while has_code && let Exit::HandOver(exit) = self.native.run(machine)? {
            cause = exit;
            has_code = match cause {
                HandOver::Untranslated => {
                    self.has_left_often(machine.registers.pc) && self.translate(machine, Reach::NewCode)
                }
                HandOver::TooOptimistic => {
                    self.native.drop_shortcuts(machine);
                    self.translate(machine, Reach::NewCode)
                }
                HandOver::Busy => self.translate(machine, Reach::AllCode),
                HandOver::Hot | HandOver::Doubtful | HandOver::NearLimit => false,
            };
        }
        let done = machine.core.counts.instructions - before;
        self.native_instructions += done;
        self.unicorn.keep_next_block();
        if cause == HandOver::NearLimit {
            self.unicorn.offer_hot_blocks(false);
            return Ok(());
        }
        // An exit to code that is only cold will mend itself, once that is translated.
        let will_mend = cause == HandOver::Untranslated && self.native.can_translate(machine);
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
        Ok(())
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
        self.unicorn.forget_code(range, &mut machine.profile);
        self.forget_native_code(machine, range);
        machine.translated.remove(range);
        self.exits.retain(|address, _| !range.contains(address));
        self.disappointments.retain(|address, _| !range.contains(address));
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
