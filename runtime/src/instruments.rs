//! What the runtime needs of a device beyond running code: counts, permissions and a watch on the stack.
//!
//! Only a simulator has these. This is the one place that asks a device for its simulator, and each method says what a
//! device without one does in its stead.

use std::ops::Range;

use microrig_sim::{Counts, Device, DeviceError, Permission, Sample, Simulator};

pub(crate) trait Instruments: Device {
    /// The work done so far, if the device counts it.
    fn work_done(&mut self) -> Option<Counts> {
        self.simulator().map(|simulator| simulator.counts())
    }

    /// The instructions run so far, or 0.
    fn instructions_run(&mut self) -> u64 {
        self.work_done().map_or(0, |counts| counts.instructions)
    }

    /// The work at each instruction since the last time, or nothing.
    fn take_samples(&mut self) -> Vec<Sample> {
        self.simulator().map(Simulator::take_profile).unwrap_or_default()
    }

    /// Memory outside the board's map, if the device has any in which to put buffers between guards.
    fn room_for_guards(&mut self) -> Option<Range<u64>> {
        self.simulator().map(|simulator| simulator.spare())
    }

    /// Sets what guest code may do with a range. Real memory stays open.
    fn set_permission(&mut self, range: Range<u64>, permission: Permission) -> Result<(), DeviceError> {
        self.simulator().map_or(Ok(()), |simulator| simulator.protect(range, permission))
    }

    /// Lets this code read the whole word that a buffer ends in. Real memory lets any code.
    fn permit_word_wise_reads(&mut self, code: Vec<Range<u64>>) {
        if let Some(simulator) = self.simulator() {
            simulator.allow_word_wise_reads(code);
        }
    }

    /// Starts measuring this stack, and makes leaving it a fault, where that is possible.
    fn guard_stack(&mut self, stack: Range<u64>) {
        if let Some(simulator) = self.simulator() {
            simulator.watch_stack(stack);
        }
    }

    /// The most of that stack that has been in use, if it is measured.
    fn stack_peak(&mut self) -> Option<u64> {
        self.simulator().map(|simulator| simulator.peak_stack_bytes())
    }

    /// Has runs stop before the instruction at an address, or no longer. Other devices never stop there.
    fn stop_before(&mut self, address: u64, stops: bool) {
        if let Some(simulator) = self.simulator() {
            simulator.set_breakpoint(address, stops);
        }
    }

    /// The whole simulator, for `work` that no other device can do: several cores, or a program from reset.
    fn simulator_for(&mut self, work: &str) -> Result<&mut Simulator, crate::Error> {
        self.simulator().ok_or_else(|| crate::Error::Usage(format!("{work} only on the simulator")))
    }
}

impl<T: Device + ?Sized> Instruments for T {}
