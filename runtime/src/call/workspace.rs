//! The blocks that guest code allocates during one call, and the faults of misusing them.
//!
//! Every live block of the workspace section belongs either to the call, which frees it at the end, or to a program
//! whose constructor allocated it.

use std::collections::BTreeMap;

use microrig_sim::FaultKind;
use microrig_sim::support::counted;

use super::Fill;
use super::faults::{located, name_race};
use super::workspace_peak::WorkspacePeak;
use crate::books::{Books, Home, ProgramId};
use crate::elf::call_before;
use crate::instruments::Instruments;
use crate::layout::ALIGNMENT;
use crate::{CallError, Error, Fault, Section};

/// Who asks for a block.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub core: u32,
    pub return_address: u64,
}

struct Allocation {
    /// Its place among the call's requests, from 1.
    number: usize,
    caller: Caller,
}

pub(crate) struct Workspace {
    program: ProgramId,
    /// By address.
    live: BTreeMap<u64, Allocation>,
    requests: usize,
    /// How much of the section this run has reached.
    pub peak_bytes: u64,
    /// The same for the worst order of several cores' turns.
    pub worst_peak: WorkspacePeak,
    /// The size of a request that found no room.
    pub refused: Option<u64>,
}

impl Workspace {
    pub(super) fn new(program: ProgramId) -> Self {
        let worst_peak = WorkspacePeak::default();
        Self { program, live: BTreeMap::new(), requests: 0, peak_bytes: 0, worst_peak, refused: None }
    }

    /// Gives the block's address, or a null pointer if there is no room.
    pub(super) fn allocate(
        &mut self,
        books: &mut Books,
        caller: Caller,
        bytes: u64,
        alignment: u64,
        fill: Option<Fill>,
    ) -> Result<u64, Error> {
        self.requests += 1;
        let name = format!("workspace block {}", self.requests);
        let home = Home::Section(Section::Workspace);
        let address = match books.allocate_block(name, home, bytes, alignment.max(ALIGNMENT)) {
            Err(Error::OutOfMemory { .. }) => {
                self.refused = Some(bytes);
                return Ok(0);
            }
            address => address?,
        };
        self.live.insert(address, Allocation { number: self.requests, caller });
        self.worst_peak.take(caller.core, bytes);
        let place = books.memory.block(address).expect("it has just been allocated").place;
        let section = books.memory.section(Section::Workspace).range();
        self.peak_bytes = self.peak_bytes.max(place + bytes.max(1) - section.start);
        if let Some(fill) = fill {
            fill.write(books.device.as_mut(), address..address + bytes)?;
        }
        Ok(address)
    }

    /// The size of a live block. Any other address is a fault, in which `use_of_it` is such as "freed".
    pub(super) fn size_of(&self, books: &Books, address: u64, use_of_it: &str) -> Result<u64, CallError> {
        let is_live =
            self.live.contains_key(&address) || books.programs.get(self.program)?.lasting_blocks.contains(&address);
        let block = books.memory.block(address);
        let message = match block {
            Some(block) if is_live => return Ok(block.bytes()),
            Some(block) if block.is_freed && use_of_it == "freed" => {
                format!("{} is freed a second time", block.describe())
            }
            Some(block) if block.is_freed => format!("{} is {use_of_it} after it was freed", block.describe()),
            Some(block) => format!("{} is {use_of_it}, but is not a workspace block", block.describe()),
            None => format!("{address:#x} is {use_of_it}, but is not a live workspace block"),
        };
        let buffer = block.map(|block| block.name.clone());
        Err(Fault { address: Some(address), buffer, ..Fault::new(FaultKind::DoubleFree, message) }.into())
    }

    pub(super) fn free(&mut self, books: &mut Books, caller: Caller, address: u64) -> Result<(), CallError> {
        if address == 0 {
            return Ok(());
        }
        let bytes = self.size_of(books, address, "freed")?;
        // A constructor's block stays, since the sanitizer may make this call again from the same memory.
        if !self.live.contains_key(&address) {
            return Ok(());
        }
        if books.stacks.len() > 1 {
            // Another core that has used the block since the last barrier might yet be using it.
            let simulator = books.device.simulator_for("several cores run")?;
            if let Some(race) = simulator.race_on_free(address..address + bytes, "freeing of the block") {
                return Err(name_race(books, race).into());
            }
        }
        self.live.remove(&address);
        self.worst_peak.free(caller.core, bytes);
        Ok(books.free_block(address)?)
    }

    /// Under the sanitizer, the fault for the first block that the call has left allocated.
    pub(super) fn leak(&self, books: &mut Books, cores: u32) -> Option<Fault> {
        if !books.memory.is_guarded() {
            return None;
        }
        let (&address, Allocation { caller, .. }) = self.live.iter().min_by_key(|(_, allocation)| allocation.number)?;
        let block = books.memory.block(address)?;
        let mut message = format!("{} is allocated here and never freed", block.describe());
        if self.live.len() > 1 {
            message += &format!("; the call leaks {} in all", counted(self.live.len() as u64, "block"));
        }
        let fault = Fault {
            address: Some(address),
            buffer: Some(block.name.clone()),
            core: if cores > 1 { Some(caller.core) } else { None },
            ..Fault::new(FaultKind::WorkspaceLeak, message)
        };
        let Some(call) = call_before(books.device.as_mut(), caller.return_address) else { return Some(fault) };
        // The registers are those of the return, so only the allocation's own frame is known.
        let mut fault = located(books, fault, call.address);
        fault.backtrace.truncate(fault.backtrace.iter().position(|frame| !frame.inlined).map_or(0, |outer| outer + 1));
        Some(Fault { instruction: None, ..fault })
    }

    /// Lets the live blocks last as long as the program, at the end of one of its constructors.
    pub(super) fn hand_over_to_program(&mut self, books: &mut Books) -> Result<(), Error> {
        let resident = books.programs.get_mut(self.program)?;
        resident.lasting_blocks.extend(std::mem::take(&mut self.live).into_keys());
        resident.workspace_bytes = resident.workspace_bytes.max(self.peak_bytes);
        Ok(())
    }

    /// Frees whatever the call has left.
    pub(super) fn release(self, books: &mut Books) -> Result<(), Error> {
        self.live.into_keys().try_for_each(|address| books.free_block(address))
    }
}
