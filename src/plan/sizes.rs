//! How the sizes of a phase's requests are distributed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Sizes that agree in this many leading bits share a class.
const KEPT_BITS: u32 = 8;

/// For each class of sizes: their sum, and how many there are.
#[derive(Clone, Debug, Default)]
pub struct SizeTally(BTreeMap<u64, (f64, f64)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PlannedSizes {
    pub p10: u64,
    pub p50: u64,
    pub p90: u64,
    pub histogram: Vec<PlannedBucket>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PlannedBucket {
    /// A power of two; the bucket starts above half of it.
    pub up_to: u64,
    pub requests: u128,
}

impl SizeTally {
    pub fn add(&mut self, size: u64, times: f64) {
        let step = 1 << (u64::BITS - size.leading_zeros()).saturating_sub(KEPT_BITS);
        let (sum, count) = self.0.entry(size.next_multiple_of(step)).or_default();
        (*sum, *count) = (*sum + size as f64 * times, *count + times);
    }

    /// The distribution, scaled to a total of `requests`.
    pub fn planned(&self, requests: f64) -> Option<PlannedSizes> {
        let total = Some(self.0.values().map(|(_, count)| count).sum::<f64>()).filter(|total| *total > 0.0)?;
        let at = |quantile: f64| {
            let mut left = quantile * total;
            let (sum, count) = self.0.values().find(|(_, count)| {
                left -= count;
                left <= 0.0
            })?;
            Some((sum / count).round() as u64)
        };
        let mut buckets: BTreeMap<u64, f64> = BTreeMap::new();
        self.0.iter().for_each(|(size, (_, count))| *buckets.entry(size.next_power_of_two()).or_default() += count);
        let bucket =
            |(up_to, count): (u64, f64)| PlannedBucket { up_to, requests: (count / total * requests).round() as u128 };
        Some(PlannedSizes {
            p10: at(0.1)?,
            p50: at(0.5)?,
            p90: at(0.9)?,
            histogram: buckets.into_iter().map(bucket).collect(),
        })
    }
}
