//! Finds an Arm program's vector table.

use microrig_sim::Arch;

use crate::elf::{Executable, MemoryMap};

#[derive(Clone, Copy)]
pub(super) struct VectorTable {
    pub address: u64,
    /// Never 0.
    pub stack_top: u64,
    pub reset: u64,
}

impl VectorTable {
    /// The one at the start of flash, where a real part looks, or else at the program's lowest stored bytes.
    pub fn find(executable: &Executable, map: &MemoryMap) -> Option<Self> {
        let board = &map.board;
        if board.target().arch() != Arch::Arm {
            return None;
        }
        let stored = executable.loads.iter().map(|load| load.stored_range()).filter(|range| !range.is_empty());
        let starts = stored.map(|range| range.start);
        let in_flash = starts.clone().find(|start| map.home(*start) == board.flash().start);
        // A generic board's flash may begin in the middle of a program.
        let places = if board.is_generic() { [starts.min(), in_flash] } else { [in_flash, starts.min()] };
        places.into_iter().flatten().find_map(|address| Self::at(address, executable, map))
    }

    fn at(address: u64, executable: &Executable, map: &MemoryMap) -> Option<Self> {
        let mut loads = executable.loads.iter();
        let load = loads.find(|load| load.stored_at == address && !load.stored_range().is_empty())?;
        let ([stack, reset], _) = executable.contents(load).as_chunks::<4>().0.split_first_chunk()?;
        let stack_top = u64::from(u32::from_le_bytes(*stack)) & !3;
        let reset = u64::from(u32::from_le_bytes(*reset));
        let is_handler = reset & 1 == 1 || reset == executable.entry & !1 && !executable.is_raw;
        // A table whose stack is not in this board's RAM still counts: the first push then shows the mistake.
        let is_table = is_handler && stack_top > 0 && executable.has_code_at(map, reset & !1);
        is_table.then_some(Self { address, stack_top, reset: reset & !1 })
    }
}
