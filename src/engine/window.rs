//! The prefetch window, which turns ready samples into batches and keeps reads at most `prefetch` batches ahead.
//!
//! A shuffle buffer lies between the reads and the batches, and only shifts the counts: with a buffer of 1,000, the
//! first batch of 32 needs 1,031 samples, and the second needs 1,063. So a full buffer absorbs no stall.

use std::collections::VecDeque;

use super::rank::Address;
use crate::base::units::Nanos;
use crate::lang::expr::ShuffleBuffer;
use crate::lang::spec::{Order, Phase, Steps};

/// Positions count the samples that are read.
pub struct Window {
    batch: u64,
    is_strict: bool,
    reads_inline: bool,
    buffer: Option<ShuffleBuffer>,
    /// The samples that will be read. The last of them drains the buffer, and ends a partial last batch.
    samples: u64,
    /// The samples in the units that were claimed, if the units differ in size.
    pub claimed: u64,
    /// The samples that workers have started on, and how many they may start on.
    pub admitted: u64,
    allowed: u64,
    /// The samples that are ready, in whatever order.
    ready: u64,
    last_ready_at: Nanos,
    ready_batches: u64,
    /// The number of ready samples that each batch after the first `ready_batches` was waiting for.
    filling: VecDeque<u64>,
    /// When each batch that the accelerator has not taken yet became ready.
    ready_times: VecDeque<Nanos>,
    accelerator_waits: bool,
    blocked: Vec<Address>,
}

impl Window {
    /// The window starts with room for `batches`. `samples` may be unknown if there is no shuffle buffer.
    pub fn new(phase: &Phase, steps: &Steps, samples: Option<u64>, batches: u64) -> Self {
        let mut window = Self {
            batch: steps.batch,
            is_strict: steps.order == Order::Strict,
            reads_inline: phase.reads_inline,
            buffer: phase.shuffle_buffer(),
            samples: samples.unwrap_or(u64::MAX),
            claimed: 0,
            admitted: 0,
            allowed: 0,
            ready: 0,
            last_ready_at: Nanos::ZERO,
            ready_batches: 0,
            filling: VecDeque::new(),
            ready_times: VecDeque::new(),
            accelerator_waits: false,
            blocked: Vec::new(),
        };
        window.allowed = window.reads_for(batches);
        window
    }

    /// The samples that the first `batches` need, if the input were endless.
    fn reads_for(&self, batches: u64) -> u64 {
        let samples = batches.saturating_mul(self.batch);
        self.buffer.map_or(samples, |buffer| buffer.reads_for(samples))
    }

    /// The position at which the samples that the first `batches` need end.
    fn end_of(&self, batches: u64) -> u64 {
        self.reads_for(batches).min(self.samples)
    }

    /// See [`Rank::admit`](super::rank::Rank::admit).
    pub fn admit(&mut self, samples: u64, position: u64, worker: Option<Address>) -> bool {
        let next = if self.is_strict { position } else { self.admitted };
        if next >= self.allowed
            && let Some(worker) = worker
        {
            self.blocked.push(worker);
            return false;
        }
        self.admitted += samples;
        true
    }

    /// Whether all samples that the window allows are ready.
    fn is_served(&self) -> bool {
        self.ready >= self.allowed
    }

    /// See [`Rank::hold_if_served`](super::rank::Rank::hold_if_served).
    pub fn hold_if_served(&mut self, worker: Address) -> bool {
        if self.is_served() {
            self.blocked.push(worker);
        }
        self.is_served()
    }

    /// Records that samples became ready at `time`. Returns true if the stepper must be woken.
    pub fn deliver(&mut self, samples: u64, position: u64, time: Nanos) -> bool {
        let mut next = if self.is_strict { position } else { self.ready };
        let end = next + samples;
        self.ready += samples;
        self.last_ready_at = self.last_ready_at.max(time);
        // Most samples only add to the next batch, and leave it unfinished.
        if self.buffer.is_none()
            && end <= self.end_of(self.ready_batches + 1)
            && let needed = self.end_of(self.ready_batches + 1) - self.end_of(self.ready_batches)
            && let Some(filled) = self.filling.front_mut().filter(|filled| **filled + samples < needed)
        {
            *filled += samples;
            return !self.ready_times.is_empty() && std::mem::take(&mut self.accelerator_waits);
        }
        while next < end {
            let waiting_batch = self.buffer.map_or(next, |buffer| buffer.given_after(next)) / self.batch;
            let index = (waiting_batch - self.ready_batches) as usize;
            let here = self.reads_for(waiting_batch + 1).min(end) - next;
            if self.filling.len() <= index {
                self.filling.resize(index + 1, 0);
            }
            self.filling[index] += here;
            next += here;
        }
        while self.is_next_batch_ready() {
            self.filling.pop_front();
            self.ready_batches += 1;
            self.ready_times.push_back(time);
        }
        !self.ready_times.is_empty() && std::mem::take(&mut self.accelerator_waits)
    }

    /// A batch that comes out of a shuffle buffer may need no more samples than the batch before it.
    fn is_next_batch_ready(&self) -> bool {
        let exists = self.ready_batches * self.batch < self.samples;
        let needed = self.end_of(self.ready_batches + 1) - self.end_of(self.ready_batches);
        exists && self.filling.front().copied().unwrap_or(0) == needed
    }

    /// Asks for the window's batch number `index`, and returns the time at which it became ready. If the batch is not
    /// ready, records that the accelerator waits for it. Workers that this unblocks are added to `woken`.
    pub fn ask_for(&mut self, index: u64, woken: &mut Vec<Address>) -> Option<Nanos> {
        self.allow(index + 1, woken);
        self.accelerator_waits = self.ready_times.is_empty();
        self.ready_times.front().copied()
    }

    /// Like `ask_for`, but also takes the batch if it is ready, and then lets the workers read `ahead` more batches.
    pub fn take(&mut self, index: u64, ahead: u64, woken: &mut Vec<Address>) -> Option<Nanos> {
        self.ask_for(index, woken)?;
        self.allow((index + 1).saturating_add(ahead), woken);
        self.ready_times.pop_front()
    }

    /// Lets the workers read what the first `batches` need.
    pub fn allow(&mut self, batches: u64, woken: &mut Vec<Address>) {
        let allowed = self.reads_for(batches);
        if allowed > self.allowed {
            self.allowed = allowed;
            woken.append(&mut self.blocked);
        }
    }

    /// The time until which the workers were reading ahead, or `now` if they still are.
    pub fn reading_until(&self, now: Nanos) -> Nanos {
        let is_paused = self.reads_inline && self.is_served();
        if self.admitted > self.ready && !is_paused { now } else { self.last_ready_at }
    }
}
