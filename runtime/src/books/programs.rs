//! The programs on a device: loading them, finding things in them, and unloading them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use microrig_sim::Permission;

use super::Books;
use crate::elf::{Image, Import, Name};
use crate::heap_meter::HeapMeter;
use crate::instruments::Instruments;
use crate::{Error, Program, Section, SectionBytes, files};

/// A number that is never used again, so that a function of an unloaded program cannot pass for a later one's.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProgramId(u64);

pub(crate) struct Resident {
    pub image: Image,
    pub is_linked: bool,
    /// The constructors that are still to run, in their order.
    pub constructors: VecDeque<u64>,
    /// The workspace blocks that its constructors allocated, which live as long as it does.
    pub lasting_blocks: BTreeSet<u64>,
    /// The most of the workspace that its constructors used.
    pub workspace_bytes: u64,
    /// What it has taken of each section.
    allocations: Vec<(Section, u64)>,
}

#[derive(Default)]
pub(crate) struct Programs {
    residents: BTreeMap<ProgramId, Resident>,
    last: ProgramId,
}

impl Programs {
    pub fn get(&self, id: ProgramId) -> Result<&Resident, Error> {
        self.residents.get(&id).ok_or(Error::Unloaded)
    }

    pub fn get_mut(&mut self, id: ProgramId) -> Result<&mut Resident, Error> {
        self.residents.get_mut(&id).ok_or(Error::Unloaded)
    }

    pub fn images(&self) -> Vec<&Image> {
        self.residents.values().map(|resident| &resident.image).collect()
    }

    /// The import whose trap is at an address.
    pub fn import_at(&self, address: u64) -> Option<Import> {
        self.residents.values().find_map(|resident| resident.image.traps.get(&address).copied())
    }

    /// The function or variable that holds an address.
    pub fn name_at(&self, address: u64) -> Option<&Name> {
        self.residents.values().find_map(|resident| resident.image.name_at(address))
    }
}

impl Books {
    /// Relocates a program and writes it to the device, and to `symbol_file` for a debugger.
    pub fn load(&mut self, program: &Program, symbol_file: Option<&Path>) -> Result<ProgramId, Error> {
        if program.target() != self.target {
            return Err(Error::Usage(format!(
                "the code is built for a {}, and the board is a {}; build it for this board",
                program.target(),
                self.target
            )));
        }
        let fixed_ranges = program.fixed_ranges();
        let is_taken = |address: u64| self.programs.images().iter().any(|image| image.contains(address));
        if fixed_ranges.iter().any(|range| !self.reserved.contains(range) || is_taken(range.start)) {
            return Err(Error::Usage(
                "a linked program needs its own addresses: load it once, in a session opened with `fit`".into(),
            ));
        }
        let mut allocations = Vec::new();
        let image = match self.place(program, symbol_file, &mut allocations) {
            Ok(image) => image,
            Err(error) => {
                self.free_all(allocations);
                return Err(error);
            }
        };
        let resident = Resident {
            is_linked: !fixed_ranges.is_empty(),
            constructors: image.constructors.iter().copied().collect(),
            lasting_blocks: BTreeSet::new(),
            workspace_bytes: 0,
            image,
            allocations,
        };
        self.programs.last.0 += 1;
        self.programs.residents.insert(self.programs.last, resident);
        self.announce_programs()?;
        Ok(self.programs.last)
    }

    /// Allocates, relocates and writes a program. What it has taken is in `allocations` even if it fails.
    fn place(
        &mut self,
        program: &Program,
        symbol_file: Option<&Path>,
        allocations: &mut Vec<(Section, u64)>,
    ) -> Result<Image, Error> {
        let mut bases = SectionBytes::default();
        for section in Section::PROGRAM {
            if let Some((bytes, alignment)) = program.block(section) {
                bases[section] = self.memory.allocate(section, bytes, alignment)?;
                allocations.push((section, bases[section]));
            }
        }
        let (mut image, segments) = program.place(bases)?;
        if let Some(path) = symbol_file {
            files::write(path, &image.to_elf(&segments))?;
        }
        for segment in &segments {
            self.device.write(segment.address, &segment.bytes)?;
            self.device.set_permission(segment.range(), segment.section.permission())?;
        }
        if !program.fixed_ranges().is_empty() {
            self.heap_meter = HeapMeter::start(self.device.as_mut(), &image);
        }
        if program.program_break().is_some() && !self.program_heap.is_empty() {
            // As one of its variables, it is restored between the sanitizer's runs, and closed when it is unloaded.
            image.ranges.push((Section::Bss, self.program_heap.clone()));
            self.device.set_permission(self.program_heap.clone(), Permission::ReadWrite)?;
        }
        Ok(image)
    }

    pub fn unload(&mut self, id: ProgramId) -> Result<(), Error> {
        let resident = self.programs.residents.remove(&id).ok_or(Error::Unloaded)?;
        self.free_all(resident.allocations);
        if resident.is_linked {
            std::mem::take(&mut self.heap_meter).end(self.device.as_mut());
        }
        for address in resident.lasting_blocks {
            self.free_block(address)?;
        }
        for (_, range) in resident.image.ranges {
            self.device.set_permission(range, Permission::None)?;
        }
        self.announce_programs()
    }

    fn free_all(&mut self, allocations: Vec<(Section, u64)>) {
        for (section, address) in allocations {
            self.memory.free(section, address);
        }
    }

    /// Tells the device what it must know of the programs now loaded.
    fn announce_programs(&mut self) -> Result<(), Error> {
        let images = self.programs.images();
        let traps: Vec<_> = images.iter().flat_map(|image| image.traps.keys().copied()).collect();
        self.device.permit_word_wise_reads(images.iter().flat_map(|image| image.word_wise_code()).collect());
        Ok(self.device.expect_traps(&traps)?)
    }
}
