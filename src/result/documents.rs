//! The JSON documents of the commands whose output is small.

use serde::Serialize;

use super::{Finding, RunResult, Score, Status, Warning};
use crate::lang::check::Bundled;

pub const SERIES_SCHEMA: &str = "wlrun.series/1";
pub const PROBE_SCHEMA: &str = "wlrun.probe/1";
pub const LIST_SCHEMA: &str = "wlrun.list/1";

/// The output of `exec --runs`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Series {
    pub schema: &'static str,
    /// The status of the last run, since a run that is not complete ends the series.
    pub status: Status,
    pub workload: Option<String>,
    pub verdict: Option<String>,
    #[cfg_attr(test, schemars(with = "Option<serde_json::Map<String, serde_json::Value>>"))]
    pub score: Option<Score>,
    pub findings: Vec<Finding>,
    /// The path of each result, relative to the series' directory.
    pub runs: Vec<String>,
    /// The codes of the runs' warnings.
    pub warnings: Vec<String>,
    /// Each run's `wlrun.result/1` document. This key is present only on stdout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>"))]
    pub results: Vec<RunResult>,
}

impl Series {
    pub fn begun(workload: &str) -> Self {
        Self {
            schema: SERIES_SCHEMA,
            status: Status::Interrupted,
            workload: Some(workload.into()),
            verdict: None,
            score: None,
            findings: Vec::new(),
            runs: Vec::new(),
            warnings: Vec::new(),
            results: Vec::new(),
        }
    }
}

/// The output of `gen` and `clean`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DataChanges {
    pub schema: &'static str,
    pub status: Status,
    pub datasets: Vec<DataChange>,
    /// The requests to stores that were repeated.
    pub retries: Option<u64>,
    pub errors: Vec<Finding>,
}

/// What `gen` or `clean` did to one dataset.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DataChange {
    pub name: String,
    pub path: String,
    /// The phase that writes the dataset. `gen` does not generate such a dataset.
    pub written_by: Option<String>,
    /// Whether the files are the user's own, which neither command touches.
    pub existing: bool,
    /// The files that were written or removed.
    pub files: u64,
    pub bytes: Option<u64>,
    pub seconds: f64,
    /// Whether the folder exists afterwards.
    pub exists: bool,
    /// The files that `clean` left alone, because wlrun did not write them although they have its names.
    pub foreign_files: Vec<String>,
}

/// The output of `probe`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Probed {
    pub schema: &'static str,
    pub status: Status,
    pub url: String,
    pub bandwidth: f64,
    pub write_bandwidth: f64,
    pub iops: f64,
    pub latency: f64,
    pub open_latency: f64,
    pub block: String,
    pub warnings: Vec<Warning>,
}

/// The output of `import` and `export`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Conversion {
    pub schema: &'static str,
    pub status: Status,
    pub text: String,
    pub findings: Vec<Finding>,
}

/// The output of `list`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BundledList {
    pub schema: &'static str,
    pub workloads: Vec<Bundled>,
}
