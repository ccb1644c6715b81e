//! What all tests of a diagnosis share: the phase under test, the shape of an answer, and the usual suggestions.

use std::ops::Deref;

use crate::analysis::subject::Subject;
use crate::base::units::Bytes;
use crate::lang::spec::Io;
use crate::result::{Cause, RankResult};

/// If threads wait for a CPU for at least this share of the time, the client may be the bottleneck.
pub const SHORT_OF_CPU: f64 = 0.15;
/// Workers that are busy for less than this share of the time are not limited by their number.
const BUSY_WORKERS: f64 = 0.7;

pub struct Case<'a>(pub Subject<'a>);

impl<'a> Deref for Case<'a> {
    type Target = Subject<'a>;

    fn deref(&self) -> &Subject<'a> {
        &self.0
    }
}

pub struct Limit {
    pub cause: Cause,
    /// The end of the sentence that names the cause.
    pub what: String,
    pub evidence: String,
    /// The suggested settings, each as `PATH=EXPR` for `--set`.
    pub sets: Vec<String>,
    /// The other causes that fit the evidence, and the sentences that say how to rule them out.
    pub other_causes: Vec<Cause>,
    pub experiments: Vec<String>,
}

impl Limit {
    pub fn new(cause: Cause, what: impl Into<String>, evidence: String, sets: Vec<String>) -> Self {
        Self { cause, what: what.into(), evidence, sets, other_causes: Vec::new(), experiments: Vec::new() }
    }

    pub fn add_other_cause(&mut self, rival: Cause, experiment: impl Into<String>) {
        self.other_causes.push(rival);
        self.experiments.push(experiment.into());
    }
}

/// The name of a cause, for the causes that can be an alternative to the likeliest cause.
pub fn name_of(cause: Cause) -> &'static str {
    match cause {
        Cause::Bandwidth => "the storage's bandwidth",
        Cause::Iops => "the storage's IOPS",
        Cause::Network => "the hosts' network",
        Cause::ClientCpu => "this client's CPU",
        Cause::Throttling => "the store's throttling",
        Cause::Cache => "a cache",
        Cause::Stalls => "stalls of the storage",
        Cause::Opens => "opening files",
        Cause::WorkerCpu => "the CPU of the service's workers",
        Cause::WorkerLink => "the links of the service's workers",
        Cause::TrainerLink => "the trainers' links",
        Cause::TrainerCpu => "the trainers' CPU, which receives the batches",
        _ => "latency",
    }
}

impl Case<'_> {
    pub fn mean(&self, figure: fn(&RankResult) -> f64) -> f64 {
        self.result.ranks.iter().map(figure).sum::<f64>() / self.result.ranks.len() as f64
    }

    pub fn io_seconds(&self) -> f64 {
        self.result.ranks.iter().map(|rank| rank.io_seconds).sum()
    }

    /// The time for which the accelerators did not compute.
    pub fn lost_seconds(&self) -> Option<f64> {
        Some(self.result.wall_seconds * (1.0 - self.result.goodput?))
    }

    /// The sum over all workers of their `preprocess` and `think` time.
    pub fn sleep_seconds(&self) -> f64 {
        // A `duration` cuts the last sleeps short.
        let longest = self.result.seconds * (self.part.ranks * self.phase.workers) as f64;
        if self.is_group() {
            let think = self.phase.group.as_ref().and_then(|(group, _)| group.think);
            let think = think.map_or(0.0, |time| time.expectation(0) * self.result.turns.unwrap_or(0) as f64);
            let of_members: f64 = self.members().into_iter().map(|member| Case(member).sleep_seconds()).sum();
            return (of_members + think / 1e9).min(longest);
        }
        let samples = self.result.samples as f64;
        let units_per_epoch =
            self.plan.stages.last().map_or(0, |stage| stage.most_units) as f64 * self.part.ranks as f64;
        let units = units_per_epoch * samples / self.plan.samples_per_epoch as f64;
        let preprocess = self.phase.preprocess.map_or(0.0, |time| time.expectation(0) * samples);
        let think = self.phase.think.map_or(0.0, |time| time.expectation(0) * units);
        ((preprocess + think) / 1e9).min(longest)
    }

    /// A suggestion for one of the phase's fields.
    pub fn set(&self, field: &str, value: impl ToString) -> Vec<String> {
        let path = match (field, self.group_name()) {
            ("ranks", _) => self.qualified(field),
            // The members of a group share these fields.
            ("workers" | "rate", Some(group)) => self.qualified(&self.part.phase_node(group).path_of(field)),
            _ => self.path_of(field),
        };
        vec![format!("{path}={}", value.to_string())]
    }

    /// Whether even the busiest rank's workers had nothing to do for much of their time.
    fn are_workers_idle(&self, units: u64) -> bool {
        let in_use = self.phase.workers.min(units) as f64;
        let other_work = (self.sleep_seconds() + self.result.decode_seconds) / self.part.ranks as f64;
        // While shuffle buffers drain, the workers have nothing left to read.
        let step_seconds = self.phase.steps.as_ref().and_then(|steps| steps.mean_time()).unwrap_or(0.0) / 1e9;
        let draining_seconds = self.draining_steps() as f64 * step_seconds * self.result.epochs_run as f64;
        let is_busy = |rank: &RankResult| {
            rank.io_seconds + other_work >= BUSY_WORKERS * (rank.seconds - draining_seconds) * in_use
        };
        (self.phase.group.is_none() || self.is_group()) && !self.result.ranks.iter().any(is_busy)
    }

    /// Suggests settings that put more requests in flight, unless the store or the CPU already limits the requests.
    pub fn more_in_flight(&self, factor: u64) -> Vec<String> {
        let is_throttled = self.result.store.as_ref().is_some_and(|store| store.throttled > 0);
        if is_throttled || self.result.cpu_wait_share >= Some(crate::result::MAX_CPU_WAIT_SHARE) {
            return Vec::new();
        }
        if self.phase.service.is_some() {
            return self.set_in_service("threads", (self.phase.workers * factor).min(1 << 16));
        }
        if self.phase.reads_inline {
            return self.set("workers", factor);
        }
        let units = self.units_per_rank().unwrap_or(1);
        let has_depth = self.phase.io != Io::Mmap && !self.phase.moves_no_bytes;
        let more_prefetch =
            self.phase.steps.as_ref().map(|steps| self.set("prefetch", steps.prefetch.max(1).saturating_mul(factor)));
        if self.are_workers_idle(units) && (more_prefetch.is_some() || units > self.phase.workers) {
            return more_prefetch.unwrap_or_default();
        }
        if units <= self.phase.workers && has_depth {
            return self.set("depth", (self.phase.depth * 4).min(4096));
        }
        let mut sets = self.set("workers", (self.phase.workers * factor).min(1 << 16));
        // The default `prefetch` follows the workers by itself.
        if !self.part.phase_node(&self.phase.name).setting("prefetch").is_default {
            sets.extend(more_prefetch.unwrap_or_default());
        }
        sets
    }

    /// Suggests the number of ranks that the measured rate would keep busy, if that is fewer than now.
    pub fn fewer_ranks(&self) -> Vec<String> {
        let share = self.result.au.into_iter().chain(self.result.supply).reduce(f64::min);
        let fed = share.map(|share| (self.part.ranks as f64 * share / self.result.min_au.unwrap_or(1.0)) as u64);
        fed.filter(|fed| (1..self.part.ranks).contains(fed)).map(|fed| self.set("ranks", fed)).unwrap_or_default()
    }

    pub fn larger_requests(&self) -> Option<Vec<String>> {
        let is_split = self.result.request_sizes.as_ref()?.p50 as f64 >= 0.98 * self.phase.request.as_f64();
        (is_split && self.phase.request < Bytes(1 << 20)).then(|| self.set("request", "1MiB"))
    }
}
