//! The JSON documents of the commands whose output is small.

use serde::Serialize;

use super::{Finding, RunResult, Score, Status, Warning};
use crate::lang::check::Bundled;

pub const SERIES_SCHEMA: &str = "wlrun.series/1";
pub const GEN_SCHEMA: &str = "wlrun.gen/1";
pub const CLEAN_SCHEMA: &str = "wlrun.clean/1";
pub const PROBE_SCHEMA: &str = "wlrun.probe/1";
pub const LIST_SCHEMA: &str = "wlrun.list/1";

/// The output of `exec --runs`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Series {
    pub(crate) schema: &'static str,
    /// The status of the last run, since a run that is not complete ends the series.
    pub(crate) status: Status,
    pub(crate) workload: Option<String>,
    pub(crate) verdict: Option<String>,
    #[cfg_attr(test, schemars(with = "Option<serde_json::Map<String, serde_json::Value>>"))]
    pub(crate) score: Option<Score>,
    pub(crate) findings: Vec<Finding>,
    /// The path of each result, relative to the series' directory.
    pub(crate) runs: Vec<String>,
    /// The codes of the runs' warnings.
    pub(crate) warnings: Vec<String>,
    /// Each run's `wlrun.result/1` document. This key is present only on stdout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>"))]
    pub results: Vec<RunResult>,
}

impl Series {
    pub(crate) fn begun(workload: &str) -> Self {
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
    pub(crate) schema: &'static str,
    pub(crate) status: Status,
    pub(crate) datasets: Vec<DataChange>,
    /// The requests to stores that were repeated.
    pub(crate) retries: Option<u64>,
    /// The requests that stores refused because there were too many.
    pub(crate) throttled: Option<u64>,
    /// What ended the command early.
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
    /// The files of a copy that `clean` left alone, because their source is gone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphaned_files: Vec<String>,
}

/// The output of `probe`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Probed {
    pub(crate) schema: &'static str,
    pub(crate) status: Status,
    pub(crate) url: String,
    pub(crate) bandwidth: f64,
    pub(crate) write_bandwidth: f64,
    pub(crate) iops: f64,
    pub(crate) latency: f64,
    pub(crate) open_latency: f64,
    /// The device's `read_ahead_kb` in bytes, if the kernel tells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) read_ahead: Option<u64>,
    /// The `storage` block that describes what was measured.
    pub block: String,
    /// What may have distorted the figures.
    pub warnings: Vec<Warning>,
}

/// The output of `import` and `export`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Conversion {
    pub(crate) schema: &'static str,
    pub(crate) status: Status,
    /// The source, config or script.
    pub text: String,
    /// Notes and warnings about what the conversion changed or left out.
    pub findings: Vec<Finding>,
}

/// The output of `list`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BundledList {
    pub(crate) schema: &'static str,
    pub(crate) workloads: Vec<Bundled>,
}
