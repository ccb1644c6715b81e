//! Converts a store's counts into the metrics of a result, and finds the warnings about them.

use super::figures::latency;
use crate::base::human;
use crate::result::{EndpointResult, StoreResult};
use crate::storage::remote::StoreCounts;

pub fn store(counts: &StoreCounts) -> StoreResult {
    let endpoint = |(url, [requests, failed]): (&String, &[u64; 2])| EndpointResult {
        url: url.clone(),
        requests: *requests,
        failed: *failed,
    };
    StoreResult {
        requests: counts.endpoints.values().map(|[requests, _]| requests).sum(),
        retries: counts.retries,
        throttled: counts.throttled,
        backoff_seconds: counts.backoff.seconds(),
        first_byte: latency(&counts.first_byte),
        uploads: counts.upload.len(),
        upload_latency: latency(&counts.upload),
        endpoints: counts.endpoints.iter().map(endpoint).collect(),
    }
}

/// Each warning's code, with its message if it applies.
pub fn warnings(store: &StoreResult) -> Vec<(&'static str, Option<String>)> {
    vec![("retried", retried(store))]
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
