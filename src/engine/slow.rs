//! The slowest operations of a phase, from which its outages are found.

use serde::{Deserialize, Serialize};

use crate::base::units::Nanos;

/// An operation that takes less time than this never counts as an outage.
pub const MIN_LATENCY: Nanos = Nanos(250_000_000);
const MAX_KEPT: usize = 256;

/// The start and end of each slow operation, in phase time and in order. If operations overlap, only the slowest is
/// kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SlowOperations(Vec<(Nanos, Nanos)>);

impl SlowOperations {
    pub fn insert(&mut self, start: Nanos, end: Nanos) {
        let overlaps = |other: &(Nanos, Nanos)| other.0 < end && start < other.1;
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

    pub fn spans(&self) -> &[(Nanos, Nanos)] {
        &self.0
    }
}
