//! Arm's interrupt controller: which exceptions are enabled, pending and active, and which of them is most urgent.
//!
//! Exceptions go by their numbers in the vector table. A lower priority is a more urgent one.

use super::{Effect, Store};
use crate::Board;
use crate::board::Extension;

pub const NMI: u8 = 2;
pub const HARD_FAULT: u8 = 3;
pub const MEM_MANAGE: u8 = 4;
pub const BUS_FAULT: u8 = 5;
pub const USAGE_FAULT: u8 = 6;
pub const SUPERVISOR_CALL: u8 = 11;
const DEBUG_MONITOR: u8 = 12;
const PEND_SV: u8 = 14;
pub const SYS_TICK: u8 = 15;
const FIRST_IRQ: u8 = 16;

/// The priority of code that is in no handler.
const THREAD_PRIORITY: i16 = 256;

const ICTR: u32 = 0xE000_E004;
const ISER: u32 = 0xE000_E100;
const ICER: u32 = 0xE000_E180;
const ISPR: u32 = 0xE000_E200;
const ICPR: u32 = 0xE000_E280;
const IABR: u32 = 0xE000_E300;
const ITNS: u32 = 0xE000_E380;
const IPR: u32 = 0xE000_E400;
const IPR_END: u32 = 0xE000_E5F0;
const ICSR: u32 = 0xE000_ED04;
const AIRCR: u32 = 0xE000_ED0C;
const SHPR: u32 = 0xE000_ED18;
const SHCSR: u32 = 0xE000_ED24;
pub const STIR: u32 = 0xE000_EF00;

/// Each exception's bits in `ICSR`: the one that makes it pending and shows that, and the one that clears it.
const ICSR_BITS: [(u8, u32, u32); 3] = [(NMI, 1 << 31, 0), (PEND_SV, 1 << 28, 1 << 27), (SYS_TICK, 1 << 26, 1 << 25)];
/// Each exception's bit in `SHCSR`, for being active, pending and enabled.
const SHCSR_BITS: [&[(u8, u32)]; 3] = [
    &[(MEM_MANAGE, 0), (BUS_FAULT, 1), (USAGE_FAULT, 3), (SUPERVISOR_CALL, 7), (PEND_SV, 10), (SYS_TICK, 11)],
    &[(USAGE_FAULT, 12), (MEM_MANAGE, 13), (BUS_FAULT, 14), (SUPERVISOR_CALL, 15)],
    &[(MEM_MANAGE, 16), (BUS_FAULT, 17), (USAGE_FAULT, 18)],
];
/// Those that only Armv8-M shows there.
const ARMV8M_ACTIVE_BITS: &[(u8, u32)] = &[(HARD_FAULT, 2), (NMI, 5)];

/// An exception's name in messages.
pub fn name(exception: u8) -> String {
    let fixed = match exception {
        NMI => "NMI",
        HARD_FAULT => "HardFault",
        MEM_MANAGE => "MemManage",
        BUS_FAULT => "BusFault",
        USAGE_FAULT => "UsageFault",
        SUPERVISOR_CALL => "SVCall",
        PEND_SV => "PendSV",
        SYS_TICK => "SysTick",
        FIRST_IRQ.. => return format!("IRQ {}", exception - FIRST_IRQ),
        _ => return format!("exception {exception}"),
    };
    fixed.into()
}

/// A set of exceptions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Set([u64; 4]);

impl Set {
    fn has(&self, exception: u8) -> bool {
        self.0[usize::from(exception / 64)] >> (exception % 64) & 1 == 1
    }

    fn put(&mut self, exception: u8, is_in: bool) {
        let word = &mut self.0[usize::from(exception / 64)];
        *word = *word & !(1 << (exception % 64)) | u64::from(is_in) << (exception % 64);
    }

    fn combined(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| operation(self.0[index], other.0[index])))
    }

    fn members(mut self) -> impl Iterator<Item = u8> {
        std::iter::from_fn(move || {
            let index = self.0.iter().position(|word| *word != 0)?;
            let exception = 64 * index as u8 + self.0[index].trailing_zeros() as u8;
            self.put(exception, false);
            Some(exception)
        })
    }
}

/// The registers by which code holds exceptions off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Masks {
    pub primask: bool,
    pub basepri: u8,
    pub faultmask: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nvic {
    interrupts: u32,
    /// The bits of a priority that the part has.
    pub priority_bits: u8,
    is_armv6m: bool,
    is_armv8m: bool,
    enabled: Set,
    pending: Set,
    active: Set,
    /// The interrupts whose lines are high.
    levels: Set,
    priorities: [u8; 256],
    /// `AIRCR.PRIGROUP`.
    grouping: u8,
    /// Something has become pending since [`Self::take_newly_pending`].
    has_newly_pending: bool,
}

impl Nvic {
    pub(super) fn new(board: &Board) -> Self {
        let mut enabled = Set::default();
        for exception in [NMI, HARD_FAULT, SUPERVISOR_CALL, PEND_SV, SYS_TICK] {
            enabled.put(exception, true);
        }
        Self {
            interrupts: board.interrupts().min(240),
            priority_bits: (0xff00u16 >> board.priority_bits().min(8)) as u8,
            is_armv6m: board.target().is_armv6m(),
            is_armv8m: board.target().has(Extension::Armv8m),
            enabled,
            pending: Set::default(),
            active: Set::default(),
            levels: Set::default(),
            priorities: [0; 256],
            grouping: 0,
            has_newly_pending: false,
        }
    }

    pub fn pend(&mut self, exception: u8) {
        self.has_newly_pending |= !self.pending.has(exception);
        self.pending.put(exception, true);
    }

    pub fn take_newly_pending(&mut self) -> bool {
        std::mem::take(&mut self.has_newly_pending)
    }

    pub fn is_pending(&self, exception: u8) -> bool {
        self.pending.has(exception)
    }

    pub fn is_enabled(&self, exception: u8) -> bool {
        self.enabled.has(exception)
    }

    pub fn is_active(&self, exception: u8) -> bool {
        self.active.has(exception)
    }

    pub fn active_count(&self) -> usize {
        self.active.members().count()
    }

    pub fn activate(&mut self, exception: u8) {
        self.pending.put(exception, false);
        self.active.put(exception, true);
    }

    /// An interrupt whose line is still high is pending again.
    pub fn deactivate(&mut self, exception: u8) {
        self.active.put(exception, false);
        if self.levels.has(exception) {
            self.pend(exception);
        }
    }

    /// Takes a bit for each interrupt's line. A line makes it pending when it rises, and while it is high and not active.
    pub fn sense(&mut self, lines: [u64; 4]) {
        let below = |index: usize| index.checked_sub(1).map_or(0, |index| lines[index] >> (64 - FIRST_IRQ));
        let levels = Set(std::array::from_fn(|index| lines[index] << FIRST_IRQ | below(index)));
        let held = self.levels.combined(self.active, |was_high, is_active| was_high & is_active);
        for exception in levels.combined(held, |is_high, is_held| is_high & !is_held).members() {
            self.pend(exception);
        }
        self.levels = levels;
    }

    fn priority(&self, exception: u8) -> i16 {
        match exception {
            NMI => -2,
            HARD_FAULT => -1,
            _ => self.priorities[usize::from(exception)].into(),
        }
    }

    /// The part of a priority that decides whether it preempts.
    fn group(&self, priority: i16) -> i16 {
        if priority < 0 { priority } else { priority & -1 << (self.grouping + 1) }
    }

    /// What an exception must be more urgent than, to be taken now.
    pub fn execution_priority(&self, masks: Masks) -> i16 {
        let of_masks = match masks {
            Masks { faultmask: true, .. } => -1,
            Masks { primask: true, .. } => 0,
            Masks { basepri: 0, .. } => THREAD_PRIORITY,
            Masks { basepri, .. } => self.group(basepri.into()),
        };
        self.active.members().map(|exception| self.group(self.priority(exception))).fold(of_masks, i16::min)
    }

    pub fn preempts(&self, exception: u8, masks: Masks) -> bool {
        self.group(self.priority(exception)) < self.execution_priority(masks)
    }

    fn most_urgent(&self) -> Option<u8> {
        let waiting = self.pending.combined(self.enabled, |is_pending, is_enabled| is_pending & is_enabled);
        waiting.members().min_by_key(|exception| self.priority(*exception))
    }

    /// The exception to take now, if there is one.
    pub fn due(&self, masks: Masks) -> Option<u8> {
        self.most_urgent().filter(|exception| self.preempts(*exception, masks))
    }

    /// The interrupts of one word of a bank such as `ISER`, each with its bit.
    fn interrupts_at(&self, address: u32) -> impl Iterator<Item = (u8, u32)> + use<> {
        let first = address % 0x80 * 8;
        (first..self.interrupts.min(first + 32)).map(|irq| (FIRST_IRQ + irq as u8, 1 << (irq % 32)))
    }

    /// The exceptions whose priorities lie in a word, each with the place of its byte.
    fn priorities_at(&self, address: u32) -> impl Iterator<Item = (usize, u32)> + use<> {
        let first = if address >= SHPR { 4 + address - SHPR } else { u32::from(FIRST_IRQ) + address - IPR };
        let (end, is_armv6m) = (u32::from(FIRST_IRQ) + self.interrupts, self.is_armv6m);
        let exists = move |exception: &u32| match u8::try_from(*exception) {
            Ok(SUPERVISOR_CALL | PEND_SV | SYS_TICK) => true,
            Ok(MEM_MANAGE..=USAGE_FAULT | DEBUG_MONITOR) => !is_armv6m,
            _ => (FIRST_IRQ.into()..end).contains(exception),
        };
        (first..first + 4).filter(exists).map(|exception| (exception as usize, 8 * (exception % 4)))
    }

    fn interrupt_state(&self, exception: u8) -> u32 {
        let pending = ICSR_BITS.iter().filter(|(own, ..)| self.pending.has(*own)).map(|(_, bit, _)| bit).sum::<u32>();
        let has_pending_interrupt = self.pending.members().any(|pending| pending >= FIRST_IRQ);
        let returns_to_base = !self.is_armv6m && self.active_count() <= 1;
        pending
            | u32::from(has_pending_interrupt) << 22
            | u32::from(self.most_urgent().unwrap_or(0)) << 12
            | u32::from(returns_to_base) << 11
            | u32::from(exception)
    }

    pub(super) fn read(&self, address: u32, exception: u8) -> Option<u32> {
        let bank = |set: &Set| self.interrupts_at(address).filter(|(irq, _)| set.has(*irq)).map(|(_, bit)| bit).sum();
        Some(match address {
            ICTR => self.interrupts.saturating_sub(1) / 32,
            ISER..ISPR => bank(&self.enabled),
            ISPR..IABR => bank(&self.pending),
            IABR..ITNS => bank(&self.active),
            ITNS..IPR | STIR => 0,
            IPR..IPR_END | SHPR..SHCSR => self
                .priorities_at(address)
                .map(|(exception, shift)| u32::from(self.priorities[exception]) << shift)
                .sum(),
            ICSR => self.interrupt_state(exception),
            AIRCR => 0xfa05_0000 | u32::from(self.grouping) << 8,
            SHCSR if self.is_armv6m => 0,
            SHCSR => {
                let sets = [&self.active, &self.pending, &self.enabled].into_iter().zip(SHCSR_BITS);
                let sets = sets.chain(self.is_armv8m.then_some((&self.active, ARMV8M_ACTIVE_BITS)));
                sets.flat_map(|(set, bits)| bits.iter().map(|(own, bit)| u32::from(set.has(*own)) << bit)).sum()
            }
            _ => return None,
        })
    }

    pub(super) fn write(&mut self, address: u32, store: Store) -> Option<Effect> {
        let value = store.value;
        match address {
            ISER..IABR => {
                for (irq, _) in self.interrupts_at(address).filter(|(_, bit)| value & bit != 0) {
                    match address & !0x7f {
                        ISER => self.enabled.put(irq, true),
                        ICER => self.enabled.put(irq, false),
                        ICPR => self.pending.put(irq, self.levels.has(irq) && !self.active.has(irq)),
                        _ => self.pend(irq),
                    }
                }
            }
            IPR..IPR_END | SHPR..SHCSR => {
                for (exception, shift) in self.priorities_at(address).filter(|(_, shift)| store.mask >> shift & 1 == 1)
                {
                    self.priorities[exception] = (value >> shift) as u8 & self.priority_bits;
                }
            }
            ICSR => {
                for (exception, sets, clears) in ICSR_BITS {
                    if value & sets != 0 {
                        self.pend(exception);
                    } else if value & clears != 0 {
                        self.pending.put(exception, false);
                    }
                }
            }
            AIRCR if value >> 16 == 0x05fa => {
                self.grouping = if self.is_armv6m { 0 } else { (value >> 8) as u8 & 7 };
                return Some(if value & 4 == 0 { Effect::None } else { Effect::Reset });
            }
            SHCSR if !self.is_armv6m => {
                for (set, bits) in [&mut self.active, &mut self.pending, &mut self.enabled].into_iter().zip(SHCSR_BITS)
                {
                    for (exception, bit) in bits.iter().filter(|(_, bit)| store.mask >> bit & 1 == 1) {
                        set.put(*exception, value >> bit & 1 == 1);
                    }
                }
            }
            STIR if value & 0x1ff < self.interrupts && !self.is_armv6m => self.pend(FIRST_IRQ + value as u8),
            ICTR | IABR..IPR | AIRCR | SHCSR | STIR => {}
            _ => return None,
        }
        Some(Effect::None)
    }
}
