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

    #[inline]
    pub fn record(&mut self, time: Nanos, bytes: Bytes) {
        if self.bin_at(time) >= self.bins.len() {
            self.reach(time);
        }
        let bin = self.bin_at(time);
        self.bins[bin] += bytes;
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
