//! Converts a store's counts into the metrics of a result, and finds the warnings about them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::figures::latency;
use super::slow_endpoints;
use crate::base::human;
use crate::result::{AddressResult, EndpointResult, StoreResult};
use crate::storage::remote::{ServerCounts, StoreCounts};

/// The counts of one endpoint, and of each of its addresses.
#[derive(Default)]
struct EndpointCounts {
    total: ServerCounts,
    addresses: BTreeMap<IpAddr, ServerCounts>,
}

pub fn store(counts: &StoreCounts) -> StoreResult {
    let mut total = ServerCounts::default();
    let mut endpoints = BTreeMap::<&str, EndpointCounts>::new();
    for (server, of_server) in &counts.servers {
        total.add(of_server);
        let endpoint = endpoints.entry(&server.url).or_default();
        endpoint.total.add(of_server);
        if let Some(address) = server.address {
            endpoint.addresses.entry(address).or_default().add(of_server);
        }
    }
    let uses_tls = endpoints.keys().any(|url| url.starts_with("https:"));
    StoreResult {
        requests: total.attempts,
        retries: counts.retries,
        throttled: counts.throttled,
        backoff_seconds: counts.backoff.seconds(),
        first_byte: latency(&counts.first_byte),
        uploads: counts.upload.len(),
        upload_latency: latency(&counts.upload),
        endpoints: endpoints.into_iter().map(endpoint).collect(),
        errors: total.errors,
        slow_endpoints: slow_endpoints::find(&counts.servers),
        tls_verified: uses_tls.then_some(!counts.has_unverified_tls),
    }
}

fn endpoint((url, EndpointCounts { total, addresses }): (&str, EndpointCounts)) -> EndpointResult {
    let address = |(address, counts): (IpAddr, ServerCounts)| AddressResult {
        address: address.to_string(),
        requests: counts.attempts,
        failed: counts.failed,
        latency: latency(&counts.latency),
    };
    EndpointResult {
        url: url.into(),
        requests: total.attempts,
        failed: total.failed,
        errors: total.errors,
        latency: latency(&total.latency),
        addresses: addresses.into_iter().map(address).collect(),
        unreachable_addresses: total.down.iter().map(IpAddr::to_string).collect(),
    }
}

/// Each warning's code, with its message if it applies.
pub fn warnings(store: &StoreResult) -> Vec<(&'static str, Option<String>)> {
    let unverified =
        "`verify_tls = false`, so the store's certificate was not checked, and another server may have answered";
    vec![
        ("retried", retried(store)),
        ("slow_endpoint", slow_endpoint(store)),
        ("unreachable_address", unreachable_address(store)),
        ("tls_unverified", (store.tls_verified == Some(false)).then(|| unverified.into())),
    ]
}

fn slow_endpoint(store: &StoreResult) -> Option<String> {
    let slowest = store.slow_endpoints.first()?;
    Some(format!(
        "requests to {} were slow: {} each, against {} for like requests elsewhere",
        human::series(store.slow_endpoints.iter().map(|slow| slow.name()), "and"),
        human::seconds(slowest.mean_seconds),
        human::seconds(slowest.usual_seconds)
    ))
}

/// Many names also have IPv6 addresses that the network cannot reach, or IPv4 addresses. So only a dead address of a
/// family that works is a sign of a server that is down.
fn unreachable_address(store: &StoreResult) -> Option<String> {
    let is_ipv6 = |address: &str| address.contains(':');
    let mut dead = Vec::new();
    for endpoint in &store.endpoints {
        let works = |family| {
            endpoint.addresses.iter().any(|other| other.latency.is_some() && is_ipv6(&other.address) == family)
        };
        let addresses = endpoint.unreachable_addresses.iter().filter(|address| works(is_ipv6(address)));
        dead.extend(addresses.map(|address| format!("{address} of {}", endpoint.url)));
    }
    (!dead.is_empty()).then(|| {
        format!("{} did not accept connections, so the other addresses got the requests", human::series(dead, "and"))
    })
}

fn retried(store: &StoreResult) -> Option<String> {
    let throttled = if store.throttled > 0 {
        format!(", {} of them after throttling", human::count(store.throttled))
    } else {
        String::new()
    };
    (store.retries > 0).then(|| {
        format!(
            "{} had to be repeated{throttled}; the figures include that time",
            human::counted(store.retries, "request")
        )
    })
}
