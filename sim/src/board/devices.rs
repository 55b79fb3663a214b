//! What a board says of its core's options and of its device registers.

use std::ops::Range;
use std::path::Path;

use super::clock::DividedClock;
use super::peripheral::{ModelKind, Peripheral};
use super::svd::Svd;
use super::{Alias, Arch, Board, BoardError, Core, RegionKind, overlap};
use crate::support::text::shortened;

/// The part of an Arm core's own registers that no board can describe. Makers put theirs in the rest.
pub(super) const ARM_CORE: Range<u64> = 0xE000_0000..0xE004_0000;

impl Board {
    /// The second addresses of its memory.
    #[doc(hidden)]
    pub fn aliases(&self) -> &[Alias] {
        &self.0.alias
    }

    /// How many external interrupts the NVIC has.
    pub(crate) fn interrupts(&self) -> u32 {
        self.0.interrupts.unwrap_or(self.most_interrupts())
    }

    pub(super) fn most_interrupts(&self) -> u32 {
        if self.target().is_armv6m() { 32 } else { 240 }
    }

    /// How many of the high bits of a priority exist.
    pub(crate) fn priority_bits(&self) -> u32 {
        self.0.priority_bits.unwrap_or(if self.target().is_armv6m() { 2 } else { 8 })
    }

    pub(crate) fn mpu_regions(&self) -> u32 {
        self.0.mpu_regions.unwrap_or(if self.0.core == Core::CortexM0 || !self.is_arm() { 0 } else { 8 })
    }

    /// Core cycles in a tick of SysTick's reference clock, if there is one.
    pub(crate) fn systick_divider(&self) -> Option<u64> {
        self.0.systick_divider
    }

    pub(crate) fn has_bit_band(&self) -> bool {
        self.0.bit_band.unwrap_or(false)
    }

    pub(crate) fn is_non_secure(&self) -> bool {
        self.0.non_secure.unwrap_or(false)
    }

    /// The sizes of the instruction cache and the data cache, or 0 for none.
    pub(crate) fn cache_bytes(&self) -> [u32; 2] {
        [self.0.instruction_cache_bytes, self.0.data_cache_bytes].map(|bytes| bytes.unwrap_or(0))
    }

    pub(super) fn is_arm(&self) -> bool {
        self.target().arch() == Arch::Arm
    }

    pub(crate) fn peripherals(&self) -> &[Peripheral] {
        &self.0.peripheral
    }

    /// The clocks that firmware divides. Each comes after the one that it is from.
    pub(crate) fn clocks(&self) -> &[DividedClock] {
        &self.0.divided_clock
    }

    /// The place in [`clocks`](Self::clocks) of the one with this name.
    pub(crate) fn clock_named(&self, name: &str) -> Option<usize> {
        self.clocks().iter().position(|clock| clock.name == name)
    }

    /// Whether any peripheral can be a console.
    #[doc(hidden)]
    pub fn has_uart(&self) -> bool {
        self.peripherals().iter().any(|peripheral| peripheral.model.is_some_and(ModelKind::is_uart))
    }

    /// Everywhere that a register may answer, with second addresses. The ranges are in no order, and may overlap.
    pub(crate) fn peripheral_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.peripherals().iter().flat_map(Peripheral::ranges).chain(self.0.svd_registers.ranges())
    }

    /// Whether a real part would have device registers here.
    pub(crate) fn is_peripheral(&self, address: u64) -> bool {
        match self.region_at(address) {
            Some(region) => region.kind == RegionKind::Peripheral,
            None if self.aliases().iter().any(|alias| alias.range().contains(&address)) => false,
            None => {
                self.is_arm() && matches!(address, 0x4000_0000..0x6000_0000 | 0xA000_0000..0xE010_0000)
                    || self.peripheral_at(address).is_some()
                    || self.svd_reset_value(address & !3).is_some()
            }
        }
    }

    /// The peripheral that holds this address, and the offset in it.
    fn peripheral_at(&self, address: u64) -> Option<(&Peripheral, u64)> {
        self.peripherals().iter().find_map(|peripheral| {
            let range = peripheral.ranges().find(|range| range.contains(&address))?;
            Some((peripheral, address - range.start))
        })
    }

    /// Such as `RCC.CR`, or `SPI1+0x8` if only the peripheral is known.
    pub(crate) fn register_name(&self, address: u64) -> Option<String> {
        let from_svd = |address| self.0.svd_registers.name_at(address).map(String::from);
        let Some((peripheral, offset)) = self.peripheral_at(address) else { return from_svd(address) };
        let listed = peripheral.registers.iter().find(|register| u64::from(register.offset) == offset & !3);
        let listed = listed.and_then(|register| Some(format!("{}.{}", peripheral.name, register.name.as_ref()?)));
        listed
            .or_else(|| from_svd(peripheral.start() + offset))
            .or_else(|| Some(format!("{}+{offset:#x}", peripheral.name)))
    }

    /// One line that says how to make a register of this address.
    pub(crate) fn lines_to_add(&self, address: u64) -> String {
        let (word, block) = (address & !3, address & !0x3ff);
        let is_free = |range: Range<u64>| {
            let mut taken = self.peripherals().iter().flat_map(Peripheral::ranges);
            self.obstacle(&range).is_none() && !taken.any(|other| overlap(&other, &range))
        };
        let entry = match self.peripheral_at(address) {
            Some((Peripheral { name, .. }, offset)) => {
                format!("{{ name = \"{name}\", registers = [{{ offset = {:#x}, reset = 0 }}] }}", offset & !3)
            }
            None if is_free(block..block.saturating_add(0x400)) => {
                format!("{{ name = \"P{block:08X}\", start = {block:#x}, plain = true }}")
            }
            None if is_free(word..word.saturating_add(4)) => {
                format!("{{ name = \"P{word:08X}\", start = {word:#x}, bytes = 4, plain = true }}")
            }
            None => return "no board file can put a register there, so leave the access out of this build".into(),
        };
        let has_our_peripherals = |built_in: Self| built_in.peripherals().len() == self.peripherals().len();
        if self.0.svd.is_none() && Self::named(self.name()).is_ok_and(has_our_peripherals) {
            let name = self.name();
            format!(
                "to make it hold what is written, use a board file with the lines `extends = \"{name}\"` and \
                 `peripheral = [{entry}]`"
            )
        } else {
            format!("to make it hold what is written, merge `peripheral = [{entry}]` into the board file")
        }
    }

    /// What forbids registers in this range, other than more registers.
    pub(super) fn obstacle(&self, range: &Range<u64>) -> Option<String> {
        if range.end > 1 << 32 {
            Some("ends past 0xffff_ffff".into())
        } else if self.is_arm() && overlap(range, &ARM_CORE) {
            Some("overlaps the core's own registers at 0xe000_0000".into())
        } else {
            self.storage()
                .find(|region| region.overlaps(range))
                .map(|region| format!("overlaps region `{}`", region.name))
        }
    }

    /// The SVD file that the board file names, until [`with_svd`](Self::with_svd) has been given its contents.
    #[doc(hidden)]
    pub fn svd_file(&self) -> Option<&Path> {
        self.0.resolved_svd.as_deref().or(self.0.svd.as_deref().map(Path::new)).filter(|_| !self.0.has_read_svd)
    }

    /// The same board with the registers of an SVD file. `origin` names it in errors.
    #[doc(hidden)]
    pub fn with_svd(&self, bytes: &[u8], origin: &str) -> Result<Self, BoardError> {
        let svd = Svd::parse(bytes).map_err(|problem| BoardError::Invalid { origin: origin.into(), problem })?;
        let mut board = self.clone();
        let own = board.edit();
        (own.svd_registers, own.has_read_svd) = (svd, true);
        board.drop_hidden_svd_registers();
        Ok(board)
    }

    /// Makers' files also list the core's registers, and words that are memory here.
    pub(super) fn drop_hidden_svd_registers(&mut self) {
        let is_aliased = |range: &Range<u64>| self.aliases().iter().any(|alias| overlap(&alias.range(), range));
        let visible = self.0.svd_registers.filtered(|range| self.obstacle(range).is_none() && !is_aliased(range));
        self.edit().svd_registers = visible;
    }

    /// What the SVD file says that the word at this address holds after a reset.
    pub(crate) fn svd_reset_value(&self, address: u64) -> Option<u32> {
        self.0.svd_registers.reset_value(address)
    }

    /// The same board with one of its options set to `0` or `1`.
    #[doc(hidden)]
    pub fn with_option(&self, name: &str, value: &str) -> Result<Self, BoardError> {
        let invalid = |problem| BoardError::Invalid { origin: self.name().into(), problem };
        let Some(option) = self.0.option.iter().find(|option| option.name.eq_ignore_ascii_case(name)) else {
            let known: Vec<_> = self.0.option.iter().map(|option| option.name.as_str()).collect();
            let remedy = if known.is_empty() {
                "it has none, so leave that out".into()
            } else {
                format!("use {}", known.join(" or "))
            };
            return Err(invalid(format!("this board has no option `{}`; {remedy}", shortened(name, 40))));
        };
        let bit = match value {
            "0" => 0,
            "1" => 1,
            _ => {
                let value = shortened(value, 40);
                return Err(invalid(format!("option `{}` cannot be `{value}`; give 0 or 1", option.name)));
            }
        };
        let (peripheral, register) = option.find(self.peripherals()).expect("a valid board's options have registers");
        let mut board = self.clone();
        let reset = board.edit().peripheral.to_mut()[peripheral].registers[register].reset.get_or_insert(0);
        *reset = *reset & !(1 << option.bit) | bit << option.bit;
        Ok(board)
    }
}
