//! What is counted while a phase runs. Each thread counts alone, and the counts are added later.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::page_cache::PageCounts;
use super::slow::SlowOperations;
use super::timeline::Timeline;
use crate::base::histogram;
use crate::base::units::{Bytes, Nanos};
use crate::format::Decoded;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub samples: u64,
    pub payload: Bytes,
    /// Framing, over-read, footers and padding.
    pub overhead: Bytes,
    /// The part of `overhead` that is footers, and the part that is over-read.
    pub index_bytes: Bytes,
    pub over_read: Bytes,
    pub requests: u64,
    /// Reads of footers, and follow-up requests after a short read or write.
    pub overhead_requests: u64,
    pub opens: u64,
    pub syncs: u64,
    /// The entries that a `list` has found.
    pub entries: u64,
    pub decoded: Decoded,
    /// The time of all operations, summed even where they overlap.
    pub io_time: Nanos,
    /// The CPU time of the event loops' threads, and of the decoding tasks on other threads.
    pub event_loop_time: Nanos,
    pub pool_time: Nanos,
    /// The CPU time of `preprocess` on any thread. The two times above leave it out.
    pub preprocess_time: Nanos,
    /// The time that decoding took, on any thread.
    pub decode_time: Nanos,
    pub finished_at: Nanos,
    /// In a phase with steps: when the last sample became ready, counted from the epoch's start.
    pub read_until: Nanos,
    /// The bytes of uploads that a `duration` cut short before they were sent. No other count includes them.
    pub unsent: Bytes,
    pub pages: PageCounts,
}

impl Counters {
    /// The CPU time of the event loops and of their tasks on other threads.
    pub fn cpu_time(&self) -> Nanos {
        self.event_loop_time + self.pool_time + self.preprocess_time
    }

    /// Multiplies the storage counts to stand for `times` identical epochs.
    pub fn times(self, times: u64) -> Self {
        self.map_storage_counts(|count| count.saturating_mul(times))
    }

    pub fn map_storage_counts(mut self, change: impl Fn(u64) -> u64) -> Self {
        for bytes in [&mut self.payload, &mut self.overhead, &mut self.index_bytes, &mut self.over_read] {
            *bytes = Bytes(change(bytes.get()));
        }
        for count in
            [&mut self.samples, &mut self.requests, &mut self.overhead_requests, &mut self.opens, &mut self.syncs]
        {
            *count = change(*count);
        }
        self.entries = change(self.entries);
        self.io_time = Nanos(change(self.io_time.get()));
        self
    }

    pub fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        self.payload += other.payload;
        self.overhead += other.overhead;
        self.index_bytes += other.index_bytes;
        self.over_read += other.over_read;
        self.event_loop_time += other.event_loop_time;
        self.pool_time += other.pool_time;
        self.preprocess_time += other.preprocess_time;
        self.decode_time += other.decode_time;
        self.requests += other.requests;
        self.overhead_requests += other.overhead_requests;
        self.opens += other.opens;
        self.syncs += other.syncs;
        self.entries += other.entries;
        self.decoded.add(other.decoded);
        self.io_time = self.io_time.saturating_add(other.io_time);
        self.finished_at = self.finished_at.max(other.finished_at);
        self.read_until = self.read_until.max(other.read_until);
        self.unsent += other.unsent;
        self.pages.add(&other.pages);
    }
}

/// Longer latencies are recorded as this value, which is about five hours.
const MAX_LATENCY: u64 = 1 << 44;

/// Consecutive requests of one size.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct SizeRun {
    len: u64,
    requests: u64,
    fastest: Nanos,
}

impl SizeRun {
    fn empty(len: u64) -> Self {
        Self { len, requests: 0, fastest: Nanos::MAX }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distributions {
    #[serde(with = "histogram")]
    pub request_latency: Histogram<u64>,
    #[serde(with = "histogram")]
    pub open_latency: Histogram<u64>,
    #[serde(with = "histogram")]
    pub index_latency: Histogram<u64>,
    #[serde(with = "histogram")]
    pub sync_latency: Histogram<u64>,
    /// The time of all syncs, summed even where they overlap.
    pub sync_time: Nanos,
    /// The latency of the turns of a `mix` or an `each`. Only the first member records it.
    #[serde(with = "histogram")]
    pub turn_latency: Histogram<u64>,
    /// Most sizes are equal, so a run of equal sizes enters the other fields only when it ends. Those fields are
    /// therefore complete only in a total that was built with `add`.
    latest_sizes: SizeRun,
    /// Request sizes, for percentiles.
    #[serde(with = "histogram")]
    sizes: Histogram<u64>,
    /// Entry `n` counts the requests of more than `2^(n-1)` and up to `2^n` bytes.
    pub request_sizes: [u64; 32],
    /// The shortest latency among the requests in each entry of `request_sizes`.
    fastest: [Nanos; 32],
    pub timeline: Timeline,
    pub slow: SlowOperations,
    pub smallest_request: u64,
    pub largest_request: u64,
    pub requested_bytes: u128,
}

impl Distributions {
    pub fn new() -> Self {
        let latencies = || Histogram::new_with_max(MAX_LATENCY, 2).expect("the bounds are valid");
        Self {
            request_latency: latencies(),
            open_latency: latencies(),
            index_latency: latencies(),
            sync_latency: histogram::growing(),
            sync_time: Nanos::ZERO,
            turn_latency: histogram::growing(),
            sizes: histogram::growing(),
            latest_sizes: SizeRun::empty(0),
            request_sizes: [0; 32],
            fastest: [Nanos::MAX; 32],
            timeline: Timeline::new(),
            slow: SlowOperations::default(),
            smallest_request: u64::MAX,
            largest_request: 0,
            requested_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn record_request(&mut self, len: u64, latency: Nanos) {
        self.request_latency.saturating_record(latency.get());
        if len != self.latest_sizes.len {
            let ended = std::mem::replace(&mut self.latest_sizes, SizeRun::empty(len));
            self.record_sizes(ended);
        }
        self.latest_sizes.requests += 1;
        self.latest_sizes.fastest = self.latest_sizes.fastest.min(latency);
    }

    #[inline(never)]
    fn record_sizes(&mut self, SizeRun { len, requests, fastest }: SizeRun) {
        if requests == 0 {
            return;
        }
        let power = len.next_power_of_two().ilog2() as usize;
        self.request_sizes[power] += requests;
        self.fastest[power] = self.fastest[power].min(fastest);
        self.smallest_request = self.smallest_request.min(len);
        self.largest_request = self.largest_request.max(len);
        self.requested_bytes += u128::from(len) * u128::from(requests);
        _ = self.sizes.record_n(len, requests);
    }

    pub fn record_sync(&mut self, latency: Nanos) {
        _ = self.sync_latency.record(latency.get());
        self.sync_time = self.sync_time.saturating_add(latency);
    }

    /// The mean latency, in nanoseconds, if each request had been as fast as the fastest of its size.
    pub fn unqueued_latency(&self) -> Option<f64> {
        let requests: u64 = self.request_sizes.iter().sum();
        let times = self.request_sizes.iter().zip(self.fastest).map(|(count, time)| *count as f64 * time.as_f64());
        (requests > 0).then(|| times.sum::<f64>() / requests as f64)
    }

    /// The request size at a quantile, within 1%.
    pub fn size_at(&self, quantile: f64) -> u64 {
        self.sizes.lowest_equivalent(self.sizes.value_at_quantile(quantile)).max(self.smallest_request)
    }

    pub fn add(&mut self, other: &Self) {
        self.request_latency += &other.request_latency;
        self.open_latency += &other.open_latency;
        self.index_latency += &other.index_latency;
        self.sync_latency += &other.sync_latency;
        self.sync_time = self.sync_time.saturating_add(other.sync_time);
        self.turn_latency += &other.turn_latency;
        self.sizes += &other.sizes;
        self.timeline.add(&other.timeline);
        self.slow.add(&other.slow);
        self.fastest.iter_mut().zip(other.fastest).for_each(|(fastest, other)| *fastest = other.min(*fastest));
        self.record_sizes(other.latest_sizes);
        self.request_sizes.iter_mut().zip(other.request_sizes).for_each(|(count, other)| *count += other);
        self.smallest_request = self.smallest_request.min(other.smallest_request);
        self.largest_request = self.largest_request.max(other.largest_request);
        self.requested_bytes += other.requested_bytes;
    }
}
