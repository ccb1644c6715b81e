//! Evicts and inspects files through the descriptors that the workers open anyway.
//!
//! Opening a file before the timed part would cost the storage a request, and would put the file's name into the
//! kernel's name cache. A file whose name is not cached is therefore left alone until a worker first opens it. Its pages
//! may have outlived its name, so they are dropped at that moment.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use super::Directory;
use super::cache::{self, Residency};
use crate::base::os;
use crate::base::sync::locked;

const SHARDS: usize = 64;
/// Beyond 1.8 million names (19 MB), no more are remembered, and every open of a further file counts as its first.
const MAX_NAMES_PER_SHARD: usize = 28_000;
/// The first opens are all inspected. After them, the gap between two inspections doubles whenever the count does.
const ALWAYS_INSPECTED: u64 = 64;
const INSPECTIONS_PER_DOUBLING: u64 = 8;
/// An inspection is timed, so it looks only at the start of a file.
const MAX_INSPECTED_BYTES: u64 = 32 << 20;

/// Which files of one dataset have been opened. All phases and jobs that use the dataset share it.
#[derive(Debug)]
pub struct OpenedFiles {
    /// The hashes of the names that were opened since the last eviction.
    shards: [Mutex<HashSet<u64>>; SHARDS],
    is_untouched: AtomicBool,
}

impl Default for OpenedFiles {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Mutex::default()), is_untouched: AtomicBool::new(false) }
    }
}

impl OpenedFiles {
    /// Notes whether the files were cold when the run started, and no phase has read or written them since. A cached
    /// name then comes from a listing or a `stat`, and is no sign of cached pages.
    pub fn set_untouched(&self, is_untouched: bool) {
        self.is_untouched.store(is_untouched, Relaxed);
    }

    /// Call this at each eviction, so that each file's next open counts as its first.
    pub fn forget(&self) {
        self.shards.iter().for_each(|shard| locked(shard).clear());
    }
}

/// What a sample of one epoch's opens has shown.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The number of first opens that the sample stands for, and how many files' worth of pages they found cached.
    opens: f64,
    cached: f64,
    /// Whether the kernel would not say what is cached.
    pub is_hidden: bool,
    /// Whether the file system goes round the page cache.
    pub is_bypassed: bool,
    /// Whether a file had cached pages when it was opened once more.
    pub keeps_pages: bool,
    pub sparse_file: Option<String>,
}

impl Observed {
    /// The share of the files' pages that was cached when the workers began to read them.
    pub fn cached_share(&self) -> f64 {
        self.cached / self.opens.max(1.0)
    }
}

/// Watches the opens of one phase. It does nothing until a file has been left to it.
#[derive(Debug)]
pub struct FirstOpens {
    pub opened: Arc<OpenedFiles>,
    evicts: bool,
    /// Whether to find out if the file system keeps a file's pages from one open to the next.
    watches_reopens: bool,
    is_needed: AtomicBool,
    first_opens: AtomicU64,
    reopens: AtomicU64,
    observed: Mutex<Observed>,
}

impl FirstOpens {
    pub fn new(opened: Arc<OpenedFiles>, evicts: bool, watches_reopens: bool) -> Self {
        Self {
            opened,
            evicts,
            watches_reopens,
            is_needed: AtomicBool::new(watches_reopens),
            first_opens: AtomicU64::new(0),
            reopens: AtomicU64::new(0),
            observed: Mutex::default(),
        }
    }

    /// Whether a file may be opened outside the timed part. If it may not, the file is left to its first open.
    pub fn may_touch(&self, directory: &Directory, name: &str) -> bool {
        let is_cold = self.opened.is_untouched.load(Relaxed) || cache::is_name_cached(directory, name) == Some(false);
        if is_cold && !self.is_needed.load(Relaxed) {
            self.is_needed.store(true, Relaxed);
        }
        !is_cold
    }

    /// Call this after each open for reading, and before the first read.
    #[inline]
    pub(super) fn note(&self, name: &str, file: &File) -> std::io::Result<()> {
        if self.is_needed.load(Relaxed) { self.evict_and_inspect(name, file) } else { Ok(()) }
    }

    fn evict_and_inspect(&self, name: &str, file: &File) -> std::io::Result<()> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
        // The lock keeps other workers from reading the file before its pages are gone.
        let mut shard = locked(&self.opened.shards[hash as usize % SHARDS]);
        if shard.contains(&hash) {
            drop(shard);
            self.inspect_reopen(file);
            return Ok(());
        }
        if shard.len() < MAX_NAMES_PER_SHARD {
            shard.insert(hash);
        }
        if self.evicts {
            os::drop_clean_pages(file)?;
        }
        if let Some(weight) = weight_in_sample(self.first_opens.fetch_add(1, Relaxed)) {
            self.inspect_first_open(name, file, weight as f64);
        }
        Ok(())
    }

    fn inspect_first_open(&self, name: &str, file: &File, weight: f64) {
        let residency = cache::residency_of_file(file, 0..MAX_INSPECTED_BYTES);
        let is_sparse = cache::is_sparse(file);
        let mut observed = locked(&self.observed);
        observed.opens += weight;
        match residency {
            Residency::Share(share) => observed.cached += weight * share,
            Residency::Bypassed => observed.is_bypassed = true,
            Residency::Unknown => observed.is_hidden = true,
        }
        if is_sparse && observed.sparse_file.is_none() {
            observed.sparse_file = Some(name.into());
        }
    }

    fn inspect_reopen(&self, file: &File) {
        let is_sampled = self.watches_reopens && weight_in_sample(self.reopens.fetch_add(1, Relaxed)).is_some();
        if !is_sampled || locked(&self.observed).keeps_pages {
            return;
        }
        match cache::residency_of_file(file, 0..MAX_INSPECTED_BYTES) {
            Residency::Share(share) => locked(&self.observed).keeps_pages |= share > 0.0,
            Residency::Bypassed => locked(&self.observed).is_bypassed = true,
            Residency::Unknown => locked(&self.observed).is_hidden = true,
        }
    }

    /// Returns what was observed since the last call, and starts a new sample.
    pub fn end_epoch(&self) -> Observed {
        self.first_opens.store(0, Relaxed);
        self.reopens.store(0, Relaxed);
        std::mem::take(&mut *locked(&self.observed))
    }
}

/// How many opens the open with this index stands for, if it is in the sample.
fn weight_in_sample(index: u64) -> Option<u64> {
    if index < ALWAYS_INSPECTED {
        return Some(1);
    }
    let gap = (1 << index.ilog2()) / INSPECTIONS_PER_DOUBLING;
    index.is_multiple_of(gap).then_some(gap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_sample_stands_for_every_open() {
        let weights: Vec<u64> = (0..1 << 20).filter_map(weight_in_sample).collect();
        assert_eq!(weights.iter().sum::<u64>(), 1 << 20);
        assert!(weights.len() < 200);
    }
}
