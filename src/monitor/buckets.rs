//! A coarse histogram of latencies, which is cheap to fill, to copy and to send to another host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::units::Nanos;
use crate::result::Latency;

/// Each doubling of the latency has 16 buckets, so a bucket's middle is within about 3% of its latencies.
const SPLIT_BITS: u32 = 4;
/// The buckets reach from 64 ns to about five hours.
const MIN_POWER: u32 = 6;
const MAX_POWER: u32 = 44;
pub const BUCKETS: usize = ((MAX_POWER - MIN_POWER) << SPLIT_BITS) as usize;

#[inline]
pub fn bucket_of(latency: Nanos) -> usize {
    let latency = latency.get().clamp(1 << MIN_POWER, (1 << MAX_POWER) - 1);
    let power = latency.ilog2();
    let within = (latency >> (power - SPLIT_BITS)) & ((1 << SPLIT_BITS) - 1);
    ((power - MIN_POWER) << SPLIT_BITS) as usize + within as usize
}

/// The middle of a bucket, in seconds.
fn middle(bucket: u16) -> f64 {
    let power = u32::from(bucket >> SPLIT_BITS) + MIN_POWER;
    let within = f64::from(bucket & ((1 << SPLIT_BITS) - 1));
    (1u64 << power) as f64 * (1.0 + (within + 0.5) / f64::from(1 << SPLIT_BITS)) / 1e9
}

/// The number of requests in each bucket that has any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Latencies(BTreeMap<u16, u64>);

impl Latencies {
    pub fn record(&mut self, bucket: usize, requests: u64) {
        if requests > 0 {
            *self.0.entry(bucket as u16).or_default() += requests;
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(bucket, requests)| self.record((*bucket).into(), *requests));
    }

    pub fn requests(&self) -> u64 {
        self.0.values().sum()
    }

    /// The latency in seconds that this share of the requests did not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let wanted = (self.requests() as f64 * share).ceil() as u64;
        let mut seen = 0;
        let found = self.0.iter().find(|(_, requests)| {
            seen += **requests;
            seen >= wanted
        });
        found.map(|(bucket, _)| middle(*bucket))
    }

    pub fn summary(&self) -> Option<Latency> {
        let total: f64 = self.0.iter().map(|(bucket, requests)| middle(*bucket) * *requests as f64).sum();
        Some(Latency {
            mean: total / self.requests() as f64,
            p50: self.quantile(0.5)?,
            p90: self.quantile(0.9)?,
            p99: self.quantile(0.99)?,
            p999: self.quantile(0.999)?,
            max: self.quantile(1.0)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_their_stated_error() {
        let mut latencies = Latencies::default();
        (1..=1000).for_each(|micros| latencies.record(bucket_of(Nanos(micros * 1000)), 1));
        for (share, exact) in [(0.001, 1e-6), (0.5, 500e-6), (0.99, 990e-6), (1.0, 1e-3)] {
            assert!((latencies.quantile(share).unwrap() / exact - 1.0).abs() < 0.032, "{share}");
        }
        assert_eq!([bucket_of(Nanos::ZERO), bucket_of(Nanos::MAX)], [0, BUCKETS - 1]);
    }
}
