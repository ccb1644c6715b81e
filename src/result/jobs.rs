//! The figures of jobs that ran at the same time.

use serde::{Deserialize, Serialize};

use super::PhaseResult;

/// The metrics of one job, or of all jobs together. A run that did not finish has no rates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobResult {
    pub name: String,
    pub ranks: u64,
    /// The time from the common start until the job finished.
    pub seconds: f64,
    pub samples: u64,
    pub bytes: u64,
    pub overhead_bytes: u64,
    pub requests: u64,
    pub samples_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub requests_per_second: Option<f64>,
    /// The lowest AU among the job's phases. `goodput` is also the lowest among the phases.
    pub au: Option<f64>,
    pub goodput: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Together {
    #[serde(flatten)]
    pub total: JobResult,
    pub device_bytes: Option<u64>,
    pub cpu_seconds: f64,
    pub traffic: Option<TrafficCurve>,
}

/// The share of all read traffic that each share of the datasets' stored bytes served, with the hottest bytes first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrafficCurve {
    pub stored_bytes: f64,
    /// The share of the stored bytes that was read at all. `share_for_80_percent` is the share that served 80% of the
    /// traffic.
    pub read_share: f64,
    pub share_for_80_percent: f64,
    /// Whether the curve comes from a sample of the files' regions.
    pub is_sampled: bool,
    pub curve: Vec<TrafficPoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrafficPoint {
    pub bytes: f64,
    pub traffic: f64,
}

const CURVE_STEPS: u32 = 20;

impl JobResult {
    pub fn new(name: &str, ranks: u64, phases: &[PhaseResult], seconds: f64, is_scored: bool) -> Self {
        // The counts of a `mix` or an `each` include its members, but not its nested phases, which have a stall.
        let groups: Vec<&String> =
            phases.iter().filter(|phase| phase.turns.is_some()).map(|group| &group.name).collect();
        let is_member = |phase: &PhaseResult| {
            phase.stall_seconds.is_none() && phase.parent.as_ref().is_some_and(|parent| groups.contains(&parent))
        };
        let sum =
            |figure: fn(&PhaseResult) -> u64| phases.iter().filter(|phase| !is_member(phase)).map(figure).sum::<u64>();
        let samples = sum(|phase| phase.samples);
        let bytes = sum(|phase| phase.bytes);
        let requests = sum(|phase| phase.requests);
        let rate = |amount: u64| (is_scored && seconds > 0.0).then(|| amount as f64 / seconds);
        Self {
            name: name.into(),
            ranks,
            seconds,
            samples,
            bytes,
            overhead_bytes: sum(|phase| phase.overhead_bytes),
            requests,
            samples_per_second: rate(samples),
            bytes_per_second: rate(bytes),
            requests_per_second: rate(requests),
            au: if is_scored { phases.iter().filter_map(|phase| phase.au).reduce(f64::min) } else { None },
            goodput: if is_scored { phases.iter().filter_map(|phase| phase.goodput).reduce(f64::min) } else { None },
        }
    }
}

impl TrafficCurve {
    /// Each of `classes` is a read count and the number of bytes that were read that often. The highest count is first.
    pub fn new(classes: &[(u64, f64)], stored_bytes: f64, is_sampled: bool) -> Option<Self> {
        let total = |classes: &[(u64, f64)]| classes.iter().map(|(reads, bytes)| *reads as f64 * bytes).sum::<f64>();
        let traffic = Some(total(classes)).filter(|all| *all > 0.0)?;
        let read = classes.iter().map(|(_, bytes)| *bytes).sum::<f64>();
        let stored = stored_bytes.max(read);
        // Takes the hottest bytes until they use up `budget`, and adds up their worth.
        let spend = |mut budget: f64, cost: fn(f64) -> f64, worth: fn(f64) -> f64| {
            let take = |(reads, bytes): &(u64, f64)| {
                let taken = bytes.min(budget / cost(*reads as f64));
                budget -= taken * cost(*reads as f64);
                taken * worth(*reads as f64)
            };
            classes.iter().map(take).sum::<f64>()
        };
        let point = |step: u32| {
            let bytes = f64::from(step) / f64::from(CURVE_STEPS);
            TrafficPoint { bytes, traffic: (spend(bytes * stored, |_| 1.0, |reads| reads) / traffic).min(1.0) }
        };
        Some(Self {
            stored_bytes,
            read_share: read / stored,
            share_for_80_percent: spend(0.8 * traffic, |reads| reads, |_| 1.0) / stored,
            is_sampled,
            curve: (0..=CURVE_STEPS).map(point).collect(),
        })
    }
}
