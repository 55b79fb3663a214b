//! The core's own registers that guest code polls or must set: DWT, SysTick and the FPU switch on Arm, and the
//! counters on RISC-V. They follow the simulator's counts, never the host's clock.

use crate::{Counts, Fpu, Target};

const DWT_CTRL: u64 = 0xE000_1000;
const DWT_CYCCNT: u64 = 0xE000_1004;
const DWT_LAR: u64 = 0xE000_1FB0;
const SYST_CSR: u64 = 0xE000_E010;
const SYST_RVR: u64 = 0xE000_E014;
const SYST_CVR: u64 = 0xE000_E018;
const SYST_CALIB: u64 = 0xE000_E01C;
const CPUID: u64 = 0xE000_ED00;
const VTOR: u64 = 0xE000_ED08;
const CPACR: u64 = 0xE000_ED88;
const DEMCR: u64 = 0xE000_EDFC;
const FPCCR: u64 = 0xE000_EF34;

const MHARTID: u32 = 0xf14;

const FPU_ACCESS: u32 = 0xf << 20;
const TRACE_ENABLE: u32 = 1 << 24;
const TICK_INTERRUPT: u32 = 1 << 1;
const COUNT_FLAG: u32 = 1 << 16;
const NO_REFERENCE_CLOCK: u32 = 1 << 31;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct System {
    /// The cycle count up to which the timers below have run.
    synced: u64,
    dwt_control: u32,
    cycle_counter: u32,
    debug_control: u32,
    tick_control: u32,
    tick_reload: u32,
    tick_value: u32,
    vector_table: u32,
    coprocessor_access: u32,
    float_context: u32,
    /// What to add to our counts to get `mcycle` and `minstret`.
    riscv_offsets: [u64; 2],
    /// Set by `SEV`, taken by `WFE`.
    pub event: bool,
}

impl System {
    /// The state after a reset at this time.
    pub fn new(now: Counts) -> Self {
        let riscv_offsets = [now.cycles.wrapping_neg(), now.instructions.wrapping_neg()];
        Self { synced: now.cycles, float_context: 0xC000_0000, riscv_offsets, ..Self::default() }
    }

    pub fn enable_fpu(&mut self) {
        self.coprocessor_access = FPU_ACCESS;
    }

    /// Whether CPACR lets privileged code use Arm's FPU.
    pub fn fpu_is_enabled(&self) -> bool {
        self.coprocessor_access >> 20 & 1 == 1
    }

    /// Whether this Arm core has a modelled register at this address.
    pub fn has_register(target: Target, address: u64) -> bool {
        match address {
            SYST_CSR | SYST_RVR | SYST_CVR | SYST_CALIB | CPUID => true,
            VTOR => target.core.facts().has_vtor,
            DWT_CTRL | DWT_CYCCNT | DWT_LAR | DEMCR | CPACR | FPCCR => !target.is_armv6m(),
            _ => false,
        }
    }

    fn advance(&mut self, cycles: u64) {
        let elapsed = cycles.saturating_sub(self.synced);
        self.synced += elapsed;
        if self.dwt_control & 1 == 1 && self.debug_control & TRACE_ENABLE != 0 {
            self.cycle_counter = self.cycle_counter.wrapping_add(elapsed as u32);
        }
        if self.tick_control & 1 == 1 {
            // SysTick counts down to 0, which sets the flag, and reloads one cycle later.
            let (value, period) = (u64::from(self.tick_value), u64::from(self.tick_reload) + 1);
            let until_zero = if value > 0 { value } else { period };
            if elapsed >= until_zero && (value > 0 || period > 1) {
                self.tick_control |= COUNT_FLAG;
            }
            let after = if elapsed <= value { value - elapsed } else { period - 1 - (elapsed - value - 1) % period };
            self.tick_value = after as u32;
        }
    }

    pub fn read(&mut self, target: Target, address: u64, cycles: u64) -> u32 {
        self.advance(cycles);
        match address {
            DWT_CTRL => self.dwt_control,
            DWT_CYCCNT => self.cycle_counter,
            DEMCR => self.debug_control,
            SYST_CSR => {
                let control = self.tick_control;
                self.tick_control &= !COUNT_FLAG;
                // With no reference clock, the clock source reads as the core's.
                control | 1 << 2
            }
            SYST_RVR => self.tick_reload,
            SYST_CVR => self.tick_value,
            SYST_CALIB => NO_REFERENCE_CLOCK,
            VTOR => self.vector_table,
            CPACR => self.coprocessor_access,
            FPCCR => self.float_context,
            CPUID => target.core.facts().cpuid,
            _ => 0,
        }
    }

    /// Fails, with the reason, if the write asks for something that is not modelled.
    pub fn write(&mut self, target: Target, address: u64, value: u32, cycles: u64) -> Result<(), &'static str> {
        self.advance(cycles);
        match address {
            DWT_CTRL => self.dwt_control = value & 1,
            DWT_CYCCNT => self.cycle_counter = value,
            DEMCR => self.debug_control = value,
            SYST_CSR if value & TICK_INTERRUPT != 0 => {
                return Err("which turns on SysTick's interrupt; interrupts are not modelled, so poll it instead");
            }
            SYST_CSR => self.tick_control = self.tick_control & COUNT_FLAG | value & 1,
            SYST_RVR => self.tick_reload = value & 0xff_ffff,
            SYST_CVR => (self.tick_value, self.tick_control) = (0, self.tick_control & !COUNT_FLAG),
            VTOR => self.vector_table = value & !0x7f,
            CPACR if target.fpu != Fpu::None => self.coprocessor_access = value & FPU_ACCESS,
            FPCCR => self.float_context = value,
            _ => {}
        }
        Ok(())
    }

    /// Runs a CSR instruction on a RISC-V counter or `mhartid`, between the counts `before` and `after`. `source` is the value of
    /// its source register. Gives the value read, or `None` if the instruction is illegal.
    pub fn access_counter(
        &mut self,
        target: Target,
        core: u32,
        code: u32,
        source: u64,
        before: Counts,
        after: Counts,
    ) -> Option<u64> {
        let (csr, operation, source_field) = (code >> 20, code >> 12 & 7, code >> 15 & 31);
        let (is_high, is_read_only) = (csr & 0x80 != 0, csr >> 8 == 0xc);
        let writes = operation & 3 == 1 || source_field != 0;
        if csr == MHARTID {
            return (!writes).then_some(core.into());
        }
        if (is_high && target.word_bytes() == 8) || (writes && is_read_only) || csr & 0xf1f == 0xb01 {
            return None;
        }
        let (index, count, later) = match csr & 0x1f {
            0 | 1 => (0, before.cycles, after.cycles),
            2 => (1, before.instructions, after.instructions),
            // The event counters count nothing.
            _ => return Some(0),
        };
        let (whole, shift) = (count.wrapping_add(self.riscv_offsets[index]), if is_high { 32 } else { 0 });
        let old = whole >> shift & target.word_mask();
        if writes {
            let operand = if operation & 4 == 0 { source } else { u64::from(source_field) };
            let new = match operation & 3 {
                1 => operand,
                2 => old | operand,
                _ => old & !operand,
            };
            let whole = whole & !(target.word_mask() << shift) | new << shift;
            self.riscv_offsets[index] = whole.wrapping_sub(later);
        }
        Some(old)
    }
}
