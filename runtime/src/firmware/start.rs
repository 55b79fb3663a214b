//! Programs a device, and brings it out of reset.

use std::ops::Range;

use microrig_sim::support::Random;
use microrig_sim::{Arch, Boot, Device, Permission, RegionKind, Register, Simulator};

use super::{Firmware, rtos};
use crate::{Error, Section};

/// The names that linker scripts give to the end of the variables.
const ENDS_OF_VARIABLES: [&str; 4] = ["__bss_end__", "_ebss", "__bss_end", "_end"];
/// How much of each end of a RAM gets garbage. A generic board's is too large to fill, and programs use its ends.
const GARBAGE_BYTES: u64 = 16 << 20;

impl Firmware {
    /// Gives the memory between the variables and the top of the stack.
    pub(super) fn start(
        &self,
        device: &mut Simulator,
        ram_seed: Option<u64>,
        delivers_faults: bool,
    ) -> Result<Range<u64>, Error> {
        if let Some(seed) = ram_seed {
            self.fill_ram(device, seed)?;
        }
        for load in &self.executable.loads {
            let mut parts = self.map.parts(load.stored_at, self.executable.contents(load));
            parts.try_for_each(|(address, bytes)| device.write(address, bytes))?;
        }
        if self.board().is_generic() {
            self.follow_link_map(device)?;
        }
        device.reset();
        let target = self.board().target();
        let ram = self.board().ram().range();
        let (stack_top, start) = match self.vectors {
            Some(table) => (table.stack_top, table.reset),
            None if target.arch() == Arch::Arm => {
                // No start-up code of the program's own runs, so this does what a debugger's loader would.
                device.prepare_call()?;
                (ram.end & !7, self.executable.entry & !1)
            }
            None => (ram.end & !15, self.executable.entry),
        };
        device.set_register(Register::General(target.stack_pointer()), stack_top)?;
        device.set_register(
            Register::General(target.link_register()),
            device.return_address() | u64::from(target.arch() == Arch::Arm),
        )?;
        device.set_register(Register::Pc, start)?;

        let free_memory = self.stack_floor(stack_top)..stack_top;
        // Without a vector table the program is likely to set its own stack pointer, to somewhere unknown.
        if self.vectors.is_some() {
            device.watch_stack(free_memory.clone());
        }
        let vector_table = self.vectors.map_or(0, |table| table.address);
        device.boot(&Boot { vector_table, delivers_faults, tasks: rtos::task_layout(&self.image) })?;
        Ok(free_memory)
    }

    fn fill_ram(&self, device: &mut Simulator, seed: u64) -> Result<(), Error> {
        for region in self.board().storage().filter(|region| region.kind == RegionKind::Ram || region.writable) {
            let Range { start, end } = region.range();
            let low_end = end.min(start + GARBAGE_BYTES);
            let mut random = Random::keyed(&[seed, start]);
            for part in [start..low_end, low_end.max(end.saturating_sub(GARBAGE_BYTES))..end] {
                let bytes = (part.end - part.start) as usize;
                let words = Vec::from_iter((0..bytes.div_ceil(8)).map(|_| random.bits().to_le_bytes()));
                device.write(part.start, &words.as_flattened()[..bytes])?;
            }
        }
        Ok(())
    }

    /// Has a generic board's memory behave as the program was linked to expect.
    fn follow_link_map(&self, device: &mut Simulator) -> Result<(), Error> {
        let flash = self.board().flash().range();
        if self.executable.is_raw {
            // Nothing tells its code from its variables, which follow the code if it has no linker script of its own.
            if self.vectors.is_none() {
                device.protect(flash, Permission::All)?;
            }
            return Ok(());
        }
        let (variables, fixed): (Vec<_>, Vec<_>) =
            self.executable.loads.iter().partition(|load| load.holds_variables());
        // A toolchain's default script puts variables, and then the heap, straight after the code.
        let starts = variables.iter().map(|load| load.address);
        if let Some(first) = starts.clone().min()
            && starts.clone().all(|start| start < flash.end)
        {
            device.protect(first.max(flash.start)..flash.end, Permission::All)?;
        }
        // Code that start-up copies to RAM must stay writable.
        for load in fixed.iter().filter(|load| load.range() == load.stored_range()) {
            device.protect(load.range(), Permission::ReadExecute)?;
        }
        Ok(())
    }

    /// The lowest address that the stack may grow to: the end of the variables below it, or else the start of its RAM.
    fn stack_floor(&self, top: u64) -> u64 {
        let ram_before = |address: u64| {
            let (region, addresses) = self.map.holder(address.checked_sub(1)?)?;
            (region.kind == RegionKind::Ram).then_some(addresses.start)
        };
        let own = top.checked_sub(1).and_then(|last| self.map.holder(last));
        let start = own.map_or(self.board().ram().start, |(_, addresses)| addresses.start);
        // A stack may grow on into a RAM that lies next to its own.
        let bottom = std::iter::successors(Some(start), |start| ram_before(*start)).last().unwrap_or(start);
        let is_below = |end: &u64| (bottom..top).contains(end);
        let symbols = ENDS_OF_VARIABLES.iter().filter_map(|name| self.image.global(name)).map(|name| name.address);
        let sections = self.executable.loads.iter().filter(|load| load.holds_variables() && !load.is_reserve);
        let last_section = sections.map(|load| load.range().end).filter(is_below).max();
        symbols.filter(is_below).min().or(last_section).unwrap_or(bottom)
    }

    /// How much of the main stack's peak lies in a section that is set aside for it, and so is counted already.
    pub(super) fn stack_within_sections(&self, peak: u64) -> u64 {
        let Some(table) = self.vectors else { return 0 };
        let mut sections = self.executable.loads.iter().filter(|load| load.section == Section::Bss);
        let own = sections.find(|load| load.range().contains(&(table.stack_top - 1)));
        own.map_or(0, |load| peak.min(table.stack_top - load.address))
    }
}
