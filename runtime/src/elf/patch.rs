//! What the two architectures' relocations share: the bytes to patch, and the ways that patching fails.

/// What one relocation patches: `bytes` starts at address `place`.
pub(super) struct Patch<'a> {
    pub kind: u32,
    pub bytes: &'a mut [u8],
    pub place: u64,
    pub symbol: u64,
    pub addend: Option<i64>,
    /// The symbol is weak, and nothing defines it.
    pub is_absent: bool,
}

/// Why a relocation cannot be applied.
pub(super) enum Unpatchable {
    Unknown,
    OutOfRange,
    Truncated,
}

impl Patch<'_> {
    pub fn read(&self, at: usize, size: usize) -> Result<u64, Unpatchable> {
        let bytes = self.bytes.get(at..at + size).ok_or(Unpatchable::Truncated)?;
        Ok(bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    /// Replaces the bits of `mask`.
    pub fn write(&mut self, at: usize, size: usize, mask: u64, value: u64) -> Result<(), Unpatchable> {
        let merged = self.read(at, size)? & !mask | value & mask;
        self.bytes[at..at + size].copy_from_slice(&merged.to_le_bytes()[..size]);
        Ok(())
    }
}

/// A value's bits, if it fits this many as a signed number.
pub(super) fn fitting(value: i64, bits: u32) -> Result<u64, Unpatchable> {
    if matches!(value >> (bits - 1), 0 | -1) { Ok(value as u64) } else { Err(Unpatchable::OutOfRange) }
}

/// Moves bit fields about: each is `(from, to, width)`.
pub(super) fn scatter(value: u64, fields: &[(u32, u32, u32)]) -> u64 {
    fields.iter().fold(0, |bits, (from, to, width)| bits | (value >> from & ((1 << width) - 1)) << to)
}
