//! What was measured and what was found, as versioned data.
//!
//! These types are the JSON of the command line: keys may be added, but never renamed or removed.
//!
//! Results of earlier releases load into the same types, so an added key must be an `Option` or have a default.
//! `schemars(!default)` keeps such a default out of the published schema.

mod comparison;
mod diagnosis;
mod documents;
mod finding;
pub(crate) mod first_step;
mod fit;
mod history;
mod inspection;
mod jobs;
mod latency;
mod minimum;
mod phase;
pub(crate) mod profile;
pub(crate) mod readiness;
mod run;
mod search;
mod service;
mod store;
mod sweep;
mod system;
mod tier;
mod trace;

pub use comparison::{COMPARE_SCHEMA, Comparison, Difference, Figure, Scatter, Side};
pub use diagnosis::{Cause, Diagnosis};
pub use documents::{
    BundledList, CLEAN_SCHEMA, Conversion, DataChange, DataChanges, GEN_SCHEMA, LIST_SCHEMA, PROBE_SCHEMA, Probed,
    SERIES_SCHEMA, Series,
};
pub use finding::{Audited, Finding, LINT_SCHEMA, Lint, distinct_codes};
pub use fit::{FIT_SCHEMA, JobComparison, JobFigure};
pub use history::{Errors, History, Incident, Interval, LiveRecord, SoFar};
pub use inspection::{INSPECT_SCHEMA, InspectedColumn, Inspection, Spread};
pub use jobs::{JobResult, Together, TrafficCurve};
pub use latency::Latency;
pub use minimum::{MIN_SCHEMA, Minimum, ValueTrial};
pub use phase::{
    CacheOutcome, CacheResult, Concurrency, CpuSplit, Doubt, DroppedNames, EpochResult, FULL_AU, GpuResult, HostResult,
    LatencyBucket, Load, MAX_CACHED, MAX_CPU_WAIT_SHARE, NameCacheResult, ObjectCacheResult, PhaseResult, PhaseStatus,
    RankResult, RequestSizes, Sampling, SizeBucket, Timeline, TransformResult,
};
pub use search::{MAX_SCHEMA, Obstacle, Search, Trial};
pub use service::{AutoscalerResult, ScalingChange, ServiceLoad, ServiceResult, TrainerFigures, WorkerFigures};
pub use store::{AddressResult, EndpointResult, SlowEndpoint, StoreResult};
pub use sweep::{Point, PointStatus, Row, SWEEP_SCHEMA, Sweep};
pub use system::System;
pub use tier::TierResult;
pub use trace::{Event, EventKind, PhaseTrace};

pub use run::{Figures, Run, Score};

use serde::{Deserialize, Serialize};

use crate::base::human;
use crate::plan::{PhasePlan, Plan};

pub const SCHEMA: &str = "wlrun.result/1";
/// The names of the files in which a result and a series are saved.
pub const FILE_NAME: &str = "result.json";
pub const SERIES_FILE_NAME: &str = "series.json";

/// What a run measured.
///
/// It serialises to the JSON of `wlrun exec`, which has more keys than this type has public fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunResult {
    pub(crate) schema: String,
    pub(crate) version: String,
    /// Figures can be relied on only if this is [`Status::Complete`].
    pub status: Status,
    /// Whether the figures come from a model rather than from storage.
    pub(crate) simulated: bool,
    /// The workload's name.
    pub workload: String,
    /// The user's name for what was tested, from `--label`.
    #[serde(default)]
    pub label: Option<String>,
    /// How many accelerators were emulated.
    pub ranks: u64,
    /// The number of wlrun processes. `mpi` names the library that connected them.
    pub(crate) hosts: u64,
    pub(crate) mpi: Option<String>,
    /// The engine that all phases used, or `mixed`.
    pub(crate) engine: Option<String>,
    pub(crate) verdict: Option<String>,
    /// What the rules found, given this run.
    pub(crate) findings: Vec<Finding>,
    /// The source of the rules, the workloads that this one extends, and a DLIO config's overridden
    /// keys and values: what an audit needs beyond `resolved_workload`.
    pub(crate) rules_source: Option<String>,
    pub(crate) extends: Vec<String>,
    pub(crate) dlio_overrides: Option<Vec<String>>,
    pub(crate) dlio_settings: Option<Vec<String>>,
    /// Whether the result was saved on the file system under test.
    pub(crate) shares_file_system: Option<bool>,
    pub(crate) started_at: String,
    pub(crate) finished_at: String,
    /// The time before the first epoch, for listing, generating, checking and evicting data.
    #[serde(default)]
    pub(crate) preparation_seconds: Option<f64>,
    /// Why the run is not complete.
    pub errors: Vec<Finding>,
    /// Reasons to doubt that the figures describe the storage.
    pub warnings: Vec<Warning>,
    /// The headline of the phase that did worst. Only a phase with a floor has a headline. `diagnosis` is also about
    /// the phase that did worst.
    pub(crate) headline: Option<String>,
    pub(crate) diagnosis: Option<Diagnosis>,
    /// Every phase of the workload, whether or not it ran.
    pub phases: Vec<PhaseResult>,
    /// The metrics of each job, in a workload with `jobs`. `together` has the metrics of all jobs together.
    pub(crate) jobs: Vec<JobResult>,
    pub(crate) together: Option<Together>,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_memory_bytes: Option<u64>,
    /// The requests to stores that were repeated, timed or not.
    pub(crate) retries: u64,
    /// The machine of the first host. `machines` lists each machine once.
    pub(crate) host: Host,
    pub(crate) machines: Vec<Host>,
    /// The first of `locations`.
    pub(crate) data: String,
    /// The directories and URLs that the phases used. `endpoints` lists the servers behind those URLs.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub(crate) locations: Vec<String>,
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub(crate) endpoints: Vec<String>,
    /// What lies behind each of `locations`.
    #[serde(default)]
    #[cfg_attr(test, schemars(!default))]
    pub(crate) systems: Vec<System>,
    pub(crate) plan: Plan,
    /// A `.wl` file that runs the same workload again.
    pub(crate) resolved_workload: String,
    #[serde(skip)]
    pub(crate) traces: Vec<PhaseTrace>,
    /// The name of one run among several, for people: its directory or its number.
    #[serde(skip)]
    pub(crate) name: String,
}

impl RunResult {
    /// Whether a phase has an AU floor or a `max_p99`, and missed it or was inconclusive.
    pub fn falls_short(&self) -> bool {
        self.phases.iter().any(PhaseResult::falls_short)
    }

    /// Describes for people where the run's data was.
    pub(crate) fn place(&self) -> String {
        let locations = human::series([&self.data].into_iter().chain(self.locations.iter().skip(1)), "and");
        if self.endpoints.is_empty() { locations } else { format!("{locations} at {}", self.endpoints.join(", ")) }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.status == Status::Complete
    }

    /// Whether a phase met its floor with the help of a cache.
    pub(crate) fn is_fed_from_memory(&self) -> bool {
        self.phases.iter().any(PhaseResult::is_fed_from_memory)
    }

    /// Whether a phase held its floor. A result that was saved without goodput was judged by AU alone, so its pass
    /// stands only if neither its stalls nor its warnings speak against it.
    pub(crate) fn au_met(&self, phase: &PhaseResult) -> Option<bool> {
        if phase.au_met != Some(true) || phase.goodput.is_some() {
            return phase.au_met;
        }
        if self.verdict.is_none() && phase.goodput_at_most() < phase.min_au {
            return Some(false);
        }
        let is_too_short = phase.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.cause == Cause::TooShort);
        let casts_doubt = |warning: &Warning| matches!(&*warning.code, "cached" | "sparse_files" | "null_engine");
        (!is_too_short && !self.warnings.iter().any(casts_doubt)).then_some(true)
    }

    /// The phases that have metrics.
    pub(crate) fn scored(&self) -> impl Iterator<Item = &PhaseResult> {
        self.phases.iter().filter(|phase| self.is_complete() && phase.bytes_per_second.is_some())
    }

    /// The members of a `mix` or an `each`.
    pub(crate) fn members<'a>(&'a self, group: &'a PhaseResult) -> impl Iterator<Item = &'a PhaseResult> {
        let is_inside = |phase: &&PhaseResult| phase.job == group.job && phase.parent.as_ref() == Some(&group.name);
        self.phases.iter().filter(is_inside).filter(|phase| phase.stall_seconds.is_none())
    }

    /// The codes of the warnings about a phase, or about its members.
    pub(crate) fn warning_codes(&self, phase: &PhaseResult) -> Vec<String> {
        let is_named = |warning: &&Warning| {
            warning.job == phase.job && self.members(phase).chain([phase]).any(|named| named.name == warning.phase)
        };
        distinct_codes(self.warnings.iter().filter(is_named).map(|warning| &warning.code))
    }

    pub(crate) fn planned(&self, phase: &PhaseResult) -> Option<&PhasePlan> {
        self.plan.phases.iter().find(|planned| planned.job == phase.job && planned.name == phase.name)
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Every chosen phase ran to its end.
    Complete,
    /// The run was cancelled.
    Interrupted,
    /// The run could not start, or storage failed.
    Failed,
}

/// A reason to doubt a figure.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Warning {
    /// A stable name, such as `cached` or `client_bound`.
    pub code: String,
    /// What was seen, and what to do about it.
    pub message: String,
    /// The phase's name, which is empty if the warning is about all jobs together.
    pub(crate) phase: String,
    pub(crate) job: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Host {
    pub name: String,
    pub kernel: String,
    pub cores: usize,
    pub memory_bytes: u64,
}

/// How far a run has come in what it is doing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// A label for people, such as a phase's name or `generating data`. The wording may change.
    pub activity: String,
    /// The completed fraction from 0 to 1, if it is known.
    pub fraction: Option<f64>,
    /// The bytes that this activity has moved.
    pub bytes: u64,
    /// What is going on within the activity, such as the epoch.
    pub detail: String,
    /// The latest second of each phase that is running.
    pub live: Vec<LiveRecord>,
}
