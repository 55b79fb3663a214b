//! What the generated code costs on the MLPerf Tiny models, beside TFLite Micro with CMSIS-NN and the fastest published
//! results. Give it a folder that has the models somewhere below it. It prints the tables of docs/performance.md.

#[path = "common/models.rs"]
mod models;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use microrig::report::Run;
use microrig::{Bench, Board, CompileOptions, Optimize, Toolchain, ToolchainOptions, Verdict};
use microrig_sim::support::grouped;

use crate::models::SOURCE;

/// A board, a model, and the peer's instructions, RAM and flash. docs/performance.md says how they were measured.
const PEER: &[(&str, &str, [u64; 3])] = &[
    ("cortex-m4", "kws_ref_model", [7_226_347, 24_208, 108_040]),
    ("cortex-m4", "pretrainedResnet_quant", [28_505_615, 56_384, 149_956]),
    ("cortex-m4", "vww_96_int8", [22_608_981, 102_096, 387_392]),
    ("cortex-m4", "ad01_int8", [573_205, 3_672, 304_800]),
    ("cortex-m4", "str_ww_ref_model", [2_116_128, 17_840, 126_088]),
    ("cortex-m4", "pretrainedResnet", [88_068_594, 200_248, 404_484]),
    ("cortex-m0", "kws_ref_model", [29_003_898, 24_108, 113_516]),
    ("cortex-m0", "pretrainedResnet_quant", [97_572_657, 56_336, 158_112]),
    ("cortex-m0", "vww_96_int8", [86_877_962, 101_996, 392_868]),
    ("cortex-m0", "ad01_int8", [1_763_134, 3_712, 309_200]),
    ("cortex-m0", "str_ww_ref_model", [9_319_724, 16_680, 131_440]),
];

/// The cycles of the fastest published images for a NUCLEO-L4R5ZI, which have one bank of flash.
const RECORDS: &[(&str, u64)] = &[
    ("kws_ref_model", 5_182_388),
    ("pretrainedResnet_quant", 19_814_552),
    ("vww_96_int8", 10_671_226),
    ("ad01_int8", 575_241),
];

/// The figures of a model that passes its check.
fn measure(folder: &Path, name: &str, board: &Board, goal: Optimize) -> Result<Run, Box<dyn Error>> {
    let graph = microrig::import::load(models::find(folder, name)?)?;
    let mut options = CompileOptions::default();
    options.optimize = goal;
    let sources = microrig::generate(&graph, board, &options)?;
    let module = Toolchain::new(board.target(), ToolchainOptions::default()).build(&sources)?;
    let types: Vec<_> = graph.inputs().iter().map(|id| graph[*id].tensor_type.clone()).collect();
    let run = Bench::new(board).check(&graph, &module, &microrig::seeded_inputs(&types, 0), &[])?.run;
    if run.verdict == Verdict::Pass { Ok(run) } else { Err(format!("{name} fails `check` on {}", board.name()).into()) }
}

fn against(ours: Option<u64>, theirs: u64) -> String {
    let ours = ours.expect("the simulator counts");
    format!("{} ({:.2})", grouped(ours), ours as f64 / theirs as f64)
}

fn print_peers(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("| Board | Model | Instructions | Peer | RAM | Peer | Flash | Peer |\n|---|---|--:|--:|--:|--:|--:|--:|");
    for &(board, name, theirs) in PEER {
        let run = measure(folder, name, &Board::named(board)?, Optimize::Speed)?;
        let ours = [run.instructions, Some(run.memory.ram_bytes), Some(run.memory.flash_bytes)];
        let cells = [0, 1, 2].map(|at| format!("{} | {}", against(ours[at], theirs[at]), grouped(theirs[at])));
        println!("| `{board}` | {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

fn print_records(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("\n| Model | Record, measured | Ours, estimated | With `--optimize ram` |\n|---|--:|--:|--:|");
    let board = Board::named("stm32l4r5zi")?.with_option("DBANK", "0")?;
    for &(name, record) in RECORDS {
        let [fast, small] = [Optimize::Speed, Optimize::Ram].map(|goal| measure(folder, name, &board, goal));
        let [fast, small] = [fast?, small?].map(|run| against(run.cycles, record));
        println!("| {name} | {} | {fast} | {small} |", grouped(record));
    }
    Ok(())
}

fn print_least_ram(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("\n| Model | RAM | Instructions | Flash |\n|---|--:|--:|--:|");
    let board = Board::named("cortex-m4")?;
    for (_, name, _) in PEER.iter().filter(|(own, ..)| *own == board.name()) {
        let [fast, small] = [Optimize::Speed, Optimize::Ram].map(|goal| measure(folder, name, &board, goal));
        let figures = |run: Run| [Some(run.memory.ram_bytes), run.instructions, Some(run.memory.flash_bytes)];
        let [fast, small] = [fast?, small?].map(figures);
        let cells = [0, 1, 2].map(|at| against(small[at], fast[at].expect("the simulator counts")));
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

fn main() -> ExitCode {
    let Some(folder) = std::env::args().skip(1).find(|word| !word.starts_with('-')) else {
        println!("To compare with TFLite Micro, run `make bench MODELS=FOLDER` on the MLPerf Tiny models; {SOURCE}.");
        return ExitCode::SUCCESS;
    };
    [print_peers, print_records, print_least_ram].iter().try_for_each(|print| print(folder.as_ref())).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
