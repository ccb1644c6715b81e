//! Plays one epoch, or enough of it to tell how the rest will go.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use super::phase::Player;
use super::sampling::OPERATIONS;
use super::tasks::{MAX_RUN, Tasks, too_long};
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::engine::{EpochReport, Next, SingleThreadRunner, Stall};
use crate::plan::{self, Epoch, Position, Schedule};
use crate::result::Load;
use crate::run::runner::{self, Nested};
use crate::storage::modelled::{Meter, Modelled, Route};

/// Fewer steps than this tell too little of their pace.
const MIN_STEPS: u64 = 8;

/// Each has one entry for each member.
pub struct Played {
    pub epochs: Vec<Epoch>,
    pub reports: Vec<EpochReport>,
}

/// How an epoch stood at one moment.
struct Mark {
    time: u64,
    steps: u64,
    operations: u64,
    reports: Vec<EpochReport>,
}

/// It gives what the nested phases have cost, and hands them back.
type NestedRun<'a> = Pin<Box<dyn Future<Output = (Result<Stall, Diagnostic>, &'a mut [Nested<Player>])> + 'a>>;

/// Runs nested phases while their parent's ranks wait at a barrier, and its workers go on reading ahead.
struct Barrier<'a> {
    idle: Option<&'a mut [Nested<Player>]>,
    running: Option<NestedRun<'a>>,
    /// When the nested phases next have something to do.
    wake_at: u64,
}

impl Barrier<'_> {
    fn start(&mut self, position: Position) {
        let nested = self.idle.take().expect("ranks reach a barrier only after they have left the one before");
        self.running = Some(Box::pin(async move { (runner::run_due(nested, &mut (), position).await, nested) }));
    }

    /// Gives the stall once the nested phases have ended.
    fn poll(&mut self, tasks: &Tasks) -> Result<Option<Stall>, Diagnostic> {
        let is_due = self.wake_at == u64::MAX || self.wake_at <= tasks.clock.now();
        let Some(running) = self.running.as_mut().filter(|_| is_due) else { return Ok(None) };
        match tasks.poll(running.as_mut()) {
            Ok((stall, nested)) => {
                *self = Self { idle: Some(nested), running: None, wake_at: u64::MAX };
                stall.map(Some)
            }
            Err(time) => {
                self.wake_at = time;
                Ok(None)
            }
        }
    }
}

fn epochs_of(player: &Player) -> Result<Vec<Epoch>, Diagnostic> {
    let index = player.records[0].epochs_run;
    let bind = |schedule: &Schedule| match schedule.files.as_checkpoint() {
        Some(_) => {
            let mut bound = schedule.with_checkpoint(index);
            bound.files = Arc::new(bound.files.modelled());
            bound
        }
        None => schedule.clone(),
    };
    plan::epochs_together(&player.jobs.iter().map(|job| bind(&job.schedule)).collect::<Vec<_>>(), index)
}

/// The time at their limits so far of each set of devices, and of each direction of the network.
fn busy(routes: &[Rc<Route>]) -> Vec<Load> {
    let of_route = |route: &Rc<Route>| {
        let devices = route.source.iter().chain(route.tier.iter().map(|(_, own)| own)).chain([&route.devices]);
        let devices = devices.map(|own| own.borrow().busy).map(|own| Load {
            bandwidth: own.bandwidth,
            iops: own.iops,
            network: 0.0,
        });
        let links =
            route.links.iter().flat_map(|own| own.borrow().busy).map(|network| Load { network, ..Load::default() });
        devices.chain(links).collect::<Vec<_>>()
    };
    routes.iter().flat_map(of_route).collect()
}

pub async fn play(player: &mut Player, deadline: u64, nested: &mut [Nested<Player>]) -> Result<Played, Diagnostic> {
    let (tasks, scale, mut epochs) = (player.tasks.clone(), player.treatment.scale, epochs_of(player)?);
    let (phase, steps_before, start) = (epochs[0].schedule.phase.clone(), player.records[0].steps, tasks.clock.now());
    let requests = player.planned.iter().map(|own| *own as f64).sum::<f64>() / scale.weight;
    // Part of a checkpoint is of no use, so one that has begun is finished.
    let deadline = if phase.model().is_some() { u64::MAX } else { deadline };
    let is_cut = player.treatment.may_skip && phase.dataset().is_some() && requests > OPERATIONS;
    // Cut short, it runs its nested phases after its end instead.
    if !is_cut {
        epochs[0].barriers = runner::barriers(nested, steps_before);
    }
    epochs[0].warmup_left = player.records[0].goodput.warmup_left();

    let (meter, workers) = (Rc::<Meter>::default(), (scale.ranks * phase.workers) as usize * player.jobs.len());
    let backend = Modelled::new(tasks.clock.clone(), player.routes.clone(), scale, workers, meter.clone());
    let members: Vec<_> = player.jobs.iter().zip(&epochs).collect();
    let mut single_thread =
        SingleThreadRunner::begin(&members, Box::new(backend), workers, player.records[0].elapsed, deadline);
    let (before, operations) = (busy(&player.routes), tasks.operations.get());
    let mut barrier = Barrier { idle: Some(nested), running: None, wake_at: u64::MAX };
    let (mut first, mut last, mut steps) = (None::<Mark>, None, 0);
    loop {
        if let Some(stall) = barrier.poll(&tasks)? {
            single_thread.resume(stall);
        }
        let next = match single_thread.advance() {
            Next::At(time) => time.min(meter.next_completion.get().unwrap_or(u64::MAX)).min(barrier.wake_at),
            Next::Met(steps) => {
                barrier.start(Position { steps: steps_before + steps, epochs: epochs[0].index });
                continue;
            }
            Next::Done => break,
        };
        // Marks are set as a step begins, so that whole steps lie between them.
        let (done, is_edge) = (
            meter.operations.get(),
            std::mem::replace(&mut steps, single_thread.steps()) < steps || phase.steps.is_none(),
        );
        let mark = || Mark { time: tasks.clock.now(), steps, operations: done, reports: single_thread.reports() };
        let warm_up = phase.steps.as_ref().map_or(0, |own| own.prefetch.saturating_mul(2).max(MIN_STEPS));
        match &first {
            _ if !is_cut || !is_edge => {}
            None if done as f64 >= OPERATIONS / 4.0 && steps >= warm_up => first = Some(mark()),
            Some(own)
                if done - own.operations >= OPERATIONS as u64 / 2
                    && steps >= own.steps + warm_up
                    && tasks.clock.now() > own.time =>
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
    let mut reports = single_thread.reports();
    if let Some(failure) = reports[0].failure.take() {
        return Err(failure);
    }
    (player.operations, player.played) =
        (player.operations + meter.operations.get(), player.played + reports[0].elapsed);
    player.distributions.iter_mut().zip(single_thread.distributions()).for_each(|(total, own)| total.add(own));
    let after = busy(&player.routes);
    let most = |limit: fn(&Load) -> f64| {
        after.iter().zip(&before).map(|(now, then)| limit(now) - limit(then)).fold(0.0, f64::max)
    };
    player.busy.bandwidth += most(|own| own.bandwidth);
    player.busy.iops += most(|own| own.iops);
    player.busy.network += most(|own| own.network);
    let mut end = single_thread.paced_until();
    if let Some((first, last)) = first.zip(last) {
        reports = carried_on(&first, last, &epochs, player.treatment.scale.weight, (start, deadline));
        end = Some(start.saturating_add(reports[0].elapsed)).filter(|end| *end <= MAX_RUN).ok_or_else(too_long)?;
    }
    // Requests that were joined count as the plan has them.
    for (report, planned) in reports.iter_mut().zip(&player.planned).filter(|_| player.treatment.requests_joined > 1) {
        let played = report.ranks.iter().map(|own| own.counters.requests as f64).sum::<f64>() * scale.weight;
        let factor = if report.is_capped { player.treatment.requests_joined as f64 } else { *planned as f64 / played };
        report
            .ranks
            .iter_mut()
            .for_each(|own| own.counters.requests = (own.counters.requests as f64 * factor).round() as u64);
    }
    tasks.sleep_until(end).await;
    Ok(Played { epochs, reports })
}

/// The epoch's reports, if it goes on as it did between the marks until its work or its time runs out.
fn carried_on(
    first: &Mark,
    last: Mark,
    epochs: &[Epoch],
    weight: f64,
    (start, deadline): (u64, u64),
) -> Vec<EpochReport> {
    let sum = |mark: &Mark, count: fn(&crate::engine::Counters) -> u64| {
        mark.reports.iter().flat_map(|own| &own.ranks).map(|rank| count(&rank.counters) as f64).sum::<f64>()
    };
    let (from, to, all) = match (epochs[0].steps, plan::requests_of(epochs)) {
        (Some(steps), _) => (first.steps as f64, last.steps as f64, steps as f64),
        (None, requests) => (sum(first, |own| own.requests), sum(&last, |own| own.requests), requests / weight),
    };
    let by_work = ((all - to) / (to - from)).max(0.0);
    let by_time = deadline.saturating_sub(start + last.reports[0].elapsed) as f64 / (last.time - first.time) as f64;
    // Ranks stop on a whole step.
    let by_time = if epochs[0].steps.is_some() { (by_time * (to - from)).ceil() / (to - from) } else { by_time };
    let mut reports = last.reports;
    for (report, earlier) in reports.iter_mut().zip(&first.reports) {
        report.carry_on(earlier, by_work.min(by_time));
        report.is_capped = by_time < by_work;
        // Without a barrier, a rank may have been a step ahead or behind at a mark.
        let steps = (to + by_work.min(by_time) * (to - from)).round() as u64;
        report.ranks.iter_mut().flat_map(|rank| &mut rank.steps).for_each(|own| own.steps = steps);
    }
    reports
}
