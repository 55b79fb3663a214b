//! What the tests share: a session with a program on it, and tensors from numbers.

use std::fmt::{Debug, Display};

use microrig_runtime::{
    Abi, Arg, Array, CallError, DType, Fault, LoadedModule, Program, Return, Session, SessionBuilder, Tensor,
};

use crate::toolchain::{Build, fixture};

pub const GENERIC_BOARDS: [&str; 8] =
    ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33", "rv32imc", "rv32imafc", "rv64imafdc"];
/// Each family, word size and float convention.
pub const VARIED_BOARDS: [&str; 4] = ["cortex-m0", "cortex-m4", "rv32imc", "rv64imafdc"];

/// A session with one program loaded.
pub struct Rig {
    pub session: Session,
    pub module: LoadedModule,
    /// Names the build when an assertion fails.
    pub label: String,
}

impl Rig {
    pub fn new(build: &Build, source: &str) -> Self {
        Self::with(build, &build.program(&[source]), |builder| builder)
    }

    pub fn with(build: &Build, program: &Program, change: impl FnOnce(SessionBuilder) -> SessionBuilder) -> Self {
        let session = change(Session::builder(&build.board).max_instructions(2_000_000)).open().unwrap();
        let module = session.load(program).unwrap_or_else(|error| panic!("{build}: {error}"));
        Self { session, module, label: build.to_string() }
    }

    pub fn attempt(&self, abi: Abi, name: &str, arguments: &[Arg]) -> Result<Return, CallError> {
        self.module.function(name).unwrap_or_else(|error| panic!("{}: {error}", self.label)).call_with(abi, arguments)
    }

    #[track_caller]
    pub fn call(&self, name: &str, arguments: &[Arg]) -> Return {
        match self.attempt(Abi::C, name, arguments) {
            Ok(result) => result,
            Err(error) => panic!("{name}{arguments:?}, {}: {error}", self.label),
        }
    }

    #[track_caller]
    pub fn fault(&self, name: &str, arguments: &[Arg]) -> Fault {
        match self.attempt(Abi::C, name, arguments) {
            Err(CallError::Fault(fault)) => *fault,
            other => panic!("{name}{arguments:?}, {}: expected a fault, got {other:?}", self.label),
        }
    }
}

#[track_caller]
pub fn fault_of<T: Debug>(outcome: Result<T, CallError>) -> Fault {
    match outcome {
        Err(CallError::Fault(fault)) => *fault,
        other => panic!("expected a fault, got {other:?}"),
    }
}

/// Asserts that something failed, with each of these words in its message.
#[track_caller]
pub fn assert_refused<T, E: Display>(outcome: Result<T, E>, words: &[&str]) {
    match outcome {
        Ok(_) => panic!("expected an error that says {words:?}"),
        Err(error) => assert_says(&error, words),
    }
}

#[track_caller]
pub fn assert_says(text: &impl Display, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in:\n{text}");
}

pub fn floats(session: &Session, name: &str, values: &[f64]) -> Tensor {
    let array = Array::from_values(DType::Float32, &[values.len()], values.iter().copied()).unwrap();
    session.tensor_from(name, &array).unwrap()
}

pub fn bytes(session: &Session, name: &str, values: &[u8]) -> Tensor {
    let array = Array::from_values(DType::Uint8, &[values.len()], values.iter().copied()).unwrap();
    session.tensor_from(name, &array).unwrap()
}

pub fn zeros(session: &Session, name: &str, tensor_type: &str) -> Tensor {
    session.tensor(name, &tensor_type.parse().unwrap()).unwrap()
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.read().unwrap().values().collect()
}

/// The `file:line` of the line of a fixture that ends in `// marker`.
pub fn line(source: &str, marker: &str) -> Option<String> {
    let text = std::fs::read_to_string(fixture(source)).unwrap();
    let index = text.lines().position(|line| line.ends_with(&format!("// {marker}")));
    Some(format!("{source}:{}", 1 + index.unwrap_or_else(|| panic!("{source} has no line marked `{marker}`"))))
}

/// The function and line of each frame of a fault's backtrace.
pub fn trace(fault: &Fault) -> Vec<(&str, Option<String>)> {
    fault.backtrace.iter().map(|frame| (frame.function.as_deref().unwrap_or("?"), frame.source.clone())).collect()
}
