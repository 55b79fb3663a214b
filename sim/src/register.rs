//! The names of a core's registers.

/// A register of the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Register {
    /// `r0` to `r14` on Arm, `x0` to `x31` on RISC-V.
    General(u8),
    /// The bits of `s0` to `s31` on Arm, or of `f0` to `f31` on RISC-V (where a `float` is boxed in ones).
    Float(u8),
    /// The program counter, without Arm's Thumb bit.
    Pc,
    /// `xPSR` on Arm, `mstatus` on RISC-V.
    Status,
    /// `FPSCR` on Arm, `fcsr` on RISC-V.
    FloatStatus,
}
