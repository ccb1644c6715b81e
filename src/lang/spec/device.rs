//! What a `storage` block says of its speed, for a simulation.

use crate::base::random::Distribution;

/// Datasets whose devices are equal share them.
#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub name: String,
    pub url: Option<String>,
    /// Each a second, and of one of `count`.
    pub read_bytes: Option<f64>,
    pub write_bytes: Option<f64>,
    pub requests: Option<f64>,
    pub latency: Option<Distribution>,
    pub open_latency: Option<Distribution>,
    pub count: u64,
    pub is_per_host: bool,
}
