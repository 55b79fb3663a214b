//! `microrig boards`.

use microrig::{Board, Report};
use microrig_sim::support::format_size;
use serde_json::json;

use crate::console::Console;
use crate::print::Table;

pub fn run(console: &Console, report: &mut Report) {
    let mut table = Table::new(&["board", "core", "FPU", ">clock", ">flash", ">RAM", ""]);
    let mut described = Vec::new();
    for board in Board::all() {
        let target = board.target();
        let clock = format!("{} MHz", board.clock_hz() / 1_000_000);
        let description =
            if board.is_generic() { format!("generic {}", board.description()) } else { board.description().into() };
        table.row(&[
            &board.name(),
            &target.core.name(),
            &target.fpu.name(),
            &clock,
            &format_size(board.flash().bytes),
            &format_size(board.ram().bytes),
            &description,
        ]);
        described.push(json!({
            "name": board.name(), "description": board.description(), "generic": board.is_generic(), "core": target.core, "fpu": target.fpu,
            "cores": board.cores(), "clock_hz": board.clock_hz(), "flash_bytes": board.flash().bytes, "ram_bytes": board.ram().bytes,
            "memory": board.memory(),
        }));
    }
    console.line(table);
    report.description = Some(json!({ "boards": described }));
}
