//! What a copy of existing data holds: for each of the dataset's files, the stored files that belong to it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Encoder, Estimate, Files};

/// A file on storage, as it was when the inventory was taken. It may be a chunk of an array, or a companion file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredFile {
    /// The path, relative to the dataset's directory.
    pub name: String,
    pub len: u64,
    /// The time of the last change, in nanoseconds since 1970.
    pub modified: i64,
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub stored: Vec<StoredFile>,
    /// For each of the dataset's files, where its part of `stored` ends.
    ends: Vec<usize>,
}

impl Inventory {
    /// Adds what belongs to the dataset's next file.
    pub fn push(&mut self, stored: Vec<StoredFile>) {
        self.stored.extend(stored);
        self.ends.push(self.stored.len());
    }

    /// The positions in `stored` that belong to one of the dataset's files.
    pub fn positions(&self, file: u64) -> Range<usize> {
        let file = file as usize;
        file.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[file]
    }

    pub(super) fn of(&self, file: u64) -> &[StoredFile] {
        &self.stored[self.positions(file)]
    }

    pub fn bytes(&self) -> u128 {
        self.stored.iter().map(|stored| u128::from(stored.len)).sum()
    }

    /// All copied bytes count as payload.
    pub(super) fn estimate(&self, file: u64, request: u64) -> Estimate {
        let mut estimate =
            Estimate { further_opens: self.of(file).len().saturating_sub(1) as f64, ..Estimate::default() };
        for stored in self.of(file) {
            estimate.add_ranges(1.0, stored.len, request);
            estimate.payload += stored.len as f64;
        }
        estimate
    }
}

impl Files {
    /// The encoder that copies an existing file. It is `None` outside a `copy` of existing data.
    pub fn copier_of_existing(&self, file: u64) -> Option<Encoder> {
        let stored = self.inventory.as_ref()?.of(file);
        let lengths: Vec<(u64, u64)> = (0..).zip(stored.iter().map(|stored| stored.len)).collect();
        Some(Encoder::of_copy(&lengths, self.samples_in(file), stored.iter().map(|stored| stored.len).sum()))
    }
}
