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
use crate::format::{Damage, Decoded};
use crate::lang::spec::{Cadence, Rate, Verb};
use crate::plan::{Epoch, Measure, Piece, Schedule};
use crate::storage::Directory;

/// What stays the same through a phase.
pub struct Job {
    pub schedule: Schedule,
    /// The dataset's folder, for messages.
    pub folder: PathBuf,
    /// What reads are padded to: 1 unless they are direct.
    pub alignment: u64,
    pub clock: Arc<dyn Clock>,
    pub hooks: PhaseHooks,
}

/// What only some phases do beside their requests.
#[derive(Default)]
pub struct PhaseHooks {
    /// Where each unit's files are evicted before it is read.
    pub evict_directory: Option<Arc<Directory>>,
    /// Where the files that are copied lie.
    pub source: Option<Arc<Directory>>,
    pub traffic: Option<Arc<Traffic>>,
    /// It is set where the kernel does not count what the phase fetches.
    pub page_cache: Option<Arc<PageCache>>,
    /// The time that a batch takes from the host to the device.
    pub delivery: u64,
    /// The hosts that run the other ranks.
    pub comm: Comm,
    pub trace: Option<Arc<Trace>>,
    /// In a simulation: the ranks that run. No bytes are then made or moved.
    pub sampled_ranks: Option<Vec<u64>>,
}

/// Tells a lane that one of its workers can go on.
pub enum Mail {
    Woken(u32),
    /// With the processor's time that it took.
    Decoded(u32, Result<Decoded, Damage>, u64),
}

/// The mailbox of each lane, and that of the stepper, which gets the ranks whose batch is ready.
pub struct Post {
    pub event_loops: Vec<Mailbox<Mail>>,
    pub stepper: Mailbox<u32>,
}

impl Post {
    pub fn new(event_loops: usize) -> Arc<Self> {
        Arc::new(Self { event_loops: (0..event_loops).map(|_| Mailbox::new()).collect(), stepper: Mailbox::new() })
    }

    pub fn wake(&self, workers: impl IntoIterator<Item = Address>) {
        workers
            .into_iter()
            .for_each(|address| self.event_loops[address.event_loop as usize].post(Mail::Woken(address.worker)));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Halt {
    No,
    /// Time is up: requests in flight complete and files are synced, but nothing new starts.
    Capped,
    Aborted,
}

/// Of a group, that of its first member stands for all: it has the others, and it is the one that is halted.
pub struct Run {
    others: Vec<Run>,
    pub turns: Option<Turns>,
    pub job: Arc<Job>,
    pub post: Arc<Post>,
    /// Unlike the job's, it has the files of this epoch's checkpoint.
    pub schedule: Schedule,
    pub index: u64,
    barriers: Vec<Cadence>,
    /// This host's, and the number of the first among all.
    pub ranks: Vec<Rank>,
    pub first_rank: u64,
    pub steps: u64,
    pub start: u64,
    pub deadline: u64,
    pub warmup_left: u64,
    /// The phase's own time in earlier epochs.
    lateness: u64,
    /// Whether a block is no more than a read: not paced, joined, waited on, read on to the end of its line, or only modelled.
    pub reads_plain_blocks: bool,
    pub think_key: Key,
    pub preprocess_key: Key,
    halt: AtomicU8,
    failure: OnceLock<Diagnostic>,
    /// The requests or bytes that have been given their turn under `rate`.
    paced: AtomicU64,
    /// Ends a meeting, with what its nested phases cost.
    resumption: Mutex<Option<Stall>>,
    /// The part of all meetings so far that is left out of the phase's time.
    excluded: AtomicU64,
    /// These two are as in [`EpochReport`].
    stall_reading: AtomicU64,
    stall_idle: AtomicU64,
    /// What all hosts together have answered the stepper.
    answer: Mutex<Option<[u64; 2]>>,
}

/// A unit that the deadline cut short: its first `pieces` are done, and the next up to `offset`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub unit: u64,
    pub pieces: u64,
    pub offset: u64,
}

/// A lane's counts for one rank.
pub struct WorkReport {
    pub member: usize,
    pub rank: usize,
    pub counters: Counters,
    pub cuts: Vec<Cut>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EpochReport {
    /// From the common start to the last thing that any rank did.
    pub elapsed: u64,
    /// The part of `elapsed` in which workers read ahead while nested phases ran in the foreground.
    pub stall_reading: u64,
    /// The rest of the time of those nested phases, which `elapsed` leaves out.
    pub stall_idle: u64,
    /// What was left of the phase's `warmup` when the epoch started.
    pub warmup_left: u64,
    /// Whether `duration` ended it early.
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
    /// The epoch starts as this returns. `deadline` gives the time of the cap from that of the start.
    pub fn begin(
        members: &[(&Arc<Job>, &Epoch)],
        post: &Arc<Post>,
        lateness: u64,
        deadline: impl FnOnce(u64) -> u64,
    ) -> Arc<Self> {
        let mut runs: Vec<Self> = members.iter().map(|(job, epoch)| Self::new(job, post, epoch)).collect();
        let turns =
            members[0].0.schedule.phase.group.as_ref().map(|(group, _)| Turns::new(group, &Vec::from_iter(&runs)));
        let start = members[0].0.clock.now();
        let deadline = deadline(start);
        runs.iter_mut().for_each(|run| (run.start, run.lateness, run.deadline) = (start, lateness, deadline));
        let others = runs.split_off(1);
        Arc::new(Self { others, turns, ..runs.remove(0) })
    }

    pub fn member(&self, member: usize) -> &Self {
        member.checked_sub(1).map_or(self, |other| &self.others[other])
    }

    fn new(job: &Arc<Job>, post: &Arc<Post>, epoch: &Epoch) -> Self {
        let (schedule, phase) = (&epoch.schedule, &epoch.schedule.phase);
        let own = job.hooks.comm.local_ranks(schedule.ranks);
        let numbers = job.hooks.sampled_ranks.clone().unwrap_or_else(|| own.clone().collect());
        let ranks = numbers.into_iter().map(|rank| Rank::new(epoch.share(rank), phase)).collect();
        let key = |name| Key::new(schedule.seed, name).child(epoch.index);
        Self {
            others: Vec::new(),
            turns: None,
            job: job.clone(),
            post: post.clone(),
            schedule: schedule.clone(),
            index: epoch.index,
            barriers: epoch.barriers.clone(),
            ranks,
            first_rank: own.start,
            steps: epoch.steps.unwrap_or(0),
            start: 0,
            deadline: u64::MAX,
            warmup_left: epoch.warmup_left,
            lateness: 0,
            reads_plain_blocks: phase.verb == Verb::Read
                && (phase.rate.is_none() && phase.gap.is_none() && phase.preprocess.is_none())
                && (!schedule.files.format.is_text() && job.hooks.sampled_ranks.is_none()),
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

    pub fn meeting_after(&self, step: u64) -> u64 {
        self.barriers.iter().map(|cadence| cadence.next_after(step)).min().unwrap_or(u64::MAX)
    }

    /// Asks for the greatest of each value on all hosts. The stepper is woken when [`answer`](Self::answer) has them.
    pub fn ask(self: &Arc<Self>, own: [u64; 2]) {
        let run = self.clone();
        self.job.hooks.comm.post_greatest(own, move |all| {
            *locked(&run.answer) = Some(all);
            run.post.stepper.wake();
        });
    }

    pub fn answer(&self) -> Option<[u64; 2]> {
        locked(&self.answer).take()
    }

    pub fn resume(&self, stall: Stall) {
        *locked(&self.resumption) = Some(stall);
        self.post.stepper.wake();
    }

    /// Ends the meeting that began at `met_at`, if its nested phases are done, and gives what they cost.
    ///
    /// Workers go on reading ahead during a meeting. The time for which they did stays in the phase's time, so
    /// that no rate counts bytes without the time that they took.
    pub fn end_meeting(&self, met_at: u64, now: u64) -> Option<Stall> {
        let stall = locked(&self.resumption).take()?;
        let outside_au = (now - met_at).saturating_sub(stall.waited);
        let reading_until = self.ranks.iter().map(|rank| rank.reading_until(now)).max().unwrap_or(0);
        let reading = reading_until.saturating_sub(met_at + stall.waited).min(outside_au);
        self.excluded.fetch_add(outside_au - reading, Ordering::Relaxed);
        self.stall_reading.fetch_add(reading, Ordering::Relaxed);
        self.stall_idle.fetch_add(stall.foreground.saturating_sub(reading), Ordering::Relaxed);
        Some(stall)
    }

    /// The start, moved on by the time that is left out for nested phases.
    fn own_start(&self) -> u64 {
        self.start + self.excluded.load(Ordering::Relaxed)
    }

    /// A time on the clock as the phase's own, counted over all its epochs.
    pub fn own_time(&self, time: u64) -> u64 {
        self.lateness + self.epoch_time(time)
    }

    /// A time on the clock as the phase's own, counted from the start of this epoch.
    pub fn epoch_time(&self, time: u64) -> u64 {
        time.saturating_sub(self.own_start())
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
            self.post.event_loops.iter().for_each(Mailbox::wake);
            self.post.stepper.wake();
        }
    }

    /// The first failure ends the epoch and is the one reported.
    pub fn fail(&self, failure: Diagnostic) {
        _ = self.failure.set(failure);
        self.halt(Halt::Aborted);
    }

    /// When a request of `len` bytes is due under `rate`. The schedule never waits for storage.
    pub fn schedule_request(&self, rate: Rate, len: u64) -> u64 {
        let cost = if let Rate::Bytes(_) = rate { len } else { 1 };
        self.due(rate, self.paced.fetch_add(cost, Ordering::Relaxed))
    }

    fn due(&self, (Rate::Bytes(per_second) | Rate::Requests(per_second)): Rate, paced: u64) -> u64 {
        // Each host keeps to its ranks' part of the rate.
        let per_second = per_second * (self.ranks.len() as f64 / self.schedule.ranks as f64);
        self.own_start().saturating_add((paced as f64 * 1e9 / per_second).round() as u64)
    }

    /// The end of the last request's turn. Ending sooner would let a short epoch beat its rate.
    pub fn paced_until(&self) -> u64 {
        let phase = &self.job.schedule.phase;
        let rate =
            phase.rate.or(phase.group.as_ref().and_then(|(group, _)| group.rate)).filter(|_| self.halted() == Halt::No);
        rate.map_or(0, |rate| self.due(rate, self.paced.load(Ordering::Relaxed)).min(self.deadline))
    }

    /// That of each member. They end together.
    pub fn reports(&self, mut work: Vec<WorkReport>, mut steps: Vec<RankSteps>) -> Vec<EpochReport> {
        let mut report = |member: usize| {
            let own = work.extract_if(.., |own| own.member == member).collect();
            self.member(member).report(own, std::mem::take(&mut steps))
        };
        let reports: Vec<EpochReport> = (0..=self.others.len()).map(&mut report).collect();
        let (elapsed, is_capped) =
            reports.iter().fold((0, false), |all, own| (own.elapsed.max(all.0), all.1 || own.is_capped));
        reports
            .into_iter()
            .map(|own| EpochReport { elapsed, is_capped, failure: self.failure.get().cloned(), ..own })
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
            rank.counters.finished_at = finished_at.saturating_sub(self.own_start());
        }
        let finished = ranks.iter().map(|rank| rank.counters.finished_at).max().unwrap_or(0);
        let is_cut = |(rank, own): (&RankReport, &Rank)| match rank.steps {
            Some(steps) => steps.steps < self.steps,
            None => !rank.cuts.is_empty() || rank.claimed_units < own.share.units,
        };
        let failure = self.failure.get().cloned();
        let until = if failure.is_some() { self.job.clock.now() } else { self.paced_until() };
        EpochReport {
            elapsed: finished.max(until.saturating_sub(self.own_start())),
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

    /// Each piece that was moved, with the offset that it was cut at, if it was.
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
