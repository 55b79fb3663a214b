//! What makes a board's second addresses, peripherals, clocks and options valid.

use std::collections::HashSet;

use super::clock::DividedClock;
use super::peripheral::{ListedRegister, ModelKind, Peripheral};
use super::{ARM_SYSTEM, Alias, Board, overlap};
use crate::support::text::shortened;

const PAGE_BYTES: u64 = 4096;
const MAX_ALIASES: usize = 32;
const MAX_ALIAS_BYTES: u64 = 1 << 30;
const MAX_PERIPHERALS: usize = 1024;
const MAX_REGISTERS: usize = 1024;
const MAX_SECOND_ADDRESSES: usize = 8;
const MAX_FOLLOWS: usize = 32;
const MAX_OPTIONS: usize = 64;
const MAX_CLOCKS: usize = 32;
const MAX_CLOCK_BITS: u32 = 8;
const MAX_DIVISOR: u64 = 1 << 16;
/// The host keeps each word that firmware writes there.
const MAX_PLAIN_BYTES: u64 = 16 << 20;
const MAX_PLIC_SOURCE: u32 = 127;
const NAME_RULE: &str = "needs a `name` of 1 to 64 letters, digits, `_` and `-`";

/// Returns the problem unless the condition holds.
macro_rules! require {
    ($holds:expr, $($problem:tt)*) => {
        if !$holds {
            return Err(format!($($problem)*));
        }
    };
}

fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

impl Board {
    pub(super) fn validate_devices(&self) -> Result<(), String> {
        self.validate_core_options()?;
        self.validate_peripherals()?;
        require!(self.aliases().len() <= MAX_ALIASES, "a board has at most {MAX_ALIASES} aliases");
        for (index, alias) in self.aliases().iter().enumerate() {
            self.validate_alias(alias, &self.aliases()[..index])
                .map_err(|problem| format!("the alias at {:#x} {problem}", alias.start))?;
        }
        let aliased: u64 = self.aliases().iter().map(|alias| alias.bytes).sum();
        require!(aliased <= MAX_ALIAS_BYTES, "the aliases together may be at most 1 GiB");
        require!(self.0.svd.as_deref() != Some(""), "`svd` is empty; give the path of an SVD file, or leave it out");
        self.validate_clocks()?;
        self.validate_options()
    }

    fn validate_core_options(&self) -> Result<(), String> {
        let board = &self.0;
        let caches =
            [("instruction_cache_bytes", board.instruction_cache_bytes), ("data_cache_bytes", board.data_cache_bytes)];
        for (key, bytes) in caches {
            let is_size = |bytes: u32| bytes == 0 || bytes.is_power_of_two() && (1 << 10..=1 << 20).contains(&bytes);
            require!(bytes.is_none_or(is_size), "`{key}` must be 0, or a power of two from 1 KiB to 1 MiB");
        }
        let arm_keys = [
            ("interrupts", board.interrupts.is_some()),
            ("priority_bits", board.priority_bits.is_some()),
            ("mpu_regions", self.mpu_regions() > 0),
            ("systick_divider", board.systick_divider.is_some()),
            ("bit_band", self.has_bit_band()),
            ("non_secure", self.is_non_secure()),
        ];
        for (key, is_set) in arm_keys {
            require!(self.is_arm() || !is_set, "`{key}` is for Arm cores; leave it out");
        }
        let most = self.most_interrupts();
        require!((1..=most).contains(&self.interrupts()), "on this core, `interrupts` must be from 1 to {most}");
        require!((2..=8).contains(&self.priority_bits()), "`priority_bits` must be from 2 to 8");
        require!(self.mpu_regions() <= 16, "`mpu_regions` must be at most 16");
        let divider = board.systick_divider.unwrap_or(1);
        require!((1..=1 << 16).contains(&divider), "`systick_divider` must be from 1 to 65536");
        Ok(())
    }

    fn validate_peripherals(&self) -> Result<(), String> {
        let peripherals = self.peripherals();
        require!(peripherals.len() <= MAX_PERIPHERALS, "a board has at most {MAX_PERIPHERALS} peripherals");
        let mut names = HashSet::new();
        let mut ranges = Vec::new();
        for peripheral in peripherals {
            let name = &peripheral.name;
            self.validate_peripheral(peripheral)
                .map_err(|problem| format!("peripheral `{}` {problem}", shortened(name, 64)))?;
            require!(names.insert(name), "peripheral `{name}` is named twice; rename one, or merge them");
            ranges.extend(peripheral.ranges().map(|range| (range, name)));
        }
        ranges.sort_by_key(|(range, _)| range.start);
        for ((one, name), (other, other_name)) in ranges.iter().zip(ranges.iter().skip(1)) {
            require!(
                one.end <= other.start,
                "peripheral `{name}` ({one:#x?}) overlaps peripheral `{other_name}` ({other:#x?}); \
                 change a `start` or `bytes`"
            );
        }
        for (model, name) in [(ModelKind::Clint, "clint"), (ModelKind::Plic, "plic")] {
            let count = peripherals.iter().filter(|peripheral| peripheral.model == Some(model)).count();
            require!(count <= usize::from(!self.is_arm()), "only a RISC-V board can have a `{name}`, and only one");
        }
        let plain: u64 = peripherals.iter().filter(|peripheral| peripheral.is_plain()).map(Peripheral::bytes).sum();
        require!(plain <= MAX_PLAIN_BYTES, "the `plain` peripherals together may be at most 16 MiB; lower a `bytes`");
        Ok(())
    }

    fn validate_peripheral(&self, peripheral: &Peripheral) -> Result<(), String> {
        require!(is_name(&peripheral.name), "{NAME_RULE}");
        require!(peripheral.start.is_some(), "has no `start`; give its address");
        require!(peripheral.bytes() > 0, "is empty; set `bytes`");
        let second_addresses = peripheral.ranges().count() - 1;
        require!(second_addresses <= MAX_SECOND_ADDRESSES, "may be `also_at` at most {MAX_SECOND_ADDRESSES} addresses");
        for range in peripheral.ranges() {
            if let Some(obstacle) = self.obstacle(&range) {
                return Err(format!("({range:#x?}) {obstacle}; change its `start` or `bytes`"));
            }
            require!((range.start | range.end).is_multiple_of(4), "must start and end at multiples of 4");
        }
        let lines = peripheral.model.map_or(0, ModelKind::lines);
        require!(
            peripheral.interrupts().is_empty() || lines > 0,
            "has no `model` that takes `interrupts`; remove them"
        );
        require!(peripheral.interrupts().len() <= lines, "has too many `interrupts`; its model takes at most {lines}");
        let (first, last) = if self.is_arm() { (0, self.interrupts() - 1) } else { (1, MAX_PLIC_SOURCE) };
        for number in peripheral.interrupts() {
            require!((first..=last).contains(number), "has interrupt {number}; this board has {first} to {last}");
        }
        let clock_hz = peripheral.clock_hz.unwrap_or(1);
        require!((1..=4_000_000_000).contains(&clock_hz), "must have a `clock_hz` from 1 to 4_000_000_000");
        if let Some(clock) = &peripheral.clock {
            require!(peripheral.clock_hz.is_none(), "has both `clock` and `clock_hz`; leave one out");
            require!(
                self.clock_named(clock).is_some(),
                "runs on `{}`, which is not in the board's `divided_clock` list; name one that is, or add it",
                shortened(clock, 64)
            );
        }
        require!(matches!(peripheral.bits, None | Some(16 | 32)), "must have 16 or 32 `bits`");
        let takes_bits = matches!(peripheral.model, Some(ModelKind::Stm32Timer | ModelKind::NrfTimer));
        require!(peripheral.bits.is_none() || takes_bits, "is no `stm32-timer` or `nrf-timer`, so it takes no `bits`");
        require!(peripheral.registers.len() <= MAX_REGISTERS, "may list at most {MAX_REGISTERS} registers");
        let (mut offsets, mut names) = (HashSet::new(), HashSet::new());
        for register in &peripheral.registers {
            let offset = register.offset;
            validate_register(register, peripheral)
                .map_err(|problem| format!("has a register at offset {offset:#x} that {problem}"))?;
            require!(offsets.insert(offset), "has two registers at offset {offset:#x}; merge them");
            if let Some(name) = &register.name {
                require!(names.insert(name), "has two registers named `{name}`; rename one");
            }
        }
        Ok(())
    }

    fn validate_alias(&self, alias: &Alias, earlier: &[Alias]) -> Result<(), String> {
        let (range, source) = (alias.range(), alias.of..alias.of.saturating_add(alias.bytes));
        require!(alias.bytes > 0, "is empty; set `bytes`");
        require!(
            (alias.start | alias.bytes | alias.of).is_multiple_of(PAGE_BYTES),
            "must have multiples of {PAGE_BYTES} as its `start`, `bytes` and `of`"
        );
        require!(range.end <= 1 << 32, "ends past 0xffff_ffff; all memory must lie in the first 4 GiB");
        require!(
            self.storage().any(|region| region.start <= source.start && source.end <= region.range().end),
            "is of {source:#x?}, which is not within one flash or RAM region; change `of` or `bytes`"
        );
        require!(!(self.is_arm() && overlap(&range, &ARM_SYSTEM)), "overlaps the core's own registers; move it");
        require!(!earlier.iter().any(|other| overlap(&other.range(), &range)), "overlaps another alias; move one");
        for region in self.memory() {
            require!(!region.overlaps(&range), "overlaps region `{}`; move one", region.name);
        }
        for peripheral in self.peripherals() {
            let is_clear = peripheral.ranges().all(|other| !overlap(&other, &range));
            require!(is_clear, "overlaps peripheral `{}`; move one", peripheral.name);
        }
        Ok(())
    }

    fn validate_clocks(&self) -> Result<(), String> {
        require!(self.clocks().len() <= MAX_CLOCKS, "a board has at most {MAX_CLOCKS} clocks");
        for (index, clock) in self.clocks().iter().enumerate() {
            validate_clock(clock, &self.clocks()[..index], self.peripherals())
                .map_err(|problem| format!("clock `{}` {problem}", shortened(&clock.name, 64)))?;
        }
        Ok(())
    }

    fn validate_options(&self) -> Result<(), String> {
        let options = &self.0.option;
        require!(options.len() <= MAX_OPTIONS, "a board has at most {MAX_OPTIONS} options");
        for (index, option) in options.iter().enumerate() {
            let (name, register) = (shortened(&option.name, 64), shortened(&option.register, 130));
            require!(is_name(&option.name), "option `{name}` {NAME_RULE}");
            let is_new = !options[..index].iter().any(|other| other.name.eq_ignore_ascii_case(&name));
            require!(is_new, "option `{name}` is named twice; rename one");
            require!(option.bit < 32, "option `{name}` must have a `bit` from 0 to 31");
            require!(
                option.find(self.peripherals()).is_some(),
                "option `{name}` is in `{register}`, which is not listed; name a listed register, as in \"FLASH.OPTR\""
            );
        }
        Ok(())
    }

    /// Leaves out whatever a new memory map has made invalid.
    pub(super) fn drop_what_memory_displaced(&mut self) {
        let is_clear = |peripheral: &Peripheral| peripheral.ranges().all(|range| self.obstacle(&range).is_none());
        if !self.peripherals().iter().all(is_clear) {
            let kept: Vec<_> = self.peripherals().iter().filter(|peripheral| is_clear(peripheral)).cloned().collect();
            self.edit().option.retain(|option| option.find(&kept).is_some());
            self.edit().peripheral = kept.into();
            self.drop_broken_clocks();
        }
        self.drop_broken_aliases();
        self.drop_hidden_svd_registers();
    }

    /// A peripheral that loses its clock runs on the core's.
    fn drop_broken_clocks(&mut self) {
        let own = self.edit();
        let mut kept = Vec::new();
        for clock in std::mem::take(&mut own.divided_clock) {
            if validate_clock(&clock, &kept, &own.peripheral).is_ok() {
                kept.push(clock);
            }
        }
        for peripheral in own.peripheral.to_mut() {
            peripheral.clock.take_if(|name| !kept.iter().any(|clock| clock.name == *name));
        }
        own.divided_clock = kept;
    }

    pub(super) fn drop_broken_aliases(&mut self) {
        let kept = self.aliases().iter().filter(|alias| self.validate_alias(alias, &[]).is_ok()).copied().collect();
        self.edit().alias = kept;
    }
}

fn validate_clock(clock: &DividedClock, earlier: &[DividedClock], peripherals: &[Peripheral]) -> Result<(), String> {
    let is_earlier = |name: &str| earlier.iter().any(|other| other.name == name);
    require!(is_name(&clock.name), "{NAME_RULE}");
    require!(!is_earlier(&clock.name), "is named twice; rename one");
    if let Some(from) = &clock.from {
        require!(
            is_earlier(from),
            "is from `{}`, which is not listed before it; list that first, or leave `from` out for the core's clock",
            shortened(from, 64)
        );
    }
    let bits = clock.fields.iter().map(|field| field.bits.width).fold(0, u32::saturating_add);
    require!(
        bits <= MAX_CLOCK_BITS,
        "has {bits} bits in its `fields`; give at most {MAX_CLOCK_BITS}, or split it in two"
    );
    for field in &clock.fields {
        let name = shortened(&field.register, 130);
        let Some((peripheral, register)) = field.find(peripherals) else {
            return Err(format!(
                "has a field in `{name}`, which is not listed; add it to its peripheral's `registers`"
            ));
        };
        let peripheral = &peripherals[peripheral];
        require!(
            peripheral.model.is_none() && peripheral.registers[register].counts_every.is_none(),
            "has a field in `{name}`, which can change by itself; name a register with no `model` or `counts_every`"
        );
    }
    let (given, needed) = (clock.divisors.len(), 1 << bits);
    require!(given == needed, "has {given} `divisors`; give {needed}, one for each value of its `fields`");
    let is_divisor = |divisor| (1..=MAX_DIVISOR).contains(divisor);
    require!(clock.divisors.iter().all(is_divisor), "must have `divisors` from 1 to {MAX_DIVISOR}");
    Ok(())
}

fn validate_register(register: &ListedRegister, peripheral: &Peripheral) -> Result<(), String> {
    require!(register.name.as_deref().is_none_or(is_name), "{NAME_RULE}");
    require!(register.offset.is_multiple_of(4), "is not at a multiple of 4; list the word that holds it");
    require!(u64::from(register.offset) < peripheral.bytes(), "lies past its end; raise `bytes`");
    require!(register.ones.unwrap_or(0) & register.zeros.unwrap_or(0) == 0, "has a bit in both `ones` and `zeros`");
    require!(register.counts_every != Some(0), "must have `counts_every` above 0");
    require!(register.follows().len() <= MAX_FOLLOWS, "may `follow` at most {MAX_FOLLOWS} fields");
    for name in register.follows().iter().filter_map(|follow| follow.register.as_ref()) {
        let is_listed = peripheral.register_named(name).is_some();
        require!(is_listed, "follows `{}`, which is not among its `registers`; list it", shortened(name, 64));
    }
    Ok(())
}
