//! Converts the engine's counters into the metrics of a result.

use hdrhistogram::Histogram;

use crate::base::units::{Bytes, Nanos};
use crate::dataset::Eviction;
use crate::engine::Distributions;
use crate::result::{CacheOutcome, Latency, LatencyBucket, RequestSizes, SizeBucket, Timeline};
use crate::storage::remote::StoreCounts;

pub fn outcome(eviction: Option<Eviction>) -> CacheOutcome {
    match eviction {
        None => CacheOutcome::Kept,
        Some(Eviction::Needless) => CacheOutcome::Needless,
        Some(Eviction::Evicted) => CacheOutcome::Evicted,
        Some(Eviction::Unverified) => CacheOutcome::Unverified,
        Some(Eviction::Failed) => CacheOutcome::Failed,
        Some(Eviction::Remote) => CacheOutcome::Remote,
    }
}

pub fn latency(histogram: &Histogram<u64>) -> Option<Latency> {
    let at = |quantile| Nanos(histogram.value_at_quantile(quantile)).seconds();
    (!histogram.is_empty()).then(|| Latency {
        mean: histogram.mean() / 1e9,
        p50: at(0.5),
        p90: at(0.9),
        p99: at(0.99),
        p999: at(0.999),
        max: at(1.0),
    })
}

pub fn request_sizes(distributions: &Distributions) -> Option<RequestSizes> {
    let buckets =
        (0..).zip(distributions.request_sizes).map(|(power, requests)| SizeBucket { up_to: 1 << power, requests });
    let requests: u64 = distributions.request_sizes.iter().sum();
    (requests > 0).then(|| RequestSizes {
        min: distributions.smallest_request,
        mean: distributions.requested_bytes as f64 / requests as f64,
        p10: distributions.size_at(0.1),
        p50: distributions.size_at(0.5),
        p90: distributions.size_at(0.9),
        max: distributions.largest_request,
        histogram: buckets.filter(|bucket| bucket.requests > 0).collect(),
    })
}

pub fn latency_histogram(histogram: &Histogram<u64>) -> Vec<LatencyBucket> {
    let mut buckets: Vec<LatencyBucket> = Vec::new();
    for entry in histogram.iter_recorded() {
        let up_to = (((entry.value_iterated_to().max(1) as f64).log2() * 2.0).ceil() / 2.0).exp2() / 1e9;
        match buckets.last_mut().filter(|last| last.up_to == up_to) {
            Some(last) => last.requests += entry.count_at_value(),
            None => buckets.push(LatencyBucket { up_to, requests: entry.count_at_value() }),
        }
    }
    buckets
}

/// The length in seconds of each period in which an operation hung, and little data moved. `elapsed` is the phase's
/// time.
pub fn outages(
    distributions: &Distributions,
    store: Option<&StoreCounts>,
    elapsed: Nanos,
    mean_fault: Nanos,
) -> Vec<f64> {
    // Most writes to a store only fill a buffer, and the one that completes a part waits for its upload.
    let uploads = store.map(|store| &store.upload);
    let latencies = [&distributions.request_latency, &distributions.open_latency].into_iter().chain(uploads);
    let usual = latencies.map(|histogram| Nanos(histogram.value_at_quantile(0.5))).max().unwrap_or_default();
    // Most reads through a mapping find their pages in memory, and the others wait for a whole window of read-ahead.
    let usual = usual.max(mean_fault);
    let timeline = &distributions.timeline;
    let mean_bin = timeline.bins.iter().copied().sum::<Bytes>().as_f64() / timeline.bins.len().max(1) as f64;
    let is_outage = |&&(start, end): &&(Nanos, Nanos)| {
        let within = start.div_ceil(timeline.bin_width()) as usize..(end / timeline.bin_width()) as usize;
        let bins = timeline.bins.get(within).unwrap_or_default();
        end - start >= 10 * usual && bins.iter().copied().sum::<Bytes>().as_f64() <= 0.5 * mean_bin * bins.len() as f64
    };
    let outages: Vec<f64> =
        distributions.slow.spans().iter().filter(is_outage).map(|&(start, end)| (end - start).seconds()).collect();
    // Storage that only ever delivers in bursts is throttled, which is not an outage.
    let is_the_rule = outages.len() >= 4 && outages.iter().sum::<f64>() > 0.75 * elapsed.seconds();
    if is_the_rule { Vec::new() } else { outages }
}

pub fn timeline(distributions: &Distributions) -> Option<Timeline> {
    let timeline = &distributions.timeline;
    (!timeline.bins.is_empty()).then(|| Timeline {
        seconds_each: timeline.bin_width().seconds(),
        bytes: timeline.bins.iter().map(|bin| bin.get()).collect(),
    })
}
