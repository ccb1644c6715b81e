//! Turns a recording into the text of a workload.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::compiler::Error;
use crate::recording::Recording;
use crate::result::Finding;

/// How to write the workload of a recording.
#[derive(Clone, Debug, Default)]
pub struct InferOptions {
    /// Whether the workload generates look-alikes of the job's data, and names nothing of the job.
    pub synthetic: bool,
}

/// The workload of a recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inferred {
    /// The `.wl` source.
    pub text: String,
    /// How well the workload fits the job, and what the recording lacks.
    pub findings: Vec<Finding>,
}

pub fn workload(_recording: &Recording, _options: &InferOptions) -> Result<Inferred, Error> {
    Err(Diagnostic::new(Code::MissingData, "the job read and wrote nothing worth modelling").into())
}
