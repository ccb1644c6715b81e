//! Words for what happened while a phase ran: its live figures, its errors and its incidents.

use std::time::Duration;

use jiff::Timestamp;

use crate::base::human::{bandwidth, counted, large, percent, seconds};
use crate::result::{History, Incident, LiveRecord, PhaseResult, SoFar};

/// The text report lists this many incidents of a phase.
const MAX_LISTED_INCIDENTS: usize = 5;

fn rates(bytes_per_second: f64, requests_per_second: f64) -> String {
    if bytes_per_second == 0.0 && requests_per_second > 0.0 {
        return format!("{} operations/s", large(requests_per_second));
    }
    format!("{} · {} IOPS", bandwidth(bytes_per_second), large(requests_per_second))
}

fn figures(rates: String, [p50, p99]: [Option<f64>; 2], au: Option<f64>) -> Vec<String> {
    let latency = p50.zip(p99).map(|(p50, p99)| format!("p50 {} · p99 {}", seconds(p50), seconds(p99)));
    [Some(rates), latency, au.map(|au| format!("AU {}", percent(au)))].into_iter().flatten().collect()
}

pub fn live(record: &LiveRecord) -> String {
    let rates = rates(record.bytes_per_second, record.requests_per_second);
    let mut parts = figures(rates, [record.latency_p50, record.latency_p99], record.au);
    if record.errors > 0 {
        parts.push(counted(record.errors, "error"));
    }
    if record.retries > 0 {
        parts.push(format!("{} retried", record.retries));
    }
    parts.join(" · ")
}

pub fn so_far(so_far: &SoFar) -> String {
    let latency = so_far.latency.as_ref();
    let latencies = [latency.map(|latency| latency.p50), latency.map(|latency| latency.p99)];
    figures(rates(so_far.bytes_per_second, so_far.requests_per_second), latencies, so_far.au).join(" · ")
}

/// The wall-clock time this many seconds into a history.
pub fn time_at(history: &History, offset: f64) -> Option<Timestamp> {
    history.started_at.parse::<Timestamp>().ok()?.checked_add(Duration::try_from_secs_f64(offset).ok()?).ok()
}

/// A sentence such as `At 14:02:11 UTC, 96 operations failed over 12 s. Throughput was back 14 s after that began.`
pub fn incident(history: &History, incident: &Incident) -> String {
    let time = time_at(history, incident.start).map(|time| time.strftime("%H:%M:%S UTC").to_string());
    let when = format!("At {}, {} into the phase", time.unwrap_or_default(), seconds(incident.start));
    let what = match incident.errors {
        0 => format!("requests hung for {}", seconds(incident.seconds)),
        errors => format!("{} failed over {}", counted(errors, "operation"), seconds(incident.seconds)),
    };
    match incident.recovery_seconds {
        Some(0.0) => format!("{when}, {what}. Throughput did not drop."),
        Some(time) => format!("{when}, {what}. Throughput was back {} after that began.", seconds(time)),
        None => format!("{when}, {what}. Throughput had not come back for good when the phase ended."),
    }
}

/// A sentence for each of the phase's longest incidents, in order of time.
pub fn incidents(phase: &PhaseResult) -> Vec<String> {
    let Some(history) = &phase.history else { return Vec::new() };
    let mut longest = Vec::from_iter(&history.incidents);
    longest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let others = longest.split_off(longest.len().min(MAX_LISTED_INCIDENTS)).len() as u64;
    longest.sort_by(|a, b| a.start.total_cmp(&b.start));
    let rest = (others > 0).then(|| format!("The result lists {}.", counted(others, "shorter incident")));
    longest.into_iter().map(|listed| incident(history, listed)).chain(rest).collect()
}
