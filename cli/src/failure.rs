//! Why a command could not finish, and the exit code for that.

use std::fmt;

use microrig::{BoardError, CompileError, DeviceError, Error, Verdict};

/// The exit code for a machine that lacks something.
pub const MACHINE: u8 = 3;

/// The libraries say what is wrong and what to do, and know no flags. The conversions here add those.
#[derive(PartialEq)]
pub enum Failure {
    /// The thing under test failed in a way that no run can record.
    Failed(String),
    /// Bad usage, or a file that is unreadable or unsupported.
    Input(String),
    /// The machine lacks something.
    Machine(String),
}

impl Failure {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Failed(_) => 1,
            Self::Input(_) => 2,
            Self::Machine(_) => MACHINE,
        }
    }

    pub fn verdict(&self) -> Verdict {
        if let Self::Failed(_) = self { Verdict::Fail } else { Verdict::Error }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Failed(message) | Self::Input(message) | Self::Machine(message)) = self;
        f.write_str(message)
    }
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::EnginesDiffer { .. } => Self::Failed(error.to_string()),
            DeviceError::WrongBoard { .. }
            | DeviceError::NotRam { .. }
            | DeviceError::NoMemory { .. }
            | DeviceError::CoreCount { .. }
            | DeviceError::OneCoreOnly(_) => Self::Input(error.to_string()),
            _ => Self::Machine(error.to_string()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Device(error) => error.into(),
            Error::NotOurs { .. } => Self::Input(format!("{error}, or add --force")),
            _ => Self::Input(error.to_string()),
        }
    }
}

impl From<microrig_golden::Error> for Failure {
    fn from(error: microrig_golden::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<CompileError> for Failure {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::Runtime(error) => error.into(),
            CompileError::MissingTool { .. } => Self::Machine(error.to_string()),
            _ => Self::Input(error.to_string()),
        }
    }
}

impl From<microrig_fuzz::Error> for Failure {
    fn from(error: microrig_fuzz::Error) -> Self {
        if error.is_the_machines() { Self::Machine(error.to_string()) } else { Self::Input(error.to_string()) }
    }
}

impl From<BoardError> for Failure {
    fn from(error: BoardError) -> Self {
        Self::Input(error.to_string())
    }
}
