//! What the threads of one service worker share: the splits that they may take, and the buffer of finished samples.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::message::Status;
use super::report::WorkerCounts;
use crate::base::units::{Bytes, Nanos};
use crate::engine::rank::Address;

#[derive(Clone, Copy)]
pub struct Limits {
    pub threads: u64,
    /// The samples that fit in the buffer. A thread whose finished samples do not fit starts no other request.
    pub capacity: u64,
    pub piece: u64,
    /// The splits that the worker keeps at hand. After split `last_reserved` it keeps none, so that no split waits on
    /// a busy worker while another worker has run out.
    pub reserve: u64,
    pub last_reserved: u64,
    pub sent_size: Option<f64>,
    pub simulated_cores: Option<u64>,
}

pub enum NextSplit {
    Take(u64),
    /// The thread is woken when there is news.
    Wait,
    NoneLeft,
}

pub struct Outbox {
    limits: Limits,
    splits: VecDeque<u64>,
    latest_split: u64,
    /// The splits that were asked for and have not come. Every worker starts with a claim to one for each thread.
    awaited_splits: u64,
    is_out_of_splits: bool,
    /// The threads that wait for a split.
    idle: Vec<Address>,
    /// The threads that wait for room in the buffer, each with the samples that it has finished last, and their sum.
    held: VecDeque<(Address, u64)>,
    held_samples: u64,
    /// In a simulation, the time at which each core is next free.
    cores: BinaryHeap<Reverse<Nanos>>,
    /// The number of threads that have a split.
    working: u64,
    /// The finished samples that have not been sent, with the samples of held threads.
    buffered: u64,
    /// The samples in the buffer that have no receiver yet, and their bytes.
    unassigned: u64,
    unassigned_bytes: f64,
    /// What the master has not heard yet.
    news: Status,
    is_calling: bool,
    /// After the end, the buffer has no limit, so that the threads can finish their splits.
    has_ended: bool,
    counted_until: Option<Nanos>,
    pub counts: WorkerCounts,
}

impl Outbox {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            splits: VecDeque::new(),
            latest_split: 0,
            awaited_splits: limits.threads,
            is_out_of_splits: false,
            idle: Vec::new(),
            held: VecDeque::new(),
            held_samples: 0,
            cores: (0..limits.simulated_cores.unwrap_or(0)).map(|_| Reverse(Nanos::ZERO)).collect(),
            working: 0,
            buffered: 0,
            unassigned: 0,
            unassigned_bytes: 0.0,
            news: Status::default(),
            is_calling: false,
            has_ended: false,
            counted_until: None,
            counts: WorkerCounts::default(),
        }
    }

    /// Adds the time since the previous call to what the threads were doing.
    pub fn count_time(&mut self, now: Nanos) {
        let until = self.counted_until.get_or_insert(now);
        let time = now.saturating_sub(*until);
        *until += time;
        let held = self.held.len() as u64;
        self.counts.busy += time * self.working.saturating_sub(held);
        self.counts.buffer_wait += time * held;
        self.news.buffer_wait += time * held;
        if !self.has_ended {
            self.counts.split_wait += time * (self.limits.threads - self.working);
        }
    }

    /// A thread asks for a split. `has_finished_one` says that the thread has just finished its previous split.
    pub fn next_split(&mut self, thread: Address, has_finished_one: bool) -> NextSplit {
        self.working -= u64::from(has_finished_one);
        match self.splits.pop_front() {
            Some(split) => {
                self.working += 1;
                self.counts.splits += 1;
                NextSplit::Take(split)
            }
            None if self.is_out_of_splits => NextSplit::NoneLeft,
            None => {
                self.idle.push(thread);
                NextSplit::Wait
            }
        }
    }

    /// Holds a thread up if the buffer has no room for the `samples` that it has finished, and says whether it did.
    pub fn hold_if_full(&mut self, thread: Address, samples: u64) -> bool {
        let is_full = self.buffered > self.limits.capacity && !self.has_ended;
        if is_full {
            self.held.push_back((thread, samples));
            self.held_samples += samples;
        }
        is_full
    }

    /// Returns when a simulated core starts on work that takes `time`. Like a pool of threads, a core finishes one
    /// request's samples before it starts on the next.
    pub fn reserve_core(&mut self, from: Nanos, time: Nanos) -> Nanos {
        let Some(mut free_at) = self.cores.peek_mut() else { return from };
        let start = free_at.0.max(from);
        free_at.0 = start.saturating_add(time);
        start
    }

    /// Puts finished samples in the buffer. `decoded` is what the thread has decoded since its previous call.
    pub fn add_samples(&mut self, samples: u64, decoded: u64) {
        self.buffered += samples;
        self.unassigned += samples;
        self.unassigned_bytes += self.limits.sent_size.map_or(decoded as f64, |size| size * samples as f64);
        self.news.offered_samples += samples;
        self.counts.peak_buffered = self.counts.peak_buffered.max(self.buffered);
    }

    /// Returns the threads to wake.
    pub fn add_splits(&mut self, splits: impl Iterator<Item = u64>) -> Vec<Address> {
        for split in splits {
            self.splits.push_back(split);
            self.latest_split = split;
            self.awaited_splits -= 1;
        }
        self.idle.split_off(self.idle.len().saturating_sub(self.splits.len()))
    }

    /// Returns the threads to wake.
    pub fn run_out_of_splits(&mut self) -> Vec<Address> {
        self.is_out_of_splits = true;
        std::mem::take(&mut self.idle)
    }

    /// Returns the threads to wake.
    pub fn end(&mut self) -> Vec<Address> {
        self.has_ended = true;
        let mut threads = self.run_out_of_splits();
        threads.extend(self.held.drain(..).map(|(thread, _)| thread));
        threads
    }

    /// Gives samples a receiver, and returns their bytes.
    pub fn start_sending(&mut self, samples: u64) -> u64 {
        let bytes = (self.unassigned_bytes * samples as f64 / self.unassigned as f64).round();
        self.unassigned -= samples;
        self.unassigned_bytes -= bytes;
        bytes as u64
    }

    /// Frees the room of samples that have been sent, and returns the threads to wake.
    pub fn finish_sending(&mut self, samples: u64, bytes: u64) -> Vec<Address> {
        self.buffered -= samples;
        self.counts.sent_samples += samples;
        self.counts.sent_bytes += Bytes(bytes);
        self.news.sent_pieces += 1;
        // The threads go on one by one, as their samples come to fit.
        let mut threads = Vec::new();
        while let Some(&(thread, samples)) = self.held.front()
            && self.buffered.saturating_sub(self.held_samples - samples) <= self.limits.capacity
        {
            self.held.pop_front();
            self.held_samples -= samples;
            threads.push(thread);
        }
        threads
    }

    fn wanted_splits(&self) -> u64 {
        if self.is_out_of_splits {
            return 0;
        }
        let reserve = if self.latest_split < self.limits.last_reserved { self.limits.reserve } else { 0 };
        let at_hand = self.splits.len() as u64 + self.awaited_splits + self.working;
        // The reserve is refilled in one go, when half of it is used up.
        if at_hand < self.limits.threads + reserve.div_ceil(2) { self.limits.threads + reserve - at_hand } else { 0 }
    }

    /// Less than a piece is offered only when no thread can add to it.
    fn has_offer(&self) -> bool {
        let is_still = self.working == self.held.len() as u64;
        self.news.offered_samples >= if is_still { 1 } else { self.limits.piece }
    }

    fn has_news(&self) -> bool {
        !self.has_ended && (self.has_offer() || self.news.sent_pieces > 0 || self.wanted_splits() > 0)
    }

    /// Whether there is news for the master of which the exchange does not know yet.
    pub fn starts_calling(&mut self) -> bool {
        let starts = !self.is_calling && self.has_news();
        self.is_calling |= starts;
        starts
    }

    pub fn take_status(&mut self) -> Option<Status> {
        self.is_calling = false;
        if !self.has_news() {
            return None;
        }
        let kept = if self.has_offer() { 0 } else { self.news.offered_samples };
        let news = std::mem::replace(&mut self.news, Status { offered_samples: kept, ..Status::default() });
        let wanted_splits = self.wanted_splits();
        self.awaited_splits += wanted_splits;
        Some(Status { wanted_splits, offered_samples: news.offered_samples - kept, ..news })
    }
}
