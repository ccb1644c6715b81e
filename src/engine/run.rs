//! One epoch in progress: what all threads share, and what they report at its end.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::mailbox::{Mailbox, locked};
use super::page_cache::PageCache;
use super::rank::{Address, Rank};
use super::stall::Stall;
use super::stats::Counters;
use super::stepper::RankSteps;
use super::trace::Trace;
use super::traffic::Traffic;
use super::turns::Turns;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::base::random::Key;
use crate::cluster::Comm;
use crate::format::{Corruption, Decoded};
use crate::lang::spec::{Cadence, Rate};
use crate::plan::{self, Counts, Epoch, Measure, Piece, Schedule};
use crate::storage::Directory;

/// The context of a phase: everything that stays the same from epoch to epoch.
pub struct Job {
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
    pub delivery: u64,
    /// The hosts that run the other ranks.
    pub comm: Comm,
    pub trace: Option<Arc<Trace>>,
    /// The ranks that a simulation runs. If this is set, no bytes are generated or moved.
    pub sampled_ranks: Option<Vec<u64>>,
}

/// Tells an event loop that one of its workers can continue.
pub enum Message {
    Woken(u32),
    /// A decoding task has ended. The fields are the worker, the outcome and the CPU time used.
    Decoded(u32, Result<Decoded, Corruption>, u64),
}

/// The mailboxes of the event loops and of the stepper. The stepper receives the ranks whose batch is ready.
pub struct Mailboxes {
    pub event_loops: Vec<Mailbox<Message>>,
    pub stepper: Mailbox<u32>,
}

impl Mailboxes {
    pub fn new(event_loops: usize) -> Arc<Self> {
        Arc::new(Self { event_loops: (0..event_loops).map(|_| Mailbox::new()).collect(), stepper: Mailbox::new() })
    }

    pub fn wake(&self, workers: impl IntoIterator<Item = Address>) {
        workers
            .into_iter()
            .for_each(|address| self.event_loops[address.event_loop as usize].post(Message::Woken(address.worker)));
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
pub struct Run {
    others: Vec<Run>,
    pub turns: Option<Turns>,
    pub job: Arc<Job>,
    pub mailboxes: Arc<Mailboxes>,
    /// Unlike `job.schedule`, this schedule has the files of this epoch's checkpoint.
    pub schedule: Schedule,
    pub index: u64,
    barriers: Vec<Cadence>,
    /// This host's ranks. `first_rank` is the global number of the first of them.
    pub ranks: Vec<Rank>,
    pub first_rank: u64,
    pub steps: u64,
    pub start: u64,
    pub deadline: u64,
    pub warmup_left: u64,
    /// The phase time that earlier epochs took.
    elapsed_before: u64,
    pub think_key: Key,
    pub preprocess_key: Key,
    halt: AtomicU8,
    failure: OnceLock<Diagnostic>,
    /// The requests or bytes that have been scheduled under `rate` so far.
    paced: AtomicU64,
    /// The cost of the nested phases, set once they are done. Setting it ends the phase barrier.
    resumption: Mutex<Option<Stall>>,
    /// The time at phase barriers so far that is left out of the phase time.
    excluded: AtomicU64,
    /// `stall_reading` and `stall_idle` mean the same as in [`EpochReport`].
    stall_reading: AtomicU64,
    stall_idle: AtomicU64,
    /// The result of the stepper's latest allreduce across hosts.
    answer: Mutex<Option<[u64; 2]>>,
}

/// The point at which the deadline stopped a unit: its first `pieces` are done, and the next piece up to `offset`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub unit: u64,
    pub pieces: u64,
    pub offset: u64,
}

/// One event loop's counts for one rank and member.
pub struct WorkReport {
    pub member: usize,
    pub rank: usize,
    pub counters: Counters,
    pub cuts: Vec<Cut>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EpochReport {
    /// The time from the common start to the last activity of any rank.
    pub elapsed: u64,
    /// The part of `elapsed` in which workers read ahead while nested phases ran in the foreground.
    pub stall_reading: u64,
    /// The rest of the time of those nested phases, which `elapsed` leaves out.
    pub stall_idle: u64,
    /// What was left of the phase's `warmup` when the epoch started.
    pub warmup_left: u64,
    /// Whether `duration` ended the epoch early.
    pub is_capped: bool,
    #[serde(skip)]
    pub failure: Option<Diagnostic>,
    pub ranks: Vec<RankReport>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RankReport {
    /// `finished_at` counts from the epoch's start.
    pub counters: Counters,
    pub steps: Option<RankSteps>,
    pub claimed_units: u64,
    cuts: Vec<Cut>,
}

impl Run {
    /// Starts an epoch of each member. `deadline` maps the start time to the time at which `duration` ends.
    pub fn begin(
        members: &[(&Arc<Job>, &Epoch)],
        mailboxes: &Arc<Mailboxes>,
        elapsed_before: u64,
        deadline: impl FnOnce(u64) -> u64,
    ) -> Arc<Self> {
        let mut runs: Vec<Self> = members.iter().map(|(job, epoch)| Self::new(job, mailboxes, epoch)).collect();
        let turns =
            members[0].0.schedule.phase.group.as_ref().map(|(group, _)| Turns::new(group, &Vec::from_iter(&runs)));
        let start = members[0].0.clock.now();
        let deadline = deadline(start);
        runs.iter_mut()
            .for_each(|run| (run.start, run.elapsed_before, run.deadline) = (start, elapsed_before, deadline));
        let others = runs.split_off(1);
        Arc::new(Self { others, turns, ..runs.remove(0) })
    }

    pub fn member(&self, member: usize) -> &Self {
        member.checked_sub(1).map_or(self, |other| &self.others[other])
    }

    fn new(job: &Arc<Job>, mailboxes: &Arc<Mailboxes>, epoch: &Epoch) -> Self {
        let schedule = &epoch.schedule;
        let phase = &schedule.phase;
        let local_ranks = job.hooks.comm.local_ranks(schedule.ranks);
        let numbers = job.hooks.sampled_ranks.clone().unwrap_or_else(|| local_ranks.clone().collect());
        let ranks = numbers.into_iter().map(|rank| Rank::new(epoch.share(rank), phase)).collect();
        let key = |name| Key::new(schedule.seed, name).child(epoch.index);
        Self {
            others: Vec::new(),
            turns: None,
            job: job.clone(),
            mailboxes: mailboxes.clone(),
            schedule: schedule.clone(),
            index: epoch.index,
            barriers: epoch.barriers.clone(),
            ranks,
            first_rank: local_ranks.start,
            steps: epoch.steps.unwrap_or(0),
            start: 0,
            deadline: u64::MAX,
            warmup_left: epoch.warmup_left,
            elapsed_before: 0,
            think_key: key("think"),
            preprocess_key: key("preprocess"),
            halt: AtomicU8::new(Halt::No as u8),
            failure: OnceLock::new(),
            paced: AtomicU64::new(0),
            resumption: Mutex::new(None),
            excluded: AtomicU64::new(0),
            stall_reading: AtomicU64::new(0),
            stall_idle: AtomicU64::new(0),
            answer: Mutex::new(None),
        }
    }

    pub fn phase_barrier_after(&self, step: u64) -> u64 {
        self.barriers.iter().map(|cadence| cadence.next_after(step)).min().unwrap_or(u64::MAX)
    }

    /// Starts an allreduce (maximum) of `values` across hosts. The stepper is woken when [`answer`](Self::answer) has
    /// the result.
    pub fn ask(self: &Arc<Self>, values: [u64; 2]) {
        let run = self.clone();
        self.job.hooks.comm.post_all_reduce_max(values, move |all| {
            *locked(&run.answer) = Some(all);
            run.mailboxes.stepper.wake();
        });
    }

    pub fn answer(&self) -> Option<[u64; 2]> {
        locked(&self.answer).take()
    }

    pub fn resume(&self, stall: Stall) {
        *locked(&self.resumption) = Some(stall);
        self.mailboxes.stepper.wake();
    }

    /// Ends the phase barrier that began at `met_at` if its nested phases are done, and returns what they cost.
    ///
    /// Workers keep reading ahead during a phase barrier. The time that they spend reading stays in the phase time, so
    /// that no rate counts bytes without the time that they took.
    pub fn end_phase_barrier(&self, met_at: u64, now: u64) -> Option<Stall> {
        let stall = locked(&self.resumption).take()?;
        let outside_au = (now - met_at).saturating_sub(stall.waited);
        let reading_until = self.ranks.iter().map(|rank| rank.reading_until(now)).max().unwrap_or(0);
        let reading = reading_until.saturating_sub(met_at + stall.waited).min(outside_au);
        self.excluded.fetch_add(outside_au - reading, Ordering::Relaxed);
        self.stall_reading.fetch_add(reading, Ordering::Relaxed);
        self.stall_idle.fetch_add(stall.foreground.saturating_sub(reading), Ordering::Relaxed);
        Some(stall)
    }

    /// The epoch's start, moved later by the time that is left out for nested phases.
    fn adjusted_start(&self) -> u64 {
        self.start + self.excluded.load(Ordering::Relaxed)
    }

    /// Converts a clock time to phase time, which counts all epochs and omits the time left out for nested phases.
    pub fn phase_time(&self, time: u64) -> u64 {
        self.elapsed_before + self.epoch_time(time)
    }

    /// Converts a clock time to phase time, counted from the start of this epoch.
    pub fn epoch_time(&self, time: u64) -> u64 {
        time.saturating_sub(self.adjusted_start())
    }

    /// What is left of the phase's `warmup` at a time on the clock.
    pub fn warmup_left_at(&self, time: u64) -> u64 {
        self.warmup_left.saturating_sub(self.epoch_time(time) + self.stall_idle.load(Ordering::Relaxed))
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
    pub fn schedule_request(&self, rate: Rate, len: u64) -> u64 {
        let cost = if let Rate::Bytes(_) = rate { len } else { 1 };
        self.due(rate, self.paced.fetch_add(cost, Ordering::Relaxed))
    }

    fn due(&self, (Rate::Bytes(per_second) | Rate::Requests(per_second)): Rate, paced: u64) -> u64 {
        // Each host keeps to its ranks' part of the rate.
        let per_second = per_second * (self.ranks.len() as f64 / self.schedule.ranks as f64);
        self.adjusted_start().saturating_add((paced as f64 * 1e9 / per_second).round() as u64)
    }

    /// The end of the last request's interval under `rate`. A short epoch that ended sooner would exceed its rate.
    pub fn paced_until(&self) -> u64 {
        let phase = &self.job.schedule.phase;
        let rate =
            phase.rate.or(phase.group.as_ref().and_then(|(group, _)| group.rate)).filter(|_| self.halted() == Halt::No);
        rate.map_or(0, |rate| self.due(rate, self.paced.load(Ordering::Relaxed)).min(self.deadline))
    }

    /// Returns a report for each member. The members end together, so all reports have the same `elapsed`.
    pub fn reports(&self, mut work: Vec<WorkReport>, mut steps: Vec<RankSteps>) -> Vec<EpochReport> {
        let mut report = |member: usize| {
            let member_work = work.extract_if(.., |report| report.member == member).collect();
            self.member(member).report(member_work, std::mem::take(&mut steps))
        };
        let reports: Vec<EpochReport> = (0..=self.others.len()).map(&mut report).collect();
        let (elapsed, is_capped) =
            reports.iter().fold((0, false), |all, report| (report.elapsed.max(all.0), all.1 || report.is_capped));
        reports
            .into_iter()
            .map(|report| EpochReport { elapsed, is_capped, failure: self.failure.get().cloned(), ..report })
            .collect()
    }

    fn report(&self, work: Vec<WorkReport>, steps: Vec<RankSteps>) -> EpochReport {
        let mut steps = steps.into_iter();
        let rank_report = |rank: &Rank| RankReport {
            counters: Counters::default(),
            steps: steps.next(),
            claimed_units: rank.claimed_units(),
            cuts: Vec::new(),
        };
        let mut ranks: Vec<RankReport> = self.ranks.iter().map(rank_report).collect();
        for WorkReport { rank, counters, cuts, .. } in work {
            ranks[rank].counters.add(&counters);
            ranks[rank].cuts.extend(cuts);
        }
        for rank in &mut ranks {
            let finished_at = rank.counters.finished_at.max(rank.steps.map_or(0, |steps| steps.last_end));
            rank.counters.finished_at = finished_at.saturating_sub(self.adjusted_start());
        }
        let finished = ranks.iter().map(|rank| rank.counters.finished_at).max().unwrap_or(0);
        let is_cut = |(rank, state): (&RankReport, &Rank)| match rank.steps {
            Some(steps) => steps.steps < self.steps,
            None => !rank.cuts.is_empty() || rank.claimed_units < state.share.units,
        };
        let failure = self.failure.get().cloned();
        let until = if failure.is_some() { self.job.clock.now() } else { self.paced_until() };
        EpochReport {
            elapsed: finished.max(until.saturating_sub(self.adjusted_start())),
            stall_reading: self.stall_reading.load(Ordering::Relaxed),
            stall_idle: self.stall_idle.load(Ordering::Relaxed),
            warmup_left: self.warmup_left,
            is_capped: ranks.iter().zip(&self.ranks).any(is_cut),
            failure,
            ranks,
        }
    }
}

impl EpochReport {
    /// The epoch's time with all its stalls.
    pub fn wall(&self) -> u64 {
        self.elapsed + self.stall_idle
    }

    /// Adds the report of the next host. Each time is that of the slowest host.
    pub fn append(&mut self, mut next: Self) {
        let wall = self.wall().max(next.wall());
        let outside_stalls = |report: &Self| report.elapsed.saturating_sub(report.stall_reading);
        let without_stalls = outside_stalls(self).max(outside_stalls(&next));
        self.elapsed = self.elapsed.max(next.elapsed);
        self.stall_reading = self.elapsed - without_stalls;
        self.stall_idle = wall - self.elapsed;
        self.is_capped |= next.is_capped;
        self.ranks.append(&mut next.ranks);
    }

    /// Fails if the epoch ran to its end, and its counts are not the planned ones. The report must have all ranks.
    pub fn check_against_plan(&self, epoch: &Epoch) -> Result<(), Diagnostic> {
        if self.is_capped || self.ranks.iter().any(|rank| !rank.cuts.is_empty()) {
            return Ok(());
        }
        let mut counted = Counts::default();
        for RankReport { counters, .. } in &self.ranks {
            counted.samples += u128::from(counters.samples);
            counted.bytes += u128::from(counters.payload);
            counted.requests += u128::from(counters.requests);
        }
        plan::check_counts(epoch, counted)
    }

    /// Each piece that was moved, with the offset at which it stopped if the deadline cut it short.
    pub fn pieces_done(&self, epoch: &Epoch) -> impl Iterator<Item = (Piece, Option<u64>)> {
        (0..).zip(&self.ranks).flat_map(|(number, rank)| {
            let list = epoch.share(number).list;
            (0..rank.claimed_units).flat_map(move |unit| {
                let cut = rank.cuts.iter().find(|cut| cut.unit == unit);
                let list = list.clone();
                (0..list.amount_in(Measure::Pieces, unit)).map(move |nth| (nth, list.piece(unit, nth))).map_while(
                    move |(nth, piece)| match cut {
                        Some(cut) if nth >= cut.pieces => (nth == cut.pieces).then_some((piece, Some(cut.offset))),
                        _ => Some((piece, None)),
                    },
                )
            })
        })
    }
}
