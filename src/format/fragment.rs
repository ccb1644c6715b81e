//! The ranges of records that the stage `pack` makes its windows of.

use super::Files;
use super::extent::{Extent, Rows};
use super::layout::Layout;

/// The part of a window that lies in one record. The whole window counts as one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment {
    pub row: u64,
    /// The offset within the record.
    pub offset: u64,
    pub len: u32,
    /// The bytes of the window that follow in other records.
    pub left: u32,
}

impl Fragment {
    /// The fragment's bytes in a record that starts at `record_start`.
    pub(super) fn extent(self, record_start: u64) -> Extent {
        let start = record_start + self.offset;
        let len = u64::from(self.len);
        let mut extent = Extent::toward(Rows { first: self.row, count: 1 }, start, start + len, len);
        if self.left == 0 {
            extent.close();
        }
        extent
    }
}

impl Files {
    pub fn mean_sample_bytes(&self) -> f64 {
        let samples = || self.entries().iter().map(|entry| entry.samples as f64).sum::<f64>();
        self.content().map_or_else(|| self.payload() / samples().max(1.0), |content| content.sample.mean_bytes())
    }

    /// The payload bytes of one sample. [`Layout::has_plain_records`] must hold for an existing file.
    pub fn record_payload(&self, file: u64, row: u64) -> u64 {
        if let Some(content) = self.content() {
            return content.sample_bytes(file, row);
        }
        let records = self.entries()[file as usize].layout.as_ref().and_then(Layout::records);
        records.expect("`pack` is checked against the files").places.get(row).payload
    }
}
