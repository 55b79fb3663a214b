//! The arguments of `microrig fuzz` that describe the user's own code.

use std::path::PathBuf;

use clap::Args;

use super::values::tolerance;
use super::{Abi, Conversion, Reading};

#[derive(Args)]
#[command(next_help_heading = "Your own code")]
pub struct OwnCode {
    /// More C, C++ or assembly sources, objects or archives
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The function to call. With --object, it takes a pointer to each input, then to each output
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// The next argument: in:int8[37], in:FILE, inout:float32[4]:-1..1, out:int8[1,37], i32:5, i32:0..37, f32:0..1...
    #[arg(long = "arg", value_name = "SPEC", requires = "function", conflicts_with = "object")]
    pub arguments: Vec<String>,
    /// The calling convention [default: c]
    #[arg(long, value_enum, requires = "function", conflicts_with = "object")]
    pub abi: Option<Abi>,
    /// A second function with the same arguments, which must give the same outputs
    #[arg(long, value_name = "NAME", requires = "function", conflicts_with = "object")]
    pub against: Option<String>,
    /// The two must also return the same int32_t
    #[arg(long, requires = "against")]
    pub compare_result: bool,
    /// Hold this saved module or microTVM project to the model's reference, instead of compiling the model
    #[arg(long, value_name = "DIR", conflicts_with_all = ["object", "function"])]
    pub module: Option<PathBuf>,
    /// Hold a function in these .c, .cpp, .o, .a or .elf files to it
    #[arg(long, value_name = "FILE", requires = "function")]
    pub object: Vec<PathBuf>,
    /// A typical input to start from, in any format that `check` takes; in the model's order unless named
    #[arg(long, value_name = "[NAME=]FILE")]
    pub input: Vec<String>,
    /// Relative tolerance for --against and for other compilers' code
    #[arg(long, value_parser = tolerance)]
    pub rtol: Option<f64>,
    /// Absolute tolerance for the same; 1 allows integers to be off by one
    #[arg(long, value_parser = tolerance)]
    pub atol: Option<f64>,
    /// Stop with an instruction-limit fault [default: scaled to a model's work, or 100 million for a function]
    #[arg(long, value_name = "N")]
    pub max_instructions: Option<u64>,
    #[command(flatten)]
    pub conversion: Conversion,
    #[command(flatten)]
    pub reading: Reading,
}
