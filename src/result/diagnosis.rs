//! What limited a run.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Diagnosis {
    pub cause: Cause,
    pub phase: String,
    pub job: Option<String>,
    pub message: String,
    pub evidence: String,
    /// Each is `PATH=EXPR`, for `--set`.
    pub try_next: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
}

impl Cause {
    /// Whether faster storage would not help.
    pub fn is_the_clients(self) -> bool {
        matches!(self, Self::Decoding | Self::ClientCpu | Self::Preprocessing | Self::Link | Self::Rate)
    }
}
