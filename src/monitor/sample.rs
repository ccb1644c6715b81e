//! What a phase did in a stretch of time. Samples add up over time and over hosts.

use serde::{Deserialize, Serialize};

use super::buckets::Latencies;
use crate::base::units::Nanos;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub bytes: u64,
    pub errors: u64,
    pub retries: u64,
    pub latencies: Latencies,
    /// The seconds for which accelerators computed, and the seconds for which they could have, summed over ranks.
    pub busy: f64,
    pub available: f64,
}

impl Counts {
    fn add(&mut self, other: &Self) {
        self.bytes += other.bytes;
        self.errors += other.errors;
        self.retries += other.retries;
        self.latencies.add(&other.latencies);
        self.busy += other.busy;
        self.available += other.available;
    }

    pub fn au(&self) -> Option<f64> {
        (self.available > 0.0).then(|| (self.busy / self.available).clamp(0.0, 1.0))
    }
}

/// A time in which operations hung or failed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trouble {
    pub start: Nanos,
    pub end: Nanos,
    /// Whether the trouble is known to be an outage, and not just a slow request.
    pub is_outage: bool,
}

impl Trouble {
    /// The shortest time that includes both times.
    pub fn cover(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(Self::join)
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
            is_outage: self.is_outage || other.is_outage,
        }
    }
}

/// Times count from the start of the monitor, which is the same moment on all hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub start: Nanos,
    pub end: Nanos,
    /// The time between `start` and `end` for which the phase ran.
    pub active: Nanos,
    pub counts: Counts,
    pub trouble: Option<Trouble>,
}

impl Sample {
    /// Adds a later sample of the same hosts.
    pub fn append(&mut self, later: &Self) {
        self.join(later, self.active + later.active);
    }

    /// Adds what another host did at the same time.
    pub fn add_host(&mut self, other: &Self) {
        self.join(other, self.active.max(other.active));
    }

    fn join(&mut self, other: &Self, active: Nanos) {
        self.start = self.start.min(other.start);
        self.end = self.end.max(other.end);
        self.active = active;
        self.counts.add(&other.counts);
        self.trouble = Trouble::cover(self.trouble, other.trouble);
    }

    pub fn per_second(&self, amount: u64) -> f64 {
        amount as f64 / self.active.max(Nanos(1)).seconds()
    }
}
