//! What a phase asked of an object store or of HDFS.

use std::collections::BTreeMap;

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
    /// The failed attempts by their kind, such as `throttled` or `reset`. A kind that did not occur is left out.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub errors: BTreeMap<String, u64>,
    /// The endpoints and addresses that were much slower than the others. The costliest comes first.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub slow_endpoints: Vec<SlowEndpoint>,
    /// Whether the servers' certificates were checked. This is `false` under `verify_tls = false`, and `null` without TLS.
    pub tls_verified: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EndpointResult {
    pub url: String,
    pub requests: u64,
    /// The requests that failed in a way that is retried, such as throttling, a server error, a reset or a timeout.
    pub failed: u64,
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub errors: BTreeMap<String, u64>,
    /// The time of each attempt that succeeded, from its start to its last byte.
    pub latency: Option<Latency>,
    /// The addresses of the endpoint's host name that got requests. There are none if the URL holds an address, or if a
    /// proxy looks the name up.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub addresses: Vec<AddressResult>,
    /// The addresses that were left out for some or all of the phase, because they did not accept connections.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub unreachable_addresses: Vec<String>,
}

/// The requests to one IP address of an endpoint. The keys mean what they mean for the endpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AddressResult {
    pub address: String,
    pub requests: u64,
    pub failed: u64,
    pub latency: Option<Latency>,
}

/// An endpoint, or one of its addresses, whose requests took at least twice as long as like requests elsewhere.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SlowEndpoint {
    pub url: String,
    pub address: Option<String>,
    /// The number of requests that were compared.
    pub requests: u64,
    pub mean_seconds: f64,
    /// The mean time of requests of the same sizes on the store's faster servers.
    pub usual_seconds: f64,
}

/// Names an endpoint, or one of its addresses.
fn server_name(url: &str, address: Option<&str>) -> String {
    address.map_or(url.into(), |address| format!("{url} ({address})"))
}

impl SlowEndpoint {
    pub(crate) fn name(&self) -> String {
        server_name(&self.url, self.address.as_deref())
    }

    /// The time that its requests took beyond the usual time.
    pub(crate) fn extra_seconds(&self) -> f64 {
        (self.mean_seconds - self.usual_seconds) * self.requests as f64
    }
}

impl StoreResult {
    /// The name and the failed requests of each address, and of each endpoint that has no addresses.
    pub(crate) fn failures_by_server(&self) -> Vec<(String, u64)> {
        let mut servers = Vec::new();
        for endpoint in &self.endpoints {
            if endpoint.addresses.is_empty() {
                servers.push((endpoint.url.clone(), endpoint.failed));
            }
            for address in &endpoint.addresses {
                servers.push((server_name(&endpoint.url, Some(&address.address)), address.failed));
            }
        }
        servers
    }
}
