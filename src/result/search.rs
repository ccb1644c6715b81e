//! What `wlrun max` found.

use serde::{Deserialize, Serialize};

use super::{Cause, Doubt, Finding, RunResult, Status};

pub const MAX_SCHEMA: &str = "wlrun.max/1";

/// The output of `max`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Search {
    pub(crate) schema: String,
    pub(crate) status: Status,
    pub(crate) workload: String,
    pub(crate) simulated: bool,
    /// The most ranks that hold the floor: 0 if even the fewest ranks miss it, and `None` if the search did not end.
    pub ranks: Option<u64>,
    pub(crate) stopped_by: Option<Obstacle>,
    pub(crate) reason: Option<String>,
    pub(crate) trials: Vec<Trial>,
    /// What ended the search early, or kept it from being saved.
    pub errors: Vec<Finding>,
    /// The workload's `caveat`, which applies to every trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<super::Warning>,
    /// The result of the run that confirmed `ranks`.
    pub(crate) result: Option<RunResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Storage,
    Client,
    Data,
    /// The search reached `--up-to`.
    Bound,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Trial {
    pub ranks: u64,
    /// Whether the trial ran the whole workload, rather than a shortened run.
    pub full: bool,
    /// Whether the trial held every floor. A search that was saved without this key judged by AU alone.
    #[serde(default)]
    pub held: Option<bool>,
    /// The AU of the phase that came nearest to its floor, or fell furthest below it. The other metrics are from the
    /// same phase.
    pub au: f64,
    pub goodput: Option<f64>,
    pub supply: Option<f64>,
    pub inconclusive: Option<Doubt>,
    /// This is 0 for a phase that has only a `max_p99`.
    pub min_au: f64,
    /// The 99th percentile of the latency and its target, if the phase has a `max_p99`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub p99: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_p99: Option<f64>,
    pub bytes_per_second: f64,
    #[serde(skip_deserializing)]
    pub cause: Option<Cause>,
    /// What was set beside the searched value to give the trial enough data and steps. Each is `PATH=EXPR`.
    #[serde(default)]
    pub sets: Vec<String>,
}

impl Trial {
    /// Whether the trial was judged by its latency alone.
    pub fn has_only_latency_target(&self) -> bool {
        self.max_p99.is_some() && self.min_au == 0.0
    }

    pub fn holds(&self) -> bool {
        self.held.unwrap_or(self.au >= self.min_au)
    }
}
