//! How the graphs of one batch are built and run: the board and its cores, the compiler and its flags.

use microrig_compiler::graph::Graph;
use microrig_compiler::plan::Pool;
use microrig_compiler::{Error as CompileError, Optimize, Options, Sources, Toolchain, ToolchainOptions, generate};
use microrig_sim::Board;
use microrig_sim::support::Random;
use serde::{Deserialize, Serialize};

use super::GraphSettings;
use crate::support::dice::Dice;

/// Stands for the GNU cross compiler of whichever board is chosen.
const GCC: &str = "gcc";
pub(super) const CLANG: &str = "clang";
const LEVELS: &[&str] = &["-O2", "-Os", "-O1", "-O0", "-O3", "-Og"];
/// The commonest counts come up more often.
const CORES: &[u32] = &[2, 2, 3, 3, 4, 5, 6, 7, 8, 8, 1];
/// Options that firmware is often built with, and that both compilers know.
const OPTIONS: &[&str] = &[
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-inline",
    "-fno-omit-frame-pointer",
    "-fno-strict-aliasing",
    "-fsigned-char",
    "-fshort-enums",
    "-fwrapv",
    "-std=c11",
    // The plain C beside each tuned path.
    "-DMR_PORTABLE",
];

/// Options that make the compiler add to, or change, how each function starts and ends. A batch has at most one.
const INSTRUMENTATION: &[&str] =
    &["-fstack-protector-all", "-fstack-protector-strong", "-finstrument-functions", "-fno-optimize-sibling-calls"];

fn is_ours(flag: &str) -> bool {
    [LEVELS, OPTIONS, INSTRUMENTATION].iter().any(|flags| flags.contains(&flag))
}

/// A compiler with its flags as one line, unless a campaign could have chosen all of them by itself.
pub(super) fn foreign_command(compiler: Option<&str>, flags: &[String]) -> Option<String> {
    let compiler = compiler.unwrap_or(GCC);
    let is_known = [GCC, CLANG].contains(&compiler) && flags.iter().all(|flag| is_ours(flag));
    (!is_known).then(|| [&[compiler.into()], flags].concat().join(" "))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Configuration {
    pub board: Board,
    pub compiler: String,
    pub flags: Vec<String>,
    pub sanitize: bool,
    #[serde(default)]
    pub keep_inputs: bool,
    /// The capacity of each pool beside the arena.
    #[serde(default)]
    pub pools: Vec<u64>,
    #[serde(default)]
    pub no_fuse: bool,
    #[serde(default = "one")]
    pub cores: u32,
    #[serde(default)]
    pub schedule: u64,
    #[serde(default)]
    pub optimize: Optimize,
}

fn one() -> u32 {
    1
}

impl Configuration {
    /// Takes the same bytes whatever the settings fix, so that a seed gives the same graphs under any of them.
    pub fn choose(dice: &mut Dice, settings: &GraphSettings, parts: &[Board]) -> Self {
        let board = settings.boards[dice.within(0..=0xffff) % settings.boards.len()].clone();
        let compiler = dice.pick(&[GCC, CLANG]);
        let level = dice.pick(LEVELS);
        let mut stream = Random::new(dice.within(0..=0xffff) as u64);
        let mut flags = vec![level.to_string()];
        for option in OPTIONS {
            if stream.below(6) == 0 {
                flags.push(option.to_string());
            }
        }
        let mut chosen = Self {
            compiler: settings.compiler.clone().unwrap_or(compiler.into()),
            flags: if settings.flags.is_empty() { flags } else { settings.flags.clone() },
            sanitize: settings.sanitize,
            keep_inputs: stream.below(6) == 0,
            pools: (0..stream.below(8).saturating_sub(5)).map(|_| 16 << stream.below(8)).collect(),
            no_fuse: stream.below(5) == 0,
            cores: CORES[stream.below(CORES.len())].min(board.cores()),
            schedule: stream.bits() >> 48,
            optimize: Optimize::Speed,
            board,
        };
        // These are drawn last, so that the seeds from before them keep all their other choices.
        let instrumentation = (stream.below(4) == 0).then(|| stream.pick(INSTRUMENTATION).into());
        chosen.flags.extend(instrumentation.filter(|_| settings.flags.is_empty()));
        if stream.below(3) == 0 {
            chosen.optimize = Optimize::Ram;
        }
        let part = parts.iter().find(|part| part.target().core == chosen.board.target().core && chosen.cores == 1);
        if let Some(part) = part.filter(|_| stream.below(2) == 0) {
            chosen.board = part.clone();
        }
        chosen
    }

    /// A graph's C for its board, with its options.
    pub fn generate(&self, graph: &Graph) -> Result<Sources, CompileError> {
        let mut options = Options::default();
        options.optimize = self.optimize;
        options.keep_inputs = self.keep_inputs;
        let pools = self.pools.iter().enumerate();
        options.pools = pools.map(|(index, bytes)| Pool::new(&format!("fast{index}"), Some(*bytes))).collect();
        (options.no_fuse, options.cores) = (self.no_fuse, self.cores);
        generate(graph, &self.board, &options)
    }

    /// Its toolchain, with some flags before its own.
    pub fn toolchain(&self, first_flags: &[&str]) -> Toolchain {
        let mut options = ToolchainOptions::default();
        options.compiler = Some(self.compiler.clone()).filter(|compiler| compiler != GCC);
        options.flags = first_flags.iter().map(|flag| flag.to_string()).chain(self.flags.iter().cloned()).collect();
        Toolchain::new(self.board.target(), options)
    }

    pub fn coverage(&self) -> impl Iterator<Item = String> {
        let level = self.flags.iter().rfind(|flag| flag.starts_with("-O")).map(|level| format!("level:{level}"));
        let fusion = format!("fusion:{}", if self.no_fuse { "off" } else { "on" });
        let board = format!("board:{}", self.board.name());
        let cores = format!("cores:{}", self.cores);
        let goal = format!("optimize:{}", if self.optimize == Optimize::Ram { "ram" } else { "speed" });
        [board, cores, format!("compiler:{}", self.compiler), fusion, goal].into_iter().chain(level)
    }

    /// The same on fewer cores, and with GCC and with our default flags, as far as the choices were ours and not the user's.
    pub fn simplifications(&self) -> Vec<Self> {
        let mut simpler = Vec::new();
        simpler.extend((1..self.cores.min(4)).map(|cores| Self { cores, ..self.clone() }));
        if !self.pools.is_empty() {
            simpler.push(Self { pools: Vec::new(), ..self.clone() });
        }
        if self.optimize != Optimize::Speed {
            simpler.push(Self { optimize: Optimize::Speed, ..self.clone() });
        }
        if self.keep_inputs {
            simpler.push(Self { keep_inputs: false, ..self.clone() });
        }
        if self.flags.iter().all(|flag| is_ours(flag)) {
            if !self.flags.is_empty() {
                simpler.push(Self { flags: Vec::new(), ..self.clone() });
            }
            if let [level, .., last] = &self.flags[..] {
                simpler.extend([level, last].map(|flag| Self { flags: vec![flag.clone()], ..self.clone() }));
            }
            if self.compiler == CLANG {
                simpler.push(Self { compiler: GCC.into(), ..self.clone() });
            }
        }
        simpler
    }
}
