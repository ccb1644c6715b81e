//! What a service reports at the end of an epoch.

use serde::{Deserialize, Serialize};

use super::AutoscalerReport;
use crate::base::units::{Bytes, Nanos};
use crate::engine::report::RankReport;
use crate::engine::stats::Counters;

#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceReport {
    /// What each worker's threads have read. `workers` has the same order.
    pub readers: Vec<RankReport>,
    pub workers: Vec<WorkerCounts>,
    pub autoscaler: Option<AutoscalerReport>,
    /// The factor from these counts to the counts of the whole service. Only a simulation sets it above 1.
    pub weight: f64,
}

/// One worker's counts. The times are summed over its threads.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct WorkerCounts {
    pub splits: u64,
    pub sent_samples: u64,
    pub sent_bytes: Bytes,
    pub peak_buffered: u64,
    /// The time in which a thread worked on a split.
    pub busy: Nanos,
    pub buffer_wait: Nanos,
    pub split_wait: Nanos,
}

impl ServiceReport {
    /// What the whole service has read.
    pub fn total(&self) -> Counters {
        let mut total = Counters::default();
        self.readers.iter().for_each(|reader| total.add(&reader.counters));
        if self.weight == 1.0 {
            total
        } else {
            total.map_storage_counts(|count| (count as f64 * self.weight).round() as u64)
        }
    }

    /// Adds the report of the next host. The autoscaler runs on the first host.
    pub fn append(&mut self, mut next: Self) {
        self.readers.append(&mut next.readers);
        self.workers.append(&mut next.workers);
    }
}
