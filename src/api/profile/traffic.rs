//! The sizes, latencies and times of a job's requests.

use std::collections::BTreeMap;

use crate::base::histogram;
use crate::base::sequential::Sequentiality;
use crate::base::units::Nanos;
use crate::infer::numbers::weighted_quantile;
use crate::infer::usage::Usage;
use crate::recording::{Action, Event, Recording, Times, Tool, Transfer};
use crate::result::SizeBucket;
use crate::result::profile::{JobTimeline, Traffic};
use crate::run::latency_histogram;

const MAX_INTERVALS: usize = 200;
/// Requests count when they end, so an interval with fewer of them, on average, would show only noise.
const MIN_EVENTS_PER_INTERVAL: usize = 16;
/// Mappings with less than this share of the bytes do not change the figures.
const MIN_MAPPED_SHARE: f64 = 0.01;

/// Whether each event is one call with its own start.
pub fn has_starts(recording: &Recording) -> bool {
    recording.times != Times::OrderOnly && recording.tool != Tool::DarshanCounters
}

pub fn has_durations(recording: &Recording) -> bool {
    has_starts(recording) && recording.times == Times::Measured
}

/// The direction and the transfer of an event that moved bytes.
pub fn moved(event: &Event) -> Option<(usize, Transfer)> {
    match event.action {
        Action::Read(transfer) if transfer.bytes > 0 => Some((0, transfer)),
        Action::Write(transfer) if transfer.bytes > 0 => Some((1, transfer)),
        _ => None,
    }
}

/// `is_counted` says for each file whether its reads and its writes count, and `usage` is their sum in this direction.
pub fn traffic(recording: &Recording, is_counted: &[[bool; 2]], direction: usize, usage: Usage) -> Traffic {
    let mut order = Sequentiality::new();
    let mut sizes: BTreeMap<u64, u64> = BTreeMap::new();
    let mut latencies = histogram::growing();
    let mut call_time = Nanos::ZERO;
    for event in &recording.events {
        if !event.action.file().is_some_and(|file| is_counted[file as usize][direction]) {
            continue;
        }
        let is_of_other_direction = matches!((event.action, direction), (Action::Write(_), 0) | (Action::Read(_), 1));
        if !is_of_other_direction {
            call_time = call_time.saturating_add(event.duration);
        }
        let Some((_, transfer)) = moved(event).filter(|(found, _)| *found == direction) else { continue };
        let requests = u64::from(transfer.requests.max(1));
        order.add((recording.rank_of(event.thread), transfer.file), transfer.offset, transfer.bytes);
        *sizes.entry(transfer.bytes / requests).or_default() += requests;
        _ = latencies.record(event.duration.get());
    }
    let is_timed = has_durations(recording) && !latencies.is_empty();
    let is_itemised = recording.tool != Tool::DarshanCounters;
    Traffic {
        bytes: usage.bytes,
        opens: usage.opens,
        requests: usage.requests,
        is_mapped: usage.mapped_bytes > MIN_MAPPED_SHARE * usage.bytes,
        repeated: if is_itemised { [usage.repeated_requests, usage.repeated_bytes] } else { [0.0; 2] },
        sequential_share: order.share().filter(|_| is_itemised),
        median_size: weighted_quantile(sizes.iter().map(|(size, count)| (*size as f64, *count as f64)), 0.5),
        sizes: by_powers_of_two(&sizes),
        mean_latency: is_timed.then(|| latencies.mean() / 1e9),
        latency: is_timed.then(|| [0.5, 0.99].map(|share| Nanos(latencies.value_at_quantile(share)).seconds())),
        latencies: if is_timed { latency_histogram(&latencies) } else { Vec::new() },
        call_seconds: call_time.seconds(),
    }
}

fn by_powers_of_two(counts: &BTreeMap<u64, u64>) -> Vec<SizeBucket> {
    let mut buckets: BTreeMap<u64, u64> = BTreeMap::new();
    for (size, count) in counts {
        *buckets.entry(size.checked_next_power_of_two().unwrap_or(u64::MAX)).or_default() += count;
    }
    buckets.into_iter().map(|(up_to, requests)| SizeBucket { up_to, requests }).collect()
}

/// No interval is shorter than `least`, since a loop reads in bursts.
pub fn timeline(recording: &Recording, is_counted: &[[bool; 2]], least: f64) -> Option<JobTimeline> {
    let counts = |event: &&Event| match (event.action, moved(event)) {
        (Action::Fault { file, .. }, _) => is_counted[file as usize][0],
        (_, Some((direction, transfer))) => is_counted[transfer.file as usize][direction],
        _ => false,
    };
    let events = || recording.events.iter().filter(counts);
    let start = events().next().filter(|_| has_starts(recording))?.start;
    let length = Some((events().map(Event::end).max()? - start).seconds()).filter(|length| *length > 0.0)?;
    let intervals = (events().count() / MIN_EVENTS_PER_INTERVAL).min((length / least) as usize).clamp(1, MAX_INTERVALS);
    let seconds_each = length / intervals as f64;
    let empty = vec![0.0; intervals];
    let mut timeline = JobTimeline { seconds_each, bytes: [empty.clone(), empty.clone()], faults: empty };
    for event in events() {
        let interval = (((event.end() - start).seconds() / seconds_each) as usize).min(intervals - 1);
        match moved(event) {
            Some((direction, transfer)) => timeline.bytes[direction][interval] += transfer.bytes as f64,
            None => timeline.faults[interval] += 1.0,
        }
    }
    Some(timeline)
}
