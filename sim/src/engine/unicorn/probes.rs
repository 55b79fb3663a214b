//! The hooks on single instructions. Unicorn walks all of them each time one fires, so they are kept few.

use std::collections::BTreeMap;

use super::binding::{Binding, Probe};
use crate::DeviceError;
use crate::engine::history::{HOOKED_INSTRUCTION, WALKED_PROBE};

/// Past this many, all are dropped, and those that are still needed come back.
const FEW: usize = 24;
/// Coming back has a cost, so few are kept for this many instructions. Twice as many are kept for half as long.
const LIFETIME: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct Probes {
    by_address: BTreeMap<u64, Probe>,
    dropped_at: u64,
    /// How often all have been dropped. A block that had its probes in this generation still has them.
    pub generation: u64,
}

impl Probes {
    pub fn has(&self, address: u64) -> bool {
        self.by_address.contains_key(&address)
    }

    /// What one costs each time that it fires.
    pub fn cost(&self) -> i64 {
        HOOKED_INSTRUCTION + WALKED_PROBE * self.by_address.len() as i64
    }

    /// `now` counts the instructions that Unicorn has run. Host code pays nothing for probes.
    pub fn add(&mut self, binding: &mut Binding, addresses: &[u64], now: u64) -> Result<(), DeviceError> {
        let count = self.by_address.len();
        if count > FEW && now - self.dropped_at >= LIFETIME * FEW as u64 / count as u64 {
            self.dropped_at = now;
            self.generation += 1;
            for probe in std::mem::take(&mut self.by_address).into_values() {
                binding.remove_probe(probe);
            }
        }
        for &address in addresses {
            if !self.has(address) {
                self.by_address.insert(address, binding.add_probe(address)?);
            }
        }
        Ok(())
    }
}
