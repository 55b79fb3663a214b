//! Simulators that serve one session after another, so that code which runs in each is translated only once.

use std::cell::RefCell;

use microrig_sim::{Board, Device, DeviceError, Engine, Register, Simulator, Snapshot, Stop};

/// A check has at most this many sessions open at once.
const MOST_IDLE: usize = 3;

struct Kept {
    simulator: Simulator,
    engine: Engine,
    when_new: Snapshot,
}

thread_local! {
    /// The last to come back is last.
    static IDLE: RefCell<Vec<Kept>> = const { RefCell::new(Vec::new()) };
}

/// A simulator that is as good as new, and goes back to its thread's idle ones when it is dropped.
pub(super) struct Recycled(Option<Kept>);

impl Recycled {
    pub fn new(board: &Board, engine: Engine) -> Result<Self, DeviceError> {
        let idle = IDLE.with_borrow_mut(|idle| {
            let position = idle.iter().rposition(|kept| kept.engine == engine && kept.simulator.board() == board)?;
            Some(idle.remove(position))
        });
        if let Some(mut kept) = idle {
            kept.simulator.start_afresh(&kept.when_new)?;
            return Ok(Self(Some(kept)));
        }
        let simulator = Simulator::with_engine(board, engine)?;
        Ok(Self(Some(Kept { when_new: simulator.snapshot()?, simulator, engine })))
    }

    fn get(&self) -> &Simulator {
        &self.0.as_ref().expect("it is held until the drop").simulator
    }

    fn get_mut(&mut self) -> &mut Simulator {
        &mut self.0.as_mut().expect("it is held until the drop").simulator
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        // A panic may have left it in mid-run.
        if std::thread::panicking() {
            return;
        }
        IDLE.with_borrow_mut(|idle| {
            idle.extend(self.0.take());
            idle.drain(..idle.len().saturating_sub(MOST_IDLE));
        });
    }
}

impl Device for Recycled {
    fn board(&self) -> &Board {
        self.get().board()
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), DeviceError> {
        self.get_mut().read(address, into)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.get_mut().write(address, bytes)
    }

    fn register(&mut self, register: Register) -> Result<u64, DeviceError> {
        self.get_mut().register(register)
    }

    fn set_register(&mut self, register: Register, value: u64) -> Result<(), DeviceError> {
        self.get_mut().set_register(register, value)
    }

    fn prepare_call(&mut self) -> Result<(), DeviceError> {
        self.get_mut().prepare_call()
    }

    fn return_address(&self) -> u64 {
        self.get().return_address()
    }

    fn resume(&mut self, instructions: u64) -> Result<Stop, DeviceError> {
        self.get_mut().resume(instructions)
    }

    fn runs_several_cores(&self) -> bool {
        true
    }

    fn simulator(&mut self) -> Option<&mut Simulator> {
        Some(self.get_mut())
    }
}
