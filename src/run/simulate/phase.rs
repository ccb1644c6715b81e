//! Plays a phase's epochs, and those of the phases that are nested in it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::epoch::{self, Played};
use super::sampling::{OPERATIONS, Treatment};
use super::tasks::{LONGEST_RUN, Tasks, too_long};
use super::world::World;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::base::random::Key;
use crate::cluster::Machine;
use crate::engine::{Distributions, Errands, Job, Stall};
use crate::format::Files;
use crate::lang::spec::{Cadence, Decode, Nesting, Phase, Workload};
use crate::plan::{Plan, Schedule};
use crate::result::{Load, PhaseStatus};
use crate::run::record::Record;
use crate::run::reports::Measured;
use crate::run::traces::Traces;
use crate::run::usage::Company;
use crate::storage::cache::Medium;
use crate::storage::modelled::Route;
use crate::storage::tier::TierCounts;

/// One phase, or the members of a `mix` or an `each`.
pub struct Player {
    pub tasks: Rc<Tasks>,
    pub job: Option<String>,
    pub treatment: Treatment,
    /// That of each member.
    pub jobs: Vec<Arc<Job>>,
    pub routes: Vec<Rc<Route>>,
    pub records: Vec<Record>,
    pub distributions: Vec<Distributions>,
    /// The requests that the plan has for an epoch of each.
    pub planned: Vec<u64>,
    pub status: PhaseStatus,
    /// The operations and the nanoseconds that were played rather than skipped, and the load in that time.
    pub operations: u64,
    pub played: u64,
    pub busy: Load,
    /// The training time that it has cost, or that those nested in it have.
    pub stall: Option<u64>,
    latest: Option<Played>,
}

/// It is empty while its phase runs.
pub type Seat = Rc<RefCell<Option<Player>>>;

pub struct Guest {
    nesting: Nesting,
    /// How often it has been started.
    starts: u64,
    seat: Seat,
}

impl Player {
    pub fn new(
        world: &mut World,
        (part, files, plan): (&Workload, &[Option<Files>], &Plan),
        members: &[Phase],
        treatment: Treatment,
        traces: &mut Traces,
    ) -> Result<Self, Diagnostic> {
        let (mut jobs, mut routes, mut records, mut planned) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (scale, hosts) = (treatment.scale, part.host_count.min(part.ranks));
        // Whole hosts where there are several, evenly spread.
        let per_host = scale.ranks.div_ceil(scale.hosts);
        let stand_in = |nth: u64| match scale.hosts {
            _ if scale.ranks == part.ranks => nth,
            1 if hosts == 1 => nth * part.ranks / scale.ranks,
            _ => (nth / per_host * part.ranks / scale.hosts + nth % per_host).min(part.ranks - 1),
        };
        for phase in members {
            let own = plan.phase(&phase.name).expect("the files of all phases are known");
            let mut schedule = Schedule::first(part, phase, files).expect("as before");
            let (request, gap) =
                (phase.request * treatment.requests_joined, phase.gap.filter(|_| !schedule.files.models_coalescing()));
            schedule.phase = Arc::new(Phase { request, gap, decode: Decode::None, ..phase.clone() });
            schedule.files = Arc::new(schedule.files.modelled());
            let machine = Machine { name: "simulated".into(), kernel: String::new(), cores: 0, memory_bytes: 0 };
            let on_hosts =
                (0..hosts).map(|host| (machine.clone(), host * part.ranks / hosts..(host + 1) * part.ranks / hosts));
            records.push(Record::new(&schedule, Medium::Store, Company::Readers, on_hosts.collect()));
            routes.push(Rc::new(world.route(part, phase, schedule.files.index_requests())?));
            planned.push(own.requests_per_epoch as u64);
            let errands = Errands {
                delivery: own.delivery_time(),
                trace: traces.start(part, phase),
                stand_ins: Some((0..scale.ranks).map(stand_in).collect()),
                ..Errands::default()
            };
            jobs.push(Arc::new(Job {
                schedule,
                folder: Default::default(),
                alignment: 1,
                clock: world.tasks.clock.clone(),
                errands,
            }));
        }
        Ok(Self {
            tasks: world.tasks.clone(),
            job: part.job(),
            treatment,
            distributions: vec![Distributions::new(); members.len()],
            jobs,
            routes,
            records,
            planned,
            status: PhaseStatus::Skipped,
            operations: 0,
            played: 0,
            busy: Load::default(),
            stall: None,
            latest: None,
        })
    }

    pub fn phase(&self) -> &Phase {
        &self.jobs[0].schedule.phase
    }

    /// Runs the phase so many times in a row.
    async fn play(&mut self, times: u64, guests: &mut [Guest]) -> Result<(), Diagnostic> {
        let (epochs, tasks) = (self.phase().epochs.unwrap_or(u64::MAX), self.tasks.clone());
        let Some(duration) = self.phase().time_limit() else {
            return self.play_epochs(epochs.saturating_mul(times), u64::MAX, guests).await;
        };
        for _ in 0..times {
            self.play_epochs(epochs, tasks.clock.now() + duration, guests).await?;
        }
        Ok(())
    }

    async fn play_epochs(&mut self, mut left: u64, deadline: u64, guests: &mut [Guest]) -> Result<(), Diagnostic> {
        let (tasks, phase) = (self.tasks.clone(), self.jobs[0].schedule.phase.clone());
        self.status = if self.status == PhaseStatus::Capped { self.status } else { PhaseStatus::Complete };
        while left > 0 {
            let (index, room) = (self.records[0].epochs_run, deadline.saturating_sub(tasks.clock.now()));
            let pause =
                phase.pause.map_or(0, |pause| pause.draw(Key::new(self.jobs[0].schedule.seed, "pause"), index, 0));
            if pause >= room {
                tasks.sleep_until(deadline).await;
                self.status = PhaseStatus::Capped;
                return Ok(());
            }
            let may_repeat = self.treatment.may_skip && self.operations as f64 >= OPERATIONS / 2.0;
            let like = self
                .latest
                .take()
                .filter(|own| may_repeat && !own.reports[0].is_capped && own.reports[0].elapsed + pause <= room);
            let (played, times) = match like {
                Some(played) => {
                    let each = (played.reports[0].elapsed + pause).max(1);
                    // Nested phases use up part of a `duration`, so those are taken one by one.
                    let times = if guests.is_empty() || deadline == u64::MAX { left.min(room / each) } else { 1 };
                    let skipped = each.checked_mul(times).filter(|own| *own <= LONGEST_RUN).ok_or_else(too_long)?;
                    tasks.sleep_until(tasks.clock.now() + skipped).await;
                    (played, times)
                }
                None => {
                    tasks.sleep_until(tasks.clock.now() + pause).await;
                    (epoch::play(self, deadline, guests).await?, 1)
                }
            };
            self.record(&played, times)?;
            let (is_capped, record) = (played.reports[0].is_capped, &self.records[0]);
            let calls = due(guests, record.steps, record.epochs_run - u64::from(is_capped));
            self.records[0].goodput.add_stall(answer(&tasks, calls).await);
            (self.latest, left) = (Some(played), left - times);
            if is_capped {
                self.status = PhaseStatus::Capped;
                return Ok(());
            }
        }
        Ok(())
    }

    fn record(&mut self, played: &Played, times: u64) -> Result<(), Diagnostic> {
        let scale = self.treatment.scale;
        for (((record, report), epoch), route) in
            self.records.iter_mut().zip(&played.reports).zip(&played.epochs).zip(&self.routes)
        {
            let (ranks, mut report) = (epoch.schedule.ranks, report.clone());
            let moved =
                report.ranks.iter().map(|own| own.counters.payload as f64 + own.counters.overhead as f64).sum::<f64>();
            if moved * scale.weight * times as f64 + record.total.payload as f64 > 1e19 {
                return Err(super::too_large("it would move over 10 EB".into(), "lower `epochs`"));
            }
            report.ranks = (0..ranks).map(|rank| report.ranks[(rank * scale.ranks / ranks) as usize].clone()).collect();
            let tier = route.tier.as_ref().map(|(cache, _)| {
                let (own, all) = (route.tier_counts.get(), |count: u64| (count as f64 * scale.weight) as u64);
                let ((used, capacity), hosts) = (cache.borrow().fill(), all(scale.hosts));
                TierCounts {
                    hit_bytes: all(own.hit_bytes),
                    missed_bytes: all(own.missed_bytes),
                    hit_requests: all(own.hit_requests),
                    backing_requests: all(own.backing_requests),
                    backing_bytes: all(own.backing_bytes),
                    used_bytes: used.saturating_mul(hosts),
                    capacity_bytes: capacity.saturating_mul(hosts),
                }
            });
            let measured = Measured {
                report,
                usages: Vec::new(),
                eviction: None,
                cache: None,
                cpu_wait: None,
                tier,
                store: None,
                transforms: Vec::new(),
            };
            record.add_epoch(epoch, &measured, times);
        }
        Ok(())
    }
}

impl Guest {
    pub fn new(nesting: &Nesting, seat: Seat) -> Self {
        seat.borrow_mut().iter_mut().for_each(|player| player.stall = Some(0));
        Self { nesting: nesting.clone(), starts: 0, seat }
    }

    /// When it wants the ranks to meet in an epoch that starts after so many steps.
    pub fn meeting(&self, steps: u64) -> Option<Cadence> {
        let cadence = self.nesting.cadence;
        self.nesting.counts_steps.then(|| Cadence { first: cadence.next_after(steps) - steps, ..cadence })
    }

    /// Waits until it is back from the background.
    async fn fetch(seat: &Seat, tasks: &Tasks) -> Player {
        loop {
            if let Some(player) = seat.take() {
                return player;
            }
            tasks.pause(u64::MAX).await;
        }
    }
}

/// A guest's seat, whether it goes to the background, and how many times it is to run.
pub type Call = (Seat, bool, u64);

/// Those that are due after so many steps and epochs.
pub fn due(guests: &mut [Guest], steps: u64, epochs: u64) -> Vec<Call> {
    let call = |guest: &mut Guest| {
        let times = guest
            .nesting
            .cadence
            .times_by(if guest.nesting.counts_steps { steps } else { epochs })
            .saturating_sub(guest.starts);
        guest.starts += times;
        (times > 0).then(|| (guest.seat.clone(), guest.nesting.is_background, times))
    };
    guests.iter_mut().filter_map(call).collect()
}

/// Runs them, and gives what they have cost their parent.
pub async fn answer(tasks: &Rc<Tasks>, calls: Vec<Call>) -> Stall {
    let mut cost = Stall::default();
    for (seat, is_background, times) in calls {
        let since = tasks.clock.now();
        let (mut player, own) = (Guest::fetch(&seat, tasks).await, seat.clone());
        let wait = tasks.clock.now() - since;
        cost.waited += wait;
        let before = player.records[0].elapsed;
        let busy_before = player.records[0].goodput.busy;
        tasks.spawn(async move {
            Box::pin(player.play(times, &mut [])).await?;
            let stall = wait + if is_background { 0 } else { player.records[0].elapsed - before };
            player.stall = player.stall.map(|so_far| so_far + stall);
            own.replace(Some(player));
            Ok(())
        });
        if !is_background {
            let player = Guest::fetch(&seat, tasks).await;
            cost.foreground += player.records[0].elapsed - before;
            cost.compute += (player.records[0].goodput.busy - busy_before) as u64;
            seat.replace(Some(player));
        }
    }
    cost
}

pub async fn play_family(tasks: &Rc<Tasks>, seat: &Seat, mut guests: Vec<Guest>) -> Result<(), Diagnostic> {
    let mut player = Guest::fetch(seat, tasks).await;
    player.play(1, &mut guests).await?;
    for guest in guests {
        let since = tasks.clock.now();
        let inner = Guest::fetch(&guest.seat, tasks).await;
        player.records[0].goodput.add_stall(Stall { waited: tasks.clock.now() - since, ..Stall::default() });
        player.stall = Some(player.stall.unwrap_or(0) + inner.stall.unwrap_or(0));
        guest.seat.replace(Some(inner));
    }
    seat.replace(Some(player));
    Ok(())
}
