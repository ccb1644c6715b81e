//! The training loop that a recording shows: who reads, who computes, and for how long.

use std::ops::Range;

use super::outline::Known;
use crate::base::units::Nanos;
use crate::recording::{Recording, ThreadId};

/// The loops of all accelerators, and what they have in common.
#[derive(Clone, Debug)]
pub struct Pace {
    /// One loop for each rank. A pool in which each thread reads and then computes has one loop for each thread.
    pub loops: Vec<Loop>,
    /// How many workers read for each loop at the same time. It is 0 if the loop's thread reads for itself.
    pub workers: Known<u32>,
    /// How many batches the workers of a loop may be ahead of it.
    pub prefetch: Known<u32>,
    /// Whether each worker makes whole batches, which the loop takes from the workers in turn, as PyTorch's `DataLoader` does.
    pub workers_make_batches: bool,
    /// A step's time, less its wait for data and its checkpoints. It is `None` if the job has no steps.
    pub compute: Option<Known<Nanos>>,
    /// The CPU time that all readers used outside their I/O calls, while they loaded the batches of `loops`.
    pub loader_cpu: Option<Known<Nanos>>,
}

/// One accelerator's loop.
#[derive(Clone, Debug)]
pub struct Loop {
    pub rank: u32,
    /// The thread that takes the batches and computes.
    pub consumer: ThreadId,
    /// When the first worker started. The loop's process did all earlier reads to set up its dataset.
    pub start: Nanos,
    pub steps: Vec<Step>,
    /// The workers of all epochs. A loop that reads for itself has one entry, with its own thread.
    pub workers: Vec<Worker>,
}

/// One step, which first waits for its batch and then computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub start: Nanos,
    pub wait: Nanos,
    pub compute: Nanos,
}

/// A process or a thread that reads for a loop.
#[derive(Clone, Debug)]
pub struct Worker {
    /// A worker process may read with several threads.
    pub threads: Vec<ThreadId>,
    /// When the worker loaded each of its batches, if the recording shows that.
    pub batches: Vec<Range<Nanos>>,
}

/// Finds the loops that read the job's data. `is_data` has an entry for each file of the recording.
pub fn find(recording: &Recording, is_data: &[bool]) -> Pace {
    todo!()
}
