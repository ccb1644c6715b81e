//! The share of requests that are sequential, by one definition for recorded jobs and for plans.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// Workers may take turns in one file, so a request may continue any of this many requests before it.
const MAX_RECENT: usize = 16;

/// Counts the requests that start where a recent request to the same file ended.
pub struct Sequentiality<File> {
    recent_ends: HashMap<File, VecDeque<u64>>,
    requests: u64,
    sequential: u64,
}

impl<File: Eq + Hash> Sequentiality<File> {
    pub fn new() -> Self {
        Self { recent_ends: HashMap::new(), requests: 0, sequential: 0 }
    }

    pub fn add(&mut self, file: File, offset: u64, len: u64) {
        let ends = self.recent_ends.entry(file).or_default();
        self.requests += 1;
        if let Some(position) = ends.iter().position(|end| *end == offset) {
            self.sequential += 1;
            ends.remove(position);
        }
        ends.truncate(MAX_RECENT - 1);
        ends.push_front(offset.saturating_add(len));
    }

    pub fn requests(&self) -> u64 {
        self.requests
    }

    pub fn share(&self) -> Option<f64> {
        (self.requests > 0).then(|| self.sequential as f64 / self.requests as f64)
    }
}
