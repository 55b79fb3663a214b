//! The reported flash and RAM are the truth.

use microrig_golden::report::Verdict;
use microrig_golden::{Bench, examples};
use microrig_sim::support::grouped;
use microrig_sim::{Board, FaultKind};

use crate::support::{board, build};

pub fn sized(board: &Board, flash: u64, ram: u64) -> Board {
    let mut memory = board.memory().to_vec();
    (memory[0].bytes, memory[1].bytes) = (flash, ram);
    board.with_memory(memory).unwrap()
}

#[test]
fn a_model_runs_in_exactly_the_memory_reported_and_is_refused_with_a_byte_less() {
    let (graph, sample) = examples::load("digits").unwrap();
    for name in ["stm32l4r5zi", "esp32c3", "rp2040"] {
        let (board, inputs) = (board(name), sample.as_ref().unwrap());
        let module = build(&graph, &board);
        let check = |board: &Board| Bench::new(board).check(&graph, &module, inputs, &[]).unwrap().run;
        let needs = check(&board).memory;
        let (flash, ram) = (needs.flash_bytes, needs.ram_bytes);
        assert_eq!(ram, needs.arena_bytes + needs.stack_bytes);
        assert_eq!(check(&sized(&board, flash, ram)).verdict, Verdict::Pass, "{name}");

        for (flash_less, ram_less, needed, memory) in
            [(1, 0, flash, "flash"), (0, 1, ram, "RAM"), (0, ram - 64, ram, "RAM")]
        {
            let small = sized(&board, flash - flash_less, ram - ram_less);
            for run in [check(&small), Bench::new(&small).run(&module, inputs).unwrap().run] {
                let (fault, available) = (run.fault.unwrap(), needed - flash_less - ram_less);
                assert_eq!(
                    (fault.kind, run.memory.ram_bytes),
                    (FaultKind::DoesNotFit, ram),
                    "{name}: {}",
                    fault.message
                );
                let words = format!("{} bytes of {memory}, and the board has {}", grouped(needed), grouped(available));
                assert!(fault.message.contains(&words), "{}", fault.message);
            }
        }
    }
}

#[test]
fn a_stack_that_the_board_file_makes_too_small_is_an_overflow() {
    let text = include_str!("../../../sim/boards/stm32l4r5zi.toml").replace("clock_hz", "stack_bytes = 32\nclock_hz");
    let (board, (graph, sample)) = (Board::from_toml(&text, "small.toml").unwrap(), examples::load("digits").unwrap());
    let fault =
        Bench::new(&board).check(&graph, &build(&graph, &board), &sample.unwrap(), &[]).unwrap().run.fault.unwrap();
    assert_eq!((fault.kind, fault.layer.as_deref()), (FaultKind::StackOverflow, Some("conv1/output")));
}
