//! The `session` target: scripts over several real sessions, against a predictor of every result.

mod generator;
mod kernel;
mod oracle;
mod predictor;

use std::sync::LazyLock;
use std::time::Duration;

use arbitrary::Unstructured;
use microrig_runtime::{Linker, Program, Section};
use microrig_sim::{Arch, Board};
use serde::{Deserialize, Serialize};

use crate::support::elf::{self, Binding, Kind, Object, Part};
use crate::support::seeds;
use crate::support::shrink::shorter_lists;
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// A function of seeds/kernels.c.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kernel {
    Count,
    Add,
    Bump,
    Reverse,
    PackedSum,
    Scalars,
    Overrun,
    WriteInput,
    WriteConstant,
    Leak,
    DoubleFree,
    UseAfterFree,
    Spin,
    Recurse,
}

/// What the `session` target varies.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionSettings {
    /// The names of the built-in boards to use; if there are none, all of them.
    pub boards: Vec<String>,
    /// Whether some of the sessions have the sanitizer on.
    pub sanitize: bool,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self { boards: Vec::new(), sanitize: true }
    }
}

/// Fuzzes sessions and the lifetimes of their objects.
#[derive(Clone, Debug, Default)]
pub struct SessionTarget(SessionSettings);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    steps: Vec<Action>,
    /// Decides the order in which the handles that are left at the end are dropped.
    drop_order: u8,
}

/// A handle is picked by a number modulo how many of its kind there are. A step that lacks one does nothing, so a
/// script stays valid when steps are removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Open(Setup),
    Close {
        session: u8,
    },
    /// With no `contents`, the tensor must hold zeros.
    Tensor {
        session: u8,
        bytes: u16,
        contents: Option<u8>,
    },
    Write {
        tensor: u8,
        contents: u8,
        has_wrong_shape: bool,
    },
    Load {
        session: u8,
        variant: bool,
    },
    Unload {
        module: u8,
    },
    LookUp {
        module: u8,
        kernel: Kernel,
    },
    Call(Call),
    Batch {
        session: u8,
    },
    Push {
        batch: u8,
        call: Call,
    },
    Run {
        batch: u8,
    },
    Clone(Handle, u8),
    Drop(Handle, u8),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Handle {
    Session,
    Tensor,
    Module,
    Function,
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Watch {
    Off,
    Bounds,
    Full,
}

/// Sections are small, so that scripts run out of each.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Setup {
    board: String,
    sanitize: Watch,
    heap_bytes: u16,
    workspace_bytes: u16,
    has_room_for_packed_calls: bool,
    /// How many programs fit.
    programs: u8,
    /// Which of text, rodata, data and bss is the first to be full.
    fullest: u8,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Call {
    function: u8,
    tensors: [u8; 3],
    number: i32,
    /// Whether the handles may be of any session.
    mixes_sessions: bool,
}

const PROGRAM_SECTIONS: [Section; 4] = [Section::Text, Section::Rodata, Section::Data, Section::Bss];

/// A board, with two programs of one size that differ in what `variant` returns.
struct Platform {
    board: Board,
    programs: [Program; 2],
}

static PLATFORMS: LazyLock<Vec<Platform>> = LazyLock::new(|| {
    let link = |board: &Board, variant| {
        let target = board.target();
        let name = format!("{}.o", if target.arch() == Arch::Arm { "thumb" } else { target.core.name() });
        let (_, kernels) = seeds::CODE.iter().find(|(known, _)| *known == name).expect("each core has its kernels");
        let mut linker = Linker::new(target);
        linker.add(&name, *kernels)?.add("variant.o", variant_object(target, variant))?;
        linker.finish()
    };
    let programs = |board: &Board| [0, 1].map(|variant| link(board, variant).expect("the kernels link"));
    Board::of_first_release().into_iter().map(|board| Platform { programs: programs(&board), board }).collect()
});

/// An object with the one function that the kernels lack.
pub(crate) fn variant_object(target: microrig_sim::Target, variant: u8) -> Vec<u8> {
    let mut object = Object::new(target);
    let code = Part { kind: Kind::Text, alignment: 4, bytes: elf::returning(target, variant), relocations: Vec::new() };
    object.define("variant", Binding::Global, 0, code);
    object.write()
}

fn platform(board: &str) -> Result<&'static Platform, Error> {
    PLATFORMS.iter().find(|platform| platform.board.name().eq_ignore_ascii_case(board)).ok_or_else(|| {
        Error::Input(format!("`{board}` is not a built-in board; the session target takes those in `microrig boards`"))
    })
}

impl SessionTarget {
    /// Fails if a board is not built in.
    pub fn new(settings: SessionSettings) -> Result<Self, Error> {
        settings.boards.iter().try_for_each(|board| platform(board).map(drop))?;
        Ok(Self(settings))
    }
}

impl Target for SessionTarget {
    type Case = Script;

    const BATCH: usize = 20;
    const BYTES: usize = 768;
    const PATIENCE: Duration = Duration::from_secs(20);

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Script> {
        generator::script(&self.0, own)
    }

    fn run(&self, cases: &[Script]) -> Result<Vec<Outcome>, Error> {
        for step in cases.iter().flat_map(|script| &script.steps) {
            if let Action::Open(setup) = step {
                platform(&setup.board)?;
            }
        }
        Ok(cases.iter().map(|script| Trace::of(|trace| oracle::check(script, trace))).collect())
    }

    fn simplifications(&self, script: &Script) -> Vec<Script> {
        shorter_lists(&script.steps).map(|steps| Script { steps, ..*script }).collect()
    }

    fn size(&self, script: &Script) -> (usize, &'static str) {
        (script.steps.len(), "step")
    }
}
