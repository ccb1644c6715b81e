//! What rules and scores need to know about a finished run of wlrun or another tool. `None` means unknown.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{CacheOutcome, EpochResult, JobResult, Latency, ObjectCacheResult, PhaseResult, PhaseStatus, RunResult};
use crate::lang::expr::Dimension;
use crate::lang::spec::Cache;

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// A name for people: the run's directory or its number.
    pub name: String,
    pub is_complete: Option<bool>,
    /// The start time in seconds, on the clock of the run's first host.
    pub start: Option<f64>,
    pub end: Option<f64>,
    /// The time between the two invocations, for a run that was made in two.
    pub handover: Option<f64>,
    pub hosts: Option<u64>,
    /// The total memory of all hosts, in bytes.
    pub memory: Option<f64>,
    /// Whether the results were saved on the file system under test.
    pub shares_file_system: Option<bool>,
    /// The location of the data, if wlrun made the run.
    pub data: Option<String>,
    /// The codes of the run's warnings.
    pub warnings: Vec<String>,
    pub phases: Vec<Figures>,
}

/// A phase's metrics. As in MLPerf Storage, each metric is the mean over the epochs.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub name: String,
    pub epochs: Option<u64>,
    pub au: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub steady_samples_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub seconds_per_epoch: Option<f64>,
    pub cache_cleared: Option<bool>,
    /// The rates over the phase's whole time, which only wlrun's results have.
    pub overall_samples_per_second: Option<f64>,
    pub overall_bytes_per_second: Option<f64>,
    pub object_cache: Option<ObjectCacheResult>,
    /// These figures also cover the phase's whole time, and only wlrun's results have them.
    pub requests_per_second: Option<f64>,
    pub goodput: Option<f64>,
    pub latency: Option<Latency>,
    pub errors: Option<u64>,
    pub longest_stall_seconds: Option<f64>,
    /// The codes of the warnings about the phase.
    pub warnings: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Score {
    pub samples_per_second: Option<f64>,
    pub au: Option<f64>,
    /// How many runs count towards the score.
    pub runs: u64,
    pub others: Vec<(String, f64, Dimension)>,
}

impl Run {
    pub fn from_result(name: String, result: &RunResult) -> Self {
        let seconds = |time: &str| Some(time.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64());
        Self {
            name,
            is_complete: Some(result.is_complete()),
            start: seconds(&result.started_at),
            end: seconds(&result.finished_at),
            handover: Some(0.0),
            hosts: Some(result.hosts),
            memory: Some(result.machines.iter().map(|machine| machine.memory_bytes as f64).sum()),
            shares_file_system: result.shares_file_system,
            data: Some(match result.endpoints.first() {
                Some(endpoint) => format!("{} at {endpoint}", result.data),
                None => result.data.clone(),
            }),
            warnings: result.warnings.iter().map(|warning| warning.code.clone()).collect(),
            phases: match &result.together {
                Some(together) => vec![Figures::of_jobs(&together.total)],
                None => result.phases.iter().map(|phase| Figures::of_phase(phase, result)).collect(),
            },
        }
    }

    pub fn phase(&self, name: &str) -> Option<&Figures> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    /// The first phase with an AU, or else the first that ran.
    pub fn headline(&self) -> Option<&Figures> {
        self.phases.iter().find(|phase| phase.au.is_some()).or(self.phases.iter().find(|phase| phase.has_run()))
    }

    pub fn may_be_scored(&self) -> bool {
        self.is_complete != Some(false)
    }

    /// Whether `later` ran only phases that come after every phase that this run ran.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        let last = self.phases.iter().rposition(Figures::has_run);
        let first = later.phases.iter().position(Figures::has_run);
        last.zip(first).is_some_and(|(last, first)| last < first) && self.phases.len() == later.phases.len()
    }

    pub fn continue_with(&mut self, later: Self) {
        self.handover = later.start.zip(self.end).map(|(start, end)| start - end);
        self.is_complete = self.is_complete.zip(later.is_complete).map(|(first, second)| first && second);
        self.name = format!("{} and {}", self.name, later.name);
        self.end = later.end;
        self.warnings.extend(later.warnings);
        self.phases
            .iter_mut()
            .zip(later.phases)
            .filter(|(_, other)| other.has_run())
            .for_each(|(phase, other)| *phase = other);
    }
}

impl Figures {
    fn has_run(&self) -> bool {
        self.epochs != Some(0)
    }

    fn of_jobs(total: &JobResult) -> Self {
        let JobResult { au, goodput, samples_per_second, bytes_per_second, requests_per_second, .. } = *total;
        Self {
            name: "together".into(),
            au,
            goodput,
            samples_per_second,
            bytes_per_second,
            requests_per_second,
            ..Self::default()
        }
    }

    fn of_phase(phase: &PhaseResult, run: &RunResult) -> Self {
        let is_scored = matches!(phase.status, PhaseStatus::Complete | PhaseStatus::Capped);
        let mut figures = Self {
            name: phase.name.clone(),
            epochs: Some(phase.epochs_run),
            au: phase.au,
            overall_samples_per_second: phase.samples_per_second,
            overall_bytes_per_second: phase.bytes_per_second,
            object_cache: phase.object_cache.clone(),
            cache_cleared: phase.cache.as_ref().and_then(|cache| match cache.outcome {
                CacheOutcome::Evicted | CacheOutcome::Needless => Some(cache.policy == Cache::Cold),
                CacheOutcome::Kept | CacheOutcome::Failed => Some(false),
                CacheOutcome::Unverified | CacheOutcome::Remote => None,
            }),
            ..Self::default()
        };
        if !is_scored {
            return figures;
        }
        figures.requests_per_second = phase.requests_per_second;
        figures.goodput = phase.goodput;
        figures.latency.clone_from(&phase.latency);
        figures.errors = Some(phase.error_count());
        figures.longest_stall_seconds = Some(phase.longest_stall_seconds.unwrap_or(0.0));
        figures.warnings = Some(run.warning_codes(phase));
        // Only the first epochs of a long phase are listed, and they do not stand for the rest.
        if phase.epochs_run > phase.epochs.len() as u64 {
            figures.samples_per_second = Some(phase.samples as f64 / phase.seconds);
            figures.bytes_per_second = Some(phase.bytes as f64 / phase.seconds);
            figures.seconds_per_epoch = Some(phase.seconds / phase.epochs_run as f64);
            return figures;
        }
        let mean = |metric: fn(&EpochResult) -> Option<f64>| {
            let values: Vec<f64> = phase.epochs.iter().filter_map(metric).filter(|value| value.is_finite()).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        figures.samples_per_second = mean(|epoch| Some(epoch.samples as f64 / scored_seconds(epoch)));
        figures.bytes_per_second = mean(|epoch| Some(epoch.bytes as f64 / scored_seconds(epoch)));
        figures.seconds_per_epoch = mean(|epoch| Some(scored_seconds(epoch)));
        figures.steady_samples_per_second = mean(|epoch| epoch.steady_samples_per_second);
        figures
    }
}

/// MLPerf leaves the whole of a checkpoint out of an epoch's time, even while workers read ahead.
fn scored_seconds(epoch: &EpochResult) -> f64 {
    epoch.seconds - epoch.stall_read_seconds
}

impl Serialize for Score {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("samples_per_second", &self.samples_per_second)?;
        map.serialize_entry("au", &self.au)?;
        map.serialize_entry("runs", &self.runs)?;
        self.others.iter().try_for_each(|(name, value, _)| map.serialize_entry(name, value))?;
        map.end()
    }
}
