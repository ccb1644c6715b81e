//! Simulates one epoch, or enough of it to extrapolate the rest.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use super::phase::SimulatedPhase;
use super::sampling::OPERATIONS;
use super::steady::{self, SteadySteps};
use super::tasks::{MAX_RUN, Tasks, too_long};
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::engine::{EpochReport, Next, SingleThreadRunner, Stall};
use crate::lang::spec::Steps;
use crate::plan::{self, Epoch, Position, Schedule};
use crate::result::Load;
use crate::run::group_steps;
use crate::run::runner::{self, Nested};
use crate::storage::modelled::{Meter, Modelled, Route};

/// A simulated epoch. Both lists have one entry for each member.
pub struct SimulatedEpoch {
    pub epochs: Vec<Epoch>,
    pub reports: Vec<EpochReport>,
}

/// A snapshot of an epoch's progress.
struct Mark {
    time: Nanos,
    steps: u64,
    operations: u64,
    reports: Vec<EpochReport>,
}

/// A future that runs nested phases. It returns the stall that they caused, and hands the phases back.
type NestedRun<'a> = Pin<Box<dyn Future<Output = (Result<Stall, Diagnostic>, &'a mut [Nested<SimulatedPhase>])> + 'a>>;

/// Runs nested phases while their parent's ranks wait at a barrier, and its workers go on reading ahead.
struct Barrier<'a> {
    idle: Option<&'a mut [Nested<SimulatedPhase>]>,
    running: Option<NestedRun<'a>>,
    /// When the nested phases next have something to do.
    wake_at: Nanos,
}

impl Barrier<'_> {
    fn start(&mut self, position: Position) {
        let nested = self.idle.take().expect("ranks reach a barrier only after they have left the one before");
        self.running = Some(Box::pin(async move { (runner::run_due(nested, &mut (), position).await, nested) }));
    }

    /// Gives the stall once the nested phases have ended.
    fn poll(&mut self, tasks: &Tasks) -> Result<Option<Stall>, Diagnostic> {
        let is_due = self.wake_at == Nanos::MAX || self.wake_at <= tasks.clock.now();
        let Some(running) = self.running.as_mut().filter(|_| is_due) else { return Ok(None) };
        match tasks.poll(running.as_mut()) {
            Ok((stall, nested)) => {
                *self = Self { idle: Some(nested), running: None, wake_at: Nanos::MAX };
                stall.map(Some)
            }
            Err(time) => {
                self.wake_at = time;
                Ok(None)
            }
        }
    }
}

fn epochs_of(simulated_phase: &SimulatedPhase) -> Result<Vec<Epoch>, Diagnostic> {
    let index = simulated_phase.records[0].epochs_run;
    let bind = |schedule: &Schedule| match schedule.files.as_checkpoint() {
        Some(_) => {
            let mut bound = schedule.with_checkpoint(index);
            bound.files = Arc::new(bound.files.modelled());
            bound
        }
        None => schedule.clone(),
    };
    plan::epochs_together(
        &simulated_phase.contexts.iter().map(|context| bind(&context.schedule)).collect::<Vec<_>>(),
        index,
    )
}

/// The time that each set of devices, and each direction of the network, has spent at its limit so far.
fn busy(routes: &[Rc<Route>]) -> Vec<Load> {
    let of_route = |route: &Rc<Route>| {
        let devices = route.source.iter().chain(route.tier.iter().map(|(_, devices)| devices)).chain([&route.devices]);
        let devices = devices.map(|set| set.borrow().busy).map(|busy| Load {
            bandwidth: busy.bandwidth,
            iops: busy.iops,
            ..Load::default()
        });
        let links =
            route.links.iter().flat_map(|link| link.borrow().busy).map(|network| Load { network, ..Load::default() });
        devices.chain(links).collect::<Vec<_>>()
    };
    routes.iter().flat_map(of_route).collect()
}

pub async fn simulate(
    simulated_phase: &mut SimulatedPhase,
    deadline: Nanos,
    nested: &mut [Nested<SimulatedPhase>],
) -> Result<SimulatedEpoch, Diagnostic> {
    let tasks = simulated_phase.tasks.clone();
    let scale = simulated_phase.sampling_plan.scale;
    let mut epochs = epochs_of(simulated_phase)?;
    let phase = epochs[0].schedule.phase.clone();
    let steps_before = simulated_phase.steps_record().steps;
    let start = tasks.clock.now();
    let planned = simulated_phase.planned.iter().map(|count| *count as f64).sum::<f64>();
    let requests = (planned + simulated_phase.planned_fetches + simulated_phase.service_operations) / scale.weight;
    // Part of a checkpoint is of no use, so a checkpoint that has begun is finished.
    let deadline = if phase.model().is_some() { Nanos::MAX } else { deadline };
    let is_cut = simulated_phase.sampling_plan.may_skip
        && phase.dataset().is_some()
        && requests > steady::max_requests_in_full(&epochs[0]);
    // An epoch that is cut short runs its nested phases after its end instead.
    if !is_cut {
        epochs[0].barriers = runner::barriers(nested, steps_before);
    }
    epochs[0].warmup_left = simulated_phase.steps_record().goodput.warmup_left();

    let meter = Rc::<Meter>::default();
    let readers = simulated_phase.sampling_plan.on_storage();
    let workers = (readers.ranks * phase.workers) as usize * simulated_phase.contexts.len();
    let backend = Modelled::new(tasks.clock.clone(), simulated_phase.routes.clone(), readers, workers, meter.clone());
    let members: Vec<_> = simulated_phase.contexts.iter().zip(&epochs).collect();
    let mut single_thread =
        SingleThreadRunner::begin(&members, Box::new(backend), workers, simulated_phase.records[0].elapsed, deadline);
    single_thread.swap_kept_files(&mut simulated_phase.kept_files);
    let before = busy(&simulated_phase.routes);
    let operations = tasks.operations.get();
    let mut barrier = Barrier { idle: Some(nested), running: None, wake_at: Nanos::MAX };
    let mut first = None::<Mark>;
    let mut last = None;
    let mut steps = 0;
    let steady = SteadySteps::of(&epochs[0]);
    let service_operations_per_step =
        simulated_phase.service_operations / scale.weight / epochs[0].steps.unwrap_or(1) as f64;
    let operations_by = |steps: u64| meter.operations.get() + (steps as f64 * service_operations_per_step) as u64;
    loop {
        if let Some(stall) = barrier.poll(&tasks)? {
            single_thread.resume(stall);
        }
        let next = match single_thread.advance() {
            Next::At(time) => time.min(meter.next_completion.get().unwrap_or(Nanos::MAX)).min(barrier.wake_at),
            Next::AtBarrier(steps) => {
                barrier.start(Position { steps: steps_before + steps, epochs: epochs[0].index });
                continue;
            }
            Next::Done => break,
        };
        // Marks are set as a step begins, so that whole steps lie between them.
        let done = operations_by(steps);
        let is_edge = std::mem::replace(&mut steps, single_thread.steps()) < steps || phase.steps.is_none();
        let mark = || Mark { time: tasks.clock.now(), steps, operations: done, reports: single_thread.reports() };
        match &first {
            _ if !is_cut || !is_edge => {}
            None if done as f64 >= OPERATIONS / 4.0 && steps >= steady.first && !single_thread.is_starting() => {
                first = Some(mark())
            }
            Some(earlier)
                if done - earlier.operations >= OPERATIONS as u64 / 2
                    && steady.are_enough(steps - earlier.steps)
                    && tasks.clock.now() > earlier.time =>
            {
                last = Some(mark());
                break;
            }
            _ => {}
        }
        tasks.operations.set(tasks.operations.get().max(operations + done));
        tasks.pause(next).await;
    }

    if let Some(running) = barrier.running {
        running.await.0?;
    }
    single_thread.swap_kept_files(&mut simulated_phase.kept_files);
    // The workers of an epoch that was cut short have not closed their files.
    for (kept, context) in simulated_phase.kept_files.iter_mut().zip(simulated_phase.contexts.iter().cycle()) {
        kept.take_if(|_| !context.schedule.phase.persistent_workers);
    }
    let mut reports = single_thread.reports();
    if let Some(failure) = reports[0].failure.take() {
        return Err(failure);
    }
    if last.is_none() && scale.ranks == epochs[0].schedule.all_ranks() {
        reports.iter().zip(&epochs).try_for_each(|(report, epoch)| report.check_against_plan(epoch))?;
    }
    (simulated_phase.operations, simulated_phase.simulated) =
        (simulated_phase.operations + operations_by(steps), simulated_phase.simulated + reports[0].elapsed);
    simulated_phase
        .distributions
        .iter_mut()
        .zip(single_thread.distributions())
        .for_each(|(total, member)| total.add(member));
    let after = busy(&simulated_phase.routes);
    let most = |limit: fn(&Load) -> f64| {
        after.iter().zip(&before).map(|(now, then)| limit(now) - limit(then)).fold(0.0, f64::max)
    };
    simulated_phase.busy.bandwidth += most(|load| load.bandwidth);
    simulated_phase.busy.iops += most(|load| load.iops);
    simulated_phase.busy.network += most(|load| load.network);
    let mut end = single_thread.paced_until();
    if let Some((first, last)) = first.zip(last) {
        let steps = epochs[0].schedule.phase.steps.as_ref();
        let with_handover = steps.and_then(|steps| Some(Nanos::round(steps.mean_time()?) + steps.handover));
        let delivery = simulated_phase.contexts[0].hooks.delivery.max(with_handover.unwrap_or_default());
        reports = extrapolate(&first, last, &epochs, scale.weight, (start, deadline), delivery);
        end = Some(start.saturating_add(reports[0].elapsed)).filter(|end| *end <= MAX_RUN).ok_or_else(too_long)?;
    }
    // Where requests were merged, their number is scaled back to the number in the plan.
    for (report, planned) in
        reports.iter_mut().zip(&simulated_phase.planned).filter(|_| simulated_phase.sampling_plan.requests_joined > 1)
    {
        let simulated = report.ranks.iter().map(|rank| rank.counters.requests as f64).sum::<f64>() * scale.weight;
        let factor = if report.is_capped {
            simulated_phase.sampling_plan.requests_joined as f64
        } else {
            *planned as f64 / simulated
        };
        report
            .ranks
            .iter_mut()
            .for_each(|rank| rank.counters.requests = (rank.counters.requests as f64 * factor).round() as u64);
    }
    tasks.sleep_until(end).await;
    Ok(SimulatedEpoch { epochs, reports })
}

/// Extrapolates the epoch's reports: the epoch goes on as it did between the marks, until its work or its time runs
/// out. The steps that drain a shuffle buffer then follow, which wait for no data and follow each other every `delivery`.
fn extrapolate(
    first: &Mark,
    last: Mark,
    epochs: &[Epoch],
    weight: f64,
    (start, deadline): (Nanos, Nanos),
    delivery: Nanos,
) -> Vec<EpochReport> {
    let sum = |mark: &Mark, count: fn(&crate::engine::Counters) -> u64| {
        mark.reports.iter().flat_map(|report| &report.ranks).map(|rank| count(&rank.counters) as f64).sum::<f64>()
    };
    let Schedule { phase, ranks, .. } = &epochs[0].schedule;
    let listed_samples = (epochs[0].samples_listed / u128::from(*ranks)) as u64;
    let draining_steps = epochs[0]
        .steps
        .map_or(0, |steps| phase.draining_steps(steps, listed_samples).min(steps.saturating_sub(last.steps)));
    let compute = Nanos::round(phase.steps.as_ref().and_then(Steps::mean_time).unwrap_or(0.0));
    let (from, to, all) = match (epochs[0].steps, plan::requests_of(epochs)) {
        (Some(steps), _) => (first.steps as f64, last.steps as f64, (steps - draining_steps) as f64),
        (None, requests) => {
            (sum(first, |counters| counters.requests), sum(&last, |counters| counters.requests), requests / weight)
        }
    };
    let by_work = ((all - to) / (to - from)).max(0.0);
    let by_time = deadline.saturating_sub(start + last.reports[0].elapsed).ratio(last.time - first.time);
    // Ranks stop on a whole step.
    let by_time = if epochs[0].steps.is_some() { (by_time * (to - from)).ceil() / (to - from) } else { by_time };
    let mut reports = last.reports;
    // A group's count of samples in its `warmup` is the sum of its members' counts.
    let group = epochs[0].schedule.phase.group.as_ref().map(|(group, _)| group).filter(|group| group.has_steps);
    let outer = group.map(|group| {
        let mut outer = group_steps::report(group, reports.iter());
        outer.extrapolate(&group_steps::report(group, first.reports.iter()), by_work.min(by_time));
        outer
    });
    for (report, earlier) in reports.iter_mut().zip(&first.reports) {
        report.extrapolate(earlier, by_work.min(by_time));
        let time_left = deadline.saturating_sub(start.saturating_add(report.elapsed));
        let steps_in_time = time_left.ratio(compute.max(delivery).max(Nanos(1))).ceil() as u64;
        let drained = if by_time < by_work { 0 } else { draining_steps.min(steps_in_time) };
        report.add_steps_without_reads(drained, compute, delivery);
        report.is_capped = by_time < by_work || drained < draining_steps;
        // Without a barrier, a rank may have been a step ahead or behind at a mark.
        let steps = (to + by_work.min(by_time) * (to - from)).round() as u64 + drained;
        report.ranks.iter_mut().flat_map(|rank| &mut rank.steps).for_each(|rank_steps| rank_steps.steps = steps);
    }
    for (rank, outer_rank) in reports[0].ranks.iter_mut().zip(outer.iter().flat_map(|outer| &outer.ranks)) {
        if let (Some(steps), Some(outer_steps)) = (&mut rank.steps, outer_rank.steps) {
            steps.warmed_up = outer_steps.warmed_up;
        }
    }
    reports
}
