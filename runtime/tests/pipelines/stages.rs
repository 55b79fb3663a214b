//! Modules of the functions in stages.c, and pipelines of those.

use microrig_runtime::manifest::{Manifest, Signature};
use microrig_runtime::pipeline::{Item, Pipeline};
use microrig_runtime::{Array, DType, Module};
use microrig_sim::Board;

use crate::toolchain::Build;

/// Most of the functions fault on the first of these, and never return from the second.
pub const FAULTS: i32 = -100;
pub const SPINS: i32 = -200;

pub fn board() -> Board {
    Board::named("cortex-m4").unwrap()
}

/// A function as a module, after `change` has had its way with the manifest.
pub fn module_on(board: &str, function: &str, change: impl FnOnce(&mut Manifest)) -> Module {
    let (build, tensor_type) = (Build::gcc(board), "int32[1]".parse().unwrap());
    let (inputs, outputs): (&[_], &[_]) = match function {
        "subtract" => (&["a", "b"], &["y"]),
        "divide" => (&["x"], &["tens", "ones"]),
        _ => (&["x"], &["y"]),
    };
    let mut manifest = Manifest::new(function, &build.board, function, Signature::Pointers);
    for name in inputs.iter() {
        manifest.add_separate_input(name, &tensor_type);
    }
    for name in outputs.iter() {
        manifest.add_separate_output(name, &tensor_type);
    }
    change(&mut manifest);
    let files = [("stages.o".to_string(), build.object("stages.c").into())];
    Module::new(manifest, build.program(&["stages.c"]), files.into()).unwrap()
}

pub fn module(function: &str) -> Module {
    module_on("cortex-m4", function, |_| {})
}

/// A pipeline with input `x` and output `y`, of stages that have their functions' names.
pub fn wired(functions: &[&str], wires: &[(&str, &str)]) -> Pipeline {
    let mut pipeline = Pipeline::new("test");
    pipeline.add_input("x").unwrap().add_output("y").unwrap();
    for function in functions {
        pipeline.add_stage(function, &module(function), &board()).unwrap();
    }
    for (from, to) in wires {
        pipeline.connect(from, to).unwrap();
    }
    pipeline
}

/// `y = 2 * (x + 1) - x`, with a wire that skips two stages.
pub fn three_stages() -> Pipeline {
    let wires = [
        ("input.x", "increment.input.x"),
        ("increment.output.y", "twice.input.x"),
        ("twice.output.y", "subtract.input.a"),
        ("input.x", "subtract.input.b"),
        ("subtract.output.y", "output.y"),
    ];
    // They are added in the reverse of the order that they run in.
    wired(&["subtract", "twice", "increment"], &wires)
}

pub fn number(value: i32) -> Array {
    Array::from_values(DType::Int32, &[1], [value]).unwrap()
}

pub fn y(item: &Item) -> i32 {
    item.output("y").unwrap().value(0) as i32
}
