//! A part's memory system, as a board file describes it, and how far its estimates are from the real part.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::clock::{DividedClock, RegisterField};
use super::rules::MAX_WAIT_STATES;
use super::{Board, Pipeline, Region, RegionKind};
use crate::support::counted;
use crate::support::text::shortened;

const MAX_RANGES: usize = 16;
const MAX_CACHE_LINES: u32 = 4096;
const MAX_WAYS: u32 = 64;

/// The table `timing`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartTiming {
    /// What the flash reads at once.
    pub word_bytes: u32,
    /// An option's bit, which doubles `word_bytes` if it is clear.
    pub double_width_unless: Option<RegisterField>,
    /// Where firmware sets the flash's wait states.
    pub wait_states: Option<RegisterField>,
    /// The bit that turns the prefetch buffer on.
    pub prefetch: Option<RegisterField>,
    /// Whether a prefetch is abandoned when another word is needed.
    #[serde(default)]
    pub prefetch_yields: bool,
    pub instruction_cache: Option<FlashCache>,
    pub data_cache: Option<FlashCache>,
    /// What the bus adds to a load that misses, and to a fetch that misses the core's own cache.
    #[serde(default)]
    pub bus_cycles: u32,
    /// The divided clock that the bus runs on.
    pub bus_clock: Option<String>,
    /// What the core's own caches leave alone.
    #[serde(default)]
    pub tightly_coupled: Vec<Span>,
    #[serde(default)]
    pub banks: Vec<Bank>,
    /// What an access adds if the last was to another bank.
    #[serde(default)]
    pub bank_switch_cycles: u32,
    pub measured: Option<CycleError>,
}

/// A cache of the flash interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlashCache {
    pub lines: u32,
    pub line_bytes: u32,
    pub ways: Option<u32>,
    /// The bit that turns it on.
    pub on: Option<RegisterField>,
    pub direct_mapped_unless: Option<RegisterField>,
    /// Whether an instruction cache serves loads too.
    #[serde(default)]
    pub holds_data: bool,
}

impl FlashCache {
    pub fn ways(&self) -> u32 {
        self.ways.unwrap_or(self.lines)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Span {
    pub start: u32,
    pub bytes: u32,
}

impl Span {
    pub fn range(self) -> Range<u64> {
        self.start.into()..u64::from(self.start) + u64::from(self.bytes)
    }
}

/// A part of RAM that is a bus's slave of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bank {
    pub start: u32,
    pub bytes: u32,
    #[serde(default)]
    pub wait_states: u32,
}

impl Bank {
    pub fn range(self) -> Range<u64> {
        Span { start: self.start, bytes: self.bytes }.range()
    }
}

/// How far a board's cycle estimates were from measurements of the real part.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CycleError {
    /// How many programs were compared.
    pub images: u32,
    /// The mean of the errors' sizes.
    pub mean_percent: f64,
    /// The size of the largest.
    pub worst_percent: f64,
}

impl PartialEq for CycleError {
    fn eq(&self, other: &Self) -> bool {
        let bits = |error: &Self| (error.images, error.mean_percent.to_bits(), error.worst_percent.to_bits());
        bits(self) == bits(other)
    }
}

impl Eq for CycleError {}

impl fmt::Display for CycleError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { images, mean_percent, worst_percent } = *self;
        let images = counted(u64::from(images), "program");
        write!(out, "{mean_percent:.1}% on average and {worst_percent:.1}% at worst, over {images} on the real part")
    }
}

impl PartTiming {
    fn caches(&self) -> impl Iterator<Item = (&'static str, &FlashCache)> {
        let named = [("instruction_cache", &self.instruction_cache), ("data_cache", &self.data_cache)];
        named.into_iter().filter_map(|(key, cache)| Some((key, cache.as_ref()?)))
    }

    /// Each field that it reads, with the most bits that it may have.
    pub fn fields(&self) -> impl Iterator<Item = (&RegisterField, u32)> {
        let of_caches = self.caches().flat_map(|(_, cache)| [&cache.on, &cache.direct_mapped_unless]);
        let switches = [&self.double_width_unless, &self.prefetch].into_iter().chain(of_caches);
        switches.flatten().map(|field| (field, 1)).chain(self.wait_states.iter().map(|field| (field, 8)))
    }
}

impl Board {
    pub(crate) fn timing(&self) -> Option<&PartTiming> {
        self.0.timing.as_ref()
    }

    /// How far its cycle estimates were from the real part, if they have been compared.
    pub fn cycle_error(&self) -> Option<CycleError> {
        self.timing()?.measured
    }

    /// What calls and models assume of the settings that firmware would make, if the part has any.
    #[doc(hidden)]
    pub fn usual_settings(&self) -> Option<String> {
        let timing = self.timing()?;
        let has_caches = self.has_core_caches() || timing.caches().next().is_some();
        let switches = match (timing.prefetch.is_some() && !self.has_core_caches(), has_caches) {
            (true, true) => ", prefetch on, and caches on but empty at first",
            (true, false) => ", prefetch on",
            (false, true) => ", caches on but empty at first",
            (false, false) => "",
        };
        let wait_states = counted(u64::from(self.flash().wait_states), "wait state");
        Some(format!("{}-bit flash with {wait_states}{switches}", 8 * self.flash_word_bytes(timing)))
    }

    /// For a compiler to tune by: the cycles that 100 bytes of flash wait when read in order, and in no cache.
    #[doc(hidden)]
    pub fn flash_wait_for_100_bytes(&self) -> u32 {
        let read_bytes = match self.timing() {
            Some(timing) => self.flash_word_bytes(timing),
            None => self.flash().cache_line_bytes.unwrap_or(4),
        };
        100 * self.flash().wait_states / read_bytes
    }

    /// The size of the cache that loads from flash go through, and of the one that loads from RAM do.
    #[doc(hidden)]
    pub fn load_cache_bytes(&self) -> [u32; 2] {
        if self.has_core_caches() {
            return [self.cache_bytes()[1]; 2];
        }
        let caches = self.timing().into_iter().flat_map(|timing| {
            timing.data_cache.iter().chain(timing.instruction_cache.iter().filter(|cache| cache.holds_data))
        });
        [caches.map(|cache| cache.lines * cache.line_bytes).sum(), 0]
    }

    pub(crate) fn has_core_caches(&self) -> bool {
        self.target().core.facts().pipeline == Pipeline::M7 && self.cache_bytes() != [0, 0]
    }

    pub(crate) fn flash_word_bytes(&self, timing: &PartTiming) -> u32 {
        let is_clear = |field: &RegisterField| self.register_of(field).1 & field.bits.mask() == 0;
        timing.word_bytes << u32::from(timing.double_width_unless.as_ref().is_some_and(is_clear))
    }

    /// The address and the reset value of a field's register.
    pub(crate) fn register_of(&self, field: &RegisterField) -> (u64, u32) {
        let (place, index) = field.find(self.peripherals()).expect("a valid board's fields have registers");
        let peripheral = &self.peripherals()[place];
        let register = &peripheral.registers[index];
        (peripheral.start() + u64::from(register.offset), register.reset.unwrap_or(0))
    }

    /// The bus's clock, and those that it is divided from.
    pub(crate) fn bus_clocks(&self) -> impl Iterator<Item = &DividedClock> {
        let named = |name: &Option<String>| Some(&self.clocks()[self.clock_named(name.as_ref()?)?]);
        std::iter::successors(self.timing().and_then(|timing| named(&timing.bus_clock)), move |clock| {
            named(&clock.from)
        })
    }

    /// A part's timing describes that part's flash, so other flash goes by its own wait states.
    pub(super) fn drop_outdated_timing(&mut self, before: &Self) {
        let waiting = |board: &Self| {
            let regions = board.memory().iter().filter(|region| region.kind == RegionKind::Flash);
            let waits = |region: &Region| (region.start, region.wait_states, region.cache_line_bytes);
            regions.filter(|region| region.wait_states > 0).map(waits).collect::<Vec<_>>()
        };
        if self.timing().is_some() && (waiting(self) != waiting(before) || self.validate_timing().is_err()) {
            self.edit().timing = None;
        }
    }

    pub(super) fn validate_timing(&self) -> Result<(), String> {
        let Some(timing) = self.timing() else { return Ok(()) };
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_string()) };
        let is_word = timing.word_bytes.is_power_of_two() && (4..=64).contains(&timing.word_bytes);
        require(is_word, "`word_bytes` must be a power of two from 4 to 64")?;
        for (field, most_bits) in timing.fields() {
            let name = shortened(&String::from(field.clone()), 80);
            let is_listed = field.find(self.peripherals()).is_some();
            require(is_listed, &format!("`{name}` is in no listed register; list that, with its `name`"))?;
            let most = counted(u64::from(most_bits), "bit");
            require(field.bits.width <= most_bits, &format!("`{name}` is too wide; give at most {most}"))?;
        }
        let widest = timing.word_bytes << u32::from(timing.double_width_unless.is_some());
        for (key, cache) in timing.caches() {
            validate_cache(cache, widest).map_err(|problem| format!("`{key}` needs {problem}"))?;
            let is_alone = key == "instruction_cache" && timing.data_cache.is_none();
            require(!cache.holds_data || is_alone, "`holds_data` is for an `instruction_cache` with no `data_cache`")?;
        }
        if let Some(name) = timing.bus_clock.as_ref().filter(|name| self.clock_named(name).is_none()) {
            return Err(format!("`bus_clock` is `{}`, which is no `divided_clock`; list that", shortened(name, 64)));
        }
        let waits = timing.banks.iter().map(|bank| bank.wait_states);
        let are_short = waits.chain([timing.bus_cycles, timing.bank_switch_cycles]).all(|wait| wait <= MAX_WAIT_STATES);
        require(are_short, &format!("cycles and wait states must be at most {MAX_WAIT_STATES}"))?;
        let are_few = timing.banks.len().max(timing.tightly_coupled.len()) <= MAX_RANGES;
        require(are_few, &format!("`banks` and `tightly_coupled` may each have at most {MAX_RANGES} ranges"))?;
        let is_used = timing.tightly_coupled.is_empty() || self.has_core_caches();
        require(is_used, "`tightly_coupled` is for a Cortex-M7 with caches; leave it out")?;
        self.validate_timed_memory(timing)?;
        let is_sound = |error: CycleError| {
            error.images > 0
                && (0.0..=error.worst_percent).contains(&error.mean_percent)
                && error.worst_percent.is_finite()
        };
        let problem = "`measured` needs `images` above 0, and a `mean_percent` from 0 to its `worst_percent`";
        require(timing.measured.is_none_or(is_sound), problem)
    }

    fn validate_timed_memory(&self, timing: &PartTiming) -> Result<(), String> {
        let holds = |outer: Range<u64>, range: &Range<u64>| outer.contains(&range.start) && range.end <= outer.end;
        let is_ram = |range: &Range<u64>| {
            self.memory().iter().any(|region| region.kind == RegionKind::Ram && holds(region.range(), range))
        };
        if let Some(bank) = timing.banks.iter().find(|bank| !is_ram(&bank.range())) {
            return Err(format!("the bank at {:#x} must lie within one `ram` region", bank.start));
        }
        let is_alias = |range: &Range<u64>| self.aliases().iter().any(|alias| holds(alias.range(), range));
        if let Some(span) =
            timing.tightly_coupled.iter().find(|span| !is_ram(&span.range()) && !is_alias(&span.range()))
        {
            return Err(format!("`tightly_coupled` at {:#x} must lie within one `ram` region or alias", span.start));
        }
        match self
            .memory()
            .iter()
            .filter(|region| region.kind == RegionKind::Flash)
            .skip(1)
            .find(|region| region.wait_states > 0)
        {
            Some(other) => Err(format!("only the first flash can wait; remove the `wait_states` of `{}`", other.name)),
            None => Ok(()),
        }
    }
}

fn validate_cache(cache: &FlashCache, word_bytes: u32) -> Result<(), String> {
    let is_within = |size: u32, least: u32, most: u32| size.is_power_of_two() && (least..=most).contains(&size);
    let (longest, most_ways) = (16 * word_bytes, MAX_WAYS.min(cache.lines));
    if !is_within(cache.lines, 1, MAX_CACHE_LINES) {
        Err(format!("`lines` that are a power of two up to {MAX_CACHE_LINES}"))
    } else if !is_within(cache.line_bytes, word_bytes, longest) {
        Err(format!("`line_bytes` that are a power of two from {word_bytes} to {longest}"))
    } else if !is_within(cache.ways(), 1, most_ways) {
        Err(format!("`ways` that are a power of two up to {most_ways}"))
    } else {
        Ok(())
    }
}
