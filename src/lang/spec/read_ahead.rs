//! How far a phase with steps reads ahead of its accelerators, through `prefetch` and through shuffle buffers.

use super::phase::Phase;
use super::words::Order;
use crate::lang::expr::{ShuffleBuffer, Stage};

impl Phase {
    pub fn shuffle_buffer(&self) -> Option<ShuffleBuffer> {
        if let Some((Stage::Buffer(buffer), _)) = self.stages.last() { Some(*buffer) } else { None }
    }

    pub fn is_round_robin(&self) -> bool {
        self.steps.as_ref().is_some_and(|steps| steps.order == Order::RoundRobin)
    }

    /// How many places in a rank make batches. Each has a shuffle buffer, if the stream has that stage.
    pub fn batch_makers(&self) -> u64 {
        if self.is_round_robin() { self.workers } else { 1 }
    }

    /// The samples that a rank's shuffle buffers hold when they are full.
    pub fn buffered_samples(&self) -> u64 {
        self.shuffle_buffer().map_or(0, |buffer| buffer.max_held().saturating_mul(self.batch_makers()))
    }

    /// The whole batches that a rank's shuffle buffers hold when they are full.
    pub fn buffered_batches(&self) -> u64 {
        self.steps.as_ref().map_or(0, |steps| self.buffered_samples() / steps.batch)
    }

    /// The most batches by which a rank's reads are ahead of its accelerator.
    pub fn batches_ahead(&self) -> u64 {
        self.steps.as_ref().map_or(0, |steps| steps.prefetch.saturating_add(self.buffered_batches()))
    }

    /// How many of an epoch's `steps_run` need no reads, because they empty the shuffle buffers. The buffers drain
    /// only where a rank's list of `listed_samples` ends, so an epoch that stops earlier has no such steps.
    pub fn draining_steps(&self, steps_run: u64, listed_samples: u64) -> u64 {
        let Some(steps) = &self.steps else { return 0 };
        let unused_batches = (listed_samples / steps.batch).saturating_sub(steps_run);
        self.buffered_batches().saturating_sub(unused_batches).min(steps_run)
    }
}
