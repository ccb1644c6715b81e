//! Finds data that an existing dataset describes but does not store. Reading such data puts no load on the storage.

use super::entry::Entry;
use super::files::Files;
use super::layout::{ChunkPlaces, Grid, Layout, Shape};
use crate::base::human::{bytes, count, counted};

/// Up to this share of the data may be missing, since that changes no metric by more than its noise.
const MAX_MISSING: f64 = 0.01;

impl Files {
    /// Describes the missing data, in a clause that ends a message.
    pub fn missing_data(&self) -> Option<String> {
        if self.lack(missing_samples).is_some() {
            return self.short_files();
        }
        if let Some((name, missing, all)) = self.lack(unwritten_bytes) {
            return Some(format!(
                "in files such as {name}, no block holds {} of the arrays' {}, and those bytes reach no storage; write the arrays in full",
                bytes(missing as f64),
                bytes(all as f64)
            ));
        }
        // A chunk of a small array counts for less than a chunk of a large array.
        let (name, ..) = self.lack(|entry| absent_chunks(entry, Grid::chunk_bytes))?;
        let (missing, all) = sums(self.entries().iter().map(|entry| absent_chunks(entry, |_| 1)));
        Some(format!(
            "arrays such as {name} do not store {} of their {}, and those reach no storage; write the arrays in full",
            count(missing),
            counted(all, "chunk")
        ))
    }

    /// Describes the files that have fewer samples than `samples_per_file` promises, however few they lack.
    pub fn short_files(&self) -> Option<String> {
        let mut short = self.entries().iter().filter(|entry| entry.missing_samples > 0);
        let name = &short.next()?.name;
        let subject = match short.count() as u64 {
            0 => format!("{name} lacks"),
            others => format!("{name} and {} lack", counted(others, "other file")),
        };
        let (missing, all) = sums(self.entries().iter().map(missing_samples));
        Some(format!(
            "{subject} {} of the {} that `samples_per_file` promises; remove `samples_per_file` if the files differ, or copy them again if they are truncated",
            count(missing),
            counted(all, "sample")
        ))
    }

    pub fn lacks_a_chunk(&self) -> bool {
        self.entries().iter().any(|entry| absent_chunks(entry, |_| 1).0 > 0)
    }

    /// Describes the first archive in which the parts of samples lie apart, so that each part lacks the others.
    pub fn samples_apart(&self) -> Option<String> {
        self.entries().iter().find_map(|entry| {
            let description = entry.layout.as_ref()?.records()?.detail.as_ref()?.samples_apart.as_ref()?;
            Some(format!("in {}, {description}", entry.name))
        })
    }

    /// `measure` gives how many things a file lacks, and how many it should have. If too many are missing, the
    /// result has the name of the first file that lacks any, and both sums.
    fn lack(&self, measure: fn(&Entry) -> (u64, u64)) -> Option<(&str, u64, u64)> {
        let first = self.entries().iter().find(|entry| measure(entry).0 > 0)?;
        let (missing, all) = sums(self.entries().iter().map(measure));
        (missing as f64 > MAX_MISSING * all as f64).then_some((&first.name, missing, all))
    }
}

fn missing_samples(entry: &Entry) -> (u64, u64) {
    (entry.missing_samples, entry.samples + entry.missing_samples)
}

fn unwritten_bytes(entry: &Entry) -> (u64, u64) {
    let Some(Shape::Blocks(blocks)) = entry.layout.as_ref().map(|layout| &layout.shape) else { return (0, 0) };
    blocks.unwritten_bytes()
}

fn sums(pairs: impl Iterator<Item = (u64, u64)>) -> (u64, u64) {
    pairs.fold((0, 0), |sum, more| (sum.0.saturating_add(more.0), sum.1.saturating_add(more.1)))
}

/// The total weight of the chunks that a file does not store, and of all its chunks.
fn absent_chunks(entry: &Entry, weight: fn(&Grid) -> u64) -> (u64, u64) {
    sums(entry.layout.iter().flat_map(Layout::grids).map(|grid| {
        let all = grid.chunk_count();
        let stored = if let ChunkPlaces::Listed { chunks, .. } = &grid.places { chunks.len() as u64 } else { all };
        (all.saturating_sub(stored) * weight(grid), all * weight(grid))
    }))
}
