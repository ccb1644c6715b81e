//! The event loop: one thread's share of the workers, and the loop that advances each of them.

use std::cmp::Reverse;
use std::ops::Range;

use super::epoch::{EpochState, Halt, Message};
use super::kept_files::KeptFiles;
use super::rank::Address;
use super::report::Tally;
use super::resources::LoopResources;
use super::turns::WorkerSlot;
use super::worker::{Context, Stop, Worker};
use crate::base::units::Nanos;
use crate::lang::spec::Phase;
use crate::storage::{Backend, Completion};

/// Jobs count their traffic under one lock. An event loop collects this many reads before it takes the lock.
const TOUCHES_PER_REPORT: usize = 1024;
/// The loop collects completions after advancing this many workers. Otherwise finished requests would keep their buffers,
/// and gain latency, until all the other workers had run.
const MAX_WORKERS_PER_TURN: usize = 1024;

pub struct EventLoop {
    index: u32,
    pub resources: LoopResources,
    workers: Vec<Worker>,
    /// The number of workers in a worker slot, one for each member. Only a `mix` or an `each` has worker slots.
    members: usize,
    worker_slots: Vec<WorkerSlot>,
    unfinished: usize,
    is_capped: bool,
    mail: Vec<Message>,
    completions: Vec<Completion>,
}

pub enum Turn {
    /// A worker can go on at once.
    Busy,
    /// Nothing happens before this time, unless a completion or a message arrives.
    Until(Nanos),
    Finished,
}

impl EventLoop {
    /// `worker_slots` are the declared workers, numbered across all ranks. Each rank has `phase.workers` of them.
    pub fn new(
        index: usize,
        worker_slots: Range<u64>,
        phase: &Phase,
        backend: Box<dyn Backend>,
        file_slots: usize,
    ) -> Self {
        let index = index as u32;
        let members = phase.group.as_ref().map_or(1, |(group, _)| group.members.len());
        let places = worker_slots
            .clone()
            .flat_map(|worker_slot| (0..members).map(move |member| (worker_slot / phase.workers, member)));
        let worker = |(worker, (rank, member))| {
            Worker::new(
                Address { event_loop: index, worker },
                rank as usize,
                phase.group.as_ref().map(|_| member as u32),
            )
        };
        let mut workers = Vec::with_capacity(worker_slots.clone().count() * members);
        workers.extend((0..).zip(places).map(worker));
        let mut resources = LoopResources::new(backend, workers.len(), members, file_slots);
        resources.cpu.is_shared = workers.len() > members;
        let worker_slots = vec![WorkerSlot::default(); if phase.group.is_some() { worker_slots.count() } else { 0 }];
        Self {
            index,
            resources,
            workers,
            members,
            worker_slots,
            unfinished: 0,
            is_capped: false,
            mail: Vec::new(),
            completions: Vec::new(),
        }
    }

    pub fn begin_epoch(&mut self, state: &EpochState) {
        self.workers.iter_mut().for_each(|worker| worker.reset(state));
        self.worker_slots.fill(WorkerSlot::default());
        (self.unfinished, self.is_capped) = (self.workers.len(), false);
        self.resources.timers.clear();
        self.resources.cpu.begin_epoch();
        self.resources.page_accesses.iter_mut().for_each(|(_, counts)| *counts = Default::default());
        self.resources.runnable.push_all();
    }

    /// Whether any worker is opening its rank's files, or is waiting for them.
    pub fn is_starting(&self) -> bool {
        self.workers.iter().any(Worker::is_starting)
    }

    /// The files that each worker keeps.
    pub fn kept_files(&mut self) -> impl Iterator<Item = &mut Option<Box<KeptFiles>>> {
        self.workers.iter_mut().map(|worker| &mut worker.kept)
    }

    pub fn turn(&mut self, state: &EpochState) -> Turn {
        if let Err(Stop::Failed(failure)) = self.serve_workers(state) {
            state.fail(*failure);
        }
        // In a phase with steps, the stepper decides when time is up.
        let deadline = if state.steps == 0 && !self.is_capped { state.deadline } else { Nanos::MAX };
        match self.resources.runnable.len() {
            _ if self.unfinished == 0 || state.halted() == Halt::Aborted => {
                self.resources.cpu.stop();
                Turn::Finished
            }
            0 => Turn::Until(self.resources.timers.peek().map_or(Nanos::MAX, |timer| timer.0.0).min(deadline)),
            _ => Turn::Busy,
        }
    }

    fn serve_workers(&mut self, state: &EpochState) -> Result<(), Stop> {
        let resources = &mut self.resources;
        resources.backend.reap(&mut self.completions);
        state.mailboxes.event_loops[self.index as usize].take(&mut self.mail);
        resources.now = resources.clock.exactly_now(&*state.context.clock);
        resources.cpu.used_in_turn = Nanos::ZERO;
        if !self.is_capped && (state.halted() == Halt::Capped || (state.steps == 0 && resources.now >= state.deadline))
        {
            self.is_capped = true;
            resources.cpu.stop();
            self.worker_slots
                .iter()
                .zip(self.workers.chunks_mut(self.members))
                .for_each(|(worker_slot, workers)| worker_slot.abandon(workers, state));
            resources.runnable.push_all();
        }
        while let Some(&Reverse((_, worker))) = resources.timers.peek().filter(|timer| timer.0.0 <= resources.now) {
            resources.timers.pop();
            resources.runnable.push(worker);
        }

        for completion in self.completions.drain(..) {
            resources.runnable.push(completion.tag.worker);
            let worker = &mut self.workers[completion.tag.worker as usize];
            // A worker that has counted an error yields, and is already queued to go on.
            if let failed @ Err(Stop::Failed(_)) =
                worker.complete(completion, &mut Context::of(worker, state, resources, self.is_capped))
            {
                return failed;
            }
        }
        for mail in self.mail.drain(..) {
            let (Message::Woken(index) | Message::Decoded(index, ..) | Message::Computed(index, _)) = mail;
            resources.runnable.push(index);
            let worker = &mut self.workers[index as usize];
            match mail {
                Message::Woken(_) => worker.wake(),
                Message::Computed(_, time) => worker.computed(time, resources.now),
                Message::Decoded(_, outcome, time) => {
                    worker.decoded(outcome, time, &mut Context::of(worker, state, resources, self.is_capped))?
                }
            }
        }
        for _ in 0..resources.runnable.len().min(MAX_WORKERS_PER_TURN) {
            let Some(index) = resources.runnable.pop() else { break };
            let worker = &mut self.workers[index as usize];
            if worker.is_finished() {
                continue;
            }
            match worker.advance(&mut Context::of(worker, state, resources, self.is_capped)) {
                Ok(()) => self.unfinished -= 1,
                Err(Stop::Blocked) => {}
                Err(Stop::Idle) => {
                    let worker_slot = index as usize / self.members;
                    let first = index - index % self.members as u32;
                    self.worker_slots[worker_slot].dispatch(
                        &mut self.workers[first as usize..][..self.members],
                        first,
                        state,
                        resources,
                    );
                }
                Err(Stop::Yielded) => resources.runnable.push(index),
                failed => return failed,
            }
        }
        resources.offer_slots();
        if resources.touches.len() >= TOUCHES_PER_REPORT || (self.unfinished == 0 && !resources.touches.is_empty()) {
            state.context.hooks.traffic.iter().for_each(|traffic| traffic.add(resources.touches.drain(..)));
        }
        // The members of a group may read what another has just written, so their requests are passed on at once.
        let batch = if self.members > 1 || self.unfinished == 0 { 1 } else { TOUCHES_PER_REPORT };
        for (member, (accesses, counts)) in resources.page_accesses.iter_mut().enumerate() {
            if accesses.len() >= batch
                && let Some(cache) = &state.member(member).context.hooks.page_cache
            {
                counts.add(&cache.touch(accesses.drain(..)));
            }
        }
        Ok(())
    }

    /// Adds the workers' counts to `tally`. `time` is the CPU time that this event loop's thread used.
    pub fn add_counts(&self, state: &EpochState, time: Nanos, tally: &mut Tally) {
        state.make_room(tally);
        for (index, worker) in self.workers.iter().enumerate() {
            let member = index % self.members;
            let report = &mut tally[member][worker.rank];
            report.counters.add(&worker.counted());
            report.stop_points.extend(worker.stop_point());
            if let Some(losses) = worker.losses() {
                report.losses.get_or_insert_default().add(losses);
            }
            // What the loop counts as a whole goes to its first rank.
            if index == 0 {
                report.counters.event_loop_time += time.saturating_sub(self.resources.cpu.used_in_epoch);
            }
            if index < self.members {
                report.counters.pages.add(&self.resources.page_accesses[member].1);
            }
        }
    }
}
