//! The MPU's say in an access. It narrows the permissions, and changes with the code's privilege.

use std::ops::Range;

use super::Machine;
use crate::fault::Cause;
use crate::{Access, AccessKind, CpuFault, FaultKind};

impl Machine {
    /// Works out again whether the MPU holds, and for which privilege.
    pub(super) fn update_mpu_view(&mut self) {
        let system = &self.core.system;
        let holds = system.mpu.is_enabled()
            && (system.mpu.applies_to_hard_fault() || system.nvic.execution_priority(self.registers.masks) >= 0);
        let view = holds.then(|| self.is_privileged());
        if view != self.core.mpu_view {
            self.core.mpu_view = view;
            self.revoke_accesses();
        }
    }

    /// Notes that the MPU's registers have changed.
    pub(super) fn reconsider_mpu(&mut self) {
        if self.core.mpu_view.is_some() {
            self.revoke_accesses();
        }
        self.update_mpu_view();
    }

    /// A range around an address, in all of which the MPU allows the running code this kind of access.
    pub fn mpu_range(&self, address: u64, kind: AccessKind) -> Option<Range<u64>> {
        let Some(is_privileged) = self.core.mpu_view else { return Some(0..u64::MAX) };
        let ruling = self.core.system.mpu.rule(address, is_privileged);
        ruling.permission.allows(kind).then_some(ruling.range)
    }

    pub fn mpu_allows(&self, mut range: Range<u64>, kind: AccessKind) -> bool {
        while !range.is_empty() {
            let Some(allowed) = self.mpu_range(range.start, kind) else { return false };
            range.start = allowed.end;
        }
        true
    }

    /// What `TT` tells of an address. Only privileged code learns the region's number.
    pub(super) fn test_target(&self, address: u64, as_unprivileged: bool) -> u64 {
        let ruling = self.core.mpu_view.map(|view| self.core.system.mpu.rule(address, view && !as_unprivileged));
        let allows = |kind| u64::from(ruling.as_ref().is_none_or(|ruling| ruling.permission.allows(kind)));
        let region = ruling.as_ref().and_then(|ruling| ruling.region).filter(|_| self.is_privileged());
        region.map_or(0, |number| 1 << 16 | number as u64)
            | allows(AccessKind::Read) << 18
            | allows(AccessKind::Write) << 19
            | u64::from(self.is_secure()) << 22
    }

    /// The fault, if the MPU refuses the running code this access.
    pub fn mpu_refusal(&self, pc: u64, access: Access) -> Option<CpuFault> {
        self.mpu_refusal_for(pc, access, self.core.mpu_view?)
    }

    pub(super) fn mpu_refusal_for(&self, pc: u64, access: Access, is_privileged: bool) -> Option<CpuFault> {
        let mut ruling = self.core.system.mpu.rule(access.address, is_privileged);
        while ruling.permission.allows(access.kind) {
            if ruling.range.end >= access.range().end {
                return None;
            }
            ruling = self.core.system.mpu.rule(ruling.range.end, is_privileged);
        }
        let code = if is_privileged { "privileged code" } else { "unprivileged code" };
        let why = match ruling.region {
            Some(region) => format!("which region {region} of the MPU forbids to {code}"),
            None => format!("which no region of the MPU opens to {code}"),
        };
        let is_read_only = access.kind == AccessKind::Write && ruling.permission.allows(AccessKind::Read);
        let kind = if is_read_only { FaultKind::ReadOnlyWrite } else { FaultKind::UnmappedAccess };
        Some(CpuFault::of_access(kind, pc, access, &why).caused_by(Cause::Protection(None)))
    }
}
