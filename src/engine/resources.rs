//! What the workers of one event loop share: the backend, buffers, timers and open-file slots.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::sync::Arc;

use super::cpu::LoopCpu;
use super::page_cache::{PageAccess, PageCounts};
use super::stats::Distributions;
use super::traffic::Touch;
use crate::base::fast_clock::FastClock;
use crate::base::units::Nanos;
use crate::monitor::Meter;
use crate::storage::{Backend, Buffer};

pub struct LoopResources {
    pub backend: Box<dyn Backend>,
    /// The histograms and timeline of each member.
    pub distributions: Vec<Distributions>,
    /// The reads that have not yet been added to the run's `Traffic`.
    pub touches: Vec<Touch>,
    /// For each member: the requests that the model of the page cache has not seen yet, and its counts this epoch.
    pub page_accesses: Vec<(Vec<PageAccess>, PageCounts)>,
    pub clock: FastClock,
    /// The latest reading of the clock.
    pub now: Nanos,
    pub timers: BinaryHeap<Reverse<(Nanos, u32)>>,
    pub runnable: Runnable,
    pub cpu: LoopCpu,
    /// Scratch space for a file's name.
    pub name: String,
    pub meter: Arc<Meter>,
    /// The free buffers. A blocking back end needs only the latest.
    latest_buffer: Option<Buffer>,
    buffers: Vec<Buffer>,
    /// Whether the limit on open files leaves fewer file slots than workers. If so, a worker that has nothing in flight
    /// closes its file.
    pub slots_are_scarce: bool,
    free_slots: usize,
    waiting_for_slot: VecDeque<u32>,
}

/// The queue of workers that may be able to make progress. Each worker is queued at most once.
pub struct Runnable {
    queue: VecDeque<u32>,
    is_queued: Vec<bool>,
}

impl Runnable {
    pub fn push(&mut self, worker: u32) {
        if !std::mem::replace(&mut self.is_queued[worker as usize], true) {
            self.queue.push_back(worker);
        }
    }

    pub fn push_all(&mut self) {
        (0..self.is_queued.len() as u32).for_each(|worker| self.push(worker));
    }

    pub fn pop(&mut self) -> Option<u32> {
        self.queue.pop_front().inspect(|worker| self.is_queued[*worker as usize] = false)
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }
}

impl LoopResources {
    pub fn new(backend: Box<dyn Backend>, workers: usize, members: usize, file_slots: usize) -> Self {
        Self {
            backend,
            distributions: vec![Distributions::new(); members],
            touches: Vec::new(),
            page_accesses: (0..members).map(|_| Default::default()).collect(),
            clock: FastClock::default(),
            now: Nanos::ZERO,
            timers: BinaryHeap::new(),
            runnable: Runnable { queue: VecDeque::new(), is_queued: vec![false; workers] },
            cpu: LoopCpu::default(),
            name: String::new(),
            meter: Arc::default(),
            latest_buffer: None,
            buffers: Vec::new(),
            slots_are_scarce: file_slots < workers,
            free_slots: file_slots,
            waiting_for_slot: VecDeque::new(),
        }
    }

    /// Reuses the most recently returned buffer, which is the likeliest to be in the CPU's cache.
    #[inline(always)]
    pub fn take_buffer(&mut self, len: usize) -> io::Result<Buffer> {
        let buffer = self.latest_buffer.take().or_else(|| self.buffers.pop());
        buffer.filter(|buffer| buffer.len() >= len).map_or_else(|| Buffer::new(len), Ok)
    }

    #[inline(always)]
    pub fn return_buffer(&mut self, buffer: Buffer) {
        if let Some(earlier) = self.latest_buffer.replace(buffer) {
            self.buffers.push(earlier);
        }
    }

    /// Takes a file slot and returns true. If no slot is free, queues the worker to run again when one is.
    pub fn take_slot(&mut self, worker: u32) -> bool {
        let is_free = self.free_slots > 0;
        if is_free {
            self.free_slots -= 1;
        } else {
            self.waiting_for_slot.push_back(worker);
        }
        is_free
    }

    pub fn return_slot(&mut self) {
        self.free_slots += 1;
    }

    /// Wakes one waiting worker for each free file slot, longest wait first. If a woken worker no longer needs its
    /// slot, the next call offers the slot to another worker.
    pub fn offer_slots(&mut self) {
        for worker in self.waiting_for_slot.drain(..self.free_slots.min(self.waiting_for_slot.len())) {
            self.runnable.push(worker);
        }
    }
}
