//! Looks for data races in a call on several cores, and finds the places of both sides of one.
//!
//! The simulator's detector starts with a cheap, coarse watch. Where that leaves it unsure, it asks for the call to be
//! made again under a closer one. Runs are deterministic, so each sees the same accesses, until the verdict is certain.

use microrig_sim::{FaultKind, RaceVerdict, RaceWatch};

use super::checkpoint::Checkpoint;
use crate::books::Books;
use crate::call::{Call, Fill, Return, Settings};
use crate::instruments::Instruments;
use crate::{CallError, Error, Fault, cores};

/// Makes a call. On several cores, it is made from the same memory as often as the race detector asks.
pub(super) fn call_and_watch(
    books: &mut Books,
    settings: &Settings,
    call: &Call,
    fill: Fill,
) -> Result<Return, CallError> {
    if settings.cores == 1 {
        return cores::run(books, settings, call, Some(fill), None);
    }
    let start = Checkpoint::take(books)?;
    let run = |books: &mut Books, watch| -> Result<_, Error> {
        let outcome = cores::run(books, settings, call, Some(fill), Some(watch));
        Ok((outcome, books.device.simulator_for("several cores run")?.end_race_watch()))
    };
    let mut watch = RaceWatch::default();
    loop {
        match run(books, watch)? {
            (Ok(_) | Err(CallError::Fault(_)), RaceVerdict::Unsure(closer)) => {
                start.restore(books)?;
                watch = closer;
            }
            (Err(CallError::Fault(mut later)), RaceVerdict::Race { core, pc, description, watch }) => {
                // One more run stops at the earlier access, for its backtrace: it may be in `memset`.
                start.restore(books)?;
                let (outcome, _) = run(books, watch)?;
                let earlier = match outcome.err().map(CallError::into_fault).transpose()? {
                    Some(fault) if fault.kind == FaultKind::DataRace => *fault,
                    // Code whose path depends on the addresses of its workspace may not come there again.
                    _ => Fault { pc: Some(pc), ..Fault::new(later.kind, "") },
                };
                let earlier = Fault {
                    message: format!("{description} is here"),
                    core: Some(core),
                    address: later.address,
                    buffer: later.buffer.clone(),
                    counts: None,
                    ..earlier
                };
                later.related.push(earlier);
                return Err(CallError::Fault(later));
            }
            (outcome, _) => return outcome,
        }
    }
}
