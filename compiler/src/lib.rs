//! Turns a model into a [`Module`](microrig_runtime::Module). It runs nothing.
//!
//! [`import`] reads a file into a [`graph::Graph`]. [`generate`] lowers that to loops, plans its memory and writes C.
//! A [`Toolchain`] compiles the C, and also the user's own code and microTVM's.

mod c_names;
mod emit;
mod error;
mod generate;
pub mod graph;
pub mod import;
mod loops;
mod lower;
mod microtvm;
mod options;
mod passes;
pub mod plan;
mod split;
mod steps;
mod technique;
mod toolchain;

pub use error::{Choice, Error};
pub use generate::{Sources, generate, generate_as_first_released};
pub use microtvm::{AotProject, AotTensor};
pub use options::{Optimize, Options};
pub use split::{Split, split};
pub use technique::Technique;
pub use toolchain::{Toolchain, ToolchainOptions};
