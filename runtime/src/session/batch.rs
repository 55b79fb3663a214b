//! Calls that are queued, and then run in order.

use super::{Arg, Function, Session};
use crate::{Abi, CallError, Error, Return};

/// A queue of calls. It keeps their functions and tensors alive until it has run.
pub struct Batch {
    session: Session,
    tasks: Vec<(Function, Abi, Vec<Arg>)>,
}

impl Session {
    /// An empty queue of calls.
    pub fn batch(&self) -> Batch {
        Batch { session: self.clone(), tasks: Vec::new() }
    }
}

impl Batch {
    /// Queues a call, and gives its index. A call that is refused is not queued.
    pub fn push(&mut self, function: &Function, abi: Abi, arguments: &[Arg]) -> Result<usize, Error> {
        function.check_arguments(&self.session, arguments)?;
        self.tasks.push((function.clone(), abi, arguments.to_vec()));
        Ok(self.tasks.len() - 1)
    }

    /// Runs the calls in order. The first fault ends the batch, and has the call's index as its `task`.
    pub fn run(self) -> Result<Vec<Return>, CallError> {
        // An error that can be seen beforehand stops the batch before any of it runs.
        self.session.opened()?;
        self.tasks
            .iter()
            .try_for_each(|(function, _, arguments)| function.check_arguments(&self.session, arguments))?;
        let run = |(index, (function, abi, arguments)): (usize, &(Function, Abi, Vec<Arg>))| {
            function.call_with(*abi, arguments).map_err(|error| error.map_fault(|fault| fault.task = Some(index)))
        };
        self.tasks.iter().enumerate().map(run).collect()
    }
}
