//! The tests that blame one server of a store.

use super::case::{Case, Limit};
use crate::base::human::{self, percent, seconds};
use crate::result::{Cause, SlowEndpoint, StoreResult};

/// Slow servers limit a phase if their extra time is at least this share of the time of all requests.
const MIN_EXTRA_SHARE: f64 = 0.2;
/// One server is named for the failures if it had at least this share of them.
const MIN_FAILURE_SHARE: f64 = 0.8;

impl Case<'_> {
    pub fn slow_endpoint(&self) -> Option<Limit> {
        let store = self.result.store.as_ref()?;
        let slowest = store.slow_endpoints.first()?;
        let of_endpoints = store.endpoints.iter().filter_map(|endpoint| {
            Some(endpoint.latency.as_ref()?.mean * (endpoint.requests - endpoint.failed) as f64)
        });
        let extra: f64 = store.slow_endpoints.iter().map(SlowEndpoint::extra_seconds).sum();
        let share = (extra / of_endpoints.sum::<f64>()).min(1.0);
        if share < MIN_EXTRA_SHARE {
            return None;
        }
        let names = human::series(store.slow_endpoints.iter().map(SlowEndpoint::name), "and");
        let what = if store.slow_endpoints.len() == 1 { "a slow endpoint" } else { "slow endpoints" };
        let evidence = format!(
            "Requests to {} took {} each, and like requests elsewhere took {}. The extra time is {} of the time of all requests.",
            slowest.name(),
            seconds(slowest.mean_seconds),
            seconds(slowest.usual_seconds),
            percent(share)
        );
        Some(Limit::new(Cause::SlowEndpoint, format!("{what}, {names}"), evidence, Vec::new()))
    }
}

/// A sentence that names the server with most of the failures, if the store has several servers.
pub fn failing_server(store: &StoreResult) -> Option<String> {
    let servers = store.failures_by_server();
    let all: u64 = servers.iter().map(|(_, failed)| failed).sum();
    let (name, failed) = servers.iter().max_by_key(|(_, failed)| failed)?;
    let stands_out = servers.len() > 1 && all > 0 && *failed as f64 >= MIN_FAILURE_SHARE * all as f64;
    stands_out.then(|| format!(" Of the failures, {} came from {name}.", human::count(*failed)))
}
