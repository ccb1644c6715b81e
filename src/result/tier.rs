//! What a cache tier did in a phase.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TierResult {
    /// The share of the requested bytes that the cache tier served.
    pub hit_ratio: Option<f64>,
    pub hit_bytes: u64,
    pub missed_bytes: u64,
    pub hit_requests: u64,
    pub backing_requests: u64,
    pub backing_bytes: u64,
    /// The bytes that the phase wrote to the cache tier, in whole blocks. Results of earlier versions lack it.
    #[serde(default)]
    pub written_bytes: Option<u64>,
    pub used_bytes: u64,
    pub capacity_bytes: u64,
}
