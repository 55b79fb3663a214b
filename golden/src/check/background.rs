//! Work on a thread of its own, whose result may turn out not to be needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Scope, ScopedJoinHandle};

/// Tells background work whether to go on.
#[derive(Clone)]
pub(super) struct Wanted(Arc<AtomicBool>);

impl Wanted {
    pub fn is_wanted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

struct CancelOnDrop(Wanted);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.0.store(false, Ordering::Relaxed);
    }
}

/// Work that is told to stop if this is dropped.
pub(super) struct Background<'scope, T> {
    thread: ScopedJoinHandle<'scope, T>,
    guard: CancelOnDrop,
}

impl<'scope, T: Send + 'scope> Background<'scope, T> {
    pub fn start(scope: &'scope Scope<'scope, '_>, work: impl FnOnce(Wanted) -> T + Send + 'scope) -> Self {
        let wanted = Wanted(Arc::new(AtomicBool::new(true)));
        let guard = CancelOnDrop(wanted.clone());
        Self { thread: scope.spawn(move || work(wanted)), guard }
    }

    /// Waits for the result.
    pub fn finish(self) -> T {
        join(self.thread)
    }

    /// Tells the work to stop, and gives what it then returns.
    pub fn cancel(self) -> T {
        drop(self.guard);
        join(self.thread)
    }
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
