//! Decides how much of a workload is simulated, so that a workload of any size takes seconds.

use super::service::SampledService;
use crate::base::diagnostic::Diagnostic;
use crate::base::human;
use crate::base::units::Bytes;
use crate::lang::spec::{BoundWorkload, MAX_REQUEST, PhaseTree};
use crate::plan::{PhasePlan, PlannedJob, PlannedPhase};
use crate::storage::modelled::Scale;

/// A phase with at most this many operations is simulated in full, which takes about a second.
pub const OPERATIONS: f64 = 1.5e6;
/// The most operations in a phase that cannot be cut short.
const MAX_OPERATIONS: f64 = 1e8;
/// The approximate number of ranks that are simulated to stand for all ranks.
const SAMPLED_RANKS: u64 = 64;
const MAX_SERVED_RANKS: f64 = 1024.0;
const OPERATIONS_PER_PIECE: f64 = 4.0;
const MAX_RANKS: u64 = 1 << 20;
const MAX_WORKERS: u64 = 1 << 20;

pub struct Budget {
    /// The approximate number of ranks that each simulated rank stands for.
    pub weight: f64,
    /// The approximate number of operations that will be simulated.
    pub operations: f64,
    is_small: bool,
}

#[derive(Clone, Copy)]
pub struct SamplingPlan {
    pub scale: Scale,
    pub service: Option<SampledService>,
    pub requests_joined: u64,
    /// Whether the rest of an epoch, and later epochs, may be extrapolated from what was simulated.
    pub may_skip: bool,
}

impl SamplingPlan {
    /// How the simulated ranks or service workers stand for all who read the storage.
    pub fn on_storage(&self) -> Scale {
        self.service.map_or(self.scale, |service| service.on_storage(self.scale))
    }
}

/// About how many operations it takes to simulate the pieces that a service sends in an epoch.
pub fn service_operations(plan: &PhasePlan) -> f64 {
    let pieces_per_step = plan.service.as_ref().map_or(0, |service| service.workers.max(service.ranks));
    plan.steps_per_epoch.unwrap_or(0) as f64 * pieces_per_step as f64 * OPERATIONS_PER_PIECE
}

/// The requests that page faults make in an epoch. Each is simulated, besides the read that caused it.
pub fn fetches(plan: &PhasePlan) -> u128 {
    plan.fetches.as_ref().map_or(0, |fetches| fetches.requests_per_epoch)
}

fn operations(plan: &PhasePlan) -> f64 {
    // Unlimited epochs end with their `duration`, after a number that only the run can tell.
    let of_storage = (plan.requests_per_epoch + plan.opens_per_epoch + fetches(plan)) as f64;
    (of_storage + service_operations(plan)) * plan.epochs.unwrap_or(1) as f64
}

/// Whether time may be skipped. Skipping would hide a phase's load from whatever runs meanwhile, keep a cache from
/// filling, and keep an autoscaler from settling.
fn is_alone(part: &BoundWorkload, tree: &PhaseTree<PlannedPhase>) -> bool {
    let autoscales = tree.members[0].phase().service.as_ref().is_some_and(|service| service.autoscaling.is_some());
    !part.is_job
        && !autoscales
        && !tree
            .iter()
            .map(PlannedPhase::phase)
            .any(|phase| phase.runs_in_background() || phase.tier.is_some() || phase.cache_role().is_some())
}

impl Budget {
    pub fn new(spec: &BoundWorkload, jobs: &[PlannedJob]) -> Result<Self, Diagnostic> {
        if spec.ranks > MAX_RANKS {
            return Err(super::too_large(
                format!("more than {}", human::counted(MAX_RANKS, "rank")),
                "scale the ranks and the storage down alike",
            ));
        }
        let all = jobs.iter().flat_map(PlannedJob::phases).map(|planned| planned.summary);
        let is_small =
            all.clone().all(|phase_plan| phase_plan.epochs.is_some()) && all.map(operations).sum::<f64>() <= OPERATIONS;
        let weight = if is_small { 1.0 } else { (spec.ranks as f64 / SAMPLED_RANKS as f64).max(1.0) };
        let mut budget = Self { weight, operations: 0.0, is_small };
        for job in jobs {
            for (tree, planned) in job.trees.iter().flat_map(|tree| tree.iter().map(move |planned| (tree, planned))) {
                let phase = planned.phase();
                let sampling_plan = budget.sampling_plan(job.spec, tree, std::slice::from_ref(planned));
                let SamplingPlan { scale, requests_joined, may_skip, .. } = sampling_plan;
                let simulated = simulated(planned.summary, requests_joined) / scale.weight;
                let is_timed = phase.duration.is_some() || tree.members[0].phase().duration.is_some();
                if simulated > MAX_OPERATIONS && !may_skip && !is_timed {
                    let what = format!(
                        "phase `{}` makes {} requests, and cannot be cut short",
                        phase.name,
                        human::large(simulated)
                    );
                    return Err(super::too_large(
                        what,
                        "with a cache, `background`, an autoscaler or jobs every step is simulated; lower `epochs`, or set `steps`",
                    ));
                }
                if sampling_plan.on_storage().ranks * phase.workers > MAX_WORKERS {
                    return Err(super::too_large(
                        format!("more than {}", human::counted(MAX_WORKERS, "worker")),
                        "lower `workers`",
                    ));
                }
                budget.operations += if may_skip { simulated.min(OPERATIONS) } else { simulated };
            }
        }
        Ok(budget)
    }

    /// Decides how to sample `members`, which run together within `tree`.
    pub fn sampling_plan(
        &self,
        part: &BoundWorkload,
        tree: &PhaseTree<PlannedPhase>,
        members: &[PlannedPhase],
    ) -> SamplingPlan {
        let phase = members[0].phase();
        let hosts = part.host_count.min(part.ranks);
        let planned = || members.iter().map(|member| member.summary);
        // Ranks can be sampled only if they do equal work. They do not in a checkpoint, or if they share too few units.
        let is_even = planned().all(|member_plan| {
            member_plan
                .stages
                .last()
                .is_some_and(|last| last.fewest_units * 11 >= last.most_units * 10 || phase.steps.is_some())
        });
        let mut ranks = part.ranks;
        let per_host = part.ranks.div_ceil(hosts);
        let wanted_weight = match &phase.service {
            // About `SAMPLED_RANKS` workers remain, so that rounding their count changes little.
            Some(service) if !self.is_small => {
                ((service.workers / SAMPLED_RANKS) as f64).max(part.ranks as f64 / MAX_SERVED_RANKS)
            }
            _ => self.weight,
        };
        if wanted_weight > 1.0 && is_even && phase.dataset().is_some() {
            ranks = (part.ranks as f64 / wanted_weight).ceil() as u64;
            // A cache fills with what all the ranks of its host read.
            if ranks >= per_host || phase.tier.is_some() {
                ranks = ranks.next_multiple_of(per_host).min(part.ranks);
            }
        }
        let simulated_hosts = if ranks == part.ranks { hosts } else { ranks.div_ceil(per_host) };
        let weight = part.ranks as f64 / ranks as f64;
        // Where the ranks do not divide evenly, the simulated hosts stand for the fullest hosts, which set the pace.
        let weight_on_host = (per_host as f64 / ranks as f64).max(1.0);
        let scale = Scale { ranks, hosts: simulated_hosts, weight, weight_on_host };
        let may_skip = is_alone(part, tree);
        let all = planned().map(operations).sum::<f64>() / weight;
        let requests_joined = match phase.model() {
            _ if phase.service.is_some() || phase.rate.is_some() || phase.group.is_some() || phase.tier.is_some() => {
                1.0
            }
            Some(_) if may_skip => {
                all / planned().next().and_then(|member_plan| member_plan.epochs).unwrap_or(1).max(1) as f64
                    / OPERATIONS
                    * 4.0
            }
            _ if may_skip => 1.0,
            _ => all / OPERATIONS,
        };
        let longest = planned()
            .map(|member_plan| member_plan.largest_request_bytes)
            .max()
            .filter(|bytes| Bytes(*bytes) >= phase.request)
            .map_or(1, |_| Bytes(MAX_REQUEST) / phase.request);
        // Joining more than a batch would delay the step that waits for it.
        let of_batch = planned()
            .filter_map(|member_plan| {
                Some(
                    member_plan.requests_per_epoch as u64
                        / part.ranks
                        / member_plan.steps_per_epoch?.max(1)
                        / phase.workers,
                )
            })
            .min();
        SamplingPlan {
            scale,
            service: phase.service.as_ref().map(|service| SampledService::new(service, scale)),
            requests_joined: (requests_joined.ceil() as u64).min(longest).min(of_batch.unwrap_or(u64::MAX)).max(1),
            may_skip,
        }
    }
}

fn simulated(plan: &PhasePlan, requests_joined: u64) -> f64 {
    let requests = (plan.requests_per_epoch / u128::from(requests_joined)).max(plan.opens_per_epoch);
    ((requests + plan.opens_per_epoch + fetches(plan)) as f64 + service_operations(plan))
        * plan.epochs.unwrap_or(1) as f64
}
