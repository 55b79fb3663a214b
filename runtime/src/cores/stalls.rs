//! The faults of cores that do not finish: a deadlock and the instruction limit, with the place of each core.

use microrig_sim::{FaultKind, Register};

use super::{Status, Team};
use crate::call::{limit_fault, located};
use crate::{Error, Fault};

impl Team<'_, '_> {
    /// Where a core is, in a fault with this message.
    fn place_of(&mut self, core: usize, kind: FaultKind, message: String) -> Result<Fault, Error> {
        self.switch_to(core)?;
        let pc = self.attempt.books.device.register(Register::Pc)?;
        Ok(located(self.attempt.books, Fault { core: Some(core as u32), ..Fault::new(kind, message) }, pc))
    }

    /// The cores that have not returned, with one fault for all that do the same thing in the same place.
    fn places(&mut self, kind: FaultKind) -> Result<Vec<(Vec<usize>, Fault)>, Error> {
        let mut groups: Vec<(Vec<usize>, Fault)> = Vec::new();
        for core in 0..self.cores.len() {
            let doing = match self.cores[core].status {
                Status::Returned(_) => continue,
                Status::Running | Status::Released => "still running".into(),
                Status::Waiting => format!("waiting at barrier {} of the call", self.barriers + 1),
                Status::Asleep => "asleep".into(),
            };
            let place = self.place_of(core, kind, doing)?;
            match groups
                .iter_mut()
                .find(|(_, known)| known.message == place.message && known.backtrace == place.backtrace)
            {
                Some((cores, _)) => cores.push(core),
                None => groups.push((vec![core], place)),
            }
        }
        for (cores, place) in &mut groups {
            place.message = format!("{} {}", subject(cores, "is", "are"), place.message);
        }
        Ok(groups)
    }

    pub(super) fn deadlock(&mut self) -> Result<Fault, Error> {
        let mut places: Vec<_> = self.places(FaultKind::Deadlock)?.into_iter().map(|(_, place)| place).collect();
        let has_returned = |core: &usize| matches!(self.cores[*core].status, Status::Returned(_));
        let returned: Vec<_> = (0..self.cores.len()).filter(has_returned).collect();
        let mut facts: Vec<_> = places.iter().map(|place| place.message.clone()).collect();
        if !returned.is_empty() {
            facts.push(format!("{} returned", subject(&returned, "has", "have")));
        }
        let remedy = if self.cores.iter().any(|core| matches!(core.status, Status::Asleep)) {
            "no core is left to send an event"
        } else {
            "every core must call microrig_barrier() equally often"
        };
        let first = places.remove(0);
        Ok(Fault { message: format!("{}; {remedy}", facts.join(", and ")), related: places, ..first })
    }

    /// The limit's fault at the running core, with the others' places: it may be spinning for one of them.
    pub(super) fn out_of_instructions(&mut self, core: usize) -> Result<Fault, Error> {
        let message = limit_fault(0, self.attempt.settings.max_instructions).message;
        let fault = self.place_of(core, FaultKind::InstructionLimit, message)?;
        self.cores[core].status = Status::Running;
        let others = self.places(fault.kind)?.into_iter().filter(|(cores, _)| *cores != [core]);
        Ok(Fault { related: others.map(|(_, place)| place).collect(), ..fault })
    }
}

/// Such as `core 1 is`, or `cores 0, 2 and 3 are`.
fn subject(cores: &[usize], singular: &str, plural: &str) -> String {
    let mut numbers: Vec<_> = cores.iter().map(usize::to_string).collect();
    let last = numbers.pop().unwrap_or_default();
    if numbers.is_empty() {
        format!("core {last} {singular}")
    } else {
        format!("cores {} and {last} {plural}", numbers.join(", "))
    }
}
