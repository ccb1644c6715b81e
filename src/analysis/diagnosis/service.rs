//! The tests that tell which part of a preprocessing service held the ranks up.

use super::case::{Case, Limit, name_of};
use crate::base::human::{bandwidth, counted, figure, percent, seconds};
use crate::lang::spec::Kind;
use crate::result::{Cause, FULL_AU, ServiceResult};

/// A link or a CPU with this load is the limit if it keeps the workers' buffers full.
const HIGH_LOAD: f64 = 0.7;
/// With this load, a resource is the limit even in a run that is too short to fill the buffers.
const FULL_LOAD: f64 = 0.95;
/// If threads wait for room in the buffers for this share of their working time, the workers are not the limit.
const MIN_HELD_SHARE: f64 = 0.05;
/// If threads wait for this share of their time, and nothing is full, the wait itself is the limit.
const LONG_WAIT_SHARE: f64 = 0.3;

impl Case<'_> {
    /// Returns `None` if the phase has no service, or if the storage held the service's workers up.
    pub fn service(&self) -> Option<Limit> {
        let service = self.result.service.as_deref()?;
        let workers = &service.all_workers;
        let held = workers.buffer_wait_seconds / (workers.buffer_wait_seconds + workers.busy_seconds);
        if let Some(limit) = self.full_link(service, if held >= MIN_HELD_SHARE { HIGH_LOAD } else { FULL_LOAD }) {
            return Some(limit);
        }
        if let Some(load) =
            self.known_load().filter(|load| load.bandwidth.max(load.iops).max(load.network) >= FULL_LOAD)
        {
            let evidence = format!("Reading from storage took {} of each worker's link.", percent(load.network));
            return (load.network >= FULL_LOAD).then(|| self.for_more_workers(Cause::WorkerLink, evidence, service));
        }
        if let Some(limit) = self.slow_autoscaler(service).or_else(|| self.idle_threads(service)) {
            return Some(limit);
        }
        if held >= LONG_WAIT_SHARE && service.load.worker_cpu < Some(HIGH_LOAD) {
            return Some(self.slow_handover(service, held));
        }
        let processing = workers.processing_seconds() / workers.busy_seconds;
        let mut evidence = format!(
            "The threads spent {} of their working time on processing, and {} on waiting for storage.",
            percent(processing),
            percent(1.0 - processing)
        );
        if let Some(load) = service.load.worker_cpu.filter(|load| *load >= HIGH_LOAD) {
            evidence += &format!(" The workers' cores were {} busy.", percent(load.min(1.0)));
        }
        if processing < 0.5 && service.load.worker_cpu < Some(FULL_LOAD) {
            return None;
        }
        let mut limit = self.for_more_workers(Cause::WorkerCpu, evidence, service);
        let lost = self.lost_to_stragglers();
        let without_stragglers = self.fed() * service.active_workers() / (service.active_workers() - lost);
        if lost > 0.0 && without_stragglers >= self.result.min_au.unwrap_or(FULL_AU) {
            limit.cause = Cause::Straggler;
            limit.what = format!("the service's stragglers, which cost it the work of {} workers", figure(lost));
        } else if service.load.worker_cpu < Some(0.5) {
            limit.what =
                "the time that the service's threads take for each split, though they have CPU to spare".into();
        }
        Some(limit)
    }

    /// The capacity that stragglers cost, in workers.
    fn lost_to_stragglers(&self) -> f64 {
        self.phase.service.as_ref().map_or(0.0, |service| service.lost_to(service.stragglers))
    }

    /// The fullest trainer sets the pace, so the suggestion gives all trainers as many ranks.
    fn fewer_ranks_on_each_trainer(&self, service: &ServiceResult) -> Vec<String> {
        let trainers = service.trainers.hosts;
        let each = self.part.ranks.div_ceil(trainers) as f64 * self.fed() / self.result.min_au.unwrap_or(1.0);
        let ranks = each as u64 * trainers;
        if (1..self.part.ranks).contains(&ranks) { self.set("ranks", ranks) } else { Vec::new() }
    }

    /// A suggestion for a field of the phase's service.
    pub fn set_in_service(&self, field: &str, value: u64) -> Vec<String> {
        let is_used = |name: &String| self.phase.service.as_ref().is_some_and(|service| service.name == *name);
        let node = self.part.settings.children_of(Kind::Service).find(|node| is_used(&node.name));
        Vec::from_iter(node.map(|node| format!("{}={value}", self.qualified(&node.path_of(field)))))
    }

    /// The share of their demand that the ranks got.
    fn fed(&self) -> f64 {
        self.result.au.into_iter().chain(self.result.supply).fold(1.0, f64::min).max(1e-3)
    }

    fn for_more_workers(&self, cause: Cause, evidence: String, service: &ServiceResult) -> Limit {
        let lost = if cause == Cause::WorkerCpu { self.lost_to_stragglers() } else { 0.0 };
        let needed = ((service.active_workers() - lost) / self.fed() + lost).ceil() as u64;
        // In one process, more workers bring no more cores.
        let has_no_cores = !service.over_mpi && self.is_cpu_bound();
        let sets = if has_no_cores {
            self.fewer_ranks()
        } else if service.autoscaler.is_some() && needed <= service.workers {
            self.set_in_service("min_workers", needed)
        } else {
            self.set_in_service("workers", needed.max(service.workers + 1))
        };
        Limit::new(cause, name_of(cause), evidence, sets)
    }

    fn full_link(&self, service: &ServiceResult, full: f64) -> Option<Limit> {
        let is_full = |load: Option<f64>| load >= Some(full);
        let load = &service.load;
        let sent = service.all_workers.sent_bytes as f64 / self.result.seconds;
        let at = |count: f64, load: Option<f64>| {
            format!("{}, which is {} of", bandwidth(sent / count), percent(load.unwrap_or(0.0).min(1.0)))
        };
        let received = |load| format!("Each trainer received {}", at(service.trainers.hosts as f64, load));
        // A real trainer's CPU also limits the measurements of the links.
        let is_fullest =
            service.over_mpi || (load.trainer_cpu >= load.trainer_link && load.trainer_cpu >= load.worker_link);
        if is_full(load.trainer_cpu) && is_fullest {
            let evidence = format!("{} what its CPU can receive.", received(load.trainer_cpu));
            return Some(Limit::new(
                Cause::TrainerCpu,
                name_of(Cause::TrainerCpu),
                evidence,
                self.fewer_ranks_on_each_trainer(service),
            ));
        }
        let workers = service.active_workers();
        // A measurement from all workers to one trainer may only show the workers' links again, and the other way round.
        let is_workers = if service.over_mpi {
            is_full(load.worker_link) && (workers > 1.0 || service.trainers.hosts == 1 || !is_full(load.trainer_link))
        } else {
            is_full(load.worker_link) && load.worker_link >= load.trainer_link
        };
        if is_workers {
            let evidence = format!("Each worker sent {} what its link carries.", at(workers, load.worker_link));
            let mut limit = self.for_more_workers(Cause::WorkerLink, evidence, service);
            if service.over_mpi && workers <= 1.0 && is_full(load.trainer_link) {
                limit.add_other_cause(Cause::TrainerLink, "Add a worker: that helps only if its link is the limit.");
            }
            return Some(limit);
        }
        let evidence = format!("{} what its link carries.", received(load.trainer_link));
        is_full(load.trainer_link).then(|| {
            Limit::new(
                Cause::TrainerLink,
                name_of(Cause::TrainerLink),
                evidence,
                self.fewer_ranks_on_each_trainer(service),
            )
        })
    }

    fn slow_autoscaler(&self, service: &ServiceResult) -> Option<Limit> {
        let autoscaler = service.autoscaler.as_ref()?;
        let stall = autoscaler.stall_seconds.filter(|stall| *stall >= 0.5 * service.trainers.wait_seconds)?;
        let evidence = format!(
            "The mean rank waited {} until the service had {}.",
            seconds(stall),
            counted(autoscaler.workers, "worker")
        );
        let what = "the workers' CPU, until the autoscaler had added enough workers";
        Some(Limit::new(Cause::WorkerCpu, what, evidence, self.set_in_service("min_workers", autoscaler.workers)))
    }

    /// Threads have no split if the splits are few, or while a straggler holds the last splits.
    fn idle_threads(&self, service: &ServiceResult) -> Option<Limit> {
        let workers = &service.all_workers;
        let idle = workers.share(workers.split_wait_seconds);
        if idle < LONG_WAIT_SHARE || service.autoscaler.is_some() || service.load.worker_cpu >= Some(HIGH_LOAD) {
            return None;
        }
        let splits = counted(self.plan.service.as_ref()?.splits_per_epoch, "split");
        let threads = counted(service.workers * service.threads, "thread");
        let evidence =
            format!("An epoch has {splits} for {threads}, which had no split for {} of their time.", percent(idle));
        Some(if self.phase.service.as_ref()?.stragglers > 0 {
            Limit::new(Cause::Straggler, "a straggler that held the last splits", evidence, Vec::new())
        } else {
            let what = "too few splits; add data, or make the splits smaller with a stage such as `chunks`";
            Limit::new(Cause::TooShort, what, evidence, Vec::new())
        })
    }

    /// The workers had samples, and no link was known to be full.
    fn slow_handover(&self, service: &ServiceResult, held: f64) -> Limit {
        let evidence = format!("The workers' buffers were full for {} of their working time.", percent(held));
        let prefetch = self.phase.steps.as_ref().map_or(1, |steps| steps.prefetch.max(1));
        let buffer = self.phase.service.as_ref().map_or(1, |service| service.buffer);
        let sets = [
            self.set("prefetch", prefetch.saturating_mul(4)),
            self.set_in_service("buffer", (buffer * 4).min(1 << 20)),
        ];
        let what = "the way from the workers to the trainers, with too few batches under way to hide its time";
        let mut limit = Limit::new(Cause::TrainerLink, what, evidence, sets.concat());
        if service.over_mpi && service.load.worker_link.is_none() {
            limit.add_other_cause(Cause::WorkerLink, "Run this job alone, so that wlrun can measure its links.");
        }
        limit
    }
}
