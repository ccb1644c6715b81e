//! Bytes over phase time, in constant memory however long the phase runs.

use serde::{Deserialize, Serialize};

const MAX_BINS: usize = 200;
/// The initial `shift`, which makes a bin about a millisecond wide.
const FINEST: u32 = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeline {
    /// A bin is two to the power of this many nanoseconds.
    shift: u32,
    pub bins: Vec<u64>,
}

impl Timeline {
    pub fn new() -> Self {
        Self { shift: FINEST, bins: Vec::new() }
    }

    pub fn bin_width(&self) -> u64 {
        1 << self.shift
    }

    #[inline]
    pub fn record(&mut self, time: u64, bytes: u64) {
        if (time >> self.shift) as usize >= self.bins.len() {
            self.reach(time);
        }
        self.bins[(time >> self.shift) as usize] += bytes;
    }

    /// Subtracts the most recently recorded bytes.
    pub fn retract(&mut self, mut bytes: u64) {
        for bin in self.bins.iter_mut().rev() {
            let taken = bytes.min(*bin);
            *bin -= taken;
            bytes -= taken;
        }
    }

    #[cold]
    fn reach(&mut self, time: u64) {
        while (time >> self.shift) as usize >= MAX_BINS {
            self.coarsen();
        }
        self.bins.resize(self.bins.len().max((time >> self.shift) as usize + 1), 0);
    }

    fn coarsen(&mut self) {
        (self.shift, self.bins) = (self.shift + 1, self.bins.chunks(2).map(|pair| pair.iter().sum()).collect());
    }

    pub fn add(&mut self, other: &Self) {
        while self.shift < other.shift {
            self.coarsen();
        }
        (0..).zip(&other.bins).for_each(|(bin, bytes)| self.record(bin << other.shift, *bytes));
    }
}
