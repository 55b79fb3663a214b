//! Which files some work really read. No output may replace one of them, and a shard's fingerprint covers them all.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

type Paths = RefCell<BTreeSet<PathBuf>>;

thread_local! {
    static LOGS: RefCell<Vec<Weak<Paths>>> = const { RefCell::new(Vec::new()) };
}

/// While it lasts, it lists the files that are read on its thread, or by a compiler that its thread runs.
#[derive(Debug)]
pub struct ReadLog(Rc<Paths>);

impl ReadLog {
    /// Starts an empty log. Any others go on.
    pub fn start() -> Self {
        let paths = Rc::default();
        LOGS.with_borrow_mut(|logs| {
            logs.retain(|log| log.strong_count() > 0);
            logs.push(Rc::downgrade(&paths));
        });
        Self(paths)
    }

    /// Enters a file in this thread's logs. [`crate::files::read`] does so itself; any other reader must call this.
    pub fn note(path: impl AsRef<Path>) {
        let Ok(path) = std::path::absolute(path) else { return };
        LOGS.with_borrow(|logs| {
            for log in logs.iter().filter_map(Weak::upgrade) {
                log.borrow_mut().insert(path.clone());
            }
        });
    }

    /// The absolute paths of the files so far.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.0.borrow().clone()
    }

    /// A hash of their names and contents, wherever they lie. Temporary files that have gone again do not count.
    pub fn fingerprint(&self) -> String {
        let mut lines = Vec::new();
        for path in self.paths().into_iter().filter(|path| path.is_file()) {
            let hash = crate::files::read(&path).map(|bytes| crate::files::sha256(&bytes)).unwrap_or_default();
            lines.push(format!("{hash} {}\n", path.file_name().unwrap_or_default().display()));
        }
        lines.sort();
        crate::files::sha256(lines.concat().as_bytes())
    }
}
