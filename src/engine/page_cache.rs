//! A model of the page cache, for file systems on which the kernel does not count what it fetches.
//!
//! The model sees every buffered read and write of one folder. A page that was touched since the last eviction is
//! taken to be cached, unless more than the machine's memory has been fetched since.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::base::random::mix;
use crate::base::sync::locked;
use crate::base::units::{Bytes, Nanos};

const PAGE: u64 = 4096;
/// The model tracks files in regions of 64 pages, so that one `u64` has a bit for each page of a region.
const REGION: u64 = 64 * PAGE;
/// Beyond this many regions (about 1 MB of memory), the model drops half of them, and repeats that as needed.
const MAX_REGIONS: usize = 1 << 14;

/// One read or write.
pub struct PageAccess {
    /// A hash of the file's path.
    pub file: u64,
    pub offset: u64,
    pub len: u64,
    /// The time when the worker opened the file, and the time when the request ended.
    pub opened_at: Nanos,
    pub ended_at: Nanos,
}

/// Counts of bytes, estimated from the regions that the model tracks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PageCounts {
    pub requested: Bytes,
    /// The bytes of the pages that were not cached.
    pub fetched: Bytes,
    /// What `fetched` would be on a file system that drops a file's pages at every open, as FUSE does by default.
    pub fetched_per_open: Bytes,
}

impl PageCounts {
    pub fn add(&mut self, other: &Self) {
        self.requested += other.requested;
        self.fetched += other.fetched;
        self.fetched_per_open += other.fetched_per_open;
    }
}

pub struct PageCache(Mutex<Model>);

struct Model {
    regions: HashMap<u64, Region>,
    /// The model tracks only the regions whose hashes end in this many zero bits.
    halvings: u32,
    memory: Bytes,
    fetched: Bytes,
}

#[derive(Default)]
struct Region {
    pages: u64,
    /// The pages that were touched through files that were open at the same time, and that span of time.
    pages_while_open: u64,
    open_from: Nanos,
    open_until: Nanos,
    /// `Model::fetched` when the region was last touched.
    last_use: Bytes,
}

impl PageCache {
    pub fn new(memory: u64) -> Self {
        Self(Mutex::new(Model { regions: HashMap::new(), halvings: 0, memory: Bytes(memory), fetched: Bytes::ZERO }))
    }

    pub fn evict_all(&self) {
        let mut model = locked(&self.0);
        model.regions.clear();
        model.halvings = 0;
    }

    pub fn touch(&self, accesses: impl Iterator<Item = PageAccess>) -> PageCounts {
        let mut model = locked(&self.0);
        let mut counts = PageCounts::default();
        for access in accesses {
            for region in access.offset / REGION..(access.offset + access.len).div_ceil(REGION) {
                model.touch(&access, region, &mut counts);
            }
        }
        counts
    }
}

impl Model {
    fn touch(&mut self, access: &PageAccess, index: u64, counts: &mut PageCounts) {
        let key = mix(mix(access.file).wrapping_add(index));
        if key.trailing_zeros() < self.halvings {
            return;
        }
        let start = access.offset.saturating_sub(index * REGION);
        let end = (access.offset + access.len - index * REGION).min(REGION);
        if start >= end {
            return;
        }
        let pages = (u64::MAX >> (64 - end.div_ceil(PAGE))) & (u64::MAX << (start / PAGE));
        let region = self.regions.entry(key).or_default();
        if self.fetched - region.last_use > self.memory {
            *region = Region::default();
        }
        if access.opened_at > region.open_until || access.ended_at < region.open_from {
            region.pages_while_open = 0;
            region.open_from = access.opened_at;
            region.open_until = Nanos::ZERO;
        }
        let weight = 1 << self.halvings;
        let bytes_missing_from = |cached: u64| Bytes(u64::from((pages & !cached).count_ones()) * PAGE * weight);
        counts.requested += Bytes((end - start) * weight);
        counts.fetched += bytes_missing_from(region.pages);
        counts.fetched_per_open += bytes_missing_from(region.pages_while_open);
        self.fetched += bytes_missing_from(region.pages);
        region.pages |= pages;
        region.pages_while_open |= pages;
        region.open_until = region.open_until.max(access.ended_at);
        region.last_use = self.fetched;
        while self.regions.len() > MAX_REGIONS {
            self.halvings += 1;
            self.regions.retain(|key, _| key.trailing_zeros() >= self.halvings);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: Bytes = Bytes(1 << 20);

    /// Reads files of 1 MiB one after the other, each between its own open and close.
    fn read_files(cache: &PageCache, files: u64, start_time: u64) -> PageCounts {
        cache.touch((0..files).map(|file| {
            let time = Nanos(start_time + 2 * file);
            PageAccess { file: mix(file), offset: 0, len: MIB.get(), opened_at: time, ended_at: time + Nanos(1) }
        }))
    }

    #[test]
    fn a_second_pass_is_cached_until_an_eviction_or_a_new_open() {
        let cache = PageCache::new(1 << 30);
        assert_eq!(read_files(&cache, 10, 0).fetched, 10 * MIB);
        let again = read_files(&cache, 10, 100);
        assert_eq!((again.requested, again.fetched, again.fetched_per_open), (10 * MIB, Bytes::ZERO, 10 * MIB));
        cache.evict_all();
        assert_eq!(read_files(&cache, 10, 200).fetched, 10 * MIB);
    }

    #[test]
    fn data_larger_than_memory_is_gone_before_it_is_read_again() {
        let cache = PageCache::new(5 << 20);
        read_files(&cache, 10, 0);
        assert_eq!(read_files(&cache, 10, 100).fetched, 10 * MIB);
    }

    #[test]
    fn small_reads_in_order_fetch_each_page_once() {
        let reads = (0..4096).map(|index| PageAccess {
            file: 1,
            offset: index * 100,
            len: 100,
            opened_at: Nanos::ZERO,
            ended_at: Nanos(1),
        });
        let counts = PageCache::new(1 << 30).touch(reads);
        assert_eq!((counts.requested, counts.fetched), (Bytes(409_600), Bytes(409_600)));
    }

    #[test]
    fn a_sample_of_the_regions_keeps_the_proportions() {
        let cache = PageCache::new(1 << 40);
        let mut counts = read_files(&cache, 50_000, 0);
        counts.add(&read_files(&cache, 50_000, 1 << 20));
        assert!(locked(&cache.0).regions.len() <= MAX_REGIONS);
        assert!((counts.fetched.ratio(counts.requested) - 0.5).abs() < 0.02, "{counts:?}");
    }
}
