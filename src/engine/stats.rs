//! What is counted while a phase runs. Each thread counts alone, and the counts are added later.

use hdrhistogram::Histogram;

use crate::format::Decoded;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub samples: u64,
    pub payload: u64,
    /// Framing, over-read, footers and padding.
    pub overhead: u64,
    /// The footers' share of that.
    pub index_bytes: u64,
    pub requests: u64,
    /// Reads of footers, and the rest of requests that storage cut short.
    pub overhead_requests: u64,
    pub opens: u64,
    pub syncs: u64,
    pub decoded: Decoded,
    /// The time of all operations, summed even where they overlap.
    pub io_time: u64,
    pub finished_at: u64,
}

impl Counters {
    pub fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        self.payload += other.payload;
        self.overhead += other.overhead;
        self.index_bytes += other.index_bytes;
        self.requests += other.requests;
        self.overhead_requests += other.overhead_requests;
        self.opens += other.opens;
        self.syncs += other.syncs;
        self.decoded.add(other.decoded);
        self.io_time = self.io_time.saturating_add(other.io_time);
        self.finished_at = self.finished_at.max(other.finished_at);
    }
}

/// Longer latencies count as this: about five hours.
const LONGEST_LATENCY: u64 = 1 << 44;

#[derive(Clone, Debug)]
pub struct Distributions {
    pub request_latency: Histogram<u64>,
    pub open_latency: Histogram<u64>,
    pub index_latency: Histogram<u64>,
    /// Entry `n` counts the requests of more than `2^(n-1)` and up to `2^n` bytes.
    pub request_sizes: [u64; 32],
    pub smallest_request: u64,
    pub largest_request: u64,
    pub requested_bytes: u128,
}

impl Distributions {
    pub fn new() -> Self {
        let latencies = || Histogram::new_with_max(LONGEST_LATENCY, 2).expect("the bounds are valid");
        Self {
            request_latency: latencies(),
            open_latency: latencies(),
            index_latency: latencies(),
            request_sizes: [0; 32],
            smallest_request: u64::MAX,
            largest_request: 0,
            requested_bytes: 0,
        }
    }

    pub fn record_request(&mut self, len: u64, latency: u64) {
        self.request_latency.saturating_record(latency);
        self.request_sizes[len.next_power_of_two().ilog2() as usize] += 1;
        self.smallest_request = self.smallest_request.min(len);
        self.largest_request = self.largest_request.max(len);
        self.requested_bytes += u128::from(len);
    }

    pub fn add(&mut self, other: &Self) {
        self.request_latency += &other.request_latency;
        self.open_latency += &other.open_latency;
        self.index_latency += &other.index_latency;
        self.request_sizes.iter_mut().zip(other.request_sizes).for_each(|(count, other)| *count += other);
        self.smallest_request = self.smallest_request.min(other.smallest_request);
        self.largest_request = self.largest_request.max(other.largest_request);
        self.requested_bytes += other.requested_bytes;
    }
}
