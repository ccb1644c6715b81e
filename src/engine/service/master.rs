//! The master of a service. It deals the splits, and matches the samples that workers offer with the ranks' requests.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::link::Link;
use super::message::{Message, Order, Request};

pub struct Master {
    next_split: u64,
    splits: u64,
    /// Only the first `active` workers get splits.
    active: u64,
    workers: Vec<Worker>,
    /// The workers with samples on offer, in the order in which they are asked to send. A worker with a slow link has
    /// more pieces under way, and so comes last.
    senders: BTreeSet<(u64, u64, u64)>,
    turns: u64,
    /// For each rank: the samples that it has asked for, and how many of those have a sender.
    ranks: Vec<(u64, u64)>,
    /// The ranks that still need a sender, in the order of `place_in_line`.
    waiting: BinaryHeap<Reverse<(u64, u64, u64)>>,
    batch: u64,
    piece: u64,
}

#[derive(Clone, Default)]
struct Worker {
    wanted_splits: u64,
    offered: u64,
    pieces_under_way: u64,
    /// The value of `turns` when the worker was last asked to send.
    last_turn: u64,
}

/// The numbers that a master works with.
pub struct Sizes {
    pub splits: u64,
    pub workers: u64,
    pub active: u64,
    pub threads: u64,
    pub ranks: u64,
    pub batch: u64,
    pub piece: u64,
}

impl Master {
    /// Deals a first split to each thread. The workers take turns, so that a few splits still spread over all workers.
    pub fn start(Sizes { splits, workers, active, threads, ranks, batch, piece }: Sizes, link: &mut dyn Link) -> Self {
        let dealt = splits.min(active * threads);
        let mut master = Self {
            next_split: dealt,
            splits,
            active,
            workers: vec![Worker { wanted_splits: threads, ..Worker::default() }; workers as usize],
            senders: BTreeSet::new(),
            turns: 0,
            ranks: vec![(0, 0); ranks as usize],
            waiting: BinaryHeap::new(),
            batch,
            piece,
        };
        for worker in 0..active.min(dealt) {
            let count = (dealt - worker).div_ceil(active);
            master.workers[worker as usize].wanted_splits -= count;
            link.post(Message::ToWorker(worker, Order::Splits { first: worker, stride: active, count }));
        }
        if master.is_out_of_splits() {
            master.tell_all(Order::NoMoreSplits, link);
        }
        master
    }

    pub fn is_out_of_splits(&self) -> bool {
        self.next_split == self.splits
    }

    /// Whether a rank has room for samples that no worker has.
    pub fn are_buffers_empty(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn handle(&mut self, request: Request, link: &mut dyn Link) {
        match request {
            Request::Batch { rank } => {
                let (asked, assigned) = &mut self.ranks[rank as usize];
                let was_content = asked == assigned;
                *asked += self.batch;
                if was_content {
                    self.waiting.push(self.place_in_line(rank));
                }
            }
            Request::Status { worker, status } => {
                self.change_worker(worker, |state| {
                    state.wanted_splits += status.wanted_splits;
                    state.offered += status.offered_samples;
                    state.pieces_under_way -= status.sent_pieces;
                });
                self.deal(worker, link);
            }
        }
        self.assign_senders(link);
    }

    pub fn set_active(&mut self, active: u64, link: &mut dyn Link) {
        let before = std::mem::replace(&mut self.active, active);
        (before..active).for_each(|worker| self.deal(worker, link));
    }

    pub fn tell_all(&self, order: Order, link: &mut dyn Link) {
        (0..self.workers.len() as u64).for_each(|worker| link.post(Message::ToWorker(worker, order)));
    }

    fn deal(&mut self, worker: u64, link: &mut dyn Link) {
        let wanted = &mut self.workers[worker as usize].wanted_splits;
        let count = (*wanted).min(self.splits - self.next_split);
        if count == 0 || worker >= self.active {
            return;
        }
        *wanted -= count;
        link.post(Message::ToWorker(worker, Order::Splits { first: self.next_split, stride: 1, count }));
        self.next_split += count;
        if self.is_out_of_splits() {
            self.tell_all(Order::NoMoreSplits, link);
        }
    }

    /// Changes a worker's state, and keeps its place among the senders right.
    fn change_worker(&mut self, worker: u64, change: impl FnOnce(&mut Worker)) {
        let state = &mut self.workers[worker as usize];
        self.senders.remove(&(state.pieces_under_way, state.last_turn, worker));
        change(state);
        if state.offered > 0 {
            self.senders.insert((state.pieces_under_way, state.last_turn, worker));
        }
    }

    /// Earlier batches come first. Within a step, the ranks take turns at being first.
    fn place_in_line(&self, rank: u64) -> Reverse<(u64, u64, u64)> {
        let batch = self.ranks[rank as usize].1 / self.batch;
        Reverse((batch, (rank + batch) % self.ranks.len() as u64, rank))
    }

    fn assign_senders(&mut self, link: &mut dyn Link) {
        while let Some(&(.., worker)) = self.senders.first()
            && let Some(Reverse((.., rank))) = self.waiting.pop()
        {
            let (asked, assigned) = &mut self.ranks[rank as usize];
            let rest_of_batch = self.batch - *assigned % self.batch;
            let samples = self.workers[worker as usize].offered.min(rest_of_batch).min(self.piece);
            *assigned += samples;
            if assigned < asked {
                self.waiting.push(self.place_in_line(rank));
            }
            self.turns += 1;
            let turn = self.turns;
            self.change_worker(worker, |state| {
                state.offered -= samples;
                state.pieces_under_way += 1;
                state.last_turn = turn;
            });
            link.post(Message::ToWorker(worker, Order::Send { rank, samples }));
        }
    }
}
