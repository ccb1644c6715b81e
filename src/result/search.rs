//! What `wlrun max` found.

use serde::Serialize;

use super::{Cause, Finding, RunResult, Status};

pub const MAX_SCHEMA: &str = "wlrun.max/1";

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Search {
    pub schema: &'static str,
    pub status: Status,
    pub workload: String,
    pub simulated: bool,
    /// 0 if not even the fewest hold the floor; `None` if the search did not end.
    pub ranks: Option<u64>,
    pub stopped_by: Option<Obstacle>,
    pub reason: Option<String>,
    pub trials: Vec<Trial>,
    pub errors: Vec<Finding>,
    /// That of the run which confirmed `ranks`.
    pub result: Option<RunResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Storage,
    Client,
    Data,
    /// `--up-to`.
    Bound,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Trial {
    pub ranks: u64,
    /// Otherwise it was cut short.
    pub full: bool,
    /// These three are of the phase that came nearest to its floor, or fell furthest below it.
    pub au: f64,
    pub min_au: f64,
    pub bytes_per_second: f64,
    pub cause: Option<Cause>,
}

impl Trial {
    pub fn holds(&self) -> bool {
        self.au >= self.min_au
    }
}
