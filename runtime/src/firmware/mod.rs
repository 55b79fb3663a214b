//! Runs a whole program from reset, with semihosting as its only link to the host.

mod host_files;
mod semihosting;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use microrig_sim::{Arch, Board, Counts, CpuFault, Device, FaultKind, Permission, Register, Simulator, Stop};

pub use self::semihosting::Host;
use self::semihosting::{Reply, Semihosting};
use crate::call::{limit_fault, run_in_slices};
use crate::elf::{self, Executable, Image};
use crate::heap_meter::HeapMeter;
use crate::instruments::Instruments;
use crate::layout::first_argument_register;
use crate::{Error, Fault, ProfileLine, Section, SectionBytes, files, symbol};

/// The names that linker scripts give to the end of the variables.
const ENDS_OF_VARIABLES: [&str; 4] = ["__bss_end__", "_ebss", "__bss_end", "_end"];

/// A linked program, ready to run on a board.
pub struct Firmware {
    executable: Arc<Executable>,
    image: Image,
    board: Board,
}

/// How a program ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct FirmwareExit {
    /// Its exit code, or the fault that stopped it.
    pub status: Result<i32, Box<Fault>>,
    /// The work that it did.
    pub counts: Counts,
    /// The size of its sections, and the peaks of its stack and of its heap.
    pub sections: SectionBytes,
}

impl Firmware {
    /// Reads a program. A generic board gains memory wherever it is linked; a real part must have it.
    pub fn load(path: impl AsRef<Path>, board: &Board) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let executable = Arc::new(Executable::read(&name, files::read(path)?.into(), board.target())?);
        Ok(Self { board: executable.board_for(board)?, image: executable.image(board.target()), executable })
    }

    /// The board that a device for [`Self::run`] must have.
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Whether it lacks the symbols by which its heap is measured.
    #[doc(hidden)]
    pub fn is_stripped(&self) -> bool {
        !self.image.has_global_functions()
    }

    /// Runs the program on a fresh simulator, or a device with one behind it, until it exits or faults.
    pub fn run(&self, device: &mut dyn Device, host: Host) -> Result<FirmwareExit, Error> {
        let free_memory = self.boot(simulator(device)?)?;
        let mut heap_meter = HeapMeter::start(device, &self.image);
        let status = self.run_to_end(device, &mut heap_meter, host, free_memory);
        let mut sections = self.executable.sizes;
        sections[Section::Heap] = heap_meter.peak_bytes();
        sections[Section::Stack] = simulator(device)?.peak_stack_bytes();
        heap_meter.end(device);
        Ok(FirmwareExit { status: status?, counts: simulator(device)?.counts(), sections })
    }

    /// Gives the exit code, or the fault.
    fn run_to_end(
        &self,
        device: &mut dyn Device,
        heap_meter: &mut HeapMeter,
        host: Host,
        free_memory: Range<u64>,
    ) -> Result<Result<i32, Box<Fault>>, Error> {
        let limit = host.max_instructions;
        let progress = host.progress.clone();
        let mut semihosting = Semihosting::new(host, &self.executable.name, free_memory)?;
        loop {
            let stop = run_in_slices(device, heap_meter, limit, progress.as_ref())?;
            let pc = device.register(Register::Pc)?;
            let cause = match stop {
                Stop::Fault(fault) => fault,
                Stop::Limit => limit_fault(pc, limit),
                Stop::Returned if self.vector_table().is_some() => CpuFault::new(
                    FaultKind::UnmappedAccess,
                    pc,
                    "the reset handler returned, and has nowhere to return to; end the program with exit()",
                ),
                Stop::Returned => {
                    let result = Register::General(first_argument_register(self.board.target()));
                    return Ok(Ok(device.register(result)? as i32));
                }
                _ => match semihosting.serve(simulator(device)?)? {
                    Reply::Resume => continue,
                    Reply::Exit(code) => return Ok(Ok(code)),
                    Reply::Unusable(problem) => return Err(Error::file(&self.executable.name, problem)),
                    Reply::Fault(kind, message) => CpuFault::new(kind, pc, message),
                },
            };
            return Ok(Err(Box::new(self.name_fault(device, cause, pc))));
        }
    }

    fn name_fault(&self, device: &mut dyn Device, cause: CpuFault, pc: u64) -> Fault {
        let address = cause.access.map(|access| access.address);
        let mut fault = Fault { pc: Some(pc), address, ..Fault::new(cause.kind, cause.message) };
        if fault.kind != FaultKind::UnmappedAccess {
            let variable = address.and_then(|address| self.image.name_at(address));
            fault.buffer = variable.map(|variable| symbol::readable(&variable.name));
        }
        elf::locate_fault(&mut fault, &[&self.image], device);
        fault.quote_source(files::read_source);
        fault
    }

    /// The work of a run by function and source line, the costliest first.
    pub fn take_profile(&self, device: &mut dyn Device) -> Result<Vec<ProfileLine>, Error> {
        Ok(elf::profile(&[&self.image], &simulator(device)?.take_profile()))
    }

    /// Programs the device and sets its registers. Gives the memory between the variables and the top of the stack.
    fn boot(&self, device: &mut Simulator) -> Result<Range<u64>, Error> {
        let target = self.board.target();
        let loads = &self.executable.loads;
        loads.iter().try_for_each(|load| device.write(load.stored_at, self.executable.contents(load)))?;
        if self.board.is_generic() {
            self.follow_link_map(device)?;
        }
        device.reset();
        let ram = self.board.ram().range();
        let (stack_top, start) = match self.vector_table() {
            Some(vectors) => vectors,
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

        let region = self.board.region_at(stack_top - 1).map_or(ram, |region| region.range());
        let ends = ENDS_OF_VARIABLES.iter().filter_map(|name| self.image.global(name)).map(|name| name.address);
        let floor = ends.filter(|end| (region.start..stack_top).contains(end)).min().unwrap_or(region.start);
        // Without a vector table the program is likely to set its own stack pointer, to somewhere unknown.
        if self.vector_table().is_some() {
            device.watch_stack(floor..stack_top);
        }
        Ok(floor..stack_top)
    }

    /// Has a generic board's memory behave as the program was linked to expect.
    fn follow_link_map(&self, device: &mut Simulator) -> Result<(), Error> {
        let (variables, fixed): (Vec<_>, Vec<_>) =
            self.executable.loads.iter().partition(|load| matches!(load.section, Section::Data | Section::Bss));
        // A toolchain's default script puts variables, and then the heap, straight after the code.
        let flash = self.board.flash().range();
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

    /// The initial stack pointer and the reset handler, if the image begins with an Arm vector table.
    fn vector_table(&self) -> Option<(u64, u64)> {
        if self.board.target().arch() != Arch::Arm {
            return None;
        }
        let stored = self.executable.loads.iter().filter(|load| !load.stored_range().is_empty());
        let first = stored.min_by_key(|load| load.stored_at)?;
        let ([stack, reset], _) = self.executable.contents(first).as_chunks::<4>().0.split_first_chunk()?;
        let stack = u64::from(u32::from_le_bytes(*stack)) & !3;
        let reset = u64::from(u32::from_le_bytes(*reset));
        let is_code = self
            .executable
            .loads
            .iter()
            .any(|load| load.section == Section::Text && load.range().contains(&(reset & !1)));
        // A table whose stack is not in this board's RAM still counts: the first push then shows the mistake.
        (is_code && stack > 0 && (reset & 1 == 1 || reset == self.executable.entry & !1)).then_some((stack, reset & !1))
    }
}

fn simulator(device: &mut dyn Device) -> Result<&mut Simulator, Error> {
    device.simulator_for("whole programs run")
}
