//! Where every target gets its simulators. A worker process has one engine for all its cases, so the engine is no part
//! of any case, finding or report.

use std::sync::{Mutex, OnceLock};

use microrig_golden::Bench;
use microrig_runtime::pipeline::{Pipeline, Stream, StreamError};
use microrig_runtime::{CallError, Error, Session, SessionBuilder};
use microrig_sim::{Board, DeviceError, Engine, Simulator};

static ENGINE: OnceLock<Engine> = OnceLock::new();
static INCIDENT: Mutex<Option<Incident>> = Mutex::new(None);

/// What went wrong below any oracle. It overrides the oracle, which might blame the case for it, or accept it as the
/// refusal of a damaged file.
pub enum Incident {
    /// The machine has too little memory for another simulator.
    Shortage(String),
    EnginesDiffer(String),
}

/// Chooses the engine of this process, before its first case.
pub fn set_engine(engine: Engine) {
    ENGINE.get_or_init(|| engine);
}

fn engine() -> Engine {
    ENGINE.get().copied().unwrap_or(Engine::Auto)
}

/// Keeps an error for [`take_incident`], if it is one.
pub fn watch(error: &Error) {
    let incident = match error {
        Error::Device(DeviceError::HostMemory { .. }) => Incident::Shortage(error.to_string()),
        Error::Device(DeviceError::EnginesDiffer { .. }) => Incident::EnginesDiffer(error.to_string()),
        _ => return,
    };
    if let Ok(mut first) = INCIDENT.lock() {
        first.get_or_insert(incident);
    }
}

/// The first incident since this was last asked.
pub fn take_incident() -> Option<Incident> {
    INCIDENT.lock().ok()?.take()
}

pub fn simulator(board: &Board) -> Result<Simulator, Error> {
    Simulator::with_engine(board, engine()).map_err(Error::from).inspect_err(watch)
}

pub fn open(builder: SessionBuilder) -> Result<Session, Error> {
    builder.engine(engine()).open().inspect_err(watch)
}

/// Pass the errors of its methods to [`watch`].
pub fn bench(board: &Board) -> Bench {
    let mut bench = Bench::new(board);
    bench.engine = engine();
    bench
}

/// Starts a pipeline whose sessions have been adjusted.
pub fn start(
    pipeline: &Pipeline,
    adjust: impl Fn(SessionBuilder) -> SessionBuilder + Send + Sync + 'static,
) -> Result<Stream, StreamError> {
    let stream = pipeline.start_with(move |_, builder| open(adjust(builder)));
    if let Err(StreamError::Stage(failure)) = &stream
        && let CallError::Error(error) = &failure.cause
    {
        watch(error);
    }
    stream
}
