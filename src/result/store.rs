//! What a phase asked of an object store or of HDFS.

use serde::{Deserialize, Serialize};

use super::Latency;

/// The requests that were sent to an object store or HDFS.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StoreResult {
    /// The number of requests of every kind. Each attempt counts separately.
    pub requests: u64,
    pub retries: u64,
    pub throttled: u64,
    /// The waits between attempts, summed even where they overlap.
    pub backoff_seconds: f64,
    pub first_byte: Option<Latency>,
    /// The objects and parts that were stored.
    pub uploads: u64,
    pub upload_latency: Option<Latency>,
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub endpoints: Vec<EndpointResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EndpointResult {
    pub url: String,
    pub requests: u64,
    /// The requests that failed through throttling, a server error, a connection reset or a timeout.
    pub failed: u64,
}
