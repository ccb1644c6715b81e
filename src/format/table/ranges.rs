//! The parts of a file that are in memory, for a library to read from.

use bytes::Bytes;

/// Each range's offset and bytes, by ascending offset.
pub struct Ranges(pub(super) Vec<(u64, Bytes)>);

impl Ranges {
    pub fn one(offset: u64, bytes: Vec<u8>) -> Self {
        Self(vec![(offset, bytes.into())])
    }

    /// The bytes in memory from `offset` on, if there are at least `len` of them.
    pub fn from(&self, offset: u64, len: u64) -> Option<Bytes> {
        let (start, bytes) = &self.0[self.0.partition_point(|(start, _)| *start <= offset).checked_sub(1)?];
        ((offset - start).saturating_add(len) <= bytes.len() as u64).then(|| bytes.slice((offset - start) as usize..))
    }

    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}
