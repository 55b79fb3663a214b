//! A session: one device, its eight sections, and the tensors and code on it.

mod abi;
mod batch;
mod call;
mod code;
mod cores;
mod demand;
mod edges;
mod fill;
mod imports;
mod memory;
mod placement;
mod preserved;
mod races;
mod schedule;
mod state;
mod structures;
mod tensor;
mod uninitialized;

use std::cell::{RefCell, RefMut};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use microrig_sim::{Board, Device, Engine, Simulator};

pub use self::abi::{Abi, Arg, Return};
pub use self::batch::Batch;
pub use self::code::{Function, LoadedModule};
pub(crate) use self::edges::Edge;
pub(crate) use self::fill::Fill;
use self::state::State;
pub use self::tensor::Tensor;
pub(crate) use self::{call::limit_fault, call::run_in_slices};
use crate::layout::ALIGNMENT;
use crate::{DEFAULT_MAX_INSTRUCTIONS, Error, ProfileLine, Program, Section, SectionBytes};

/// Told now and then how many more instructions have run. Returning `false` cancels the call.
pub type Progress = Arc<dyn Fn(u64) -> bool + Send + Sync>;

/// How closely a session watches the code that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sanitize {
    /// Only the sections' permissions and the stack's size.
    Off,
    /// Also the bounds of each tensor and workspace block, read-only inputs, use after free, leaks, races
    /// between cores, and the registers that a call must preserve.
    Bounds,
    /// Also outputs that are unwritten or depend on unwritten memory, found by making each call several times.
    #[default]
    Full,
}

/// The settings of a session that is not open yet.
#[derive(Clone)]
pub struct SessionBuilder {
    board: Board,
    sizes: [Option<u64>; 8],
    /// Addresses that linked programs need, which no section may use.
    reserved: Vec<Range<u64>>,
    /// Where a linked program's own heap begins.
    program_break: Option<u64>,
    engine: Engine,
    sanitize: Sanitize,
    max_instructions: u64,
    cores: u32,
    schedule: u64,
    progress: Option<Progress>,
    symbol_file: Option<PathBuf>,
}

impl SessionBuilder {
    /// Sets a section's size. Sections that have none set share what is left.
    pub fn section(mut self, section: Section, bytes: u64) -> Self {
        self.sizes[section as usize] = Some(bytes);
        self
    }

    /// Sizes text, rodata, data and bss for this one program. A linked program can be loaded only after this.
    pub fn fit(mut self, program: &Program) -> Result<Self, Error> {
        self.board = program.board_for(&self.board)?;
        self.reserved = program.fixed_ranges();
        self.program_break = program.program_break();
        for section in Section::PROGRAM {
            let bytes =
                program.block(section).map_or(0, |(bytes, alignment)| bytes + alignment.saturating_sub(ALIGNMENT));
            self = self.section(section, bytes);
        }
        Ok(self)
    }

    /// Sets how closely calls are watched. A device other than the simulator is not watched at all.
    pub fn sanitize(self, sanitize: Sanitize) -> Self {
        Self { sanitize, ..self }
    }

    /// Chooses how the simulator that [`Self::open`] makes runs code. Every engine gives the same results.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// Sets the instruction limit of each call.
    pub fn max_instructions(self, max_instructions: u64) -> Self {
        Self { max_instructions, ..self }
    }

    /// Makes every call run its function on this many cores at once, with the same arguments, until all have
    /// returned. They share the stack section equally, and the instruction limit. The result is core 0's.
    pub fn cores(self, cores: u32) -> Self {
        Self { cores, ..self }
    }

    /// Sets the seed of the order in which several cores take turns. Every call starts from it afresh.
    pub fn schedule(self, schedule: u64) -> Self {
        Self { schedule, ..self }
    }

    /// Reports the progress of long calls.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Has each program written to this path as it is loaded, as an ELF file for a debugger.
    pub fn symbol_file(self, path: impl Into<PathBuf>) -> Self {
        Self { symbol_file: Some(path.into()), ..self }
    }

    /// The board that a device for [`Self::open_on`] must have.
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Opens the session on a new simulator.
    pub fn open(self) -> Result<Session, Error> {
        let device = Simulator::with_engine(&self.board, self.engine)?;
        self.open_on(Box::new(device))
    }

    /// Opens the session on any device.
    pub fn open_on(self, device: Box<dyn Device>) -> Result<Session, Error> {
        Ok(Session(Rc::new(RefCell::new(Some(State::new(self, device)?)))))
    }
}

/// A handle to a device with code and data on it. Clones share it.
///
/// Tensors, modules and functions keep their session alive, and may be dropped in any order. A session and its
/// objects stay on one thread; each thread can have its own.
///
/// ```
/// use microrig_runtime::{Array, DType, Session};
///
/// let session = Session::open(&microrig_sim::Board::named("cortex-m4")?)?;
/// let values = Array::from_values(DType::Int8, &[3], [1, 2, 3])?;
/// let tensor = session.tensor_from("x", &values)?;
/// drop(session);
/// assert_eq!(tensor.read()?, values);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Session(Rc<RefCell<Option<State>>>);

impl Session {
    /// Opens a sanitized session on a simulator of this board, with the default section sizes.
    pub fn open(board: &Board) -> Result<Self, Error> {
        Self::builder(board).open()
    }

    /// The default settings for this board, to change before opening.
    pub fn builder(board: &Board) -> SessionBuilder {
        SessionBuilder {
            board: board.clone(),
            sizes: [None; 8],
            reserved: Vec::new(),
            program_break: None,
            engine: Engine::Auto,
            sanitize: Sanitize::default(),
            max_instructions: DEFAULT_MAX_INSTRUCTIONS,
            cores: 1,
            schedule: 0,
            progress: None,
            symbol_file: None,
        }
    }

    /// Frees the device now. Every object of this session then returns [`Error::Closed`].
    pub fn close(&self) {
        self.0.take();
    }

    fn state(&self) -> Result<RefMut<'_, State>, Error> {
        RefMut::filter_map(self.0.borrow_mut(), Option::as_mut).map_err(|_| Error::Closed)
    }

    fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// The size of each section.
    pub fn capacity(&self) -> Result<SectionBytes, Error> {
        Ok(self.state()?.memory.measure(|allocator| allocator.range().end - allocator.range().start))
    }

    /// The bytes allocated in each section now. Between calls there are none in args, workspace or stack.
    pub fn used(&self) -> Result<SectionBytes, Error> {
        Ok(self.state()?.memory.measure(crate::Allocator::used))
    }

    /// Whether tensors lie between guards.
    pub fn is_sanitized(&self) -> bool {
        self.state().is_ok_and(|state| state.memory.is_guarded())
    }

    /// How many cores run each call.
    pub fn cores(&self) -> Result<u32, Error> {
        Ok(self.state()?.settings.cores)
    }

    /// Whether the device counts instructions and cycles.
    pub fn is_counted(&self) -> bool {
        self.state().is_ok_and(|mut state| state.device.simulator().is_some())
    }

    /// The work of the last call by function and source line, the costliest first. It can be taken once, and is
    /// empty on a device that does not count.
    pub fn take_profile(&self) -> Result<Vec<ProfileLine>, Error> {
        let mut state = self.state()?;
        let samples = state.device.simulator().map(Simulator::take_profile).unwrap_or_default();
        Ok(crate::elf::profile(&state.images(), &samples))
    }
}
