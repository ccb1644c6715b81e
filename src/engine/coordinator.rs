//! All that a host does for a phase with steps besides its I/O: it steps its ranks, and takes its part in a service.
//!
//! A host that is set aside for a service has no ranks. It follows the trainers, which announce each phase barrier and
//! the end of the epoch. So it runs nested phases when they do, and takes no part in the barrier after each step.

use std::sync::Arc;

use super::epoch::{EpochState, Halt};
use super::service::Exchange;
use super::stepper::{RankSteps, Stepped, Stepper};
use crate::base::units::Nanos;
use crate::lang::spec::Steps;

/// The second value of an announcement. The first value is the step count of a phase barrier.
const AT_BARRIER: u64 = 0;
const COMPLETE: u64 = 1;
const CAPPED: u64 = 2;
/// Announcements are allreduces, and this is what a follower puts in.
const NO_NEWS: [u64; 2] = [0, 0];

pub struct Coordinator {
    state: Arc<EpochState>,
    role: Role,
    exchange: Option<Exchange>,
    /// The ranks' steps, once the last step has ended.
    finished: Vec<RankSteps>,
    /// When the ranks stopped for a nested phase, while they still wait for it.
    at_barrier_since: Option<Nanos>,
}

enum Role {
    Trainer(Box<Stepper>),
    /// The host has no ranks, or its ranks are done and it waits for the other trainers.
    Follower,
    Done,
}

impl Coordinator {
    pub fn new(state: Arc<EpochState>, spec: &Steps) -> Self {
        let role = if state.stepping_ranks().is_empty() {
            state.ask_all_hosts(NO_NEWS);
            Role::Follower
        } else {
            Role::Trainer(Box::new(Stepper::new(state.clone(), spec)))
        };
        let exchange = state.service.is_some().then(|| Exchange::new(state.clone(), spec.batch));
        Self { state, role, exchange, finished: Vec::new(), at_barrier_since: None }
    }

    pub fn ranks(&self) -> &[RankSteps] {
        if let Role::Trainer(stepper) = &self.role { stepper.ranks() } else { &self.finished }
    }

    pub fn advance(&mut self, now: Nanos) -> Stepped {
        let stepped = match self.role {
            Role::Trainer(_) => self.step(now),
            Role::Follower => self.follow(now),
            Role::Done => Stepped::Until(Nanos::MAX),
        };
        let mut next = Nanos::MAX;
        match stepped {
            Stepped::Until(time) => next = time,
            Stepped::AtBarrier(steps) => {
                self.at_barrier_since = Some(now);
                return Stepped::AtBarrier(steps);
            }
            Stepped::Finished(ranks) => {
                if let Some(exchange) = &mut self.exchange {
                    exchange.finish_steps(&ranks);
                }
                self.finished = ranks;
                self.role = Role::Done;
            }
        }
        let is_aborted = self.state.halted() == Halt::Aborted;
        if let Some(exchange) = self.exchange.as_mut().filter(|_| !is_aborted) {
            let ranks = if let Role::Trainer(stepper) = &self.role { stepper.ranks() } else { &self.finished };
            next = next.min(exchange.advance(now, ranks, self.at_barrier_since.is_some()));
            if !exchange.is_finished() {
                return Stepped::Until(next);
            }
        }
        if matches!((&self.role, is_aborted), (Role::Done, _) | (Role::Follower, true)) {
            return Stepped::Finished(std::mem::take(&mut self.finished));
        }
        Stepped::Until(next)
    }

    fn step(&mut self, now: Nanos) -> Stepped {
        let Role::Trainer(stepper) = &mut self.role else { unreachable!("only a trainer steps") };
        let stepped = stepper.advance(now);
        if !stepper.is_at_phase_barrier()
            && self.at_barrier_since.take().is_some()
            && let Some(exchange) = &mut self.exchange
        {
            exchange.skip_interval(now);
        }
        let halt = self.state.halted();
        let Some(all_hosts) = self.state.context.hooks.all_hosts.as_ref().filter(|_| halt != Halt::Aborted) else {
            return stepped;
        };
        match stepped {
            Stepped::Until(_) => stepped,
            Stepped::AtBarrier(steps) => {
                all_hosts.post_all_reduce_max([steps, AT_BARRIER], |_| {});
                stepped
            }
            // Another trainer may still need batches, so the service goes on until the announcement has ended.
            Stepped::Finished(ranks) => {
                self.state.ask_all_hosts([0, if halt == Halt::Capped { CAPPED } else { COMPLETE }]);
                self.finished = ranks;
                self.role = Role::Follower;
                Stepped::Until(Nanos::MAX)
            }
        }
    }

    fn follow(&mut self, now: Nanos) -> Stepped {
        if let Some(since) = self.at_barrier_since
            && self.state.end_phase_barrier(since, now).is_some()
        {
            self.at_barrier_since = None;
            self.state.ask_all_hosts(NO_NEWS);
        }
        match self.state.answer() {
            None => Stepped::Until(Nanos::MAX),
            Some([steps, AT_BARRIER]) => Stepped::AtBarrier(steps),
            Some([_, end]) => {
                if end == CAPPED {
                    self.state.halt(Halt::Capped);
                }
                Stepped::Finished(std::mem::take(&mut self.finished))
            }
        }
    }
}
