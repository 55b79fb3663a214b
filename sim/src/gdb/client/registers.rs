//! Reads and writes a server's registers: one at a time (`p`, `P`) where it can, or else all at once (`g`, `G`).

use std::ops::Range;

use super::connection::Connection;
use super::description::Slot;
use crate::DeviceError;
use crate::gdb::packet::little_endian;

/// What the server has turned out to lack. It says so with an empty reply.
#[derive(Default)]
pub(super) struct Registers {
    lacks_single_reads: bool,
    lacks_single_writes: bool,
}

/// Where a register's hexadecimal digits lie among those of all registers.
fn digits(slot: Slot) -> Range<usize> {
    2 * slot.offset..2 * (slot.offset + slot.bytes)
}

/// The digits of all registers, which must include these. Those of a register that cannot be read are `x`.
fn read_all(connection: &mut Connection, needed: Slot) -> Result<Vec<u8>, DeviceError> {
    let reply = connection.ask("g")?;
    let is_sound = reply.len() % 2 == 0 && reply.iter().all(|digit| digit.is_ascii_hexdigit() || *digit == b'x');
    if reply.is_empty() || !is_sound {
        return Err(connection.bad_reply("g", &reply));
    }
    if reply.len() < digits(needed).end {
        let problem = format!("offers register {} neither alone nor among all the others; upgrade it", needed.number);
        return Err(connection.error(problem));
    }
    Ok(reply)
}

impl Registers {
    pub fn read(&mut self, connection: &mut Connection, slot: Slot) -> Result<u64, DeviceError> {
        let value = |digits: &[u8]| {
            let bytes = hex::decode(digits).ok().filter(|bytes| bytes.len() == slot.bytes)?;
            Some(little_endian(&bytes))
        };
        if !self.lacks_single_reads {
            let command = format!("p{:x}", slot.number);
            let reply = connection.ask(&command)?;
            if !reply.is_empty() {
                return value(&reply).ok_or_else(|| connection.bad_reply(&command, &reply));
            }
            self.lacks_single_reads = true;
        }
        let all = read_all(connection, slot)?;
        value(&all[digits(slot)]).ok_or_else(|| connection.bad_reply("g", &all[digits(slot)]))
    }

    /// `banks` are registers of which `slot` is a view, as Arm's `sp` is of `msp` or `psp`. When all registers are
    /// written at once, the one in view must change too, or it would undo the write.
    pub fn write(
        &mut self,
        connection: &mut Connection,
        slot: Slot,
        banks: &[Slot],
        value: u64,
    ) -> Result<(), DeviceError> {
        let new = hex::encode(&value.to_le_bytes()[..slot.bytes]);
        if !self.lacks_single_writes {
            if connection.order_if_supported(&format!("P{:x}={new}", slot.number))? {
                return Ok(());
            }
            self.lacks_single_writes = true;
        }
        let mut all = read_all(connection, slot)?;
        let in_view = banks.iter().find(|bank| all.get(digits(**bank)) == Some(&all[digits(slot)]));
        for changed in in_view.into_iter().chain([&slot]) {
            all[digits(*changed)].copy_from_slice(new.as_bytes());
        }
        connection.order(&format!("G{}", String::from_utf8_lossy(&all).replace('x', "0")))
    }
}
