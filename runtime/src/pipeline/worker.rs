//! A stage's thread. Its session is opened, used and closed there.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use microrig_sim::{Counts, DeviceError};

use super::queues::{Shared, Value};
use super::{Stage, StageFailure};
use crate::{CallError, Error, Executor, Sanitize, Session, SessionBuilder};

/// Rust's default, which is what starting a thread asks of the host.
const THREAD_STACK_BYTES: u64 = 2 << 20;

pub(super) type Open = Arc<dyn Fn(&Stage, SessionBuilder) -> Result<Session, Error> + Send + Sync>;

/// The threads of a stream. Dropping them cancels their calls, and waits until their devices are gone.
pub(super) struct Workers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    /// Returns when every stage has its module loaded, or with the first that cannot.
    pub fn start(stages: &[Stage], shared: &Arc<Shared>, open: &Open) -> Result<Self, StageFailure> {
        let mut workers = Self { shared: shared.clone(), threads: Vec::new() };
        let mut answers = Vec::new();
        for (index, stage) in stages.iter().enumerate() {
            let own = stage.clone();
            let shared = shared.clone();
            let open = open.clone();
            let (answer, answered) = mpsc::channel();
            let thread = std::thread::Builder::new().name(format!("stage {}", stage.name)).spawn(move || {
                match without_panic(|| load(&own, &shared, &open)) {
                    Ok(executor) => {
                        drop(answer);
                        serve(index, &own, executor, &shared);
                    }
                    Err(cause) => drop(answer.send(cause)),
                }
            });
            let no_thread =
                |error: std::io::Error| DeviceError::HostMemory { bytes: THREAD_STACK_BYTES, cause: error.to_string() };
            workers.threads.push(thread.map_err(|error| failure(stage, None, no_thread(error).into()))?);
            answers.push((stage, answered));
        }
        let refusal = answers.iter().find_map(|(stage, answered)| Some(failure(stage, None, answered.recv().ok()?)));
        refusal.map_or(Ok(workers), Err)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.close();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

fn failure(stage: &Stage, item: Option<u64>, cause: CallError) -> StageFailure {
    StageFailure { stage: stage.name.clone(), item, cause }
}

/// A device of the caller's own may panic, and a reader must not wait for a thread that has gone.
fn without_panic<T>(work: impl FnOnce() -> Result<T, CallError>) -> Result<T, CallError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Usage(format!("its thread panicked: {}", message.unwrap_or("no message"))).into())
    })
}

fn load(stage: &Stage, shared: &Arc<Shared>, open: &Open) -> Result<Executor, CallError> {
    let shared = shared.clone();
    let builder = Session::builder(&stage.board).sanitize(Sanitize::Off).fit_module(&stage.module)?;
    let session = open(stage, builder.progress(Arc::new(move |_| !shared.is_closed())))?;
    Ok(Executor::new(&session, &stage.module)?)
}

fn serve(index: usize, stage: &Stage, mut executor: Executor, shared: &Shared) {
    loop {
        let mut queues = shared.when(|queues| shared.is_closed() || queues.is_ready(index));
        if shared.is_closed() {
            return;
        }
        let (item, inputs) = queues.begin(index);
        drop(queues);
        match without_panic(|| infer(&mut executor, inputs)) {
            Ok((outputs, counts)) => shared.change(|queues| queues.finish(index, &outputs, counts)),
            Err(cause) => return shared.change(|queues| queues.fail(index, failure(stage, Some(item), cause))),
        }
    }
}

fn infer(executor: &mut Executor, inputs: Vec<Value>) -> Result<(Vec<Value>, Option<Counts>), CallError> {
    inputs.into_iter().enumerate().try_for_each(|(index, value)| executor.set_input(index, &value))?;
    let counts = executor.run()?.counts;
    Ok((executor.outputs()?.into_iter().map(Arc::new).collect(), counts))
}
