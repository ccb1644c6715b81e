//! A recorded job beside a run of its model.

use serde::Serialize;

pub const FIT_SCHEMA: &str = "wlrun.fit/1";

/// The output of `compare` for a recording and a result.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct JobComparison {
    pub(crate) schema: &'static str,
    /// The path of the recording.
    pub(crate) recording: String,
    /// The path of the result.
    pub(crate) result: String,
    pub(crate) workload: String,
    pub(crate) simulated: bool,
    /// The figures, which are always the same ones in the same order.
    pub figures: Vec<JobFigure>,
    /// Sentences on what the recording lacks, and on what sets the run apart from the job.
    pub notes: Vec<String>,
}

/// One figure of the job and of its model. A value is `None` if it is unknown, or if that side has no such thing.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct JobFigure {
    /// A stable name, such as `bytes_read` or `au`.
    pub name: &'static str,
    /// The value for the recorded job.
    pub job: Option<f64>,
    /// The value for the run.
    pub model: Option<f64>,
    /// The model's value less the job's, if the two can be compared.
    pub difference: Option<f64>,
    /// Whether the difference is within 5%, or within 5 points for a share. A wait is held against the whole step.
    pub is_close: Option<bool>,
    /// Why the two cannot be compared.
    pub reason: Option<String>,
}
