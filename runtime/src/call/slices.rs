//! Runs a device up to an instruction limit, in slices between which progress is reported.

use microrig_sim::support::counted;
use microrig_sim::{CpuFault, Device, FaultKind, Stop};

use super::Progress;
use crate::Error;
use crate::heap_meter::HeapMeter;
use crate::instruments::Instruments;

/// The instructions between reports of progress.
const SLICE: u64 = 20_000_000;

/// Runs until the device stops, or its instruction count would pass `deadline`.
pub(crate) fn run_in_slices(
    device: &mut dyn Device,
    heap_meter: &mut HeapMeter,
    deadline: u64,
    progress: Option<&Progress>,
) -> Result<Stop, Error> {
    loop {
        let before = device.instructions_run();
        let left = deadline.saturating_sub(before);
        let stop = heap_meter.resume(device, left.min(SLICE))?;
        if progress.is_some_and(|progress| !progress(device.instructions_run() - before)) {
            return Err(Error::Cancelled);
        }
        if stop != Stop::Limit || left <= SLICE {
            return Ok(stop);
        }
    }
}

pub(crate) fn limit_fault(pc: u64, limit: u64) -> CpuFault {
    let message = format!(
        "still running after {}; if that is not an endless loop, raise the instruction limit",
        counted(limit, "instruction")
    );
    CpuFault::new(FaultKind::InstructionLimit, pc, message)
}
