//! `order = round_robin`: each worker fills a window of its own, and the accelerator takes their batches in turn.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::rank::Address;
use super::window::Window;
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::lang::spec::{Phase, Steps};
use crate::plan::{self, Share};

pub struct RoundRobin {
    /// There is a queue for each worker that has a unit.
    queues: Vec<Queue>,
    workers: u64,
    /// The coming turns of the workers that have a whole batch left. Each is a worker and the number of its batch.
    turns: Mutex<VecDeque<(usize, u64)>>,
}

struct Queue {
    /// The position of the worker's first sample. The workers' positions lie in ranges that do not touch, so a position
    /// identifies its worker.
    start: u64,
    whole_batches: u64,
    has_partial_batch: bool,
    window: Mutex<Window>,
}

/// A worker's share of a rank's `batches` of prefetch. The first workers get the remainder.
fn share_of(batches: u64, worker: usize, workers: u64) -> u64 {
    batches / workers + u64::from((worker as u64) < batches % workers)
}

impl RoundRobin {
    pub fn new(share: &Share, phase: &Phase, steps: &Steps) -> Self {
        let mut queues = Vec::new();
        let mut turns = VecDeque::new();
        let mut start = 0;
        for (worker, samples) in
            plan::samples_by_worker(&share.list, share.units, phase.workers).into_iter().enumerate()
        {
            let window = Window::new(phase, steps, Some(samples), share_of(steps.prefetch, worker, phase.workers));
            queues.push(Queue {
                start,
                whole_batches: samples / steps.batch,
                has_partial_batch: !samples.is_multiple_of(steps.batch),
                window: Mutex::new(window),
            });
            if samples >= steps.batch {
                turns.push_back((worker, 0));
            }
            start += samples + 1;
        }
        Self { queues, workers: phase.workers, turns: Mutex::new(turns) }
    }

    pub fn first_position(&self, worker: u64) -> u64 {
        self.queues[worker as usize].start
    }

    pub fn window_at(&self, position: u64) -> &Mutex<Window> {
        &self.queues[self.queues.partition_point(|queue| queue.start <= position) - 1].window
    }

    pub fn windows(&self) -> impl Iterator<Item = &Mutex<Window>> {
        self.queues.iter().map(|queue| &queue.window)
    }

    /// See [`Rank::take_batch`](super::rank::Rank::take_batch).
    pub fn take_batch(&self, ahead: u64, woken: &mut Vec<Address>) -> Option<Nanos> {
        let mut turns = locked(&self.turns);
        let ready_at = match turns.front().copied() {
            Some((worker, index)) => {
                let queue = &self.queues[worker];
                let ready_at = locked(&queue.window).take(index, share_of(ahead, worker, self.workers), woken)?;
                turns.pop_front();
                if index + 1 < queue.whole_batches {
                    turns.push_back((worker, index + 1));
                }
                ready_at
            }
            None => self.ask_for_partial_batches(woken)?,
        };
        if ahead == u64::MAX {
            self.windows().for_each(|window| locked(window).allow(u64::MAX, woken));
        }
        Some(ready_at)
    }

    /// The last steps take the workers' partial batches together. Returns when the last of those became ready.
    fn ask_for_partial_batches(&self, woken: &mut Vec<Address>) -> Option<Nanos> {
        let mut all_ready_at = Some(Nanos::ZERO);
        for queue in self.queues.iter().filter(|queue| queue.has_partial_batch) {
            let ready_at = locked(&queue.window).ask_for(queue.whole_batches, woken);
            all_ready_at = all_ready_at.zip(ready_at).map(|(earlier, this)| earlier.max(this));
        }
        all_ready_at
    }
}
