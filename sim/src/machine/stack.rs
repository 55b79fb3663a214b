//! The watch on the stack pointer.
//!
//! A stack's extent covers every value that the pointer has had there, so it includes frames that are never touched. A
//! constant step that would overflow is a fault at that instruction. A computed value is checked once it is there: at
//! the next change of the stack pointer, or when the next block starts.
//!
//! A program may have many stacks, each with an extent of its own. It comes to another by Arm's process stack pointer,
//! or, if it is a whole program, by replacing the stack pointer with a value that the present stack does not hold.

use std::ops::Range;

use crate::fault::Cause;
use crate::support::text::one_line;
use crate::{Arch, CpuFault, FaultKind, Target, TaskStack};

/// A stack pointer this far above all earlier ones has wrapped around from below address 0.
const WRAPPED: u64 = 1 << 30;
/// A main stack with no known floor is taken to hold this much more than it has used.
const SLACK: u64 = 256;
/// Past this many stacks, the newest is forgotten for the next.
const MOST_STACKS: usize = 256;
const MAIN: usize = 0;

/// A task of an RTOS, as its control block has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub block: u64,
    pub base: u64,
    pub name: String,
    /// Its stack pointer when it was last switched away from.
    pub saved: u64,
    /// Below this is an overflow.
    pub floor: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Stack {
    /// Below this is an overflow.
    floor: u64,
    /// The lowest and highest values seen.
    extent: Option<(u64, u64)>,
    task: Option<Task>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StackWatch {
    stacks: Vec<Stack>,
    /// The stacks that the main and the process stack pointer are on.
    places: [usize; 2],
    /// Armv8-M's `MSPLIM` and `PSPLIM`.
    pub limits: [u64; 2],
    pub is_on_process_stack: bool,
    pub allows_switches: bool,
    /// The main stack's peak before it was last moved.
    earlier_peak: u64,
}

impl Default for StackWatch {
    fn default() -> Self {
        let stacks = vec![Stack::default()];
        Self {
            stacks,
            places: [MAIN; 2],
            limits: [0; 2],
            is_on_process_stack: false,
            allows_switches: false,
            earlier_peak: 0,
        }
    }
}

impl StackWatch {
    pub fn watch(&mut self, stack: Range<u64>) {
        self.stacks[MAIN] = Stack { floor: stack.start, extent: Some((stack.end, stack.end)), task: None };
    }

    /// What is left of it when the core is reset.
    pub fn after_reset(&self) -> Self {
        Self {
            stacks: self.stacks.clone(),
            allows_switches: self.allows_switches,
            earlier_peak: self.earlier_peak,
            ..Self::default()
        }
    }

    fn place(&self) -> usize {
        self.places[usize::from(self.is_on_process_stack)]
    }

    fn current(&self) -> &Stack {
        &self.stacks[self.place()]
    }

    pub fn floor(&self) -> u64 {
        self.current().floor
    }

    pub fn extent(&self) -> Option<(u64, u64)> {
        self.current().extent
    }

    pub fn set_extent(&mut self, extent: Option<(u64, u64)>) {
        let place = self.place();
        self.stacks[place].extent = extent;
    }

    /// Of the main stack.
    pub fn peak_bytes(&self) -> u64 {
        self.stacks[MAIN].extent.map_or(0, |(lowest, highest)| highest - lowest).max(self.earlier_peak)
    }

    /// Notes a value for Arm's main stack pointer. Above the main stack, it moves that, as a bootloader does.
    pub fn note_main_pointer(&mut self, pointer: u64) {
        if self.allows_switches && self.stacks[MAIN].extent.is_some_and(|(_, highest)| pointer > highest) {
            self.earlier_peak = self.peak_bytes();
            self.stacks[MAIN].extent = Some((pointer, pointer));
            self.places[0] = MAIN;
        }
    }

    pub fn task_stacks(&self) -> Vec<TaskStack> {
        let mut all: Vec<TaskStack> = Vec::new();
        for (task, (lowest, highest)) in self.stacks.iter().filter_map(|stack| stack.task.as_ref().zip(stack.extent)) {
            match all.iter_mut().find(|known| known.name == task.name) {
                Some(known) => known.peak_bytes = known.peak_bytes.max(highest - lowest),
                None => all.push(TaskStack { name: task.name.clone(), peak_bytes: highest - lowest }),
            }
        }
        all
    }

    pub fn has_seen_task(&self, block: u64) -> bool {
        self.stacks.iter().any(|stack| stack.task.as_ref().is_some_and(|task| task.block == block))
    }

    fn limit(&self) -> u64 {
        self.limits[usize::from(self.is_on_process_stack)]
    }

    /// The lowest value that is no overflow.
    pub fn bottom(&self) -> u64 {
        self.limit().max(self.floor())
    }

    /// The lowest value that counts as on a stack, when the pointer is replaced.
    fn reach(&self, place: usize) -> u64 {
        match self.stacks[place] {
            Stack { floor: 0, extent: Some((lowest, _)), .. } if place != MAIN => lowest,
            Stack { floor: 0, extent: Some((lowest, _)), .. } if self.allows_switches => lowest.saturating_sub(SLACK),
            Stack { floor, .. } => floor,
        }
    }

    /// The lowest value that the pointer can be given with no overflow and no switch.
    pub fn safe_bottom(&self) -> u64 {
        self.reach(self.place()).max(self.limit())
    }

    fn spans(&self, place: usize, pointer: u64) -> bool {
        self.stacks[place].extent.is_none_or(|(_, highest)| (self.reach(place)..=highest).contains(&pointer))
    }

    /// Whether the pointer stays on the present stack if it is replaced by this.
    pub fn holds(&self, pointer: u64) -> bool {
        self.place() == MAIN && !self.allows_switches || self.spans(self.place(), pointer)
    }

    /// Changes between Arm's two stack pointers. The process stack's place is unknown until [`Self::arrive`].
    pub fn select(&mut self, is_process: bool) {
        self.is_on_process_stack = is_process;
    }

    /// Finds the stack that the pointer has come to, or starts a new one. `task` is the one that resumes there.
    pub fn arrive(&mut self, pointer: u64, task: Option<Task>) {
        let may_be_main = !self.is_on_process_stack && task.is_none();
        let main = &mut self.stacks[MAIN];
        // Start-up code may choose another stack before it has used the first.
        if may_be_main && pointer >= main.floor && main.extent.is_some_and(|(lowest, highest)| lowest == highest) {
            main.extent = Some((pointer, pointer));
        }
        let is_same =
            |known: &Task, task: &Task| (known.block, known.base, &known.name) == (task.block, task.base, &task.name);
        let found = match &task {
            Some(task) => {
                self.stacks.iter().position(|stack| stack.task.as_ref().is_some_and(|known| is_same(known, task)))
            }
            None if may_be_main && self.spans(MAIN, pointer) => Some(MAIN),
            None if self.place() != MAIN && self.spans(self.place(), pointer) => Some(self.place()),
            None => (1..self.stacks.len()).rfind(|place| self.spans(*place, pointer)),
        };
        let saved = task.as_ref().map(|task| task.saved);
        let place = found.unwrap_or_else(|| {
            self.stacks.truncate(MOST_STACKS - 1);
            let floor = task.as_ref().map_or(0, |task| task.floor);
            self.stacks.push(Stack { floor, extent: Some((pointer, pointer)), task });
            self.stacks.len() - 1
        });
        self.places[usize::from(self.is_on_process_stack)] = place;
        if let Some(saved) = saved {
            self.record(saved);
        }
    }

    fn has_wrapped(&self, pointer: u64) -> bool {
        self.floor() > 0 && self.extent().is_some_and(|(_, highest)| pointer > highest.saturating_add(WRAPPED))
    }

    pub fn allows(&self, target: Target, pointer: u64) -> bool {
        let is_aligned = target.arch() != Arch::Arm || pointer.is_multiple_of(4);
        pointer >= self.bottom() && is_aligned && !self.has_wrapped(pointer)
    }

    /// The fault at `pc`, if the stack pointer cannot have this value.
    pub fn fault(&self, target: Target, pc: u64, pointer: u64) -> Option<CpuFault> {
        if self.allows(target, pointer) {
            return None;
        }
        Some(if pointer < self.limit() {
            let name = if self.is_on_process_stack { "PSPLIM" } else { "MSPLIM" };
            let message = format!("the stack grows to {pointer:#x}, below the limit of {:#x} in {name}", self.limit());
            CpuFault::new(FaultKind::StackOverflow, pc, message).caused_by(Cause::StackLimit)
        } else if pointer < self.bottom() || self.has_wrapped(pointer) {
            let highest = self.extent().map_or(pointer, |(_, highest)| highest);
            let depth = highest.wrapping_sub(pointer) & target.word_mask();
            let room = highest.saturating_sub(self.floor());
            let owner =
                self.current().task.as_ref().map_or(String::new(), |task| format!(" of `{}`", one_line(&task.name)));
            let message = format!("the stack{owner} grows to {depth} bytes, and has room for {room}");
            CpuFault::new(FaultKind::StackOverflow, pc, message)
        } else {
            let message =
                format!("the stack pointer became {pointer:#x}, and this core holds only multiples of 4 in it");
            CpuFault::new(FaultKind::UnalignedAccess, pc, message)
        })
    }

    /// Widens the extent by a value that is allowed.
    pub fn record(&mut self, pointer: u64) {
        let (lowest, highest) = self.extent().unwrap_or((pointer, pointer));
        self.set_extent(Some((lowest.min(pointer), highest.max(pointer))));
    }

    /// Records a value that the host may have set. Before the first use of a stack, its pointer means nothing.
    pub fn record_if_meaningful(&mut self, target: Target, pointer: u64) {
        if self.extent().is_some() && self.allows(target, pointer) {
            self.record(pointer);
        }
    }
}
