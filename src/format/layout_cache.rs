//! Caches the layouts of generated files, where computing a layout takes a pass over all of a file's samples.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use super::layout::Layout;
use crate::base::host;
use crate::lang::spec::Content;

/// A phase that reads whole files needs each layout once in an epoch, so the default cache is small.
const DEFAULT_CAPACITY_BYTES: u64 = 48 << 20;
/// The least memory that a layout is assumed to need, however few samples it has.
const MIN_LAYOUT_BYTES: u64 = 384;
/// The memory that a layout needs for each block of a file with steps.
const BLOCK_BYTES: u64 = 256;

/// The most memory that the layouts of one dataset may take.
pub fn max_index_bytes() -> u64 {
    host::memory_limit() / 4
}

/// The memory that one file's layout takes.
pub(super) fn layout_bytes(content: &Content) -> u64 {
    if let Some(writers) = content.writers {
        return MIN_LAYOUT_BYTES + writers.blocks() * BLOCK_BYTES;
    }
    // Scattered records are listed twice: in their order and by offset.
    let per_sample = if content.format.descriptor().has_scattered_records { 48 } else { 24 };
    content.samples_per_file.saturating_mul(per_sample).max(MIN_LAYOUT_BYTES)
}

/// How many files' layouts are always kept.
pub(super) fn layouts_that_fit(content: &Content) -> u64 {
    (DEFAULT_CAPACITY_BYTES / layout_bytes(content)).max(1)
}

#[derive(Debug)]
pub(super) struct LayoutCache {
    layouts: RwLock<HashMap<u64, Layout>>,
    capacity_bytes: AtomicU64,
}

impl Default for LayoutCache {
    fn default() -> Self {
        Self { layouts: RwLock::default(), capacity_bytes: DEFAULT_CAPACITY_BYTES.into() }
    }
}

impl LayoutCache {
    /// Makes room for a phase that comes back to a file for each of its parts.
    pub fn enlarge(&self) {
        self.capacity_bytes.fetch_max(max_index_bytes(), Relaxed);
    }

    pub fn get_or_make(&self, key: u64, content: &Content, make: impl FnOnce() -> Layout) -> Layout {
        if let Some(known) = self.layouts.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return known.clone();
        }
        let layout = make();
        let mut layouts = self.layouts.write().unwrap_or_else(PoisonError::into_inner);
        if (layouts.len() as u64).saturating_mul(layout_bytes(content)) > self.capacity_bytes.load(Relaxed) {
            layouts.clear();
        }
        layouts.insert(key, layout.clone());
        layout
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Distribution;
    use crate::format::layout::Records;
    use crate::lang::spec::{Format, Sample};

    #[test]
    fn a_phase_that_splits_files_makes_each_layout_once() {
        let names = String::from("#").try_into().unwrap();
        let content = Content::new(Format::PLAIN, Sample::Bytes(Distribution::Fixed(1)), names, 0);
        let content = Content { samples_per_file: 100_000, ..content };
        let cache = LayoutCache::default();
        cache.enlarge();
        let mut made = 0;
        for file in (0..40).cycle().take(400) {
            cache.get_or_make(file, &content, || {
                made += 1;
                Records::regular(1, 1, 0, 1, 1).into()
            });
        }
        assert_eq!(made, 40);
    }
}
