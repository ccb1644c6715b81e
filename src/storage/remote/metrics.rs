//! Counts the requests to a store, each attempt included.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::base::histogram;
use crate::base::units::Nanos;

static ALL_RETRIES: AtomicU64 = AtomicU64::new(0);

/// The number of retries in this process, inside and outside timed phases.
pub fn retries_so_far() -> u64 {
    ALL_RETRIES.load(Relaxed)
}

#[derive(Debug, Default)]
pub struct RequestMetrics {
    counts: Mutex<StoreCounts>,
    /// When the phase's `duration` ends.
    deadline: Mutex<Option<Instant>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoreCounts {
    /// For each endpoint, its attempts and how many of them failed.
    pub endpoints: BTreeMap<String, [u64; 2]>,
    pub retries: u64,
    pub throttled: u64,
    /// The time between attempts.
    pub backoff: Nanos,
    /// The time to first byte of each attempt that received a byte.
    #[serde(with = "histogram")]
    pub first_byte: Histogram<u64>,
    /// The upload time of each object or part that was stored, its retries included.
    #[serde(with = "histogram")]
    pub upload: Histogram<u64>,
}

impl Default for StoreCounts {
    fn default() -> Self {
        let (first_byte, upload) = (histogram::growing(), histogram::growing());
        Self { endpoints: BTreeMap::new(), retries: 0, throttled: 0, backoff: Nanos::ZERO, first_byte, upload }
    }
}

impl StoreCounts {
    pub fn plus(mut self, other: Self) -> Self {
        for (endpoint, [attempts, failed]) in other.endpoints {
            let totals = self.endpoints.entry(endpoint).or_default();
            *totals = [totals[0] + attempts, totals[1] + failed];
        }
        self.retries += other.retries;
        self.throttled += other.throttled;
        self.backoff += other.backoff;
        self.first_byte += other.first_byte;
        self.upload += other.upload;
        self
    }
}

impl RequestMetrics {
    fn note<T>(&self, change: impl FnOnce(&mut StoreCounts) -> T) -> T {
        change(&mut self.counts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads that go on long after `deadline` are abandoned.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn counts(&self) -> StoreCounts {
        self.note(|counts| counts.clone())
    }

    pub(super) fn attempt(&self, endpoint: &str, has_failed: bool, was_throttled: bool) {
        self.note(|counts| {
            counts.throttled += u64::from(was_throttled);
            match counts.endpoints.get_mut(endpoint) {
                Some(totals) => *totals = [totals[0] + 1, totals[1] + u64::from(has_failed)],
                None => _ = counts.endpoints.insert(endpoint.into(), [1, has_failed.into()]),
            }
        });
    }

    pub(super) fn retry(&self, times: u64, backoff: Duration) {
        if times > 0 {
            ALL_RETRIES.fetch_add(times, Relaxed);
            self.note(|counts| {
                counts.retries += times;
                counts.backoff += backoff.into();
            });
        }
    }

    pub(super) fn first_byte(&self, time: Duration) {
        self.note(|counts| _ = counts.first_byte.record(time.as_nanos() as u64));
    }

    pub(super) fn upload(&self, time: Duration) {
        self.note(|counts| _ = counts.upload.record(time.as_nanos() as u64));
    }
}
