//! One host's part in a service: it asks for its ranks' batches, speaks for its workers, and may run the master.

use std::sync::{Arc, MutexGuard};

use super::link::{Event, Link};
use super::local_link::LocalLink;
use super::master::{Master, Sizes};
use super::message::{Message, Order, Piece, Request};
use super::mpi_link::MpiLink;
use super::{Autoscaler, Network, ServiceContext, ServiceState};
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::engine::epoch::{self, EpochState};
use crate::engine::rank::Address;
use crate::engine::stepper::RankSteps;

/// The exchange shares its thread with the stepper, and lets the stepper run after this long.
const MAX_TURN: Nanos = Nanos(100_000);

pub struct Exchange {
    state: Arc<EpochState>,
    link: Box<dyn Link>,
    /// Only the first host has the master, and only until the ranks have taken their last step.
    master: Option<Master>,
    batch: u64,
    /// The number of batches that each local rank has asked for.
    asked: Vec<u64>,
    have_ranks_finished: bool,
    /// The number of local workers that may still get an order.
    open_workers: usize,
    /// Scratch space for what `advance` handles.
    opened_windows: Vec<epoch::Message>,
    calling_workers: Vec<u32>,
    events: Vec<Event>,
}

fn parts(state: &EpochState) -> (&ServiceContext, &ServiceState) {
    state.context.hooks.service.as_ref().zip(state.service.as_deref()).expect("the phase is served")
}

fn autoscaler(state: &EpochState) -> Option<MutexGuard<'_, Autoscaler>> {
    parts(state).0.autoscaler.as_ref().map(locked)
}

/// The time that the mean rank has waited.
fn stall(ranks: &[RankSteps]) -> Nanos {
    let waits = ranks.iter().map(|rank| rank.first_wait + rank.data_wait + rank.barrier_wait);
    waits.sum::<Nanos>() / ranks.len().max(1) as u64
}

impl Exchange {
    pub fn new(state: Arc<EpochState>, batch: u64) -> Self {
        let (context, service) = parts(&state);
        let (mut link, is_first_host): (Box<dyn Link>, _) = match &context.network {
            Network::Local(model) => (Box::new(LocalLink::new(*model, context.workers, context.ranks)), true),
            Network::Mpi { comm, first_host } => {
                (Box::new(MpiLink::open(comm, *first_host, context.ranks, &state.mailboxes)), comm.index() == 0)
            }
        };
        let active = autoscaler(&state).map_or(context.workers, |mut autoscaler| {
            autoscaler.restart_interval(state.phase_time(state.start), true);
            autoscaler.report.workers
        });
        let sizes = Sizes {
            splits: service.splits.units,
            workers: context.workers,
            active,
            threads: state.schedule.phase.workers,
            ranks: context.ranks,
            batch,
            piece: service.piece,
        };
        let master = is_first_host.then(|| Master::start(sizes, &mut *link));
        service.calls.set_waker(state.mailboxes.stepper.waker());
        // Mail from an earlier epoch is stale, and every window starts out open.
        state.mailboxes.windows.take(&mut Vec::new());
        Self {
            link,
            master,
            batch,
            asked: vec![0; service.ranks.len()],
            have_ranks_finished: false,
            open_workers: service.outboxes.len(),
            opened_windows: (0..service.ranks.len() as u32).map(epoch::Message::Woken).collect(),
            calling_workers: Vec::new(),
            events: Vec::new(),
            state: state.clone(),
        }
    }

    /// Does all that is due, and returns the time of the next thing that no other thread will announce. While the ranks
    /// are `at_barrier`, they take no batches, and the autoscaler rests.
    pub fn advance(&mut self, now: Nanos, ranks: &[RankSteps], at_barrier: bool) -> Nanos {
        let state = &*self.state.clone();
        let (context, service) = parts(state);
        let next_decision = if at_barrier { Nanos::MAX } else { self.autoscale(now, ranks) };
        loop {
            state.mailboxes.windows.take(&mut self.opened_windows);
            while let Some(epoch::Message::Woken(rank)) = self.opened_windows.pop() {
                self.ask_for_batches(rank as usize);
            }
            service.calls.take(&mut self.calling_workers);
            for index in self.calling_workers.drain(..) {
                if let Some(status) = service.outbox(index as usize, now).take_status() {
                    let worker = context.local_workers.start + u64::from(index);
                    self.link.post(Message::ToMaster(Request::Status { worker, status }));
                }
            }
            let mut events = std::mem::take(&mut self.events);
            self.link.poll(now, &mut events);
            let is_quiet = events.is_empty();
            events.drain(..).for_each(|event| self.handle(event, state, now));
            self.events = events;
            if is_quiet {
                return self.link.next_event().min(next_decision);
            }
            if state.context.clock.now() > now + MAX_TURN {
                return now;
            }
        }
    }

    /// Notes that the ranks of all hosts have taken their last step.
    pub fn finish_steps(&mut self, ranks: &[RankSteps]) {
        self.have_ranks_finished = true;
        if let Some(master) = self.master.take() {
            master.tell_all(Order::End, &mut *self.link);
            if let Some(mut autoscaler) = autoscaler(&self.state) {
                autoscaler.earlier_stall += stall(ranks);
            }
        }
    }

    /// Whether the epoch's last message has arrived, on all hosts.
    pub fn is_finished(&mut self) -> bool {
        self.have_ranks_finished && self.open_workers == 0 && self.link.close()
    }

    /// Returns the time of the autoscaler's next decision.
    fn autoscale(&mut self, now: Nanos, ranks: &[RankSteps]) -> Nanos {
        // Once all splits are dealt, the buffers run empty whatever the count of workers.
        let Some(master) = self.master.as_mut().filter(|master| !master.is_out_of_splits()) else { return Nanos::MAX };
        let Some(mut autoscaler) = autoscaler(&self.state) else { return Nanos::MAX };
        let time = self.state.phase_time(now);
        autoscaler.observe(time, master.are_buffers_empty());
        if time >= autoscaler.next_time() {
            autoscaler.act(time, stall(ranks));
            master.set_active(autoscaler.report.workers, &mut *self.link);
        }
        now + autoscaler.next_time().saturating_sub(time)
    }

    /// Drops what the autoscaler has seen since its previous decision, because the ranks have stopped for a nested phase.
    pub fn skip_interval(&mut self, now: Nanos) {
        if let Some(mut autoscaler) = autoscaler(&self.state) {
            autoscaler.restart_interval(self.state.phase_time(now), true);
        }
    }

    fn ask_for_batches(&mut self, index: usize) {
        let service = parts(&self.state).1;
        let address = Address { event_loop: Address::EXCHANGE, worker: index as u32 };
        while !self.have_ranks_finished
            && self.asked[index] < self.state.steps
            && service.ranks[index].admit(self.batch, 0, Some(address))
        {
            self.asked[index] += 1;
            self.link.post(Message::ToMaster(Request::Batch { rank: service.first_rank + index as u64 }));
        }
    }

    fn handle(&mut self, event: Event, state: &EpochState, now: Nanos) {
        let (context, service) = parts(state);
        let local = |worker: u64| (worker - context.local_workers.start) as usize;
        match event {
            Event::Message(Message::ToMaster(request)) => {
                let Some(master) = &mut self.master else { return };
                if let Request::Status { status, .. } = &request
                    && let Some(mut autoscaler) = autoscaler(state)
                {
                    autoscaler.note(status);
                }
                master.handle(request, &mut *self.link);
            }
            Event::Message(Message::ToWorker(worker, order)) => {
                let woken = service.update(local(worker), now, |outbox| match order {
                    Order::Splits { first, stride, count } => {
                        outbox.add_splits((0..count).map(|index| first + index * stride))
                    }
                    Order::NoMoreSplits => outbox.run_out_of_splits(),
                    Order::Send { rank, samples } => {
                        self.link.transfer(Piece { worker, rank, samples, bytes: outbox.start_sending(samples) }, now);
                        Vec::new()
                    }
                    Order::End => {
                        self.open_workers -= 1;
                        outbox.end()
                    }
                });
                state.mailboxes.wake(woken);
            }
            Event::Sent(Piece { worker, samples, bytes, .. }) => {
                state
                    .mailboxes
                    .wake(service.update(local(worker), now, |outbox| outbox.finish_sending(samples, bytes)));
            }
            // Samples that arrive after a `duration` has ended the steps were of no use.
            Event::Arrived(_) if self.have_ranks_finished => {}
            Event::Arrived(Piece { rank, samples, .. }) => {
                let index = (rank - service.first_rank) as usize;
                // `now` may be older than the piece, which would flatter the AU.
                let time = state.context.clock.now();
                let arrival = &mut locked(&service.arrivals)[index];
                *arrival = (arrival.0 + samples, state.epoch_time(time));
                if service.ranks[index].deliver(samples, 0, time) {
                    state.mailboxes.stepper.post(index as u32);
                }
            }
        }
    }
}
