//! The state that few workers need. It is made on first use, because a host may have 100,000 workers.

use super::Worker;
use super::compute::{Computation, Credit};
use super::errors::Recovery;
use super::served::Served;
use crate::base::units::{Bytes, Nanos};
use crate::engine::report::StopPoint;
use crate::engine::timeline::Undurable;
use crate::format::Decoded;

/// The counts mean the same as in [`Counters`](crate::engine::Counters).
#[derive(Default)]
pub struct Extras {
    pub stop_point: Option<StopPoint>,
    /// Memory for bytes that wait to be decoded.
    pub array: Vec<u8>,
    pub decoded: Decoded,
    pub decode_time: Nanos,
    pub pool_time: Nanos,
    pub computation: Option<Computation>,
    pub credit: Credit,
    pub preprocess_time: Nanos,
    /// The worker's payload, overhead, requests and samples when it began its current upload.
    pub counts_at_open: (Bytes, Bytes, u64, u64),
    pub unsent: Bytes,
    /// When the eviction before the current unit ended, and how long the worker's latest sync took.
    pub evicted_at: Nanos,
    pub sync_time: Option<Nanos>,
    pub undurable: Undurable,
    pub served: Served,
    /// This is set under `on_error = count`.
    pub recovery: Option<Box<Recovery>>,
}

impl Extras {
    /// Resets all for a new epoch, but keeps the memory for decoding, and an outage that has not ended.
    /// `requests` is the number of the worker's requests in the epoch that has ended.
    pub fn reset(&mut self, requests: u64) {
        self.array.clear();
        let recovery = self.recovery.take().map(|recovery| Box::new(recovery.for_next_epoch(requests)));
        *self = Self { array: std::mem::take(&mut self.array), recovery, ..Self::default() };
    }
}

impl Worker {
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Returns when the latest unit's eviction ended, and the time of its sync.
    pub fn take_unit_times(&mut self) -> (Nanos, Option<Nanos>) {
        self.extras.as_mut().map_or((Nanos::ZERO, None), |extras| (extras.evicted_at, extras.sync_time.take()))
    }

    /// Takes the bytes that the worker has written to the page cache since its last sync.
    pub(super) fn take_undurable(&mut self) -> Undurable {
        self.extras.as_mut().map_or_else(Undurable::default, |extras| std::mem::take(&mut extras.undurable))
    }

    pub fn stop_point(&self) -> Option<StopPoint> {
        self.extras.as_ref()?.stop_point
    }
}
