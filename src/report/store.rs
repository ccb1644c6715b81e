//! The details of a phase's requests to a store, for the text report and the HTML report.

use crate::base::human::{self, count, counted, seconds};
use crate::result::{Latency, StoreResult};

/// A label and a text for each endpoint and address, for the errors by kind, and for unverified TLS.
pub fn rows(store: &StoreResult) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    let is_slow = |url: &str, address: Option<&str>| {
        store.slow_endpoints.iter().any(|slow| slow.url == url && slow.address.as_deref() == address)
    };
    for endpoint in &store.endpoints {
        let url = &endpoint.url;
        let only_address = if let [only] = &endpoint.addresses[..] { Some(only.address.as_str()) } else { None };
        let name = only_address.map_or(url.clone(), |address| format!("{url} ({address})"));
        let figures = describe(endpoint.requests, endpoint.failed, &endpoint.latency, is_slow(url, only_address));
        rows.push(("endpoint".into(), format!("{name}: {figures}")));
        if only_address.is_none() {
            for server in &endpoint.addresses {
                let figures =
                    describe(server.requests, server.failed, &server.latency, is_slow(url, Some(&server.address)));
                rows.push(("address".into(), format!("{}: {figures}", server.address)));
            }
        }
        if !endpoint.unreachable_addresses.is_empty() {
            rows.push(("unreachable".into(), human::series(&endpoint.unreachable_addresses, "and")));
        }
    }
    if !store.errors.is_empty() {
        let mut kinds: Vec<_> = store.errors.iter().collect();
        kinds.sort_by_key(|(_, errors)| std::cmp::Reverse(**errors));
        let kinds = kinds.iter().map(|(kind, errors)| format!("{} {}", count(**errors), kind.replace('_', " ")));
        rows.push(("store errors".into(), kinds.collect::<Vec<_>>().join(", ")));
    }
    if store.tls_verified == Some(false) {
        rows.push(("TLS".into(), "the certificate was not verified (`verify_tls = false`)".into()));
    }
    rows
}

fn describe(requests: u64, failed: u64, latency: &Option<Latency>, is_slow: bool) -> String {
    let mut text = format!("{}, {} failed", counted(requests, "request"), count(failed));
    if let Some(latency) = latency {
        text += &format!("; p50 {}, p99 {}", seconds(latency.p50), seconds(latency.p99));
    }
    if is_slow {
        text += "; slow";
    }
    text
}
