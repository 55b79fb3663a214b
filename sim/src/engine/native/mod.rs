//! The native tier: hot guest code, translated to host code by Cranelift.
//!
//! A *region* is the code that is translated at once, as one host function. It is cut into *segments*: straight code
//! that runs whole or not at all. A segment makes all its checks before its first store, and changes registers and
//! counts only at its end. So whenever a check fails, the machine is exactly as it was at the segment's start, and
//! Unicorn can run those instructions and decide what they do. Host code itself never reports a fault.
//!
//! Each load and store is checked, to the byte, against a range that is cached at its [`Site`](site::Site). That is also what keeps
//! guest code away from the host's memory.

mod following;
mod frame;
mod host;
mod lift;
mod plan;
mod site;
mod vectors;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use self::frame::Frame;
use self::host::{Callee, Code, Compiler};
use self::lift::{Leaving, Segment};
use self::plan::Plan;
pub(super) use self::plan::{Reach, may_enter};
use self::site::Sites;
use self::vectors::VectorStep;
use super::history::{History, Threshold};
use super::{Engine, Exit, HandOver};
use crate::machine::{Machine, Profile, Registers, overlap};
use crate::{AccessKind, DeviceError};

/// Past this many segments, dead ones included, all translations are dropped. It bounds the host's memory.
const MAX_SEGMENTS: usize = 200_000;
const MAX_REGIONS: usize = 10_000;
/// A segment's shortcuts are dropped once they have failed this often.
const PATIENCE_WITH_SHORTCUTS: u32 = 64;

struct Region {
    /// Held so that it stays mapped.
    _code: Code,
    segments: Range<usize>,
    /// The guest bytes that it was made from.
    sources: Vec<Range<u64>>,
}

#[derive(Default)]
pub(super) struct Native {
    /// Made when it is first needed, since most short runs never translate.
    compiler: Option<Compiler>,
    frame: Frame,
    /// By the index of their first segments.
    regions: BTreeMap<usize, Region>,
    segments: Vec<Segment>,
    /// For each segment, its region's code and its number there.
    entry_points: Vec<(usize, usize)>,
    sites: Sites,
    vectors: Vec<VectorStep>,
    /// The segment that starts at each address, outside any IT block.
    entries: HashMap<u64, usize>,
    /// The instructions that are translated with no shortcuts, and how often each other segment's have failed.
    cautious: BTreeSet<u64>,
    failed_shortcuts: HashMap<usize, u32>,
    /// Whether code that took the Q flag to be set has often found it clear. No more such code is made.
    doubts_saturation: bool,
    /// The segment whose shortcuts failed last.
    last_to_fail: usize,
    /// The addresses where translation has failed. It is not tried there again.
    failed: BTreeSet<u64>,
    has_run: bool,
    /// Whether branches look at the deadline. Once there has been one, they all do.
    has_deadlines: bool,
    /// The machine's epoch in which the MPU allowed all the regions that are linked to.
    links_epoch: u64,
}

fn is_saturated(machine: &Machine) -> bool {
    machine.registers.status & Registers::SATURATED != 0
}

impl Native {
    /// Has branches look at the deadline from now on, and says whether they did not before.
    pub fn heed_deadlines(&mut self) -> bool {
        !std::mem::replace(&mut self.has_deadlines, true)
    }

    /// Whether the MPU lets all of a segment's region run. Jumps within a region are not checked.
    fn is_allowed(&self, machine: &Machine, segment: usize) -> bool {
        let allows = |source: &Range<u64>| machine.mpu_allows(source.clone(), AccessKind::Fetch);
        if machine.core.mpu_view.is_none() {
            return true;
        }
        let sources = &self.region_of(segment).sources;
        let hull = sources.iter().cloned().reduce(|all, source| all.start.min(source.start)..all.end.max(source.end));
        hull.is_some_and(|hull| allows(&hull)) || sources.iter().all(allows)
    }

    /// Whether there is host code for the machine's next instruction.
    pub fn has_code(&self, machine: &Machine) -> bool {
        self.entries.contains_key(&machine.registers.pc) && plan::may_enter(machine)
    }

    /// Whether there could be.
    pub fn can_translate(&self, machine: &Machine) -> bool {
        let pc = machine.registers.pc;
        plan::may_enter(machine) && !self.failed.contains(&pc) && plan::may_translate(machine, &machine.decode(pc, 0))
    }

    /// Translates a region from the program counter, and gives the addresses where it can be entered.
    pub fn translate(
        &mut self,
        machine: &mut Machine,
        history: &dyn History,
        threshold: Threshold,
        reach: Reach,
    ) -> Vec<u64> {
        if !self.can_translate(machine) {
            return Vec::new();
        }
        if self.segments.len() > MAX_SEGMENTS || self.regions.len() > MAX_REGIONS {
            self.forget_code(&(0..u64::MAX), &mut machine.profile);
        }
        let plan = Plan::discover(machine, history, threshold, reach, &|address| self.entries.contains_key(&address));
        if self.compiler.is_none() {
            self.compiler = Compiler::new();
        }
        // A host that cannot run this code leaves it to Unicorn.
        let Some(compiler) = &mut self.compiler else {
            self.failed.extend(plan.blocks.keys().map(|start| start.address));
            return Vec::new();
        };
        let (first_segment, first_site) = (self.segments.len(), self.sites.all.len());
        let entries_until_busy = (reach == Reach::NewCode).then(|| threshold.entries_until_busy());
        let setting = lift::Setting {
            machine,
            call_conv: compiler.call_conv(),
            has_deadlines: self.has_deadlines,
            cautious: &self.cautious,
            is_saturated: !self.doubts_saturation && is_saturated(machine),
            entries_until_busy,
            first_segment,
            first_site,
            first_vector: self.vectors.len(),
        };
        let lifted = lift::region(&plan, &setting, &mut self.frame);
        let Some(code) = compiler.compile(lifted.function) else {
            self.failed.extend(plan.blocks.keys().map(|start| start.address));
            return Vec::new();
        };
        self.entry_points.extend((0..lifted.segments.len()).map(|index| (code.address(), index)));
        self.segments.extend(lifted.segments);
        self.sites.all.extend(lifted.sites);
        self.vectors.extend(lifted.vectors);
        let segments = first_segment..self.segments.len();
        let mut entries = Vec::new();
        for index in segments.clone().filter(|index| self.segments[*index].start.it_state == 0) {
            entries.push(self.segments[index].start.address);
            self.entries.insert(self.segments[index].start.address, index);
        }
        let sources: Vec<_> = plan.sources().chain(lifted.literals).collect();
        for source in &sources {
            machine.note_translated(source.clone());
        }
        self.regions.insert(first_segment, Region { _code: code, segments, sources });
        if reach == Reach::AllCode {
            self.frame.unlink_all();
        }
        entries
    }

    /// Forgets the region whose shortcuts have just failed too often, so that it is translated again without them.
    pub fn drop_shortcuts(&mut self, machine: &mut Machine) {
        let segment = &self.segments[self.last_to_fail];
        if segment.needs_saturation && !is_saturated(machine) {
            self.doubts_saturation = true;
        } else {
            self.cautious.extend(segment.steps.iter().map(|step| step.address));
        }
        let region = self.region_of(self.last_to_fail).segments.start;
        self.forget_regions(&[region], &mut machine.profile);
    }

    fn region_of(&self, segment: usize) -> &Region {
        self.regions.range(..=segment).next_back().expect("a live segment has a region").1
    }

    fn regions_depending_on(&self, range: &Range<u64>) -> impl Iterator<Item = &Region> {
        self.regions.values().filter(|region| region.sources.iter().any(|source| overlap(source, range)))
    }

    /// The addresses that would lose their host code if these bytes changed.
    pub fn entries_depending_on(&self, range: &Range<u64>) -> Vec<u64> {
        let segments = self.regions_depending_on(range).flat_map(|region| &self.segments[region.segments.clone()]);
        segments.map(|segment| segment.start.address).collect()
    }

    fn forget_regions(&mut self, firsts: &[usize], profile: &mut Profile) {
        if firsts.is_empty() {
            return;
        }
        self.hand_in_profile(profile);
        self.frame.unlink_all();
        for region in firsts.iter().filter_map(|first| self.regions.remove(first)) {
            self.entries.retain(|_, segment| !region.segments.contains(segment));
        }
        if self.regions.is_empty() {
            let (compiler, cautious) = (self.compiler.take(), std::mem::take(&mut self.cautious));
            let Self { has_deadlines, doubts_saturation, .. } = *self;
            *self = Self { compiler, cautious, has_deadlines, doubts_saturation, ..Self::default() };
        }
    }

    /// Runs host code from a segment until it leaves for a cause that needs Unicorn, and sets the program counter.
    fn dispatch(&mut self, machine: &mut Machine, mut segment: usize) -> HandOver {
        let (start, cause) = loop {
            let compiler = self.compiler.as_ref().expect("a region was compiled");
            let (entry, index) = self.entry_points[segment];
            let callee = &mut Callee { machine, segments: &mut self.segments, vectors: &mut self.vectors };
            match Leaving::decode(compiler.enter(&mut self.frame, callee, entry, index)) {
                Leaving::Unlinked { it_state } => {
                    let start = plan::Position { address: self.frame.operand(), it_state };
                    match self.entries.get(&start.address).filter(|_| it_state == 0) {
                        Some(&next) if self.is_allowed(machine, next) => segment = next,
                        Some(_) => break (start, HandOver::Doubtful),
                        None => break (start, HandOver::Untranslated),
                    }
                    let (entry, index) = self.entry_points[segment];
                    self.frame.link(start.address, entry, index);
                }
                Leaving::Miss { site: index } => {
                    segment = self.sites.all[index].segment;
                    if !self.sites.refill(index, machine, &mut self.frame) {
                        let is_shortcut = self.sites.all[index].is_shortcut();
                        let cause = if is_shortcut { self.note_failed_shortcut(segment) } else { HandOver::Doubtful };
                        break (self.segments[segment].start, cause);
                    }
                }
                Leaving::Doubt { segment } => break (self.segments[segment].start, HandOver::Doubtful),
                Leaving::FailedShortcut { segment } => {
                    break (self.segments[segment].start, self.note_failed_shortcut(segment));
                }
                Leaving::NearLimit { segment } => break (self.segments[segment].start, HandOver::NearLimit),
                Leaving::Busy { segment } => break (self.segments[segment].start, HandOver::Busy),
                Leaving::Due => break (plan::Position::at(self.frame.operand()), HandOver::Due),
            }
        };
        machine.registers.jump(machine.target, start.address, start.it_state);
        cause
    }

    fn note_failed_shortcut(&mut self, segment: usize) -> HandOver {
        self.last_to_fail = segment;
        let failures = self.failed_shortcuts.entry(segment).or_default();
        *failures += 1;
        if *failures < PATIENCE_WITH_SHORTCUTS { HandOver::FailedShortcut } else { HandOver::TooOptimistic }
    }
}

impl Engine for Native {
    fn run(&mut self, machine: &mut Machine) -> Result<Exit, DeviceError> {
        let Some(&segment) = self.entries.get(&machine.registers.pc) else {
            return Ok(Exit::HandOver(HandOver::Untranslated));
        };
        if !Frame::can_hold(machine) || !self.is_allowed(machine, segment) {
            return Ok(Exit::HandOver(HandOver::Doubtful));
        }
        if machine.core.mpu_view.is_some() && self.links_epoch != machine.access_epoch {
            self.links_epoch = machine.access_epoch;
            self.frame.unlink_all();
        }
        self.sites.revalidate(machine, &mut self.frame);
        self.has_run = true;
        self.frame.copy_in(machine);
        let cause = self.dispatch(machine, segment);
        self.frame.copy_out(machine);
        Ok(Exit::HandOver(cause))
    }

    fn forget_code(&mut self, range: &Range<u64>, profile: &mut Profile) {
        let stale: Vec<_> = self.regions_depending_on(range).map(|region| region.segments.start).collect();
        self.forget_regions(&stale, profile);
        self.cautious.retain(|address| !range.contains(address));
        self.failed.retain(|address| !range.contains(address));
    }

    fn hand_in_profile(&mut self, profile: &mut Profile) {
        if !std::mem::take(&mut self.has_run) {
            return;
        }
        for index in self.regions.values().flat_map(|region| region.segments.clone()) {
            let segment = &mut self.segments[index];
            let runs = self.frame.take(segment.runs);
            if runs == 0 {
                continue;
            }
            let taken = segment.branch.map_or(0, |branch| {
                let surprises = self.frame.take(branch.surprises);
                if branch.expects_taken { runs - surprises } else { surprises }
            });
            for step in &segment.steps {
                profile.add_runs(step.address, &step.price, runs, taken);
            }
            for step in &mut segment.followed {
                profile.add_stalls(step.followed.address, std::mem::take(&mut step.stalls));
            }
        }
    }
}
