//! What limited a run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Diagnosis {
    /// The likeliest cause.
    pub cause: Cause,
    /// Every cause that fits the evidence, if more than one does. `experiment` then says how to tell them apart.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub candidates: Vec<Cause>,
    pub experiment: Option<String>,
    pub phase: String,
    pub job: Option<String>,
    pub message: String,
    pub evidence: String,
    /// The suggested settings, each as `PATH=EXPR` for `--set`.
    pub try_next: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Nothing,
    Bandwidth,
    Iops,
    Network,
    Latency,
    Opens,
    Straggler,
    CheckpointStalls,
    Decoding,
    ClientCpu,
    Preprocessing,
    Link,
    Rate,
    TooShort,
    /// The storage stopped answering for a while, or requests failed and were repeated.
    Stalls,
    /// A store told the client to slow down.
    Throttling,
    /// Memory served the reads, so the storage was not measured.
    Cache,
    MissingData,
    /// The wait for each epoch's first batch.
    EpochStarts,
    /// A nested phase other than a `save`.
    NestedPhase,
    /// The workers of a service could not decode and transform any faster.
    WorkerCpu,
    WorkerLink,
    TrainerLink,
    /// The trainers' CPUs could not receive batches any faster.
    TrainerCpu,
    /// The MPI library ran a process's MPI-IO calls one after another.
    MpiLibrary,
    /// One endpoint of a store, or one of its addresses, was much slower than the others.
    SlowEndpoint,
}

impl Cause {
    /// Whether faster storage would not help.
    pub fn is_the_clients(self) -> bool {
        let is_in_service = matches!(self, Self::WorkerCpu | Self::WorkerLink | Self::TrainerLink | Self::TrainerCpu);
        is_in_service
            || matches!(
                self,
                Self::Decoding | Self::ClientCpu | Self::Preprocessing | Self::Link | Self::Rate | Self::MpiLibrary
            )
    }
}
