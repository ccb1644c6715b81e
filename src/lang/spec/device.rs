//! The performance limits in a `storage` block, for a simulation.

use crate::base::random::Distribution;

/// A set of simulated devices. Datasets whose `Device` values are equal share the devices.
#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub name: String,
    pub url: Option<String>,
    /// This limit and the next two are per second, for each of the `count` devices.
    pub read_bytes: Option<f64>,
    pub write_bytes: Option<f64>,
    pub requests: Option<f64>,
    pub latency: Option<Distribution>,
    pub open_latency: Option<Distribution>,
    pub read_ahead: Option<u64>,
    pub count: u64,
    pub is_per_host: bool,
}
