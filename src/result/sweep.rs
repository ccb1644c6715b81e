//! The results of a parameter sweep.

use serde::{Deserialize, Serialize};

use super::{Doubt, Finding, PhaseResult, RunResult, Status, distinct_codes};
use crate::base::json;

pub const SWEEP_SCHEMA: &str = "wlrun.sweep/1";

/// The output of `sweep`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sweep {
    pub(crate) schema: String,
    /// The status is `complete`, `interrupted`, or `failed` if any point failed.
    #[cfg_attr(test, schemars(with = "String"))]
    pub status: Status,
    pub(crate) workload: String,
    pub(crate) simulated: bool,
    /// A hash of everything that decides what the points run.
    pub(crate) fingerprint: String,
    pub(crate) varied: Vec<String>,
    pub(crate) points: Vec<Point>,
    /// One row for each phase of each point that has ended, in the order of the points.
    pub(crate) rows: Vec<Row>,
    #[serde(skip_deserializing)]
    /// The errors of the points that this call ran.
    pub errors: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Point {
    /// The value of each varied path.
    pub values: Vec<String>,
    /// The status of the point's run, or `pending`.
    #[cfg_attr(test, schemars(with = "String"))]
    pub status: PointStatus,
    /// The path of the result, relative to the sweep's directory.
    pub result: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PointStatus {
    Pending,
    Complete,
    Interrupted,
    Failed,
}

impl From<Status> for PointStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Complete => Self::Complete,
            Status::Interrupted => Self::Interrupted,
            Status::Failed => Self::Failed,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Row {
    pub point: usize,
    pub phase: String,
    pub seconds: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub requests_per_second: Option<f64>,
    pub au: Option<f64>,
    pub latency_p50: Option<f64>,
    pub latency_p99: Option<f64>,
    pub min_au: Option<f64>,
    pub au_met: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_p99: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub p99_met: Option<bool>,
    pub goodput: Option<f64>,
    pub inconclusive: Option<Doubt>,
    /// The diagnosis's likeliest cause.
    pub limited_by: Option<String>,
    /// Every cause that fits the evidence, if more than one does.
    #[serde(default)]
    pub candidates: Vec<String>,
    /// The codes of the run's warnings.
    pub warnings: Vec<String>,
}

impl Sweep {
    /// Whether a point has a floor, and every phase with a floor holds it.
    pub(crate) fn passes(&self, point: usize) -> bool {
        let first = self.rows.partition_point(|row| row.point < point);
        let of_point = self.rows[first..].iter().take_while(|row| row.point == point);
        let mut floored = of_point.filter(|row| row.has_target()).peekable();
        floored.peek().is_some() && floored.all(|row| row.meets_targets() == Some(true))
    }

    /// Whether there is a floor, and no point holds it.
    pub fn falls_short(&self) -> bool {
        self.rows.iter().any(Row::has_target) && !(0..self.points.len()).any(|point| self.passes(point))
    }
}

impl Row {
    /// Whether the phase has a floor or a `max_p99`.
    pub fn has_target(&self) -> bool {
        self.min_au.or(self.max_p99).is_some()
    }

    /// This is `None` without a target, and if the phase misses none but is inconclusive.
    pub fn meets_targets(&self) -> Option<bool> {
        let verdicts = Vec::from_iter(
            [self.min_au.map(|_| self.au_met), self.max_p99.map(|_| self.p99_met)].into_iter().flatten(),
        );
        if verdicts.contains(&Some(false)) {
            return Some(false);
        }
        (self.has_target() && !verdicts.contains(&None)).then_some(true)
    }

    pub const FIGURES: [&str; 7] = [
        "seconds",
        "bytes_per_second",
        "samples_per_second",
        "requests_per_second",
        "au",
        "latency_p50",
        "latency_p99",
    ];

    pub fn figures(&self) -> [Option<f64>; 7] {
        [
            self.seconds,
            self.bytes_per_second,
            self.samples_per_second,
            self.requests_per_second,
            self.au,
            self.latency_p50,
            self.latency_p99,
        ]
    }

    pub fn all_of(point: usize, run: &RunResult) -> Vec<Self> {
        let warnings = distinct_codes(run.warnings.iter().map(|warning| &warning.code));
        let row = |phase: &PhaseResult| Self {
            point,
            phase: phase.path(),
            seconds: Some(phase.seconds),
            bytes_per_second: phase.bytes_per_second,
            samples_per_second: phase.samples_per_second,
            requests_per_second: phase.requests_per_second,
            au: phase.au,
            latency_p50: phase.latency.as_ref().map(|latency| latency.p50),
            latency_p99: phase.latency.as_ref().map(|latency| latency.p99),
            min_au: phase.min_au,
            au_met: run.au_met(phase),
            max_p99: phase.max_p99,
            p99_met: phase.p99_met,
            goodput: phase.goodput,
            inconclusive: phase.inconclusive,
            candidates: phase.diagnosis.iter().flat_map(|diagnosis| &diagnosis.candidates).map(json::word).collect(),
            limited_by: phase.diagnosis.as_ref().map(|diagnosis| json::word(diagnosis.cause)),
            warnings: warnings.clone(),
        };
        let rows: Vec<Self> = run.scored().map(row).collect();
        if rows.is_empty() { vec![Self { point, ..Self::default() }] } else { rows }
    }
}
