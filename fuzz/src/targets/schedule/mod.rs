//! The `schedule` target: programs for several cores, against a predictor of results, races and deadlocks.

mod generator;
mod oracle;
mod predictor;

use std::sync::LazyLock;
use std::time::Duration;

use arbitrary::Unstructured;
use microrig_runtime::{Linker, Program};
use microrig_sim::{Board, Core};
use serde::{Deserialize, Serialize};

use crate::support::seeds;
use crate::support::shrink::{shorter_lists, simpler_items, smaller_numbers};
use crate::support::trace::Trace;
use crate::{Error, Outcome, Target};

/// Fuzzes calls on several cores: the scheduler, barriers, and the race detector.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScheduleTarget;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    board: String,
    cores: u8,
    /// Two seeds, which must agree on all that does not race.
    schedules: [u64; 2],
    steps: Vec<Action>,
}

/// Numbers are brought into range when the script runs, so it stays valid as it shrinks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Access(Access),
    Delay {
        core: u8,
        passes: u16,
    },
    /// The core returns, and so misses the next barrier.
    Leave {
        core: u8,
    },
    Barrier,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Access {
    core: u8,
    kind: Kind,
    area: Area,
    offset: u16,
    bytes: u8,
}

/// In the order of seeds/cores.c.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Load,
    Store,
    AtomicAdd,
}

/// In the order of seeds/cores.c.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Area {
    Tensor,
    Variable,
    Workspace,
    /// An array of core 0's.
    Stack,
}

impl Area {
    const ALL: [Self; 4] = [Self::Tensor, Self::Variable, Self::Workspace, Self::Stack];

    /// The tensor has whole pages, which take the fast path, and part of one.
    fn bytes(self) -> usize {
        if self == Self::Tensor { 3 * 4096 + 24 } else { 24 }
    }
}

struct Platform {
    board: Board,
    program: Program,
}

impl Platform {
    fn has_atomics(&self) -> bool {
        matches!(self.board.target().core, Core::CortexM33 | Core::Rv32imafc)
    }
}

/// The built-in boards have neither atomics nor unaligned accesses, so two more are made here.
static PLATFORMS: LazyLock<Vec<Platform>> = LazyLock::new(|| {
    let made = |core: &str| {
        let text = format!(
            "format = 1\nname = '{core}-x4'\ncore = '{core}'\nfpu = 'single'\ncores = 4\nclock_hz = 1_000_000\nunaligned_access = true\n\
             memory = [{{ name = 'flash', kind = 'flash', start = 0x1000_0000, bytes = 0x1_0000 }}, \
             {{ name = 'ram', kind = 'ram', start = 0x2000_0000, bytes = 0x10_0000 }}]"
        );
        Board::from_toml(&text, core)
    };
    let boards = [Board::named("rp2040"), Board::named("rv32-cluster"), made("cortex-m33"), made("rv32imafc")];
    let platform = |(board, &(name, object)): (Result<Board, _>, &(&str, &[u8]))| {
        let board = board.expect("the boards are sound");
        let mut linker = Linker::new(board.target());
        linker.add(name, object).expect("each object suits its board");
        Platform { program: linker.finish().expect("it needs only imports"), board }
    };
    boards.into_iter().zip(seeds::CORES).map(platform).collect()
});

impl Script {
    fn platform(&self) -> Result<&'static Platform, Error> {
        let platform = PLATFORMS.iter().find(|platform| platform.board.name() == self.board);
        let platform =
            platform.ok_or_else(|| Error::Input(format!("the schedule target has no board `{}`", self.board)))?;
        platform.board.require_cores(self.cores.into()).map_err(microrig_runtime::Error::from)?;
        Ok(platform)
    }
}

impl Target for ScheduleTarget {
    type Case = Script;

    const BATCH: usize = 20;
    const BYTES: usize = 640;
    const PATIENCE: Duration = Duration::from_secs(20);

    fn generate(&self, _: &mut Unstructured, own: &mut Unstructured) -> arbitrary::Result<Script> {
        Ok(generator::script(own))
    }

    fn run(&self, cases: &[Script]) -> Result<Vec<Outcome>, Error> {
        let judge = |script: &Script| {
            script.platform().map(|platform| Trace::of(|trace| oracle::check(platform, script, trace)))
        };
        cases.iter().map(judge).collect()
    }

    fn simplifications(&self, script: &Script) -> Vec<Script> {
        let simpler = |step: &Action| match *step {
            Action::Delay { core, passes } => {
                smaller_numbers(passes.into(), 0).map(|passes| Action::Delay { core, passes: passes as u16 }).collect()
            }
            _ => Vec::new(),
        };
        let lists = shorter_lists(&script.steps).chain(simpler_items(&script.steps, simpler));
        let fewer_cores =
            smaller_numbers(script.cores.into(), 1).map(|cores| Script { cores: cores as u8, ..script.clone() });
        lists.map(|steps| Script { steps, ..script.clone() }).chain(fewer_cores).collect()
    }

    fn size(&self, script: &Script) -> (usize, &'static str) {
        (script.steps.len(), "step")
    }
}
