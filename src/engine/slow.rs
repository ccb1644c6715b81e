//! The slowest operations of a phase, from which its outages are found.

use serde::{Deserialize, Serialize};

/// An operation that takes fewer nanoseconds than this never counts as an outage.
const MIN_LATENCY: u64 = 250_000_000;
const MAX_KEPT: usize = 256;

/// The start and end of each slow operation, in phase time and in order. If operations overlap, only the slowest is
/// kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SlowOperations(Vec<(u64, u64)>);

impl SlowOperations {
    #[inline]
    pub fn record(&mut self, end: u64, latency: u64) {
        if latency >= MIN_LATENCY {
            self.insert(end.saturating_sub(latency), end);
        }
    }

    #[cold]
    fn insert(&mut self, start: u64, end: u64) {
        let overlaps = |other: &(u64, u64)| other.0 < end && start < other.1;
        if self.0.iter().any(|other| overlaps(other) && other.1 - other.0 >= end - start) {
            return;
        }
        self.0.retain(|other| !overlaps(other));
        self.0.insert(self.0.partition_point(|other| other.0 < start), (start, end));
        if self.0.len() > MAX_KEPT {
            let shortest = (0..self.0.len()).min_by_key(|index| self.0[*index].1 - self.0[*index].0);
            self.0.remove(shortest.unwrap_or(0));
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(start, end)| self.insert(*start, *end));
    }

    pub fn spans(&self) -> &[(u64, u64)] {
        &self.0
    }
}
