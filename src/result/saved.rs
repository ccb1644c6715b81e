//! The parts of a saved result that reports and comparisons read. A missing key counts as unknown.

use serde::Deserialize;

use super::{Doubt, Obstacle, Trial};
use crate::base::human;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Saved {
    /// A name for people: the run's directory or its number.
    #[serde(skip)]
    pub name: String,
    pub version: String,
    pub status: String,
    pub simulated: bool,
    pub workload: String,
    pub ranks: u64,
    pub hosts: u64,
    pub engine: Option<String>,
    pub verdict: Option<String>,
    pub started_at: String,
    pub data: String,
    pub locations: Vec<String>,
    pub endpoints: Vec<String>,
    pub host: Named,
    pub errors: Vec<Remark>,
    pub warnings: Vec<Remark>,
    pub findings: Vec<Remark>,
    pub headline: Option<String>,
    pub diagnosis: Option<Diagnosis>,
    pub phases: Vec<Phase>,
    pub plan: Plan,
    pub resolved_workload: String,
}

/// What `wlrun max` saved beside its confirming run.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub ranks: Option<u64>,
    pub stopped_by: Option<Obstacle>,
    pub reason: Option<String>,
    pub trials: Vec<Trial>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Remark {
    pub code: String,
    pub message: String,
    pub severity: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub cause: String,
    pub candidates: Vec<String>,
    pub experiment: Option<String>,
    pub message: String,
    pub evidence: String,
    pub try_next: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub accelerator: Option<String>,
    pub phases: Vec<PlannedPhase>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PlannedPhase {
    pub name: String,
    pub job: Option<String>,
    pub epochs: Option<f64>,
    pub steps_per_epoch: Option<f64>,
    pub samples_per_epoch: f64,
    pub bytes_per_epoch: f64,
    pub requests_per_epoch: f64,
    pub opens_per_epoch: f64,
    pub requests_in_flight: f64,
    pub demand_bytes_per_second: Option<f64>,
    pub demand_samples_per_second: Option<f64>,
    pub demand_requests_per_second: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub name: String,
    pub job: Option<String>,
    pub verb: String,
    pub status: String,
    pub seconds: f64,
    pub stall_seconds: Option<f64>,
    pub epochs_run: f64,
    pub steps: Option<f64>,
    pub samples: f64,
    pub bytes: f64,
    pub requests: f64,
    pub opens: f64,
    pub samples_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub requests_per_second: Option<f64>,
    pub au: Option<f64>,
    pub min_au: Option<f64>,
    pub au_met: Option<bool>,
    pub goodput: Option<f64>,
    pub inconclusive: Option<Doubt>,
    pub cached_share: Option<f64>,
    pub longest_stall_seconds: Option<f64>,
    pub parent: Option<String>,
    pub latency: Option<Latency>,
    pub latency_histogram: Vec<Bucket>,
    pub request_sizes: Option<Sizes>,
    pub concurrency: Option<Concurrency>,
    pub diagnosis: Option<Diagnosis>,
    pub timeline: Option<Timeline>,
    pub access_pattern: Option<Pattern>,
    pub epochs: Vec<Epoch>,
    pub ranks: Vec<Rank>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Bucket {
    pub up_to: f64,
    pub requests: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Sizes {
    pub p50: f64,
    pub histogram: Vec<Bucket>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Concurrency {
    pub reached: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Timeline {
    pub seconds_each: f64,
    pub bytes: Vec<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pattern {
    pub ranks: Vec<u64>,
    pub starts: Vec<f64>,
    pub ends: Vec<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Epoch {
    pub seconds: f64,
    pub bytes: f64,
    pub au: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Rank {
    pub seconds: f64,
    pub data_wait_seconds: f64,
}

impl Saved {
    pub fn new(name: String, result: &serde_json::Value) -> serde_json::Result<Self> {
        Ok(Self { name, ..Self::deserialize(result)? })
    }

    pub fn of(name: String, result: &super::RunResult) -> Self {
        // A tree of JSON values would take several kB for each rank.
        let saved = serde_json::to_vec(result).and_then(|text| serde_json::from_slice(&text));
        Self { name, ..saved.expect("a result has this shape") }
    }

    /// Describes for people where the run's data was.
    pub fn place(&self) -> String {
        let locations = human::series([&self.data].into_iter().chain(self.locations.iter().skip(1)), "and");
        if self.endpoints.is_empty() { locations } else { format!("{locations} at {}", self.endpoints.join(", ")) }
    }

    pub fn is_complete(&self) -> bool {
        self.status == "complete"
    }

    /// Whether a phase met its floor with the help of a cache.
    pub fn is_fed_from_memory(&self) -> bool {
        self.phases.iter().any(|phase| phase.au_met == Some(true) && phase.cached_share > Some(super::MAX_CACHED))
    }

    pub fn has_warning(&self, code: &str) -> bool {
        self.warnings.iter().any(|warning| warning.code == code)
    }

    /// Whether a phase held its floor. A result that was saved without goodput was judged by AU alone, so its pass
    /// stands only if neither its stalls nor its warnings speak against it.
    pub fn au_met(&self, phase: &Phase) -> Option<bool> {
        if phase.au_met != Some(true) || phase.goodput.is_some() {
            return phase.au_met;
        }
        if self.verdict.is_none() && phase.goodput_at_most() < phase.min_au {
            return Some(false);
        }
        let is_too_short = phase.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.cause == "too_short");
        (!is_too_short && !["cached", "sparse_files", "null_engine"].iter().any(|code| self.has_warning(code)))
            .then_some(true)
    }

    /// The phases that have metrics.
    pub fn scored(&self) -> impl Iterator<Item = &Phase> {
        self.phases.iter().filter(|phase| self.is_complete() && phase.bytes_per_second.is_some())
    }

    pub fn planned(&self, phase: &Phase) -> Option<&PlannedPhase> {
        self.plan.phases.iter().find(|planned| (&planned.job, &planned.name) == (&phase.job, &phase.name))
    }
}

impl Phase {
    /// The phase's goodput, or an upper bound on it if the result was saved without goodput.
    pub fn goodput_at_most(&self) -> Option<f64> {
        let stall = self.stall_seconds.filter(|_| self.parent.is_none()).unwrap_or(0.0);
        self.goodput.or(self.au.map(|au| au.min(self.seconds / (self.seconds + stall))))
    }

    /// The phase's name, prefixed with its job's name if it is in a job.
    pub fn path(&self) -> String {
        self.job.as_ref().map_or(self.name.clone(), |job| format!("{job}.{}", self.name))
    }
}
