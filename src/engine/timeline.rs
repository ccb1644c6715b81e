//! Bytes over phase time, in constant memory however long the phase runs.

use serde::{Deserialize, Serialize};

use crate::base::units::{Bytes, Nanos};

const MAX_BINS: usize = 200;
/// The initial `shift`, which makes a bin about a millisecond wide.
const FINEST: u32 = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeline {
    /// A bin is two to the power of this many nanoseconds.
    shift: u32,
    pub bins: Vec<Bytes>,
}

/// Bytes that have reached the page cache, and that no sync has covered yet.
#[derive(Clone, Copy, Default)]
pub struct Undurable {
    pub bytes: Bytes,
    /// The phase time at which the first of them were submitted.
    pub since: Nanos,
}

impl Undurable {
    pub fn add(&mut self, other: Self) {
        if self.bytes.is_zero() || (!other.bytes.is_zero() && other.since < self.since) {
            self.since = other.since;
        }
        self.bytes += other.bytes;
    }
}

impl Timeline {
    pub fn new() -> Self {
        Self { shift: FINEST, bins: Vec::new() }
    }

    pub fn bin_width(&self) -> Nanos {
        Nanos(1 << self.shift)
    }

    #[inline]
    fn bin_at(&self, time: Nanos) -> usize {
        (time.get() >> self.shift) as usize
    }

    #[inline(always)]
    pub fn record(&mut self, time: Nanos, bytes: Bytes) {
        if self.bin_at(time) >= self.bins.len() {
            self.reach(time);
        }
        let bin = self.bin_at(time);
        self.bins[bin] += bytes;
    }

    /// Records bytes that became durable at `time`. Nothing shows when the storage took each of them, so they are
    /// spread evenly from their first write on.
    pub fn record_durable(&mut self, Undurable { bytes, since }: Undurable, time: Nanos) {
        if bytes.is_zero() {
            return;
        }
        self.reach(time);
        let mut recorded = Bytes::ZERO;
        for bin in self.bin_at(since)..self.bin_at(time) {
            let share = (self.bin_width() * (bin as u64 + 1) - since).ratio(time - since);
            let so_far = Bytes((bytes.as_f64() * share) as u64).min(bytes);
            self.bins[bin] += so_far - recorded;
            recorded = so_far;
        }
        self.record(time, bytes - recorded);
    }

    /// Subtracts the most recently recorded bytes.
    pub fn retract(&mut self, mut bytes: Bytes) {
        for bin in self.bins.iter_mut().rev() {
            let taken = bytes.min(*bin);
            *bin -= taken;
            bytes -= taken;
        }
    }

    #[cold]
    fn reach(&mut self, time: Nanos) {
        while self.bin_at(time) >= MAX_BINS {
            self.coarsen();
        }
        self.bins.resize(self.bins.len().max(self.bin_at(time) + 1), Bytes::ZERO);
    }

    fn coarsen(&mut self) {
        (self.shift, self.bins) =
            (self.shift + 1, self.bins.chunks(2).map(|pair| pair.iter().copied().sum()).collect());
    }

    pub fn add(&mut self, other: &Self) {
        while self.shift < other.shift {
            self.coarsen();
        }
        (0..).zip(&other.bins).for_each(|(bin, bytes)| self.record(other.bin_width() * bin, *bytes));
    }
}
