//! The state that all threads share while an epoch runs.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::cpu::ModelledCores;
use super::kept_files::SharedFiles;
use super::mailbox::Mailbox;
use super::page_cache::PageCache;
use super::rank::{Address, Rank};
use super::report::{EpochReport, RankReport, Tally};
use super::service::{ServiceContext, ServiceState};
use super::stall::Stall;
use super::stepper::RankSteps;
use super::trace::Trace;
use super::traffic::Traffic;
use super::turns::Turns;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::base::random::Key;
use crate::base::sync::locked;
use crate::base::units::{AtomicNanos, Nanos};
use crate::cluster::Comm;
use crate::format::{Corruption, Decoded};
use crate::lang::spec::{Arrivals, Cadence, Rate};
use crate::monitor::PhaseMeters;
use crate::plan::{Epoch, Schedule};
use crate::storage::Directory;

/// The context of a phase: everything that stays the same from epoch to epoch.
pub struct PhaseContext {
    pub schedule: Schedule,
    /// The dataset's folder, for messages.
    pub folder: PathBuf,
    /// Reads are padded to a multiple of this many bytes. It is 1 unless the reads are direct.
    pub alignment: u64,
    pub clock: Arc<dyn Clock>,
    pub hooks: PhaseHooks,
}

/// Optional work that some phases do besides their requests.
#[derive(Default)]
pub struct PhaseHooks {
    /// The directory in which each unit's files are evicted from the page cache before the unit is read.
    pub evict_directory: Option<Arc<Directory>>,
    /// The directory that a `copy` reads from.
    pub source: Option<Arc<Directory>>,
    pub traffic: Option<Arc<Traffic>>,
    /// The model of the page cache. It is set only if the kernel does not count what the phase fetches.
    pub page_cache: Option<Arc<PageCache>>,
    /// The time that a batch takes from the host to the device.
    pub delivery: Nanos,
    /// The hosts that run the other ranks.
    pub comm: Comm,
    /// This is set if some hosts are set aside for services. Unlike `comm`, it includes those hosts.
    pub all_hosts: Option<Comm>,
    pub service: Option<ServiceContext>,
    pub trace: Option<Arc<Trace>>,
    /// The meters that the monitor reads. The members of a group share them, and a simulation has none.
    pub meters: Arc<PhaseMeters>,
    /// The ranks that a simulation runs. If this is set, no bytes are generated or moved.
    pub sampled_ranks: Option<Vec<u64>>,
    /// The files that the ranks have opened under `open = at_start`.
    pub shared_files: SharedFiles,
    /// The cores that `preprocess` has in a simulation, if they are limited.
    pub modelled_cores: Option<Arc<ModelledCores>>,
}

/// Tells an event loop that one of its workers can continue.
pub enum Message {
    Woken(u32),
    /// A decoding task has ended. The fields are the worker, the outcome and the CPU time used.
    Decoded(u32, Result<Decoded, Corruption>, Nanos),
    /// A slice of `preprocess` has ended. The fields are the worker and the CPU time used.
    Computed(u32, Nanos),
}

/// The mailboxes of the event loops and of the stepper. The stepper receives the ranks whose batch is ready.
pub struct Mailboxes {
    pub event_loops: Vec<Mailbox<Message>>,
    pub stepper: Mailbox<u32>,
    /// The ranks whose windows have opened for a service. The stepper's thread both posts and takes this mail.
    pub windows: Mailbox<Message>,
}

impl Mailboxes {
    pub fn new(event_loops: usize) -> Arc<Self> {
        let event_loops = (0..event_loops).map(|_| Mailbox::new()).collect();
        Arc::new(Self { event_loops, stepper: Mailbox::new(), windows: Mailbox::new() })
    }

    pub fn wake(&self, workers: impl IntoIterator<Item = Address>) {
        for Address { event_loop, worker } in workers {
            let mailbox =
                if event_loop == Address::EXCHANGE { &self.windows } else { &self.event_loops[event_loop as usize] };
            mailbox.post(Message::Woken(worker));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Halt {
    No,
    /// Time is up: requests in flight complete and files are synced, but nothing new starts.
    Capped,
    Aborted,
}

/// The state that all threads share for one epoch. In a `mix` or an `each`, member 0 holds the other members' state and
/// the stop flag.
pub struct EpochState {
    others: Vec<EpochState>,
    pub turns: Option<Turns>,
    pub context: Arc<PhaseContext>,
    pub mailboxes: Arc<Mailboxes>,
    /// Unlike `context.schedule`, this schedule has the files of this epoch's checkpoint.
    pub schedule: Schedule,
    pub index: u64,
    barriers: Vec<Cadence>,
    /// This host's ranks, or its service workers. `first_rank` is the global number of the first of them.
    pub ranks: Vec<Rank>,
    pub first_rank: u64,
    pub service: Option<Box<ServiceState>>,
    pub steps: u64,
    pub start: Nanos,
    pub deadline: Nanos,
    pub warmup_left: Nanos,
    /// The phase time that earlier epochs took.
    elapsed_before: Nanos,
    pub think_key: Key,
    pub preprocess_key: Key,
    halt: AtomicU8,
    failure: OnceLock<Diagnostic>,
    /// The requests or bytes that have been scheduled under `rate` so far.
    paced: AtomicU64,
    /// Under `arrivals = random`, the number of requests so far, and the sum of their drawn costs.
    random_pace: Mutex<(u64, f64)>,
    /// The cost of the nested phases, set once they are done. Setting it ends the phase barrier.
    resumption: Mutex<Option<Stall>>,
    /// The time at phase barriers so far that is left out of the phase time.
    excluded: AtomicNanos,
    /// `stall_reading` and `stall_idle` mean the same as in [`EpochReport`].
    stall_reading: AtomicNanos,
    stall_idle: AtomicNanos,
    /// The result of the stepper's latest allreduce across hosts.
    answer: Mutex<Option<[u64; 2]>>,
    /// The counts of the I/O threads that have finished the epoch.
    pub tally: Mutex<Tally>,
}

impl EpochState {
    /// Starts an epoch of each member. `deadline` maps the start time to the time at which `duration` ends.
    pub fn begin(
        members: &[(&Arc<PhaseContext>, &Epoch)],
        mailboxes: &Arc<Mailboxes>,
        elapsed_before: Nanos,
        deadline: impl FnOnce(Nanos) -> Nanos,
    ) -> Arc<Self> {
        let mut states: Vec<Self> =
            members.iter().map(|(context, epoch)| Self::new(context, mailboxes, epoch)).collect();
        let turns =
            members[0].0.schedule.phase.group.as_ref().map(|(group, _)| Turns::new(group, &Vec::from_iter(&states)));
        let start = members[0].0.clock.now();
        let deadline = deadline(start);
        states
            .iter_mut()
            .for_each(|state| (state.start, state.elapsed_before, state.deadline) = (start, elapsed_before, deadline));
        let others = states.split_off(1);
        Arc::new(Self { others, turns, ..states.remove(0) })
    }

    pub fn member(&self, member: usize) -> &Self {
        member.checked_sub(1).map_or(self, |other| &self.others[other])
    }

    fn new(context: &Arc<PhaseContext>, mailboxes: &Arc<Mailboxes>, epoch: &Epoch) -> Self {
        let schedule = &epoch.schedule;
        let phase = &schedule.phase;
        let hooks = &context.hooks;
        let all_ranks = hooks.service.as_ref().map_or(schedule.ranks, |service| service.ranks);
        let local_ranks = hooks.comm.local_ranks(all_ranks);
        let service =
            hooks.service.as_ref().map(|service| Box::new(ServiceState::new(service, epoch, local_ranks.clone())));
        let (ranks, first_rank) = match hooks.service.as_ref().zip(service.as_ref()) {
            Some((ServiceContext { local_workers, .. }, state)) => (
                local_workers.clone().map(|_| Rank::of_service_worker(state.splits.clone())).collect(),
                local_workers.start,
            ),
            None => {
                let numbers = hooks.sampled_ranks.clone().unwrap_or_else(|| local_ranks.clone().collect());
                (numbers.into_iter().map(|rank| Rank::new(epoch.share(rank), phase)).collect(), local_ranks.start)
            }
        };
        let key = |name| Key::new(schedule.seed, name).child(epoch.index);
        Self {
            others: Vec::new(),
            turns: None,
            context: context.clone(),
            mailboxes: mailboxes.clone(),
            schedule: schedule.clone(),
            index: epoch.index,
            barriers: epoch.barriers.clone(),
            ranks,
            first_rank,
            service,
            steps: epoch.steps.unwrap_or(0),
            start: Nanos::ZERO,
            deadline: Nanos::MAX,
            warmup_left: epoch.warmup_left,
            elapsed_before: Nanos::ZERO,
            think_key: key("think"),
            preprocess_key: key("preprocess"),
            halt: AtomicU8::new(Halt::No as u8),
            failure: OnceLock::new(),
            paced: AtomicU64::new(0),
            random_pace: Mutex::default(),
            resumption: Mutex::new(None),
            excluded: AtomicNanos::default(),
            stall_reading: AtomicNanos::default(),
            stall_idle: AtomicNanos::default(),
            answer: Mutex::new(None),
            tally: Mutex::default(),
        }
    }

    /// This host's ranks, whether they read for themselves or are fed by a service.
    pub fn stepping_ranks(&self) -> &[Rank] {
        self.service.as_ref().map_or(&self.ranks, |service| &service.ranks)
    }

    pub fn phase_barrier_after(&self, step: u64) -> u64 {
        self.barriers.iter().map(|cadence| cadence.next_after(step)).min().unwrap_or(u64::MAX)
    }

    /// Starts an allreduce (maximum) of `values` across hosts. The stepper is woken when [`answer`](Self::answer) has
    /// the result.
    pub fn ask(self: &Arc<Self>, values: [u64; 2]) {
        self.ask_on(&self.context.hooks.comm, values);
    }

    /// Like `ask`, but with the hosts that are set aside for services too.
    pub fn ask_all_hosts(self: &Arc<Self>, values: [u64; 2]) {
        self.ask_on(self.context.hooks.all_hosts.as_ref().expect("a host is set aside"), values);
    }

    fn ask_on(self: &Arc<Self>, comm: &Comm, values: [u64; 2]) {
        let state = self.clone();
        comm.post_all_reduce_max(values, move |all| {
            *locked(&state.answer) = Some(all);
            state.mailboxes.stepper.wake();
        });
    }

    pub fn answer(&self) -> Option<[u64; 2]> {
        locked(&self.answer).take()
    }

    pub fn resume(&self, stall: Stall) {
        *locked(&self.resumption) = Some(stall);
        self.mailboxes.stepper.wake();
    }

    /// Ends the phase barrier that began at `reached_at` if its nested phases are done, and returns what they cost.
    ///
    /// Workers keep reading ahead during a phase barrier. The time that they spend reading stays in the phase time, so
    /// that no rate counts bytes without the time that they took.
    pub fn end_phase_barrier(&self, reached_at: Nanos, now: Nanos) -> Option<Stall> {
        let stall = locked(&self.resumption).take()?;
        let outside_au = (now - reached_at).saturating_sub(stall.waited);
        let reading_until = self.stepping_ranks().iter().map(|rank| rank.reading_until(now)).max().unwrap_or_default();
        let reading = reading_until.saturating_sub(reached_at + stall.waited).min(outside_au);
        for member in [self].into_iter().chain(&self.others) {
            member.excluded.add(outside_au - reading);
            member.stall_reading.add(reading);
            member.stall_idle.add(stall.foreground.saturating_sub(reading));
        }
        Some(stall)
    }

    /// The epoch's start, moved later by the time that is left out for nested phases.
    fn adjusted_start(&self) -> Nanos {
        self.start + self.excluded.get()
    }

    /// Converts a clock time to phase time, which counts all epochs and omits the time left out for nested phases.
    pub fn phase_time(&self, time: Nanos) -> Nanos {
        self.elapsed_before + self.epoch_time(time)
    }

    /// Converts a clock time to phase time, counted from the start of this epoch.
    pub fn epoch_time(&self, time: Nanos) -> Nanos {
        time.saturating_sub(self.adjusted_start())
    }

    /// What is left of the phase's `warmup` at a time on the clock.
    pub fn warmup_left_at(&self, time: Nanos) -> Nanos {
        self.warmup_left.saturating_sub(self.epoch_time(time) + self.stall_idle.get())
    }

    pub fn halted(&self) -> Halt {
        [Halt::No, Halt::Capped, Halt::Aborted][usize::from(self.halt.load(Ordering::Acquire))]
    }

    pub fn halt(&self, halt: Halt) {
        if self.halt.fetch_max(halt as u8, Ordering::AcqRel) < halt as u8 {
            self.mailboxes.event_loops.iter().for_each(Mailbox::wake);
            self.mailboxes.stepper.wake();
        }
    }

    /// The first failure ends the epoch and is the one reported.
    pub fn fail(&self, failure: Diagnostic) {
        _ = self.failure.set(failure);
        self.halt(Halt::Aborted);
    }

    /// Returns when a request of `len` bytes is due under `rate`. Slow storage never delays the due times.
    pub fn schedule_request(&self, rate: Rate, len: u64) -> Nanos {
        let cost = if let Rate::Bytes(_) = rate { len } else { 1 };
        if self.schedule.phase.pacing() == Arrivals::Even {
            return self.due(rate, self.paced.fetch_add(cost, Ordering::Relaxed) as f64);
        }
        // The gaps of a Poisson process are exponential. Each request comes after its gap.
        let (arrivals, paced) = &mut *locked(&self.random_pace);
        let key = self.think_key.named("arrival").child(self.first_rank);
        *paced -= cost as f64 * libm::log(key.fraction(*arrivals));
        *arrivals += 1;
        self.due(rate, *paced)
    }

    fn due(&self, (Rate::Bytes(per_second) | Rate::Requests(per_second)): Rate, paced: f64) -> Nanos {
        // Each host keeps to its ranks' part of the rate.
        let per_second = per_second * (self.ranks.len() as f64 / self.schedule.ranks as f64);
        self.adjusted_start().saturating_add(Nanos::round(paced * 1e9 / per_second))
    }

    /// The end of the last request's interval under `rate`. A short epoch that ended sooner would exceed its rate.
    pub fn paced_until(&self) -> Nanos {
        let phase = &self.context.schedule.phase;
        let rate =
            phase.rate.or(phase.group.as_ref().and_then(|(group, _)| group.rate)).filter(|_| self.halted() == Halt::No);
        let rate = rate.filter(|_| !self.ranks.is_empty());
        rate.map_or(Nanos::ZERO, |rate| self.due(rate, self.paced.load(Ordering::Relaxed) as f64).min(self.deadline))
    }

    /// Gives an empty tally an entry for each member and rank.
    pub fn make_room(&self, tally: &mut Tally) {
        tally.resize_with(1 + self.others.len(), || vec![RankReport::default(); self.ranks.len()]);
    }

    /// Returns a report for each member. The members end together, so all reports have the same `elapsed`.
    pub fn reports(&self, mut tally: Tally, mut steps: Vec<RankSteps>) -> Vec<EpochReport> {
        self.make_room(&mut tally);
        let report = |(member, ranks)| self.member(member).report(ranks, std::mem::take(&mut steps));
        let reports: Vec<EpochReport> = tally.into_iter().enumerate().map(report).collect();
        let (elapsed, is_capped) = reports
            .iter()
            .fold((Nanos::ZERO, false), |all, report| (report.elapsed.max(all.0), all.1 || report.is_capped));
        reports
            .into_iter()
            .map(|report| EpochReport { elapsed, is_capped, failure: self.failure.get().cloned(), ..report })
            .collect()
    }

    fn report(&self, mut ranks: Vec<RankReport>, steps: Vec<RankSteps>) -> EpochReport {
        let mut service = None;
        if let Some((state, context)) = self.service.as_ref().zip(self.context.hooks.service.as_ref()) {
            let (fed_ranks, report) = state.report(context, ranks);
            ranks = fed_ranks;
            service = Some(report);
        }
        let mut steps = steps.into_iter();
        for (rank, state) in ranks.iter_mut().zip(self.stepping_ranks()) {
            rank.steps = steps.next();
            rank.void_unsynced_writes();
            rank.claimed_units = state.claimed_units();
            let finished_at = rank.counters.finished_at.max(rank.steps.map_or(Nanos::ZERO, |steps| steps.last_end));
            rank.counters.finished_at = finished_at.saturating_sub(self.adjusted_start());
        }
        let finished = ranks.iter().map(|rank| rank.counters.finished_at).max().unwrap_or_default();
        let has_stopped_early = |(rank, state): (&RankReport, &Rank)| match rank.steps {
            Some(steps) => steps.steps < self.steps,
            None => !rank.stop_points.is_empty() || rank.claimed_units < state.share.units,
        };
        let failure = self.failure.get().cloned();
        let until = if failure.is_some() { self.context.clock.now() } else { self.paced_until() };
        EpochReport {
            elapsed: finished.max(until.saturating_sub(self.adjusted_start())),
            stall_reading: self.stall_reading.get(),
            stall_idle: self.stall_idle.get(),
            warmup_left: self.warmup_left,
            is_capped: ranks.iter().zip(self.stepping_ranks()).any(has_stopped_early),
            failure,
            ranks,
            service,
            object_cache: self.turns.as_ref().and_then(Turns::cache_figures),
        }
    }
}
