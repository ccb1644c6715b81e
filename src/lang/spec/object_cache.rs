//! An `each` whose turns store, read and evict the objects of a cache, as an LLM server does with its KV cache.
//!
//! What such a turn does depends on what the cache holds at that moment, so a plan has only its expected work.

use super::dataset::Content;
use crate::base::units::Nanos;

/// The role of each member, by the member's index. Exactly one member stores.
#[derive(Debug)]
pub struct ObjectCache {
    pub roles: Vec<CacheRole>,
}

#[derive(Debug)]
pub enum CacheRole {
    /// Stores the turn's object, in the rank's `memory` if it fits there.
    Store { memory: u64, concurrency: u64 },
    /// Reads the turn's object. `times` has one mean for all objects, or one for each class of sizes.
    Read { times: Vec<f64>, max_size: u64 },
    /// Reads the objects of the earlier turns of the same conversation.
    Recall { continues: f64, users: u64, forget_after: Nanos },
    /// Deletes the least recently used objects beyond the capacity, or without a capacity the turn's object.
    Delete { capacity: Option<u64> },
}

impl CacheRole {
    /// The mean number of operations that the member makes for a turn whose object is `file`, if every object is on
    /// storage when it is wanted.
    pub fn mean_operations(&self, content: &Content, file: u64) -> f64 {
        match self {
            Self::Store { .. } | Self::Delete { .. } => 1.0,
            Self::Read { max_size, .. } if content.file_payload(file) > *max_size => 0.0,
            Self::Read { times, .. } => times[content.size_class(file).unwrap_or(0) % times.len()],
            Self::Recall { continues, .. } => continues / (1.0 - continues),
        }
    }
}
