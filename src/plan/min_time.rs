//! The time that a run takes even on infinitely fast storage: its compute, sleeps, pauses, rates and durations.
//!
//! All times here are in seconds. Every term is a lower bound, and a term that is not certain is left out.

use std::collections::HashMap;

use super::group::epochs_together;
use super::schedule::{Epoch, Schedule};
use super::summary::PhasePlan;
use crate::base::random::Distribution;
use crate::format::Files;
use crate::lang::expr::Stage;
use crate::lang::spec::{Arrivals, BoundPhase, BoundWorkload, PhaseTree, Rate};

/// A shuffle of unequal units gives each epoch its own amount of work. At most this many epochs are counted, and each
/// later epoch is taken to be like the smallest of them.
const MAX_COUNTED_EPOCHS: u64 = 16;
/// Counting an epoch may take a pass over its ranks and units. This bounds the sum of those passes.
const MAX_COUNTED_UNITS: u128 = 2_000_000;
/// A sum of random times falls this many standard deviations below its mean less than once in 10^10 runs.
const DEVIATIONS: f64 = 7.0;

/// The work of one or more epochs. `steps` is for one rank, and the other counts are for all ranks.
#[derive(Clone, Copy, Default)]
struct Work {
    steps: f64,
    units: f64,
    samples: f64,
}

impl Work {
    fn of(epoch: &Epoch) -> Self {
        Self { steps: epoch.steps.unwrap_or(0) as f64, units: epoch.units as f64, samples: epoch.samples_read as f64 }
    }

    fn combine(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            steps: join(self.steps, other.steps),
            units: join(self.units, other.units),
            samples: join(self.samples, other.samples),
        }
    }
}

/// The lower bounds for one run of a phase, apart from its pauses.
#[derive(Clone, Copy, Default)]
struct Bounds {
    /// The accelerators' time, to which nested phases in the foreground add.
    compute: f64,
    /// The workers' time, which may overlap nested phases.
    workers: f64,
}

/// The least sum of `count` draws of a time.
fn min_sum(time: Option<Distribution>, count: f64) -> f64 {
    let Some(time) = time else { return 0.0 };
    let (lowest, deviation) = match time {
        Distribution::Fixed(value) => (value, 0.0),
        Distribution::Uniform { low, high } => (low, (high - low + 1) as f64 / 12f64.sqrt()),
        Distribution::Normal { stdev, .. } | Distribution::Lognormal { stdev, .. } => (0, stdev),
        Distribution::Rectangle { .. } => return 0.0,
    };
    (count * time.expectation(0) - DEVIATIONS * deviation * count.sqrt()).max(count * lowest as f64) / 1e9
}

struct Estimator<'a> {
    workload: &'a BoundWorkload,
    files: &'a [Option<Files>],
    plans: HashMap<&'a str, &'a PhasePlan>,
    /// Whether a `duration` may have ended a write of each dataset, so that later phases find only a part of it.
    may_be_partial: Vec<bool>,
}

/// Sets `min_seconds` in each of the plans of a workload without jobs, and returns the figure for the whole workload.
pub fn add(workload: &BoundWorkload, files: &[Option<Files>], plans: &mut [PhasePlan]) -> f64 {
    let mut estimator = Estimator {
        workload,
        files,
        plans: plans.iter().map(|plan| (plan.name.as_str(), plan)).collect(),
        may_be_partial: vec![false; workload.datasets.len()],
    };
    let mut by_name = HashMap::new();
    let mut total = 0.0;
    for tree in &workload.phase_trees {
        total += estimator.of_tree(tree, &mut by_name);
    }
    plans.iter_mut().for_each(|plan| plan.min_seconds = by_name.get(plan.name.as_str()).copied());
    total
}

/// A phase's time limit ends it at the earliest after that time. Unlimited epochs always reach the limit.
fn limited(phase: &BoundPhase, seconds: f64) -> f64 {
    match (phase.time_limit(), phase.epochs) {
        (Some(limit), Some(_)) => seconds.min(limit.seconds()),
        (Some(limit), None) => limit.seconds(),
        (None, _) => seconds,
    }
}

fn pauses(phase: &BoundPhase) -> f64 {
    min_sum(phase.pause, phase.epochs.unwrap_or(0) as f64)
}

impl Estimator<'_> {
    /// Enters the figure of each phase of the tree in `by_name`, and returns the figure of the whole tree.
    fn of_tree<'t>(&mut self, tree: &'t PhaseTree<BoundPhase>, by_name: &mut HashMap<&'t str, f64>) -> f64 {
        let parent = &tree.members[0];
        let bounds = self.of_one_run(&tree.members);
        let mut foreground = 0.0;
        let mut background: f64 = 0.0;
        for inner in &tree.nested {
            let Bounds { compute, workers } = self.of_one_run(std::slice::from_ref(inner));
            let planned = self.plans.get(inner.name.as_str()).and_then(|plan| plan.epochs);
            let runs = planned.zip(inner.epochs).map_or(0, |(all, each)| all / each);
            let seconds = runs as f64 * limited(inner, compute.max(workers) + pauses(inner));
            // The parent's `duration` may end it before the nested phase is ever due.
            by_name.insert(&inner.name, if parent.duration.is_some() { 0.0 } else { seconds });
            if inner.runs_in_background() {
                background = background.max(seconds);
            } else {
                foreground += seconds;
            }
        }
        let own = (bounds.compute + foreground).max(bounds.workers) + pauses(parent);
        let seconds = limited(parent, if parent.duration.is_some() { own } else { own.max(background) });
        let group_name = tree.group.iter().map(|group| group.name.as_str());
        by_name.extend(
            tree.members.iter().map(|member| member.name.as_str()).chain(group_name).map(|name| (name, seconds)),
        );
        for phase in tree.iter().filter(|phase| phase.verb.creates() && phase.duration.is_some()) {
            phase.dataset().into_iter().for_each(|dataset| self.may_be_partial[dataset] = true);
        }
        seconds
    }

    /// The bounds for one phase, or for the members of a `mix` or an `each`, which share their workers.
    fn of_one_run(&self, members: &[BoundPhase]) -> Bounds {
        let is_uncertain = |member: &BoundPhase| member.dataset().is_some_and(|index| self.may_be_partial[index]);
        let (Some(epochs), false) = (members[0].epochs, members.iter().any(is_uncertain)) else {
            return Bounds::default();
        };
        let Some(works) = self.work_of(members, epochs) else { return Bounds::default() };
        let workers = self.workload.ranks as f64 * members[0].workers_per_rank();
        let mut bounds = Bounds::default();
        for (member, (work, is_steady)) in members.iter().zip(works) {
            let plan = self.plans[member.name.as_str()];
            if let Some(steps) = &member.steps {
                let fixed_time = (steps.all_reduce + steps.handover).seconds();
                let compute = min_sum(Some(steps.compute), work.steps) + work.steps * fixed_time;
                bounds.compute = bounds.compute.max(compute);
            }
            // The plan's bytes and requests are for the first epoch.
            let like_first = if is_steady { epochs as f64 } else { 1.0 };
            let paced = match member.rate {
                _ if member.pacing() == Arrivals::Random => 0.0,
                Some(Rate::Bytes(rate)) if plan.bytes_are_exact => plan.bytes_per_epoch as f64 * like_first / rate,
                Some(Rate::Requests(rate)) if plan.requests_are_exact => {
                    plan.requests_per_epoch as f64 * like_first / rate
                }
                Some(Rate::Requests(rate)) => work.units / rate,
                _ => 0.0,
            };
            let asleep = min_sum(member.think, work.units).max(min_sum(member.preprocess, work.samples));
            bounds.workers = bounds.workers.max(paced).max(asleep / workers);
        }
        if let Some((group, _)) = &members[0].group {
            let turns = self.plans.get(group.name.as_str()).and_then(|plan| plan.turns_per_epoch).unwrap_or(0) as f64;
            let like_first = if members.iter().any(|member| self.may_vary(member)) { 1.0 } else { epochs as f64 };
            let paced = if let (Some(Rate::Requests(rate)), Arrivals::Even) = (group.rate, group.arrivals) {
                turns * like_first / rate
            } else {
                0.0
            };
            // A worker does not think after its last turn.
            let asleep = min_sum(group.think, (turns - workers).max(0.0) * like_first);
            bounds.workers = bounds.workers.max(paced).max(asleep / workers);
        }
        bounds
    }

    /// Whether a phase's epochs may differ in their bytes or requests.
    fn may_vary(&self, phase: &BoundPhase) -> bool {
        let are_alike = phase.dataset().and_then(|index| self.files[index].as_ref()).is_some_and(Files::are_alike);
        is_reshuffled(phase)
            && (!are_alike || phase.splits_files() || phase.has_stage(|stage| matches!(stage, Stage::Group(_))))
    }

    /// Each member's work in `epochs` epochs, and whether all its epochs move what the first moves.
    fn work_of(&self, members: &[BoundPhase], epochs: u64) -> Option<Vec<(Work, bool)>> {
        let first = |member: &BoundPhase| {
            let plan = self.plans.get(member.name.as_str())?;
            let samples = if member.model().is_some() { 0.0 } else { plan.samples_per_epoch as f64 };
            let steps = self.plans.get(member.outer_name().as_str())?.steps_per_epoch.unwrap_or(0) as f64;
            Some(Work { steps, units: plan.units_per_epoch as f64, samples })
        };
        let mut totals = members.iter().map(first).collect::<Option<Vec<Work>>>()?;
        let mut smallest = totals.clone();
        let mut counted = 1;
        let mut covers_all = vec![false; members.len()];
        if epochs > 1 && members.iter().any(|member| self.may_vary(member)) {
            let schedules = members.iter().map(|member| Schedule::first(self.workload, member, self.files));
            let schedules = schedules.collect::<Option<Vec<_>>>()?;
            let mut spent = 0;
            while counted < epochs.min(MAX_COUNTED_EPOCHS) && spent <= MAX_COUNTED_UNITS {
                for (index, epoch) in epochs_together(&schedules, counted).ok()?.iter().enumerate() {
                    totals[index] = totals[index].combine(Work::of(epoch), |sum, more| sum + more);
                    smallest[index] = smallest[index].combine(Work::of(epoch), f64::min);
                    covers_all[index] = epoch.schedule.covers_dataset() && epoch.steps.is_none();
                    spent += epoch.units + u128::from(self.workload.ranks);
                }
                counted += 1;
            }
        }
        let rest = (epochs - counted) as f64;
        let work = |(index, member): (usize, &BoundPhase)| {
            let is_steady = covers_all[index] || !self.may_vary(member);
            (totals[index].combine(smallest[index], |sum, each| sum + each * rest), is_steady)
        };
        Some(members.iter().enumerate().map(work).collect())
    }
}

fn is_reshuffled(phase: &BoundPhase) -> bool {
    phase.reshuffles && phase.has_stage(|stage| matches!(stage, Stage::Shuffle(_) | Stage::Draw { .. }))
}
