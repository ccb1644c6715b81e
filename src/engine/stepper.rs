//! Emulates the accelerators' steps: `end[k] = max over ranks(max(end[k-1], ready[k]) + handover + compute[k])`.
//!
//! The times in that formula are computed, not read off the clock, so waking late delays nothing
//! but the opening of the prefetch window.
//!
//! Hosts exchange only durations, each measured on the host's own clock. The exchange begins when a step starts, so it
//! overlaps the step's compute time.
//!
//! A *phase barrier* is a step count at which all ranks stop so that nested phases can run. It is separate from the
//! barrier that `barrier = true` puts after every step.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::epoch::{EpochState, Halt};
use super::rank::Address;
use crate::base::random::Key;
use crate::base::units::Nanos;
use crate::lang::spec::Steps;
use crate::result::{Event, EventKind};

/// One rank's steps in one epoch.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct RankSteps {
    pub steps: u64,
    /// The samples that the steps left out, because their reads failed.
    pub lost_samples: u64,
    pub first_end: Nanos,
    pub last_end: Nanos,
    /// `compute` and the waits leave out the first step, which has nothing prefetched.
    pub compute: Nanos,
    pub data_wait: Nanos,
    /// The time of `handover`, and the wait for the link to the device.
    pub delivery_wait: Nanos,
    /// The start of the last step. From then on, the link to the device was free for the next batch.
    last_start: Nanos,
    pub barrier_wait: Nanos,
    /// The time that nested phases took in the foreground.
    pub excluded: Nanos,
    /// How long the first step waited for its batch.
    pub first_wait: Nanos,
    /// All compute time, including the first step and nested phases, and the part of it within the phase's `warmup`.
    pub busy: Nanos,
    pub busy_in_warmup: Nanos,
    /// The epoch's time, and the samples that workers had started on, at the first step after the `warmup`.
    pub warmed_up: Option<(Nanos, u64)>,
}

impl RankSteps {
    /// Counts compute time that starts while `warmup_left` of the warmup remains.
    fn add_busy(&mut self, compute: Nanos, warmup_left: Nanos) {
        self.busy += compute;
        self.busy_in_warmup += compute.min(warmup_left);
    }

    pub fn au(&self) -> Option<f64> {
        let has_compute = !self.compute.is_zero() || self.lost_samples > 0;
        (self.steps >= 2 && has_compute).then(|| self.compute.ratio(self.elapsed().max(Nanos(1))))
    }

    /// The samples that the steps have consumed.
    pub fn samples(&self, batch: u64) -> u64 {
        self.steps * batch - self.lost_samples
    }

    /// The rate of samples without the first step.
    pub fn samples_per_second(&self, batch: u64) -> Option<f64> {
        let per_step = batch as f64 - self.lost_samples as f64 / self.steps as f64;
        (self.steps >= 2 && !self.elapsed().is_zero())
            .then(|| (self.steps - 1) as f64 * 1e9 / self.elapsed().as_f64() * per_step)
    }

    fn elapsed(&self) -> Nanos {
        self.last_end - self.first_end - self.excluded
    }
}

pub struct Stepper {
    state: Arc<EpochState>,
    spec: Steps,
    compute_key: Key,
    ranks: Vec<RankSteps>,
    /// When each busy rank wants its next batch.
    due: BinaryHeap<Reverse<(Nanos, u32)>>,
    starving: Vec<bool>,
    /// The step count at which ranks stop; the deadline lowers it.
    limit: u64,
    is_past_deadline: bool,
    /// The time limit. With a step barrier across hosts it is unset, because the hosts decide together when time is up.
    deadline: Nanos,
    at_barrier: usize,
    /// When all ranks last left the step barrier or a phase barrier.
    left_barrier_at: Nanos,
    hosts: Hosts,
    /// The ranks that are at `limit`, which other hosts may yet raise.
    parked: Vec<u32>,
    /// The step count of the next phase barrier, and the ranks that have reached it.
    phase_barrier: u64,
    at_phase_barrier: Vec<u32>,
    is_phase_barrier_announced: bool,
    finished: usize,
    mail: Vec<u32>,
    woken: Vec<Address>,
}

/// The state of the allreduce with the other hosts. With a step barrier, there is one at each step. Without a step
/// barrier, there is one before each phase barrier, and one when the epoch ends or time is up.
#[derive(Clone, Copy, PartialEq)]
enum Hosts {
    /// There are no other hosts, or the hosts have agreed on where to stop.
    Settled,
    Unasked,
    Asked,
    AtPhaseBarrier,
}

pub enum Stepped {
    /// Nothing happens before this time, unless a message arrives.
    Until(Nanos),
    /// All ranks have finished this many steps, and wait at a phase barrier for [`EpochState::resume`].
    AtBarrier(u64),
    Finished(Vec<RankSteps>),
}

impl Stepper {
    pub fn new(state: Arc<EpochState>, spec: &Steps) -> Self {
        let ranks = state.stepping_ranks().len();
        let is_alone = state.context.hooks.comm.is_alone();
        Self {
            spec: spec.clone(),
            compute_key: Key::new(state.context.schedule.seed, "compute").child(state.index),
            ranks: vec![RankSteps { last_end: state.start, ..RankSteps::default() }; ranks],
            due: (0..ranks as u32).map(|rank| Reverse((state.start, rank))).collect(),
            starving: vec![false; ranks],
            limit: state.steps,
            is_past_deadline: false,
            deadline: if is_alone || !spec.barrier { state.deadline } else { Nanos::MAX },
            at_barrier: 0,
            left_barrier_at: state.start,
            hosts: if is_alone { Hosts::Settled } else { Hosts::Unasked },
            parked: Vec::new(),
            phase_barrier: state.phase_barrier_after(0),
            at_phase_barrier: Vec::new(),
            is_phase_barrier_announced: false,
            finished: 0,
            mail: Vec::new(),
            woken: Vec::new(),
            state,
        }
    }

    pub fn ranks(&self) -> &[RankSteps] {
        &self.ranks
    }

    pub fn is_at_phase_barrier(&self) -> bool {
        self.is_phase_barrier_announced
    }

    pub fn advance(&mut self, now: Nanos) -> Stepped {
        if self.is_phase_barrier_announced {
            self.try_leave_phase_barrier(now);
        }
        self.state.mailboxes.stepper.take(&mut self.mail);
        if let Some(answer) = (self.hosts == Hosts::Asked).then(|| self.state.answer()).flatten() {
            self.apply_answer(answer);
        }
        while let Some(rank) = self.mail.pop() {
            self.retry(rank as usize);
        }
        loop {
            match self.due.peek() {
                Some(&Reverse((time, rank))) if time <= now => {
                    self.due.pop();
                    self.visit(rank as usize);
                }
                _ if now >= self.deadline && !self.is_past_deadline => self.pass_deadline(),
                _ => break,
            }
        }
        self.state.mailboxes.wake(self.woken.drain(..));
        let have_all_arrived = [&self.at_phase_barrier, &self.parked].map(|ranks| ranks.len() == self.ranks.len());
        if self.is_unsettled()
            && self.hosts == Hosts::Unasked
            && (self.is_past_deadline || have_all_arrived.contains(&true))
        {
            self.ask(self.furthest_step(), self.is_past_deadline);
        }
        let may_announce = have_all_arrived[0] && (!self.is_unsettled() || self.hosts == Hosts::AtPhaseBarrier);
        if may_announce && !std::mem::replace(&mut self.is_phase_barrier_announced, true) {
            return Stepped::AtBarrier(self.phase_barrier);
        }
        if self.finished < self.ranks.len() && self.state.halted() == Halt::No {
            let deadline = if self.is_past_deadline { Nanos::MAX } else { self.deadline };
            return Stepped::Until(self.due.peek().map_or(Nanos::MAX, |due| due.0.0).min(deadline));
        }
        if self.limit < self.state.steps {
            self.state.halt(Halt::Capped);
        }
        Stepped::Finished(std::mem::take(&mut self.ranks))
    }

    /// Whether ranks without a barrier still depend on other hosts for where they stop.
    fn is_unsettled(&self) -> bool {
        !self.spec.barrier && self.hosts != Hosts::Settled
    }

    fn furthest_step(&self) -> u64 {
        self.ranks.iter().map(|rank| rank.steps).max().unwrap_or(0)
    }

    fn ask(&mut self, value: u64, wants_to_stop: bool) {
        self.hosts = Hosts::Asked;
        self.state.ask([value, wants_to_stop.into()]);
    }

    fn apply_answer(&mut self, [value, stops]: [u64; 2]) {
        if self.spec.barrier {
            (self.hosts, self.limit) = (Hosts::Unasked, if stops > 0 { self.furthest_step() } else { self.limit });
            self.leave_barrier(self.left_barrier_at + Nanos(value));
        } else if stops > 0 || value == self.state.steps {
            (self.hosts, self.limit, self.is_past_deadline) = (Hosts::Settled, value, true);
            (0..self.ranks.len()).for_each(|rank| self.retry(rank));
            let waiting = self.parked.drain(..).chain(self.at_phase_barrier.drain(..));
            self.due.extend(waiting.map(|rank| Reverse((self.ranks[rank as usize].last_end, rank))));
        } else {
            self.hosts = Hosts::AtPhaseBarrier;
        }
    }

    fn try_leave_phase_barrier(&mut self, now: Nanos) {
        let reached_at = self.ranks.iter().map(|rank| rank.last_end).max().unwrap_or_default();
        let warmup_left = self.state.warmup_left_at(reached_at);
        let Some(stall) = self.state.end_phase_barrier(reached_at, now) else { return };
        let excluded = (now - reached_at).saturating_sub(stall.waited);
        for rank in &mut self.ranks {
            rank.add_busy(stall.compute, warmup_left.saturating_sub(stall.waited));
            rank.barrier_wait += reached_at - rank.last_end;
            (rank.last_end, rank.excluded) = (now, rank.excluded + excluded);
        }
        self.left_barrier_at = now;
        if self.hosts == Hosts::AtPhaseBarrier {
            self.hosts = Hosts::Unasked;
        }
        (self.phase_barrier, self.is_phase_barrier_announced) =
            (self.state.phase_barrier_after(self.phase_barrier), false);
        self.due.extend(self.at_phase_barrier.drain(..).map(|rank| Reverse((now, rank))));
    }

    fn retry(&mut self, rank: usize) {
        if std::mem::take(&mut self.starving[rank]) {
            self.due.push(Reverse((self.ranks[rank].last_end, rank as u32)));
        }
    }

    /// Makes all ranks stop after the step that the furthest rank has begun.
    fn pass_deadline(&mut self) {
        self.is_past_deadline = true;
        self.limit = self.furthest_step();
        (0..self.ranks.len()).for_each(|rank| self.retry(rank));
        if !self.is_phase_barrier_announced && !self.is_unsettled() {
            self.finished += self.at_phase_barrier.drain(..).count();
        }
    }

    /// Starts a rank's next step if it can. This is called when the rank has ended a step, or its batch has arrived.
    fn visit(&mut self, rank: usize) {
        let RankSteps { steps: step, last_end: free_at, .. } = self.ranks[rank];
        if free_at >= self.deadline && !self.is_past_deadline {
            self.pass_deadline();
        }
        if step >= self.limit && self.is_unsettled() {
            return self.parked.push(rank as u32);
        }
        if step >= self.limit {
            self.finished += 1;
            return;
        }
        if step == self.phase_barrier {
            return self.at_phase_barrier.push(rank as u32);
        }
        if !self.state.warmup_left.is_zero()
            && self.ranks[rank].warmed_up.is_none()
            && self.state.warmup_left_at(free_at).is_zero()
        {
            self.ranks[rank].warmed_up =
                Some((self.state.epoch_time(free_at), self.state.stepping_ranks()[rank].admitted_samples()));
        }
        // After the last batch, all that is left to read is the rest of a unit that extends beyond the last step.
        let ahead = if step + 1 == self.state.steps { u64::MAX } else { self.spec.prefetch };
        let Some(ready_at) = self.state.stepping_ranks()[rank].take_batch(step, ahead, &mut self.woken) else {
            self.starving[rank] = true;
            return;
        };
        let mut compute = self.spec.compute.draw_time(self.compute_key, step) + self.spec.all_reduce;
        let rank_steps = &mut self.ranks[rank];
        if let lost @ 1.. = self.state.stepping_ranks()[rank].take_lost_samples(self.spec.batch) {
            compute = Nanos::round(compute.as_f64() * (1.0 - lost as f64 / self.spec.batch as f64));
            rank_steps.lost_samples += lost;
        }
        let on_host = free_at.max(ready_at);
        let on_device = ready_at.max(rank_steps.last_start).saturating_add(self.state.context.hooks.delivery);
        let start = on_host.saturating_add(self.spec.handover).max(on_device);
        (rank_steps.steps, rank_steps.last_start, rank_steps.last_end) = (step + 1, start, start + compute);
        if let Some(trace) = &self.state.context.hooks.trace {
            let first_rank = self.state.service.as_ref().map_or(self.state.first_rank, |service| service.first_rank);
            let rank = first_rank + rank as u64;
            trace.add(|| Event { rank, start: start.get(), end: (start + compute).get(), what: EventKind::Step(step) });
        }
        rank_steps.add_busy(compute, self.state.warmup_left_at(start));
        self.state.context.hooks.meters.begin_step(rank, start, compute);
        if step == 0 {
            rank_steps.first_wait = start - free_at;
            rank_steps.first_end = rank_steps.last_end;
        } else {
            rank_steps.compute += compute;
            rank_steps.data_wait += on_host - free_at;
            rank_steps.delivery_wait += start - on_host;
        }
        if self.spec.barrier {
            self.reach_barrier();
        } else {
            self.due.push(Reverse((start + compute, rank as u32)));
        }
    }

    fn reach_barrier(&mut self) {
        self.at_barrier = (self.at_barrier + 1) % self.ranks.len();
        if self.at_barrier > 0 {
            return;
        }
        let end = self.ranks.iter().map(|rank| rank.last_end).max().unwrap_or_default();
        match self.hosts {
            Hosts::Settled => self.leave_barrier(end),
            _ => self.ask((end - self.left_barrier_at).get(), end >= self.state.deadline),
        }
    }

    fn leave_barrier(&mut self, end: Nanos) {
        self.left_barrier_at = end;
        for (index, rank) in (0..).zip(&mut self.ranks) {
            if rank.steps == 1 {
                rank.first_end = end;
            } else {
                rank.barrier_wait += end - rank.last_end;
            }
            rank.last_end = end;
            self.due.push(Reverse((end, index)));
        }
    }
}
