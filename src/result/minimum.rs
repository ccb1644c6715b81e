//! What `wlrun min` found.

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Finding, RunResult, Status, Trial, Warning};

pub const MIN_SCHEMA: &str = "wlrun.min/1";

/// The output of `min`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Minimum {
    pub(crate) schema: String,
    pub(crate) status: Status,
    pub(crate) workload: String,
    pub(crate) simulated: bool,
    /// The path that was searched, as for `--set`.
    pub(crate) field: String,
    /// The least value that holds the floor, in bytes, seconds, or either of them a second. It is null if no value does.
    pub(crate) value: Option<Number>,
    /// The same value with its unit, as for `--set`.
    pub text: Option<String>,
    /// Why the next lower value misses the floor, or why no value holds it.
    pub(crate) reason: Option<String>,
    pub(crate) trials: Vec<ValueTrial>,
    /// What ended the search early, or kept it from being saved.
    pub errors: Vec<Finding>,
    /// The workload's `caveat`, which applies to every trial.
    pub(crate) warnings: Vec<Warning>,
    /// The result of the run that confirmed `value`.
    pub(crate) result: Option<RunResult>,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ValueTrial {
    pub value: Number,
    pub text: String,
    #[serde(flatten)]
    pub trial: Trial,
}

impl Minimum {
    /// The least value that holds the floor, in bytes, seconds, or either of them a second.
    pub fn value(&self) -> Option<f64> {
        self.value.as_ref()?.as_f64()
    }
}
