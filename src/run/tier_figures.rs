//! Converts a cache tier's counts into the metrics of a result.

use crate::result::TierResult;
use crate::storage::tier::TierCounts;

pub fn hit_ratio(hit: u64, missed: u64) -> Option<f64> {
    (hit + missed > 0).then(|| hit as f64 / (hit + missed) as f64)
}

pub fn tier(counts: TierCounts) -> TierResult {
    let TierCounts {
        hit_bytes,
        missed_bytes,
        hit_requests,
        backing_requests,
        backing_bytes,
        written_bytes,
        used_bytes,
        capacity_bytes,
    } = counts;
    let hit_ratio = hit_ratio(hit_bytes, missed_bytes);
    TierResult {
        hit_ratio,
        hit_bytes,
        missed_bytes,
        hit_requests,
        backing_requests,
        backing_bytes,
        written_bytes: Some(written_bytes),
        used_bytes,
        capacity_bytes,
    }
}
