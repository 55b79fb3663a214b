//! The device's bytes: host memory that the engine and the simulator share, and a record of the pages in use.

#![allow(unsafe_code, reason = "the engine writes this memory through raw pointers, so we hold no references to it")]

use std::collections::BTreeMap;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};

use crate::DeviceError;

/// The engine maps memory in multiples of this, on every architecture.
const PAGE: u64 = 4096;

struct Span {
    start: u64,
    host: MmapRaw,
    /// A bit for each page that may have been written, so that a snapshot need not read the others.
    written: Vec<u64>,
}

/// The contents of each page that may have been written.
pub(crate) type Pages = BTreeMap<u64, Vec<u8>>;

pub(crate) struct Memory {
    spans: Vec<Span>,
}

impl Memory {
    /// Zeroed memory for these ranges. The host commits a page only when it is touched.
    pub fn new(ranges: impl Iterator<Item = Range<u64>>) -> Result<Self, DeviceError> {
        let mut paged: Vec<_> =
            ranges.map(|range| range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)).collect();
        paged.sort_by_key(|range| range.start);
        paged.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        let spans = paged.into_iter().map(|range| {
            let bytes = range.end - range.start;
            let host = MmapOptions::new()
                .len(bytes as usize)
                .no_reserve_swap()
                .map_anon()
                .map_err(|error| DeviceError::HostMemory { bytes, cause: error.to_string() })?;
            Ok(Span { start: range.start, host: host.into(), written: vec![0; (bytes / PAGE).div_ceil(64) as usize] })
        });
        Ok(Self { spans: spans.collect::<Result<_, _>>()? })
    }

    /// Each span's device address, size and host address, for the engine to map.
    pub fn mappings(&self) -> impl Iterator<Item = (u64, u64, *mut u8)> {
        self.spans.iter().map(|span| (span.start, span.host.len() as u64, span.host.as_mut_ptr()))
    }

    /// The span that holds all of these bytes, and their offset in it.
    fn locate(&self, address: u64, bytes: usize) -> Result<(usize, usize), DeviceError> {
        let found = self.spans.iter().enumerate().find_map(|(index, span)| {
            let offset = usize::try_from(address.checked_sub(span.start)?).ok()?;
            (offset.checked_add(bytes)? <= span.host.len()).then_some((index, offset))
        });
        found.ok_or(DeviceError::NoMemory { address, bytes: bytes as u64 })
    }

    /// Fails unless the whole range exists.
    pub fn require(&self, range: &Range<u64>) -> Result<(), DeviceError> {
        self.locate(range.start, (range.end - range.start) as usize).map(|_| ())
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), DeviceError> {
        let (span, offset) = self.locate(address, into.len())?;
        // SAFETY: `locate` checked the bounds. The engine runs on this thread, so it is not writing now.
        unsafe { self.spans[span].host.as_ptr().add(offset).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        let (span, offset) = self.locate(address, bytes.len())?;
        // SAFETY: as in `read`.
        unsafe { self.spans[span].host.as_mut_ptr().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.mark_written(address, bytes.len());
        Ok(())
    }

    pub fn mark_written(&mut self, address: u64, bytes: usize) {
        if let Ok((span, offset)) = self.locate(address, bytes) {
            for page in offset / PAGE as usize..(offset + bytes).div_ceil(PAGE as usize) {
                self.spans[span].written[page / 64] |= 1 << (page % 64);
            }
        }
    }

    pub fn is_written(&self, address: u64) -> bool {
        self.locate(address, 1).is_ok_and(|(span, offset)| {
            let page = offset / PAGE as usize;
            self.spans[span].written[page / 64] >> (page % 64) & 1 == 1
        })
    }

    fn written_pages(&self) -> Vec<u64> {
        let mut pages = Vec::new();
        for span in &self.spans {
            for (word, bits) in (0..).zip(&span.written).filter(|(_, bits)| **bits != 0) {
                pages.extend(
                    (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| span.start + (word * 64 + bit) * PAGE),
                );
            }
        }
        pages
    }

    pub fn save(&self) -> Result<Pages, DeviceError> {
        let copy = |page| {
            let mut bytes = vec![0; PAGE as usize];
            self.read(page, &mut bytes).map(|()| (page, bytes))
        };
        self.written_pages().into_iter().map(copy).collect()
    }

    pub fn restore(&mut self, pages: &Pages) -> Result<(), DeviceError> {
        for page in self.written_pages().into_iter().filter(|page| !pages.contains_key(page)) {
            self.write(page, &[0; PAGE as usize])?;
        }
        pages.iter().try_for_each(|(page, bytes)| self.write(*page, bytes))
    }
}
