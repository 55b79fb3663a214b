//! The predictor of a session. Its objects refer to each other as the real ones promise to, so whatever it has
//! dropped must be gone from the host and the device too.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use microrig_runtime::{Progress, Section, SectionBytes};
use microrig_sim::FaultKind;

use super::{Kernel, PROGRAM_SECTIONS, Setup};

/// Every tensor and workspace block starts at a multiple of this.
pub const ALIGNMENT: u64 = 8;

/// A way for an operation not to succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Closed,
    Unloaded,
    Foreign,
    Usage,
    NoRoom(Section),
    /// With the call's place in its batch.
    Fault(FaultKind, Option<usize>),
    /// An error that is never predicted.
    Other(String),
}

pub struct Device {
    pub setup: Setup,
    pub program_sizes: SectionBytes,
    /// The real device holds the only other reference to this, which shows whether it is still on the host.
    pub witness: Progress,
    pub is_closed: Cell<bool>,
    tensors: RefCell<Vec<Weak<Tensor>>>,
    modules: RefCell<Vec<Weak<Module>>>,
}

pub struct Tensor {
    pub device: Rc<Device>,
    /// Its place in the heap.
    block: Range<u64>,
    pub bytes: RefCell<Vec<u8>>,
}

pub struct Module {
    pub device: Rc<Device>,
    pub variant: bool,
    pub is_loaded: Cell<bool>,
    /// How often `count` has run.
    pub calls: Cell<i32>,
}

#[derive(Clone)]
pub struct Function {
    pub module: Rc<Module>,
    pub kernel: Kernel,
}

pub struct Call {
    pub function: Function,
    pub tensors: Vec<Rc<Tensor>>,
    pub number: i32,
}

pub struct Batch {
    pub device: Rc<Device>,
    pub calls: Vec<Call>,
}

fn still_alive<T>(all: &RefCell<Vec<Weak<T>>>) -> Vec<Rc<T>> {
    all.borrow().iter().filter_map(Weak::upgrade).collect()
}

impl Device {
    pub fn new(setup: Setup, program_sizes: SectionBytes) -> Rc<Self> {
        let (is_closed, tensors, modules) = Default::default();
        Rc::new(Self { setup, program_sizes, witness: Arc::new(|_| true), is_closed, tensors, modules })
    }

    pub fn open(&self) -> Result<(), Refusal> {
        if self.is_closed.get() { Err(Refusal::Closed) } else { Ok(()) }
    }

    pub fn fullest(&self) -> Section {
        PROGRAM_SECTIONS[usize::from(self.setup.fullest) % PROGRAM_SECTIONS.len()]
    }

    fn loaded(&self) -> u64 {
        still_alive(&self.modules).iter().filter(|module| module.is_loaded.get()).count() as u64
    }

    pub fn used(&self) -> Result<SectionBytes, Refusal> {
        self.open()?;
        let mut used = SectionBytes::default();
        for section in PROGRAM_SECTIONS {
            used[section] = self.loaded() * self.program_sizes[section];
        }
        used[Section::Heap] =
            still_alive(&self.tensors).iter().map(|tensor| tensor.block.end - tensor.block.start).sum();
        Ok(used)
    }

    pub fn tensor(self: &Rc<Self>, bytes: Vec<u8>) -> Result<Rc<Tensor>, Refusal> {
        self.open()?;
        let size = bytes.len().max(1) as u64;
        let others = still_alive(&self.tensors);
        let is_free = |start: &u64| {
            let misses = |other: &Rc<Tensor>| other.block.end <= *start || start + size <= other.block.start;
            start + size <= self.setup.heap_bytes.into() && others.iter().all(misses)
        };
        let starts = others.iter().map(|other| other.block.end.next_multiple_of(ALIGNMENT)).chain([0]);
        let start = starts.filter(is_free).min().ok_or(Refusal::NoRoom(Section::Heap))?;
        let tensor = Rc::new(Tensor { device: self.clone(), block: start..start + size, bytes: bytes.into() });
        self.tensors.borrow_mut().push(Rc::downgrade(&tensor));
        Ok(tensor)
    }

    pub fn load(self: &Rc<Self>, variant: bool) -> Result<Rc<Module>, Refusal> {
        self.open()?;
        if self.loaded() == u64::from(self.setup.programs) {
            return Err(Refusal::NoRoom(self.fullest()));
        }
        let module = Rc::new(Module { device: self.clone(), variant, is_loaded: true.into(), calls: 0.into() });
        self.modules.borrow_mut().push(Rc::downgrade(&module));
        Ok(module)
    }
}

impl Module {
    pub fn usable(&self) -> Result<(), Refusal> {
        self.device.open()?;
        if self.is_loaded.get() { Ok(()) } else { Err(Refusal::Unloaded) }
    }
}

impl Call {
    /// Whether a session takes this call.
    pub fn check(&self, device: &Rc<Device>) -> Result<(), Refusal> {
        let own = |other| if Rc::ptr_eq(other, device) { Ok(()) } else { Err(Refusal::Foreign) };
        own(&self.function.module.device)?;
        self.function.module.usable()?;
        self.tensors.iter().try_for_each(|tensor| own(&tensor.device))
    }
}

impl Batch {
    pub fn run(self) -> Result<Vec<i32>, Refusal> {
        self.device.open()?;
        self.calls.iter().try_for_each(|call| call.check(&self.device))?;
        let run = |(index, call): (usize, &Call)| match call.run() {
            Err(Refusal::Fault(kind, _)) => Err(Refusal::Fault(kind, Some(index))),
            other => other,
        };
        self.calls.iter().enumerate().map(run).collect()
    }
}
