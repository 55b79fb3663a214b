//! Several cores on one machine. One runs at a time, and the others are parked with their registers and clocks.

use crate::engine::{SavedCore, Tiered};
use crate::isa::timing;
use crate::machine::{CoreState, Machine, Races};
use crate::{Counts, DeviceError, RaceWatch};

/// All that a core does not share with the others.
struct Parked {
    registers: SavedCore,
    state: CoreState,
}

impl Parked {
    fn running(machine: &Machine, engines: &Tiered) -> Self {
        Self { registers: engines.unicorn.save(machine), state: machine.core.clone() }
    }
}

/// The cores that have been started.
#[derive(Default)]
pub(super) struct Cores {
    /// By number. The running core's place is empty.
    parked: Vec<Option<Parked>>,
    /// The instruction count that each core began with.
    began_at: u64,
}

impl Cores {
    pub fn are_started(&self) -> bool {
        !self.parked.is_empty()
    }

    /// The work of all cores, given the running one's: their instructions summed, and the latest of their clocks.
    pub fn total(&self, running: Counts) -> Counts {
        self.parked.iter().flatten().fold(running, |total, core| Counts {
            instructions: total.instructions + (core.state.counts.instructions - self.began_at),
            cycles: total.cycles.max(core.state.counts.cycles),
        })
    }

    pub fn start(&mut self, machine: &mut Machine, engines: &Tiered, count: u32) {
        self.stop(machine);
        self.parked = (0..count).map(|core| (core > 0).then(|| Parked::running(machine, engines))).collect();
        self.began_at = machine.core.counts.instructions;
    }

    pub fn switch(&mut self, machine: &mut Machine, engines: &mut Tiered, core: u32) -> Result<(), DeviceError> {
        if core == machine.core_number {
            return Ok(());
        }
        if std::mem::take(&mut machine.has_sent_event) {
            for other in self.parked.iter_mut().flatten() {
                other.state.system.event = true;
            }
        }
        let next =
            self.parked.get_mut(core as usize).and_then(Option::take).ok_or(DeviceError::NoCore(core as usize))?;
        self.parked[machine.core_number as usize] = Some(Parked::running(machine, engines));
        engines.unicorn.restore(machine, &next.registers);
        if machine.core.mpu_view.is_some() || next.state.mpu_view.is_some() {
            machine.revoke_accesses();
        }
        machine.core = next.state;
        machine.core_number = core;
        if let Some(races) = &mut machine.races {
            races.core = core as u8;
            machine.revoke_accesses();
        }
        Ok(())
    }

    pub fn pass_barrier(&mut self, machine: &mut Machine) {
        let release = self.total(machine.core.counts).cycles + timing::barrier_cycles(self.parked.len() as u64);
        for core in self.parked.iter_mut().flatten() {
            core.state.counts.cycles = release;
        }
        machine.core.counts.cycles = release;
        if let Some(races) = &mut machine.races {
            races.pass_barrier();
            machine.revoke_accesses();
        }
    }

    pub fn watch_races(&self, machine: &mut Machine, watch: RaceWatch) {
        let races = Races::new(watch, machine.target.page_bytes(), machine.core_number as u8, self.began_at);
        machine.races = Some(Box::new(races));
        machine.revoke_accesses();
    }

    pub fn stop(&mut self, machine: &mut Machine) {
        machine.core.counts = self.total(machine.core.counts);
        machine.has_sent_event = false;
        machine.core_number = 0;
        *self = Self::default();
    }
}
