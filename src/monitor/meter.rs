//! The counters that the engine's threads raise while a phase runs, and that the monitor reads meanwhile.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::buckets::{BUCKETS, bucket_of};
use super::sample::{Counts, Trouble};
use crate::base::sync::locked;
use crate::base::units::{Bytes, Nanos};

/// The totals of one event loop since its phase began. Only that loop's thread writes them, so it needs no atomic
/// addition. The alignment keeps two loops off one cache line.
#[repr(align(128))]
pub struct Meter {
    bytes: AtomicU64,
    samples: AtomicU64,
    errors: AtomicU64,
    latencies: [AtomicU64; BUCKETS],
    /// The trouble since the monitor's last reading.
    trouble: Mutex<Option<Trouble>>,
}

impl Default for Meter {
    fn default() -> Self {
        let zero = AtomicU64::default;
        let latencies = std::array::from_fn(|_| zero());
        Self { bytes: zero(), samples: zero(), errors: zero(), latencies, trouble: Mutex::default() }
    }
}

#[inline]
fn raise(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed) + amount, Relaxed);
}

impl Meter {
    #[inline]
    pub fn add_bytes(&self, bytes: Bytes) {
        raise(&self.bytes, bytes.get());
    }

    /// Takes back bytes that were written and never stored.
    pub fn retract_bytes(&self, bytes: Bytes) {
        self.bytes.store(self.bytes.load(Relaxed).saturating_sub(bytes.get()), Relaxed);
    }

    #[inline]
    pub fn add_samples(&self, samples: u64) {
        raise(&self.samples, samples);
    }

    #[inline]
    pub fn add_request(&self, latency: Nanos) {
        raise(&self.latencies[bucket_of(latency)], 1);
    }

    pub fn add_error(&self) {
        raise(&self.errors, 1);
    }

    /// Notes a time on the clock in which a worker's operations hung or failed.
    pub fn add_trouble(&self, start: Nanos, end: Nanos) {
        self.cover(Trouble { start, end, is_outage: false });
    }

    fn cover(&self, trouble: Trouble) {
        let earlier = &mut *locked(&self.trouble);
        *earlier = Trouble::cover(*earlier, Some(trouble));
    }
}

/// The accelerators' time since the phase began.
#[derive(Default)]
struct Accelerators {
    /// The compute time of all steps that have begun, and the start and the end of each rank's latest step.
    compute: Nanos,
    latest_steps: Vec<(Nanos, Nanos)>,
    /// The time of the epochs that have ended, and the start of the current epoch.
    epoch_time: Nanos,
    epoch_start: Option<Nanos>,
}

/// All meters of one phase on one host.
#[derive(Default)]
pub struct PhaseMeters {
    pub event_loops: Vec<Arc<Meter>>,
    accelerators: Option<Mutex<Accelerators>>,
}

/// The totals at a reading.
pub(super) struct Totals {
    bytes: u64,
    errors: u64,
    latencies: Vec<u64>,
    busy: f64,
    available: f64,
}

impl PhaseMeters {
    /// `accelerators` is the number of this host's ranks that compute, which may be 0.
    pub fn new(event_loops: usize, accelerators: usize) -> Self {
        let idle = || Accelerators { latest_steps: vec![Default::default(); accelerators], ..Accelerators::default() };
        Self {
            event_loops: (0..event_loops).map(|_| Arc::default()).collect(),
            accelerators: (accelerators > 0).then(|| Mutex::new(idle())),
        }
    }

    /// The payload and the samples that have been moved since the phase began.
    pub fn progress(&self) -> (Bytes, u64) {
        (Bytes(self.sum(|meter| &meter.bytes)), self.sum(|meter| &meter.samples))
    }

    fn sum(&self, counter: impl Fn(&Meter) -> &AtomicU64) -> u64 {
        self.event_loops.iter().map(|meter| counter(meter).load(Relaxed)).sum()
    }

    fn with_accelerators(&self, change: impl FnOnce(&mut Accelerators)) {
        if let Some(accelerators) = &self.accelerators {
            change(&mut locked(accelerators));
        }
    }

    /// Notes an outage between two epochs, which no worker has seen.
    pub fn add_outage(&self, start: Nanos, end: Nanos) {
        if let Some(meter) = self.event_loops.first() {
            meter.cover(Trouble { start, end, is_outage: true });
        }
    }

    pub fn begin_epoch(&self, now: Nanos) {
        self.with_accelerators(|all| all.epoch_start = Some(now));
    }

    pub fn end_epoch(&self, now: Nanos) {
        self.with_accelerators(|all| all.epoch_time += now - all.epoch_start.take().unwrap_or(now));
    }

    pub fn begin_step(&self, rank: usize, start: Nanos, compute: Nanos) {
        self.with_accelerators(|all| {
            all.compute += compute;
            all.latest_steps[rank] = (start, start + compute);
        });
    }

    pub(super) fn totals(&self, now: Nanos) -> Totals {
        let mut latencies = vec![0; BUCKETS];
        for meter in &self.event_loops {
            latencies.iter_mut().zip(&meter.latencies).for_each(|(sum, bucket)| *sum += bucket.load(Relaxed));
        }
        let mut totals = Totals {
            bytes: self.sum(|meter| &meter.bytes),
            errors: self.sum(|meter| &meter.errors),
            latencies,
            busy: 0.0,
            available: 0.0,
        };
        self.with_accelerators(|all| {
            let still_to_compute = all.latest_steps.iter().map(|(start, end)| end.saturating_sub(now.max(*start)));
            totals.busy = (all.compute - still_to_compute.sum()).seconds();
            let time = all.epoch_time + now.saturating_sub(all.epoch_start.unwrap_or(now));
            totals.available = time.seconds() * all.latest_steps.len() as f64;
        });
        totals
    }

    /// Returns what has happened since the reading `last`, and replaces that reading.
    pub(super) fn read(&self, last: &mut Totals, now: Nanos) -> (Counts, Option<Trouble>) {
        let mut totals = self.totals(now);
        // Bytes that were reported and then taken back are subtracted from the next bytes.
        totals.bytes = totals.bytes.max(last.bytes);
        let mut counts = Counts {
            bytes: totals.bytes - last.bytes,
            errors: totals.errors - last.errors,
            busy: totals.busy - last.busy,
            available: totals.available - last.available,
            ..Counts::default()
        };
        for (bucket, (requests, before)) in totals.latencies.iter().zip(&last.latencies).enumerate() {
            counts.latencies.record(bucket, requests - before);
        }
        *last = totals;
        let troubles = self.event_loops.iter().map(|meter| locked(&meter.trouble).take());
        (counts, troubles.fold(None, Trouble::cover))
    }
}
