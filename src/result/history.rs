//! How a phase went over wall-clock time, and what went wrong in it. `docs/long-runs.md` defines each figure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Latency;

/// A phase's figures over wall-clock time, summed over hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct History {
    /// The time at which the phase's first epoch began. All other times are seconds after it.
    pub started_at: String,
    pub intervals: Vec<Interval>,
    pub incidents: Vec<Incident>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Interval {
    pub start: f64,
    pub end: f64,
    /// The time within the interval for which the phase ran. Only a nested phase rests in between.
    pub seconds: f64,
    pub bytes: u64,
    pub requests: u64,
    pub errors: u64,
    pub retries: u64,
    pub latency_p50: Option<f64>,
    pub latency_p99: Option<f64>,
    pub latency_max: Option<f64>,
    pub au: Option<f64>,
}

/// A time in which requests failed, or hung while little else moved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Incident {
    pub start: f64,
    /// The time until the last request had failed or hung.
    pub seconds: f64,
    pub errors: u64,
    /// The time from `start` until throughput was back at 90% of its earlier level. It is null if that never happened.
    pub recovery_seconds: Option<f64>,
}

/// The figures of a phase that did not finish, over the wall-clock time for which it ran. They are no score.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SoFar {
    pub seconds: f64,
    pub bytes: u64,
    pub requests: u64,
    pub bytes_per_second: f64,
    pub requests_per_second: f64,
    pub au: Option<f64>,
    pub latency: Option<Latency>,
}

/// The operations that failed under `on_error = count`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Errors {
    pub count: u64,
    /// The count of each kind, such as `EIO` or `timeout`.
    pub by_kind: BTreeMap<String, u64>,
    /// The samples that workers gave up. No other figure includes them.
    pub lost_samples: u64,
    /// The message of one of the first errors.
    pub first: Option<String>,
}

impl Errors {
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.lost_samples += other.lost_samples;
        for (kind, count) in &other.by_kind {
            *self.by_kind.entry(kind.clone()).or_default() += count;
        }
        if self.first.is_none() {
            self.first.clone_from(&other.first);
        }
    }

    /// Words such as `12 EIO and 1 ESTALE`.
    pub fn kinds(&self) -> String {
        let kinds = self.by_kind.iter().map(|(kind, count)| format!("{} {kind}", crate::base::human::count(*count)));
        crate::base::human::series(kinds, "and")
    }
}

impl History {
    /// The longest time within an incident in which no request succeeded.
    pub fn longest_silence(&self) -> f64 {
        let silences = self.intervals.split(|interval| interval.requests > 0);
        let spans = silences.filter_map(|silence| Some((silence.first()?.start, silence.last()?.end)));
        let overlaps = spans.flat_map(|(start, end)| {
            self.incidents
                .iter()
                .map(move |incident| end.min(incident.start + incident.seconds) - start.max(incident.start))
        });
        overlaps.fold(0.0, f64::max)
    }

    /// The incident with the slowest recovery. An incident without a recovery is worse than any other.
    pub fn worst_incident(&self) -> Option<&Incident> {
        let time = |incident: &Incident| incident.recovery_seconds.unwrap_or(f64::INFINITY);
        self.incidents.iter().max_by(|a, b| time(a).total_cmp(&time(b)))
    }
}

/// What one phase did in one second of wall-clock time, summed over hosts. This is one line of `--live`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LiveRecord {
    /// The end of the second, in UTC and in the form of RFC 3339.
    pub time: String,
    /// The workload's name.
    pub workload: String,
    /// The phase's name, after its job's name if it is in a job.
    pub phase: String,
    /// The part of the second for which the phase ran.
    pub seconds: f64,
    /// The payload that was moved.
    pub bytes: u64,
    /// The requests that succeeded.
    pub requests: u64,
    /// `bytes` over `seconds`.
    pub bytes_per_second: f64,
    /// `requests` over `seconds`.
    pub requests_per_second: f64,
    /// The median latency in seconds, if any request succeeded.
    pub latency_p50: Option<f64>,
    /// The 90th percentile of the latency.
    pub latency_p90: Option<f64>,
    /// The 99th percentile of the latency.
    pub latency_p99: Option<f64>,
    /// The longest latency.
    pub latency_max: Option<f64>,
    /// The share of the time in which the accelerators computed, if the phase has any.
    pub au: Option<f64>,
    /// The operations that failed under `on_error = count`.
    pub errors: u64,
    /// The attempts that a store's client had to repeat.
    pub retries: u64,
}
