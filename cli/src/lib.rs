//! A deterministic device simulator and test bench for neural networks on microcontrollers.
//!
//! This is the library behind the `microrig` program, for use from `cargo test`. The crates that it is made of are
//! its internals: what this manual shows is what stays compatible.
//!
//! # Checking a model
//!
//! ```
//! use microrig::{Bench, Board, Toolchain, ToolchainOptions, Verdict};
//!
//! let board = Board::named("rv32imc")?;
//! let (graph, sample) = microrig::examples::load("digits")?; // or microrig::import::load("model.tflite")?
//! let sources = microrig::generate(&graph, &board, &Default::default())?;
//! let module = Toolchain::new(board.target(), ToolchainOptions::default()).build(&sources)?;
//!
//! let outcome = Bench::new(&board).check(&graph, &module, &sample.unwrap(), &[])?;
//! assert_eq!(outcome.run.verdict, Verdict::Pass);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Suite`] does so for every case below some folders, or in `microrig.toml`.
//!
//! # Running a model, whole or layer by layer
//!
//! ```
//! # use microrig::{Board, Executor, Session, Toolchain, ToolchainOptions};
//! # let board = Board::named("cortex-m4")?;
//! # let (graph, sample) = microrig::examples::load("digits")?;
//! # let image = &sample.unwrap()[0];
//! # let sources = microrig::generate(&graph, &board, &Default::default())?;
//! # let module = Toolchain::new(board.target(), ToolchainOptions::default()).build(&sources)?;
//! let mut executor = Executor::new(&Session::open(&board)?, &module)?;
//! executor.set_input(0, image)?;
//! executor.run()?;
//! let whole = executor.output(0)?;
//!
//! executor.set_input(0, image)?;
//! for step in 0..module.manifest().steps.len() {
//!     executor.run_step(step)?;
//! }
//! assert_eq!(executor.output(0)?, whole);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Streaming through several devices
//!
//! A [`Pipeline`] comes from splitting a model, from a file, or from modules that you wire yourself.
//!
//! ```
//! # use microrig::{Bench, Board, Graph, Pipeline, Toolchain, ToolchainOptions};
//! # let board = Board::named("cortex-m4")?;
//! # let (graph, sample) = microrig::examples::load("digits")?;
//! # let image = &sample.unwrap()[0];
//! let toolchain = Toolchain::new(board.target(), ToolchainOptions::default());
//! let compile = |graph: &Graph| toolchain.build(&microrig::generate(graph, &board, &Default::default())?);
//! let split = Bench::new(&board).split(&graph, 2, compile)?;
//! let [front, back] = [&split.stages()[0], &split.stages()[1]].map(compile);
//!
//! // `split.build(&board, compile)` would do this wiring.
//! let mut pipeline = Pipeline::new("reader");
//! pipeline.add_input("image")?.add_output("scores")?;
//! pipeline.add_stage("front", &front?, &board)?.add_stage("back", &back?, &Board::named("nrf52840")?)?;
//! pipeline.connect("input.image", "front.input[0]")?.connect("front.output[0]", "back.input[0]")?;
//! assert!(pipeline.connect("back.output[0]", "front.input[0]").is_err());
//! pipeline.connect("back.output[0]", "output.scores")?;
//!
//! // One thread pushes up to the capacity, and then reads.
//! let mut stream = pipeline.start()?;
//! stream.push(&[("image", image)])?;
//! let first = stream.read()?.unwrap();
//!
//! // With two, the writer waits for the reader.
//! let (pushed, read) = stream.write_and_read(
//!     |writer| (0..20).try_for_each(|_| writer.push(&[("image", image)]).map(drop)),
//!     |reader| std::iter::from_fn(|| reader.read().transpose()).take(20).collect::<Result<Vec<_>, _>>(),
//! );
//! pushed?;
//! assert!(read?.iter().all(|item| item.output("scores") == first.output("scores")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Planning memory yourself
//!
//! A planner is a function from a [`plan::Problem`] to a [`plan::Plan`]. This one gives every buffer bytes of its own,
//! so that each layer's output can be read after a run. Whatever it answers is checked.
//!
//! ```
//! use std::sync::Arc;
//!
//! use microrig::plan::{ARENA, Plan, Planner, Problem, Violation};
//! use microrig::{Board, CompileError, CompileOptions};
//!
//! fn end_to_end(problem: &Problem) -> Plan {
//!     let mut plan = Plan::default();
//!     for request in &problem.requests {
//!         plan.place(request, ARENA, plan.bytes().next_multiple_of(request.alignment));
//!     }
//!     plan
//! }
//!
//! let (board, (graph, _)) = (Board::named("cortex-m4")?, microrig::examples::load("digits")?);
//! let mut options = CompileOptions::default();
//! options.planner = Planner::Custom(Arc::new(end_to_end));
//! let sources = microrig::generate(&graph, &board, &options)?;
//! assert!(sources.manifest.arena_bytes > sources.problem.lower_bound());
//!
//! // A plan is plain data. This one now puts the first layer's output over its input.
//! let mut plan = sources.plan;
//! plan.blocks[1].offset = 0;
//! options.planner = Planner::Given(plan);
//! let Err(CompileError::Plan(violation)) = microrig::generate(&graph, &board, &options) else { panic!() };
//! assert!(matches!(*violation, Violation::Overlap { .. }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Testing a kernel of your own
//!
//! ```
//! use microrig::{Arg, Array, Board, CallError, DType, FaultKind, Session, Toolchain, ToolchainOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("negate.c");
//! std::fs::write(&path, "void negate(const signed char *x, signed char *y, int n) { while (n--) *y++ = -*x++; }")?;
//! let board = Board::named("cortex-m0")?;
//! let program = Toolchain::new(board.target(), ToolchainOptions::default()).link(&[&path], &[], "negate")?;
//!
//! let session = Session::open(&board)?;
//! let negate = session.load(&program)?.function("negate")?;
//! let x = session.tensor_from("x", &Array::from_values(DType::Int8, &[3], [1, -2, 3])?)?;
//! let y = session.tensor("y", x.tensor_type())?;
//! negate.call(&[Arg::input(&x), Arg::output(&y), Arg::I32(3)])?;
//! assert_eq!(y.read()?.values().collect::<Vec<_>>(), [-1.0, 2.0, -3.0]);
//!
//! let Err(CallError::Fault(fault)) = negate.call(&[Arg::input(&x), Arg::output(&y), Arg::I32(4)]) else { panic!() };
//! assert_eq!((fault.kind, fault.buffer.as_deref()), (FaultKind::OutOfBoundsRead, Some("x")));
//! assert_eq!(fault.source.as_deref(), Some("negate.c:1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use microrig_compiler::graph::{Graph, Rounding};
pub use microrig_compiler::{
    AotProject, AotTensor, Error as CompileError, Optimize, Options as CompileOptions, Sources, Split, Technique,
    Toolchain, ToolchainOptions, generate, plan, split,
};
pub use microrig_golden::report::{self, Report, Verdict};
pub use microrig_golden::suite::Suite;
pub use microrig_golden::{
    Bench, CallArgument, Connect, Event, Outcome, Profile, ProfilePart, Tolerance, examples, npy, seeded_inputs,
};
pub use microrig_runtime::pipeline::{self, Pipeline};
pub use microrig_runtime::{
    Abi, Arg, Array, Batch, CallError, DType, Error, Executor, Fault, Firmware, FirmwareExit, Frame, Function,
    GpuKernel, GpuModule, Host, Linker, LoadedModule, Module, ProfileLine, Program, Progress, Return, Sanitize, Script,
    Section, SectionBytes, Session, SessionBuilder, Tensor, TensorType, manifest,
};
pub use microrig_sim::{
    Access, AccessKind, Board, BoardError, Core, Counts, CpuFault, CycleError, Debugged, Device, DeviceError, Engine,
    FaultKind, Fpu, GdbDevice, GdbListener, Permission, Region, RegionKind, Register, Sample, Simulator, Snapshot,
    Stalls, Stop, Target, Watch,
};

pub mod import {
    //! Reads `.tflite` and `.onnx` models, also from C arrays.

    pub use microrig_compiler::import::{Options, load, load_with, parse};
}

pub mod tensors {
    //! Reads tensor files of the formats that record a type and a shape.

    pub use microrig_golden::tensors::read_as_stored;
}
