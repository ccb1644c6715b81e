//! Finds the servers of a store that are much slower than the others.
//!
//! Only requests of about the same size are compared. All parts of one upload go to one endpoint, for example, which
//! gives that endpoint a higher mean latency without it being slow.

use std::collections::BTreeMap;

use crate::result::SlowEndpoint;
use crate::storage::remote::{LatencySum, Server, ServerCounts, SizeClass};

/// A slow server's requests take at least this many times the usual time, and at least this much longer.
const MIN_SLOWDOWN: f64 = 2.0;
const MIN_EXTRA_SECONDS: f64 = 1e-3;
/// A server's mean for one size of request needs this many requests.
const MIN_REQUESTS: u64 = 4;

/// The mean without the slowest request, so that one stall or one new connection does not make a server slow.
fn mean(sum: &LatencySum) -> Option<f64> {
    (sum.count >= MIN_REQUESTS).then(|| (sum.seconds - sum.max_seconds) / (sum.count - 1) as f64)
}

/// The lower quartile of the means of a store's servers. Unlike the median, it holds when most servers are slow.
fn usual(servers: &BTreeMap<Server, ServerCounts>, store: &str, size: &SizeClass) -> Option<f64> {
    let of_store = servers.iter().filter(|(server, _)| server.store == store);
    let mut means: Vec<f64> = of_store.filter_map(|(_, counts)| mean(counts.latency_by_size.get(size)?)).collect();
    means.sort_by(f64::total_cmp);
    (means.len() > 1).then(|| means[(means.len() - 1) / 4])
}

pub fn find(servers: &BTreeMap<Server, ServerCounts>) -> Vec<SlowEndpoint> {
    let mut slow = Vec::new();
    for (server, counts) in servers {
        let mut requests = 0;
        let mut seconds = 0.0;
        let mut usual_seconds = 0.0;
        for (size, sum) in &counts.latency_by_size {
            if let Some((mean, usual)) = mean(sum).zip(usual(servers, &server.store, size)) {
                requests += sum.count;
                seconds += mean * sum.count as f64;
                usual_seconds += usual * sum.count as f64;
            }
        }
        if seconds > MIN_SLOWDOWN * usual_seconds && seconds - usual_seconds > MIN_EXTRA_SECONDS * requests as f64 {
            slow.push(SlowEndpoint {
                url: server.url.clone(),
                address: server.address.map(|address| address.to_string()),
                requests,
                mean_seconds: seconds / requests as f64,
                usual_seconds: usual_seconds / requests as f64,
            });
        }
    }
    slow.sort_by(|a, b| b.extra_seconds().total_cmp(&a.extra_seconds()));
    slow
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Each server has its store, the size of its requests, and their times in milliseconds.
    fn slow_ones(servers: &[(&str, u64, [u64; 4])]) -> Vec<String> {
        let counts = |(index, (store, bytes, times)): (usize, &(&str, u64, [u64; 4]))| {
            let mut counts = ServerCounts::default();
            for time in times {
                counts.record_success(SizeClass::of_download(*bytes), Duration::from_millis(*time));
            }
            (Server { url: index.to_string(), address: None, store: (*store).into() }, counts)
        };
        find(&servers.iter().enumerate().map(counts).collect()).into_iter().map(|slow| slow.url).collect()
    }

    #[test]
    fn only_like_requests_to_one_store_are_compared() {
        let fast = ("a", 1000, [5; 4]);
        assert_eq!(slow_ones(&[("a", 1000, [20; 4]), fast, ("a", 1000, [90; 4])]), ["2", "0"]);
        assert!(slow_ones(&[fast, ("a", 8 << 20, [90; 4])]).is_empty());
        assert!(slow_ones(&[fast, ("b", 1000, [90; 4])]).is_empty());
        assert!(slow_ones(&[fast, ("a", 1000, [5, 5, 900, 5])]).is_empty());
    }
}
