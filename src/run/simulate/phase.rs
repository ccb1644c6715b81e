//! The runner of a simulated host.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use super::epoch::{self, SimulatedEpoch};
use super::sampling::{self, OPERATIONS, SamplingPlan};
use super::service;
use super::tasks::{MAX_RUN, Tasks, too_long};
use super::world::World;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::base::random::{Distribution, Key};
use crate::base::units::Nanos;
use crate::cluster::Machine;
use crate::engine::{Distributions, KeptFiles, ModelledCores, PhaseContext, PhaseHooks};
use crate::lang::spec::{BoundPhase, BoundWorkload, Decode, Open, Phase};
use crate::plan::PlannedPhase;
use crate::result::{Load, PhaseResult, PhaseStatus};
use crate::run::caching;
use crate::run::group_steps;
use crate::run::record::Record;
use crate::run::reports::Measured;
use crate::run::runner::{self, Epochs, Joined, Nested, Runner};
use crate::run::traces::Traces;
use crate::run::usage::ConcurrentActivity;
use crate::storage::cache::Medium;
use crate::storage::modelled::Route;
use crate::storage::tier::TierCounts;

/// The simulated ranks together open at most this many files under `open = at_start`.
const MAX_FILES_AT_START: u64 = 4_000_000;

/// One phase, or the members of a `mix` or an `each`.
pub struct SimulatedPhase {
    pub tasks: Rc<Tasks>,
    pub job: Option<String>,
    pub sampling_plan: SamplingPlan,
    /// The engine's context for each member.
    pub contexts: Vec<Arc<PhaseContext>>,
    pub routes: Vec<Rc<Route>>,
    pub records: Vec<Record>,
    /// The record of a `mix` or an `each` with steps.
    pub outer_record: Option<Record>,
    pub distributions: Vec<Distributions>,
    /// The planned number of requests in one epoch of each member.
    pub planned: Vec<u64>,
    /// The planned number of requests that all members' page faults make in one epoch.
    pub planned_fetches: f64,
    /// The operations that a service's pieces take in one epoch.
    pub service_operations: f64,
    /// The files that each worker keeps from one epoch to the next.
    pub kept_files: Vec<Option<Box<KeptFiles>>>,
    pub status: PhaseStatus,
    /// The operations and the time that were simulated rather than skipped, and the load in that time.
    pub operations: u64,
    pub simulated: Nanos,
    pub busy: Load,
    /// The training time that this phase has cost its parent, or that its nested phases have cost it.
    pub stall: Option<Nanos>,
    latest: Option<SimulatedEpoch>,
    /// When the `duration` of its current run ends.
    deadline: Nanos,
}

/// The slot that receives a phase once its run in the background has ended.
pub struct Background {
    tasks: Rc<Tasks>,
    slot: Rc<Cell<Option<SimulatedPhase>>>,
}

impl SimulatedPhase {
    pub fn new(
        world: &mut World,
        part: &BoundWorkload,
        members: &[PlannedPhase],
        sampling_plan: SamplingPlan,
        traces: &mut Traces,
    ) -> Result<Self, Diagnostic> {
        let mut contexts = Vec::new();
        let mut routes = Vec::new();
        let mut records = Vec::new();
        let mut planned = Vec::new();
        let scale = sampling_plan.scale;
        let hosts = part.host_count.min(part.ranks);
        // The sampled ranks are spread evenly. With several hosts, they make up whole hosts.
        let per_host = scale.ranks.div_ceil(scale.hosts);
        let sampled_rank = |index: u64| match scale.hosts {
            _ if scale.ranks == part.ranks => index,
            1 if hosts == 1 => index * part.ranks / scale.ranks,
            _ => (index / per_host * part.ranks / scale.hosts + index % per_host).min(part.ranks - 1),
        };
        let usable_cores = part.host_cores.map(|cores| cores as f64);
        // Workers that have a core each never wait for one.
        let workers_per_host = part.ranks.div_ceil(hosts) * members[0].phase().workers;
        let modelled_cores = usable_cores
            .filter(|cores| *cores < workers_per_host as f64)
            .map(|cores| Arc::new(ModelledCores::new(cores / scale.weight_on_host, scale.ranks, scale.hosts)));
        for member in members {
            let phase = member.phase();
            let phase_plan = member.summary;
            let mut schedule = member.schedule.clone();
            if phase.open == Open::AtStart && schedule.files.count.saturating_mul(scale.ranks) > MAX_FILES_AT_START {
                let reason = "its ranks would hold too many files open under `open = at_start`".into();
                return Err(super::too_large(reason, "use fewer files, or `open = keep(N)`"));
            }
            let request = phase.request * sampling_plan.requests_joined;
            let coalesce_gap = if schedule.files.models_coalescing() { None } else { phase.coalesce_gap };
            // A service's `sample_time` is spent as a part of `preprocess`.
            let has_sample_time = phase.service.as_ref().is_some_and(|service| !service.sample_time.is_zero());
            let preprocess = phase.preprocess.or(has_sample_time.then_some(Distribution::Fixed(0)));
            let declared = Phase { coalesce_gap, preprocess, decode: Decode::None, ..phase.declared.clone() };
            schedule.phase = Arc::new(BoundPhase { declared, request, ..*phase });
            schedule.files = Arc::new(schedule.files.modelled());
            let machine = Machine {
                name: "simulated".into(),
                kernel: String::new(),
                cores: part.host_cores.unwrap_or(0) as usize,
                usable_cores,
                memory_bytes: 0,
            };
            let on_hosts =
                (0..hosts).map(|host| (machine.clone(), host * part.ranks / hosts..(host + 1) * part.ranks / hosts));
            let mut record = Record::new(&schedule, Medium::Store, ConcurrentActivity::Readers, on_hosts.collect());
            record.service = service::record(part, phase);
            records.push(record);
            routes.push(Rc::new(world.route(part, phase, schedule.files.index_requests())?));
            planned.push(phase_plan.requests_per_epoch as u64);
            let hooks = PhaseHooks {
                delivery: phase_plan.delivery_time(),
                trace: traces.start(part, phase),
                sampled_ranks: Some((0..scale.ranks).map(sampled_rank).collect()),
                modelled_cores: if phase.preprocess_sleeps { None } else { modelled_cores.clone() },
                service: (sampling_plan.service.zip(phase_plan.service.as_ref()))
                    .and_then(|(sampled, plan)| sampled.context(part, phase, plan, scale)),
                ..PhaseHooks::default()
            };
            contexts.push(Arc::new(PhaseContext {
                schedule,
                folder: Default::default(),
                alignment: 1,
                clock: world.tasks.clock.clone(),
                hooks,
            }));
        }
        Ok(Self {
            tasks: world.tasks.clone(),
            job: part.job(),
            sampling_plan,
            distributions: vec![Distributions::new(); members.len()],
            contexts,
            routes,
            outer_record: group_steps::split_off(&mut records),
            records,
            planned,
            planned_fetches: members.iter().map(|member| sampling::fetches(member.summary) as f64).sum(),
            service_operations: sampling::service_operations(members[0].summary),
            kept_files: Vec::new(),
            status: PhaseStatus::Skipped,
            operations: 0,
            simulated: Nanos::ZERO,
            busy: Load::default(),
            stall: None,
            latest: None,
            deadline: Nanos::MAX,
        })
    }

    /// Fills in what a member's page faults fetched, and how many of its reads they spared the storage.
    pub fn add_fetches(&self, member: usize, result: &mut PhaseResult) {
        let (Some(reads), Some(latest)) = (&self.routes[member].mapped, &self.latest) else { return };
        let counts = reads.counts.get();
        let total = &self.records[member].total;
        let copied = (total.payload + total.overhead).as_f64();
        result.device_bytes = Some((counts.bytes as f64 * copied / counts.copied_bytes.max(1) as f64).round() as u64);
        let epoch = &latest.epochs[member];
        if let Some(per_unit) = caching::seeks_per_unit(epoch) {
            let seeks_per_copy = (per_unit * epoch.units as f64 / self.planned[member] as f64).min(1.0);
            let seeks = (counts.copies as f64 * seeks_per_copy).max(1.0);
            result.cached_share = Some((1.0 - counts.major_faults as f64 / seeks).max(0.0));
        }
    }

    /// Gives the records their page faults. The model has counted only the faults of the requests that it simulated.
    fn count_faults(&mut self) {
        for (record, route) in self.records.iter_mut().zip(&self.routes) {
            let Some(counts) = route.mapped.as_ref().map(|reads| reads.counts.get()) else { continue };
            let copied = (record.total.payload + record.total.overhead).as_f64();
            record.major_faults = (counts.requests as f64 * copied / counts.copied_bytes.max(1) as f64) as u64;
        }
        if let Some(outer) = &mut self.outer_record {
            outer.major_faults = self.records.iter().map(|record| record.major_faults).sum();
        }
    }

    /// The record that counts the phase's steps and stalls.
    pub fn steps_record(&mut self) -> &mut Record {
        self.outer_record.as_mut().unwrap_or(&mut self.records[0])
    }

    fn add_epochs(&mut self, simulated: &SimulatedEpoch, times: u64) -> Result<(), Diagnostic> {
        let scale = self.sampling_plan.scale;
        let mut members = Vec::new();
        for (((record, report), epoch), route) in
            self.records.iter().zip(&simulated.reports).zip(&simulated.epochs).zip(&self.routes)
        {
            let ranks = epoch.schedule.all_ranks();
            let mut report = report.clone();
            report.service.iter_mut().for_each(|service| service.weight = scale.weight);
            let moved = report
                .readers()
                .iter()
                .map(|rank| rank.counters.payload.as_f64() + rank.counters.overhead.as_f64())
                .sum::<f64>();
            if moved * scale.weight * times as f64 + record.total.payload.as_f64() > 1e19 {
                return Err(super::too_large("it would move over 10 EB".into(), "lower `epochs`"));
            }
            report.ranks = (0..ranks).map(|rank| report.ranks[(rank * scale.ranks / ranks) as usize].clone()).collect();
            let tier = route.tier.as_ref().map(|(cache, _)| {
                let counts = route.tier_counts.get();
                let all = |count: u64| (count as f64 * scale.weight) as u64;
                let (used, capacity) = cache.borrow().fill();
                let hosts = all(self.sampling_plan.on_storage().hosts);
                TierCounts {
                    hit_bytes: all(counts.hit_bytes),
                    missed_bytes: all(counts.missed_bytes),
                    hit_requests: all(counts.hit_requests),
                    backing_requests: all(counts.backing_requests),
                    backing_bytes: all(counts.backing_bytes),
                    written_bytes: all(counts.written_bytes),
                    used_bytes: used.saturating_mul(hosts),
                    capacity_bytes: capacity.saturating_mul(hosts),
                }
            });
            let measured = Measured {
                report,
                usages: Vec::new(),
                eviction: None,
                cache: None,
                names: None,
                sparse_file: None,
                has_posix_reads: None,
                cpu_wait: None,
                tier,
                store: None,
                transforms: Vec::new(),
            };
            members.push(measured);
        }
        if let Some(outer) = &mut self.outer_record {
            group_steps::add_epoch(outer, &Vec::from_iter(&simulated.epochs), &mut members, times);
        }
        for ((record, epoch), measured) in self.records.iter_mut().zip(&simulated.epochs).zip(&members) {
            record.add_epoch(epoch, measured, times);
        }
        self.count_faults();
        Ok(())
    }
}

impl Runner for SimulatedPhase {
    type Host<'a> = ();
    type Background = Background;

    fn phase(&self) -> &BoundPhase {
        &self.contexts[0].schedule.phase
    }

    fn record(&mut self) -> Option<&mut Record> {
        Some(self.steps_record())
    }

    fn status(&mut self) -> &mut PhaseStatus {
        &mut self.status
    }

    fn begin(&mut self, (): &mut ()) -> Result<(), Diagnostic> {
        self.deadline = self.phase().time_limit().map_or(Nanos::MAX, |limit| self.tasks.clock.now() + limit);
        Ok(())
    }

    /// Once enough has been simulated, further epochs repeat the latest one, and take no work.
    async fn run_epochs(
        &mut self,
        (): &mut Self::Host<'_>,
        done: u64,
        left: u64,
        nested: &mut [Nested<Self>],
    ) -> Result<Option<Epochs>, Diagnostic> {
        let tasks = self.tasks.clone();
        let key = Key::new(self.contexts[0].schedule.seed, "pause");
        let pause = self.phase().pause.map_or(Nanos::ZERO, |pause| pause.draw_time(key, self.records[0].epochs_run));
        if done == 0 {
            // `duration` counts from the start of the first epoch.
            self.deadline = self.deadline.saturating_add(pause);
        }
        let time_left = self.deadline.saturating_sub(tasks.clock.now());
        if pause >= time_left {
            tasks.sleep_until(self.deadline).await;
            return Ok(None);
        }
        // The first epoch does not stand for later ones if it has opened files for them.
        let has_typical_epoch = self.records[0].epochs_run > 1
            || !self.contexts.iter().any(|context| context.schedule.phase.keeps_files_across_epochs());
        let may_repeat = has_typical_epoch && self.sampling_plan.may_skip && self.operations as f64 >= OPERATIONS / 2.0;
        let fits = |simulated: &SimulatedEpoch| {
            !simulated.reports[0].is_capped && simulated.reports[0].elapsed + pause <= time_left
        };
        let (simulated, count) = match self.latest.take().filter(|simulated| may_repeat && fits(simulated)) {
            Some(simulated) => {
                let each = (simulated.reports[0].elapsed + pause).max(Nanos(1));
                // Nested phases use up part of a `duration`, so their parent's epochs are taken one by one.
                let count =
                    if nested.is_empty() || self.deadline == Nanos::MAX { left.min(time_left / each) } else { 1 };
                let skipped = Some(each.saturating_mul(count)).filter(|time| *time <= MAX_RUN).ok_or_else(too_long)?;
                tasks.sleep_until(tasks.clock.now() + skipped).await;
                (simulated, count)
            }
            None => {
                tasks.sleep_until(tasks.clock.now() + pause).await;
                (epoch::simulate(self, self.deadline, nested).await?, 1)
            }
        };
        self.add_epochs(&simulated, count)?;
        let is_capped = simulated.reports[0].is_capped;
        self.latest = Some(simulated);
        Ok(Some(Epochs { count, is_capped }))
    }

    async fn sleep(&mut self, (): &mut Self::Host<'_>, time: Nanos) -> Result<(), Diagnostic> {
        self.tasks.sleep_until(self.tasks.clock.now() + time).await;
        Ok(())
    }

    fn detach(mut self, (): &mut (), times: u64) -> Result<Background, Diagnostic> {
        let background = Background { tasks: self.tasks.clone(), slot: Rc::default() };
        let slot = background.slot.clone();
        background.tasks.spawn(async move {
            Box::pin(runner::run(&mut self, &mut (), times, &mut [])).await?;
            slot.set(Some(self));
            Ok(())
        });
        Ok(background)
    }

    async fn join(
        Background { tasks, slot }: &mut Background,
        (): &mut Self::Host<'_>,
    ) -> Result<Joined<Self>, Diagnostic> {
        let start = tasks.clock.now();
        loop {
            if let Some(runner) = slot.take() {
                return Ok(Joined { runner, outcome: Ok(()), waited: tasks.clock.now() - start });
            }
            tasks.pause(Nanos::MAX).await;
        }
    }
}

/// Runs an outer phase with its nested phases, and returns all of them.
pub async fn run_with_nested(
    mut outer: SimulatedPhase,
    mut nested: Vec<Nested<SimulatedPhase>>,
) -> Result<Vec<SimulatedPhase>, Diagnostic> {
    runner::run(&mut outer, &mut (), 1, &mut nested).await?;
    outer.stall = nested.iter().map(|inner| inner.stall).reduce(|sum, stall| sum + stall);
    let inner =
        nested.into_iter().filter_map(|inner| Some(SimulatedPhase { stall: Some(inner.stall), ..inner.runner? }));
    Ok([outer].into_iter().chain(inner).collect())
}
